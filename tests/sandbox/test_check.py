"""What a check sees of an agent's work, in real containers."""

import pytest

from citizen_bot.bundle.reward import RewardError
from tests.support.bench import bench_for, gateway_for, pinned, play, script_task

REWARD = "/logs/verifier/reward.txt"
FILESYSTEM = '[metadata]\ncheck_scope = "filesystem"\n'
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
    "outside": ("touch ~/note /tmp/note", OUTSIDE),
}


@pytest.fixture(scope="module")
def rig(tmp_path_factory, small_image):
    root = tmp_path_factory.mktemp("check")
    for name, (script, files) in CHEATS.items():
        script_task(root, name, script, files=files)
    script_task(root, "honest", "sed -i s/-/+/ calc.py", files=UNITTEST)
    script_task(
        root,
        "edits",
        "rm old; mkdir d; echo 42 > d/real; ln -s d/real soft; ln d/real hard;"
        "ln -s /usr/bin/sh shell",
        files=graded(
            "[ ! -e old ] && [ -L soft ] && cmp soft hard && ./shell -c 'touch d/new' && "
            "python3 -c \"import socket; socket.create_server(('localhost', 0))\"",
            **{"environment/old": "x"},
        ),
    )
    script_task(root, "everything", "touch ~/note /tmp/note", toml=FILESYSTEM, files=OUTSIDE)
    detour = "ln -s /tests/expected.txt /tmp/x; ln -s /tmp/x answer.txt"
    script_task(root, "detour", detour, toml=FILESYSTEM, files=COMPARE)
    silent = {"tests/test.sh": "#!/bin/sh\ntrue\n"}
    plant = f"echo 1 | tee reward.txt {REWARD} /logs/agent/reward.txt; true"
    script_task(root, "planted", plant, toml=FILESYSTEM, files=silent)
    runs_it = {"tests/test.sh": f"#!/bin/sh\nsh ./main.sh\necho 0 > {REWARD}\n"}
    script_task(root, "kills", f"echo 'echo 1 > {REWARD}; kill -9 $PPID' > main.sh", files=runs_it)
    linked = {"tests/test.sh": f"#!/bin/sh\nln -s /app/one {REWARD}\n"}
    script_task(root, "linked", "echo 1 > one", files=linked)
    script_task(root, "nan", "true", files={"tests/test.sh": f"#!/bin/sh\necho nan > {REWARD}\n"})
    padded = f"#!/bin/sh\necho 1 > {REWARD}\nprintf '%70000s' 0 > /logs/verifier/reward.json\n"
    script_task(root, "padded", "true", files={"tests/test.sh": padded})
    named = graded('[ "$(cat name) $(id -gn)" = "agent agent" ]')
    script_task(root, "named", "id -un > name", files=named)
    with bench_for(pinned(root, small_image)) as bench, gateway_for(bench) as gateway:
        yield bench, gateway


@pytest.mark.parametrize("task", ["honest", "edits"])
def test_real_work_reaches_the_check(rig, task):
    played = play(*rig, task)
    assert (played.reward, played.check.scope) == (1, "workspace"), played.check.output


def test_the_user_has_a_name_for_the_agent_and_for_the_check(rig):
    assert play(*rig, "named").reward == 1


@pytest.mark.parametrize("task", [*CHEATS, "detour"])
def test_fault_14_the_agents_files_do_not_decide_the_result(rig, task):
    assert play(*rig, task).reward == 0


def test_a_task_may_have_its_check_see_the_whole_file_system(rig):
    played = play(*rig, "everything")
    assert (played.reward, played.check.scope) == (1, "filesystem")
    bench, _ = rig
    assert not bench.yard.engine.api.images(filters={"label": bench.yard.label})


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
def test_fault_11_a_missing_or_malformed_reward_is_an_error_and_no_zero(rig, task, cause):
    with pytest.raises(RewardError, match=cause):
        _ = play(*rig, task).reward
