"""One plan, one run: what a new start may launch and spend, given those before it."""

from collections import Counter
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal, NamedTuple

from citizen_bot import __version__
from citizen_bot.bundle.run import CampaignStart, Ticket, WorkflowRun
from citizen_bot.core.errors import CheckFailedError
from citizen_bot.github import remote
from citizen_bot.github.history import History
from citizen_bot.github.ledger import Change, Ledger, update
from citizen_bot.github.slices import Slices
from citizen_bot.plan.document import PlanDocument
from citizen_bot.plan.schedule import deal, schedule
from citizen_bot.tasks.manifest import task_manifest

_LEAST_USD = 0.001  # Below this, what is left is only the rounding of slices.


class SecondStartError(CheckFailedError):
    def __init__(self, document: PlanDocument, why: str) -> None:
        super().__init__(f"{document.path} cannot be started again: {why}")


class Grant(NamedTuple):
    kind: Literal["first", "resume", "exploratory"]
    slices: Slices
    begins_anew: bool = False


def planned_trials(document: PlanDocument, root: Path, shards: int) -> list[int]:
    """How many trials fall to each shard."""
    plan, tasks = document.plan, task_manifest(document, root).names
    dealt = deal(document, tasks, shards)
    counts = Counter(dealt[slot.task] for slot in schedule(plan, tasks))
    return [counts[shard] for shard in range(1, shards + 1)]


def open_history(document: PlanDocument, ledger: Ledger, tip: str) -> History:
    """The plan's history, if its one run is not over and the plan is as that run found it."""
    histories = ledger.histories()
    history = histories.pop(document.name, History(plan_path=document.path))
    for name, other in histories.items():
        if other.begun and other.registered_starts[0].plan == document.digest:
            raise SecondStartError(document, f"it is a copy of {name}, which has had its one run.")
    if remote.holds(ledger.root, f"{tip}:bundles/{document.name}"):
        raise SecondStartError(
            document,
            f"its result is published in bundles/{document.name}, which never changes. "
            "Register a new plan for a new run.",
        )
    if history.result and history.result.complete:
        raise SecondStartError(
            document, "its one run is complete. Merge its bundle, whatever that shows."
        )
    if history.begun and history.registered_starts[0].plan != document.digest:
        raise SecondStartError(
            document,
            "it was edited above its deviation log after its run began. Restore that part.",
        )
    return history


def new_start(
    document: PlanDocument,
    grant: Grant,
    number: int,
    commit: str | None,
    workflow_run: WorkflowRun | None = None,
) -> CampaignStart:
    slices = grant.slices
    return CampaignStart(
        number=number,
        kind=grant.kind,
        at=datetime.now(UTC),
        plan=document.digest,
        commit=commit,
        budgets_usd=slices.budgets_usd,
        shards=slices.shards if len(slices.shards) < len(slices.budgets_usd) else (),
        forfeited_usd=slices.forfeited_usd,
        lost_shards=slices.lost_shards,
        begins_anew=grant.begins_anew,
        workflow_run=workflow_run,
    )


def exploratory_ticket(document: PlanDocument, starts: tuple[CampaignStart, ...]) -> Ticket:
    return Ticket(
        tool_version=__version__,
        plan_path=document.path,
        exploratory=True,
        registration=None,
        starts=starts,
    )


def check_funds(document: PlanDocument, slices: Slices) -> None:
    if slices.new_usd < _LEAST_USD:
        lost = f", of which lost shards forfeited ${slices.forfeited_usd:,.2f}"
        raise SecondStartError(
            document,
            f"nothing is left of its budget of ${document.campaign_usd:,.2f}"
            f"{lost if slices.forfeited_usd else ''}. Publish the partial bundle, or merge a "
            "dated entry in the deviation log that raises the campaign budget.",
        )


def start_change(document: PlanDocument, history: History, ticket: Ticket) -> Change:
    start = ticket.starts[-1]
    message = f"Record start {start.number} ({start.kind}) of {document.name}"
    if not history.begun:  # Until then the plan may move to another folder.
        history = history.model_copy(update={"plan_path": document.path})
    return Change(document.name, history.adding(start), message, ticket)


def record_start(root: Path, decide: Callable[[Ledger], Change]) -> Ticket:
    change = update(root, decide)
    assert change and change.ticket
    return change.ticket
