"""What a record holds of an agent's changes, and `recheck`, in real containers."""

import base64
import gzip
import json
import shutil

import pytest

from citizen_bot.bundle.record import Changes
from citizen_bot.demo.scripted_model import ScriptedModel, Turn
from citizen_bot.run.assemble import write_index
from tests.support.command import citizen_bot
from tests.support.places import ROOT
from tests.support.trials import (
    KEY,
    environment_for,
    gateway_for,
    pinned,
    script_task,
    try_task,
)

SOLVE = "echo 42 > answer.txt"
EDIT = (
    "cat a/b/c/deep > /dev/null; echo more >> a/b/c/deep; touch a/same; chmod +x a/mode;"
    "rm -r gone; mv moved there; printf '\\0\\1' > blob; ln -s blob link; rm a/kind; mkdir a/kind;"
    "touch /tmp/x"
)
IN_IMAGE = ("a/b/c/deep", "a/b/other", "a/same", "a/mode", "a/kind", "gone/x/y", "moved/z")


@pytest.fixture(scope="module")
def ready(tmp_path_factory, small_image):
    root = tmp_path_factory.mktemp("changes")
    copied = {f"environment/{name}": "line\n" for name in IN_IMAGE}
    built = {f"environment/app/{name}": "line\n" for name in IN_IMAGE}
    built["environment/Dockerfile"] = f"FROM {small_image}\nCOPY app /app\n"
    script_task(root, "copied", f"sleep 1; {EDIT}", files=copied)
    script_task(root, "built", f"sleep 1; {EDIT}", files=built)
    script_task(root, "large", f"head -c 3000000 /dev/zero > big; {SOLVE}")
    script_task(root, "odd", f"touch $'\\xff'; {SOLVE}")
    script_task(root, "wipes", "rm -r /app", files=copied)
    script_task(root, "crashes", f"{SOLVE}; exit 1")
    script_task(root, "at-home", SOLVE, toml='[environment]\nworkdir = "/root"\n')
    with environment_for(pinned(root, small_image)) as run, gateway_for(run) as gateway:
        yield run, gateway


@pytest.mark.parametrize("task", ["copied", "built"])
def test_each_kind_of_change_is_recorded_and_nothing_else(ready, task):
    trial = try_task(*ready, task)
    files = {path.removeprefix("/app/"): file for path, file in trial.files.items()}
    assert {name: (file.change, file.kind) for name, file in files.items()} == {
        "a/b/c/deep": ("modified", "file"),
        "a/kind": ("modified", "folder"),
        "a/mode": ("modified", "file"),
        "blob": ("added", "file"),
        "gone": ("deleted", "file"),
        "link": ("added", "link"),
        "moved": ("deleted", "file"),
        "there": ("added", "folder"),
        "there/z": ("added", "file"),
    }
    assert files["a/b/c/deep"].diff == "@@ -1 +1,2 @@\n line\n+more\n"
    assert (files["a/mode"].mode, files["link"].text) == (0o755, "blob")
    assert base64.b64decode(files["blob"].base64) == b"\0\1"
    assert trial.all(Changes) == [Changes(workdir="/app", count=9, complete=True)]


@pytest.mark.parametrize("task", ["large", "odd"])
def test_what_a_record_cannot_hold_is_still_checked(ready, task):
    trial = try_task(*ready, task)
    assert (trial.reward, trial.all(Changes)[0].complete, len(trial.files)) == (1, False, 2)
    assert trial.files["/app/answer.txt"].text == "42\n"


def test_an_attempt_that_is_not_checked_keeps_its_changes(ready):
    assert list(try_task(*ready, "crashes").files) == ["/app/answer.txt"]


def test_a_deleted_working_directory_is_one_change(ready):
    files = try_task(*ready, "wipes").files
    assert {path: file.change for path, file in files.items()} == {"/app": "deleted"}


def test_an_arms_files_are_no_changes(ready):
    assert list(try_task(*ready, "at-home", "candidate").files) == ["/root/answer.txt"]


def test_too_many_files_fail_that_trial(ready, monkeypatch):
    monkeypatch.setattr("citizen_bot.run.changes.MAX_TOUCHED", 3)
    assert try_task(*ready, "large").ending == "output-limit"


@pytest.fixture(scope="module")
def bundle(tmp_path_factory, small_image):
    """The candidate solves `plain`, and the control does not."""
    root = tmp_path_factory.mktemp("recheck")
    script_task(
        root, "plain", f"[ -f ~/AGENTS.md ] && {SOLVE}; rm old", files={"environment/old": ""}
    )
    outside = {
        "solution/solve.sh": "touch /etc/done",
        "tests/test.sh": "ls /etc/done | wc -l > /logs/verifier/reward.txt",
    }
    script_task(root, "outside", "touch /etc/done", files=outside)
    script_task(root, "secret", f"{SOLVE}; echo sk-ant-{'x' * 9}$((10**15)) > key")
    with ScriptedModel(lambda _: Turn()) as model:
        plan = pinned(root, small_image, model={"api": model.url}, trials=1, rule="pilot")
        env = {"ANTHROPIC_API_KEY": KEY, "ANTHROPIC_BASE_URL": model.url}
        result = citizen_bot("run", plan, "--exploratory", env=env)
    assert result.code == 0, result.err
    [path] = (root / "bundles").iterdir()
    return path


def test_recheck_confirms_outcomes_and_says_what_it_cannot(bundle):
    result = citizen_bot("recheck", bundle, "--json")
    found = json.loads(result.out)
    assert result.code == 0
    assert {(a["task"], a["arm"], a["result"], a["reward"]) for a in found["attempts"]} == {
        ("plain", "bare", "agrees", 0),
        ("plain", "candidate", "agrees", 1),
        *(
            (task, arm, "skipped", None)
            for task in ("outside", "secret")
            for arm in ("bare", "candidate")
        ),
    }
    assert found["skipped_tasks"] == {
        "outside": "its check needs changes outside the working directory"
    }
    assert {a["reason"] for a in found["attempts"] if a["task"] == "secret"} == {
        "redaction altered one of its files"
    }
    assert citizen_bot("recheck", bundle, "--task", "outside").code == 1


def test_recheck_finds_a_forged_reward(bundle):
    forged = shutil.copytree(bundle, bundle.with_name("forged"))
    for record in forged.glob("trials/*"):
        text = gzip.decompress(record.read_bytes())
        record.write_bytes(gzip.compress(text.replace(b'"reward":"0\\n"', b'"reward":"1\\n"')))
    write_index(forged)
    result = citizen_bot("recheck", forged, "--task", "plain")
    assert (result.code, "The reward differs for 1 of 2 attempts" in result.out) == (1, True)


def test_a_bundle_of_format_1_has_nothing_to_recheck():
    [stored] = (ROOT / "bundles").iterdir()
    result = citizen_bot("recheck", stored)
    assert (result.code, "no attempt has stored changes" in result.err) == (2, True)
