"""One predictor for each kind of model, whichever device or engine trained it."""

from collections.abc import Callable, Mapping

import numpy as np

from oncokit.compute.arrays import Array, namespace
from oncokit.io.model import Model
from oncokit.learn.forest import predict_forest
from oncokit.learn.svm import kernel_probabilities


def two_classes(margins: Array) -> Array:
    """Probabilities (..., 2) from log odds."""
    xp = namespace(margins)
    case = 1 / (1 + xp.exp(-xp.clip(margins, -700, 700)))
    return xp.stack([1 - case, case], axis=-1)


def linear_margins(arrays: Mapping[str, np.ndarray], x: np.ndarray, prefix: str = "") -> np.ndarray:
    # Row by row, not by BLAS, whose rounding would depend on the rest of the batch.
    terms = np.ascontiguousarray(x) * arrays[f"{prefix}coef"]
    return terms.sum(axis=1) + arrays[f"{prefix}intercept"]


PREDICTORS: dict[str, Callable[[Mapping[str, np.ndarray], np.ndarray], np.ndarray]] = {
    "linear": lambda arrays, x: two_classes(linear_margins(arrays, x)),
    "kernel": kernel_probabilities,
    "tree": predict_forest,
}


def probabilities(model: Model, x: np.ndarray) -> np.ndarray:
    """(samples, classes), for features (samples, features) as the model's assay prepares them."""
    return PREDICTORS[model.kind](model.arrays, x)
