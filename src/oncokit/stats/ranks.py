"""The Mann-Whitney test on many features at once, and Benjamini-Hochberg."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from oncokit.compute.arrays import Array, namespace, to_host
from oncokit.compute.threads import spread
from oncokit.kernels.ranks import BLOCK, compare_pairs, merge_ranks, order_keys

ALTERNATIVES = ("two-sided", "greater", "less")
_EXACT = 8  # samples in the smaller class, up to which an untied feature's p is exact
_PAIRWISE = 512  # bytes of one feature's values, up to which every pair is compared
_TILE = {False: 1 << 18, True: 1 << 26}  # values sorted at once, by whether on a GPU


@dataclass(frozen=True, eq=False)
class RankTest:
    """One value per feature, on the host. `auc` is P(case > control), with ties as a half.

    `z` is continuity-corrected, and positive where cases are higher. Where nothing can be compared
    (all values equal, or a class not measured), `p` is 1.
    """

    u: np.ndarray
    auc: np.ndarray
    z: np.ndarray
    alternative: str
    flat: np.ndarray
    untied: np.ndarray  # no ties and no gaps, in one stratum
    sizes: tuple[int, int]

    @cached_property
    def p(self) -> np.ndarray:
        p = np.where(self.flat, 1.0, tail(self.z, self.alternative))
        if min(self.sizes) <= _EXACT and self.untied.any():
            at_most = _null_distribution(*sorted(self.sizes))
            u = self.u[self.untied].astype(np.int64)
            less, greater = at_most[u], at_most[len(at_most) - 1 - u]
            both = np.minimum(2 * np.minimum(less, greater), 1)
            p[self.untied] = {"less": less, "greater": greater}.get(self.alternative, both)
        return p


def _null_distribution(m: int, n: int) -> np.ndarray:
    """P(U <= u) without ties, from the coefficients of the Gaussian binomial (m + n, m)."""
    ways = np.zeros(m * n + 1, object)  # whole numbers, which floats would cancel
    ways[0] = 1
    for i in range(1, m + 1):
        ways[n + i :] = ways[n + i :] - ways[: max(len(ways) - n - i, 0)]
        for phase in range(i):
            ways[phase::i] = np.cumsum(ways[phase::i])
    return (np.cumsum(ways) / ways.sum()).astype(np.float64)


def tail(z: np.ndarray, alternative: str = "two-sided") -> np.ndarray:
    """The p-value of a standard normal score."""
    from scipy.special import ndtr

    if alternative == "two-sided":
        return 2 * ndtr(-np.abs(z))
    return ndtr(-z if alternative == "greater" else z)


def mann_whitney(
    values: Array,
    cases: Any,
    *,
    strata: Any = None,
    alternative: str = "two-sided",
    continuity: bool = True,
    threads: int = 1,
) -> RankTest:
    """Test each feature, as SciPy's `mannwhitneyu` does for one. NaN is left out.

    values: (samples, features), NumPy, CuPy or SciPy sparse. cases: a host mask of the samples.
    With `strata` (a value per sample), samples are compared only within their stratum, and strata
    are weighted by 1 / (samples + 1): van Elteren's test, which has no continuity correction.
    Without `continuity`, p is uncorrected and never exact: the Kruskal-Wallis test of two classes.
    """
    if alternative not in ALTERNATIVES:
        raise ValueError(f"alternative is one of {ALTERNATIVES}, not {alternative!r}")
    cases = np.asarray(cases, bool)
    if values.ndim != 2 or values.shape[0] != len(cases):
        raise ValueError(f"values must be ({len(cases)} samples, features), not {values.shape}")
    sparse = hasattr(values, "tocsc")
    values = values.tocsc() if sparse else values
    xp = np if sparse else namespace(values)
    codes = np.zeros(len(cases)) if strata is None else np.unique(strata, return_inverse=True)[1]
    sides = [
        [np.flatnonzero((codes == code) & (cases == side)) for side in (True, False)]
        for code in np.unique(codes)
    ]
    blocks = [[xp.asarray(rows) for rows in pair] for pair in sides if all(map(len, pair))]
    few = max((sum(map(len, pair)) for pair in sides), default=0) * 4 <= _PAIRWISE
    exact = values.dtype.kind == "f" or values.dtype.itemsize <= 2
    dtype = np.float32 if exact and values.dtype.itemsize <= 4 and few else np.float64
    width = max(_TILE[xp is not np] // max(len(cases), 1), 1) | 16  # no power of two
    correction = alternative if continuity and len(blocks) == 1 else "none"
    out = np.empty((5, values.shape[1]))

    def test(low: int) -> None:
        tile = values[:, low : low + width]
        tile = xp.ascontiguousarray(tile.toarray() if sparse else tile, dtype=dtype)
        out[:, low : low + width] = to_host(_scores(tile, blocks, correction))

    spread(test, range(0, values.shape[1], width), threads if xp is np else 1)
    u, auc, z, variance, untied = out
    m, n = map(len, blocks[0]) if len(blocks) == 1 else (0, 0)
    clean = (untied == (m + n) ** 3 - (m + n)) & (correction != "none")
    return RankTest(u, auc, z, alternative, variance == 0, clean, (m, n))


def _scores(tile: Array, blocks: list[list[Array]], correction: str) -> Array:
    """U, AUC, z, U's variance, and n³ - n less the ties' share, as (5, features)."""
    xp, features = namespace(tile), tile.shape[1]
    total, shift, pairs, variance, untied = xp.zeros((5, features))
    sums, weight = xp.empty((4, features)), 0.0
    for block in blocks:
        if sum(map(len, block)) * tile.itemsize <= _PAIRWISE:
            tally = xp.zeros((5, features), np.int32)
            compare_pairs(-(-features // BLOCK), tile, *block, tally, sums)
        else:
            merge_ranks(features, *(_sorted_keys(tile, rows) for rows in block), sums)
        u, m, n, ties = sums
        size, compared = m + n, m * n
        weight = 1 / (size + 1)
        total += u
        shift += weight * (u - compared / 2)
        pairs += weight * compared
        untied = (size * size - 1) * size - ties
        variance += weight * weight * compared * untied / xp.maximum(12 * size * (size - 1), 1)
    side = {"two-sided": xp.sign(shift), "greater": 1.0, "less": -1.0, "none": 0.0}[correction]
    corrected = shift - side * weight / 2
    z = corrected / xp.sqrt(xp.where(variance > 0, variance, np.inf))
    auc = 0.5 + shift / xp.where(pairs > 0, pairs, np.inf)
    return xp.stack([total, auc, z, variance, untied])


def _sorted_keys(tile: Array, rows: Array) -> Array:
    xp = namespace(tile)
    keys = xp.empty((tile.shape[1], len(rows) + 1), np.int64)
    order_keys(len(keys), tile.astype(np.float64, copy=False).view(np.int64), rows, keys)
    keys.sort(axis=1)
    return keys


def benjamini_hochberg(
    p: np.ndarray, tests: int | None = None, repeats: np.ndarray | None = None
) -> np.ndarray:
    """q-values. NaN stays NaN, and is not counted as a test.

    With `tests`, `p` holds only the smallest of that many p-values. Each q is then an upper bound,
    and is exact wherever it is below the least that any omitted p-value could have. `repeats`
    says how many tests gave each p-value.
    """
    p = np.asarray(p, np.float64)
    order = np.argsort(p)[: np.count_nonzero(~np.isnan(p))]
    weights = np.ones(len(order)) if repeats is None else repeats[order]
    scaled = p[order] * (tests or weights.sum()) / np.cumsum(weights)
    q = np.full(len(p), np.nan)
    q[order] = np.minimum(np.minimum.accumulate(scaled[::-1])[::-1], 1)
    return q
