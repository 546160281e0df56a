"""The comparison report's own figures: transfer between studies, and feature importance."""

from collections.abc import Sequence
from os.path import commonprefix

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from oncokit.assays.microbiome.importance import PER_STUDY
from oncokit.report import canvas as cv
from oncokit.report.labels import distinct, fit, fit_lineage, width

_ROW = 0.19  # inches
_NUMBERED = 14  # the most studies whose cells have room for a number


def _short(studies: Sequence[str]) -> list[str]:
    """Without a long ending that all share."""
    shared = len(commonprefix([name[:0:-1] for name in studies]))  # noqa: RUF071
    ending = studies[0][len(studies[0]) - shared :].lstrip("0123456789")
    cut = len(ending) if len(ending) > 8 and len(studies) > 1 else 0
    return distinct(fit(name[: len(name) - cut], 1.4) for name in studies)


def _name_columns(axes: Axes, names: Sequence[str]) -> None:
    axes.set_xlim(-0.5, len(names) - 0.5)
    axes.set_xticks(range(len(names)), names, rotation=45, ha="right", rotation_mode="anchor")
    room = axes.bbox.width / axes.figure.dpi / len(names)
    axes.tick_params(axis="x", length=0, labelsize=min(8, 50 * room))


def _heat(axes: Axes, areas: np.ndarray, rows: Sequence[str], title: str) -> None:
    columns = areas.shape[1]
    axes.pcolormesh(
        np.arange(columns + 1) - 0.5, np.arange(len(rows) + 1) - 0.5, areas,
        cmap="Blues", vmin=0.5, vmax=1, rasterized=columns > 40,
    )  # fmt: skip
    cv.name_rows(axes, rows)
    axes.set_xticks([])
    axes.spines["bottom"].set_visible(False)
    axes.set_title(title, loc="left", size=8, weight="bold", y=1)
    for (row, column), area in np.ndenumerate(areas) if columns <= _NUMBERED else ():
        text = "–" if np.isnan(area) else f"{area:.2f}"
        axes.text(column, row, text, ha="center", va="center", c="w" if area > 0.8 else cv.INK)


@cv.styled()
def transfer_figure(matrix: np.ndarray, studies: Sequence[str], models: pd.DataFrame) -> Figure:
    """matrix: AUCs (trained on, scored in); models: AUCs of held-out studies, a row per model."""
    names = _short(studies)
    longest = max(map(width, names))
    margin = max(longest, *map(width, models.index)) + 0.25
    across = min(0.65 * len(names), cv.FULL - margin - 0.15)
    left, bottom = margin + (cv.FULL - margin - across) / 2, 0.72 * longest + 0.25
    upper, lower = _ROW * len(names), _ROW * len(models)
    figure = Figure(figsize=(cv.FULL, bottom + lower + upper + 0.65))
    first = cv.panel(figure, left, bottom + lower + 0.35, across, upper)
    _heat(first, matrix, names, "Trained on one study")
    second = cv.panel(figure, left, bottom, across, lower)
    _heat(second, models.to_numpy(), list(models.index), "Trained on the others")
    _name_columns(second, names)
    return figure


@cv.styled()
def importance_figure(top: pd.DataFrame, classes: Sequence[str]) -> Figure:
    """top: rows of `importance.importance`."""
    names = distinct(fit_lineage(name, 2.6) for name in top["feature"])
    studies = [column for column in top if column.startswith(PER_STUDY)]
    short = _short([column.removeprefix(PER_STUDY) for column in studies]) if studies else []
    keys = [f"Higher in {fit(name, 2)}" for name in classes]
    left, up, rows = max(map(width, names)) + 0.25, _ROW * len(names), np.arange(len(names))
    side = min(max(0.3 * len(studies), 1.3), 2.2)
    bottom = max([0.45, *(0.72 * width(name) + 0.2 for name in short)])
    figure, bars = cv.canvas(cv.FULL, up, left=left, right=side + 0.5, bottom=bottom)
    colours = np.where(top["higher_in"] == classes[1], cv.CASE, cv.CONTROL)
    bars.barh(rows, top["importance"], 0.65, color=list(colours))
    bars.set_xlabel("Held-out importance")
    bars.locator_params("x", nbins=4)
    cv.name_rows(bars, names)
    grid = cv.panel(figure, cv.FULL - side - 0.2, bottom, side, up)
    cv.name_rows(grid, [""] * len(names))
    if studies:
        values = top[studies].to_numpy()
        row, column = np.nonzero(values)
        areas = 3 + 90 * np.abs(values[row, column]) / np.abs(values).max()
        faces = np.where(values[row, column] > 0, colours[row], "#ffffff")
        grid.scatter(column, row, areas, list(faces), edgecolors=list(colours[row]), linewidths=0.6)
        _name_columns(grid, short)
    else:
        grid.barh(rows, top["top_share"], 0.65, color=cv.GREY)
        grid.set_xticks([0, 0.5, 1], ["0", "0.5", "1"])
        grid.set_xlabel("Share of folds")
    cv.legend(figure, [Patch(color=cv.CONTROL), Patch(color=cv.CASE)], keys)
    return figure
