import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, stats

from oncokit.stats import ranks
from oncokit.stats.ranks import benjamini_hochberg, mann_whitney


def table(seed, samples=23, features=12):
    rng = np.random.default_rng(seed)
    values = rng.poisson(rng.uniform(0.3, 30, features), (samples, features)).astype(float)
    values[:, ::3] += rng.normal(size=values[:, ::3].shape)
    return values, rng.permutation(samples) < rng.integers(3, samples - 2)


@given(st.integers(0, 1000), st.sampled_from(ranks.ALTERNATIVES), st.sampled_from([23, 90]))
def test_matches_scipy(seed, alternative, samples):
    values, cases = table(seed, samples)
    ours = mann_whitney(values, cases, alternative=alternative)
    u, p = np.transpose(
        [stats.mannwhitneyu(x[cases], x[~cases], alternative=alternative) for x in values.T]
    )
    np.testing.assert_array_equal(ours.u, u)
    np.testing.assert_allclose(ours.p, p, rtol=1e-11)
    np.testing.assert_allclose(ours.auc, u / cases.sum() / (~cases).sum())


@pytest.mark.parametrize("samples", [60, 200])
def test_gaps_are_left_out_and_flat_features_have_p_of_one(samples):
    values, cases = table(1, samples)
    values[np.random.default_rng(0).random(values.shape) < 0.1] = np.nan
    values[0, 5], values[1, 5] = np.inf, -np.inf
    values[:9, 4], values[9:20, 4] = 0.0, -0.0
    values[:, 0], values[cases, 1] = 7, np.nan
    ours = mann_whitney(values, cases)
    theirs = stats.mannwhitneyu(
        values[cases, 2:], values[~cases, 2:], method="asymptotic", nan_policy="omit"
    )
    np.testing.assert_allclose(ours.p, [1, 1, *theirs.pvalue])
    assert list(ours.auc[:2]) == [0.5, 0.5]
    assert list(mann_whitney(values, cases, alternative="less").p[:2]) == [1, 1]


def test_without_continuity_it_is_kruskal_wallis():
    values, cases = table(5, samples=12)
    expected = stats.kruskal(values[cases], values[~cases]).pvalue
    np.testing.assert_allclose(mann_whitney(values, cases, continuity=False).p, expected)


def test_strata_give_van_elterens_test():
    values, cases = table(2, samples=40)
    strata = np.array(list("abc" * 13 + "d"))
    shift = variance = 0
    for name in "abc":
        rank, own = stats.rankdata(values[strata == name], axis=0), cases[strata == name]
        scores = rank / (len(own) + 1) - 0.5
        shift += scores[own].sum(axis=0)
        variance += own.sum() * (~own).sum() / len(own) * scores.var(axis=0, ddof=1)
    np.testing.assert_allclose(
        mann_whitney(values, cases, strata=strata).z, shift / np.sqrt(variance), atol=1e-12
    )


@pytest.mark.parametrize("form", [sparse.csr_array, np.float32, np.int64, np.asfortranarray])
def test_any_form_in_any_tiles_gives_the_same(form, monkeypatch):
    values, cases = table(3)
    expected = mann_whitney(values.round(), cases).p
    monkeypatch.setitem(ranks._TILE, False, 100)
    np.testing.assert_array_equal(mann_whitney(form(values.round()), cases, threads=2).p, expected)


def test_the_gpu_agrees(gpu):
    values, cases = table(4, samples=100)
    values[3, ::2] = np.nan
    for strata in (None, np.arange(len(cases)) % 2):
        theirs = mann_whitney(gpu.asarray(values), cases, strata=strata)
        np.testing.assert_allclose(theirs.p, mann_whitney(values, cases, strata=strata).p)


@given(st.integers(0, 1000))
def test_benjamini_hochberg_matches_scipy_even_from_the_smallest_alone(seed):
    p = (np.random.default_rng(seed).random(200) ** 4).round(4)
    expected = stats.false_discovery_control(p)
    np.testing.assert_allclose(benjamini_hochberg(np.append(p, np.nan)), [*expected, np.nan])
    q = benjamini_hochberg(p[p <= 0.05], tests=len(p))
    np.testing.assert_allclose(q[q <= 0.05], expected[expected <= 0.05])
