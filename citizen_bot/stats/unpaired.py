"""Estimates from rows that are clustered but need not be paired, by the delta method."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from citizen_bot.stats.numeric import TAIL, Bools, Floats, Ints
from citizen_bot.stats.paired import least_error


@dataclass(frozen=True)
class Estimate:
    value: float
    influence: Floats  # By cluster.
    clusters: int  # In the smallest group that it rests on.

    def __sub__(self, other: "Estimate") -> "Estimate":
        return self._with(other, self.value - other.value, self.influence - other.influence)

    def __truediv__(self, other: "Estimate") -> "Estimate":
        value = self.value / other.value
        return self._with(other, value, (self.influence - value * other.influence) / other.value)

    def _with(self, other: "Estimate", value: float, influence: Floats) -> "Estimate":
        return Estimate(value, influence, min(self.clusters, other.clusters))

    def log(self) -> "Estimate":
        return Estimate(math.log(self.value), self.influence / self.value, self.clusters)

    @property
    def error(self) -> float:
        """NaN with under two clusters."""
        if self.clusters < 2:
            return math.nan
        return math.sqrt(np.square(self.influence).sum() * self.clusters / (self.clusters - 1))

    @property
    def quantile(self) -> float:
        return float(special.stdtrit(self.clusters - 1, 1 - TAIL))

    @property
    def half_width(self) -> float:
        return self.quantile * self.error


def mean_difference(values: Floats, treated: Bools, cluster: Ints) -> Estimate:
    """Returns the treated rows' mean minus the others', with its error by cluster."""
    return _group_mean(values, treated, cluster) - _group_mean(values, ~treated, cluster)


def complier_effect(values: Floats, fired: Floats, treated: Bools, cluster: Ints) -> Estimate:
    """Returns Wald's instrumental-variable estimate, with assignment as the instrument."""
    return mean_difference(values, treated, cluster) / mean_difference(fired, treated, cluster)


def cuped(values: Floats, covariate: Floats) -> Floats:
    """Returns the values less what an earlier covariate predicts of them (Deng et al., 2013)."""
    centred = covariate - covariate.mean()
    return np.asarray(values - centred * (centred * values).sum() / np.square(centred).sum())


def ratio_bounds(cost: Floats, passed: Floats, treated: Bools, unit: Ints) -> Floats:
    """Returns the Cost-of-Pass ratio's estimate, low and high. They are NaN if it is undefined."""

    def log_cost_of_pass(arm: Bools) -> Estimate:
        return (_group_mean(cost, arm, unit) / _group_mean(passed, arm, unit)).log()

    sums = [column[arm].sum() for column in (cost, passed) for arm in (treated, ~treated)]
    if not all(0 < total < math.inf for total in sums):
        return np.full(3, np.nan)
    log = log_cost_of_pass(treated) - log_cost_of_pass(~treated)
    half = log.quantile * np.maximum(log.error, least_error(log.clusters))
    with np.errstate(over="ignore"):
        return np.asarray(np.exp(log.value + np.array([0, -half, half])))


def difference_bounds(passed: Floats, treated: Bools, unit: Ints) -> Floats:
    """Returns the pass-rate difference's estimate, low and high."""
    difference = mean_difference(passed, treated, unit)
    unseen = 1 - TAIL ** (1 / difference.clusters)  # Clopper-Pearson, if no unit differed.
    half = np.hypot(difference.half_width, unseen)
    return np.asarray(np.clip(difference.value + np.array([0, -half, half]), -1, 1))


def _group_mean(values: Floats, group: Bools, cluster: Ints) -> Estimate:
    """The mean over the rows in `group`, which has at least one."""
    inside, members = values[group], cluster[group]
    mean = float(inside.mean())
    influence = np.bincount(members, inside - mean, minlength=cluster.max() + 1) / len(inside)
    return Estimate(mean, influence, int(np.count_nonzero(np.bincount(members))))
