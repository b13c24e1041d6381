"""tasks.json: the task set that a plan pins, in a form that a bundle can carry."""

import datetime
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from citizen_bot.core.hashing import canonical_digest
from citizen_bot.core.model import Digest, Model, Text
from citizen_bot.plan.case_outline import CaseOutline
from citizen_bot.plan.dataset_place import outlines
from citizen_bot.plan.document import PlanDocument
from citizen_bot.tasks.task import Task, read_tasks


class TaskEntry(Model):
    name: Text
    digest: Digest  # Of all its files.
    long: bool = False
    date: datetime.date | None = None
    kind: str | None = None
    check_scope: Literal["workspace", "filesystem"] = "workspace"
    case: CaseOutline | None = None  # For a qualification.
    excluded: str | None = None  # The plan's reason.


class TaskManifest(Model):
    digest: Digest
    tasks: tuple[TaskEntry, ...]

    @property
    def names(self) -> list[str]:
        """The tasks to run, in order."""
        return [task.name for task in self.tasks if task.excluded is None]


def manifest_digest(tasks: Iterable[TaskEntry]) -> str:
    """What a plan pins. The plan holds the exclusions itself, so they are left out.

    So are defaults, so that an optional field that is added later changes no digest.
    """
    return canonical_digest(
        [
            task.model_dump(mode="json", exclude={"excluded"}, exclude_defaults=True)
            for task in tasks
        ]
    )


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
    )


def task_manifest(document: PlanDocument, root: Path) -> TaskManifest:
    """The tasks as they are on disk. Compare its digest with the plan's."""
    if document.plan.rule == "qualification":
        cases = (
            TaskEntry(name=case.task_id, digest=case.digest, kind=case.source_class, case=case)
            for case in outlines(document.plan, root)
        )
        return manifest_of(document, cases)
    return manifest_of(document, map(entry_of, read_tasks(document, root)))
