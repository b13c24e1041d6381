"""What this repository publishes about the standard, and under it."""

import re

from citizen_bot import verify
from citizen_bot.verifier.verify import _INTEGRITY_STATEMENTS, CHECKS
from tests.support.places import ROOT


def test_the_manual_lists_every_check_with_how_it_is_known():
    table = (ROOT / "docs" / "standard.md").read_text().partition("## The twelve items")[2]
    marks = {"**GitHub": "github", "**Declared": "declared"}
    listed = {
        slug: next((basis for mark, basis in marks.items() if mark in holds), "recomputed")
        for slugs, holds in re.findall(r"^\|.*?\|(.*?)\|(.*)\|$", table, re.M)
        for slug in re.findall(r"`(.*?)`", slugs)
    }
    made = {rule.slug: rule.basis for rules in CHECKS.values() for rule in rules}

    assert listed == made | dict.fromkeys(_INTEGRITY_STATEMENTS, "recomputed") | {
        "online": "github"
    }


def test_bundles_published_earlier_still_verify():
    """If this fails after a release, the change needs a new format, not new bundles."""
    found = [verify(index.parent) for index in (ROOT / "bundles").glob("*/bundle.json")]

    assert found
    for verification in found:
        assert verification.valid, list(map(str, verification.findings))
        assert "not-checked" not in [item.status for item in verification.items]
