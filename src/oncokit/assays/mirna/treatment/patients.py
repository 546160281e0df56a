"""Which patients a prognosis model is trained on, and under which cancer and regimen."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from oncokit.assays.mirna.treatment.regimens import canonical, merge_near, respellings
from oncokit.errors import DataError
from oncokit.io.annotations import spellings, value_keys
from oncokit.io.cohort import Cohort
from oncokit.io.outcome import find_groups
from oncokit.io.spelling import counted, listed

FEWEST = 5
MOST_CANCERS = 500
MOST_REGIMENS = 2000


@dataclass(frozen=True, eq=False)
class Eligible:
    """`keep` masks the cohort. `frame` has the patient, cancer and regimen of each sample kept.

    `joins` maps each regimen that was merged by distance to the one that it joined.
    """

    keep: np.ndarray
    frame: pd.DataFrame
    joins: Mapping[str, str]
    merges: pd.DataFrame
    notes: list[str]


def read_regimens(column: pd.Series) -> np.ndarray:
    """Each cell's canonical regimen, or an empty string."""
    codes, texts = pd.factorize(column)
    return np.array([*map(canonical, texts), ""], dtype=object)[codes]


def eligible(
    cohort: Cohort, cancer: str, treatment: str, group: str | None, merge_distance: int
) -> Eligible:
    """The samples whose cancer and regimen each have five patients among those kept."""
    annotations, names = cohort.annotations, spellings(cohort.annotations[cancer])
    columns = {
        "patient": find_groups(cohort, group)[0],
        "cancer": [names.get(key, "") for key in value_keys(annotations[cancer])],
        "regimen": read_regimens(annotations[treatment]),
    }
    frame, notes = pd.DataFrame(columns, index=annotations.index, dtype=object), []
    for column, name in (("cancer", cancer), ("regimen", treatment)):
        if len(empty := frame.index[frame[column] == ""]):
            notes.append(
                f"Left out {counted(len(empty), 'sample')} with no value in '{name}': "
                f"{listed(empty, 3)}."
            )
            frame = frame.drop(empty)
    joins = merge_near(list(frame["regimen"]), merge_distance) if merge_distance else {}
    merges = _merges(annotations.loc[frame.index, treatment], frame["regimen"], joins)
    everyone = frame = frame.assign(regimen=[joins.get(name, name) for name in frame["regimen"]])
    while (rare := _rare(frame, "cancer") | _rare(frame, "regimen")).any():
        frame = frame[~rare]  # which may leave another cancer or regimen short
    if frame.empty:
        raise DataError(
            f"No cancer in '{cancer}' and regimen in '{treatment}' are left with {FEWEST} patients "
            "each. Check --cancer and --treatment, or pool rare values."
        )
    if lost := len(everyone) - len(frame):
        cancers, regimens = (
            sorted(set(everyone[c]) - set(frame[c])) for c in ("cancer", "regimen")
        )
        notes.append(
            f"Left out {counted(lost, 'sample')}, as fewer than {FEWEST} patients remained for "
            f"{counted(len(regimens), 'regimen')} and {counted(len(cancers), 'cancer')}"
            + (f": {listed(cancers)}." if cancers else ".")
        )
    for column, most in (("cancer", MOST_CANCERS), ("regimen", MOST_REGIMENS)):
        if (count := frame[column].nunique()) > most:
            raise DataError(f"There are {count:,} {column}s, and the limit is {most:,}. Pool them.")
    return Eligible(annotations.index.isin(frame.index), frame, joins, merges, notes)


def _rare(frame: pd.DataFrame, column: str) -> pd.Series:
    return frame.groupby(column)["patient"].transform("nunique") < FEWEST


def _merges(written: pd.Series, regimens: pd.Series, joins: Mapping[str, str]) -> pd.DataFrame:
    """Every merge beyond case, order and spacing."""
    rows = [
        (name, meant, "same drug", count)
        for text, count in written.value_counts().items()
        for name, meant in respellings(text)
    ]
    counts = regimens.value_counts()
    rows += [(name, head, "edit distance", counts[name]) for name, head in joins.items()]
    frame = pd.DataFrame(rows, columns=["written", "read_as", "rule", "samples"])
    totals = frame.groupby(["rule", "read_as", "written"], as_index=False)["samples"].sum()
    return totals[frame.columns]
