"""Products and squared distances of all pairs of samples, in float32."""

import numpy as np

from oncokit.compute.arrays import Array, namespace, on_gpu
from oncokit.compute.threads import spread

# Tiles are of fixed size, so that rounding does not depend on the number of threads.
_TILE = 512


def symmetric_product(left: Array, right: Array, threads: int = 1, out: Array = None) -> Array:
    """left @ right.T, where that is known to be symmetric; the CPU computes half of it."""
    xp, count = namespace(left), len(left)
    out = xp.empty((count, count), left.dtype) if out is None else out
    if on_gpu(left):
        return xp.matmul(left, right.T, out=out)

    def band(low: int) -> None:
        rows = slice(low, low + _TILE)
        np.matmul(left[rows], right[low:].T, out=out[rows, low:])
        for start in range(low + _TILE, count, _TILE):
            out[start : start + _TILE, rows] = out[rows, start : start + _TILE].T

    spread(band, range(0, count, _TILE), threads)
    return out


def distance_factors(x: Array) -> tuple[Array, Array]:
    """Two matrices, such that one's rows times the other's are squared distances."""
    xp = namespace(x)
    squares = xp.einsum("ij,ij->i", x, x)[:, None]
    ones = xp.ones_like(squares)
    return xp.concatenate([x, squares, ones], axis=1), xp.concatenate([-2 * x, ones, squares], 1)


def squared_distances(x: Array, threads: int = 1) -> Array:
    """(samples, samples). Centre x first, or float32 loses the differences."""
    return symmetric_product(*distance_factors(x), threads)
