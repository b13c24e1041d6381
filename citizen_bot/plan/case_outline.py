"""What can be published of a case: where its facts are and a seal of its answer, but no text."""

from typing import Any

from citizen_bot.core.hashing import canonical_digest, canonical_json, digest
from citizen_bot.core.model import Digest
from citizen_bot.plan.dataset import Case, CaseIdentity
from citizen_bot.plan.selector import MAX_PAGE_LINES
from citizen_bot.plan.source_page import LineRange, SourceText, places


class CaseOutline(CaseIdentity):
    label_method: str
    goal: Digest
    facts: tuple[tuple[LineRange, ...], ...]  # The places of each critical fact.
    answer: Digest

    @property
    def digest(self) -> str:
        # Without defaults, so that an optional field that is added later changes no digest.
        return canonical_digest(self.model_dump(mode="json", exclude_defaults=True))


def outline_of(case: Case, source: SourceText, label_method: str) -> CaseOutline:
    facts = places(case.critical_facts, source.lines[:MAX_PAGE_LINES], 1)
    return CaseOutline(
        **{name: getattr(case, name) for name in CaseIdentity.model_fields},
        label_method=label_method,
        goal=seal(case.goal, source),
        facts=tuple(map(tuple, facts)),
        answer=seal(case.expected_answer, source),
    )


def seal(value: object, source: SourceText) -> str:
    """A digest that takes the source to compute, so that no short value can be guessed from it."""
    return digest(source.key + comparable(value))


def comparable(answer: object) -> bytes:
    """Equal for equal answers: 1 is 1.0 but is not true, and only the order of keys is free."""
    return canonical_json(_whole_numbers(answer))


def _whole_numbers(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _whole_numbers(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_whole_numbers(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value
