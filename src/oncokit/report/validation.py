"""The sections that every cross-validated classifier's report opens and closes with."""

from collections.abc import Mapping
from itertools import combinations

import numpy as np
import pandas as pd

from oncokit.compute.arrays import namespace
from oncokit.io.outcome import UNKNOWN
from oncokit.report.calibration import calibration_section
from oncokit.report.confounding import confounding_section
from oncokit.report.frame import Section
from oncokit.report.methods import write_up
from oncokit.report.sections import performance_section, permutation_section
from oncokit.report.strata import strata_section
from oncokit.stats.estimate import metric_label
from oncokit.validate.depth import stored_cells
from oncokit.validate.study import Evaluation, Study


def validation_sections(
    study: Study, evaluation: Evaluation, *, crossed: bool = False, screening: bool = True
) -> list[Section]:
    """With `crossed`, results are also tabulated by each pair of strata.

    `screening` says that the outcome may be rare among those tested.
    """
    predictions, metrics, protocol = evaluation.predictions, evaluation.metrics, study.protocol
    sections = [performance_section(predictions, metrics, protocol.seed)]
    if test := evaluation.permutations:
        label = metric_label(test.metric)
        sections.append(permutation_section(test.null, test.observed, test.p, label))
    pairs = _crossed(study.strata) if crossed else {}
    return [
        *sections,
        strata_section(
            predictions,
            study.strata,
            seed=protocol.seed,
            tabulated=pairs,
            measured=evaluation.by_strata,
        ),
        confounding_section(evaluation.checks, predictions.binary, study.amounts),
        calibration_section(
            predictions, metrics, protocol.prevalence, protocol.seed, screening=screening
        ),
    ]


def methods_sections(
    study: Study, evaluation: Evaluation, method: str, answers: Mapping[str, str] | None = None
) -> list[Section]:
    """Methods and the TRIPOD+AI items. `method` is the assay's sentences on features and model.

    `answers` replace the usual ones, by item: "11" for missing data, "13" for class imbalance.
    """
    protocol, predictions = study.protocol, evaluation.predictions
    usual = {
        "9a, 12b": "See Methods. All that learns from data was fitted within training folds.",
        "12a, 12c": f"See Methods. Validation was by {study.describe()}.",
        "22": "model.oncokit holds the whole model, and oncokit predict applies it.",
    }
    if tables := study.cohort.tables:
        features = sum(len(table.features) for table in tables)
        usual["9a, 12b"] = f"{features:,} candidate features. {usual['9a, 12b']}"
        cells = map(stored_cells, tables)
        gaps = sum(int(namespace(own).isnan(own).sum()) for own in cells)
        usual["11"] = (
            f"{gaps:,} values were not measured; see Methods."
            if gaps
            else "None in the features analysed. The notes on the data count any that were dropped."
        )
    if predictions.binary and study.design.scheme.rebalanced:
        usual["13"] = "Every fold was trained on the same mix of classes; see Methods."
    return write_up(
        f"{method} {study.methods()}", predictions, evaluation.metrics, evaluation.checks,
        strata=list(study.strata), prevalence=protocol.prevalence, seed=protocol.seed,
        answers=usual | dict(answers or {}),
    )  # fmt: skip


def _crossed(strata: Mapping[str, pd.Categorical]) -> dict[str, pd.Categorical]:
    pairs = {}
    for (first, one), (second, other) in combinations(strata.items(), 2):
        cells, codes = np.unique([one.codes, other.codes], axis=1, return_inverse=True)
        names = [f"{one.categories[a]} × {other.categories[b]}" for a, b in cells.T]
        names = [UNKNOWN if name == f"{UNKNOWN} × {UNKNOWN}" else name for name in names]
        pairs[f"{first} × {second}"] = pd.Categorical.from_codes(codes.ravel(), names)
    return pairs
