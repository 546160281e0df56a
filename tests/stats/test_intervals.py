import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from oncokit.stats.bootstrap import GroupBootstrap
from oncokit.stats.estimate import Estimate
from oncokit.stats.intervals import auc_interval, clopper_pearson, mean_interval, proportions


@given(st.integers(0, 60), st.integers(0, 60))
def test_clopper_pearson_matches_scipy(hits, misses):
    trials = max(hits + misses, 1)
    expected = stats.binomtest(hits, trials).proportion_ci()
    np.testing.assert_allclose(clopper_pearson(hits, trials), expected, atol=1e-9)


@pytest.mark.parametrize("right", [0, 7, 19, 20])
def test_copies_of_a_sample_add_no_evidence(right):
    groups = np.repeat(np.arange(20), 4)
    hits = (groups < right)[:, None]
    found = proportions(hits, np.ones_like(hits), GroupBootstrap(groups, 0, draws=20_000))
    np.testing.assert_allclose(found[:, 0], [right / 20, *clopper_pearson(right, 20)], atol=0.01)


def test_totals_weigh_whole_groups_across_blocks():
    groups = np.random.default_rng(0).permutation(np.repeat(np.arange(600), 2))
    first, second = np.flatnonzero(groups == 599)
    marks = np.arange(1200)[:, None] == [first, second, np.argmin(groups)]
    (totals,) = GroupBootstrap(groups, 0).totals(marks)
    assert (totals[:, 0] == totals[:, 1]).all()
    assert abs(np.corrcoef(totals[:, 0], totals[:, 2])[0, 1]) < 0.1


def test_mean_interval_matches_scipy():
    values = np.random.default_rng(0).normal(size=9)
    found = mean_interval(values)
    expected = stats.ttest_1samp(values, 0).confidence_interval()
    np.testing.assert_allclose([found.low, found.high], expected)
    assert mean_interval(values[:1]) == Estimate(values[0])


@pytest.mark.parametrize("count", [2, 10, 200])
@pytest.mark.parametrize("widen", [1, 1.6])
def test_auc_limits_rise_with_the_auc_and_never_meet(count, widen):
    labels, groups = np.arange(count) % 2, np.arange(count)
    found = [auc_interval(a, 0, labels, groups, widen=widen) for a in np.linspace(0, 1, 101)]
    low, high = np.array([(estimate.low, estimate.high) for estimate in found]).T
    assert (np.diff(low) >= -1e-12).all()
    assert (high - low > 0.01).all()
    assert low[0] == 0 and high[-1] == 1
    np.testing.assert_allclose(low, 1 - high[::-1], atol=1e-9)


def test_estimates_format_all_their_numbers():
    assert str(Estimate(0.5, -0.001, 0.876)) == "0.50 (0.00 to 0.88)"
    assert f"{Estimate(0.25):.0%}" == "25%"
