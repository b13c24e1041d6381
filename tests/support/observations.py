"""The four files that `qualify` reads, made up. By default the selector qualifies."""

import json

from citizen_bot.demo.qualification import write_dataset
from citizen_bot.plan.schedule import rotation
from citizen_bot.qualification.collect import collect, tool_response
from citizen_bot.qualification.dataset import canonical_sha256, load_dataset
from citizen_bot.qualification.model import ARMS, Span
from citizen_bot.qualification.pages import SourcePage, lines_that_fit
from citizen_bot.qualification.rendering import control_spans
from citizen_bot.qualification.settings import JEV

NOISE = "DEBUG cached dependency unchanged\n"
WORKLOAD = {
    "harness": "example",
    "harness_version": "1.2",
    "primary_model": "big-1",
    "primary_provider": "acme",
}


def case(number, **changes):
    """A log of 104 lines. Its protected spans are 1-3, 50-54 and 101-104."""
    failure = f"ERROR task {number}: expected 4, observed 5"
    return {
        "task_id": f"task-{number}",
        "group_id": f"group-{number}",
        "split": "held_out",
        "source_class": "test_log",
        "source": f"INFO begun\n{NOISE * 50}{failure}\n{NOISE * 50}1 failed\nexit status 1\n",
        "goal": "Find the failure.",
        "critical_facts": [failure, "exit status 1"],
        "expected_answer": 1,
        **changes,
    }


def prices(selector=JEV):
    rates = ("input", "output", "cache_read", "cache_write")
    return {
        "as_of": "2026-09-01",
        "currency": "USD",
        "sources": ["https://example.com/prices"],
        "input_convention": "inclusive_of_cache",
        "primary_model": WORKLOAD["primary_model"],
        "primary_provider": WORKLOAD["primary_provider"],
        "jev_model": selector.model,
        **{f"{kind}_per_million": 1 for kind in rates},
        "jev_input_per_million": 0.042,
        "jev_output_per_million": 0,
    }


def as_noise(page, source_class):
    """Every span that may be scored is scored as noise."""
    return [
        Span(**segment._asdict(), **({} if segment.protected else {"score": 0, "confidence": 1}))
        for segment in control_spans(page, source_class)
    ]


def page_of(source, start=1, max_lines=1000, lines=None):
    shown = lines_that_fit(lines or source.lines, start, max_lines, 65536)
    return SourcePage(source, start, shown, max_lines, 65536)


def observation(case, arm, order, page, spans, selector=JEV):
    scores = arm in ("shadow", "select")
    usage = {"input_tokens": 100 * scores, "output_tokens": 10 * scores}
    response = tool_response(arm, case, page, spans, selector)
    response["stats"]["latency_ms"] = 1
    if scores:
        response["stats"] |= {
            "status": "ok",
            "source_class": case.source_class,
            "calls": 1,
            "attempts": 1,
            "usage": dict(usage),
            "requested_model": selector.model,
            "resolved_model": selector.model,
            "prompt_rubric_sha256": selector.prompt_rubric_sha256,
            "threshold_score": selector.threshold_score,
            "threshold_confidence": selector.threshold_confidence,
        }
    return {
        "task_id": case.task_id,
        "arm": arm,
        "order": order,
        "trial": 1,
        "cache_state": "cold",
        "source_sha256": case.source_sha256,
        "tool_response": response,
        "tool_response_sha256": canonical_sha256(response, "response"),
        "trace_sha256": "a" * 64,
        "route_verified": True,
        "route": dict(WORKLOAD),
        "answer": case.expected_answer,
        "primary_usage": {
            "input_tokens": 500 if arm == "select" else 1000,
            "output_tokens": 50,
            "cache_read_tokens": 0,
            "cache_write_tokens": 0,
        },
        "jev_usage": usage,
        "retries": 0,
        "recovery_calls": 0,
        "preprocessing_ms": 1,
        "total_elapsed_ms": 90 if arm == "select" else 100,
    }


def observations(dataset, selector=JEV, paging=page_of, scoring=as_noise):
    for index, each in enumerate(dataset.cases):
        page = paging(dataset.read(each))
        spans = scoring(page, each.source_class)
        for order, arm in enumerate(rotation(ARMS, index)):
            yield observation(each, arm, order, page, spans, selector)


class Campaign:
    def __init__(self, folder, cases=None, selector=JEV, **how):
        self.folder, self.selector = folder, selector
        self.dataset = load_dataset(write_dataset(folder, cases or list(map(case, range(30)))))
        self.observations = list(observations(self.dataset, selector, **how))
        self.provenance = {**WORKLOAD, "run_mode": "live", "campaign_budget_usd": 1}
        self.prices = prices(selector)

    def first(self, arm):
        return next(entry for entry in self.observations if entry["arm"] == arm)

    def collect(self, rehash=True):
        """With `rehash`, an edited response gets its new hash, as from a careful forger."""
        for entry in self.observations if rehash else ():
            entry["tool_response_sha256"] = canonical_sha256(entry["tool_response"], "response")
        return collect(self.dataset, self.observations, self.provenance, self.prices, self.selector)

    def arguments(self):
        """Writes the files, and gives the command that reads them."""
        words = ["qualify", "--dataset", self.dataset.path, "--output", self.folder / "report.json"]
        for name in ("observations", "provenance", "prices"):
            (self.folder / f"{name}.json").write_text(json.dumps(getattr(self, name)))
            words += [f"--{name}", self.folder / f"{name}.json"]
        return words


def result(report, arm):
    """Of the first task."""
    return next(each for each in report.arms if each.arm == arm)


def reasons(report):
    return [gate.reason for gate in report.failed_gates]
