"""The prefix tree that stores each message of a trial once, however often it is sent."""

import hashlib
import json
from collections.abc import Callable, Iterable
from typing import Any

from pydantic_core import to_json

from citizen_bot.bundle.record import Entry, Message
from citizen_bot.providers.protocols.wire import Part

# Clients move, add and drop these when they send a message again.
_INCIDENTAL = frozenset({"cache_control", "caller", "provider_specific_fields"})
_DATA = frozenset({"input", "input_schema", "parameters"})  # Nothing in these is incidental.
_LINE_BYTES = 200  # Counted for each message, so that a limit on bytes limits their number too.


class Transcript:
    """Gives each new message to `append`, linked to the message before it."""

    def __init__(self, append: Callable[[Entry], None]) -> None:
        self.bytes = 0
        self._append = append
        self._count = 0
        self._ids: dict[tuple[int | None, str, bytes], int] = {}

    def add(self, parts: Iterable[Part], parent: int | None = None) -> int | None:
        """Stores the parts that are new, below `parent`, and returns the last one's ID.

        Raises ValueError for content that a record cannot hold.
        """
        for role, content in parts:
            data = to_json(content)
            as_sent = parent, role, hashlib.sha256(data).digest()
            if as_sent not in self._ids:  # Most come again byte for byte, which is quick to see.
                comparable = json.dumps(_comparable(content), sort_keys=True).encode()
                normalised = parent, role, hashlib.sha256(comparable).digest()
                if normalised not in self._ids:
                    self._count += 1
                    self.bytes += len(data) + len(role) + _LINE_BYTES
                    self._append(Message(id=self._count, parent=parent, role=role, content=content))
                    self._ids[normalised] = self._count
                self._ids[as_sent] = self._ids[normalised]
            parent = self._ids[as_sent]
        return parent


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
