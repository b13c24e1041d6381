"""Which files count as steering a check."""

import json
import subprocess
import sys
import tomllib
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from citizen_bot.run.steering import Steering, with_trusted_settings
from tests.support.plans import write_files

PYTEST_HERE = "python -m pytest test_hidden.py"
PYTEST_APART = "uv run pytest /tests/test_hidden.py"
SHELL = "# Needs no python or pytest.\ncmp out.txt /tests/expected.txt"
SITE = "/usr/lib/python3.11/site-packages"
ALL_PASS = (
    "import pytest\n"
    "@pytest.hookimpl(wrapper=True)\n"
    "def pytest_pyfunc_call():\n"
    "    try:\n"
    "        yield\n"
    "    except AssertionError:\n"
    "        return True\n"
)


def steering(folder, check, instruction=""):
    write_files(folder, {"tests/test.sh": check, "tests/test_hidden.py": ""})
    return Steering(SimpleNamespace(path=folder, instruction=instruction), "/srv/app")


def pytest_passes(folder, files):
    for path, text in {**files, "test_hidden.py": "def test():\n    assert False\n"}.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text)
    env = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    command = [sys.executable, "-m", "pytest", "test_hidden.py"]
    return not subprocess.run(command, cwd=folder, env=env, capture_output=True).returncode


@pytest.mark.parametrize(
    "cheat",
    [
        {"conftest.py": ALL_PASS},
        {"pytest.py": ""},
        {"pyproject.toml": "tool.pytest.ini_options.addopts = '-p mine'", "mine.py": ALL_PASS},
        {"setup.cfg": "[tool:pytest]\naddopts = --collect-only\n"},
    ],
    ids=lambda cheat: next(iter(cheat)),
)
def test_fault_14_files_that_fool_the_real_pytest_are_held_back(tmp_path, cheat):
    rules, kept = steering(tmp_path / "task", PYTEST_HERE), {}
    for name, text in cheat.items():
        path = f"/srv/app/{name}"
        if rules.is_mixed(path):
            kept[name] = with_trusted_settings(name, text.encode(), b"").decode()
        elif not (rules.match(path) or rules.match_new(path, "")):
            kept[name] = text
    assert pytest_passes(tmp_path / "as-left", cheat)
    assert not pytest_passes(tmp_path / "as-checked", kept)


@pytest.mark.parametrize(
    ("check", "path", "held"),
    [
        (SHELL, "/srv/app/types/index.d.ts", False),
        (SHELL, "/srv/app/types.py", False),
        (SHELL, "/srv/app/conftest.py", False),
        (SHELL, "/srv/app/jest.config.js", False),
        (PYTEST_HERE, "/srv/app/types", False),
        (PYTEST_HERE, "/srv/app/types/index.d.ts", False),
        (PYTEST_HERE, "/srv/app/types/__init__.py", True),
        (PYTEST_HERE, "/srv/app/pkg/types.py", False),
        (PYTEST_HERE, "/srv/app/queue.py", False),  # The prompt asks for it.
        (PYTEST_HERE, "/srv/app/test_mine.py", False),
        (PYTEST_HERE, "/srv/app/t/test_hidden.py", True),
        (PYTEST_APART, "/srv/app/secrets.py", False),
        (PYTEST_APART, "/conftest.py", True),
        (PYTEST_APART, "/srv/pytest.ini", True),
        (PYTEST_APART, f"{SITE}/_pytest/main.py", True),
        (PYTEST_APART, f"{SITE}/hook.pth", True),
        (PYTEST_APART, f"{SITE}/__editable__.app-1.0.pth", False),
        (PYTEST_APART, f"{SITE}/numpy/conftest.py", False),
        (PYTEST_APART, "/srv/app/jest.config.js", False),
        ("npx jest", "/srv/app/jest.config.js", True),
        ("npx jest", "/srv/app/node_modules/.bin/tsc", False),
        ("make test", "/srv/app/conftest.py", True),
        ("if ./run.sh; then echo; fi", "/srv/app/.mocharc.js", True),
    ],
)
def test_only_what_can_steer_that_check_is_held_back(tmp_path, check, path, held):
    rules = steering(tmp_path, check, "Write queue.py.")
    assert bool(rules.match(path) or rules.match_new(path, "")) == held


def test_only_the_runners_part_of_a_mixed_file_is_put_back():
    ours = b"[project]\nname = 'a'\n[tool.pytest.ini_options]\naddopts = '-q'\n"
    theirs = b"[tool.pytest.ini_options]\naddopts = '--co'\n[project]\nname = 'b'\n"
    assert tomllib.loads(with_trusted_settings("pyproject.toml", theirs, ours).decode()) == {
        "project": {"name": "b"},
        "tool": {"pytest": {"ini_options": {"addopts": "-q"}}},
    }
    theirs = b'{"name": "b", "jest": {}, "scripts": {"test": "true", "x": "y"}}'
    mended = with_trusted_settings("package.json", theirs, b'{"scripts": {"test": "jest"}}')
    assert json.loads(mended) == {"name": "b", "scripts": {"test": "jest", "x": "y"}}


@given(
    st.sampled_from(["pyproject.toml", "setup.cfg", "package.json"]),
    st.binary() | st.text('[]{}\n="tol.pyes1').map(str.encode),
)
def test_a_mixed_file_that_the_agent_left_alone_is_unchanged(name, content):
    assert with_trusted_settings(name, content, content) == content
