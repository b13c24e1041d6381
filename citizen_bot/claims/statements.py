"""What a sentence states about cost, tokens, pass rate or speed, found phrase by phrase."""

import re
import unicodedata
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple, cast

from citizen_bot.claims import vocabulary as words
from citizen_bot.claims.vocabulary import (
    BENCHMARK_SCORE,
    NUMBER,
    SOLVED_SHARE,
    Amount,
    Change,
    Comparative,
    Metric,
    Quantity,
    any_of,
    find_amounts,
    parse_number,
)

Direction = Literal["better", "worse", "no-worse", "level"]

_NEGATED = re.compile(
    r"(?:\b(?:not|no|never|without|nor|neither|zero)|n't)"
    r" (?:(?:be|an?|any|makes?|it|get|\w+(?<!on)ly|measurable|significant|noticeable) ){0,3}$"
)
_DISCLAIMED = re.compile(
    r"(?:(?:not|n't) (?:yet )?(?:claim|know|show|say|tell|measure)|no (?:evidence|claim)"
    r"|whether (?!you))(?!.*(?:\bbut\b|[;,:]))"
)
_QUESTION = re.compile(r"(?:is|are|does|do|will|would|can|could|should|was) .*\?")
_CEILING = re.compile(r"\b(?:at most|no more than|within|by less than) $")
_PER_ATTEMPT = re.compile(r"\b(?:per|an?|each)[ -](?:attempt|run|request|call|session|turn)\b")
# Release tools copy commit subjects, and those of these types are not about the agent's speed.
_TOOLING = re.compile(r"(?:ci|build|tests?|docs?|lint|deps|deps-dev)(?:\([^)]*\))?: ")
_TAKEN_OFF = re.compile(r" (?:of|off)\b")  # As in "cuts 75% of the cost".
_SOLVED = re.compile(rf"\b{SOLVED_SHARE}")
_PRICE = re.compile(rf"\${NUMBER} ?(?:per |an? |/ ?)(?:pass|task|solved|fix|issue)")
_SAVING = re.compile(
    r"\bsav(?:es?|ing|ings of)(?: \w+){0,3}? ~?(?=[$\d])|(?<=%) (?:savings?|off)\b"
)
_LEVEL = re.compile(r" ?|:?(?: (?:of|is|was|at|now|reaches|hits|about|least|over|above))* ")
_AT_A_SHARE = re.compile(r"\b(?:at|for|in|uses?|using|takes?|needs?|only|just|with) (?:\w+ )?$")

REACH = 120  # Characters. Looking no further keeps the time linear in a sentence's length.

_TERMS = (*words.COMPARATIVES, *words.QUANTITIES)
_TERM = re.compile(
    r"(?<![\w/.])(?:" + "|".join(f"({term.pattern})" for term in _TERMS) + r")(?![\w]|\.\w)"
)

_BREAK = any_of("""and but or while yet with without when if that which because so than to for from
    at(?!_least|_most)""")
_ANY_WORDS = re.compile(
    rf"(?: to)?(?: (?!(?:{_BREAK}|{words.NOT_A_MEASURE})\b)[^ ;:]*[^ ,;:]){{0,5}}[ -]"
)
_MODIFIERS = re.compile(rf"(?: {words.MODIFIER}){{0,5}}[ -]")

_LIST = re.compile(rf"(?:,|,? and| or| &| ?/)(?: {words.MODIFIER}){{0,2}} ?")
_CLAUSE_END = re.compile(
    rf";|, (?=[a-z])(?!by|from|about|down|up)| {any_of('and but while with')} "
)
_SETTING = re.compile(rf"[ -]{words.NOT_A_MEASURE}\b")
_STORED = re.compile(rf"{words.STORES} [^,;]*? (?:to|into|as|in|from) ")
_AND_ALSO = re.compile(r"(?:\band |\bor |[,;] |\()(?:by |up to |over |as much as |even )*$")
_ELSEWHERE = re.compile(r" (?:on|for|in|with|when)\b|[).,]|$")
_ADJOINS = re.compile(rf"[ -]?(?:of (?:the|their|its|your) (?:\w+ )?|(?!{_BREAK} )\w+ )?")


class Statement(NamedTuple):
    """What a sentence says of one metric: in which direction it changed, and by how much."""

    metric: Metric
    direction: Direction
    # A share of the control's figure or, for a pass rate, a difference. For "no-worse" it is the
    # loss that is admitted, and for "level" the figure itself.
    size: float = 0
    weak_end: float | None = None  # Of a range, whose strong end is `size`.
    has_interval: bool = True  # No bundle has one for "saves $200", or for cost per attempt.


def statements(sentence: str) -> list[Statement]:
    """Returns what the sentence states about each metric. A question states nothing."""
    text = _normalised(sentence)
    if _QUESTION.fullmatch(text):
        return []
    figures = list(find_amounts(text))
    found = [
        made for phrase in _with_spare_amounts(text, figures) if (made := _statement(text, phrase))
    ]
    said = {statement.metric for statement in found}
    found += (made for made in _wordless(text, figures, said) if made.metric not in said)
    if _TOOLING.match(text):
        found = [statement for statement in found if statement.metric != "speed"]
    if _PER_ATTEMPT.search(text):
        found = [s._replace(has_interval=False) if s.metric == "cost" else s for s in found]
    return list(dict.fromkeys(found))


class Phrase(NamedTuple):
    """A word for a metric in a sentence, with the change and the amount that go with it."""

    term: Comparative | Quantity
    change: Change | None
    change_start: int
    start: int
    end: int
    amount: Amount | None = None


def _normalised(sentence: str) -> str:
    text = unicodedata.normalize("NFKC", sentence).lower()
    text = re.sub(r"[\u00ad\u200b-\u200f\u2060\ufeff]", "", text)
    text = text.translate(str.maketrans("−–‐×✕’⁄", "---xx'/")).replace("—", "; ")
    return " ".join(text.split())


def _with_spare_amounts(text: str, figures: Sequence[Amount]) -> list[Phrase]:
    """A figure that no phrase took is given to those with none, or it would go unchecked."""
    found = list(_find_phrases(text, figures))
    taken = {phrase.amount for phrase in found}
    relative = (a for a in figures if a.kind in ("change", "times") or text[a.end - 1] == "%")
    spare = next((amount for amount in relative if amount not in taken), None)
    return [
        p._replace(amount=p.amount or spare) if p.change and not p.term.needs_amount else p
        for p in found
    ]


def _wordless(text: str, figures: Sequence[Amount], said: set[Metric]) -> Iterator[Statement]:
    """Statements that name no quantity: "solves 85% of tasks", "$0.05 a task", "saves 30%"."""
    if solved := _SOLVED.search(text) or re.search(BENCHMARK_SCORE, text):
        yield Statement("pass-rate", "level", parse_number(solved["share"]) / 100)
    if _PRICE.search(text) and not re.search(r"\b(?:budget|cap|limit|default)", text):
        yield Statement("cost", "level", has_interval=False)
    if not said and (saving := _SAVING.search(text)):
        for amount in figures:
            is_money = amount.kind != "absolute" or text[amount.start] == "$"
            if (is_money and saving.end() == amount.start) or saving.start() == amount.end:
                yield _sized("cost", "better", amount)


def _before(text: str, at: int) -> str:
    return text[max(0, at - REACH) : at]


def _statement(text: str, phrase: Phrase) -> Statement | None:
    term, amount = phrase.term, phrase.amount
    is_vague = amount is None or amount.kind == "absolute"
    if (term.needs_amount and is_vague) or _DISCLAIMED.search(_before(text, phrase.start)):
        return None
    if isinstance(term, Quantity) and phrase.change is None:
        return _from_amount_alone(text, phrase, term)
    direction = _direction(text, phrase)
    if text[phrase.start : phrase.end] == "same tokens":  # Credentials, more often than not.
        return None
    if direction == "no-worse" and not (amount and _CEILING.search(_before(text, amount.start))):
        amount = None
    if _NEGATED.search(_before(text, phrase.change_start)):
        return Statement(term.metric, "no-worse") if direction == "worse" else None
    if direction == "worse" and amount and _CEILING.search(_before(text, amount.start)):
        direction = "no-worse"
    if amount and phrase.change == "less" and _TAKEN_OFF.match(text, amount.end):
        is_inside = amount.kind == "multiple" and phrase.start < amount.start < phrase.end
        amount = amount._replace(kind="change") if is_inside else amount
    statement = _sized(term.metric, direction, amount)
    if isinstance(term, Quantity) and term.metric == "pass-rate" and not term.more_is_better:
        return statement._replace(has_interval=amount is None or amount.kind == "points")
    return statement


def _direction(text: str, phrase: Phrase) -> Direction:
    term, change, amount = phrase.term, phrase.change, phrase.amount
    if isinstance(term, Comparative):
        if " as " in f" {text[phrase.start : phrase.end]}":
            if amount is None:
                return "no-worse"
            return "better" if term.better != (amount.value < 1) else "worse"  # "half as fast"
        return "better" if term.better else "worse"
    if change in ("less", "more"):
        return "better" if (change == "more") == term.more_is_better else "worse"
    return "better" if change == "better" else "worse" if change == "worse" else "no-worse"


def _from_amount_alone(text: str, phrase: Phrase, term: Quantity) -> Statement | None:
    """As in "half the cost", "cost: −30%", "from 70% to 80%" and "a pass rate of 85%"."""
    if (amount := phrase.amount) is None or amount.kind == "absolute":
        return None
    lead = _before(text, amount.start)
    gap = text[amount.end : phrase.start] if amount.start < phrase.start else None
    if re.search(r"(?:^|[ (:])[-+↓↑]$", lead):
        grows = lead[-1] in "+↑"
    elif amount.points is not None or re.search(" to |->|→", text[amount.start : amount.end]):
        grows = amount.value > 1
    elif amount.kind in ("multiple", "times") and (
        gap or text.startswith(" as ", amount.end) or text.startswith("ratio", amount.start)
    ):
        if "%" in text[amount.start : amount.end] and not _AT_A_SHARE.search(lead):
            return None  # "Output is 60% of the cost" compares nothing.
        grows = amount.value > 1
    elif (
        term.metric == "pass-rate"
        and term.more_is_better
        and "%" in text[amount.start : amount.end]
    ):
        is_level = _LEVEL.fullmatch(text[phrase.end : amount.start] if gap is None else gap)
        return Statement("pass-rate", "level", amount.value) if is_level else None
    else:
        return None
    return _sized(term.metric, "better" if grows == term.more_is_better else "worse", amount)


def _sized(metric: Metric, direction: Direction, amount: Amount | None) -> Statement:
    if amount is None:
        return Statement(metric, direction)
    size = _size(metric, direction, amount, amount.value)
    if size is None:
        return Statement(metric, direction, has_interval=False)
    weak = None if amount.weak_end is None else _size(metric, direction, amount, amount.weak_end)
    return Statement(metric, direction, round(size, 9), weak and round(weak, 9))


def _size(metric: Metric, direction: Direction, amount: Amount, value: float) -> float | None:
    if metric == "pass-rate":
        if amount.points is not None:
            return abs(amount.points)
        return value if amount.kind in ("change", "points") else None
    if amount.kind in ("absolute", "points") or amount.points is not None:
        return None
    if amount.kind == "change":
        # Nothing is 200% less, so "200% faster" means three times as fast.
        return value / (1 + value) if direction == "better" and value > 1 else value
    if not value:
        return 1
    ratio = min(value, 1 / value)
    return 1 - ratio if direction == "better" else 1 / ratio - 1


def _named(changes: dict[Change, str]) -> str:
    return "(?:" + "|".join(f"(?P<{name}>{pattern})" for name, pattern in changes.items()) + ")"


_CHANGE = re.compile(rf"\b{_named(words.CHANGES_BEFORE)}(?= )")

_AFTER = re.compile(rf"[:,]?(?: {words.LINKING}){{0,6}}? \(?{_named(words.CHANGES_AFTER)}\b")


def _find_phrases(text: str, amounts: Sequence[Amount]) -> Iterator[Phrase]:
    lists = list(_lists(text, list(_TERM.finditer(text))))
    change = None
    for members, following in zip(lists, [*lists[1:], None], strict=False):
        limit = following[0].start() if following else len(text)
        phrase = _phrase(text, members, amounts, limit)
        if phrase.change is None and text.startswith(" by ", phrase.end):
            phrase = phrase._replace(change=change)  # "cuts cost by 30% and latency by 10%"
        change = phrase.change
        for member in members:
            term = _term_of(member)
            is_setting = _SETTING.match(text, member.end()) and (
                isinstance(term, Quantity) or phrase.amount is None
            )
            if not is_setting:
                yield phrase._replace(term=term)
                for amount in _further_amounts(text, amounts, phrase, limit):
                    yield phrase._replace(term=term, amount=amount)


def _further_amounts(
    text: str, amounts: Sequence[Amount], phrase: Phrase, limit: int
) -> Iterator[Amount]:
    """As in "10% cheaper, and up to 50% on long tasks"."""
    at = bisect_left(amounts, phrase.end, key=lambda amount: amount.start)
    for amount in amounts[at : at + 4] if phrase.amount and phrase.change else ():
        if (
            amount.end <= limit
            and _AND_ALSO.search(text, max(phrase.end, amount.start - REACH), amount.start)
            and _ELSEWHERE.match(text, amount.end)
        ):
            yield amount


def _term_of(found: re.Match[str]) -> Comparative | Quantity:
    return _TERMS[(found.lastindex or 1) - 1]


def _lists(text: str, terms: Sequence[re.Match[str]]) -> Iterator[list[re.Match[str]]]:
    """Quantities that share one change, as in "cuts cost and latency"."""
    members: list[re.Match[str]] = []
    for found in terms:
        shares = (
            members
            and all(isinstance(_term_of(one), Quantity) for one in (members[-1], found))
            and _LIST.fullmatch(text, members[-1].end(), found.start())
            and not (_AFTER.match(text, found.end()) and _change_before(text, members[0].start()))
        )
        if members and not shares:
            yield members
            members = []
        members.append(found)
    if members:
        yield members


def _change_before(text: str, start: int) -> re.Match[str] | None:
    for change in reversed(list(_CHANGE.finditer(text, max(0, start - REACH), start))):
        if _ANY_WORDS.fullmatch(text, change.end(), start):
            return change
    return None


def _phrase(
    text: str, members: Sequence[re.Match[str]], amounts: Sequence[Amount], limit: int
) -> Phrase:
    term, start, end = _term_of(members[0]), members[0].start(), members[-1].end()

    def around(change: str | None, at: int, first: int, last: int) -> Phrase:
        amount = _amount_of(text, amounts, first, last, limit)
        return Phrase(term, cast(Change | None, change), at, first, last, amount)

    if isinstance(term, Comparative):
        return around("better" if term.better else "worse", start, start, end)
    if before := _change_before(text, start):
        phrase = around(before.lastgroup, before.start(), before.start(), end)
        is_plain = re.fullmatch(words.ALWAYS_MEASURES, before[0]) or (
            _MODIFIERS.fullmatch(text, before.end(), start)
            and not _STORED.match(text[before.start() : end + len(" into ")])
        )
        if is_plain or (phrase.amount and before.lastgroup != "same"):
            return phrase
    if after := _AFTER.match(text, end):
        return around(after.lastgroup, after.start(after.lastgroup or 0), start, after.end())
    return around(None, start, start, end)


def _amount_of(
    text: str, amounts: Sequence[Amount], start: int, end: int, limit: int
) -> Amount | None:
    """Within the phrase, just before it, or later in its clause unless the next phrase has it."""
    at = bisect_left(amounts, start, key=lambda amount: amount.end - 1)
    later = amounts[at] if at < len(amounts) else None
    if later and later.start < end:
        return later
    if at and _ADJOINS.fullmatch(text, amounts[at - 1].end, start):
        return amounts[at - 1]
    if later is None or later.start > min(limit, end + REACH):
        return None
    is_taken = limit < len(text) and _ADJOINS.fullmatch(text, later.end, limit)
    return None if is_taken or _CLAUSE_END.search(text, end, later.start) else later
