"""Who is compared with whom in a description: one value for each patient, within blocks."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from oncokit.compute.arrays import Array, namespace
from oncokit.errors import DataError
from oncokit.io.annotations import column_of, value_keys
from oncokit.io.cohort import Cohort
from oncokit.io.spelling import counted, listed
from oncokit.stats.ordination import within_blocks
from oncokit.stats.ranks import RankTest, mann_whitney


@dataclass(frozen=True, eq=False)
class Contrast:
    """A unit is the samples of one group, class and block; tests see only its mean.

    `units` has a code for each sample. `labels` and `blocks` have one for each unit.
    """

    units: np.ndarray
    labels: np.ndarray
    blocks: np.ndarray

    @classmethod
    def of(
        cls,
        cohort: Cohort,
        labels: np.ndarray,
        classes: Sequence[str],
        groups: np.ndarray,
        adjust: Sequence[str],
    ) -> "Contrast":
        blocks = np.zeros(len(labels), np.int64)
        for name in adjust:
            codes = pd.factorize(value_keys(column_of(cohort.annotations, name)))[0]
            blocks = pd.factorize(blocks * len(labels) + codes)[0]
        units = pd.factorize((pd.factorize(groups)[0] * len(labels) + blocks) * 2 + labels)[0]
        first = np.unique(units, return_index=True)[1]
        contrast = cls(units, labels[first].astype(np.int64), blocks[first])
        for name, size in zip(classes, np.bincount(contrast.labels, minlength=2), strict=True):
            if size < 2:
                raise DataError(
                    f"The class '{name}' has {counted(int(size), 'independent sample')}, and a "
                    "test needs two. Check --case, --control and --group."
                )
        if not contrast.weights.any():
            raise DataError(
                f"No level of {listed(adjust)} holds both classes, so the classes cannot be told "
                "apart from it. Adjust for another column, or for none."
            )
        return contrast

    @cached_property
    def weights(self) -> np.ndarray:
        """Turn the units' values into the mean difference, case less control, within blocks."""
        centred = within_blocks(self.labels, self.blocks)
        return centred / (centred @ centred or 1)

    def averaged(self, values: Array) -> Array:
        """(..., samples) as (..., units)."""
        if len(self.labels) == len(self.units):
            return values
        xp, sizes = namespace(values), np.bincount(self.units)
        order, starts = np.argsort(self.units, kind="stable"), np.cumsum(sizes) - sizes
        sums = values[..., xp.asarray(order[starts])].astype(np.float64)
        for turn in range(1, sizes.max()):
            more = np.flatnonzero(sizes > turn)
            sums[..., xp.asarray(more)] += values[..., xp.asarray(order[starts[more] + turn])]
        return sums / xp.asarray(sizes)

    def centred(self, values: Array) -> Array:
        """(features, units), less each block's level, which is that of its controls."""
        xp, count = namespace(values), self.blocks.max() + 1
        members = self.blocks[:, None] == np.arange(count)
        effects = (values @ xp.asarray(self.weights))[:, None] * xp.asarray(self.labels)
        levels = (values - effects) @ xp.asarray(members / members.sum(axis=0))
        return values - levels[:, xp.asarray(self.blocks)]

    def test(self, values: Array, *, continuity: bool = True) -> RankTest:
        """values: (features, units). Without `continuity` this is LEfSe's Kruskal-Wallis test."""
        return mann_whitney(values.T, self.labels == 1, strata=self.blocks, continuity=continuity)
