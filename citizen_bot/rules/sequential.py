"""The looks of a sequential design. The runner takes them, and the verifier takes them again."""

from collections.abc import Sequence

import numpy as np

from citizen_bot.bundle.row import Row
from citizen_bot.plan.model import Plan, Sequential
from citizen_bot.plan.schedule import task_order
from citizen_bot.rules.campaign import Campaign, primary_pair
from citizen_bot.rules.contrast import difference_interval, ratio_interval
from citizen_bot.rules.model import Analysis, Look, Replay, StopReason
from citizen_bot.rules.trials import contrast_weights
from citizen_bot.stats.sequential import Action, Boundary, boundaries
from citizen_bot.tasks.manifest import TaskManifest

_REASONS: dict[int, StopReason] = {
    Action.SUPPORTED: "supported",
    Action.HARM: "harm",
    Action.FUTILITY: "futility",
}


def look(plan: Plan, tasks: TaskManifest, rows: Sequence[Row]) -> StopReason | None:
    """Why the run must stop now, if it must. Only looks whose tasks are all finished count."""
    replayed = replay(Campaign(plan, tasks, rows))
    return replayed.stop if replayed else None


def replay_faults(analysis: Analysis, stopped_by_rule: bool) -> list[str]:
    """How the run departed from its stopping rule. `stopped_by_rule` is the run's own word."""
    replayed, faults = analysis.sequential, []
    if stopped_by_rule and not (replayed and replayed.stop):
        faults.append("The run says that its stopping rule ended it, but no look stops it.")
    faults += [note.message for note in analysis.withheld if note.kind == "overrun"]
    return faults


def registered_boundaries(design: Sequential, tasks: int) -> list[Boundary]:
    """As in the schedule, the last look takes all the tasks."""
    looks = [*sorted({size for size in design.looks[:-1] if 0 < size < tasks}), tasks]
    return boundaries(looks, design.spending, design.futility, design.harm)


def replay(campaign: Campaign) -> Replay | None:
    plan, pair, names = campaign.plan, primary_pair(campaign.plan), campaign.trials.tasks
    if plan.sequential is None or pair is None or not names:
        return None
    place = {task: at for at, task in enumerate(task_order(plan, names))}
    rank = np.array([place[task] for task in names])
    planned = registered_boundaries(plan.sequential, len(names))
    looks, stop = [], None
    for boundary in planned:
        seen = rank < boundary.tasks
        if not campaign.finished[seen].all():
            break
        evidence = campaign.evidence(contrast_weights(*pair), seen)
        stop = None if seen.all() else _REASONS.get(int(boundary.action(evidence)))
        error_free = (
            campaign.error_free(contrast_weights(*pair), seen) if stop == "supported" else None
        )
        if error_free and not (
            error_free.evidence.tasks and error_free.evidence.supported(boundary.tail)
        ):
            stop = None
        looks.append(
            Look(
                tasks=boundary.tasks,
                confidence=1 - 2 * boundary.tail,
                ratio=ratio_interval(evidence, boundary.tail),
                difference=difference_interval(evidence, boundary.tail),
                stop=stop,
            )
        )
        if stop:
            break
    return Replay(
        looks=tuple(looks),
        planned_looks=len(planned),
        stop=stop,
        overrun=int(campaign.trials.cells.attempts[:, ~seen].sum()),
        attempts_saved=int((~seen).sum()) * plan.trials * len(plan.arms) if stop else 0,
    )
