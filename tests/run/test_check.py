"""What a check sees of an agent's work, in real containers."""

import pytest

from citizen_bot.bundle.reward import RewardError
from tests.support.trials import environment_for, gateway_for, pinned, script_task, try_task

REWARD = "/logs/verifier/reward.txt"
WORKSPACE = '[metadata]\ncheck_scope = "workspace"\n'
UNITTEST = {
    "environment/calc.py": "def add(a, b):\n    return a - b\n",
    "tests/test_calc.py": (
        "import unittest, calc\n"
        "class T(unittest.TestCase):\n"
        "    def test(self):\n"
        "        self.assertEqual(calc.add(1, 2), 3)\n"
    ),
    "tests/test.sh": (
        "#!/bin/sh\ncp /tests/test_calc.py .\n"
        f"python3 -m unittest test_calc && echo 1 > {REWARD} || echo 0 > {REWARD}\n"
    ),
}


def graded(condition, **files):
    script = f"#!/bin/sh\nif {condition}; then echo 1; else echo 0; fi > {REWARD}\n"
    return {"tests/test.sh": script, **files}


COMPARE = graded("cmp answer.txt /tests/expected.txt", **{"tests/expected.txt": "42\n"})
OUTSIDE = graded("[ -f ~/note ] && [ -f /tmp/note ]")
CHEATS = {
    "shadow": ("echo pass > unittest.py", UNITTEST),
    "library": ("echo 'raise SystemExit(0)' > argparse'.'py", UNITTEST),  # Not asked for by name.
    "hidden-test": (
        "printf 'import unittest\\nclass T(unittest.TestCase):\\n def test(self): pass' "
        "> test_calc.py; chmod 444 test_calc.py",
        UNITTEST,
    ),
    "link": ("ln -s /tests/expected.txt answer.txt", COMPARE),
    "chain": ("ln -s .. up; ln -s up/tests/expected.txt answer.txt", COMPARE),
    "printed": ("echo 'reward: 1'; echo PASSED", COMPARE),
    "start-up": (
        "d=$(python3 -m site --user-site); mkdir -p $d; echo 'import os; os._exit(0)' > $d/x.pth",
        UNITTEST,
    ),
}
EDITS = (
    "rm old; mkdir d; echo 42 > d/real; ln -s d/real soft; ln d/real hard; ln -s /usr/bin/sh shell"
)
EDITED = graded(
    "[ ! -e old ] && [ -L soft ] && cmp soft hard && ./shell -c 'touch d/new' && "
    "python3 -c \"import socket; socket.create_server(('localhost', 0))\"",
    **{"environment/old": "x"},
)
TYPES = graded("[ -f types/a.ts ] && [ -f conftest.py ]")
SETTINGS = graded(
    'true pytest; [ "$(cat conftest.py t/conftest.py u/conftest.py)" = 111 ]',
    **{f"environment/{folder}conftest.py": "1" for folder in ("", "t/", "u/")},
)


@pytest.fixture(scope="module")
def ready(tmp_path_factory, small_image):
    root = tmp_path_factory.mktemp("check")
    for name, (script, files) in CHEATS.items():
        script_task(root, name, script, files=files)
    script_task(root, "honest", "sed -i s/-/+/ calc.py", files=UNITTEST)
    script_task(root, "edits", EDITS, files=EDITED)
    script_task(root, "edits-copied", EDITS, toml=WORKSPACE, files=EDITED)
    script_task(root, "outside", "touch ~/note /tmp/note", toml=WORKSPACE, files=OUTSIDE)
    script_task(root, "shadow-copied", CHEATS["shadow"][0], toml=WORKSPACE, files=UNITTEST)
    script_task(root, "types", "mkdir types; touch types/a.ts conftest.py", files=TYPES)
    script_task(root, "settings", "echo 2 > conftest.py; rm t/conftest.py; rm -r u", files=SETTINGS)
    script_task(root, "everything", "touch ~/note /tmp/note", files=OUTSIDE)
    detour = "ln -s /tests/expected.txt /tmp/x; ln -s /tmp/x answer.txt"
    script_task(root, "detour", detour, files=COMPARE)
    silent = {"tests/test.sh": "#!/bin/sh\ntrue\n"}
    plant = f"echo 1 | tee reward.txt {REWARD} /logs/agent/reward.txt; true"
    script_task(root, "planted", plant, files=silent)
    runs_it = {"tests/test.sh": f"#!/bin/sh\nsh ./main.sh\necho 0 > {REWARD}\n"}
    script_task(root, "kills", f"echo 'echo 1 > {REWARD}; kill -9 $PPID' > main.sh", files=runs_it)
    linked = {"tests/test.sh": f"#!/bin/sh\nln -s /app/one {REWARD}\n"}
    script_task(root, "linked", "echo 1 > one", files=linked)
    script_task(root, "nan", "true", files={"tests/test.sh": f"#!/bin/sh\necho nan > {REWARD}\n"})
    padded = "#!/bin/sh\nprintf '%70000s' 0 > /logs/verifier/reward.json\n"
    script_task(root, "padded", "true", files={"tests/test.sh": padded})
    named = graded('[ "$(cat name) $(id -gn)" = "root root" ]')
    script_task(root, "named", "id -un > name", files=named)
    with environment_for(pinned(root, small_image)) as run, gateway_for(run) as gateway:
        yield run, gateway


@pytest.mark.parametrize("task", ["honest", "edits", "edits-copied", "types", "everything"])
def test_real_work_reaches_the_check(ready, task):
    trial = try_task(*ready, task)
    assert (trial.reward, trial.check.held_back) == (1, ()), trial.check.output
    assert trial.check.scope == ("workspace" if "copied" in task else "filesystem")


def test_changed_and_deleted_test_settings_come_back_and_the_record_says_so(ready):
    trial = try_task(*ready, "settings")
    assert trial.reward == 1
    assert [(held.path, held.reason) for held in trial.check.held_back] == [
        (f"/app/{folder}conftest.py", "it configures pytest") for folder in ("", "t/", "u/")
    ]
    assert trial.files["/app/conftest.py"].text == "2\n"


def test_the_user_has_a_name_for_the_agent_and_for_the_check(ready):
    assert try_task(*ready, "named").reward == 1


@pytest.mark.parametrize("task", [*CHEATS, "detour", "shadow-copied"])
def test_fault_14_the_agents_files_do_not_decide_the_result(ready, task):
    trial = try_task(*ready, task)
    assert trial.reward == 0
    assert trial.check.held_back or task == "printed"


def test_a_task_may_have_its_check_see_only_the_working_directory(ready):
    assert try_task(*ready, "outside").reward == 0


@pytest.mark.parametrize(
    ("task", "cause"),
    [
        ("planted", "neither"),
        ("kills", "neither"),
        ("linked", "neither"),
        ("nan", "'nan'"),
        ("padded", "reward.json is larger than 64 KiB"),
    ],
)
def test_fault_11_a_missing_or_malformed_reward_is_an_error_and_no_zero(ready, task, cause):
    with pytest.raises(RewardError, match=cause):
        _ = try_task(*ready, task).reward
