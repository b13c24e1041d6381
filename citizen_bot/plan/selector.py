"""The context selector that a qualification plan pins."""

from typing import Annotated, Literal, get_args

from pydantic import AfterValidator, Field

from citizen_bot.core.model import Digest, Model, Share, Text
from citizen_bot.plan.vendor import ModelSpec

ArmName = Literal["baseline", "local", "shadow", "select"]
ARMS: tuple[ArmName, ...] = get_args(ArmName)
SCORING_ARMS = ("shadow", "select")
MIN_GROUPS = 30  # Held-out groups in each source class.
MAX_PAGE_LINES = 10_000
MAX_PAGE_BYTES = 131_072
PAGE_LINES = 1000
PAGE_BYTES = 65_536


def _one_line_with_range(marker: str) -> str:
    if "{start}" not in marker or "{end}" not in marker or len(marker.splitlines()) != 1:
        raise ValueError("a marker is one line that holds {start} and {end}, and may hold {hash}")
    return marker.splitlines()[0]


Marker = Annotated[str, Field(max_length=200), AfterValidator(_one_line_with_range)]


class DropRule(Model):
    """Which scored spans are omitted, and what the model sees in their place."""

    threshold_score: float = Field(default=0.25, ge=0)  # Omitted at or below this score...
    threshold_confidence: Share = 0.9  # ...when the selector is at least this sure.
    marker: Marker = "[Omitted source lines {start}-{end}; recover from source {hash}]"


class Selector(DropRule):
    command: tuple[str, ...] = Field(min_length=1)
    model: ModelSpec | None = None  # None for a selector that calls no model.
    max_lines: int = Field(default=PAGE_LINES, ge=1, le=MAX_PAGE_LINES)
    # The page reaches the agent in one argument, and Linux takes 128 KiB in one.
    max_bytes: int = Field(default=PAGE_BYTES, ge=1, le=120_000)
    publish_sources: bool = False  # Put sources, labels and whole transcripts in the bundle.
    # Its path below $CITIZEN_BOT_DATASETS. `tasks.path` is then its outline, which holds no text.
    private_dataset: Text | None = None
    dataset_digest: Digest | None = None
    labels_digest: Digest | None = None
