"""The figures of the three oncRNA reports."""

from collections.abc import Sequence

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, MaxNLocator

from oncokit.report import canvas as cv
from oncokit.report.labels import fit, width
from oncokit.sequence.trimming import SHORTEST

_THOUSANDS = FuncFormatter(lambda value, _: f"{value:,.10g}")


@cv.styled()
def steps_figure(names: Sequence[str], counts: np.ndarray) -> Figure:
    """A bar for each filter, on a logarithmic scale."""
    room = max(map(width, names)) + 0.25
    figure, axes = cv.canvas(cv.FULL, 0.24 * len(names), left=room, right=0.3, top=0.1)
    axes.barh(np.arange(len(names)), np.log10(counts + 1), 0.6, color=cv.CONTROL)
    for row, count in enumerate(counts):
        axes.text(np.log10(count + 1) + 0.05, row, f"{count:,}", va="center")
    decades = np.arange(int(np.log10(counts.max() + 1)) + 1)[::-1][:: 1 + (counts.max() > 1e6)]
    axes.set_xticks(np.log10(10.0**decades + 1), [f"{10**d:,}" for d in decades.tolist()])
    axes.set(xlim=(0, 1.25 * np.log10(counts.max() + 2)), xlabel="RNAs left (logarithmic scale)")
    cv.name_rows(axes, names)
    return figure


@cv.styled()
def lengths_figure(lengths: np.ndarray) -> Figure:
    """lengths: (samples, insert lengths from 0), in reads."""
    last = max(int(np.flatnonzero(lengths.any(axis=0)).max()), 2 * SHORTEST)
    shares = 100 * lengths[:, : last + 1] / lengths.sum(axis=1, keepdims=True)
    figure, axes = cv.canvas()
    across = np.broadcast_to(np.arange(last + 1), shares.shape)
    paths = list(np.stack([across, shares], axis=-1)[:: len(shares) // 200 + 1])
    axes.add_collection(LineCollection(paths, colors=cv.GREY, linewidths=0.4, alpha=0.4))
    (median,) = axes.plot(across[0], np.median(shares, axis=0), color=cv.CASE)
    axes.axvline(SHORTEST - 0.5, color=cv.GREY, linewidth=0.7, linestyle="--")
    axes.set(xlim=(0, last), ylim=(0, 1.05 * shares.max()))
    axes.set(xlabel="Insert length (nt)", ylabel="Share of inserts (%)")
    cv.legend(figure, [Line2D([], [], color=cv.GREY, lw=0.6), median], ["Each sample", "Median"])
    return figure


@cv.styled()
def detection_figure(depth: np.ndarray, detected: np.ndarray) -> Figure:
    figure, axes = cv.canvas(left=0.7)
    millions = depth.max() >= 1e6
    cv.dots(axes, depth / (1e6 if millions else 1), detected, 0)
    axes.set_xlim(0, 1.05 * depth.max() / (1e6 if millions else 1))
    axes.set_ylim(0, 1.05 * detected.max() + 1)
    axes.set(xlabel=f"Depth ({'million ' * bool(millions)}reads)", ylabel="Library RNAs detected")
    axes.yaxis.set_label_coords(-0.22, 0.5)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set(major_locator=MaxNLocator(4), major_formatter=_THOUSANDS)
    return figure


@cv.styled()
def content_figure(content: np.ndarray, labels: np.ndarray, classes: Sequence[str]) -> Figure:
    """Each sample's total, by class, with the median and the quartiles."""
    figure, axes = cv.canvas(left=0.8, top=0.15)
    for kind in (0, 1):
        own = content[labels == kind]
        cv.dots(axes, kind + 0.25 * cv.spread(own), own, kind)
        low, middle, high = np.quantile(own, [0.25, 0.5, 0.75])
        axes.plot(kind + np.array([-0.32, 0.32]), [middle] * 2, color=cv.INK)
        axes.plot([kind] * 2, [low, high], color=cv.INK, linewidth=0.9)
    sizes = np.bincount(labels)
    axes.set_xticks(
        [0, 1], [f"{fit(c, 1.1)}\n(n = {n:,})" for c, n in zip(classes, sizes, strict=True)]
    )
    axes.set(xlim=(-0.6, 1.6), ylim=(0, 1.05 * content.max() or 1))
    axes.set_ylabel("Total oncRNA content (counts per million)")
    axes.yaxis.set_label_coords(-0.26, 0.5)
    axes.yaxis.set(major_locator=MaxNLocator(5), major_formatter=_THOUSANDS)
    return figure
