"""Any input, as oncokit reads it, as one tidy table."""

import gzip
from collections import Counter
from pathlib import Path
from typing import Any

import pandas as pd

from oncokit.errors import UsageError
from oncokit.io.cohort import Cohort, TableInputs, load_cohort
from oncokit.io.write import delimited, write_whole

_SEPARATORS = {".tsv": "\t", ".txt": "\t", ".csv": ","}


def convert(
    inputs: TableInputs, *, out: str | Path | None = None, force: bool = False, **options: Any
) -> pd.DataFrame:
    """Samples in rows, indexed by `sample`: the annotations, then every table's features.

    The options are those of `load_cohort`. Its notes are in the frame's `attrs["notes"]`.
    """
    path = None if out is None else Path(out)
    if path and path.exists() and not force:
        raise UsageError(f"{path} exists. Choose another --out, or add --force to replace it.")
    suffix = path and Path(path.name.lower().removesuffix(".gz")).suffix
    if path and suffix not in _SEPARATORS:
        raise UsageError(f"--out must end in .tsv, .txt or .csv, with or without .gz: {path}")
    frame = tidy_frame(load_cohort(inputs, **options))
    if path and suffix:
        text = delimited(frame.reset_index(), _SEPARATORS[suffix])
        write_whole(path, gzip.compress(text, 6, mtime=0) if path.suffix.lower() == ".gz" else text)
    return frame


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
