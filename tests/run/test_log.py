import json
import logging
import re

import pytest

from citizen_bot.core.git import git
from citizen_bot.core.redaction import Redactor
from citizen_bot.demo.scripted_model import ScriptedModel
from citizen_bot.github.action.shard import copy_public
from citizen_bot.github.api import Api
from citizen_bot.registration.remote import GitHubRepository
from citizen_bot.run.log import RUN_LOG, log_to_run_folder, log_to_stderr
from tests.support.command import citizen_bot
from tests.support.experiment import Experiment, solves
from tests.support.plans import write_experiment

log = logging.getLogger("citizen_bot.example")


def fail_with(run_dir, redactor, text):
    with pytest.raises(RuntimeError), log_to_run_folder(run_dir, redactor):
        log.debug("Sent %s and %r", text, text)
        raise RuntimeError("refused") from ValueError(text)
    return (run_dir / RUN_LOG).read_text()


@pytest.mark.parametrize(
    ("text", "known"),
    [
        ("hunter22hunter22", True),
        ('hunter22"and\\hunter22', True),
        ("hunter22\nhunter22", True),
        ("sk-ant-" + "hunter22" * 4, False),
        ("ghp_" + "hunter22" * 5, False),
        ("https://me:hunter22@example.org/repo.git", False),
    ],
)
def test_no_key_reaches_the_log_or_standard_error(tmp_path, capsys, text, known):
    with log_to_stderr({}):
        written = fail_with(tmp_path, Redactor([text] if known else []), text)
    for output in (written, capsys.readouterr().err):
        assert "hunter22" not in output
        assert output.count("[REDACTED]") == 3
        assert "Traceback" in output and "RuntimeError: refused" in output


def test_quoted_text_cannot_steer_a_terminal_or_pass_for_an_entry(tmp_path, monkeypatch):
    # pytest would keep the raw line too, and its workers cannot send a lone surrogate.
    monkeypatch.setattr(logging.getLogger("citizen_bot"), "propagate", False)
    written = fail_with(tmp_path, Redactor(), "\x1b[2J\udc80\n::error::x\n2026-01-01 INFO forged")
    assert "\x1b" not in written and r"\x1b[2J\udc80" in written
    assert not re.search(r"^\s*::|^2026-01-01 INFO forged", written, re.M)


def test_a_line_that_cannot_be_written_raises_and_prints_nothing(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(logging.getLogger("citizen_bot"), "propagate", False)
    with log_to_run_folder(tmp_path, Redactor(["hunter22"])):
        log.info("%d", "hunter22")
    assert capsys.readouterr() == ("", "")


def test_the_log_is_appended_to_and_is_not_uploaded(tmp_path):
    fail_with(tmp_path / "run", Redactor(), "first")
    assert "Sent first" in fail_with(tmp_path / "run", Redactor(), "second")
    (tmp_path / "run/stop.json").touch()
    copy_public(tmp_path / "run", tmp_path / "upload")
    assert [path.name for path in (tmp_path / "upload").rglob("*")] == ["stop.json"]


def test_git_and_github_calls_are_logged_without_the_token(tmp_path, github, capsys):
    token = github.token()
    site = GitHubRepository(github.name, github.url, github.env()["GITHUB_API_URL"], token)
    with log_to_stderr({}):
        git(tmp_path, "version", env={"GIT_ANYTHING": token})
        assert Api(site).run(404) is None
    logged = capsys.readouterr().err
    assert "git version: exit 0" in logged
    assert f"GET /repos/{github.name}/actions/runs/404: 404" in logged
    assert token not in logged


@pytest.mark.parametrize("places", [(0,), (1,), (2,), (4,), (4, 0)])
def test_verbose_goes_anywhere_and_leaves_json_alone(tmp_path, places):
    args = ["plan", "check", write_experiment(tmp_path), "--json"]
    plain = citizen_bot(*args, cwd=tmp_path)
    for place in places:
        args.insert(place, "--verbose")
    verbose = citizen_bot(*args, cwd=tmp_path)
    assert json.loads(verbose.out) == json.loads(plain.out)
    assert (plain.err, verbose.err.count(", Python 3.")) == ("", 1)


def test_a_run_logs_its_steps_and_trials_and_bundles_no_log(tmp_path, small_image):
    with ScriptedModel(solves) as model:
        experiment = Experiment.write(tmp_path, small_image, model, tasks=1)
        result = experiment.explore()
    assert result.code == 0, result.err
    written = (experiment.run_dirs[0] / RUN_LOG).read_text()
    for expected in (
        "Docker: ServerVersion ",
        f"Plan plans/{experiment.plan.name} (sha256:",
        "Auditing tasks and arms: finished after",
        "Trial 2 started: task task-01",
        "Trial 2: the agent ended as completed",
        "The run stopped: complete",
        "Bundling: finished",
    ):
        assert expected in written
    assert "Trial 2" not in result.err and str(tmp_path) not in written
    assert not list((tmp_path / "bundles").rglob("*.log"))


def test_a_failed_run_logs_its_error_without_the_key(tmp_path, small_image, monkeypatch):
    key = "onlylettersinthiskey"  # Only its route shows that this is a secret.

    def refuse(routes, **_):
        raise RuntimeError(f"Rejected {routes['agent'].key}")

    monkeypatch.setattr("citizen_bot.run.shard.check_routes", refuse)
    with ScriptedModel(solves) as model:
        experiment = Experiment.write(tmp_path, small_image, model, tasks=1)
        with pytest.raises(RuntimeError):
            experiment.explore(ANTHROPIC_API_KEY=key)
    written = (experiment.run_dirs[0] / RUN_LOG).read_text()
    assert "Checking the model's API: failed" in written
    assert "RuntimeError: Rejected [REDACTED]" in written and key not in written
