"""Statistics that describe counts and clusters: Wilson's interval, the sample ratio and the ICC."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from citizen_bot.stats.numeric import TAIL, Floats, Ints


def wilson(passes: int, attempts: int) -> tuple[float, float]:
    """Returns the 95% score interval of a proportion."""
    z = float(special.ndtri(1 - TAIL))
    centre = passes + z**2 / 2
    half = z * math.sqrt(passes * (attempts - passes) / attempts + z**2 / 4)
    low, high = (centre - half) / (attempts + z**2), (centre + half) / (attempts + z**2)
    return (low if passes else 0.0), (high if passes < attempts else 1.0)


def sample_ratio_p(observed: Sequence[int], expected: Sequence[float]) -> float:
    """Returns the p-value of Pearson's chi-squared test. Both sets of counts have one total."""
    statistic = sum((seen - due) ** 2 / due for seen, due in zip(observed, expected, strict=True))
    return float(special.chdtrc(len(observed) - 1, statistic))


class VarianceComponents(NamedTuple):
    between: float  # Unbiased, so it can fall below zero.
    within: float
    trials: float  # A task's, or their weighted mean when tasks differ.

    @property
    def icc(self) -> float:
        return self.between / (self.between + self.within)

    @property
    def design_effect(self) -> float:
        return 1 + (self.trials - 1) * self.icc


def variance_components(values: Floats, task: Ints) -> VarianceComponents | None:
    """Returns the variance between and within tasks, or None without two tasks and a repeat."""
    counts = np.bincount(task)
    tasks, attempts = np.count_nonzero(counts), len(values)
    if tasks < 2 or attempts == tasks:
        return None
    means = np.bincount(task, values) / np.maximum(counts, 1)
    within = np.square(values - means[task]).sum() / (attempts - tasks)
    across = (counts * np.square(means - values.mean())).sum() / (tasks - 1)
    trials = (attempts - np.square(counts).sum() / attempts) / (tasks - 1)
    return VarianceComponents(float((across - within) / trials), float(within), float(trials))
