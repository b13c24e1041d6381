import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from benchmarks.populations import FAMILIES
from citizen_bot.stats.paired import (
    PairedFit,
    bounded_interval,
    fit_ratio,
    percentile_intervals,
    resample_counts,
    tasks_for_a_tie,
)
from citizen_bot.stats.simulation import simulate


def campaigns(family, ratio, count, tasks):
    return simulate(family, ratio, (count, tasks), 5, np.random.default_rng(tasks))


def one_campaign(seed, tasks=30):
    costs, passes = simulate(FAMILIES["typical"], 0.8, (1, tasks), 5, np.random.default_rng(seed))
    return [arm[0].astype(float) for arm in costs], [arm[0] for arm in passes]


@given(st.integers(0, 10**6))
def test_the_ratios_error_is_the_literal_jackknife(seed):
    costs, passes = one_campaign(seed)

    def log_ratio(keep):
        control, treatment = (
            c[keep].sum() / p[keep].sum() for c, p in zip(costs, passes, strict=True)
        )
        return math.log(treatment / control)

    left_out = np.array([log_ratio(np.arange(30) != task) for task in range(30)])
    fit = fit_ratio(costs, passes)
    assert fit.log == pytest.approx(log_ratio(slice(None)))
    assert fit.error == pytest.approx(
        math.sqrt(29 / 30 * ((left_out - left_out.mean()) ** 2).sum())
    )
    assert 1 <= fit.freedom <= 29


@given(st.integers(0, 10**6), st.floats(0.01, 100))
def test_scaling_an_arm_scales_the_interval_and_swapping_arms_inverts_it(seed, factor):
    costs, passes = one_campaign(seed)
    fit = fit_ratio(costs, passes)
    scaled = fit_ratio([costs[0], factor * costs[1]], passes)
    assert scaled.high(0.025) == pytest.approx(factor * fit.high(0.025))
    assert fit_ratio(costs[::-1], passes[::-1]).low(0.025) == pytest.approx(1 / fit.high(0.025))


def test_one_task_that_costs_far_more_widens_that_side_of_the_interval():
    treatment = np.append(np.full(39, 0.7), 5)
    fit = fit_ratio([np.ones(40), treatment], [np.ones(40)] * 2)
    above, below = np.log(fit.high(0.025)) - fit.log, fit.log - np.log(fit.low(0.025))
    assert above > 1.5 * below
    assert fit.p_below(fit.high(0.01)) == pytest.approx(0.01)
    assert fit.p_below(fit.low(0.01)) == pytest.approx(0.99)


def test_tasks_that_all_agree_do_not_give_a_point():
    fit = fit_ratio([np.ones(10), np.full(10, 0.99)], [np.ones(10), np.ones(10)])
    assert fit.low(0.025) < 0.9 < 1.1 < fit.high(0.025)


@pytest.mark.parametrize(("passes", "tasks"), [(0, 8), (1, 8), (5, 12), (39, 40), (40, 40)])
def test_the_bounded_mean_of_zeros_and_ones_is_clopper_pearson(passes, tasks):
    exact = stats.binomtest(passes, tasks).proportion_ci(method="exact")
    values = (np.arange(tasks) < passes).astype(float)
    assert bounded_interval(values, 0, 1) == pytest.approx(tuple(exact), abs=1e-9)


def test_the_closed_form_is_close_to_the_bayesian_bootstrap_it_stands_for():
    _, passes = one_campaign(1, tasks=40)
    differences = passes[1] - passes[0]
    weights = np.random.default_rng(0).dirichlet(np.ones(41), 50_000)
    literal = np.quantile(weights @ np.append(differences, -1), 0.025)
    assert bounded_interval(differences, -1, 1)[0] == pytest.approx(literal, abs=0.005)


@given(st.lists(st.sampled_from([-1, -0.6, -0.2, 0, 0.2, 0.6, 1]), min_size=1, max_size=50))
def test_the_differences_interval_holds_its_estimate_and_has_width(differences):
    low, high = bounded_interval(np.array(differences, float), -1, 1)
    assert -1 <= low <= np.mean(differences) <= high <= 1
    assert high - low > 1 / (2 * len(differences))


def test_a_tie_shows_non_inferiority_from_28_tasks_on():
    assert tasks_for_a_tie(0.125) == 28
    assert (
        bounded_interval(np.zeros(27), -1, 1)[0] < -0.125 < bounded_interval(np.zeros(28), -1, 1)[0]
    )


@pytest.mark.parametrize("name", FAMILIES)
def test_false_support_is_rare_at_both_nulls(name):
    family = FAMILIES[name]
    harmful = family if family.broken else family.with_difference(-0.125)
    for drawn in (campaigns(family, 1, 4000, 40), campaigns(harmful, 0.5, 4000, 40)):
        assert PairedFit(*drawn, 0.125).supported().mean() <= 0.035


def test_the_simulation_has_the_truth_it_is_asked_for():
    costs, passes = campaigns(FAMILIES["hard"].with_difference(-0.125), 0.7, 1, 200_000)
    assert np.exp(fit_ratio(costs, passes).log) == pytest.approx(0.7, abs=0.005)
    assert (passes[1] - passes[0]).mean() == pytest.approx(-0.125, abs=0.003)


def test_the_bootstrap_agrees_with_scipy():
    costs, passes = one_campaign(2, tasks=60)
    theirs = stats.bootstrap(
        (*costs, *passes),
        lambda a, b, p, q, axis: (b.sum(axis) / q.sum(axis)) / (a.sum(axis) / p.sum(axis)),
        paired=True,
        method="percentile",
        random_state=0,
    )
    ours, _ = percentile_intervals(costs, passes, resample_counts(60, seed=0))
    assert ours == pytest.approx(tuple(theirs.confidence_interval), abs=0.01)


def test_the_bootstraps_draws_follow_from_the_raw_stream_alone():
    # numpy's own test vector for PCG64 with this seed begins with these two words.
    first, second = 0x60D24054E17A0698, 0xD5E79D89856E4F12
    counts = resample_counts(2, seed=0xDEADBEAF, draws=1)
    assert counts[:, 0].tolist() == np.bincount([first >> 63, second >> 63]).tolist()
    assert np.random.PCG64(0xDEADBEAF).random_raw(2).tolist() == [first, second]
