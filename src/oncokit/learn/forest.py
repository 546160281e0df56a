"""The random forest: grown by any engine, kept as plain arrays, scored by one predictor."""

import importlib.util
from collections.abc import Mapping
from typing import Any

import numpy as np

from oncokit.compute.arrays import Array, namespace, on_gpu, to_host
from oncokit.errors import DataError
from oncokit.extras import require
from oncokit.kernels import trees as kernels
from oncokit.learn.engines import Library, choose_engine

TREES = 500
FIELDS = ("tree_roots", "tree_nodes", "tree_thresholds", "tree_leaves")
_CUML_DEPTH = 64  # older cuML has no unlimited depth


def forest_engine(wanted: str, device: str) -> str:
    """The engine that grows forests for an --engine value."""
    if wanted == "auto" and device == "gpu" and importlib.util.find_spec("cuml"):
        return "cuml"
    engine = choose_engine(wanted, device, samples=0, features=0)
    return "sklearn" if engine == "batched" else engine


def grow_forest(
    x: Array, y: np.ndarray, *, seed: int, engine: str, classes: int = 2, trees: int = TREES,
    min_leaf: int = 1, threads: int = 1,
) -> dict[str, np.ndarray]:  # fmt: skip
    """Breiman's forest: Gini splits among the square root of the features, on bootstrap draws.

    x: (samples, features), dense and finite; y: codes under `classes`, on the host.
    """
    present, codes = np.unique(y, return_inverse=True)
    library = Library(engine)
    own = {"max_depth": _CUML_DEPTH, "n_streams": 1} if engine == "cuml" else {"n_jobs": threads}
    forest = library.estimator("ensemble.RandomForestClassifier")(
        n_estimators=trees, min_samples_leaf=min_leaf, random_state=seed % (1 << 31), **own
    )
    forest.fit(library.array(x.astype(np.float32)), library.array(codes.astype(np.int32)))
    if engine == "cuml":
        treelite = require("treelite.sklearn", "cuda13", "--engine cuml")
        forest = treelite.export_model(forest.as_treelite())
    return _export(forest, present, classes)


def _export(forest: Any, present: np.ndarray, classes: int) -> dict[str, np.ndarray]:
    trees = [estimator.tree_ for estimator in forest.estimators_]
    sizes = np.array([tree.node_count for tree in trees])
    roots = np.cumsum(sizes) - sizes
    feature, left, right, exact = (
        np.concatenate([getattr(tree, name) for tree in trees])
        for name in ("feature", "children_left", "children_right", "threshold")
    )
    nodes = np.stack([feature, left, right], axis=1)
    nodes[:, 1:] += np.repeat(roots, sizes)[:, None]
    values = np.concatenate([tree.value[tree.children_left < 0, 0] for tree in trees])
    mixed = (values > 0).sum(axis=1) > 1
    leaves = np.eye(classes + mixed.sum(), classes)  # pure leaves share the first rows
    leaves[classes:, present] = values[mixed] / values[mixed].sum(axis=1, keepdims=True)
    nodes[left < 0] = -1
    nodes[left < 0, 1] = np.where(mixed, classes + mixed.cumsum() - 1, present[values.argmax(1)])
    # Rounded down, a threshold parts float32 values just as it did.
    thresholds = exact.astype(np.float32)
    thresholds = np.where(thresholds > exact, np.nextafter(thresholds, -np.inf), thresholds)
    return dict(zip(FIELDS, (roots, nodes.astype(np.int32), thresholds, leaves), strict=True))


def _checked(forest: Mapping[str, np.ndarray], x: Array) -> list[Array]:
    """The arrays, where `x` is. Kernels check no bounds, and a file may hold anything."""
    roots, nodes, thresholds, leaves = arrays = [forest[name] for name in FIELDS]
    feature, left, right = nodes.T
    first, last = np.minimum(left, right), np.maximum(left, right)
    sound = np.where(
        feature < 0,
        (left >= 0) & (left < len(leaves)),
        (feature < x.shape[1]) & (first > np.arange(len(nodes))) & (last < len(nodes)),
    )
    if not (sound.all() and len(thresholds) == len(nodes) > roots.max() >= roots.min() >= 0):
        raise DataError("The model's trees are damaged, or were grown on other features.")
    return [namespace(x).asarray(array) for array in arrays]


def predict_forest(forest: Mapping[str, np.ndarray], x: Array, threads: int = 1) -> np.ndarray:
    """(samples, classes) on the host: the mean of the trees' leaves. Runs where `x` is."""
    xp, arrays = namespace(x), _checked(forest, x)
    out = xp.zeros((len(x), arrays[3].shape[1]))
    block = 1 if on_gpu(x) else 128
    x = xp.ascontiguousarray(x.astype(np.float32, copy=False))
    kernels.vote(-(-len(x) // block), *arrays, x, block, out, threads=threads)
    return to_host(out) / len(arrays[0])
