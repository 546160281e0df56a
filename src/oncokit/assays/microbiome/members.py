"""The models that `compare` knows, and how each scores samples from its plain arrays."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import reduce

import numpy as np
from scipy.special import expit, logit

from oncokit.learn.forest import forest_contributions, predict_forest
from oncokit.learn.predictors import linear_margins
from oncokit.learn.svm import kernel_probabilities

LABELS = {
    "ensemble": "Ensemble",
    "signature": "Bootstrap signature",
    "differential": "Differential features",
    "ridge": "Ridge",
    "lasso": "Lasso",
    "svm": "RBF SVM",
    "forest": "Random forest",
    "clinical": "Clinical only",
    "combined": "Combined",
}
# Trees and linear models err in different ways. A forest's probabilities spread the least, so it
# needs more weight to have an equal say.
BLEND = {"forest": 2 / 3, "ridge": 1 / 6, "lasso": 1 / 6}
LINEAR = ("differential", "ridge", "lasso")

Arrays = Mapping[str, np.ndarray]


@dataclass(frozen=True, eq=False)
class Inputs:
    """Samples in rows. `x` is transformed and centred; `abundances` are what trees see."""

    x: np.ndarray
    abundances: np.ndarray
    covariates: np.ndarray  # NaN where unknown


def ingredients(name: str) -> tuple[str, ...]:
    """The model, and all that must be fitted for it."""
    parts = {"ensemble": tuple(BLEND), "combined": ("ensemble", *BLEND)}
    return (name, *parts.get(name, ()))


def blended(of: Callable[[str], np.ndarray]) -> np.ndarray:
    """The ensemble's weighted mean of something that each of its parts has."""
    return reduce(np.add, (share * of(part) for part, share in BLEND.items()))


def log_odds(probability: np.ndarray) -> np.ndarray:
    return logit(np.clip(probability, 1e-3, 1 - 1e-3))


def probability(name: str, arrays: Arrays, inputs: Inputs) -> np.ndarray:
    """Of the case class, (samples,)."""
    if name in LINEAR:
        return expit(linear_margins(arrays, inputs.x, f"{name}_"))
    if name == "forest":
        return predict_forest(arrays, inputs.abundances)[:, 1]
    if name == "svm":
        return kernel_probabilities(arrays, inputs.x / arrays["feature_scale"])[:, 1]
    if name == "ensemble":
        return blended(lambda part: probability(part, arrays, inputs))
    columns = inputs.covariates
    if name == "combined":
        columns = np.column_stack([columns, log_odds(probability("ensemble", arrays, inputs))])
    centred = np.nan_to_num(columns - arrays[f"{name}_mean"])
    return expit(linear_margins(arrays, centred, f"{name}_"))


def explained(name: str) -> str:
    """The model whose feature importance stands for this one's."""
    return name if name in (*LINEAR, "forest") else "ensemble"


def contributions(name: str, arrays: Arrays, inputs: Inputs, donors: np.ndarray) -> np.ndarray:
    """(samples, features): how far the probability falls when one feature is made uninformative.

    Trees take its value from the training abundances `donors`, and linear models its mean.
    """
    if name == "ensemble":
        return blended(lambda part: contributions(part, arrays, inputs, donors))
    if name == "forest":
        return forest_contributions(arrays, inputs.abundances, donors)
    margins = linear_margins(arrays, inputs.x, f"{name}_")[:, None]
    return expit(margins) - expit(margins - inputs.x * arrays[f"{name}_coef"])
