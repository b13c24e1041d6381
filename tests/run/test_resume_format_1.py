"""Resuming a run that began before a plan had to say what to do with a task's agent files."""

import gzip

from citizen_bot.demo.scripted_model import ScriptedModel
from tests.support.experiment import Experiment, solves
from tests.support.plans import write_task


def test_only_a_run_of_format_1_keeps_them_unasked(tmp_path, small_image, monkeypatch):
    for name in ("task-01", "task-02"):
        write_task(tmp_path / "tasks" / name, files={"environment/CLAUDE.md": "Be careful."})
    with ScriptedModel(solves) as model:
        experiment = Experiment.write(tmp_path, small_image, model)
        with monkeypatch.context() as patch:
            patch.setattr("citizen_bot.run.hygiene.agent_files", lambda *_: ())
            assert experiment.explore("--shard", "1/2").code == 0
        [folder] = experiment.run_dirs
        first, second = sorted(folder.glob("trials/*"))
        second.unlink()
        (folder / "stop.json").unlink()
        refused = experiment.explore("--shard", "1/2")
        text = gzip.decompress(first.read_bytes())
        first.write_bytes(gzip.compress(text.replace(b'"format":2', b'"format":1', 1)))
        resumed = experiment.explore("--shard", "1/2")
    assert (refused.code, "undeclared-settings" in refused.err) == (1, True)
    assert (resumed.code, second.exists()) == (0, True), resumed.err
