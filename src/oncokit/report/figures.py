"""The figures that every classifier's report shares."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from oncokit.report import canvas as cv
from oncokit.report.labels import distinct, fit, width, wrap
from oncokit.stats.estimate import Estimate
from oncokit.stats.roc import Band
from oncokit.validate.predictions import Predictions

_NAME_ROOM = 2.1  # inches


@cv.styled()
def distribution_figure(
    scores: np.ndarray, labels: np.ndarray, names: Sequence[str], case_name: str, threshold: float
) -> Figure:
    """A histogram of scores (samples,) for each class that has samples."""
    kinds = np.unique(labels).astype(int)
    keys = [f"{fit(names[kind], _NAME_ROOM)} (n = {(labels == kind).sum():,})" for kind in kinds]
    figure, axes = cv.canvas(top=cv.legend_shape(keys, cv.HALF)[1])
    edges = np.arange(21) / 20
    # Bins are closed on the right, as a score at the threshold is not called a case.
    bins = np.searchsorted(edges[1:-1], scores, side="left")
    handles = []
    for kind in kinds:
        counts = np.bincount(bins[labels == kind], minlength=len(edges) - 1)
        handles.append(_histogram(axes, edges, counts, cv.COLOURS[kind], "--" if kind else "-"))
    _count_axis(axes, "Samples")
    cv.probability_axis(axes, case_name, threshold)
    cv.legend(figure, handles, keys)
    return figure


@cv.styled()
def threshold_figure(curves: Mapping[str, Band], threshold: float) -> Figure:
    """Sensitivity and specificity, or the one that there is, against the threshold."""
    figure, axes = cv.canvas()
    looks = {"sensitivity": (cv.CASE, "--"), "specificity": (cv.CONTROL, "-")}
    handles = [_band(axes, band, *looks[name]) for name, band in curves.items()]
    axes.axvline(threshold, color=cv.GREY, linewidth=0.7, linestyle="--")
    unit_square(axes, "Threshold", " or ".join(curves).capitalize())
    cv.legend(figure, handles, [name.capitalize() for name in curves])
    return figure


@cv.styled()
def roc_figure(band: Band, area: Estimate) -> Figure:
    """The ROC curve with its band."""
    figure, axes = cv.canvas()
    axes.plot([0, 1], [0, 1], color=cv.GREY, linewidth=0.7, linestyle=":")
    curve = _band(axes, band, cv.INK, "-")
    unit_square(axes, "1 − specificity", "Sensitivity")
    cv.legend(figure, [curve], [f"AUC {area}"])
    return figure


@cv.styled()
def strata_figure(
    predictions: Predictions, levels: pd.Categorical, column: str, *, paired: bool = False
) -> Figure:
    """Scores in one row per level, by class, with medians; `paired` joins each group's scores."""
    codes, labels = np.asarray(levels.codes), predictions.labels
    scores = predictions.scores.mean(axis=0)
    names = distinct(wrap(level, _NAME_ROOM) for level in levels.categories)
    kinds = np.unique(labels).astype(int)
    keys = [*(fit(predictions.classes[kind], 1.9) for kind in kinds), "Median"]
    left = max(map(width, names)) + 0.25
    row_height = float(np.clip(7.5 / len(names), 0.27, 0.45))
    figure, axes = cv.canvas(cv.FULL, row_height * len(names), left=left, top=0.45)
    shared = np.isin(codes, np.intersect1d(codes[labels == 0], codes[labels == 1]))
    rows = codes + np.where(shared, 0.44 * (labels - 0.5), 0)
    y, medians = rows.copy(), []
    for row in np.unique(rows):
        members = rows == row
        reach = 0.15 if shared[members][0] else 0.3
        if not paired:  # joined points stay on their row, where the lines end
            y[members] += reach * cv.spread(scores[members])
        middle = np.median(scores[members])
        medians += [(middle, row - reach - 0.05), (middle, row + reach + 0.05), (np.nan, np.nan)]
    if paired:
        _join_groups(axes, predictions.groups, codes, scores, rows)
    handles = [cv.dots(axes, scores[labels == kind], y[labels == kind], kind) for kind in kinds]
    handles += axes.plot(*np.transpose(medians), color=cv.INK, solid_capstyle="butt")
    cv.name_rows(axes, names)
    cv.probability_axis(axes, predictions.classes[1], predictions.threshold)
    above = 1 + 0.06 / (row_height * len(names))
    axes.text(0, above, fit(column, 3.5), transform=axes.transAxes, weight="bold")
    cv.legend(figure, handles, keys)
    return figure


@cv.styled()
def confusion_figure(counts: np.ndarray, classes: Sequence[str]) -> Figure:
    """Counts (true, predicted), shaded by their share of the true class."""
    names = distinct(fit(name, 1.7) for name in classes)
    margin = max(map(width, names)) + 0.45
    side = min(max(0.42 * len(names), 1.8), cv.FULL - margin - 0.15)
    slack = (cv.FULL - margin - side) / 2
    figure, axes = cv.canvas(
        cv.FULL, side, left=margin + slack, right=slack, top=0.1, bottom=margin
    )
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto", interpolation="none")
    cell = 72 * side / len(names)  # points
    size, gap = min(8, 0.85 * cell), 0.05 / side
    look: dict[str, Any] = {
        "transform": axes.transAxes,
        "size": size,
        "ha": "right",
        "va": "center",
    }
    for index, name in enumerate(names):
        at = (index + 0.5) / len(names)
        axes.text(-gap, 1 - at, name, **look)
        axes.text(at, -gap, name, rotation=90, rotation_mode="anchor", **look)
    for row, column in np.argwhere(counts >= 0.05):
        count = counts[row, column]  # a mean over repeats need not be whole
        text = f"{count:.{int(count < 10 or cell > 20)}f}".removesuffix(".0")
        colour = "white" if shares[row, column] > 0.6 else cv.INK
        digits = min(size, 1.45 * cell / len(text))
        axes.text(column, row, text, size=digits, color=colour, ha="center", va="center_baseline")
    axes.set(xticks=[], yticks=[], xlabel="Predicted class", ylabel="True class")
    axes.xaxis.set_label_coords(0.5, (0.25 - margin) / side)
    axes.yaxis.set_label_coords((0.25 - margin) / side, 0.5)
    axes.spines[:].set_visible(True)
    return figure


@cv.styled()
def permutation_figure(null: np.ndarray, observed: float, metric: str) -> Figure:
    """The metric under permuted labels, against its observed value."""
    figure, axes = cv.canvas()
    counts, edges = np.histogram(null, bins=40, range=(min(null.min(), observed, 0), 1))
    shuffled = _histogram(axes, edges, counts, cv.GREY, "-")
    line = axes.axvline(observed, color=cv.CASE)
    axes.set(xlim=(edges[0] - 0.02, 1.02), xlabel=metric)
    _count_axis(axes, "Permutations")
    cv.legend(figure, [shuffled, line], ["Permuted labels", f"Observed ({observed:.2f})"])
    return figure


def _histogram(
    axes: Axes, edges: np.ndarray, counts: np.ndarray, colour: str, dashes: str
) -> object:
    heights = np.pad(np.repeat(counts, 2), 1)
    return axes.fill(np.repeat(edges, 2), heights, fc=(colour, 0.3), ec=colour, ls=dashes, lw=0.9)[
        0
    ]


def _count_axis(axes: Axes, label: str) -> None:
    axes.set_ylim(bottom=0)
    axes.yaxis.set_major_locator(MaxNLocator(4, integer=True, steps=[1, 2, 5, 10]))
    axes.set_ylabel(label)


def _band(axes: Axes, band: Band, colour: str, dashes: str) -> object:
    axes.fill_between(band.x, band.low, band.high, color=colour, alpha=0.17, linewidth=0)
    return axes.plot(band.x, band.value, color=colour, linestyle=dashes)[0]


def unit_square(axes: Axes, across: str, up: str) -> None:
    """Both axes from 0 to 1, with these labels."""
    axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), xlabel=across, ylabel=up)
    cv.unit_ticks(axes.xaxis)
    cv.unit_ticks(axes.yaxis)


def _join_groups(
    axes: Axes, groups: np.ndarray, codes: np.ndarray, scores: np.ndarray, rows: np.ndarray
) -> None:
    means = pd.DataFrame({"x": scores, "y": rows}).groupby([groups, codes]).mean()
    starts = np.flatnonzero(np.diff(means.index.get_level_values(0))) + 1
    path = np.insert(means.to_numpy(), starts, np.nan, axis=0)
    axes.plot(*path.T, color=cv.GREY, linewidth=0.5, alpha=0.6)
