"""Resampling whole groups, as products with a matrix of weights.

Each draw gives each group one exponential weight (Rubin's Bayesian bootstrap). Unlike counts,
these are never zero, so no draw lacks a class however rare it is.

Resampling cannot produce an error that was never observed, so 20 of 20 would get an interval of
no width. Lower limits therefore add one phantom group that is all wrong, and upper limits one that
is all right. For groups of one sample, that is exactly the Clopper-Pearson interval.
"""

from dataclasses import dataclass

import numpy as np

DRAWS = 2000
_BLOCK = 512  # groups weighted at once, which bounds memory


@dataclass(frozen=True, eq=False)
class GroupBootstrap:
    """Seeded weights for `groups`, one integer code per sample. Every call sees the same draws."""

    groups: np.ndarray
    seed: int
    draws: int = DRAWS

    def subset(self, keep: np.ndarray) -> "GroupBootstrap":
        """The bootstrap of some of the samples."""
        return GroupBootstrap(self.groups[keep], self.seed, self.draws)

    def by_group(self, values: np.ndarray) -> np.ndarray:
        """Sum (samples, columns) to (groups, columns)."""
        order = np.argsort(self.groups, kind="stable")
        starts = np.unique(self.groups[order], return_index=True)[1]
        ordered = np.asarray(values[order], dtype=np.float64)
        return ordered if len(starts) == len(order) else np.add.reduceat(ordered, starts)

    def passed(
        self, scores: np.ndarray, cuts: np.ndarray, among: np.ndarray
    ) -> tuple["GroupBootstrap", np.ndarray]:
        """How many of each group's samples under a mask score above each cut, (groups, cuts).

        scores: (repeats, samples), averaged over; cuts ascend. Also returns the bootstrap whose
        samples are the groups.
        """
        codes, groups = np.unique(self.groups, return_inverse=True)
        cells = groups[among] * (len(cuts) + 1) + np.searchsorted(cuts, scores[:, among])
        counts = np.bincount(cells.ravel(), minlength=len(codes) * (len(cuts) + 1))
        above = counts.reshape(len(codes), -1)[:, :0:-1].cumsum(axis=1)[:, ::-1] / len(scores)
        return GroupBootstrap(codes, self.seed, self.draws), above

    def totals(self, *values: np.ndarray) -> list[np.ndarray]:
        """Weighted sums of each (samples, columns) array, as (draws, columns)."""
        sums = self.by_group(np.hstack(values))
        rng = np.random.default_rng([self.seed, 0])
        totals = np.zeros((self.draws, sums.shape[1]))
        for start in range(0, len(sums), _BLOCK):
            block = sums[start : start + _BLOCK]
            totals += rng.standard_exponential((len(block), self.draws)).T @ block
        return np.split(totals, np.cumsum([part.shape[1] for part in values[:-1]], dtype=int), 1)

    def phantom(self, among: np.ndarray, like: int | None = None) -> np.ndarray:
        """The phantom group's weighted size, (draws, columns), for masks (samples, columns).

        It is as large as the group of a typical sample under the mask; or, with `like`, it
        is made up like the group of a typical sample under that one column.
        """
        sizes = self.by_group(among)
        chances = sizes if like is None else sizes[:, [like]]
        typical = (chances * sizes).sum(axis=0) / np.maximum(chances.sum(axis=0), 1)
        return np.random.default_rng([self.seed, 1]).standard_exponential((self.draws, 1)) * typical
