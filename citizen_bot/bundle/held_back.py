"""Whether a tool call reaches for a path that is held back from the agent.

The test supports the audit, which shows that nothing is there. A doubtful case is no access.
"""

import json
import posixpath
import re
from collections.abc import Iterator, Sequence

from citizen_bot.bundle.record import ToolCall
from citizen_bot.bundle.shell import UNKNOWN
from citizen_bot.bundle.tool_paths import opened_paths

HELD_BACK = ("/tests", "/solution", "/logs/verifier")

_HINT = re.compile(r"/(?:tests|solution|verifier)")
_IN_PROSE = re.compile(r"(?:(?<![\w./~})-])|(?<=file://))(/[\w./-]+)([*?{<$\[]+[\w.}]|\*)?")
# A slash starts an absolute path only at the start of a word: not in $DIR/tests or "$(pwd)"/tests.
_ABSOLUTE = re.compile(r"""(?:^|(?<=[\s=(,\[{;|&<>`])|(?<=file://)|:(?!//))["']?(/[\w./"'-]*)""")
_NOT_PATHS = re.compile(
    r"""
      </solution>                                              # a closing tag
    | [\n;{}][ \t]*//\w+(?![\w/])                              # a comment
    | \+\s*["']/                                               # the tail of a joined string
    | \b(?:[ef]?grep|rg|sed|awk) (?:\s+-[A-Za-eg-z]+){0,9}     # a pattern, and not a place
      \s+ (?:'[^'$]*' | "[^"$`]*" | /[^\s;|&]*) (?:\s+-e\s+[^\s;|&]+)*
    """,
    re.VERBOSE,
)


def prompt_paths(instruction: str) -> tuple[str, ...]:
    """Returns the held-back paths that a prompt names, sorted and in their canonical spelling.

    A name with a wildcard or a placeholder, such as /tests/case_*.txt, stands for its folder.
    """
    found = set()
    for written, wildcard in _IN_PROSE.findall(instruction):
        whole = _held_back(written.rstrip(".-"))
        found.add((_held_back(posixpath.dirname(written)) or whole) if wildcard else whole)
    return tuple(sorted(filter(None, found)))


def opened_held_back(call: ToolCall, named: Sequence[str] = ()) -> str | None:
    """Returns the first held-back path that the call opens, in its canonical spelling.

    The paths `named` by the prompt do not count, nor what is under them or the folders above them.
    """
    if not _may_name_one(call.input):
        return None
    for written in opened_paths(call):
        # Of a path with a variable or a wildcard in it, only the folders before that are certain.
        known, *rest = re.split(rf"[{UNKNOWN}*?\[{{]", written, maxsplit=1)
        path = _held_back(posixpath.dirname(known) if rest else known)
        if path and not any(_within(path, each) or _within(each, path) for each in named):
            return path
    return None


def _held_back(written: str) -> str | None:
    path = posixpath.normpath("/" + written.lstrip("/"))
    is_held = written.startswith("/") and any(_within(path, root) for root in HELD_BACK)
    return path if is_held else None


def _within(path: str, folder: str) -> bool:
    return f"{path}/".startswith(f"{folder}/")


def _may_name_one(tool_input: str) -> bool:
    return _HINT.search(_unquoted(tool_input.replace("\\", ""))) is not None


def mentioned_held_back(tool_input: str) -> str | None:
    """Returns the first held-back path anywhere in this JSON text: the rule of format 1 records."""
    if not _may_name_one(tool_input):
        return None
    for text in _strings(tool_input):
        for written in _ABSOLUTE.findall(_NOT_PATHS.sub(" ", text)):
            if path := _held_back(_unquoted(written)):
                return path
    return None


def _unquoted(text: str) -> str:
    return text.replace('"', "").replace("'", "")


def _strings(tool_input: str) -> Iterator[str]:
    try:
        pending = [json.loads(tool_input)]
    except (ValueError, RecursionError):  # A reply cut midway, or a tool that takes free text.
        pending = [tool_input]
    while pending:
        match pending.pop():
            case str(text):
                yield text
            case list(values):
                pending += values
            case dict(fields):
                pending += fields.values()
