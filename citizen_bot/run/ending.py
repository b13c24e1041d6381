"""Naming how an attempt ended. Where several things went wrong, the cause comes first."""

from datetime import UTC, datetime
from typing import Literal, NamedTuple

from citizen_bot.agents.registry import adapter_for
from citizen_bot.bundle.record import AgentReport, Ending, Exit
from citizen_bot.core.files import MIB
from citizen_bot.plan.model import Plan
from citizen_bot.run.arms import Arm
from citizen_bot.run.check import tail
from citizen_bot.sandbox.process import Ran

_QUOTED = 500  # Characters of what a crashed agent last printed.
_REPORT_BYTES = 4 * MIB  # An exit repeats parts of the report, and must fit one line of a record.


class Facts(NamedTuple):
    ran: Ran | None = None
    not_launched: str | None = None
    fault: str | None = None  # Of the containers.
    cancelled: bool = False
    refusal: Literal["trial-cap", "campaign-cap"] | None = None
    provider_error: str | None = None


def exit_of(facts: Facts, plan: Plan, arm: Arm) -> Exit:
    adapter, ran = adapter_for(plan.agent.name), facts.ran
    report = adapter.read(ran.stdout) if ran else AgentReport()
    if len(report.model_dump_json().encode()) > _REPORT_BYTES:
        report = AgentReport(error=f"its result is larger than {_REPORT_BYTES // MIB} MiB")
    ending, detail = _ending(facts, report, adapter.undeclared(report, plan.agent, arm.components))
    return Exit(
        at=datetime.now(UTC),
        ending=ending,
        code=ran.code if ran else None,
        detail=detail,
        seconds=ran.seconds if ran else None,
        report=report,
    )


def _ending(facts: Facts, report: AgentReport, undeclared: list[str]) -> tuple[Ending, str]:
    ran = facts.ran or Ran(None, None, 0, "", "")
    failure = "; ".join(filter(None, [report.error, tail(ran.stderr, _QUOTED).strip()]))
    outage = "; ".join(filter(None, [facts.provider_error, failure]))
    exited = "its container was removed" if ran.code is None else f"exit code {ran.code}"
    causes: list[tuple[object, Ending, str]] = [
        (facts.not_launched, "not-launched", facts.not_launched or ""),
        (facts.cancelled, "interrupted", "the run was cancelled"),
        (undeclared, "wrong-setup", "; ".join(undeclared)),
        (facts.refusal == "campaign-cap", "campaign-cap", "the campaign's budget was spent"),
        (facts.refusal == "trial-cap", "trial-cap", "the trial's budget was spent"),
        (facts.fault, "crash", facts.fault or ""),
        (ran.stopped == "output-limit", "output-limit", "the agent printed more than its limit"),
        (facts.provider_error or report.api_error, "api-error", outage or "the API failed"),
        (ran.stopped == "timeout", "timeout", f"killed after {ran.seconds:.0f} s"),
        (ran.code != 0 or ran.stopped or report.error, "crash", f"{exited}: {failure}".strip(": ")),
    ]
    return next(((ending, detail) for met, ending, detail in causes if met), ("completed", ""))
