import itertools

import pytest

from citizen_bot.demo.scripted_model import Turn
from citizen_bot.gateway.budget import CampaignBudget
from citizen_bot.judging.judgments import spent_on_judging
from citizen_bot.run.scheduler import StopSignals
from citizen_bot.verifier.verify import verify
from tests.support.faults import Fail
from tests.support.judging import (
    JUDGE_MODEL,
    JudgedRun,
    answer_in,
    judge_settings,
    question_in,
    scripted_judge,
)

TREATMENT = "Always read the failing test before you edit."
PASSED = 8  # Two tasks and two arms. The first of three trials fails its check.


def small_run(root, provider="openai", **options):
    settings = judge_settings(sample=3, **options.pop("judge", {}))
    settings["model"]["provider"] = provider
    return JudgedRun(root, tasks=2, trials=3, concurrency=1, judge=settings, **options)


def asked(run):
    return [(question_in(c), answer_in(c)) for c, *_ in run.model.served]


def numbered(slot):
    return f"Answer {slot.position}, because."


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
def test_the_judge_sees_no_arm_and_no_treatment_text(tmp_path, provider):
    (tmp_path / "notes.md").write_text(TREATMENT)
    run = small_run(tmp_path, provider, answer=lambda slot: f"{slot.arm} says: {TREATMENT} because")
    assert run.judge() == [None]
    assert {answer for _, answer in asked(run)} == {"[…] says: […]. because"}
    wire = str([each.conversation.body for each in run.model.served])
    assert not any(word in wire for word in ("bare", "candidate", "failing test"))
    assert verify(run.bundle()).judging.accepted == PASSED


def test_the_order_follows_the_seed_and_not_the_schedule(tmp_path):
    orders = []
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        run = small_run(tmp_path / name, answer=numbered, judge={"seed": seed})
        run.judge()
        orders.append([answer for question, answer in asked(run) if question == "verdict"])
    scheduled = [numbered(slot) for slot in run.slots if slot.trial > 1]
    assert orders[0] == orders[1] not in (orders[2], scheduled)
    assert sorted(orders[0]) == sorted(scheduled)


def test_its_cost_is_inside_the_budget_and_outside_the_arms(tmp_path):
    run, campaign_budget = small_run(tmp_path), CampaignBudget(100)
    run.judge(campaign_budget=campaign_budget)
    price = run.plan.prices.models[JUDGE_MODEL]
    billed = sum(price.cost(each.usage) for each in run.model.served)
    verification = verify(run.bundle())
    spent = spent_on_judging(run.run_dir(1), run.plan.prices)
    assert [campaign_budget.spent_usd, spent, verification.judging.cost_high_usd] == [
        pytest.approx(billed)
    ] * 3
    assert [arm.cost_usd for arm in verification.analysis.arms.values()] == [
        pytest.approx(0.27)
    ] * 2


def test_a_resume_asks_only_what_is_open(tmp_path):
    run, signals, count = small_run(tmp_path, answer=numbered), StopSignals(), itertools.count(1)

    def interrupting(conversation):
        if next(count) == 5:
            signals.drain.set()
        return scripted_judge()(conversation)

    assert run.judge(interrupting, signals=signals)[0].reason == "interrupted"
    before = asked(run)
    assert run.judge() == [None]
    assert len(before) == 5
    assert len(before + asked(run)) == len({*before, *asked(run)}) == PASSED + 2 * 3


def test_judging_stops_at_the_budget_and_the_bundle_says_so(tmp_path):
    run = small_run(tmp_path)
    assert run.judge(campaign_budget=CampaignBudget(0.01))[0].reason == "budget"
    verification = verify(run.bundle())
    assert (verification.valid, verification.verdict, run.model.served) == (True, None, [])
    assert "14 of its questions still open" in verification.judging.reason


def test_passing_errors_are_retried_and_lasting_ones_pause(tmp_path):
    run, faults = small_run(tmp_path), iter([Fail(529), Fail(429)])
    (halt,) = run.judge(lambda _: Fail(529, "Overloaded"))
    assert (halt.reason, "HTTP 529" in halt.detail) == ("paused", True)
    assert run.judge(lambda c: next(faults, None) or scripted_judge()(c)) == [None]
    assert verify(run.bundle()).judging.undecided == 0


@pytest.mark.parametrize(
    ("arm", "bound", "passes"), [("bare", "at_least", 0), ("candidate", "at_most", 2)]
)
def test_an_undecided_answer_counts_against_a_threshold(tmp_path, arm, bound, passes):
    bar = {"arm": arm, "metric": "passes", bound: 1}
    run = JudgedRun(tmp_path, tasks=2, trials=2, rule="threshold", threshold=bar)
    run.judge(lambda _: Turn("Hard to say."))
    assert verify(run.bundle()).analysis.threshold.events == passes


def test_an_undecided_answer_counts_against_the_hypothesis(tmp_path):
    run = small_run(tmp_path)
    assert run.judge(lambda _: Turn("Hard to say.")) == [None]
    assert len(run.model.served) == 3 * (PASSED + 2 * 3)
    verification = verify(run.bundle())
    assert {name: arm.passes for name, arm in verification.analysis.arms.items()} == {
        "bare": 4,
        "candidate": 0,
    }
    assert verification.judging.reason == "The judge gave no verdict on 8 of 8 answers."
