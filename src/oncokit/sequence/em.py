"""Expectation-maximisation of a mixture, over equivalence classes.

Maximises sum(counts * log(weights @ reads)) - sum(reads), whose optimum has as many reads as the
classes do. Most references settle within a few dozen steps, and are then held still. The rest fall
into components that share no reads, each of which takes SQUAREM steps of its own length. The end is
always checked on the whole problem.
"""

from dataclasses import dataclass
from types import ModuleType

import numpy as np
from scipy import sparse

from oncokit.compute.arrays import Array, to_host
from oncokit.kernels import mixture as kernels

TOLERANCE = 1e-5  # reads that one plain EM step may still move to or from a reference
MOST_CYCLES = 20_000
NEGLIGIBLE = 0.01  # reads
_FLOOR = 1e-12  # from which a reference can still grow back
_CYCLES_PER_CHECK = 4
_RIVAL = 0.01  # the share of a reference's reads that makes another its rival
_REBUILD = 0.35  # the share of a problem below which it pays to drop what has settled


@dataclass(frozen=True, eq=False)
class Mixture:
    """`reads` are per reference; `steps` counts EM steps, most of them over a few references."""

    reads: np.ndarray
    steps: int
    converged: bool


def fit_mixture(
    weights: sparse.csr_array, counts: np.ndarray, xp: ModuleType = np, threads: int = 1
) -> Mixture:
    """weights: (classes, references), each read's likelihood up to a factor per class."""
    order = np.argsort(weights.indices[weights.indptr[:-1]], stable=True)  # for the cache's sake
    weights, counts = _narrow(weights)[order], counts[order].astype(np.float64)
    by_reference = weights.T.tocsr()
    free = hit = np.flatnonzero(np.diff(by_reference.indptr))
    reads, cycles = np.zeros(weights.shape[1]), 0
    reads[hit] = counts.sum() / len(hit)
    own = by_reference if len(hit) == len(reads) else by_reference[hit]
    problem = whole = _Problem(weights, own, counts, reads, hit, xp, threads)
    while True:
        state = xp.asarray(reads[free]), xp.ones(problem.components)
        busy = np.ones(len(free), bool)
        while problem.work[busy].sum() > _REBUILD * problem.work.sum() and cycles < MOST_CYCLES:
            for _ in range(_CYCLES_PER_CHECK):
                state = problem.cycle(*state)
            cycles += _CYCLES_PER_CHECK
            busy = problem.unsettled(state[0], TOLERANCE / 4)
        reads[free] = to_host(state[0])
        if not len(free := free[busy]):
            free = hit[whole.unsettled(xp.asarray(reads[hit]), TOLERANCE)]
        if not len(free) or cycles >= MOST_CYCLES:
            return Mixture(_without_dust(weights, counts, reads), 3 * cycles, not len(free))
        problem = _Problem(weights, by_reference[free], counts, reads, free, xp, threads)


def _narrow(matrix: sparse.csr_array) -> sparse.csr_array:
    """With 32-bit indices where they will do."""
    kind = np.int32 if matrix.nnz < 1 << 30 else np.int64
    parts = matrix.data, *(a.astype(kind, copy=False) for a in (matrix.indices, matrix.indptr))
    return sparse.csr_array(parts, matrix.shape)


def _without_dust(weights: sparse.csr_array, counts: np.ndarray, reads: np.ndarray) -> np.ndarray:
    """EM only approaches zero, and a log-ratio would make much of what it leaves."""
    kept = np.where(reads < NEGLIGIBLE, 0, reads)
    spread_thin = weights @ kept < 0.5 * (weights @ reads)  # one read among many equal references
    needed = np.unique(weights[spread_thin].indices)
    kept[needed] = reads[needed]
    return kept * (weights.T @ (counts / (weights @ kept)))


class _Problem:
    """The references in `free`, on the device, with all others held at their `reads`."""

    def __init__(
        self, weights: sparse.csr_array, own: sparse.csr_array, counts: np.ndarray,
        reads: np.ndarray, free: np.ndarray, xp: ModuleType, threads: int,
    ) -> None:  # fmt: skip
        self.xp, self.threads = xp, threads if own.nnz > 1 << 20 else 1
        self.work = np.diff(own.indptr)
        touched = np.zeros(len(counts), bool)
        touched[own.indices] = True
        rows, place = np.flatnonzero(touched), np.cumsum(touched, dtype=own.indices.dtype) - 1
        own = sparse.csr_array((own.data, place[own.indices], own.indptr))
        by_class = own.T.tocsr()
        roots = kernels.linked(by_class.indptr, by_class.indices, len(free))
        labels = (np.cumsum(roots == np.arange(len(free))) - 1)[roots]
        self.components = int(labels.max()) + 1
        held = reads.copy()
        held[free] = 0
        self.held = xp.asarray(weights[rows] @ held if held.any() else np.zeros(len(rows)))
        self.counts, self.component = xp.asarray(counts[rows]), xp.asarray(labels)
        self.by_class, self.by_reference = self._placed(by_class), self._placed(own)
        self.references = self._placed(_members(labels, np.ones(len(free))))
        firsts = by_class.indices[by_class.indptr[:-1]]
        self.classes = self._placed(_members(labels[firsts], counts[rows]))

    def _placed(self, matrix: sparse.csr_array) -> list[Array]:
        columns = matrix.indices.astype(np.int32, copy=False).view(np.uint32)
        parts = matrix.indptr.astype(np.int64), columns, matrix.data
        return [self.xp.asarray(part) for part in parts]

    def _times(self, matrix: list[Array], vector: Array, threads: int = 1) -> Array:
        out = self.xp.empty(len(matrix[0]) - 1)
        kernels.multiply(len(out), *matrix, vector, out, threads=threads)
        return out

    def step(self, reads: Array) -> tuple[Array, Array]:
        """One plain EM step; and each class's count over its likelihood before it."""
        shares = self.xp.empty(len(self.counts))
        kernels.share_out(
            len(shares), *self.by_class, reads, self.held, self.counts, shares, threads=self.threads
        )
        renewed = reads * self._times(self.by_reference, shares, self.threads)
        return self.xp.maximum(renewed, _FLOOR), shares

    def cycle(self, reads: Array, reach: Array) -> tuple[Array, Array]:
        """Two steps, a leap along their path of at most `reach`, and a step from there.

        A component whose leap lowers its likelihood keeps the two plain steps.
        """
        xp = self.xp
        first, before = self.step(reads)
        second, _ = self.step(first)
        move = first - reads
        bend = second - first - move
        speed, curve = (self._times(self.references, v * v / reads) for v in (move, bend))
        length = xp.minimum(xp.maximum(xp.sqrt(speed / (curve + 1e-300)), 1), reach)
        along = length[self.component]
        leap = xp.maximum(reads + along * (2 * move + along * bend), 0.1 * second)
        landed, after = self.step(leap)
        gain = self._times(self.classes, xp.log(before / after))
        good = gain - self._times(self.references, leap - reads) > -1e-6
        reach = xp.where(good, xp.where(length < reach, reach, 4 * reach), 1 + length / 4)
        return xp.where(good[self.component], landed, second), reach

    def unsettled(self, reads: Array, tolerance: float) -> np.ndarray:
        """The references that a step would move, and their rivals, which must move with them.

        A growing reference counts as holding one read at least, so that none is left at the floor.
        """
        xp = self.xp
        renewed, shares = self.step(reads)
        growth = renewed / reads - 1
        moving = xp.maximum(growth * xp.maximum(reads, 1), -growth * reads) > tolerance
        contested = self._times(self.by_class, moving * 1.0, self.threads) * shares**2 / self.counts
        rivals = reads * self._times(self.by_reference, contested, self.threads) > _RIVAL
        return to_host(moving | rivals)


def _members(labels: np.ndarray, values: np.ndarray) -> sparse.csr_array:
    """The matrix that adds up `values` times a vector within each label."""
    return sparse.csr_array((values, (labels, np.arange(len(labels)))))
