"""observations.json, read one entry at a time: it repeats every source, so it can be gigabytes."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TextIO

from citizen_bot.core.errors import InputError
from citizen_bot.core.files import MIB, STRICT_JSON
from citizen_bot.plan.dataset import refusal

ENTRY_LIMIT = 16 * MIB  # In characters.
_CHUNK = MIB
_SPACE = re.compile(r"[ \t\r\n]*")


def read_observations(path: Path) -> Iterator[Any]:
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            yield from _ArrayReader(file, path).entries()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check the path.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: not UTF-8 text. Save the file as UTF-8.") from error


def invalid(name: object, problem: str) -> InputError:
    fix = "Give a JSON array with one object for each task and arm."
    return refusal(name, "invalid_observations", problem, fix)


class _ArrayReader:
    def __init__(self, file: TextIO, name: Path) -> None:
        self._file, self._name = file, name
        self._text, self._at = "", 0

    def entries(self) -> Iterator[Any]:
        if not self._take("["):
            raise invalid(self._name, "not a JSON array")
        number = 0
        while not self._take("]"):
            if number and not self._take(","):
                raise invalid(self._name, f"no comma or closing bracket after entry {number}")
            number += 1
            yield self._entry(number)
        if self._next():
            raise invalid(self._name, "text follows the array")

    def _entry(self, number: int) -> Any:
        if self._next() != "{":
            raise invalid(self._name, f"entry {number} is not an object")
        while True:
            try:
                value, self._at = STRICT_JSON.raw_decode(self._text, self._at)
            except json.JSONDecodeError as error:  # It may only be cut off by the end of a chunk.
                if len(self._text) - self._at > ENTRY_LIMIT or not self._read_more():
                    problem = f"is not valid JSON of at most 16 MiB ({error.msg})"
                    raise invalid(self._name, f"entry {number} {problem}") from error
            except RecursionError as error:
                raise invalid(self._name, f"entry {number} is nested too deeply") from error
            except ValueError as error:
                raise invalid(self._name, f"entry {number} is not valid JSON ({error})") from error
            else:
                return value

    def _take(self, character: str) -> bool:
        found = self._next() == character
        self._at += found
        return found

    def _next(self) -> str:
        """The next character that is not white space; none at the end of the file."""
        while True:
            space = _SPACE.match(self._text, self._at)
            self._at = space.end() if space else self._at
            if self._at < len(self._text) or not self._read_more():
                return self._text[self._at : self._at + 1]

    def _read_more(self) -> bool:
        held = len(self._text) - self._at
        more = self._file.read(min(max(_CHUNK, held), ENTRY_LIMIT + 1 - held))
        self._text, self._at = self._text[self._at :] + more, 0
        return bool(more)
