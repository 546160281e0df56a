"""Whether scores can be read as probabilities, and what a call is worth at a given prevalence."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit, ndtri

from oncokit.errors import UsageError
from oncokit.stats.estimate import TAIL, Estimate
from oncokit.stats.intervals import proportions
from oncokit.stats.roc import Band
from oncokit.validate.performance import bootstrap_for
from oncokit.validate.predictions import Predictions

_PER_BIN, _MOST_BINS = 20, 10
_EDGES = (0.3, 0.5, 0.7, 0.85, 0.95)
_SURE = 1e-6  # scores are kept this far from 0 and 1 on the logit scale


def check_prevalence(prevalence: float | None) -> None:
    if prevalence is not None and not 0 < prevalence < 1:
        raise UsageError(
            f"--prevalence takes a share between 0 and 1, such as 0.005 for 0.5%, not {prevalence}."
        )


def usefulness(
    predictions: Predictions, metrics: Mapping[str, Estimate], prevalence: float | None, seed: int
) -> dict[str, Estimate]:
    """`brier` and, at a stated prevalence, `ppv` and `npv`: those that the classes allow."""
    if len(np.unique(predictions.labels)) < 2:
        return {}
    found = {"brier": brier(predictions, seed)}
    if prevalence is not None and predictions.binary:
        found |= predictive_values(metrics["sensitivity"], metrics["specificity"], prevalence)
    return found


def brier(predictions: Predictions, seed: int) -> Estimate:
    """The mean squared error of the case's probability; with many classes, the sum over them."""
    truth = np.eye(len(predictions.classes))[predictions.labels]
    errors = ((predictions.probabilities - truth) ** 2).sum(axis=2).mean(axis=0)[:, None]
    errors /= 1 + predictions.binary
    total, weight = bootstrap_for(predictions, seed).totals(errors, np.ones_like(errors))
    return Estimate.within(errors.mean(), *np.quantile(total / weight, [TAIL, 1 - TAIL]))


def uninformed_brier(predictions: Predictions) -> float:
    """The Brier score of giving every sample the cohort's own class shares."""
    shares = np.bincount(predictions.labels) / len(predictions.labels)
    return float(1 - (shares**2).sum()) / (1 + predictions.binary)


def reliability(predictions: Predictions, seed: int) -> Band:
    """The share of cases (or with many classes, of right calls) against the mean score.

    Two classes get bins of equal size. With more, most scores lie near 1, so the edges are fixed.
    """
    scores = predictions.scores
    outcome = np.broadcast_to(
        predictions.labels if predictions.binary else predictions.predicted == predictions.labels,
        scores.shape,
    )
    count = int(np.clip(scores.shape[1] // _PER_BIN, 3, _MOST_BINS))
    edges = np.quantile(scores, np.arange(1, count) / count) if predictions.binary else _EDGES
    bins = np.searchsorted(edges, scores)
    inside = bins[..., None] == np.unique(bins)  # (repeats, samples, bins)
    among, hits = inside.mean(axis=0), (inside * outcome[..., None]).mean(axis=0)
    means = (inside * scores[..., None]).sum(axis=(0, 1)) / inside.sum(axis=(0, 1))
    shares = np.divide(hits, among, out=np.zeros_like(hits), where=among > 0)
    return Band(means, *proportions(shares, among, bootstrap_for(predictions, seed)))


def slope(predictions: Predictions) -> Estimate | None:
    """The label's logistic slope on the scores' log odds, with a group-robust Wald interval.

    1 is ideal, and less means overconfidence. None where the classes' scores do not overlap.
    """
    odds = logit(np.clip(predictions.scores, _SURE, 1 - _SURE))
    cases, controls = odds[:, predictions.labels == 1], odds[:, predictions.labels == 0]
    if cases.min() >= controls.max() or cases.max() <= controls.min():
        return None
    x = np.stack([np.ones(odds.size), (odds.ravel() - odds.mean()) / odds.std()], axis=1)
    y, coefficients = np.tile(predictions.labels, predictions.repeats), np.zeros(2)
    for _ in range(50):
        fitted = expit(x @ coefficients)
        inverse = np.linalg.pinv((x.T * fitted * (1 - fitted)) @ x)
        step = inverse @ (x.T @ (y - fitted))
        coefficients += step
        if np.abs(step).max() < 1e-8:
            influence = (x @ inverse[1]) * (y - fitted)
            groups = np.tile(predictions.groups, predictions.repeats)
            half = ndtri(1 - TAIL) * np.linalg.norm(np.bincount(groups, influence))
            return Estimate.within(*(coefficients[1] + np.array([0, -half, half])) / odds.std())
    return None


@dataclass(frozen=True, eq=False)
class DecisionCurve:
    """Net benefit, in true positives per person, at each risk that would justify acting."""

    prevalence: float
    risks: np.ndarray
    model: np.ndarray
    everyone: np.ndarray


def decision_curve(
    predictions: Predictions, prevalence: float | None = None, trained_at: float | None = None
) -> DecisionCurve:
    """Vickers and Elkin's curve, at the cohort's own share of cases unless `prevalence` is given.

    With a prevalence, scores are first moved to it from `trained_at`, the share of cases in
    training, by Bayes' rule.
    """
    cases = predictions.labels == 1
    own = float(cases.mean())
    shift = 0.0 if prevalence is None else logit(prevalence) - logit(trained_at or own)
    prevalence = prevalence or own
    risks = np.linspace(0, min(expit(logit(prevalence) + math.log(9)), 0.95), 101)[1:]
    cuts = expit(logit(risks) - shift)
    true, false = (
        1 - np.searchsorted(np.sort(scores, axis=None), cuts, side="right") / scores.size
        for scores in (predictions.scores[:, cases], predictions.scores[:, ~cases])
    )
    harm = (1 - prevalence) * risks / (1 - risks)
    return DecisionCurve(prevalence, risks, prevalence * true - harm * false, prevalence - harm)


def predictive_values(
    sensitivity: Estimate, specificity: Estimate, prevalence: float
) -> dict[str, Estimate]:
    """`ppv` and `npv` by Bayes' rule. A call that was never made has none."""
    found, cleared = (np.array([e.value, e.low, e.high]) for e in (sensitivity, specificity))
    missed, alarmed = (1 - rate[[0, 2, 1]] for rate in (found, cleared))
    parts = {
        "ppv": (prevalence * found, (1 - prevalence) * alarmed),
        "npv": ((1 - prevalence) * cleared, prevalence * missed),
    }
    return {
        name: Estimate.within(
            right[0] / (right[0] + wrong[0]), _least(right, wrong), 1 - _least(wrong, right)
        )
        for name, (right, wrong) in parts.items()
        if right[0] + wrong[0] > 0
    }


def _least(a: np.ndarray, b: np.ndarray) -> float:
    """The lower limit of a / (a + b), from each (value, low, high), by Donner and Zou's MOVER."""
    top, bottom, product = a[1] * (2 * a[0] - a[1]), b[2] * (2 * b[0] - b[2]), a[0] * b[0]
    return top / (top + product + math.sqrt(max(product**2 - top * bottom, 0))) if top > 0 else 0.0
