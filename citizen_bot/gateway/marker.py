"""The per-trial marker, which keeps a trial from reading an earlier one's cache of a treatment."""

import hashlib
from pathlib import Path

from citizen_bot.core.files import MIB, read_bytes
from citizen_bot.plan.model import Component, Plan
from citizen_bot.sources.fetch import fetch

# For each agent, the kinds of component whose text lands in the messages alone.
_IN_MESSAGES = {
    "claude-code": ("instructions", "skills", "hooks"),
    "codex": ("instructions", "skills"),
}
# With any of these a Claude Code plugin can add tools or change the system prompt.
_PLUGIN_FILES = (".mcp.json", ".lsp.json", "output-styles", "settings.json")
_PLUGIN_FIELDS = (b"mcpServers", b"lspServers", b"outputStyles", b"settings")


def marker_text(seed: str) -> str:
    """Digits of a fixed length, so that it costs each trial the same and gives no arm away."""
    number = int.from_bytes(hashlib.sha256(seed.encode()).digest()) % 10**15
    return f"[session {number:015}]\n"


def marker_goes_first(plan: Plan, root: Path | None) -> bool:
    """Whether the marker must precede the tools and system prompt, at the cost of their cache.

    The answer is the same for every arm, so that none keeps more of the cache than another.
    """
    if plan.agent.name not in _IN_MESSAGES:
        return True
    return not all(_stays_in_messages(plan, part, root) for part in plan.components.values())


def _stays_in_messages(plan: Plan, component: Component, root: Path | None) -> bool:
    if component.kind != "plugin" or root is None:
        return component.kind in _IN_MESSAGES[plan.agent.name]
    folder = fetch(component, root)
    manifest = folder / ".claude-plugin" / "plugin.json"
    declared = read_bytes(manifest, MIB) if manifest.is_file() else b""
    return not (
        any((folder / name).exists() for name in _PLUGIN_FILES)
        or any(name in declared for name in _PLUGIN_FIELDS)
    )
