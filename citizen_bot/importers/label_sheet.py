"""The blind spreadsheet on which people label a judge's sample."""

import csv
import io
from collections.abc import Mapping, Sequence
from pathlib import Path

from citizen_bot.bundle.questions import Case
from citizen_bot.core.errors import InputError
from citizen_bot.importers.table import read_table

_CELL_CHARACTERS = 16_000  # Excel cuts a cell at 32,767, and counts some characters twice.
_PASS = ("pass", "passed", "p", "yes", "y", "true", "1", "1.0")
_FAIL = ("fail", "failed", "f", "no", "n", "false", "0", "0.0")


def sheet_bytes(rubric: str, cases: Mapping[str, Case]) -> bytes:
    """CSV with a BOM, which spreadsheets take for UTF-8. A long text runs on in further columns."""
    texts = {id_: {"rubric": rubric, **case._asdict()} for id_, case in cases.items()}
    starts = {
        name: range(0, max(1, *(len(row[name]) for row in texts.values())), _CELL_CHARACTERS)
        for name in ("rubric", "task", "answer")
    }
    columns = [(name, start) for name in starts for start in starts[name]]
    out = io.StringIO()
    # Quoted throughout, or a spreadsheet that splits at semicolons could find a formula mid-text.
    writer = csv.writer(out, quoting=csv.QUOTE_ALL)
    writer.writerow(["id", "label", *(_heading(*column) for column in columns)])
    for id_, row in texts.items():
        cells = (_inert(row[name][start : start + _CELL_CHARACTERS]) for name, start in columns)
        writer.writerow([id_, "", *cells])
    return out.getvalue().encode("utf-8-sig")


def _heading(name: str, start: int) -> str:
    return f"{name} (part {start // _CELL_CHARACTERS + 1})" if start else name


def _inert(text: str) -> str:
    """An apostrophe keeps a spreadsheet from reading the text as a formula."""
    text = text.replace("\0", "␀")
    return f"'{text}" if text.lstrip().startswith(tuple("=+-@＝＋－＠")) else text


def read_labels(path: Path, ids: Sequence[str]) -> dict[str, bool]:
    """Whether each answer passes. The rows may be in any order, but none may be left out."""
    labels: dict[str, bool] = {}
    known = set(ids)
    for place, row in read_table(path, ["id", "label"]).rows():
        id_, word = row["id"].strip().lower(), row["label"].strip().lower()
        if id_ not in known:
            raise InputError(
                f"{place}: {row['id'][:40]!r} is no ID in this bundle's sample. "
                "Use the sheet that was exported from it, with its id column as it was."
            )
        if word not in (*_PASS, *_FAIL):
            found = f"the label {row['label'][:40]!r}" if word else "no label"
            raise InputError(f"{place}: {id_} has {found}. Write pass or fail.")
        if labels.setdefault(id_, word in _PASS) != (word in _PASS):
            raise InputError(f"{place}: {id_} is labelled both pass and fail. Keep one row for it.")
    if missing := [id_ for id_ in ids if id_ not in labels]:
        raise InputError(
            f"{path}: {len(missing)} of the {len(ids)} answers have no row, {missing[0]} among "
            "them. Label the whole sample: leaving out hard cases would flatter the judge."
        )
    return labels
