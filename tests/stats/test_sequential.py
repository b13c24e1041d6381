import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from benchmarks.populations import FAMILIES
from citizen_bot.stats.paired import PairedFit
from citizen_bot.stats.sequential import (
    SPENDING,
    boundaries,
    futility_limits,
    nominal_tails,
    run_looks,
)
from citizen_bot.stats.simulation import simulate

# Lan-DeMets boundaries at a one-sided 0.025, for equally spaced looks.
PUBLISHED = [
    ("obrien-fleming", [2.963, 1.969]),
    ("obrien-fleming", [4.333, 2.963, 2.359, 2.014]),
    ("obrien-fleming", [4.877, 3.357, 2.680, 2.290, 2.031]),
    ("pocock", [2.368, 2.368, 2.358, 2.350]),
    ("pocock", [2.438, 2.427, 2.410, 2.397, 2.386]),
]


@pytest.mark.parametrize(("spending", "table"), PUBLISHED)
def test_boundaries_match_published_tables(spending, table):
    tails = nominal_tails(tuple(range(1, len(table) + 1)), spending)
    assert stats.norm.isf(tails) == pytest.approx(table, abs=0.001)


@settings(max_examples=12)
@given(st.sets(st.integers(8, 300), min_size=2, max_size=4), st.sampled_from(list(SPENDING)))
def test_the_chance_of_ever_crossing_is_the_whole_tail(looks, spending):
    looks = np.array(sorted(looks))
    correlation = np.sqrt(np.minimum.outer(looks, looks) / np.maximum.outer(looks, looks))
    edges = stats.norm.isf(nominal_tails(tuple(looks), spending))
    inside = stats.multivariate_normal(cov=correlation, seed=0).cdf(edges)
    assert 1 - inside == pytest.approx(0.025, abs=2e-4)


def test_at_the_futility_limit_success_has_the_stated_chance():
    z = stats.norm.isf(futility_limits([25, 100], 0.025, 0.1)[0])
    rng = np.random.default_rng(0)
    drift = rng.normal(z / 5, 1 / 5, 200_000)
    final = (5 * z + rng.normal(75 * drift, np.sqrt(75))) / 10
    assert (final > 1.96).mean() == pytest.approx(0.1, abs=0.003)


def runs(family, ratio, futility=0.08, harm=True):
    drawn = simulate(family, ratio, (3000, 80), 5, np.random.default_rng(0))
    rule = boundaries(range(10, 81, 10), "delayed", futility, harm)
    seen = [PairedFit(*drawn.first(look.tasks), 0.125) for look in rule]
    return rule, seen, run_looks(rule, seen)


def test_looks_keep_the_error_rate_even_with_no_other_stop():
    _, _, result = runs(FAMILIES["easy"], 1, futility=0, harm=False)
    assert 0.01 < result.supported.mean() <= 0.035
    assert (result.tasks[~result.supported] == 80).all()


def test_the_interval_at_the_stopping_look_covers_the_truth():
    rule, seen, result = runs(FAMILIES["typical"], 0.85)
    covered = sum(
        ((each.ratio.low(look.tail) < 0.85) & (each.ratio.high(look.tail) > 0.85))[
            result.tasks == look.tasks
        ].sum()
        for look, each in zip(rule, seen, strict=True)
    )
    assert covered / 3000 >= 0.95


def test_a_cheap_treatment_that_passes_far_less_is_stopped_early():
    _, _, result = runs(FAMILIES["typical"].with_difference(-0.25), 0.3)
    assert not result.supported.any()
    assert result.tasks.mean() < 25
