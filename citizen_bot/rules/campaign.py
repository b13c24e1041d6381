"""A plan with the rows that it produced, in the shape that the rules read."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from citizen_bot.bundle.row import Row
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


@dataclass(frozen=True)
class Campaign:
    plan: Plan
    manifest: TaskManifest
    rows: Sequence[Row]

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
        if metric != "cost-of-pass":
            evidence = self._measured_in(metric).evidence(weights, self.plan.margin, among=among)
            return replace(evidence, per_pass=False)
        long = self.long if self.plan.stop_condition else None
        return self.trials.evidence(weights, self.plan.margin, among=among, stop_condition=long)

    def _measured_in(self, metric: Metric) -> Trials:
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
