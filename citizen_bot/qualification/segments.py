"""Cutting a page into records that are never split, and protecting some from omission."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, groupby, pairwise
from typing import NamedTuple

from citizen_bot.core.errors import InputError
from citizen_bot.core.files import parse_json
from citizen_bot.qualification.pages import SourcePage, byte_ends

_MOST_BYTES = 2048  # Of an unprotected record or span.
_MOST_LINES = 25
_NEIGHBOURS = 2
_ANYWHERE = (
    *("error", "fail", "exception", "traceback", "warning", "assert", "exit"),
    *("caused by", "during handling of"),
)
_WORDS = (
    *("warn", "fatal", "critical", "passed", "skipped", "xpassed"),
    *("must", "required", "expected", "actual"),
)
# They read folded records, each after a NUL, which no source holds and no pattern crosses.
_ANCHORS = [
    re.compile(pattern)
    for pattern in (
        *_ANYWHERE,
        *(rf"{word}(?<!\w{word})\b" for word in _WORDS),
        *(rf"{word}(?<!\w{word})s?\b" for word in ("test", "check")),
        r"\0[-+@]",
        r"\n[-+@]",
        r"at(?<!\wat)\s++(?:(?!\bat\s)[^\n\0])*?(?:\(|:\d)",
        r"file(?<!\wfile)(?:\s++[^\0](?:(?!\bfile\s[^:\0])[^\n\0])*?|\s\s++):\d",
        r"""file(?<!\wfile)\s++["'][^"'\n\0]++["'],\s*+line\s++\d""",
    )
]
_NUMBERED_FRAME = re.compile(r":(?<=\d:)\s++[^\0]")
_BRACKET = re.compile(r"\0\s*+[{\[]")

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


class Segment(NamedTuple):
    start_line: int
    end_line: int
    protected: bool


def segments(page: SourcePage, source_class: str) -> list[Segment]:
    """Returns the page's spans by Jev's rules, or none if it is not recognised as its class."""
    if not (starts := record_starts(page.lines, source_class)):
        return []
    bounds = list(pairwise([*starts, len(page.lines)]))
    offsets = [0, *byte_ends(page.lines)]
    protected = _protected(page.lines, bounds, offsets, source_class)
    result: list[Segment] = []
    first = 0
    for index, (_, end) in enumerate(bounds):
        if index + 1 < len(bounds) and protected[index + 1] == protected[index]:
            after = bounds[index + 1][1]
            fits = after - first <= _MOST_LINES and offsets[after] - offsets[first] <= _MOST_BYTES
            if fits or protected[index]:
                continue
        result.append(Segment(page.start + first, page.start + end - 1, protected[index]))
        first = end
    return result


def runs(page: SourcePage) -> list[Segment]:
    """Returns each run of identical lines, for a class whose records are not known."""
    ends = accumulate((len(list(run)) for _, run in groupby(page.lines)), initial=page.start)
    return [Segment(first, after - 1, False) for first, after in pairwise(ends)]


def is_event(line: str) -> bool:
    """Returns whether the line begins as a log event does."""
    return _EVENT.match(line) is not None


def record_starts(lines: Sequence[str], source_class: str) -> list[int]:
    """Returns the index of each record's first line, or none if the page is not of its class."""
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
    text = _fold("".join(lines))
    known = _matches(_TEST_LOG, f"\n{text}") or _matches(_TEST_COUNTS, text[::-1])
    return _tool_records(lines, text) if known else []


def _build_log(lines: Sequence[str]) -> list[int]:
    text = _fold("".join(lines))
    return _tool_records(lines, text) if _matches(_BUILD_LOG, f"\n{text}") else []


CUTTERS: dict[str, Callable[[Sequence[str]], list[int]]] = {
    "test_log": _test_log,
    "build_log": _build_log,
    "application_log": _application_log,
    "jsonl": _json_lines,
    "diff": lambda lines: [0],
}


def _protected(
    lines: Sequence[str], bounds: list[tuple[int, int]], offsets: list[int], source_class: str
) -> list[bool]:
    records = ["".join(lines[first:end]) for first, end in bounds]
    anchors = {0, len(records) - 1, *_anchors(records, brackets=source_class != "jsonl")}
    anchors.update(
        index
        for index, (first, end) in enumerate(bounds)
        if offsets[end] - offsets[first] > _MOST_BYTES
    )
    near = {anchor + step for anchor in anchors for step in range(-_NEIGHBOURS, _NEIGHBOURS + 1)}
    return [index in near for index in range(len(records))]


def _anchors(records: Sequence[str], *, brackets: bool) -> Iterator[int]:
    text = _fold("\0" + "\0".join(records))
    ends = list(accumulate([len(record) + 1 for record in records]))
    for pattern in _ANCHORS:
        yield from (bisect_right(ends, match.start()) for match in pattern.finditer(text))
    for match in _NUMBERED_FRAME.finditer(text):
        if _integer_ends_at(text, match.start()):
            yield bisect_right(ends, match.start())
    for match in _BRACKET.finditer(text) if brackets else ():
        if _opens_structure(records[index := bisect_right(ends, match.start())]):
            yield index


def _integer_ends_at(text: str, end: int) -> bool:
    """Whether the digits before `end` begin a word."""
    while text[end - 1].isdecimal():
        end -= 1
    return not (text[end - 1].isalnum() or text[end - 1] == "_")


def _fold(text: str) -> str:
    """In lower case, with every character where it was."""
    if not text.isascii():
        for lookalike, letter in _LOOKALIKES.items():
            text = text.replace(lookalike, letter)
    return text.lower()


def _opens_structure(text: str) -> bool:
    return text.lstrip().startswith(("{", "[")) and not is_event(text)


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
        until_event = _opens_failure(lower) or _opens_structure(line)
    return starts


def _opens_failure(lower: str) -> bool:
    return (
        "error:" in lower
        or "exception:" in lower
        or lower.startswith("panic:")
        or ("traceback" in lower and _TRACEBACK.search(lower) is not None)
    )
