"""What a qualification does not show."""

from collections.abc import Iterator

from citizen_bot.plan.model import Plan
from citizen_bot.qualification.report import Report


def not_shown(plan: Plan, report: Report) -> Iterator[str]:
    classes = ", ".join(f"`{name}`" for name in report.source_classes)
    yield (
        f"Anything beyond `{plan.model.id}`, `{plan.agent.name}` {plan.agent.version}, this "
        f"selector at these thresholds, and tasks in {classes}."
    )
    yield "A saving of any stated size: the gates ask only that there was one on these tasks."
    if (bound := report.uncertainty.zero_observed_regressions_one_sided_95_upper_rate) is not None:
        yield (
            f"That omission is harmless: no regression was seen, but their rate may be {bound:.1%}."
        )
    else:
        yield "That omission is harmless: not every task passed, so regressions have no bound."
    if beaten := beaten_by_local(report):
        names = ", ".join(f"`{name}`" for name in beaten)
        yield f"That the selector is worth its cost: the free control cost no more on {names}."
    yield "That the costs were invoiced: they are token counts at the plan's prices."
    yield from plan.not_claimed


def beaten_by_local(report: Report) -> list[str]:
    """The classes in which the free control costs no more than the selection."""
    costs = {(each.source_class, each.arm): each.cost_usd for each in report.comparison}
    return [
        name
        for (name, arm), local in costs.items()
        if arm == "local" and local is not None and local <= (costs[name, "select"] or -1)
    ]
