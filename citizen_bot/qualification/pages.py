"""A source, and the page of it that a model is shown. Lines count from 1, ends included."""

import hashlib
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

from citizen_bot.core.redaction import mask_credentials

LineRange = tuple[int, int]


def sha256(data: bytes) -> str:
    """Returns the hash in bare hex, as the qualification files spell it."""
    return hashlib.sha256(data).hexdigest()


@dataclass(frozen=True)
class SourceText:
    text: str
    sha256: str  # Of the file's bytes, a byte order mark included.

    @cached_property
    def lines(self) -> list[str]:
        return self.text.splitlines(keepends=True)

    @cached_property
    def key(self) -> bytes:
        """Known only to those who have the text: the published hash does not give it."""
        return hashlib.sha256(b"\0" + self.text.encode()).digest()


@dataclass(frozen=True, eq=False)
class SourcePage:
    source: SourceText
    start: int
    lines: Sequence[str]  # As shown: secrets are masked, and no line has moved.
    max_lines: int
    max_bytes: int

    @property
    def end(self) -> int:
        return self.start + len(self.lines) - 1

    @property
    def whole(self) -> list[LineRange]:
        return [(self.start, self.end)] if self.lines else []

    @cached_property
    def text(self) -> str:
        return "".join(self.lines)

    @cached_property
    def data(self) -> bytes:
        return self.text.encode()

    @cached_property
    def sha256(self) -> str:
        return sha256(self.data)

    @cached_property
    def original(self) -> list[str]:
        return self.source.lines[self.start - 1 : self.end]

    @cached_property
    def masked(self) -> tuple[int, ...]:
        """The lines that masking changed."""
        if self.lines == self.original:
            return ()
        pairs = enumerate(zip(self.lines, self.original, strict=True), self.start)
        return tuple(number for number, (shown, raw) in pairs if shown != raw)

    def between(self, first: int, last: int) -> Sequence[str]:
        return self.lines[first - self.start : last - self.start + 1]


def byte_ends(lines: Sequence[str]) -> list[int]:
    """Returns the size in bytes of the first line, of the first two, and so on."""
    return list(accumulate(map(len, map(str.encode, lines))))


def lines_that_fit(
    lines: Sequence[str], start: int, max_lines: int, max_bytes: int
) -> Sequence[str]:
    """Returns whole lines from `start`, up to the one that would break either limit."""
    candidates = lines[start - 1 : start - 1 + max_lines]
    return candidates[: bisect_right(byte_ends(candidates), max_bytes)]


def first_page(source: SourceText, max_lines: int, max_bytes: int) -> SourcePage:
    """Returns the source's first page, with credentials masked."""
    lines = mask_credentials(source.text.encode()).decode().splitlines(keepends=True)
    return SourcePage(
        source, 1, lines_that_fit(lines, 1, max_lines, max_bytes), max_lines, max_bytes
    )


def fact_locations(facts: Iterable[str], lines: Sequence[str], start: int) -> list[list[LineRange]]:
    """Returns each fact's shortest range from each line on which it begins."""
    text, ends = "".join(lines), list(accumulate(map(len, lines)))
    found: list[list[LineRange]] = []
    for fact in facts:
        found.append([])
        at = text.find(fact)
        while at >= 0:
            first, last = bisect_right(ends, at), bisect_right(ends, at + len(fact) - 1)
            found[-1].append((start + first, start + last))
            at = text.find(fact, ends[first])
    return found


def merge_ranges(ranges: Iterable[LineRange]) -> list[LineRange]:
    """Returns the ranges in order, with those that touch joined."""
    result: list[LineRange] = []
    for first, last in ranges:
        if result and result[-1][1] + 1 == first:
            first = result.pop()[0]
        result.append((first, last))
    return result


def retained_facts(
    facts: Iterable[Iterable[LineRange]], kept: Sequence[LineRange], masked: Sequence[int]
) -> list[bool]:
    """Returns whether each fact has a place inside one kept range, clear of masked lines.

    Only positions count, so a marker, a placeholder or text that meets across a gap earns nothing.
    """
    starts = [first for first, _ in kept]

    def survives(first: int, last: int) -> bool:
        holder = bisect_right(starts, first) - 1
        clear = bisect_right(masked, first - 1) == bisect_right(masked, last)
        return holder >= 0 and last <= kept[holder][1] and clear

    return [any(survives(*place) for place in fact) for fact in facts]
