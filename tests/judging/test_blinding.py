import pytest
from hypothesis import given
from hypothesis import strategies as st

from citizen_bot.judging.plan_checks import judge_findings
from citizen_bot.judging.questions import MASK, Blinder, is_masked_copy, parse_decision
from citizen_bot.judging.review import shares_family
from citizen_bot.plan.document import parse_plan
from citizen_bot.providers.model import ModelSpec
from tests.support.judging import judge_settings
from tests.support.plans import plan_text

TREATMENT = "# Style\n\nAlways read the failing test before you edit."


def document(**judge):
    return parse_plan(plan_text(judge=judge_settings(**judge)).encode(), "plans/2027-01-01-a.md")


BLIND = Blinder(document().plan, [TREATMENT])


@pytest.mark.parametrize(
    ("answer", "shown"),
    [
        ("As Candidate, I used notes_v2.", "As […], I used […]_v2."),
        ("I barely changed it.", "I barely changed it."),
        ("I must 'always READ the failing\ntest before you edit', so.", "I must '[…]', so."),
        ("I read the failing test first.", "I read the failing test first."),
    ],
)
def test_names_and_quotations_of_a_treatment_are_masked(answer, shown):
    assert BLIND(answer, "Mend it.") == shown


def test_a_name_that_the_task_uses_gives_nothing_away():
    assert BLIND("The notes of candidate.", "Sort the notes.") == "The notes of […]."


@given(st.lists(st.sampled_from([TREATMENT, "bare", "notes", MASK, " ", "a", "\n"])).map("".join))
def test_what_is_shown_is_a_masked_copy_with_no_name_left(answer):
    shown = BLIND(answer, "")
    assert is_masked_copy(shown, answer)
    assert BLIND(shown, "") == shown


@pytest.mark.parametrize("shown", ["ab", "b[…]", "[…]b", "ab[…]bc", "a[…]x[…]c"])
def test_a_changed_answer_is_no_masked_copy(shown):
    assert not is_masked_copy(shown, "abc")


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("It could FAIL, but it is sound.\n\n**PASS**\n", True),
        ("Verdict: FAIL.", False),
        ("Reasons.\npass", True),
        ("PASS or FAIL", None),
        ("It does NOT PASS", None),
        ("It would never pass", None),
        ("PASS\nOn second thought, I am unsure.", None),
        ("", None),
    ],
)
def test_a_verdict_is_the_last_lines_one_word(reply, expected):
    assert parse_decision("verdict", reply) is expected


@pytest.mark.parametrize(
    ("judge", "agent", "shared"),
    [
        ("claude-opus-5-6", "us.anthropic.claude-haiku-5-5", True),
        ("Qwen/Qwen3-8B", "qwen2.5-coder", True),
        ("gpt-5.5", "claude-opus-5-6", False),
    ],
)
def test_a_models_family(judge, agent, shared):
    specs = (ModelSpec(id=id_, provider="openai", api="x", effort="none") for id_ in (judge, agent))
    assert shares_family(*specs) is shared


@pytest.mark.parametrize(
    ("changes", "rules"),
    [
        ({}, []),
        ({"sample": 19}, ["judge-sample"]),
        ({"kappa_floor": 0.1}, ["judge-floor"]),
        ({"rubric": "Pass if it reads like the Candidate arm."}, ["judge-blind"]),
    ],
)
def test_a_plans_judge_is_checked(changes, rules):
    assert [finding.rule for finding in judge_findings(document(**changes))] == rules
