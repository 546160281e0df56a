"""Correlation-based feature selection (Hall), on symmetrical uncertainty."""

import numpy as np

from oncokit.compute.arrays import Array, namespace, on_gpu, to_host
from oncokit.compute.threads import spread
from oncokit.errors import DataError
from oncokit.kernels import information

MOST_FEATURES = 10_000  # every pair of them is compared
_PATIENCE = 5


def _bins(x: Array, codes: Array, nlogn: Array) -> tuple[Array, np.ndarray]:
    """The samples in each bin as bits, (bins, words), and each feature's number of bins."""
    xp, (samples, features) = namespace(x), x.shape
    columns = xp.ascontiguousarray(x.T, np.float32)
    order = xp.argsort(columns, axis=1)
    opens = xp.zeros(columns.shape, np.uint8)
    scratch = xp.zeros((features, 2, int(codes.max()) + 1), np.int32)
    information.discretise(features, xp.sort(columns, axis=1), codes[order], nlogn, scratch, opens)
    sizes = to_host(xp.count_nonzero(opens, axis=1)) + 1
    members = xp.zeros((int(sizes.sum()), -(-samples // 512) * 8), np.uint64)
    information.pack_bins(features, order, opens, xp.asarray(np.cumsum(sizes) - sizes), members)
    return members, sizes


def symmetrical_uncertainty(x: Array, labels: np.ndarray, threads: int = 1) -> np.ndarray:
    """2 I(a; b) / (H(a) + H(b)) among the discretised features and, last, the class."""
    xp, (samples, features) = namespace(x), x.shape
    if features > MOST_FEATURES:
        raise DataError(
            f"CFS takes up to {MOST_FEATURES:,} features, not {features:,}. Narrow them first."
        )
    counts = np.arange(samples + 1)
    nlogn = xp.asarray(counts * np.log(np.maximum(counts, 1)))
    classes, codes = np.unique(labels, return_inverse=True)
    on_device, size = xp.asarray(codes.astype(np.int32)), features if on_gpu(x) else 16
    blocks = [x[:, low : low + size] for low in range(0, features, size)]
    binned = spread(lambda block: _bins(block, on_device, nlogn), blocks, threads)
    in_class = np.zeros((len(classes), 64 * binned[0][0].shape[1]), bool)
    in_class[codes, np.arange(samples)] = True
    last = xp.asarray(np.packbits(in_class, axis=1, bitorder="little").view(np.uint64))
    members = xp.concatenate([*(bits for bits, _ in binned), last])
    firsts = xp.asarray(np.cumsum(np.concatenate([[0], *(n for _, n in binned), [len(classes)]])))
    pairs = np.stack(np.tril_indices(features + 1)).astype(np.int32)
    sums = xp.zeros(pairs.shape[1])
    information.joint_order(
        len(sums), members, firsts, xp.asarray(pairs), nlogn, sums, threads=threads
    )
    joint = np.zeros((features + 1, features + 1))
    joint[*pairs] = joint[*pairs[::-1]] = np.log(samples) - to_host(sums) / samples
    both = joint.diagonal() + joint.diagonal()[:, None]
    # Rounded, so that features that tie do so on every device.
    return (2 * (both - joint) / np.maximum(both, 1e-3)).clip(0, 1).round(10)


def search(uncertainty: np.ndarray, at_least: int = 1) -> np.ndarray:
    """A subset of high merit, Σ r(feature, class) / sqrt(Σ r(feature, feature)), as it was found.

    Forward selection stops after five additions that do not help, or goes on to `at_least`.
    """
    relevance, overlap = uncertainty[-1, :-1], uncertainty[:-1, :-1]
    count = len(relevance)
    at_least = min(at_least, count)
    path: list[int] = []
    shared, useful = np.zeros(count), relevance > 0
    free = np.ones(count, bool)
    above = below = best = 0.0
    size = 0
    while len(path) < min(max(size + _PATIENCE, at_least), count):
        merit = (above + relevance) / np.sqrt(below + 1 + 2 * shared)
        # A feature with one bin overlaps with nothing, and must not look good for that.
        chosen = int(np.where(free, np.where(useful, merit, -1), -2).argmax())
        above, below = above + relevance[chosen], below + 1 + 2 * shared[chosen]
        shared += overlap[chosen]
        free[chosen] = False
        path.append(chosen)
        if merit[chosen] > best + 1e-5:
            best, size = merit[chosen], len(path)
    return np.array(path[: max(size, at_least)], np.int64)
