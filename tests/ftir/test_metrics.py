from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import Ridge
from sklearn.metrics import roc_auc_score

from oncokit.assays.ftir import committee, metrics
from oncokit.assays.ftir.committee import PARTS, Voting
from oncokit.assays.ftir.dataset import Reading, in_turns, load_dataset
from oncokit.assays.ftir.preprocessing import Preprocessing
from oncokit.assays.ftir.procedure import MetricAnalysis, pca_lda
from oncokit.assays.ftir.tissue import WAVENUMBERS, simulate_spectra
from oncokit.compute.site import Site
from oncokit.validate.splits import Design, Scheme


def prepared(inputs, label):
    data = load_dataset(inputs, Reading(), Preprocessing(), label, [])
    return data.spectra, np.unique(data.cohort.annotations[label], return_inverse=True)[1]


def fitted_on(logs, fold, threads):
    return committee.fit(committee.divide(logs, fold, fold.labels), Voting(), fold.seed, threads)


def reference_votes(ratios, labels, fit, score):
    """(classes, metrics, spectra), from SciPy's t density."""
    parts = [ratios[:, fit & (labels == k)] for k in range(labels.max() + 1)]
    squares = [part.var(axis=1, keepdims=True) * part.shape[1] for part in parts]
    densities = []
    for part, square in zip(parts, squares, strict=True):
        variance = (square + 2 * sum(squares) / fit.sum()) / (part.shape[1] + 1)
        scale = np.sqrt(np.maximum(variance, 1e-8) * 3 / 5)
        densities.append(stats.t.pdf(ratios[:, score], 5, part.mean(axis=1, keepdims=True), scale))
    return densities / np.sum(densities, axis=0)


def check_ranking(spectra, labels, slack):
    logs, everyone = np.log(spectra), np.arange(len(labels))
    fold = Design(labels, everyone, Scheme(2), 0).everyone()
    fitted = fitted_on(logs, fold, 2)
    a, b = metrics.all_pairs(len(logs)).T
    ratios, exact = logs[a].astype(float) - logs[b], np.zeros(fitted["auc"].shape)
    for score in committee.halves(fold, labels):
        for k, votes in enumerate(reference_votes(ratios, labels, ~score, score)):
            own = labels[score] == k
            wins = (
                stats.rankdata(votes, axis=1)[:, own].sum(axis=1) - own.sum() * (own.sum() + 1) / 2
            )
            exact[k] += wins / (own.sum() * (~own).sum()) / 2
    top = fitted["leaders"][:, :5]
    best = -np.sort(-exact)[:, :5]
    np.testing.assert_allclose(np.take_along_axis(exact, top, 1), best, atol=2e-5)
    np.testing.assert_allclose(np.take_along_axis(fitted["auc"], top, 1), best, atol=2e-5)
    assert np.median(np.abs(fitted["auc"] - exact)) < slack


def test_the_ranking_matches_an_exact_one(table):
    spectra, labels = prepared(table, "tissue")
    check_ranking(spectra[1::2], labels, 0.003)


@pytest.mark.parametrize("effect", [0, 0.02, 0.09])
def test_a_first_pass_on_a_sample_loses_no_leader(effect, monkeypatch):
    monkeypatch.setattr(committee, "_SCREENED", 64)
    labels = np.random.default_rng(0).choice(3, 2400, p=[0.7, 0.05, 0.25])
    values = pd.DataFrame(simulate_spectra(labels, effect=effect), columns=WAVENUMBERS)
    spectra, _ = prepared(values.assign(tissue=labels), "tissue")
    check_ranking(spectra[::5], labels, 0.02)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "label"), [("liver.csv", "type"), ("brain.csv", "label")])
def test_the_ranking_of_all_metrics_of_real_spectra(data, name, label):
    check_ranking(*prepared(data / "spectra" / name, label), 0.003)


@given(st.integers(0, 10**6), st.integers(2, 4), st.integers(0, 3))
def test_exact_aucs_count_ties_as_scikit_learn_does(seed, classes, digits):
    draw = np.random.default_rng(seed)
    labels = np.sort(np.append(np.arange(classes), draw.integers(classes, size=70)))
    logs, bounds = committee.by_class(
        draw.normal(size=(3, len(labels))).round(digits).astype("f4"),
        np.arange(len(labels)),
        labels,
    )
    half = metrics.Half(logs, bounds, metrics.Moments.of(logs, bounds))
    pairs = metrics.all_pairs(3)
    found = metrics.exact_auc(half, np.tile(pairs, (classes, 1, 1)), 1)
    k = classes - 1
    votes = metrics.votes(half, pairs, np.full(3, k, np.int32), 1)
    assert found[k] == pytest.approx([roc_auc_score(labels == k, row) for row in votes])


def test_moments_in_blocks_are_those_of_numpy():
    values = (np.random.default_rng(0).normal(50, 0.01, (4, 3000)).cumsum(0)).astype("f4")
    moments = metrics.Moments.of(values, np.array([0, 500, 3000]))
    np.testing.assert_allclose(moments.mean[1], values[:, 500:].mean(axis=1, dtype=float))
    np.testing.assert_allclose(moments.scatter[1], 2499 * np.cov(values[:, 500:]))


def test_among_perfect_metrics_the_clearest_leads():
    labels = np.arange(200) % 2
    logs = np.random.default_rng(0).normal(0, 0.01, (30, 200)).astype("f4")
    logs[[7, 19]] += np.array([[0.12], [-0.12]], "f4") * labels
    fold = Design(labels, np.arange(200), Scheme(2), 0).everyone()
    fitted = fitted_on(logs, fold, 1)
    assert (fitted["auc"][1] == 1).sum() > 20
    assert metrics.all_pairs(30)[fitted["leaders"][1, 0]].tolist() == [7, 19]


def test_forward_selection_is_ridge_regression_on_the_best_columns():
    draw = np.random.default_rng(0)
    x = stats.zscore(draw.normal(size=(300, 12)))
    y = x[:, [9, 2, 5]] @ [3, -2, 1] + draw.normal(0, 0.1, 300)
    chosen, weights = committee.forward_selection(np.cov(x.T, y, ddof=0)[None], 3)
    assert chosen.tolist() == [[9, 2, 5]]
    np.testing.assert_allclose(weights[0], Ridge(3).fit(x[:, chosen[0]], y).coef_, rtol=1e-6)


def test_pca_lda_matches_scikit_learn(table):
    spectra, labels = prepared(table, "tissue")
    train, test = spectra[:, :600].T.astype(float), spectra[:, 600:].T
    pca = PCA(0.999, svd_solver="full").fit(train)
    lda = LinearDiscriminantAnalysis(priors=np.full(7, 1 / 7)).fit(
        pca.transform(train), labels[:600]
    )
    moments = metrics.Moments.of(*committee.by_class(spectra, np.arange(600), labels[:600]))
    found = pca_lda(moments, test.T)
    assert np.array_equal(found, lda.predict(pca.transform(test)))


def test_held_out_values_and_labels_leave_a_folds_model_unchanged(table):
    spectra, labels = prepared(table, "tissue")
    design = Design(labels, np.arange(len(labels)) // 210, Scheme(), 0)
    fold = design.fold(1)
    other, relabelled = spectra.copy(), labels.copy()
    other[:, fold.test[1:]], relabelled[fold.test] = 0.5, 0
    changed = replace(design, labels=relabelled).fold(1)
    a = fitted_on(np.log(spectra), fold, 1)
    b = fitted_on(np.log(other), changed, 2)
    assert all(np.array_equal(a[name], b[name]) for name in PARTS)
    a, b = (
        MetricAnalysis(values, 7, Voting()).fit([own], Site("cpu"))[0]
        for values, own in ((spectra, fold), (other, changed))
    )
    assert np.array_equal(a.probabilities[0], b.probabilities[0])
    assert a.summary["yardstick"][0] == b.summary["yardstick"][0]


@given(st.integers(0, 10**6), st.integers(1, 8))
def test_halves_have_every_class_and_keep_its_groups_whole(seed, count):
    draw = np.random.default_rng(seed)
    labels = np.unique(draw.geometric(0.5, 40), return_inverse=True)[1]
    groups = np.unique(draw.integers(count, size=40), return_inverse=True)[1]
    masks = committee.halves(Design(labels, groups, Scheme(2), seed).everyone(), labels)
    for k in np.unique(labels):
        first, second = (mask & (labels == k) for mask in masks)
        assert first.any() and second.any() and np.array_equal(first | second, labels == k)
        if len(set(groups[labels == k])) > 1:
            assert set(groups[first]).isdisjoint(groups[second])


def test_sampling_never_crowds_out_a_small_tissue():
    codes = np.repeat([-1, 0, 1, 2], [50, 1000, 10, 300])
    drawn = in_turns(codes, 210, np.random.default_rng(0))
    assert len(set(drawn)) == 210
    assert np.bincount(codes[drawn]).tolist() == [100, 10, 100]
