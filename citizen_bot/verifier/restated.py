"""Which item answers for each field of a row and each figure, when it does not derive again."""

import html
import re
from collections.abc import Iterator

from citizen_bot.bundle.index import FIGURES, ROWS
from citizen_bot.verifier.checks import Note, broken
from citizen_bot.verifier.figures import ABSENT
from citizen_bot.verifier.published import Published, dotted, shown

_RESULTS = 5  # The item for all that is not named here.
_ROW_FIELDS = {
    3: "model effort served_models fallback agent_version image manifest schedule_seed "
    "started_at finished_at launches exploratory order",
    4: "cost_usd cost_low_usd cost_high_usd cost_by_class tokens requests agent_cost_usd "
    "first_request_cache_read",
    7: "record",
    9: "held-back",
    10: "fired",
}
# The figures that the standard asks for, which must be there. Others may be newer than the bundle.
_FIGURES = {
    10: "estimand mechanisms",
    3: "fallbacks fallback_rate guardrails",
    6: "pareto dominated_by cost_per_attempt cost_of_pass",
    8: "judging",
    11: "sample_ratio planned field",
    12: "saving_percent",
    5: "analysis qualification arms tasks names attempts passes cost_usd pass_rate ratio "
    "difference estimate low high verdict pass_clustering cost_clustering icc design_effect "
    "without_errors",
}
_ITEM_OF_FIELD = {name: item for item, names in _ROW_FIELDS.items() for name in names.split()}
_ITEM_OF_FIGURE = {name: item for item, names in _FIGURES.items() for name in names.split()}
_FIGURES_SHOWN = 3
_CONCLUSIONS = ("verdict", "saving_percent")


def row_notes(published: Published, item: int) -> Iterator[Note]:
    for line, field, message in published.rows:
        if _ITEM_OF_FIELD.get(field, _RESULTS) == item:
            yield broken(message, ROWS, line)


def figure_notes(published: Published, item: int) -> Iterator[Note]:
    # One changed row moves dozens of figures, which would bury it.
    notes = list(_figure_notes(published, item))
    yield from notes[:_FIGURES_SHOWN]
    if more := len(notes[_FIGURES_SHOWN:]):
        yield broken(f"{more} more of the figures are not what the rows give", FIGURES)


def _figure_notes(published: Published, item: int) -> Iterator[Note]:
    for keys, stored, derived in published.figures:
        name = keys[-1] if keys else "The file"
        if next((n for key, n in _ITEM_OF_FIGURE.items() if key in keys), _RESULTS) != item:
            continue
        if stored is ABSENT and (name not in _ITEM_OF_FIGURE or derived is None):
            continue
        # Once the records are in doubt, no conclusion derives from them.
        if name in _CONCLUSIONS and not published.derived.valid:
            continue
        if name in ("verdict", "stop"):  # A forged verdict is not repeated.
            yield broken(f"{dotted(keys)} is not what the rows give", FIGURES)
        else:
            place = dotted(keys) or name
            yield broken(f"{place} is {shown(stored)}, and the rows give {shown(derived)}", FIGURES)


def letters(text: str) -> str:
    """What is left of a text whatever its Markdown escapes, wrapping or letter case."""
    return "".join(_words(text))


def holds(report_letters: str, text: str) -> bool:
    """Whether the words of `text` are there, in order. An escape may add letters between them."""
    at = 0
    for word in _words(text):
        if (at := report_letters.find(word, at)) < 0:
            return False
        at += len(word)
    return True


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"</?code>", " ", html.unescape(text)).casefold())
