"""Amounts as spreadsheets write them: `$1,234.50`, `0,084`, `12 304`."""

import math
import re
from collections.abc import Callable
from contextlib import suppress
from types import NoneType
from typing import Any

import numpy as np

from citizen_bot.core.errors import InputError
from citizen_bot.importers.table import Table
from citizen_bot.stats.arrays import Floats

LARGEST = 1e15
_BLANK = {"", "-", "na", "n/a", "#n/a", "<na>", "nan", "none", "null"}
_DRESSING = re.compile(r"(?i)us\$|usd|[$\s'’]")
# Of each decimal mark: a number with it, whose thousands may be set off by the other mark.
_FORMS = {
    ".": re.compile(r"[-+]?([1-9]\d{0,2}(,\d{3})+|\d*)(\.\d*)?([eE][-+]?\d+)?"),
    ",": re.compile(r"[-+]?([1-9]\d{0,2}(\.\d{3})+|\d*)(,\d*)?([eE][-+]?\d+)?"),
}


def amounts(table: Table, column: str, *, whole: bool = False, signed: bool = False) -> Floats:
    """NaN where blank. One decimal mark holds for the whole column."""
    cells = table.columns[column]

    def refuse(row: int, fix: str) -> InputError:
        return InputError(f"{table.place(row)}: `{column}` is {cells[row]!r:.60}. {fix}")

    if (values := _plain(cells, whole)) is None:
        values = _spelled(list(map(str, cells)), whole, refuse)
    if (huge := np.abs(values) >= LARGEST).any():
        raise refuse(int(huge.argmax()), f"Write a number below {LARGEST:g}.")
    if (wrong := (whole & (values > np.floor(values))) | ((not signed) & (values < 0))).any():
        kind = "whole number" if whole else "number"
        raise refuse(int(wrong.argmax()), f"Write a {kind}{'' if signed else ' from 0 up'}.")
    return values


def _plain(cells: list[Any], whole: bool) -> Floats | None:
    """The quick way, for a column of bare numbers and blanks."""
    types, parse = set(map(type, cells)), int if whole else float
    with suppress(ValueError, OverflowError):
        if types <= {str}:
            return np.array([parse(cell) if cell else math.nan for cell in cells], float)
        if types <= {int, float, NoneType}:
            return np.array(cells, float)
    return None


def _spelled(cells: list[str], whole: bool, refuse: Callable[[int, str], InputError]) -> Floats:
    bare = {cell: _DRESSING.sub("", cell) for cell in dict.fromkeys(cells)}
    # A point alone is a decimal point, unless it could be setting off thousands of tokens.
    marks = ".," if whole or "," in "".join(bare) else "."
    tried = [{cell: _number(text, mark) for cell, text in bare.items()} for mark in marks]
    readings = [reading for reading in tried if None not in reading.values()]
    if whole:
        readings = [r for r in readings if not any(n and n % 1 > 0 for n in r.values())] or readings
    if not readings:
        likelier = min(tried, key=lambda reading: list(reading.values()).count(None))
        row = cells.index(next(cell for cell, number in likelier.items() if number is None))
        raise refuse(row, "Write a number such as 0.25, or leave it blank if it is unknown.")
    unsure = (cell for cell in bare if readings[0][cell] != readings[-1][cell])
    if cell := next((c for c in unsure if bare[c].lower() not in _BLANK), None):
        raise refuse(cells.index(cell), "That has two readings: leave out thousands separators.")
    return np.array(list(map(readings[0].__getitem__, cells)), float)


def _number(text: str, mark: str) -> float | None:
    if text.lower() in _BLANK:
        return math.nan
    if _FORMS[mark].fullmatch(text):
        with suppress(ValueError):
            return float(text.replace("," if mark == "." else ".", "").replace(",", "."))
    return None
