"""How a procedure trained on one study does in each of the others."""

from dataclasses import replace

import numpy as np
import pandas as pd

from oncokit.compute.runner import Runner
from oncokit.compute.site import Arrays, Site
from oncokit.stats.roc import auc
from oncokit.validate.loop import Job, Procedure, blocks, fit_folds
from oncokit.validate.splits import Design, Fold
from oncokit.validate.study import Study

FOLDS = 5  # within a study; it needs as many groups of each class to be trained on


def _folds(design: Design, study: int) -> list[Fold]:
    """The whole study against everyone else, then its own cross-validation."""
    everyone, inside = design.everyone(), design.studies == study
    labels, groups = design.labels[inside], design.groups[inside]
    if min(len(np.unique(groups[labels == label])) for label in range(2)) < FOLDS:
        return []
    others = np.flatnonzero(~np.isin(design.groups, groups))
    whole = Fold(np.flatnonzero(inside), labels, groups, None, others, everyone.seed)
    return [whole] * bool(len(others)) + replace(whole, seed=whole.seed ^ study).inner(FOLDS)


def _task(job: Job, folds: list[Fold], site: Site) -> Arrays:
    results = fit_folds(job.procedure, folds, site)
    return {"scores": np.concatenate([result.probabilities[:, 1] for result in results])}


def transfer(procedure: Procedure, study: Study, runner: Runner) -> pd.DataFrame:
    """AUCs, with a row for each study trained on and a column for each one scored.

    The diagonal is cross-validated. A study that is too small, or has one class, gives NaN.
    """
    design, count = study.design, len(study.studies)
    owned = [(source, fold) for source in range(count) for fold in _folds(design, source)]
    scores = np.full((count, len(design.labels)), np.nan)
    if owned:
        plan = procedure.plan(design, runner.device)
        tasks = [[owned[i][1] for i in span] for span in blocks(len(owned), plan.folds)]
        results = runner.map("Transfer", _task, Job(procedure, design), tasks, needs=plan.needs)
        rows = np.concatenate([np.full(len(fold.test), source) for source, fold in owned])
        columns = np.concatenate([fold.test for _, fold in owned])
        scores[rows, columns] = np.concatenate([result["scores"] for result in results])
    areas = np.full((count, count), np.nan)
    for source, target in np.ndindex(areas.shape):
        if (scored := (design.studies == target) & np.isfinite(scores[source])).any():
            areas[source, target] = auc(design.labels[scored], scores[source, scored])
    return pd.DataFrame(areas, pd.Index(study.studies, name="trained_on"), study.studies)
