import json
from itertools import takewhile

import pytest

from citizen_bot.demo.scripted_model import Turn
from citizen_bot.gateway.marker import marker_goes_first
from citizen_bot.plan.model import Source
from citizen_bot.sources.fetch import source_digest
from tests.support.gateway import PATHS, gateway_plan, rig

CLAUDE_CODE = {"name": "claude-code", "version": "1"}
TOOL = {"name": "mcp__tool", "description": "TREATMENT"}
AHEAD = {
    "messages": {"tools": [TOOL], "system": "TREATMENT"},
    "chat": {"tools": [{"type": "function", "function": TOOL}]},
    "responses": {"tools": [{"type": "function", **TOOL}], "instructions": "TREATMENT"},
}


def sent(protocol, markers, fields, **plan):
    """The bodies that the provider got from one trial for each marker."""
    with rig(lambda _: Turn("Hi"), protocol, **plan) as built:
        for marker in markers:
            with built.trial(marker) as trial:
                assert trial.ask("TREATMENT", **fields).status == 200
    return [each.conversation.body for each in built.model.served]


def shared_prefix(bodies, order):
    texts = [json.dumps([body.get(name) for name in order]) for body in bodies]
    return "".join(
        a for a, _ in takewhile(lambda pair: pair[0] == pair[1], zip(*texts, strict=True))
    )


@pytest.mark.parametrize("with_tools", [True, False])
@pytest.mark.parametrize("protocol", PATHS)
def test_two_trials_share_no_prefix_that_holds_a_treatments_text(protocol, with_tools):
    fields = AHEAD[protocol] if with_tools else AHEAD[protocol] | {"tools": []}
    bodies = sent(protocol, ["a", "b"], fields)
    orders = [["tools", "system", "instructions", "messages", "input"]]
    if protocol != "messages":
        orders.append(["instructions", "messages", "input", "tools"])
    for order in orders:
        assert "TREATMENT" not in shared_prefix(bodies, order)
    assert len(json.dumps(bodies[0])) == len(json.dumps(bodies[1]))


def test_a_trial_keeps_its_own_cache_from_turn_to_turn():
    first, second = sent("messages", ["a", "a"], AHEAD["messages"])
    assert first == second


def test_the_agents_own_prefix_stays_cached_when_no_treatment_can_reach_it():
    components = {"notes": {"kind": "instructions", "path": "CLAUDE.md"}}
    own = {"tools": [{"name": "Bash", "description": "OWN"}], "system": "OWN"}
    bodies = sent("messages", ["a", "b"], own, agent=CLAUDE_CODE, components=components)
    prefix = shared_prefix(bodies, ["tools", "system", "messages"])
    assert (prefix.count("OWN"), "TREATMENT" in prefix) == (2, False)


@pytest.mark.parametrize("instructions", ["OWN", None])
def test_so_do_codexs_instructions_in_either_place(instructions):
    texts = ["TREATMENT"] if instructions else ["OWN", "TREATMENT"]
    own = {
        "instructions": instructions,
        "input": [{"role": "developer", "content": t} for t in texts],
    }
    bodies = sent("responses", ["a", "b"], own, agent={"name": "codex", "version": "1"})
    prefix = shared_prefix(bodies, ["instructions", "input"])
    assert ("OWN" in prefix, "TREATMENT" in prefix) == (True, False)


def test_a_plan_may_turn_the_marker_off():
    first, second = sent("messages", ["a", "b"], AHEAD["messages"], isolate_cache=False)
    assert first == second
    assert first["tools"] == [TOOL]


@pytest.mark.parametrize("kind", ["mcp", "settings", "files"])
def test_a_component_that_can_reach_the_tools_or_system_prompt_moves_the_marker(kind):
    components = {"part": {"kind": kind, "path": "part"}}
    assert marker_goes_first(gateway_plan(agent=CLAUDE_CODE, components=components), None)


@pytest.mark.parametrize(
    ("name", "text", "front"),
    [
        ("skills/a/SKILL.md", "A skill", False),
        (".mcp.json", "{}", True),
        (".claude-plugin/plugin.json", '{"mcpServers": {}}', True),
    ],
)
def test_a_plugin_is_judged_by_what_it_holds(tmp_path, name, text, front):
    (tmp_path / "plugin" / name).parent.mkdir(parents=True)
    (tmp_path / "plugin" / name).write_text(text)
    digest = source_digest(Source(path="plugin"), tmp_path)
    components = {"part": {"kind": "plugin", "path": "plugin", "digest": digest}}
    assert (
        marker_goes_first(gateway_plan(agent=CLAUDE_CODE, components=components), tmp_path) is front
    )
