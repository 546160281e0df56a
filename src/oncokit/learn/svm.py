"""RBF support vector machines: tuned on inner folds, calibrated, and exported as arrays."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from oncokit.compute.arrays import Array, namespace, on_gpu, to_host
from oncokit.errors import DataError, UsageError
from oncokit.learn.svm_calibration import calibrate, couple
from oncokit.learn.svm_solver import Solver
from oncokit.learn.svm_solver import needs as needs

TUNING_TOLERANCE = 1e-3  # libsvm's default
FINAL_TOLERANCE = 1e-5  # at which devices and engines agree on probabilities
_USUAL_SLOPE = 3.0
_BLOCK = 1 << 22  # values that the predictor holds at once


@dataclass(frozen=True)
class Grid:
    """The settings to try. A `relative` gamma is a multiple of 1 / the features' total variance."""

    c: Sequence[float] = (1.0, 10.0, 100.0)
    gamma: Sequence[float] = (0.25, 0.5, 1.0)
    relative: bool = True

    def __post_init__(self) -> None:
        for name in ("c", "gamma"):
            given = getattr(self, name)
            try:
                numbers = np.asarray(given.split(",") if isinstance(given, str) else given, float)
            except (TypeError, ValueError):
                numbers = np.empty(0)
            values = np.unique(numbers).tolist()
            if not (0 < len(values) <= 20 and all(1e-12 <= value <= 1e6 for value in values)):
                raise UsageError(
                    f"--{name} takes 1 to 20 positive numbers up to a million, such as 0.5,2, "
                    f"not '{given}'."
                )
            object.__setattr__(self, name, tuple(values))


@dataclass(frozen=True, eq=False)
class Split:
    """An inner fold, as row numbers.

    Where a supervised step was rerun within it, it brings its own `x`; and its own `labels`, if
    that step added rows.
    """

    train: np.ndarray
    test: np.ndarray
    x: Array = None
    labels: np.ndarray | None = None


def inner_splits(fold: Any, count: int) -> list[Split]:
    """A `validate.splits.Fold`'s inner folds, as positions within its training samples."""
    return [
        Split(np.searchsorted(fold.train, inner.train), np.searchsorted(fold.train, inner.test))
        for inner in fold.inner(count)
    ]


@dataclass(frozen=True, eq=False)
class Svm:
    """A fitted model. Its arrays are on the host, but for `vectors` and `alphas`.

    support: the training rows that are `vectors`, sorted by class; `sizes` of them in each.
    alphas: (opposing class, vectors); intercepts: (classes, classes).
    setting: C and gamma as the grid gives them.
    losses, accuracies: held out, for each (gamma, C) of the grid. A sample counts as right when its
    class beats every other.
    held_out: with two classes, the inner folds' probabilities, in the order of their test rows.
    """

    support: np.ndarray
    vectors: Array
    sizes: np.ndarray
    alphas: Array
    intercepts: Array
    c: float
    gamma: float
    slope: float
    offsets: np.ndarray
    setting: tuple[float, float]
    unconverged: int = 0
    losses: np.ndarray = field(default_factory=lambda: np.empty((0, 0)))
    accuracies: np.ndarray = field(default_factory=lambda: np.empty((0, 0)))
    held_out: np.ndarray | None = None

    def _exported(self) -> dict[str, Any]:
        names = ("vectors", "sizes", "alphas", "intercepts", "c", "gamma", "slope", "offsets")
        centre = self.vectors.mean(axis=0, dtype=np.float64)
        shifted = self.vectors - centre
        derived = {"svm_centre": centre, "svm_squares": (shifted * shifted).sum(axis=1)}
        return {f"svm_{name}": getattr(self, name) for name in names} | derived

    def arrays(self) -> dict[str, np.ndarray]:
        """What `kernel_probabilities` needs."""
        return {name: to_host(array) for name, array in self._exported().items()}

    def margins(self, x: Array) -> Array:
        """(samples, classes, classes): the decision value of the first class against the second."""
        return kernel_margins(self._exported(), x)

    def probabilities(self, x: Array) -> Array:
        return kernel_probabilities(self._exported(), x)


def _margin_blocks(arrays: Mapping[str, Any], x: Array) -> Iterator[Array]:
    xp = namespace(x)
    # In float64, so that a sample scores the same alone as in a batch.
    vectors, centre, squares, alphas, intercepts = (
        xp.asarray(arrays[f"svm_{name}"], np.float64)
        for name in ("vectors", "centre", "squares", "alphas", "intercepts")
    )
    gamma, ends = float(arrays["svm_gamma"]), np.cumsum(arrays["svm_sizes"]).tolist()
    size = max(_BLOCK // max(len(vectors), len(ends) ** 2), 1)
    for low in range(0, max(len(x), 1), size):
        block = x[low : low + size] - centre
        kernel = vectors @ (2 * gamma * block.T)
        kernel -= gamma * squares[:, None]
        kernel -= gamma * (block * (block + 2 * centre)).sum(axis=1)
        xp.exp(kernel, out=kernel)
        runs = map(slice, [0, *ends], ends)
        pulls = xp.stack([alphas[:, run] @ kernel[run] for run in runs]).transpose(2, 0, 1)
        yield pulls - pulls.swapaxes(1, 2) + intercepts


def kernel_margins(arrays: Mapping[str, Any], x: Array) -> Array:
    return namespace(x).concatenate(list(_margin_blocks(arrays, x)))


def kernel_probabilities(arrays: Mapping[str, Any], x: Array) -> Array:
    """(samples, classes), where x is. A class that training lacked has probability zero."""
    xp = namespace(x)
    offsets, present = xp.asarray(arrays["svm_offsets"]), xp.asarray(arrays["svm_sizes"] > 0)
    slope = float(arrays["svm_slope"])
    return xp.concatenate([couple(m, slope, offsets, present) for m in _margin_blocks(arrays, x)])


class SortedSet:
    """Samples in an order that makes every class of every level one run.

    labels: (levels, samples), from coarse to fine, each class lying within one of the level above.
    """

    def __init__(self, labels: np.ndarray, classes: Sequence[int]) -> None:
        self.order = np.lexsort(labels[::-1])
        self.place = np.argsort(self.order)
        self.labels = labels[:, self.order]
        self.spans = []
        for level, count in zip(self.labels, classes, strict=True):
            present, first, sizes = np.unique(level, return_index=True, return_counts=True)
            if np.count_nonzero(np.diff(level)) != len(present) - 1:
                raise ValueError("each class must lie within one class of the level above")
            spans = np.zeros((count, 2), np.int64)
            spans[present] = np.stack([first, first + sizes], axis=1)
            self.spans.append(spans)

    def centred(self, x: Array) -> Array:
        xp = namespace(x)
        rows = x[xp.asarray(self.order)]
        rows -= rows.mean(axis=0)
        return rows.astype(np.float32, copy=False)


class HeldOut(NamedTuple):
    """margins: (settings, opposing class, test samples). A test is `fair` if its inner fold was
    trained on the sample's class and another."""

    margins: Array
    labels: np.ndarray
    fair: np.ndarray


class _Training:
    """One matrix, with its distances."""

    def __init__(
        self, x: Array, labels: np.ndarray, classes: Sequence[int], weights: np.ndarray | None,
        grid: Grid, options: Mapping[str, Any],
    ) -> None:  # fmt: skip
        self.x = x if x.dtype.kind == "f" else x.astype(np.float32)
        self.rows, self.grid = SortedSet(labels, classes), grid
        centred = self.rows.centred(self.x)
        variance = float((centred * centred).sum(dtype=np.float64)) / len(x)
        if not math.isfinite(variance):
            raise DataError("An SVM's features must be finite, and of a size that float32 holds.")
        scale = 1 / variance if grid.relative and variance > 0 else 1.0
        self.gammas = [gamma * scale for gamma in grid.gamma]
        if not on_gpu(x):
            options = {**options, "memory": min(options["memory"] or np.inf, most_memory(labels))}
        self.solver = Solver(centred, **options)
        self.weights = np.ones(len(x), np.float32)  # rows that a split added count once
        if weights is not None:
            self.weights[: len(weights)] = weights
        self.unconverged: Any = 0

    def held_out(self, splits: Sequence[Split], level: int) -> list[HeldOut]:
        rows, xp = self.rows, namespace(self.x)
        spans, labels = rows.spans[level], rows.labels[level]
        columns = np.zeros((len(splits), len(self.x)), np.float32)
        for column, split in zip(columns, splits, strict=True):
            column[rows.place[split.train]] = self.weights[split.train]
        found = self.solver.solve(spans, columns, self.gammas, self.grid.c, TUNING_TOLERANCE)
        self.unconverged += found.unconverged.sum()
        parts = []
        for index, split in enumerate(splits):
            test, taught = rows.place[split.test], np.unique(labels[columns[index] > 0])
            margins = xp.take(found.margins[:, index], xp.asarray(test), axis=3)
            shape = len(self.gammas) * len(self.grid.c), len(spans), len(test)
            fair = np.isin(labels[test], taught) & (len(taught) > 1)
            parts.append(HeldOut(margins.reshape(shape), labels[test], fair))
        return parts

    def fit(self, level: int, setting: int, **tuning: Any) -> Svm:
        rows, xp = self.rows, namespace(self.x)
        g, c = divmod(setting, len(self.grid.c))
        gamma, cost, spans = self.gammas[g], self.grid.c[c], rows.spans[level]
        weights = self.weights[None, rows.order]
        found = self.solver.solve(spans, weights, [gamma], [cost], FINAL_TOLERANCE)
        alphas, labels = found.alphas[0, 0, 0], rows.labels[level]
        support = np.flatnonzero(to_host((alphas > 0).any(axis=0)))
        support = support[np.argsort(labels[support], kind="stable")]
        return Svm(
            rows.order[support], self.x[xp.asarray(rows.order[support])],
            np.bincount(labels[support], minlength=len(spans)), alphas[:, xp.asarray(support)],
            found.intercepts[0, 0, 0], cost, gamma, setting=(cost, self.grid.gamma[g]),
            unconverged=int(found.unconverged.sum() + self.unconverged), **tuning,
        )  # fmt: skip


def _choose(parts: Sequence[HeldOut], classes: int, grid: Grid) -> tuple[int, dict[str, Any]]:
    """The setting with the least held-out loss, and its calibration.

    Where the inner folds can judge nothing, it is the middle of the grid, uncalibrated.
    """
    shape = len(grid.gamma), len(grid.c)
    best = shape[0] // 2 * shape[1] + shape[1] // 2
    found: dict[str, Any] = {"slope": _USUAL_SLOPE, "offsets": np.zeros(classes)}
    if not parts:
        return best, found
    xp = namespace(parts[0].margins)
    everyone = xp.concatenate([part.margins for part in parts], axis=2)
    truth = np.concatenate([part.labels for part in parts])
    fair = np.flatnonzero(np.concatenate([part.fair for part in parts]))
    labels = truth[fair]
    judged = np.bincount(labels, minlength=classes) > 0  # any other class keeps an offset of zero
    if judged.sum() > 1:
        margins = xp.take(everyone, xp.asarray(fair), axis=2)
        fitted = calibrate(margins, labels, judged)
        best = int(np.flatnonzero(fitted.loss <= fitted.loss.min() + 1e-4)[0])
        rivals = xp.asarray(judged[:, None] & (np.arange(classes)[:, None] != labels))
        accuracies = to_host(((margins > 0) | ~rivals).all(axis=1).mean(axis=1))
        found = {"slope": float(fitted.slope[best]), "offsets": fitted.offsets[best]}
        found |= {"losses": fitted.loss.reshape(shape), "accuracies": accuracies.reshape(shape)}
    if classes == 2:
        decisions = to_host(everyone[best].sum(axis=0)) * (2.0 * truth - 1)
        pairs = decisions[:, None, None] * np.array([[0, -1], [1, 0]])
        found["held_out"] = couple(pairs, found["slope"], found["offsets"], np.ones(2, bool))
    return best, found


def most_memory(labels: np.ndarray) -> int:
    """Bytes worth taking for labels (levels, samples): 2 GB, or what the largest pair needs."""
    pair = max(int(np.sort(np.bincount(level))[-2:].sum()) for level in labels)
    return max(2 << 30, needs(pair))


def fit_svms(
    x: Array, labels: np.ndarray, splits: Sequence[Split], *, classes: Sequence[int],
    grid: Grid | None = None, weights: np.ndarray | None = None,
    engine: str = "batched", threads: int = 1, memory: int | None = None,
) -> list[Svm]:  # fmt: skip
    """`fit_svm` for each row of labels (levels, samples), from one set of distances.

    Levels go from coarse to fine, and each class lies within one class of the level above.
    """
    grid, levels = grid or Grid(), range(len(labels))
    options = {"engine": engine, "threads": threads, "memory": memory}
    parts: list[list[HeldOut]] = [[] for _ in levels]
    separate = any(split.x is not None for split in splits)
    unconverged = 0
    for split in splits if separate else ():
        own = labels if split.labels is None else np.atleast_2d(split.labels)
        inner = _Training(x if split.x is None else split.x, own, classes, weights, grid, options)
        for level in levels:
            parts[level] += inner.held_out([split], level)
        unconverged += inner.unconverged
        del inner  # its matrices, before the next are made
    training = _Training(x, labels, classes, weights, grid, options)
    fitted = []
    for level in levels:
        training.unconverged, unconverged = unconverged, 0
        if not separate and splits:
            parts[level] = training.held_out(splits, level)
        setting, tuning = _choose(parts[level], classes[level], grid)
        fitted.append(training.fit(level, setting, **tuning))
    return fitted


def fit_svm(
    x: Array, labels: np.ndarray, splits: Sequence[Split], *, classes: int | None = None,
    **options: Any,
) -> Svm:  # fmt: skip
    """Choose C and gamma by held-out log loss over `splits`, calibrate there, and fit all of x.

    x: (samples, features), already scaled; labels: codes from 0, on the host. The options are
    `grid`, `weights` (each sample's multiple of C), `engine`, `threads` and `memory` (bytes).
    With no splits the middle of the grid is used, and probabilities are not calibrated.
    """
    labels = np.asarray(labels, np.int64)
    count = classes or max(int(labels.max()) + 1, 2)
    return fit_svms(x, labels[None], splits, classes=[count], **options)[0]
