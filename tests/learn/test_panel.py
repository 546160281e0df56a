"""Imputation and feature selection, each against a slow and obvious reference."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import entropy
from sklearn.feature_selection import RFE
from sklearn.impute import KNNImputer
from sklearn.metrics import normalized_mutual_info_score
from sklearn.svm import SVC

from oncokit import NeighbourImputer, PanelSelector
from oncokit.learn import cfs
from oncokit.learn.elimination import COST, Ranker
from oncokit.learn.imputation import Donors


def planted(samples, features, classes=3, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.arange(samples) % classes)
    centres = rng.normal(size=(classes, features)) * rng.uniform(0, 1.5, features)
    return rng.normal(size=(samples, features)) + centres[y], y


@settings(max_examples=12)
@given(st.integers(0, 999), st.integers(8, 300), st.floats(0, 0.4), st.integers(1, 6))
def test_imputation_is_knnimputers(seed, samples, share, k):
    x = planted(samples + 10, 14, seed=seed)[0] + 50
    x[1:][np.random.default_rng(seed).random((samples + 9, 14)) < share] = np.nan
    x[3:, 5] = np.nan  # fewer donors than k
    train = x[:samples]
    expected = KNNImputer(n_neighbors=k).fit(train).transform(x)
    assert NeighbourImputer(k).fit(train).transform(x) == pytest.approx(expected, abs=1e-4)
    assert np.isclose(Donors(train).fill(x, k), expected, atol=1e-4).mean() > 0.995


def test_a_sample_with_nothing_in_common_gets_the_means():
    train = np.array([[1, 2.0], [3, 6]])
    assert Donors(train).fill(np.full((1, 2), np.nan)).tolist() == [[2, 4]]


def mdl_cuts(values, labels):
    """Fayyad and Irani's recursion, on sorted values."""

    def bits(part):
        return entropy(np.bincount(part), base=2)

    n = len(values)
    options = [i for i in range(1, n) if values[i] > values[i - 1]]
    if not options:
        return []
    cut = min(options, key=lambda i: round(i * bits(labels[:i]) + (n - i) * bits(labels[i:]), 6))
    left, right = labels[:cut], labels[cut:]
    gain = bits(labels) - (cut * bits(left) + (n - cut) * bits(right)) / n
    k, k1, k2 = (len(set(part)) for part in (labels, left, right))
    delta = np.log2(3**k - 2) - (k * bits(labels) - k1 * bits(left) - k2 * bits(right))
    if gain * n <= np.log2(n - 1) + delta:
        return []
    return [*mdl_cuts(values[:cut], left), values[cut], *mdl_cuts(values[cut:], right)]


@pytest.mark.parametrize("seed", range(2))
def test_symmetrical_uncertainty_is_that_of_mdl_bins(seed):
    x, y = planted(130, 18, 4, seed)
    x = (2 * x).round(1)  # with ties
    binned = [np.digitize(v, mdl_cuts(np.sort(v), y[np.argsort(v)])) for v in x.T]
    assert max(map(np.max, binned)) > 1
    found = cfs.symmetrical_uncertainty(x, y, threads=2)
    assert found[-1, :-1] == pytest.approx([normalized_mutual_info_score(y, b) for b in binned])
    best = int(found[-1, :-1].argmax())
    assert found[best, :-1] == pytest.approx(
        [normalized_mutual_info_score(binned[best], b) for b in binned]
    )


def test_cfs_follows_halls_merit_and_drops_copies_and_noise():
    x, y = planted(400, 8, 5)
    x = np.hstack([x, x[:, :4], np.random.default_rng(1).normal(size=(400, 8))])
    r = cfs.symmetrical_uncertainty(x, y)

    def merit(subset):
        pairs = r[np.ix_(subset, subset)][~np.eye(len(subset), dtype=bool)]
        return r[-1, subset].sum() / np.sqrt(len(subset) + pairs.sum())

    chosen = cfs.search(r).tolist()
    assert len(chosen) > 2 and max(chosen) < 12
    for size in range(len(chosen)):
        rivals = [merit([*chosen[:size], j]) for j in range(12) if j not in chosen[:size]]
        assert merit(chosen[: size + 1]) == pytest.approx(max(rivals))
    assert len(set(cfs.search(r, at_least=15))) == 15


@pytest.mark.parametrize("options", [{}, {"engine": "sklearn"}, {"memory": 1}], ids=str)
@pytest.mark.parametrize("classes", [2, 4])
def test_elimination_is_rfes(classes, options):
    x, y = planted(500, 24, classes, seed=classes)
    expected = RFE(SVC(kernel="linear", C=COST), n_features_to_select=7, step=4).fit(x, y)
    ranker = Ranker(x, y, **options)
    weights = (SVC(kernel="linear", C=COST).fit(x, y).coef_ ** 2).sum(axis=0)
    assert ranker.importance(np.arange(24)) == pytest.approx(weights, abs=2e-3)
    assert list(ranker.narrowed(np.arange(24), 7, 4)) == list(expected.get_support(indices=True))


def test_the_gpu_gives_the_same(gpu):
    x, y = planted(200, 30, 4)
    on_gpu = PanelSelector(5).fit(gpu.asarray(x), y)
    assert list(on_gpu.support_) == list(PanelSelector(5).fit(x, y).support_)
    x[np.random.default_rng(0).random(x.shape) < 0.1] = np.nan
    there = gpu.asarray(x)
    assert Donors(there).fill(there).get() == pytest.approx(Donors(x).fill(x), abs=1e-5)
