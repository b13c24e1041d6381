"""Attempts as arrays, their sums by arm and task, and notes on what is irregular in them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from citizen_bot.core.errors import InputError
from citizen_bot.rules.model import Note, NoteKind, SampleRatio
from citizen_bot.stats.descriptive import sample_ratio_p
from citizen_bot.stats.numeric import Bools, Floats, Ints
from citizen_bot.stats.paired import PairedFit

if TYPE_CHECKING:  # So that `analyze` loads nothing of plans and records.
    from citizen_bot.bundle.row import Row

MISMATCH_P = 0.001  # Item 11.
_LISTED, _QUOTED = 100, 5


class Cells(NamedTuple):
    """Sums, each by arm and task."""

    attempts: Floats
    passes: Floats
    cost_low: Floats
    cost_high: Floats
    unknown: Floats  # Attempts whose cost is known only within bounds.


@dataclass(frozen=True)
class Trials:
    arms: Sequence[str]
    tasks: Sequence[str]
    arm: Ints  # By attempt from here on. These two index the names above.
    task: Ints
    passed: Floats
    cost_low: Floats
    cost_high: Floats  # Infinite when nothing bounds it.

    @classmethod
    def from_rows(
        cls, rows: Sequence["Row"], arms: Sequence[str], tasks: Sequence[str]
    ) -> "Trials":
        return cls(
            arms,
            tasks,
            _indices([row.arm for row in rows], arms, "arm"),
            _indices([row.task for row in rows], tasks, "task"),
            np.array([row.passed for row in rows], float),
            np.array([row.cost_low_usd for row in rows], float),
            np.array([row.cost_high_usd for row in rows], float),
        )

    @cached_property
    def cells(self) -> Cells:
        shape = len(self.arms), len(self.tasks)
        cell = self.arm * shape[1] + self.task
        columns = np.ones(len(cell)), self.passed, self.cost_low, self.cost_high, self.unknown
        sums = (np.bincount(cell, column, shape[0] * shape[1]) for column in columns)
        return Cells(*(total.astype(float).reshape(shape) for total in sums))

    @property
    def unknown(self) -> Bools:
        return np.asarray(self.cost_low != self.cost_high)

    def label(self, at: int) -> str:
        return f"{self.tasks[self.task[at]]} in {self.arms[self.arm[at]]}"

    def in_arm(self, name: str) -> Bools:
        return np.asarray(self.arm == self.arms.index(name))

    def where(self, keep: Bools) -> "Trials":
        columns = ("arm", "task", "passed", "cost_low", "cost_high")
        return replace(self, **{name: getattr(self, name)[keep] for name in columns})

    def without(self, errors: Bools, weights: Mapping[str, float]) -> "Trials":
        """Returns the other attempts, with every task that one of the weighted arms still has.

        Dropping a task that only some arms lost could hide one where the treatment does badly. So
        there a treatment fails at the dearest arm's cost, and a control passes at the cheapest's.
        """
        rows = self._rows(weights)
        left = self.where(~errors).cells.attempts
        lost = (left[self.arm, self.task] == 0) & (left[rows].sum(0)[self.task] > 0)
        is_control = np.isin(self.arm, self._rows(arm for arm in weights if weights[arm] < 0))
        attempts = np.maximum(self.cells.attempts[rows], 1)
        cheapest = (self.cells.cost_low[rows] / attempts).min(0)[self.task]
        dearest = (self.cells.cost_high[rows] / attempts).max(0)[self.task]
        cost = np.where(is_control, cheapest, dearest)
        return replace(
            self,
            passed=np.where(lost, is_control, self.passed),
            cost_low=np.where(lost, cost, self.cost_low),
            cost_high=np.where(lost, cost, self.cost_high),
        ).where(~errors | lost)

    def _rows(self, arms: Iterable[str]) -> list[int]:
        return [self.arms.index(arm) for arm in arms]

    def attempts(self, arms: Sequence[str]) -> Floats:
        """By arm and task."""
        return self.cells.attempts[self._rows(arms)]

    def shared_tasks(self, arms: Sequence[str]) -> Bools:
        """The tasks that every one of these arms ran."""
        return np.asarray(self.attempts(arms).all(0))

    def fit(
        self,
        weights: Mapping[str, float],
        margin: float,
        *,
        among: Bools | None = None,
        stop_condition: Bools | None = None,
    ) -> PairedFit:
        """Over the tasks that the weighted arms share. Treatments weigh above zero.

        Means per attempt make each task count once, so unequal trials cannot shift the task mix.
        """
        tasks = self.shared_tasks(list(weights)) & (True if among is None else among)
        attempts, *sums = (each[self._rows(weights)][:, tasks] for each in self.cells)
        passes, low, high, unknown = (each / attempts for each in sums)
        treated = np.array([[weight > 0] for weight in weights.values()])
        return PairedFit(
            costs=list(np.where(treated, high, low)),
            passes=list(passes),
            margin=margin,
            long=None if stop_condition is None else stop_condition[tasks],
            weights=list(weights.values()),
            best_costs=list(np.where(treated, low, high)) if unknown.any() else None,
        )


def contrast_weights(control: str, treatment: str) -> dict[str, float]:
    """Returns the weight of each arm in a comparison of two."""
    return {control: -1, treatment: 1}


def note_naming(
    kind: NoteKind, message: str, flagged: Bools, name: Callable[[int], str]
) -> list[Note]:
    """Returns a note that names the flagged things, or no note if there are none."""
    found = np.flatnonzero(flagged)
    if not len(found):
        return []
    items = tuple(name(at) for at in found[:_LISTED].tolist())
    more = f" and {len(found) - _QUOTED:,} more" if len(found) > _QUOTED else ""
    message = f"{message}: {', '.join(items[:_QUOTED])}{more}."
    return [Note(kind=kind, message=message, count=len(found), items=items)]


def unknown_costs(trials: Trials, place: Callable[[int], str]) -> list[Note]:
    """Returns a note that names the attempts whose cost is unknown, if there are any."""
    return note_naming(
        "unknown-costs",
        "These attempts have an unknown cost, so only its bounds are used",
        trials.unknown,
        lambda at: f"{trials.label(at)} ({place(at)})",
    )


def pairing_notes(trials: Trials, arms: Sequence[str]) -> list[Note]:
    """Returns notes on tasks that only one arm ran, or ran an unusual number of times."""
    attempts = trials.attempts(arms)
    shared = trials.shared_tasks(arms)
    counts, frequencies = np.unique(attempts[:, shared], return_counts=True)
    usual = counts[frequencies.argmax()] if len(counts) else 0
    return note_naming(
        "unpaired-tasks",
        "Only one arm ran these tasks, so they count in its totals but not in the comparison",
        attempts.any(0) & ~shared,
        trials.tasks.__getitem__,
    ) + note_naming(
        "unbalanced-trials",
        f"The comparison weighs all tasks alike, though these do not have {usual:g} trials an arm",
        shared & (attempts != usual).any(0),
        trials.tasks.__getitem__,
    )


def sample_ratio(observed: Mapping[str, int], split: Mapping[str, float]) -> SampleRatio | None:
    """Returns the test of the counts against the assigned split, or None if none can be made."""
    total, weight = sum(observed.values()), sum(split[arm] for arm in observed)
    if len(observed) < 2 or not total:
        return None
    expected = {arm: total * split[arm] / weight for arm in observed}
    p_value = sample_ratio_p(list(observed.values()), list(expected.values()))
    return SampleRatio(
        observed=dict(observed), expected=expected, p_value=p_value, mismatch=p_value < MISMATCH_P
    )


def mismatch_notes(test: SampleRatio | None, advice: str = "") -> list[Note]:
    """Returns a note if the arms' sizes do not fit the assigned split."""
    if test is None or not test.mismatch:
        return []
    counts = ", ".join(f"{arm} {count:,}" for arm, count in test.observed.items())
    message = f"The attempts ({counts}) do not fit the assigned split (p < {MISMATCH_P}){advice}."
    return [Note(kind="sample-ratio", message=message)]


def _indices(values: Sequence[str], names: Sequence[str], kind: str) -> Ints:
    index = {name: at for at, name in enumerate(names)}
    try:
        return np.array([index[value] for value in values], np.intp)
    except KeyError as error:
        message = f"A row names the {kind} {error}, which the plan does not run. Use its own rows."
        raise InputError(message) from error
