"""Costs from the token totals of whole attempts.

Totals say less than single requests do: not which requests were long enough for a dearer tier and,
from some tools, not which tokens were written to the cache. A cost is then a pair of bounds.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from citizen_bot.core.errors import InputError
from citizen_bot.core.prices import is_snapshot_of
from citizen_bot.importers.price_table import Prices, StatedRates
from citizen_bot.stats.arrays import Floats

Place = Callable[[int], str]


class Tokens(NamedTuple):
    """A column for each class, and no token in two of them. NaN is unknown."""

    input: Floats
    output: Floats
    cache_read: Floats
    cache_write: Floats
    cache_write_1h: Floats
    input_or_write: Floats  # Not read from the cache, and perhaps written to it.
    write_or_write_1h: Floats  # Written for a lifetime that was not recorded.


# The rates that each column may have been billed at. The first must be stated.
_RATES = {
    "input_or_write": ("input", "cache_write", "cache_write_1h"),
    "write_or_write_1h": ("cache_write", "cache_write_1h"),
}


def cost_bounds(
    prices: Prices, models: Sequence[object], tokens: Tokens, place: Place
) -> tuple[Floats, Floats]:
    """NaN where a count is unknown."""
    counts = np.column_stack(tokens)
    known = ~np.isnan(counts).any(axis=1)
    index: dict[str, int] = {}
    codes = np.array([index.setdefault(str(model or ""), len(index)) for model in models], int)
    low, high = np.full((2, len(counts)), np.nan)
    for model, code in index.items():
        if len(rows := np.flatnonzero(known & (codes == code))):
            tiers = _price_of(model.strip(), prices, place(int(rows[0])))
            low[rows], high[rows] = _bounds(tiers, counts[rows], model, place(int(rows[0])))
    return low, high


def _price_of(model: str, prices: Prices, place: str) -> list[StatedRates]:
    if not model and len(prices) == 1:
        return next(iter(prices.values()))
    for name in (model, model.rpartition("/")[2]):  # Some tools put the provider first.
        if listed := prices.get(name):
            return listed
        if snapshot := next((p for known, p in prices.items() if is_snapshot_of(name, known)), []):
            return snapshot
    if not model:
        raise InputError(f"{place}: no model is named. Add a `model` column, or price one model.")
    raise InputError(f"{place}: `{model}` has no price. Add it to the price table.")


def _bounds(
    tiers: list[StatedRates], counts: Floats, model: str, place: str
) -> tuple[Floats, Floats]:
    prompt = counts.sum(axis=1) - counts[:, Tokens._fields.index("output")]
    low, high = np.full(len(counts), np.inf), np.zeros(len(counts))
    for tier in tiers:
        reached = (prompt > tier.above) | (tier is tiers[0])
        cheapest, dearest = [], []
        for name, used in zip(Tokens._fields, counts[reached].any(axis=0), strict=True):
            classes = _RATES.get(name, (name,))
            rates = [getattr(tier, token_class) for token_class in classes]
            if used and rates[0] is None:
                raise InputError(
                    f"{place}: `{model or 'the model'}` has {classes[0]} tokens and no rate for "
                    f"them. Add `{classes[0]}` to the price table."
                )
            stated = [rate for rate in rates if rate is not None] or [0]
            cheapest.append(min(stated))
            dearest.append(max(stated))
        low = np.where(reached, np.minimum(low, counts @ cheapest), low)
        high = np.where(reached, np.maximum(high, counts @ dearest), high)
    return low / 1e6, high / 1e6
