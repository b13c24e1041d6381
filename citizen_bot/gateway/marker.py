"""The cache marker: text unique to a trial, so that it cannot reuse another's prompt cache."""

import hashlib
from pathlib import Path

from citizen_bot.agents.registry import adapter_for
from citizen_bot.plan.model import Plan
from citizen_bot.sources.fetch import fetch


def marker_text(seed: str) -> str:
    """Returns a seed's marker: digits of a fixed length, which cost the same and reveal no arm."""
    number = int.from_bytes(hashlib.sha256(seed.encode()).digest()) % 10**15
    return f"[session {number:015}]\n"


def marker_goes_first(plan: Plan, root: Path | None) -> bool:
    """Returns whether the marker must precede the tools and system prompt, losing their cache.

    The answer is the same for every arm, so that none keeps more of the cache than another.
    """
    files_of = (lambda component: fetch(component, root)) if root else None
    return adapter_for(plan.agent.name).marker_goes_first(plan.components.values(), files_of)
