"""What each arm shows and asks the primary model, and which source lines that retains."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from citizen_bot.bundle.record import ToolCall
from citizen_bot.core.errors import InputError
from citizen_bot.core.files import parse_json
from citizen_bot.qualification.model import DropRule, EvidenceInput, Shown, Span
from citizen_bot.qualification.pages import LineRange, SourcePage, SourceText, merge_ranges, sha256
from citizen_bot.qualification.seals import seal
from citizen_bot.qualification.segments import CUTTERS, Segment, runs, segments
from citizen_bot.qualification.settings import SelectorSettings

_HASH_PREFIX = 12
_SHORTEST_REPETITION = 3

_PAGE_NAME = "tool-output.txt"
PAGE_PATH = f"/opt/citizen/{_PAGE_NAME}"
_FENCE = re.compile(r"^```\w*[ \t]*$", re.MULTILINE)


class Rendered(NamedTuple):
    text: str
    kept: list[LineRange]

    def shown(self, page: SourcePage) -> Shown:
        data = self.text.encode()
        return Shown(
            page=EvidenceInput.of(page),
            masked_lines=page.masked,
            kept=tuple(self.kept),
            sha256=sha256(data),
            bytes=len(data),
        )


def marker(template: str, lines: LineRange, source_sha256: str) -> str:
    """Returns the line that stands in place of an omitted range."""
    # Not str.format: a template is the user's text.
    filled = template.replace("{start}", str(lines[0])).replace("{end}", str(lines[1]))
    return filled.replace("{hash}", source_sha256[:_HASH_PREFIX]) + "\n"


def complement(omitted: Iterable[LineRange], first: int, last: int) -> list[LineRange]:
    """Returns the lines from `first` to `last` that are not omitted."""
    kept = []
    for start, end in [*omitted, (last + 1, last + 1)]:
        if first < start:
            kept.append((first, start - 1))
        first = end + 1
    return merge_ranges(kept)


def render_omissions(page: SourcePage, omitted: Sequence[LineRange], template: str) -> Rendered:
    """Returns the page with one marker in place of each omitted range."""
    parts: list[str] = []
    line = page.start
    for first, last in omitted:
        parts += page.between(line, first - 1)
        parts.append(marker(template, (first, last), page.source.sha256))
        line = last + 1
    parts += page.between(line, page.end)
    return Rendered("".join(parts), complement(omitted, page.start, page.end))


def render_unchanged(page: SourcePage) -> Rendered:
    """Returns the page with nothing omitted."""
    return Rendered(page.text, page.whole)


def may_drop(span: Span, rule: DropRule) -> bool:
    """Returns whether the span is unprotected and scored within both thresholds."""
    return (
        not span.protected
        and span.score is not None
        and span.confidence is not None
        and span.score <= rule.threshold_score
        and span.confidence >= rule.threshold_confidence
    )


def droppable(spans: Iterable[Span], rule: DropRule) -> list[LineRange]:
    """Returns the lines of the spans that may be omitted."""
    return [(span.start_line, span.end_line) for span in spans if may_drop(span, rule)]


def render_selection(page: SourcePage, spans: Iterable[Span], rule: DropRule) -> Rendered:
    """Returns the `select` arm's page. Nothing is omitted unless that makes it smaller."""
    shorter = render_omissions(page, droppable(spans, rule), rule.marker)
    return shorter if len(shorter.text.encode()) < len(page.data) else render_unchanged(page)


def local_control(page: SourcePage, spans: Iterable[Segment], template: str) -> Rendered:
    """Returns the `local` arm's page: an unprotected span of one repeated line keeps the first."""
    omitted = []
    for first, last, protected in spans:
        if protected or last - first + 1 < _SHORTEST_REPETITION:
            continue
        lines, rest = page.between(first, last), (first + 1, last)
        saved = len(lines[0]) * (last - first) - len(marker(template, rest, page.source.sha256))
        if saved > 0 and lines.count(lines[0]) == len(lines):
            omitted.append(rest)
    return render_omissions(page, omitted, template)


def control_spans(page: SourcePage, source_class: str) -> list[Segment]:
    """Returns the spans that the `local` arm works on."""
    return segments(page, source_class) if source_class in CUTTERS else runs(page)


def render(
    arm: str, page: SourcePage, source_class: str, spans: Iterable[Span], selector: SelectorSettings
) -> Rendered:
    """Returns the page as this arm shows it."""
    if arm == "local":
        return local_control(page, control_spans(page, source_class), selector.local_marker)
    return render_selection(page, spans, selector) if arm == "select" else render_unchanged(page)


def span_fault(spans: Sequence[Span], first: int, last: int) -> str | None:
    """Returns why these cannot be spans of the page from `first` to `last`, or None."""
    for number, span in enumerate(spans, 1):
        if not first <= span.start_line <= span.end_line <= last:
            return f"span {number} is outside the page, out of order or overlaps the one before"
        first = span.end_line + 1
    return None


def instruction(goal: str, output: str) -> str:
    """Returns the agent's prompt for a goal and a page."""
    return (
        f"Task: {goal}\n\n"
        "Reply with one JSON value and nothing else. Work from the tool output below. "
        f"All of it is also in {PAGE_PATH}: if you need omitted lines, read them there.\n\n"
        f"<tool_output>\n{output}</tool_output>"
    )


def sealed_answer(reply: str | None, source: SourceText) -> str | None:
    """Returns the seal of the reply's JSON, or None if it has none.

    That is the whole reply, or else its last code block, or else its last line.
    """
    text = (reply or "").strip()
    for candidate in (text, *_FENCE.split(text)[1:-1:2][-1:], text.rpartition("\n")[2]):
        try:
            return seal(parse_json(candidate, "the answer"), source)
        except (InputError, RecursionError, UnicodeEncodeError):
            continue
    return None


def recoveries(calls: Iterable[ToolCall]) -> int:
    """Returns how many tool calls name the file that holds the whole page."""
    return sum(_PAGE_NAME in call.input for call in calls)
