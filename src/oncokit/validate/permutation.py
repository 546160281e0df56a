"""Permutation tests: the whole procedure again, selection included, on permuted labels."""

from dataclasses import dataclass

import numpy as np

from oncokit.compute.runner import Runner
from oncokit.compute.site import Arrays, Site
from oncokit.stats.roc import auc
from oncokit.validate.loop import Job, fit_folds, scatter
from oncokit.validate.splits import Design

MOST_PERMUTATIONS = 1_000_000
_MOST_STEPS = 8


@dataclass(frozen=True, eq=False)
class PermutationTest:
    """`metric` with the true labels, and with each permutation of them."""

    metric: str
    observed: float
    null: np.ndarray
    totals: dict[str, float]  # the sum of each single number in the permuted folds' summaries

    @property
    def p(self) -> float:
        return (1 + int((self.null >= self.observed - 1e-12).sum())) / (1 + len(self.null))


def statistic(design: Design, probabilities: np.ndarray) -> float:
    """The headline metric: the AUC, within studies; for many classes, balanced accuracy."""
    labels = design.labels
    if probabilities.shape[2] > 2:
        right = (probabilities.argmax(axis=2) == labels).mean(axis=0)
        return float(np.mean([right[labels == label].mean() for label in np.unique(labels)]))
    studies = np.zeros_like(labels) if design.studies is None else design.studies
    ordered = pairs = 0.0
    for study in np.unique(studies):
        inside = studies == study
        if count := (labels[inside] == 1).sum() * (labels[inside] == 0).sum():
            ordered += count * auc(labels[inside], probabilities[:, inside, 1]).mean()
            pairs += count
    return ordered / pairs


def _permuted_task(job: Job, task: range, site: Site) -> Arrays:
    """A task is a run of folds, counted through all the permutations; `step` go to each fit."""
    per = len(job.design)
    designs = {i: job.design.permuted(i) for i in range(task.start // per, -(-task.stop // per))}
    results = []
    for low in task:
        indices = range(low, min(low + task.step, task.stop))
        results += fit_folds(
            job.procedure, [designs[i // per].fold(i % per) for i in indices], site
        )
    numbers = [name for name, value in results[0].summary.items() if np.ndim(value) == 0]
    totals = {name: np.sum([result.summary[name] for result in results]) for name in numbers}
    return totals | {"probabilities": np.concatenate([result.probabilities for result in results])}


def permutation_test(
    job: Job, observed: np.ndarray, permutations: int, runner: Runner
) -> PermutationTest:
    """observed: the held-out probabilities with the true labels."""
    design = job.design
    plan = job.procedure.plan(design, runner.device)
    count = permutations * len(design)
    # Cut from the start, so that a run with more permutations reuses this one's checkpoints.
    # Tasks grow as they go: a short run still fills many workers, and a long one schedules less.
    tasks: list[range] = []
    while (low := tasks[-1].stop if tasks else 0) < count:
        size = plan.folds * min(1 + len(tasks) // 16, _MOST_STEPS)
        tasks.append(range(low, min(low + size, count), plan.folds))
    results = runner.map("Permutations", _permuted_task, job, tasks, needs=plan.needs)
    stacked = np.concatenate([packed["probabilities"] for packed in results])
    null = np.empty(permutations)
    for index, rows in enumerate(np.split(stacked, permutations)):
        permuted = design.permuted(index)
        null[index] = statistic(permuted, scatter(permuted, rows))
    metric = "auc" if observed.shape[2] == 2 else "balanced_accuracy"
    names = results[0].keys() - {"probabilities"}
    totals = {name: float(sum(packed[name] for packed in results)) for name in names}
    return PermutationTest(metric, statistic(design, observed), null, totals)
