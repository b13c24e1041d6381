"""Recorded downloads, what the trials missed of them, and what was held back from checks."""

from collections.abc import Mapping, Sequence

from citizen_bot.bundle.environment import Environment, RecordedDownload
from citizen_bot.bundle.index import AUDIT
from citizen_bot.core import numbers
from citizen_bot.core.page import Block, Fold, Footnote, Table, Text, non_empty, say
from citizen_bot.report.model import RunSummary

ROWS_IN_MARKDOWN = 100
ROWS_IN_HTML = 5000
_LONGEST = 300  # Characters of an address or a path.
_RECORDS = "the trials' records"


def environment(run: RunSummary, most: int = ROWS_IN_MARKDOWN) -> list[Block]:
    """Returns a fold for each thing that the run has any of, with at most `most` rows a table."""
    arms = list(run.plan.arms)
    return non_empty(
        _downloads(run.environment.downloads, most),
        _misses(run.environment, arms, most),
        _held_back(run.environment, arms, most),
    )


def _downloads(recorded: Sequence[RecordedDownload], most: int) -> Fold:
    rows = [
        [
            _request(each),
            say("`{}`", each.download.digest),
            f"{each.download.size:,}",
            " and ".join(each.phases),
            f"{each.tasks:,}",
        ]
        for each in recorded[:most]
    ]
    table = Table(["Address", "Digest", "Bytes", "Given to", "Tasks"], rows, "llrlr")
    return Fold(
        f"Downloads: {len(recorded):,} recorded in the audit, and replayed to every arm alike",
        non_empty(table, _rest(len(recorded) - most, say("`{}`", AUDIT))),
    )


def _request(recorded: RecordedDownload) -> Text:
    download = recorded.download
    method = "" if download.method == "GET" else f"{download.method} "
    status = "" if download.status == 200 else f" (status {download.status})"
    return say("{}{}{}", method, _code(download.url), status)


def _misses(found: Environment, arms: Sequence[str], most: int) -> Fold:
    rows = [["any address", phase, *_counts(n, arms)] for phase, n in found.missed.items()]
    rows += [[_code(m.url), m.phase, *_counts(m.attempts, arms)] for m in found.misses[:most]]
    return Fold(
        f"Download misses: {len(found.misses):,} asked for and not recorded",
        non_empty(
            _by_arm(["Attempts that missed", "Asked by"], arms, rows),
            _rest(len(found.misses) - most, _RECORDS),
        ),
    )


def _held_back(found: Environment, arms: Sequence[str], most: int) -> Fold:
    rows = [
        [_code(change.path), change.reason[:_LONGEST], *_counts(change.attempts, arms)]
        for change in found.held_back[:most]
    ]
    return Fold(
        f"Held back from checks: {numbers.count(len(found.held_back), 'changed path')}",
        non_empty(
            _by_arm(["Attempts that changed", "Why it was undone"], arms, rows),
            _rest(len(found.held_back) - most, _RECORDS),
        ),
    )


def _by_arm(columns: Sequence[Text], arms: Sequence[str], rows: Sequence[Sequence[Text]]) -> Table:
    return Table([*columns, *map(_code, arms)], rows, "ll" + "r" * len(arms))


def _counts(attempts: Mapping[str, int], arms: Sequence[str]) -> list[Text]:
    return [f"{attempts.get(arm, 0):,}" for arm in arms]


def _code(text: str) -> Text:
    return say("`{}`", text if len(text) <= _LONGEST else f"{text[:_LONGEST]}…")


def _rest(left_out: int, place: Text) -> Footnote | None:
    return (
        Footnote(say("The other {} are in {}.", f"{left_out:,}", place)) if left_out > 0 else None
    )
