"""What a run writes before its first trial. A bundle carries these files unchanged."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Literal

from pydantic import AwareDatetime, Field, JsonValue

from citizen_bot.core.model import Commit, Digest, Model, Usd

StopReason = Literal["complete", "rule", "budget", "paused", "interrupted", "failed"]


class Registration(Model):
    """GitHub's word on when the plan merged, and the git objects that tie it to the run."""

    repository: str = Field(pattern=r"^[\w-]+/\.*[\w-][\w.-]*$")  # owner/name
    base_branch: str
    pull_request: int
    url: str
    merged_at: AwareDatetime
    plan_commit: Commit  # The last commit that changed the plan's frozen part.
    answer: dict[str, JsonValue]  # GitHub's reply about the pull request, less its prose.
    objects: dict[str, str]  # Raw git objects by ID, in base64.


class WorkflowRun(Model):
    id: int
    attempt: int
    workflow: str
    ref: str
    started_at: AwareDatetime  # By GitHub's clock.


class CampaignStart(Model):
    """One line of a plan's ledger: permission to spend."""

    number: int  # From 1, over every start of this plan.
    kind: Literal["first", "resume", "exploratory"]
    at: AwareDatetime
    plan: Digest  # Of its frozen part.
    commit: Commit | None  # None outside a git repository.
    budgets_usd: tuple[Usd, ...]  # One slice a shard: the most it may have spent, all starts told.
    shards: tuple[int, ...] = ()  # Those that this start launches, if not all.
    forfeited_usd: Usd = 0  # The slices of shards whose records were lost, all starts told.
    lost_shards: tuple[int, ...] = ()  # Those just lost. This start may run their tasks again.
    begins_anew: bool = False  # Every earlier start ended before its first trial.
    workflow_run: WorkflowRun | None = None  # None for a local run.

    @property
    def launched(self) -> tuple[int, ...]:
        return self.shards or tuple(range(1, len(self.budgets_usd) + 1))


def registered_starts(starts: Sequence[CampaignStart]) -> list[CampaignStart]:
    """The starts that make up a plan's one run."""
    first = max((index for index, start in enumerate(starts) if start.begins_anew), default=0)
    return [start for start in starts[first:] if start.kind != "exploratory"]


class RunAuthorization(Model):
    """run.json: what the gate hands to a shard."""

    format: Literal[1] = 1
    tool_version: str
    plan_path: str  # In the repository.
    exploratory: bool
    registration: Registration | None
    starts: tuple[CampaignStart, ...]  # Every start of this plan so far; the last is this one.


class Stop(Model):
    """Why a shard last stopped."""

    shard: int
    at: AwareDatetime
    reason: StopReason
    detail: str = ""
    budget_usd: Usd | None = None  # The shard's slice, if that is what stopped it.

    @property
    def finished(self) -> bool:
        return self.reason in ("complete", "rule")


def format_utc(time: datetime) -> str:
    return f"{time.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC"
