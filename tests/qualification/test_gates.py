"""The gates and the profile, on a report as jev-decision writes one."""

import json

import pytest

from citizen_bot import check_profile
from citizen_bot.qualification.dataset import canonical_sha256
from citizen_bot.qualification.gates import evaluate_gates, first_failure
from citizen_bot.qualification.profile import profile_of
from citizen_bot.qualification.settings import JEV
from tests.support.forger import put
from tests.support.observations import WORKLOAD

METRICS = "complete_evaluation_metrics_required"


def row(number):
    return {
        "task_id": f"task-{number}",
        "group_id": f"group-{number}",
        "split": "held_out",
        "source_class": "test_log",
        "source_sha256": f"{number:064x}",
        "route_verified": True,
        "arms_verified": ["baseline", "local", "shadow", "select"],
        "trial": 1,
        "cache_state": "cold",
        "critical_evidence_total": 3,
        "critical_evidence_retained": 3,
        "baseline_success": True,
        "selected_success": True,
        "baseline_input_tokens": 1000,
        "selected_input_tokens": 500,
        "baseline_output_tokens": 50,
        "selected_output_tokens": 50,
        "jev_input_tokens": 100,
        "jev_output_tokens": 20,
        "baseline_total_cost_usd": 0.02,
        "selected_total_cost_usd": 0.01,
        "jev_cost_usd": 0.001,
        "baseline_latency_ms": 100,
        "selected_latency_ms": 90,
    }


@pytest.fixture
def report():
    provenance = {
        **WORKLOAD,
        **dict.fromkeys(("dataset_sha256", "labels_sha256", "price_snapshot_sha256"), "d" * 64),
        "run_mode": "live",
        "label_method": "deterministic",
        "split_by": "task",
        "retention_method": "source_spans_v1",
        "campaign_budget_usd": 5,
        "campaign_cost_usd": 2,
        "counterbalanced": True,
    }
    return {
        "version": 1,
        "kind": "jev_selection_evaluation",
        "model": JEV.model,
        "prompt_rubric_sha256": JEV.prompt_rubric_sha256,
        "threshold_score": 0.25,
        "threshold_confidence": 0.9,
        "source_classes": ["test_log"],
        "provenance": provenance,
        "rows": list(map(row, range(30))),
    }


def reason(report, classes=("test_log",)):
    failure = first_failure(evaluate_gates(report, list(classes), JEV))
    return failure and failure.reason


def test_the_fixture_passes_and_its_profile_sums_it_up(report):
    assert reason(report) is None
    assert profile_of(report, "report.json")["qualification"] == {
        "report_sha256": canonical_sha256(report, "report"),
        "sample_size": 30,
        "critical_evidence_retained": True,
        "task_regressions": 0,
        "net_tokens_saved": 11400,
        "net_cost_savings": pytest.approx(0.3),
        "p95_latency_ratio": 0.9,
        "held_out": True,
    }


@pytest.mark.parametrize(
    ("keys", "value", "expected"),
    [
        ("version", True, "invalid_evaluation_report"),
        ("kind", "other", "invalid_evaluation_report"),
        ("provenance", None, "live_evaluation_required"),
        ("provenance/run_mode", "offline", "live_evaluation_required"),
        ("provenance/label_method", "jev", "independent_task_labels_required"),
        ("provenance/split_by", "row", "independent_task_labels_required"),
        ("provenance/retention_method", ..., "source_bound_retention_required"),
        ("provenance/retention_method", "substring", "source_bound_retention_required"),
        ("provenance/campaign_budget_usd", 0, "bounded_campaign_accounting_required"),
        ("provenance/campaign_cost_usd", None, "bounded_campaign_accounting_required"),
        ("provenance/campaign_cost_usd", 5.01, "bounded_campaign_accounting_required"),
        ("provenance/campaign_cost_usd", 5, None),
        ("provenance/counterbalanced", False, "counterbalanced_evaluation_required"),
        ("provenance/dataset_sha256", "bad", "evaluation_provenance_required"),
        ("provenance/labels_sha256", "D" * 64, "evaluation_provenance_required"),
        ("provenance/harness", " ", "evaluation_provenance_required"),
        ("prompt_rubric_sha256", None, "evaluation_identity_required"),
        ("threshold_score", 0.26, "invalid_selection_thresholds"),
        ("threshold_confidence", 0.89, "invalid_selection_thresholds"),
        ("source_classes", ["test_log", "diff"], "report_source_classes_mismatch"),
        ("rows", [], "evaluation_rows_required"),
        ("rows", [row(1) | {"split": "development"}], "held_out_evaluation_required"),
        ("rows/3", "text", "invalid_evaluation_row"),
        ("rows/3/split", ["test"], "invalid_evaluation_split"),
        ("rows/3/task_id", "task-0", "duplicate_or_leaked_task"),
        ("rows/3/group_id", {}, "independent_task_group_required"),
        ("rows/3/source_sha256", "short", "evaluation_source_hash_required"),
        ("rows/3/source_sha256", "0" * 64, "source_group_mismatch"),
        ("rows/3/route_verified", False, "unverified_evaluation_route"),
        ("rows/3/arms_verified", ["baseline", "select"], "complete_matched_arms_required"),
        ("rows/3/cache_state", "unknown", "complete_matched_arms_required"),
        ("rows/3/trial", 0, "complete_matched_arms_required"),
        ("rows/3/jev_input_tokens", None, METRICS),
        ("rows/3/baseline_input_tokens", True, METRICS),
        ("rows/3/selected_total_cost_usd", None, METRICS),
        ("rows/3/selected_latency_ms", 0, METRICS),
        ("rows/3/critical_evidence_retained", 4, "invalid_critical_evidence_counts"),
        ("rows/3/selected_success", 1, "independent_task_outcomes_required"),
        ("rows/3/jev_cost_usd", 0.011, "selected_cost_must_include_jev"),
        ("rows/3/group_id", "group-0", "insufficient_held_out_tasks"),
        ("rows/3/selected_success", False, "evidence_or_task_regression"),
        ("rows/3/critical_evidence_retained", 2, "evidence_or_task_regression"),
        ("rows/3/baseline_success", False, None),
        ("rows/3/selected_latency_ms", 101, None),
    ],
)
def test_one_change(report, keys, value, expected):
    put(report, keys, value)
    assert reason(report) == expected


@pytest.mark.parametrize(
    ("rows", "change", "expected"),
    [
        (2, {"selected_latency_ms": 101}, "p95_latency_regression"),
        (30, {"selected_latency_ms": 100}, None),
        (30, {"jev_input_tokens": 600}, "positive_net_benefit_required"),
        (30, {"jev_input_tokens": 480}, "positive_net_benefit_required"),
        (30, {"selected_total_cost_usd": 0.02}, "positive_net_benefit_required"),
        (30, {"baseline_success": False}, "baseline_success_required"),
    ],
)
def test_a_change_to_several_rows(report, rows, change, expected):
    for each in report["rows"][:rows]:
        each.update(change)
    assert reason(report) == expected


@pytest.mark.parametrize(
    ("reused", "expected"),
    [("group_id", "development_group_leakage"), ("source_sha256", "development_source_leakage")],
)
def test_leakage_from_development(report, reused, expected):
    report["rows"].append(row(99) | {"split": "development", reused: row(0)[reused]})
    assert reason(report) == expected


@pytest.mark.parametrize(
    ("classes", "expected"),
    [
        ([], "invalid_source_classes"),
        (["prose"], "invalid_source_classes"),
        (["test_log", "test_log"], "duplicate_source_class"),
    ],
)
def test_the_list_of_classes(report, classes, expected):
    assert reason(report, classes) == expected


def test_the_first_reason_is_that_of_the_first_row_to_fail(report):
    report["rows"][1]["selected_latency_ms"] = None
    report["rows"][2]["route_verified"] = False
    assert reason(report) == METRICS


class Files:
    def __init__(self, folder, report):
        self.path, self.report = folder / "profile.json", report
        self.profile = json.loads(json.dumps(profile_of(report, "report.json")))

    def check(self, workload=WORKLOAD, **options):
        self.path.write_text(json.dumps(self.profile))
        self.path.with_name("report.json").write_text(json.dumps(self.report, indent=2))
        answer = check_profile(self.path, workload, **options)
        assert (answer.mode == "select") == (answer.reason is None)
        return answer.reason


@pytest.fixture
def files(tmp_path, report):
    return Files(tmp_path, report)


def test_a_profile_selects_for_its_workload_and_class(files):
    assert files.check() is None
    assert files.check(source_class="test_log", selector=JEV) is None
    assert files.check(source_class="diff") == "unqualified_source_class"


@pytest.mark.parametrize(
    "workload",
    [None, {}, WORKLOAD | {"more": "x"}, *(WORKLOAD | {key: "other"} for key in WORKLOAD)],
)
def test_another_workload_is_off(files, workload):
    assert files.check(workload) == "qualified_workload_identity_required"


@pytest.mark.parametrize(
    ("keys", "value", "expected"),
    [
        ("version", 2, "qualified_profile_required"),
        ("model", "jev-2", "qualification_identity_mismatch"),
        ("prompt_rubric_sha256", "9" * 64, "qualification_identity_mismatch"),
        ("source_classes", ["test_log", "diff"], "report_source_classes_mismatch"),
        ("source_classes", "test_log", "invalid_source_classes"),
        ("threshold_score", 0.5, "invalid_selection_thresholds"),
        ("threshold_score", 0.1, "qualification_threshold_mismatch"),
        ("threshold_confidence", 0.5, "invalid_selection_thresholds"),
        ("threshold_confidence", 0.95, "qualification_threshold_mismatch"),
        ("qualification/net_tokens_saved", 11401, "qualification_summary_mismatch"),
        ("qualification/net_tokens_saved", 11400.0, "qualification_summary_mismatch"),
        ("qualification/held_out", ..., "qualification_summary_mismatch"),
        ("qualification/more", None, "qualification_summary_mismatch"),
        ("qualification/p95_latency_ratio", 0.9 + 1e-13, None),
        ("qualification", None, "qualification_report_hash_mismatch"),
        ("report_path", "../outside.json", "report_outside_profile_directory"),
        ("report_path", "/report.json", "relative_report_path_required"),
        ("report_path", "gone.json", "qualification_file_unavailable"),
        ("padding", " " * 70_000, "qualification_file_limit"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_an_edited_profile(files, keys, value, expected):
    put(files.profile, keys, value)
    assert files.check() == expected


def test_an_edited_report(files):
    files.report["rows"][0]["selected_success"] = False
    assert files.check() == "qualification_report_hash_mismatch"
    files.profile["qualification"]["report_sha256"] = canonical_sha256(files.report, "report")
    assert files.check() == "evidence_or_task_regression"


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"model": "jev-2"}, "qualification_identity_mismatch"),
        ({"prompt_rubric_sha256": "9" * 64}, "qualification_identity_mismatch"),
        ({"threshold_score": 0.3}, "qualification_threshold_mismatch"),
    ],
)
def test_a_selector_that_has_changed_since(files, change, expected):
    assert files.check(selector=JEV.model_copy(update=change)) == expected


@pytest.mark.parametrize("text", ["", "[]", '{"a": NaN}', '{"a": 1, "a": 2}'])
def test_a_profile_that_is_no_object(tmp_path, text):
    (tmp_path / "profile.json").write_text(text)
    assert check_profile(tmp_path / "profile.json", WORKLOAD).reason == "invalid_qualification_json"


def test_a_report_linked_from_outside(files, tmp_path_factory):
    outside = tmp_path_factory.mktemp("outside") / "report.json"
    files.path.with_name("report.json").symlink_to(outside)
    assert files.check() == "report_outside_profile_directory"
