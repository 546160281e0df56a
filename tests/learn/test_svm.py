import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize
from scipy.spatial.distance import cdist
from scipy.special import logsumexp
from sklearn.metrics import log_loss
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import check_estimator

from oncokit import NeighbourImputer, PanelSelector, SupportVectorClassifier, UsageError
from oncokit.learn import distances
from oncokit.learn.svm import Grid, Split, fit_svm, fit_svms, kernel_probabilities, needs
from oncokit.learn.svm_calibration import calibrate


def blobs(samples, classes, features=6, apart=1.0, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.arange(samples) % classes)
    centres = np.random.default_rng(classes).normal(size=(classes, features))
    return rng.normal(size=(samples, features)) + apart * centres[y], y


def thirds(count):
    part = np.arange(count) % 3
    return [Split(np.flatnonzero(part != k), np.flatnonzero(part == k)) for k in range(3)]


def libsvm_margins(model, x):
    classes, values = len(model.classes_), model.decision_function(x)
    margins = np.zeros((len(x), classes, classes))
    margins[:, *np.triu_indices(classes, 1)] = -values[:, None] if classes == 2 else values
    return margins - margins.swapaxes(1, 2)


@given(
    st.integers(0, 999), st.integers(2, 5), st.integers(10, 150),
    st.sampled_from([0.01, 1, 30]), st.sampled_from([0.03, 0.3, 3]), st.booleans(),
)  # fmt: skip
def test_decision_values_are_libsvms(seed, classes, samples, c, gamma, weighted):
    x, y = blobs(samples, classes, seed=seed)
    x[1] = x[0]  # perhaps with another label
    weights = np.random.default_rng(seed).uniform(0.2, 3, samples) if weighted else None
    ours = fit_svm(x + 1000, y, [], grid=Grid([c], [gamma], relative=False), weights=weights)
    theirs = SVC(C=c, gamma=gamma, tol=1e-7, decision_function_shape="ovo").fit(x, y, weights)
    new = blobs(20, classes, seed=seed + 1)[0]
    assert ours.margins(new + 1000) == pytest.approx(libsvm_margins(theirs, new), abs=5e-4)
    assert ours.unconverged == 0


def test_warm_started_inner_folds_score_as_separate_fits_do():
    x, y = blobs(240, 4)
    grid, splits = Grid([0.3, 3, 30], [0.05, 0.4], relative=False), thirds(240)
    expected = np.zeros((2, 3))
    for (g, c), split in ((at, split) for at in np.ndindex(2, 3) for split in splits):
        model = SVC(C=grid.c[c], gamma=grid.gamma[g], decision_function_shape="ovo")
        margins = libsvm_margins(model.fit(x[split.train], y[split.train]), x[split.test])
        expected[g, c] += (margins[np.arange(80), y[split.test]] >= 0).all(axis=1).sum()
    ours = fit_svm(x, y, splits, grid=grid)
    assert ours.accuracies * 240 == pytest.approx(expected, abs=1.01)
    g, c = np.unravel_index(ours.losses.argmin(), (2, 3))
    assert (ours.c, ours.gamma) == (grid.c[c], grid.gamma[g])


@pytest.mark.parametrize(
    "options",
    [
        {"engine": "sklearn"},
        {"memory": needs(70)},  # a pair of classes at a time
        {"memory": 1},  # handed over
        {"threads": 3},
        pytest.param({"engine": "cuml"}, marks=pytest.mark.gpu),
    ],
    ids=str,
)
def test_every_route_gives_the_same_model(options):
    pytest.importorskip(options.get("engine", "numpy").replace("sklearn", "numpy"))
    x, y = blobs(90, 3)
    grid = Grid([1, 10], [0.5, 1])
    usual, other = (fit_svm(x, y, thirds(90), grid=grid, **o) for o in ({}, options))
    assert other.losses == pytest.approx(usual.losses, abs=1e-3)
    assert other.probabilities(x) == pytest.approx(usual.probabilities(x), abs=5e-4)


def test_blocks_never_hold_more_than_a_pair_of_classes(monkeypatch):
    sizes, product = [], distances.symmetric_product
    monkeypatch.setattr(
        distances, "symmetric_product", lambda a, *rest: sizes.append(len(a)) or product(a, *rest)
    )
    x, y = blobs(120, 4)
    fit_svm(x, y, thirds(120))
    assert sizes == [120]
    fit_svm(x, y, thirds(120), memory=needs(60))
    assert set(sizes[1:]) == {60}


def test_tiled_distances():
    x = blobs(1100, 2)[0].astype(np.float32)
    found = distances.squared_distances(x, threads=2)
    assert np.abs(found - cdist(x, x, "sqeuclidean")).max() < 1e-4
    assert np.array_equal(found, distances.squared_distances(x))


def test_the_gpu_gives_the_same(gpu):
    x, y = blobs(150, 4)
    there = fit_svm(gpu.asarray(x), y, thirds(150))
    expected = fit_svm(x, y, thirds(150)).probabilities(x)
    assert there.probabilities(gpu.asarray(x)).get() == pytest.approx(expected, abs=1e-4)
    assert kernel_probabilities(there.arrays(), x) == pytest.approx(expected, abs=1e-4)


def test_levels_that_share_distances_are_the_separate_fits():
    x, y = blobs(150, 5)
    coarse = np.array([1, 0, 1, 0, 2])[y]
    both = fit_svms(x, np.stack([coarse, y]), thirds(150), classes=[3, 5])
    for svm, labels in zip(both, (coarse, y), strict=True):
        alone = fit_svm(x, labels, thirds(150))
        assert svm.probabilities(x) == pytest.approx(alone.probabilities(x), abs=1e-3)


def test_a_split_that_brings_its_own_features_is_scored_on_them():
    x, y = blobs(120, 2, apart=3)
    noise = np.random.default_rng(1).normal(size=(120, 4))
    own = [Split(split.train, split.test, noise) for split in thirds(120)]
    assert (
        fit_svm(x, y, thirds(120)).accuracies.min()
        > 0.9
        > 0.7
        > fit_svm(x, y, own).accuracies.max()
    )


def test_a_class_that_training_lacks_is_never_called():
    x, y = blobs(60, 2, apart=2)
    y = 2 * y
    y[0] = 3  # and one that an inner fold lacks
    shares = fit_svm(x, y, thirds(60), classes=5).probabilities(x)
    assert not shares[:, [1, 4]].any() and shares.sum(axis=1) == pytest.approx(1)
    assert (shares.argmax(axis=1) == y).mean() > 0.9


def test_calibration_is_the_penalised_maximum_likelihood():
    rng = np.random.default_rng(0)
    labels = rng.choice(4, 200, p=[0.5, 0.3, 0.15, 0.05])
    rivals = np.arange(4)[:, None] != labels
    margins = ((rng.normal(size=(4, 200)) * 0.6 + 0.5) * rivals).astype(np.float32)

    def loss(point):
        slope, offsets = point[0], point[1:]
        fit = logsumexp(offsets[:, None] - slope * margins, axis=0).sum() - offsets[labels].sum()
        return fit + 2 * slope * margins[rivals].mean() + 0.01 * slope**2 + offsets @ offsets / 8

    expected, found = minimize(loss, np.zeros(5)).x, calibrate(margins[None], labels, rivals.any(1))
    assert [*found.slope, *found.offsets[0]] == pytest.approx(expected, abs=2e-3)
    assert 0 < calibrate(-margins[None], labels, rivals.any(1)).slope < 0.01  # never flipped


@pytest.mark.parametrize("classes", [2, 5])
def test_probabilities_mean_what_they_say(classes):
    (x, y), (new, truth) = (blobs(n, classes, apart=0.7, seed=n) for n in (600, 4000))
    shares = fit_svm(x, y, thirds(600)).probabilities(new)
    assert shares.max(axis=1).mean() == pytest.approx((shares.argmax(1) == truth).mean(), abs=0.04)
    centres = 0.7 * np.random.default_rng(classes).normal(size=(classes, 6))
    bayes = np.exp(-cdist(new, centres, "sqeuclidean") / 2)
    assert log_loss(truth, shares) < log_loss(truth, bayes / bayes.sum(1, keepdims=True)) + 0.07


@pytest.mark.parametrize("c", [0, -1, "ten", [], float("nan")])
def test_a_bad_grid_is_refused(c):
    with pytest.raises(UsageError, match="--c takes"):
        Grid(c)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "estimator",
    [SupportVectorClassifier(threads=1), NeighbourImputer(), PanelSelector(2, threads=1)],
    ids=repr,
)
def test_scikit_learn_checks(estimator):
    results = check_estimator(estimator, on_fail=None)
    assert len(results) > 30
    assert {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"} == {}


def test_the_estimator_votes_as_libsvm_does_and_keeps_groups_whole():
    x, y = blobs(300, 6)
    names, new = np.array(list("abcdef"))[y], blobs(2000, 6, seed=1)[0]
    ours = SupportVectorClassifier(10, 0.1, cv=None).fit(x, names).predict(new)
    assert (ours == SVC(C=10, gamma=0.1).fit(x, names).predict(new)).mean() >= 0.999
    noise, labels = np.tile(blobs(40, 2, apart=0)[0], (2, 1)), np.arange(80) % 2
    leaky = SupportVectorClassifier().fit(noise, labels)
    grouped = SupportVectorClassifier().fit(noise, labels, groups=np.arange(80) % 40)
    assert grouped.accuracies_.max() < 0.75 < 0.9 < leaky.accuracies_.max()
