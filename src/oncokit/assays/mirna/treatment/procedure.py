"""The prognosis model as a fit step: four kinds of input, SMOTE, and a calibrated SVM."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from oncokit.assays.mirna.expression import Preparation, prepare
from oncokit.assays.mirna.treatment.regimens import DIMENSIONS, RegimenMap
from oncokit.compute.arrays import Array, namespace, to_host
from oncokit.compute.site import Arrays, Site
from oncokit.learn.oversampling import Oversampled, smote
from oncokit.learn.svm import TUNING_TOLERANCE, Grid, Split, Svm, fit_svm, inner_splits, needs
from oncokit.learn.svm_solver import Solver
from oncokit.validate.loop import FoldResult, Job, Plan, Procedure
from oncokit.validate.splits import Design, Fold

GRID = Grid(c=(0.25, 1.0, 4.0), gamma=(0.5,))
INNER_FOLDS = 3
RESAMPLES = 50
_THREADED = 350  # patients; with fewer, threads would mostly wait for the interpreter


def covariates(
    clinical: np.ndarray, cancers: np.ndarray, kinds: int, places: np.ndarray
) -> np.ndarray:
    """Everything but miRNA, unscaled: clinical columns, a flag per cancer, the regimen's place."""
    return np.hstack([clinical, cancers[:, None] == np.arange(kinds), places])


@dataclass(frozen=True, eq=False)
class Scaling:
    """Gives each kind of input a total variance of 1, which clinical fields share equally.

    Standardised column by column, hundreds of miRNAs would drown the rest.
    """

    mean: np.ndarray
    scale: np.ndarray

    @classmethod
    def of(cls, columns: np.ndarray, widths: Sequence[int]) -> "Scaling":
        """columns: training `covariates`; widths: of the clinical fields."""
        known = np.maximum((~np.isnan(columns)).sum(axis=0), 1)
        mean = np.nansum(columns, axis=0) / known
        sizes = [*widths, columns.shape[1] - sum(widths) - DIMENSIONS, DIMENSIONS]
        unit = np.repeat(np.arange(len(sizes)), sizes)
        variance = np.nansum((columns - mean) ** 2, axis=0) / known
        varied = variance > 1e-12 * mean**2
        total = np.bincount(unit, variance * varied)
        total[:-2] *= np.count_nonzero(total[:-2])
        return cls(mean, varied / np.sqrt(np.where(total > 0, total, 1))[unit])

    def rows(self, profiles: Array, columns: np.ndarray) -> Array:
        """What the SVM sees, where `profiles` are. A value that is not known is the mean."""
        xp = namespace(profiles)
        scaled = np.nan_to_num((columns - self.mean) * self.scale).astype(np.float32)
        weighted = (profiles * profiles.shape[1] ** -0.5).astype(np.float32)
        return xp.concatenate([weighted, xp.asarray(scaled)], axis=1)


@dataclass(frozen=True, eq=False)
class Fitted:
    svm: Svm
    training: Oversampled
    preparation: Preparation
    atlas: RegimenMap
    scaling: Scaling
    result: FoldResult

    @property
    def preprocessing(self) -> Arrays:
        return self.preparation.arrays() | {
            "map_offset": self.atlas.offset,
            "map_axes": self.atlas.axes,
            "covariate_mean": self.scaling.mean,
            "covariate_scale": self.scaling.scale,
        }


@dataclass(frozen=True, eq=False)
class Prognosis(Procedure):
    """`expression` is log2(RPM + 1), and `cancers` are codes from 0.

    A fold's summary has the held-out probabilities of a model `without` each kind of input named.
    """

    expression: np.ndarray
    clinical: np.ndarray
    widths: Sequence[int]
    cancers: np.ndarray
    regimens: np.ndarray
    engine: str
    without: Sequence[str] = ()

    @property
    def _small(self) -> bool:
        return self.engine == "batched" and len(self.cancers) < _THREADED

    def plan(self, design: Design, device: str) -> Plan:
        rows = 2 * int(np.bincount(design.labels).max())
        each = needs(rows) + 40 * rows * self.expression.shape[1]
        return Plan(100 if self._small else 1, needs=each)

    def train(self, fold: Fold, site: Site) -> Fitted:
        xp, both = site.xp, np.concatenate([fold.train, fold.test])
        values = site.load("prognosis expression", lambda: xp.asarray(self.expression))
        preparation, profiles = prepare(
            values[xp.asarray(fold.train)], self.cancers[fold.train], threads=site.threads
        )
        held_out = preparation.transform(values[xp.asarray(fold.test)])
        atlas = RegimenMap.of(self.regimens[fold.train])
        places = atlas.place(self.regimens[both])
        columns = covariates(
            self.clinical[both], self.cancers[both], self.cancers.max() + 1, places
        )
        scaling = Scaling.of(columns[: len(fold.train)], self.widths)
        x = scaling.rows(xp.concatenate([profiles, held_out]), columns)
        inner, options = inner_splits(fold, INNER_FOLDS), self.options(site)
        svm, training = _tuned(x, fold, inner, options)
        summary = {"unconverged": np.array(svm.unconverged)}
        for kind in self.without:
            rest = x[:, profiles.shape[1] :] if kind == "mirna" else x[:, :-DIMENSIONS]
            lesser, _ = _tuned(xp.ascontiguousarray(rest), fold, inner, options)
            summary[f"without {kind}"] = to_host(lesser.probabilities(rest[len(fold.train) :]))
            summary["unconverged"] += lesser.unconverged
        result = FoldResult(to_host(svm.probabilities(x[len(fold.train) :])), summary)
        return Fitted(svm, training, preparation, atlas, scaling, result)

    def options(self, site: Site) -> dict[str, Any]:
        threads = 1 if self._small else site.threads
        return {"engine": self.engine, "threads": threads, "memory": site.memory}

    def fit(
        self, folds: Sequence[Fold], site: Site, tallies: Sequence[Arrays] | None = None
    ) -> list[FoldResult]:
        return [self.train(fold, site).result for fold in folds]


def _tuned(
    x: Array, fold: Fold, inner: Sequence[Split], options: Mapping[str, Any]
) -> tuple[Svm, Oversampled]:
    """x starts with the fold's training rows."""
    generator = np.random.default_rng(fold.seed)
    splits = [_oversampled(x, fold.labels, split, generator) for split in inner]
    training = smote(x[: len(fold.train)], fold.labels, generator)
    return fit_svm(training.x, training.labels, splits, classes=2, grid=GRID, **options), training


def _oversampled(
    x: Array, labels: np.ndarray, split: Split, generator: np.random.Generator
) -> Split:
    """The split with its own SMOTE, so that no new row descends from one that it holds out."""
    xp = namespace(x)
    even = smote(x[xp.asarray(split.train)], labels[split.train], generator)
    count = len(even.labels)
    return Split(
        np.arange(count),
        count + np.arange(len(split.test)),
        xp.concatenate([even.x, x[xp.asarray(split.test)]]),
        np.concatenate([even.labels, labels[split.test]]),
    )


@dataclass(frozen=True, eq=False)
class CancerAlone(Procedure):
    """Each cancer's share of cases: the best that the cancer type can do, and more than an SVM."""

    cancers: np.ndarray

    def plan(self, design: Design, device: str) -> Plan:
        return Plan(folds=1000)

    def fit(
        self, folds: Sequence[Fold], site: Site, tallies: Sequence[Arrays] | None = None
    ) -> list[FoldResult]:
        results, kinds = [], self.cancers.max() + 1
        for fold in folds:
            own = self.cancers[fold.train]
            cases, seen = np.bincount(own, fold.labels, kinds), np.bincount(own, minlength=kinds)
            share = ((cases + fold.labels.mean()) / (seen + 1))[self.cancers[fold.test]]
            results.append(FoldResult(np.stack([1 - share, share], axis=1)))
        return results


def with_resamples(
    svm: Svm, training: Oversampled, groups: np.ndarray, seed: int, options: Mapping[str, Any]
) -> Arrays:
    """The model's arrays, with refits that weigh each patient at random (a Bayesian bootstrap).

    `duals` (1 + resamples, rows) and `intercepts` give margins; the first is the model's own.
    """
    xp, order = namespace(training.x), np.argsort(training.labels, stable=True)
    weights = np.random.default_rng([seed, 1]).standard_exponential((RESAMPLES, groups.max() + 1))
    controls = int((training.labels == 0).sum())
    x = training.x[xp.asarray(order)]
    found = Solver(x - x.mean(axis=0), **options).solve(
        np.array([[0, controls], [controls, len(order)]]),
        weights[:, groups[training.parents[order]]],
        [svm.gamma], [svm.c], TUNING_TOLERANCE,
    )  # fmt: skip
    arrays = svm.arrays()
    alphas = np.zeros((1 + RESAMPLES, len(order)), np.float32)
    alphas[0, svm.support] = arrays["svm_alphas"].sum(axis=0)
    alphas[1:, order] = to_host(found.alphas[0, :, 0].sum(axis=1))
    intercepts = to_host(found.intercepts[0, :, 0, 1, 0])
    return arrays | {
        "rows": to_host(training.x),
        "row_labels": training.labels,
        "row_groups": groups,  # of the real rows, which come first
        "duals": alphas * np.where(training.labels, 1, -1).astype(np.float32),
        "intercepts": np.concatenate([[arrays["svm_intercepts"][1, 0]], intercepts]),
    }


def final_task(job: Job, task: None, site: Site) -> Arrays:
    """Fit the model on everyone."""
    method, everyone = job.procedure, job.design.everyone()
    assert isinstance(method, Prognosis)
    fitted = replace(method, without=()).train(everyone, site)
    return fitted.preprocessing | with_resamples(
        fitted.svm, fitted.training, everyone.groups, everyone.seed, method.options(site)
    )
