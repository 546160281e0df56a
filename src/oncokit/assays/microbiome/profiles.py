"""Tables as compositions: what training and scoring both need of them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import sparse

from oncokit.errors import DataError
from oncokit.io.cohort import Cohort
from oncokit.io.spelling import counted, listed
from oncokit.io.table import Matrix, check_counts
from oncokit.validate.provenance import fingerprint


def detected_features(cohort: Cohort) -> Cohort:
    """Keep the features that every sample measured and some sample has, in order of name."""
    tables, notes = [], []
    for table in cohort.tables:
        check_counts(table)
        totals = np.asarray(table.values.sum(axis=0)).ravel()
        gaps = np.flatnonzero(np.isnan(totals))
        if len(gaps):
            notes.append(
                f"Dropped {counted(len(gaps), 'feature')} of table '{table.name}' with empty "
                f"cells, which mean not measured: {listed((table.features[j] for j in gaps), 3)}."
            )
        keep = sorted(np.flatnonzero(totals > 0).tolist(), key=table.features.__getitem__)
        if len(keep) < 2:
            raise DataError(
                f"Table '{table.name}' has {counted(len(keep), 'feature')} that can be used, and "
                f"log-ratios need two. {counted(len(gaps), 'feature')} have empty cells; if those "
                "mean zero, write 0 in them."
            )
        tables.append(table.take(columns=keep))
        check_counts(tables[-1])
    return replace(cohort, tables=tuple(tables)).with_notes(*notes)


def proportions(values: Matrix) -> sparse.csr_array:
    shares = sparse.csr_array(values, copy=True)
    totals = shares.sum(axis=1)
    shares.data /= np.repeat(np.where(totals > 0, totals, 1), np.diff(shares.indptr))
    return shares


def fingerprints(shares: Sequence[sparse.csr_array]) -> np.ndarray:
    """Square roots, so that rare parts count and rounding does not."""
    return fingerprint(sparse.hstack(shares, format="csr").sqrt())
