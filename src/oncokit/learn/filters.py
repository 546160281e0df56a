"""Filters that choose features without looking at labels."""

import numpy as np

from oncokit.compute.arrays import Array, namespace, take_rows


def variable_enough(variance: Array, eligible: Array, percentile: float) -> Array:
    """Drop features under a percentile of the eligible ones' variances; all (folds, features)."""
    xp = namespace(variance)
    ordered = xp.sort(xp.where(eligible, variance, 1e300), axis=1)
    last = xp.maximum(eligible.sum(axis=1, keepdims=True) - 1, 0)
    rank = last * (percentile / 100)
    below = xp.floor(rank).astype(np.int64)
    low, high = take_rows(ordered, below), take_rows(ordered, xp.minimum(below + 1, last))
    # Features with the same values tie; rounding must not part them.
    return eligible & (variance >= (low + (rank - below) * (high - low)) * (1 - 1e-9))
