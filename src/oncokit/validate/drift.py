"""How far new samples lie from those that a model was trained on.

A sample's distance is the root mean square of its standard scores on the model's features. A model
keeps each feature's mean and scale, and the distances of its own training samples.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from oncokit.io.spelling import counted, listed
from oncokit.io.table import Matrix

SHIFTED = 0.5  # standard deviations
FEWEST_FOR_SHIFT = 10
_PARTS = 10
_MOST_ROWS = 5000


def reference(x: Matrix) -> dict[str, np.ndarray]:
    """The arrays that a model keeps of x (samples, features), dense or sparse and finite."""
    if x.shape[0] < 3 or not x.shape[1]:
        return {}
    x = x[:: -(-x.shape[0] // _MOST_ROWS)].astype(np.float64)
    squares, count = x * x, x.shape[0]
    # Each training sample is measured from the others, as a new sample would be.
    part = np.arange(count) % _PARTS
    distances = np.empty(count)
    sums = x.sum(axis=0), squares.sum(axis=0)
    for rows in (np.flatnonzero(part == index) for index in np.unique(part)):
        rest = (
            whole - own[rows].sum(axis=0) for whole, own in zip(sums, (x, squares), strict=True)
        )
        distances[rows] = _distances(x[rows], *_scaling(*rest, count=count - len(rows)))
    mean, scale = _scaling(*sums, count=count)
    return {"drift_mean": mean, "drift_scale": scale, "drift_distances": np.sort(distances)}


def _scaling(
    total: np.ndarray, squares: np.ndarray, *, count: int
) -> tuple[np.ndarray, np.ndarray]:
    mean = total / count
    variance = np.maximum(squares - total * mean, 0) / (count - 1)
    varied = variance[variance > 1e-12 * squares / count]
    # Without a floor, a feature that barely varied in training would decide every distance.
    floor = 0.1 * np.median(varied) if len(varied) else 1.0
    return mean, np.sqrt(np.maximum(variance, floor))


def _distances(x: Matrix, mean: np.ndarray, scale: np.ndarray) -> np.ndarray:
    weight = scale**-2 / len(scale)
    squared = (x * x) @ weight - 2 * (x @ (mean * weight)) + mean**2 @ weight
    return np.sqrt(np.maximum(squared, 0))


@dataclass(frozen=True, eq=False)
class Drift:
    """Distances are in units of the median training sample's. Past `limit` lies an outlier.

    `shift` is the root mean square difference between the cohorts' means, in training standard
    deviations and net of sampling noise. Few samples give none.
    """

    distances: np.ndarray
    training: np.ndarray
    limit: float
    shift: float | None

    @property
    def outliers(self) -> np.ndarray:
        return self.distances > self.limit

    def record(self) -> dict[str, float | None]:
        """For results.json."""
        middle, count = float(np.median(self.distances)), int(self.outliers.sum())
        return {
            "median_distance": middle,
            "limit": self.limit,
            "outliers": count,
            "shift": self.shift,
        }

    def warnings(self, samples: Sequence[str], known: np.ndarray | None = None) -> list[str]:
        """Outliers go unnamed if all are among the `known`, of which another warning tells."""
        found = []
        if self.shift is not None and self.shift > SHIFTED:
            found.append(
                f"This cohort differs from the training data: its features' means have moved by "
                f"{self.shift:.2f} standard deviations. The threshold may not carry over."
            )
        count = int(self.outliers.sum())
        if count and (known is None or not known[self.outliers].all()):
            furthest = [samples[i] for i in np.argsort(-self.distances, kind="stable")[:count]]
            found.append(
                f"{counted(count, 'sample')} {'lies' if count == 1 else 'lie'} far from the "
                f"training data: {listed(furthest, 4)}. Treat such a score as a guess."
            )
        return found


def drift(
    arrays: Mapping[str, np.ndarray], x: "Matrix | None", fingerprints: np.ndarray
) -> Drift | None:
    """Compare x with what `reference` kept, or lacking either, compare the fingerprints."""
    if x is None or "drift_mean" not in arrays:
        arrays, x = reference(arrays["training_fingerprints"]), fingerprints
    if not arrays or not np.median(training := arrays["drift_distances"]) > 0:
        return None
    mean, scale, unit = arrays["drift_mean"], arrays["drift_scale"], np.median(training)
    x = x.astype(np.float64)
    distances, count = _distances(x, mean, scale), x.shape[0]
    lower, upper, high, top = np.quantile(training / unit, [0.25, 0.75, 0.98, 0.99])
    # Tukey's fence on a log scale, held near the furthest training samples.
    limit = np.clip(upper * (upper / max(lower, 1e-3)) ** 2, high, top + (top - 1) / 4)
    shift = None
    if count >= FEWEST_FOR_SHIFT:
        apart = np.mean(((x.mean(axis=0) - mean) / scale) ** 2)
        noise = (np.mean(distances**2) - apart) / (count - 1) + 1 / len(training)
        shift = float(np.sqrt(max(apart - noise, 0)))
    return Drift(distances / unit, training / unit, float(limit), shift)
