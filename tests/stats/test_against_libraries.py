import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from statsmodels.sandbox.regression.gmm import IV2SLS
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.proportion import proportion_confint

from citizen_bot.stats.descriptive import sample_ratio_p, variance_components, wilson
from citizen_bot.stats.paired import holm_adjusted, holm_tails
from citizen_bot.stats.unpaired import complier_effect, cuped, mean_difference


@given(st.integers(0, 500), st.integers(0, 500))
def test_wilson(passes, failures):
    attempts = max(passes + failures, 1)
    expected = proportion_confint(passes, attempts, method="wilson")
    assert wilson(passes, attempts) == pytest.approx(expected, abs=1e-12)


@given(st.lists(st.integers(1, 1000), min_size=2, max_size=6))
def test_sample_ratio(counts):
    weights = np.arange(1, len(counts) + 1)
    expected = sum(counts) * weights / weights.sum()
    assert sample_ratio_p(counts, expected) == pytest.approx(
        stats.chisquare(counts, expected).pvalue
    )


def test_icc_agrees_with_a_mixed_model_and_recovers_the_truth():
    rng, task = np.random.default_rng(0), np.repeat(np.arange(150), 5)
    values = rng.normal(size=150)[task] + rng.normal(size=750)
    fitted = sm.MixedLM(values, np.ones(750), task).fit()
    components = variance_components(values, task)
    between = fitted.cov_re[0, 0]
    assert components.icc == pytest.approx(between / (between + fitted.scale), abs=1e-3)
    assert components.icc == pytest.approx(0.5, abs=0.1)
    assert components.design_effect == pytest.approx(1 + 4 * components.icc)


def test_icc_with_unequal_trials_follows_from_the_f_statistic():
    rng, sizes = np.random.default_rng(1), np.array([2, 3, 5, 8, 1, 4])
    groups = [rng.normal(mean, size=size) for mean, size in enumerate(sizes)]
    f = stats.f_oneway(*groups).statistic
    trials = (sizes.sum() - (sizes**2).sum() / sizes.sum()) / 5
    found = variance_components(np.concatenate(groups), np.repeat(np.arange(6) * 2, sizes))
    assert found.icc == pytest.approx((f - 1) / (f + trials - 1))


def test_holm():
    for p_values in np.random.default_rng(0).uniform(0, 0.03, (5, 6)).round(3):
        assert holm_adjusted(p_values) == pytest.approx(multipletests(p_values, method="holm")[1])


@given(st.lists(st.floats(0, 0.05), min_size=1, max_size=8))
def test_each_test_at_its_holm_tail_is_decided_as_by_its_adjusted_p(p_values):
    p_values = np.array(p_values).round(4) + 1e-9
    assert ((p_values < holm_tails(p_values)) == (holm_adjusted(p_values) < 0.025)).all()


def units(rng, count=200):
    """Three rows a unit. Assignment adds 0.5, and the covariate explains most of the rest."""
    unit = np.repeat(np.arange(count), 3)
    past = rng.normal(size=count)[unit]
    treated = unit % 2 == 1
    values = 2 * past + rng.normal(size=count)[unit] + rng.normal(size=len(unit)) + 0.5 * treated
    return values, past, treated, unit


def encouraged(rng, tasks=40):
    """Firing lowers the value by 2, but it fires mostly where values are high anyway."""
    task = np.repeat(np.arange(tasks), 10)
    treated = np.arange(len(task)) % 2 == 1
    hardness = rng.normal(size=tasks)[task] + rng.normal(size=len(task))
    fired = (treated & (hardness > 0)).astype(float)
    return hardness - 2 * fired + rng.normal(size=len(task)), fired, treated, task


def test_the_clustered_difference_agrees_with_regression():
    values, _, treated, unit = units(np.random.default_rng(0))
    fitted = sm.OLS(values, sm.add_constant(treated * 1.0)).fit(
        cov_type="cluster", cov_kwds={"groups": unit}
    )
    ours = mean_difference(values, treated, unit)
    assert ours.value == pytest.approx(fitted.params[1])
    assert ours.error == pytest.approx(fitted.bse[1], rel=0.005)


def test_cuped_agrees_with_regression_on_the_covariate():
    values, past, treated, unit = units(np.random.default_rng(0))
    residuals = sm.OLS(values, sm.add_constant(past)).fit().resid
    assert cuped(values, past) == pytest.approx(residuals + values.mean())
    ancova = sm.OLS(values, np.column_stack([treated, past, np.ones(600)])).fit()
    adjusted = mean_difference(cuped(values, past), treated, unit)
    assert adjusted.value == pytest.approx(ancova.params[0], abs=0.02)


def test_the_complier_effect_agrees_with_two_stage_least_squares():
    values, fired, treated, _ = encouraged(np.random.default_rng(0))
    regressors, instruments = sm.add_constant(fired), sm.add_constant(treated * 1.0)
    fitted = IV2SLS(values, regressors, instruments).fit()
    ours = complier_effect(values, fired, treated, np.arange(len(values)))
    assert ours.value == pytest.approx(fitted.params[1])
    assert ours.error == pytest.approx(fitted.bse[1], rel=0.01)


def test_cuped_and_the_complier_effect_cover_the_truth():
    rng, adjusted, compliers = np.random.default_rng(0), [], []
    for _ in range(1000):
        values, past, treated, unit = units(rng)
        adjusted.append(mean_difference(cuped(values, past), treated, unit))
        compliers.append(complier_effect(*encouraged(rng)))
    for estimates, truth in ((adjusted, 0.5), (compliers, -2)):
        assert np.mean([each.value for each in estimates]) == pytest.approx(truth, abs=0.03)
        assert 0.93 <= np.mean([abs(e.value - truth) <= e.half_width for e in estimates]) <= 0.97
