"""Checks of the experiment's design: its arms, components, threshold, factors, tests and looks."""

from collections.abc import Iterator
from itertools import pairwise
from typing import TYPE_CHECKING

from citizen_bot.agents.adapter import UNLOADABLE_FIX
from citizen_bot.agents.registry import adapter_for
from citizen_bot.core.findings import Finding
from citizen_bot.plan.document import PlanDocument
from citizen_bot.plan.model import MIN_TASKS, Arm
from citizen_bot.plan.validation import did_you_mean

if TYPE_CHECKING:
    from citizen_bot.plan.model import Plan

Fault = tuple[tuple[str | int, ...], str, str]  # Keys in the front matter, message and fix.


def role_findings(document: PlanDocument) -> Iterator[Finding]:
    if not document.has("arms", "rule") or document.plan.rule == "qualification":
        return
    plan = document.plan
    controls, compares = plan.arms_with("control"), plan.rule == "cost-of-pass"
    if len(controls) > 1 or (compares and not controls):
        message = f"There are {len(controls)} control arms."
        yield document.finding("roles", ("arms",), message, "Give exactly one `role: control`.")
    if compares and not plan.arms_with("treatment"):
        fix = "Add an arm with `role: treatment`."
        yield document.finding("roles", ("arms",), "There is no treatment arm.", fix)
    if len(plan.arms_with("baseline")) > 1:
        fix = "Keep the last release as the baseline, and make the others treatments."
        yield document.finding("roles", ("arms",), "There are several baseline arms.", fix)
    for name in controls:
        if components := plan.arms[name].components:
            message = f"The control, `{name}`, is not bare: it holds {', '.join(components)}."
            fix = "Remove its components. The last release goes in an arm with `role: baseline`."
            yield document.finding("control-bare", ("arms", name, "components"), message, fix)
    if document.has("no_baseline"):
        yield from _baseline_findings(document)


def component_findings(document: PlanDocument) -> Iterator[Finding]:
    if not document.has("arms", "components"):
        return
    plan = document.plan
    for name, arm in plan.arms.items():
        for index, component in enumerate(arm.components):
            keys = ("arms", name, "components", index)
            if component not in plan.components:
                message = f"`{name}` holds `{component}`, which is not declared."
                fix = f"{did_you_mean(component, plan.components)}Declare it under `components`."
                yield document.finding("component", keys, message, fix)
            elif component in arm.components[:index]:
                message = f"`{name}` lists `{component}` twice."
                yield document.finding("component", keys, message, "List it once.")
    used = {component for arm in plan.arms.values() for component in arm.components}
    for name, declared in plan.components.items():
        place = ("components", name)
        if name not in used:
            fix = "Add it to an arm's `components`, or remove it."
            yield document.finding("component", place, f"No arm holds `{name}`.", fix, "warning")
        if declared.target is not None and not _is_target(declared.kind, declared.target):
            message = f"`{name}` cannot be installed at `{declared.target}`."
            fix = "Only `kind: files` takes a `target`: an absolute path in the container."
            yield document.finding("component", (*place, "target"), message, fix)


def kind_findings(document: PlanDocument) -> Iterator[Finding]:
    if not document.has("agent", "components"):
        return
    agent = document.plan.agent.name
    for name, component in document.plan.components.items():
        if component.kind not in adapter_for(agent).kinds:
            message = f"`{agent}` cannot load a component of the kind `{component.kind}`."
            keys = ("components", name, "kind")
            yield document.finding("component", keys, message, UNLOADABLE_FIX)


def sameness_findings(document: PlanDocument) -> Iterator[Finding]:
    """Two equal arms are a valid A/A test, and more often a slip that wastes the budget."""
    if not document.has("arms", "components", "rule") or document.plan.rule == "qualification":
        return
    seen: dict[frozenset[object], str] = {}
    for name, arm in document.plan.arms.items():
        if (first := seen.setdefault(_contents(document, arm), name)) != name:
            message = f"`{name}` holds the same files as `{first}`."
            fix = "Give it its own components, unless you mean to compare an arm with itself."
            yield document.finding("same-arms", ("arms", name), message, fix, "warning")


def design_findings(document: "PlanDocument") -> list[Finding]:
    """What can be told without the tasks. `plan_checks.power` holds a plan to its size."""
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


def _baseline_findings(document: PlanDocument) -> Iterator[Finding]:
    plan = document.plan
    if plan.arms_with("baseline") and plan.no_baseline:
        message = "`no_baseline` is given, and there is a baseline arm."
        yield document.finding("roles", ("no_baseline",), message, "Remove one of them.")
    elif plan.rule == "cost-of-pass" and not (plan.arms_with("baseline") or plan.no_baseline):
        fix = (
            "Add an arm with `role: baseline` that holds the last release. "
            "If there is no release yet, say so in `no_baseline`."
        )
        yield document.finding("baseline", ("arms",), "There is no baseline arm.", fix)


def _is_target(kind: str, target: str) -> bool:
    return kind == "files" and target.startswith("/") and ".." not in target.split("/")


def _contents(document: PlanDocument, arm: Arm) -> frozenset[object]:
    declared = document.plan.components
    return frozenset(
        (part.kind, part.target, part.digest)
        if (part := declared.get(name)) and part.digest
        else name
        for name in arm.components
    )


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
