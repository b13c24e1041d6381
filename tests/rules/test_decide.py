import pytest

from citizen_bot.core.errors import InputError
from citizen_bot.rules.decide import JudgeOutcomes, decide
from citizen_bot.rules.model import Analysis
from citizen_bot.rules.non_claims import non_claims
from tests.support.campaigns import manifest_of, plan_of, priced, rows_of
from tests.support.plans import DEFAULTS, MODEL

TASKS = manifest_of(30, long=10)
CHEAPER = priced(candidate=0.7)


def decided(attempt=CHEAPER, tasks=TASKS, **front_matter):
    plan = plan_of(**front_matter)
    analysis = decide(plan, tasks, rows_of(plan, tasks, attempt))
    return analysis, "\n".join(non_claims(plan, tasks, analysis))


def with_fields(when, **fields):
    """The cheaper treatment, with these fields in its attempts for which `when(task, trial)`."""

    def attempt(task, arm, trial):
        return CHEAPER(task, arm, trial) | (fields if arm != "bare" and when(task, trial) else {})

    return attempt


def withheld(analysis):
    assert analysis.verdict is analysis.saving_percent is None
    assert all(each.verdict is each.saving_percent is None for each in analysis.comparisons)
    return [note.kind for note in analysis.withheld]


def test_a_sound_run_is_supported_only_as_far_as_its_bound():
    analysis, disclaimed = decided(not_claimed=["That it helps with Rust."])
    assert (analysis.verdict, analysis.exploratory, analysis.notes) == ("supported", False, ())
    assert Analysis.model_validate_json(analysis.model_dump_json()) == analysis
    for phrase in (
        f"A saving of {analysis.saving_percent + 1}% or more",
        "a drop of up to 12 points",
        MODEL,
        "up 10% of the work",
        "no baseline arm",
        "helps with Rust",
    ):
        assert phrase in disclaimed


def test_errors_count_as_failures_with_their_cost():
    crash = with_fields(lambda task, trial: task < 15 and trial == 1, passed=False, outcome="crash")
    analysis, whole = decided(crash)[0], decided()[0]
    arm = analysis.arms["candidate"]
    assert (arm.passes, arm.attempts, arm.errors) == (135, 150, 15)
    assert arm.cost_usd == whole.arms["candidate"].cost_usd
    assert not analysis.withheld  # Exactly at the ceiling.


@pytest.mark.parametrize(
    ("name", "ceiling", "fields", "value"),
    [
        ("max_error_rate", 0.1, {"outcome": "api-error"}, 0.2),
        ("max_fallback_rate", 0.05, {"fallback": True}, 0.2),
        ("max_cap_rate", 0.1, {"outcome": "trial-cap"}, 0.2),
        ("max_time_ratio", 1.5, {"agent_seconds": 60}, 2),
    ],
)
def test_a_run_past_a_guardrail_has_figures_and_no_verdict(name, ceiling, fields, value):
    attempt = with_fields(lambda _, trial: trial == 1, **fields)
    analysis, disclaimed = decided(attempt, guardrails={name: ceiling})
    assert withheld(analysis) == ["guardrail"]
    broken = [(rail.name, rail.arm, rail.value) for rail in analysis.guardrails if not rail.met]
    assert broken == [(name, "candidate", pytest.approx(value))]
    assert analysis.ratio.high < 1
    assert "Any saving" in disclaimed


@pytest.mark.parametrize(("ceiling", "verdict"), [(0.2, "supported"), (0.1999, None)])
def test_a_guardrail_holds_at_its_ceiling_and_no_further(ceiling, verdict):
    attempt = with_fields(lambda _, trial: trial == 1, fallback=True)
    assert decided(attempt, guardrails={"max_fallback_rate": ceiling})[0].verdict == verdict


@pytest.mark.parametrize("kept", [0, 1, 2, 61, 299])
@pytest.mark.parametrize("exploratory", [False, True])
def test_a_partial_run_has_no_verdict(kept, exploratory):
    plan = plan_of(stop_condition=True, mechanisms={"m": {"where": "output", "contains": "x"}})
    fields = {"exploratory": exploratory, "fired": ("m",)}
    rows = rows_of(plan, TASKS, lambda *slot: CHEAPER(*slot) | fields)[:kept]
    analysis = decide(plan, TASKS, rows)
    assert withheld(analysis)[0] == "incomplete"
    assert sum(arm.attempts for arm in analysis.arms.values()) == kept
    assert f"{kept} attempts of the 300" in "".join(non_claims(plan, TASKS, analysis))


def test_a_lost_arm_is_a_sample_ratio_mismatch():
    plan = plan_of()
    rows = [row for row in rows_of(plan, TASKS, CHEAPER) if row.arm == "bare" or row.trial < 3]
    assert withheld(decide(plan, TASKS, rows)) == ["incomplete", "sample-ratio"]


def test_a_small_run_has_a_verdict_only_if_it_is_exploratory():
    assert withheld(decided(trials=4)[0]) == ["few-trials"]
    assert withheld(decided(tasks=manifest_of(7))[0]) == ["few-tasks"]
    analysis, disclaimed = decided(with_fields(lambda *_: True, exploratory=True), trials=1)
    assert (analysis.verdict, analysis.exploratory) == ("supported", True)
    assert [note.kind for note in analysis.notes] == ["few-trials"]
    assert "exploratory" in disclaimed


def test_support_must_hold_at_the_treatments_upper_bound():
    def verdict(high):
        bounds = {"cost_usd": None, "cost_low_usd": 0, "cost_high_usd": high}
        return decided(with_fields(lambda task, trial: task + trial == 1, **bounds))[0].verdict

    assert (verdict(2), verdict(100)) == ("supported", "inconclusive")


def test_the_stop_condition_blocks_a_saving_that_long_tasks_lack():
    def attempt(task, arm, trial):
        return priced(candidate=1 if task < 10 else 0.4)(task, arm, trial)

    assert decided(attempt)[0].verdict == "supported"
    analysis, disclaimed = decided(attempt, stop_condition=True)
    assert (analysis.verdict, analysis.saving_percent) == ("inconclusive", None)
    assert [each.met for each in analysis.conditions] == [True, True, False]
    (long,) = analysis.comparisons
    assert (long.subset, long.tasks, long.ratio.high) == ("long", 10, analysis.conditions[2].value)
    assert "stop condition was not met" in disclaimed
    assert "stop condition was met" in decided(stop_condition=True)[1]


def test_a_stop_condition_with_no_long_task_is_not_met():
    assert decided(tasks=manifest_of(30), stop_condition=True)[0].verdict == "inconclusive"


def test_a_judge_can_only_take_passes_away_and_must_count():
    judge = {"model": DEFAULTS["model"], "rubric": "Good?", "seed": 1, "sample": 30}
    plan = plan_of(judge=judge | {"kappa_floor": 0.6})
    rows = rows_of(plan, TASKS, with_fields(lambda task, trial: task + trial == 1, passed=False))
    approved = {row.position: row.arm != "bare" or row.trial > 1 for row in rows}
    analysis = decide(plan, TASKS, rows, JudgeOutcomes(approved, None))
    assert (analysis.arms["bare"].passes, analysis.arms["candidate"].passes) == (120, 149)
    assert analysis.verdict == "supported"
    assert withheld(decide(plan, TASKS, rows, JudgeOutcomes(approved, "Kappa is low."))) == [
        "judge"
    ]
    assert withheld(decide(plan, TASKS, rows)) == ["judge"]


def test_a_row_from_another_plan_is_refused():
    plan = plan_of()
    with pytest.raises(InputError, match="task 't030'"):
        decide(plan, TASKS, rows_of(plan, manifest_of(31), CHEAPER))


def test_a_pilot_estimates_and_claims_nothing():
    analysis, disclaimed = decided(rule="pilot", trials=3)
    assert withheld(analysis) == []
    assert analysis.pilot.assumptions.cost_usd == pytest.approx(2, abs=0.05)
    assert "a pilot only estimates" in disclaimed
    assert "two trials" in decided(rule="pilot", trials=1)[0].pilot.reason


@pytest.mark.parametrize(
    ("bar", "verdict"),
    [
        ({"metric": "pass-rate", "at_least": 0.6}, "supported"),
        ({"metric": "pass-rate", "at_least": 0.78}, "inconclusive"),
        ({"metric": "pass-rate", "at_least": 0.9}, "not-supported"),
        ({"metric": "passes", "at_least": 120}, "supported"),
        ({"metric": "passes", "at_least": 121}, "not-supported"),
        ({"metric": "errors", "at_most": 0}, "supported"),
        ({"metric": "error-rate", "at_most": 0.05}, "inconclusive"),
        ({"metric": "firing-rate", "mechanism": "m", "at_most": 0.4}, "supported"),
        ({"metric": "firings", "mechanism": "m", "at_most": 29}, "not-supported"),
    ],
)
def test_a_threshold_holds_a_rate_by_its_interval_and_a_count_as_it_is(bar, verdict):
    attempt = with_fields(lambda _, trial: trial == 1, passed=False, fired=("m",))
    analysis, _ = decided(attempt, rule="threshold", threshold={"arm": "candidate", **bar})
    assert (analysis.verdict, analysis.saving_percent) == (verdict, None)
    assert [each.figure for each in analysis.conditions] == ["threshold"]


def test_a_mechanism_that_never_fired_is_credited_with_nothing():
    mechanisms = {name: {"where": "output", "contains": name} for name in ("cache", "idle")}

    def attempt(task, arm, trial):
        """The cache fires on the costliest third of the tasks, and saves $1 there."""
        fires = arm == "candidate" and task % 3 == 2
        cost = priced()(task, arm, trial)["cost_usd"] - fires
        return {"cost_usd": cost, "fired": ("cache",) if fires else ()}

    analysis, disclaimed = decided(attempt, mechanisms=mechanisms)
    cache, idle = analysis.mechanisms
    assert (cache.fired, cache.attempts, idle.fired) == (50, 150, 0)
    assert cache.complier.cost_usd.low < -1 < cache.complier.cost_usd.high < -0.8
    assert cache.adherence_ratio.estimate == pytest.approx(2 / 3, abs=0.03)
    labels = analysis.ratio, cache.adherence_ratio, cache.complier.cost_usd
    assert [each.estimand for each in labels] == ["intention-to-treat", "adherence", "complier"]
    assert cache.complier.pass_rate.low is None  # No attempt differs, which is not certainty.
    assert idle.adherence_ratio.estimate is idle.complier.cost_usd.estimate is None
    assert "Credit for idle in candidate: it never fired." in disclaimed
    assert "Credit for cache" not in disclaimed
