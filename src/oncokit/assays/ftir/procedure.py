"""Metric analysis as a procedure for the cross-validation loop, with PCA-LDA as its yardstick."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from oncokit.assays.ftir import committee
from oncokit.assays.ftir.committee import PARTS, Voting
from oncokit.assays.ftir.metrics import Moments
from oncokit.compute.arrays import Array, namespace, to_host
from oncokit.compute.site import Arrays, Site
from oncokit.validate.loop import FoldResult, Job, Plan, Procedure
from oncokit.validate.splits import Design, Fold

TOP = 5
VARIANCE_KEPT = 0.999
BLOCK = 4096  # spectra that are widened to float64 at once


@dataclass(frozen=True, eq=False)
class MetricAnalysis(Procedure):
    """spectra: (wavenumbers, spectra), preprocessed and above zero."""

    spectra: np.ndarray
    classes: int
    voting: Voting
    yardstick: bool = True

    def plan(self, design: Design, device: str) -> Plan:
        bands, count = self.spectra.shape
        return Plan(needs=count * (6 * bands + 100 * self.classes) + 80 * self.classes * bands**2)

    def logs(self, site: Site) -> Array:
        return site.load("logs", lambda: site.xp.asarray(np.log(self.spectra)))

    def fit(
        self, folds: Sequence[Fold], site: Site, tallies: Sequence[Arrays] | None = None
    ) -> list[FoldResult]:
        return [self._fit(fold, site) for fold in folds]

    def _fit(self, fold: Fold, site: Site) -> FoldResult:
        xp, logs = site.xp, self.logs(site)
        present, labels = np.unique(fold.labels, return_inverse=True)
        found = np.zeros((len(fold.test), self.classes))
        leaders = np.full((self.classes, TOP), -1)
        calls = np.full(len(fold.test), present[0])
        if len(present) == 1:
            found[:, present] = 1
            return FoldResult(found, {"leaders": leaders, "yardstick": calls})
        both = committee.divide(logs, fold, labels)
        fitted = committee.fit(both, self.voting, fold.seed, site.threads)
        test = logs.take(xp.asarray(fold.test), axis=1)
        committees = {name: xp.asarray(fitted[name]) for name in PARTS}
        found[:, present] = to_host(committee.probabilities(committees, test, site.threads)).T
        leaders[present] = fitted["leaders"][:, :TOP]
        if self.yardstick:
            first, second = (Moments.of(xp.exp(h.logs, out=h.logs), h.bounds) for h in both)
            calls = present[pca_lda(first + second, xp.exp(test, out=test))]
        return FoldResult(found, {"leaders": leaders, "yardstick": calls})


def final_task(job: Job, task: None, site: Site) -> Arrays:
    """The committees of all the spectra."""
    method, fold = job.procedure, job.design.everyone()
    assert isinstance(method, MetricAnalysis)
    both = committee.divide(method.logs(site), fold, fold.labels)
    return committee.fit(both, method.voting, fold.seed, site.threads)


def pca_lda(train: Moments, test: Array) -> np.ndarray:
    """Each test column's class, by linear discriminants of principal components, priors equal."""
    counts, mean, within = map(to_host, (train.counts, train.mean, train.scatter.sum(0)))
    grand = counts @ mean / counts.sum()
    mean = mean - grand
    variances, axes = np.linalg.eigh(within + (mean.T * counts) @ mean)
    needed = np.searchsorted(variances[::-1].cumsum(), VARIANCE_KEPT * variances.sum()) + 1
    axes = axes[:, ::-1][:, : max(min(needed, int(counts.sum()) // 5), 1)]
    slopes = mean @ axes @ np.linalg.pinv(axes.T @ within @ axes, hermitian=True) @ axes.T
    intercepts = -(slopes * (grand + mean / 2)).sum(axis=1)
    slopes = namespace(test).asarray(slopes)
    scores = [to_host(slopes @ test[:, at : at + BLOCK]) for at in range(0, test.shape[1], BLOCK)]
    return (np.hstack(scores) + intercepts[:, None]).argmax(axis=0)
