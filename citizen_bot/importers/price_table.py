"""Prices for results made elsewhere: from a plan, or from a YAML, JSON or CSV file."""

import math
from pathlib import Path
from typing import Any

from pydantic import ConfigDict, Field

from citizen_bot.core.errors import InputError
from citizen_bot.core.files import MIB, read_text
from citizen_bot.core.model import Count, Model, Usd
from citizen_bot.core.prices import TOKEN_CLASSES
from citizen_bot.importers.amounts import amounts
from citizen_bot.importers.table import read_table
from citizen_bot.plan.document import read_plan
from citizen_bot.plan.schema import read_tree
from citizen_bot.plan.yaml_tree import Node, parse_yaml

_ALIASES = {"model": ("model", "model_id", "id")} | {
    name: (name, f"{name}_mtok", f"{name}_per_mtok", f"{name}_usd") for name in TOKEN_CLASSES
}


class StatedRates(Model):
    """Dollars per million tokens. A cache rate may be left out if no row has such tokens."""

    input: Usd
    output: Usd
    cache_read: Usd | None = None
    cache_write: Usd | None = None
    cache_write_1h: Usd | None = None
    above: Count = 0  # These hold for a request whose prompt is longer.


class StatedPrice(StatedRates):
    tiers: tuple[StatedRates, ...] = ()
    max_output_tokens: int | None = None
    max_prompt_tokens: int | None = None


class _File(Model):
    model_config = ConfigDict(extra="ignore")

    models: dict[str, StatedPrice] = Field(min_length=1)


Prices = dict[str, list[StatedRates]]  # By exact model ID: the base rates, then any tiers.


def price_tree(path: Path) -> Node:
    """The `prices` of a plan, or a YAML or JSON file that holds the same."""
    if path.suffix.lower() == ".md":
        tree = read_plan(path).tree
        if "prices" not in tree.children:
            raise InputError(f"{path}: the plan has no prices. Run `citizen-bot plan pin`.")
    else:
        tree = parse_yaml(read_text(path, MIB), str(path))
    return tree.nearest(("prices",))


def read_prices(path: Path) -> Prices:
    if path.suffix.lower() not in (".md", ".yaml", ".yml", ".json"):
        return _from_table(path)
    tree = price_tree(path)
    if "models" not in tree.children:
        tree = Node(tree.line, 0, 0, 0, {"models": tree.plain}, {"models": tree})
    table, _, findings = read_tree(_File, tree, str(path))
    if findings:
        raise InputError(f"{path}: the prices cannot be used.", findings)
    return {model: [price, *price.tiers] for model, price in table.models.items()}


def _from_table(path: Path) -> Prices:
    optional = (*TOKEN_CLASSES[2:], "above")
    table = read_table(path, ("model", "input", "output"), optional, _ALIASES)
    models = [model.strip() for model in table.columns["model"]]
    numbers = {n: amounts(table, n, whole=n == "above") for n in table.columns if n != "model"}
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
