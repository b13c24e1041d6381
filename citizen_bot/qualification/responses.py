"""Rebuilding a tool response from its source, to learn which lines the model really saw."""

import re
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

from pydantic import ConfigDict, Field, TypeAdapter, ValidationError

from citizen_bot.qualification import rendering
from citizen_bot.qualification.dataset import is_text
from citizen_bot.qualification.figures import is_count, mapping, same
from citizen_bot.qualification.model import MAX_PAGE_BYTES, MAX_PAGE_LINES, SCORING_ARMS, Case, Span
from citizen_bot.qualification.pages import (
    LineRange,
    SourcePage,
    SourceText,
    fact_locations,
    lines_that_fit,
    retained_facts,
    sha256,
)
from citizen_bot.qualification.rendering import Rendered
from citizen_bot.qualification.segments import Segment
from citizen_bot.qualification.settings import SelectorSettings

LOCAL_CONTROL = "exact_unprotected_repetition"
Response = Mapping[str, Any]

# A masker may put quotes around its placeholder, and respell the word before a bearer token.
_PLACEHOLDER = re.compile(r'(?:Bearer )?"?\[REDACTED(?: [A-Z ]{1,30})?\]"?')


class UnverifiedError(Exception):
    """Says which field of a response disagrees with its source. It quotes neither."""


class VerifiedResponse(NamedTuple):
    page: SourcePage
    kept: list[LineRange]
    facts_retained: int


def page_fields(page: SourcePage, source_class: str) -> dict[str, dict[str, Any]]:
    """Returns what each part of a response must say of its page. The top level is under ""."""
    lines, total = {"start_line": page.start, "end_line": page.end}, len(page.source.lines)
    return {
        "": {"status": "ok", "source_sha256": page.source.sha256, "source_class": source_class},
        "source_ref": {"source_sha256": page.source.sha256, **lines, "text_sha256": page.sha256},
        "page": {
            **lines,
            "total_lines": total,
            "next_line": page.end + 1 if page.end < total else None,
            "has_more": page.end < total,
            "max_bytes": page.max_bytes,
            "max_lines": page.max_lines,
        },
        "stats": {
            "input_sha256": page.sha256,
            "source_start_line": page.start,
            "original_lines": len(page.lines),
            "original_bytes": len(page.data),
        },
    }


class _StatedSpan(Span):
    model_config = ConfigDict(extra="ignore")

    protected: bool = Field(strict=True)
    retained: bool = Field(strict=True)
    assessed: bool = Field(default=False, strict=True)


class TaskResponses:
    """The four responses of one task. They share a page, so that is worked out once."""

    def __init__(
        self,
        case: Case,
        source: SourceText,
        responses: Mapping[str, Response],
        selector: SelectorSettings,
    ) -> None:
        self._class, self._source = case.source_class, source
        self._responses, self._selector = responses, selector
        self._places = cache(
            lambda page: fact_locations(case.critical_facts, page.original, page.start)
        )
        self._pages: dict[object, SourcePage] = {}
        self._segments = cache(lambda page: rendering.control_spans(page, case.source_class))

    def verify(self, arm: str) -> VerifiedResponse:
        response = self._responses[arm]
        stated = _stated_page(response, len(self._source.lines))
        page = self._pages[stated] = self._pages.get(stated) or self._rebuild_page(*stated)
        _require_fields(response, page_fields(page, self._class))
        if arm in SCORING_ARMS:
            rendered = self._scored(arm, page)
        elif arm == "local" and response["stats"].get("control") == LOCAL_CONTROL:
            spans, marker = self._segments(page), self._selector.local_marker
            rendered = rendering.local_control(page, spans, marker)
        else:
            rendered = rendering.render_unchanged(page)
        if response.get("output") != rendered.text:
            raise UnverifiedError("output is not what the source and the spans give")
        facts = retained_facts(self._places(page), rendered.kept, page.masked)
        return VerifiedResponse(page, rendered.kept, sum(facts))

    def _rebuild_page(
        self, start: int, max_lines: int, max_bytes: int, masked_to: int | None, text_sha256: str
    ) -> SourcePage:
        lines = self._source.lines
        if masked_to is None:
            shown = lines_that_fit(lines, start, max_lines, max_bytes)
        else:
            # The next line's masked size is unknown, so only the limits can be held to.
            shown = self._checked_redaction(lines[start - 1 : masked_to], start, text_sha256)
        page = SourcePage(self._source, start, shown, max_lines, max_bytes)
        if len(shown) > max_lines or len(page.data) > max_bytes:
            raise UnverifiedError("the page is larger than its limits")
        if not shown and start <= len(lines):
            raise UnverifiedError("no line fits the page")
        return page

    def _checked_redaction(
        self, original: list[str], start: int, text_sha256: str
    ) -> Sequence[str]:
        if sha256("".join(original).encode()) == text_sha256:
            return original
        output = self._responses["baseline"].get("output")
        shown = output.splitlines(keepends=True) if isinstance(output, str) else []
        if len(shown) != len(original):
            raise UnverifiedError("the baseline's output is not this masked page")
        if number := redaction_check(shown, original, start):
            raise UnverifiedError(f"the baseline changes line {number} by more than masking")
        return shown

    def _scored(self, arm: str, page: SourcePage) -> Rendered:
        spans = self._spans(arm)
        stated = [Segment(span.start_line, span.end_line, span.protected) for span in spans]
        if page.lines and not spans:
            raise UnverifiedError("stats.spans is empty")
        if self._selector.spans == "jev":
            if stated != self._segments(page):
                raise UnverifiedError("stats.spans are not the spans of this page")
        else:
            self._require_declared(stated, page)
        dropped = [span for span in spans if not span.retained]
        if dropped and arm != "select":
            raise UnverifiedError("the shadow arm omits a span")
        if not all(span.assessed and rendering.may_drop(span, self._selector) for span in dropped):
            raise UnverifiedError("a span is omitted that the thresholds keep")
        omitted = [(span.start_line, span.end_line) for span in dropped]
        return rendering.render_omissions(page, omitted, self._selector.marker)

    def _require_declared(self, stated: list[Segment], page: SourcePage) -> None:
        starts = [segment.start_line for segment in stated] + [page.end + 1]
        after = [page.start] + [segment.end_line + 1 for segment in stated]
        if starts != after or any(first > last for first, last, _ in stated):
            raise UnverifiedError("stats.spans do not cover the page once, in order")
        if stated != [(s.start_line, s.end_line, s.protected) for s in self._spans("shadow")]:
            raise UnverifiedError("the shadow and select arms cut the page differently")

    def _spans(self, arm: str) -> list[_StatedSpan]:
        stated = mapping(self._responses[arm].get("stats")).get("spans")
        try:
            return _span_list().validate_python(stated)
        except ValidationError as error:
            place = "".join(f".{part}" for part in error.errors()[0]["loc"])
            raise UnverifiedError(f"{arm}'s stats.spans{place} is not valid") from error


def redaction_check(shown: Sequence[str], original: Sequence[str], start: int) -> int | None:
    """Returns the first line that differs from the source by more than masking, or None."""
    in_secret = start > 1  # A later page may begin inside a secret of several lines.
    for number, (line, raw) in enumerate(zip(shown, original, strict=True), start):
        if line == raw:
            in_secret = in_secret and not raw.strip()
        elif _only_masked(line, raw, in_secret):
            in_secret = True
        else:
            return number
    return None


@cache
def _span_list() -> TypeAdapter[list[_StatedSpan]]:
    return TypeAdapter(list[_StatedSpan])


def _stated_page(response: Response, total: int) -> tuple[int, int, int, int | None, str]:
    for part in ("source_ref", "page", "stats"):
        if not isinstance(response.get(part), dict):
            raise UnverifiedError(f"the response has no {part}")
    page, reference = response["page"], response["source_ref"]
    ranges = {
        "start_line": (1, total + 1),
        "end_line": (0, total),
        "max_lines": (1, MAX_PAGE_LINES),
        "max_bytes": (1, MAX_PAGE_BYTES),
    }
    for key, (least, most) in ranges.items():
        if not (is_count(page.get(key)) and least <= page[key] <= most):
            raise UnverifiedError(f"page.{key} is not from {least} to {most}")
    path = response.get("source_path")
    if not is_text(path) or path != reference.get("source_path"):
        raise UnverifiedError("source_path is missing, or differs from source_ref's")
    masked_to = page["end_line"] if response.get("redacted") is True else None
    limits = page["start_line"], page["max_lines"], page["max_bytes"]
    return *limits, masked_to, str(reference.get("text_sha256"))


def _require_fields(response: Response, wanted: Mapping[str, Mapping[str, Any]]) -> None:
    for part, fields in wanted.items():
        given = response[part] if part else response
        for key, value in fields.items():
            if not same(given.get(key), value):
                raise UnverifiedError(f"{part}.{key} does not match the source".removeprefix("."))


def _only_masked(line: str, raw: str, in_secret: bool) -> bool:
    """Whether its text comes from `raw` in order, with each placeholder standing for something."""
    first, *others = _PLACEHOLDER.split(line)
    if not others:
        return in_secret and raw.endswith(line)
    at = raw.find(first)
    if at < 0 or (at > 0 and not in_secret):
        return False
    at += len(first)
    for piece in others[:-1]:
        if (at := raw.find(piece, at + 1)) < 0:
            return False
        at += len(piece)
    return raw.endswith(others[-1]) and at < len(raw) - len(others[-1])
