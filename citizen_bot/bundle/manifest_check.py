"""Manifests against the plan (protocol points 2 to 4). The runner and the verifier both ask."""

from collections.abc import Iterator
from itertools import combinations, islice

from citizen_bot.bundle.manifest import ArmManifest, Installed, Manifests, listing_digest
from citizen_bot.core.findings import Finding
from citizen_bot.plan.model import Plan

_SHOWN = 10  # Files named for each arm, or pair of arms.
_REPIN = "Restore the pinned files, or run `citizen-bot plan pin` before the plan is merged."
_DECLARE = "Give each arm exactly the components that the plan declares for it."


def manifest_findings(manifests: Manifests, plan: Plan) -> list[Finding]:
    if set(manifests.arms) != set(plan.arms):
        message = f"The manifests are of {sorted(manifests.arms)}, not of {sorted(plan.arms)}"
        return [Finding(rule="arm-manifest", message=message, fix=_DECLARE)]
    found = [Finding(rule="arm-pinned", message=m, fix=_REPIN) for m in _unpinned(manifests, plan)]
    for name in plan.arms:
        found += [
            Finding(rule="arm-manifest", message=f"Arm {name} {fault}", fix=_DECLARE)
            for fault in islice(_undeclared(name, manifests, plan), _SHOWN)
        ]
    for (one, first), (other, second) in combinations(manifests.arms.items(), 2):
        found += [
            Finding(
                rule="one-variable",
                message=f"Arms {one} and {other} differ in {what}, outside the declared treatment",
                fix="List shared components in one order, and declare whatever else differs.",
            )
            for what in islice(_stray_differences(first, second), _SHOWN)
        ]
    return found


def _unpinned(manifests: Manifests, plan: Plan) -> Iterator[str]:
    pinned = plan.agent.source.digest if plan.agent.source else None
    if (seen := listing_digest(manifests.agent) if manifests.agent else None) != pinned:
        yield f"The agent's files have the digest {seen}, but the plan pins {pinned}"
    for name in sorted({name for arm in plan.arms.values() for name in arm.components}):
        pinned = plan.components[name].digest if name in plan.components else None
        if (seen := listing_digest(manifests.sources.get(name, ()))) != pinned:
            yield f"Component {name} has the digest {seen}, but the plan pins {pinned}"
    for task, image in manifests.images.items():
        for used in (image.digest, *image.earlier):
            if image.origin == "plan" and used != plan.image.digest:
                yield f"Task {task} has the image {used}, but the plan pins {plan.image.digest}"


def _undeclared(name: str, manifests: Manifests, plan: Plan) -> Iterator[str]:
    arm = manifests.arms[name]
    declared = {c: plan.components[c] for c in plan.arms[name].components if c in plan.components}
    if arm.components != {c: component.digest for c, component in declared.items()}:
        yield f"holds the components {arm.components}, which are not those it declares"
    if arm.agent != (plan.agent.source.digest if plan.agent.source else None):
        yield f"holds the agent {arm.agent}, which is not the one that the plan pins"
    pinned = {c: {(f.kind, f.content) for f in manifests.sources.get(c, ())} for c in declared}
    for file in arm.files:
        if not file.components or not declared.keys() >= set(file.components):
            yield f"holds {file.path}, which none of its components supplies"
        elif not file.generated and (file.kind, file.content) not in pinned[file.components[0]]:
            yield f"holds {file.path}, which is not a file of component {file.components[0]}"
    for c, component in declared.items():
        installed = {(file.kind, file.content) for file in arm.files if c in file.components}
        if not installed:
            yield f"holds nothing of component {c}"
        elif component.kind in ("files", "plugin") and not installed >= pinned[c]:
            yield f"lacks some files of component {c}"


def _stray_differences(first: ArmManifest, second: ArmManifest) -> Iterator[str]:
    treatment = first.components.keys() ^ second.components.keys()
    if first.variables != second.variables:
        yield "their variables"
    if first.command != second.command and not treatment:
        yield "their commands"
    sides = [{file.path: file for file in arm.files} for arm in (first, second)]
    for path in sorted(sides[0].keys() | sides[1].keys()):
        one, other = (side.get(path) for side in sides)
        if one != other and treatment.isdisjoint(_origins(one) + _origins(other)):
            yield path


def _origins(file: Installed | None) -> tuple[str, ...]:
    return file.components if file else ()
