"""The integration report: the whole collector, run on observations that call no model."""

from collections.abc import Iterator, Sequence
from typing import Any

from citizen_bot.bundle.observed import Span
from citizen_bot.plan.dataset import Case, Dataset, canonical_sha256, refusal
from citizen_bot.plan.schedule import rotation
from citizen_bot.plan.selector import ARMS, PAGE_BYTES, PAGE_LINES, SCORING_ARMS
from citizen_bot.plan.source_page import SourcePage, first_page, retained
from citizen_bot.qualification.collect import Observation, collect
from citizen_bot.qualification.evidence import LOCAL_CONTROL, page_fields
from citizen_bot.qualification.rendering import control_spans, render
from citizen_bot.qualification.report import Report
from citizen_bot.qualification.settings import JEV, SelectorSettings

# The version is the fixture's, which jev-decision 0.3.0 defined.
_WORKLOAD = {
    "harness": "offline-integration-fixture",
    "harness_version": "0.3.0",
    "primary_model": "not_invoked",
    "primary_provider": "none",
}


def offline_report(dataset: Dataset, selector: SelectorSettings = JEV) -> Report:
    """It measures nothing, so it never qualifies."""
    provenance = {**_WORKLOAD, "run_mode": "offline", "campaign_budget_usd": 0}
    observations = _observations(dataset, selector)
    return collect(dataset, observations, provenance, {"status": "unmeasured_offline"}, selector)


def tool_response(
    arm: str, case: Case, page: SourcePage, spans: Sequence[Span], selector: SelectorSettings
) -> dict[str, Any]:
    """A response in the observations' format, with no word of any call to the selector."""
    fields = page_fields(page, case.source_class)
    output, kept = render(arm, page, case.source_class, spans, selector)
    scored = spans if arm in SCORING_ARMS else ()
    shown = retained(([(span.start_line, span.end_line)] for span in scored), kept, ())
    stated = [
        {**span.model_dump(), "retained": is_shown, "assessed": span.score is not None}
        for span, is_shown in zip(scored, shown, strict=True)
    ]
    stats = {"mode": arm if arm in SCORING_ARMS else "off", "calls": 0, "spans": stated}
    return {
        **fields[""],
        "output": output,
        "source_path": case.source,
        "redacted": page.text != page.source.text[: len(page.text)],
        "source_ref": {"source_path": case.source, **fields["source_ref"]},
        "page": fields["page"],
        "stats": fields["stats"] | stats | ({"control": LOCAL_CONTROL} if arm == "local" else {}),
    }


def _observations(dataset: Dataset, selector: SelectorSettings) -> Iterator[Observation]:
    for index, case in enumerate(dataset.cases):
        page = first_page(dataset.read(case), PAGE_LINES, PAGE_BYTES)
        if page.end < len(page.source.lines):
            problem = f"case {case.task_id!r} is longer than {PAGE_LINES} lines or 64 KiB"
            fix = "Shorten its source, or collect real observations, which may page it."
            raise refusal(dataset.path, "offline_fixture_must_fit_one_page", problem, fix)
        spans = [Span(**segment._asdict()) for segment in control_spans(page, case.source_class)]
        for order, arm in enumerate(rotation(ARMS, index)):
            response = tool_response(arm, case, page, spans, selector)
            yield {
                "task_id": case.task_id,
                "arm": arm,
                "order": order,
                "trial": 1,
                "cache_state": "cold",
                "source_sha256": case.source_sha256,
                "tool_response": response,
                "tool_response_sha256": canonical_sha256(response, dataset.path),
                "trace_sha256": "0" * 64,
                "route_verified": False,
                "route": _WORKLOAD,
                "jev_usage": {"input_tokens": 0, "output_tokens": 0},
                "retries": 0,
                "recovery_calls": 0,
            }
