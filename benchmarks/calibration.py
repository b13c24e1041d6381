"""How often the rule says "supported" when it should not, and whether its power is as predicted.

Each cell is 20,000 simulated campaigns of five trials a task, beside the percentile bootstrap's
rate on the same campaigns. The ratio null is a true ratio of 1. The pass-rate null is a difference
of −0.125 (in `broken`, what the broken tasks lose) at a true ratio of 0.5.

Further families and samples of real tasks are reported with no target. Predicted power is compared
with campaigns that are drawn attempt by attempt and put through `analyze`.
"""

import random
from collections.abc import Callable
from functools import partial

import numpy as np

from benchmarks.measure import Figure, conclude
from benchmarks.populations import FAMILIES, TRIALS, picked, real_pair, real_results
from citizen_bot import analyze
from citizen_bot.plan.model import MARGIN
from citizen_bot.rules.power import plan_power, population_of
from citizen_bot.stats.numeric import TAIL
from citizen_bot.stats.paired import PairedFit, percentile_intervals, resample_counts
from citizen_bot.stats.simulation import SimulatedCampaigns, TaskPopulation, simulate
from tests.support.campaigns import drawn, manifest_of, mappings_of, plan_of

CAMPAIGNS, BATCH = 20_000, 250
SIZES = (8, 16, 40, 100)
FURTHER = {
    "uneven-effect": TaskPopulation(0.6, 0.6, 0.25, 4, 1.5, 0.5),
    "noisy": TaskPopulation(0.3, 0.1, 1.0, 2, 1.5, 0.5),
    "all-or-nothing": TaskPopulation(0.6, 0.15, 0.3, 2, 8, 4),
    "rarely-passed": TaskPopulation(0.6, 0.15, 0.3, -2.5, 1.5, 0.5),
}
REAL_PAIRS = (
    ("axi_github", "cli", "axi"),
    ("axi_browser", "agent-browser", "agent-browser-axi"),
    ("humaneval_agents", "gpt-4", "escalation"),
    ("humaneval_agents", "gpt-4", "ldb-gpt-4"),
    ("humaneval_agents", "gpt-4", "warming-gpt-4"),
)
PREDICTIONS = (  # Assumptions, and tasks.
    ({}, 50),
    ({}, 80),
    ({"pass_rate": 0.96, "effect_cost_sd": 0.25, "trial_cost_sd": 0.25}, 40),
    ({"task_cost_sd": 1.1, "effect_cost_sd": 0.3, "trial_cost_sd": 0.5}, 100),
)

Draw = Callable[[tuple[int, int], np.random.Generator], SimulatedCampaigns]


def rates(draw: Draw, tasks: int) -> np.ndarray:
    """In percent: "supported" by the rule and by the bootstrap, and ratio intervals that hold 1."""
    rng, totals = np.random.default_rng(tasks), np.zeros(3)
    counts = resample_counts(tasks, seed=0)
    for _ in range(CAMPAIGNS // BATCH):
        campaigns = draw((BATCH, tasks), rng)
        evidence = PairedFit(*campaigns, MARGIN)
        ratio, difference = percentile_intervals(*campaigns, counts)
        totals += [
            evidence.supported().sum(),
            ((ratio[:, 1] < 1) & (difference[:, 0] > -MARGIN)).sum(),
            (abs(evidence.p_met("ratio") - 0.5) < 0.5 - TAIL).sum(),
        ]
    return 100 * totals / CAMPAIGNS


def from_family(family: TaskPopulation, ratio: float) -> Draw:
    return lambda shape, rng: simulate(family, ratio, shape, TRIALS, rng)


def from_tasks(
    tasks: SimulatedCampaigns, shape: tuple[int, int], rng: np.random.Generator
) -> SimulatedCampaigns:
    return picked(tasks, rng.integers(len(tasks.costs[0]), size=shape))


def print_row(label: str, cells: list[str]) -> None:
    print(f"{label:<44}" + "".join(f"{cell:>17}" for cell in cells), flush=True)


def false_rates(families: dict[str, TaskPopulation]) -> np.ndarray:
    """Prints each cell, and returns the worst of the rule and of the bootstrap."""
    found = []
    for name, family in families.items():
        harmful = family if family.broken else family.with_difference(-MARGIN)
        nulls = {"ratio": from_family(family, 1), "pass-rate": from_family(harmful, 0.5)}
        for null, draw in nulls.items():
            cells = [rates(draw, tasks)[:2] for tasks in SIZES]
            print_row(f"{name}, {null} null", [f"{a:.2f} ({b:.2f})" for a, b in cells])
            found += cells
    return np.max(found, axis=0)


def report_real_tasks() -> None:
    print("\nReal tasks, drawn with replacement, at a ratio scaled to 1; then the ratio's coverage")
    for name, control, treatment in REAL_PAIRS:
        if trials := real_results(name):
            draw = partial(from_tasks, real_pair(trials, control, treatment)[0])
            cells = [rates(draw, tasks) for tasks in SIZES]
            print_row(
                f"{treatment} vs {control}", [f"{a:.1f} ({b:.1f}) {c:.0f}" for a, b, c in cells]
            )


def prediction_gap(assumptions: dict[str, float], tasks: int, campaigns: int = 3000) -> float:
    predicted = plan_power(plan_of(power=assumptions), manifest_of(tasks))
    family, rng = population_of(predicted.assumptions), random.Random(tasks)
    verdicts = [
        analyze(mappings_of(drawn(family, predicted.true_ratio, tasks, TRIALS, rng))).verdict
        for _ in range(campaigns)
    ]
    expected, found = 100 * predicted.planned.power, 100 * verdicts.count("supported") / campaigns
    print(
        f"{tasks} tasks, {assumptions or 'defaults'}: predicted {expected:.1f}, found {found:.1f}"
    )
    return abs(expected - found)


def main() -> None:
    print_row('False "supported" in % (bootstrap\'s)', [f"{tasks} tasks" for tasks in SIZES])
    worst = false_rates(FAMILIES)
    print("\nFurther families")
    false_rates(FURTHER)
    report_real_tasks()
    print("\nPower in %")
    gap = max(prediction_gap(*case) for case in PREDICTIONS)
    power = rates(from_family(FAMILIES["typical"], 0.85), 80)
    conclude(
        Figure("largest gap from predicted power", gap, "points", at_most=3),
        Figure("bootstrap's power, typical at 80 tasks", power[1], "%"),
        Figure("power, typical at 80 tasks", power[0], "%", at_least=80),
        Figure('bootstrap\'s worst false "supported"', worst[1], "%"),
        Figure('worst false "supported"', worst[0], "%", at_most=3.5),
    )


if __name__ == "__main__":
    main()
