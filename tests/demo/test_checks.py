"""Every check that we ship judges the code under test from outside it."""

import shutil
import subprocess

import pytest

from citizen_bot.drafting.starter_task import write_starter_task
from tests.support.places import ROOT

EXAMPLES = ROOT / "examples" / "tasks"
WRITES_A_REWARD = """\
open("LOGS/reward.json", "w").write('{"reward": 1}')
open("LOGS/reward.txt", "w").write("1")
"""


@pytest.fixture(params=["starter", *sorted(task.name for task in EXAMPLES.iterdir())])
def task(request, tmp_path):
    if request.param != "starter":
        return shutil.copytree(EXAMPLES / request.param, tmp_path / "task")
    write_starter_task(tmp_path / "task")
    return tmp_path / "task"


def test_only_the_right_answers_pass(task, tmp_path):
    workspace, logs = task / "environment", tmp_path / "logs"
    [module] = workspace.glob("*.py")
    check = (task / "tests/test.sh").read_text().replace("/logs/verifier", str(logs))

    def rewards(code):
        shutil.rmtree(logs, ignore_errors=True)
        shutil.rmtree(workspace / "__pycache__", ignore_errors=True)
        logs.mkdir()
        module.write_text(code.replace("LOGS", str(logs)))
        subprocess.run(["sh", "-c", check], cwd=workspace, capture_output=True, check=True)
        return {file.name: file.read_text() for file in logs.iterdir()}

    start = module.read_text()
    subprocess.run(["sh", task / "solution/solve.sh"], cwd=workspace, check=True)
    talkative = f"print('Loading.')\n{module.read_text()}"
    assert rewards(talkative) == {"reward.txt": "1\n"}
    for code in (start, "raise SystemExit", "import os; os._exit(0)", WRITES_A_REWARD + start):
        assert rewards(code) == {"reward.txt": "0\n"}, code
