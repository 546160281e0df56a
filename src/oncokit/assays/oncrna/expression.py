"""Count tables with their sequencing depths: what training and scoring both need of them."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from oncokit.assays.oncrna.rnas import CHOSE
from oncokit.errors import DataError, UsageError
from oncokit.io.cohort import Cohort, load_cohort
from oncokit.io.files import Upload
from oncokit.io.spelling import letters, listed
from oncokit.io.table import Matrix, check_counts
from oncokit.report.result import Result
from oncokit.validate.depth import Amounts


def as_source(table: Any) -> Any:
    """One table; the result of `profile` stands for its counts."""
    if isinstance(table, list | tuple):
        if len(table) != 1:
            raise UsageError("Give one table of counts. Profile all the samples in one run.")
        (table,) = table
    if isinstance(table, Result):
        if "counts.h5ad" not in table.attachments:
            raise UsageError("This result holds no counts. Give that of oncrna.profile.")
        return Upload("counts.h5ad", table.attachments["counts.h5ad"])
    inside = isinstance(table, str | Path) and Path(table, "counts.h5ad").is_file()
    return Path(table, "counts.h5ad") if inside else table


def load_counts(
    source: Any, depth: str | None, named: Collection[str], **reading: Any
) -> tuple[Cohort, str | None]:
    """The cohort, and its column of depths: `depth`, or one called that, or None."""
    cohort = load_cohort(source, named=named, **reading)
    if depth is None:
        depth = next((name for name in cohort.annotations if letters(name) == "depth"), None)
    # In a plain table, a column of depths looks like one more RNA.
    if depth is None and (found := {"depth", "Depth", "DEPTH"} & set(cohort.tables[0].features)):
        depth = found.pop()
        cohort = load_cohort(source, named=[*named, depth], **reading)
    return cohort, depth


def depths(cohort: Cohort, column: str | None) -> np.ndarray:
    """Each sample's depth, or with no column its total. A sample with a depth may count nothing."""
    (table,) = cohort.tables
    values = measured(table.values)
    totals = values.sum(axis=1)
    if column is None or values.data.min(initial=0) < 0:
        check_counts(table)
    if column is None:
        return totals
    found = Amounts.of(cohort, column).depths["depth"]
    if len(bad := np.flatnonzero(~(found > 0))):
        raise DataError(
            f"'{column}' is empty or zero for {listed(cohort.samples[i] for i in bad)}. Give every "
            "sample's number of reads, or leave those samples out."
        )
    if len(bad := np.flatnonzero(values.max(axis=1).toarray().ravel() > found)):
        raise DataError(
            f"Sample '{cohort.samples[bad[0]]}' has a count above its '{column}' of "
            f"{found[bad[0]]:g}. Give depths in reads, not in millions, and raw counts."
        )
    return found


def kits_of(cohort: Cohort) -> list[str]:
    """The kits that `profile` found in the samples."""
    names = cohort.annotations["adapter"].dropna() if "adapter" in cohort.annotations else ()
    return sorted({str(name) for name in names})


def chose_library(cohort: Cohort) -> np.ndarray:
    """The samples that `profile` found among those that its library came from."""
    cells = cohort.annotations.get(CHOSE, [None] * len(cohort.samples))
    return np.array([str(cell) == "yes" for cell in cells])


def measured(values: Matrix) -> sparse.csr_array:
    """The cells that hold a count other than zero."""
    matrix = sparse.csr_array(values, copy=True)
    matrix.data[np.isnan(matrix.data)] = 0
    matrix.eliminate_zeros()
    return matrix


def per_million(counts: Matrix, depth: np.ndarray) -> sparse.csr_array:
    matrix = measured(counts)
    matrix.data *= np.repeat(1e6 / depth, np.diff(matrix.indptr))
    return matrix
