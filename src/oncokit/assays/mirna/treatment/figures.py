"""The figures of a prognosis report."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from oncokit.report import canvas as cv
from oncokit.report.labels import distinct, fit, width

NUMBERED = 10


@cv.styled()
def cancers_figure(cancers: pd.DataFrame) -> Figure:
    """A forest plot of the AUC within each cancer."""
    labels = distinct(fit(name, 2.0) for name in cancers["cancer"])
    counts = zip(labels, cancers["cases"], cancers["samples"], strict=True)
    names = [f"{label}  ({cases:,}/{samples:,})" for label, cases, samples in counts]
    left = max(map(width, names)) + 0.3
    figure, axes = cv.canvas(cv.FULL, 0.18 * len(names), left=left, right=1.4, top=0.1)
    rows = np.arange(len(names))
    value, low, high = cancers[["auc", "low", "high"]].to_numpy(float).T
    axes.hlines(rows, low, high, colors=cv.CONTROL)
    axes.plot(value, rows, "o", color=cv.CONTROL, markersize=4)
    place = axes.get_yaxis_transform()
    for row in np.flatnonzero(np.isfinite(value)).tolist():
        text = f"{value[row]:.2f} ({low[row]:.2f} to {high[row]:.2f})"
        axes.text(1.02, row, text, transform=place, va="center")
    axes.axvline(0.5, color=cv.GREY, linewidth=0.7, linestyle="--")
    cv.name_rows(axes, names)
    axes.set(xlim=(-0.02, 1.02), xlabel="AUC")
    cv.unit_ticks(axes.xaxis)
    return figure


@cv.styled()
def map_figure(regimens: pd.DataFrame, case: str) -> Figure:
    """The first coordinate against each of the others. `regimens` has the commonest first."""
    side = 2.5
    figure, first = cv.canvas(cv.FULL, side, right=cv.FULL - 0.55 - side, top=0.1)
    second = cv.panel(figure, side + 1.15, 0.45, side, side)
    areas = 8 + 220 * regimens["patients"] / regimens["patients"].max()
    for axes, number, name in ((first, 2, "y"), (second, 3, "z")):
        points = axes.scatter(
            regimens["x"], regimens[name], areas, regimens["case_share"],
            cmap="viridis", vmin=0, vmax=1, alpha=0.8, linewidths=0.4, edgecolors="white",
        )  # fmt: skip
        axes.margins(0.12)
        _number(axes, regimens[["x", name]].to_numpy(), np.sqrt(areas.to_numpy()) / 2)
        axes.locator_params(nbins=5)
        axes.set(xlabel="Coordinate 1 (edits)", ylabel=f"Coordinate {number} (edits)")
    key = figure.colorbar(points, cv.panel(figure, 2 * side + 1.28, 0.45, 0.1, side))
    key.set_label(f"Share of {fit(case, 1.7)}")
    key.ax.yaxis.set_label_coords(4.2, 0.5)
    return figure


def _number(axes: Axes, places: np.ndarray, radii: np.ndarray) -> None:
    """Number the first few points, each on its emptiest side. Radii are in points."""
    axes.autoscale_view()
    taken = axes.transData.transform(places) @ [1, 1j] * 72 / axes.figure.dpi
    line = {"arrowstyle": "-", "linewidth": 0.4, "shrinkA": 0, "shrinkB": 0}
    for row, place in enumerate(places[:NUMBERED]):
        steps = (radii[row] + 10) * np.exp(2j * np.pi * np.arange(12) / 12)
        step = steps[(abs(taken[row] + steps[:, None] - taken) - radii).min(axis=1).argmax()]
        taken, radii = np.append(taken, taken[row] + step), np.append(radii, 6)
        axes.annotate(
            str(row + 1), place, (step.real, step.imag), textcoords="offset points",
            ha="center", va="center", arrowprops=line, bbox={"pad": 0, "alpha": 0},
        )  # fmt: skip
