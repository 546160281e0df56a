import importlib.util
import sys
import types

import numpy as np
import pytest
from conftest import require
from hypothesis import given
from hypothesis import strategies as st
from sklearn.ensemble import RandomForestClassifier
from sklearn.tree import DecisionTreeClassifier

from oncokit.errors import DataError
from oncokit.kernels import trees
from oncokit.learn.forest import forest_contributions, forest_engine, grow_forest, predict_forest


def cohort(samples, features=9, classes=2, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.integers(classes, size=samples)
    x = rng.normal(size=(samples, features)) + 1.5 * (y[:, None] == np.arange(features))
    return np.maximum(x, 0).astype(np.float32), y


def test_exported_trees_score_as_scikit_learn_does():
    (x, y), (new, _) = cohort(150, classes=3), cohort(300, seed=1)
    forest = grow_forest(x, y, seed=4, engine="sklearn", classes=3, trees=15, min_leaf=3)
    model = RandomForestClassifier(15, min_samples_leaf=3, random_state=4).fit(x, y)
    assert predict_forest(forest, new, threads=2) == pytest.approx(model.predict_proba(new))


@given(st.integers(0, 1000), st.integers(2, 4), st.integers(1, 4))
def test_a_tree_on_one_feature_is_scikit_learns_on_the_same_draw(seed, classes, min_leaf):
    x, y = cohort(90, 1, classes, seed)
    forest = grow_forest(
        x, y, seed=seed, engine="batched", classes=classes, trees=1, min_leaf=min_leaf
    )
    members = np.zeros((90, 3), np.uint32)
    state = np.random.default_rng(seed).integers(1 << 63, dtype=np.uint64)
    with np.errstate(over="ignore"):
        drawn = members[: trees.bag(state, y, members)]
    rows = np.repeat(drawn[:, 0], drawn[:, 2])
    stump = DecisionTreeClassifier(max_depth=1, min_samples_leaf=min_leaf).fit(x[rows], y[rows])

    def impurity(threshold):
        left = x[rows, 0] <= threshold
        sides = [np.bincount(y[rows][side]) for side in (left, ~left)]
        return -sum((counts**2).sum() / counts.sum() for counts in sides)

    assert len(rows) == 90
    assert impurity(forest["tree_thresholds"][0]) == pytest.approx(
        impurity(stump.tree_.threshold[0])
    )
    # Each leaf holds the class shares of the rows that reach it.
    assert predict_forest(forest, x[rows]).sum(axis=0) == pytest.approx(
        np.bincount(y[rows], minlength=classes)
    )


@pytest.mark.parametrize(("samples", "classes"), [(120, 2), (700, 5)])
def test_our_forest_is_as_near_scikit_learns_as_another_seed_is(samples, classes):
    (x, y), (new, _) = cohort(samples, classes=classes), cohort(400, classes=classes, seed=1)
    ours, theirs, again = (
        predict_forest(grow_forest(x, y, seed=seed, engine=engine, classes=classes, trees=80), new)
        for seed, engine in enumerate(("batched", "sklearn", "sklearn"))
    )
    assert np.abs(ours - theirs).mean() < 1.2 * np.abs(again - theirs).mean()


def test_threads_and_devices_grow_the_same_trees(gpu):
    x, y = cohort(300, 40, 3)
    options = {"seed": 1, "engine": "batched", "classes": 3, "trees": 21}
    forest = grow_forest(x, y, **options)
    for other in (
        grow_forest(x, y, threads=4, **options),
        grow_forest(gpu.asarray(x), y, **options),
    ):
        assert all(np.array_equal(forest[name], other[name]) for name in forest)
    assert predict_forest(forest, gpu.asarray(x)) == pytest.approx(predict_forest(forest, x))


@pytest.mark.parametrize("engine", ["batched", "sklearn"])
def test_absent_classes_constant_features_and_neighbouring_floats(engine):
    x = np.zeros((40, 30), np.float32)
    y = np.repeat([0, 2], 20)
    x[:, 7] = np.where(y, np.nextafter(np.float32(1000), np.float32(2000)), 1000)
    forest = grow_forest(x, y, seed=0, engine=engine, classes=4, trees=9)
    assert np.array_equal(predict_forest(forest, x), np.eye(4)[y])


def test_contributions_are_those_of_swapping_one_feature_at_a_time():
    (x, y), (new, _) = cohort(100, 5), cohort(12, 5, seed=1)
    forest = grow_forest(x, y, seed=0, engine="batched", trees=30)
    found = forest_contributions(forest, new, x[:1])
    for feature in range(5):
        swapped = np.where(np.arange(5) == feature, x[0], new)
        change = predict_forest(forest, new) - predict_forest(forest, swapped)
        assert found[:, feature] == pytest.approx(change[:, 1], abs=1e-12)


@pytest.mark.parametrize(("column", "value"), [(0, 99), (1, 0), (2, 10**6)])
def test_damaged_trees_are_refused(column, value):
    x, y = cohort(50)
    forest = grow_forest(x, y, seed=0, engine="batched", trees=2)
    forest["tree_nodes"][0, column] = value
    with pytest.raises(DataError, match="damaged"):
        predict_forest(forest, x)


def test_cumls_forest_comes_through_treelite(gpu, monkeypatch):
    require(importlib.util.find_spec("treelite"), "needs treelite")
    import treelite

    class Forest:
        def __init__(self, *, n_streams, **options):
            self.model = RandomForestClassifier(**options)

        def fit(self, x, y):
            self.model.fit(x.get(), y.get())
            return self

        def as_treelite(self):
            return treelite.sklearn.import_model(self.model)

    cuml = types.SimpleNamespace(__spec__=treelite.__spec__, RandomForestClassifier=Forest)
    for name in ("cuml", "cuml.ensemble"):
        monkeypatch.setitem(sys.modules, name, cuml)
    assert [forest_engine("auto", device) for device in ("cpu", "gpu")] == ["batched", "cuml"]
    x, y = cohort(80)
    found, expected = (
        predict_forest(grow_forest(x, y, seed=0, engine=engine, trees=5), x)
        for engine in ("cuml", "sklearn")
    )
    assert found == pytest.approx(expected)


@pytest.mark.rapids
def test_the_real_cuml_takes_our_options():
    pytest.importorskip("cuml")
    from oncokit.learn.engines import Library
    from oncokit.learn.forest import library_forest
    from oncokit.learn.lasso import library_lasso

    assert hasattr(library_forest(Library("cuml"), 0, 5, 1, 1), "as_treelite")
    assert library_lasso(Library("cuml"), 1.0).penalty == "l1"
