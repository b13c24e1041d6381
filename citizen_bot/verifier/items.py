"""The standard's twelve items, and the checks that stand for each."""

from collections.abc import Mapping, Sequence
from functools import cache

from citizen_bot.bundle.read import Bundle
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


# A format 1 bundle is held to what was true of its runs, in the words of its report.
_SINCE_FORMAT_2 = {"check-as-audited", "changes-intact", "prompt-paths"}
_FORMAT_1_STATEMENTS = {
    "held-back-paths": "Every attempt whose tool input reached for a held-back path is a failure.",
    "equal-access": (
        "Every trial had no network but the gateway, and the variables of its arm's manifest."
    ),
}


def checks_for(bundle: Bundle) -> Mapping[int, Sequence[Rule]]:
    """Returns each item's checks, as the bundle's format and its plan's rule have them."""
    checks = _format_1_checks() if bundle.format == 1 else CHECKS
    return adapted(checks, bundle.plan) if bundle.plan.rule == "qualification" else checks


@cache
def _format_1_checks() -> Mapping[int, Sequence[Rule]]:
    return {
        number: [
            rule._replace(statement=_FORMAT_1_STATEMENTS.get(rule.slug, rule.statement))
            for rule in rules
            if rule.slug not in _SINCE_FORMAT_2
        ]
        for number, rules in CHECKS.items()
    }
