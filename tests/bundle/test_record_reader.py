"""The record reader, on untrusted and on very large input."""

import gzip
import tracemalloc
import zlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from citizen_bot.bundle import record_reader, split_files
from citizen_bot.bundle.record import Message, Output, Start
from citizen_bot.bundle.record_reader import read_record
from citizen_bot.core.errors import InputError
from citizen_bot.core.files import MIB
from tests.support.plans import DIGEST
from tests.support.runs import STARTED_AT, write_record

WHERE = {"position": 1, "task": "a", "arm": "bare", "trial": 1, "start": 1, "shard": 1}
START = Start(at=STARTED_AT, exploratory=True, plan=DIGEST, **WHERE)
FIRST_LINE = START.model_dump_json().encode() + b"\n"


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("records") / "000001.jsonl.gz"


@given(st.lists(st.text()))
def test_a_transcript_reads_back_as_it_was_written(path, texts):
    said = [
        Message(id=n, parent=n - 1 or None, role="user", content=t) for n, t in enumerate(texts, 1)
    ]
    entries = [START, *said, *(Output(stream="stdout", text=text) for text in texts)]

    record = read_record(write_record(path, entries))

    assert list(record.entries())[:-1] == entries
    assert record.parents == {message.id: message.parent for message in said}
    assert (record.lines, len(record.events)) == (len(entries) + 1, 2)


@given(st.integers(0, len(FIRST_LINE)), st.binary(max_size=8), st.booleans())
def test_damage_gives_a_record_or_an_error_that_names_the_file(path, at, noise, packed):
    data = gzip.compress(FIRST_LINE, mtime=0) if packed else FIRST_LINE
    data = data[:at] + noise + data[at + 1 :]
    path.write_bytes(data if packed else gzip.compress(data))

    try:
        assert read_record(path).lines == 1
    except InputError as error:
        assert str(error).startswith(str(path))


def test_entries_that_another_writer_spaced_out_read_the_same(path):
    spaced = b'{"content": "Hi", "role": "user", "parent": null, "id": 1, "type": "message"}\n'
    path.write_bytes(gzip.compress(FIRST_LINE.replace(b",", b", ") + spaced))

    record = read_record(path)

    assert (record.events, record.parents) == ([START], {1: None})


@given(
    st.integers(500, 70_000), st.integers(0, 70_000), st.binary(max_size=3), st.sampled_from([0, 9])
)
def test_every_byte_comes_out_wherever_the_blocks_fall(path, block, length, trailing, level):
    data = FIRST_LINE + b'{"type":"output","stream":"stdout","text":"%b"}\n' % (b"ab" * length)
    path.write_bytes(gzip.compress(data, level) + trailing)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(record_reader, "_BLOCK_BYTES", block)
        if trailing:
            with pytest.raises(InputError, match="after its end"):
                read_record(path)
        else:
            assert b"".join(read_record(path).blocks()) == data


def test_a_long_transcript_is_streamed(path):
    output = Output(stream="stdout", text="x" * 100_000)
    write_record(path, [START, *[output] * 600, Output(stream="stderr", text="the end")])

    tracemalloc.start()
    record = read_record(path)
    found = list(record.entries(containing=b"the end"))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert record.size > 60e6 and [each.text for each in found] == ["the end"]
    assert peak < 40 * MIB


@pytest.mark.parametrize(
    ("limit", "filler", "named"),
    [
        ("MAX_RECORD_BYTES", b'{"type":"output","stream":"stdout","text":""}\n', "unpacks to more"),
        ("MAX_LINE_BYTES", b"x" * 50, "line longer"),
        ("MAX_EVENT_BYTES", b'{"type":"running","at":"2027-01-01T00:00:00Z"}\n', "more entries"),
        ("MAX_EVENTS", b"\n" * 30, "more entries"),
        ("MAX_LINES", b'{"type":"output","stream":"\n' * 30, "more entries"),
    ],
)
def test_a_record_that_expands_past_a_limit_is_refused(path, monkeypatch, limit, filler, named):
    monkeypatch.setattr(record_reader, limit, MIB)
    path.write_bytes(zlib.compress(FIRST_LINE + filler * 40_000, wbits=31))

    with pytest.raises(InputError, match=named):
        read_record(path)


@given(st.lists(st.binary(max_size=40)))
def test_a_file_in_pieces_reads_back_whole(tmp_path_factory, chunks):
    path, data = tmp_path_factory.mktemp("pieces") / "rows.jsonl", b"".join(chunks)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(split_files, "PART_BYTES", 16)
        split_files.write_split_file(path, chunks)

        assert split_files.read_whole(path, len(data)) == data
        assert max(piece.stat().st_size for piece in path.parent.iterdir()) <= 16
        with pytest.raises(InputError, match="larger than the limit"):
            split_files.read_whole(path, len(data) - 1)
