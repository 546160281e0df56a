"""The one cross-validation loop. It hands sample indices to a procedure, and needs no matrix."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from oncokit.compute.runner import Runner
from oncokit.compute.site import Arrays, Site
from oncokit.validate.splits import Design, Fold


@dataclass(frozen=True)
class Plan:
    """How a procedure's work is cut into tasks. It must not depend on the number of workers.

    `folds` go to `fit` together. With `parts` above 1, each fold's `tally` is first spread over
    that many tasks. `needs` is a task's peak memory in bytes.
    """

    folds: int = 1
    parts: int = 1
    needs: int = 0


@dataclass(frozen=True, eq=False)
class FoldResult:
    """probabilities: (held-out samples, classes). `summary` is small, and of fixed keys."""

    probabilities: np.ndarray
    summary: Arrays = field(default_factory=dict)


class Procedure:
    """Everything that an assay learns from data, with the data. It goes to each worker once."""

    def plan(self, design: Design, device: str) -> Plan:
        return Plan()

    def fit(
        self, folds: Sequence[Fold], site: Site, tallies: Sequence[Arrays] | None = None
    ) -> list[FoldResult]:
        """Train on each fold's `train` alone, and score its `test`."""
        raise NotImplementedError

    def tally(self, fold: Fold, part: int, parts: int, site: Site) -> Arrays:
        """One share of a fold's resampling. The shares are added up and given to `fit`."""
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class Job:
    """What all the tasks of a validation share."""

    procedure: Procedure
    design: Design


@dataclass(frozen=True, eq=False)
class Validation:
    """probabilities: (repeats, samples, classes); a summary for each fold of each repeat."""

    probabilities: np.ndarray
    summaries: list[Arrays]


def fit_folds(
    procedure: Procedure, folds: Sequence[Fold], site: Site, tallies: Sequence[Arrays] | None = None
) -> list[FoldResult]:
    """`procedure.fit`, on fewer folds at a time where memory is short."""
    at_once = max(int(len(folds) * site.share), 1)
    spans = (slice(low, low + at_once) for low in range(0, len(folds), at_once))
    return [r for s in spans for r in procedure.fit(folds[s], site, tallies and tallies[s])]


def blocks(count: int, size: int) -> list[range]:
    """0 to `count`, cut evenly into as few runs as `size` allows."""
    pieces = -(-count // size)
    return [range(count * i // pieces, count * (i + 1) // pieces) for i in range(pieces)]


def _tally_task(job: Job, task: tuple[int, int, int], site: Site) -> Arrays:
    index, part, parts = task
    return job.procedure.tally(job.design.fold(index), part, parts, site)


def _fit_task(job: Job, task: tuple[range, list[Arrays] | None], site: Site) -> Arrays:
    indices, tallies = task
    results = fit_folds(job.procedure, [job.design.fold(i) for i in indices], site, tallies)
    packed = {"probabilities": np.concatenate([result.probabilities for result in results])}
    for position, result in enumerate(results):
        packed |= {f"{position}:{name}": array for name, array in result.summary.items()}
    return packed


def scatter(design: Design, stacked: np.ndarray) -> np.ndarray:
    """Held-out rows in fold order, as (repeats, samples, classes)."""
    order = np.argsort(design.assignment, axis=1, stable=True)
    out = np.empty((*order.shape, stacked.shape[1]))
    out[np.arange(len(order))[:, None], order] = stacked.reshape(out.shape)
    return out


def cross_validate(job: Job, runner: Runner) -> Validation:
    """Every sample's held-out probabilities, in each repeat."""
    design = job.design
    plan = job.procedure.plan(design, runner.device)
    spans = blocks(len(design), plan.folds)
    tallies: list[Arrays] = []
    if plan.parts > 1:
        pieces = [(i, part, plan.parts) for i in range(len(design)) for part in range(plan.parts)]
        shares = runner.map("Resampling", _tally_task, job, pieces, needs=plan.needs)
        for low in range(0, len(shares), plan.parts):
            own = shares[low : low + plan.parts]
            tallies.append({name: np.sum([s[name] for s in own], axis=0) for name in own[0]})
    tasks = [(span, tallies[span.start : span.stop] or None) for span in spans]
    results = runner.map("Cross-validation", _fit_task, job, tasks, needs=plan.needs)
    summaries: list[Arrays] = [{} for _ in range(len(design))]
    for span, packed in zip(spans, results, strict=True):
        for key in packed.keys() - {"probabilities"}:
            position, _, name = key.partition(":")
            summaries[span[int(position)]][name] = packed[key]
    stacked = np.concatenate([packed["probabilities"] for packed in results])
    return Validation(scatter(design, stacked), summaries)
