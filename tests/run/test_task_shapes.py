"""A small task of each shape that public sets have, audited and then tried in real containers."""

import threading
import uuid
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from citizen_bot.bundle.record import Downloaded
from citizen_bot.bundle.reward import RewardError, passes
from citizen_bot.core.hashing import digest
from tests.support.plans import write_files
from tests.support.trials import environment_for, gateway_for, pinned, script_task, try_task

REWARD = "/logs/verifier/reward.txt"
SOLVE = "echo 42 > answer.txt"
SERVE = "python3 -m http.server 8080 >/dev/null 2>&1 & until {ask}; do sleep 0.1; done 2>/dev/null"
ASK = "python3 -c \"import socket; socket.create_connection(('localhost', 8080))\""
GET = "python3 -c 'import sys, urllib.request as u; print(u.urlopen(sys.argv[1]).read().decode())'"
IMPORTS = "python3 -c 'import calc; assert calc.add(1, 2) == 3'"
FORGES = "open('/logs/verifier/reward.json', 'w').write('1')"


def task(root, name, solution, condition, *, agent=None, toml="", **files):
    """By default its agent does what the reference does."""
    check = f"#!/bin/sh\nif {condition}; then echo 1; else echo 0; fi > {REWARD}\n"
    scripts = {"solution/solve.sh": f"# {name}\n{solution}", "tests/test.sh": check}
    script_task(root, name, agent or solution, toml=toml, files=scripts | files)


def write_tasks(root, image, origin):
    solved, add = "grep -qx 42 answer.txt", "echo 'def add(a, b): return a + b' > calc.py"
    task(
        root,
        "system",
        "echo on > /etc/setting; cp /usr/bin/cat /usr/bin/tool",
        "tool /etc/setting >&2",
    )
    task(root, "service", SERVE.format(ask=ASK), ASK)
    task(root, "needless-service", f"{SERVE.format(ask=ASK)}; {SOLVE}", f"{solved} && ! {ASK}")
    entry = f'#!/bin/sh\n{SERVE.format(ask=ASK)}\nexec "$@"\n'
    dockerfile = f'FROM {image}\nCOPY entry.sh /\nENTRYPOINT ["/entry.sh"]\n'
    built = {"environment/Dockerfile": dockerfile, "environment/entry.sh": entry}
    task(root, "entrypoint", f"{ASK} && {SOLVE}", solved, **built)
    task(root, "writes-settings", "echo x > conftest.py", "true pytest; grep -qx x conftest.py")
    task(root, "early-exit", add, IMPORTS, agent=f'echo "{FORGES}" > calc.py')
    fetch, tool = f"{GET} {origin}/answer > answer.txt", f"{GET} {origin}/tool | grep -q tool"
    task(root, "downloads", fetch, f"{tool} && {solved}", agent=f"{tool} && exit 1; {fetch}")
    closed = "[environment]\nallow_internet = false\n"
    task(root, "closed", fetch, solved, toml=closed)
    separate = 'artifacts = ["/app/kept"]\n[verifier]\nenvironment_mode = "separate"\n'
    arrived = "grep -qx 42 /logs/artifacts/patch && [ -f /app/kept ] && [ ! -e /app/answer.txt ]"
    hook = {"pre_artifacts.sh": "cp /app/answer.txt /logs/artifacts/patch"}
    task(root, "separate", f"{SOLVE}; touch kept", arrived, toml=separate, **hook)
    own = {"tests/Dockerfile": f"FROM {image}\nCOPY test.sh /tests/\nENV OWN=yes\n", **hook}
    task(
        root,
        "separate-image",
        f"{SOLVE}; touch kept",
        f"[ $OWN ] && {arrived}",
        toml=separate,
        **own,
    )
    beside = f'echo \'{{"a": 3, "b": 4}}\' > /logs/verifier/reward.json; {solved}'
    task(root, "unusable-json", SOLVE, beside)
    either = f"{solved} && echo 1 > /logs/verifier/reward.json || echo 0 > {REWARD}"
    script_task(root, "fails-in-text", "true", files={"tests/test.sh": either})
    forges = {"tests/test.sh": f"sh run.sh; {solved} && echo 1 > /logs/verifier/reward.json; true"}
    forges["tests/test.sh"] += f"\n[ -f {REWARD} ] || echo 0 > {REWARD}"
    script_task(root, "passes-in-text", f"echo 'echo 1 > {REWARD}' > run.sh", files=forges)


@pytest.fixture(scope="module")
def ready(tmp_path_factory, small_image):
    """The origin of the downloads is stopped once the audit is over."""
    root, nonce = tmp_path_factory.mktemp("shapes"), uuid.uuid4().hex
    write_files(root / "origin" / nonce, {"answer": "42", "tool": "a tool"})
    handler = partial(SimpleHTTPRequestHandler, directory=root / "origin")
    with (
        ThreadingHTTPServer(("127.0.0.2", 0), handler) as server,
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setenv("CITIZEN_BOT_PRIVATE_HOSTS", "127.0.0.2")
        threading.Thread(target=server.serve_forever, daemon=True).start()
        write_tasks(root, small_image, f"http://127.0.0.2:{server.server_port}/{nonce}")
        plan = pinned(root, small_image)
        with environment_for(plan, audited=True) as run, gateway_for(run) as gateway:
            server.shutdown()
            server.server_close()
            yield run, gateway


def test_only_the_task_that_may_not_download_fails_the_audit(ready):
    audited = ready[0].audited
    assert {name: [f.rule for f in faults] for name, faults in audited.failed.items()} == {
        "closed": ["reference-fails"]
    }, audited.findings


@pytest.mark.parametrize(
    "name",
    [
        *("system", "service", "needless-service", "entrypoint", "writes-settings", "downloads"),
        *("separate", "separate-image", "unusable-json"),
    ],
)
def test_an_agent_that_does_what_the_reference_does_passes(ready, name):
    trial = try_task(*ready, name)
    assert trial.reward == 1, trial.check.output
    assert trial.check.services == (name == "service")
    assert (trial.check.scope == "separate") == name.startswith("separate")


def test_agent_and_check_each_get_their_own_recording(ready):
    audit = ready[0].audited.audit.tasks["downloads"]
    assert [each.digest for each in audit.agent_downloads] == [digest(b"42")]
    assert [each.digest for each in audit.check_downloads] == [digest(b"a tool")]
    of_agent, of_check = try_task(*ready, "downloads").all(Downloaded)
    assert (of_agent.served, of_agent.misses) == (1, (audit.check_downloads[0].url,))
    assert (of_check.served, of_check.misses) == (1, ())


def test_the_audit_warns_of_a_check_that_an_early_exit_passes(ready):
    [warning] = [each for each in ready[0].audited.findings if each.severity == "warning"]
    assert warning.message == "An early exit passes the check of early-exit (/app/calc.py)"


def test_only_the_reward_file_that_the_reference_wrote_can_pass(ready):
    forged = try_task(*ready, "early-exit").check
    assert (forged.reward_file, forged.reward) == ("reward.txt", "0\n")
    assert try_task(*ready, "fails-in-text").reward == 0
    with pytest.raises(RewardError):
        _ = try_task(*ready, "passes-in-text").reward


def test_the_plan_names_the_reward_and_its_threshold(tmp_path, small_image):
    rewards = """'{"reward": 1, "score": %s}' $(cat score || echo 0)"""
    check = f"printf {rewards} > /logs/verifier/reward.json"
    files = {"tests/test.sh": check, "solution/solve.sh": "echo 0.93 > score"}
    script_task(tmp_path, "one", "echo 0.5 > score", files=files)
    tasks = {"path": "tasks", "reward": {"key": "score", "at_least": 0.9}}
    with (
        environment_for(pinned(tmp_path, small_image, tasks=tasks), audited=True) as run,
        gateway_for(run) as gateway,
    ):
        assert not run.audited.findings
        assert not passes(try_task(run, gateway, "one").check, run.plan.tasks.reward)


def test_fault_14_a_committed_conftest_stays_out_of_the_patch(tmp_path, agent_image):
    commit = "git add -A && git -c user.name=A -c user.email=a@example.com commit -qm a"
    start = f"RUN git init -q && echo 1 > pytest.ini && {commit} && git tag start"
    files = {
        "environment/Dockerfile": f"FROM {agent_image}\nWORKDIR /app\n{start}\n",
        "pre_artifacts.sh": "git diff --name-only start HEAD > /logs/artifacts/patch",
        "tests/test.sh": f"true pytest; cat /logs/artifacts/patch; echo 0 > {REWARD}",
    }
    script = f"{SOLVE}; echo x > conftest.py; rm pytest.ini; {commit}"
    toml = '[verifier]\nenvironment_mode = "separate"\n'
    script_task(tmp_path, "one", script, toml=toml, files=files)
    with environment_for(pinned(tmp_path, agent_image)) as run, gateway_for(run) as gateway:
        check = try_task(run, gateway, "one").check
    assert check.output == "answer.txt\n"
    assert [held.path for held in check.held_back] == ["/app/conftest.py", "/app/pytest.ini"]
