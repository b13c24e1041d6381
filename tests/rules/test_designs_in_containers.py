import pytest

from citizen_bot import verify
from citizen_bot.core.prices import Usage
from citizen_bot.demo.scripted_model import Call, ScriptedModel, Turn
from tests.support.campaigns import TWO_BY_TWO
from tests.support.experiment import SOLVE, Experiment


def billed(tokens):
    """Solves the task, with `tokens(prompt)` of input in each request."""

    def script(conversation):
        usage = Usage(input=tokens(conversation.text))
        if conversation.turn:
            return Turn("Done.", usage=usage)
        return Turn(calls=(Call("shell", {"command": SOLVE}),), usage=usage)

    return script


def test_a_two_by_two_gives_main_effects_and_their_interaction(tmp_path, small_image):
    for factor in "ab":
        (tmp_path / f"{factor}.md").write_text(f"Rule {factor.upper()}.\n")
    components = {factor: {"kind": "instructions", "path": f"{factor}.md"} for factor in "ab"}
    tokens = {(False, False): 1000, (True, False): 500, (False, True): 2000, (True, True): 250}
    script = billed(lambda prompt: tokens["Rule A" in prompt, "Rule B" in prompt])
    with ScriptedModel(script) as model:
        experiment = Experiment.write(
            tmp_path, small_image, model, components=components, **TWO_BY_TWO
        )
        result = experiment.explore()
    assert result.code == 0, result.err
    verification = verify(experiment.bundle)
    assert verification.valid
    effects = {each.factors: each.ratio.estimate for each in verification.analysis.factorial}
    assert effects == pytest.approx({("a",): 0.25, ("b",): 1, ("a", "b"): 0.25})


def test_a_sequential_campaign_stops_early_and_verifies(tmp_path, small_image):
    script = billed(lambda prompt: 3000 if "Be brief" in prompt else 1000)
    with ScriptedModel(script) as model:
        experiment = Experiment.write(
            tmp_path, small_image, model, tasks=10, sequential={"looks": [8, 10]}
        )
        result = experiment.explore()
    assert result.code == 0, result.err
    assert (len(experiment.rows), len(model.served)) == (16, 32)
    verification = verify(experiment.bundle)
    assert (verification.valid, verification.verdict) == (True, "not-supported")
    replayed = verification.analysis.sequential
    assert (replayed.stop, replayed.attempts_saved) == ("harm", 4)
