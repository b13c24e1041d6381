import json
from types import SimpleNamespace

import pytest

from citizen_bot.agents.adapter import FetchedComponent
from citizen_bot.agents.registry import adapter_for
from citizen_bot.core.errors import InputError
from citizen_bot.plan.model import Agent, Component
from citizen_bot.providers.model import ModelSpec
from citizen_bot.run.trial import EndingFacts, exit_of
from citizen_bot.sandbox.live import CommandResult

CLAUDE = adapter_for("claude-code")
AGENT = Agent(name="claude-code", version="2.1.0")
MODEL = ModelSpec(id="m-1", provider="anthropic", api="https://example.com", effort="none")
INIT = {"type": "system", "subtype": "init", "claude_code_version": "2.1.0"}
RESULT = {"type": "result", "subtype": "success", "is_error": False, "result": "Done."}


def lines(*events):
    return "noise\n[1]\n" + "\n".join(map(json.dumps, events))


def part(tmp_path, name, kind, value):
    (tmp_path / name).write_text(json.dumps(value))
    return FetchedComponent(name, Component(kind=kind, path=name), tmp_path / name)


def test_fault_10_an_api_error_under_the_subtype_success():
    report = CLAUDE.read(lines(INIT, RESULT | {"is_error": True, "api_error_status": 429}))
    assert (report.api_error, report.answer) == (True, None)


def test_fault_4_the_agents_cost_is_its_last_result_and_no_sum():
    costs = [RESULT | {"total_cost_usd": usd} for usd in (0.1, 0.25)]
    assert CLAUDE.read(lines(INIT, *costs)).cost_usd == 0.25


@pytest.mark.parametrize("agent", ["claude-code", "codex"])
def test_an_agent_that_never_finished_has_an_error(agent):
    assert adapter_for(agent).read(lines(INIT)).error


@pytest.mark.parametrize(
    ("init", "says"),
    [
        ({"plugins": [{"name": "core", "path": "builtin"}]}, None),
        ({"plugins": [{"name": "mine", "path": "/x"}]}, "plugin mine is loaded but not declared"),
        ({"mcp_servers": [{"name": "mail", "status": "connected"}]}, "MCP server mail is loaded"),
        ({"tools": ["Bash", "WebSearch"]}, "tool WebSearch is loaded"),
        ({"claude_code_version": "2.2.0"}, "version 2.2.0 is loaded"),
    ],
)
def test_fault_15_the_reported_set_up_is_compared_with_the_declared(init, says):
    found = CLAUDE.undeclared(CLAUDE.read(lines(INIT | init, RESULT)), AGENT, [])
    assert found[0].startswith(says) if says else not found


def test_a_server_that_failed_to_start_is_no_treatment(tmp_path):
    server = part(tmp_path, "mcp.json", "mcp", {"mcpServers": {"index": {"command": "x"}}})
    report = CLAUDE.read(lines(INIT | {"mcp_servers": [{"name": "index", "status": "failed"}]}))
    assert CLAUDE.undeclared(report, AGENT, [server]) == [
        "MCP server index is declared but not loaded"
    ]


def test_hooks_join_and_settings_never_override_each_other(tmp_path):
    first = part(tmp_path, "a", "settings", {"hooks": {"Stop": [1]}, "env": {"X": "1"}})
    second = part(tmp_path, "b", "hooks", {"hooks": {"Stop": [2]}})
    settings = CLAUDE.place([first, second])[-1]
    assert json.loads(settings.content) == {"hooks": {"Stop": [1, 2]}, "env": {"X": "1"}}
    with pytest.raises(InputError, match="set 'X' differently"):
        CLAUDE.place([first, part(tmp_path, "c", "settings", {"env": {"X": "2"}})])


@pytest.mark.parametrize(
    ("agent", "kind", "says"),
    [
        ("claude-code", "mcp", "mcpServers"),
        ("claude-code", "skills", "no SKILL.md"),
        ("claude-code", "plugin", "plugin.json"),
        ("codex", "plugin", "cannot load the kind plugin"),
        ("mini-swe-agent", "mcp", "cannot load the kind mcp"),
    ],
)
def test_a_component_that_would_not_load_is_refused(tmp_path, agent, kind, says):
    with pytest.raises(InputError, match=says):
        adapter_for(agent).place([part(tmp_path, "part", kind, {})])


@pytest.mark.parametrize("agent", ["claude-code", "codex", "mini-swe-agent"])
def test_an_instruction_is_never_an_option(agent):
    argv = adapter_for(agent).invoke(AGENT, MODEL, [], "--help").argv
    assert argv[-2:] == ["--", "--help"] or argv[-1] == "--task=--help"


def test_a_result_too_large_for_a_record_is_a_crash_that_says_so():
    ran = CommandResult(
        0, None, 1, lines(INIT, RESULT | {"is_error": True, "result": "x" * (5 << 20)}), ""
    )
    ended = exit_of(EndingFacts(ran), SimpleNamespace(agent=AGENT), SimpleNamespace(components=[]))
    assert (ended.ending, ended.detail) == ("crash", "exit code 0: its result is larger than 4 MiB")
