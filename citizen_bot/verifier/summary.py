"""What was planned and what happened, for those who show a verification."""

import math
import shlex
from collections import Counter

from citizen_bot.bundle.index import bundle_name
from citizen_bot.bundle.labels import LABELS, SUFFIX
from citizen_bot.bundle.read import Bundle
from citizen_bot.core.prices import TOKEN_CLASSES
from citizen_bot.verifier.evidence import Evidence
from citizen_bot.verifier.model import Commands, LoggedDeviation, Merge, Run, TaskDate


def name_of(bundle: Bundle) -> str:
    """From what it holds, since anyone can rename its folder."""
    name = bundle_name(bundle.document.name, bundle.ticket)
    return name + SUFFIX if LABELS in bundle.files else name


def run_of(evidence: Evidence) -> Run:
    bundle, rows = evidence.bundle, evidence.rows
    document, registration = bundle.document, bundle.ticket.registration
    by_arm = {arm: [row for row in rows if row.arm == arm] for arm in bundle.plan.arms}
    return Run(
        plan=bundle.plan,
        plan_name=document.name,
        plan_path=document.path,
        title=document.title,
        question=document.sections.get("Question", ""),
        merge=Merge.model_validate(registration, from_attributes=True) if registration else None,
        commit=bundle.ticket.starts[-1].commit,
        starts=bundle.ticket.starts,
        stops=bundle.stops,
        planned=len(evidence.schedule),
        attempted=len(bundle.positions),
        partial=evidence.partial,
        first_trial_at=evidence.first_trial_at,
        last_trial_at=max((row.finished_at for row in rows), default=None),
        deviations=tuple(LoggedDeviation(date=d.date, text=d.text) for d in document.deviations),
        task_dates=task_dates(bundle),
        outcomes={arm: Counter(row.outcome for row in own) for arm, own in by_arm.items()},
        cost_by_class={
            arm: {name: math.fsum(row.cost_by_class[name] for row in own) for name in TOKEN_CLASSES}
            for arm, own in by_arm.items()
        },
        commands=_commands(bundle),
        environment=evidence.environment,
    )


def task_dates(bundle: Bundle) -> tuple[TaskDate, ...]:
    cutoff = bundle.plan.model.training_cutoff
    return tuple(
        TaskDate(
            task=task.name,
            date=task.date,
            after_cutoff=task.date > cutoff if task.date and cutoff else None,
        )
        for task in bundle.tasks.tasks
        if task.excluded is None
    )


def _commands(bundle: Bundle) -> Commands:
    # A plan has one registered run, so any other is exploratory.
    run = shlex.join(["citizen-bot", "run", bundle.document.path, "--exploratory"])
    commit = bundle.ticket.starts[-1].commit
    return Commands(
        rerun=f"git checkout {commit} && {run}" if commit else run,
        rederive=shlex.join(["citizen-bot", "verify", f"bundles/{name_of(bundle)}"]),
    )
