"""Prices for results made elsewhere: reading a table, and turning token totals into costs."""

import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pydantic import ConfigDict, Field

from citizen_bot.core.errors import InputError
from citizen_bot.core.files import MIB, read_text
from citizen_bot.core.model import Count, Model, Usd
from citizen_bot.core.prices import TOKEN_CLASSES, is_snapshot_of
from citizen_bot.importers.table import read_amounts, read_table
from citizen_bot.plan.document import read_plan
from citizen_bot.plan.validation import read_tree
from citizen_bot.plan.yaml_tree import Node, parse_yaml
from citizen_bot.stats.numeric import Floats

_ALIASES = {"model": ("model", "model_id", "id")} | {
    name: (name, f"{name}_mtok", f"{name}_per_mtok", f"{name}_usd") for name in TOKEN_CLASSES
}

Place = Callable[[int], str]

# The rates that each column may have been billed at. The first must be stated.
_RATES = {
    "input_or_write": ("input", "cache_write", "cache_write_1h"),
    "write_or_write_1h": ("cache_write", "cache_write_1h"),
}


class StatedRates(Model):
    """Dollars per million tokens. A cache rate may be left out if no row has such tokens."""

    input: Usd = Field(description="The rate for uncached prompt tokens.")
    output: Usd = Field(description="The rate for output tokens.")
    cache_read: Usd | None = Field(
        default=None, description="The rate for tokens read from the cache."
    )
    cache_write: Usd | None = Field(
        default=None, description="The rate for tokens cached for the default lifetime."
    )
    cache_write_1h: Usd | None = Field(
        default=None, description="The rate for tokens cached for the extended lifetime."
    )
    above: Count = Field(
        default=0, description="The prompt length, in tokens, above which these rates apply."
    )


class StatedPrice(StatedRates):
    """One model's rates, as a user gives them for results made elsewhere."""

    tiers: tuple[StatedRates, ...] = Field(default=(), description="Other rates for long prompts.")
    max_output_tokens: int | None = Field(
        default=None, description="The model's largest output, as a plan's table gives it."
    )
    max_prompt_tokens: int | None = Field(
        default=None, description="The model's largest prompt, as a plan's table gives it."
    )


Prices = dict[str, list[StatedRates]]  # By exact model ID: the base rates, then any tiers.


def price_tree(path: Path) -> Node:
    """Returns the `prices` of a plan, or a YAML or JSON file of them. Raises InputError if none."""
    if path.suffix.lower() == ".md":
        tree = read_plan(path).tree
        if "prices" not in tree.children:
            raise InputError(f"{path}: the plan has no prices. Run `citizen-bot plan pin`.")
    else:
        tree = parse_yaml(read_text(path, MIB), str(path))
    return tree.nearest(("prices",))


def read_prices(path: Path) -> Prices:
    """Returns each model's rates from a plan, YAML, JSON or CSV. Raises InputError if faulty."""
    if path.suffix.lower() not in (".md", ".yaml", ".yml", ".json"):
        return _from_table(path)
    tree = price_tree(path)
    if "models" not in tree.children:
        tree = Node(tree.line, 0, 0, 0, {"models": tree.plain}, {"models": tree})
    table, _, findings = read_tree(_File, tree, str(path))
    if findings:
        raise InputError(f"{path}: the prices cannot be used.", findings)
    return {model: [price, *price.tiers] for model, price in table.models.items()}


class Tokens(NamedTuple):
    """A column for each class, and no token in two of them. NaN is unknown."""

    input: Floats
    output: Floats
    cache_read: Floats
    cache_write: Floats
    cache_write_1h: Floats
    input_or_write: Floats  # Not read from the cache, and perhaps written to it.
    write_or_write_1h: Floats  # Written for a lifetime that was not recorded.


def cost_bounds(
    prices: Prices, models: Sequence[object], tokens: Tokens, place: Place
) -> tuple[Floats, Floats]:
    """Returns the least and the most that each row's tokens cost, or NaN for an unknown count."""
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


class _File(Model):
    model_config = ConfigDict(extra="ignore")

    models: dict[str, StatedPrice] = Field(min_length=1, description="Each model's price, by name.")


def _from_table(path: Path) -> Prices:
    optional = (*TOKEN_CLASSES[2:], "above")
    table = read_table(path, ("model", "input", "output"), optional, _ALIASES)
    models = [model.strip() for model in table.columns["model"]]
    numbers = {n: read_amounts(table, n, whole=n == "above") for n in table.columns if n != "model"}
    prices: Prices = {}
    for row, model in enumerate(models):
        given: dict[str, Any] = {n: v[row] for n, v in numbers.items() if not math.isnan(v[row])}
        if not (model and "input" in given and "output" in given):
            raise InputError(f"{table.place(row)}: give a model, with its input and output rates.")
        if any(known.above == given.get("above", 0) for known in prices.get(model, ())):
            raise InputError(f"{table.place(row)}: `{model}` is priced twice. Keep one row.")
        prices.setdefault(model, []).append(StatedRates(**given))
    for model, rates in prices.items():
        rates.sort(key=lambda tier: tier.above)
        if rates[0].above:
            raise InputError(f"{path}: `{model}` has only tiers. Add a row with `above` blank.")
    if not prices:
        raise InputError(f"{path}: there are no prices. Add a row for each model.")
    return prices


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
