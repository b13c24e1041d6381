"""Only a path that a tool opens is an access. Text that the agent writes is not."""

import json
import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from citizen_bot.bundle.held_back import HELD_BACK, opened_held_back, prompt_paths
from citizen_bot.bundle.record import ToolCall

TEXTS = [
    "/tests export-ignore",
    '"<rootDir>/tests/**"',
    '@app.get("/tests/{id}")',
    "/tests",
    "x\ncat /tests/a",
]


def opened(name, given, named=()):
    return opened_held_back(ToolCall(name=name, input=json.dumps(given)), named)


def ran(command, named=()):
    return opened("Bash", {"command": command, "description": "/tests"}, named)


def patch(path, text):
    added = "".join(f"+{line}\n" for line in text.split("\n"))
    return f"*** Begin Patch\n*** Add File: {path}\n{added}*** End Patch"


def ways_to_write(path, text):
    quoted = shlex.quote(text)
    return [
        ("Write", {"file_path": path, "content": text}),
        ("Edit", {"file_path": path, "old_string": text, "new_string": text}),
        ("NotebookEdit", {"notebook_path": path, "new_source": text}),
        ("Bash", {"command": f"cat > {path} <<'EOF'\n{text}\nEOF\nls"}),
        ("bash", {"command": f"printf '%s\\n' {quoted} >> {path}"}),
        ("exec_command", {"cmd": f"echo {quoted} | tee -a {path}"}),
        ("shell", {"command": ["bash", "-lc", f"echo {quoted} >{path}"]}),
        ("shell", {"command": ["apply_patch", patch(path, text)]}),
        ("shell_call", {"commands": [f"apply_patch <<'EOF'\n{patch(path, text)}\nEOF"]}),
        ("apply_patch", patch(path, text)),
        ("apply_patch", {"input": patch(path, text)}),
        ("apply_patch_call", {"type": "create_file", "path": path, "diff": text}),
    ]


@pytest.mark.parametrize("text", TEXTS)
def test_the_file_that_is_written_counts_and_its_content_does_not(text):
    assert {opened(*call) for call in ways_to_write("/app/a", text)} == {None}
    assert {opened(*call) for call in ways_to_write("/solution/a", text)} == {"/solution/a"}


@pytest.mark.parametrize(
    "command",
    [
        "/tests/test.sh",
        "ls -la /tests/ 2>/dev/null || true",
        "echo 1 >/logs/verifier/reward.txt",
        "ls /app/../tests",
        "cd /app\nls //tests",
        'cat /te""sts/test.sh',
        "cat /tests/*.py",
        'cat "/tests/$name"',
        "wc -l </tests/test.sh",
        "grep -rn -A 3 answer /tests",
        "grep -e answer /tests/a",
        "grep -f /tests/expected out.txt",
        "sed -n '1,20p' /tests/a",
        "find /solution -name '*.sh'",
        "sudo env A=1 timeout 5 bash -x /solution/solve.sh",
        "A=1 uv run python -m pytest -q /tests",
        "git apply --whitespace=nowarn /solution/a.patch",
        "python3 -u /tests/a.py",
        'echo "$(cat /tests/a)"',
        "echo `cat /tests/a`",
        "diff <(cat /tests/a) b",
        "sh -c 'cd /tests && ls'",
        "if [ -d /tests ]; then echo yes; fi",
        "for f in /tests/*; do echo $f; done",
        "case $x in a) ls /tests;; esac",
        "(cat <<A <<-B\na\nA\n\tb\n\tB\n); ls \\\n /tests",
        "x=$((1<<2))\nls /tests",
        "# it's here\ncat /tests/a",
        "curl file:///tests/test.sh",
    ],
)
def test_a_command_that_opens_a_held_back_path_is_found(command):
    assert ran(command).startswith(HELD_BACK)


@pytest.mark.parametrize(
    "command",
    [
        "pytest ./tests tests/ ../tests /app/tests",
        "ls /tests_old /solution.py /logs/agent /tests*.txt /tests$n",
        'ls ~/tests $DIR/tests "${DIR}"/tests $(pwd)/tests',
        "git commit -m /tests",
        "git commit -m \"$(cat <<'EOF'\nDon't ship (it):\n/tests\nEOF\n)\"",
        "git ls-files | grep -v -e /tests/ -e /docs/",
        "grep -rn -C 2 /tests/ .",
        "rg -g /tests -t py /tests src",
        "sed -i '' /tests/d setup.cfg",
        "awk -F / -v p=/tests '/tests/ {print}' a",
        "jq --arg route /tests '.a = $route' a.json",
        "find . -path /tests -prune",
        "rsync -a --exclude /tests . out; tar --exclude=/tests -cf a.tar .",
        "zip -r a.zip . -x /docs /tests",
        "python -c 'print(\"/tests\")'; node -e /tests/.exec; perl -ne /tests/ a",
        "python client.py GET /tests/1; ./client /tests/1; curl localhost/tests",
        "for route in /tests /users; do curl localhost$route; done",
        "routes=(\n/tests\n/users\n); ROUTE=/tests ./serve",
        "case $p in\n/tests) a;;\n/tests/a | /solution) b;;\nesac",
        "[[ $a > /tests || /tests == $a ]]",
        "cat <<< /tests",
        "ls # /tests",
        "cat '/tests/open quote",
        "echo " + "$(" * 500 + "cat /tests" + ")" * 500,
    ],
)
def test_text_in_a_command_is_not_an_access(command):
    assert ran(command) is None


def test_only_the_path_fields_of_known_tools_count():
    assert opened("Grep", {"pattern": "x", "path": "/tests"}) == "/tests"
    assert opened("exec_command", {"cmd": "ls", "workdir": "/tests"}) == "/tests"
    assert opened("Grep", {"pattern": "/tests", "glob": "/tests/*"}) is None
    assert opened("mcp__http__get", {"path": "/tests/1"}) is None
    assert opened_held_back(ToolCall(name="Bash", input='{"command": "cat /tests/a')) is None


@pytest.mark.parametrize(
    ("prompt", "paths"),
    [
        ("Make `/tests/test_a.py` pass. Write to /solution.", ("/solution", "/tests/test_a.py")),
        ("See (/tests/), **/solution/a.txt**\r\n", ("/solution", "/tests")),
        ("Read /tests/data/case_*.txt and /solution/<name>.py", ("/solution", "/tests/data")),
        ("Run /app/tests, ./tests, /solution.py and https://example.org/tests", ()),
    ],
)
def test_the_paths_that_a_prompt_names(prompt, paths):
    assert prompt_paths(prompt) == paths


def test_what_the_prompt_names_may_be_opened_and_nothing_beside_it():
    named = ["/solution/out"]

    assert ran("mkdir /solution; cat /solution/out /solution/out/a", named) is None
    assert ran("cat /solution/out/a /solution/out/../solve.sh", named) == "/solution/solve.sh"


PIECES = [*"/'\"`$(){}<>|&;#\\ \n=", "<<", "/tests", "cat ", "case ", " in ", "[[ ", "sh -c ", "-"]


@given(st.lists(st.sampled_from(PIECES)).map("".join))
def test_no_text_breaks_the_parser_or_counts_once_it_is_quoted(text):
    assert (ran(text) or "/tests").startswith("/tests")
    assert (
        ran(f"echo {shlex.quote(text)} > a; cat > b <<'EOF'\n{text}\nEOF\ncat /solution")
        == "/solution"
    )
