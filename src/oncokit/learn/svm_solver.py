"""The dual problems of one-against-one SVMs: all pairs of classes, subsets and costs together."""

import importlib.util
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from oncokit.compute.arrays import Array, namespace, on_gpu, to_host
from oncokit.kernels import svm as kernels
from oncokit.learn.distances import squared_distances, symmetric_product
from oncokit.learn.engines import Library


def needs(samples: int, kernels: int = 1) -> int:
    """The bytes that distances and kernel matrices of one training set take."""
    return 4 * (1 + kernels) * samples**2


@dataclass(frozen=True, eq=False)
class Solution:
    """Axes are (gammas, columns, costs, ...).

    alphas, margins: (..., opposing class, samples). A margin is positive on a sample's own side,
    and is also there for the samples that a column holds out.
    intercepts: (..., classes, classes), in favour of the first.
    """

    alphas: Array
    margins: Array
    intercepts: Array
    unconverged: Array


class Solver:
    """Holds one training set's distances. x: (samples, features), centred, and sorted by class.

    Where `memory` bytes cannot hold them, each pair of classes gets its own. A pair that is still
    too large goes to a library, which computes kernel rows as it needs them.
    """

    def __init__(
        self, x: Array, engine: str = "batched", threads: int = 1, memory: int | None = None,
        *, linear: bool = False,
    ) -> None:  # fmt: skip
        self.x, self.xp = x.astype(np.float32, copy=False), namespace(x)
        self.engine, self.threads, self.memory, self.linear = engine, threads, memory, linear
        self.fits = memory is None or needs(len(x)) <= memory
        self.gammas: tuple[float, ...] = ()
        if self.fits and linear:
            self.kernels = symmetric_product(self.x, self.x, threads)[None]
        elif self.fits:
            self.distances = squared_distances(self.x, threads)

    def solve(
        self, spans: np.ndarray, weights: np.ndarray, gammas: Sequence[float],
        costs: Sequence[float], tolerance: float, start: Array = None,
    ) -> Solution:  # fmt: skip
        """spans: (classes, 2), each one's rows; weights: (columns, samples), multiples of the cost.

        Costs ascend. A linear solver ignores the value of gamma. `start` is alphas to begin from.
        """
        xp, classes, count = self.xp, len(spans), len(self.x)
        shape = (len(gammas), len(weights), len(costs), classes)
        out = Solution(
            xp.zeros((*shape, count), np.float32), xp.zeros((*shape, count), np.float32),
            xp.zeros((*shape, classes), np.float32), xp.zeros((*shape, classes), np.int32),
        )  # fmt: skip
        pairs = np.stack(np.tril_indices(classes, -1), axis=1)
        if not (self.fits and self.engine == "batched"):
            for a, b in pairs.tolist():
                self._solve_pair(a, b, spans, weights, gammas, costs, tolerance, out)
            return out
        if start is not None:
            out.alphas[:, :, 0] = start
        # Threads take equal runs of pairs, so large and small ones are mixed.
        pairs = pairs[np.argsort(np.arange(len(pairs)) * 0.618034 % 1)]
        together = on_gpu(self.x) and needs(count, len(gammas)) <= (self.memory or np.inf)
        size = len(gammas) if together else 1
        diagonal = self.kernels[0].diagonal().copy() if self.linear else xp.ones(count, np.float32)
        tables = [xp.asarray(spans), xp.asarray(pairs)]
        tables += [xp.asarray(np.ascontiguousarray(a, np.float32)) for a in (weights, costs)]
        mask = np.int32((1 << count.bit_length()) - 1)
        state = xp.zeros((3, size * len(weights), classes, count), np.float32)
        for low in range(0, len(gammas), size):
            parts = (array[low : low + size] for array in vars(out).values())
            kernels.solve(
                len(pairs) * state.shape[1], self._kernels(gammas[low : low + size]), diagonal,
                *tables, np.float32(tolerance), mask, state,
                *(part.reshape(-1, *part.shape[2:]) for part in parts), threads=self.threads,
            )  # fmt: skip
        return out

    def _kernels(self, gammas: Sequence[float]) -> Array:
        """(gammas, samples, samples), in a buffer that the next call overwrites."""
        if self.linear:
            return self.kernels
        if len(gammas) > len(self.gammas):
            self.kernels = self.xp.empty((len(gammas), *self.distances.shape), np.float32)
        for index, gamma in enumerate(gammas):
            if self.gammas[index : index + 1] != (gamma,):
                into, rows = self.kernels[index], len(self.x)
                kernels.radial(rows, self.distances, np.float32(gamma), into, threads=self.threads)
        self.gammas = (*gammas, *self.gammas[len(gammas) :])
        return self.kernels[: len(gammas)]

    def _solve_pair(
        self, a: int, b: int, spans: np.ndarray, weights: np.ndarray, gammas: Sequence[float],
        costs: Sequence[float], tolerance: float, out: Solution,
    ) -> None:  # fmt: skip
        rows = np.concatenate([np.arange(*spans[b]), np.arange(*spans[a])])
        cut = int(spans[b, 1] - spans[b, 0])
        x = self.x[self.xp.asarray(rows)]
        pair = Solver(x, self.engine, self.threads, self.memory, linear=self.linear)
        if pair.fits and self.engine == "batched":
            halves = np.array([[0, cut], [cut, len(rows)]])
            both = pair.solve(halves, weights[:, rows], gammas, costs, tolerance)
            alphas, margins = both.alphas.sum(axis=-2), both.margins.sum(axis=-2)
            intercepts = both.intercepts[..., 1, 0]
            out.unconverged[..., a, b] = both.unconverged[..., 1, 0]
        else:
            signs = np.where(np.arange(len(rows)) < cut, -1, 1)
            found = pair._by_library(signs, weights[:, rows], gammas, costs, tolerance)
            alphas, margins, intercepts = map(self.xp.asarray, found)
        for whole, part in ((out.alphas, alphas), (out.margins, margins)):
            whole[..., a, slice(*spans[b])] = part[..., :cut]
            whole[..., b, slice(*spans[a])] = part[..., cut:]
        out.intercepts[..., a, b], out.intercepts[..., b, a] = intercepts, -intercepts

    def _by_library(
        self, signs: np.ndarray, weights: np.ndarray, gammas: Sequence[float],
        costs: Sequence[float], tolerance: float,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:  # fmt: skip
        """Alphas, margins and intercepts of one pair of classes, from a loop of library fits."""
        rapids = on_gpu(self.x) and importlib.util.find_spec("cuml")
        fallback = "cuml" if rapids else "sklearn"
        library = Library(fallback if self.engine == "batched" else self.engine)
        shape = (len(gammas), len(weights), len(costs))
        alphas, decisions = np.zeros((2, *shape, len(signs)), np.float32)
        intercepts = np.zeros(shape, np.float32)
        for g, column in np.ndindex(shape[:2]):
            train = np.flatnonzero(weights[column])
            if len(sides := np.unique(signs[train])) < 2:
                intercepts[g, column] = decisions[g, column] = sides.sum()
                continue
            data = self._kernels([gammas[g]])[0][:, self.xp.asarray(train)] if self.fits else self.x
            data = library.array(data.astype(np.float64))
            kind = "precomputed" if self.fits else "linear" if self.linear else "rbf"
            for c, cost in enumerate(costs):
                model = library.svc(cost, kind, gammas[g], tolerance).fit(
                    data[library.array(train)],
                    library.array((signs[train] > 0).astype(np.int32)),
                    sample_weight=library.array(weights[column, train].astype(np.float64)),
                )
                support = train[to_host(model.support_)]
                alphas[g, column, c, support] = np.abs(to_host(model.dual_coef_).ravel())
                intercepts[g, column, c] = to_host(model.intercept_).ravel()[0]
                decisions[g, column, c] = to_host(model.decision_function(data)).ravel()
        return alphas, decisions * signs.astype(np.float32), intercepts
