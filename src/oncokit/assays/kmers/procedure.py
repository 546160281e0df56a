"""A random forest on markers, as a fit step; and the single split that the paper also uses."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from oncokit.assays.kmers.abundance import log_abundance
from oncokit.assays.kmers.search import Found
from oncokit.compute.runner import Runner
from oncokit.compute.site import Arrays, Site
from oncokit.learn.forest import grow_forest, predict_forest
from oncokit.stats.ranks import mann_whitney
from oncokit.validate import thresholds
from oncokit.validate.loop import FoldResult, Job, Procedure, cross_validate
from oncokit.validate.splits import Design, Fold, Scheme
from oncokit.validate.study import Evaluation, Study, assess


def fold_key(fold: Fold) -> bytes:
    return np.concatenate([fold.train, fold.labels]).astype(np.int64).tobytes()


def training_parts(study: Study) -> dict[bytes, Fold]:
    """Every fold that `evaluate` will fit, and the final model's."""
    design, protocol = study.design, study.protocol
    folds = [design.everyone(), *map(design.fold, range(len(design)))]
    if protocol.specificity:
        folds += thresholds.threshold_folds(design)
    for permuted in map(design.permuted, range(protocol.permutations)):
        folds += map(permuted.fold, range(len(design)))
    return {fold_key(fold): fold for fold in folds}


@dataclass(frozen=True, eq=False)
class MarkerForest(Procedure):
    """`found` holds the markers that each training part alone gave, where discovery is nested.

    A table with more than `top` columns is cut to those that differ most in the training part.
    """

    tables: Sequence[np.ndarray]
    top: int
    engine: str
    found: Mapping[bytes, Found] = field(default_factory=dict)

    def inputs(self, fold: Fold) -> tuple[np.ndarray, list[np.ndarray]]:
        """(all samples, features), and the columns taken from each table."""
        columns = []
        for values in self.tables:
            z = mann_whitney(values[fold.train], fold.labels == 1).z
            columns.append(np.sort(np.argsort(-np.abs(z), stable=True)[: self.top]))
        parts = [values[:, own] for values, own in zip(self.tables, columns, strict=True)]
        if self.found:
            parts.insert(0, log_abundance(self.found[fold_key(fold)].abundances))
        return np.concatenate(parts, axis=1), columns

    def grow(self, x: np.ndarray, fold: Fold, site: Site) -> Arrays:
        return grow_forest(
            site.xp.asarray(x[fold.train]), fold.labels, seed=fold.seed, engine=self.engine,
            threads=site.threads,
        )  # fmt: skip

    def fit(
        self, folds: Sequence[Fold], site: Site, tallies: Sequence[Arrays] | None = None
    ) -> list[FoldResult]:
        results = []
        for fold in folds:
            x, scores = self.inputs(fold)[0], np.full((len(fold.test), 2), 0.5)
            if x.shape[1]:
                scores = predict_forest(self.grow(x, fold, site), x[fold.test])
            results.append(FoldResult(scores))
        return results


def final_task(job: Job, task: None, site: Site) -> Arrays:
    method, fold = job.procedure, job.design.everyone()
    assert isinstance(method, MarkerForest)
    return method.grow(method.inputs(fold)[0], fold, site)


@dataclass(frozen=True, eq=False)
class Holdout(Design):
    """One fold, which holds out `tenths` of the groups of each class."""

    tenths: int = 3

    @cached_property
    def assignment(self) -> np.ndarray:
        dealt = Design(self.labels, self.groups, Scheme(10), self.seed).assignment
        return (dealt >= self.tenths).astype(np.int64)


@dataclass(frozen=True, eq=False)
class HeldOut(Study):
    """The held-out samples of a single split."""

    tenths: int = 3

    @property
    def warnings(self) -> list[str]:
        """With one fold, nothing is pooled, so the lack of rebalancing does no harm."""
        design = replace(self.design, scheme=Scheme(2))
        return super(HeldOut, replace(self, design=design)).warnings

    def describe(self) -> str:
        grouped = f", grouped by {self.group}" if self.group else ""
        shares = f"{100 - 10 * self.tenths}/{10 * self.tenths}"
        return f"one stratified {shares} split into training and test samples{grouped}"


def split_once(study: Study, tenths: int) -> Study:
    design = study.design
    scheme = Scheme(2, rebalanced=False)
    return replace(
        study, design=Holdout(design.labels, design.groups, scheme, design.seed, None, tenths)
    )


def evaluate_split(method: MarkerForest, study: Study, runner: Runner) -> Evaluation:
    """The figures of the held-out samples alone."""
    design, protocol = study.design, study.protocol
    assert isinstance(design, Holdout)
    job, held = Job(method, design), design.assignment[0] == 0
    validation = cross_validate(job, runner)
    predictions = replace(study.predictions(validation.probabilities).subset(held), refitted=False)
    depth = next(iter(study.depths.values()), None)
    tested = Study.of(
        study.cohort.take(held), design.labels[held], study.classes, replace(protocol, cv=2),
        depth=None if depth is None else depth[held],
    )  # fmt: skip
    changes: dict[str, Any] = {
        "design": replace(tested.design, scheme=design.scheme),
        "group": study.group,
    }
    tested = HeldOut(
        **{f.name: getattr(tested, f.name) for f in fields(Study)} | changes, tenths=design.tenths
    )
    metrics = assess(predictions, protocol.prevalence, protocol.seed)
    return Evaluation(job, predictions, metrics, validation.summaries[:1], None, tested)
