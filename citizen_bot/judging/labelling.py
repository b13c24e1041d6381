"""Handing a judge's sample to people as a blind spreadsheet, and importing their labels."""

import csv
import io
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path

from citizen_bot.bundle.index import DERIVED_FILES, INDEX, LABELLED_SUFFIX, LABELS, ORIGINAL_INDEX
from citizen_bot.bundle.read import Bundle, open_bundle
from citizen_bot.core.errors import CheckFailedError, InputError
from citizen_bot.core.files import write_model
from citizen_bot.core.hashing import canonical_digest
from citizen_bot.importers.table import read_table
from citizen_bot.judging.judgments import JudgeRecords, read_judge_records
from citizen_bot.judging.model import Labels, LabelSource
from citizen_bot.judging.questions import JudgedAnswer
from citizen_bot.run.assemble import write_derived, write_index
from citizen_bot.verifier.verify import verify

_CELL_CHARACTERS = 16_000  # Excel cuts a cell at 32,767, and counts some characters twice.
_PASS = ("pass", "passed", "p", "yes", "y", "true", "1", "1.0")
_FAIL = ("fail", "failed", "f", "no", "n", "false", "0", "0.0")


def export_sample(bundle_path: Path, sheet: Path) -> int:
    """How many answers the new sheet holds."""
    bundle, file, _ = _open(bundle_path)
    if sheet.resolve().is_relative_to(bundle_path.resolve()):
        raise InputError(f"{sheet}: a bundle takes no further file. Put the sheet elsewhere.")
    sample = _sample(bundle, file)
    data = sheet_bytes(file.judge.rubric, {id_: case for id_, (_, case) in sample.items()})
    try:
        with sheet.open("xb") as out:
            out.write(data)
    except FileExistsError:
        raise InputError(f"{sheet} exists, and may hold labels. Name another file.") from None
    return len(sample)


def import_labels(bundle_path: Path, sheet: Path, by: LabelSource, labeller: str) -> Path:
    """The labelled copy, beside the bundle."""
    bundle, file, name = _open(bundle_path)
    if file.labels:
        raise InputError(f"{bundle_path} is labelled already. Give the bundle that the run made.")
    target = bundle_path.resolve().with_name(name + LABELLED_SUFFIX)
    if target.exists():
        raise CheckFailedError(
            f"{target} is already there, and a bundle is never overwritten. "
            "If it is unpublished and its labels are wrong, move it away."
        )
    sample = _sample(bundle, file)
    given = read_labels(sheet, list(sample))
    passed = {position: given[id_] for id_, (position, _) in sample.items()}
    labels = Labels(by=by, labeller=labeller, imported_at=datetime.now(UTC), passed=passed)
    with tempfile.TemporaryDirectory(prefix=".labelling-", dir=target.parent) as scratch:
        # The wildcard takes in the parts of a split file.
        derived = shutil.ignore_patterns(*(f"{name}*" for name in DERIVED_FILES))
        folder = shutil.copytree(bundle_path, Path(scratch, "bundle"), ignore=derived)
        (folder / INDEX).rename(folder / ORIGINAL_INDEX)
        write_model(folder / LABELS, labels)
        write_derived(folder)
        write_index(folder)
        folder.rename(target)
    return target


def sheet_bytes(rubric: str, cases: Mapping[str, JudgedAnswer]) -> bytes:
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


def _open(path: Path) -> tuple[Bundle, JudgeRecords, str]:
    verification = verify(path)
    if not verification.valid:
        raise CheckFailedError(f"{path} is not valid. See why with `citizen-bot verify {path}`.")
    bundle = open_bundle(path)
    file = read_judge_records(bundle, verification.rows)
    if file is None:
        raise InputError(f"{path}: its plan has no `judge`, so there is nothing to label.")
    if not file.sample:
        raise CheckFailedError(f"{path}: no attempt passed its check, so nothing was judged.")
    if file.open_questions:
        raise CheckFailedError(f"{path}: the judge has not finished. Resume the run first.")
    return bundle, file, verification.name


def _sample(bundle: Bundle, file: JudgeRecords) -> dict[str, tuple[int, JudgedAnswer]]:
    """By an ID that gives no arm away, fits no other run, and cannot be read as a number."""
    sample = {}
    for position in file.sample:
        if case := file.case(position):
            digest = canonical_digest([bundle.document.digest, position, case])
            sample[f"answer-{digest[-10:]}"] = position, case
    return sample


def _heading(name: str, start: int) -> str:
    return f"{name} (part {start // _CELL_CHARACTERS + 1})" if start else name


def _inert(text: str) -> str:
    """An apostrophe keeps a spreadsheet from reading the text as a formula."""
    text = text.replace("\0", "␀")
    return f"'{text}" if text.lstrip().startswith(tuple("=+-@＝＋－＠")) else text
