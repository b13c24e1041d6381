"""The ledger: a branch that records every start of every plan, and every bundle.

PLAN.json is a plan's history, and tickets/PLAN/N.json is what start N of a workflow hands to its
shards. A writer reads, decides, commits and pushes; if the push loses a race it decides again.
"""

import random
import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from citizen_bot.bundle.read import open_bundle
from citizen_bot.bundle.run import Ticket
from citizen_bot.core.errors import CheckFailedError, PrerequisiteError
from citizen_bot.core.files import decode, parse_json, validate
from citizen_bot.core.git import GitError, git, git_bytes
from citizen_bot.core.model import Model
from citizen_bot.github import remote
from citizen_bot.github.history import History, publication_of

BRANCH = "citizen-bot/ledger"
_TRIES = 20


class Change(NamedTuple):
    name: str  # The plan's.
    history: History
    message: str
    ticket: Ticket | None = None


class Ledger(NamedTuple):
    """The ledger as it stood at one commit."""

    root: Path
    commit: str | None

    @classmethod
    def fetch(cls, root: Path) -> "Ledger":
        try:
            return cls(root, remote.fetch_branch(root, BRANCH))
        except GitError as error:
            raise PrerequisiteError(
                f"The ledger (branch {BRANCH} on origin) cannot be read. Check the network and "
                f"your access to the repository.\n{error}"
            ) from error

    def history(self, name: str) -> History | None:
        data = remote.file_at(self.root, self.commit, history_file(name)) if self.commit else None
        return None if data is None else parse_history(data, name)

    def histories(self) -> dict[str, History]:
        listing = git(self.root, "ls-tree", "-z", "--name-only", self.commit) if self.commit else ""
        names = re.findall(r"([^\0]+)\.json\0", listing)
        return {name: history for name in names if (history := self.history(name))}

    def ticket(self, name: str, number: int) -> Ticket:
        path = _ticket_file(name, number)
        data = git_bytes(self.root, "cat-file", "blob", f"{self.commit}:{path}")
        return validate(Ticket, parse_json(decode(data, path), path), f"{BRANCH}:{path}")


def history_file(name: str) -> str:
    return f"{name}.json"


def parse_history(data: bytes, name: str) -> History:
    place = f"{BRANCH}:{history_file(name)}"
    return validate(History, parse_json(decode(data, place), place), place)


def update(root: Path, decide: Callable[[Ledger], Change | None]) -> Change | None:
    """Writes what `decide` returns for the ledger as it stands when the write lands."""
    ledger = Ledger.fetch(root)
    for attempt in range(_TRIES):
        if not (change := decide(ledger)):
            return None
        commit = _commit(ledger, change)
        try:
            remote.push(root, commit, BRANCH)
        except GitError as error:
            before, ledger = ledger, Ledger.fetch(root)
            if ledger.commit == before.commit:
                raise PrerequisiteError(
                    f"The push to the ledger (branch {BRANCH}) was rejected. It needs write "
                    "access to contents, and no branch rule that demands pull requests or "
                    f"checks there.\n{error}"
                ) from error
            if ledger.commit and remote.is_ancestor(root, commit, ledger.commit):
                return change  # Only the reply to the push was lost.
            time.sleep(random.uniform(0, 0.1 * attempt))
        else:
            return change
    raise PrerequisiteError(f"Other jobs kept writing to {BRANCH}. Try again.")


def record_bundle(root: Path, bundle_path: Path) -> None:
    """Enters a registered run's bundle. A local exploratory run is on no ledger."""
    bundle = open_bundle(bundle_path)
    if bundle.ticket.exploratory and not bundle.ticket.starts[-1].workflow_run:
        return
    name, publication = bundle.document.name, publication_of(bundle)

    def decide(ledger: Ledger) -> Change | None:
        history = ledger.history(name)
        if not history or not history.lists(bundle.ticket.starts):
            raise CheckFailedError(
                f"{bundle_path} lists starts that the ledger (branch {BRANCH}) does not. "
                "Run this in a clone of the repository that registered the plan."
            )
        if publication in history.published:
            return None
        if (later := history.start_after(publication)) and not publication.may_lack(later):
            raise CheckFailedError(
                f"{bundle_path} lacks start {later.number} of {name}, which has taken over the "
                "run. Publish the bundle that includes that start."
            )
        if not history.accepts(publication):
            raise CheckFailedError(
                f"{bundle_path} would replace results that the ledger already holds for {name}. "
                "Publish the recorded bundle, or join the latest run folder of every shard."
            )
        return Change(name, history.adding(publication), f"Record bundle {publication.name}")

    update(root, decide)


def _ticket_file(name: str, number: int) -> str:
    return f"tickets/{name}/{number}.json"


def _commit(ledger: Ledger, change: Change) -> str:
    files: dict[str, Model] = {history_file(change.name): change.history}
    if (ticket := change.ticket) and ticket.starts[-1].workflow_run:
        files[_ticket_file(change.name, ticket.starts[-1].number)] = ticket
    blobs = {
        path: remote.store(ledger.root, model.model_dump_json(indent=1).encode() + b"\n")
        for path, model in files.items()
    }
    return remote.commit_files(ledger.root, ledger.commit, blobs, change.message)
