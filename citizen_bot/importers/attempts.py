"""What Harbor's and Inspect's results have in common: attempts with a score, an error, or both."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import compress
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np
from pydantic import BaseModel, ValidationError

from citizen_bot.core.errors import InputError
from citizen_bot.importers.model import ERRORED, OWN_COST, Options, Remark, Results, cost_columns
from citizen_bot.importers.pricing import Tokens, cost_bounds
from citizen_bot.stats.arrays import Floats

M = TypeVar("M", bound=BaseModel)
_REMARKS = {
    "unscored": Remark("errored", "These attempts have no usable score, and count as failures", ()),
    "errored": Remark("errored", ERRORED, ()),
    "late": Remark(
        "errored",
        "These attempts ended in an error and still scored a pass, which counts "
        "(--fail-errored fails them)",
        (),
    ),
    "partial": Remark(
        "imported", "These attempts have partial credit, and fail (see --pass-at)", ()
    ),
}


class Setup(NamedTuple):
    """What makes an arm."""

    name: str  # The agent and model, which two different set-ups may share.
    settings: str  # Equal for equal set-ups.


class Attempt(NamedTuple):
    place: str
    origin: str  # The job or log, as a short name.
    setup: Setup
    task: str
    trial: str
    scores: Mapping[str, object]
    error: str | None
    cost_usd: float | None
    usage: Sequence[tuple[str, Mapping[str, float]]]  # A model, and its counts by `Tokens` field.


def parse(model: type[M], data: bytes, name: Path | str, what: str) -> M:
    """Other tools write NaN, so this is not our own strict JSON."""
    try:
        return model.model_validate_json(data.removeprefix(b"\xef\xbb\xbf"))
    except ValidationError as error:
        fault = error.errors()[0]
        where = "".join(f"{key}: " for key in fault["loc"])
        raise InputError(
            f"{name}: not {what} ({where}{fault['msg']}). Give the file as the tool wrote it."
        ) from error


def as_results(attempts: Sequence[Attempt], options: Options) -> Results:
    score = _score_name(attempts, options.score)
    arms = _arm_names(attempts)
    flagged: dict[str, list[str]] = {key: [] for key in _REMARKS}
    passed = []
    for attempt in attempts:
        outcome, remark = _outcome(attempt, score, options)
        passed.append(outcome)
        if remark:
            flagged[remark].append(attempt.place + (f" ({attempt.error})" if attempt.error else ""))
    low, high, unpriced = _costs(attempts, options)
    columns = {
        "task": [attempt.task for attempt in attempts],
        "arm": [arms[attempt.setup] for attempt in attempts],
        "trial": [attempt.trial for attempt in attempts],
        "passed": passed,
        **cost_columns(low, high),
    }
    remarks = [_REMARKS[key]._replace(items=items) for key, items in flagged.items()]
    remarks.append(Remark("imported", OWN_COST, unpriced))
    return Results(columns, lambda row: attempts[row].place, remarks)


def _score_name(attempts: Sequence[Attempt], chosen: str | None) -> str:
    names = sorted({name for attempt in attempts for name in attempt.scores})
    if chosen is None and len(names) <= 1:
        return "".join(names)
    if (chosen or "reward") not in names:
        raise InputError(f"The scores are {', '.join(names) or 'none'}. Choose one with --score.")
    return chosen or "reward"


def _outcome(attempt: Attempt, name: str, options: Options) -> tuple[bool, str | None]:
    """Whether it passed, and which remark names it."""
    score = attempt.scores.get(name)
    if score is None or (isinstance(score, float) and math.isnan(score)):
        return False, "errored" if attempt.error else "unscored"
    if not isinstance(score, int | float) or not 0 <= score <= 1:
        raise InputError(
            f"{attempt.place}: the score `{name}` is {score!r:.60}, not from 0 to 1. "
            "Score it again, or choose another with --score."
        )
    if attempt.error:
        counts = score >= options.pass_at and not options.fail_errored
        return counts, "late" if counts else "errored"
    return score >= options.pass_at, "partial" if 0 < score < options.pass_at else None


def _arm_names(attempts: Sequence[Attempt]) -> dict[Setup, str]:
    """Set-ups that differ are never pooled. Those with one name are told apart by their origin."""
    origins: dict[str, dict[Setup, str]] = defaultdict(dict)
    for attempt in attempts:
        origins[attempt.setup.name].setdefault(attempt.setup, attempt.origin)
    names = {}
    for name, setups in origins.items():
        distinct = len(set(setups.values())) == len(setups)
        for number, setup in enumerate(sorted(setups), 1):
            suffix = f"@{setups[setup]}" if distinct else f"#{number}"
            names[setup] = name + suffix * (len(setups) > 1)
    return names


def _costs(attempts: Sequence[Attempt], options: Options) -> tuple[Floats, Floats, list[str]]:
    reported = np.array([attempt.cost_usd for attempt in attempts], float)
    if not options.prices:
        return reported, reported, []
    uses = [(row, *use) for row, attempt in enumerate(attempts) for use in attempt.usage]
    rows = np.array([row for row, _, _ in uses], int)
    tokens = Tokens(*(np.array([c.get(f, 0) for _, _, c in uses], float) for f in Tokens._fields))
    models = [model for _, model, _ in uses]
    bounds = cost_bounds(options.prices, models, tokens, lambda use: attempts[rows[use]].place)
    low, high = (np.bincount(rows, bound, len(attempts)) for bound in bounds)
    kept = np.isnan(low) | (np.bincount(rows, minlength=len(attempts)) == 0)
    unpriced = [attempt.place for attempt in compress(attempts, kept & ~np.isnan(reported))]
    return np.where(kept, reported, low), np.where(kept, reported, high), unpriced
