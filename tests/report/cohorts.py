"""Simulated studies and a quick classifier, for testing the checks without an assay."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from oncokit.compute.resources import Resources
from oncokit.compute.runner import open_runner
from oncokit.io.cohort import Cohort
from oncokit.io.table import Table
from oncokit.validate.loop import FoldResult, Plan, Procedure
from oncokit.validate.predictions import Predictions
from oncokit.validate.study import Protocol, Study, evaluate


@dataclass(frozen=True, eq=False)
class Centroids(Procedure):
    """Linear discriminant analysis for features of unit variance."""

    x: np.ndarray

    def plan(self, design, device):
        return Plan(folds=1000)

    def weights(self, rows, labels):
        means = np.array([self.x[rows][labels == k].mean(axis=0) for k in range(labels.max() + 1)])
        return means.T, -(means**2).sum(axis=1) / 2

    def fit(self, folds, site, tallies=None):
        models = (self.weights(fold.train, fold.labels) for fold in folds)
        return [
            FoldResult(special.softmax(self.x[fold.test] @ slopes + offsets, axis=1))
            for fold, (slopes, offsets) in zip(folds, models, strict=True)
        ]


def cohort_of(count, values=None, **columns):
    samples = tuple(f"s{index:05}" for index in range(count))
    text = {k: [None if v is None else str(v) for v in cells] for k, cells in columns.items()}
    annotations = pd.DataFrame(text, index=list(samples), dtype=pd.StringDtype("python"))
    if values is None:
        return Cohort(samples, (), annotations)
    features = tuple(f"f{index}" for index in range(values.shape[1]))
    return Cohort(samples, (Table("counts", samples, features, values),), annotations)


def evaluated(x, labels, cohort=None, cv=5, **options):
    classes = ("control", "cancer", "polyp")[: labels.max() + 1]
    study = Study.of(cohort or cohort_of(len(labels)), labels, classes, Protocol(cv, **options))
    with open_runner(Resources(device="cpu", threads=1), None) as runner:
        return evaluate(Centroids(x), study, runner)


def features_for(labels, seed=0, apart=2.0, count=10):
    """Normal features; each class lies `apart` from the one before, along the first."""
    x = np.random.default_rng(seed).normal(size=(len(labels), count))
    x[:, 0] += apart * labels
    return x


def scored(labels, scores, groups=None):
    """Two-class predictions. scores: (samples,) or (repeats, samples)."""
    scores, count = np.atleast_2d(scores), len(labels)
    return Predictions(
        cohort_of(count).samples, ("control", "cancer"), np.asarray(labels),
        np.arange(count) if groups is None else groups, np.stack([1 - scores, scores], axis=-1),
        np.zeros(scores.shape, dtype=int),
    )  # fmt: skip
