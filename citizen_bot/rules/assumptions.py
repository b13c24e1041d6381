"""Estimating from a pilot's rows how tasks and trials vary, as a power analysis assumes it."""

import math

import numpy as np

from citizen_bot.plan.model import Assumptions
from citizen_bot.rules.model import PilotEstimates
from citizen_bot.rules.trials import Trials
from citizen_bot.stats.simulation import cost_spreads, pass_spreads


def estimate_assumptions(trials: Trials, control: str, treatment: str | None) -> PilotEstimates:
    """Returns the estimates, or why there are none.

    With no treatment, the spread of its effect stays at the default.
    """
    arms = [control] if treatment is None else [control, treatment]
    usable = trials.attempts(arms).min(0) >= 2
    rows = [trials.where(trials.in_arm(arm) & usable[trials.task]) for arm in arms]
    objections = {
        "It needs three tasks with two trials in each arm.": usable.sum() < 3,
        "Some costs are unknown.": any(arm.unknown.any() for arm in rows),
        "An arm passed nothing.": not all(arm.passed.any() for arm in rows),
        "An arm cost nothing.": not all(arm.cost_low.any() for arm in rows),
    }
    for reason, holds in objections.items():
        if holds:
            return PilotEstimates(assumptions=None, reason=reason)
    tasks = [np.unique(arm.task, return_inverse=True)[1] for arm in rows]
    cost = cost_spreads([arm.cost_low for arm in rows], [arm.passed for arm in rows], tasks)
    passing = pass_spreads([arm.passed for arm in rows], tasks)
    estimates = {
        "cost_usd": rows[0].cost_low.mean(),
        "task_cost_sd": cost.task,
        "effect_cost_sd": cost.effect,
        "trial_cost_sd": cost.trial,
        "pass_rate": passing.rate,
        "task_pass_sd": passing.task,
        "effect_pass_sd": passing.effect,
    }
    known = {name: float(value) for name, value in estimates.items() if not math.isnan(value)}
    return PilotEstimates(assumptions=Assumptions(**known))
