"""Tables that are not compositions, as they are or as logarithms, behind `Compositions`' calls."""

from collections.abc import Sequence
from dataclasses import dataclass
from types import ModuleType

import numpy as np

from oncokit.compute.arrays import Array, dense_in, namespace
from oncokit.learn.composition import ZeroReplacement


class Measurements:
    """With `log`, a value x becomes log(x + delta), delta being the table's least in training."""

    def __init__(self, tables: Sequence[Array], xp: ModuleType = np, *, log: bool) -> None:
        self.xp, self.log = xp, log
        self.samples = tables[0].shape[0]
        self.tables = xp.asarray(np.repeat(np.arange(len(tables)), [t.shape[1] for t in tables]))
        dense = [dense_in(xp, table) for table in tables]
        self.values = xp.ascontiguousarray(xp.hstack(dense).T, np.float64)
        self._least = xp.stack([xp.where(t > 0, t, np.inf).min(axis=1) for t in dense])

    def learn(self, training: Array) -> ZeroReplacement:
        """A feature counts as seen where it varies in training."""
        xp, seen = self.xp, []
        for members in training:
            own = self.values[:, members > 0]
            seen.append(own.max(axis=1) > own.min(axis=1))
        least = xp.where(training[:, None] > 0, self._least, np.inf).min(axis=2)
        return ZeroReplacement(xp.stack(seen), xp.where(xp.isfinite(least), least, 1.0))

    def log_ratios(self, replacement: ZeroReplacement, unseen: Array) -> "Levels":
        return Levels(self, replacement.delta[:, self.tables])


@dataclass(frozen=True)
class Levels:
    """The values under each fold's own `delta`, (folds, features); see `LogRatios`."""

    data: Measurements
    delta: Array

    def _of(self, values: Array, delta: Array) -> Array:
        return namespace(values).log(values + delta[..., None]) if self.data.log else values

    def moments(self, training: Array) -> tuple[Array, Array]:
        xp = self.data.xp
        mean, variance = xp.empty((2, *self.delta.shape))
        for fold, members in enumerate(training):
            own = self._of(self.data.values[:, members > 0], self.delta[fold])
            mean[fold], variance[fold] = own.mean(axis=1), own.var(axis=1)
        return mean, variance

    def dense(self, features: Array, samples: Array, means: Array | None = None) -> Array:
        xp = self.data.xp
        rows, columns = xp.maximum(features, 0), xp.maximum(samples, 0)
        at = xp.arange(len(rows))[:, None], rows
        out = self._of(self.data.values[rows[..., None], columns[:, None]], self.delta[at])
        if means is not None:
            out -= means[at][..., None]
        out *= (features >= 0)[..., None] & (samples >= 0)[:, None]
        return out
