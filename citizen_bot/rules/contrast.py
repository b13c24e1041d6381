"""From fitted statistics to intervals, effects, conditions and a verdict."""

import math
from collections.abc import Callable, Sequence
from typing import Literal, SupportsFloat

import numpy as np

from citizen_bot.rules.model import (
    Bootstrap,
    Condition,
    Contrast,
    Effects,
    Estimand,
    Figure,
    Interval,
    Standing,
    Verdict,
)
from citizen_bot.rules.trials import Trials
from citizen_bot.stats.numeric import TAIL, Bools, Floats
from citizen_bot.stats.paired import DRAWS, PairedFit, percentile_intervals, resample_counts
from citizen_bot.stats.unpaired import Estimate, complier_effect, mean_difference

BOOTSTRAP_TASKS = 2000  # Past this the two methods agree, and resampling only costs time.
UNKNOWN_COSTS = "Some costs are unknown, so only their bounds can be used."
NO_PASSES = "An arm passed nothing, so this is a pass-rate result only."
NOT_WITHOUT_ERRORS = "The rule is met as assigned, but not without the attempts that had an error."
_NO_TASKS = "The arms have no task in common."

_RULED_OUT = {
    "ratio": "The treatment costs more per pass.",
    "difference": "The treatment's pass rate is lower by more than the margin.",
    "long-ratio": "The treatment costs more per pass on long tasks.",
}
_UNMET = {
    "ratio": "The cost interval includes 1.",
    "difference": "A drop in pass rate as large as the margin is not ruled out.",
    "long-ratio": "The stop condition is not met: long tasks show no saving.",
}

_UNKNOWN_EFFECT_COSTS = "Some costs are unknown."


def finite(value: SupportsFloat) -> float | None:
    return float(value) if math.isfinite(value) else None


def ratio_interval(evidence: PairedFit, tail: float = TAIL) -> Interval:
    known = evidence.best_costs is None
    estimate = finite(np.exp(evidence.ratio.log)) if known else None
    low, high = finite(evidence.best_ratio.low(tail)), finite(evidence.ratio.high(tail))
    reason = _why_no_ratio(evidence) if None in (estimate, low, high) else None
    return Interval(estimate=estimate, low=low, high=high, reason=reason)


def difference_interval(evidence: PairedFit, tail: float = TAIL) -> Interval:
    if not evidence.tasks:
        return Interval(reason=_NO_TASKS)
    return Interval(
        estimate=float(evidence.differences.mean()),
        low=float(evidence.difference_floor.at(tail)),
        high=-float(evidence.loss_floor.at(tail)),
    )


def bootstrap(evidence: PairedFit, seed: int) -> Bootstrap:
    ratio = difference = Interval(reason=f"It is drawn for 2 to {BOOTSTRAP_TASKS:,} tasks.")
    if 2 <= evidence.tasks <= BOOTSTRAP_TASKS:
        counts = resample_counts(evidence.tasks, seed)
        ratios, differences = percentile_intervals(evidence.costs, evidence.passes, counts)
        mean = float(evidence.differences.mean())
        difference = Interval(estimate=mean, low=differences[0], high=differences[1])
        point = ratio_interval(evidence)
        if point.estimate is None:
            ratio = Interval(reason=point.reason)
        else:
            low, high = map(finite, ratios)
            reason = "Too many draws hold no pass." if high is None else None
            ratio = Interval(estimate=point.estimate, low=low, high=high, reason=reason)
    return Bootstrap(seed=seed, draws=DRAWS, ratio=ratio, difference=difference)


def contrast(
    evidence: PairedFit, control: str, treatment: str, standing: Standing, tail: float = TAIL
) -> Contrast:
    ratio, difference = ratio_interval(evidence, tail), difference_interval(evidence, tail)
    long = ratio_interval(evidence.long_tasks, tail) if evidence.long_tasks else None
    result = decide_contrast(control, treatment, ratio, difference, evidence.margin, long)
    return result.model_copy(
        update={"standing": standing, "tasks": evidence.tasks, "confidence": 1 - 2 * tail}
    )


def decide_contrast(
    control: str,
    treatment: str,
    ratio: Interval,
    difference: Interval,
    margin: float,
    long_ratio: Interval | None = None,
) -> Contrast:
    """The standard's decision rule, on intervals."""
    conditions = [
        condition("ratio", ratio, "<", 1),
        condition("difference", difference, ">", -margin),
    ]
    if long_ratio:
        conditions.append(condition("long-ratio", long_ratio, "<", 1))
    verdict = verdict_of(conditions)
    # From the interval's bound, rounded against the claim.
    saving = min(math.floor(100 - 100 * ratio.high), 99) if ratio.high is not None else None
    return Contrast(
        name=f"{treatment} vs {control}",
        control=control,
        treatment=treatment,
        standing="primary",
        tasks=0,
        confidence=1 - 2 * TAIL,
        ratio=ratio,
        difference=difference,
        conditions=tuple(conditions),
        verdict=verdict,
        saving_percent=saving if verdict == "supported" else None,
    )


def without_verdict(result: Contrast) -> Contrast:
    return result.model_copy(update={"verdict": None, "saving_percent": None})


def condition(
    figure: Figure, interval: Interval, relation: Literal["<", ">"], threshold: float
) -> Condition:
    """That the whole interval lies on one side of the threshold."""
    low = -math.inf if interval.low is None else interval.low
    high = math.inf if interval.high is None else interval.high
    below = relation == "<"
    return Condition(
        figure=figure,
        bound="high" if below else "low",
        value=interval.high if below else interval.low,
        relation=relation,
        threshold=threshold,
        met=high < threshold if below else low > threshold,
        ruled_out=low > threshold if below else high < threshold,
    )


def verdict_of(conditions: Sequence[Condition]) -> Verdict:
    if all(each.met for each in conditions):
        return "supported"
    return "not-supported" if any(each.ruled_out for each in conditions) else "inconclusive"


def explain(result: Contrast) -> str:
    """One sentence on why the verdict is what it is."""
    if result.without_errors and result.without_errors.decides == "verdict":
        return NOT_WITHOUT_ERRORS
    for each in result.conditions:
        if each.ruled_out:
            return _RULED_OUT[each.figure]
    if result.ratio.high is None and result.ratio.reason:
        return result.ratio.reason
    unmet = (_UNMET[each.figure] for each in result.conditions if not each.met)
    return next(unmet, "The treatment costs less per pass, with a pass rate within the margin.")


def effects(
    trials: Trials,
    estimator: Callable[[Floats], Estimate],
    estimand: Estimand = "intention-to-treat",
) -> Effects:
    def effect(values: Floats) -> Interval:
        return _interval(estimator(values), float(values.max()), estimand)

    unknown = Interval(estimand=estimand, reason=_UNKNOWN_EFFECT_COSTS)
    cost = unknown if trials.unknown.any() else effect(trials.cost_low)
    return Effects(pass_rate=effect(trials.passed), cost_usd=cost)


def complier_effects(trials: Trials, fired: Bools, treated: Bools) -> Effects:
    """From assignment, since the attempts in which a mechanism fires are not like the rest."""
    firings = fired.astype(float)
    uptake = mean_difference(firings, treated, trials.task) if len(fired) else None
    if uptake is None or not uptake.value > uptake.half_width:
        return no_effects("It did not clearly fire more often than in the control.", "complier")
    return effects(
        trials, lambda values: complier_effect(values, firings, treated, trials.task), "complier"
    )


def no_effects(reason: str, estimand: Estimand = "intention-to-treat") -> Effects:
    undefined = Interval(estimand=estimand, reason=reason)
    return Effects(pass_rate=undefined, cost_usd=undefined)


def _why_no_ratio(evidence: PairedFit) -> str:
    if not evidence.tasks:
        return _NO_TASKS
    if evidence.per_pass and not all(arm.any() for arm in evidence.passes):
        return NO_PASSES
    if evidence.best_costs is not None:
        return UNKNOWN_COSTS
    if not all(arm.any() for arm in evidence.costs):
        return "An arm cost nothing, so there is no ratio."
    return "Too few tasks carry an arm's passes or costs to give an interval."


def _interval(estimate: Estimate, scale: float, estimand: Estimand) -> Interval:
    """`scale` is the size of the values, against which a spread counts as none."""
    value, half = estimate.value, estimate.half_width
    if math.isnan(half) or estimate.error <= 1e-12 * scale:
        reason = "The rows are too few or too alike to give an interval."
        return Interval(estimate=value, estimand=estimand, reason=reason)
    return Interval(estimate=value, low=value - half, high=value + half, estimand=estimand)
