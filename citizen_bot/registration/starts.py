"""One plan, one run: whether a new start is allowed, and each shard's share of the budget."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal, NamedTuple

from citizen_bot import __version__
from citizen_bot.bundle.run import CampaignStart, RunAuthorization, WorkflowRun
from citizen_bot.core.errors import CheckFailedError
from citizen_bot.plan.document import PlanDocument
from citizen_bot.plan.schedule import assign_shards, schedule
from citizen_bot.registration import remote
from citizen_bot.registration.ledger import (
    History,
    Ledger,
    LedgerChange,
    ShardState,
    StartOutcome,
    update_ledger,
)
from citizen_bot.tasks.manifest import task_manifest

_LEAST_USD = 0.001  # Below this, what is left is only the rounding of slices.


class SecondStartError(CheckFailedError):
    def __init__(self, document: PlanDocument, why: str) -> None:
        super().__init__(f"{document.path} cannot be started again: {why}")


class BudgetShares(NamedTuple):
    budgets_usd: tuple[float, ...]
    shards: tuple[int, ...]  # To launch.
    new_usd: float  # What those shards may spend from now on.
    forfeited_usd: float = 0
    lost_shards: tuple[int, ...] = ()


class StartDecision(NamedTuple):
    kind: Literal["first", "resume", "exploratory"]
    slices: BudgetShares
    begins_anew: bool = False


def planned_trials(document: PlanDocument, root: Path, shards: int) -> list[int]:
    """How many trials fall to each shard."""
    plan, tasks = document.plan, task_manifest(document, root).names
    dealt = assign_shards(document, tasks, shards)
    counts = Counter(dealt[slot.task] for slot in schedule(plan, tasks))
    return [counts[shard] for shard in range(1, shards + 1)]


def open_history(document: PlanDocument, ledger: Ledger, tip: str) -> History:
    """The plan's history, if its one run is not over and the plan is as that run found it."""
    histories = ledger.histories()
    history = histories.pop(document.name, History(plan_path=document.path))
    for name, other in histories.items():
        if other.begun and other.registered_starts[0].plan == document.digest:
            raise SecondStartError(document, f"it is a copy of {name}, which has had its one run.")
    if remote.has_object(ledger.root, f"{tip}:bundles/{document.name}"):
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
    grant: StartDecision,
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


def exploratory_authorization(
    document: PlanDocument, starts: tuple[CampaignStart, ...]
) -> RunAuthorization:
    return RunAuthorization(
        tool_version=__version__,
        plan_path=document.path,
        exploratory=True,
        registration=None,
        starts=starts,
    )


def check_funds(document: PlanDocument, slices: BudgetShares) -> None:
    if slices.new_usd < _LEAST_USD:
        lost = f", of which lost shards forfeited ${slices.forfeited_usd:,.2f}"
        raise SecondStartError(
            document,
            f"nothing is left of its budget of ${document.campaign_usd:,.2f}"
            f"{lost if slices.forfeited_usd else ''}. Publish the partial bundle, or merge a "
            "dated entry in the deviation log that raises the campaign budget.",
        )


def start_change(
    document: PlanDocument, history: History, authorization: RunAuthorization
) -> LedgerChange:
    start = authorization.starts[-1]
    message = f"Record start {start.number} ({start.kind}) of {document.name}"
    if not history.begun:  # Until then the plan may move to another folder.
        history = history.model_copy(update={"plan_path": document.path})
    return LedgerChange(document.name, history.adding(start), message, authorization)


def record_start(root: Path, decide: Callable[[Ledger], LedgerChange]) -> RunAuthorization:
    change = update_ledger(root, decide)
    assert change and change.authorization
    return change.authorization


def divide_budget(usd: float, trials: Sequence[int]) -> tuple[float, ...]:
    """In proportion to trials, rounded down so that the parts never pass the whole."""
    total = sum(trials)
    if total in trials:
        return tuple(max(usd, 0) if count else 0 for count in trials)
    return tuple(math.floor(max(usd, 0) * count / total * 1e6) / 1e6 for count in trials)


def first_shares(campaign_usd: float, planned: Sequence[int]) -> BudgetShares:
    return BudgetShares(
        divide_budget(campaign_usd, planned), tuple(range(1, len(planned) + 1)), campaign_usd
    )


def resumed_shares(
    campaign_usd: float, planned: Sequence[int], last: CampaignStart, closing: StartOutcome
) -> BudgetShares:
    """Every shard has stopped, so what none of them spent is divided again."""
    states = [closing.shards.get(shard, ShardState()) for shard in range(1, len(planned) + 1)]
    lost = closing.lost(last)
    forfeited = last.forfeited_usd + sum(
        max(last.budgets_usd[shard - 1] - states[shard - 1].spent_usd, 0) for shard in lost
    )
    # A shard can have every trial and still be unfinished, when its judging is not.
    left = [
        0 if state.done else max(count - state.trials, 1)
        for count, state in zip(planned, states, strict=True)
    ]
    free = campaign_usd - forfeited - sum(state.spent_usd for state in states)
    shares = divide_budget(free, left)
    budgets = tuple(state.spent_usd + share for state, share in zip(states, shares, strict=True))
    shards = tuple(shard for shard, count in enumerate(left, 1) if count)
    return BudgetShares(budgets, shards, sum(shares), forfeited, lost)


def local_shares(
    campaign_usd: float, planned: Sequence[int], last: CampaignStart, shard: int, *, lost: bool
) -> BudgetShares:
    """Other shards may be running on other machines, so their slices never shrink."""
    budgets, forfeited = list(last.budgets_usd), last.forfeited_usd
    if lost:
        forfeited += budgets[shard - 1]
    else:
        raises = divide_budget(campaign_usd - forfeited - sum(budgets), planned)
        budgets = [budget + more for budget, more in zip(budgets, raises, strict=True)]
    others = sum(budgets[: shard - 1] + budgets[shard:])
    own = budgets[shard - 1] = max(campaign_usd - forfeited - others, 0)
    return BudgetShares(tuple(budgets), (shard,), own, forfeited, (shard,) if lost else ())
