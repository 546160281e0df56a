"""Imputation by k nearest neighbours, after Troyanskaya and others."""

import numpy as np

from oncokit.compute.arrays import Array, namespace, on_gpu, to_host
from oncokit.compute.threads import spread
from oncokit.kernels.neighbours import borrow

NEIGHBOURS = 5


class Donors:
    """Training samples (samples, features), with NaN where nothing was measured.

    A gap gets the mean of the k nearest donors that have the feature. Distance is the mean squared
    difference over the features that both samples have, as in scikit-learn's `KNNImputer`.
    With `precise`, distances are float64, so that a sample's neighbours cannot depend on its batch.
    """

    def __init__(self, values: Array, *, precise: bool = False) -> None:
        xp = self.xp = namespace(values)
        self.values = values.astype(np.float32, copy=False)
        self.gaps = xp.isnan(self.values)
        self.dtype = np.float64 if precise else np.float32
        self.counts = len(values) - self.gaps.sum(axis=0)
        filled = xp.where(self.gaps, np.float32(0), self.values)
        sums = filled.sum(axis=0, dtype=np.float64)
        self.mean = (sums / xp.maximum(self.counts, 1)).astype(np.float32)
        self.centred = self._centred(self.values, self.gaps)

    def _centred(self, values: Array, gaps: Array) -> Array:
        return self.xp.where(gaps, self.dtype(0), values.astype(self.dtype) - self.mean)

    def fill(self, values: Array, k: int = NEIGHBOURS, threads: int = 1) -> Array:
        """`values` without gaps; the same array if it had none."""
        xp = self.xp
        gaps = xp.isnan(values)
        rows = xp.flatnonzero(gaps.any(axis=1))
        if not len(rows):
            return values
        ours, theirs = to_host(gaps.any(axis=0)), to_host(self.gaps.any(axis=0))
        wanting, lacking, both = (
            xp.asarray(np.flatnonzero(mask)) for mask in (ours, theirs, ours & theirs)
        )
        gaps = gaps[rows]
        x, y = self._centred(values[rows], gaps), self.centred
        # All squared differences, less those that either sample's gaps would add.
        left = self._joined(x, (x * x).sum(axis=1), 1, x[:, lacking] ** 2, gaps[:, wanting])
        right = self._joined(
            -2 * y, 1, (y * y).sum(axis=1), -1.0 * self.gaps[:, lacking], -(y[:, wanting] ** 2)
        )
        have = self._joined(gaps[:, both], (~gaps).sum(axis=1), -1).astype(np.float32, copy=False)
        lack = self._joined(self.gaps[:, both], 1, self.gaps.sum(axis=1))
        lack = lack.astype(np.float32, copy=False)
        offered = xp.ascontiguousarray(self.values[:, wanting])
        asked = (gaps * xp.minimum(self.counts, k))[:, wanting].astype(np.float32, order="C")
        short, sums = asked.copy(), xp.zeros_like(asked)
        size = max((1 << 27 if on_gpu(values) else 1 << 21) // len(y), 64)

        def tile(low: int) -> None:
            part = slice(low, low + size)
            squares = (left[part] @ right.T).astype(np.float32, copy=False)
            borrow(len(squares), squares, have[part] @ lack.T, offered, short[part], sums[part])

        spread(tile, range(0, len(rows), size), 1 if on_gpu(values) else threads)
        found = asked - short
        guesses = xp.where(found > 0, sums / xp.maximum(found, 1), self.mean[wanting])
        filled, block = values.copy(), (rows[:, None], wanting)
        filled[block] = xp.where(gaps[:, wanting], guesses, values[block])
        return filled

    def _joined(self, first: Array, *others: Array) -> Array:
        """Matrices, vectors and constants, side by side."""
        xp, count = self.xp, len(first)
        blocks = [xp.full(count, b) if isinstance(b, int) else b for b in (first, *others)]
        columns = [b[:, None] if b.ndim == 1 else b for b in blocks]
        return xp.concatenate([b.astype(self.dtype, copy=False) for b in columns], axis=1)
