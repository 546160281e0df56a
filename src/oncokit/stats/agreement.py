"""Agreement between true and predicted classes."""

import numpy as np
from numpy.typing import ArrayLike


def confusion(labels: ArrayLike, predicted: ArrayLike, classes: int) -> np.ndarray:
    """Count samples by true class (rows) and predicted class (columns).

    labels: (samples,); predicted: (..., samples); result: (..., classes, classes).
    """
    cells = np.asarray(labels, dtype=np.int64) * classes + np.asarray(predicted)
    tables = int(np.prod(cells.shape[:-1]))
    offsets = np.arange(tables).reshape(*cells.shape[:-1], 1) * classes**2
    counts = np.bincount((cells + offsets).ravel(), minlength=tables * classes**2)
    return counts.reshape(*cells.shape[:-1], classes, classes)


def kappa(counts: np.ndarray) -> np.ndarray:
    """Cohen's kappa of confusion counts, (..., classes, classes)."""
    return kappa_from_margins(
        np.trace(counts, axis1=-2, axis2=-1), counts.sum(axis=-1), counts.sum(axis=-2)
    )


def kappa_from_margins(correct: np.ndarray, true: np.ndarray, called: np.ndarray) -> np.ndarray:
    """Cohen's kappa, (observed - chance) / (1 - chance); NaN where chance agreement is 1.

    correct: (...); true, called: (..., classes).
    """
    total = true.sum(axis=-1)
    chance = (true * called).sum(axis=-1) / total**2
    with np.errstate(invalid="ignore", divide="ignore"):
        return (correct / total - chance) / (1 - chance)
