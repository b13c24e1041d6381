"""tasks.json: the task set that a plan pins, in a form that a bundle can carry."""

import datetime
from collections.abc import Iterable
from typing import Any

from pydantic import Field

from citizen_bot.core.hashing import canonical_digest
from citizen_bot.core.model import Digest, Model, Text
from citizen_bot.plan.document import PlanDocument
from citizen_bot.qualification.model import CaseOutline
from citizen_bot.tasks.task import CheckScope, Task


class TaskEntry(Model):
    """One task of the set."""

    name: Text = Field(description="The task's name.")
    digest: Digest = Field(description="The digest of all the task's files.")
    long: bool = Field(default=False, description="Whether the task counts as long.")
    date: datetime.date | None = Field(
        default=None, description="The date that the task's metadata gives it."
    )
    kind: str | None = Field(default=None, description="The kind of work that it asks for.")
    check_scope: CheckScope = Field(
        default="workspace", description="What the check sees of the agent's work."
    )
    scope_implied: bool = Field(
        default=False,
        description="The scope follows from Harbor's rules, not from the task's [metadata].",
    )
    agent_timeout_sec: float | None = Field(
        default=None, gt=0, description="The task's own time limit for the agent."
    )
    case: CaseOutline | None = Field(
        default=None, description="A qualification's case, without its text."
    )
    excluded: str | None = Field(
        default=None, description="The plan's reason for excluding the task."
    )


class TaskManifest(Model):
    """tasks.json: the task set that the plan pins."""

    digest: Digest = Field(description="The digest of the set, which the plan pins.")
    tasks: tuple[TaskEntry, ...] = Field(description="Every task of the set, excluded ones too.")

    @property
    def names(self) -> list[str]:
        """The tasks to run, in order."""
        return [task.name for task in self.tasks if task.excluded is None]


def manifest_digest(tasks: Iterable[TaskEntry]) -> str:
    """What a plan pins. The plan holds the exclusions itself, so they are left out.

    So are defaults, so that an optional field that is added later changes no digest.
    """
    return canonical_digest([_pinned(task) for task in tasks])


def _pinned(task: TaskEntry) -> dict[str, Any]:
    """Format 1 pins a scope only where a task declares "filesystem".

    The task's own digest covers task.toml, and so the scope and the time limit in any case.
    """
    unpinned = {"excluded", "check_scope", "scope_implied", "agent_timeout_sec"}
    fields = task.model_dump(mode="json", exclude=unpinned, exclude_defaults=True)
    if task.check_scope != "workspace" and not task.scope_implied:
        fields["check_scope"] = "filesystem"
    return fields


def manifest_of(document: PlanDocument, tasks: Iterable[TaskEntry]) -> TaskManifest:
    reasons = {exclusion.task: exclusion.reason for exclusion in document.plan.tasks.exclude}
    marked = tuple(task.model_copy(update={"excluded": reasons.get(task.name)}) for task in tasks)
    return TaskManifest(digest=manifest_digest(marked), tasks=marked)


def entry_of(task: Task) -> TaskEntry:
    return TaskEntry(
        name=task.name,
        digest=task.digest,
        long=task.long,
        date=task.date,
        kind=task.kind,
        check_scope=task.check_scope,
        scope_implied=task.check_scope != "workspace" and task.declared_scope != "filesystem",
        agent_timeout_sec=task.agent_timeout_sec,
    )
