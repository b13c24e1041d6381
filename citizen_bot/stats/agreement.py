"""How well a judge agrees with people, and whether its errors lean one way."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from citizen_bot.stats.numeric import TAIL, Floats, Ints

_PADDING = 0.75  # Added to each cell. Of 0.5, 0.75 and 1, it has the best worst-case coverage.


class Confusion(NamedTuple):
    both_pass: int
    only_judge: int  # The judge passed it, and people did not.
    only_people: int
    both_fail: int


class Kappa(NamedTuple):
    estimate: float
    low: float
    high: float


class Bias(NamedTuple):
    gap: float
    p: float


def confusion(judge: Sequence[bool], people: Sequence[bool]) -> Confusion:
    """Returns how often each pair of the judge's and the people's labels occurs."""
    pairs = list(zip(judge, people, strict=True))
    return Confusion(*(pairs.count((j, p)) for j in (True, False) for p in (True, False)))


def kappa(counts: Confusion) -> Kappa | None:
    """Returns Cohen's κ with its 95% interval, or None if every label on both sides is the same.

    The standard error is that of Fleiss, Cohen and Everitt (1969). It vanishes at perfect
    agreement and undercovers near it, so the interval comes from a padded table.
    """
    if sum(counts) in (counts.both_pass, counts.both_fail):
        return None
    table = np.array(counts, dtype=float).reshape(2, 2)
    estimate, _ = _kappa_and_error(table)
    centre, error = _kappa_and_error(table + _PADDING)
    half = float(special.ndtri(1 - TAIL)) * error
    low, high = min(centre - half, estimate), max(centre + half, estimate)
    return Kappa(estimate, max(low, -1.0), min(high, 1.0))


def _kappa_and_error(table: Floats) -> tuple[float, float]:
    total, rows, columns = table.sum(), table.sum(axis=1), table.sum(axis=0)
    # One division of whole numbers, so that a κ exactly at the plan's floor reaches it.
    chance = rows @ columns
    estimate = (total * np.trace(table) - chance) / (total**2 - chance)
    influence = np.eye(2) - (1 - estimate) * np.add.outer(columns, rows) / total
    mean = np.average(influence, weights=table)
    spread = np.average((influence - mean) ** 2, weights=table)
    return float(estimate), math.sqrt(spread / total) / float(1 - chance / total**2)


def shift(changes: Sequence[int]) -> Bias:
    """Returns the mean of changes of -1, 0 or 1, with McNemar's exact two-sided sign test."""
    up, down = changes.count(1), changes.count(-1)
    tail = float(special.bdtr(min(up, down), up + down, 0.5)) if up + down else 1.0
    return Bias((up - down) / len(changes), min(1.0, 2 * tail))


def split(values: Sequence[int], inside: Sequence[bool]) -> Bias | None:
    """Returns how much higher values of -1, 0 or 1 are inside a group than outside it.

    The test is the exact two-sided permutation test. None if either side is empty.
    """
    total, size = len(values), sum(inside)
    if size in (0, total):
        return None
    ups, downs = values.count(1), values.count(-1)
    within = sum(value for value, member in zip(values, inside, strict=True) if member)
    up, down = np.arange(ups + 1)[:, None], np.arange(downs + 1)
    ways = _log_choose(ups, up) + _log_choose(downs, down)
    ways += _log_choose(total - ups - downs, size - up - down)
    expected = size * (ups - downs)  # Times `total`, to stay with whole numbers.
    as_far = np.abs(total * (up - down) - expected) >= abs(total * within - expected)
    p = float(np.exp(special.logsumexp(ways[as_far]) - special.logsumexp(ways)))
    return Bias(within / size - (ups - downs - within) / (total - size), min(1.0, p))


def _log_choose(n: int, k: Ints) -> Floats:
    """Minus infinity where `k` is out of range."""
    return np.asarray(special.gammaln(n + 1) - special.gammaln(k + 1) - special.gammaln(n - k + 1))
