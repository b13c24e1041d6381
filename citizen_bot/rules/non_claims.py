"""Item 12: "What we do not claim", written from the plan and the figures."""

import math
from collections.abc import Iterator

from citizen_bot.plan.model import Plan
from citizen_bot.rules.model import Analysis
from citizen_bot.rules.registry import rule_named
from citizen_bot.tasks.manifest import TaskManifest

_EXPLORATORY = "Anything at all as evidence: this run is exploratory."


def non_claims(plan: Plan, tasks: TaskManifest, analysis: Analysis) -> list[str]:
    """Returns sentences of plain text, each of which completes "We do not claim:"."""
    return [
        *([_EXPLORATORY] if analysis.exploratory else []),
        *rule_named(plan.rule).non_claims(analysis),
        *_scope(plan, tasks, analysis),
        *_mechanisms(plan, analysis),
        *_other_comparisons(plan, analysis),
        *plan.not_claimed,
    ]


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
