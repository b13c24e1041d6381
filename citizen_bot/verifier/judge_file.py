"""Everything that a bundle holds on its judge, read once."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from citizen_bot.bundle.judgments import (
    Judgment,
    askings,
    decided,
    is_settled,
    judging_order,
    questions_due,
    read_judgment,
)
from citizen_bot.bundle.labels import LABELS, ORIGINAL_INDEX, Labels
from citizen_bot.bundle.listing import cause
from citizen_bot.bundle.questions import Case, Question
from citizen_bot.bundle.read import Bundle
from citizen_bot.bundle.row import Row
from citizen_bot.core.errors import CitizenError
from citizen_bot.core.files import validate
from citizen_bot.plan.judge import Judge


@dataclass
class JudgeFile:
    judge: Judge
    rows: dict[int, Row]  # Of the attempts that passed their check, by position.
    judgments: dict[tuple[int, Question], list[Judgment]]
    labels: Labels | None = None
    unreadable: dict[str, str] = field(default_factory=dict)  # Why, by file.

    @cached_property
    def order(self) -> list[int]:
        return judging_order(self.judge, {at: row.task for at, row in self.rows.items()})

    @property
    def sample(self) -> list[int]:
        return self.order[: self.judge.sample]

    @property
    def all(self) -> list[Judgment]:
        return [each for tries in self.judgments.values() for each in tries]

    @property
    def open_questions(self) -> int:
        due = questions_due(self.judge, self.order)
        return sum(not is_settled(self.judgments.get(question, ())) for question in due)

    def decision(self, position: int, question: Question = "verdict") -> bool | None:
        return decided(self.judgments.get((position, question), ()))

    def case(self, position: int) -> Case | None:
        """What the judge was shown."""
        tries = self.judgments.get((position, "verdict"), ())
        return next(filter(None, (each.case for each in tries)), None)


def read_judge_file(bundle: Bundle, rows: Sequence[Row]) -> JudgeFile | None:
    judge, prices = bundle.plan.judge, bundle.plan.prices
    if judge is None or prices is None:
        return None
    file = JudgeFile(judge, {row.position: row for row in rows if row.passed}, defaultdict(list))
    for asking in askings(bundle.files):
        try:
            file.judgments[asking[:2]].append(read_judgment(bundle.path, asking, prices))
        except CitizenError as error:
            file.unreadable[asking.file] = cause(error, bundle.path / asking.file)
    if {LABELS, ORIGINAL_INDEX} <= bundle.files:
        try:
            file.labels = validate(Labels, bundle.json(LABELS), LABELS)
        except CitizenError as error:
            file.unreadable[LABELS] = cause(error, LABELS)
    return file
