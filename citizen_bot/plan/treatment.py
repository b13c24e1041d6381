"""What a draft tests: the plugin or the instruction file that the repository holds."""

import re
from pathlib import Path
from typing import Any

from citizen_bot.core.files import MIB, read_bytes
from citizen_bot.plan.model import PLUGIN_MANIFEST

_PLUGIN_PARTS = {".claude-plugin", ".lsp.json", ".mcp.json", "settings.json", "agents", "bin"}
_PLUGIN_PARTS |= {"commands", "hooks", "output-styles", "scripts", "skills"}
_OWN_FILE = re.compile(r"""\$\{?CLAUDE_PLUGIN_ROOT\}?["'\\]*/([\w.-]+)""")
_HELD_BACK = {"plans", "tasks", "bundles"}


def find_treatment(root: Path | None, agent: str) -> dict[str, Any]:
    """A component, as the front matter holds it."""
    usual = ["CLAUDE.md", "AGENTS.md"] if agent == "claude-code" else ["AGENTS.md", "CLAUDE.md"]
    if root is None:
        return {"kind": "instructions", "path": usual[0]}
    if agent == "claude-code" and (plugins := plugins_in(root)):
        only = {"only": _plugin_parts(root)} if plugins[0] == "." else {}
        return {"kind": "plugin", "path": plugins[0], **only}
    present = (name for name in usual if (root / name).exists())
    return {"kind": "instructions", "path": next(present, usual[0])}


def plugins_in(folder: Path) -> list[str]:
    """The folder itself first, then those below it, where a marketplace keeps its plugins."""
    return [
        place.as_posix()
        for depth in range(3)
        for manifest in sorted(folder.glob("*/" * depth + PLUGIN_MANIFEST))
        if _HELD_BACK.isdisjoint((place := manifest.parents[1].relative_to(folder)).parts)
    ]


def _plugin_parts(root: Path) -> list[str]:
    """The usual parts and whatever they name: a hook without its script would fail unseen."""
    present = {path.name for path in root.iterdir()} - _HELD_BACK
    parts: set[str] = set()
    found = present & _PLUGIN_PARTS
    while new := found - parts:
        parts |= new
        files = (file for part in new for file in (root / part, *(root / part).rglob("*")))
        found = present & {name for file in files for name in _OWN_FILE.findall(_text(file))}
    return sorted(parts)


def _text(file: Path) -> str:
    is_short = file.is_file() and file.stat().st_size <= MIB
    return read_bytes(file, MIB).decode(errors="replace") if is_short else ""
