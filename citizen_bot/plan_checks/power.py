"""Holds a confirmatory plan to the standard's power statement, or to its recorded reason."""

from collections.abc import Iterator

from citizen_bot.core.findings import Finding
from citizen_bot.plan.document import PlanDocument
from citizen_bot.plan.model import EXPECTED_RATIO, MARGIN, MIN_TASKS, Plan, Power
from citizen_bot.plan_checks.design import Fault
from citizen_bot.rules.campaign import long_marks
from citizen_bot.rules.model import PowerAnalysis
from citizen_bot.rules.trials import size_notes
from citizen_bot.stats.paired import tasks_for_a_tie
from citizen_bot.tasks.manifest import TaskManifest

LOOKS = 20
_OR_REASON = " Or record why not, in `power.reason`."


def suggest_looks(tasks: int) -> tuple[int, ...]:
    """Evenly spaced. A look costs nothing, and more than twenty save next to nothing more."""
    return tuple(sorted({max(round(tasks * n / LOOKS), MIN_TASKS) for n in range(1, LOOKS + 1)}))


def power_findings(
    document: PlanDocument, tasks: TaskManifest, power: PowerAnalysis | None
) -> list[Finding]:
    """A recorded reason turns each departure from the standard's size into a warning."""
    plan = document.plan
    if plan.rule not in ("cost-of-pass", "threshold"):
        return []
    count, long = len(tasks.names), int(long_marks(tasks, tasks.names).sum())
    findings = [document.finding("design-size", *fault) for fault in _misfits(plan, count, long)]
    excused = bool(plan.power and plan.power.reason)
    # A reason lets a plan that is too small run, but brings it no verdict, so none is suggested.
    faults = list(_too_small(plan, count))
    for keys, message, fix in _departures(plan, count, long, power):
        faults.append((keys, message, fix if excused else fix + _OR_REASON))
    findings += [document.finding("power", *f, "warning" if excused else "error") for f in faults]
    if power and power.planned.cost_usd and power.planned.cost_usd > document.campaign_usd:
        message = (
            f"The campaign is expected to cost ${power.planned.cost_usd:,.2f}, more than its "
            f"budget of ${document.campaign_usd:,.2f}. A run that the budget stops has no verdict."
        )
        keys = ("budget", "campaign_usd")
        findings.append(document.finding("budget-short", keys, message, "Raise it.", "warning"))
    return findings


def _misfits(plan: Plan, tasks: int, long: int) -> Iterator[Fault]:
    """Where the design cannot be carried out on these tasks. No reason excuses that."""
    mark = "Set `long = true` under `[metadata]` in the task.toml of more tasks"
    if plan.sequential and plan.sequential.looks[-1] != tasks:
        message = f"The last look is at {plan.sequential.looks[-1]} tasks, and there are {tasks}."
        fix = f"End the looks at {tasks}, as in {list(suggest_looks(tasks))}."
        yield ("sequential", "looks"), message, fix
    if plan.stop_condition and long < 2:
        message = f"The stop condition needs at least 2 long tasks, and there are {long}."
        yield ("stop_condition",), message, f"{mark}, or remove it."
    for index, test in enumerate(plan.comparisons):
        if test.tasks == "long" and long < MIN_TASKS:
            message = f"`{test.name}` needs at least {MIN_TASKS} long tasks, and there are {long}."
            yield ("comparisons", index), message, f"{mark}, or remove it."


def _too_small(plan: Plan, tasks: int) -> Iterator[Fault]:
    for note in size_notes(tasks, plan.trials):
        key = "tasks" if note.kind == "few-tasks" else "trials"
        yield (key,), note.message, f"Add {key}, or set `rule: pilot`."
    bar = plan.threshold
    if bar and bar.is_rate:
        room = bar.at_most if bar.at_least is None else 1 - bar.at_least
        if room and 0 < room < 1 and tasks < (needed := tasks_for_a_tie(room)):
            message = f"With {tasks} tasks, even a perfect result cannot show this rate."
            yield ("threshold",), message, f"Use at least {needed} tasks, or register a count."


def _departures(plan: Plan, tasks: int, long: int, power: PowerAnalysis | None) -> Iterator[Fault]:
    if plan.rule != "cost-of-pass":
        return
    if not long:
        message = "The standard's task set includes long multi-turn tasks, and none is marked."
        yield ("tasks",), message, "Set `long = true` under `[metadata]` in their task.toml."
    if (ratio := (plan.power or Power()).ratio) < EXPECTED_RATIO:
        message = f"The plan is sized for a ratio of {ratio:g}; the standard's is {EXPECTED_RATIO}."
        yield ("power", "ratio"), message, f"Set it to {EXPECTED_RATIO} or nearer to 1."
    if plan.margin > MARGIN:
        message = f"The margin is {plan.margin:g}, wider than the standard's {MARGIN}."
        yield ("margin",), message, "Remove `margin`."
    if power is None:
        return
    if tasks < power.tasks_for_a_tie:
        message = (
            f"With {tasks} tasks, even a tie on every task cannot show that the pass rate "
            f"is within the margin of {plan.margin:g}."
        )
        yield ("tasks",), message, f"Use at least {power.tasks_for_a_tie} tasks."
    if power.planned.power < power.required:
        message = (
            f"Joint power is {power.planned.power:.3f} at a true ratio of {ratio:g}; "
            f"the standard requires {power.required:g}."
        )
        yield ("power",), message, _larger_design(plan, power)


def _larger_design(plan: Plan, power: PowerAnalysis) -> str:
    designs = [design for design in (power.cheapest, power.with_these_tasks) if design]
    if not designs:
        return "Check the assumptions under `power` against a pilot."
    if plan.sequential:
        return f"Add tasks: with no looks it needs {designs[0].tasks}, and with them a third more."
    sizes = dict.fromkeys(f"{design.tasks} tasks × {design.trials} trials" for design in designs)
    return f"Use {', or '.join(sizes)}."
