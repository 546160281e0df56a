"""The ROC curve and the area under it. Label 1 is the case, and higher scores mean case."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from oncokit.stats.bootstrap import GroupBootstrap
from oncokit.stats.estimate import TAIL

_BAND_CUTS = 128
_CURVE_POINTS = 500
_NUDGE = 1e-9


@dataclass(frozen=True, eq=False)
class Band:
    """A curve with pointwise 95% limits; all arrays are (points,)."""

    x: np.ndarray
    value: np.ndarray
    low: np.ndarray
    high: np.ndarray


def auc(labels: ArrayLike, scores: ArrayLike) -> np.ndarray:
    """The share of case-control pairs in which the case scores higher; a tie counts a half.

    labels, scores: (..., samples), broadcast together. NaN where a class is missing.

    >>> float(auc([0, 0, 1, 1], [0.1, 0.6, 0.6, 0.9]))
    0.875
    """
    cases = np.asarray(labels) == 1
    ranks = _midranks(np.asarray(scores))
    count = cases.sum(axis=-1)
    wins = (ranks * cases).sum(axis=-1) - count * (count + 1) / 2
    with np.errstate(invalid="ignore"):
        return wins / (count * (cases.shape[-1] - count))


def concordant_pairs(labels: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """For each sample, how many of its case-control pairs are in the right order.

    labels: (samples,); scores and result: (..., samples).
    """
    cases = labels == 1
    pairs = _midranks(scores)
    pairs[..., cases] -= _midranks(scores[..., cases])
    pairs[..., ~cases] = cases.sum() - (pairs[..., ~cases] - _midranks(scores[..., ~cases]))
    return pairs


def roc_curve(labels: ArrayLike, scores: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """False and true positive rates, from (0, 0) through one point per distinct score."""
    cases = np.asarray(labels) == 1
    distinct, position = np.unique(-np.asarray(scores), return_inverse=True)
    false, true = (
        np.bincount(position[among] + 1, minlength=len(distinct) + 1).cumsum() / among.sum()
        for among in (~cases, cases)
    )
    return false, true


def roc_band(
    labels: np.ndarray,
    scores: np.ndarray,
    parts: list[np.ndarray],
    bootstrap: GroupBootstrap,
    *,
    widen: float = 1.0,
) -> Band:
    """Sensitivity against false positive rate, averaged over repeats and over `parts`.

    scores: (repeats, samples); parts: sample masks that each hold both classes. Parts weigh as
    their case-control pairs do, so the area is the AUC within parts. `widen` scales the band.
    """
    controls = np.array([(labels[part] == 0).sum() for part in parts])
    pairs = controls * np.array([(labels[part] == 1).sum() for part in parts])
    steps = np.unique(np.concatenate([np.arange(count + 1) / count for count in controls]))
    if len(steps) > _CURVE_POINTS:
        steps = np.linspace(0, 1, _CURVE_POINTS + 1)
    # A point on each side of every step keeps the steps square.
    x = np.stack([steps - _NUDGE, steps + _NUDGE], axis=1).ravel()
    curve, limits = np.zeros(len(x)), np.zeros((2, bootstrap.draws, len(x)))
    for part, share in zip(parts, pairs / pairs.sum(), strict=True):
        truth, rows = labels[part], scores[:, part]
        curve += share * np.mean([np.interp(x, *roc_curve(truth, row)) for row in rows], axis=0)
        # The phantoms are shared out, so that many parts do not add many errors.
        limits += share * _resampled_curves(truth, rows, x, bootstrap.subset(part), 1 / len(parts))
    low = curve - widen * np.maximum(curve - np.quantile(limits[0], TAIL, axis=0), 0)
    high = curve + widen * np.maximum(np.quantile(limits[1], 1 - TAIL, axis=0) - curve, 0)
    low, high = np.minimum.accumulate(low[::-1])[::-1], np.maximum.accumulate(high)
    return Band(*(np.clip(values, 0, 1) for values in (x, curve, low, high)))


def _resampled_curves(
    labels: np.ndarray, scores: np.ndarray, x: np.ndarray, bootstrap: GroupBootstrap, share: float
) -> np.ndarray:
    """Curves with a phantom of each class ranked wrongly, then rightly: (2, draws, points)."""
    cuts = np.unique(scores)
    if len(cuts) > _BAND_CUTS:
        cuts = np.quantile(scores, np.linspace(0, 1, _BAND_CUTS), method="nearest")
    cuts = np.append(np.nextafter(cuts.astype(np.float64), -np.inf), np.inf)
    classes = labels[:, None] == np.arange(2)
    (groups, controls), (_, cases) = (bootstrap.passed(scores, cuts, mask) for mask in classes.T)
    false, true = groups.totals(controls[:, ::-1], cases[:, ::-1])
    phantom = share * bootstrap.phantom(classes)
    control, case = phantom[:, :1], phantom[::-1, 1:]  # reversed, to make the two independent
    controls, cases = false[:, -1:] + control, true[:, -1:] + case
    wrong = zip((false + control) / controls, true / cases, strict=True)
    right = zip(false / controls, (true + case) / cases, strict=True)
    return np.array([[np.interp(x, *curve, right=1) for curve in side] for side in (wrong, right)])


def _midranks(scores: np.ndarray) -> np.ndarray:
    """Ranks from 1 along the last axis; ties share their mean rank."""
    order = np.argsort(scores, axis=-1)
    ordered = np.take_along_axis(scores, order, axis=-1)
    position = np.arange(scores.shape[-1])
    starts = np.ones(scores.shape, dtype=bool)
    starts[..., 1:] = ordered[..., 1:] != ordered[..., :-1]
    first = np.maximum.accumulate(np.where(starts, position, 0), axis=-1)
    ends = np.where(np.roll(starts, -1, axis=-1), position, len(position))
    last = np.minimum.accumulate(ends[..., ::-1], axis=-1)[..., ::-1]
    ranks = np.empty(scores.shape)
    np.put_along_axis(ranks, order, (first + last) / 2 + 1, axis=-1)
    return ranks
