"""A plan's verdict and every figure beside it, from its rows."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from citizen_bot.bundle.row import Row
from citizen_bot.plan.model import Plan
from citizen_bot.rules import further, notes
from citizen_bot.rules.analysis import amended, describe, headed_by, withholding, without_verdicts
from citizen_bot.rules.campaign import Campaign, primary_pair
from citizen_bot.rules.contrast import bootstrap
from citizen_bot.rules.estimands import mechanism_effects
from citizen_bot.rules.guardrails import breaches, evaluate_guardrails, with_run_counts
from citizen_bot.rules.model import Analysis, Note, Replay
from citizen_bot.rules.pilot import estimate_assumptions
from citizen_bot.rules.sequential import replay
from citizen_bot.rules.threshold import judge_threshold
from citizen_bot.rules.trials import versus
from citizen_bot.rules.without_errors import error_notes
from citizen_bot.stats.arrays import TAIL
from citizen_bot.tasks.manifest import TaskManifest

_FUTILITY = "The run stopped early by its rule, as support had become unlikely."


class Judged(NamedTuple):
    """A model judge's outcomes. An attempt passes only if its check and the judge both say so."""

    passed: Mapping[int, bool]  # By position in the schedule.
    objection: str | None  # Why the judge does not count yet, if it does not.


def decide(
    plan: Plan, tasks: TaskManifest, rows: Sequence[Row], judged: Judged | None = None
) -> Analysis:
    """Any run gets its figures: partial, past a guardrail or empty. Only a sound one, a verdict."""
    campaign = Campaign(plan, tasks, _as_judged(rows, judged) if judged else rows)
    analysis = _compared(_described(campaign), campaign)
    if plan.rule == "pilot":
        analysis = _as_pilot(analysis, campaign)
    elif plan.rule == "threshold" and plan.threshold:
        analysis = judge_threshold(_figures_only(analysis), campaign, plan.threshold)
    objections = [
        *_departures(campaign, analysis.sequential),
        *breaches(analysis.guardrails),
        *notes.mismatch_notes(analysis.sample_ratio),
    ]
    if plan.rule == "pilot":
        return amended(analysis, notes=[*objections, *analysis.notes])
    analysis = amended(analysis, notes=[*error_notes(analysis), *analysis.notes])
    shortfalls = [*_judge_notes(plan, judged), *notes.size_notes(len(tasks.names), plan.trials)]
    if analysis.exploratory:
        return withholding(amended(analysis, notes=[*analysis.notes, *shortfalls]), objections)
    return withholding(analysis, [*objections, *shortfalls])


def _as_judged(rows: Sequence[Row], judged: Judged) -> list[Row]:
    return [
        row if judged.passed.get(row.position) else row.model_copy(update={"passed": False})
        for row in rows
    ]


def _described(campaign: Campaign) -> Analysis:
    plan, rows = campaign.plan, campaign.rows
    analysis = describe(campaign.trials, plan.margin)
    arms = {name: with_run_counts(campaign, name, arm) for name, arm in analysis.arms.items()}
    attempts = {name: arm.attempts for name, arm in arms.items()}
    return amended(
        analysis,
        rule=plan.rule,
        exploratory=any(row.exploratory for row in rows),
        arms=arms,
        notes=notes.unknown_costs(campaign.trials, lambda at: f"trial {rows[at].trial}"),
        guardrails=list(evaluate_guardrails(campaign, arms)),
        sample_ratio=notes.sample_ratio(attempts, dict.fromkeys(arms, 1)),
        sequential=replay(campaign),
    )


def _compared(analysis: Analysis, campaign: Campaign) -> Analysis:
    pair, replayed = primary_pair(campaign.plan), analysis.sequential
    if pair is None:
        return analysis
    # Intervals at the level of the last look taken hold wherever the run stopped.
    tail = (1 - replayed.looks[-1].confidence) / 2 if replayed and replayed.looks else TAIL
    evidence = campaign.evidence(versus(*pair))
    analysis = headed_by(analysis, further.compared(campaign, pair, "primary", tail))
    futile = replayed and replayed.stop == "futility" and analysis.verdict == "inconclusive"
    return amended(
        analysis,
        reason=_FUTILITY if futile else analysis.reason,
        notes=[*analysis.notes, *notes.pairing_notes(campaign.trials, pair)],
        bootstrap=bootstrap(evidence, campaign.plan.seeds.bootstrap),
        comparisons=[
            *further.named_tests(campaign, pair),
            *further.exploratory_contrasts(campaign, pair, tail),
        ],
        factorial=list(further.factor_effects(campaign, tail)),
        mechanisms=list(mechanism_effects(campaign, pair[0])),
    )


def _figures_only(analysis: Analysis) -> Analysis:
    """Under another rule, Cost-of-Pass is described and not tested."""
    return amended(without_verdicts(analysis, analysis.reason), conditions=(), without_errors=None)


def _as_pilot(analysis: Analysis, campaign: Campaign) -> Analysis:
    arms = primary_pair(campaign.plan) or (next(iter(campaign.plan.arms)), None)
    return amended(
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


def _judge_notes(plan: Plan, judged: Judged | None) -> list[Note]:
    if plan.judge is None:
        return []
    objection = judged.objection if judged else "The plan's judge has not judged the outputs."
    return [Note(kind="judge", message=objection)] if objection else []
