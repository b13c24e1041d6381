import json

import pytest

from citizen_bot.demo.qualification import generated_cases, write_dataset
from tests.support.command import citizen_bot
from tests.support.observations import NOISE, case

LOCAL = [(1, 4), (29, 29), (54, 54), (79, 79), (104, 104), (129, 129), (135, 140)]
LOCAL += [(165, 165), (190, 190), (201, 204)]


def offline(dataset, output):
    return citizen_bot("qualify", "--dataset", dataset, "--offline", "--output", output)


@pytest.fixture
def report(shared_data, tmp_path):
    ran = offline(shared_data / "qualification-example" / "dataset.json", tmp_path / "report.json")
    assert ran.code == 1
    assert "fails on purpose" in ran.out
    return json.loads((tmp_path / "report.json").read_text())


def test_the_verdict_and_the_selector(report):
    assert report["qualification_check"] == {
        "eligible": False,
        "reason": "live_evaluation_required",
    }
    assert (report["version"], report["kind"]) == (1, "jev_selection_evaluation")
    assert report["source_classes"] == ["test_log"]
    assert report["model"] == "jev-1.13.0"
    rubric = "007488c9abeccd0015d6051405def649ff16c76a87e5da17d6ccd52e86486d21"
    assert report["prompt_rubric_sha256"] == rubric
    assert (report["threshold_score"], report["threshold_confidence"]) == (0.25, 0.9)
    assert report["invoice_verified"] is False
    assert list(report["price_snapshot"].values()) == [None] * 13


def test_the_provenance_and_its_three_digests(report):
    assert report["provenance"] == {
        "harness": "offline-integration-fixture",
        "harness_version": "0.3.0",
        "primary_model": "not_invoked",
        "primary_provider": "none",
        "run_mode": "offline",
        "campaign_budget_usd": 0,
        "label_method": "deterministic",
        "retention_method": "source_spans_v1",
        "split_by": "task",
        "counterbalanced": True,
        "campaign_cost_usd": None,
        "dataset_sha256": "4838f1503032e6ac6c2ed4ecccf6e17ed98ad1cd20b83fd4630edad6403e6976",
        "labels_sha256": "1f47a0624c996778e556ebc6b9a391200c0cadb3321bccc15b3d2e027d6e7e85",
        "price_snapshot_sha256": "41ea72a09643b4957db8bb8b678d5f267915b30597f7f63b9bc1ff7b421e1f5a",
    }


def test_the_rows_and_their_uncertainty(report):
    assert [row["split"] for row in report["rows"]] == ["development"] * 2 + ["held_out"] * 2
    assert [(row["arms_verified"], row["route_verified"]) for row in report["rows"]] == [
        ([], False)
    ] * 4
    del report["uncertainty"]["method"]
    assert report["uncertainty"] == {
        "held_out_tasks": 2,
        "source_groups": 2,
        "cost_complete_pairs": 0,
        "mean_cost_savings_bootstrap_95": None,
        "zero_observed_regressions_one_sided_95_upper_rate": None,
    }


def test_every_arm(report):
    assert len(report["arms"]) == 16
    assert [arm["arm"] for arm in report["arms"][4:8]] == ["local", "shadow", "select", "baseline"]
    unknown = ["success", "total_elapsed_ms", "preprocessing_ms"]
    unknown += [f"modeled_{part}_cost_usd" for part in ("primary", "jev", "total")]
    for arm in report["arms"]:
        assert (arm["evidence_verified"], arm["route_verified"]) == (True, False)
        assert (arm["critical_evidence_retained"], arm["critical_evidence_total"]) == (3, 3)
        assert (arm["trial"], arm["cache_state"], arm["trace_sha256"]) == (1, "cold", "0" * 64)
        assert arm["jev_usage"] == {"input_tokens": 0, "output_tokens": 0}
        assert {*map(arm.get, unknown), *arm["primary_usage"].values()} == {None}
        assert arm["evidence_input"] == {
            "start_line": 1,
            "end_line": 204,
            "max_lines": 1000,
            "max_bytes": 65536,
            "text_sha256": arm["source_sha256"],
        }
        kept = [(span["start_line"], span["end_line"]) for span in arm["retained_source_spans"]]
        assert kept == (LOCAL if arm["arm"] == "local" else [(1, 204)])


def test_what_the_local_control_saves(report):
    baseline, local = (arm["tool_response_bytes"] for arm in report["arms"][:2])
    assert baseline - local == 5814


def test_the_report_holds_no_text_of_a_source_or_a_label(report):
    for text in ("cached dependency", "observed 5", "exit_status", "Identify the failure"):
        assert text not in json.dumps(report)


def test_a_source_must_fit_one_page(tmp_path):
    long = case(1, source=NOISE * 1001, critical_facts=["cached"])
    ran = offline(write_dataset(tmp_path, [long]), tmp_path / "report.json")
    assert ran.code == 2
    assert "offline_fixture_must_fit_one_page" in ran.err
    assert not (tmp_path / "report.json").exists()


def test_it_warns_of_what_can_never_qualify(tmp_path):
    secret = "token ghp_" + "a" * 36
    masked = case(1, source=f"pytest\n{secret} refused\n", critical_facts=["pytest", "refused"])
    ran = offline(write_dataset(tmp_path, [*generated_cases("other"), masked]), tmp_path / "r.json")
    assert "'task-1' has a fact that can never be retained: fact 2 is on masked lines" in ran.out
    assert "class 'test_log' cannot qualify: it has 1 of the 30" in ran.out
    assert "class 'other' cannot" not in ran.out
