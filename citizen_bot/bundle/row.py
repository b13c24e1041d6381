"""One attempt, as a line of rows.jsonl."""

from typing import Literal

from pydantic import AwareDatetime, Field

from citizen_bot.bundle.record import Ending
from citizen_bot.core.model import Count, Digest, Model, Usd
from citizen_bot.core.prices import Usage

Outcome = Ending | Literal["check-error", "contaminated", "download-missed"]

# Failures that may be the harness's or the provider's, not the arm's. They count as failures all
# the same, and the plan's error ceiling withholds the verdict when there are too many. The rest
# (timeout, trial-cap, output-limit, disk-limit) are limits that every arm has alike.
ERRORS: frozenset[Outcome] = frozenset(
    {
        "crash",
        "api-error",
        "campaign-cap",
        "interrupted",
        "not-launched",
        "wrong-setup",
        "check-error",
        "contaminated",
        "download-missed",
    }
)
FORMAT_1_ERRORS = ERRORS - {"contaminated", "download-missed"}


class Row(Model):
    task: str
    arm: str
    trial: int
    passed: bool
    cost_usd: Usd | None  # None when some usage never arrived; the bounds then differ.
    cost_low_usd: Usd
    cost_high_usd: Usd
    cost_by_class: dict[str, Usd] = Field(default_factory=dict)  # Of the lower bound.
    started_at: AwareDatetime
    finished_at: AwareDatetime
    position: int
    exploratory: bool
    outcome: Outcome
    detail: str
    launches: Count
    agent_seconds: float | None
    model: str
    effort: str
    served_models: tuple[str, ...]
    fallback: bool
    requests: Count
    tokens: Usage
    first_request_cache_read: Count | None
    agent_cost_usd: float | None  # The agent's own figure, for comparison.
    agent_version: str | None
    image: Digest | None  # These two are None only if nothing was launched.
    manifest: Digest | None
    schedule_seed: int
    fired: tuple[str, ...]  # The plan's mechanisms that the transcript shows.
    format: Literal[1, 2] = Field(
        default=1,
        exclude_if=lambda value: value == 1,
        description="That of its record. A format 1 row leaves it out.",
    )
