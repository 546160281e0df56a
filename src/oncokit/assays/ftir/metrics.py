"""Fitting and scoring every metric: the ratio of the absorbances at two wavenumbers.

Densities are of the log ratio. So the moments of all metrics come from one covariance matrix per
class, and a/b and b/a, which mirror each other, are fitted and scored once.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from oncokit.compute.arrays import Array, namespace, on_gpu, to_host
from oncokit.kernels import ratios

BINS = 128
_GPU_TEAMS = 8192  # about as many warps as a large GPU keeps in flight
_BORROWED = 2  # spectra's worth of the other classes' variance, which steadies a tiny class
_LEAST_VARIANCE = 1e-8


@dataclass(frozen=True, eq=False)
class Moments:
    """Of each class, in float64. mean: (classes, bands); scatter: (classes, bands, bands)."""

    counts: Array
    mean: Array
    scatter: Array

    @classmethod
    def of(cls, values: Array, bounds: np.ndarray) -> "Moments":
        """values: (bands, spectra), with class k in columns bounds[k] to bounds[k + 1]."""
        xp = namespace(values)
        means, scatters, step = [], [], 1 << 18 if on_gpu(values) else 1024
        for low, high in pairwise(bounds.tolist()):
            # One pass, in blocks that fit in the cache, about the first block's mean.
            origin = values[:, low : min(low + step, high)].mean(axis=1, dtype=np.float64)
            sums, products = xp.zeros(len(values)), xp.zeros((len(values), len(values)))
            for at in range(low, high, step):
                part = values[:, at : min(at + step, high)].astype(np.float64)
                part -= origin[:, None]
                sums += part.sum(axis=1)
                products += part @ part.T
            means.append(origin + sums / (high - low))
            scatters.append(products - sums[:, None] * sums / (high - low))
        return cls(xp.asarray(np.diff(bounds), np.float64), xp.stack(means), xp.stack(scatters))

    def __add__(self, other: "Moments") -> "Moments":
        counts, gap = self.counts + other.counts, other.mean - self.mean
        share = other.counts / counts
        between = (self.counts * share)[:, None, None] * gap[:, :, None] * gap[:, None, :]
        mean = self.mean + share[:, None] * gap
        return Moments(counts, mean, self.scatter + other.scatter + between)

    def densities(self, pairs: Array) -> tuple[Array, Array]:
        """The centre and sharpness of each class's density, both (pairs, classes)."""
        xp = namespace(pairs)
        a, b = pairs[:, 0], pairs[:, 1]
        spread = self.scatter[:, a, a] + self.scatter[:, b, b] - 2 * self.scatter[:, a, b]
        pooled = spread.sum(axis=0) / self.counts.sum()
        variance = (spread + _BORROWED * pooled) / (self.counts[:, None] - 1 + _BORROWED)
        # With five degrees of freedom, 1 / (1 + z²)³ has the variance 1/3.
        sharpness = 1 / xp.sqrt(3 * xp.maximum(variance, _LEAST_VARIANCE))
        centre = self.mean[:, a] - self.mean[:, b]
        return centre.T.astype(np.float32, order="C"), sharpness.T.astype(np.float32, order="C")


@dataclass(frozen=True, eq=False)
class Half:
    """Log spectra, (bands, spectra), sorted by class; and the moments that score them."""

    logs: Array
    bounds: np.ndarray
    judge: Moments

    @property
    def labels(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.bounds) - 1), np.diff(self.bounds))

    def take(self, columns: np.ndarray) -> "Half":
        """These spectra, given in rising order."""
        if len(columns) == self.bounds[-1]:
            return self
        logs = self.logs.take(namespace(self.logs).asarray(columns), axis=1)
        return Half(logs, np.searchsorted(columns, self.bounds), self.judge)


def all_pairs(bands: int) -> np.ndarray:
    return np.stack(np.triu_indices(bands, 1), axis=1).astype(np.int32)


def team_count(like: Array, threads: int) -> int:
    return _GPU_TEAMS if on_gpu(like) else threads


def screen(
    half: Half, pairs: Array, threads: int, copies: np.ndarray | None = None
) -> tuple[Array, Array]:
    """Every metric's AUC for each class, from histograms, and its margin; (pairs, classes).

    `copies` says how many spectra each one of a class stands for, where `half` is a sample.
    """
    xp = namespace(half.logs)
    classes, teams = len(half.bounds) - 1, min(team_count(pairs, threads), len(pairs))
    auc, margin = xp.zeros((len(pairs), classes)), xp.zeros((len(pairs), classes), np.float32)
    ratios.screen(
        teams, half.logs, xp.asarray(half.bounds),
        xp.ones(classes, np.int64) if copies is None else xp.asarray(copies),
        pairs, *half.judge.densities(pairs),
        xp.zeros((teams, 256 if on_gpu(pairs) else 4096), np.uint8),
        xp.zeros((teams, classes, BINS), np.int32), xp.zeros((teams, 4, BINS), np.float32),
        auc, margin, threads=threads,
    )  # fmt: skip
    return auc, margin


def weighted_votes(
    logs: Array, pairs: Array, owner: Array, weights: Array, centre: Array, sharpness: Array,
    threads: int = 1,
) -> Array:  # fmt: skip
    """(committees, spectra): each committee's weighted sum of votes for its owner."""
    xp = namespace(logs)
    out = xp.zeros((len(weights), logs.shape[1]), np.float32)
    block = 128 if on_gpu(logs) else 1024
    teams = min(team_count(logs, threads), -(-logs.shape[1] // block) * len(weights))
    work = xp.zeros((teams, 2, block), np.float32)
    ratios.vote(teams, logs, pairs, owner, weights, centre, sharpness, work, out, threads=threads)
    return out


def votes(half: Half, pairs: Array, owner: Array, threads: int) -> Array:
    """(metrics, spectra): each metric's vote for its owner."""
    weights = namespace(pairs).ones((len(pairs), 1), np.float32)
    return weighted_votes(half.logs, pairs, owner, weights, *half.judge.densities(pairs), threads)


def exact_auc(half: Half, pairs: np.ndarray, threads: int) -> np.ndarray:
    """pairs: (classes, leaders, 2). Each one's AUC for its class, with ties counted half."""
    xp = namespace(half.logs)
    classes, leaders = pairs.shape[:2]
    listed, sums = xp.asarray(pairs.reshape(-1, 2)), xp.zeros(classes * leaders)
    owner = np.repeat(np.arange(classes, dtype=np.int32), leaders)
    step = max((1 << 28 if on_gpu(listed) else 1 << 21) // half.logs.shape[1], threads)
    for rows in (slice(at, at + step) for at in range(0, len(owner), step)):
        # Floats that are not negative sort as their bits do, which leaves one bit for the class.
        keys = votes(half, listed[rows], xp.asarray(owner[rows]), threads).view(np.uint32)
        keys <<= 1
        for k in np.unique(owner[rows]).tolist():
            first, last = np.searchsorted(owner[rows], [k, k + 1]).tolist()
            keys[first:last, int(half.bounds[k]) : int(half.bounds[k + 1])] |= 1
        keys.sort(axis=1)
        ratios.rank_sums(len(keys), keys, sums[rows], threads=threads)
    inside = np.diff(half.bounds)[:, None]
    wins = to_host(sums).reshape(classes, leaders) - inside * (inside - 1) / 2
    return wins / (inside * (half.bounds[-1] - inside))
