"""`plan new`: a commented draft of a plan for the treatment that the repository holds."""

import platform
import re
import secrets
from datetime import UTC, datetime
from importlib.resources import files
from pathlib import Path
from typing import Any, get_args

from jinja2 import Environment, StrictUndefined

from citizen_bot.agents.components import EXPERIMENT_FOLDERS, plugins_in
from citizen_bot.core.errors import InputError
from citizen_bot.core.files import MIB, read_bytes, write_atomically
from citizen_bot.plan.model import MARGIN, MIN_TRIALS, Guardrails, Power, Rule
from citizen_bot.plan.validation import did_you_mean
from citizen_bot.plan.yaml_tree import yaml_block, yaml_scalar
from citizen_bot.providers.model import VENDOR_APIS, Provider

IMAGE = "python:3.11-bookworm"  # It has bash, git and glibc, which the agents need.
_AGENTS: dict[str, dict[str, Any]] = {
    "claude-code": {
        "version": "2.1.358",
        "source": {"package": "claude-agent-sdk==0.2.205", "path": "claude_agent_sdk/_bundled"},
    },
    "codex": {
        "version": "0.173.0",
        "source": {"package": "openai-codex-cli-bin==0.173.0", "path": "codex_cli_bin"},
    },
    "mini-swe-agent": {
        "version": "2.4.6",
        "source": {"package": "mini-swe-agent==2.4.6", "python": "3.11", "with_dependencies": True},
    },
    "command": {
        "version": "1",
        "source": {"path": "agent"},
        "command": ["python3", "/opt/citizen/agent/main.py", "{instruction}"],
    },
}
_MODELS = {"anthropic": "claude-sonnet-4-6", "openai": "gpt-5.5-2026-04-23"}
_TRIALS = {"pilot": 3, "qualification": 1}

_PLUGIN_PARTS = {".claude-plugin", ".lsp.json", ".mcp.json", "settings.json", "agents", "bin"}
_PLUGIN_PARTS |= {"commands", "hooks", "output-styles", "scripts", "skills"}
_OWN_FILE = re.compile(r"""\$\{?CLAUDE_PLUGIN_ROOT\}?["'\\]*/([\w.-]+)""")


def draft_plan(
    title: str = "First experiment",
    *,
    root: Path | None = None,
    agent: str = "claude-code",
    rule: str = "cost-of-pass",
    model: str | None = None,
    tasks: str | None = None,
) -> str:
    """With `root`, the treatment is the plugin or instruction file that is found there."""
    agent, rule = _choice("agent", agent, tuple(_AGENTS)), _choice("rule", rule, get_args(Rule))
    provider = _provider(agent, model)
    text = files(__package__).joinpath("plan.md.j2").read_text("utf-8")
    jinja = Environment(trim_blocks=True, keep_trailing_newline=True, undefined=StrictUndefined)
    return jinja.from_string(text).render(
        title=" ".join(title.split()),
        rule=rule,
        margin=MARGIN,
        agent="\n".join(yaml_block({"agent": agent_settings(agent)})),
        model=yaml_scalar(model or _MODELS[provider]),
        provider=provider,
        api=VENDOR_APIS[provider],
        image=IMAGE,
        component="\n".join(yaml_block({"candidate": _find_treatment(root, agent)})),
        tasks=yaml_scalar(tasks or ("dataset.json" if rule == "qualification" else "tasks")),
        trials=_TRIALS.get(rule, MIN_TRIALS),
        seeds=[secrets.randbelow(10**6) for _ in range(2)],
        guardrails=Guardrails(),
        power=Power(),
    )


def write_draft(root: Path, name: str, **options: Any) -> Path:
    """Writes plans/YYYY-MM-DD-name.md, unless it exists. `options` are those of `draft_plan`."""
    dated = re.fullmatch(r"(?:plans/)?(\d{4}-\d\d-\d\d)?-?(.*?)(?:\.md)?", name, re.DOTALL)
    day, words = dated.groups() if dated else (None, name)
    if not (slug := "-".join(re.findall(r"[a-z0-9]+", words.lower()))[:80]):
        raise InputError(
            f"{name!r} cannot name a plan. Use letters and digits, as in lean-prompts."
        )
    path = root / "plans" / f"{day or datetime.now(UTC).date()}-{slug}.md"
    if path.exists():
        raise InputError(f"{path} exists already. Edit it, or choose another name.")
    title = words[0].upper() + words[1:] if " " in words else slug.replace("-", " ").capitalize()
    write_atomically(path, draft_plan(title, root=root, **options).encode())
    return path


def agent_settings(name: str) -> dict[str, Any]:
    agent = {"name": name, **_AGENTS[name]}
    if "package" in agent["source"] and platform.machine() in ("arm64", "aarch64"):
        agent["source"] = {**agent["source"], "arch": "aarch64"}
    return agent


def _choice(what: str, given: str, choices: tuple[str, ...]) -> str:
    if given.lower() not in choices:
        hint = did_you_mean(given, choices)
        raise InputError(f"There is no {what} {given!r}. {hint}Choose from {', '.join(choices)}.")
    return given.lower()


def _provider(agent: str, model: str | None) -> Provider:
    if agent == "claude-code" or (agent != "codex" and (model or "claude").startswith("claude")):
        return "anthropic"
    return "openai"


def _find_treatment(root: Path | None, agent: str) -> dict[str, Any]:
    """A component, as the front matter holds it."""
    usual = ["CLAUDE.md", "AGENTS.md"] if agent == "claude-code" else ["AGENTS.md", "CLAUDE.md"]
    if root is None:
        return {"kind": "instructions", "path": usual[0]}
    if agent == "claude-code" and (plugins := plugins_in(root)):
        only = {"only": _plugin_parts(root)} if plugins[0] == "." else {}
        return {"kind": "plugin", "path": plugins[0], **only}
    present = (name for name in usual if (root / name).exists())
    return {"kind": "instructions", "path": next(present, usual[0])}


def _plugin_parts(root: Path) -> list[str]:
    """The usual parts and whatever they name: a hook without its script would fail unseen."""
    present = {path.name for path in root.iterdir()} - EXPERIMENT_FOLDERS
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
