from itertools import combinations, product

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy import stats
from statsmodels.stats.contingency_tables import mcnemar
from statsmodels.stats.inter_rater import cohens_kappa

from citizen_bot.stats.agreement import Confusion, confusion, kappa, shift, split

tables = st.builds(Confusion, *[st.integers(0, 200)] * 4)
changes = st.lists(st.integers(-1, 1), min_size=1, max_size=9)


def test_the_confusion_matrix_names_each_kind_of_disagreement():
    judge, people = [True] * 3 + [False] * 7, [True, False, False] + [True] * 3 + [False] * 4
    assert confusion(judge, people) == Confusion(1, only_judge=2, only_people=3, both_fail=4)


@pytest.mark.filterwarnings("ignore::RuntimeWarning:statsmodels")
@given(tables)
def test_kappa_agrees_with_statsmodels(counts):
    assume(found := kappa(counts))
    table = np.reshape(counts, (2, 2))
    theirs, adjusted = cohens_kappa(table).kappa, cohens_kappa(table + 0.75)
    assert found.estimate == pytest.approx(theirs, abs=1e-12)
    assert found.low == pytest.approx(max(-1, min(adjusted.kappa_low, theirs)))
    assert found.high == pytest.approx(min(1, max(adjusted.kappa_upp, theirs)))


def test_kappa_is_undefined_when_nothing_varies():
    assert kappa(Confusion(30, 0, 0, 0)) is kappa(Confusion(0, 0, 0, 0)) is None
    assert kappa(Confusion(20, 10, 0, 0)).estimate == 0


def test_perfect_agreement_in_a_small_sample_is_not_certain():
    estimate, low, high = kappa(Confusion(10, 0, 0, 10))
    assert (estimate, high) == (1, 1)
    assert low < 0.8


def test_a_kappa_exactly_at_a_floor_reaches_it():
    assert kappa(Confusion(8, 2, 2, 8)).estimate >= 0.6


@pytest.mark.parametrize(
    ("size", "rate", "true"), [*product([20, 50, 200], [0.5, 0.8], [0.4, 0.7, 0.9])]
)
def test_the_interval_covers_the_true_kappa(size, rate, true):
    apart = (1 - true) * rate * (1 - rate)
    drawn = np.random.default_rng(1).multinomial(
        size, [rate - apart, apart, apart, 1 - rate - apart], 2000
    )
    distinct, times = np.unique(drawn, axis=0, return_counts=True)
    found = [
        (kappa(Confusion(*map(int, table))), n) for table, n in zip(distinct, times, strict=True)
    ]
    covered, weights = zip(*((k.low <= true <= k.high, n) for k, n in found if k), strict=True)
    assert np.average(covered, weights=weights) >= 0.93


@given(changes)
def test_a_shift_is_mcnemars_exact_test(values):
    table = [[0, values.count(1)], [values.count(-1), 0]]
    assert shift(values) == pytest.approx((np.mean(values), mcnemar(table).pvalue))


@given(changes, st.integers(1, 8))
def test_a_split_is_the_share_of_regroupings_that_lean_as_far(values, size):
    assume(size < len(values))

    def gap(group):
        return sum(group) / size - (sum(values) - sum(group)) / (len(values) - size)

    seen = gap(values[:size])
    as_far = [abs(gap(group)) >= abs(seen) - 1e-9 for group in combinations(values, size)]
    inside = [index < size for index in range(len(values))]
    assert split(values, inside) == pytest.approx((seen, np.mean(as_far)))


def test_a_split_of_yes_and_no_in_equal_groups_is_fishers_test():
    values = [1] * 900 + [0] * 1600 + [1] * 1000 + [0] * 1500
    found = split(values, [True] * 2500 + [False] * 2500)
    assert found == pytest.approx((-0.04, stats.fisher_exact([[900, 1600], [1000, 1500]]).pvalue))


def test_a_split_needs_both_sides():
    assert split([1, 0], [True, True]) is None
