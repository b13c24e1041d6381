"""A qualification as plans and bundles store it: the `selector` key, cases and measurements."""

from typing import Annotated, Any, Literal, get_args

from pydantic import AfterValidator, Field

from citizen_bot.core.hashing import canonical_digest
from citizen_bot.core.model import Count, Digest, Model, Share, Text
from citizen_bot.providers.model import ModelSpec
from citizen_bot.qualification.pages import LineRange, SourcePage

ArmName = Literal["baseline", "local", "shadow", "select"]
ARMS: tuple[ArmName, ...] = get_args(ArmName)
SCORING_ARMS = ("shadow", "select")
MIN_GROUPS = 30  # Held-out groups in each source class.
MAX_PAGE_LINES = 10_000
MAX_PAGE_BYTES = 131_072
PAGE_LINES = 1000
PAGE_BYTES = 65_536

Milliseconds = Annotated[float, Field(ge=0)]


def _one_line_with_range(marker: str) -> str:
    if "{start}" not in marker or "{end}" not in marker or len(marker.splitlines()) != 1:
        raise ValueError("a marker is one line that holds {start} and {end}, and may hold {hash}")
    return marker.splitlines()[0]


Marker = Annotated[str, Field(max_length=200), AfterValidator(_one_line_with_range)]


class DropRule(Model):
    """Which scored spans are omitted, and what the model sees in their place."""

    threshold_score: float = Field(
        default=0.25, ge=0, description="A span may be omitted at or below this score."
    )
    threshold_confidence: Share = Field(
        default=0.9, description="A span may be omitted only at or above this confidence."
    )
    marker: Marker = Field(
        default="[Omitted source lines {start}-{end}; recover from source {hash}]",
        description="The line that stands in place of omitted lines.",
    )


class Selector(DropRule):
    command: tuple[str, ...] = Field(
        min_length=1, description="The selector's program and arguments."
    )
    model: ModelSpec | None = Field(
        default=None, description="The model that the selector calls, if any."
    )
    max_lines: int = Field(
        default=PAGE_LINES, ge=1, le=MAX_PAGE_LINES, description="The most lines in a page."
    )
    max_bytes: int = Field(
        default=PAGE_BYTES,
        ge=1,
        le=120_000,
        description="The most bytes in a page. It must fit in one argument of a Linux program.",
    )
    publish_sources: bool = Field(
        default=False, description="Whether the bundle holds sources, labels and whole transcripts."
    )
    private_dataset: Text | None = Field(
        default=None,
        description="The dataset's path below $CITIZEN_BOT_DATASETS. `tasks.path` is then its "
        "outline, which holds no text.",
    )
    dataset_digest: Digest | None = Field(
        default=None, description="The dataset's digest, from `plan pin`."
    )
    labels_digest: Digest | None = Field(
        default=None, description="The labels' digest, from `plan pin`."
    )


class CaseIdentity(Model):
    task_id: str
    group_id: str
    split: Literal["development", "held_out"]
    source_class: str
    source_sha256: str


class Case(CaseIdentity):
    source: str = Field(description="The source file's path, from the dataset's folder.")
    goal: str
    critical_facts: tuple[str, ...]
    expected_answer: Any


class CaseOutline(CaseIdentity):
    label_method: str
    goal: Digest
    facts: tuple[tuple[LineRange, ...], ...] = Field(
        description="The line ranges that hold each critical fact."
    )
    answer: Digest

    @property
    def digest(self) -> str:
        # Without defaults, so that an optional field that is added later changes no digest.
        return canonical_digest(self.model_dump(mode="json", exclude_defaults=True))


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
    sha256: str = Field(description="The hash of the text that was shown, markers included.")
    bytes: Count


class Material(Model):
    """The text behind an attempt, present only where the plan publishes its sources."""

    case: Case
    source: str


class Observed(Model):
    type: Literal["observed"] = "observed"
    spans: tuple[Span, ...] = Field(description="The selector's reply, in the arms that run it.")
    shown: Shown
    answer: Digest | None = Field(
        description="The seal of the agent's answer. Null if it gave no JSON."
    )
    selection_ms: Milliseconds
    preprocessing_ms: Milliseconds = Field(
        description="The time before the agent starts, selection included."
    )
    recovery_calls: Count
    trace: Digest = Field(
        description="The digest of the whole record in the run folder's private/trials."
    )
    material: Material | None = None
