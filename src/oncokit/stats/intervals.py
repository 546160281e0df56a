"""95% intervals for proportions, means and the AUC."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betaincinv, expit, logit, stdtrit

from oncokit.stats.bootstrap import GroupBootstrap
from oncokit.stats.estimate import TAIL, Estimate


def clopper_pearson(hits: ArrayLike, trials: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """Exact binomial limits. `hits` may be fractional, as an average over repeats is."""
    found = np.asarray(hits, dtype=np.float64)
    missed = np.asarray(trials) - found
    low = np.where(found > 0, betaincinv(found, missed + 1, TAIL), 0.0)
    high = np.where(missed > 0, betaincinv(found + 1, missed, 1 - TAIL), 1.0)
    return low, high


def proportions(hits: np.ndarray, among: np.ndarray, bootstrap: GroupBootstrap) -> np.ndarray:
    """Value, lower and upper limit, (3, columns), of the mean of `hits` under each mask.

    hits: (samples, columns), each sample's share of successes over repeats; among: masks,
    (samples, columns) or (samples, 1), or counts where a row stands for several. Clopper-Pearson
    serves where no group has two samples under the mask, and the group bootstrap elsewhere. An
    empty mask gives NaN.
    """
    hits = hits * among
    found, trials = hits.sum(axis=0), among.sum(axis=0)
    low, high = clopper_pearson(found, trials)
    grouped = bootstrap.by_group(among).max(axis=0) > 1
    with np.errstate(invalid="ignore"):
        value = found / trials
        if grouped.any():
            right, total = bootstrap.totals(hits, among)
            phantom = bootstrap.phantom(among)
            total = total + phantom
            low = np.where(grouped, np.quantile(right / total, TAIL, axis=0), low)
            high = np.where(grouped, np.quantile((right + phantom) / total, 1 - TAIL, axis=0), high)
    return np.stack([value, np.minimum(low, value), np.clip(high, value, 1)])


def mean_interval(values: np.ndarray) -> Estimate:
    """The mean of independent values with Student's interval, which one value alone lacks."""
    mean = float(values.mean())
    if len(values) < 2:
        return Estimate(mean)
    half = stdtrit(len(values) - 1, 1 - TAIL) * values.std(ddof=1) / np.sqrt(len(values))
    return Estimate.within(mean, mean - half, mean + half)


def auc_interval(
    value: float, variance: float, labels: np.ndarray, groups: np.ndarray, *, widen: float = 1.0
) -> Estimate:
    """A logit-scale interval for an AUC of known sampling variance; `widen` scales its error.

    labels, groups: (samples,). Resampled variance vanishes as the AUC nears 0 or 1, or when all
    scores tie. There the variance that the numbers of cases and controls imply takes over.
    """
    cases = labels == 1
    by_sample = _relative_variance(value, int(cases.sum()), int((~cases).sum()))
    by_group = _relative_variance(value, *(len(np.unique(groups[m])) for m in (cases, ~cases)))
    # Variances are relative to AUC (1 - AUC); the model counts for about one observation.
    relative = max((variance + by_group**2) / (value * (1 - value) + by_group), by_sample)
    freedom = max(len(np.unique(groups)) - 1, 1)
    reach = widen * stdtrit(freedom, 1 - TAIL) * np.sqrt(relative)
    return Estimate.within(value, _lower_limit(value, reach), 1 - _lower_limit(1 - value, reach))


def _relative_variance(value: float, cases: int, controls: int) -> float:
    """Hanley and McNeil's variance in Newcombe's symmetric form, over AUC (1 - AUC)."""
    shape = (1 - value) / (2 - value) + value / (1 + value)
    return (1 + ((cases + controls) / 2 - 1) * shape) / (cases * controls)


def _lower_limit(value: float, reach: float) -> float:
    # Close to 1 the logit's error outgrows the logit, and a better AUC would get a lower limit.
    # From that turning point on, the limit keeps its distance from the AUC.
    turn = 2 * np.arcsinh(1 / reach)
    centre = min(logit(value), turn)
    return float(expit(centre - 2 * reach * np.cosh(centre / 2)) + max(value - expit(turn), 0))
