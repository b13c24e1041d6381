"""`plan power`: what a plan's size can show, by simulating the rule that will decide it."""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from citizen_bot.core.errors import InputError
from citizen_bot.core.model import Model
from citizen_bot.plan.model import MIN_TASKS, MIN_TRIALS, REQUIRED_POWER, Assumptions, Plan, Power
from citizen_bot.plan.schedule import task_order
from citizen_bot.rules.assumptions import estimate_assumptions
from citizen_bot.rules.campaign import long_marks
from citizen_bot.rules.columns import ColumnReader, Columns, to_columns
from citizen_bot.rules.model import Design, PowerAnalysis, SequentialPower, Spend
from citizen_bot.rules.sequential import registered_boundaries
from citizen_bot.rules.verdicts import primary_pair
from citizen_bot.stats.numeric import TAIL, Bools, Floats
from citizen_bot.stats.paired import PairedFit, tasks_for_a_tie
from citizen_bot.stats.sequential import Boundary, Runs, run_looks
from citizen_bot.stats.simulation import SimulatedCampaigns, TaskPopulation, log_odds_for, simulate
from citizen_bot.tasks.manifest import TaskManifest

MAX_TASKS = 2048  # The largest design that is searched for.
SPEND_RATIOS = (0.70, 0.85, 1.00, 1.15)

MAX_TRIALS = 30  # More are simulated as this many, which understates power a little.

_TRIALS = (MIN_TRIALS, 6, 8, 10, 12, 15, 20, MAX_TRIALS)  # Those that are tried.

PilotRows = Columns | Iterable[Mapping[str, object] | Model]

_BLOCK = 16
_CAMPAIGNS = {128: 3000, 256: 2000, 1024: 800, 2048: 400}  # By most tasks, to bound the time.


def plan_power(
    plan: Plan, tasks: TaskManifest, pilot_rows: PilotRows | None = None
) -> PowerAnalysis | None:
    """Returns the power of the Cost-of-Pass test, or None without two arms and two tasks.

    A pilot's rows replace the plan's assumptions. Raises InputError if they cannot size it.
    """
    pair, stated = primary_pair(plan), plan.power or Power()
    if pair is None or len(tasks.names) < 2:
        return None
    if pilot_rows is None:
        assumptions = Assumptions(**stated.model_dump(include=set(Assumptions.model_fields)))
    else:
        assumptions = _from_pilot(pilot_rows, pair)
    order = task_order(plan, tasks.names)
    long = long_marks(tasks, order) if plan.stop_condition else None
    simulator = PowerSimulator(population_of(assumptions), plan.margin, long)
    sizing = _Sizing(plan, len(order), stated.ratio, assumptions.cost_usd, simulator)
    return sizing.analysis(assumptions, from_pilot=pilot_rows is not None)


def population_of(assumptions: Assumptions) -> TaskPopulation:
    """Returns the tasks to simulate, with equal pass rates in both arms as the standard assumes."""
    rate = min(max(assumptions.pass_rate, 1e-6), 1 - 1e-6)
    population = TaskPopulation(
        assumptions.task_cost_sd,
        assumptions.effect_cost_sd,
        assumptions.trial_cost_sd,
        log_odds_for(rate, assumptions.task_pass_sd),
        assumptions.task_pass_sd,
        assumptions.effect_pass_sd,
    )
    return population.with_difference(0)


@dataclass(frozen=True)
class PowerSimulator:
    """Tasks are drawn in seeded blocks, so a size gets the same power whichever plan asks."""

    population: TaskPopulation
    margin: float
    long: Bools | None  # Under a stop condition. The pattern repeats when tasks are added.
    _drawn: dict[tuple[int, int], Floats] = field(default_factory=dict)

    def draw(self, tasks: int, trials: int) -> SimulatedCampaigns:
        """At a true ratio of 1."""
        campaigns, trials = _campaigns_for(tasks, trials), min(trials, MAX_TRIALS)
        drawn = self._drawn.get((campaigns, trials), np.empty((2, 2, 0, campaigns), np.float32))
        if seeds := range(drawn.shape[2] // _BLOCK, math.ceil(tasks / _BLOCK)):
            more = [self._block(campaigns, trials, seed) for seed in seeds]
            drawn = self._drawn[campaigns, trials] = np.concatenate([drawn, *more], axis=2)
        costs, passes = drawn.swapaxes(2, 3)
        return SimulatedCampaigns(tuple(costs), tuple(passes)).first(tasks)

    def _block(self, campaigns: int, trials: int, seed: int) -> Floats:
        """Single precision, with campaigns adjacent in memory: sums over tasks run far faster."""
        block = simulate(
            self.population, 1, (campaigns, _BLOCK), trials, np.random.default_rng(seed)
        )
        return np.ascontiguousarray(np.array(block, np.float32).swapaxes(2, 3))

    def fit(self, drawn: SimulatedCampaigns) -> PairedFit:
        tasks = drawn.costs[0].shape[-1]
        long = None if self.long is None else np.resize(self.long, tasks)
        return PairedFit(drawn.costs, drawn.passes, self.margin, long)

    def power(self, tasks: int, trials: int, ratio: float) -> float:
        """Of a design with no interim looks."""
        return float(self.fit(self.draw(tasks, trials)).supported(scale=ratio).mean())


def smallest_size(enough: Callable[[int], bool], low: int, high: int) -> int | None:
    """Returns the least size from `low` to `high` that is enough, or None.

    Small sizes are tried first, since they are quick to simulate.
    """
    size = low
    while not enough(size):
        if size == high:
            return None
        low, size = size + 1, min(2 * size, high)
    while low < size:
        middle = (low + size) // 2
        low, size = (low, middle) if enough(middle) else (middle + 1, size)
    return size


def _from_pilot(rows: PilotRows, pair: tuple[str, str]) -> Assumptions:
    trials = ColumnReader(rows if isinstance(rows, Mapping) else to_columns(rows)).trials()
    arms = [arm for arm in pair if arm in trials.arms]
    if len(trials.arms) <= 2:
        arms = sorted(trials.arms, key=lambda arm: (arm != pair[0], arm == pair[1]))
    elif pair[0] not in arms:
        raise InputError(
            f"The pilot has the arms {', '.join(trials.arms)}, and none is the plan's control, "
            f"{pair[0]}. Keep the rows of two arms, or name them as the plan does."
        )
    pilot = estimate_assumptions(trials, arms[0], arms[1] if len(arms) > 1 else None)
    if pilot.assumptions is None:
        raise InputError(
            f"The pilot cannot size a plan. {pilot.reason} "
            "Run a larger one, or state assumptions under `power`."
        )
    return pilot.assumptions


@dataclass(frozen=True)
class _Sizing:
    plan: Plan
    tasks: int
    ratio: float
    attempt_usd: float | None
    simulator: PowerSimulator

    @cached_property
    def boundaries(self) -> Sequence[Boundary]:
        if self.plan.sequential:
            return registered_boundaries(self.plan.sequential, self.tasks)
        return [Boundary(self.tasks, TAIL, futility=1, harm=False)]

    @cached_property
    def seen(self) -> Sequence[PairedFit]:
        drawn = self.simulator.draw(self.tasks, self.plan.trials)
        return [self.simulator.fit(drawn.first(look.tasks)) for look in self.boundaries]

    def runs(self, ratio: float) -> Runs:
        return run_looks(self.boundaries, self.seen, ratio)

    def analysis(self, assumptions: Assumptions, from_pilot: bool) -> PowerAnalysis:
        last, tail, runs = self.seen[-1], self.boundaries[-1].tail, self.runs(self.ratio)
        power = float(runs.supported.mean())
        planned = self.design(self.tasks, self.plan.trials, power)
        long = last.p_met("long-ratio", self.ratio) < tail if last.long_tasks else None
        detectable = self.detectable_effect()
        cheapest = self.fewest_tasks(MIN_TRIALS, REQUIRED_POWER)
        reasons = {
            "No saving is detectable, as the pass-rate test needs more tasks.": detectable is None,
            f"No design of up to {MAX_TASKS:,} tasks has the required power.": cheapest is None,
        }
        return PowerAnalysis(
            source="pilot" if from_pilot else "assumptions",
            assumptions=assumptions,
            true_ratio=self.ratio,
            campaigns=_campaigns_for(self.tasks, self.plan.trials),
            required=REQUIRED_POWER,
            planned=planned.model_copy(
                update={"cost_usd": self.cost(runs.tasks.mean() * self.plan.trials, self.ratio)}
            ),
            ratio_power=(last.p_met("ratio", self.ratio) < tail).mean(),
            difference_power=(last.p_met("difference") < tail).mean(),
            stop_condition_power=None if long is None else long.mean(),
            minimum_detectable_effect=detectable,
            tasks_for_a_tie=tasks_for_a_tie(self.plan.margin, tail),
            cheapest=cheapest,
            with_these_tasks=self.fewest_trials(),
            reason=" ".join(reason for reason, holds in reasons.items() if holds) or None,
            sequential=self.savings(power) if self.plan.sequential else None,
        )

    def detectable_effect(self) -> float | None:
        """In whole percent, rounded up."""

        def enough(percent: int) -> bool:
            return bool(self.runs(1 - percent / 100).supported.mean() >= REQUIRED_POWER)

        percent = smallest_size(enough, 1, 99)
        return None if percent is None else percent / 100

    def fewest_tasks(self, trials: int, power: float) -> Design | None:
        """At equal cost more tasks beat more trials, so the cheapest has the fewest trials."""

        def enough(tasks: int) -> bool:
            return self.simulator.power(tasks, trials, self.ratio) >= power

        tasks = smallest_size(enough, MIN_TASKS, max(MAX_TASKS, self.tasks))
        return None if tasks is None else self.design(tasks, trials)

    def fewest_trials(self) -> Design | None:
        def enough(trials: int) -> bool:
            return self.simulator.power(self.tasks, trials, self.ratio) >= REQUIRED_POWER

        if self.tasks < MIN_TASKS:
            return None
        at = 0 if enough(MIN_TRIALS) else bisect_left(_TRIALS, True, lo=1, key=enough)
        return self.design(self.tasks, _TRIALS[at]) if at < len(_TRIALS) else None

    def savings(self, power: float) -> SequentialPower:
        trials = self.plan.trials
        fixed = self.fewest_tasks(trials, power) or self.design(self.tasks, trials)

        def spend(ratio: float) -> Spend:
            runs = self.runs(ratio)
            tasks = float(runs.tasks.mean())
            return Spend(
                ratio=ratio,
                supported=runs.supported.mean(),
                attempts=tasks * trials * len(self.plan.arms),
                cost_usd=self.cost(tasks * trials, ratio),
                fixed_cost_usd=self.cost(fixed.tasks * trials, ratio),
                share_of_fixed=tasks / fixed.tasks,
            )

        return SequentialPower(fixed=fixed, spend=tuple(map(spend, SPEND_RATIOS)))

    def design(self, tasks: int, trials: int, power: float | None = None) -> Design:
        return Design(
            tasks=tasks,
            trials=trials,
            attempts=tasks * trials * len(self.plan.arms),
            power=self.simulator.power(tasks, trials, self.ratio) if power is None else power,
            cost_usd=self.cost(tasks * trials, self.ratio),
        )

    def cost(self, attempts_an_arm: float, ratio: float) -> float | None:
        """Treatments cost `ratio` times what the other arms do."""
        arms = sum(ratio if arm.role == "treatment" else 1 for arm in self.plan.arms.values())
        return (
            None if self.attempt_usd is None else float(self.attempt_usd * attempts_an_arm * arms)
        )


def _campaigns_for(tasks: int, trials: int) -> int:
    count = next((count for most, count in _CAMPAIGNS.items() if tasks <= most), 100)
    return max(count // 2, 100) if trials > 10 else count
