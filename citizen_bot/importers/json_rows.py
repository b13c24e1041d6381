"""Rows as JSON Lines, or as one JSON list. A nested field is named like `usage.cost`."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from pydantic_core import from_json

from citizen_bot.core.errors import InputError
from citizen_bot.core.files import parse_json
from citizen_bot.importers.table import (
    Aliases,
    MissingColumnsError,
    Table,
    plain_name,
    text_lines,
)

_CHUNK = 500
_SHAPES_KEPT = 1000
Keys = tuple[str, ...]


def read_json_lines(
    path: Path, required: Sequence[str], optional: Sequence[str], aliases: Aliases
) -> Table:
    with text_lines(path) as lines:
        return tabulate(path, _parsed(path, lines), required, optional, aliases)


def _parsed(path: Path, lines: Iterable[str]) -> Iterator[tuple[int, Any]]:
    """The quick parser hides a repeated key, so the strict one reads any line that may hold one."""
    for number, line in enumerate(lines, 1):
        try:
            row = from_json(line, allow_inf_nan=False)
            is_plain = len(row) == line.count('":') and " :" not in line and "\t:" not in line
        except (ValueError, TypeError):
            is_plain = False
        if is_plain:
            yield number, row
        elif not line.isspace():
            yield number, parse_json(line, f"{path}:{number}")


def tabulate(
    path: Path,
    rows: Iterable[tuple[int, Any]],
    required: Sequence[str],
    optional: Sequence[str],
    aliases: Aliases,
) -> Table:
    """A field that only some rows have is blank in the others."""
    wanted = {name: aliases.get(name, [name]) for name in (*required, *optional)}
    table, picker = Table(path, {name: [] for name in wanted}), _Picker(wanted)

    def picked() -> Iterator[list[Any]]:
        for number, row in rows:
            if not isinstance(row, dict):
                raise InputError(f"{path}:{number}: not a JSON object. Give one for each attempt.")
            table.lines.append(number)
            yield picker.pick(row)

    cells = picked()
    while chunk := list(islice(cells, _CHUNK)):
        table.extend(zip(*chunk, strict=True))
    if missing := [wanted[name][0] for name in required if name not in picker.seen]:
        raise MissingColumnsError(path, missing, next(iter(picker.shapes), ()))
    table.columns = {name: cells for name, cells in table.columns.items() if name in picker.seen}
    return table


class _Picker:
    """Matches names once for each set of keys, since most rows share one."""

    def __init__(self, wanted: Aliases) -> None:
        self.wanted = wanted
        self.shapes: dict[Keys, tuple[list[str | None], list[tuple[int, list[str]]]]] = {}
        self.seen: set[str] = set()

    def pick(self, row: dict[str, Any]) -> list[Any]:
        keys, nested = self.shapes.get(shape := tuple(row)) or self.learn(shape)
        cells: list[Any] = list(map(row.get, keys))  # type: ignore[arg-type]
        for index, below in nested:
            for key in below:
                cells[index] = cells[index].get(key) if isinstance(cells[index], dict) else None
        return cells

    def learn(self, shape: Keys) -> tuple[list[str | None], list[tuple[int, list[str]]]]:
        by_name = {plain_name(key): key for key in shape}
        keys, nested = [], []
        for index, (name, spellings) in enumerate(self.wanted.items()):
            key = next((by_name[s] for s in map(plain_name, spellings) if s in by_name), None)
            top, *below = spellings[0].split(".")
            if key is None and below and top in shape:
                key = top
                nested.append((index, below))
            keys.append(key)
            self.seen |= set() if key is None else {name}
        if len(self.shapes) < _SHAPES_KEPT:
            self.shapes[shape] = keys, nested
        return keys, nested
