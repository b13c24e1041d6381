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
    def __init__(self, append: Callable[[Entry], None]) -> None:
        self.bytes = 0
        self._append = append
        self._count = 0
        self._ids: dict[tuple[int | None, str, bytes], int] = {}

    def add(self, parts: Iterable[Part], parent: int | None = None) -> int | None:
        """Store the parts that are new, and give the last one's ID."""
        for role, content in parts:
            data = to_json(content)
            as_sent = parent, role, hashlib.sha256(data).digest()
            if as_sent not in self._ids:  # Most come again byte for byte, which is quick to see.
                essence = json.dumps(_essence(content), sort_keys=True).encode()
                meant = parent, role, hashlib.sha256(essence).digest()
                if meant not in self._ids:
                    self._count += 1
                    self.bytes += len(data) + len(role) + _LINE_BYTES
                    self._append(Message(id=self._count, parent=parent, role=role, content=content))
                    self._ids[meant] = self._count
                self._ids[as_sent] = self._ids[meant]
            parent = self._ids[as_sent]
        return parent


def _essence(content: Any) -> Any:
    if isinstance(content, dict):  # A whole item. Its ID comes and goes; a tool call's does not.
        content = {name: value for name, value in content.items() if name not in ("id", "status")}
    return _plain(content)


def _plain(value: Any) -> Any:
    match value:
        case [{"type": "text", "text": str(text)}]:  # A lone text block means the same as its text.
            return text
        case list():
            return [_plain(item) for item in value]
        case dict():
            return {
                name: item if name in _DATA else _plain(item)
                for name, item in value.items()
                if name not in _INCIDENTAL and item not in (None, "", [])
            }
    return value
