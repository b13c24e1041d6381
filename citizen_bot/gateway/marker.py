"""The per-trial marker, which keeps a trial from reading an earlier one's cache of a treatment."""

import hashlib
from pathlib import Path

from citizen_bot.agents.registry import adapter_for
from citizen_bot.plan.model import Plan
from citizen_bot.sources.fetch import fetch


def marker_text(seed: str) -> str:
    """Digits of a fixed length, so that it costs each trial the same and gives no arm away."""
    number = int.from_bytes(hashlib.sha256(seed.encode()).digest()) % 10**15
    return f"[session {number:015}]\n"


def marker_goes_first(plan: Plan, root: Path | None) -> bool:
    """Whether the marker must precede the tools and system prompt, at the cost of their cache.

    The answer is the same for every arm, so that none keeps more of the cache than another.
    """
    files_of = (lambda component: fetch(component, root)) if root else None
    return adapter_for(plan.agent.name).marker_goes_first(plan.components.values(), files_of)
