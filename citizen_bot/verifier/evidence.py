"""What the items examine: a bundle's files, and what derives again from its records."""

from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import NamedTuple

from citizen_bot.bundle.read import Bundle
from citizen_bot.bundle.record import Start
from citizen_bot.bundle.records import Record, record_name
from citizen_bot.bundle.row import Row
from citizen_bot.core.findings import Finding
from citizen_bot.plan.model import Plan
from citizen_bot.plan.schedule import Slot, schedule
from citizen_bot.qualification.report import ArmResult, Report
from citizen_bot.rules.model import Analysis
from citizen_bot.verifier.environment import Environment, EnvironmentTally
from citizen_bot.verifier.judge_file import JudgeFile
from citizen_bot.verifier.judge_model import Judging


class Trial(NamedTuple):
    bundle: Bundle
    position: int  # By the name of its file.
    record: Record
    row: Row

    @property
    def file(self) -> str:
        return record_name(self.position)


@dataclass
class Evidence:
    bundle: Bundle
    rows: list[Row] = field(default_factory=list)  # From the records, never from rows.jsonl.
    analysis: Analysis | None = None  # None for a qualification, a stray row or an unsound plan.
    qualification: Report | None = None
    attempts: dict[tuple[str, str], ArmResult] = field(default_factory=dict)  # For the same.
    judge_file: JudgeFile | None = None
    judging: Judging | None = None
    starts: dict[int, Start] = field(default_factory=dict)  # By the position in the file's name.
    unreadable: dict[str, str] = field(default_factory=dict)  # Why, by record.
    unpriced: dict[str, str] = field(default_factory=dict)
    response_ids: dict[str, list[int]] = field(default_factory=dict)  # The positions that got each.
    tally: EnvironmentTally = field(default_factory=EnvironmentTally)

    @property
    def plan(self) -> Plan:
        return self.bundle.plan

    @property
    def first_trial_at(self) -> datetime | None:
        return min((row.started_at for row in self.rows), default=None)

    @cached_property
    def schedule(self) -> dict[int, Slot]:
        return {slot.position: slot for slot in schedule(self.plan, self.bundle.tasks.names)}

    @cached_property
    def strays(self) -> dict[int, Start]:
        """The attempts that are not the schedule's trial for their position."""
        return {
            at: start
            for at, start in self.starts.items()
            if self.schedule.get(at) != (start.position, start.task, start.arm, start.trial)
        }

    @cached_property
    def environment(self) -> Environment:
        return self.tally.environment(self.bundle.audit)

    @cached_property
    def audit_findings(self) -> list[Finding]:
        return self.bundle.audit.findings(self.plan.tasks.reward)

    @property
    def partial(self) -> bool:
        stopped = self.analysis and self.analysis.sequential and self.analysis.sequential.stop
        return len(self.bundle.positions) < len(self.schedule) and not stopped
