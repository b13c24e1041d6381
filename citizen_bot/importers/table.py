"""CSV and TSV files, as spreadsheets and people save them."""

import csv
import re
from array import array
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

from citizen_bot.core.errors import InputError
from citizen_bot.core.files import MIB

MAX_ROWS = 5_000_000
MAX_LINE = 16 * MIB
_SEPARATORS = ",;\t|"
_HEADER_WITHIN = 50  # Lines. A title or notes may stand above it.
_CHUNK = 500  # Rows. Few enough that they are gone before the garbage collector looks at them.

Aliases = Mapping[str, Sequence[str]]
_NO_ALIASES: Aliases = {}


@dataclass
class Table:
    path: Path
    columns: dict[str, list[Any]]  # Those asked for that are there, under the names asked for.
    lines: "array[int]" = field(default_factory=lambda: array("l"))  # Where each row ends.

    def place(self, row: int) -> str:
        return f"{self.path}:{self.lines[row]}"

    def rows(self) -> Iterator[tuple[str, dict[str, Any]]]:
        """Each row's place and cells."""
        for row, cells in enumerate(zip(*self.columns.values(), strict=True)):
            yield self.place(row), dict(zip(self.columns, cells, strict=True))

    def extend(self, columns: Iterable[Iterable[Any]]) -> None:
        for column, cells in zip(self.columns.values(), columns, strict=True):
            column.extend(cells)
        if len(self.lines) > MAX_ROWS:
            raise _too_many_rows(self.path)


class MissingColumnsError(InputError):
    def __init__(self, path: Path, missing: Iterable[str], header: Iterable[str]) -> None:
        names = ", ".join(f"`{name}`" for name in missing)
        found = ", ".join(name[:40] for name in islice(header, 30)) or "nothing"
        super().__init__(f"{path}: no column for {names}. It has: {found}. Add or rename it.")


def read_table(
    path: Path,
    required: Sequence[str],
    optional: Sequence[str] = (),
    aliases: Aliases = _NO_ALIASES,
) -> Table:
    """The header is the first row that names the required columns, under any usual separator.

    Names match in any letter case and spacing. A column with `aliases` goes by those names alone.
    """
    csv.field_size_limit(MAX_LINE - 1)
    with text_lines(path) as lines:
        head = list(islice(lines, _HEADER_WITHIN))
        at, separator, header = _header(head, required, aliases)
        if len(head) == _HEADER_WITHIN and len(header) < 2 <= len(required):
            raise InputError(
                f"{path}: no header in the first {_HEADER_WITHIN} lines. Put one at the top, with "
                "commas, semicolons or tabs between the names."
            )
        found = _find_columns(path, header, required, optional, aliases)
        table = Table(path, {name: [] for name in found})
        reader = csv.reader(
            chain(head[at + 1 :], lines), delimiter=separator, skipinitialspace=True, strict=True
        )
        rows = _rows(reader, table, header, at + 1)
        try:
            while chunk := list(islice(rows, _CHUNK)):
                columns = list(zip(*chunk, strict=False))
                table.extend(_shared(columns[index]) for index in found.values())
        except csv.Error as error:
            place = f"{path}:{(table.lines[-1] if table.lines else at + 1) + 1}"
            raise InputError(f"{place}: not valid CSV ({error}). Check its quotes.") from error
    return table


@contextmanager
def text_lines(path: Path) -> Iterator[Iterator[str]]:
    """Streams a file that may be too large to hold."""
    try:
        if path.is_file() and _line_count(path) > MAX_ROWS:
            raise _too_many_rows(path)  # At once, and not after holding millions.
        with path.open(encoding="utf-8-sig", newline="") as file:
            yield map(partial(_bounded, path), iter(partial(file.readline, MAX_LINE), ""))
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: not UTF-8 text. Save it as UTF-8, such as CSV UTF-8.") from error
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check the path.") from error


def _find_columns(
    path: Path,
    header: Sequence[str],
    required: Sequence[str],
    optional: Sequence[str],
    aliases: Aliases,
) -> dict[str, int]:
    names = [plain_name(name) for name in header]
    found = _indexes(names, [*required, *optional], aliases)
    if missing := [aliases.get(name, [name])[0] for name in required if name not in found]:
        raise MissingColumnsError(path, missing, header)
    for index in found.values():
        if names.count(names[index]) > 1:
            raise InputError(f"{path}: two columns are named `{header[index]}`. Rename one.")
    return found


def plain_name(name: str) -> str:
    """`Cost (USD)`, `costUsd` and `cost_usd` are one name."""
    return re.sub(r"[\W_]+", "", name).lower()


def _line_count(path: Path) -> int:
    with path.open("rb") as file:
        return sum(block.count(b"\n") for block in iter(partial(file.read, MIB), b""))


def _too_many_rows(path: Path) -> InputError:
    return InputError(f"{path}: over the limit of {MAX_ROWS:,} rows or lines. Use fewer.")


def _shared(cells: Sequence[str]) -> Iterator[str]:
    """Equal cells as one object, so that a million rows fit in memory."""
    first: dict[str, str] = {}
    return map(first.setdefault, cells, cells)


def _bounded(path: Path, line: str) -> str:
    if len(line) == MAX_LINE:
        raise InputError(f"{path}: a line is over {MAX_LINE // MIB} MiB. Put one row on each line.")
    return line


def _indexes(names: list[str], wanted: Sequence[str], aliases: Aliases) -> dict[str, int]:
    found = {}
    for name in wanted:
        spellings = map(plain_name, aliases.get(name, [name]))
        if (spelling := next((s for s in spellings if s in names), None)) is not None:
            found[name] = names.index(spelling)
    return found


def _header(
    head: list[str], required: Sequence[str], aliases: Aliases
) -> tuple[int, str, list[str]]:
    """The row and separator that come closest, so that an error can say what is missing."""
    best: tuple[int, str, list[str]] = (0, ",", [])
    best_score = (-1, False)
    for at, line in enumerate(head):
        for separator in _SEPARATORS:
            cells = next(csv.reader([line[:65536]], delimiter=separator, skipinitialspace=True), [])
            score = len(_indexes(list(map(plain_name, cells)), required, aliases)), len(cells) > 1
            if score > best_score:
                best, best_score = (at, separator, cells), score
    return best


def _rows(reader: Any, table: Table, header: list[str], above: int) -> Iterator[list[str]]:
    width = len(header)
    for cells in reader:
        if cells == header or not ((cells and cells[0].strip()) or "".join(cells).strip()):
            continue
        if len(cells) != width:
            if "".join(cells[width:]).strip():
                raise InputError(
                    f"{table.path}:{above + reader.line_num}: {len(cells)} cells under a header of "
                    f"{width}. Put quotes around a cell that holds the separator."
                )
            cells += [""] * (width - len(cells))
        table.lines.append(above + reader.line_num)
        yield cells
