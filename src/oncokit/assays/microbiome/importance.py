"""Held-out feature importance: how much of the gap between cases and controls a feature makes."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from oncokit.compute.site import Arrays
from oncokit.validate.study import Study

TOP = 20
PER_STUDY = "importance_in:"


def importance(study: Study, summaries: Sequence[Arrays]) -> pd.DataFrame:
    """A feature's mean contribution in held-out cases, less that in held-out controls.

    Where studies were held out, it is the mean over those that have both classes.
    """
    design, tables = study.design, study.cohort.tables
    names = [(name, table.name) for table in tables for name in table.features]
    parts = np.zeros_like(design.labels) if design.studies is None else design.studies
    sizes = np.bincount(2 * parts + design.labels, minlength=2 * parts.max() + 2).reshape(-1, 2)
    weights = (2 * design.labels - 1) / sizes[parts, design.labels] / design.scheme.repeats
    gaps = np.zeros((len(sizes), len(names)))
    slopes, leading = np.zeros((2, len(names)))
    for index, summary in enumerate(summaries):
        repeat, number = divmod(index, design.folds)
        held, features = np.flatnonzero(design.assignment[repeat] == number), summary["features"]
        gaps[parts[held[0]], features] += weights[held] @ summary["contributions"]
        slopes[features] += summary["slopes"]
        leading[features[:TOP]] += summary["contributions"][:, :TOP].any(axis=0)
    comparable = sizes.all(axis=1)
    gaps = gaps[comparable]
    frame = pd.DataFrame(names, columns=["feature", "table"])
    frame["importance"] = gaps.mean(axis=0)
    frame["higher_in"] = np.array(study.classes, object)[(slopes > 0).astype(int)]
    frame["top_share"] = leading / len(summaries)
    if design.studies is not None:
        frame["study_share"] = (gaps > 0).mean(axis=0)
        columns = [PER_STUDY + name for name in np.array(study.studies)[comparable]]
        frame = frame.join(pd.DataFrame(gaps.T, columns=columns))
    used = frame[gaps.any(axis=0)]
    return used.sort_values("importance", ascending=False, kind="stable").reset_index(drop=True)
