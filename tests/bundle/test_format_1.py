"""Bundles and run folders of format 1 keep their own rows and verdicts.

format1.tar.xz was made by release 0.1.1, from made-up records. The arms are equal, and 2 of 5
control attempts write `/tests export-ignore` into a file. It holds the bundle, the run folder as it
was halfway, and the index of the bundle that 0.1.1 assembled from that folder.
"""

import json
import tarfile
from pathlib import Path

import pytest

from citizen_bot import __version__, verify
from citizen_bot.bundle.read import open_bundle
from citizen_bot.bundle.record import Check, Start
from citizen_bot.bundle.record_reader import record_name
from citizen_bot.run.assemble import assemble
from tests.support.forger import Forger
from tests.support.judging import JudgedRun, labelled
from tests.support.runs import write_record


@pytest.fixture
def old(tmp_path):
    with tarfile.open(Path(__file__).with_name("format1.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path


def test_a_bundle_keeps_the_verdict_of_its_own_rules_and_the_words_of_its_report(old):
    found = verify(old / "bundle")

    assert (found.valid, found.verdict, found.analysis.saving_percent) == (True, "supported", 24)
    assert found.cautions == ("16 of the attempts of bare reached for a held-back path and fail.",)


def test_its_rows_and_report_derive_again_byte_for_byte(old):
    forger = Forger(old / "bundle", old / "copy")

    forger.derive_again()

    for name in ("rows.jsonl", "report.md"):
        assert (forger.path / name).read_bytes() == (old / "bundle" / name).read_bytes()


def test_an_unfinished_folder_gives_the_bundle_that_it_gave_before(old):
    before = json.loads((old / "unfinished-bundle.json").read_text())

    now = json.loads((assemble([old / "unfinished"], old / "out") / "bundle.json").read_text())

    for index in (before, now):  # Its last digits differ between versions of numpy.
        del index["files"]["figures.json"]
    assert now == before | {"tool_version": __version__}


def test_a_resumed_folder_holds_rows_of_both_formats(old):
    whole = open_bundle(old / "bundle")
    for position in whole.positions[40:]:
        start, *rest, _ = whole.record(position).entries()
        assert isinstance(start, Start) and isinstance(rest[-1], Check)
        entries = [start.model_copy(update={"format": 2}), *rest]
        write_record(old / "unfinished" / record_name(position), entries)

    bundle = assemble([old / "unfinished"], old / "out")

    found = verify(bundle)
    assert (found.valid, open_bundle(bundle).format) == (True, 2)
    assert found.rows[:40] == verify(old / "bundle").rows[:40]
    assert all(row.passed and row.format == 2 for row in found.rows[40:])
    assert found.verdict is None and "error rate of bare" in found.withheld[0]


def test_a_labelled_copy_keeps_the_format(tmp_path):
    run = JudgedRun(tmp_path, record_format=1, exploratory=True)
    run.judge()

    copy = labelled(run.bundle())

    assert verify(copy).valid and verify(copy).judging.agreement
    assert open_bundle(copy).format == 1
