"""Several models side by side."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from oncokit.report import canvas as cv
from oncokit.report.frame import Block, Plot, Table
from oncokit.report.labels import fit, width
from oncokit.stats.estimate import Estimate, metric_label

_OWN = ["value", "low", "high"]
_GAP = ["difference", "difference_low", "difference_high"]


def comparison_blocks(table: pd.DataFrame) -> list[Block]:
    """A figure and a table, from what `validate.paired.compare_models` returns."""
    label, reference = metric_label(table["metric"].iloc[0]), table["reference"].iloc[0]
    own, gap = ([f"{Estimate(*row):z.3f}" for row in table[c].to_numpy()] for c in (_OWN, _GAP))
    frame = pd.DataFrame({"Model": table["model"], label: own, "Difference": gap})
    frame.loc[table["model"] == reference, "Difference"] = "reference"
    caption = (
        f"Every model on the same folds, and its paired difference from {reference}. Lines are 95% "
        "intervals, not adjusted for the number of models. The best of several held-out figures "
        "is biased upwards."
    )
    return [
        Plot("models", _figure(table, label, reference), caption),
        Table(frame, "The same figures. Brackets hold 95% intervals."),
    ]


@cv.styled()
def _figure(table: pd.DataFrame, label: str, reference: str) -> Figure:
    names = [fit(name, 2.2) for name in table["model"]]
    left, up = max(map(width, names)) + 0.3, 0.22 * len(names)
    across = (cv.FULL - left - 0.55) / 2
    figure, first = cv.canvas(cv.FULL, up, left=left, right=across + 0.55, top=0.1)
    second = cv.panel(figure, left + across + 0.35, 0.45, across, up)
    rows, main = np.arange(len(names)), (table["model"] == reference).to_numpy()
    colours = np.where(main, cv.CASE, cv.CONTROL)
    for axes, columns in ((first, _OWN), (second, _GAP)):
        value, low, high = table[columns].to_numpy().T
        axes.hlines(rows, low, high, colors=list(colours))
        axes.scatter(value, rows, 16, list(colours), zorder=3)
        cv.name_rows(axes, names if axes is first else [""] * len(names), headings=rows[main])
        axes.locator_params("x", nbins=5)
    second.axvline(0, color=cv.GREY, linewidth=0.7, linestyle="--")
    first.set_xlabel(label)
    second.set_xlabel(fit(f"Difference from {reference}", across + 0.3))
    return figure
