"""Bootstrap draws, and feature selection by the interval of each coefficient."""

from dataclasses import dataclass

import numpy as np

from oncokit.compute.arrays import (
    Array,
    first_true,
    namespace,
    on_gpu,
    put_rows,
    take_rows,
    to_host,
)
from oncokit.kernels import bootstrap as kernels
from oncokit.learn.engines import LogisticSolver
from oncokit.learn.logistic import Fits

CONFIDENCE = 0.95


def tail(draws: int) -> int:
    """How many draws lie beyond each end of the interval; its ends are the next ones in."""
    return round((1 - CONFIDENCE) / 2 * (draws - 1))


@dataclass(frozen=True)
class Resampler:
    """Draws whole groups with replacement, within strata: controls, cases, and groups with both.

    A draw is a pure function of the seed and its index, and is the same on every device.
    """

    seeds: Array
    pools: Array
    sizes: Array
    leaders: Array
    unit: Array

    @classmethod
    def plan(cls, unit: Array, groups: np.ndarray, seeds: np.ndarray) -> "Resampler":
        """unit: (problems, samples), a sample's signed weight when drawn once, or 0 for padding.

        groups: (problems, samples) codes on the host; seeds: (problems,) uint64.
        """
        xp = namespace(unit)
        signs = np.sign(to_host(unit))
        problems, samples = signs.shape
        codes = np.where(signs == 0, groups.max() + 1, groups)
        codes = codes + np.arange(problems)[:, None] * (codes.max() + 1)
        positions = np.broadcast_to(np.arange(samples), signs.shape)
        first = np.full(codes.max() + 1, samples)
        np.minimum.at(first, codes.ravel(), positions.ravel())
        kind = np.zeros(len(first), np.int8)
        kind[codes[signs < 0]] |= 1
        kind[codes[signs > 0]] |= 2
        leaders = first[codes]
        strata = np.where((leaders == positions) & (signs != 0), kind[codes], 4)
        sizes = np.stack([(strata == stratum).sum(axis=1) for stratum in (1, 2, 3)], axis=1)
        pools = np.argsort(strata, axis=1, kind="stable")
        seeds, pools, sizes, leaders = map(xp.asarray, (seeds, pools, sizes, leaders))
        return cls(seeds, pools, sizes, leaders, unit)

    def draw(self, draws: range) -> Array:
        """Signed weights, (problems, draws, samples)."""
        problems, samples = self.unit.shape
        out = namespace(self.unit).zeros((problems, len(draws), samples))
        kernels.draw(
            problems * len(draws),
            self.seeds, draws.start, self.pools, self.sizes, self.leaders, self.unit, out,
        )  # fmt: skip
        return out


def _add_signs(fits: Fits, counts: Array, limit: int) -> None:
    """Count coefficients <= 0 and >= 0, but leave a feature once both counts pass `limit`.

    Most features are settled within a few hundred draws, which saves most of the product.
    """
    xp = namespace(counts)
    left, right = fits.sign_source()
    draws = fits.intercept.shape[1]
    most = 1 << (28 if on_gpu(counts) else 23)
    done = 0
    while done < draws:
        open_, _ = first_true(counts.min(axis=2) <= limit)
        width = min(max(done, 5 * (limit + 1), 64), max(most // open_.size, 16))
        span = slice(done, done + width)
        if right is None:
            values = take_rows(left[..., span], open_).astype(np.float32)
        elif open_.shape == left.shape[:2]:
            open_, values = (
                xp.broadcast_to(xp.arange(left.shape[1]), open_.shape),
                left @ right[..., span],
            )
        else:
            values = take_rows(left, open_) @ right[..., span]
        running = xp.ascontiguousarray(take_rows(counts, open_))
        rows = xp.ascontiguousarray(values).reshape(open_.size, -1)
        kernels.count_signs(open_.size, rows, running.reshape(-1, 2))
        put_rows(counts, open_, running)
        done += width


def tally_signs(
    solver: LogisticSolver, resampler: Resampler, draws: range, *, of: int, at_once: int
) -> tuple[Array, Array]:
    """Fit `draws`, a share of `of` in all, `at_once` at a time.

    Returns sign counts for `excludes_zero`, (problems, features, 2), which add up over shares,
    and how many fits of each problem did not converge.
    """
    xp = namespace(resampler.unit)
    counts = xp.zeros((*solver.xt.shape[:2], 2), np.int32)
    unconverged = xp.zeros(len(counts), np.int64)
    start = solver.fit(resampler.unit[:, None])
    for low in range(0, len(draws), at_once):
        fits = solver.fit(resampler.draw(draws[low : low + at_once]), start)
        _add_signs(fits, counts, tail(of))
        unconverged += (~fits.converged).sum(axis=1)
    return counts, unconverged


def excludes_zero(counts: Array, draws: int) -> Array:
    """Whether each feature's percentile interval lies wholly on one side of zero."""
    return counts.min(axis=-1) <= tail(draws)


def interval(coefficients: Array) -> tuple[Array, Array]:
    """The percentile interval along the last axis."""
    ordered = namespace(coefficients).sort(coefficients, axis=-1)
    beyond = tail(ordered.shape[-1])
    return ordered[..., beyond], ordered[..., ordered.shape[-1] - 1 - beyond]
