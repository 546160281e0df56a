"""Recursive feature elimination by the weights of one-against-one linear SVMs (Guyon)."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from oncokit.compute.arrays import Array, namespace, to_host
from oncokit.learn import cfs
from oncokit.learn.svm import TUNING_TOLERANCE, SortedSet
from oncokit.learn.svm_solver import Solver

COST = 0.1
_FIRST = 32  # samples of each class that the first guess is made from
_THREADED = 3000  # samples; with fewer, threads cost more than they save


class Ranker:
    """Linear SVMs on fewer and fewer features, each starting from the last.

    Only samples near a margin decide the solution. So it is found on those, and then checked on
    all the others, until none lies inside a margin.
    """

    def __init__(self, x: Array, labels: np.ndarray, c: float = COST, **options: Any) -> None:
        codes = np.unique(labels, return_inverse=True)[1]
        rows = SortedSet(codes[None], [int(codes.max()) + 1])
        self.x, self.spans, self.c, self.options = rows.centred(x), rows.spans[0], c, options
        self.xp, self.runs = namespace(x), [slice(*span) for span in self.spans.tolist()]
        self.alphas = self.xp.zeros((len(self.spans), len(x)), np.float32)
        self.intercepts: Array = None
        self.everyone = options.get("engine", "batched") != "batched"  # a library starts afresh

    def _weights(self, x: Array) -> tuple[Array, np.ndarray]:
        """Weights (classes, classes, features), and each sample's least margin."""
        xp = self.xp
        pulls = xp.stack([self.alphas[:, run] @ x[run] for run in self.runs])
        weights = pulls - pulls.swapaxes(0, 1)
        offsets = self.intercepts + 9 * xp.eye(len(self.runs), dtype=np.float32)  # no self-pairs
        margins = [
            (weights[a] @ x[run].T + offsets[a][:, None]).min(axis=0)
            for a, run in enumerate(self.runs)
        ]
        return weights, to_host(xp.concatenate(margins))

    def importance(self, features: np.ndarray) -> np.ndarray:
        """Each of these features' squared weight, summed over the pairs of classes."""
        xp, x = self.xp, self.xp.take(self.x, self.xp.asarray(features), axis=1)
        near = to_host((self.alphas > 0).any(axis=0)) | self.everyone
        if self.intercepts is None:
            for low, high in self.spans.tolist():
                near[low : high : max((high - low) // _FIRST, 1)] = True
        else:
            near |= self._weights(x)[1] < 1
        while True:
            places = np.flatnonzero(near)
            rows = xp.asarray(places)
            options = self.options if len(places) > _THREADED else {**self.options, "threads": 1}
            found = Solver(x[rows], linear=True, **options).solve(
                np.searchsorted(places, self.spans), np.ones((1, len(places))), [1.0], [self.c],
                TUNING_TOLERANCE, self.alphas[:, rows],
            )  # fmt: skip
            self.alphas[:, rows], self.intercepts = found.alphas[0, 0, 0], found.intercepts[0, 0, 0]
            weights, least = self._weights(x)
            # A poor guess puts most samples inside a margin: take the worst of them first.
            worst = np.sort(least[~near])[: len(least) // 4 + 1]
            if not (worst < 1 - TUNING_TOLERANCE).any():
                return to_host((weights * weights).sum(axis=(0, 1), dtype=np.float64)) / 2
            near |= least <= min(worst[-1], 1)

    def narrowed(self, features: np.ndarray, keep: int, step: int) -> np.ndarray:
        """The `keep` features that survive, when the weakest `step` are dropped at a time."""
        while len(features) > keep:
            order = np.argsort(self.importance(features), kind="stable")
            features = features[np.sort(order[min(step, len(features) - keep) :])]
        return features


def shrinking_panels(
    x: Array, labels: np.ndarray, sizes: Sequence[int], at_least: int, **options: Any
) -> list[np.ndarray]:
    """CFS's subset of `at_least` features or more, then what elimination leaves at each size.

    Sizes descend. On the way to each, an eighth as many features go at a time.
    """
    uncertainty = cfs.symmetrical_uncertainty(x, labels, options.get("threads", 1))
    panels = [np.sort(cfs.search(uncertainty, at_least))]
    ranker = Ranker(x, labels, **options)
    for size in sizes:
        panels.append(ranker.narrowed(panels[-1], size, -(-size // 8)))
    return panels
