"""Handing a judge's sample to people, and putting their labels into a copy of the bundle."""

import shutil
import tempfile
from datetime import UTC, datetime
from pathlib import Path

from citizen_bot.bundle.index import INDEX
from citizen_bot.bundle.labels import DERIVED, LABELS, ORIGINAL_INDEX, SUFFIX, Labels, Source
from citizen_bot.bundle.questions import Case
from citizen_bot.bundle.read import Bundle, open_bundle
from citizen_bot.core.errors import CheckFailedError, InputError
from citizen_bot.core.files import write_model
from citizen_bot.core.hashing import canonical_digest
from citizen_bot.importers.label_sheet import read_labels, sheet_bytes
from citizen_bot.run.assemble import write_derived, write_index
from citizen_bot.verifier.judge_file import JudgeFile, read_judge_file
from citizen_bot.verifier.verify import verify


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


def import_labels(bundle_path: Path, sheet: Path, by: Source, labeller: str) -> Path:
    """The labelled copy, beside the bundle."""
    bundle, file, name = _open(bundle_path)
    if file.labels:
        raise InputError(f"{bundle_path} is labelled already. Give the bundle that the run made.")
    target = bundle_path.resolve().with_name(name + SUFFIX)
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
        derived = shutil.ignore_patterns(*(f"{name}*" for name in DERIVED))  # With their pieces.
        folder = shutil.copytree(bundle_path, Path(scratch, "bundle"), ignore=derived)
        (folder / INDEX).rename(folder / ORIGINAL_INDEX)
        write_model(folder / LABELS, labels)
        write_derived(folder)
        write_index(folder)
        folder.rename(target)
    return target


def _open(path: Path) -> tuple[Bundle, JudgeFile, str]:
    verification = verify(path)
    if not verification.valid:
        raise CheckFailedError(f"{path} is not valid. See why with `citizen-bot verify {path}`.")
    bundle = open_bundle(path)
    file = read_judge_file(bundle, verification.rows)
    if file is None:
        raise InputError(f"{path}: its plan has no `judge`, so there is nothing to label.")
    if not file.sample:
        raise CheckFailedError(f"{path}: no attempt passed its check, so nothing was judged.")
    if file.open_questions:
        raise CheckFailedError(f"{path}: the judge has not finished. Resume the run first.")
    return bundle, file, verification.name


def _sample(bundle: Bundle, file: JudgeFile) -> dict[str, tuple[int, Case]]:
    """By an ID that gives no arm away, fits no other run, and cannot be read as a number."""
    sample = {}
    for position in file.sample:
        if case := file.case(position):
            digest = canonical_digest([bundle.document.digest, position, case])
            sample[f"answer-{digest[-10:]}"] = position, case
    return sample
