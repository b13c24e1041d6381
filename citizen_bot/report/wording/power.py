"""A plan's power and expected spend. Every figure here is simulated, and so hypothetical."""

from collections.abc import Iterator

from citizen_bot.report import numbers
from citizen_bot.report.page import (
    Block,
    Bullets,
    Headline,
    Page,
    Table,
    Text,
    joined,
    present,
    prose,
    say,
)
from citizen_bot.report.wording.designs import as_yaml
from citizen_bot.rules.power_model import Design, PowerAnalysis


def power_page(power: PowerAnalysis) -> Page:
    enough = power.planned.power >= power.required
    verdict = "reaches" if enough else "is short of"
    headline = (
        f"Joint power of {_power(power)} {verdict} the required {numbers.fixed(power.required)}"
    )
    blocks = [Bullets(list(power_lines(power))), *sizing(power)]
    return Page(Headline("good" if enough else "warning", headline), blocks)


def _power(power: PowerAnalysis, design: Design | None = None) -> str:
    value = (design or power.planned).power
    return numbers.fixed(value, numbers.places_apart([value], power.required, 2))


def power_lines(power: PowerAnalysis) -> Iterator[Text]:
    spread = "the pilot's" if power.source == "pilot" else "the plan's assumed"
    yield say(
        "**Joint power (hypothetical):** {} against a required {}, if the true ratio is {}, both "
        "arms pass {} of attempts and the spread is {} one.",
        _power(power),
        numbers.fixed(power.required),
        numbers.exact(power.true_ratio),
        numbers.percent(power.assumptions.pass_rate),
        spread,
    )
    effect = power.minimum_detectable_effect
    detectable = f"a saving of {numbers.percent(effect, 1)}." if effect else ""
    outlook = joined(" ", [detectable, prose(power.reason or "")]) or "none at this size."
    yield say("**Minimum detectable effect (hypothetical):** {}", outlook)
    if power.planned.tasks < power.tasks_for_a_tie:
        yield say(
            "**Few tasks:** with {}, even a tie in passes on every task cannot show that the pass "
            "rate holds. That takes {}.",
            power.planned.tasks,
            power.tasks_for_a_tie,
        )


def sizing(power: PowerAnalysis) -> list[Block]:
    alone = {
        "cost": power.ratio_power,
        "pass rate": power.difference_power,
        "the stop condition": power.stop_condition_power,
    }
    each = (f"{name} {numbers.fixed(value)}" for name, value in alone.items() if value is not None)
    facts = [
        f"Power of each condition alone: {', '.join(each)}.",
        say("Assumed: `{}`", as_yaml(power.assumptions)),
        f"From {numbers.count(power.campaigns, 'simulated campaign')}, decided by the plan's rule.",
    ]
    return present(_designs(power), _spend(power), Bullets(facts))


def _designs(power: PowerAnalysis) -> Table:
    designs = {
        "As planned": power.planned,
        "The same power with no looks": power.sequential and power.sequential.fixed,
        "Enough power with these tasks": power.with_these_tasks,
        "Cheapest with enough power": power.cheapest,
    }
    rows = [
        [
            name,
            *(f"{number:,}" for number in (design.tasks, design.trials, design.attempts)),
            _power(power, design),
            _cost(design.cost_usd),
        ]
        for name, design in designs.items()
        if design
    ]
    columns = [
        "Design (hypothetical)",
        "Tasks",
        "Trials each",
        "Attempts",
        "Power",
        "Expected cost",
    ]
    return _filled(columns, rows)


def _spend(power: PowerAnalysis) -> Table:
    rows = [
        [
            numbers.fixed(spend.ratio),
            numbers.percent(spend.supported),
            numbers.fixed(spend.attempts, 0),
            _cost(spend.cost_usd),
            _cost(spend.fixed_cost_usd),
            numbers.percent(spend.share_of_fixed),
        ]
        for spend in (power.sequential.spend if power.sequential else ())
    ]
    columns = ["Supported", "Attempts", "Expected spend", "Spend with no looks", "Against no looks"]
    return _filled(["True ratio (hypothetical)", *columns], rows)


def _cost(amount: float | None) -> str:
    return "" if amount is None else numbers.usd(amount)


def _filled(columns: list[str], rows: list[list[str]]) -> Table:
    """With no cost assumed, the columns of costs are empty and left out."""
    kept = [at for at in range(len(columns)) if any(row[at] for row in rows)]
    shown = [[row[at] for at in kept] for row in rows]
    return Table([columns[at] for at in kept], shown, "l".ljust(len(kept), "r"))
