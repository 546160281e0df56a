"""scikit-learn estimators over the batched functions. They compute where their input is.

The signature's fit step, as a pipeline:

    make_pipeline(CenteredLogRatio(), VarianceFilter(), BootstrapSelector(), LogisticClassifier())
"""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import ClassifierTags, check_random_state

from oncokit.compute.arrays import Array, namespace, to_host
from oncokit.errors import DataError
from oncokit.learn.bootstrap import Resampler, excludes_zero, tally_signs
from oncokit.learn.composition import Compositions, ZeroReplacement, transform
from oncokit.learn.estimator_inputs import MaskSelector, checked_classes, checked_matrix
from oncokit.learn.filters import variable_enough
from oncokit.learn.logistic import BatchedLogistic, fit_logistic, warn_unconverged
from oncokit.learn.predictors import two_classes


def _binary(y: Any, samples: int) -> tuple[np.ndarray, np.ndarray]:
    classes, codes = checked_classes(y, samples)
    if len(classes) != 2:
        found = f"{len(classes)} class{'es' * (len(classes) > 1)}"
        raise DataError(f"Only binary classification is supported. y has {found}.")
    return classes, codes


class CenteredLogRatio(TransformerMixin, BaseEstimator):
    """Multiplicative zero replacement and the CLR, over the features that training detected."""

    def fit(self, X: Any, y: Any = None) -> Self:
        x = self._counts(X, reset=True)
        xp = namespace(x)
        replacement = Compositions([x], xp).learn(xp.ones((1, x.shape[0])))
        self.detected_, self.delta_ = to_host(replacement.seen[0]), float(replacement.delta[0, 0])
        return self

    def _counts(self, X: Any, *, reset: bool) -> Array:
        x = checked_matrix(self, X, reset=reset, accept_sparse="csr")
        if x.min() < 0:
            raise DataError("Negative values in data passed to CenteredLogRatio")
        return x

    def transform(self, X: Any) -> Array:
        x = self._counts(X, reset=False)
        xp = namespace(x)
        replacement = ZeroReplacement(
            xp.asarray(self.detected_[None]), xp.full((1, 1), self.delta_)
        )
        return transform([x], replacement, xp.asarray(np.flatnonzero(self.detected_)))

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        return OneToOneFeatureMixin.get_feature_names_out(self, input_features)[self.detected_]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = tags.input_tags.sparse = True
        return tags


class VarianceFilter(MaskSelector):
    """Drops the features whose variance is under a percentile of all variances."""

    def __init__(self, percentile: float = 25) -> None:
        self.percentile = percentile

    def fit(self, X: Any, y: Any = None) -> Self:
        if not 0 <= self.percentile <= 100:
            raise DataError(f"percentile must be from 0 to 100, not {self.percentile}")
        variance = checked_matrix(self, X, reset=True).var(axis=0)[None]
        self.support_ = to_host(variable_enough(variance, variance >= 0, self.percentile)[0])
        return self


class BootstrapSelector(MaskSelector):
    """Keeps the features whose logistic coefficient has a 95% bootstrap interval off zero."""

    def __init__(self, c: float = 1.0, bootstraps: int = 1000, random_state: Any = 0) -> None:
        self.c = c
        self.bootstraps = bootstraps
        self.random_state = random_state

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Draws are stratified by class, and take whole `groups`."""
        if not (self.c > 0 and self.bootstraps > 1):
            raise DataError("c must be positive, and bootstraps 2 or more")
        x = checked_matrix(self, X, reset=True)
        xp, (_, labels) = namespace(x), _binary(y, len(x))
        codes = (
            np.arange(len(x))
            if groups is None
            else np.unique(to_host(groups), return_inverse=True)[1]
        )
        seeds = check_random_state(self.random_state).randint(1 << 63, size=1, dtype=np.uint64)
        resampler = Resampler.plan(
            xp.asarray(self.c * (2.0 * labels[None] - 1)), codes[None], seeds
        )
        solver = BatchedLogistic(xp.ascontiguousarray((x - x.mean(axis=0)).T)[None])
        counts, missed = tally_signs(
            solver, resampler, range(self.bootstraps), of=self.bootstraps, at_once=1000
        )
        warn_unconverged(int(missed[0]), self.bootstraps)
        self.support_ = to_host(excludes_zero(counts[0], self.bootstraps))
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.classifier_tags = ClassifierTags(multi_class=False)
        return tags


class LogisticClassifier(ClassifierMixin, BaseEstimator):
    """Two-class L2 logistic regression; `c` is scikit-learn's C."""

    def __init__(self, c: float = 1.0) -> None:
        self.c = c

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        x = checked_matrix(self, X, reset=True)
        self.classes_, labels = _binary(y, len(x))
        weights = None if sample_weight is None else to_host(sample_weight)
        if weights is not None and (weights.ndim != 1 or not weights.any()):
            raise DataError("sample_weight needs one value per sample, and a non-zero weight")
        fit = fit_logistic(x, labels, weights, c=self.c, precise=True)
        self.coef_, self.intercept_ = to_host(fit.coef).T, to_host(fit.intercept)
        return self

    def decision_function(self, X: Any) -> Array:
        x = checked_matrix(self, X, reset=False)
        return x @ namespace(x).asarray(self.coef_[0]) + float(self.intercept_[0])

    def predict_proba(self, X: Any) -> Array:
        return two_classes(self.decision_function(X))

    def predict(self, X: Any) -> np.ndarray:
        """Labels, on the host: they may be text."""
        is_case = to_host(self.decision_function(X) > 0)
        return self.classes_[is_case.astype(int)]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags
