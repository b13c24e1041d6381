"""Cutting a page into records: a log event, a stack trace or a patch is never split."""

import re
from collections.abc import Callable, Sequence

from citizen_bot.core.errors import InputError
from citizen_bot.core.files import parse_json

_EVENT = re.compile(
    r"\d{4}-\d\d-\d\d[ T]|\[?(?:TRACE|DEBUG|INFO|WARN|WARNING|ERROR|FATAL|CRITICAL)\b", re.I
)
_PATCH_OPENERS = ("diff --git ", "@@ ", "--- ", "+++ ")
# These read folded text. Each begins with a literal, which `re` finds fastest, and a scan along a
# line stops where the next would begin, so that none is quadratic.
_TRACEBACK = re.compile(r"traceback\s*+\(")
_TEST_LOG = [
    _TRACEBACK,
    *map(
        re.compile,
        (
            r"pytest(?<!\wpytest)\b",
            r"assertionerror(?<!\wassertionerror)\b",
            r"\n(?:not )?ok\s++\d",
            r"\.(?:py|js|ts|rs):\d(?:(?!\.(?:py|js|ts|rs):\d).)*?\b(?:pass|fail)",
        ),
    ),
]
# An integer, then passed, failed or skipped. It reads backwards, to begin with a literal too.
_TEST_COUNTS = [
    re.compile(rf"{word}(?<!\w{word})\s++(?:s?(?:tset|kcehc)\s++)?\d++\b")
    for word in ("dessap", "deliaf", "deppiks")
]
_BUILD_LOG = [
    re.compile(r"\n[^\S\n]*+(?:\[\s*+\d++%\]\s*+)?(?:building|compiling|linking|bundling)\b"),
    *(
        re.compile(rf"{word}(?<!\w{word})\b")
        for word in ("cmake", "msbuild", "webpack", "esbuild", "ninja")
    ),
]
_LOOKALIKES = {"İ": "i", "ı": "i", "ſ": "s"}  # Matched by re.IGNORECASE, but not by str.lower.


def fold(text: str) -> str:
    """In lower case, with every character where it was."""
    if not text.isascii():
        for lookalike, letter in _LOOKALIKES.items():
            text = text.replace(lookalike, letter)
    return text.lower()


def is_event(line: str) -> bool:
    return _EVENT.match(line) is not None


def opens_structure(text: str) -> bool:
    return text.lstrip().startswith(("{", "[")) and not is_event(text)


def record_starts(lines: Sequence[str], source_class: str) -> list[int]:
    """The index of each record's first line. None at all if the page is not of its class."""
    return CUTTERS[source_class](lines) if lines else []


def _json_lines(lines: Sequence[str]) -> list[int]:
    try:
        values = [parse_json(line, "a line") for line in lines if line.strip()]
    except InputError:
        return []
    return list(range(len(lines))) if all(isinstance(v, dict | list) for v in values) else []


def _application_log(lines: Sequence[str]) -> list[int]:
    events = [index for index, line in enumerate(lines) if _EVENT.match(line)]
    return [0, *events] if events and events[0] else events


def _test_log(lines: Sequence[str]) -> list[int]:
    text = fold("".join(lines))
    known = _matches(_TEST_LOG, f"\n{text}") or _matches(_TEST_COUNTS, text[::-1])
    return _tool_records(lines, text) if known else []


def _build_log(lines: Sequence[str]) -> list[int]:
    text = fold("".join(lines))
    return _tool_records(lines, text) if _matches(_BUILD_LOG, f"\n{text}") else []


def _matches(patterns: Sequence[re.Pattern[str]], text: str) -> bool:
    return any(pattern.search(text) for pattern in patterns)


def _tool_records(lines: Sequence[str], folded: str) -> list[int]:
    starts: list[int] = []
    until_event = False
    for index, (line, lower) in enumerate(zip(lines, folded.splitlines(), strict=False)):
        if starts and (not is_event(line) if until_event else line[0].isspace()):
            continue
        starts.append(index)
        if line.startswith(_PATCH_OPENERS):
            break
        until_event = _opens_failure(lower) or opens_structure(line)
    return starts


def _opens_failure(lower: str) -> bool:
    return (
        "error:" in lower
        or "exception:" in lower
        or lower.startswith("panic:")
        or ("traceback" in lower and _TRACEBACK.search(lower) is not None)
    )


CUTTERS: dict[str, Callable[[Sequence[str]], list[int]]] = {
    "test_log": _test_log,
    "build_log": _build_log,
    "application_log": _application_log,
    "jsonl": _json_lines,
    "diff": lambda lines: [0],
}
