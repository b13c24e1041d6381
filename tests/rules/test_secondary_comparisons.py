import math
import random

import numpy as np
import pytest

from citizen_bot.core.prices import Usage
from citizen_bot.rules.decide import decide
from citizen_bot.stats.paired import holm_adjusted
from tests.support.campaigns import TWO_BY_TWO, manifest_of, plan_of, priced, rows_of

TASKS = manifest_of(40, long=10)
ARMS = {
    "bare": {"role": "control"},
    "released": {"role": "baseline"},
    "candidate": {"role": "treatment"},
    "other": {"role": "treatment"},
}


def comparisons(attempt, tasks=TASKS, **front_matter):
    plan = plan_of(**{"arms": ARMS} | front_matter)
    return {
        each.name: each for each in decide(plan, tasks, rows_of(plan, tasks, attempt)).comparisons
    }


def against_bare(name, **more):
    return {"name": name, "control": "bare", "treatment": "other", **more}


def test_what_the_plan_does_not_name_is_exploratory():
    found = comparisons(priced(candidate=0.6, released=0.8))
    assert list(found) == [
        "other vs bare",
        "candidate vs released",
        "other vs released",
        "candidate vs bare on long tasks",
    ]
    assert {each.standing for each in found.values()} == {"exploratory"}
    assert found["candidate vs released"].ratio.estimate == pytest.approx(0.75, abs=0.02)


def test_a_named_test_that_would_pass_alone_can_fail_its_correction():
    attempt, tasks = priced(other=0.7), manifest_of(30)
    assert comparisons(attempt, tasks)["other vs bare"].verdict == "supported"
    test = comparisons(attempt, tasks, comparisons=[against_bare("second")])["second"]
    assert (test.standing, test.verdict, test.confidence) == ("named", "inconclusive", 0.975)
    assert test.p_value < 0.05 < test.holm_p_value


def test_named_tests_follow_holm():
    tests = [
        against_bare("second"),
        against_bare("long", tasks="long"),
        {"name": "release", "control": "released", "treatment": "candidate"},
    ]
    found = comparisons(priced(other=0.7), comparisons=tests)
    named = [found[test["name"]] for test in tests]
    assert [each.verdict for each in named] == ["supported", "inconclusive", "inconclusive"]
    assert named[0].holm_p_value == pytest.approx(
        holm_adjusted(np.array([named[0].p_value, 1, 1, 1]))[0]
    )
    assert named[0].saving_percent == math.floor(100 - 100 * named[0].ratio.high)


def test_tokens_and_time_are_tested_per_attempt():
    def attempt(task, arm, trial):
        fields = {"tokens": Usage(input=40, cache_read=10), "agent_seconds": 20}
        return fields | {"passed": True} if arm == "other" else {"passed": trial > 1}

    tests = [against_bare(metric, metric=metric) for metric in ("tokens", "time")]
    found = comparisons(attempt, comparisons=tests)
    assert (found["tokens"].ratio.estimate, found["tokens"].verdict) == (
        pytest.approx(0.5),
        "supported",
    )
    assert (found["time"].ratio.estimate, found["time"].verdict) == (
        pytest.approx(2),
        "not-supported",
    )


def test_a_two_by_two_recovers_its_effects_and_covers_them():
    plan, rng = plan_of(**TWO_BY_TWO, trials=2), random.Random(0)
    cost = {"bare": 1, "a": 0.8, "b": 1.1, "ab": 0.8 * 1.1 * 0.7}
    rate = {"bare": 0.6, "a": 0.7, "b": 0.6, "ab": 0.9}
    ratios = [0.8 * 0.7**0.5, 1.1 * 0.7**0.5, 0.7]

    def attempt(task, arm, trial):
        spend = (1 + task % 3) * cost[arm] * rate[arm] * rng.lognormvariate(0, 0.3)
        return {"cost_usd": spend, "passed": rng.random() < rate[arm]}

    runs = [decide(plan, TASKS, rows_of(plan, TASKS, attempt)).factorial for _ in range(150)]
    assert [effect.factors for effect in runs[0]] == [("a",), ("b",), ("a", "b")]
    for figure, truths in (("ratio", ratios), ("difference", [0.2, 0.1, 0.2])):
        for at, truth in enumerate(truths):
            intervals = [getattr(run[at], figure) for run in runs]
            assert np.mean([each.estimate for each in intervals]) == pytest.approx(truth, abs=0.03)
            assert np.mean([each.low < truth < each.high for each in intervals]) >= 0.91


def test_a_main_effect_can_be_a_named_test():
    tests = [{"name": "main", "factor": "a"}]
    found = comparisons(priced(a=0.7, ab=0.7), **TWO_BY_TWO, comparisons=tests)["main"]
    assert (found.control, found.treatment, found.verdict) == ("a off", "a on", "supported")
    assert found.ratio.estimate == pytest.approx(0.7, abs=0.02)
