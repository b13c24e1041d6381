"""Putting a shard's answers to the plan's judge: blind, in seeded order, and resumable."""

import threading
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from citizen_bot.bundle.blinding import Blinder
from citizen_bot.bundle.derive import derive_row
from citizen_bot.bundle.judgments import (
    Asking,
    Judgment,
    final_answer,
    is_settled,
    judging_order,
    questions_due,
    read_judgment,
    stored_judgments,
)
from citizen_bot.bundle.questions import Case, Question, prompt
from citizen_bot.bundle.record import Refusal, Reply, Start
from citizen_bot.bundle.records import read_record
from citizen_bot.bundle.run import StopReason
from citizen_bot.core.files import MIB
from citizen_bot.core.redaction import Redactor
from citizen_bot.gateway.client import ask
from citizen_bot.gateway.server import Gateway
from citizen_bot.plan import tree
from citizen_bot.plan.judge import Judge
from citizen_bot.plan.model import Plan
from citizen_bot.plan.schedule import Slot
from citizen_bot.plan.sources import fetch
from citizen_bot.run.folder import RunFolder
from citizen_bot.run.journal import RecordWriter
from citizen_bot.run.scheduler import StopSignals
from citizen_bot.tasks.task import load_tasks

RETRY_SECONDS = (1.0, 4.0, 15.0, 45.0)  # After the provider's errors. Then judging pauses.
_REPLY_TOKENS = 8192  # Leaves room for reasoning.
_PROSE = (".md", ".mdc", ".txt")


class Halt(NamedTuple):
    reason: StopReason
    detail: str


def judge_shard(
    folder: RunFolder,
    slots: Sequence[Slot],
    root: Path,
    gateway: Gateway,
    redactor: Redactor,
    signals: StopSignals,
) -> Halt | None:
    """Call it once every slot has its record. None when nothing is left to judge."""
    plan = folder.document.plan
    if plan.judge is None:
        return None
    session = _Session(folder, plan.judge, gateway, redactor, signals)
    blind = Blinder(plan, _treatment_texts(plan, root))
    tasks = {task.name: task.instruction for task in load_tasks(folder.document, root)}
    for record in folder.records(slots):
        if derive_row(record, plan).passed:
            task = tasks[record.start.task]
            case = Case(task, blind(final_answer(record), task))
            session.cases[record.start.position] = record.start, case
    return session.run()


def _treatment_texts(plan: Plan, root: Path) -> Iterator[str]:
    for component in plan.components.values():
        for entry in tree.entries(fetch(component, root)):
            is_prose = component.kind == "instructions" or entry.path.suffix.lower() in _PROSE
            if is_prose and entry.path.is_file():
                with entry.path.open("rb") as file:
                    yield file.read(MIB).decode(errors="replace")


@dataclass
class _Session:
    folder: RunFolder
    judge: Judge
    gateway: Gateway
    redactor: Redactor
    signals: StopSignals
    cases: dict[int, tuple[Start, Case]] = field(default_factory=dict)
    _tries: dict[tuple[int, Question], list[Judgment]] = field(
        default_factory=lambda: defaultdict(list)
    )
    _halt: Halt | None = None
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def run(self) -> Halt | None:
        for judgment in stored_judgments(self.folder.path, self.gateway.prices):
            self._tries[judgment.asking[:2]].append(judgment)
        tasks = {position: start.task for position, (start, _) in self.cases.items()}
        due = questions_due(self.judge, judging_order(self.judge, tasks))
        queue = deque(key for key in due if not is_settled(self._tries[key]))
        workers = self.folder.document.concurrency
        with ThreadPoolExecutor(workers, "judge") as pool:
            for worker in [pool.submit(self._work, queue) for _ in range(workers)]:
                worker.result()
        if all(is_settled(self._tries[key]) for key in due):
            return None
        return self._halt or Halt("interrupted", "the judge has not finished")

    def _work(self, queue: deque[tuple[int, Question]]) -> None:
        try:
            while claimed := self._claim(queue):
                key, at = claimed
                self._settle(key, at)
        except BaseException:
            self._halt = Halt("failed", "the judge's record could not be written")
            raise

    def _claim(
        self, queue: deque[tuple[int, Question]]
    ) -> tuple[tuple[int, Question], datetime] | None:
        with self._lock:  # So that start times follow the seeded order.
            return (queue.popleft(), datetime.now(UTC)) if queue and self._may_go_on() else None

    def _may_go_on(self) -> bool:
        return not (self._halt or self.signals.drain.is_set() or self.signals.cancel.is_set())

    def _settle(self, key: tuple[int, Question], at: datetime) -> None:
        tries, waits = self._tries[key], list(RETRY_SECONDS)
        while True:
            asking = Asking(*key, number=tries[-1].asking.number + 1 if tries else 1)
            status = self._put(asking, at)
            tries.append(read_judgment(self.folder.path, asking, self.gateway.prices))
            if not tries[-1].replied:
                if waits and (status in (200, 408, 429) or status >= 500):
                    self.signals.drain.wait(waits.pop(0))
                else:
                    self._halt = self._halt or self._halt_for(asking)
            if is_settled(tries) or not self._may_go_on():
                return
            at = datetime.now(UTC)

    def _put(self, asking: Asking, at: datetime) -> int:
        start, case = self.cases[asking.position]
        model = self.judge.model
        limit = min(_REPLY_TOKENS, self.gateway.prices.models[model.id].max_output_tokens)
        with closing(RecordWriter(self.folder.path / asking.file, self.redactor)) as record:
            number = self.folder.ticket.starts[-1].number
            record.append(start.model_copy(update={"at": at, "start": number}))
            with self.gateway.trial(record.append, None) as gate:
                status = ask(gate, "judge", model, prompt(self.judge, asking.question, case), limit)
            record.finish()
        return status

    def _halt_for(self, asking: Asking) -> Halt:
        record = read_record(self.folder.path / asking.file)
        if refusal := record.last(Refusal):
            reason: StopReason = "budget" if refusal.cause == "campaign-cap" else "paused"
            return Halt(reason, f"the judge's request was refused: {refusal.detail}")
        reply = record.last(Reply)
        return Halt("paused", f"the judge's API failed: {reply.error if reply else 'no reply'}")
