"""How attempts end, in real containers. A task's instruction is its agent's script."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from citizen_bot.bundle.record import Check, Launch, LaunchFailed, Output, Refusal, Reply, Running
from citizen_bot.bundle.reward import RewardError
from citizen_bot.demo.scripted_model import Turn
from citizen_bot.plan.schedule import Slot
from citizen_bot.run.trial import Preparation, run_unchecked
from citizen_bot.sandbox.containers import ContainerManager
from citizen_bot.sandbox.engine import EngineError
from tests.support.faults import Fail, FaultyModel
from tests.support.trials import (
    CALL_MODEL,
    environment_for,
    gateway_for,
    pinned,
    script_task,
    try_task,
)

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
    "outage": f"{SOLVE}; {CALL_MODEL} outage",
    "spends": f"{SOLVE}; {CALL_MODEL} dear; {CALL_MODEL} again; sleep 600",
    "kills-all": f"for s in KILL STOP INT TERM; do kill -$s 1; done; kill -9 -1; {SOLVE}",
    "lingers": f"{LATE} exit 0",
}
FILL = "for n in {1..100}; do head -c 4000000 /dev/zero; sleep 0.02; done"
DISK = {
    "fills": f"{FILL} > /tmp/big; sleep 20",
    "fills-unseen": f"exec 3> big; rm big; {FILL} >&3; sleep 20",
    "writes-little": f"head -c 1000000 /dev/zero > some; sleep 2; {SOLVE}",
}
FORKS = "for n in {1..100}; do sleep 600 & done; wait"


def script(conversation):
    if "outage" in conversation.text:
        return Fail(529, headers={"x-should-retry": "false"})
    return Turn("word " * (80_000 if "dear" in conversation.text else 1))


@pytest.fixture(scope="module")
def ready(tmp_path_factory, small_image):
    root = tmp_path_factory.mktemp("trial")
    for name, text in TASKS.items():
        script_task(root, name, text)
    script_task(root, "late", f"{LATE} wait", toml="[agent]\ntimeout_sec = 0.3\n")
    script_task(root, "forks", FORKS, toml="[agent]\ntimeout_sec = 2\n")
    for name, text in DISK.items():
        script_task(root, name, text, toml="[environment]\nstorage_mb = 32\n")
    hog = "exec python3 -c 'x = b\"x\" * 300_000_000'"
    script_task(root, "hogs", hog, toml="[environment]\nmemory_mb = 64\n")
    script_task(root, "slow-check", SOLVE, files={"tests/test.sh": "#!/bin/sh\nsleep 600"})
    hanging = {"tests/test.sh": "#!/bin/sh\necho 1 > /logs/verifier/reward.txt; sleep 600"}
    script_task(root, "hung-check", SOLVE, toml="[verifier]\ntimeout_sec = 0.3\n", files=hanging)
    with FaultyModel(script) as model:
        plan = pinned(
            root, small_image, model={"api": model.url}, limits={"output_mb": 1, "processes": 40}
        )
        with environment_for(plan) as run, gateway_for(run) as gateway:
            yield run, gateway


def when_ready(act):
    return lambda entry: isinstance(entry, Output) and "ready" in entry.text and act()


def running(run):
    """The IDs of this run's own live containers."""
    ours = run.containers.engine.api.containers(filters={"label": run.containers.label})
    return {container["Id"] for container in ours}


def processes(run, container):
    """The commands in it, but for the supervisor."""
    found = run.containers.engine.api.top(container)["Processes"]
    return [process[-1] for process in found if "/opt/citizen/runtime" not in process[-1]]


@pytest.fixture
def started(ready, monkeypatch):
    """The IDs of the containers that a test's trials start."""
    ids, start = [], ready[0].start

    def noting(setup):
        container = start(setup)
        ids.append(container.id)
        return container

    monkeypatch.setattr(ready[0], "start", noting)
    return ids


def test_a_trial_goes_from_launch_through_the_gateway_to_its_check(ready):
    run, _ = ready
    trial = try_task(*ready, "solves", "candidate")
    kinds = [entry.type for entry in trial.entries if entry.type not in ("message", "output")]
    assert kinds == ["launch", "running", "request", "reply", "exit", "file", "changes", "check"]
    assert (trial.ending, trial.reward) == ("completed", 1)
    assert "Be brief." in trial.output
    [launch] = trial.all(Launch)
    assert launch.manifest == run.manifests.arms["candidate"].digest
    assert launch.image == run.plan.image.digest
    assert "Be brief." not in try_task(*ready, "solves", "bare").output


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
def test_only_a_completed_attempt_is_checked(ready, task, ending, detail):
    trial = try_task(*ready, task)
    assert trial.ending == trial.exit.ending == ending
    assert detail in trial.exit.detail
    assert not trial.all(Check)
    assert sum(len(entry.model_dump_json()) for entry in trial.all(Output)) < 1.01 * (1 << 20)


@pytest.mark.parametrize(("task", "ending"), [("late", "timeout"), ("lingers", "completed")])
def test_fault_18_all_of_an_agent_is_dead_before_it_is_graded(ready, started, task, ending):
    run, _ = ready
    alive = []

    def look(entry):
        if entry.type == "exit":
            alive.extend(processes(run, started[0]))

    trial = try_task(*ready, task, on_entry=look)
    assert (trial.ending, alive) == (ending, [])
    assert [check.reward for check in trial.all(Check)] == ["0\n"] * (ending == "completed")


def test_output_is_recorded_in_whole_lines(ready):
    assert [entry.text for entry in try_task(*ready, "splits").all(Output)] == [
        "sk-ant-one é\n",
        "last",
    ]


def test_an_agent_that_ignores_a_refusal_is_killed(ready, monkeypatch):
    monkeypatch.setattr("citizen_bot.run.trial.CAP_GRACE_SECONDS", 0.1)
    trial = try_task(*ready, "spends")
    assert (trial.ending, trial.exit.code) == ("trial-cap", 137)
    assert (len(trial.all(Reply)), len(trial.all(Refusal))) == (1, 1)


def test_cancelling_ends_the_agent(ready):
    cancelled = threading.Event()
    trial = try_task(*ready, "waits", on_entry=when_ready(cancelled.set), cancelled=cancelled)
    assert trial.ending == trial.exit.ending == "interrupted"


def test_cancelling_ends_the_check(ready):
    cancelled = threading.Event()
    trial = try_task(
        *ready,
        "slow-check",
        on_entry=lambda e: e.type == "exit" and cancelled.set(),
        cancelled=cancelled,
    )
    assert (trial.ending, trial.all(Check)) == ("interrupted", [])


@pytest.mark.parametrize("force", [False, True])
def test_a_container_killed_from_outside_is_a_crash(ready, started, force):
    api = ready[0].containers.engine.api

    def kill():
        api.remove_container(started[0], force=True) if force else api.kill(started[0])

    trial = try_task(*ready, "waits", on_entry=when_ready(kill))
    assert (trial.ending, len(trial.all(Launch))) == ("crash", 1)
    assert trial.exit.detail == "its container was killed"


def test_root_cannot_end_the_supervisor_or_wear_it_out(ready):
    assert try_task(*ready, "kills-all").reward == 1
    assert try_task(*ready, "forks").ending == "timeout"


@pytest.mark.parametrize("task", ["fills", "fills-unseen"])
def test_a_trial_that_fills_the_disk_fails_alone(ready, task):
    with ThreadPoolExecutor() as pool:
        neighbour = pool.submit(try_task, *ready, "writes-little")
        assert try_task(*ready, task).ending == "disk-limit"
        assert neighbour.result().reward == 1


def test_a_record_that_cannot_be_written_stops_the_agent(ready, started):
    def full_disk():
        raise OSError(28, "No space left on device")

    run, _ = ready
    with pytest.raises(OSError, match="No space"):
        try_task(*ready, "waits", on_entry=when_ready(full_disk))
    assert started[0] not in running(run)


@pytest.mark.parametrize(("failures", "ending"), [(1, "completed"), (3, "not-launched")])
def test_a_launch_is_tried_again_only_before_the_agent_starts(ready, monkeypatch, failures, ending):
    create, left = ContainerManager.create, [failures]

    def flaky(containers, spec):
        if left[0]:
            left[0] -= 1
            raise EngineError("Docker could not create a container: busy")
        return create(containers, spec)

    monkeypatch.setattr(ContainerManager, "create", flaky)
    monkeypatch.setattr("citizen_bot.run.trial.RELAUNCH_SECONDS", 0)
    trial = try_task(*ready, "solves")
    assert (trial.ending, len(trial.all(LaunchFailed))) == (ending, failures)
    assert len(trial.all(Running)) == (ending == "completed")


def test_fault_11_a_check_that_times_out_gives_no_reward(ready):
    trial = try_task(*ready, "hung-check")
    assert trial.check.reward is None
    with pytest.raises(RewardError, match="timed out"):
        _ = trial.reward


def test_a_preparation_works_out_the_instruction_in_the_live_container(ready):
    def instruct(shell):
        ran = shell.run(["sh", "-c", "cat - /data/source; echo $WORD"], {"WORD": "c"}, b"a")
        assert (ran.code, ran.stdout) == (0, "abc\n")
        return f"echo got {ran.stdout.strip()}; {CALL_MODEL} hello"

    run, gateway = ready
    entries, preparation = [], Preparation(instruct, {"/data/source": b"b"})
    ended = run_unchecked(
        run, Slot(1, "solves", "bare", 1), entries.append, gateway, threading.Event(), preparation
    )
    assert (ended.ending, ended.report.answer.split("\n")[0]) == ("completed", "got abc")
    assert sum(isinstance(entry, Reply) for entry in entries) == 1
