"""`plan new`: a commented draft of a plan for the treatment that the repository holds."""

import platform
import re
import secrets
from datetime import UTC, datetime
from importlib.resources import files
from pathlib import Path
from typing import Any

from jinja2 import Environment, StrictUndefined

from citizen_bot.agents.adapter import Adapter
from citizen_bot.agents.registry import adapter_for, usual_instruction_files
from citizen_bot.core.errors import InputError
from citizen_bot.core.files import write_atomically
from citizen_bot.plan.agent_names import AGENT_NAMES, DEFAULT_AGENT
from citizen_bot.plan.model import Guardrails
from citizen_bot.plan.rule_names import DEFAULT_RULE, RULE_NAMES
from citizen_bot.plan.validation import did_you_mean
from citizen_bot.plan.yaml_tree import yaml_block, yaml_scalar
from citizen_bot.providers.provider import Provider
from citizen_bot.rules.registry import rule_named

IMAGE = "python:3.11-bookworm"  # It has bash, git and glibc, which the agents need.


def draft_plan(
    title: str = "First experiment",
    *,
    root: Path | None = None,
    agent: str = DEFAULT_AGENT,
    rule: str = DEFAULT_RULE,
    model: str | None = None,
    tasks: str | None = None,
) -> str:
    """With `root`, the treatment is the plugin or instruction file that is found there."""
    agent, rule = _choice("agent", agent, AGENT_NAMES), _choice("rule", rule, RULE_NAMES)
    adapter, draft = adapter_for(agent), rule_named(rule).draft()
    provider = _provider(adapter, model)
    text = files(__package__).joinpath("plan.md.j2").read_text("utf-8")
    jinja = Environment(trim_blocks=True, keep_trailing_newline=True, undefined=StrictUndefined)
    return jinja.from_string(text).render(
        title=" ".join(title.split()),
        rule=rule_named(rule),
        draft=draft,
        agent="\n".join(yaml_block({"agent": agent_settings(agent)})),
        model=yaml_scalar(model or provider.draft_model),
        provider=provider.name,
        api=provider.vendor_api,
        image=IMAGE,
        component="\n".join(yaml_block({"candidate": _find_treatment(root, adapter)})),
        tasks=yaml_scalar(tasks or draft.tasks_path),
        seeds=[secrets.randbelow(10**6) for _ in range(2)],
        guardrails=Guardrails(),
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
    """Returns a draft's `agent` section, for this machine's architecture."""
    agent = {"name": name, **adapter_for(name).draft_settings}
    if "package" in agent.get("source", ()) and platform.machine() in ("arm64", "aarch64"):
        agent["source"] = {**agent["source"], "arch": "aarch64"}
    return agent


def _choice(what: str, given: str, choices: tuple[str, ...]) -> str:
    if given.lower() not in choices:
        hint = did_you_mean(given, choices)
        raise InputError(f"There is no {what} {given!r}. {hint}Choose from {', '.join(choices)}.")
    return given.lower()


def _provider(adapter: Adapter, model: str | None) -> Provider:
    """Of the providers that the agent can call, the one that the model's name suggests."""
    providers = adapter.providers()
    if not model:
        return providers[0]
    known = [provider for provider in providers if model.startswith(provider.model_prefixes)]
    return (known or [one for one in providers if one.drafts_unknown_models] or providers)[0]


def _find_treatment(root: Path | None, adapter: Adapter) -> dict[str, Any]:
    """A component, as the front matter holds it."""
    if root and (plugin := adapter.draft_plugin(root)):
        return plugin
    usual = [*adapter.instruction_files[:1], *usual_instruction_files()]
    present = (name for name in usual if root and (root / name).exists())
    return {"kind": "instructions", "path": next(present, usual[0])}
