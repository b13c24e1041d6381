"""Claude Code, in print mode."""

import json
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import Any, Literal

from pydantic import BaseModel, FiniteFloat

from citizen_bot.agents import components as parts
from citizen_bot.agents.adapter import (
    DUMMY_KEY,
    GATEWAY,
    HOME,
    Adapter,
    FetchedComponent,
    Invocation,
    Placement,
    parse_events,
    program,
)
from citizen_bot.bundle.record import AgentReport
from citizen_bot.core.errors import InputError
from citizen_bot.core.files import MIB, read_bytes
from citizen_bot.plan.model import Agent, Component
from citizen_bot.providers.model import ModelSpec
from citizen_bot.providers.protocols import messages

PLUGIN_MANIFEST = ".claude-plugin/plugin.json"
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

# What `plan new` keeps of a repository that is itself a plugin.
_PLUGIN_PARTS = {".claude-plugin", ".lsp.json", ".mcp.json", "settings.json", "agents", "bin"}
_PLUGIN_PARTS |= {"commands", "hooks", "output-styles", "scripts", "skills"}
_OWN_FILE = re.compile(r"""\$\{?CLAUDE_PLUGIN_ROOT\}?["'\\]*/([\w.-]+)""")
# With any of these a plugin can add tools or change the system prompt.
_PROMPT_FILES = (".mcp.json", ".lsp.json", "output-styles", "settings.json")
_PROMPT_FIELDS = (b"mcpServers", b"lspServers", b"outputStyles", b"settings")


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


class ClaudeCode(Adapter):
    name = "claude-code"
    draft_settings = MappingProxyType(
        {
            "version": "2.1.358",
            "source": {"package": "claude-agent-sdk==0.2.205", "path": "claude_agent_sdk/_bundled"},
        }
    )

    kinds = ("instructions", "skills", "hooks", "settings", "mcp", "plugin", "files")
    message_kinds = ("instructions", "skills", "hooks")
    plugin_manifest = PLUGIN_MANIFEST

    endpoint = messages.PATH
    container_env = MappingProxyType(
        {
            "IS_SANDBOX": "1",  # Without this, it refuses to bypass permissions as root.
            # The gateway holds a request during an outage, for longer than these are by default.
            "API_TIMEOUT_MS": "1800000",
            "CLAUDE_STREAM_FIRST_BYTE_TIMEOUT_MS": "1800000",
            "CLAUDE_ASYNC_AGENT_STALL_TIMEOUT_MS": "1800000",
            "API_FORCE_IDLE_TIMEOUT": "0",
        }
    )

    instruction_files = ("CLAUDE.md", "CLAUDE.local.md")
    settings_files = (".claude", ".claude.json", ".mcp.json")
    system_folders = ("/etc/claude-code",)
    redirecting_variables = ("CLAUDE_CONFIG_DIR",)

    def placements(self, components: Sequence[FetchedComponent]) -> list[Placement]:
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

    def draft_plugin(self, root: Path) -> dict[str, Any] | None:
        if not (plugins := parts.plugins_in(root, PLUGIN_MANIFEST)):
            return None
        only = {"only": _plugin_parts(root)} if plugins[0] == "." else {}
        return {"kind": "plugin", "path": plugins[0], **only}

    def marker_goes_first(
        self, components: Iterable[Component], fetch: Callable[[Component], Path] | None
    ) -> bool:
        return any(
            _can_change_prompt(fetch(component))
            if fetch and component.kind == "plugin"
            else component.kind not in self.message_kinds
            for component in components
        )


ADAPTER = ClaudeCode()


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


def _can_change_prompt(plugin: Path) -> bool:
    manifest = plugin / PLUGIN_MANIFEST
    declared = read_bytes(manifest, MIB) if manifest.is_file() else b""
    has_file = any((plugin / name).exists() for name in _PROMPT_FILES)
    return has_file or any(name in declared for name in _PROMPT_FIELDS)


def _plugin_parts(root: Path) -> list[str]:
    """The usual parts and whatever they name: a hook without its script would fail unseen."""
    present = {path.name for path in root.iterdir()} - parts.EXPERIMENT_FOLDERS
    kept: set[str] = set()
    found = present & _PLUGIN_PARTS
    while new := found - kept:
        kept |= new
        files = (file for part in new for file in (root / part, *(root / part).rglob("*")))
        found = present & {name for file in files for name in _OWN_FILE.findall(_text(file))}
    return sorted(kept)


def _text(file: Path) -> str:
    is_short = file.is_file() and file.stat().st_size <= MIB
    return read_bytes(file, MIB).decode(errors="replace") if is_short else ""
