"""Any input, as oncokit reads it, as one tidy table."""

from collections import Counter
from typing import Any

import pandas as pd

from oncokit.io.cohort import Cohort, TableInputs, load_cohort


def convert(inputs: TableInputs, **options: Any) -> pd.DataFrame:
    """Samples in rows, indexed by `sample`: the annotations, then every table's features.

    The options are those of `load_cohort`. Its notes are in the frame's `attrs["notes"]`.
    """
    return tidy_frame(load_cohort(inputs, **options))


def tidy_frame(cohort: Cohort) -> pd.DataFrame:
    """A name that occurs twice becomes `table:name`."""
    annotations = cohort.annotations.rename(columns={"sample": "metadata:sample"})
    uses = Counter(
        ["sample", *annotations, *(f for table in cohort.tables for f in table.features)]
    )
    parts = [annotations]
    for table in cohort.tables:
        names = [name if uses[name] == 1 else f"{table.name}:{name}" for name in table.features]
        parts.append(pd.DataFrame(table.dense(), index=annotations.index, columns=names))
    frame = pd.concat(parts, axis=1)
    frame.attrs["notes"] = cohort.notes
    return frame
