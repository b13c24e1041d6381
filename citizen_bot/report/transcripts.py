"""The trials of the HTML report. A record is embedded as the bundle holds it, compressed."""

import base64
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from citizen_bot.bundle.listing import read_index
from citizen_bot.bundle.pieces import PIECE_BYTES, read_pieces
from citizen_bot.bundle.records import record_name
from citizen_bot.bundle.row import Row
from citizen_bot.core.files import MIB
from citizen_bot.report import numbers

MAX_EMBEDDED_BYTES = 48 * MIB  # Compressed. The page opens the rest from the bundle's folder.


def index(rows: Sequence[Row]) -> dict[str, list[dict[str, object]]]:
    """By task: what the page knows of each attempt before it unpacks the record."""
    by_task = defaultdict(list)
    for row in rows:
        known = row.model_dump(include={"position", "arm", "trial", "passed"})
        by_task[row.task].append({**known, "facts": _facts(row)})
    return by_task


def digests(rows: Sequence[Row], embedded: Sequence[int], bundle: Path) -> dict[str, str]:
    """Of the files that are left out, so that the page shows no other file in their place."""
    left_out = {record_name(row.position) for row in rows} - set(map(record_name, embedded))
    files = read_index(bundle).files if left_out else {}
    return {
        name: digest for name, digest in files.items() if name.rstrip(".0123456789") in left_out
    }


def _facts(row: Row) -> str:
    facts = [
        "" if row.outcome == "completed" else row.outcome,
        numbers.usd_between(row.cost_low_usd, row.cost_high_usd),
        numbers.count(row.requests, "request"),
        "" if row.agent_seconds is None else f"{row.agent_seconds:,.1f}\u00a0s",
        "fallback model" if row.fallback else "",
        row.detail[:300],
    ]
    return " · ".join(filter(None, facts))


def to_embed(rows: Sequence[Row], bundle: Path, limit: int) -> list[int]:
    """Positions, with all arms of a trial or none: first where they disagree, then by trial."""
    trials: dict[tuple[int, str], list[Row]] = defaultdict(list)
    for row in rows:
        trials[row.trial, row.task].append(row)
    positions: list[int] = []
    for key in sorted(trials, key=lambda key: (len({r.passed for r in trials[key]}) == 1, key)):
        sizes = [(bundle / record_name(row.position)).stat().st_size for row in trials[key]]
        if sum(sizes) <= limit and max(sizes) < PIECE_BYTES:
            limit -= sum(sizes)
            positions += (row.position for row in trials[key])
    return positions


def packed(positions: Sequence[int], bundle: Path) -> Iterator[tuple[int, str]]:
    for position in positions:
        data = b"".join(read_pieces(bundle / record_name(position)))
        yield position, base64.b64encode(data).decode()
