"""What an analysis and a power analysis say. Every report and the verifier read these models."""

from collections.abc import Iterator
from typing import Annotated, Literal, NamedTuple

from pydantic import Field

from citizen_bot.core.model import Model
from citizen_bot.plan.model import Assumptions, Metric, Threshold

Verdict = Literal["supported", "not-supported", "inconclusive"]
Estimand = Literal["intention-to-treat", "adherence", "complier", "hypothetical"]
Standing = Literal["primary", "named", "exploratory"]  # Only the first two can back a claim.
Figure = Literal["ratio", "difference", "long-ratio", "threshold"]
GuardrailName = Literal["max_fallback_rate", "max_error_rate", "max_cap_rate", "max_time_ratio"]
StopReason = Literal["supported", "futility", "harm"]
NoteKind = Literal[
    "guardrail",
    "incomplete",
    "overrun",
    "sample-ratio",
    "few-trials",
    "few-tasks",
    "judge",
    "unpaired-tasks",
    "duplicates",
    "unbalanced-trials",
    "unknown-costs",
    "errored",
    "imported",
    "without-errors",
]


class Note(Model):
    """Something about the rows that a reader must know."""

    kind: NoteKind
    message: str  # Complete in itself: it names the first few items.
    count: int = 0
    items: tuple[str, ...] = ()  # The first 100 of `count`.


class Interval(Model):
    estimate: float | None = None
    low: float | None = None
    high: float | None = None
    estimand: Estimand = "intention-to-treat"
    reason: str | None = None


class Condition(Model):
    """One thing that "supported" needs: `value` `relation` `threshold`."""

    figure: Figure
    bound: Literal["low", "high", "estimate"]  # Which part of the figure `value` is.
    value: float | None
    relation: Literal["<", ">", "<=", ">="]
    threshold: float
    met: bool
    ruled_out: bool  # The whole interval lies on the wrong side.


class WithoutErrors(Model):
    """The same test, without the attempts that the harness or the provider may have failed."""

    errors: int = Field(description="The number of such attempts in the arms that are tested.")
    ratio: Interval | None = Field(default=None, description="Of a comparison.")
    difference: Interval | None = Field(default=None, description="Of a comparison.")
    value: Interval | None = Field(default=None, description="Of a threshold.")
    conditions: tuple[Condition, ...]
    decides: Literal["verdict", "saving"] | None = Field(
        description="What it weakened of a result that is supported as assigned."
    )


SecondAnalysis = Annotated[
    WithoutErrors | None,
    Field(
        exclude_if=lambda value: value is None,
        description="Absent if no attempt ended in an error, and in format 1.",
    ),
]


class Clustering(Model):
    """How strongly the trials of one task agree."""

    icc: float | None = None
    design_effect: float | None = None  # 1 + (m − 1) × ICC
    reason: str | None = None


class ArmSummary(Model):
    role: Literal["control", "baseline", "treatment"] | None
    attempts: int
    passes: int
    pass_rate: Interval  # Wilson's. Descriptive: it ignores the clustering by task.
    cost_usd: float | None  # The total. Null if any attempt's cost is unknown.
    cost_low_usd: float
    cost_high_usd: float | None  # Null if an unknown cost has no upper bound.
    unknown_costs: int
    cost_per_attempt: float | None
    cost_of_pass: float | None
    reason: str | None
    pass_clustering: Clustering
    cost_clustering: Clustering
    pareto: Literal["frontier", "dominated", "unknown"]
    dominated_by: tuple[str, ...]
    estimand: Estimand = "intention-to-treat"
    # Known only for the rows of a campaign.
    planned: int | None = None
    errors: int | None = None
    cap_hits: int | None = None
    fallbacks: int | None = None
    fallback_rate: float | None = None


class TaskCell(NamedTuple):
    attempts: int
    passes: int
    cost_usd: float | None  # The total. Null if any attempt's cost is unknown.


class TaskTable(Model):
    """Every task's figures, arm beside arm. In columns, which stay small at a million rows."""

    names: tuple[str, ...]
    attempts: dict[str, tuple[int, ...]]
    passes: dict[str, tuple[int, ...]]
    cost_usd: dict[str, tuple[float | None, ...]]
    estimand: Estimand = "intention-to-treat"

    def rows(self) -> Iterator[tuple[str, dict[str, TaskCell]]]:
        for at, task in enumerate(self.names):
            cells = {
                arm: TaskCell(attempts[at], self.passes[arm][at], self.cost_usd[arm][at])
                for arm, attempts in self.attempts.items()
            }
            yield task, cells


class Contrast(Model):
    """A treatment against a control, over the tasks that both ran."""

    name: str
    control: str
    treatment: str
    subset: Literal["all", "long"] = "all"
    metric: Metric = "cost-of-pass"
    standing: Standing
    tasks: int
    confidence: float  # Of each interval. Above 0.95 where it allows for looks or for other tests.
    ratio: Interval  # Of the metric, treatment over control.
    difference: Interval  # In pass rate, treatment minus control.
    conditions: tuple[Condition, ...]
    verdict: Verdict | None  # Null when the analysis withholds its verdicts.
    saving_percent: int | None  # The metric is at least this much lower. Only if supported.
    p_value: float | None = None  # Of a named test, two-sided: the larger of its conditions'.
    holm_p_value: float | None = None
    without_errors: SecondAnalysis = None


class Bootstrap(Model):
    """The percentile intervals that other tools report. They decide nothing."""

    seed: int
    draws: int
    ratio: Interval
    difference: Interval


class SampleRatio(Model):
    observed: dict[str, int]
    expected: dict[str, float]
    p_value: float
    mismatch: bool  # p is below 0.001.


class Guardrail(Model):
    name: GuardrailName
    arm: str
    value: float | None
    ceiling: float
    met: bool
    reason: str | None = None


class Effects(Model):
    """Differences in means, treatment minus control."""

    pass_rate: Interval
    cost_usd: Interval  # Per attempt.


class MechanismEffect(Model):
    """Item 10, for one mechanism in one treatment arm. Exploratory."""

    mechanism: str
    arm: str
    attempts: int
    fired: int  # With none, the mechanism is credited with nothing and the rest is null.
    fired_in_control: int
    adherence_ratio: Interval  # Only the attempts in which it fired, against the control's.
    adherence_difference: Interval
    complier: Effects


class FactorEffect(Model):
    """A main effect (one factor) or an interaction (two). Exploratory unless also a named test."""

    factors: tuple[str, ...]
    ratio: Interval  # For an interaction, a ratio of ratios: 1 means none.
    difference: Interval  # For an interaction, a difference of differences.


class Look(Model):
    tasks: int
    confidence: float
    ratio: Interval
    difference: Interval
    stop: StopReason | None


class Replay(Model):
    """The looks of a sequential design, made again from the rows."""

    looks: tuple[Look, ...]  # Those that the run reached, up to the one that stops it.
    planned_looks: int
    stop: StopReason | None  # Why the rule ends the run before its last look.
    overrun: int  # Attempts made after a look that stopped the run, or that could not be taken.
    attempts_saved: int


class ThresholdResult(Model):
    registered: Threshold
    events: int
    attempts: int
    value: Interval  # A count is a fact about this run, and has no interval.


class PilotEstimates(Model):
    assumptions: Assumptions | None  # For the `power` block of the plan that follows.
    reason: str | None = None


class PeriodEffect(Model):
    period: str
    rows: int
    effects: Effects


class Cuped(Model):
    covariate: str
    adjusted: Effects  # The raw figures are `FieldChecks.effects`.
    cost_variance_removed: float | None
    pass_variance_removed: float | None


class Dilution(Model):
    column: str
    unaffected_share: float  # Of rows: the treatment could not have affected these.
    triggered: Effects  # The effect across all rows is `FieldChecks.effects`.
    reason: str | None = None  # Why the triggered effect may be biased.


class FieldChecks(Model):
    """Item 11, on data from real use. The sample ratio is the analysis's own."""

    units: int
    effects: Effects
    periods: tuple[PeriodEffect, ...] = ()
    cuped: Cuped | None = None
    dilution: Dilution | None = None


class Analysis(Model):
    rule: Literal["cost-of-pass", "pilot", "threshold"]
    exploratory: bool
    verdict: Verdict | None  # Null if withheld, for a pilot, and when nothing is compared.
    reason: str  # Why this verdict, or why none.
    withheld: tuple[Note, ...] = ()  # Each thing that rules out a verdict.
    notes: tuple[Note, ...] = ()
    arms: dict[str, ArmSummary]

    # The primary comparison.
    control: str | None = None
    treatment: str | None = None
    margin: float
    confidence: float = 0.95
    ratio: Interval
    difference: Interval
    conditions: tuple[Condition, ...] = ()  # The stop condition is the one on "long-ratio".
    saving_percent: int | None = None
    paired_tasks: int = 0
    absent_share: float | None = None  # A kind of task this common may be missing from the set.
    bootstrap: Bootstrap | None = None
    without_errors: SecondAnalysis = None

    comparisons: tuple[Contrast, ...] = ()  # Named tests, other treatments, baseline, long tasks.
    sample_ratio: SampleRatio | None = None
    guardrails: tuple[Guardrail, ...] = ()
    mechanisms: tuple[MechanismEffect, ...] = ()
    factorial: tuple[FactorEffect, ...] = ()
    sequential: Replay | None = None
    threshold: ThresholdResult | None = None
    pilot: PilotEstimates | None = None
    field: FieldChecks | None = None
    tasks: TaskTable


class Design(Model):
    """One size of campaign, and what to expect of it."""

    tasks: int
    trials: int
    attempts: int  # Over all arms, if it runs to the end.
    power: float
    cost_usd: float | None  # Expected. Null when no cost per attempt is assumed.


class Spend(Model):
    """A sequential design at one true ratio."""

    ratio: float
    supported: float  # The chance of that verdict.
    attempts: float  # Expected.
    cost_usd: float | None
    fixed_cost_usd: float | None
    share_of_fixed: float


class SequentialPower(Model):
    fixed: Design  # The smallest design with no looks and the same power.
    spend: tuple[Spend, ...]


class PowerAnalysis(Model):
    """From simulated campaigns that the plan's own rule decided."""

    estimand: Estimand = "hypothetical"
    source: Literal["assumptions", "pilot"]
    assumptions: Assumptions
    true_ratio: float
    campaigns: int
    required: float
    planned: Design  # Its power is joint: every condition holds.
    ratio_power: float  # Of each condition alone, at the last look.
    difference_power: float
    stop_condition_power: float | None
    minimum_detectable_effect: float | None  # The smallest saving with the required joint power.
    tasks_for_a_tie: int  # With fewer, a tie on every task cannot show non-inferiority.
    cheapest: Design | None  # With the required power and no looks, if tasks can be added.
    with_these_tasks: Design | None  # The same, by changing the trials alone.
    reason: str | None = None
    sequential: SequentialPower | None = None
