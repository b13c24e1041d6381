"""What every importer takes and gives."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from citizen_bot.core.errors import InputError
from citizen_bot.importers.price_table import Prices
from citizen_bot.stats.arrays import Floats

RemarkKind = Literal["errored", "incomplete", "imported"]


@dataclass(frozen=True)
class Options:
    columns: Mapping[str, str] = field(default_factory=dict)  # Our name for each, and the file's.
    extra: Sequence[str] = ()  # Further columns to keep as they are.
    covariate: str | None = None  # A further column of numbers.
    prices: Prices | None = None  # Costs then come from tokens.
    score: str | None = None  # Which reward or scorer counts, where there are several.
    pass_at: float = 1
    fail_errored: bool = False  # An attempt with both an error and a passing score fails.

    def __post_init__(self) -> None:
        if not 0 < self.pass_at <= 1:
            raise InputError(f"--pass-at is {self.pass_at:g}. Give a score above 0 and at most 1.")


class Remark(NamedTuple):
    """Something that the reader of the figures must be told about these items."""

    kind: RemarkKind
    message: str
    items: Sequence[str]


class Results(NamedTuple):
    columns: dict[str, Any]  # Equally long: task, arm, passed, cost_usd and any others.
    place: Callable[[int], str]
    remarks: list[Remark]


ERRORED = "These attempts ended in an error, and count as failures"
OWN_COST = "These attempts have no token counts, so they keep the cost that was reported"


def cost_columns(low: Floats, high: Floats) -> dict[str, Floats]:
    """A cost is known only where its bounds meet."""
    known = np.isclose(low, high, rtol=1e-12, atol=0)
    bounds = {} if known.all() else {"cost_low_usd": low, "cost_high_usd": high}
    return {"cost_usd": np.where(known, low, np.nan), **bounds}
