"""What the ledger holds about one plan: its starts, how they ended, and its bundles."""

from collections.abc import Sequence
from typing import Literal

from citizen_bot.bundle.index import INDEX, ROWS, bundle_name
from citizen_bot.bundle.labels import ORIGINAL_INDEX
from citizen_bot.bundle.listing import read_index
from citizen_bot.bundle.read import Bundle
from citizen_bot.bundle.run import CampaignStart, registered
from citizen_bot.core.hashing import canonical_digest, file_digest
from citizen_bot.core.model import Commit, Count, Digest, Model, Usd


class ShardState(Model):
    """What a shard's surviving records show, all starts told."""

    spent_usd: Usd = 0  # An upper bound.
    trials: Count = 0
    done: bool = False


class Closing(Model):
    """The publish job's account of a workflow's start. A resume begins from it."""

    start: int
    arrived: tuple[int, ...]  # The shards of this start whose records reached the publish job.
    idle: tuple[int, ...]  # Those that, by GitHub's record, never began their trials.
    shards: dict[int, ShardState]
    journals: Commit | None  # Holds the run folders, if there is more to run.

    @property
    def trials(self) -> int:
        return sum(state.trials for state in self.shards.values())

    def lost(self, start: CampaignStart) -> tuple[int, ...]:
        return tuple(one for one in start.launched if one not in (*self.arrived, *self.idle))


class Publication(Model):
    start: int  # The last start that the bundle lists.
    name: str
    digest: Digest
    rows: Digest  # Of rows.jsonl, which stays the same when a bundle is assembled again.
    trials: Count
    complete: bool
    exploratory: bool

    def may_lack(self, start: CampaignStart) -> bool:
        """A local shard can be lost for good, and a partial bundle backs no claim."""
        return not start.workflow_run and not self.complete


class History(Model):
    format: Literal[1] = 1
    plan_path: str
    starts: tuple[CampaignStart, ...] = ()
    closings: tuple[Closing, ...] = ()
    published: tuple[Publication, ...] = ()

    @property
    def registered_starts(self) -> list[CampaignStart]:
        return registered(self.starts)

    @property
    def begun(self) -> bool:
        """Whether a registered trial has run, or may have. From then on the plan is frozen."""
        for start in self.registered_starts:
            closing = self.closing_of(start)
            if not closing or closing.lost(start) or closing.trials:
                return True
        return False

    @property
    def result(self) -> Publication | None:
        """The latest bundle of the registered run."""
        return next((one for one in reversed(self.published) if not one.exploratory), None)

    def closing_of(self, start: CampaignStart) -> Closing | None:
        return next((one for one in reversed(self.closings) if one.start == start.number), None)

    def closing_before(self, start: CampaignStart) -> Closing | None:
        """Where a resume found the run."""
        earlier = [one for one in self.registered_starts if one.number < start.number]
        closings = filter(None, map(self.closing_of, reversed(earlier)))
        return next(closings, None) if start.kind == "resume" else None

    def is_the_run(self, digest: str) -> bool:
        """Whether the bundle with this digest holds the plan's one run, as it last stood."""
        latest = self.result
        return latest is not None and any(
            one.digest == digest and (one.start, one.rows) == (latest.start, latest.rows)
            for one in self.published
        )

    def lists(self, starts: Sequence[CampaignStart]) -> bool:
        """Whether these are the plan's first starts, with none left out."""
        return self.starts[: len(starts)] == tuple(starts)

    def start_after(self, bundle: Publication) -> CampaignStart | None:
        """The run's last start, if the bundle predates it."""
        later = [start for start in self.registered_starts if start.number > bundle.start]
        return later[-1] if later and not bundle.exploratory else None

    def accepts(self, bundle: Publication) -> bool:
        """A later bundle may add trials to a partial run. It never replaces any."""
        earlier = self.result
        if bundle.exploratory or not earlier:
            return True
        if bundle.start < earlier.start or bundle.trials < earlier.trials:
            return False
        if bundle.rows == earlier.rows:
            return True
        return not earlier.complete and (
            bundle.trials > earlier.trials or bundle.start > earlier.start
        )

    def adding(self, *entries: CampaignStart | Closing | Publication) -> "History":
        return History(
            plan_path=self.plan_path,
            starts=(*self.starts, *(one for one in entries if isinstance(one, CampaignStart))),
            closings=(*self.closings, *(one for one in entries if isinstance(one, Closing))),
            published=(*self.published, *(one for one in entries if isinstance(one, Publication))),
        )


def publication_of(bundle: Bundle) -> Publication:
    start, index = bundle.ticket.starts[-1], read_index(bundle.path)
    labelled = ORIGINAL_INDEX in bundle.files  # Such a copy answers to its original's digest.
    return Publication(
        start=start.number,
        name=bundle_name(bundle.document.name, bundle.ticket),
        digest=file_digest(bundle.path / (ORIGINAL_INDEX if labelled else INDEX)),
        rows=canonical_digest([one for name, one in index.files.items() if name.startswith(ROWS)]),
        trials=len(bundle.positions),
        complete=sum(stop.finished for stop in bundle.stops) == len(start.budgets_usd),
        exploratory=bundle.ticket.exploratory,
    )
