"""The figures of the k-mer reports."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure

from oncokit.assays.kmers.abundance import log_abundance, marker_index
from oncokit.report import canvas as cv
from oncokit.report.labels import fit, width


def _named_rows(names: Sequence[str], *, row: float, **margins: float) -> tuple:
    names = [fit(name, 2.2) for name in names]
    left = max(map(width, names)) + 0.25
    figure, axes = cv.canvas(cv.FULL, row * len(names) + 0.05, left=left, **margins)
    return figure, axes, names


@cv.styled()
def excess(p: np.ndarray, passing: np.ndarray, tested: int, fdr: float) -> Figure:
    """How many k-mers reach each p-value, beside chance and the number that would pass."""
    names = ["Observed", "Needed to pass", "Chance"]
    figure, axes = cv.canvas(top=cv.legend_shape(names, cv.HALF)[1])
    x, expected = -np.log10(p), np.log10(p * tested)
    lines = [
        axes.plot(x, np.log10(passing), color=cv.CASE)[0],
        axes.plot(x, expected - np.log10(fdr), color=cv.INK, linestyle="--", linewidth=0.9)[0],
        axes.plot(x, expected, color=cv.GREY, linestyle=":")[0],
    ]
    axes.set(xlabel="−log10 p", ylabel="log10 k-mers", ylim=(0, None))
    cv.legend(figure, lines, names)
    return figure


@cv.styled()
def heat_map(
    values: np.ndarray, signs: np.ndarray, names: Sequence[str], labels: np.ndarray,
    classes: Sequence[str],
) -> Figure:  # fmt: skip
    """values: (samples, markers). Samples go by class, and within one by their index."""
    order = np.lexsort((-marker_index(values, signs), -labels))
    rows = np.argsort(-signs, stable=True)
    shown = np.ma.masked_where(values == 0, log_abundance(values))[order][:, rows].T
    figure, axes, names = _named_rows([names[i] for i in rows], row=0.125, right=0.95, top=0.1)
    cv.name_rows(axes, names)
    for band in list(axes.patches):
        band.remove()
    blues = ListedColormap(colormaps["Blues"](np.linspace(0.25, 1, 128)))
    image = axes.imshow(shown, aspect="auto", cmap=blues, interpolation="none")
    sizes = np.bincount(labels, minlength=len(classes))[::-1]
    ends = np.cumsum(sizes) - 0.5
    captions = [f"{fit(name, 1.8)} ({n:,})" for name, n in zip(classes[::-1], sizes, strict=True)]
    axes.set_xticks(ends - sizes / 2, captions)
    axes.tick_params(length=0)
    for end in ends[:-1]:
        axes.axvline(end, color=cv.INK, linewidth=1)
    axes.set_xlabel("White: absent")
    height = min(figure.get_figheight() - 0.55, 1.6)
    bar = cv.panel(figure, cv.FULL - 0.8, figure.get_figheight() - 0.1 - height, 0.1, height)
    figure.colorbar(image, cax=bar).outline.set_visible(False)
    bar.set_ylabel("log10 abundance")
    bar.yaxis.set_label_coords(5.2, 0.5)
    return figure


@cv.styled()
def replication(table: pd.DataFrame, case: str) -> Figure:
    """Each marker's AUC in each cohort; filled where it replicates."""
    markers, cohorts = (list(dict.fromkeys(table[name])) for name in ("marker", "cohort"))
    names = [fit(name, 1.5) for name in cohorts]
    top = cv.legend_shape(names, cv.FULL)[1]
    figure, axes, rows = _named_rows(markers, row=0.125, top=top)
    cv.name_rows(axes, rows)
    handles = []
    for kind, cohort in enumerate(cohorts):
        own = table[table["cohort"] == cohort]
        x, y = own["auc"].to_numpy(), pd.Index(markers).get_indexer(own["marker"])
        passed = own["replicates"].to_numpy()
        handles.append(cv.dots(axes, x[passed], y[passed], kind + 2))
        hollow = cv.dots(axes, x[~passed], y[~passed], kind + 2)
        hollow.set(markerfacecolor="none", markeredgewidth=0.7)
    axes.axvline(0.5, color=cv.GREY, linewidth=0.7, linestyle="--")
    axes.set(xlim=(-0.02, 1.02), xlabel=f"AUC of the marker's abundance for {fit(case, 3)}")
    cv.unit_ticks(axes.xaxis)
    cv.legend(figure, handles, names)
    return figure


@cv.styled()
def index_strips(rows: Sequence[tuple[str, np.ndarray, int]]) -> Figure:
    """A row for each name, its samples' indices and its colour, with the median as a bar."""
    figure, axes, names = _named_rows([name for name, *_ in rows], row=0.3, top=0.1)
    cv.name_rows(axes, names)
    for row, (_, values, kind) in enumerate(rows):
        cv.dots(axes, values, row + 0.3 * cv.spread(values), kind)
        axes.plot([np.median(values)] * 2, [row - 0.4, row + 0.4], color=cv.INK)
    axes.set_xlabel("Index: mean log10 abundance of case markers minus that of control markers")
    return figure
