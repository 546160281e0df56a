"""The random forest: grown by any engine, kept as plain arrays, scored by one predictor."""

import importlib.util
import math
from collections.abc import Iterator, Mapping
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
_LANES = 32

# A few trees at a time: their sizes, nodes and thresholds, and each leaf's weight of each class.
Trees = Iterator[tuple[np.ndarray, ...]]


def forest_engine(wanted: str, device: str) -> str:
    """The engine that grows forests for an --engine value."""
    if wanted == "auto" and device == "gpu" and importlib.util.find_spec("cuml"):
        return "cuml"
    return choose_engine(wanted, device, samples=0, features=0)


def grow_forest(
    x: Array, y: np.ndarray, *, seed: int, engine: str, classes: int = 2, trees: int = TREES,
    min_leaf: int = 1, threads: int = 1,
) -> dict[str, np.ndarray]:  # fmt: skip
    """Breiman's forest: Gini splits among the square root of the features, on bootstrap draws.

    x: (samples, features), dense and finite; y: codes under `classes`, on the host.
    """
    present, codes = np.unique(np.asarray(y, np.int64), return_inverse=True)
    x, codes = x.astype(np.float32, copy=False), codes.astype(np.int32)
    if engine == "batched":
        parts = _grow(x, codes, seed, trees, min_leaf, threads)
    else:
        parts = _grow_with(Library(engine), x, codes, seed, trees, min_leaf, threads)
    sizes, nodes, thresholds, values = (np.concatenate(a) for a in zip(*parts, strict=True))
    roots, leaf = np.cumsum(sizes) - sizes, nodes[:, 0] < 0
    nodes[:, 1:] += np.repeat(roots, sizes)[:, None]
    mixed = (values > 0).sum(axis=1) > 1
    leaves = np.eye(classes + mixed.sum(), classes)  # pure leaves share the first rows
    leaves[classes:, present] = values[mixed] / values[mixed].sum(axis=1, keepdims=True)
    nodes[leaf], thresholds[leaf] = -1, 0
    nodes[leaf, 1] = np.where(mixed, classes + mixed.cumsum() - 1, present[values.argmax(axis=1)])
    return dict(zip(FIELDS, (roots, nodes.astype(np.int32), thresholds, leaves), strict=True))


def _grow(x: Array, y: np.ndarray, seed: int, trees: int, min_leaf: int, threads: int) -> Trees:
    """Splits are sought between 256 quantile bins, so with up to 256 samples they are exact."""
    xp, (samples, features), classes = namespace(x), x.shape, int(y.max()) + 1
    xt = xp.ascontiguousarray(x.T)
    bins = xp.empty(xt.shape, np.uint8)
    kernels.bin_by_rank(features, xt, xp.argsort(xt, axis=1), bins, threads=threads)
    most, cells = 2 * samples, (kernels.BINS + 1) * classes
    each = 4 * (most * (8 + classes) + features + _LANES * cells)  # bytes for one tree
    tile = min(trees, max((1 << 30 if on_gpu(x) else threads << 24) // each, threads))
    counts, nodes = (xp.zeros((tile, most, width), np.int32) for width in (classes, 3))
    sizes, thresholds = xp.zeros(tile, np.int64), xp.zeros((tile, most), np.float32)
    shapes = (tile, most, 2), (tile, samples, 3), (tile, features), (_LANES, tile, cells)
    scratch = [xp.zeros(shape, np.uint32) for shape in shapes]
    scratch.append(xp.zeros((_LANES, tile, kernels.WORDS), np.uint64))
    seeds = xp.asarray(np.random.default_rng(seed).integers(1 << 63, size=trees, dtype=np.uint64))
    labels = xp.asarray(y)
    for low in range(0, trees, tile):
        own = seeds[low : low + tile]
        sizes[len(own) :] = 0
        kernels.grow(
            len(own), own, xt, bins, labels, math.isqrt(features), min_leaf,
            sizes, nodes, thresholds, counts, *scratch, threads=threads,
        )  # fmt: skip
        used = xp.nonzero(xp.arange(most) < sizes[:, None])
        grown = nodes[used]
        found = sizes[: len(own)].copy(), grown, thresholds[used], counts[used][grown[:, 0] < 0]
        yield tuple(map(to_host, found))


def library_forest(library: Library, seed: int, trees: int, min_leaf: int, threads: int) -> Any:
    cuml = library.engine == "cuml"
    own = {"max_depth": _CUML_DEPTH, "n_streams": 1} if cuml else {"n_jobs": threads}
    return library.estimator("ensemble.RandomForestClassifier")(
        n_estimators=trees, min_samples_leaf=min_leaf, random_state=seed % (1 << 31), **own
    )


def _grow_with(library: Library, x: Array, y: np.ndarray, *options: int) -> Trees:
    forest = library_forest(library, *options).fit(library.array(x), library.array(y))
    if library.engine == "cuml":
        treelite = require("treelite.sklearn", "cuda13", "--engine cuml")
        forest = treelite.export_model(forest.as_treelite())
    for tree in (estimator.tree_ for estimator in forest.estimators_):
        leaf = tree.children_left < 0
        nodes = np.stack(
            [np.where(leaf, -1, tree.feature), tree.children_left, tree.children_right], axis=1
        )
        # Rounded down, a threshold parts float32 values just as it did.
        near = tree.threshold.astype(np.float32)
        thresholds = np.where(near > tree.threshold, np.nextafter(near, -np.inf), near)
        yield np.array([len(nodes)]), nodes, thresholds, tree.value[leaf, 0]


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


def forest_contributions(forest: Mapping[str, np.ndarray], x: Array, donors: Array) -> Array:
    """(samples, features): the last class's probability, less that with one feature permuted.

    The permuted values come from the rows of `donors`, another for each tree.
    """
    xp, arrays = namespace(x), _checked(forest, x)
    out = xp.zeros(x.shape)
    x, donors = (xp.ascontiguousarray(a.astype(np.float32, copy=False)) for a in (x, donors))
    kernels.shift(len(x), *arrays, x, donors, out)
    return out / len(arrays[0])
