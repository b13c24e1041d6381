"""The prefix tree that stores each message of a trial once, however often it is sent.

When an agent changes something early in its conversation, such as the system prompt, the rest is
no longer a prefix of anything stored. One `repeat` message then stands for each unchanged stretch.
"""

import hashlib
import json
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from pydantic_core import to_json

from citizen_bot.bundle.record import Entry, Message, Repeat
from citizen_bot.providers.protocols.wire import Part

# Clients move, add and drop these when they send a message again.
_INCIDENTAL = frozenset({"cache_control", "caller", "provider_specific_fields"})
_DATA = frozenset({"input", "input_schema", "parameters"})  # Nothing in these is incidental.
_LINE_BYTES = 200  # Counted for each message, so that a limit on bytes limits their number too.
_THREADS = 16  # How many conversations, such as subagents', can be repeated from at one time.


class _Node(NamedTuple):
    """A stored message, with the number and the digest of the parts that it stands for."""

    id: int
    parts: int
    digest: bytes


class _Thread(NamedTuple):
    """A conversation as it was last sent or answered."""

    end: int  # The ID of its last message.
    keys: list[bytes]


class Transcript:
    """Gives each new message to `append`, linked to the message before it."""

    def __init__(self, append: Callable[[Entry], None]) -> None:
        self.bytes = 0
        self._append = append
        self._count = 0
        self._keys: dict[tuple[str, bytes], bytes] = {}
        self._sizes: dict[bytes, int] = {}  # Of each stored part, by its key.
        self._messages: dict[tuple[int | None, bytes], int] = {}  # By parent and key.
        self._repeats: dict[tuple[int | None, bytes], _Node] = {}  # By parent and first key.
        self._threads: deque[_Thread] = deque(maxlen=_THREADS)

    def add(self, parts: Iterable[Part], parent: int | None = None) -> int | None:
        """Stores the parts that are new, below `parent`, and returns the last one's ID.

        Parts below a parent are a model's reply, which is written out even if it was said before.
        Raises ValueError for content that a record cannot hold.
        """
        parts = list(parts)
        keys = [self._key(part) for part in parts]
        if parent is None:
            return self._add_request(parts, keys)
        asked = next((thread for thread in self._threads if thread.end == parent), None)
        for part, key in zip(parts, keys, strict=True):
            parent = self._messages.get((parent, key)) or self._store(part, key, parent)
        if asked:
            self._remember(_Thread(parent, asked.keys + keys), {asked.end})
        return parent

    def _add_request(self, parts: list[Part], keys: list[bytes]) -> int | None:
        last: int | None = None
        continued, at = set(), 0  # The IDs at which a thread that this one continues may end.
        places: list[tuple[_Thread, dict[bytes, int]]] = []
        while at < len(keys):
            key, node = keys[at], self._repeats.get((last, keys[at]))
            if node and node.digest == _digest(keys[at : at + node.parts]):
                last, at = node.id, at + node.parts
            elif known := self._messages.get((last, key)):
                last, at = known, at + 1
            else:
                if key in self._sizes and not places:
                    places = [(thread, _first_places(thread.keys)) for thread in self._threads]
                if repeat := self._longest_repeat(keys, at, places):
                    source = next(thread for thread in self._threads if thread.end == repeat.of)
                    if 2 * repeat.count > len(source.keys):
                        continued.add(source.end)
                    last = self._store_repeat(repeat, keys[at : at + repeat.count], last)
                    at += repeat.count
                else:
                    last, at = self._store(parts[at], key, last), at + 1
            continued.add(last)
        if last:
            self._remember(_Thread(last, keys), continued)
        return last

    def _longest_repeat(
        self, keys: list[bytes], at: int, places: list[tuple[_Thread, dict[bytes, int]]]
    ) -> Repeat | None:
        """The longest stretch of a thread that starts at `keys[at]`, if it is worth a line."""
        count = end = start = 0
        for thread, first_places in places:
            if (first := first_places.get(keys[at])) is not None:
                most = min(len(keys) - at, len(thread.keys) - first)
                same = next(
                    (n for n in range(most) if keys[at + n] != thread.keys[first + n]), most
                )
                count, end, start = max((count, end, start), (same, thread.end, first))
        is_worth_it = sum(self._sizes[key] for key in keys[at : at + count]) >= _LINE_BYTES
        return Repeat(of=end, start=start, count=count) if is_worth_it else None

    def _remember(self, thread: _Thread, continued: set[int]) -> None:
        others = (each for each in self._threads if each.end not in continued)
        self._threads = deque([*others, thread], maxlen=_THREADS)

    def _key(self, part: Part) -> bytes:
        """Equal for parts that mean the same."""
        as_sent = part.role, hashlib.sha256(to_json(part.content)).digest()
        if as_sent not in self._keys:  # Most come again byte for byte, which is quick to see.
            comparable = json.dumps([part.role, _comparable(part.content)], sort_keys=True)
            self._keys[as_sent] = hashlib.sha256(comparable.encode()).digest()
        return self._keys[as_sent]

    def _store(self, part: Part, key: bytes, parent: int | None) -> int:
        message = Message(id=self._count + 1, parent=parent, role=part.role, content=part.content)
        self._sizes[key] = len(to_json(part.content)) + len(part.role)
        self._messages[parent, key] = self._write(message, self._sizes[key])
        return message.id

    def _store_repeat(self, repeat: Repeat, keys: list[bytes], parent: int | None) -> int:
        number = self._count + 1
        message = Message(id=number, parent=parent, role="repeat", content=None, repeats=repeat)
        self._repeats[parent, keys[0]] = _Node(self._write(message, 0), len(keys), _digest(keys))
        return number

    def _write(self, message: Message, size: int) -> int:
        self._count, self.bytes = message.id, self.bytes + size + _LINE_BYTES
        self._append(message)
        return message.id


def _digest(keys: Sequence[bytes]) -> bytes:
    return hashlib.sha256(b"".join(keys)).digest()


def _first_places(keys: Sequence[bytes]) -> dict[bytes, int]:
    return {keys[at]: at for at in reversed(range(len(keys)))}


def _comparable(content: Any) -> Any:
    if isinstance(content, dict):  # A whole item. Clients may drop its ID, but not a tool call's.
        content = {name: value for name, value in content.items() if name not in ("id", "status")}
    return _without_incidentals(content)


def _without_incidentals(value: Any) -> Any:
    match value:
        case [{"type": "text", "text": str(text)}]:  # A lone text block means the same as its text.
            return text
        case list():
            return [_without_incidentals(item) for item in value]
        case dict():
            return {
                name: item if name in _DATA else _without_incidentals(item)
                for name, item in value.items()
                if name not in _INCIDENTAL and item not in (None, "", [])
            }
    return value
