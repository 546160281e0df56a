"""The tables that every classifier's report shares."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from oncokit.report.frame import Table
from oncokit.stats.estimate import Estimate, metric_label, score_text
from oncokit.validate.performance import Breakdown, measure
from oncokit.validate.predictions import Predictions


def metrics_table(metrics: Mapping[str, Estimate]) -> Table:
    """One row per metric."""
    rows = [
        (
            metric_label(name),
            metric.value if metric.low is None else f"{metric.value:z.3f}",
            None if metric.low is None else f"{metric.low:z.3f} to {metric.high:z.3f}",
        )
        for name, metric in metrics.items()
        if name not in ("ppv", "npv")  # they have a table that gives the prevalence
    ]
    frame = pd.DataFrame(rows, columns=["Metric", "Value", "95% CI"])
    return Table(frame, "Overall performance.", half=True)


def calls_table(predictions: Predictions, counts: np.ndarray) -> Table:
    """The 2×2 table, cases first, from counts (true, predicted)."""
    control, case = predictions.classes
    rows = [
        (name, _count(row[1]), _count(row[0]), _count(row.sum()))
        for name, row in ((case, counts[1]), (control, counts[0]))
        if row.any()
    ]
    columns = ["True class", f"Called {case}", f"Called {control}", "Total"]
    cut = (
        score_text(predictions.threshold)
        if predictions.thresholds is None
        else "its fold's threshold"
    )
    caption = f"Calls: a sample is called {case} when it scores above {cut}."
    return Table(pd.DataFrame(rows, columns=columns), caption + averaging(predictions, "Counts"))


def breakdown_table(
    predictions: Predictions, rows: Mapping[str, Breakdown], column: str, caption: str
) -> Table:
    """Detections, sensitivity, specificity and AUC for each part of a two-class cohort."""
    parts = rows.values()
    cells: dict[str, list[object]] = {
        "Cases detected": [_fraction(part.sensitivity, part.cases) for part in parts],
        "Sensitivity": [part.sensitivity for part in parts],
        "Controls negative": [_fraction(part.specificity, part.controls) for part in parts],
        "Specificity": [part.specificity for part in parts],
        "AUC": [part.auc for part in parts],
    }
    frame = pd.DataFrame({name: values for name, values in cells.items() if any(values)})
    frame.insert(0, column, list(rows), allow_duplicates=True)
    return Table(frame, f"{caption} Brackets hold 95% intervals.{averaging(predictions, 'Counts')}")


def classes_table(rows: Mapping[str, Breakdown]) -> Table:
    """Sensitivity and specificity of each class."""
    cells = [
        (name, row.cases, _precise(row.sensitivity), _precise(row.specificity))
        for name, row in rows.items()
    ]
    frame = pd.DataFrame(cells, columns=["Class", "Samples", "Sensitivity", "Specificity"])
    return Table(frame, "Each class against all others. Brackets hold 95% intervals.")


def accuracy_table(
    predictions: Predictions, levels: pd.Categorical, column: str, seed: int
) -> Table:
    """Accuracy within each level, for any number of classes."""
    rows = []
    for code in np.unique(levels.codes):
        part = predictions.subset(levels.codes == code)
        accuracy = measure(part, seed=seed)["accuracy"]
        rows.append((str(levels.categories[code]), len(part.samples), _precise(accuracy)))
    frame = pd.DataFrame(rows, columns=[column, "Samples", "Accuracy"])
    return Table(frame, f"Accuracy by {column}. Brackets hold 95% intervals.")


def averaging(predictions: Predictions, what: str) -> str:
    """The sentence that ends a caption when repeats were averaged."""
    repeats = predictions.repeats
    return f" {what} are means over {repeats} repeats." if repeats > 1 else ""


def _count(value: float) -> str:
    return f"{value:,.1f}".removesuffix(".0")


def _fraction(rate: Estimate | None, total: int) -> str | None:
    return None if rate is None else f"{_count(rate.value * total)}/{total:,}"


def _precise(estimate: Estimate | None) -> str | None:
    return None if estimate is None else f"{estimate:.3f}"
