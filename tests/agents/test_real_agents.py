"""The makers' own programs, in containers with no network, against the scripted model."""

import json
import re

import pytest

from citizen_bot import verify
from citizen_bot.bundle.record import Exit
from citizen_bot.bundle.record_reader import read_record
from citizen_bot.core.prices import Usage
from citizen_bot.demo.scripted_model import Call, ScriptedModel, Turn
from tests.support.agents import CLAUDE_CODE, CODEX, MINI, claude_solves
from tests.support.experiment import SOLVE, Experiment
from tests.support.faults import ErrorEvent, Fail, FaultyModel, with_outage, with_random_faults

MCP_SERVER = """
import json, sys
TOOL = {"name": "lookup", "description": "Looks a word up.", "inputSchema": {"type": "object"}}
INFO = {"capabilities": {"tools": {}}, "serverInfo": {"name": "index", "version": "1"}}
for line in sys.stdin:
    call = json.loads(line)
    reply = {"error": {"code": -32601, "message": "No such method"}}
    if call["method"] == "initialize":
        reply = {"result": {**INFO, "protocolVersion": call["params"]["protocolVersion"]}}
    elif call["method"] == "tools/list":
        reply = {"result": {"tools": [TOOL]}}
    if "id" in call:
        print(json.dumps({"jsonrpc": "2.0", "id": call["id"], **reply}), flush=True)
"""
SERVER = {"command": "python3", "args": ["/opt/citizen/components/mcp/server.py"]}
HOOK = {"hooks": [{"type": "command", "command": "sh /opt/citizen/components/hooks/greet.sh"}]}
SKILL = "---\nname: {0}\ndescription: canary-{0}\n---\nDo it well.\n"
FILES = {
    "parts/instructions": "canary-instructions\n",
    "parts/skills/tidy/SKILL.md": SKILL.format("skills"),
    "parts/hooks/hooks.json": json.dumps({"hooks": {"SessionStart": [HOOK]}}),
    "parts/hooks/greet.sh": "echo canary-hooks\n",
    "parts/settings": json.dumps({"env": {"FROM_SETTINGS": "canary-settings"}}),
    "parts/mcp/.mcp.json": json.dumps({"mcpServers": {"canary-mcp": SERVER}}),
    "parts/mcp/server.py": MCP_SERVER,
    "parts/plugin/.claude-plugin/plugin.json": json.dumps({"name": "helper", "version": "1.0.0"}),
    "parts/plugin/skills/plugin/SKILL.md": SKILL.format("plugin"),
}


def run_with(root, image, served, kinds, **front_matter):
    for name, text in FILES.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    experiment = Experiment.write(
        root,
        image,
        served,
        tasks=1,
        components={kind: {"kind": kind, "path": f"parts/{kind}"} for kind in kinds},
        arms={"bare": {"role": "control"}, "full": {"role": "treatment", "components": kinds}},
        **front_matter,
    )
    result = experiment.explore()
    assert result.code == 0, result.err + result.out
    return experiment


def assert_solved_and_metered(experiment, model, kinds):
    rows = experiment.rows
    assert [(r["outcome"], r["detail"], r["passed"]) for r in rows] == [("completed", "", True)] * 2
    metered = sum((Usage(**row["tokens"]) for row in rows), Usage())
    assert metered == sum((served.usage for served in model.served), Usage())
    assert sum(row["requests"] for row in rows) == len(model.served)
    bodies = [json.dumps(served.conversation.body) for served in model.served]
    assert any("canary-" not in body for body in bodies)
    treated = "".join(body for body in bodies if "canary-instructions" in body)
    assert [kind for kind in kinds if not re.search(f"canary.{kind}", treated)] == []


def test_fault_5_claude_code_with_a_subagent_and_every_kind_of_component(tmp_path, agent_image):
    usage = Usage(input=3, output=50, cache_read=700, cache_write=90, cache_write_1h=11)
    ask = {"description": "Solve", "prompt": "You are the helper.", "run_in_background": False}

    def script(conversation):
        if conversation.turn:
            return Turn("Done.", usage=usage)
        if "You are the helper." in conversation.text:
            return Turn(calls=(Call("Bash", {"command": f"{SOLVE}; echo $FROM_SETTINGS"}),))
        return Turn(calls=(Call("Agent", ask),))

    kinds = ["instructions", "skills", "hooks", "settings", "mcp", "plugin"]
    with ScriptedModel(script) as model:
        experiment = run_with(tmp_path, agent_image, model, kinds, **CLAUDE_CODE)
    assert_solved_and_metered(experiment, model, kinds)
    assert [row["requests"] for row in experiment.rows] == [4, 4]
    for row in experiment.rows:
        assert row["agent_cost_usd"] == pytest.approx(row["cost_usd"], rel=0.01)
    records = map(read_record, experiment.bundle.glob("trials/*"))
    reports = {record.start.arm: record.last(Exit).report for record in records}
    assert (reports["bare"].plugins, reports["bare"].mcp_servers) == ((), ())
    assert (reports["full"].plugins, reports["full"].mcp_servers) == (("helper",), ("canary-mcp",))


def test_fault_10_claude_codes_api_error_is_no_success(tmp_path, agent_image):
    def script(conversation):
        refusal = Fail(429, headers={"x-should-retry": "false"})
        return refusal if conversation.turn else claude_solves(conversation)

    with FaultyModel(script) as model:
        experiment = run_with(tmp_path, agent_image, model, ["instructions"], **CLAUDE_CODE)
    assert [(row["outcome"], row["passed"]) for row in experiment.rows] == [
        ("api-error", False)
    ] * 2


def codex_solves(conversation):
    call = Call("exec_command", {"cmd": SOLVE})
    return Turn("Done.") if conversation.turn else Turn(calls=(call,))


both_agents = pytest.mark.parametrize(
    ("agent", "solves"),
    [(CLAUDE_CODE, claude_solves), (CODEX, codex_solves)],
    ids=["claude", "codex"],
)


def assert_nothing_lost(experiment, model):
    rows = experiment.rows
    assert {(r["outcome"], r["passed"], r["launches"]) for r in rows} == {("completed", True, 1)}
    billed = sum(each.usage.input * 3 + each.usage.output * 15 for each in model.served) / 1e6
    assert sum(row["cost_usd"] for row in rows) == pytest.approx(billed)
    assert sum(row["requests"] for row in rows) > len(model.served)
    assert any(row.get("waited_seconds") for row in rows)
    assert verify(experiment.bundle).valid


@both_agents
def test_fault_25_an_outage_and_random_faults_lose_nothing(tmp_path, agent_image, agent, solves):
    with FaultyModel(with_outage(with_random_faults(solves, 0.3), seconds=3)) as model:
        experiment = run_with(tmp_path, agent_image, model, ["instructions"], **agent)
    assert_nothing_lost(experiment, model)


@both_agents
def test_fault_29_a_full_context_is_the_arms_own_failure(tmp_path, agent_image, agent, solves):
    full = Fail(400, "prompt is too long: 250000 tokens > 200000 maximum")
    full = full if agent is CLAUDE_CODE else ErrorEvent("context_length_exceeded")
    with FaultyModel(lambda talk: full if talk.turn else solves(talk)) as model:
        experiment = run_with(tmp_path, agent_image, model, ["instructions"], **agent)
    assert [row["outcome"] for row in experiment.rows] == ["context-limit"] * 2


def test_codex(tmp_path, agent_image):
    def script(conversation):
        if conversation.turn:
            return Turn("Done.", usage=Usage(input=40, output=9, cache_read=700))
        return Turn(calls=(Call("exec_command", {"cmd": SOLVE}),))

    kinds = ["instructions", "skills", "mcp"]
    with ScriptedModel(script) as model:
        experiment = run_with(tmp_path, agent_image, model, kinds, **CODEX)
    assert_solved_and_metered(experiment, model, kinds)


def test_mini_swe_agent(tmp_path, agent_image):
    def script(conversation):
        command = "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT" if conversation.turn else SOLVE
        return Turn("Working.", (Call("bash", {"command": command}),))

    with ScriptedModel(script) as model:
        experiment = run_with(tmp_path, agent_image, model, ["instructions"], **MINI)
    assert_solved_and_metered(experiment, model, ["instructions"])
