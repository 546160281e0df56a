"""From held-out predictions to metrics with 95% intervals.

Metrics are computed in each repeat and then averaged. Intervals resample whole groups, each with
all its repeats, so neither repeats nor replicate samples pass for new evidence.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from oncokit.stats.agreement import confusion, kappa, kappa_from_margins
from oncokit.stats.bootstrap import DRAWS, GroupBootstrap
from oncokit.stats.estimate import TAIL, Estimate
from oncokit.stats.intervals import auc_interval, proportions
from oncokit.stats.roc import Band, concordant_pairs, roc_band
from oncokit.validate.predictions import Predictions

# Resampling held-out scores treats the fitted models as fixed. In cross-validation they depend on
# the same samples, and in simulation the AUC's error is 1.3 to 1.8 times the resampled one.
REFIT_WIDENING = 1.6

_BAND_DRAWS = 600


@dataclass(frozen=True)
class Breakdown:
    """Performance on part of a cohort. A figure that the part cannot give is None."""

    cases: int
    controls: int
    sensitivity: Estimate | None
    specificity: Estimate | None
    auc: Estimate | None = None


def measure(predictions: Predictions, *, seed: int) -> dict[str, Estimate]:
    """Every metric that the predictions allow.

    Two classes give `auc`, `sensitivity`, `specificity`, `accuracy`, `balanced_accuracy` and
    `kappa`; more give the last three. When studies were held out, `auc` counts only pairs within a
    study, and `mean_auc` weighs the studies equally.
    """
    bootstrap = bootstrap_for(predictions, seed)
    correct = _correct(predictions)
    metrics: dict[str, Estimate | None] = {}
    if predictions.binary:
        metrics |= _areas(predictions, bootstrap)
        classes = predictions.labels[:, None] == np.array([1, 0])
        metrics["sensitivity"], metrics["specificity"] = _rates(correct, classes, bootstrap)
    (metrics["accuracy"],) = _rates(correct, np.ones(correct.shape, dtype=bool), bootstrap)
    if len(np.unique(predictions.labels)) > 1:
        metrics |= _agreement(predictions, bootstrap)
    return {name: estimate for name, estimate in metrics.items() if estimate is not None}


def per_class(predictions: Predictions, *, seed: int) -> dict[str, Breakdown]:
    """Sensitivity and specificity of each class against all the others."""
    bootstrap = bootstrap_for(predictions, seed)
    members = predictions.labels[:, None] == np.arange(len(predictions.classes))
    called = _called(predictions)
    sensitivity = _rates(called, members, bootstrap)
    specificity = _rates(1 - called, ~members, bootstrap)
    counts = members.sum(axis=0).tolist()
    return {
        name: Breakdown(counts[i], len(members) - counts[i], sensitivity[i], specificity[i])
        for i, name in enumerate(predictions.classes)
    }


def per_level(
    predictions: Predictions, levels: pd.Categorical, *, seed: int, borrow_controls: bool = True
) -> dict[str, Breakdown]:
    """Two-class performance within each level that has samples.

    With `borrow_controls`, the AUC of a level that holds only cases is against all controls.
    """
    bootstrap = bootstrap_for(predictions, seed)
    correct, cases = _correct(predictions), predictions.labels == 1
    rows = {}
    for code in np.unique(levels.codes[levels.codes >= 0]):
        inside = levels.codes == code
        classes = np.stack([inside & cases, inside & ~cases], axis=1)
        sensitivity, specificity = _rates(correct, classes, bootstrap)
        compared = inside | ~cases if borrow_controls and specificity is None else inside
        area = _areas(predictions.subset(compared), bootstrap.subset(compared)).get("auc")
        case_count, control_count = classes.sum(axis=0).tolist()
        name = str(levels.categories[code])
        rows[name] = Breakdown(case_count, control_count, sensitivity, specificity, area)
    return rows


def per_study(predictions: Predictions, *, seed: int) -> dict[str, Breakdown]:
    """Two-class performance in each held-out study; empty if studies were not held out."""
    if predictions.studies is None:
        return {}
    studies = pd.Categorical(predictions.studies)
    return per_level(predictions, studies, seed=seed, borrow_controls=False)


def threshold_curves(predictions: Predictions, *, seed: int) -> dict[str, Band]:
    """`sensitivity` and `specificity` against the threshold, each where its class has samples."""
    bootstrap = bootstrap_for(predictions, seed)
    x = np.union1d(np.arange(201) / 200, [predictions.threshold])
    curves = {}
    for name, label in (("sensitivity", 1), ("specificity", 0)):
        if (among := predictions.labels == label).any():
            groups, above = bootstrap.passed(predictions.scores, x, among)
            sizes = bootstrap.by_group(among[:, None])
            share = above / np.maximum(sizes, 1)
            curves[name] = Band(x, *proportions(share if label else 1 - share, sizes, groups))
    return curves


def roc(predictions: Predictions, *, seed: int) -> Band | None:
    """The ROC curve whose area is `auc`; None where no case can be compared with a control."""
    parts = _comparable(predictions)
    if not parts:
        return None
    bootstrap = bootstrap_for(predictions, seed, _BAND_DRAWS)
    labels, scores = predictions.labels, predictions.scores
    return roc_band(labels, scores, parts, bootstrap, widen=_widening(predictions))


def bootstrap_for(predictions: Predictions, seed: int, draws: int = DRAWS) -> GroupBootstrap:
    # Groups are numbered by their first sample id, so that row order cannot change a draw.
    order = np.argsort(np.array(predictions.samples))
    groups = np.empty(len(order), dtype=np.int64)
    groups[order] = pd.factorize(predictions.groups[order])[0]
    return GroupBootstrap(groups, seed, draws)


def _widening(predictions: Predictions) -> float:
    return REFIT_WIDENING if predictions.refitted else 1.0


def _correct(predictions: Predictions) -> np.ndarray:
    """(samples, 1): the share of repeats in which each sample was called rightly."""
    return (predictions.predicted == predictions.labels).mean(axis=0)[:, None]


def _called(predictions: Predictions) -> np.ndarray:
    """(samples, classes): the share of repeats in which each sample was called each class."""
    classes = np.arange(len(predictions.classes))
    return (predictions.predicted[..., None] == classes).mean(axis=0)


def _rates(hits: np.ndarray, among: np.ndarray, bootstrap: GroupBootstrap) -> list[Estimate | None]:
    columns = proportions(hits, among, bootstrap).T
    return [None if np.isnan(column[0]) else Estimate.within(*column) for column in columns]


def _comparable(predictions: Predictions) -> list[np.ndarray]:
    """Masks of the studies, or of the whole cohort, that hold both cases and controls."""
    # Pairs across studies are scored by different models, whose baselines shift against the
    # held-out study's prevalence. Counting them would bias the AUC.
    studies = predictions.studies
    if studies is None:
        studies = np.zeros(len(predictions.samples))
    parts = (studies == study for study in np.unique(studies))
    return [part for part in parts if len(np.unique(predictions.labels[part])) == 2]


def pair_counts(predictions: Predictions) -> tuple[np.ndarray, np.ndarray]:
    """Each sample's case-control pairs in the right order, and in all: (samples, studies) each."""
    parts, labels = _comparable(predictions), predictions.labels
    right, pairs = np.zeros((2, len(labels), len(parts)))
    for column, part in enumerate(parts):
        truth = labels[part]
        right[part, column] = concordant_pairs(truth, predictions.scores[:, part]).mean(axis=0)
        pairs[part, column] = np.where(truth == 1, (truth == 0).sum(), (truth == 1).sum())
    return right, pairs


def _areas(predictions: Predictions, bootstrap: GroupBootstrap) -> dict[str, Estimate]:
    (right, pairs), labels = pair_counts(predictions), predictions.labels
    if not pairs.size:
        return {}
    drawn_right, drawn_pairs = bootstrap.totals(right, pairs)
    areas = {"auc": (right.sum() / pairs.sum(), drawn_right.sum(axis=1) / drawn_pairs.sum(axis=1))}
    if predictions.studies is not None:
        mean = (right.sum(axis=0) / pairs.sum(axis=0)).mean()
        areas["mean_auc"] = (mean, (drawn_right / drawn_pairs).mean(axis=1))
    used = pairs.any(axis=1)
    # A draw weighs a pair by the sum of its two weights, not their product, which spares a sort
    # per draw. To first order that moves the AUC half as far, hence 4 times the variance.
    return {
        name: auc_interval(
            value,
            4 * draws.var(),
            labels[used],
            bootstrap.groups[used],
            widen=_widening(predictions),
        )
        for name, (value, draws) in areas.items()
    }


def _agreement(predictions: Predictions, bootstrap: GroupBootstrap) -> dict[str, Estimate]:
    count = len(predictions.classes)
    members = predictions.labels[:, None] == np.arange(count)
    hits, sizes = members * _correct(predictions), members.sum(axis=0)
    present = np.flatnonzero(sizes)
    true, right, called = bootstrap.totals(members, hits, _called(predictions))
    # The phantom group is like those of the rarest class, where an unseen error costs the most.
    rarest, commonest = present[np.argsort(sizes[present], kind="stable")[[0, -1]]]
    phantom = bootstrap.phantom(members, like=rarest)
    mistaken = np.eye(count)[np.where(np.arange(count) == commonest, rarest, commonest)]
    true = true + phantom
    worst, best = (right, called + phantom @ mistaken), (right + phantom, called + phantom)
    balanced, agreement = [], []
    for (found, calls), tail in ((worst, TAIL), (best, 1 - TAIL)):
        balanced.append(np.quantile((found[:, present] / true[:, present]).mean(axis=1), tail))
        agreement.append(np.quantile(kappa_from_margins(found.sum(axis=1), true, calls), tail))
    counts = confusion(predictions.labels, predictions.predicted, count)
    recall = hits.sum(axis=0)[present] / sizes[present]
    return {
        "balanced_accuracy": Estimate.within(recall.mean(), *np.minimum(balanced, 1)),
        "kappa": Estimate.within(kappa(counts).mean(), *np.minimum(agreement, 1)),
    }
