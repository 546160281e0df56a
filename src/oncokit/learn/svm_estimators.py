"""scikit-learn estimators for the miRNA pipeline. They compute where their input is.

make_pipeline(NeighbourImputer(), StandardScaler(), PanelSelector(60), SupportVectorClassifier())
"""

import warnings
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, OneToOneFeatureMixin, TransformerMixin
from sklearn.model_selection import check_cv

from oncokit.compute.arrays import Array, namespace, on_gpu, to_host
from oncokit.compute.devices import cores, free_memory
from oncokit.compute.threads import one_blas_thread
from oncokit.errors import ConvergenceWarning, DataError
from oncokit.learn.elimination import shrinking_panels
from oncokit.learn.engines import svm_engine
from oncokit.learn.estimator_inputs import MaskSelector, checked_classes, checked_matrix
from oncokit.learn.imputation import NEIGHBOURS, Donors
from oncokit.learn.svm import Grid, Split, fit_svm, kernel_margins, kernel_probabilities


def _several(y: Any, samples: int) -> tuple[np.ndarray, np.ndarray]:
    classes, labels = checked_classes(y, samples)
    if len(classes) < 2:
        raise DataError("y has 1 class, and two or more are needed")
    return classes, labels


def _options(x: Array, engine: str, threads: int | None) -> dict[str, Any]:
    device = "gpu" if on_gpu(x) else "cpu"
    memory = int(0.8 * free_memory(device))
    return {"engine": svm_engine(engine, device), "threads": threads or cores(), "memory": memory}


class SupportVectorClassifier(ClassifierMixin, BaseEstimator):
    """A one-against-one RBF SVM that tunes and calibrates itself on `cv` inner folds.

    `c` and `gamma` are one value or several; by default gamma is 0.25, 0.5 and 1 over the total
    variance of the features. `predict` is the likeliest class. With `cv=None` and one setting
    nothing is calibrated, and `predict` counts votes as libsvm does.
    """

    def __init__(
        self, c: float | Sequence[float] = Grid.c, gamma: float | Sequence[float] | None = None,
        cv: Any = 3, engine: str = "auto", threads: int | None = None,
    ) -> None:  # fmt: skip
        self.c, self.gamma, self.cv, self.engine, self.threads = c, gamma, cv, engine, threads

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Inner folds are stratified, and keep `groups` whole."""
        x = checked_matrix(self, X, reset=True)
        self.classes_, labels = _several(y, len(x))
        given: Any = (self.c,) if self.gamma is None else (self.c, self.gamma, False)
        splits = self._splits(labels, None if groups is None else to_host(groups))
        with one_blas_thread():
            svm = fit_svm(
                x, labels, splits, grid=Grid(*given), **_options(x, self.engine, self.threads)
            )
        if svm.unconverged:
            message = f"{svm.unconverged} two-class fits did not converge; try a smaller c"
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        self.arrays_, self.support_ = svm.arrays(), svm.support
        self.c_, self.gamma_ = svm.c, svm.gamma
        self.losses_, self.accuracies_ = svm.losses, svm.accuracies
        return self

    def _splits(self, labels: np.ndarray, groups: np.ndarray | None) -> list[Split]:
        if self.cv is None:
            return []
        if not isinstance(self.cv, int | np.integer):
            return [Split(*rows) for rows in check_cv(self.cv).split(labels, labels, groups)]
        if self.cv < 2:
            raise DataError(f"cv must be 2 or more, or None, not {self.cv}")
        units = np.arange(len(labels)) if groups is None else groups
        _, first, codes = np.unique(units, return_index=True, return_inverse=True)
        # Groups are dealt out in turn, class by class.
        folds = (np.argsort(np.argsort(labels[first], kind="stable")) % self.cv)[codes]
        if len(first) < 2:
            raise DataError("Inner folds need two groups or more")
        held = (folds == fold for fold in np.unique(folds))
        return [Split(np.flatnonzero(~test), np.flatnonzero(test)) for test in held]

    def pairwise_margins(self, X: Any) -> Array:
        """(samples, classes, classes): the decision value of the first class against the second."""
        x = checked_matrix(self, X, reset=False)
        return kernel_margins(self.arrays_, x)

    def predict_proba(self, X: Any) -> Array:
        x = checked_matrix(self, X, reset=False)
        return kernel_probabilities(self.arrays_, x)

    def predict(self, X: Any) -> np.ndarray:
        """Labels, on the host: they may be text."""
        voting = self.cv is None
        scores = (self.pairwise_margins(X) > 0).sum(axis=2) if voting else self.predict_proba(X)
        return self.classes_[to_host(scores.argmax(axis=1))]


class NeighbourImputer(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """scikit-learn's `KNNImputer` with uniform weights. A feature with no value becomes zero."""

    def __init__(self, neighbours: int = NEIGHBOURS, threads: int | None = None) -> None:
        self.neighbours, self.threads = neighbours, threads

    def fit(self, X: Any, y: Any = None) -> Self:
        if self.neighbours < 1:
            raise DataError(f"neighbours must be 1 or more, not {self.neighbours}")
        x = checked_matrix(self, X, reset=True, ensure_all_finite="allow-nan")
        self.donors_ = to_host(x).copy()
        return self

    def transform(self, X: Any) -> Array:
        x = checked_matrix(self, X, reset=False, ensure_all_finite="allow-nan")
        donors = Donors(namespace(x).asarray(self.donors_), precise=True)
        with one_blas_thread():
            return donors.fill(x, self.neighbours, self.threads or cores())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


class PanelSelector(MaskSelector):
    """CFS, then recursive elimination to `size` features; with None, CFS alone. Scale X first."""

    def __init__(
        self, size: int | None = 60, engine: str = "auto", threads: int | None = None
    ) -> None:
        self.size, self.engine, self.threads = size, engine, threads

    def fit(self, X: Any, y: Any) -> Self:
        if self.size is not None and self.size < 1:
            raise DataError(f"size must be 1 or more, or None, not {self.size}")
        x = checked_matrix(self, X, reset=True)
        (_, labels), sizes = _several(y, len(x)), [self.size] if self.size else []
        options = _options(x, self.engine, self.threads)
        with one_blas_thread():
            panels = shrinking_panels(x, labels, sizes, self.size or 1, **options)
        self.support_ = np.isin(np.arange(x.shape[1]), panels[-1])
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags
