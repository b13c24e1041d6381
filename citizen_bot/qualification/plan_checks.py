"""Checks of a qualification's plan and dataset, made before any spend."""

import posixpath
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

from citizen_bot.core.findings import Finding
from citizen_bot.plan.model import Guardrails, Plan
from citizen_bot.plan_checks.inputs import RUN_PIN
from citizen_bot.qualification.dataset import (
    Dataset,
    dataset_is_available,
    dataset_of,
    outlines,
    write_outline,
)
from citizen_bot.qualification.model import ARMS, MIN_GROUPS, SCORING_ARMS, Case, CaseIdentity
from citizen_bot.qualification.pages import SourcePage, fact_locations, first_page, retained_facts

if TYPE_CHECKING:
    from citizen_bot.plan.document import PlanDocument

_ROLES = dict(zip(ARMS, ("control", "baseline", "treatment", "treatment"), strict=True))
_UNUSED = (
    "judge",
    "sequential",
    "threshold",
    "power",
    "factors",
    "comparisons",
    "mechanisms",
    "stop_condition",
)
_PINS = ("dataset_digest", "labels_digest")
_MAX_GOAL_BYTES = 8000  # It shares one argument of the agent with the page.


def selector_pins(plan: Plan, root: Path) -> dict[str, str]:
    """Returns the dataset's digests for `plan pin`, and updates a private dataset's outline.

    Raises as `dataset_of` and `write_outline` do.
    """
    dataset = dataset_of(plan, root)
    write_outline(plan, root, dataset)
    return _pins(dataset)


def _pins(dataset: Dataset) -> dict[str, str]:
    hashes = (dataset.sha256, dataset.labels_sha256)
    return {key: f"sha256:{value}" for key, value in zip(_PINS, hashes, strict=True)}


def selector_findings(document: "PlanDocument") -> list[Finding]:
    """Returns the faults of a qualification's plan, or of a `selector` under another rule."""
    if not document.has("rule", "selector"):
        return []
    plan = document.plan
    if (plan.rule == "qualification") != (plan.selector is not None):
        message = "`selector` and `rule: qualification` go together."
        return [document.finding("selector-rule", ("selector",), message, "Give both, or neither.")]
    if plan.selector is None:
        return []
    unpinned = [
        document.finding("selector-pinned", ("selector", key), f"`{key}` is not pinned.", RUN_PIN)
        for key in _PINS
        if getattr(plan.selector, key) is None
    ]
    checks = (_arm_findings, _design_findings, _reach_findings)
    return [*unpinned, *(finding for check in checks for finding in check(document))]


def _reach_findings(document: "PlanDocument") -> Iterator[Finding]:
    if not document.has("tasks", "components", "agent"):
        return
    plan, dataset = document.plan, PurePosixPath(posixpath.normpath(document.plan.tasks.path))
    sources = {("components", name): part for name, part in plan.components.items()}
    for keys, source in [*sources.items(), (("agent", "source"), plan.agent.source)]:
        is_ours = source and not (source.git or source.package)
        if source and is_ours and dataset.is_relative_to(posixpath.normpath(source.path or ".")):
            message = f"`{'.'.join(keys)}` holds the dataset, which would put its answers in reach"
            fix = "Keep the dataset in a folder of its own."
            yield document.finding("answers-reachable", keys, message, fix)


def _arm_findings(document: "PlanDocument") -> Iterator[Finding]:
    if not document.has("arms"):
        return
    arms = document.plan.arms
    if [(name, arm.role) for name, arm in arms.items()] != list(_ROLES.items()):
        wanted = ", ".join(f"`{name}` (role {role})" for name, role in _ROLES.items())
        message, fix = "A qualification has its own four arms", f"List {wanted}, in that order."
        yield document.finding("selector-arms", ("arms",), message, fix)
        return
    for first, second in (ARMS[:2], SCORING_ARMS):
        if set(arms[first].components) != set(arms[second].components):
            message = f"`{first}` and `{second}` have different components"
            yield document.finding(
                "selector-arms", ("arms", second), message, "Make them the same."
            )
    if not set(arms["baseline"].components) <= set(arms["select"].components):
        message = "`baseline` has a component that `select` lacks"
        yield document.finding(
            "selector-arms", ("arms", "baseline"), message, "Give it to all four."
        )
    for name in sorted(set(arms["select"].components) - set(arms["baseline"].components)):
        component = document.plan.components.get(name) if document.has("components") else None
        if component and component.kind != "files":
            message = f"`{name}` changes the agent in `select` and not in `baseline`"
            fix = "Give it to all four arms. Only the selector's own `files` may differ."
            yield document.finding("selector-arms", ("components", name), message, fix)


def _design_findings(document: "PlanDocument") -> Iterator[Finding]:
    plan = document.plan
    if document.has("trials") and plan.trials != 1:
        message = "A qualification has one trial a task"
        yield document.finding("selector-design", ("trials",), message, "Set `trials: 1`.")
    if document.has("tasks") and plan.tasks.exclude:
        message, fix = "A qualification runs every case", "Take the case out of the dataset."
        yield document.finding("selector-design", ("tasks", "exclude"), message, fix)
    if document.has("isolate_cache") and not plan.isolate_cache:
        message = "The arms send the same text, so the later ones would profit from the cache"
        yield document.finding("selector-design", ("isolate_cache",), message, "Remove the line.")
    if document.has("guardrails") and plan.guardrails != Guardrails():
        message = "A qualification has its gates in place of guardrails"
        yield document.finding("selector-design", ("guardrails",), message, "Remove them.")
    for key in _UNUSED:
        if document.has(key) and getattr(plan, key):
            message = f"A qualification does not use `{key}`"
            yield document.finding("selector-design", (key,), message, "Remove it.")


def dataset_findings(document: "PlanDocument", root: Path) -> list[Finding]:
    """Returns where the dataset is not the pinned one, or no selector could qualify on it.

    Raises InputError if it cannot be read.
    """
    if not document.has("tasks", "selector") or (selector := document.plan.selector) is None:
        return []
    if not dataset_is_available(document.plan):  # The run checks the rest, before it spends.
        return small_class_findings(outlines(document.plan, root), document.plan.tasks.path)
    dataset = dataset_of(document.plan, root)
    findings = [
        document.finding("selector-pinned", ("selector", key), f"`{key}` is now {now}", RUN_PIN)
        for key, now in _pins(dataset).items()
        if getattr(selector, key) not in (None, now)
    ]
    for case in dataset.cases:
        page = first_page(dataset.read(case), selector.max_lines, selector.max_bytes)
        findings += unreachable_fact_findings(case, page, document.plan.tasks.path)
        if "\0" in case.goal or len(case.goal.encode()) > _MAX_GOAL_BYTES:
            message = f"The goal of {case.task_id!r} holds a NUL or is over {_MAX_GOAL_BYTES} bytes"
            findings.append(document.finding("goal-size", ("tasks",), message, "Shorten it."))
    return findings + small_class_findings(dataset.cases, document.plan.tasks.path)


def unreachable_fact_findings(case: Case, page: SourcePage, file: str) -> list[Finding]:
    """Returns a warning if no selector could retain every fact of the case."""
    found = fact_locations(case.critical_facts, page.original, page.start)
    reachable = retained_facts(found, page.whole, page.masked)
    lost = [
        f"fact {number} is {'on masked lines' if fact else 'outside the page'}"
        for number, (fact, kept) in enumerate(zip(found, reachable, strict=True), 1)
        if not kept
    ]
    if not lost:
        return []
    message = f"case {case.task_id!r} has a fact that can never be retained: {', '.join(lost)}"
    fix = f"Label a passage in lines {page.start}-{page.end} that holds no secret, or page more."
    return [
        Finding(rule="fact-unreachable", message=message, fix=fix, file=file, severity="warning")
    ]


def small_class_findings(cases: Iterable[CaseIdentity], file: str) -> list[Finding]:
    """Returns a warning for each class that has too few held-out groups to qualify."""
    groups: dict[str, set[str]] = defaultdict(set)
    for case in cases:
        groups[case.source_class].update([case.group_id] if case.split == "held_out" else [])
    return [
        Finding(
            rule="too-few-groups",
            message=f"class {name!r} cannot qualify: it has {len(held_out)} of the {MIN_GROUPS} "
            "held-out groups that it needs",
            fix="Add independent held-out groups, or take the class out of the dataset.",
            file=file,
            severity="warning",
        )
        for name, held_out in sorted(groups.items())
        if len(held_out) < MIN_GROUPS
    ]
