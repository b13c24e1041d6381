import pytest

from citizen_bot.rules.decide import decide
from citizen_bot.rules.non_claims import non_claims
from citizen_bot.rules.sequential import look, replay_faults
from tests.support.campaigns import manifest_of, plan_of, priced, rows_of

TASKS = manifest_of(60)
A_TASK = 10  # Rows.


def campaign(ratio, **design):
    plan = plan_of(sequential={"looks": [10, 20, 40, 60], **design})
    return plan, rows_of(plan, TASKS, priced(candidate=ratio))


def run(plan, rows):
    """As the runner does: the rows made before the first look that stops it."""
    for tasks in plan.sequential.looks:
        if reason := look(plan, TASKS, rows[: tasks * A_TASK]):
            return reason, rows[: tasks * A_TASK]
    return None, rows


@pytest.mark.parametrize(
    ("ratio", "design", "reason", "tasks", "verdict"),
    [
        (0.7, {}, "supported", 40, "supported"),
        (1.1, {}, "futility", 10, "inconclusive"),
        (3, {}, "harm", 10, "not-supported"),
        (3, {"harm": False, "futility": 0}, None, 60, "not-supported"),
        (1, {"futility": 0}, None, 60, "inconclusive"),
    ],
)
def test_a_run_that_follows_the_rule_has_a_verdict(ratio, design, reason, tasks, verdict):
    plan, rows = campaign(ratio, **design)
    stopped, made = run(plan, rows)
    analysis = decide(plan, TASKS, made)
    assert (stopped, len(made), analysis.verdict) == (reason, tasks * A_TASK, verdict)
    assert analysis.sequential.attempts_saved == len(rows) - len(made)
    assert replay_faults(analysis, stopped_by_rule=bool(reason)) == []


def test_the_controls_interruptions_bring_no_stop_and_no_verdict():
    plan, rows = campaign(1)
    cut = {"passed": False, "outcome": "interrupted"}
    rows = [r.model_copy(update=cut) if r.arm == "bare" and r.trial < 4 else r for r in rows]
    stopped, made = run(plan, rows)
    analysis = decide(plan, TASKS, made)
    assert (stopped, analysis.verdict) == (None, None)
    assert [note.kind for note in analysis.withheld] == ["guardrail"]


def test_intervals_and_claims_allow_for_the_stopping():
    plan, rows = campaign(0.7)
    made = run(plan, rows)[1]
    analysis = decide(plan, TASKS, made)
    naive = decide(plan_of(), TASKS, made)
    assert analysis.confidence > 0.95
    assert analysis.ratio.high > naive.ratio.high
    assert analysis.ratio == analysis.sequential.looks[-1].ratio
    assert any("stopping early" in line for line in non_claims(plan, TASKS, analysis))


@pytest.mark.parametrize("kept", [99, 200, 399])
def test_stopping_where_the_rule_did_not_is_rejected(kept):
    plan, rows = campaign(0.7)
    assert look(plan, TASKS, rows[:kept]) is None
    analysis = decide(plan, TASKS, rows[:kept])
    assert analysis.verdict is None
    assert "no look stops it" in replay_faults(analysis, stopped_by_rule=True)[0]
    assert replay_faults(analysis, stopped_by_rule=False) == []


@pytest.mark.parametrize("kept", [101, 600])
def test_going_on_where_the_rule_stopped_is_rejected(kept):
    plan, rows = campaign(1.1)
    analysis = decide(plan, TASKS, rows[:kept])
    assert (analysis.verdict, analysis.sequential.overrun) == (None, kept - 100)
    assert "after a look that stopped it" in replay_faults(analysis, stopped_by_rule=False)[0]


def test_a_look_cannot_be_skipped_by_dropping_one_of_its_rows():
    plan, rows = campaign(1.1)
    analysis = decide(plan, TASKS, rows[1:])
    assert analysis.verdict is None
    assert "not all finished" in replay_faults(analysis, stopped_by_rule=False)[0]


def test_a_plan_with_no_looks_never_stops():
    plan = plan_of()
    assert look(plan, TASKS, rows_of(plan, TASKS, priced(candidate=3))[:100]) is None
