"""The shard's own step, in real containers, ended as a cancelled job is."""

import signal
import threading
from types import SimpleNamespace

from citizen_bot.demo.scripted_model import ScriptedModel
from citizen_bot.run.environment import run_id
from citizen_bot.verifier.verify import verify
from tests.support.command import spawn
from tests.support.experiment import Experiment, end, solves, wait_until
from tests.support.faults import PATIENCE
from tests.support.github.campaign import SHARD, Dispatch
from tests.support.github.fake import step
from tests.support.trials import left_by


def test_a_killed_shard_is_published_and_resumed_with_every_attempt_once(
    github, root, engine, small_image
):
    held, released = threading.Event(), threading.Event()

    def holds_the_second_trial(conversation):
        if len(model.served) == 2 and not held.is_set():
            held.set()
            released.wait(PATIENCE)
        return solves(conversation)

    with ScriptedModel(holds_the_second_trial) as model:
        design = {"rule": "pilot", "power": None, "concurrency": 1}
        experiment = Experiment.write(root, small_image, model, **design)
        github.register(root)
        study = SimpleNamespace(github=github, name=experiment.plan.stem)

        first = Dispatch(study)
        first.admitted()
        assert first.step("prepare", SHARD).code == 0
        running = spawn(
            "action", "shard", cwd=first.checkout, env=first.env(SHARD, **experiment.env)
        )
        wait_until(held.is_set, running)
        stderr = end(running, signal.SIGKILL)
        released.set()
        assert held.is_set(), stderr
        first.upload(1)
        first.published()
        assert first.step("sweep", SHARD).code == 0
        assert not left_by(engine, run_id(first.run_dir(1)))

        second = Dispatch(study)
        second.admitted()
        assert second.step("prepare", SHARD).code == 0
        resumed = step("shard", cwd=second.checkout, env=second.env(SHARD, **experiment.env))
        assert resumed.code == 0, resumed.err
        second.upload(1)
        outputs = second.published().outputs

    bundle = verify(github.checkout(outputs["branch"]) / outputs["bundle"])
    assert bundle.valid and not bundle.run.partial
    assert [row.outcome for row in bundle.rows] == ["completed", "interrupted", *["completed"] * 2]
    assert bundle.rows[1].cost_high_usd > 0
