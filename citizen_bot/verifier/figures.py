"""figures.json: every published figure, and no sentence that could carry a claim of its own."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from citizen_bot.verifier.model import Verification

_SECTIONS = {"analysis", "judging", "qualification"}
# Each arm's entry repeats its record, and the rest are sentences.
_LEFT_OUT: dict[str, Any] = {
    "qualification": {
        "arms": True,
        "warnings": True,
        "uncertainty": {"method"},
        "gates": {"__all__": {"name", "found"}},
    }
}
_SENTENCES = ("reason", "message")
ABSENT = object()
Keys = tuple[str | int, ...]


class Difference(NamedTuple):
    keys: Keys
    stored: object
    derived: object


def figures_of(verification: Verification) -> Any:
    return _without_sentences(
        verification.model_dump(mode="json", include=_SECTIONS, exclude=_LEFT_OUT)
    )


def _without_sentences(value: Any) -> Any:
    if isinstance(value, dict):
        return {
            key: _without_sentences(inner)
            for key, inner in value.items()
            if not (key in _SENTENCES and isinstance(inner, str | None))
        }
    return [_without_sentences(inner) for inner in value] if isinstance(value, list) else value


def differences(stored: object, derived: object, keys: Keys = ()) -> Iterator[Difference]:
    """Numbers may differ in their last digits, as they do between Pythons and numpys."""
    if isinstance(stored, dict) and isinstance(derived, dict):
        for key in derived | stored:
            yield from differences(stored.get(key, ABSENT), derived.get(key, ABSENT), (*keys, key))
    elif isinstance(stored, list) and isinstance(derived, list) and len(stored) == len(derived):
        for at, pair in enumerate(zip(stored, derived, strict=True)):
            yield from differences(*pair, (*keys, at))
    elif not _same(stored, derived):
        yield Difference(keys, stored, derived)


def _same(stored: Any, derived: Any) -> bool:
    if isinstance(derived, float) and type(stored) in (int, float) and abs(stored) < 1e308:
        return math.isclose(stored, derived, rel_tol=1e-7, abs_tol=1e-10)
    return type(stored) is type(derived) and bool(stored == derived)
