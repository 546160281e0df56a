"""A threshold for a stated specificity, learned on training samples only.

A model scores its own training samples too well, so thresholds come from held-out scores: those of
inner folds during validation, and those of the validation itself for the final model.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np
from scipy.special import logit

from oncokit.compute.runner import Runner
from oncokit.compute.site import Arrays, Site
from oncokit.errors import DataError
from oncokit.stats.estimate import TAIL, Estimate
from oncokit.stats.intervals import clopper_pearson
from oncokit.validate.loop import Job, blocks, fit_folds
from oncokit.validate.predictions import Predictions
from oncokit.validate.splits import Design, Fold, Scheme

INNER_FOLDS = 5
FEWEST_GROUPS = 5  # of each class, so that every inner fold can be trained
SHARED_PARTS = 10
_PAIRS = list(combinations(range(SHARED_PARTS), 2))
_DRAWS = 4000


def threshold_for(controls: np.ndarray, specificity: float) -> float:
    """The score that a new control stays under with this probability. controls: (repeats, count).

    The k-th of n scores has an expected specificity of k / (n + 1), hence Weibull's quantile.
    """
    return float(np.quantile(controls, specificity, axis=1, method="weibull").mean())


def controls_needed(specificity: float) -> int:
    """With fewer, even the highest control's score falls short of the specificity on average."""
    return int(np.ceil(specificity / (1 - specificity) - 1e-9))


def check_design(design: Design, classes: Sequence[str]) -> None:
    """Refuse, before any work, a design whose inner folds could not be trained."""
    studies = design.studies is not None
    for fold in map(design.fold, range(design.folds)) if studies else [design.everyone()]:
        for label, name in enumerate(classes):
            if (count := len(np.unique(fold.groups[fold.labels == label]))) < FEWEST_GROUPS:
                raise DataError(
                    f"--specificity learns its threshold on inner folds, which need "
                    f"{FEWEST_GROUPS} independent samples of each class in training, and "
                    f"'{name}' has {count}."
                )


def _inner(fold: Fold) -> list[Fold]:
    inner = fold.inner(INNER_FOLDS)
    if any(len(np.unique(each.labels)) < 2 for each in inner):  # a study holds all of one class
        return replace(fold, studies=None).inner(INNER_FOLDS)
    return inner


def _inner_task(job: Job, task: tuple[range, int], site: Site) -> Arrays:
    """For each outer fold, its training controls' scores on inner folds."""
    indices, at_once = task
    inner = [(index, fold) for index in indices for fold in _inner(job.design.fold(index))]
    scores: dict[str, list[np.ndarray]] = {str(index): [] for index in indices}
    for span in blocks(len(inner), at_once):
        batch = inner[span.start : span.stop]
        results = fit_folds(job.procedure, [fold for _, fold in batch], site)
        for (index, fold), result in zip(batch, results, strict=True):
            scores[str(index)].append(result.probabilities[job.design.labels[fold.test] == 0, 1])
    return {index: np.concatenate(parts) for index, parts in scores.items()}


def shared_parts(design: Design) -> np.ndarray | None:
    """Under leave-one-out, each sample's part: the samples of a part share their inner folds.

    A model that leaves out two parts scores each for the other's threshold. So 45 fits serve all
    the outer folds, and no threshold has seen a sample that it calls.
    """
    if design.scheme.folds or design.scheme.by or design.folds <= 2 * SHARED_PARTS:
        return None
    return replace(design, scheme=Scheme(SHARED_PARTS)).assignment[0]


def training_controls(design: Design) -> int:
    """How many controls a fold's threshold typically rests on."""
    parts = shared_parts(design)
    labels = design.fold(0).labels if parts is None else design.labels[parts != 0]
    return int((labels == 0).sum())


def _pair_folds(design: Design, parts: np.ndarray) -> list[Fold]:
    everyone, folds = design.everyone(), []
    for index, pair in enumerate(_PAIRS):
        held = np.isin(parts, pair)
        train, seed = np.flatnonzero(~held), everyone.seed ^ (index + 1)
        labels, groups = everyone.labels[train], everyone.groups[train]
        folds.append(Fold(train, labels, groups, None, np.flatnonzero(held), seed))
    return folds


def threshold_folds(design: Design) -> list[Fold]:
    """Every fold that `fold_thresholds` fits, for a procedure that must prepare them in advance."""
    if (parts := shared_parts(design)) is not None:
        return _pair_folds(design, parts)
    return [fold for index in range(len(design)) for fold in _inner(design.fold(index))]


def _pair_task(job: Job, span: range, site: Site) -> Arrays:
    """(pairs, samples): scores of the samples in each pair of parts, by a model of the rest."""
    folds = threshold_folds(job.design)[span.start : span.stop]
    scores = np.zeros((len(folds), len(job.design.labels)))
    for row, fold, result in zip(scores, folds, fit_folds(job.procedure, folds, site), strict=True):
        row[fold.test] = result.probabilities[:, 1]
    return {"scores": scores}


def fold_thresholds(job: Job, specificity: float, runner: Runner) -> np.ndarray:
    """(repeats, samples): the threshold that each sample's training part gave."""
    design = job.design
    plan = job.procedure.plan(design, runner.device)
    if (parts := shared_parts(design)) is not None:
        runs = blocks(len(_PAIRS), plan.folds)
        results = runner.map("Thresholds", _pair_task, job, runs, needs=plan.needs)
        without = np.zeros((SHARED_PARTS, len(parts)))  # each part's inner scores of the others
        for pair, row in zip(_PAIRS, np.concatenate([r["scores"] for r in results]), strict=True):
            without[list(pair)] += row
        controls = (row[(design.labels == 0) & (parts != p)] for p, row in enumerate(without))
        return np.array([threshold_for(own[None], specificity) for own in controls])[parts][None]
    tasks = [(span, plan.folds) for span in blocks(len(design), plan.folds)]
    results = runner.map("Thresholds", _inner_task, job, tasks, needs=plan.needs)
    scores = {int(index): own for result in results for index, own in result.items()}
    learned = np.array([threshold_for(scores[i][None], specificity) for i in range(len(design))])
    return np.take_along_axis(learned.reshape(-1, design.folds), design.assignment, axis=1)


def with_thresholds(predictions: Predictions, specificity: float, own: np.ndarray) -> Predictions:
    """Predictions that are called by `own`, from `fold_thresholds`, with the final threshold."""
    final = threshold_for(predictions.scores[:, predictions.labels == 0], specificity)
    return replace(predictions, threshold=final, thresholds=own, specificity=specificity)


def with_threshold_noise(
    sensitivity: Estimate, predictions: Predictions, seed: int, among: np.ndarray | None = None
) -> Estimate:
    """Widen the interval of a sensitivity, of all cases or of those `among`, for its threshold.

    The score at which the specificity is truly the stated one lies at a Beta-distributed rank
    among the controls (Hutson). Each draw takes such a rank, and then a sensitivity given the cases
    above it. Groups count as one observation each.
    """
    if predictions.specificity is None or predictions.thresholds is None:
        return sensitivity
    cases = (predictions.labels == 1) & (True if among is None else among)
    controls = predictions.labels == 0
    case_count, control_count = (len(np.unique(predictions.groups[m])) for m in (cases, controls))
    odds = logit(np.clip(predictions.scores, 1e-15, 1 - 1e-15))
    generator, target = np.random.default_rng([seed, 2]), predictions.specificity
    ranks = generator.beta((control_count + 1) * target, (control_count + 1) * (1 - target), _DRAWS)
    found = np.zeros(_DRAWS)
    for row in odds:
        cuts = _quantiles(np.sort(row[controls]), ranks)
        found += 1 - np.searchsorted(np.sort(row[cases]), cuts, side="right") / cases.sum()
    hits = case_count * found / len(odds)
    low = np.quantile(generator.beta(hits + 1e-9, case_count - hits + 1), TAIL)
    high = np.quantile(generator.beta(hits + 1, case_count - hits + 1e-9), 1 - TAIL)
    assert sensitivity.low is not None and sensitivity.high is not None
    return Estimate.within(
        sensitivity.value, min(low, sensitivity.low), max(high, sensitivity.high)
    )


def _quantiles(ordered: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    """Weibull's quantiles, continued past the highest value by an exponential tail."""
    count = len(ordered)
    top = ordered[-max(count // 5, 2) :]
    beyond = np.maximum(-np.log(np.maximum((count + 1) * (1 - ranks), 1e-12)), 0)
    inside = np.interp(ranks * (count + 1), np.arange(count) + 1, ordered)
    return inside + beyond * (top[1:] - top[0]).mean()


def warnings(predictions: Predictions, metrics: Mapping[str, Estimate]) -> list[str]:
    target, achieved = predictions.specificity, metrics.get("specificity")
    if target and achieved and achieved.high is not None and achieved.high < target:
        return [f"The threshold was set for a specificity of {target:g}, and gives {achieved}."]
    return []


def read_off_roc(predictions: Predictions, specificity: float) -> Estimate:
    """Sensitivity at the lowest threshold at which the held-out controls reach the specificity.

    The same samples choose the threshold and test it, and the Clopper-Pearson interval takes the
    threshold as known.
    """
    cases = predictions.labels == 1
    controls = predictions.scores[:, ~cases]
    cuts = np.quantile(controls, specificity, axis=1, method="inverted_cdf", keepdims=True)
    hits = (predictions.scores[:, cases] > cuts).sum(axis=1).mean()
    low, high = clopper_pearson(hits, cases.sum())
    return Estimate.within(hits / cases.sum(), float(low), float(high))
