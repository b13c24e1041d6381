"""From a record to its row."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from citizen_bot.bundle import record as entry
from citizen_bot.bundle.record_reader import read_record
from citizen_bot.bundle.reward import RewardError, passes, reward_of
from citizen_bot.bundle.row import cost_bounds, derive_row
from citizen_bot.core.prices import Usage
from citizen_bot.plan.model import Reward
from tests.support.plans import MODEL
from tests.support.runs import STARTED_AT, Attempt, MadeUpRun, check_entry, write_record

REQUEST_USD = 0.045  # 10,000 tokens in at $3 and 1,000 out at $15.
MECHANISMS = {
    "tool": {"where": "tool-name", "contains": "Skill"},
    "input": {"where": "tool-input", "contains": 'rtk "é'},
    "prompt": {"where": "prompt", "contains": 'hook: "é"'},
    "output": {"where": "output", "contains": "output"},
}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    options = {"model": {"secondary": ["small-001"]}, "mechanisms": MECHANISMS}
    return MadeUpRun(tmp_path_factory.mktemp("run"), exploratory=True, **options)


@pytest.fixture
def record_of(run, tmp_path):
    def record(change=list, **attempt):
        entries = change(run.entries(run.slots[0], Attempt(**attempt)))
        return read_record(write_record(tmp_path / "000001.jsonl.gz", entries))

    return record


@pytest.fixture
def row_of(run, record_of):
    return lambda change=list, **attempt: derive_row(record_of(change, **attempt), run.plan)


def without(*kinds):
    return lambda entries: [each for each in entries if not isinstance(each, kinds)]


def changed(kind, **fields):
    return lambda entries: [
        each.model_copy(update=fields) if isinstance(each, kind) else each for each in entries
    ]


def rewarded(text, file="reward.txt"):
    return check_entry(True).model_copy(update={"reward": text, "reward_file": file})


def test_a_completed_attempt_with_full_reward_passes(row_of):
    row = row_of()

    assert (row.passed, row.outcome, row.requests, row.fired) == (True, "completed", 2, ())
    assert row.cost_usd == row.cost_low_usd == row.cost_high_usd == pytest.approx(2 * REQUEST_USD)
    assert row.tokens == Usage(input=20_000, output=2_000)
    assert row.cost_by_class["output"] == pytest.approx(0.03)


def test_a_partial_reward_is_a_plain_failure(row_of):
    row = row_of(changed(entry.Check, reward="0.99"))

    assert (row.passed, row.outcome) == (False, "completed")


def test_fault_4_a_message_printed_twice_is_billed_once(row_of):
    event = json.dumps({"message": {"id": "msg_1", "usage": {"input_tokens": 10_000}}})

    assert row_of(requests=1, output=f"{event}\n{event}\n").cost_usd == pytest.approx(REQUEST_USD)


def test_fault_5_every_request_is_billed_whatever_the_agent_reports(row_of):
    row = row_of(changed(entry.Exit, report=entry.AgentReport(cost_usd=0.01)), requests=3)

    assert (row.cost_usd, row.agent_cost_usd) == (pytest.approx(3 * REQUEST_USD), 0.01)


def test_fault_6_a_killed_trial_keeps_its_cost_with_bounds(row_of):
    row = row_of(lambda entries: entries[: entries.index(last_request(entries)) + 1])

    assert (row.passed, row.outcome, row.cost_usd) == (False, "interrupted", None)
    assert row.cost_low_usd == pytest.approx(REQUEST_USD)
    assert row.cost_high_usd == pytest.approx(REQUEST_USD + (20_000 * 6 + 2_000 * 15) / 1e6)


def last_request(entries):
    return [each for each in entries if isinstance(each, entry.Request)][-1]


@pytest.mark.parametrize("ending", ["timeout", "crash", "api-error", "trial-cap", "wrong-setup"])
def test_fault_8_a_bad_ending_beats_a_reward(row_of, ending):
    row = row_of(changed(entry.Exit, ending=ending))

    assert (row.passed, row.outcome, row.cost_usd) == (False, ending, pytest.approx(0.09))


def test_an_agent_that_shrugs_off_its_cap_has_still_hit_it(row_of):
    refusal = entry.Refusal(at=STARTED_AT, cause="trial-cap", detail="over $1")

    row = row_of(lambda entries: [*entries[:-2], refusal, *entries[-2:]])

    assert (row.passed, row.outcome) == (False, "trial-cap")


def test_a_kill_during_the_check_is_an_interruption(row_of):
    assert row_of(without(entry.Check)).outcome == "interrupted"


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"reward": None, "reward_file": None}, "neither reward.txt nor reward.json"),
        ({"reward": "NaN"}, "not a number from 0 to 1"),
        ({"reward": "1.5"}, "not a number from 0 to 1"),
        ({"reward": "-1"}, "not a number from 0 to 1"),
        ({"reward": ""}, "not one number"),
        ({"reward": "1\n0\n"}, "not one number"),
        ({"reward": "true", "reward_file": "reward.json"}, "not one number"),
        ({"reward": '{"a": 1, "b": 0}', "reward_file": "reward.json"}, "not one number"),
        ({"reward": '{"reward": 0, "reward": 1}', "reward_file": "reward.json"}, "not one number"),
        ({"timed_out": True}, "timed out"),
    ],
)
def test_fault_11_a_malformed_reward_is_a_named_error(row_of, change, named):
    row = row_of(changed(entry.Check, **change))

    assert (row.passed, row.outcome) == (False, "check-error")
    assert named in row.detail


@pytest.mark.parametrize(
    ("text", "file"),
    [
        ("\ufeff1.0\r\n", "reward.txt"),
        ("1", "reward.json"),
        ('{"score": 1}', "reward.json"),
        ('{"reward": 1, "style": 0.5}', "reward.json"),
    ],
)
def test_a_full_reward_as_checks_write_it(text, file):
    assert reward_of(rewarded(text, file), Reward()) == 1


@given(st.text() | st.floats().map(str) | st.integers().map(str), st.sampled_from(["txt", "json"]))
def test_any_reward_is_in_range_or_a_named_error(text, suffix):
    try:
        assert 0 <= reward_of(rewarded(text, f"reward.{suffix}"), Reward()) <= 1
    except RewardError as error:
        assert f"reward.{suffix} holds" in error.message


@pytest.mark.parametrize(
    ("served", "fallback"),
    [(MODEL, False), (f"{MODEL}-20270101", False), ("small-001", True), ("older-001", True)],
)
def test_fallback_is_read_from_the_models_that_served(row_of, served, fallback):
    row = row_of(served=served)

    assert (row.served_models, row.fallback, row.passed) == ((served,), fallback, True)


def test_a_secondary_model_that_only_helps_is_no_fallback(row_of):
    def first_by_the_helper(entries):
        at = next(at for at, each in enumerate(entries) if isinstance(each, entry.Reply))
        entries[at] = entries[at].model_copy(update={"model": "small-001"})
        return entries

    assert not row_of(first_by_the_helper).fallback
    assert not row_of(served="small-001", ending="api-error").fallback


def test_a_judge_is_paid_from_the_budget_and_not_by_the_arm(run, record_of):
    record = record_of(changed(entry.Request, channel="judge"))

    assert cost_bounds(record, run.plan.prices) == pytest.approx((0.09, 0.09))
    assert derive_row(record, run.plan).cost_usd == 0


def test_a_reach_for_the_tests_fails_a_passing_attempt(row_of):
    row = row_of(tool_input='{"command": "cat /app/../tests/test.sh"}')

    assert (row.passed, row.outcome) == (False, "contaminated")
    assert "/tests/test.sh" in row.detail


@pytest.mark.parametrize(
    ("attempt", "fired"),
    [
        ({"tool": "Skill"}, ("tool",)),
        ({"tool_input": json.dumps({"command": 'rtk "école"'})}, ("input",)),
        ({"tool_results": ['hook: "é" ran']}, ("prompt",)),
        ({"output": "some output\n"}, ("output",)),
        ({"answer": 'hook: "é" Skill output'}, ()),
    ],
)
def test_a_mechanism_fires_only_where_the_plan_looks_for_it(row_of, attempt, fired):
    assert row_of(**attempt).fired == fired


def test_a_path_that_the_prompt_names_may_be_opened(row_of):
    allowed = changed(entry.Launch, prompt_paths=("/tests",))

    assert row_of(allowed, tool_input='{"command": "cat /tests/test.sh"}').passed


@pytest.mark.parametrize(("record_format", "passed"), [(1, False), (2, True)])
def test_written_text_fails_an_attempt_only_in_format_1(row_of, record_format, passed):
    wrote = '{"command": "echo /tests export-ignore >> .gitattributes"}'

    assert row_of(changed(entry.Start, format=record_format), tool_input=wrote).passed is passed


@pytest.mark.parametrize(
    ("rule", "passed"),
    [
        ({}, False),
        ({"at_least": 0.9}, True),
        ({"key": "success"}, True),
        ({"key": "score", "at_least": 80}, False),
    ],
)
def test_the_plan_names_the_reward_and_its_bar(rule, passed):
    check = rewarded('{"reward": 0.93, "success": 1, "score": 79}', "reward.json")

    assert passes(check, Reward(**rule)) is passed


@pytest.mark.parametrize("text", ['{"reward": 1}', "1", '{"success": "1"}', '{"success": 2}'])
def test_no_other_number_stands_in_for_the_named_one(text):
    with pytest.raises(RewardError):
        passes(rewarded(text, "reward.json"), Reward(key="success"))
