"""Training the models of `compare`, on a block of folds at a time."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import expit

from oncokit.assays.microbiome import members
from oncokit.assays.microbiome.members import Inputs
from oncokit.assays.microbiome.profiles import abundances
from oncokit.assays.microbiome.transforms import FoldStack, Profiles
from oncokit.compute.arrays import Array, first_true, put_rows, take_rows, to_host
from oncokit.compute.site import Arrays, Site
from oncokit.learn import svm
from oncokit.learn.engines import logistic_solver
from oncokit.learn.forest import grow_forest, predict_forest
from oncokit.learn.tuning import tune_lasso, tune_ridge
from oncokit.stats.ranks import mann_whitney
from oncokit.validate.loop import FoldResult, Job, Plan, Procedure
from oncokit.validate.splits import Design, Fold

SIGNIFICANT, TWOFOLD = 0.05, 0.69
RECORDED = 500  # the features of each fold whose contributions are kept
_INNER_TREES = 100
_SCALE_QUANTILE = 0.1


@dataclass(frozen=True)
class Engines:
    linear: str = "batched"
    svm: str = "batched"
    forest: str = "batched"


@dataclass(frozen=True, eq=False)
class Candidates(Procedure):
    """Fits `models`. The first gives the probabilities, and summaries hold every model's scores.

    covariates: (samples, columns), NaN where unknown. With `explain`, summaries also hold that
    model's held-out contributions.
    """

    profiles: Profiles
    covariates: np.ndarray
    models: tuple[str, ...]
    engines: Engines = Engines()
    explain: str | None = None

    def plan(self, design: Design, device: str) -> Plan:
        samples, features = len(design.labels), self.profiles.features
        needs = 64 * samples * features + 40 * min(samples, features) ** 2 + 8000 * samples
        needs += 600 * features + svm.needs(samples) * ("svm" in self.models)
        batched = device == "gpu" and self.engines.linear == "batched"
        folds = min(max((8 << 30) // needs, 1), 128) if batched else 1
        return Plan(folds, 1, folds * needs)

    def fit(
        self, folds: Sequence[Fold], site: Site, tallies: Sequence[Arrays] | None = None
    ) -> list[FoldResult]:
        training = Training(self, folds, site)
        held_out = to_host(training.centred(training.kept, training.test))
        results = []
        for index, (fold, arrays) in enumerate(zip(folds, training.models, strict=True)):
            kept = arrays["signature"]
            inputs = training.inputs(index, fold.test, held_out)
            summary = training.notes[index]
            summary |= {name: members.probability(name, arrays, inputs) for name in self.models}
            if "clinical" in self.models and fold.studies is None:
                everyone = replace(inputs, covariates=self.covariates)
                cohort = members.probability("clinical", arrays, everyone)
                summary["clinical"] = _percentiles(cohort, fold.test)
            if self.explain:
                effects = members.contributions(
                    self.explain, arrays, inputs, training.donors(index)
                )
                top = np.argsort(-np.abs(effects).sum(axis=0), stable=True)[:RECORDED]
                summary["features"] = kept[top]
                summary["contributions"] = effects[:, top].astype(np.float32)
                summary["slopes"] = (effects * inputs.x)[:, top].sum(axis=0)
            case = summary[self.models[0]]
            results.append(FoldResult(np.stack([1 - case, case], axis=1), summary))
        return results


def _percentiles(scores: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Midranks from 0 to 1, which samples with the same covariates share from fold to fold.

    Their probabilities differ a little between folds, and against their labels: holding out a case
    lowers the score of its own kind. Pooled, that would break every tie the wrong way.
    """
    ordered = np.sort(scores)
    below, up_to = (ordered.searchsorted(scores[rows], side) for side in ("left", "right"))
    return (below + up_to) / (2 * len(scores))


class Training(FoldStack):
    """`models` has each fold's arrays, as `members` reads them, and `notes` what tuning chose."""

    def __init__(self, method: Candidates, folds: Sequence[Fold], site: Site) -> None:
        super().__init__(method.profiles, folds, site)
        xp, self.method = site.xp, method
        positions, real = first_true(self.replacement.seen)
        real[:, 0] = True
        self.kept = xp.where(real, positions, -1)
        self.xt = self.centred(self.kept, self.train)
        kept, mean, variance, delta = map(
            to_host, (self.kept, self.mean, self.variance, self.replacement.delta)
        )
        self.scale = np.ones(kept.shape)
        self.models: list[Arrays] = []
        for index, row in enumerate(kept):
            own = row[row >= 0]
            scale = np.sqrt(variance[index, own])
            # Logarithms share a unit, so a feature that barely varies is not blown up to the rest.
            scale += np.quantile(scale, _SCALE_QUANTILE) * (method.profiles.transform != "none")
            self.scale[index, : len(own)] = np.where(scale > 0, scale, 1)
            self.models.append({"signature": own, "mean": mean[index, own], "delta": delta[index]})
        self.notes: list[Arrays] = [{"unconverged": np.array(0)} for _ in folds]
        self.inner_scores: dict[str, np.ndarray] = {}
        self._abundances: dict[int, np.ndarray] = {}
        steps = {
            "differential": self._differential, "ridge": self._penalised, "lasso": self._penalised,
            "svm": self._svm, "forest": self._forest,
            "clinical": self._clinical, "combined": self._clinical,
        }  # fmt: skip
        wanted = {part for name in method.models for part in members.ingredients(name)}
        for name, step in steps.items():
            if name in wanted:
                step(name)

    @cached_property
    def scaled(self) -> Array:
        return self.xt / self.site.xp.asarray(self.scale)[..., None]

    def _shares(self, index: int, samples: np.ndarray) -> np.ndarray:
        profiles, kept = self.method.profiles, self.models[index]["signature"]
        return abundances([table[samples] for table in profiles.tables], kept, profiles.transform)

    def training_abundances(self, index: int) -> np.ndarray:
        if index not in self._abundances:
            self._abundances[index] = self._shares(index, self.folds[index].train)
        return self._abundances[index]

    def donors(self, index: int) -> np.ndarray:
        """Training samples in a random order, since ids often follow the class."""
        own = self.training_abundances(index)
        return own[np.random.default_rng(self.folds[index].seed).permutation(len(own))[:500]]

    def inputs(self, index: int, samples: np.ndarray, xt: np.ndarray) -> Inputs:
        x = xt[index, : len(self.models[index]["signature"]), : len(samples)].T
        return Inputs(x, self._shares(index, samples), self.method.covariates[samples])

    def _keep(self, name: str, coef: np.ndarray, intercept: np.ndarray, missed: Array) -> None:
        for index, (model, notes) in enumerate(zip(self.models, self.notes, strict=True)):
            width = len(model.get(f"{name}_mean", model["signature"]))
            model |= {f"{name}_coef": coef[index, :width], f"{name}_intercept": intercept[index]}
            notes[f"{name}_size"] = np.array(np.count_nonzero(coef[index, :width]))
            notes["unconverged"] += int(missed[index])

    def _logistic(self, xt: Array) -> tuple[Array, Array, np.ndarray]:
        """At C = 1: coefficients, intercepts and whether each fit missed its tolerance."""
        solver = logistic_solver(self.method.engines.linear, xt, 1.0)
        fits = solver.fit(self.site.xp.asarray(self.signs[:, None]), precise=True)
        return fits.coefficients()[..., 0], fits.intercept[:, 0], ~to_host(fits.converged[:, 0])

    def _penalised(self, name: str) -> None:
        tune = tune_ridge if name == "ridge" else tune_lasso
        tuned = tune(self.scaled, self.inner, self.method.engines.linear)
        self._keep(name, tuned.coef / self.scale, tuned.intercept, tuned.unconverged)
        self.inner_scores[name] = expit(tuned.held_out)
        for notes, c in zip(self.notes, tuned.c, strict=True):
            notes[f"{name}_c"] = c

    def _differential(self, name: str) -> None:
        xp, passed = self.site.xp, np.zeros(self.kept.shape, bool)
        for index, fold in enumerate(self.folds):
            width, cases = len(self.models[index]["signature"]), fold.labels == 1
            xt = self.xt[index, :width, : len(cases)]
            gap = to_host(xt @ xp.asarray(cases / cases.sum() - ~cases / (~cases).sum()))
            large = (np.abs(gap) >= TWOFOLD) | (self.method.profiles.transform == "none")
            passed[index, :width] = large & (mann_whitney(xt.T, cases).p < SIGNIFICANT)
        picked, real = first_true(xp.asarray(passed))
        found, intercept, missed = self._logistic(take_rows(self.xt, picked) * real[..., None])
        coef = xp.zeros(self.kept.shape)
        put_rows(coef, picked, found * real)
        self._keep(name, to_host(coef), to_host(intercept), missed)

    def _svm(self, name: str) -> None:
        site = self.site
        for index, (fold, model) in enumerate(zip(self.folds, self.models, strict=True)):
            width = len(model["signature"])
            x = site.xp.ascontiguousarray(self.scaled[index, :width, : len(fold.train)].T)
            splits = [svm.Split(*split) for split in self.splits[index]]
            machine = svm.fit_svm(
                x, fold.labels, splits, grid=svm.Grid() if splits else svm.Grid([1.0], [0.5]),
                engine=self.method.engines.svm, threads=site.threads, memory=site.memory,
            )  # fmt: skip
            model |= machine.arrays() | {"feature_scale": self.scale[index, :width]}
            self.notes[index]["unconverged"] += machine.unconverged

    def _grow(self, index: int, rows: np.ndarray | slice, **options: int) -> Arrays:
        fold, site = self.folds[index], self.site
        return grow_forest(
            site.xp.asarray(self.training_abundances(index)[rows]), fold.labels[rows],
            seed=fold.seed, engine=self.method.engines.forest, threads=site.threads, **options,
        )  # fmt: skip

    def _forest(self, name: str) -> None:
        for index, model in enumerate(self.models):
            model |= self._grow(index, slice(None))

    def _inner_ensemble(self) -> np.ndarray:
        """The ensemble's log odds of each training sample, from inner folds that held it out."""
        votes = np.full(self.signs.shape, 0.5)
        for index, splits in enumerate(self.splits):
            for rows, held in splits:
                forest = self._grow(index, rows, trees=_INNER_TREES)
                votes[index, held] = predict_forest(forest, self._abundances[index][held])[:, 1]
        scores = self.inner_scores | {"forest": votes}
        return members.log_odds(members.blended(scores.__getitem__))

    def _clinical(self, name: str) -> None:
        """Gaps get the training mean. Numbers are standardised, and indicators are not."""
        columns = self.method.covariates[to_host(self.train)]
        if name == "combined":
            columns = np.concatenate([columns, self._inner_ensemble()[..., None]], axis=2)
        known = np.isfinite(columns) & (self.signs != 0)[..., None]
        columns, count = np.where(known, columns, 0), np.maximum(known.sum(axis=1), 1)
        mean = columns.sum(axis=1) / count
        centred = (columns - mean[:, None]) * known
        scale = np.sqrt((centred**2).sum(axis=1) / count)
        scale[np.isin(columns, (0, 1)).all(axis=1) | (scale <= 1e-12 * np.abs(mean))] = 1
        xt = np.ascontiguousarray((centred / scale[:, None]).transpose(0, 2, 1))
        coef, intercept, missed = self._logistic(self.site.xp.asarray(xt))
        for model, own in zip(self.models, mean, strict=True):
            model[f"{name}_mean"] = own
        self._keep(name, to_host(coef) / scale, to_host(intercept), missed)


def final_task(job: Job, name: str, site: Site) -> Arrays:
    """One model on all samples, with each feature's weight in it and its training values."""
    method, fold = job.procedure, job.design.everyone()
    assert isinstance(method, Candidates)
    alone = Candidates(method.profiles, method.covariates, (name,), method.engines)
    training = Training(alone, [fold], site)
    arrays, inputs = training.models[0], training.inputs(0, fold.train, to_host(training.xt))
    weight = np.ones(inputs.x.shape[1])  # an RBF kernel treats all features alike
    if name != "svm":
        effects = members.contributions(members.explained(name), arrays, inputs, training.donors(0))
        weight = np.abs(effects).mean(axis=0)
    extra = {"weight": weight, "values": inputs.x, "unconverged": training.notes[0]["unconverged"]}
    return arrays | extra
