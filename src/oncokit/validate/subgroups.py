"""Two-class results by the levels of a column, for reports and for subgroups.tsv."""

from collections.abc import Mapping
from dataclasses import replace

import pandas as pd

from oncokit.validate.performance import Breakdown, per_level, per_study
from oncokit.validate.predictions import Predictions
from oncokit.validate.thresholds import with_threshold_noise

Subgroups = Mapping[str, Mapping[str, Breakdown]]  # by column, then by level
_UNEVEN = 0.3


def by_level(
    predictions: Predictions, levels: pd.Categorical, seed: int, *, borrow_controls: bool = True
) -> dict[str, Breakdown]:
    """The rows of `per_level`, with a learned threshold's noise in each sensitivity."""
    rows = per_level(predictions, levels, seed=seed, borrow_controls=borrow_controls)
    for code, name in enumerate(map(str, levels.categories)):
        if name in rows and (rate := rows[name].sensitivity):
            wider = with_threshold_noise(rate, predictions, seed, levels.codes == code)
            rows[name] = replace(rows[name], sensitivity=wider)
    return rows


def by_column(
    predictions: Predictions, strata: Mapping[str, pd.Categorical], seed: int
) -> Subgroups:
    """Empty where there are more than two classes."""
    if not predictions.binary:
        return {}
    return {name: by_level(predictions, levels, seed) for name, levels in strata.items()}


def study_warnings(predictions: Predictions, seed: int) -> list[str]:
    """Whether the pooled sensitivity or specificity hides held-out studies that differ widely."""
    if predictions.studies is None or not predictions.binary:
        return []
    rows = per_study(predictions, seed=seed).values()
    ranges = []
    for name in ("sensitivity", "specificity"):
        rates = sorted(filter(None, (getattr(row, name) for row in rows)), key=lambda e: e.value)
        if rates[-1].value - rates[0].value > _UNEVEN and rates[0].high < rates[-1].low:
            ranges.append(f"{name} runs from {rates[0].value:.2f} to {rates[-1].value:.2f}")
    text = f"The threshold does not carry over between studies: {', and '.join(ranges)}."
    return [text] * bool(ranges)


def to_frame(subgroups: Subgroups) -> pd.DataFrame:
    """The content of subgroups.tsv."""
    metrics, parts = ("sensitivity", "specificity", "auc"), ("value", "low", "high")
    return pd.DataFrame(
        {"column": column, "level": level, "cases": row.cases, "controls": row.controls}
        | {
            f"{metric}_{part}".removesuffix("_value"): getattr(getattr(row, metric), part, None)
            for metric in metrics
            for part in parts
        }
        for column, rows in subgroups.items()
        for level, row in rows.items()
    )
