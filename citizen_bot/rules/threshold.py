"""The rule `threshold`: one arm's rate or count against a registered bound."""

import numpy as np

from citizen_bot.bundle.row import Row
from citizen_bot.plan.model import Threshold
from citizen_bot.rules.analysis import with_fields
from citizen_bot.rules.campaign import Campaign
from citizen_bot.rules.contrast import NOT_WITHOUT_ERRORS, condition, verdict_of
from citizen_bot.rules.model import Analysis, Condition, Interval, ThresholdResult
from citizen_bot.rules.without_errors import threshold_without_errors
from citizen_bot.stats.numeric import Floats, Ints
from citizen_bot.stats.paired import bounded_interval

_OUTCOMES = {
    "supported": "is within",
    "not-supported": "misses",
    "inconclusive": "has an interval that includes",
}


def decide_threshold(analysis: Analysis, campaign: Campaign, bar: Threshold) -> Analysis:
    events = np.array([_counts(bar, row, campaign) for row in campaign.by_arm[bar.arm]], float)
    in_arm = campaign.trials.in_arm(bar.arm)
    task, errors = campaign.trials.task[in_arm], campaign.set_aside[in_arm]
    value, test = _tested(bar, events, task)
    verdict, second = verdict_of([test]), None
    what = bar.metric.replace("-", " ") if bar.is_rate else f"count of {bar.metric}"
    reason = f"The {what} of {bar.arm} {_OUTCOMES[verdict]} the bound of {test.threshold:g}."
    # A bound on the errors themselves has no meaning without them.
    if errors.any() and not bar.metric.startswith("error"):
        other_value, again = _tested(bar, events[~errors], task[~errors])
        second = threshold_without_errors(test, again, other_value, int(errors.sum()))
        if second.decides:
            verdict, reason = "inconclusive", NOT_WITHOUT_ERRORS
    return with_fields(
        analysis,
        verdict=verdict,
        reason=reason,
        without_errors=second,
        conditions=[test],
        threshold=ThresholdResult(
            registered=bar, events=int(events.sum()), attempts=len(events), value=value
        ),
    )


def _tested(bar: Threshold, events: Floats, task: Ints) -> tuple[Interval, Condition]:
    at_least = bar.at_least is not None
    bound = (bar.at_least if at_least else bar.at_most) or 0
    if bar.is_rate:
        value = _rate(events, task)
        return value, condition("threshold", value, ">" if at_least else "<", bound)
    value = Interval(estimate=events.sum(), reason="A count describes this run alone.")
    return value, _count_condition(float(events.sum()), at_least, bound)


def _counts(bar: Threshold, row: Row, campaign: Campaign) -> bool:
    if bar.metric.startswith("pass"):
        return row.passed
    if bar.metric.startswith("error"):
        return row.outcome in campaign.error_outcomes
    return bar.mechanism in row.fired


def _rate(events: Floats, task: Ints) -> Interval:
    """Clustered by task, as the pass-rate difference is."""
    if not len(events):
        return Interval(reason="The arm has no attempts.")
    attempts = np.bincount(task)
    rates = np.bincount(task, events)[attempts > 0] / attempts[attempts > 0]
    low, high = bounded_interval(rates, 0, 1)
    return Interval(estimate=float(rates.mean()), low=float(low), high=float(high))


def _count_condition(count: float, at_least: bool, bound: float) -> Condition:
    met = count >= bound if at_least else count <= bound
    return Condition(
        figure="threshold",
        bound="estimate",
        value=count,
        relation=">=" if at_least else "<=",
        threshold=bound,
        met=met,
        ruled_out=not met,
    )
