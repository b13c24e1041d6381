"""The files that derive from the records, as published, beside what derives from them now."""

import re
from collections import OrderedDict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from citizen_bot.bundle.index import FIGURES, PLAN, REPORT, ROWS
from citizen_bot.bundle.listing import UnsafeBundleError, cause, fault
from citizen_bot.bundle.read import Bundle
from citizen_bot.bundle.row import Row
from citizen_bot.bundle.strict import strict_json
from citizen_bot.core.errors import InputError
from citizen_bot.core.files import validate
from citizen_bot.verifier.figures import ABSENT, Difference, differences, figures_of
from citizen_bot.verifier.model import Run, Verification

_MOST_KEPT = 1000  # Of the differences in one file. A few are enough to refuse it.


class RowFault(NamedTuple):
    line: int | None
    field: str  # Or "order", "held-back", or what is lacking: "record" or "row".
    message: str


@dataclass(frozen=True)
class Published:
    derived: Verification  # From the records and the plan alone.
    run: Run
    rows: list[RowFault]
    figures: list[Difference]
    report: str
    plan_text: str


def read_published(bundle: Bundle, derived: Verification, run: Run) -> Published:
    name = ROWS
    try:
        rows = list(_row_faults(bundle, derived))
        name = FIGURES
        figures = list(differences(bundle.json(FIGURES), figures_of(derived)))
        name = REPORT
        return Published(derived, run, rows, figures, bundle.text(REPORT), bundle.text(PLAN))
    except InputError as error:
        raise UnsafeBundleError(fault("well-formed", name, cause(error, name))) from error


def row_line(row: Row) -> str:
    return row.model_dump_json() + "\n"


def _row_faults(bundle: Bundle, derived: Verification) -> Iterator[RowFault]:
    waiting = OrderedDict((row.position, row) for row in derived.rows)
    recorded, last, faults = set(bundle.positions), 0, 0
    for number, match in enumerate(re.finditer(r".*\n|.+", bundle.text(ROWS)), 1):
        expected = next(iter(waiting.values()), None)
        if expected and match[0] == row_line(expected) and expected.position > last:
            last = waiting.pop(expected.position).position
            continue
        if (faults := faults + 1) > len(recorded) + _MOST_KEPT:
            break
        stored = validate(Row, strict_json(match[0], f"line {number}"), f"line {number}")
        if stored.position <= last:
            yield RowFault(number, "order", f"Trial {stored.position} is repeated or out of order")
        last = stored.position
        if stored.position not in recorded:
            yield RowFault(number, "record", f"Trial {stored.position} has a row and no record")
        elif row := waiting.pop(stored.position, None):
            yield from _changed_fields(number, stored, row)
    for position in waiting:
        yield RowFault(None, "row", f"Trial {position} has a record and no row")


def _changed_fields(line: int, stored: Row, derived: Row) -> Iterator[RowFault]:
    if derived.outcome == "contaminated" and (stored.passed or stored.outcome != derived.outcome):
        message = f"Trial {stored.position} must fail, since {derived.detail}"
        yield RowFault(line, "held-back", message)
    # A field that a later release added is not expected, and `detail` is a sentence.
    fields = stored.model_fields_set - {"detail"}
    pair = (row.model_dump(mode="json", include=fields) for row in (stored, derived))
    for keys, found, expected in differences(next(pair), next(pair)):
        message = (
            f"{dotted(keys)} is {shown(found)}, and the trial's record gives {shown(expected)}"
        )
        yield RowFault(line, str(keys[0]), f"Trial {stored.position}: {message}")


def dotted(keys: tuple[str | int, ...]) -> str:
    return ".".join(map(str, keys))[:200]


def shown(value: object) -> str:
    if isinstance(value, list | dict):
        return f"a list of {len(value)}"
    if isinstance(value, float):
        return f"{value:.9g}"
    return "absent" if value is ABSENT else "null" if value is None else str(value)[:80]
