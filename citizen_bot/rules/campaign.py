"""A plan with the rows that it produced, in the shape that the rules read."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from citizen_bot.bundle.row import ERRORS, FORMAT_1_ERRORS, Outcome, Row
from citizen_bot.plan.design import Metric
from citizen_bot.plan.model import Plan
from citizen_bot.rules.trials import Trials
from citizen_bot.stats.arrays import Bools
from citizen_bot.stats.evidence import Evidence
from citizen_bot.tasks.limits import DEFAULT_TIMEOUT_SEC
from citizen_bot.tasks.manifest import TaskManifest


def primary_pair(plan: Plan) -> tuple[str, str] | None:
    """The control, and the first treatment that the plan lists."""
    controls, treatments = plan.arms_with("control"), plan.arms_with("treatment")
    return (controls[0], treatments[0]) if controls and treatments else None


def long_marks(manifest: TaskManifest, names: Sequence[str]) -> Bools:
    long = {task.name for task in manifest.tasks if task.long}
    return np.array([name in long for name in names], bool)


class ErrorFree(NamedTuple):
    """A comparison without the attempts that ended in an error."""

    evidence: Evidence
    errors: int


@dataclass(frozen=True)
class Campaign:
    plan: Plan
    manifest: TaskManifest
    rows: Sequence[Row]

    @cached_property
    def format(self) -> int:
        """Whose rules decide. A run that was resumed with a newer format takes that one."""
        return max((row.format for row in self.rows), default=1)

    @property
    def error_outcomes(self) -> frozenset[Outcome]:
        return FORMAT_1_ERRORS if self.format == 1 else ERRORS

    @cached_property
    def set_aside(self) -> Bools:
        """By attempt: those that "supported" must also hold without. Format 1 has none."""
        return np.array([self.format > 1 and row.outcome in ERRORS for row in self.rows], bool)

    @cached_property
    def trials(self) -> Trials:
        return Trials.from_rows(self.rows, list(self.plan.arms), self.manifest.names)

    @cached_property
    def long(self) -> Bools:
        return long_marks(self.manifest, self.trials.tasks)

    @cached_property
    def by_arm(self) -> dict[str, list[Row]]:
        return {arm: [row for row in self.rows if row.arm == arm] for arm in self.plan.arms}

    @cached_property
    def finished(self) -> Bools:
        """The tasks that have every planned attempt in every arm, and no other."""
        return np.asarray((self.trials.cells.attempts == self.plan.trials).all(0))

    def evidence(
        self,
        weights: Mapping[str, float],
        among: Bools | None = None,
        metric: Metric = "cost-of-pass",
    ) -> Evidence:
        """Under the plan's margin. Its stop condition binds every claim of a saving in cost."""
        return self._evidence(self._measured_in(metric), weights, among, metric)

    def error_free(
        self,
        weights: Mapping[str, float],
        among: Bools | None = None,
        metric: Metric = "cost-of-pass",
    ) -> ErrorFree | None:
        """Returns the same evidence without the errors, or None if it rests on none."""
        tested = np.any([self.trials.in_arm(arm) for arm in weights], axis=0)
        errors = self.set_aside & tested & (True if among is None else among[self.trials.task])
        if not errors.any():
            return None
        trials = self._measured_in(metric).without(errors, weights)
        return ErrorFree(self._evidence(trials, weights, among, metric), int(errors.sum()))

    def _evidence(
        self, trials: Trials, weights: Mapping[str, float], among: Bools | None, metric: Metric
    ) -> Evidence:
        if metric != "cost-of-pass":
            return replace(trials.evidence(weights, self.plan.margin, among=among), per_pass=False)
        # A test of the long tasks themselves has no further condition on them.
        is_bound = self.plan.stop_condition and among is not self.long
        long = self.long if is_bound else None
        return trials.evidence(weights, self.plan.margin, among=among, stop_condition=long)

    def _measured_in(self, metric: Metric) -> Trials:
        if metric == "cost-of-pass":
            return self.trials
        longest = {
            task.name: max(task.agent_timeout_sec or 0, DEFAULT_TIMEOUT_SEC)
            for task in self.manifest.tasks
        }

        def bounds(row: Row) -> tuple[float, float]:
            if metric == "tokens":
                tokens = row.tokens.prompt + row.tokens.output
                return tokens, (math.inf if row.cost_usd is None else tokens)
            if row.agent_seconds is None:
                return 0, self.plan.limits.timeout_sec or longest.get(row.task, math.inf)
            return row.agent_seconds, row.agent_seconds

        low, high = np.array([bounds(row) for row in self.rows], float).reshape(-1, 2).T
        return replace(self.trials, cost_low=low, cost_high=high)
