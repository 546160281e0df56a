"""--covariates: annotations as numbers, or as one indicator for each level."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy.stats import fisher_exact

from oncokit.errors import DataError
from oncokit.io.annotations import column_of, spellings, value_keys
from oncokit.io.cohort import Cohort
from oncokit.io.spelling import is_number, listed, value_key

MOST_LEVELS = 50

Coding = Mapping[str, Sequence[str] | None]  # each column's levels, or None for numbers


def coding_of(cohort: Cohort, names: Sequence[str]) -> Coding:
    coding: dict[str, list[str] | None] = {}
    for name in names:
        values = spellings(column_of(cohort.annotations, name))
        words = sorted(text for key, text in values.items() if not is_number(key))
        if len(values) < 2:
            raise DataError(f"--covariates: '{name}' does not vary in these samples. Leave it out.")
        if words and len(values) - len(words) > max(len(words), 5):
            raise DataError(
                f"--covariates: '{name}' holds numbers, and also {listed(words)}. Write numbers "
                "there, or leave the cells empty."
            )
        if words and len(values) > MOST_LEVELS:
            raise DataError(
                f"--covariates: '{name}' has {len(values):,} levels, and the limit is "
                f"{MOST_LEVELS}. Merge some, or leave it out."
            )
        coding[name] = [values[key] for key in sorted(values)] if words else None
    return coding


def encoded(cohort: Cohort, coding: Coding) -> np.ndarray:
    """(samples, columns), NaN where a value is missing."""
    blocks = [np.empty((len(cohort.samples), 0))]
    for name, levels in coding.items():
        column = column_of(cohort.annotations, name)
        keys, known = value_keys(column), [value_key(level) for level in levels or ()]
        fits = known.__contains__ if levels else is_number
        if strange := [text for key, text in spellings(column).items() if not fits(key)]:
            raise DataError(
                f"The covariate '{name}' has {listed(strange)}, where training had "
                f"{listed(levels) if levels else 'numbers'}. Write them as in training, or leave "
                "the cells empty."
            )
        if levels:
            blocks.append(np.where(keys[:, None] == "", np.nan, keys[:, None] == np.array(known)))
        else:
            blocks.append(np.array([[float(key or "nan")] for key in keys]))
    return np.hstack(blocks)


def gap_notes(cohort: Cohort, coding: Coding) -> list[str]:
    gaps = {name: int(column_of(cohort.annotations, name).isna().sum()) for name in coding}
    counts = ", ".join(f"{count:,} of '{name}'" for name, count in gaps.items() if count)
    return [f"Missing covariates were given the training mean: {counts}."] * bool(counts)


def gap_warnings(cohort: Cohort, coding: Coding, labels: np.ndarray) -> list[str]:
    found = []
    for name in coding:
        missing = column_of(cohort.annotations, name).isna().to_numpy()
        counts = np.bincount(2 * labels + missing, minlength=4).reshape(2, 2)
        controls, cases = counts[:, 1] / counts.sum(axis=1)
        if abs(cases - controls) > 0.2 and fisher_exact(counts).pvalue < 0.01:
            found.append(
                f"The covariate '{name}' is missing in {cases:.0%} of cases and {controls:.0%} of "
                "controls. If it was recorded after diagnosis, the clinical and combined models "
                "are no test of prediction."
            )
    return found
