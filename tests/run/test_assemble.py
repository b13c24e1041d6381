"""Joining run folders into a bundle."""

import gzip
import random
import shutil

import pytest

from citizen_bot import verify
from citizen_bot.bundle import index, split_files
from citizen_bot.bundle.read import open_bundle
from citizen_bot.bundle.record import Output
from citizen_bot.bundle.record_reader import record_name
from citizen_bot.core.errors import CheckFailedError, InputError
from citizen_bot.core.files import write_model
from citizen_bot.core.redaction import Redactor, secret_values
from citizen_bot.run import assemble as assembler
from citizen_bot.run.assemble import assemble
from citizen_bot.run.journal import RecordWriter, locked
from tests.support.breakages import KEY
from tests.support.bundles import build_bundle
from tests.support.command import citizen_bot
from tests.support.runs import Attempt, MadeUpRun, effect, write_record


def ran(root, attempts=None, **options):
    run = MadeUpRun(root, **{"tasks": 3, "trials": 2} | options)
    run.write(effect(run.plan), attempts)
    return run


def contents(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def test_shards_joined_give_the_rows_of_an_unsharded_run(tmp_path):
    one, three = (build_bundle(tmp_path / str(n), tasks=6, shards=n) for n in (1, 3))

    for name in ("rows.jsonl", "figures.json", "audit.json"):
        assert (one / name).read_bytes() == (three / name).read_bytes()
    assert verify(three).valid


def test_the_same_folders_give_the_same_bytes_however_they_are_named(tmp_path):
    run = ran(tmp_path, shards=3)
    copy = shutil.copytree(run.run_dir(2), tmp_path / "artifact")

    first = assemble([run.folder], tmp_path / "first")
    second = assemble([copy, *map(run.run_dir, (3, 2, 1, 1))], tmp_path / "second")

    assert contents(first) == contents(second)
    assert assemble([run.root], tmp_path / "first") == first


def test_nothing_private_or_stray_is_published(tmp_path):
    run = ran(tmp_path)
    write_record(run.run_dir(1) / "private" / record_name(1), run.entries(run.slots[0], Attempt()))
    (run.run_dir(1) / "trials" / "notes.txt").write_text("Mine.")

    files = open_bundle(assemble([run.folder], tmp_path / "bundles")).files

    assert not [name for name in files if "private" in name or "notes" in name]


def test_a_lost_shard_is_published_as_a_partial_run(tmp_path):
    run = ran(tmp_path, shards=3)
    shutil.rmtree(run.run_dir(2))

    found = verify(assemble([run.folder], tmp_path / "bundles"))

    assert (found.valid, found.verdict, found.run.partial) == (True, None, True)
    assert (found.run.attempted, found.run.planned) == (8, 12)


def test_a_killed_run_is_published_with_its_open_attempt_and_that_cost(tmp_path):
    run = ran(tmp_path, attempts=4)
    (run.run_dir(1) / "stop.json").unlink()
    writer = RecordWriter(run.run_dir(1) / record_name(5), Redactor())
    for each in run.entries(run.slots[4], Attempt())[:9]:  # As far as its second request.
        writer.append(each)
    writer.close()

    found = verify(assemble([run.folder], tmp_path / "bundles"))

    last = found.rows[-1]
    assert (found.valid, found.verdict, found.run.stops) == (True, None, ())
    assert (last.position, last.outcome, last.cost_usd) == (5, "interrupted", None)
    assert 0 < last.cost_low_usd < last.cost_high_usd


def test_fault_7_a_resumed_run_totals_the_trials_of_both_starts(tmp_path):
    run = MadeUpRun(tmp_path, tasks=2, trials=1)
    [folder] = run.write(lambda _: Attempt(), attempts=3)
    resume = run.authorization.starts[0].model_copy(update={"number": 2, "kind": "resume"})
    resumed = shutil.copytree(folder, tmp_path / "resumed")
    write_model(
        resumed / "run.json",
        run.authorization.model_copy(update={"starts": (*run.authorization.starts, resume)}),
    )
    start, *rest = run.entries(run.slots[3], Attempt())
    write_record(resumed / record_name(4), [start.model_copy(update={"start": 2}), *rest])

    found = verify(assemble([resumed, folder], tmp_path / "bundles"))

    assert (found.valid, found.run.partial, len(found.run.starts)) == (True, False, 2)
    assert sum(arm.cost_usd for arm in found.analysis.arms.values()) == pytest.approx(4 * 0.09)


def test_a_run_that_is_still_going_is_refused(tmp_path):
    run = ran(tmp_path)

    with locked(run.run_dir(1)), pytest.raises(InputError, match="is working here"):
        assemble([run.folder], tmp_path / "bundles")


@pytest.mark.parametrize("other", [{"trials": 3}, {"exploratory": True}, {"shards": 2}])
def test_folders_of_two_runs_are_refused(tmp_path, other):
    runs = ran(tmp_path / "a"), ran(tmp_path / "b", **other)

    with pytest.raises(CheckFailedError, match="different runs"):
        assemble([run.folder for run in runs], tmp_path / "bundles")


def test_two_records_for_one_position_are_refused(tmp_path):
    run = ran(tmp_path)
    again = shutil.copytree(run.run_dir(1), tmp_path / "again")
    write_record(again / record_name(2), run.entries(run.slots[1], Attempt(requests=1)))

    with pytest.raises(CheckFailedError, match=r"000002.*two different records"):
        assemble([run.folder, again], tmp_path / "bundles")
    assert list((tmp_path / "bundles").iterdir()) == []


def test_a_bundle_is_never_overwritten(tmp_path):
    run = ran(tmp_path, attempts=4)
    before = contents(assemble([run.folder], tmp_path / "bundles").parent)
    run.write(effect(run.plan))

    with pytest.raises(CheckFailedError, match="never overwritten"):
        assemble([run.folder], tmp_path / "bundles")
    assert contents(tmp_path / "bundles") == before


def test_a_failure_midway_leaves_no_bundle_and_the_run_whole(tmp_path, monkeypatch):
    def full_disk(_):
        raise OSError(28, "No space left on device")

    run = ran(tmp_path, exploratory=True)
    before = contents(run.folder)
    monkeypatch.setattr(assembler, "write_index", full_disk)

    result = citizen_bot("bundle", run.folder)

    assert result.code == 2 and "No space left" in result.err
    assert list((tmp_path / "bundles").iterdir()) == [] and contents(run.folder) == before


def test_a_file_past_the_limit_is_kept_in_pieces_and_verifies(tmp_path, monkeypatch):
    for module in (split_files, index):
        monkeypatch.setattr(module, "PART_BYTES", 10_000)
    noise = random.Random(0).randbytes(20_000).hex()

    path = build_bundle(tmp_path, tasks=4, trials=3, attempt=lambda _: Attempt(output=noise))

    assert max(map(len, contents(path).values())) == 10_000
    assert (path / "rows.jsonl.1").exists() and verify(path).valid
    assert Output(stream="stdout", text=noise) in open_bundle(path).record(1).entries()


def test_fault_20_a_printed_environment_reaches_no_file_of_the_bundle(tmp_path):
    environ = {"ANTHROPIC_API_KEY": KEY, "COOKIE": "session=abc123-def456"}
    run = ran(tmp_path, attempts=1)
    writer = RecordWriter(run.run_dir(1) / record_name(2), Redactor(secret_values(environ)))
    for each in run.entries(run.slots[1], Attempt(output=str(environ))):
        writer.append(each)
    writer.finish()
    writer.close()

    path = assemble([run.folder], tmp_path / "bundles")

    files = contents(path).items()
    text = b"".join(gzip.decompress(d) if n.suffix == ".gz" else d for n, d in files).decode()
    assert verify(path).valid and "COOKIE" in text
    assert not [value for value in environ.values() if value in text]


def test_fault_20_a_record_that_holds_a_key_is_never_published(tmp_path):
    with pytest.raises(CheckFailedError, match="model API key") as refused:
        build_bundle(tmp_path, tasks=1, attempt=lambda _: Attempt(output=KEY))

    assert KEY not in str(refused.value) and list((tmp_path / "bundles").iterdir()) == []


def test_the_command_puts_the_bundle_in_the_runs_own_repository(tmp_path):
    run = ran(tmp_path / "project", shards=2, exploratory=True)

    result = citizen_bot("bundle", run.run_dir(1), run.run_dir(2), cwd=tmp_path)

    [path] = (run.root / "bundles").iterdir()
    assert result.code == 0 and str(path) in result.out and verify(path).run.attempted == 12


def test_the_command_names_a_folder_that_holds_nothing_to_publish(tmp_path):
    run = ran(tmp_path / "project", attempts=0)
    (run.run_dir(1) / "audit.json").unlink()

    absent, early = (citizen_bot("bundle", each, cwd=tmp_path) for each in ("absent", run.folder))

    assert (absent.code, early.code) == (2, 2)
    assert "absent: no run folder" in absent.err and "before its audit ended" in early.err
