"""The paper's method as a fit step: CLR, a variance filter, bootstrap selection and a refit.

A block of folds is one stack of arrays, padded to its largest fold.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from oncokit.assays.microbiome.transforms import FoldStack, Profiles, padded
from oncokit.compute.arrays import Array, first_true, take_rows, to_host
from oncokit.compute.site import Arrays, Site
from oncokit.learn.bootstrap import Resampler, excludes_zero, interval, tally_signs
from oncokit.learn.engines import logistic_solver
from oncokit.learn.filters import variable_enough
from oncokit.learn.logistic import Fits
from oncokit.learn.predictors import two_classes
from oncokit.learn.tuning import tune_ridge
from oncokit.validate.loop import FoldResult, Job, Plan, Procedure, blocks
from oncokit.validate.splits import Design, Fold

VARIANCE_PERCENTILE = 25
_DRAW_TILE = 1 << 23  # weights per fold that are held at once


@dataclass(frozen=True, eq=False)
class BootstrapSignature(Procedure):
    """tables: see `Profiles`. With `c` None, each fold takes its tuned ridge's penalty."""

    tables: Sequence[Any]
    c: float | None = 1.0
    bootstraps: int = 1000
    engine: str = "batched"
    transform: str = "clr"
    profiles: Profiles = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "profiles", Profiles(self.tables, self.transform))

    def plan(self, design: Design, device: str) -> Plan:
        samples = len(design.labels)
        features = self.profiles.features
        rank = min(samples, features)
        draws = min(self.bootstraps, _DRAW_TILE // samples)
        needs = 20 * samples * features + 100 * samples * draws + 700 * features + 40 * rank**2
        if device == "gpu" and self.engine == "batched":
            folds = min(max((8 << 30) // needs, 1), 512)
            return Plan(folds, 1, folds * needs)
        fit = 5e-6 + 2e-9 * samples * rank + 2e-11 * samples * features  # seconds, roughly
        seconds = self.bootstraps * (fit if self.engine == "batched" else 3e-3 + 200 * fit)
        folds = int(max(min(0.2 / seconds, (128 << 20) // needs, 16), 1))
        # A few slow folds would leave most workers idle, so their draws are shared out.
        parts = int(max(min(seconds / 0.5, self.bootstraps // 125, 128 // len(design)), 1))
        return Plan(folds, parts, folds * needs)

    def tally(self, fold: Fold, part: int, parts: int, site: Site) -> Arrays:
        draws = blocks(self.bootstraps, -(-self.bootstraps // parts))[part]
        counts, unconverged = Stack(self, [fold], site).tally(draws)
        return {"counts": to_host(counts[0]), "unconverged": to_host(unconverged[0])}

    def fit(
        self, folds: Sequence[Fold], site: Site, tallies: Sequence[Arrays] | None = None
    ) -> list[FoldResult]:
        xp, stack = site.xp, Stack(self, folds, site)
        if tallies is None:
            counts, unconverged = stack.tally(range(self.bootstraps))
        else:
            counts = xp.zeros((*stack.kept.shape, 2), np.int32)
            for index, tally in enumerate(tallies):
                counts[index, : len(tally["counts"])] = xp.asarray(tally["counts"])
            unconverged = xp.asarray(np.array([tally["unconverged"] for tally in tallies]))
        picked, real = first_true(excludes_zero(counts, self.bootstraps) & (stack.kept >= 0))
        features = xp.where(real, take_rows(stack.kept, picked), -1)
        fits = stack.refit(features)
        held_out = stack.centred(features, stack.test)
        margins = (fits.coefficients() * held_out).sum(axis=1) + fits.intercept
        # With nothing selected the fit would predict the training prevalence, which is lowest
        # just when a case is held out.
        probabilities = to_host(two_classes(xp.where(real[:, :1], margins, 0.0)))
        unconverged = to_host(unconverged + ~fits.converged[:, 0])
        kept, features = to_host((stack.kept >= 0).sum(axis=1)), to_host(features)
        return [
            FoldResult(
                probabilities[i, : len(fold.test)],
                {
                    "selected": features[i][features[i] >= 0],
                    "kept": kept[i],
                    "c": stack.c[i, 0],
                    "unconverged": unconverged[i],
                },
            )
            for i, fold in enumerate(folds)
        ]


class Stack(FoldStack):
    """Adds `kept`, the features that pass the filter, padded with -1, and each fold's `c`."""

    def __init__(self, method: BootstrapSignature, folds: Sequence[Fold], site: Site) -> None:
        super().__init__(method.profiles, folds, site)
        xp, self.method = site.xp, method
        varied = variable_enough(self.variance, self.replacement.seen, VARIANCE_PERCENTILE)
        kept, real = first_true(varied)
        self.kept = xp.where(real, kept, -1)
        self.c = np.full((len(folds), 1), method.c or 0.0)
        if method.c is None:
            xt = self.centred(self.kept, self.train)
            self.c[:, 0] = tune_ridge(xt, self.inner, method.engine).c
        self.resampler = Resampler.plan(
            xp.asarray(self.c * self.signs),
            padded([fold.groups for fold in folds], 0, 8),
            np.array([fold.seed for fold in folds], np.uint64),
        )

    def solver(self, features: Array) -> Any:
        xt = self.centred(features, self.train)
        return logistic_solver(self.method.engine, xt, self.c)

    def draws_at_once(self) -> int:
        tile = min(self.method.bootstraps, _DRAW_TILE // self.train.shape[1])
        return max(int(tile * self.site.share) if len(self.train) == 1 else tile, 1)

    def tally(self, draws: range) -> tuple[Array, Array]:
        return tally_signs(
            self.solver(self.kept), self.resampler, draws,
            of=self.method.bootstraps, at_once=self.draws_at_once(),
        )  # fmt: skip

    def refit(self, features: Array) -> Fits:
        return self.solver(features).fit(self.resampler.unit[:, None], precise=True)


def final_task(job: Job, signature: np.ndarray, site: Site) -> Arrays:
    """Fit the signature on all samples, and bootstrap its coefficients."""
    method, xp = job.procedure, site.xp
    assert isinstance(method, BootstrapSignature)
    stack = Stack(method, [job.design.everyone()], site)
    features = xp.asarray(padded([signature], -1))
    fit, solver = stack.refit(features), stack.solver(features)
    spans = blocks(method.bootstraps if len(signature) else 1, stack.draws_at_once())
    draws = [solver.fit(stack.resampler.draw(span), fit) for span in spans]
    low, high = interval(xp.concatenate([fits.coefficients()[0] for fits in draws], axis=1))
    count = len(signature)
    arrays = {
        "c": stack.c[0, 0],
        "delta": stack.replacement.delta[0],
        "mean": take_rows(stack.mean, features)[0, :count],
        "coef": fit.coefficients()[0, :count, 0],
        "intercept": fit.intercept[0, 0] * bool(count),
        "low": low[:count],
        "high": high[:count],
        "values": solver.xt[0, :count, : len(job.design.labels)].T,
        "unconverged": sum((~fits.converged).sum() for fits in [fit, *draws]),
    }
    return {name: to_host(array) for name, array in arrays.items()}
