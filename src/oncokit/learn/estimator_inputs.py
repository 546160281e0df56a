"""How the scikit-learn estimators take X and y, on the host or on a GPU."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from oncokit.compute.arrays import Array, namespace, on_gpu, to_host, unframed
from oncokit.errors import DataError


def checked_matrix(estimator: Any, x: Any, *, reset: bool, **checks: Any) -> Array:
    """x as float64. CuPy arrays and cuDF frames stay on their device."""
    if not reset:
        check_is_fitted(estimator)
    if not on_gpu(values := unframed(x)):
        return validate_data(estimator, x, reset=reset, dtype=np.float64, **checks)
    xp, gaps = namespace(values), checks.get("ensure_all_finite") == "allow-nan"
    if values.ndim != 2 or (xp.isinf(values) if gaps else ~xp.isfinite(values)).any():
        raise DataError("X must have samples in rows, features in columns and finite values")
    # scikit-learn keeps the names and the width; an empty host frame shows it both.
    outline = pd.DataFrame(columns=list(getattr(x, "columns", range(values.shape[1]))))
    validate_data(estimator, outline, reset=reset, skip_check_array=True)
    return values.astype(np.float64, copy=False)


def checked_classes(y: Any, samples: int) -> tuple[np.ndarray, np.ndarray]:
    """The classes, and each sample's index among them, on the host."""
    if y is None:
        raise DataError("This estimator requires y to be passed, but the target y is None")
    y = column_or_1d(to_host(y), warn=True)
    check_classification_targets(y)
    if len(y) != samples:
        raise DataError(f"X has {samples} samples and y has {len(y)}")
    return np.unique(y, return_inverse=True)


class MaskSelector(SelectorMixin, BaseEstimator):
    """Keeps the columns in `support_`, on the device that X came from."""

    support_: np.ndarray

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self)
        return self.support_

    def transform(self, X: Any) -> Array:
        x = checked_matrix(self, X, reset=False)
        return x[:, namespace(x).asarray(np.flatnonzero(self.support_))]
