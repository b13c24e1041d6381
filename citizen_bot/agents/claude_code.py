"""Claude Code, in print mode."""

import json
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Literal

from pydantic import BaseModel, FiniteFloat

from citizen_bot.agents import components as parts
from citizen_bot.agents.adapter import (
    DUMMY_KEY,
    GATEWAY,
    HOME,
    FetchedComponent,
    Invocation,
    Placement,
    parse_events,
    program,
)
from citizen_bot.bundle.record import AgentReport
from citizen_bot.core.errors import InputError
from citizen_bot.plan.model import PLUGIN_MANIFEST, Agent
from citizen_bot.providers.model import ModelSpec

_CONFIG = f"{HOME}/.claude"
_MCP_CONFIG = f"{_CONFIG}/declared-mcp.json"
_WEB_TOOLS = ("WebSearch", "WebFetch")
_ENV = {
    "ANTHROPIC_BASE_URL": GATEWAY,
    "ANTHROPIC_API_KEY": DUMMY_KEY,
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "DISABLE_AUTOUPDATER": "1",
    "DISABLE_ERROR_REPORTING": "1",
    "DISABLE_TELEMETRY": "1",
}


class _Loaded(BaseModel):
    name: str
    path: str = ""
    status: str = ""


class _Init(BaseModel):
    subtype: Literal["init"]
    claude_code_version: str
    tools: tuple[str, ...] = ()
    skills: tuple[str, ...] = ()
    plugins: tuple[_Loaded, ...] = ()
    mcp_servers: tuple[_Loaded, ...] = ()


class _Result(BaseModel):
    type: Literal["result"]
    is_error: bool  # The subtype says "success" even after an API error.
    subtype: str = ""
    result: str | None = None
    api_error_status: int | None = None
    terminal_reason: str | None = None
    total_cost_usd: FiniteFloat | None = None


class ClaudeCode:
    # Without this, it refuses to bypass permissions as root.
    container_env: Mapping[str, str] = MappingProxyType({"IS_SANDBOX": "1"})

    def place(self, components: Sequence[FetchedComponent]) -> list[Placement]:
        placed = [
            *parts.copies(parts.of_kind(components, "files", "plugin", "hooks", "mcp")),
            *parts.instructions(components, f"{_CONFIG}/CLAUDE.md"),
            *parts.skills(components, f"{_CONFIG}/skills"),
        ]
        if configured := parts.of_kind(components, "settings", "hooks"):
            settings = parts.merged([_settings(part) for part in configured])
            placed.append(_generated(f"{_CONFIG}/settings.json", settings, configured))
        if servers := parts.of_kind(components, "mcp"):
            config = {"mcpServers": parts.mcp_servers(servers)}
            placed.append(_generated(_MCP_CONFIG, config, servers))
        for plugin in parts.of_kind(components, "plugin"):
            _plugin_name(plugin)  # Refuses a folder that is no plugin, before anything is spent.
        return placed

    def invoke(
        self,
        agent: Agent,
        model: ModelSpec,
        components: Sequence[FetchedComponent],
        instruction: str,
    ) -> Invocation:
        argv = [program(agent, "claude"), "-p", "--output-format", "stream-json", "--verbose"]
        argv += ["--include-hook-events", "--no-session-persistence", "--model", model.id]
        argv += ["--permission-mode", "bypassPermissions"]
        argv += ["--disallowedTools", ",".join(_WEB_TOOLS)]
        if model.effort != "none":
            argv += ["--effort", model.effort]
        if parts.of_kind(components, "mcp"):
            argv += ["--mcp-config", _MCP_CONFIG]
        # Installing a plugin would write timestamps, so no two builds of an arm would be equal.
        for plugin in parts.of_kind(components, "plugin"):
            argv += ["--plugin-dir", parts.location(plugin)]
        return Invocation([*argv, "--", instruction], {**agent.env, **_ENV})

    def read(self, stdout: str) -> AgentReport:
        report = AgentReport()
        if init := next(parse_events(stdout, _Init), None):
            report = AgentReport(
                version=init.claude_code_version,
                plugins=tuple(p.name for p in init.plugins if p.path != "builtin"),
                mcp_servers=tuple(s.name for s in init.mcp_servers if s.status != "failed"),
                skills=init.skills,
                tools=init.tools,
            )
        results = list(parse_events(stdout, _Result))
        if not results:
            return report.model_copy(update={"error": "Claude Code printed no result"})
        last = results[-1]  # A background subagent adds an earlier one.
        outcome = {
            "cost_usd": last.total_cost_usd,
            "answer": None if last.is_error else last.result,
            "error": (last.result or last.subtype or "error") if last.is_error else None,
            "api_error": last.is_error
            and (last.api_error_status is not None or last.terminal_reason == "api_error"),
        }
        return report.model_copy(update=outcome)

    def undeclared(
        self, report: AgentReport, agent: Agent, components: Sequence[FetchedComponent]
    ) -> list[str]:
        if report.version is None:
            return []
        plugins = [_plugin_name(part) for part in parts.of_kind(components, "plugin")]
        of_plugins = tuple(f"plugin:{name}:" for name in plugins)
        servers = [name for name in report.mcp_servers or () if not name.startswith(of_plugins)]
        return [
            *parts.differences("version", [agent.version], [report.version]),
            *parts.differences("plugin", plugins, report.plugins or ()),
            *parts.differences("MCP server", parts.mcp_servers(components), servers),
            *parts.differences("tool", (), [t for t in report.tools or () if t in _WEB_TOOLS]),
        ]


def _settings(part: FetchedComponent) -> dict[str, object]:
    if part.component.kind == "hooks":
        return {"hooks": parts.config(part, "hooks.json", key="hooks")}
    return parts.config(part, "settings.json")


def _generated(target: str, config: object, sources: Sequence[FetchedComponent]) -> Placement:
    return Placement(target, json.dumps(config, indent=1).encode(), parts.names(sources))


def _plugin_name(plugin: FetchedComponent) -> str:
    if not (plugin.path / PLUGIN_MANIFEST).is_file():
        raise InputError(
            f"Component {plugin.name} has no {PLUGIN_MANIFEST}. Point its path at the plugin's "
            "own folder, and not at a marketplace."
        )
    return str(parts.config(plugin, PLUGIN_MANIFEST).get("name", plugin.name))
