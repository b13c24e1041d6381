"""Item 12: "What we do not claim", written from the plan and the figures."""

import math
from collections.abc import Iterator

from citizen_bot.plan.model import Plan
from citizen_bot.rules.model import Analysis
from citizen_bot.tasks.manifest import TaskManifest


def non_claims(plan: Plan, tasks: TaskManifest, analysis: Analysis) -> list[str]:
    """Plain text. Each sentence completes "We do not claim:"."""
    return [
        *_standing(analysis),
        *_magnitudes(analysis),
        *_stop_condition(analysis),
        *_scope(plan, tasks, analysis),
        *_mechanisms(plan, analysis),
        *_other_comparisons(plan, analysis),
        *plan.not_claimed,
    ]


def _standing(analysis: Analysis) -> Iterator[str]:
    if analysis.exploratory:
        yield "Anything at all as evidence: this run is exploratory."
    if analysis.rule == "pilot":
        yield "Any effect: a pilot only estimates variances."
    elif analysis.verdict is None:
        yield f"Any verdict. {analysis.reason}"


def _magnitudes(analysis: Analysis) -> Iterator[str]:
    if analysis.saving_percent is None:
        against = f" by {analysis.treatment} against {analysis.control}"
        yield f"Any saving in cost{against if analysis.treatment else ''}."
    else:
        beyond = analysis.saving_percent + 1
        yield f"A saving of {beyond}% or more: the interval does not reach that far."
    low, second = analysis.difference.low, analysis.without_errors
    if low is not None and second and second.difference and second.difference.low is not None:
        low = min(low, second.difference.low)
    if low is not None and low <= 0:
        points = math.ceil(round(-100 * low, 6))
        yield f"An equal or better pass rate: a drop of up to {points} points is not ruled out."
    if analysis.threshold and not analysis.threshold.registered.is_rate:
        yield "That another run would give the same count."
    if analysis.sequential and analysis.sequential.stop:
        yield "The estimates as they stand: stopping early exaggerates them. The intervals hold."


def _stop_condition(analysis: Analysis) -> Iterator[str]:
    for condition in analysis.conditions:
        if condition.figure == "long-ratio" and condition.met:
            yield "Any size of saving on long tasks: the stop condition was met, and tests no size."
        elif condition.figure == "long-ratio":
            yield "A saving on long tasks, and so any saving: the stop condition was not met."


def _scope(plan: Plan, tasks: TaskManifest, analysis: Analysis) -> Iterator[str]:
    tried = {
        name for name, cells in analysis.tasks.rows() if any(c.attempts for c in cells.values())
    }
    run = [task for task in tasks.tasks if task.name in tried]
    kinds = ", ".join(sorted({task.kind for task in run if task.kind}))
    these = "the one that was" if len(run) == 1 else f"the {len(run)} that were"
    yield (
        f"Anything beyond the model {plan.model.id} at effort {plan.model.effort}, "
        f"the agent {plan.agent.name} {plan.agent.version}, "
        f"and tasks like {these} run{f' ({kinds})' if kinds else ''}."
    )
    if analysis.absent_share is not None:
        percent = math.ceil(round(100 * analysis.absent_share, 6))
        yield f"Anything about rare tasks: a kind making up {percent}% of the work may be absent."
    if not any(task.long for task in run):
        yield "Anything about long tasks: none was run."
    if excluded := [task.name for task in tasks.tasks if task.excluded is not None]:
        yield f"Anything about the excluded tasks: {', '.join(excluded)}."


def _mechanisms(plan: Plan, analysis: Analysis) -> Iterator[str]:
    for effect in analysis.mechanisms:
        credit = f"Credit for {effect.mechanism} in {effect.arm}"
        if not effect.fired:
            yield f"{credit}: it never fired."
        elif effect.complier.pass_rate.estimate is None:
            yield f"{credit}: it did not clearly fire more often than in the control."
    if any(effect.fired for effect in analysis.mechanisms):
        yield "That a mechanism which fired caused the effect: only whole arms were assigned."
    elif not plan.mechanisms:
        yield "Credit for any single mechanism: the plan tracks none."


def _other_comparisons(plan: Plan, analysis: Analysis) -> Iterator[str]:
    if not plan.arms_with("baseline"):
        yield "An improvement on an earlier release: there is no baseline arm."
    if loose := [each.name for each in analysis.comparisons if each.standing == "exploratory"]:
        yield f"Anything from the exploratory comparisons: {'; '.join(loose)}."
    if analysis.factorial:
        yield "Any effect of a factor that the plan does not name as a test."
