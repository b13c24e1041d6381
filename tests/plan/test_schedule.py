from collections import Counter
from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from citizen_bot.core.errors import InputError
from citizen_bot.plan.document import parse_plan
from citizen_bot.plan.schedule import assign_shards, shard_of, stage_of
from citizen_bot.rules.schedule import schedule
from tests.support.plans import plan_text


def plan_with(seed=1, **front_matter):
    return parse_plan(plan_text(seeds={"schedule": seed}, **front_matter).encode(), "p.md").plan


def names(count):
    return [f"task-{number}" for number in range(count)]


@given(st.integers(0, 10**9), st.integers(1, 12), st.integers(1, 4), st.integers(1, 5))
def test_each_trial_once_with_its_arms_back_to_back(seed, tasks, trials, shards):
    plan = plan_with(seed, trials=trials)
    slots = schedule(plan, names(tasks))
    assert sorted(slot[1:] for slot in slots) == sorted(
        product(names(tasks), plan.arms, range(1, trials + 1))
    )
    assert all(
        (a.task, a.trial) == (b.task, b.trial) for a, b in zip(slots[::2], slots[1::2], strict=True)
    )
    assert slots == schedule(plan, names(tasks)[::-1])
    sizes = Counter(shard_of(plan, names(tasks), shards).values()).values()
    assert max(sizes) - min(sizes) <= 1


def test_neither_arm_always_goes_first_and_the_seed_matters():
    slots = schedule(plan_with(), names(40))
    assert 80 < sum(slot.arm == "bare" for slot in slots[::2]) < 120
    assert slots != schedule(plan_with(2), names(40))


def test_a_sequential_design_finishes_each_look_before_the_next():
    plan = plan_with(sequential={"looks": [3, 7, 10]})
    stage = stage_of(plan, names(10))
    assert [stage[slot.task] for slot in schedule(plan, names(10))] == [0] * 30 + [1] * 40 + [
        2
    ] * 30


@pytest.mark.parametrize(("tasks", "most"), [(3, 3), (300, 256)])
def test_a_run_has_no_more_shards_than_tasks_or_than_github_allows(tasks, most):
    document = parse_plan(plan_text().encode(), "p.md")
    assert max(assign_shards(document, names(tasks), most).values()) == most
    with pytest.raises(InputError, match=f"Give 1 to {most}"):
        assign_shards(document, names(tasks), most + 1)
