"""A judge's records, one for each time a question was put, and reading them from a bundle."""

import json
import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, cast

from pydantic import JsonValue

from citizen_bot.bundle.index import LABELS, ORIGINAL_INDEX, error_detail
from citizen_bot.bundle.read import Bundle
from citizen_bot.bundle.record import Exit, Message, Reply, Request
from citizen_bot.bundle.record_reader import Record, read_record
from citizen_bot.bundle.row import Row, cost_bounds
from citizen_bot.core.errors import CitizenError
from citizen_bot.core.files import validate
from citizen_bot.core.prices import PriceTable
from citizen_bot.judging.model import Judge, Labels
from citizen_bot.judging.questions import QUESTIONS, JudgedAnswer, Prompt, Question, parse_decision
from citizen_bot.plan.schedule import shuffled

FOLDER = "judging/trials"
MOST_REPLIES = 3  # After this many without a decision, the question stays undecided.
_NAME = re.compile(rf"{FOLDER}/([0-9]{{6}})-({'|'.join(QUESTIONS)})-([0-9]{{1,6}})\.jsonl\.gz")


class JudgeRequest(NamedTuple):
    position: int  # Of the attempt.
    question: Question
    number: int  # From 1. A question is put again if it got no decision.

    @property
    def file(self) -> str:
        return f"{FOLDER}/{self.position:06d}-{self.question}-{self.number}.jsonl.gz"


class Judgment(NamedTuple):
    request: JudgeRequest
    at: datetime
    shard: int
    prompt: Prompt | None  # None if nothing was sent.
    models: frozenset[str]  # Requested and served.
    replied: bool
    decision: bool | None
    cost_low_usd: float
    cost_high_usd: float

    @property
    def case(self) -> JudgedAnswer | None:
        try:
            case = JudgedAnswer(**json.loads(self.prompt.user)) if self.prompt else None
        except (ValueError, TypeError, RecursionError):
            return None
        return case if case and all(isinstance(text, str) for text in case) else None


def judge_requests(names: Iterable[str]) -> list[JudgeRequest]:
    """Those among the names of a bundle's or a run folder's files."""
    found = filter(None, map(_NAME.fullmatch, names))
    return sorted(
        JudgeRequest(int(name[1]), cast(Question, name[2]), int(name[3])) for name in found
    )


def stored_judgments(run_dir: Path, prices: PriceTable) -> list[Judgment]:
    names = (f"{FOLDER}/{path.name}" for path in (run_dir / FOLDER).glob("*.gz"))
    return [read_judgment(run_dir, request, prices) for request in judge_requests(names)]


def spent_on_judging(run_dir: Path, prices: PriceTable) -> float:
    """The upper bound, which counts against the campaign's budget and against no arm."""
    return math.fsum(each.cost_high_usd for each in stored_judgments(run_dir, prices))


def read_judgment(folder: Path, request: JudgeRequest, prices: PriceTable) -> Judgment:
    record = read_record(folder / request.file)
    messages = {entry.id: entry for entry in record.entries() if isinstance(entry, Message)}
    sent = {message.role: _text(message.content) for message in messages.values()}
    reply = next((reply for reply in record.all(Reply) if not reply.error), None)
    said = messages.get(reply.message or 0) if reply else None
    models = [*(r.model for r in record.all(Request)), *(r.model for r in record.all(Reply))]
    low, high = cost_bounds(record, prices)
    return Judgment(
        request=request,
        at=record.start.at,
        shard=record.start.shard,
        prompt=Prompt(sent.get("system", ""), sent["user"]) if "user" in sent else None,
        models=frozenset(filter(None, models)),
        replied=reply is not None,
        decision=parse_decision(request.question, _text(said.content)) if said else None,
        cost_low_usd=low,
        cost_high_usd=high,
    )


def is_finished(judgments: Sequence[Judgment]) -> bool:
    replies = sum(each.replied for each in judgments)
    return _first_decision(judgments) is not None or replies >= MOST_REPLIES


def final_answer(record: Record) -> str:
    ended = record.last(Exit)
    return (ended.report.answer if ended else None) or ""


def judging_order(judge: Judge, tasks: Mapping[int, str]) -> list[int]:
    """Of attempts, given as each position's task. The labelled sample is the start of this order.

    It takes one attempt of every task before a second of any, since a task's answers are alike.
    No task's place depends on another task, so a shard knows which of its own may be sampled.
    """
    taken: Counter[str] = Counter()
    rounds = {}
    for position in map(int, shuffled(map(str, tasks), judge.seed, "judge")):
        rounds[position] = taken[tasks[position]]
        taken[tasks[position]] += 1
    return sorted(rounds, key=rounds.__getitem__)


def questions_due(judge: Judge, order: Sequence[int]) -> list[tuple[int, Question]]:
    """In the order in which they are put."""
    verdicts: list[tuple[int, Question]] = [(position, "verdict") for position in order]
    return verdicts + [(at, question) for question in QUESTIONS[1:] for at in order[: judge.sample]]


@dataclass
class JudgeRecords:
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
        return sum(not is_finished(self.judgments.get(question, ())) for question in due)

    def decision(self, position: int, question: Question = "verdict") -> bool | None:
        return _first_decision(self.judgments.get((position, question), ()))

    def case(self, position: int) -> JudgedAnswer | None:
        """What the judge was shown."""
        tries = self.judgments.get((position, "verdict"), ())
        return next(filter(None, (each.case for each in tries)), None)


def read_judge_records(bundle: Bundle, rows: Sequence[Row]) -> JudgeRecords | None:
    judge, prices = bundle.plan.judge, bundle.plan.prices
    if judge is None or prices is None:
        return None
    file = JudgeRecords(judge, {row.position: row for row in rows if row.passed}, defaultdict(list))
    for request in judge_requests(bundle.files):
        try:
            file.judgments[request[:2]].append(read_judgment(bundle.path, request, prices))
        except CitizenError as error:
            file.unreadable[request.file] = error_detail(error, bundle.path / request.file)
    if {LABELS, ORIGINAL_INDEX} <= bundle.files:
        try:
            file.labels = validate(Labels, bundle.json(LABELS), LABELS)
        except CitizenError as error:
            file.unreadable[LABELS] = error_detail(error, LABELS)
    return file


def _text(content: JsonValue) -> str:
    """Of a message, whichever protocol wrote it. Thinking is left out."""
    if isinstance(content, list):
        return "".join(map(_text, content))
    if isinstance(content, dict):
        return _text(content.get("text") or content.get("content"))
    return content if isinstance(content, str) else ""


def _first_decision(judgments: Sequence[Judgment]) -> bool | None:
    """The first decision stands, however often the question was put."""
    return next((each.decision for each in judgments if each.decision is not None), None)
