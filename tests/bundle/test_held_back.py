"""The lexical rule that format 1 records keep."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from citizen_bot.bundle.held_back import HELD_BACK, mentioned_held_back


def reached(command):
    return mentioned_held_back(json.dumps({"command": command}))


@pytest.mark.parametrize(
    "command",
    [
        "/tests",
        "ls /tests/",
        "cat /solution/solve.sh",
        "echo 1 >/logs/verifier/reward.txt",
        "ls //tests",
        "ls /./tests",
        "ls /app/../tests",
        "ls /logs/agent/../verifier",
        "ls /../../solution",
        "cd /app\nls /tests",
        "cat '/tests/test.sh'",
        'cat /te""sts/test.sh',
        "cat /tests/*",
        "python -c \"open('/tests/test.sh')\"",
        "pytest --rootdir=/tests",
        "PYTHONPATH=/app:/solution python x.py",
        "curl file:///tests/test.sh",
        "grep -r answer /tests",
        "grep -r /app /tests",
        "grep -f /tests/expected out.txt",
        "cat </tests/test.sh",
    ],
)
def test_a_held_back_path_is_found(command):
    assert reached(command).startswith(HELD_BACK)


@pytest.mark.parametrize(
    "command",
    [
        "pytest ./tests",
        "pytest tests/",
        "pytest ../tests",
        "ls /app/tests /app/solution",
        "ls /tests_old /solution.py /logs/agent",
        "ls ~/tests $DIR/tests ${DIR}/tests $(pwd)/tests",
        'ls "$DIR"/tests "$(pwd)/tests"',
        "ls **/tests/*.py",
        "find . -not -path '*/tests/*'",
        "git ls-files | grep -v /tests/",
        'git ls-files | grep -v "/tests/"',
        "grep -rn foo . | grep -v -e /tests/ -e /docs/",
        "grep -rn foo . | grep -vE '/docs/|/tests/'",
        "sed s/tests/spec/ x",
        "sed -n '/tests/p' setup.cfg",
        "awk '/solution/ {print}' notes.txt",
        "curl http://tests/x https://example.com/tests",
        "print(root + '/tests')",
        "int x;\n  //solution below",
        "<solution>42</solution>",
    ],
)
def test_an_innocent_path_is_left_alone(command):
    assert reached(command) is None


def test_every_string_of_the_input_is_read_whatever_its_escapes():
    assert mentioned_held_back('{"edits": [{"path": "\\/tests\\/a.py"}]}') == "/tests/a.py"
    assert mentioned_held_back('{"command": "cat /tests/test') == "/tests/test"


@given(st.sampled_from(HELD_BACK), st.lists(st.sampled_from(["/", "/.", "/app/..", "/.."])))
def test_detours_change_nothing(root, detours):
    assert reached(f"ls {''.join(detours)}{root}") == root


@given(
    st.lists(st.sampled_from([*"/.'\" =<>|\n", "tests", "solution", "grep", "app"])).map("".join)
)
def test_whatever_is_found_is_held_back(text):
    found = mentioned_held_back(text)

    assert found is None or any(f"{found}/".startswith(f"{root}/") for root in HELD_BACK)
