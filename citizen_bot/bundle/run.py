"""What a run writes before its first trial. A bundle carries these files unchanged."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Literal

from pydantic import AwareDatetime, Field, JsonValue

from citizen_bot.core.model import Commit, Digest, Model, Usd

StopReason = Literal["complete", "rule", "budget", "paused", "interrupted", "failed"]


class Registration(Model):
    """GitHub's word on when the plan merged, and the git objects that tie it to the run."""

    repository: str = Field(
        pattern=r"^[\w-]+/\.*[\w-][\w.-]*$", description="The repository, as owner/name."
    )
    base_branch: str = Field(description="The branch that the plan was merged into.")
    pull_request: int = Field(description="The number of the plan's pull request.")
    url: str = Field(description="The address of that pull request.")
    merged_at: AwareDatetime = Field(description="When it merged, by GitHub's clock.")
    plan_commit: Commit = Field(
        description="The last commit that changed the plan above its deviation log."
    )
    answer: dict[str, JsonValue] = Field(
        description="GitHub's reply about the pull request, without its prose."
    )
    objects: dict[str, str] = Field(
        description="Raw git objects in base64, by ID, that lead from the run's commit to the plan."
    )


class WorkflowRun(Model):
    """The GitHub Actions run that made a start."""

    id: int = Field(description="GitHub's ID for the run.")
    attempt: int = Field(description="Which attempt of that run it was, from 1.")
    workflow: str = Field(description="The path of the workflow's file.")
    ref: str = Field(description="The git ref that it ran on.")
    started_at: AwareDatetime = Field(description="When it started, by GitHub's clock.")


class CampaignStart(Model):
    """One line of a plan's ledger: permission to spend."""

    number: int = Field(description="Its number among all starts of this plan, from 1.")
    kind: Literal["first", "resume", "exploratory"] = Field(
        description="Whether it begins the registered run, resumes it, or is exploratory."
    )
    at: AwareDatetime = Field(description="When it was recorded.")
    plan: Digest = Field(description="The digest of the plan above its deviation log.")
    commit: Commit | None = Field(
        description="The commit that was run. Null outside a git repository."
    )
    budgets_usd: tuple[Usd, ...] = Field(
        description="For each shard, the most that it may spend over all starts together."
    )
    shards: tuple[int, ...] = Field(
        default=(), description="The shards that this start launches. Empty means all."
    )
    forfeited_usd: Usd = Field(
        default=0,
        description="The budget of shards whose records were lost, over all starts together.",
    )
    lost_shards: tuple[int, ...] = Field(
        default=(),
        description="The shards that were just lost. This start may run their tasks again.",
    )
    begins_anew: bool = Field(
        default=False, description="Whether every earlier start ended before its first trial."
    )
    workflow_run: WorkflowRun | None = Field(
        default=None, description="The workflow run that made it. Null for a local run."
    )

    @property
    def launched(self) -> tuple[int, ...]:
        return self.shards or tuple(range(1, len(self.budgets_usd) + 1))


def registered_starts(starts: Sequence[CampaignStart]) -> list[CampaignStart]:
    """Returns the starts that make up a plan's one registered run."""
    first = max((index for index, start in enumerate(starts) if start.begins_anew), default=0)
    return [start for start in starts[first:] if start.kind != "exploratory"]


class RunAuthorization(Model):
    """run.json: what the gate hands to a shard."""

    format: Literal[1] = Field(default=1, description="The version of this file's format.")
    tool_version: str = Field(description="The release of citizen-bot that recorded the start.")
    plan_path: str = Field(description="The plan's path in the repository.")
    exploratory: bool = Field(description="Whether the run is exploratory, and so backs no claim.")
    registration: Registration | None = Field(
        description="The evidence that the plan was merged first. Null if there is none."
    )
    starts: tuple[CampaignStart, ...] = Field(
        description="Every start of this plan so far. The last is this one."
    )


class Stop(Model):
    """Why a shard last stopped."""

    shard: int = Field(description="The shard's number, from 1.")
    at: AwareDatetime = Field(description="When it stopped.")
    reason: StopReason = Field(description="Why it stopped.")
    detail: str = Field(default="", description="More about the reason, in words.")
    budget_usd: Usd | None = Field(
        default=None, description="The shard's budget, if that is what stopped it."
    )

    @property
    def finished(self) -> bool:
        return self.reason in ("complete", "rule")


def format_utc(time: datetime) -> str:
    """Returns the time in UTC, to the second, as reports show it."""
    return f"{time.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC"
