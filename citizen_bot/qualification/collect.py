"""Collecting observations that were made elsewhere into a report."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from citizen_bot.bundle.observed import EvidenceInput
from citizen_bot.core.errors import InputError
from citizen_bot.core.findings import Finding
from citizen_bot.core.hashing import canonical_json
from citizen_bot.plan.case_outline import comparable
from citizen_bot.plan.dataset import Case, Dataset, canonical_sha256, refusal, require_loaded
from citizen_bot.plan.qualification import lost_facts, thin_classes
from citizen_bot.plan.selector import ARMS, ArmName
from citizen_bot.plan.source_page import sha256
from citizen_bot.qualification.assembly import TaskResults, build_report
from citizen_bot.qualification.evidence import Evidence, TaskEvidence, UnverifiedError
from citizen_bot.qualification.observations import invalid
from citizen_bot.qualification.price_snapshot import PriceSnapshot
from citizen_bot.qualification.report import ArmResult, Lines, PrimaryUsage, Report, SelectorUsage
from citizen_bot.qualification.route import route_faults
from citizen_bot.qualification.settings import JEV, SelectorSettings
from citizen_bot.qualification.values import CACHE_STATES, count, is_digest, mapping, number, total

Observation = dict[str, Any]
_OBJECTS = ("tool_response", "route", "primary_usage", "jev_usage")


def collect(
    dataset: Dataset,
    observations: Iterable[Any],
    provenance: Mapping[str, Any],
    prices: Mapping[str, Any],
    selector: SelectorSettings = JEV,
    name: object = "observations",
) -> Report:
    """`name` is what messages call the observations."""
    require_loaded(dataset)
    canonical_sha256(provenance, "provenance")  # The report repeats it, and must be hashable.
    hashes = {
        "dataset_sha256": dataset.sha256,
        "labels_sha256": dataset.labels_sha256,
        "label_method": dataset.label_method,
        "price_snapshot_sha256": canonical_sha256(prices, "prices"),
    }
    snapshot = PriceSnapshot(prices, provenance, selector.model)
    collector = _Collector(dataset, provenance, snapshot, selector)
    results: dict[str, TaskResults] = {}
    warnings = thin_classes(dataset.cases, dataset.path.name)
    for case, arms in _whole_tasks(dataset, observations, name):
        try:
            results[case.task_id], lost = collector.task(case, arms)
        except (UnicodeEncodeError, RecursionError) as error:
            problem = "holds half of a surrogate pair, or is nested too deeply"
            raise invalid(name, f"an entry for {case.task_id!r} {problem}") from error
        warnings += lost
    if provenance.get("run_mode") == "live":
        warnings += snapshot.warnings()
    tasks = [(case, results[case.task_id]) for case in dataset.cases]
    return build_report(tasks, selector, {**provenance, **hashes}, snapshot.values, warnings)


def _whole_tasks(
    dataset: Dataset, observations: Iterable[Any], name: object
) -> Iterator[tuple[Case, dict[str, Observation]]]:
    """Each task as soon as its four arms are in, so that their text can be let go."""
    waiting = {case.task_id: case for case in dataset.cases}
    arms: dict[str, dict[str, Observation]] = defaultdict(dict)
    for position, entry in enumerate(observations, 1):
        _require_objects(entry, position, name)
        task, arm = entry.get("task_id"), entry.get("arm")
        if not (isinstance(task, str) and task in waiting and arm in ARMS) or arm in arms[task]:
            problem = f"entry {position} (task {task!r:.100}, arm {arm!r:.100})"
            problem += " is repeated, or names no task and arm of the dataset"
            raise _unmatched(name, "unmatched_or_duplicate_observation", problem)
        arms[task][entry["arm"]] = entry
        if len(arms[task]) == len(ARMS):
            yield waiting.pop(task), arms.pop(task)
    if waiting:
        task = next(iter(waiting))
        missing = ", ".join(arm for arm in ARMS if arm not in arms[task])
        problem = f"task {task!r} lacks {missing} (incomplete tasks: {len(waiting)})"
        raise _unmatched(name, "four_matched_arms_required", problem)


def _unmatched(name: object, reason: str, problem: str) -> InputError:
    return refusal(
        name, reason, problem, f"Give each task one entry for each of {', '.join(ARMS)}."
    )


def _require_objects(entry: Any, position: int, name: object) -> None:
    if not isinstance(entry, dict):
        raise invalid(name, f"entry {position} is not an object")
    for key in _OBJECTS:
        if not isinstance(entry.get(key), dict | None):
            raise invalid(name, f"in entry {position}, {key} is neither an object nor null")


@dataclass(frozen=True)
class _Collector:
    dataset: Dataset
    provenance: Mapping[str, Any]
    prices: PriceSnapshot
    selector: SelectorSettings

    def task(self, case: Case, arms: dict[str, Observation]) -> tuple[TaskResults, list[Finding]]:
        responses = {arm: mapping(entry.get("tool_response")) for arm, entry in arms.items()}
        checker = TaskEvidence(case, self.dataset.read(case), responses, self.selector)
        results: dict[ArmName, ArmResult] = {}
        warnings: list[Finding] = []
        for arm in ARMS:
            try:
                evidence = checker.verify(arm)
            except UnverifiedError as error:
                results[arm] = self._result(case, arms[arm], None, [str(error)])
                continue
            results[arm] = result = self._result(case, arms[arm], evidence, [])
            if arm == "baseline" and result.critical_evidence_retained != len(case.critical_facts):
                warnings = lost_facts(case, evidence.page, self.dataset.path.name)
        return results, warnings

    def _result(
        self, case: Case, entry: Observation, evidence: Evidence | None, faults: list[str]
    ) -> ArmResult:
        response = canonical_json(entry.get("tool_response"))
        response_sha256 = sha256(response)
        faults += route_faults(entry, case, response_sha256, self.provenance, self.selector)
        graded = comparable(entry.get("answer")) == comparable(case.expected_answer)
        return ArmResult(
            task_id=case.task_id,
            arm=entry["arm"],
            route_verified=not faults,
            evidence_verified=evidence is not None,
            faults=tuple(faults),
            source_sha256=case.source_sha256,
            tool_response_sha256=response_sha256,
            tool_response_bytes=len(response),
            critical_evidence_total=len(case.critical_facts),
            success=graded if "answer" in entry else None,
            **_retention(evidence),
            **_stated(entry),
            **self._costs(entry),
        )

    def _costs(self, entry: Observation) -> dict[str, Any]:
        primary = PrimaryUsage(**_counts(entry.get("primary_usage"), PrimaryUsage.model_fields))
        selector = SelectorUsage(**_counts(entry.get("jev_usage"), SelectorUsage.model_fields))
        costs = self.prices.primary_cost(primary), self.prices.selector_cost(selector)
        return {
            "primary_usage": primary,
            "jev_usage": selector,
            "modeled_primary_cost_usd": costs[0],
            "modeled_jev_cost_usd": costs[1],
            "modeled_total_cost_usd": total(costs),
        }


def _retention(evidence: Evidence | None) -> dict[str, Any]:
    keys = ("evidence_input", "retained_source_spans", "masked_lines", "critical_evidence_retained")
    if evidence is None:
        return dict.fromkeys(keys)
    page, kept, facts = evidence
    values = EvidenceInput.of(page), Lines.of(kept), len(page.masked), facts
    return dict(zip(keys, values, strict=True))


def _stated(entry: Observation) -> dict[str, Any]:
    """What is not valid becomes unknown, so no stray text of an observation reaches a report."""
    stats = mapping(mapping(entry.get("tool_response")).get("stats"))
    trace, cache_state = entry.get("trace_sha256"), entry.get("cache_state")
    return {
        **_counts(entry, ("order", "trial", "retries", "recovery_calls")),
        **{key: number(entry.get(key)) for key in ("total_elapsed_ms", "preprocessing_ms")},
        "selection_latency_ms": number(stats.get("latency_ms")),
        "trace_sha256": trace if is_digest(trace) else None,
        "cache_state": cache_state if cache_state in CACHE_STATES else None,
    }


def _counts(given: object, keys: Iterable[str]) -> dict[str, int | None]:
    return {key: count(mapping(given).get(key)) for key in keys}
