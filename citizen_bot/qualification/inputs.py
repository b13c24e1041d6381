"""Reading the files that `qualify` is given."""

from pathlib import Path
from typing import Any

from citizen_bot.core import files
from citizen_bot.core.errors import InputError
from citizen_bot.plan.dataset import load_dataset
from citizen_bot.qualification.collect import collect
from citizen_bot.qualification.observations import read_observations
from citizen_bot.qualification.offline import offline_report
from citizen_bot.qualification.report import Report
from citizen_bot.qualification.settings import JEV, read_settings

_DEEPEST = 32


def from_dataset(dataset: Path, selector: Path | None) -> Report:
    return offline_report(load_dataset(dataset), read_settings(selector) if selector else JEV)


def from_files(
    dataset: Path, observations: Path, provenance: Path, prices: Path, selector: Path | None
) -> Report:
    settings = read_settings(selector) if selector else JEV
    stated = _read_object(provenance), _read_object(prices)
    entries = read_observations(observations)
    return collect(load_dataset(dataset), entries, *stated, settings, observations)


def _read_object(path: Path) -> dict[str, Any]:
    """The report repeats these, so they must be shallow enough to be written again."""
    value = files.read_json(path, files.MIB)
    if not isinstance(value, dict):
        raise InputError(f"{path}: not a JSON object. Put its fields between {{ and }}.")
    level: list[Any] = [value]
    for _ in range(_DEEPEST):
        holders = (item.values() if isinstance(item, dict) else item for item in level)
        level = [inner for holder in holders for inner in holder if isinstance(inner, dict | list)]
    if level:
        raise InputError(f"{path}: nested more than {_DEEPEST} deep. Flatten it.")
    return value
