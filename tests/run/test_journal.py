from datetime import UTC, datetime

import pytest

from citizen_bot.bundle.record import Exit, Finish, Output, Request, Running, Start
from citizen_bot.bundle.record_reader import read_record, record_name
from citizen_bot.core.errors import InputError
from citizen_bot.core.redaction import Redactor
from citizen_bot.run.journal import RecordWriter, close_interrupted, locked
from tests.support.plans import DIGEST

NOW = datetime.now(UTC)
SLOT = {"position": 1, "task": "t", "arm": "a", "trial": 1}
ASKED = {"endpoint": "/v1/messages", "model": "m", "effort": None, "context": None}
ENTRIES = [
    Start(at=NOW, **SLOT, exploratory=True, start=1, shard=1, plan=DIGEST),
    Running(at=NOW),
    Request(at=NOW, number=1, **ASKED, max_prompt_tokens=9, max_output_tokens=9),
    Output(stream="stdout", text="café\n"),
    Exit(at=NOW, ending="completed"),
]


def open_record(run_dir):
    writer = RecordWriter(run_dir / record_name(1), Redactor())
    for entry in ENTRIES:
        writer.append(entry)
    writer.close()
    return (run_dir / record_name(1)).with_suffix("")


def test_a_record_cut_anywhere_keeps_every_whole_entry(tmp_path):
    plain = open_record(tmp_path)
    whole, packed = plain.read_bytes(), tmp_path / record_name(1)
    for cut in [*range(0, len(whole), 23), len(whole) - 1, len(whole)]:
        packed.unlink(missing_ok=True)
        plain.write_bytes(whole[:cut])
        close_interrupted(tmp_path)
        kept = whole[:cut].count(b"\n")
        assert (plain.exists(), packed.exists()) == (False, kept > 0)
        if kept:
            record = read_record(packed)
            assert list(record.entries())[:kept] == ENTRIES[:kept]
            assert record.last(Exit).ending == ("completed" if kept == 5 else "interrupted")
            finish = record.last(Finish)
            assert (finish.entries, finish.bytes) == (
                record.lines - 1,
                record.size - record.last_line_size,
            )


def test_a_live_run_is_not_closed(tmp_path):
    plain = open_record(tmp_path)
    with locked(tmp_path), pytest.raises(InputError, match="another citizen-bot"):
        close_interrupted(tmp_path)
    assert plain.exists()


def test_an_attempt_is_never_written_over(tmp_path):
    open_record(tmp_path)
    with pytest.raises(FileExistsError):
        RecordWriter(tmp_path / record_name(1), Redactor())
