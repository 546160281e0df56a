"""Distances between samples, principal coordinates, and PERMANOVA."""

from collections.abc import Iterable
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np

from oncokit.compute.arrays import Array, namespace, to_host
from oncokit.compute.threads import spread
from oncokit.kernels.distances import BLOCK, shared_abundance

_TILE_FEATURES = 2048  # one block of them stays in a CPU's cache
_HOST_TILE, _DEVICE_TILE = 1 << 20, 1 << 26  # values
_SHUFFLES = 250  # permutations at once
_STRIP = 128  # samples
_SMALL = 100  # samples, up to which all eigenvalues are quicker found than two


def bray_curtis(shares: Any, xp: ModuleType = np, threads: int = 1) -> Array:
    """Distances between the rows of a SciPy sparse matrix, each of which adds up to one."""
    samples, features = shares.shape
    count = -(-samples // BLOCK)
    shared = xp.zeros((samples, count, BLOCK))
    width = max(_TILE_FEATURES, (_HOST_TILE if xp is np else _DEVICE_TILE) // samples)
    columns = shares.tocsc() if features > width else None
    for low in range(0, features, width):
        tile = shares if columns is None else columns[:, low : low + width].tocsr()
        rows = np.repeat(np.arange(samples), np.diff(tile.indptr))
        parts = tile.indptr, tile.indices, rows
        offsets, indices, rows = (xp.asarray(part, dtype=np.int64) for part in parts)
        values = xp.asarray(tile.data, dtype=np.float64)
        blocks = xp.zeros((count, tile.shape[1], BLOCK))
        blocks[rows // BLOCK, indices, rows % BLOCK] = values
        arguments = count * samples, offsets, indices, values, blocks, shared
        if xp is np and threads > 1:  # early blocks have more work, so threads take turns
            turns = [(low, arguments[0], threads, *arguments[1:]) for low in range(threads)]
            spread(lambda turn: shared_abundance.cpu(*turn), turns, threads)
        else:
            shared_abundance(*arguments)
    lower = xp.tril(xp.maximum(1 - shared.reshape(samples, -1)[:, :samples], 0), -1)
    return lower + lower.T


def squared_euclidean(tiles: Iterable[Array]) -> Array:
    """From tiles of (features, samples)."""
    centred = (tile - tile.mean(axis=1, keepdims=True) for tile in tiles)
    gram: Array = sum(tile.T @ tile for tile in centred)
    lengths = gram.diagonal()
    return namespace(gram).maximum(lengths[:, None] + lengths - 2 * gram, 0)


def jaccard(tiles: Iterable[Array]) -> Array:
    """From tiles of (features, samples), by which features are present."""
    present = ((tile > 0).astype(np.float32) for tile in tiles)
    both: Array = sum((tile.T @ tile).astype(np.float64) for tile in present)
    sizes = both.diagonal()
    return 1 - both / (sizes[:, None] + sizes - both)


def gower(squares: Array) -> Array:
    """The inner products of centred points with these squared distances. Overwrites them."""
    means = squares.mean(axis=0)
    squares -= means[:, None]
    squares -= means - means.mean()
    squares *= -0.5
    return squares


def principal_coordinates(products: Array) -> tuple[np.ndarray, np.ndarray]:
    """The first two, (samples, 2), and the share of the total variation that each shows."""
    samples, total = len(products), float(products.trace())
    if total <= 1e-12:
        return np.zeros((samples, 2)), np.zeros(2)
    if samples <= _SMALL:
        values, vectors = np.linalg.eigh(to_host(products))
    else:
        from scipy.sparse.linalg import LinearOperator, eigsh

        xp = namespace(products)
        times = LinearOperator(
            products.shape, lambda v: to_host(products @ xp.asarray(v)), dtype=float
        )
        start = np.random.default_rng(0).standard_normal(samples)
        values, vectors = eigsh(times, 2, which="LA", v0=start, tol=1e-10)
    values = np.maximum(values[:-3:-1], 0)
    points = vectors[:, :-3:-1] * np.sqrt(values)
    # An axis's sign is arbitrary; fixing it gives the same figure on every machine.
    return points * np.where(points.max(axis=0) >= -points.min(axis=0), 1, -1), values / total


def within_blocks(labels: np.ndarray, blocks: np.ndarray) -> np.ndarray:
    """Labels less their block's mean: the contrast of cases with the controls beside them."""
    return labels - (np.bincount(blocks, labels) / np.bincount(blocks))[blocks]


@dataclass(frozen=True)
class Permanova:
    """`r2` is the classes' share of the variation within blocks. `f` is None if none is left."""

    f: float | None
    r2: float
    p: float


def permanova(
    products: Array,
    labels: np.ndarray,
    blocks: np.ndarray,
    permutations: int,
    seed: int,
    threads: int = 1,
) -> Permanova:
    """Two classes, from `gower`'s products, with labels permuted within blocks (codes from 0).

    The classes' sum of squares is c'Gc / c'c for the contrast c, so that many permutations are one
    matrix product.
    """
    xp, contrast = namespace(products), within_blocks(labels, blocks)
    members = [np.flatnonzero(blocks == block) for block in range(blocks.max() + 1)]

    width = _STRIP if xp is np else len(labels)

    def between(contrasts: np.ndarray) -> np.ndarray:
        rows = xp.asarray(contrasts)
        sums = xp.zeros(len(contrasts))
        for low in range(0, len(labels), width):  # G is symmetric, so half of it will do
            own = slice(low, low + width)
            part = rows[:, own] @ products[own, own] + 2 * (rows[:, :low] @ products[:low, own])
            sums += (part * rows[:, own]).sum(axis=1)
        return to_host(sums) / (contrast @ contrast)

    def shuffled(first: int) -> np.ndarray:
        generator = np.random.default_rng([seed, first])
        contrasts = np.empty((min(_SHUFFLES, permutations - first), len(labels)))
        for rows in members:
            own = np.broadcast_to(contrast[rows], (len(contrasts), len(rows)))
            contrasts[:, rows] = generator.permuted(own, axis=1)
        return between(contrasts)

    averages = xp.asarray(
        (blocks[:, None] == np.arange(len(members))) / np.sqrt(np.bincount(blocks))
    )
    total = float(products.trace() - (averages * (products @ averages)).sum())
    if total <= 1e-12:
        return Permanova(None, 0.0, 1.0)
    (observed,) = between(contrast[None]).tolist()
    chunks = spread(shuffled, range(0, permutations, _SHUFFLES), threads if xp is np else 1)
    reached = sum(int((null >= observed - 1e-10 * total).sum()) for null in chunks)
    rest, freedom = total - observed, len(labels) - len(members) - 1
    f = observed * freedom / rest if freedom and rest > 1e-12 * total else None
    return Permanova(f, observed / total, (1 + reached) / (1 + permutations))
