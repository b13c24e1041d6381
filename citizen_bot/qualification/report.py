"""report.json: hashes and metrics, never source text. Its `jev_` names are the selector's."""

from collections.abc import Iterable
from typing import Any, Literal

from pydantic import Field

from citizen_bot.core.findings import Finding
from citizen_bot.core.model import Model
from citizen_bot.qualification.model import ArmName, CaseIdentity, EvidenceInput
from citizen_bot.qualification.pages import LineRange
from citizen_bot.qualification.settings import SelectorSettings

REPORT_KIND = "jev_selection_evaluation"
RETENTION_METHOD = "source_spans_v1"


class SelectorUsage(Model):
    input_tokens: int | None
    output_tokens: int | None


class PrimaryUsage(SelectorUsage):
    """`input_tokens` includes both cache figures."""

    cache_read_tokens: int | None
    cache_write_tokens: int | None


class Lines(Model):
    start_line: int
    end_line: int

    @classmethod
    def of(cls, ranges: Iterable[LineRange]) -> tuple["Lines", ...]:
        return tuple(cls(start_line=first, end_line=last) for first, last in ranges)


class ArmResult(Model):
    """One task in one arm. None is unknown."""

    task_id: str
    arm: ArmName
    order: int | None
    route_verified: bool
    evidence_verified: bool
    faults: tuple[str, ...] = Field(description="Why the result is not verified.")
    trace_sha256: str | None
    source_sha256: str
    tool_response_sha256: str | None
    tool_response_bytes: int | None
    evidence_input: EvidenceInput | None
    retained_source_spans: tuple[Lines, ...] | None
    masked_lines: int | None
    primary_usage: PrimaryUsage
    jev_usage: SelectorUsage
    retries: int | None
    recovery_calls: int | None
    cache_state: str | None
    trial: int | None
    total_elapsed_ms: float | None
    preprocessing_ms: float | None
    selection_latency_ms: float | None
    modeled_primary_cost_usd: float | None
    modeled_jev_cost_usd: float | None
    modeled_total_cost_usd: float | None
    critical_evidence_total: int
    critical_evidence_retained: int | None
    success: bool | None


class TaskRow(CaseIdentity):
    """One task's baseline beside its selection: all that the gates read."""

    route_verified: bool
    arms_verified: tuple[ArmName, ...]
    trial: int | None
    cache_state: str | None
    critical_evidence_total: int
    critical_evidence_retained: int | None
    jev_input_tokens: int | None
    jev_output_tokens: int | None
    jev_cost_usd: float | None
    baseline_success: bool | None
    baseline_input_tokens: int | None
    baseline_output_tokens: int | None
    baseline_total_cost_usd: float | None
    baseline_latency_ms: float | None
    selected_success: bool | None
    selected_input_tokens: int | None
    selected_output_tokens: int | None
    selected_total_cost_usd: float | None
    selected_latency_ms: float | None


class QualificationGate(Model):
    name: str = Field(description="What must hold.")
    reason: str = Field(description="The code that names its failure.")
    passed: bool | None = Field(description="Null when a measurement that it needs is unknown.")
    found: str = ""
    source_class: str | None = None


class ArmSummary(Model):
    """One arm over the held-out tasks of one class."""

    source_class: str
    arm: ArmName
    tasks: int
    successes: int | None
    facts_retained: int | None
    facts: int
    tokens: int | None = Field(
        description="The primary model's and the selector's tokens together."
    )
    cost_usd: float | None
    p95_ms: float | None
    retries: int | None
    recovery_calls: int | None


class Uncertainty(Model):
    held_out_tasks: int
    source_groups: int
    cost_complete_pairs: int
    mean_cost_savings_bootstrap_95: tuple[float, float] | None
    zero_observed_regressions_one_sided_95_upper_rate: float | None
    method: str


class QualificationCheck(Model):
    eligible: bool
    reason: str | None = Field(
        default=None,
        exclude_if=lambda reason: reason is None,
        description="The first failure. `Report.gates` has them all.",
    )


class Report(Model):
    version: Literal[1]
    kind: str
    qualification_check: QualificationCheck
    gates: tuple[QualificationGate, ...]
    warnings: tuple[Finding, ...]
    model: str
    prompt_rubric_sha256: str
    threshold_score: float
    threshold_confidence: float
    source_classes: tuple[str, ...]
    selector: SelectorSettings
    provenance: dict[str, Any]
    price_snapshot: dict[str, Any]
    invoice_verified: Literal[False] = False
    uncertainty: Uncertainty
    comparison: tuple[ArmSummary, ...]
    rows: tuple[TaskRow, ...]
    arms: tuple[ArmResult, ...]

    @property
    def eligible(self) -> bool:
        return self.qualification_check.eligible

    @property
    def failed_gates(self) -> list[QualificationGate]:
        return [gate for gate in self.gates if gate.passed is False]
