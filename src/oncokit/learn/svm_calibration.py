"""From one-against-one margins to class probabilities.

With f[a, b] the margin of class a against b, a slope s and an offset o for each class,

    1 / p[a] = sum over b of exp(-s f[a, b] + o[b] - o[a]).

This is the coupling of Price and others, and Platt's sigmoid where there are two classes. The
likelihood of a held-out sample needs only its own class's margins, which the solver gives anyway.
"""

from dataclasses import dataclass

import numpy as np

from oncokit.compute.arrays import Array, namespace, to_host

# Gaussian priors keep the fit finite where classes separate, or are rare.
_SLOPE_PRECISION, _OFFSET_PRECISION = 0.02, 0.25
_LEAST_SLOPE = 1e-3  # a ranking is never flipped, even where held-out margins point the wrong way
_LONGEST_STEP = 2.0


@dataclass(frozen=True, eq=False)
class Calibration:
    """For each setting: a slope, offsets (settings, classes), and the mean held-out log loss."""

    slope: np.ndarray
    offsets: np.ndarray
    loss: np.ndarray


def couple(margins: Array, slope: float, offsets: Array, present: Array) -> Array:
    """Probabilities (samples, classes) from margins (samples, classes, classes)."""
    xp = namespace(margins)
    against = xp.exp(xp.minimum(offsets - offsets[:, None] - slope * margins, 300))
    odds = present / xp.maximum((against * present).sum(axis=2), 1)
    return odds / odds.sum(axis=1, keepdims=True)


def _expand(margins: Array, present: np.ndarray, point: np.ndarray) -> tuple[np.ndarray, ...]:
    """The sum of log normalisers at `point` (settings, 1 + classes), its gradient and Hessian."""
    xp = namespace(margins)
    slope = xp.asarray(point[:, :1, None].astype(np.float32))
    offsets = xp.asarray(np.where(present, point[:, 1:], -60)[..., None].astype(np.float32))
    shares = margins * -slope
    shares += offsets
    xp.exp(xp.clip(shares, -30, 80, out=shares), out=shares)
    totals = shares.sum(axis=1, keepdims=True)
    shares /= totals
    weighted = shares * margins
    mean = weighted.sum(axis=1, keepdims=True)
    mass = to_host(shares.sum(axis=2)).astype(float)
    moment = to_host(weighted.sum(axis=2)).astype(float)
    hessian = np.zeros((*point.shape, point.shape[1]))
    square = xp.einsum("skn,skn->s", weighted, margins) - (mean * mean).sum(axis=(1, 2))
    hessian[:, 0, 0] = np.maximum(to_host(square), 0)
    hessian[:, 0, 1:] = hessian[:, 1:, 0] = to_host(shares @ mean.swapaxes(1, 2))[..., 0] - moment
    hessian[:, 1:, 1:] = mass[..., None] * np.eye(len(present))
    hessian[:, 1:, 1:] -= to_host(shares @ shares.swapaxes(1, 2))
    gradient = np.concatenate([-moment.sum(axis=1, keepdims=True), mass], axis=1)
    return to_host(xp.log(totals).sum(axis=(1, 2), dtype=np.float64)), gradient, hessian


def calibrate(margins: Array, labels: np.ndarray, present: np.ndarray) -> Calibration:
    """Maximum likelihood, by Newton's method on all settings at once.

    margins: (settings, opposing class, samples), held out, and zero at each sample's own class.
    """
    counts = np.tile(np.bincount(labels + 1, minlength=1 + len(present)), (len(margins), 1)) * 1.0
    # Two phantom errors at the mean margin, as Platt's targets add: no sample is a certainty.
    summed = to_host(margins.sum(axis=2, dtype=np.float64)) @ present
    counts[:, 0] = -2 * np.maximum(summed, 0) / (len(labels) * max(present.sum() - 1, 1))
    precision = np.array([_SLOPE_PRECISION] + [_OFFSET_PRECISION] * len(present))
    point = np.zeros_like(counts)
    point[:, 0] = 4
    step, best = np.zeros_like(point), np.full(len(margins), np.inf)
    for _ in range(50):
        trial = point - step
        loss, gradient, hessian = _expand(margins, present, trial)
        loss += (precision * trial**2 / 2 - counts * trial).sum(axis=1)
        gradient += precision * trial - counts
        hessian += np.diag(precision)
        pinned = (trial[:, 0] <= 1.001 * _LEAST_SLOPE) & (gradient[:, 0] > 0)
        hessian[pinned, 0, 1:] = hessian[pinned, 1:, 0] = gradient[pinned, 0] = 0
        newton = np.linalg.solve(hessian, gradient[..., None])[..., 0]
        newton /= np.maximum(np.abs(newton).max(axis=1, keepdims=True) / _LONGEST_STEP, 1)
        newton /= np.maximum(newton[:, :1] / np.maximum(trial[:, :1] - _LEAST_SLOPE, 1e-9), 1)
        better = loss <= best + 1e-6 * len(labels)  # float32 rounding
        point[better], best[better] = trial[better], loss[better]
        step = np.where(better[:, None], newton, step / 2)
        if np.abs(step).max() < 1e-3:
            break
    point -= step
    return Calibration(np.maximum(point[:, 0], _LEAST_SLOPE), point[:, 1:], best / len(labels))
