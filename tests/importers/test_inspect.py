"""Logs that the real Inspect wrote: see inspect_logs/make_logs.py."""

import zipfile
from pathlib import Path

import pytest

from citizen_bot.importers import inspect_log

LOGS = Path(__file__).parent / "inspect_logs"
[ERRORS] = (LOGS / "errors").glob("*.eval")


def counts(analysis):
    [arm] = analysis["arms"].values()
    return arm["passes"], arm["attempts"]


def messages(analysis):
    return "\n".join(note["message"] for note in analysis["notes"])


def test_crashed_samples_are_failures_with_their_costs(analyze, sonnet_prices):
    analysis = analyze(ERRORS, "--prices", sonnet_prices)
    assert counts(analysis) == (1, 5)
    assert "sample 3 epoch 1 (RuntimeError)" in messages(analysis)
    [arm] = analysis["arms"].values()
    assert round(arm["cost_usd"] / 5, 4) == 0.0544


def test_a_retry_is_counted_once_and_named(analyze):
    analysis = analyze(LOGS / "retried")
    assert counts(analysis) == (4, 5)
    assert "A retry replaces" in messages(analysis)
    assert analyze(*sorted((LOGS / "retried").iterdir(), reverse=True)) == analysis


def test_an_aborted_run_says_what_is_missing(analyze):
    analysis = analyze(LOGS / "aborted")
    assert counts(analysis) == (1, 3)
    assert "(3 of 5)" in messages(analysis)


def test_each_epoch_is_an_attempt_and_samples_pair_across_logs(analyze, sonnet_prices):
    analysis = analyze(f"bare={ERRORS}", f"new={LOGS / 'epochs'}", "--prices", sonnet_prices)
    assert (analysis["arms"]["new"]["passes"], analysis["arms"]["new"]["attempts"]) == (8, 10)
    assert analysis["paired_tasks"] == 5
    assert analysis["ratio"]["estimate"] == pytest.approx(0.25)


def test_a_json_log_with_two_scorers_needs_a_choice(analyze, refusal):
    assert "includes, match. Choose one with --score" in refusal(LOGS / "two-scorers")
    assert counts(analyze(LOGS / "two-scorers", "--score=match")) == (1, 2)


def test_a_killed_run_is_read_from_its_journal(analyze, tmp_path):
    with (
        inspect_log.open_archive(ERRORS) as whole,
        zipfile.ZipFile(tmp_path / "killed.eval", "w", zipfile.ZIP_DEFLATED) as killed,
    ):
        for name in whole.names:
            if name.startswith("_journal/"):
                killed.writestr(name, whole.read(name))
    assert counts(analyze(tmp_path / "killed.eval")) == (1, 5)


def test_a_damaged_or_oversized_log_is_refused(refusal, write, monkeypatch):
    data = bytearray(ERRORS.read_bytes())
    data[zipfile.ZipFile(ERRORS).getinfo("summaries.json").header_offset + 120] ^= 0xFF
    assert "not a readable Inspect log" in refusal(write("damaged.eval", bytes(data)))
    monkeypatch.setattr(inspect_log, "MAX_MEMBER_BYTES", 100)
    assert "over the limit" in refusal(ERRORS)
