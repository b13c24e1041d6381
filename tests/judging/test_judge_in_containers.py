"""A registered, judged campaign from its merged plan to its labelled bundle."""

import itertools

from citizen_bot.demo.scripted_model import ScriptedModel, Turn
from citizen_bot.verifier.verify import verify
from tests.support.experiment import Experiment, solves
from tests.support.judging import JUDGE_MODEL, REASON, judge_settings, labelled, scripted_judge

JUDGE_KEY = "the-judges-own-key"
# As many good as bad, and as many long as short. The period is odd, so both arms get each.
ANSWERS = [f"Done{why}." + more for why in ("", f" {REASON}") for more in ("", " Yes." * 50)]


def judged_campaign(root, image, fake, passes):
    answers = itertools.cycle([*ANSWERS, ANSWERS[0]])

    def agent(conversation):
        return Turn(next(answers)) if conversation.turn else solves(conversation)

    with ScriptedModel(agent) as model, ScriptedModel(scripted_judge(passes)) as judge:
        settings = judge_settings(judge.url, sample=20)
        experiment = Experiment.write(root, image, model, trials=5, judge=settings)
        fake.register(root)
        env = {"CITIZEN_BOT_JUDGE_API_KEY": JUDGE_KEY, "CITIZEN_BOT_JUDGE_BASE_URL": judge.url}
        result = experiment.command("run", experiment.plan, **env, **fake.env())
    assert result.code == 0, result
    assert {each.model for each in judge.served} == {JUDGE_MODEL}
    assert {c.headers["authorization"] for c, *_ in judge.served} == {f"Bearer {JUDGE_KEY}"}
    copy = labelled(experiment.bundle)
    confirmed = experiment.command("verify", copy, "--online", **fake.env())
    assert confirmed.code == 0, confirmed
    return verify(copy)


def objections(verification):
    return [note.message for note in verification.analysis.withheld if note.kind == "judge"]


def test_a_judge_that_agrees_with_people_counts(tmp_path, small_image, github):
    found = judged_campaign(tmp_path / "work", small_image, github, lambda text: REASON in text)
    assert (found.judging.counts, found.items[7].status, objections(found)) == (
        True,
        "verified",
        [],
    )
    assert sum(row.passed for row in found.rows) == 20
    assert sum(arm.passes for arm in found.analysis.arms.values()) == 8


def test_a_judge_that_prefers_long_answers_does_not(tmp_path, small_image, github):
    found = judged_campaign(tmp_path / "work", small_image, github, lambda text: len(text) > 100)
    assert (found.valid, found.judging.counts, found.items[7].status) == (True, False, "missed")
    assert [audit.name for audit in found.judging.audits if audit.status == "failed"] == ["length"]
    assert (found.verdict, objections(found)) == (None, [found.judging.reason])
