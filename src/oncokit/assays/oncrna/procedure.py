"""The poster's classifier as a fit step: a filter, then bagged logistic regressions."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from scipy import sparse

from oncokit.compute.arrays import first_true, to_host
from oncokit.compute.digest import digest
from oncokit.compute.site import Arrays, Site
from oncokit.kernels import prevalence as kernels
from oncokit.learn.bootstrap import Resampler
from oncokit.learn.engines import logistic_solver
from oncokit.learn.predictors import two_classes
from oncokit.validate.loop import FoldResult, Job, Plan, Procedure
from oncokit.validate.splits import Design, Fold

SEEN_IN = 0.03  # the share of training samples that an RNA must pass
_RARE = 0.5  # mean over SD of an RNA in a fifth of samples, below which sparse products are quicker


@dataclass(frozen=True, eq=False)
class BaggedLogistic(Procedure):
    """x: (samples, features), log counts per million, with no stored zeros."""

    x: sparse.csr_array
    members: int = 100
    c: float = 1.0
    engine: str = "batched"
    token: str = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "token", digest(self.x))

    def plan(self, design: Design, device: str) -> Plan:
        samples = self.x.shape[0]
        likely = np.count_nonzero(np.bincount(self.x.indices) > SEEN_IN * samples)
        needs = 8 * samples * (likely + 5 * samples + 12 * self.members)
        folds = min(max((8 << 30) // needs, 1), 64) if device == "gpu" else 1
        return Plan(folds, 1, folds * needs)

    def fit(
        self, folds: Sequence[Fold], site: Site, tallies: Sequence[Arrays] | None = None
    ) -> list[FoldResult]:
        results = []
        for fold, model in zip(folds, self.models(folds, site), strict=True):
            coef = np.zeros(self.x.shape[1])
            coef[model["selected"]] = model["coef"]
            margins = self.x[fold.test] @ coef + model["intercept"]
            summary = {
                "features": np.array(len(model["coef"])),
                "unconverged": model["unconverged"],
            }
            results.append(FoldResult(two_classes(margins), summary))
        return results

    def _by_feature(self, site: Site) -> list:
        rows = self.x.T.tocsr()
        parts = rows.indptr.astype(np.int64), rows.indices.astype(np.uint32), rows.data
        return [site.xp.asarray(part) for part in parts]

    def models(self, folds: Sequence[Fold], site: Site) -> list[Arrays]:
        """Each fold's mean log odds over its members, as one linear model of x[:, selected]."""
        xp, (samples, features) = site.xp, self.x.shape
        bounds, holders, values = site.load(self.token, lambda: self._by_feature(site))
        sizes = np.array([len(fold.train) for fold in folds])
        width = -(-sizes.max() // 8) * 8
        places, signs = np.full((len(folds), samples), -1), np.zeros((len(folds), samples), np.int8)
        unit, groups = np.zeros((len(folds), width)), np.zeros((len(folds), width), np.int64)
        limits = np.empty((len(folds), 3), np.int64)
        for row, (fold, size) in enumerate(zip(folds, sizes, strict=True)):
            places[row, fold.train] = np.arange(size)
            unit[row, :size] = signs[row, fold.train] = 2 * fold.labels - 1
            groups[row, :size] = fold.groups
            limits[row] = *np.bincount(fold.labels, minlength=2), SEEN_IN * size + 1e-9

        passed = xp.empty((len(folds), features), bool)
        kernels.enriched(features, bounds, holders, xp.asarray(signs), xp.asarray(limits), passed)
        kept, real = first_true(passed)
        kept = xp.where(real, kept, -1)
        xt, moments = xp.empty((*kept.shape, width)), xp.empty((2, *kept.shape))
        kernels.standardise(
            kept.size, bounds, holders, values, kept, xp.asarray(places), xp.asarray(sizes),
            xt, moments,
        )  # fmt: skip

        seeds = np.array([fold.seed for fold in folds], np.uint64)
        resampler = Resampler.plan(xp.asarray(self.c * unit), groups, seeds)
        gram = None
        if xp is np and self.engine == "batched" and kept.shape[1] > width:
            each = zip(xt, kept, *moments, places, strict=True)
            gram = np.stack([_gram(bounds, holders, values, *fold) for fold in each])
        fits = logistic_solver(self.engine, xt, self.c, gram).fit(
            resampler.draw(range(self.members))
        )
        mean = replace(fits, state=fits.state.mean(axis=1, keepdims=True))
        coef = mean.coefficients()[..., 0] * moments[1]
        # With nothing selected, the training prevalence would score a held-out case lowest.
        intercept = (fits.intercept.mean(axis=1) - (coef * moments[0]).sum(axis=1)) * real[:, 0]
        missed = (~fits.converged).sum(axis=1)
        kept, coef, intercept, missed = map(to_host, (kept, coef, intercept, missed))
        return [
            {"selected": own[own >= 0], "coef": weights[own >= 0], "intercept": b, "unconverged": n}
            for own, weights, b, n in zip(kept, coef, intercept, missed, strict=True)
        ]


def _gram(
    bounds: np.ndarray, holders: np.ndarray, values: np.ndarray, xt: np.ndarray, kept: np.ndarray,
    means: np.ndarray, scales: np.ndarray, place: np.ndarray,
) -> np.ndarray:  # fmt: skip
    """xt.T @ xt, for one fold. Most RNAs are rare, and theirs come from the sparse values."""
    rare = (scales > 0) & (means * scales < _RARE)
    size, common = place.max() + 1, xt[~rare]
    half = np.zeros((size, size))
    kernels.add_products(bounds, holders, values, kept[rare], scales[rare], place, half)
    rows = half.mean(axis=0) + half.mean(axis=1)
    half -= rows - rows.mean() / 2  # which centres the features
    gram = common.T @ common
    gram[:size, :size] += half + half.T
    return gram


def final_task(job: Job, _: None, site: Site) -> Arrays:
    assert isinstance(job.procedure, BaggedLogistic)
    return job.procedure.models([job.design.everyone()], site)[0]
