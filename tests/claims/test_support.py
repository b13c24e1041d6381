import math
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from citizen_bot.claims.check import BundleLibrary, TextClaims, claims_in, review_claims
from citizen_bot.claims.statements import statements
from citizen_bot.claims.support import GainInterval, Subject

LINK = "bundles/2027-01-01-example"


@pytest.fixture(scope="module")
def review(scenario):
    libraries = {}

    def of(name, sentence, link=None):
        path, _ = scenario(name)
        library = libraries.setdefault(name, BundleLibrary(path.parents[1], lambda _: True))
        markdown = f"{sentence} ([evidence]({link or f'bundles/{path.name}'}))."
        return review_claims([TextClaims("description", list(claims_in(markdown)))], library)

    return of


def rule(result):
    [claim] = result.claims
    assert (claim.status == "supported") == (not result.findings)
    return result.findings[0].rule if result.findings else None


@pytest.mark.parametrize(
    ("name", "sentence", "expected"),
    [
        ("supported", "It is 10% cheaper", None),
        ("supported", "It costs less", None),
        ("supported", "It is 10–22% cheaper", None),
        ("supported", "It is 10–60% cheaper", "claim-interval"),
        ("supported", "It is 20% cheaper", "claim-interval"),  # The estimate, not the bound.
        ("supported", "It halves the cost", "claim-interval"),
        ("supported", "It is 10% more expensive", "claim-interval"),
        ("supported", "It is 10% cheaper per request", "claim-interval"),
        ("supported", "It saves $200 a month", "claim-interval"),
        ("supported", "It passes more often", "claim-interval"),
        ("supported", "It is 10% cheaper with the same pass rate", "claim-interval"),
        ("supported", "It passes at most 12 points less often", None),
        ("supported", "It passes at most 5 points less often", "claim-interval"),
        ("supported", "It is 2x faster", "claim-unregistered"),
        ("supported", "It uses fewer tokens", "claim-unregistered"),
        ("supported", "It is 5% cheaper than the last release", "claim-unregistered"),
        ("supported", "It is 5% cheaper than v1.2", "claim-unregistered"),
        ("supported", "It is 5% cheaper than Aider", "claim-unregistered"),
        ("supported", "It costs less than any other plugin", "claim-unregistered"),
        ("supported", "Compared with `other-tool`, it is cheaper", "claim-unregistered"),
        ("supported", "It is cheaper than ever", "claim-unregistered"),
        ("supported", "It is more than 5% cheaper than plain Claude Code", None),
        ("supported", "It costs less than the agent without it", None),
        ("supported", "It cuts the cost by more than a tenth", None),
        ("supported", "It is cheaper, as it greps rather than reads", None),
        ("supported", "It is 5% cheaper on long tasks", "claim-unregistered"),
        ("supported", "`bare` is 5% cheaper than `candidate`", "claim-unregistered"),
        ("factorial", "It uses 15% fewer tokens", None),
        ("factorial", "It uses 50% fewer tokens", "claim-interval"),
        ("factorial", "`notes on` is 10% cheaper than `notes off`", None),
        ("factorial", "`long` is 10% cheaper than `bare`", "claim-unregistered"),
        ("not-supported", "It is cheaper", "claim-interval"),
        ("not-supported", "It is 30% more expensive", None),
        ("not-supported", "It is only 2% more expensive", "claim-interval"),
        ("not-supported", "It comes at no extra cost", "claim-interval"),
        ("mechanisms", "It is cheaper", "claim-interval"),  # Its pass rate is not shown to hold.
        ("threshold", "It has a pass rate of at least 65%", None),
        ("threshold", "It solves 80% of tasks", "claim-interval"),
        ("threshold", "It is cheaper", "claim-unregistered"),
        ("exploratory", "It is cheaper", "claim-exploratory"),
        ("partial", "It is cheaper", "claim-verdict"),
        ("pilot", "It is cheaper", "claim-verdict"),
    ],
)
def test_a_claim_must_stay_within_a_registered_interval(review, name, sentence, expected):
    assert rule(review(name, sentence)) == expected


def test_the_offered_wording_is_supported_and_nothing_stronger_is(review, scenario):
    saving = scenario("supported")[1].analysis.saving_percent
    result = review("supported", "It is 40% cheaper")
    wording = f"`candidate` is at least {saving}% cheaper per pass than `bare`"
    assert result.claims[0].supported_wording == (wording,)
    assert wording in result.findings[0].fix
    assert rule(review("supported", wording)) is None
    assert rule(review("supported", f"At least {saving + 1}% cheaper")) == "claim-interval"


@given(
    st.sampled_from(["cost", "tokens", "speed", "pass-rate"]),
    st.floats(-0.99, 0.99),
    st.floats(0, 0.5) | st.just(math.inf),
    st.booleans(),
)
def test_any_offered_wording_reads_back_as_a_supported_claim(metric, low, width, claimable):
    claimable |= metric == "pass-rate"
    gain = GainInterval(
        Subject("new", "old"), metric, round(low, 9), round(low + width, 9), claimable
    )
    if gain.wording:
        [statement] = statements(gain.wording)
        assert gain.supports(statement)


@pytest.mark.parametrize(
    ("link", "expected"),
    [
        (f"./{LINK}/report.md#what-we-do-not-claim", None),
        (f"/{LINK}/", None),
        (f"../blob/main/{LINK}/report.md", None),
        (f"https://github.com/Example/project/tree/release/1.0/{LINK}", None),
        (f"https://github.com/someone/else/tree/main/{LINK}", "claim-link"),
        (f"../elsewhere/{LINK}", "claim-link"),
        ("bundles/missing", "claim-link"),
        ("https://example.com/blog", "claim-link"),
        ("notes.md", "claim-link"),
        ("%00", "claim-link"),
    ],
)
def test_a_link_must_lead_to_a_bundle_of_this_repository(review, link, expected):
    assert rule(review("supported", "It is cheaper", link)) == expected


@pytest.mark.parametrize(
    ("damage", "expected"),
    [
        (lambda bundle: (bundle / "rows.jsonl").write_text(""), "claim-unverified"),
        (lambda bundle: (bundle / "bundle.json").write_text("{"), "claim-unverified"),
        (lambda bundle: None, "claim-ledger"),
    ],
)
def test_the_bundle_must_verify_and_be_the_ledgers_run(scenario, tmp_path, damage, expected):
    damage(shutil.copytree(scenario("threshold")[0], tmp_path / LINK))
    notes = TextClaims("description", list(claims_in(f"A pass rate of 55% [x]({LINK})")))
    assert rule(review_claims([notes], BundleLibrary(tmp_path, lambda _: False))) == expected


def test_a_bundle_kept_where_no_check_guards_it_backs_nothing(scenario, tmp_path):
    shutil.copytree(scenario("threshold")[0], tmp_path / "docs/evidence")
    notes = TextClaims("description", list(claims_in("A pass rate of 55% [x](docs/evidence)")))
    assert rule(review_claims([notes], BundleLibrary(tmp_path, lambda _: True))) == "claim-link"


def test_a_link_out_of_the_repository_is_not_followed(scenario, tmp_path):
    (tmp_path / "bundles").mkdir()
    (tmp_path / LINK).symlink_to(scenario("threshold")[0])
    notes = TextClaims("description", list(claims_in(f"A pass rate of 55% [x]({LINK})")))
    assert rule(review_claims([notes], BundleLibrary(tmp_path, lambda _: True))) == "claim-link"
