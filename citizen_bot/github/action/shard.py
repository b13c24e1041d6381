"""`prepare`, `pack` and `sweep`: a shard's run folder, before and after its trials."""

import os
from pathlib import Path

from citizen_bot.bundle.index import TICKET
from citizen_bot.bundle.run import Ticket
from citizen_bot.core.errors import CheckFailedError
from citizen_bot.core.files import write_model
from citizen_bot.github.action import journals
from citizen_bot.github.action.job import Job, variable
from citizen_bot.github.history import History
from citizen_bot.github.ledger import Ledger
from citizen_bot.github.registration import check_clock
from citizen_bot.plan.document import read_plan
from citizen_bot.run.environment import run_id
from citizen_bot.run.journal import close_interrupted
from citizen_bot.sandbox.containers import ContainerManager
from citizen_bot.sandbox.engine import connect


def run_dir(job: Job, shard: int) -> Path:
    """Outside the workspace and the job's temporary folder, which the runner empties."""
    job.refuse_rerun()
    state = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state")
    return state / kept_at(job) / journals.folder_name(shard)


def kept_at(job: Job) -> str:
    return f"citizen-bot/runs/{job.site.repository}/{job.run_id}"


def granted(job: Job) -> tuple[History, Ticket] | None:
    """The ledger, not the workflow, says what this workflow run may do."""
    ledger = Ledger.fetch(job.root)
    for name, history in ledger.histories().items():
        for start in history.starts:
            if start.workflow_run and start.workflow_run.id == job.run_id:
                return history, ledger.ticket(name, start.number)
    return None


def prepare(job: Job, shard: int) -> None:
    folder = run_dir(job, shard)
    if not (grant := granted(job)):
        raise CheckFailedError(
            "The ledger has no start for this workflow run. Run the gate job first."
        )
    history, ticket = grant
    start = ticket.starts[-1]
    if shard not in start.launched or history.closing_of(start) or folder.exists():
        raise CheckFailedError(
            f"Start {start.number} of {ticket.plan_path} has no shard {shard} left to run. "
            "Dispatch the workflow anew."
        )
    if ticket.registration:
        check_clock(read_plan(job.root / ticket.plan_path), ticket.registration.merged_at)
    if (before := history.closing_before(start)) and before.journals:
        journals.restore(job.root, before.journals, shard, folder)
    write_model(folder / TICKET, ticket)


def pack(job: Job, shard: int) -> None:
    folder, staging = run_dir(job, shard), Path(variable("RUNNER_TEMP"), f"citizen-bot-{shard}")
    job.say(
        f"The records stay on this runner, in `{folder}`. If their upload fails, publish them "
        "with `citizen-bot bundle`, naming that folder and the other shards' artifacts, before "
        "you dispatch again.",
        "notice",
    )
    close_interrupted(folder)
    journals.copy_public(folder, staging / journals.folder_name(shard))
    job.output(path=staging)


def sweep(job: Job, shard: int) -> None:
    """A resume has a folder of its own, so nothing later would remove a killed shard's containers.

    It is a step after the upload, so that an engine that hangs cannot hold back the records.
    """
    ContainerManager(connect(), run_id(run_dir(job, shard))).remove_all()
