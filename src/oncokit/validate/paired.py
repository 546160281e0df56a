"""Several models on the same folds, and intervals on the differences between them."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from oncokit.compute.runner import Runner
from oncokit.stats.bootstrap import GroupBootstrap
from oncokit.stats.estimate import TAIL, Estimate, as_cells
from oncokit.validate.loop import Job, Procedure, cross_validate
from oncokit.validate.performance import measure, pair_counts
from oncokit.validate.predictions import Predictions
from oncokit.validate.study import Study

# Resampling held-out scores treats the fitted models as fixed. In simulation, intervals of
# differences then cover the truth 86% of the time, and 96% once widened.
_REFIT_WIDENING = 1.4


def on_same_folds(
    procedures: Mapping[str, Procedure], study: Study, runner: Runner
) -> dict[str, Predictions]:
    """Each procedure's held-out predictions, on the folds that `evaluate` uses for `study`."""
    return {
        name: study.predictions(cross_validate(Job(procedure, study.design), runner).probabilities)
        for name, procedure in procedures.items()
    }


def headline_metric(predictions: Predictions) -> str:
    if not predictions.binary:
        return "balanced_accuracy"
    return "auc" if predictions.studies is None else "mean_auc"


def _terms(predictions: Predictions, metric: str) -> tuple[np.ndarray, np.ndarray]:
    """Hits and trials, (samples, parts). The metric is the mean over parts of hits per trial."""
    labels = predictions.labels
    if metric in ("accuracy", "balanced_accuracy"):
        parts = labels if metric == "balanced_accuracy" else np.zeros_like(labels)
        trials = 1.0 * (parts[:, None] == np.unique(parts))
        return trials * (predictions.predicted == labels).mean(axis=0)[:, None], trials
    hits, trials = pair_counts(predictions)
    if metric == "mean_auc":
        return hits, trials
    return hits.sum(axis=1, keepdims=True), trials.sum(axis=1, keepdims=True)


def paired_difference(
    model: Predictions, reference: Predictions, *, seed: int, metric: str | None = None
) -> Estimate:
    """`model` minus `reference` in `auc`, `mean_auc`, `accuracy` or `balanced_accuracy`.

    Each draw weighs a group alike under both models, so what they share cancels.
    """
    if model.samples != reference.samples:
        raise ValueError("paired predictions must be of the same samples")
    metric = metric or headline_metric(reference)
    hits, trials = _terms(model, metric)
    gain = hits - _terms(reference, metric)[0]
    value = (gain.sum(axis=0) / trials.sum(axis=0)).mean()
    drawn_gain, drawn_trials = GroupBootstrap(model.groups, seed).totals(gain, trials)
    # A pair is weighed by the sum of its two weights, which moves an AUC half as far.
    error = (drawn_gain / drawn_trials).mean(axis=1).std() * (2 if "auc" in metric else 1)
    freedom = max(len(np.unique(model.groups)) - 1, 1)
    reach = stdtrit(freedom, 1 - TAIL) * error * (_REFIT_WIDENING if model.refitted else 1)
    return Estimate.within(value, max(value - reach, -1), min(value + reach, 1))


def compare_models(
    models: Mapping[str, Predictions], reference: str, *, seed: int, metric: str | None = None
) -> pd.DataFrame:
    """A row per model: its metric, and its paired difference from `reference`, with intervals."""
    metric = metric or headline_metric(models[reference])
    rows = []
    for name, predictions in models.items():
        own = measure(predictions, seed=seed)[metric]
        gap = paired_difference(predictions, models[reference], seed=seed, metric=metric)
        rows.append((name, metric, *as_cells(own), reference, *as_cells(gap)))
    columns = ["model", "metric", "value", "low", "high", "reference", "difference"]
    return pd.DataFrame(rows, columns=[*columns, "difference_low", "difference_high"])
