"""Checks of the experiment's design: its arms, components, factors, and its rule's settings."""

from collections.abc import Iterator

from citizen_bot.agents.adapter import UNLOADABLE_FIX
from citizen_bot.agents.registry import adapter_for
from citizen_bot.core.findings import Finding
from citizen_bot.plan.document import PlanDocument
from citizen_bot.plan.model import Arm, Plan
from citizen_bot.plan.rule_names import RULE_NAMES
from citizen_bot.plan.validation import did_you_mean
from citizen_bot.rules.base import Fault
from citizen_bot.rules.registry import rule_named


def role_findings(document: PlanDocument) -> Iterator[Finding]:
    if not document.has("arms", "rule") or rule_named(document.plan.rule).has_own_arms:
        return
    plan = document.plan
    controls, compares = plan.arms_with("control"), rule_named(plan.rule).compares_arms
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
    if (
        not document.has("arms", "components", "rule")
        or rule_named(document.plan.rule).has_own_arms
    ):
        return
    seen: dict[frozenset[object], str] = {}
    for name, arm in document.plan.arms.items():
        if (first := seen.setdefault(_contents(document, arm), name)) != name:
            message = f"`{name}` holds the same files as `{first}`."
            fix = "Give it its own components, unless you mean to compare an arm with itself."
            yield document.finding("same-arms", ("arms", name), message, fix, "warning")


def design_findings(document: PlanDocument) -> list[Finding]:
    """Returns what can be told without the tasks. `plan_checks.power` holds a plan to its size."""
    plan = document.plan
    others = [rule_named(name) for name in RULE_NAMES if name != plan.rule]
    return [
        *rule_named(plan.rule).check_design(document),
        *(document.finding("factors", *fault) for fault in _factor_faults(plan)),
        *(finding for rule in others for finding in rule.check_unused(document)),
    ]


def _baseline_findings(document: PlanDocument) -> Iterator[Finding]:
    plan = document.plan
    if plan.arms_with("baseline") and plan.no_baseline:
        message = "`no_baseline` is given, and there is a baseline arm."
        yield document.finding("roles", ("no_baseline",), message, "Remove one of them.")
    elif rule_named(plan.rule).compares_arms and not (
        plan.arms_with("baseline") or plan.no_baseline
    ):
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


def _factor_faults(plan: Plan) -> Iterator[Fault]:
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


def _confounded_factors(plan: Plan) -> Iterator[Fault]:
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
