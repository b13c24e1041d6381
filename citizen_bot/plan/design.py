"""The statistical design that a plan registers, and the checks that it holds together."""

from collections.abc import Iterator
from itertools import pairwise
from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import Field

from citizen_bot.core.findings import Finding
from citizen_bot.core.model import Model, Name, Share, Text

if TYPE_CHECKING:
    from citizen_bot.plan.document import PlanDocument
    from citizen_bot.plan.model import Plan

# The standard's power statement.
MARGIN = 0.125
EXPECTED_RATIO = 0.85
REQUIRED_POWER = 0.8
MIN_TRIALS = 5
MIN_TASKS = 8  # The smallest set on which the rule's error rate is measured.

Metric = Literal["cost-of-pass", "tokens", "time"]  # The last two are per attempt.
Spread = Annotated[float, Field(ge=0, le=10)]  # A standard deviation.


class Assumptions(Model):
    """How tasks and trials vary. A pilot estimates every one of these."""

    pass_rate: Share = 0.7  # Of both arms.
    cost_usd: float | None = Field(default=None, gt=0)  # Mean cost of a control attempt.
    task_cost_sd: Spread = 0.6  # Of log cost, between tasks.
    effect_cost_sd: Spread = 0.15  # Of the treatment's effect on log cost, between tasks.
    trial_cost_sd: Spread = 0.3  # Of log cost, between trials of a task.
    task_pass_sd: Spread = 1.5  # Of the log odds of passing, between tasks.
    effect_pass_sd: Spread = 0.5  # Of the treatment's effect on those log odds, between tasks.


class Power(Assumptions):
    """What the sample size assumes."""

    ratio: float = Field(default=EXPECTED_RATIO, gt=0, lt=1)
    reason: Text | None = None  # Why the plan departs from the standard's power statement.


class Threshold(Model):
    """A registered rate or count, with its bound."""

    arm: Name
    metric: Literal["pass-rate", "passes", "error-rate", "errors", "firing-rate", "firings"]
    mechanism: Name | None = None  # Whose firings are counted.
    at_least: float | None = Field(default=None, ge=0)
    at_most: float | None = Field(default=None, ge=0)

    @property
    def is_rate(self) -> bool:
        return self.metric.endswith("-rate")


class Comparison(Model):
    """A further confirmatory test: of two arms, or of a factor's main effect."""

    name: Name
    treatment: Name | None = None
    control: Name | None = None
    factor: Name | None = None
    tasks: Literal["all", "long"] = "all"
    metric: Metric = "cost-of-pass"


class Sequential(Model):
    # Tasks finished at each look; the last is all.
    looks: tuple[int, ...] = Field(min_length=2, max_length=25)
    spending: Literal["delayed", "quadratic", "obrien-fleming", "pocock"] = "delayed"
    futility: float = Field(default=0.08, ge=0, le=0.5)  # Stop below this chance of support.
    harm: bool = True  # Stop once the intervals rule the hypothesis out.


class Mechanism(Model):
    """How to tell from a transcript that a mechanism fired."""

    where: Literal["tool-name", "tool-input", "prompt", "output"]
    contains: Text


Fault = tuple[tuple[str | int, ...], str, str]  # Keys in the front matter, message and fix.


def design_findings(document: "PlanDocument") -> list[Finding]:
    """What can be told without the tasks. `rules.power_check` holds a plan to its size."""
    checks = {
        "threshold": _threshold_faults,
        "factors": _factor_faults,
        "comparisons": _comparison_faults,
        "sequential": _sequential_faults,
        "rule-settings": _unused_settings,
    }
    return [
        document.finding(rule, *fault)
        for rule, check in checks.items()
        for fault in check(document.plan)
    ]


def _unused_settings(plan: "Plan") -> Iterator[Fault]:
    rules = {
        "stop_condition": "cost-of-pass",
        "comparisons": "cost-of-pass",
        "sequential": "cost-of-pass",
        "threshold": "threshold",
    }
    for key, rule in rules.items():
        if getattr(plan, key) and plan.rule != rule:
            message = f"`{key}` has no effect under the rule `{plan.rule}`."
            yield (key,), message, f"Remove it, or set `rule: {rule}`."


def _threshold_faults(plan: "Plan") -> Iterator[Fault]:
    keys, bar = ("threshold",), plan.threshold
    if bar is None:
        if plan.rule == "threshold":
            fix = "Add `threshold` with an `arm`, a `metric`, and `at_least` or `at_most`."
            yield ("rule",), "The rule `threshold` has no threshold.", fix
        return
    if bar.arm not in plan.arms:
        yield (*keys, "arm"), f"There is no arm `{bar.arm}`.", f"Use one of {', '.join(plan.arms)}."
    bounds = [bound for bound in (bar.at_least, bar.at_most) if bound is not None]
    if len(bounds) != 1:
        yield keys, "A threshold has exactly one bound.", "Give `at_least` or `at_most`."
    elif bar.is_rate and not 0 < bounds[0] < 1:
        message = f"No interval can show that a rate is within a bound of {bounds[0]:g}."
        yield keys, message, "Give a share between 0 and 1, such as 0.8, or use a count."
    if bar.metric.startswith("firing"):
        if bar.mechanism not in plan.mechanisms:
            message = f"`{bar.metric}` needs a declared mechanism."
            yield keys, message, "Set `mechanism` to a name under `mechanisms`."
    elif bar.mechanism:
        yield (*keys, "mechanism"), f"`{bar.metric}` counts no mechanism.", "Remove `mechanism`."


def _factor_faults(plan: "Plan") -> Iterator[Fault]:
    """Protocol point 4: every factor is declared, and each combination is one arm."""
    factors = ", ".join(plan.factors) or "none"
    cells = {name: arm for name, arm in plan.arms.items() if arm.levels or arm.role != "baseline"}
    if wrong := [name for name, arm in cells.items() if sorted(arm.levels) != sorted(plan.factors)]:
        fix = "List each factor once under `factors`, and set each to true or false in `levels`."
        for name in wrong:
            yield ("arms", name), f"The levels of `{name}` are not the factors ({factors}).", fix
    elif plan.factors:
        combinations = {tuple(sorted(arm.levels.items())) for arm in cells.values()}
        if not len(cells) == len(combinations) == 2 ** len(plan.factors):
            message = (
                f"The factors have {2 ** len(plan.factors)} combinations, "
                f"and {len(cells)} arms cover {len(combinations)}."
            )
            yield ("factors",), message, "Give each combination exactly one arm."
        else:
            yield from _confounded_factors(plan)


def _confounded_factors(plan: "Plan") -> Iterator[Fault]:
    cells = {
        frozenset(factor for factor, on in arm.levels.items() if on): set(arm.components)
        for arm in plan.arms.values()
        if arm.levels
    }
    for factor in plan.factors:
        changes = {frozenset(cells[on | {factor}] ^ cells[on]) for on in cells if factor not in on}
        if len(changes) > 1 or not all(changes):
            message = f"`{factor}` does not switch the same components in every pair of arms."
            yield ("factors",), message, "Give each arm the components of the factors that are on."


def _comparison_faults(plan: "Plan") -> Iterator[Fault]:
    names = [test.name for test in plan.comparisons]
    for index, test in enumerate(plan.comparisons):
        keys, arms = ("comparisons", index), {test.control, test.treatment}
        if test.name in names[:index]:
            yield keys, f"Two comparisons are named `{test.name}`.", "Rename one."
        if test.factor is None:
            if len(arms & plan.arms.keys()) != 2:
                fix = f"Set `control` and `treatment` to two of {', '.join(plan.arms)}."
                yield keys, f"`{test.name}` does not name two arms of the plan.", fix
        elif test.factor not in plan.factors or arms != {None}:
            fix = "Give a `factor` from `factors`, with no `control` or `treatment`."
            yield keys, f"`{test.name}` does not name one declared factor alone.", fix


def _sequential_faults(plan: "Plan") -> Iterator[Fault]:
    if plan.sequential is None:
        return
    keys, looks = ("sequential", "looks"), plan.sequential.looks
    if any(later <= earlier for earlier, later in pairwise(looks)):
        yield keys, "The looks do not rise.", "List the tasks finished at each look, in order."
    if looks[0] < MIN_TASKS:
        message = f"The first look comes after {looks[0]} tasks; a verdict needs {MIN_TASKS}."
        yield keys, message, f"Start at {MIN_TASKS} or later."
    for key in ("comparisons", "judge"):
        if getattr(plan, key):
            message = f"A look cannot take `{key}` into account, so stopping early would bias it."
            yield (key,), message, f"Remove `{key}` or `sequential`."
