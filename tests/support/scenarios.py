"""A bundle for each state that a report must be able to show."""

from dataclasses import replace
from functools import cache

import pytest

from citizen_bot.verifier.verify import verify
from tests.support.bundles import build_bundle
from tests.support.plans import DIGEST
from tests.support.runs import Attempt

HOSTILE = "<img src=x onerror=alert(1)> @octocat #12 | [x](http://a.example) <!-- citizen-bot -->"
_NOTES = {"kind": "instructions", "path": "notes.md", "digest": DIGEST}
_BARE = {"role": "control"}


def _treatment(*components, **more):
    return {"role": "treatment", "components": components, **more}


def costing(ratios, change=lambda slot, attempt: attempt):
    """Arms pass the same four trials of five, and cost these shares of the control."""

    def attempt(slot):
        number = int(slot.task[-2:])
        noise = 0.9 + (slot.position * 37 % 21) / 100
        scale = (0.6 + number * 7 % 11 / 10) * noise * ratios.get(slot.arm, 1)
        made = Attempt((number + slot.trial) % 5 > 0, int(10_000 * scale), int(1_000 * scale))
        return change(slot, made)

    return attempt


def _treated(**changes):
    """Every fourth attempt of the treatment differs so."""
    return lambda slot, made: (
        replace(made, **changes) if slot.arm == "candidate" and slot.position % 4 == 0 else made
    )


SCENARIOS = {
    "supported": {
        "components": {"notes": _NOTES, "old": _NOTES},
        "arms": {
            "bare": _BARE,
            "baseline": {"role": "baseline", "components": ["old"]},
            "candidate": _treatment("notes"),
        },
        "no_baseline": None,
        "attempt": costing({"baseline": 0.92, "candidate": 0.8}),
        "log": "- 2027-01-02: The run was paused for an hour.",
    },
    "not-supported": {"ratio": 1.3},
    "inconclusive": {"ratio": 1.0, "tasks": 10},
    "nothing-passed": {"pass_rates": (0.8, 0), "tasks": 10},
    "exploratory": {"exploratory": True, "model": {"api": "http://127.0.0.1:9"}},
    "partial": {"attempts": 37, "stop": "budget", "tasks": 10, "shards": 2},
    "guardrail": {"tasks": 10, "attempt": costing({}, _treated(ending="crash", metered=False))},
    "pilot": {"rule": "pilot", "tasks": 10},
    "threshold": {
        "rule": "threshold",
        "threshold": {"arm": "candidate", "metric": "pass-rate", "at_least": 0.5},
        "arms": {"candidate": _treatment("notes")},
    },
    "sequential": {
        "tasks": 40,
        "sequential": {"looks": [10, 20, 40]},
        "ratio": 1.5,
        "attempts": 100,
        "stop": "rule",
    },
    "factorial": {
        "tasks": 40,
        "components": {"notes": _NOTES, "more": _NOTES},
        "factors": ["notes", "more"],
        "arms": {
            "bare": _BARE | {"levels": {"notes": False, "more": False}},
            "both": _treatment("notes", "more", levels={"notes": True, "more": True}),
            "short": _treatment("notes", levels={"notes": True, "more": False}),
            "long": _treatment("more", levels={"notes": False, "more": True}),
        },
        "comparisons": [
            {"name": "main", "factor": "notes"},
            {"name": "fewer", "treatment": "both", "control": "bare", "metric": "tokens"},
        ],
        "stop_condition": True,
        "attempt": costing({"both": 0.7, "short": 0.75, "long": 0.95}),
    },
    "mechanisms": {
        "tasks": 10,
        "mechanisms": {
            "search": {"where": "tool-name", "contains": "Search"},
            "memory": {"where": "tool-name", "contains": "Recall"},
        },
        "attempt": costing({"candidate": 0.8}, _treated(tool="Search")),
    },
    "hostile": {
        "tasks": 8,
        "log": f"- 2027-01-02: {HOSTILE}",
        "not_claimed": [HOSTILE, "\x1b[2J\n::error::planted", "# Heading"],
        "attempt": lambda slot: Attempt(answer=f"</script><script>alert(1)</script>{HOSTILE}"),
    },
}


@pytest.fixture(scope="session")
def scenario(tmp_path_factory):
    """Gives the folder and the verification of a scenario's bundle, which tests must not change."""

    @cache
    def built(name):
        path = build_bundle(tmp_path_factory.mktemp(name), **SCENARIOS[name])
        return path, verify(path)

    return built
