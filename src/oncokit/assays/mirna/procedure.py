"""The paper's method as a fit step: prepare, select a panel, and tune an SVM at each level."""

import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from oncokit.assays.mirna.expression import Preparation, prepare
from oncokit.compute.arrays import Array, namespace, to_host
from oncokit.compute.digest import digest
from oncokit.compute.site import Arrays, Site
from oncokit.compute.threads import spread
from oncokit.learn.elimination import shrinking_panels
from oncokit.learn.svm import Grid, Svm, fit_svm, fit_svms, inner_splits, most_memory, needs
from oncokit.validate.loop import FoldResult, Job, Plan, Procedure
from oncokit.validate.splits import Design, Fold

INNER_FOLDS = 3
PANEL_SIZES = (100, 80, 60, 40, 30, 20, 10)
_STREAMS = 8  # as many as CUDA has queues for, by default


@dataclass(frozen=True, eq=False)
class Expression:
    """values: `log_rpm` of all samples."""

    values: np.ndarray
    zeros: str = "keep"
    token: str = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "token", digest(self.values))

    def on(self, site: Site) -> Array:
        return site.load(self.token, lambda: site.xp.asarray(self.values))

    def prepared(self, fold: Fold, site: Site) -> tuple[Preparation, Array, Array]:
        """What the fold's training samples teach, then those and the held-out ones prepared."""
        train, test = (self.on(site)[site.xp.asarray(rows)] for rows in (fold.train, fold.test))
        preparation, x = prepare(train, fold.labels, zeros=self.zeros, threads=site.threads)
        return preparation, x, preparation.transform(test)


@dataclass(frozen=True, eq=False)
class Fitted:
    """One fold's model. `panel` numbers the kept miRNAs that the SVMs read."""

    preparation: Preparation
    panel: np.ndarray
    svms: list[Svm]
    result: FoldResult


def columns(x: Array, chosen: np.ndarray) -> Array:
    xp = namespace(x)
    return x if len(chosen) == x.shape[1] else xp.take(x, xp.asarray(chosen), axis=1)


@dataclass(frozen=True, eq=False)
class Diagnosis(Procedure):
    """parents: (levels, classes), each class's node at each level, from coarse to fine."""

    expression: Expression
    parents: np.ndarray
    grid: Grid = field(default_factory=Grid)
    select: int | None = None
    engine: str = "batched"

    @property
    def sizes(self) -> list[int]:
        """The panel sizes whose accuracy is reported, from the largest."""
        return sorted({*PANEL_SIZES, self.select}, reverse=True) if self.select else []

    def plan(self, design: Design, device: str) -> Plan:
        samples, values = len(design.labels), self.expression.values
        rest = 12 * values.size + 100 * samples * self.parents.shape[1] * len(self.grid.c)
        if device == "gpu" and self.engine == "batched":
            each = needs(samples, len(self.grid.gamma)) + rest
            folds = min(max((24 << 30) // each, 1), _STREAMS)
            return Plan(folds, 1, folds * each)
        return Plan(needs=min(needs(samples), most_memory(self.parents[:, design.labels])) + rest)

    def fit(
        self, folds: Sequence[Fold], site: Site, tallies: Sequence[Arrays] | None = None
    ) -> list[FoldResult]:
        memory = int(site.memory * min(site.share, 1 / len(folds)))
        self.expression.on(site)
        return _together(lambda fold: self.train(fold, site, memory).result, folds, site)

    def train(self, fold: Fold, site: Site, memory: int) -> Fitted:
        options: dict[str, Any] = {"engine": self.engine, "threads": site.threads, "memory": memory}
        preparation, x, held_out = self.expression.prepared(fold, site)
        splits, panel = inner_splits(fold, INNER_FOLDS), np.arange(x.shape[1])
        if self.select:
            panels = [panel, *shrinking_panels(x, fold.labels, self.sizes, self.select, **options)]
            panel = panels[2 + self.sizes.index(self.select)]
            splits = [
                replace(split, x=columns(x, self._panel(x, fold.labels, split.train, options)))
                for split in splits
                if len(np.unique(fold.labels[split.train])) > 1
            ]
        svms = fit_svms(
            columns(x, panel), self.parents[:, fold.labels], splits,
            classes=(self.parents.max(axis=1) + 1).tolist(), grid=self.grid, **options,
        )  # fmt: skip
        *above, finest = (to_host(svm.probabilities(columns(held_out, panel))) for svm in svms)
        summary = {f"level {i}": shares.astype(np.float32) for i, shares in enumerate(above)}
        summary["panel"] = preparation.kept[panel]
        summary["settings"] = np.array([svm.setting for svm in svms])
        summary["unconverged"] = np.array(sum(svm.unconverged for svm in svms))
        if self.select and len(fold.test):
            calls = _calls_by_size(x, fold.labels, held_out, panels, svms[-1], options)
            summary["calls"] = np.stack(list(calls), axis=1)
            summary["sizes"] = np.array([len(chosen) for chosen in panels])
        return Fitted(preparation, panel, svms, FoldResult(finest, summary))

    def _panel(
        self, x: Array, labels: np.ndarray, rows: np.ndarray, options: dict[str, Any]
    ) -> np.ndarray:
        """The panel that an inner fold selects for itself."""
        assert self.select
        sizes = [size for size in self.sizes if size >= self.select]
        own = x[namespace(x).asarray(rows)]
        return shrinking_panels(own, labels[rows], sizes, self.select, **options)[-1]


def _calls_by_size(
    x: Array, labels: np.ndarray, held_out: Array, panels: Sequence[np.ndarray], tuned: Svm,
    options: dict[str, Any],
) -> Iterator[np.ndarray]:  # fmt: skip
    """Each panel's held-out calls, with the settings and calibration of the chosen one."""
    grid, found = Grid(tuned.setting[:1], tuned.setting[1:]), {}
    for panel in panels:
        if len(panel) not in found:  # they are nested
            svm = fit_svm(
                columns(x, panel), labels, [], classes=len(tuned.sizes), grid=grid, **options
            )
            svm = replace(svm, slope=tuned.slope, offsets=tuned.offsets)
            found[len(panel)] = to_host(svm.probabilities(columns(held_out, panel)).argmax(axis=1))
        yield found[len(panel)]


def _together(
    work: Callable[[Fold], FoldResult], folds: Sequence[Fold], site: Site
) -> list[FoldResult]:
    """On a GPU, a stream for each fold: alone, one would leave it waiting on its largest pair."""
    if site.device != "gpu" or len(folds) == 1:
        return [work(fold) for fold in folds]
    cuda = site.xp.cuda
    # Streams are kept, as CuPy pools freed memory by stream.
    streams = site.load(
        "streams", lambda: [cuda.Stream(non_blocking=True) for _ in range(_STREAMS)]
    )
    compiled = site.load("SVM kernels compiled", threading.Event)
    first = [] if compiled.is_set() else [work(folds[0])]
    compiled.set()
    cuda.Device().synchronize()

    def on_stream(index: int) -> FoldResult:
        streams[index].use()
        try:
            return work(folds[index])
        finally:
            cuda.Stream.null.use()

    return first + spread(on_stream, range(len(first), len(folds)), _STREAMS)


def final_task(job: Job, task: None, site: Site) -> Arrays:
    """The model's arrays, from all samples."""
    method = job.procedure
    assert isinstance(method, Diagnosis)
    fitted = method.train(job.design.everyone(), site, int(site.memory * site.share))
    summary = {name: fitted.result.summary[name] for name in ("settings", "unconverged")}
    arrays = fitted.preparation.arrays() | summary | {"panel": fitted.panel}
    for level, svm in enumerate(fitted.svms):
        arrays |= level_arrays(level, svm) | {f"losses {level}": svm.losses}
    return arrays


def level_arrays(level: int, svm: Svm) -> Arrays:
    """Support vectors are rows of the training profiles, so only their numbers are kept."""
    arrays = svm.arrays() | {"svm_support": svm.support}
    return {f"level{level}_{name}": a for name, a in arrays.items() if name != "svm_vectors"}
