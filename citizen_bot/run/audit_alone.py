"""The audit by itself, outside a run."""

import shutil
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path

from citizen_bot.bundle.audit import Audit, TaskAudit, faults
from citizen_bot.bundle.manifest import Manifests
from citizen_bot.core.errors import CheckFailedError, InputError
from citizen_bot.core.files import cache_dir
from citizen_bot.core.findings import errors
from citizen_bot.core.redaction import Redactor, secret_values
from citizen_bot.plan.document import read_plan, repository_root
from citizen_bot.plan.model import Reward
from citizen_bot.report.numbers import count
from citizen_bot.report.page import Headline, Page, Table, Text, names, present, say, status
from citizen_bot.run.journal import locked
from citizen_bot.run.rigs import open_rig, run_id
from citizen_bot.tasks.manifest import task_manifest
from citizen_bot.verifier.plan_review import review_plan

_COLUMNS = {
    "Reference passes": {"reference-fails"},
    "Start fails": {"start-passes"},
    "Answer out of reach": {"answer-reachable", "later-history"},
    "Check is offline": {"check-downloads"},
}


def audit_plan(path: Path, only: list[str], environ: Mapping[str, str]) -> tuple[Audit, Manifests]:
    document, root = read_plan(path), repository_root(path)
    if unfit := errors(review_plan(path, root, exploratory=True).findings):
        raise CheckFailedError(f"{document.path} cannot be audited yet.", unfit)
    tasks = task_manifest(document, root).names
    if unknown := sorted(set(only) - set(tasks)):
        raise InputError(
            f"{document.path} runs no task {unknown[0]!r}. Name one like {tasks[0]!r}."
        )
    # The same folder each time, so that the next audit removes what a killed one left.
    folder = cache_dir() / "audits" / run_id(path)
    folder.mkdir(parents=True, exist_ok=True)
    redactor = Redactor(secret_values(environ), [])
    with locked(folder), ExitStack() as stack:
        stack.callback(shutil.rmtree, folder)
        rig = stack.enter_context(open_rig(document, root, folder, set(only or tasks), redactor))
        return rig.audit(), rig.manifests


def page(audit: Audit, manifests: Manifests, reward: Reward) -> Page:
    findings = audit.findings(reward)
    size = f"{count(len(audit.tasks), 'task')} and {count(len(audit.builds), 'arm')}"
    headline = (
        Headline("bad", f"The audit of {size} found {count(len(findings), 'fault')}")
        if findings
        else Headline("good", f"The audit of {size} passed")
    )
    tasks = [[say("`{}`", name), *_marks(task, reward)] for name, task in audit.tasks.items()]
    arms = [
        [
            say("`{}`", name),
            names(arm.components) or "none",
            str(len(arm.files)),
            arm.digest[:19],
            _mark(len(set(audit.builds[name])) == 1),
        ]
        for name, arm in manifests.arms.items()
    ]
    of_arms = Table(("Arm", "Components", "Files", "Manifest", "Rebuilds alike"), arms, "llr")
    return Page(headline, present(Table(("Task", *_COLUMNS), tasks), of_arms))


def _marks(task: TaskAudit, reward: Reward) -> list[Text]:
    failed = {rule for rule, _, _ in faults(task, reward)}
    return [_mark(failed.isdisjoint(rules)) for rules in _COLUMNS.values()]


def _mark(met: bool) -> Text:
    return status("good", "yes") if met else status("bad", "no")
