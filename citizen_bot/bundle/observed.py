"""What the runner measured of one attempt in a qualification. It holds positions, not text."""

from typing import Annotated, Literal

from pydantic import Field

from citizen_bot.core.model import Count, Digest, Model, Share
from citizen_bot.plan.dataset import Case
from citizen_bot.plan.source_page import LineRange, SourcePage

Milliseconds = Annotated[float, Field(ge=0)]


class Span(Model):
    """Lines of a page, as a selector judged them. A span with no score is kept."""

    start_line: int = Field(ge=1, strict=True)
    end_line: int = Field(ge=1, strict=True)
    protected: bool = Field(default=False, strict=True)
    score: float | None = Field(default=None, ge=0, strict=True)
    confidence: Share | None = Field(default=None, strict=True)


class EvidenceInput(Model):
    """Which page an arm started from. The four arms of a task must agree on it."""

    start_line: int
    end_line: int
    text_sha256: str
    max_lines: int
    max_bytes: int

    @classmethod
    def of(cls, page: SourcePage) -> "EvidenceInput":
        return cls(
            start_line=page.start,
            end_line=page.end,
            text_sha256=page.sha256,
            max_lines=page.max_lines,
            max_bytes=page.max_bytes,
        )


class Shown(Model):
    """What the primary model was given."""

    page: EvidenceInput
    masked_lines: tuple[int, ...]
    kept: tuple[LineRange, ...]
    sha256: str  # Of that text, markers included.
    bytes: Count


class Material(Model):
    """The text behind an attempt, present only where the plan publishes its sources."""

    case: Case
    source: str


class Observed(Model):
    type: Literal["observed"] = "observed"
    spans: tuple[Span, ...]  # The selector's reply, in the arms that run it.
    shown: Shown
    answer: Digest | None  # Sealed like the expected answer. None if the agent gave no JSON.
    selection_ms: Milliseconds
    preprocessing_ms: Milliseconds  # All that comes before the agent starts, selection included.
    recovery_calls: Count
    trace: Digest  # Of the whole record in the run folder's private/trials.
    material: Material | None = None
