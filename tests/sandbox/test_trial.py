"""How attempts end, in real containers. A task's instruction is its agent's script."""

import threading

import pytest

from citizen_bot.bundle.record import Check, Launch, LaunchFailed, Output, Refusal, Reply, Running
from citizen_bot.bundle.reward import RewardError
from citizen_bot.demo.scripted import Turn
from citizen_bot.plan.schedule import Slot
from citizen_bot.run.attempt import Prelude, run_agent
from citizen_bot.sandbox.containers import Yard
from citizen_bot.sandbox.engine import EngineError
from tests.support.bench import CALL_MODEL, bench_for, gateway_for, pinned, play, script_task
from tests.support.faults import Fail, FaultyModel

SOLVE = "echo 42 > answer.txt"
WAIT = f"{SOLVE}; echo ready; sleep 600"
LATE = f"(trap '' TERM HUP; sleep 60; {SOLVE}) &"
TASKS = {
    "solves": f"cat ~/AGENTS.md; {CALL_MODEL} hello && {SOLVE}",
    "fails": f"{SOLVE}; echo broken >&2; exit 3",
    "waits": WAIT,
    "floods": f"{SOLVE}; while :; do printf '%9999s\\n' x; done",
    "zeros": "head -c 900000 /dev/zero",
    "splits": "printf 'sk-ant-'; sleep 0.1; printf 'one \\xc3'; sleep 0.1; printf '\\xa9\\nlast'",
    "outage": f"{SOLVE}; {CALL_MODEL} outage; true",
    "spends": f"{SOLVE}; {CALL_MODEL} dear; {CALL_MODEL} again; sleep 600",
    "lingers": f"{LATE} exit 0",
}


def script(conversation):
    if "outage" in conversation.text:
        return Fail(529)
    return Turn("word " * (80_000 if "dear" in conversation.text else 1))


@pytest.fixture(scope="module")
def rig(tmp_path_factory, small_image):
    root = tmp_path_factory.mktemp("trial")
    for name, text in TASKS.items():
        script_task(root, name, text)
    script_task(root, "late", f"{LATE} wait", toml="[agent]\ntimeout_sec = 0.3\n")
    hog = "exec python3 -c 'x = b\"x\" * 300_000_000'"
    script_task(root, "hogs", hog, toml="[environment]\nmemory_mb = 64\n")
    script_task(root, "slow-check", SOLVE, files={"tests/test.sh": "#!/bin/sh\nsleep 600"})
    hanging = {"tests/test.sh": "#!/bin/sh\necho 1 > /logs/verifier/reward.txt; sleep 600"}
    script_task(root, "hung-check", SOLVE, toml="[verifier]\ntimeout_sec = 0.3\n", files=hanging)
    with FaultyModel(script) as model:
        plan = pinned(root, small_image, model={"api": model.url}, limits={"output_mb": 1})
        with bench_for(plan) as bench, gateway_for(bench) as gateway:
            yield bench, gateway


def when_ready(act):
    return lambda entry: isinstance(entry, Output) and "ready" in entry.text and act()


def running(bench, command):
    """This bench's own container with that command."""
    ours = bench.yard.engine.api.containers(filters={"label": bench.yard.label})
    [found] = [container["Id"] for container in ours if container["Command"].startswith(command)]
    return found


def test_a_trial_goes_from_launch_through_the_gateway_to_its_check(rig):
    bench, _ = rig
    played = play(*rig, "solves", "candidate")
    kinds = [entry.type for entry in played.entries if entry.type not in ("message", "output")]
    assert kinds == ["launch", "running", "request", "reply", "exit", "check"]
    assert (played.ending, played.reward) == ("completed", 1)
    assert "Be brief." in played.output
    [launch] = played.all(Launch)
    assert launch.manifest == bench.manifests.arms["candidate"].digest
    assert launch.image == bench.plan.image.digest
    assert "Be brief." not in play(*rig, "solves", "bare").output


@pytest.mark.parametrize(
    ("task", "ending", "detail"),
    [
        ("fails", "crash", "exit code 3: broken"),
        ("floods", "output-limit", "more than its limit"),
        ("zeros", "output-limit", "more than its limit"),
        ("hogs", "crash", "out of memory"),
        ("outage", "api-error", "529"),
    ],
)
def test_only_a_completed_attempt_is_checked(rig, task, ending, detail):
    played = play(*rig, task)
    assert played.ending == played.exit.ending == ending
    assert detail in played.exit.detail
    assert not played.all(Check)
    assert sum(len(entry.model_dump_json()) for entry in played.all(Output)) < 1.01 * (1 << 20)


@pytest.mark.parametrize(("task", "ending"), [("late", "timeout"), ("lingers", "completed")])
def test_fault_18_all_of_an_agent_is_dead_before_it_is_graded(rig, task, ending):
    bench, _ = rig
    alive = []

    def look(entry):
        if entry.type == "exit":
            ours = bench.yard.engine.api.containers(filters={"label": bench.yard.label})
            alive.extend(c for c in ours if c["Command"].startswith("bash"))

    played = play(*rig, task, on_entry=look)
    assert (played.ending, alive) == (ending, [])
    assert [check.reward for check in played.all(Check)] == ["0\n"] * (ending == "completed")


def test_output_is_recorded_in_whole_lines(rig):
    assert [entry.text for entry in play(*rig, "splits").all(Output)] == ["sk-ant-one é\n", "last"]


def test_an_agent_that_ignores_a_refusal_is_killed(rig, monkeypatch):
    monkeypatch.setattr("citizen_bot.run.attempt.CAP_GRACE_SECONDS", 0.1)
    played = play(*rig, "spends")
    assert (played.ending, played.exit.code) == ("trial-cap", 137)
    assert (len(played.all(Reply)), len(played.all(Refusal))) == (1, 1)


def test_cancelling_ends_the_agent(rig):
    cancelled = threading.Event()
    played = play(*rig, "waits", on_entry=when_ready(cancelled.set), cancelled=cancelled)
    assert played.ending == played.exit.ending == "interrupted"


def test_cancelling_ends_the_check(rig):
    cancelled = threading.Event()
    played = play(
        *rig,
        "slow-check",
        on_entry=lambda e: e.type == "exit" and cancelled.set(),
        cancelled=cancelled,
    )
    assert (played.ending, played.all(Check)) == ("interrupted", [])


@pytest.mark.parametrize(
    ("command", "force"), [("bash", False), ("bash", True), ("python3", False)]
)
def test_a_container_killed_from_outside_is_a_crash(rig, command, force):
    bench, _ = rig
    api = bench.yard.engine.api

    def kill():
        victim = running(bench, command)
        api.remove_container(victim, force=True) if force else api.kill(victim)

    played = play(*rig, "waits", on_entry=when_ready(kill))
    assert (played.ending, len(played.all(Launch))) == ("crash", 1)
    if command == "python3":
        assert "relay" in played.exit.detail
        assert play(*rig, "solves").reward == 1


def test_a_record_that_cannot_be_written_stops_the_agent(rig):
    def full_disk():
        raise OSError(28, "No space left on device")

    bench, _ = rig
    with pytest.raises(OSError, match="No space"):
        play(*rig, "waits", on_entry=when_ready(full_disk))
    left = bench.yard.engine.api.containers(all=True, filters={"label": bench.yard.label})
    assert not [container for container in left if container["Command"].startswith("bash")]


@pytest.mark.parametrize(("failures", "ending"), [(1, "completed"), (3, "not-launched")])
def test_a_launch_is_tried_again_only_before_the_agent_starts(rig, monkeypatch, failures, ending):
    create, left = Yard.create, [failures]

    def flaky(yard, spec):
        if spec.argv[0] == "bash" and left[0]:
            left[0] -= 1
            raise EngineError("Docker could not create a container: busy")
        return create(yard, spec)

    monkeypatch.setattr(Yard, "create", flaky)
    monkeypatch.setattr("citizen_bot.run.attempt.RELAUNCH_SECONDS", 0)
    played = play(*rig, "solves")
    assert (played.ending, len(played.all(LaunchFailed))) == (ending, failures)
    assert len(played.all(Running)) == (ending == "completed")


def test_fault_11_a_check_that_times_out_gives_no_reward(rig):
    played = play(*rig, "hung-check")
    assert played.check.reward is None
    with pytest.raises(RewardError, match="timed out"):
        _ = played.reward


def test_a_prelude_works_out_the_instruction_in_the_live_container(rig):
    def instruct(shell):
        ran = shell.run(["sh", "-c", "cat - /data/source; echo $WORD"], {"WORD": "c"}, b"a")
        assert (ran.code, ran.stdout) == (0, "abc\n")
        return f"echo got {ran.stdout.strip()}; {CALL_MODEL} hello"

    bench, gateway = rig
    entries, prelude = [], Prelude(instruct, {"/data/source": b"b"})
    ended = run_agent(
        bench, Slot(1, "solves", "bare", 1), entries.append, gateway, threading.Event(), prelude
    )
    assert (ended.ending, ended.report.answer.split("\n")[0]) == ("completed", "got abc")
    assert sum(isinstance(entry, Reply) for entry in entries) == 1
