"""Reading a trial's record, which is untrusted data.

Messages, output and changed files are nearly all of its bytes and none of its figures, so they are
counted as they stream past and parsed only on request.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from itertools import accumulate
from pathlib import Path
from typing import Any, TypeVar

from isal import isal_zlib as zlib  # Unpacks about twice as fast as the standard library's.
from pydantic import RootModel, TypeAdapter, ValidationError

from citizen_bot.bundle.record import (
    Entry,
    FileChange,
    Launch,
    Message,
    Output,
    Reply,
    Request,
    Start,
    Wait,
)
from citizen_bot.bundle.split_files import read_split_file
from citizen_bot.core.errors import InputError
from citizen_bot.core.files import MIB, decode, strict_json, validate

MAX_RECORD_BYTES = 512 * MIB  # Unpacked.
MAX_LINE_BYTES = 80 * MIB
MAX_LINES = 2_000_000
MAX_EVENTS = 50_000  # Entries other than messages, output and files. The gateway stops well short.
MAX_EVENT_BYTES = 128 * MIB
_BLOCK_BYTES = 4 * MIB
_FILE = b'{"type":"file","path":"'
_BULK = re.compile(
    rb'\{"type":"(?:output","stream":"|message","id":(\d{1,9}),"parent":(?:null|(\d{1,9})),'
    rb'|(file)","path":")'
)
_BULK_KINDS = (Message, Output, FileChange)
E = TypeVar("E")


def record_name(position: int) -> str:
    """Returns the record's path inside a run folder or a bundle."""
    return f"trials/{position:06d}.jsonl.gz"


@dataclass(frozen=True)
class Record:
    """One trial's record. Messages, output and files stay on disk until they are asked for."""

    path: Path
    start: Start
    events: Sequence[Entry]  # Every entry but messages, output and changed files, in order.
    files_before: frozenset[int]  # The places in `events` that changed files come just before.
    parents: dict[int, int | None]  # Of each message, by its ID.
    lines: int
    size: int  # Unpacked.
    last_line_size: int
    _by_kind: dict[type, list[Any]]
    _only_block: bytes | None  # Kept, so that an ordinary record is unpacked once.

    def all(self, kind: type[E]) -> list[E]:
        """Returns the record's events of this kind, in order."""
        return self._by_kind.get(kind, [])

    def last(self, kind: type[E]) -> E | None:
        """Returns the last event of this kind, or None."""
        found = self.all(kind)
        return found[-1] if found else None

    def exchanges(self) -> list[tuple[Request, Reply | None]]:
        """Returns each request with its reply, or with None if no reply was recorded."""
        replies = {reply.number: reply for reply in self.all(Reply)}
        return [(request, replies.get(request.number)) for request in self.all(Request)]

    def waited_seconds(self) -> float:
        """Returns the time that the agent lost to the provider in its last launch."""
        seconds = 0.0
        for entry in self.events if self.all(Wait) else ():
            if isinstance(entry, Launch):
                seconds = 0.0
            elif isinstance(entry, Wait) and entry.channel == "agent":
                seconds += entry.seconds
        return seconds

    def files(self) -> Iterator[FileChange]:
        """Yields the changed files, which are parsed only now. Raises InputError on a bad one."""
        if self.files_before:
            # A line that our writer did not lay out can be found only by parsing every line.
            entries = self.entries(b"" if self.all(FileChange) else _FILE)
            yield from (entry for entry in entries if isinstance(entry, FileChange))

    def blocks(self) -> Iterator[bytes]:
        """Yields the uncompressed bytes, in whole lines."""
        return _blocks(self.path) if self._only_block is None else iter([self._only_block])

    def entries(self, containing: bytes = b"") -> Iterator[Entry]:
        """Yields every entry, messages and output too, whose line holds these bytes."""
        for block in self.blocks():
            if containing in block:
                lines = [line for line in block[:-1].split(b"\n") if containing in line]
                yield from _parse(lines, self.path)


def read_record(path: Path) -> Record:
    """Returns a trial's record. Raises InputError if it is damaged or past a limit."""
    event_lines: list[bytes] = []
    parents: dict[int, int | None] = {}
    file_places: set[int] = set()
    count = size = event_size = 0
    block, lines = b"", [b""]
    for block in _blocks(path):
        lines = block.split(b"\n")
        lines.pop()
        count, size = count + len(lines), size + len(block)
        for line in lines:
            if (bulk := _BULK.match(line)) is None:
                event_lines.append(line)
                event_size += len(line)
            elif bulk[1]:
                parents[int(bulk[1])] = int(bulk[2]) if bulk[2] else None
            elif bulk[3]:
                file_places.add(len(event_lines))
        if count > MAX_LINES or len(event_lines) > MAX_EVENTS or event_size > MAX_EVENT_BYTES:
            raise _damaged(path, "holds more entries than any trial makes")
    entries = _parse(event_lines, path)
    start = _start_of(entries, path)
    by_kind: dict[type, list[Any]] = defaultdict(list)
    for entry in entries:
        by_kind[type(entry)].append(entry)
    parents.update((message.id, message.parent) for message in by_kind.pop(Message, ()))
    events = [entry for entry in entries if type(entry) not in _BULK_KINDS]
    files_before = (
        _files_before(entries, file_places) if file_places or FileChange in by_kind else ()
    )
    only_block = block if len(block) == size else None
    return Record(
        path,
        start,
        events,
        frozenset(files_before),
        parents,
        count,
        size,
        len(lines[-1]) + 1,
        by_kind,
        only_block,
    )


def read_start(path: Path) -> Start:
    """Returns a record's first entry, without the rest. Raises InputError if it is damaged."""
    line = next(_blocks(path), b"").partition(b"\n")[0]
    return _start_of(_parse([line] if line else [], path), path)


def _start_of(entries: Sequence[Entry], path: Path) -> Start:
    if not entries or not isinstance(start := entries[0], Start):
        raise _damaged(path, "does not begin with the trial's start")
    return start


def _files_before(entries: Sequence[Entry], skipped_at: set[int]) -> list[int]:
    events_before = [0, *accumulate(type(entry) not in _BULK_KINDS for entry in entries)]
    parsed_at = {at for at, entry in enumerate(entries) if isinstance(entry, FileChange)}
    return [events_before[at] for at in skipped_at | parsed_at]


def _damaged(path: Path, fault: str) -> InputError:
    return InputError(f"{path}: the record {fault}. Restore it from the run that made it.")


def _unpacked(path: Path) -> Iterator[bytes]:
    stream, size = zlib.decompressobj(wbits=31), 0
    try:
        for packed in read_split_file(path):
            chunk = b""
            # After a full block, more may be waiting though no input is left.
            while (packed or len(chunk) == _BLOCK_BYTES) and not stream.eof:
                chunk = stream.decompress(packed, _BLOCK_BYTES)
                packed, size = stream.unconsumed_tail, size + len(chunk)
                if size > MAX_RECORD_BYTES:
                    raise _damaged(path, f"unpacks to more than {MAX_RECORD_BYTES // MIB} MiB")
                yield chunk
            if packed or stream.unused_data:
                raise _damaged(path, "has data after its end")
    except zlib.error as error:  # type: ignore[misc]  # Its stub calls the class an instance.
        raise _damaged(path, "is not valid gzip data") from error
    if not stream.eof:
        raise _damaged(path, "is cut short")


def _blocks(path: Path) -> Iterator[bytes]:
    unended: list[bytes] = []
    for chunk in _unpacked(path):
        if end := chunk.rfind(b"\n") + 1:
            yield b"".join([*unended, chunk[:end]])
            unended = []
        if rest := chunk[end:]:
            unended.append(rest)
            if sum(map(len, unended)) > MAX_LINE_BYTES:
                raise _damaged(path, f"has a line longer than {MAX_LINE_BYTES // MIB} MiB")
    if unended:
        raise _damaged(path, "is cut short in its last line")


@cache
def _entries() -> TypeAdapter[list[Entry]]:
    return TypeAdapter(list[Entry])


def _parse(lines: list[bytes], path: Path) -> list[Entry]:
    # Text that comes out as it went in has no duplicate key. That spares the slow, strict parser.
    with suppress(ValidationError):
        entries = _entries().validate_json(b"[%b]" % b",".join(lines))
        written = [
            each.__pydantic_serializer__.to_json(each, exclude_unset=True) for each in entries
        ]
        if written == lines:
            return entries
    values = (strict_json(decode(line, path), path) for line in lines)
    return [validate(RootModel[Entry], value, path).root for value in values]
