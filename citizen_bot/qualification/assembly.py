"""From the results of every arm to the report. Collected files and campaigns both come here."""

from collections.abc import Mapping, Sequence
from typing import Any

from citizen_bot.core.findings import Finding
from citizen_bot.plan.dataset import CaseIdentity
from citizen_bot.plan.schedule import rotation
from citizen_bot.plan.selector import ARMS, ArmName
from citizen_bot.qualification.figures import comparison, uncertainty
from citizen_bot.qualification.gates import evaluate, first_failure
from citizen_bot.qualification.report import (
    REPORT_KIND,
    RETENTION_METHOD,
    ArmResult,
    QualificationCheck,
    Report,
    TaskRow,
)
from citizen_bot.qualification.settings import SelectorSettings
from citizen_bot.qualification.values import total

TaskResults = Mapping[ArmName, ArmResult]


def build_report(
    tasks: Sequence[tuple[CaseIdentity, TaskResults]],
    selector: SelectorSettings,
    provenance: Mapping[str, Any],
    price_snapshot: Mapping[str, Any],
    warnings: Sequence[Finding],
) -> Report:
    arms = [
        results[arm] for index, (_, results) in enumerate(tasks) for arm in rotation(ARMS, index)
    ]
    rows = [_row(case, results) for case, results in tasks]
    classes = sorted({row.source_class for row in rows})
    judged: dict[str, Any] = {
        "version": 1,
        "kind": REPORT_KIND,
        "model": selector.model,
        "prompt_rubric_sha256": selector.prompt_rubric_sha256,
        "threshold_score": selector.threshold_score,
        "threshold_confidence": selector.threshold_confidence,
        "source_classes": classes,
        "provenance": {**provenance, **_derived_provenance(arms)},
    }
    gates = evaluate({**judged, "rows": [row.model_dump() for row in rows]}, classes, selector)
    failure = first_failure(gates)
    reason = failure.reason if failure else None
    return Report(
        **judged,
        qualification_check=QualificationCheck(eligible=not failure, reason=reason),
        gates=tuple(gates),
        warnings=tuple(warnings),
        selector=selector,
        price_snapshot=dict(price_snapshot),
        uncertainty=uncertainty(rows),
        comparison=tuple(comparison(rows, arms)),
        rows=tuple(rows),
        arms=tuple(arms),
    )


def _derived_provenance(arms: Sequence[ArmResult]) -> dict[str, object]:
    return {
        "retention_method": RETENTION_METHOD,
        "split_by": "task",
        "counterbalanced": all(arm.order == at % len(ARMS) for at, arm in enumerate(arms)),
        "campaign_cost_usd": total(arm.modeled_total_cost_usd for arm in arms),
    }


def comparable_arms(results: Sequence[ArmResult]) -> bool:
    """Whether the arms of a task share their trial, cache state and page."""
    return len({(arm.trial, arm.cache_state, arm.evidence_input) for arm in results}) == 1


def _row(case: CaseIdentity, results: TaskResults) -> TaskRow:
    comparable = comparable_arms(list(results.values()))
    verified = tuple(arm for arm in ARMS if comparable and results[arm].route_verified)
    select = results["select"]
    return TaskRow(
        **{name: getattr(case, name) for name in CaseIdentity.model_fields},
        route_verified=verified == ARMS,
        arms_verified=verified,
        trial=select.trial,
        cache_state=select.cache_state,
        critical_evidence_total=select.critical_evidence_total,
        critical_evidence_retained=select.critical_evidence_retained,
        jev_input_tokens=select.jev_usage.input_tokens,
        jev_output_tokens=select.jev_usage.output_tokens,
        jev_cost_usd=select.modeled_jev_cost_usd,
        **_side("baseline", results["baseline"]),
        **_side("selected", select),
    )


def _side(prefix: str, result: ArmResult) -> dict[str, Any]:
    return {
        f"{prefix}_success": result.success,
        f"{prefix}_input_tokens": result.primary_usage.input_tokens,
        f"{prefix}_output_tokens": result.primary_usage.output_tokens,
        f"{prefix}_total_cost_usd": result.modeled_total_cost_usd,
        f"{prefix}_latency_ms": result.total_elapsed_ms,
    }
