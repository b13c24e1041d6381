import json

import pytest

from tests.support.bundles import build_bundle
from tests.support.command import citizen_bot
from tests.support.forger import Forger, in_row
from tests.support.plans import MODEL, PRICE
from tests.support.runs import Attempt


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    """The treatment trades input for output: $0.09 an attempt against $0.066."""

    def attempt(slot):
        treated = slot.arm == "candidate"
        return Attempt(True, 1_000, 2_000) if treated else Attempt(slot.trial < 3)

    return build_bundle(tmp_path_factory.mktemp("run"), tasks=10, attempt=attempt)


def table(folder, model=MODEL, **rates):
    prices = {"read_on": "2027-06-01", "sources": ["https://example.com/new"]}
    (folder / "prices.json").write_text(json.dumps(prices | {"models": {model: PRICE | rates}}))
    return folder / "prices.json"


def test_other_prices_give_hypothetical_figures_and_change_no_row(bundle, tmp_path):
    rows = (bundle / "rows.jsonl").read_bytes()

    result = citizen_bot("reprice", bundle, "--prices", table(tmp_path, output=30), "--json")

    original, repriced = (json.loads(result.out)[key] for key in ("original", "repriced"))
    assert original["ratio"]["estimate"] == pytest.approx(0.066 / (0.09 / 0.4))
    assert repriced["ratio"]["estimate"] == pytest.approx(0.126 / (0.12 / 0.4))
    assert (original["verdict"], repriced["verdict"]) == ("supported", None)
    for word in ("intention-to-treat", "supported"):
        assert word not in json.dumps(repriced)
    assert (bundle / "rows.jsonl").read_bytes() == rows


def test_a_plan_can_lend_its_table(bundle):
    result = citizen_bot("reprice", bundle, "--prices", bundle / "plan.md")

    assert result.code == 0
    assert "hypothetical" in result.out.lower() and "supported" not in result.out.lower()


@pytest.mark.parametrize(
    ("change", "named"), [({"model": "other"}, MODEL), ({"cache_read": None}, "cache_read")]
)
def test_a_missing_price_is_never_zero(bundle, tmp_path, change, named):
    result = citizen_bot("reprice", bundle, "--prices", table(tmp_path, **change))

    assert result.code == 2 and named in result.err


def test_a_tampered_bundle_is_not_repriced(bundle, tmp_path):
    forger = Forger(bundle, tmp_path)
    in_row("cost_usd", 0)(forger)

    result = citizen_bot("reprice", forger.path, "--prices", table(tmp_path))

    assert (result.code, result.out) == (1, "") and "is not valid" in result.err
