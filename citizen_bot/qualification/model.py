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
    task_id: str = Field(description="The case's name.")
    group_id: str = Field(description="The group of related cases that it belongs to.")
    split: Literal["development", "held_out"] = Field(
        description="Whether it is for development, or held out for the decision."
    )
    source_class: str = Field(description="The kind of text that its source is.")
    source_sha256: str = Field(description="The SHA-256 of its source file.")


class Case(CaseIdentity):
    source: str = Field(description="The source file's path, from the dataset's folder.")
    goal: str = Field(description="The question that the model is asked.")
    critical_facts: tuple[str, ...] = Field(
        description="Passages of the source that the answer needs."
    )
    expected_answer: Any = Field(description="The right answer, as a JSON value.")


class CaseOutline(CaseIdentity):
    label_method: str = Field(description="How the dataset's labels were made.")
    goal: Digest = Field(description="The digest of the question.")
    facts: tuple[tuple[LineRange, ...], ...] = Field(
        description="The line ranges that hold each critical fact."
    )
    answer: Digest = Field(description="The digest of the right answer.")

    @property
    def digest(self) -> str:
        # Without defaults, so that an optional field that is added later changes no digest.
        return canonical_digest(self.model_dump(mode="json", exclude_defaults=True))


class Span(Model):
    """Lines of a page, as a selector judged them. A span with no score is kept."""

    start_line: int = Field(ge=1, strict=True, description="The span's first line, from 1.")
    end_line: int = Field(ge=1, strict=True, description="The span's last line.")
    protected: bool = Field(
        default=False, strict=True, description="Whether it must be kept, whatever its score."
    )
    score: float | None = Field(
        default=None,
        ge=0,
        strict=True,
        description="The selector's score. Only a low one lets the span be omitted.",
    )
    confidence: Share | None = Field(
        default=None, strict=True, description="How sure the selector is of that score."
    )


class EvidenceInput(Model):
    """Which page an arm started from. The four arms of a task must agree on it."""

    start_line: int = Field(description="The page's first line in the source, from 1.")
    end_line: int = Field(description="The page's last line in the source.")
    text_sha256: str = Field(description="The SHA-256 of the page's text.")
    max_lines: int = Field(description="The limit on lines under which the page was read.")
    max_bytes: int = Field(description="The limit on bytes under which the page was read.")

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

    page: EvidenceInput = Field(description="The page that the arm started from.")
    masked_lines: tuple[int, ...] = Field(description="The lines in which a credential was masked.")
    kept: tuple[LineRange, ...] = Field(description="The ranges of lines that were shown.")
    sha256: str = Field(description="The hash of the text that was shown, markers included.")
    bytes: Count = Field(description="The size of the text that was shown.")


class Material(Model):
    """The text behind an attempt, present only where the plan publishes its sources."""

    case: Case = Field(description="The case, with its question and its labels.")
    source: str = Field(description="The text of its source.")


class Observed(Model):
    type: Literal["observed"] = Field(default="observed", description="The kind of entry.")
    spans: tuple[Span, ...] = Field(description="The selector's reply, in the arms that run it.")
    shown: Shown = Field(description="The page, and the lines of it that the model saw.")
    answer: Digest | None = Field(
        description="The seal of the agent's answer. Null if it gave no JSON."
    )
    selection_ms: Milliseconds = Field(
        description="The time that the selector took, in milliseconds."
    )
    preprocessing_ms: Milliseconds = Field(
        description="The time before the agent starts, selection included."
    )
    recovery_calls: Count = Field(
        description="How many tool calls the model made to recover omitted lines."
    )
    trace: Digest = Field(
        description="The digest of the whole record in the run folder's private/trials."
    )
    material: Material | None = Field(
        default=None, description="The case and its source, if the plan publishes them."
    )
