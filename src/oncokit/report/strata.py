"""The section that breaks results down by stage, sex, site or any other column."""

from collections.abc import Mapping
from itertools import combinations

import numpy as np
import pandas as pd

from oncokit.report import tables
from oncokit.report.figures import strata_figure
from oncokit.report.frame import Block, Plot, Section, Table
from oncokit.stats.intervals import mean_interval
from oncokit.validate.predictions import Predictions
from oncokit.validate.subgroups import Subgroups, by_level

_DRAWN_LEVELS = 40
_ALL_PAIRS_LEVELS = 4


def strata_section(
    predictions: Predictions,
    strata: Mapping[str, pd.Categorical],
    paired: bool = False,
    *,
    seed: int = 0,
    tabulated: Mapping[str, pd.Categorical] | None = None,
    measured: Subgroups | None = None,
) -> Section:
    """Scores and detections by the levels of each column, given in the order of the samples.

    With `paired`, a column whose level varies within groups also gets lines that join each group's
    scores, and a table of the differences. With many classes, each level gets its accuracy.
    Columns in `tabulated` get no figure. Those in `measured` are not measured again.
    """
    blocks: list[Block] = []
    for column, values in {**strata, **(tabulated or {})}.items():
        levels = _complete(values, predictions)
        if not predictions.binary:
            blocks.append(tables.accuracy_table(predictions, levels, column, seed))
            continue
        differences = _differences(predictions, levels, column) if paired else None
        if column in strata:
            blocks.append(_scores(predictions, levels, column, paired=differences is not None))
        parts = (measured or {}).get(column) or by_level(predictions, levels, seed)
        rows = dict(zip(map(str, levels.categories), parts.values(), strict=True))
        caption = f"Results by {column}."
        if any(row.auc and not row.controls for row in rows.values()):
            caption += " The AUC of a level that holds only cases is against all controls."
        blocks.append(tables.breakdown_table(predictions, rows, column, caption))
        if differences is not None:
            blocks.append(differences)
    return Section("Results by subgroup", blocks)


def _complete(values: pd.Categorical, predictions: Predictions) -> pd.Categorical:
    """The levels that have samples, with gaps as a level of their own."""
    levels = pd.Categorical(values)
    if levels.isna().any():
        if "unknown" not in levels.categories:
            levels = levels.add_categories("unknown")
        levels = levels.fillna("unknown")
    levels = levels.remove_unused_categories()
    gaps, name = np.asarray(levels == "unknown"), predictions.classes[0]
    if predictions.binary and (gaps == (predictions.labels == 0)).all() and gaps.any():
        return levels.rename_categories({"unknown": f"unknown ({name})"})
    return levels


def _scores(predictions: Predictions, levels: pd.Categorical, column: str, *, paired: bool) -> Plot:
    caption = f"Scores by {column}, one point per sample. The dashed line is the threshold."
    if paired:
        caption += " Grey lines join the mean scores of one group."
    if len(levels.categories) > _DRAWN_LEVELS:
        caption += f" The {_DRAWN_LEVELS} largest of {len(levels.categories):,} levels are shown."
        largest = np.argsort(-np.bincount(levels.codes), kind="stable")[:_DRAWN_LEVELS]
        keep = np.isin(levels.codes, largest)
        predictions, levels = predictions.subset(keep), levels[keep].remove_unused_categories()
    figure = strata_figure(predictions, levels, column, paired=paired)
    return Plot(f"scores-by-{column}", figure, caption + tables.averaging(predictions, "Scores"))


def _differences(predictions: Predictions, levels: pd.Categorical, column: str) -> Table | None:
    """Score differences between levels within groups; None if no group spans two levels."""
    scores = pd.Series(predictions.scores.mean(axis=0))
    means = scores.groupby([predictions.groups, levels.codes]).mean().unstack().to_numpy()
    means = means[np.isfinite(means).sum(axis=1) > 1]  # (groups, levels)
    count = len(levels.categories)
    pairs = list(combinations(range(count), 2))
    if count > _ALL_PAIRS_LEVELS:
        reference = int(np.isfinite(means).sum(axis=0).argmax())
        pairs = [(reference, other) for other in range(count) if other != reference]
    rows = []
    for first, second in pairs:
        both = means[:, [first, second]]
        both = both[np.isfinite(both).all(axis=1)]
        if len(both):
            name = f"{levels.categories[second]} − {levels.categories[first]}"
            difference = mean_interval(both[:, 1] - both[:, 0])
            changed = int(((both > predictions.threshold).sum(axis=1) == 1).sum())
            rows.append((name, len(both), f"{difference:z.3f}", changed))
    if not rows:
        return None
    frame = pd.DataFrame(rows, columns=["Comparison", "Pairs", "Mean difference", "Calls changed"])
    caption = (
        f"Paired score differences by {column}. Each group gives one pair, from its mean score at "
        "each level. Brackets hold 95% t intervals, not adjusted for multiple comparisons."
    )
    return Table(frame, caption)
