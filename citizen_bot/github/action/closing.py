"""Gathering what a start's shards left behind, and accounting for it on the ledger."""

from itertools import takewhile
from pathlib import Path

from citizen_bot.bundle.index import TICKET
from citizen_bot.bundle.run import Ticket
from citizen_bot.core.errors import CheckFailedError
from citizen_bot.core.files import write_model
from citizen_bot.github import ledger
from citizen_bot.github.action import journals
from citizen_bot.github.action.job import Job
from citizen_bot.github.api import Api
from citizen_bot.github.history import Closing, History, ShardState
from citizen_bot.github.replies import Job as JobReply
from citizen_bot.plan.document import PlanDocument
from citizen_bot.run.folder import is_finished, spent_usd, stored
from citizen_bot.run.journal import close_interrupted

# As the campaign workflow names them.
GATE_JOB, SHARD_JOB, PUBLISH_JOB = "gate", "shard {}", "publish"
TRIALS_STEP = "Run the trials"


def gather(
    job: Job, document: PlanDocument, history: History, ticket: Ticket, artifacts: Path, into: Path
) -> Closing:
    """Each shard's latest records: this start's if they arrived, else those kept before it."""
    start, prices = ticket.starts[-1], document.plan.prices
    assert prices and start.workflow_run  # The gate checked the plan and made the start.
    before, arrived, states = history.closing_before(start), [], {}
    for shard in range(1, len(start.budgets_usd) + 1):
        source, folder = (place / journals.folder_name(shard) for place in (artifacts, into))
        if shard in start.launched and stored(source / TICKET, Ticket) == ticket:
            journals.copy_public(source, folder)
            arrived.append(shard)
        elif before and before.journals:
            journals.restore(job.root, before.journals, shard, folder)
        if folder.exists():
            close_interrupted(folder)
            write_model(folder / TICKET, ticket)
            trials = len(list(folder.glob("trials/*")))
            spent = spent_usd(folder, prices)
            states[shard] = ShardState(spent_usd=spent, trials=trials, done=is_finished(folder))
    absent = [shard for shard in start.launched if shard not in arrived]
    jobs = Api(job.site).jobs(job.run_id, start.workflow_run.attempt) if absent else []
    idle = tuple(shard for shard in absent if _spent_nothing(shard, jobs))
    return Closing(
        start=start.number, arrived=tuple(arrived), idle=idle, shards=states, journals=None
    )


def _spent_nothing(shard: int, jobs: list[JobReply]) -> bool:
    """Only on GitHub's positive word: the job never got a runner, or failed before its trials."""
    began = [job for job in jobs if job.runner_name or job.steps]
    job = next((job for job in jobs if job.name == SHARD_JOB.format(shard)), None)
    if not job:  # A run that is cancelled at its gate has no matrix.
        return {job.name for job in began} - {PUBLISH_JOB} == {GATE_JOB}
    if job not in began:
        return job.conclusion is not None
    if job.steps and job.steps[0].conclusion == "failure":  # The runner's set-up; no step follows.
        return True
    # Skipped alone is not enough: a job that is killed midway can show every step as skipped.
    earlier = takewhile(lambda step: step.name != TRIALS_STEP, job.steps)
    return any(step.conclusion == "failure" for step in earlier) and any(
        step.name == TRIALS_STEP and step.conclusion == "skipped" for step in job.steps
    )


def check_replaces_nothing(history: History, ticket: Ticket, closing: Closing) -> None:
    """The publish job may be run again, but only to finish what it began."""
    start = ticket.starts[-1]
    if not ticket.exploratory and history.registered_starts[-1] != start:
        raise CheckFailedError(
            f"Start {history.registered_starts[-1].number} has taken over from this one. "
            "Its publish job publishes the run."
        )
    earlier = history.closing_of(start)
    if earlier and any(earlier.shards[one] != closing.shards.get(one) for one in earlier.arrived):
        raise CheckFailedError(
            "The artifacts are not those that this job found before, and results are never "
            "replaced. What it published then stands."
        )


def record(root: Path, plan_name: str, ticket: Ticket, closing: Closing, folders: Path) -> None:
    shards = range(1, len(ticket.starts[-1].budgets_usd) + 1)
    finished = all(closing.shards.get(shard, ShardState()).done for shard in shards)
    if closing.trials and not finished and not ticket.exploratory:
        closing = closing.model_copy(update={"journals": journals.keep(root, plan_name, folders)})

    def decide(book: ledger.Ledger) -> ledger.Change | None:
        history = book.history(plan_name)
        if not history or history.closing_of(ticket.starts[-1]) == closing:
            return None
        check_replaces_nothing(history, ticket, closing)
        message = f"Close start {closing.start} of {plan_name}"
        return ledger.Change(plan_name, history.adding(closing), message)

    ledger.update(root, decide)
