"""Multiplicative zero replacement and the centred log-ratio (CLR), for many folds at once.

Each table is its own composition, made of the features that training detected. Zeros become a
share `delta` of the sample, and the other parts shrink to make room. The tables stay sparse;
only the log-ratios that a fit asks for are written out.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from types import ModuleType

import numpy as np

from oncokit.compute.arrays import Array, is_sparse, namespace
from oncokit.kernels import composition as kernels

DETECTION_SHARE = 0.65  # delta, as a share of the smallest proportion in training
MAX_ZERO_MASS = 0.5  # so that a sample of nearly all zeros keeps room for its real parts


@dataclass(frozen=True)
class ZeroReplacement:
    """What training teaches. seen: (folds, features); delta: (folds, tables)."""

    seen: Array
    delta: Array


def _compress(matrix: Array, xp: ModuleType) -> tuple[Array, Array, Array]:
    """The non-zeros, row by row: how many each row has, their columns and their values."""
    if is_sparse(matrix):
        rows = matrix.tocsr(copy=True)
        rows.sum_duplicates()
        rows.eliminate_zeros()
        parts = np.diff(rows.indptr), rows.indices, rows.data
    else:
        own = namespace(matrix)
        matrix = own.ascontiguousarray(matrix)
        present = matrix != 0
        columns = own.broadcast_to(own.arange(matrix.shape[1], dtype=np.uint32), matrix.shape)
        parts = present.sum(axis=1), columns[present], matrix[present]
    counts, columns, values = (xp.asarray(part) for part in parts)
    return counts.astype(np.int64), columns.astype(np.uint32), values.astype(np.float64)


def _starts(counts: Array) -> Array:
    xp = namespace(counts)
    return xp.concatenate([xp.zeros(1, np.int64), xp.cumsum(counts)])


class Compositions:
    """Tables of non-negative values, dense or SciPy sparse, with the same samples in rows."""

    def __init__(self, tables: Sequence[Array], xp: ModuleType = np) -> None:
        self.xp = xp
        self.samples = tables[0].shape[0]
        widths = [table.shape[1] for table in tables]
        self.edges = np.cumsum([0, *widths]).tolist()
        self.tables = xp.asarray(np.repeat(np.arange(len(tables)), widths))

        by_feature = zip(*(_compress(table.T, xp) for table in tables), strict=True)
        counts, samples, values = (xp.concatenate(parts) for parts in by_feature)
        self.by_feature = _starts(counts), samples, xp.log(values)

        counts, features, values = zip(*(_compress(table, xp) for table in tables), strict=True)
        starts, values = _starts(xp.concatenate(counts)), xp.concatenate(values)
        runs = [starts[t * self.samples : (t + 1) * self.samples + 1] for t in range(len(tables))]
        columns = [f + np.uint32(low) for f, low in zip(features, self.edges, strict=False)]
        self._by_sample = xp.stack(runs), xp.concatenate(columns), values

        # A training sample has no unseen non-zeros, so its sums are the same in every fold.
        self._sums = xp.zeros((4, 1, len(tables), self.samples))
        everything = xp.ones((1, self.edges[-1]), bool)
        everyone = xp.arange(self.samples)[None]
        kernels.sample_sums(self.samples, *self._by_sample, everything, everyone, self._sums)

    def _per_table(self, flags: Array) -> Array:
        spans = zip(self.edges, self.edges[1:], strict=False)
        return self.xp.stack([flags[:, low:high].sum(axis=1) for low, high in spans], axis=1)

    def learn(self, training: Array) -> ZeroReplacement:
        """training: (folds, samples), 1.0 for the samples to learn from and 0.0 for the rest."""
        xp = self.xp
        seen = xp.empty((len(training), self.edges[-1]), bool)
        kernels.detect(seen.size, *self.by_feature[:2], training, seen)
        smallest = self._sums[3] / xp.maximum(self._sums[1], 1e-300)
        usable = (training[:, None] > 0) & (self._sums[0] > 0)
        limit = xp.where(usable, smallest, 1.0).min(axis=2)
        most = MAX_ZERO_MASS / xp.maximum(self._per_table(seen), 1)
        return ZeroReplacement(seen, xp.minimum(DETECTION_SHARE * limit, most))

    def log_ratios(self, replacement: ZeroReplacement, unseen: Array) -> "LogRatios":
        """unseen: (folds, any), the samples outside training that will be asked for, or -1."""
        xp = self.xp
        sums = xp.repeat(self._sums, len(unseen), axis=1)
        kernels.sample_sums(unseen.size, *self._by_sample, replacement.seen, unseen, sums)
        count, amount, logs = sums[0], sums[1], sums[2]
        parts = xp.maximum(self._per_table(replacement.seen), 1)[..., None]
        delta, zeros = replacement.delta[..., None], parts - count
        level = xp.log(delta * xp.where(amount > 0, amount, 1.0) / (1 - zeros * delta))
        centre = (logs + zeros * level) / parts
        return LogRatios(self, centre, level - centre)


@dataclass(frozen=True)
class LogRatios:
    """CLR values under each fold's own zero replacement."""

    data: Compositions
    centre: Array
    zero: Array

    def moments(self, training: Array) -> tuple[Array, Array]:
        """Each feature's mean and variance in training, (folds, features)."""
        xp, tables = self.data.xp, self.data.tables
        excess = xp.empty((2, len(training), len(tables)))
        kernels.excess_moments(
            excess[0].size, *self.data.by_feature, tables, training, self.centre, self.zero, excess
        )
        count = training.sum(axis=1, keepdims=True)
        weighted = self.zero * training[:, None]
        mean = (excess[0] + weighted.sum(axis=2)[:, tables]) / count
        square = (excess[1] + (weighted * self.zero).sum(axis=2)[:, tables]) / count
        return mean, xp.maximum(square - mean**2, 0)

    def dense(self, features: Array, samples: Array, means: Array | None = None) -> Array:
        """(folds, features, samples), minus `means`. An index of -1 gives zeros."""
        xp, data = self.data.xp, self.data
        folds = len(features)
        means = xp.zeros((folds, len(data.tables))) if means is None else means
        positions = xp.full((folds, data.samples + 1), -1, np.int64)  # the last takes the -1s
        slots = xp.where(samples < 0, data.samples, samples)
        positions[xp.arange(folds)[:, None], slots] = xp.arange(samples.shape[1])
        out = xp.empty((folds, features.shape[1], samples.shape[1]))
        kernels.expand(
            features.size, *data.by_feature, data.tables, self.centre, self.zero,
            features, means, samples, positions, out,
        )  # fmt: skip
        return out


def transform(tables: Sequence[Array], replacement: ZeroReplacement, features: Array) -> Array:
    """The CLR values of new samples, (samples, features), under one learned replacement."""
    xp = namespace(replacement.seen)
    data = Compositions(tables, xp)
    everyone = xp.arange(data.samples)[None]
    return data.log_ratios(replacement, everyone).dense(features[None], everyone)[0].T
