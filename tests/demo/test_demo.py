import subprocess
import sys
import zipfile

from citizen_bot import verify
from citizen_bot.plan.document import read_plan
from tests.support.command import citizen_bot, environment
from tests.support.experiment import rows_of
from tests.support.places import ROOT

PLAN = ROOT / "plans" / "2027-01-02-focused-instructions.md"
BUNDLE = ROOT / "bundles" / f"{PLAN.stem}-exploratory-1"
NO_DOCKER = {"DOCKER_HOST": "unix:///no/engine/here.sock"}


def test_the_wheels_demo_runs_outside_the_checkout(tmp_path, engine):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    [wheel] = tmp_path.glob("*.whl")
    zipfile.ZipFile(wheel).extractall(tmp_path / "site")

    def demo(*args, **env):
        command = [sys.executable, "-m", "citizen_bot", "demo", *args]
        env = environment(PYTHONPATH=str(tmp_path / "site"), **env)
        done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done

    assert "Exploratory" in demo("--out", "live", "--trials", "1").stdout
    [bundle] = (tmp_path / "live" / "bundles").iterdir()
    rows = rows_of(bundle)
    assert (len(rows), len({row["task"] for row in rows})) == (40, 20)
    assert all(row["outcome"] == "completed" and row["exploratory"] for row in rows)
    assert any(row["passed"] for row in rows)
    spend = {
        arm: sum(r["cost_usd"] for r in rows if r["arm"] == arm) for arm in ("bare", "focused")
    }
    figures = verify(bundle).analysis.arms
    assert {arm: round(figures[arm].cost_usd, 9) for arm in spend} == {
        arm: round(usd, 9) for arm, usd in spend.items()
    }

    recorded = demo("--out", "recorded", **NO_DOCKER)
    assert recorded.stderr == "No Docker engine answers, so this verifies a recorded run.\n"
    assert "Exploratory" in recorded.stdout
    assert verify(next((tmp_path / "recorded" / "bundles").iterdir())).valid


def test_the_example_plan_passes_and_its_recorded_bundle_verifies():
    assert citizen_bot("plan", "check", PLAN).code == 0
    # The bundle was recorded with earlier checks, so only the tasks' digest differs.
    recorded, today = read_plan(BUNDLE / "plan.md"), read_plan(PLAN)
    digests = (document.plan.tasks.digest.encode() for document in (recorded, today))
    assert recorded.raw.replace(*digests) == today.raw
    assert citizen_bot("verify", BUNDLE, env=NO_DOCKER).code == 0


def test_the_readme_quotes_the_real_comment():
    lines = (ROOT / "README.md").read_text().splitlines()
    quoted = {line.removeprefix("> ") for line in lines if line.startswith("> ")}
    assert len(quoted) > 4
    assert quoted <= set(citizen_bot("report", BUNDLE).out.splitlines())
