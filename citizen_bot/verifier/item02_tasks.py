"""Item 2: a frozen task set, with a reference solution for each task."""

from collections import Counter
from collections.abc import Iterator

from citizen_bot.bundle.index import AUDIT, TASKS
from citizen_bot.bundle.record import Check, Launch
from citizen_bot.tasks.manifest import manifest_of
from citizen_bot.verifier.checks import Checks, Note, broken, caution, missed
from citizen_bot.verifier.evidence import Evidence, Trial

CHECKS = Checks()


@CHECKS.add("task-manifest", "recomputed", "The task manifest is the one that the plan pins.")
def _manifest(evidence: Evidence) -> Iterator[Note]:
    stored, pinned = evidence.bundle.tasks, evidence.plan.tasks.digest
    derived = manifest_of(evidence.bundle.document, stored.tasks)
    if pinned is None:
        yield missed("The plan pins no task set", TASKS, "Run `citizen-bot plan pin` next time.")
    elif {stored.digest, derived.digest} != {pinned}:
        yield broken(f"The task manifest is not the one that the plan pins, {pinned}", TASKS)
    for name, times in Counter(task.name for task in stored.tasks).items():
        if times > 1:
            yield broken(f"Task {name} is listed {times} times", TASKS)
    for task, planned in zip(stored.tasks, derived.tasks, strict=True):
        if task.excluded != planned.excluded:
            yield broken(f"The exclusion of task {task.name} is not the plan's", TASKS)


@CHECKS.add_for_each_trial(
    "task-unchanged", "recomputed", "Each trial ran its task's pinned files, with its pinned check."
)
def _unchanged(trial: Trial) -> Iterator[Note]:
    if (task := trial.bundle.task_entries.get(trial.row.task)) is None:
        return
    if any(launch.task_digest != task.digest for launch in trial.record.all(Launch)):
        yield broken(f"It ran other files than the manifest pins for {task.name}", trial.file)
    if (check := trial.record.last(Check)) and check.scope != task.check_scope:
        message = f"Its check saw the {check.scope}, and the task says the {task.check_scope}"
        yield broken(message, trial.file)


@CHECKS.add("task-audited", "recomputed", "Every task that ran was audited as it ran.")
def _audited(evidence: Evidence) -> Iterator[Note]:
    bundle = evidence.bundle
    for name in sorted({row.task for row in evidence.rows} & bundle.task_entries.keys()):
        audit, task = bundle.audit.tasks.get(name), bundle.task_entries[name]
        if audit is None:
            yield broken(f"Task {name} has trials and no audit", AUDIT)
        elif audit.digest != task.digest:
            yield broken(f"The audit of task {name} is of other files than it ran", AUDIT)
        elif audit.image not in bundle.images_of(name):
            yield broken(f"The audit of task {name} is of another image than it ran in", AUDIT)
    if wide := sum(task.check_scope == "filesystem" for task in bundle.task_entries.values()):
        yield caution(f"Checks see the agent's whole file system in {wide} of the tasks.")


def audit_notes(evidence: Evidence, *rules: str) -> Iterator[Note]:
    for finding in evidence.audit_findings:
        if finding.rule in rules:
            yield missed(finding.message, AUDIT, finding.fix)


@CHECKS.add(
    "task-validity",
    "recomputed",
    "Each reference solution passes its check, with the tools and access that the arms have.",
)
def _solvable(evidence: Evidence) -> Iterator[Note]:
    yield from audit_notes(evidence, "reference-fails", "check-downloads")


@CHECKS.add("outcome-validity", "recomputed", "Each check fails on the untouched start.")
def _not_free(evidence: Evidence) -> Iterator[Note]:
    yield from audit_notes(evidence, "start-passes")
