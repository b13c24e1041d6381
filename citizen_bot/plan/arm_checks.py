"""Protocol points 3 to 5: arms hold exactly their named components, and there are controls."""

from collections.abc import Iterator

from citizen_bot.core.findings import Finding
from citizen_bot.plan.document import PlanDocument
from citizen_bot.plan.model import CANNOT_LOAD, Arm
from citizen_bot.plan.schema import did_you_mean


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
        if component.kind in CANNOT_LOAD.get(agent, ()):
            message = f"`{agent}` cannot load a component of the kind `{component.kind}`."
            fix = "Use `kind: files` with a `target`, or another agent."
            yield document.finding("component", ("components", name, "kind"), message, fix)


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
