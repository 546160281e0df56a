"""Which k-mers differ between classes: a test of each partition, then one threshold for all."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import NormalDist

import numpy as np

from oncokit.assays.kmers import budget
from oncokit.compute.arrays import Array, namespace, to_host
from oncokit.compute.site import Arrays, Site
from oncokit.kernels.kmers import SPAN
from oncokit.kernels.tallies import place_counts, pool_at_depth
from oncokit.sequence.kmertable import KmerTable, aligned_slices
from oncokit.sequence.longtables import group_sizes
from oncokit.stats.ranks import benjamini_hochberg, mann_whitney, tail

STEPS = 10_000  # scores are z in steps of 1 / STEPS, rounded towards zero
NOMINAL = 0.01  # the p-value up to which a k-mer may extend a marker
FEWEST = 3  # units in which a k-mer must occur, whatever the prevalence


def score_of(p: float) -> int:
    return int(-NormalDist().inv_cdf(p / 2) * STEPS)


@dataclass(frozen=True, eq=False)
class Contrast:
    """One comparison. A unit is the samples of one group and class, pooled.

    Per sample: `units` (-1 if it takes no part) and `scales`. Per unit: the rest.
    """

    units: np.ndarray
    scales: np.ndarray
    salts: np.ndarray
    cases: np.ndarray
    strata: np.ndarray | None

    @classmethod
    def of(
        cls, tables: Sequence[KmerTable], members: np.ndarray, labels: np.ndarray,
        groups: np.ndarray, strata: np.ndarray | None = None, seed: int = 0,
    ) -> "Contrast":  # fmt: skip
        """`labels`, `groups` and `strata` are those of the samples `members`."""
        _, first, own = np.unique(2 * groups + labels, return_index=True, return_inverse=True)
        depths = np.array([tables[i].total for i in members], np.float64)
        units, scales = np.full(len(tables), -1), np.zeros(len(tables), np.float32)
        units[members] = own
        # Scaling alone would leave deep samples with fewer zeros, which ranks would notice.
        scales[members] = np.quantile(depths, 0.25) / depths / np.bincount(own)[own]
        salts = np.array([sum(tables[i].checksums) % (1 << 64) for i in members[first]], np.uint64)
        blocks = None if strata is None else strata[first]
        return cls(units, scales, salts ^ np.uint64(seed), labels[first] == 1, blocks)

    def least(self, prevalence: float) -> int:
        return max(math.ceil(prevalence * len(self.cases) - 1e-9), FEWEST)

    def samples(self, *, cases: bool) -> np.ndarray:
        return np.flatnonzero((self.units >= 0) & (self.cases[self.units] == cases))

    def pooled(self, values: np.ndarray) -> np.ndarray:
        """Each unit's mean of values: (samples, features)."""
        members = self.units == np.arange(len(self.cases))[:, None]
        return members @ values / members.sum(axis=1, keepdims=True)

    def p_at(self, case_share: float, control_share: float) -> float:
        """The p-value of a k-mer that occurs, at unequal levels, in these shares of the classes."""
        values = np.zeros(len(self.cases))
        for side, share in ((self.cases, case_share), (~self.cases, control_share)):
            carriers = np.flatnonzero(side)[: round(share * side.sum())]
            values[carriers] = (np.arange(len(carriers)) + 0.5) / max(len(carriers), 1)
        return float(tail(mann_whitney(values[:, None], self.cases).z)[0])


@dataclass(frozen=True, eq=False)
class Screen:
    """What the tasks that test partitions share. Scores go to files in `folder`."""

    tables: Sequence[KmerTable]
    contrasts: Sequence[Contrast]
    prevalence: float
    fdr: float
    folder: Path

    def file(self, contrast: int, partition: int) -> Path:
        return self.folder / f"scores-{contrast}-{partition}.bin"

    def scores(self, contrast: int) -> Iterator[np.ndarray]:
        """The k-mers with a small p-value, and their signed scores, a partition at a time."""
        for partition in range(len(self.tables[0].rows)):
            yield np.fromfile(self.file(contrast, partition), _SCORED)


_SCORED = np.dtype([("kmer", "<u8"), ("score", "<i4")])


def screen_partition(screen: Screen, partition: int, site: Site) -> Arrays:
    """Returns how many k-mers there are, and how many each contrast tested."""
    space, contrasts = budget.workspace(site, screen.folder), screen.contrasts
    files = [table.partition(partition) for table in screen.tables]
    least = min(contrast.least(screen.prevalence) for contrast in contrasts)
    row_bytes = 64 + 12 * len(files) // least  # at worst, with its share of the matrices
    size = max(min(space.memory // 2 // row_bytes, 1 << 19 if space.xp is np else 1 << 27), 1 << 10)
    floor = score_of(max(screen.fdr, NOMINAL))
    distinct, tested = 0, np.zeros(len(contrasts), np.int64)
    for index in range(len(contrasts)):
        screen.file(index, partition).write_bytes(b"")
    for keys, counts, shares in aligned_slices(files, size, space.memory // 2, space.xp):
        kmers, matrix, seen = _shared_counts(keys, counts, shares, least)
        distinct += seen
        for index, contrast in enumerate(contrasts if len(kmers) else ()):
            z, common = _test(contrast, kmers, matrix, screen.prevalence)
            scores = (z * STEPS).astype(np.int32)
            kept = np.flatnonzero(common & (np.abs(scores) >= floor))
            found = np.empty(len(kept), _SCORED)
            found["kmer"], found["score"] = to_host(kmers[space.xp.asarray(kept)]), scores[kept]
            tested[index] += np.count_nonzero(common)
            with screen.file(index, partition).open("ab") as file:
                file.write(found.tobytes())
    return {"distinct": np.array(distinct), "tested": tested}


def _shared_counts(
    keys: Array, counts: Array, shares: list[int], least: int
) -> tuple[Array, Array, int]:
    """K-mers of `least` samples or more, their (samples, k-mers) counts, and how many in all."""
    xp = namespace(keys)
    distinct, holders = group_sizes(keys)
    kmers = distinct[xp.flatnonzero(holders >= least)]
    matrix = xp.zeros((len(shares), len(kmers)), np.float32)
    starts = xp.asarray(np.cumsum([0, *shares]))
    block = 1024 if xp is np else 2
    blocks = len(shares) * -(-max(shares) // block)
    place_counts(blocks, keys, counts, starts, blocks // len(shares), block, kmers, matrix)
    return kmers, matrix, len(distinct)


def _test(
    contrast: Contrast, kmers: Array, matrix: Array, prevalence: float
) -> tuple[np.ndarray, np.ndarray]:
    xp = namespace(kmers)
    pooled = xp.zeros((len(contrast.cases), len(kmers)), np.float32)
    holders = xp.zeros(len(kmers), np.int32)
    plan = map(xp.asarray, (contrast.units, contrast.scales, contrast.salts))
    pool_at_depth(-(-len(kmers) // SPAN), matrix, kmers, *plan, pooled, holders)
    z = mann_whitney(pooled, contrast.cases, strata=contrast.strata).z
    return z, to_host(holders >= contrast.least(prevalence))


def significance(screen: Screen, contrast: int, tested: int) -> tuple[int, np.ndarray]:
    """The least score that Benjamini-Hochberg passes, and how many k-mers have each score."""
    histogram = np.zeros(1, np.int64)
    for scored in screen.scores(contrast):
        own = np.bincount(np.abs(scored["score"]), minlength=len(histogram))
        own[: len(histogram)] += histogram
        histogram = own
    scores = np.flatnonzero(histogram)
    q = benjamini_hochberg(tail(scores / STEPS), tested, histogram[scores])
    return int(scores[q <= screen.fdr].min(initial=len(histogram))), histogram
