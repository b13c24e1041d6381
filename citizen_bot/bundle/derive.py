"""From a record to its row. The runner, the assembler and the verifier all call this."""

import math
from collections.abc import Callable, Iterable, Sequence
from operator import itemgetter
from typing import Any

from citizen_bot.bundle.charge import Charge, charge
from citizen_bot.bundle.held_back import mentioned_held_back, opened_held_back
from citizen_bot.bundle.mechanisms import fired, tool_calls
from citizen_bot.bundle.record import AgentReport, Check, Downloaded, Exit, Finish, Launch, Refusal
from citizen_bot.bundle.records import Record
from citizen_bot.bundle.reward import RewardError, passes, reward_of
from citizen_bot.bundle.row import ERRORS, Outcome, Row
from citizen_bot.core.errors import CheckFailedError
from citizen_bot.core.prices import TOKEN_CLASSES, PriceTable, is_snapshot_of
from citizen_bot.plan.model import Plan, Reward
from citizen_bot.plan.vendor import ModelSpec

__all__ = ["RewardError", "cost_bounds", "derive_row", "reward_of"]


def cost_bounds(record: Record, prices: PriceTable) -> tuple[float, float]:
    """The least and the most that the record's requests cost, on every channel."""
    return _bounds([charge(*exchange, prices) for exchange in record.exchanges()])


def derive_row(record: Record, plan: Plan) -> Row:
    start, launch, ended = record.start, record.last(Launch), record.last(Exit)
    outcome, detail, passed = _judged(record, plan.tasks.reward)
    report = ended.report if ended else AgentReport()
    return Row(
        task=start.task,
        arm=start.arm,
        trial=start.trial,
        position=start.position,
        exploratory=start.exploratory,
        passed=passed,
        started_at=start.at,
        finished_at=(record.last(Finish) or ended or start).at,
        outcome=outcome,
        detail=detail,
        launches=len(record.all(Launch)),
        agent_seconds=ended.seconds if ended else None,
        model=plan.model.id,
        effort=plan.model.effort,
        agent_cost_usd=report.cost_usd,
        agent_version=report.version or (launch.agent_version if launch else None),
        image=launch.image if launch else None,
        manifest=launch.manifest if launch else None,
        schedule_seed=plan.seeds.schedule,
        fired=tuple(name for name, sign in plan.mechanisms.items() if fired(sign, record)),
        format=start.format,
        **_metered(record, plan, outcome),
    )


def _metered(record: Record, plan: Plan, outcome: Outcome) -> dict[str, Any]:
    """The fields that come from the wire. A selector's cost is its arm's; a judge's is not."""
    if plan.prices is None:
        raise CheckFailedError("The plan has no price table. Run `citizen-bot plan pin`.")
    charges, tokens, answered = [], [], []
    for request, reply in record.exchanges():
        if request.channel != "judge":
            charges.append(charge(request, reply, plan.prices))
        if request.channel == "agent" and reply:
            tokens.append(vars(charges[-1].tokens))
            answered += [(reply.model, reply.usage.cache_read)] if reply.model else []
    low, high = _bounds(charges)
    served = sorted({model for model, _ in answered})
    return {
        "cost_usd": low if low == high else None,
        "cost_low_usd": low,
        "cost_high_usd": high,
        "cost_by_class": _totals(math.fsum, [each.by_class for each in charges]),
        "requests": len(charges),
        "tokens": _totals(sum, tokens),
        "first_request_cache_read": answered[0][1] if answered else None,
        "served_models": served,
        "fallback": _fell_back(served, plan.model, outcome),
    }


def _bounds(charges: Sequence[Charge]) -> tuple[float, float]:
    return math.fsum([each.low for each in charges]), math.fsum([each.high for each in charges])


def _totals(add: Callable[[Iterable[Any]], float], parts: list[dict[str, Any]]) -> dict[str, float]:
    return {name: add(map(itemgetter(name), parts)) for name in TOKEN_CLASSES}


def _fell_back(served: Sequence[str], model: ModelSpec, outcome: Outcome) -> bool:
    """A secondary model may help the pinned one, and may not do a whole trial in its place."""
    others = [each for each in served if not is_snapshot_of(each, model.id)]
    if others and others == served and outcome == "completed":
        return True
    return not all(any(is_snapshot_of(each, known) for known in model.secondary) for each in others)


def _judged(record: Record, rule: Reward) -> tuple[Outcome, str, bool]:
    """The outcome, its detail, and whether it is a pass. A bad ending beats any reward."""
    ended = record.last(Exit)
    if ended is None:
        return "interrupted", "the runner stopped before the agent did", False
    if ended.ending in ERRORS:
        return ended.ending, ended.detail, False
    if path := _held_back_path(record):
        return "contaminated", f"a tool input reached for {path[:200]}", False
    if ended.ending != "completed":
        return ended.ending, ended.detail, False
    for refusal in record.all(Refusal):
        if refusal.cause == "trial-cap" or refusal.cause == "campaign-cap":
            return refusal.cause, refusal.detail, False
    if (check := record.last(Check)) is None:
        return "interrupted", "the runner stopped before the check ended", False
    return _checked(check, record.all(Downloaded), rule)


def _held_back_path(record: Record) -> str | None:
    calls, launch = tool_calls(record), record.last(Launch)
    if record.start.format == 1:
        found = (mentioned_held_back(call.input) for call in calls)
    else:
        found = (opened_held_back(call, launch.prompt_paths if launch else ()) for call in calls)
    return next(filter(None, found), None)


def _checked(
    check: Check, downloads: Sequence[Downloaded], rule: Reward
) -> tuple[Outcome, str, bool]:
    failure: tuple[Outcome, str] = "completed", ""
    try:
        if passes(check, rule):
            return "completed", "", True
    except RewardError as error:
        failure = "check-error", error.message
    for asked in downloads:
        if asked.phase == "check" and asked.missed:
            address = asked.misses[0][:200] if asked.misses else "an address"
            failure = "download-missed", f"the check asked for {address}, which was not recorded"
    return *failure, False
