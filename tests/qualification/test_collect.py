import dataclasses
import json
import random

import pytest

from citizen_bot.core.errors import InputError
from citizen_bot.qualification.collect import collect
from citizen_bot.qualification.figures import bootstrap_interval, p95
from tests.support.forger import put
from tests.support.observations import Campaign, case, reasons, result

UNVERIFIED = "unverified_evaluation_route"


@pytest.fixture
def campaign(tmp_path):
    return Campaign(tmp_path)


def test_the_unchanged_campaign_is_eligible(campaign):
    report = campaign.collect(rehash=False)
    assert report.qualification_check.model_dump() == {"eligible": True}
    assert all(gate.passed for gate in report.gates)
    assert report.provenance["campaign_cost_usd"] == pytest.approx(0.111252)
    known = report.uncertainty
    assert known.mean_cost_savings_bootstrap_95 == pytest.approx((0.0004958, 0.0004958))
    assert known.zero_observed_regressions_one_sided_95_upper_rate == pytest.approx(0.0950338, 1e-6)
    assert (known.held_out_tasks, known.source_groups, known.cost_complete_pairs) == (30, 30, 30)
    tokens = {each.arm: each.tokens for each in report.comparison}
    assert tokens == {"baseline": 31500, "local": 31500, "shadow": 34800, "select": 31500 - 11700}


def test_the_order_of_the_entries_does_not_matter(campaign):
    before = campaign.collect()
    random.Random(1).shuffle(campaign.observations)
    assert campaign.collect() == before


@pytest.mark.parametrize(
    ("arm", "keys", "value", "fault"),
    [
        ("select", "tool_response/stats/mode", "off", "stats.mode"),
        ("select", "tool_response/stats/requested_model", "jev-1.12.0", "requested_model"),
        ("select", "tool_response/stats/resolved_model", "jev-1.12.0", "resolved_model"),
        ("select", "tool_response/stats/prompt_rubric_sha256", "9" * 64, "prompt_rubric"),
        ("select", "tool_response/stats/threshold_score", 0.8, "threshold_score"),
        ("select", "tool_response/stats/threshold_confidence", 0.8, "threshold_confidence"),
        ("select", "tool_response/stats/status", "offline", "stats.status"),
        ("select", "tool_response/stats/source_class", "diff", "stats.source_class"),
        *(
            ("select", "tool_response/stats/latency_ms", ms, "rising")
            for ms in (4000, None, True, -1)
        ),
        ("select", "jev_usage", {"input_tokens": 0, "output_tokens": 0}, "not stats.usage"),
        ("select", "tool_response/stats/attempts", 2, "retries leaves out"),
        ("select", "tool_response/stats/calls", None, "stats.calls"),
        ("select", "retries", None, "retries"),
        ("shadow", "retries", None, "retries"),
        ("shadow", "route", None, "route.harness is not"),
        ("shadow", "route/harness_version", "1.3", "route.harness_version is not"),
        ("shadow", "route_verified", 1, "route_verified"),
        ("local", "tool_response/stats/calls", 1, "stats.calls"),
        ("local", "source_sha256", "b" * 64, "source_sha256"),
        ("local", "tool_response", None, "no source_ref"),
        ("baseline", "trace_sha256", "not hex", "trace_sha256"),
        ("baseline", "retries", None, "retries"),
        ("baseline", "recovery_calls", None, "recovery_calls"),
        ("baseline", "preprocessing_ms", None, "rising"),
        ("baseline", "preprocessing_ms", 101, "rising"),
    ],
)
def test_an_unverified_route(campaign, arm, keys, value, fault):
    put(campaign.first(arm), keys, value)
    report = campaign.collect()
    assert report.qualification_check.reason == UNVERIFIED
    assert fault in "; ".join(result(report, arm).faults)
    assert len(report.rows[0].arms_verified) in (0, 3)
    assert report.rows[1].route_verified


@pytest.mark.parametrize(
    ("arm", "keys", "value", "reason"),
    [
        ("baseline", "trial", 99, UNVERIFIED),
        ("baseline", "cache_state", "warm", UNVERIFIED),
        ("baseline", "jev_usage/input_tokens", 1, UNVERIFIED),
        ("baseline", "order", 99, "counterbalanced_evaluation_required"),
        ("baseline", "order", False, "counterbalanced_evaluation_required"),
        ("select", "answer", True, "evidence_or_task_regression"),
        ("select", "answer", None, "evidence_or_task_regression"),
        ("select", "answer", ..., "independent_task_outcomes_required"),
    ],
)
def test_the_first_reason(campaign, arm, keys, value, reason):
    put(campaign.first(arm), keys, value)
    assert campaign.collect().qualification_check.reason == reason


def test_a_response_must_have_its_hash(campaign):
    campaign.first("local")["tool_response"]["note"] = "added"
    assert campaign.collect(rehash=False).qualification_check.reason == UNVERIFIED


@pytest.mark.parametrize(
    ("keys", "value"),
    [
        ("primary_usage/cache_read_tokens", None),
        ("primary_usage/cache_write_tokens", 1001),
        ("primary_usage/output_tokens", 10**400),
        ("primary_usage/input_tokens", "1000"),
        ("primary_usage", None),
        ("jev_usage", None),
    ],
    ids=lambda value: str(value)[:40],
)
def test_one_unknown_count_makes_the_campaigns_cost_unknown(campaign, keys, value):
    put(campaign.first("local"), keys, value)
    report = campaign.collect()
    assert report.provenance["campaign_cost_usd"] is None
    assert report.qualification_check.reason == "bounded_campaign_accounting_required"


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("as_of", ...),
        ("as_of", "01/09/2026"),
        ("currency", "EUR"),
        ("input_convention", "exclusive"),
        ("sources", []),
        ("sources", ["http://example.com"]),
        ("sources", ["https://me@example.com"]),
        ("primary_model", "big-2"),
        ("primary_provider", "other"),
        ("jev_model", "jev-1.12.0"),
        ("cache_read_per_million", None),
    ],
)
def test_unusable_prices_make_costs_unknown_and_say_why(campaign, key, value):
    put(campaign.prices, key, value)
    report = campaign.collect()
    assert {arm.modeled_total_cost_usd for arm in report.arms} == {None}
    assert report.qualification_check.reason == "bounded_campaign_accounting_required"
    assert f"{key} is no" in report.warnings[0].message


def test_cached_tokens_are_priced_at_their_own_rates(campaign):
    campaign.prices |= {"input_per_million": 3, "output_per_million": 15}
    campaign.prices |= {"cache_read_per_million": 0.3, "cache_write_per_million": 3.75}
    campaign.first("local")["primary_usage"] |= {
        "cache_read_tokens": 600,
        "cache_write_tokens": 100,
    }
    cost = result(campaign.collect(), "local").modeled_total_cost_usd
    assert cost == pytest.approx((300 * 3 + 50 * 15 + 600 * 0.3 + 100 * 3.75) / 1e6)


def test_development_tasks_are_charged_and_not_gated(tmp_path):
    campaign = Campaign(tmp_path, [case(99, split="development"), *map(case, range(30))])
    campaign.first("select")["answer"] = "wrong"
    report = campaign.collect()
    assert report.eligible
    assert report.provenance["campaign_cost_usd"] == pytest.approx(0.111252 * 31 / 30)
    campaign.provenance["campaign_budget_usd"] = 0.112
    assert reasons(campaign.collect()) == ["bounded_campaign_accounting_required"]


def test_derived_provenance_replaces_what_is_supplied(campaign):
    campaign.provenance |= {"counterbalanced": True, "labels_sha256": "mine", "team": "tools"}
    campaign.first("local")["order"] = 0
    provenance = campaign.collect().provenance
    assert (provenance["counterbalanced"], provenance["team"]) == (False, "tools")
    assert provenance["labels_sha256"] == campaign.dataset.labels_sha256


@pytest.mark.parametrize(
    ("expected", "answer", "success"),
    [
        (1, 1.0, True),
        (1, True, False),
        (True, 1, False),
        (1, "1", False),
        (None, None, True),
        ({"a": [{"b": 0}]}, {"a": [{"b": 0.0}]}, True),
        ({"a": [{"b": 0}]}, {"a": [{"b": False}]}, False),
        ({"a": 1, "b": 2}, {"b": 2, "a": 1}, True),
        ([1, 2], [2, 1], False),
        (2**53 + 1, float(2**53), False),
    ],
)
def test_answers_are_graded_strictly(tmp_path, expected, answer, success):
    campaign = Campaign(tmp_path, [case(1, expected_answer=expected)])
    campaign.first("select").update(answer=answer, success=not success)
    assert campaign.collect().rows[0].selected_success is success


def test_a_class_in_which_the_baseline_never_succeeds_is_refused(campaign):
    for entry in campaign.observations:
        entry["answer"] = "wrong"
    report = campaign.collect()
    assert reasons(report) == ["baseline_success_required"]
    assert report.uncertainty.zero_observed_regressions_one_sided_95_upper_rate is None


def test_every_failed_gate_is_listed_under_its_class(tmp_path):
    logs = [case(n, source_class="application_log") for n in range(30, 60)]
    campaign = Campaign(tmp_path, [*map(case, range(30)), *logs])
    campaign.first("select")["answer"] = 2
    for entry in campaign.observations[120:]:
        entry["total_elapsed_ms"] += 50 * (entry["arm"] == "select")
    campaign.provenance["run_mode"] = "replay"
    assert [(gate.source_class, gate.reason) for gate in campaign.collect().failed_gates] == [
        (None, "live_evaluation_required"),
        ("application_log", "p95_latency_regression"),
        ("test_log", "evidence_or_task_regression"),
    ]


def test_a_class_only_in_development_has_too_few_groups(tmp_path):
    extra = case(99, split="development", source_class="application_log")
    report = Campaign(tmp_path, [*map(case, range(30)), extra]).collect()
    assert reasons(report) == ["insufficient_held_out_tasks"]


def test_the_bootstrap_is_over_groups(tmp_path):
    campaign = Campaign(tmp_path, [case(1), case(2, group_id="group-1")])
    campaign.first("select")["primary_usage"]["input_tokens"] = 700
    known = campaign.collect().uncertainty
    assert known.mean_cost_savings_bootstrap_95 == pytest.approx((0.0003958, 0.0003958))
    assert known.zero_observed_regressions_one_sided_95_upper_rate == pytest.approx(0.95)


def test_the_bootstraps_reference_vector():
    assert bootstrap_interval(list(range(1, 31))) == pytest.approx((12.3, 18.6))


@pytest.mark.parametrize(("size", "rank"), [(1, 1), (20, 19), (30, 29), (100, 95), (101, 96)])
def test_the_p95_is_by_nearest_rank(size, rank):
    assert p95(list(range(size, 0, -1))) == rank


@pytest.mark.parametrize(
    ("edit", "reason"),
    [
        (lambda entries: entries.pop(), "four_matched_arms_required"),
        (lambda entries: entries.append(entries[0]), "unmatched_or_duplicate_observation"),
        (lambda entries: entries.insert(1, entries[0]), "unmatched_or_duplicate_observation"),
        (lambda entries: entries[5].update(arm="other"), "unmatched_or_duplicate_observation"),
        (lambda entries: entries[5].update(task_id=["x"]), "unmatched_or_duplicate_observation"),
        (lambda entries: entries.insert(2, None), "invalid_observations"),
        (lambda entries: entries[5].update(route="mine"), "invalid_observations"),
        (lambda entries: entries[5].update(answer="\ud800"), "invalid_observations"),
    ],
)
def test_observations_that_cannot_be_matched_are_fatal(campaign, edit, reason):
    edit(campaign.observations)
    with pytest.raises(InputError, match=reason):
        campaign.collect(rehash=False)


def test_a_source_edited_after_loading_is_fatal(campaign):
    (campaign.folder / "logs" / "task-7.log").write_text("other\n")
    with pytest.raises(InputError, match="source_hash_mismatch"):
        campaign.collect()


def test_a_copy_of_the_manifest_is_no_dataset(campaign):
    manifest = json.loads(campaign.dataset.path.read_text())
    with pytest.raises(InputError, match="load_dataset_required"):
        collect(manifest, campaign.observations, campaign.provenance, campaign.prices)


def test_a_dataset_edited_after_loading_is_fatal(tmp_path):
    campaign = Campaign(tmp_path, [case(1, expected_answer={"a": 1}), case(2)])
    loaded = campaign.dataset
    campaign.dataset = dataclasses.replace(loaded, cases=loaded.cases[1:])
    with pytest.raises(InputError, match="dataset_changed_since_loading"):
        campaign.collect()
    campaign.dataset, loaded.cases[0].expected_answer["a"] = loaded, 2
    with pytest.raises(InputError, match="dataset_changed_since_loading"):
        campaign.collect()
