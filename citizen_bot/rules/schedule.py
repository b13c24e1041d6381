"""A plan's tasks and the order of its trials, as its rule gives them."""

from collections.abc import Sequence
from pathlib import Path

from citizen_bot.plan.document import PlanDocument
from citizen_bot.plan.model import Plan
from citizen_bot.plan.schedule import Slot
from citizen_bot.rules.registry import rule_named
from citizen_bot.tasks.manifest import TaskManifest, manifest_of


def task_manifest(document: PlanDocument, root: Path) -> TaskManifest:
    """Returns the tasks as they are on disk. Compare its digest with the plan's.

    Raises:
        CitizenError: The tasks cannot be found or read.
    """
    return manifest_of(document, rule_named(document.plan.rule).task_entries(document, root))


def schedule(plan: Plan, tasks: Sequence[str]) -> list[Slot]:
    """Returns every planned trial in order. The runner follows it, and the verifier checks it."""
    order = rule_named(plan.rule).trial_order(plan, tasks)
    return [Slot(position, *trial) for position, trial in enumerate(order, 1)]
