"""A plan's verdict and every figure beside it, from its rows."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from citizen_bot.bundle.row import Row
from citizen_bot.plan.model import Plan
from citizen_bot.rules import secondary_comparisons, trials
from citizen_bot.rules.analysis import (
    describe_arms,
    with_fields,
    with_primary_contrast,
    withhold_verdicts,
    without_verdicts,
)
from citizen_bot.rules.campaign import (
    Campaign,
    evaluate_guardrails,
    guardrail_breaches,
    primary_pair,
    with_run_counts,
)
from citizen_bot.rules.contrast import bootstrap
from citizen_bot.rules.model import Analysis, Note, Replay
from citizen_bot.rules.pilot import estimate_assumptions
from citizen_bot.rules.secondary_comparisons import mechanism_effects
from citizen_bot.rules.sequential import replay
from citizen_bot.rules.threshold import decide_threshold
from citizen_bot.rules.trials import contrast_weights
from citizen_bot.rules.without_errors import error_notes
from citizen_bot.stats.numeric import TAIL
from citizen_bot.tasks.manifest import TaskManifest

_FUTILITY = "The run stopped early by its rule, as support had become unlikely."


class JudgeOutcomes(NamedTuple):
    """A model judge's outcomes. An attempt passes only if its check and the judge both say so."""

    passed: Mapping[int, bool]  # By position in the schedule.
    objection: str | None  # Why the judge does not count yet, if it does not.


def decide(
    plan: Plan, tasks: TaskManifest, rows: Sequence[Row], judged: JudgeOutcomes | None = None
) -> Analysis:
    """Any run gets its figures: partial, past a guardrail or empty. Only a sound one, a verdict."""
    campaign = Campaign(plan, tasks, _as_judged(rows, judged) if judged else rows)
    analysis = _compared(_described(campaign), campaign)
    if plan.rule == "pilot":
        analysis = _as_pilot(analysis, campaign)
    elif plan.rule == "threshold" and plan.threshold:
        analysis = decide_threshold(_figures_only(analysis), campaign, plan.threshold)
    objections = [
        *_departures(campaign, analysis.sequential),
        *guardrail_breaches(analysis.guardrails),
        *trials.mismatch_notes(analysis.sample_ratio),
    ]
    if plan.rule == "pilot":
        return with_fields(analysis, notes=[*objections, *analysis.notes])
    analysis = with_fields(analysis, notes=[*error_notes(analysis), *analysis.notes])
    shortfalls = [*_judge_notes(plan, judged), *trials.size_notes(len(tasks.names), plan.trials)]
    if analysis.exploratory:
        return withhold_verdicts(
            with_fields(analysis, notes=[*analysis.notes, *shortfalls]), objections
        )
    return withhold_verdicts(analysis, [*objections, *shortfalls])


def _as_judged(rows: Sequence[Row], judged: JudgeOutcomes) -> list[Row]:
    return [
        row if judged.passed.get(row.position) else row.model_copy(update={"passed": False})
        for row in rows
    ]


def _described(campaign: Campaign) -> Analysis:
    plan, rows = campaign.plan, campaign.rows
    analysis = describe_arms(campaign.trials, plan.margin)
    arms = {name: with_run_counts(campaign, name, arm) for name, arm in analysis.arms.items()}
    attempts = {name: arm.attempts for name, arm in arms.items()}
    return with_fields(
        analysis,
        rule=plan.rule,
        exploratory=any(row.exploratory for row in rows),
        arms=arms,
        notes=trials.unknown_costs(campaign.trials, lambda at: f"trial {rows[at].trial}"),
        guardrails=list(evaluate_guardrails(campaign, arms)),
        sample_ratio=trials.sample_ratio(attempts, dict.fromkeys(arms, 1)),
        sequential=replay(campaign),
    )


def _compared(analysis: Analysis, campaign: Campaign) -> Analysis:
    pair, replayed = primary_pair(campaign.plan), analysis.sequential
    if pair is None:
        return analysis
    # Intervals at the level of the last look taken hold wherever the run stopped.
    tail = (1 - replayed.looks[-1].confidence) / 2 if replayed and replayed.looks else TAIL
    evidence = campaign.evidence(contrast_weights(*pair))
    analysis = with_primary_contrast(
        analysis, secondary_comparisons.compared(campaign, pair, "primary", tail)
    )
    futile = replayed and replayed.stop == "futility" and analysis.verdict == "inconclusive"
    return with_fields(
        analysis,
        reason=_FUTILITY if futile else analysis.reason,
        notes=[*analysis.notes, *trials.pairing_notes(campaign.trials, pair)],
        bootstrap=bootstrap(evidence, campaign.plan.seeds.bootstrap),
        comparisons=[
            *secondary_comparisons.named_tests(campaign, pair),
            *secondary_comparisons.exploratory_contrasts(campaign, pair, tail),
        ],
        factorial=list(secondary_comparisons.factor_effects(campaign, tail)),
        mechanisms=list(mechanism_effects(campaign, pair[0])),
    )


def _figures_only(analysis: Analysis) -> Analysis:
    """Under another rule, Cost-of-Pass is described and not tested."""
    return with_fields(
        without_verdicts(analysis, analysis.reason), conditions=(), without_errors=None
    )


def _as_pilot(analysis: Analysis, campaign: Campaign) -> Analysis:
    arms = primary_pair(campaign.plan) or (next(iter(campaign.plan.arms)), None)
    return with_fields(
        _figures_only(analysis),
        reason="A pilot estimates variances and claims nothing.",
        pilot=estimate_assumptions(campaign.trials, *arms),
    )


def _departures(campaign: Campaign, replayed: Replay | None) -> list[Note]:
    """Where the run ended, against where its plan says that it must."""
    plan, found = campaign.plan, []
    if replayed and replayed.overrun:
        place = "that stopped it" if replayed.stop else "whose tasks were not all finished"
        message = f"The run made {replayed.overrun:,} attempts after a look {place}."
        found.append(Note(kind="overrun", message=message, count=replayed.overrun))
    if not (replayed and replayed.stop) and not (campaign.rows and campaign.finished.all()):
        planned = len(campaign.trials.tasks) * len(plan.arms) * plan.trials
        message = (
            f"The run ended outside its stopping rule, with {len(campaign.rows):,} attempts "
            f"of the {planned:,} planned."
        )
        found.append(Note(kind="incomplete", message=message))
    return found


def _judge_notes(plan: Plan, judged: JudgeOutcomes | None) -> list[Note]:
    if plan.judge is None:
        return []
    objection = judged.objection if judged else "The plan's judge has not judged the outputs."
    return [Note(kind="judge", message=objection)] if objection else []
