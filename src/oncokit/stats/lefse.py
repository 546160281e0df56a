"""LEfSe's effect size, after "Metagenomic biomarker discovery and explanation"."""

import numpy as np

from oncokit.compute.arrays import Array, namespace, to_host

DRAWS = 30
SCALE = 1e6  # what each sample adds up to
_DRAWN_SHARE = 0.67
_RIDGE = 1e-8  # small enough to act as the pseudo-inverse


def jittered(values: np.ndarray, labels: np.ndarray, seed: int) -> np.ndarray:
    """LEfSe adds 5% noise wherever a class has few distinct values, so that each has a variance.

    values: (samples, features), in parts per million.
    """
    generator, values = np.random.default_rng([seed, DRAWS]), values.copy()
    for label in (0, 1):
        own = values[labels == label]
        distinct = 1 + np.count_nonzero(np.diff(np.sort(own, axis=0), axis=0), axis=0)
        few = distinct <= max(len(own) / 2, 4)
        noise = generator.standard_normal((len(own), few.sum()))
        own[:, few] = np.abs(own[:, few] + noise * np.maximum(0.05 * own[:, few], 0.01))
        values[labels == label] = own
    return values


def draws(labels: np.ndarray, seed: int) -> np.ndarray:
    """How often each sample is drawn, (draws, samples): two thirds of a class, with replacement."""
    generator, times = np.random.default_rng([seed, 0]), np.zeros((DRAWS, len(labels)))
    for label in (0, 1):
        own = np.flatnonzero(labels == label)
        picks = generator.integers(len(own), size=(DRAWS, max(int(_DRAWN_SHARE * len(own)), 2)))
        # The first two differ, so that the class has a variance.
        picks[:, 1] = (picks[:, 0] + generator.integers(1, len(own), DRAWS)) % len(own)
        np.add.at(times, (np.arange(DRAWS)[:, None], own[picks]), 1)
    return times


def effect(values: Array, labels: np.ndarray, times: np.ndarray) -> np.ndarray:
    """The mean of each feature's class difference and its part of the discriminant's difference."""
    xp, drawn = namespace(values), np.flatnonzero(times)
    cases, weights = labels[drawn], times[drawn]
    averages = np.stack([weights * (cases == label) for label in (0, 1)])
    rows = values[xp.asarray(drawn)]
    means = xp.asarray(averages / averages.sum(axis=1, keepdims=True)) @ rows
    rows -= means[xp.asarray(cases)]
    rows *= xp.asarray(np.sqrt(weights)[:, None])
    spread = xp.sqrt((rows * rows).sum(axis=0))
    spread = xp.where(spread > 0, spread, np.inf)
    rows /= spread
    difference = means[1] - means[0]
    if rows.shape[1] <= len(drawn) - 2:
        direction = xp.linalg.solve(
            rows.T @ rows + _RIDGE * xp.eye(len(spread)), difference / spread
        )
    else:  # the same, through the samples' side
        inverse = xp.linalg.inv(
            rows @ rows.T + _RIDGE * xp.eye(len(drawn)) + _same_class(cases, weights, xp)
        )
        direction = rows.T @ (inverse @ (inverse @ (rows @ (difference / spread))))
    direction /= spread
    along = direction * (direction @ difference) / xp.maximum(direction @ direction, 1e-300)
    return to_host(xp.abs(difference) + xp.abs(along)) / 2


def _same_class(cases: np.ndarray, weights: np.ndarray, xp: Array) -> Array:
    """Fills the two directions that centring empties, which would otherwise magnify rounding."""
    roots = np.sqrt(weights)
    return xp.asarray(np.outer(roots, roots) * (cases[:, None] == cases))


def score(effects: np.ndarray) -> np.ndarray:
    """The "LDA score (log 10)", from the effects of every draw, (draws, features)."""
    return np.log10(1 + effects.mean(axis=0))
