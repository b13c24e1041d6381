"""Which of an agent's files could steer a task's check, whatever the agent's code does.

A `conftest.py` can make pytest pass every test, and means nothing to a shell script. So each rule
applies only where the check may run the program that reads the file.
"""

import json
import posixpath
import re
import sys
import tomllib
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from citizen_bot.bundle.held_back import HELD_BACK
from citizen_bot.core.files import MIB
from citizen_bot.core.tree import entries
from citizen_bot.sandbox.archive import parents, within
from citizen_bot.tasks.task import Task

TEST_NAME = re.compile(r"test_.+\.\w+|.+[._](test|spec)\.\w+|\w+Test\.\w+")
INSTALLED = "an installed copy of the test runner"

_SITE = r"/(?:site|dist)-packages"
# The path files that installers write. Holding one back would undo `pip install -e`.
_INSTALLERS = r"__editable__|_virtualenv|_editable_|distutils-precedence|easy-install|[^/]*-nspkg"
_NODE_RUNNERS = r"jest|vitest|mocha|ava|playwright"


class _Rule(NamedTuple):
    program: str
    path: re.Pattern[str]  # It also covers all that is below a match.
    reason: str


def _rule(program: str, pattern: str, reason: str) -> _Rule:
    return _Rule(program, re.compile(rf"(?:{pattern})(?=/|$)"), reason)


_RULES = (
    _rule("python", r"/(?:site|user)customize(?:\.[\w.-]+)?", "Python runs it on starting"),
    _rule("python", rf"{_SITE}/(?!{_INSTALLERS})[^/]+\.pth", "Python runs it on starting"),
    _rule("pytest", rf"{_SITE}/(?:_?pytest|pluggy)[^/]*|/\.?venv/bin/py\.?test", INSTALLED),
    _rule("pytest", r"/conftest\.py[co]?|/\.?pytest\.(?:ini|toml)", "it configures pytest"),
    _rule(
        "node",
        rf"/node_modules/(?:\.bin/(?:{_NODE_RUNNERS})|@?jest[^/]*|@?vitest|mocha|chai|expect)",
        INSTALLED,
    ),
    _rule(
        "node",
        rf"/(?:{_NODE_RUNNERS})\.(?:config|setup|workspace)\.\w+|/\.mocharc\.\w+",
        "it configures the test runner",
    ),
    _rule("rspec", r"/\.rspec", "it configures RSpec"),
    _rule("phpunit", r"/phpunit\.xml(?:\.dist)?", "it configures PHPUnit"),
)
# How a check's text shows that it may run each program.
_SIGNS = {
    "python": re.compile(r"\b(?:python[\d.]*|py\.?test|tox|nox|uvx?)\b"),
    "pytest": re.compile(r"\b(?:py\.?test|tox|nox)\b"),
    "node": re.compile(rf"\b(?:{_NODE_RUNNERS}|np[mx]|yarn|pnpm|bun)\b"),
    "rspec": re.compile(r"\b(?:rspec|rake)\b"),
    "phpunit": re.compile(r"\b(?:phpunit|composer)\b"),
    # Python then imports from the working directory before its own library.
    "python-here": re.compile(r"\bpython[\d.]* +(?!/tests/)\S|PYTHONPATH|\bcp .*/tests\b"),
}
# A check that runs a Makefile or a script of the workspace may run anything.
_INDIRECT = re.compile(r"(?m)(?:^|[;&|(]|\b(?:if|then|do)) *(?:make\b|just\b|\./|(?:ba)?sh +[\w.])")
_COMMENT = re.compile(r"(?m)^\s*#(?!!).*")
_INTERPRETER_FILE = re.compile(
    rf"{_SITE}(?:$|/(?:[^/]+\.pth$|_?pytest|pluggy|(?:site|user)customize))"
    r"|/python[\d.]+/sitecustomize\.py$"
)
_RUNNER_MODULES = frozenset({"pytest", "_pytest", "pluggy", "unittest", "nose2"})
# A folder with no __init__ is a namespace package, which never wins over a real module.
_IMPORTABLE = re.compile(r"(\w+)(?:/__init__)?(?:\.pyc?|(?:\.[\w-]+)?\.so)")

# These hold a project's other settings too, so only the runner's part is put back.
_MIXED = dict.fromkeys(("pyproject.toml", "setup.cfg", "tox.ini", "entry_points.txt"), "pytest")
_MIXED["package.json"] = "node"
_SECTION = re.compile(rb"(?ms)^[ \t]*\[(tool[.:])?pytest(11|\.\w+)?\].*?(?=^\[|\Z)")
_PACKAGE_KEYS = ("jest", "mocha", "ava", "vitest")
_SCRIPTS = ("pretest", "test", "posttest")


class Steering:
    """The rules that apply to one task's check."""

    def __init__(self, task: Task, workdir: str) -> None:
        self._workdir, self._instruction = workdir, task.instruction
        files = [entry for entry in entries(task.path / "tests") if entry.kind != "link"]
        self._hidden = {e.path.name for e in files if TEST_NAME.fullmatch(e.path.name)}
        self.programs: set[str] = set()
        for entry in files:
            if entry.name.endswith((".sh", ".py")):
                with entry.path.open(encoding="utf-8", errors="replace") as script:
                    self.programs.update(_programs(script.read(MIB), entry.name.endswith(".sh")))

    def match(self, path: str) -> tuple[str, str] | None:
        """The file or folder that steers, if `path` is one or lies in one, and how it does."""
        in_workspace = within(path, self._workdir)
        if not (in_workspace or is_interpreter_file(path) or self._is_above(path)):
            return None
        for rule in _RULES:
            if rule.program in self.programs and (found := rule.path.search(path)):
                return path[: found.end()], rule.reason
        if in_workspace and posixpath.basename(path) in self._hidden:
            return path, "it has the name of a hidden test"
        return None

    def match_new(self, path: str, leads_to: str) -> tuple[str, str] | None:
        """The same for what steers only if the agent made it. `leads_to` is for a link."""
        if not within(path, self._workdir):
            return None
        if within(leads_to, *HELD_BACK):
            return path, "it is a link to the check's own files"
        relative = path.removeprefix(f"{self._workdir}/")
        found = _IMPORTABLE.fullmatch(
            f"{relative}.py" if leads_to and "." not in relative else relative
        )
        if not found or "python-here" not in self.programs:
            return None
        module = found[1]
        asked_for = any(
            w in self._instruction for w in (f"{module}.py", f"{module}/", f"`{module}`")
        )
        if module in _RUNNER_MODULES or (module in sys.stdlib_module_names and not asked_for):
            return path, f"Python would import it in place of its own {module}"
        return None

    def is_mixed(self, path: str) -> bool:
        """Whether the file holds the runner's settings among the project's others."""
        is_near = within(path, self._workdir) or self._is_above(path)
        is_dependency = "/node_modules/" in path or "-packages/" in path
        return (
            _MIXED.get(posixpath.basename(path)) in self.programs and is_near and not is_dependency
        )

    def _is_above(self, path: str) -> bool:
        return posixpath.dirname(path) in ("/", *parents(self._workdir))


def _programs(script: str, is_shell: bool) -> Iterator[str]:
    text = _COMMENT.sub("", script)
    indirect = is_shell and _INDIRECT.search(text)
    for program, sign in _SIGNS.items():
        if indirect or (sign.search(text) and (is_shell or program != "python-here")):
            yield program


def is_interpreter_file(path: str) -> bool:
    """Whether it is a folder of Python's packages, or a start-up file or test runner in one."""
    return ("-packages" in path or "customize" in path) and bool(_INTERPRETER_FILE.search(path))


def is_runner_setting(name: str) -> bool:
    """Whether a file of this name configures some test runner."""
    return name in _MIXED or any(rule.path.search(f"/{name}") for rule in _RULES)


def with_trusted_settings(name: str, theirs: bytes, ours: bytes) -> bytes:
    """The agent's version of a mixed file, but with the runner's settings as they were."""
    if name == "package.json":
        return _package(theirs, ours)
    if _sections(theirs) != _sections(ours):
        theirs = b"\n".join([_SECTION.sub(b"", theirs), *_sections(ours), b""])
    if name == "pyproject.toml":
        try:  # TOML has other ways to spell a table.
            return theirs if _pytest_table(theirs) == _pytest_table(ours) else ours
        except (ValueError, AttributeError, RecursionError):
            return theirs  # The runner cannot read it either.
    return theirs


def _sections(text: bytes) -> list[bytes]:
    return [match[0].strip() for match in _SECTION.finditer(text)]


def _pytest_table(text: bytes) -> object:
    return tomllib.loads(text.decode()).get("tool", {}).get("pytest")


def _package(theirs: bytes, ours: bytes) -> bytes:
    try:
        package, trusted = json.loads(theirs), json.loads(ours or b"{}")
        mended = _with(package, trusted, _PACKAGE_KEYS)
        if scripts := trusted.get("scripts"):  # Where there were none, no check relies on them.
            mended["scripts"] = _with(package.get("scripts", {}), scripts, _SCRIPTS)
    except (ValueError, AttributeError, RecursionError):
        return theirs
    return theirs if mended == package else json.dumps(mended, indent=2).encode()


def _with(theirs: dict[str, Any], ours: dict[str, Any], keys: Collection[str]) -> dict[str, Any]:
    kept = {key: value for key, value in theirs.items() if key not in keys}
    return kept | {key: ours[key] for key in keys if key in ours}
