"""The standard's twelve items, and the checks that stand for each."""

from collections.abc import Mapping, Sequence

from citizen_bot.plan.model import Plan
from citizen_bot.verifier import (
    item01_design,
    item01_plan,
    item02_tasks,
    item03_pins,
    item04_prices,
    item05_results,
    item06_frontier,
    item07_trajectories,
    item08_judges,
    item09_contamination,
    item10_estimands,
    item11_field,
    item12_non_claims,
)
from citizen_bot.verifier.checks import Rule
from citizen_bot.verifier.qualification_items import adapted

TITLES = {
    1: "Pre-registered plan",
    2: "Frozen tasks",
    3: "Pinned inputs",
    4: "Dated prices",
    5: "Paired results",
    6: "Cost-effectiveness",
    7: "Trajectories",
    8: "Judge agreement",
    9: "Contamination",
    10: "Estimand labels",
    11: "Field checks",
    12: "What we do not claim",
}
CHECKS: Mapping[int, Sequence[Rule]] = {
    1: [*item01_plan.CHECKS, *item01_design.CHECKS],
    2: item02_tasks.CHECKS,
    3: item03_pins.CHECKS,
    4: item04_prices.CHECKS,
    5: item05_results.CHECKS,
    6: item06_frontier.CHECKS,
    7: item07_trajectories.CHECKS,
    8: item08_judges.CHECKS,
    9: item09_contamination.CHECKS,
    10: item10_estimands.CHECKS,
    11: item11_field.CHECKS,
    12: item12_non_claims.CHECKS,
}


def checks_for(plan: Plan) -> Mapping[int, Sequence[Rule]]:
    return adapted(CHECKS, plan) if plan.rule == "qualification" else CHECKS
