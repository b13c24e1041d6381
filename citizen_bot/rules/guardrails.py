"""The plan's ceilings, and the counts by arm that they apply to."""

from collections.abc import Iterator, Sequence
from statistics import fmean

from citizen_bot.bundle.row import Row
from citizen_bot.rules.campaign import Campaign
from citizen_bot.rules.model import ArmSummary, Guardrail, GuardrailName, Note

_MEASURES: dict[GuardrailName, str] = {
    "max_fallback_rate": "fallback rate",
    "max_error_rate": "error rate",
    "max_cap_rate": "rate of cap hits",
    "max_time_ratio": "time relative to the control's",
}


def with_run_counts(campaign: Campaign, name: str, summary: ArmSummary) -> ArmSummary:
    rows = campaign.by_arm[name]
    fallbacks = sum(row.fallback for row in rows)
    counts = {
        "role": campaign.plan.arms[name].role,
        "planned": len(campaign.trials.tasks) * campaign.plan.trials,
        "errors": sum(row.outcome in campaign.error_outcomes for row in rows),
        "cap_hits": sum(row.outcome == "trial-cap" for row in rows),
        "fallbacks": fallbacks,
        "fallback_rate": _quotient(fallbacks, len(rows)),
    }
    return summary.model_copy(update=counts)


def evaluate_guardrails(campaign: Campaign, arms: dict[str, ArmSummary]) -> Iterator[Guardrail]:
    controls = campaign.plan.arms_with("control")
    control_time = _mean_seconds(campaign.by_arm[controls[0]]) if controls else None
    for arm, summary in arms.items():
        values: dict[GuardrailName, float | None] = {
            "max_fallback_rate": summary.fallback_rate,
            "max_error_rate": _quotient(summary.errors, summary.attempts),
            "max_cap_rate": _quotient(summary.cap_hits, summary.attempts),
        }
        if summary.role != "control":
            values["max_time_ratio"] = _quotient(_mean_seconds(campaign.by_arm[arm]), control_time)
        for name, value in values.items():
            if (ceiling := getattr(campaign.plan.guardrails, name)) is not None:
                met = value is not None and value <= ceiling
                reason = "No attempt measures it." if value is None else None
                yield Guardrail(
                    name=name, arm=arm, value=value, ceiling=ceiling, met=met, reason=reason
                )


def breaches(guardrails: Sequence[Guardrail]) -> list[Note]:
    def message(rail: Guardrail) -> str:
        found = "unmeasured" if rail.value is None else f"{rail.value:.3g}"
        return (
            f"The {_MEASURES[rail.name]} of {rail.arm} is {found}, "
            f"against the plan's ceiling of {rail.ceiling:g}."
        )

    return [Note(kind="guardrail", message=message(rail)) for rail in guardrails if not rail.met]


def _mean_seconds(rows: Sequence[Row]) -> float | None:
    seconds = [row.agent_seconds for row in rows if row.agent_seconds is not None]
    return fmean(seconds) if seconds else None


def _quotient(part: float | None, whole: float | None) -> float | None:
    return part / whole if part is not None and whole else None
