"""Whatever an honest run does, and whatever its author writes, its bundle is valid."""

import random

from hypothesis import given, settings
from hypothesis import strategies as st

from citizen_bot import verify
from tests.support.bundles import build_bundle
from tests.support.runs import Attempt

ENDINGS = ["timeout", "crash", "api-error", "trial-cap", "campaign-cap", "interrupted"]
AWKWARD = [
    *[
        "&amp;",
        "&copy",
        "<code>",
        "<br>",
        "`",
        "``",
        "\\",
        "*",
        "_",
        "|",
        "#",
        "@ada",
        "#12",
        "https://example.com/a_b",
        "İß",
        "é",
        "日本",
        "😀",
    ],
    *("50% cheaper", "Supported", "What we do not claim", "\x1b[31m", "\u202e", "\t", " ", "a"),
]
THRESHOLD = {"arm": "candidate", "metric": "pass-rate", "at_least": 0.2}
ARMS = {
    "bare": {"role": "control"},
    "v1.0_old": {"role": "baseline"},
    "candidate": {"role": "treatment", "components": ["notes"]},
}
DESIGNS = [
    {},
    {"rule": "pilot"},
    {"rule": "threshold", "threshold": THRESHOLD},
    {"rule": "threshold", "threshold": THRESHOLD, "arms": {"candidate": ARMS["candidate"]}},
    {"arms": ARMS, "no_baseline": None, "stop_condition": True},
    {"mechanisms": {"a_tool": {"where": "tool-name", "contains": "Skill"}}},
]
texts = st.lists(st.sampled_from(AWKWARD), max_size=6).map(lambda parts: f"So {''.join(parts)} on.")


@settings(max_examples=20)
@given(
    design=st.sampled_from(DESIGNS),
    size=st.sampled_from([(1, 1), (3, 2), (8, 5)]),
    exploratory=st.booleans(),
    attempts=st.none() | st.integers(0, 12),
    ratio=st.sampled_from([0, 0.01, 0.5, 1, 3, 20]),
    trouble=st.sampled_from([0, 0.05, 0.5, 1]),
    text=texts,
)
def test_an_honest_bundle_is_valid(
    tmp_path_factory, design, size, exploratory, attempts, ratio, trouble, text
):
    def attempt(slot):
        chance, treated = random.Random(slot.position), slot.arm == "candidate"
        tokens = int(chance.uniform(500, 1500) * (ratio if treated else 1))
        return Attempt(
            passed=chance.random() < (0.95 if treated else 0.3),
            input_tokens=tokens,
            output_tokens=tokens,
            ending=chance.choice(ENDINGS) if chance.random() < trouble else "completed",
            metered=chance.random() >= trouble,
            served="older-001" if chance.random() < trouble / 2 else None,
            tool=chance.choice(["Bash", "Skill"]),
        )

    prose = {"log": f"- 2027-01-01: {text}", "not_claimed": [text]}
    options = {"tasks": size[0], "trials": size[1], "exploratory": exploratory, **design, **prose}
    root = tmp_path_factory.mktemp("run")
    path = build_bundle(root, attempt=attempt, attempts=attempts, **options)

    found = verify(path)

    assert found.valid, list(map(str, found.findings))
    assert not any("report.md" in caution for caution in found.cautions)
    assert "not-checked" not in [item.status for item in found.items]
