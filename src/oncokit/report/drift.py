"""The section on a new cohort's distance from the training data."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from oncokit.io.spelling import counted
from oncokit.report import canvas as cv
from oncokit.report.frame import Block, Paragraph, Plot, Section, Table
from oncokit.validate.drift import SHIFTED, Drift

_LISTED = 20


def drift_section(drift: Drift | None, samples: Sequence[str]) -> Section:
    """A new cohort's distances from the training data, and its outliers."""
    title = "Distance from the training data"
    if drift is None:
        return Section(title, [])
    count, middle = int(drift.outliers.sum()), np.median(drift.distances)
    text = (
        f"{'The median new sample' if len(samples) > 1 else samples[0]} lies {middle:.2f} times as "
        "far from the training data as the median training sample does. An outlier lies beyond "
        f"{drift.limit:.2f}, and there {'is' if count == 1 else 'are'} {count or 'none'}."
    )
    if drift.shift is not None:
        text += (
            f" Between the cohorts, the features' means differ by {drift.shift:.2f} standard "
            f"deviations, net of sampling noise; over {SHIFTED:g} raises a warning."
        )
    caption = "Each sample's distance from the training data. Outliers lie past the dashed line."
    blocks: list[Block] = [Paragraph(text), Plot("distances", _drift_figure(drift), caption)]
    if count:
        rows = np.argsort(-drift.distances, kind="stable")[: min(count, _LISTED)]
        cells = [(samples[row], f"{drift.distances[row]:.2f}") for row in rows]
        which = f"The furthest {len(rows)} of " * (count > len(rows)) + counted(count, "outlier")
        blocks.append(Table(pd.DataFrame(cells, columns=["Sample", "Distance"]), f"{which}.", True))
    return Section(title, blocks)


@cv.styled()
def _drift_figure(drift: Drift) -> Figure:
    figure, axes = cv.canvas(plot_height=1.3, left=0.65, top=0.1)
    for row, distances in enumerate((drift.training, drift.distances)):
        cv.dots(axes, distances, row + 0.35 * cv.spread(distances), row)
    axes.axvline(drift.limit, color=cv.GREY, linewidth=0.7, linestyle="--")
    axes.set_xlim(0, 1.05 * max(drift.limit, drift.training.max(), drift.distances.max()))
    axes.locator_params("x", nbins=5, steps=[1, 2, 5, 10])
    axes.set_xlabel("Distance (training median = 1)")
    cv.name_rows(axes, ["Training", "New"])
    return figure
