"""Figures at each level of the tree, for cross-validation and new cohorts alike."""

from collections.abc import Mapping

import pandas as pd

from oncokit.assays.mirna.tree import slug
from oncokit.stats.estimate import Estimate, as_cells
from oncokit.validate.performance import measure, per_class
from oncokit.validate.predictions import Predictions


def level_metrics(levels: Mapping[str, Predictions], seed: int) -> dict[str, Estimate]:
    """Such as `accuracy_organ` and `kappa_germ_layer`."""
    return {
        f"{name}_{slug(level)}": estimate
        for level, predictions in levels.items()
        for name, estimate in measure(predictions, seed=seed).items()
        if name in ("accuracy", "kappa")
    }


def class_table(levels: Mapping[str, Predictions], seed: int) -> pd.DataFrame:
    """classes.tsv: each class of each level against all the others."""
    rows = [
        (level, name, row.cases, *as_cells(row.sensitivity), *as_cells(row.specificity))
        for level, predictions in levels.items()
        for name, row in per_class(predictions, seed=seed).items()
    ]
    rates = [f"{a}{b}" for a in ("sensitivity", "specificity") for b in ("", "_low", "_high")]
    return pd.DataFrame(rows, columns=["level", "class", "samples", *rates])
