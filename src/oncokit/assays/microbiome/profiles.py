"""Tables as profiles: what training and scoring both need of them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import sparse

from oncokit.compute.site import Arrays
from oncokit.errors import DataError
from oncokit.io.cohort import Cohort
from oncokit.io.spelling import counted, listed
from oncokit.io.table import Matrix, Table, check_counts, dense
from oncokit.validate.provenance import fingerprint


def check_values(table: Table, transform: str) -> None:
    """Refuse what the transform cannot take."""
    if transform == "none" or (transform == "log" and not (table.values < 0).sum()):
        return
    try:
        check_counts(table)
    except DataError as error:
        if not (table.values < 0).sum():
            raise
        raise DataError(f"{error} Other values need a model with --transform none.") from None


def detected_features(cohort: Cohort, transform: str = "clr") -> Cohort:
    """Keep the features that every sample measured and some sample has, in order of name."""
    tables, notes = [], []
    for table in cohort.tables:
        check_values(table, transform)
        totals = np.asarray(abs(table.values).sum(axis=0)).ravel()
        gaps = np.flatnonzero(np.isnan(totals))
        if len(gaps):
            notes.append(
                f"Dropped {counted(len(gaps), 'feature')} of table '{table.name}' with empty "
                f"cells, which mean not measured: {listed((table.features[j] for j in gaps), 3)}."
            )
        keep = sorted(np.flatnonzero(totals > 0).tolist(), key=table.features.__getitem__)
        if len(keep) < 1 + (transform == "clr"):
            need = ", and log-ratios need two" * (transform == "clr")
            raise DataError(
                f"Table '{table.name}' has {counted(len(keep), 'feature')} that can be used{need}. "
                f"{counted(len(gaps), 'feature')} have empty cells; if those mean zero, write 0 in "
                "them."
            )
        tables.append(table.take(columns=keep))
        check_values(tables[-1], transform)
    return replace(cohort, tables=tuple(tables)).with_notes(*notes)


def abundances(tables: Sequence[Matrix], features: np.ndarray, transform: str) -> np.ndarray:
    """What trees see: these ascending features, in compositions as shares of their table's."""
    blocks, low = [], 0
    for table in tables:
        own = features[(features >= low) & (features < low + table.shape[1])] - low
        low += table.shape[1]
        block = np.ascontiguousarray(dense(table[:, own]))
        totals = block.sum(axis=1, keepdims=True) if transform == "clr" else np.ones(1)
        blocks.append((block / np.where(totals > 0, totals, 1)).astype(np.float32))
    return np.hstack(blocks)


def proportions(values: Matrix) -> sparse.csr_array:
    shares = sparse.csr_array(values, copy=True)
    totals = shares.sum(axis=1)
    shares.data /= np.repeat(np.where(totals > 0, totals, 1), np.diff(shares.indptr))
    return shares


def description(tables: Sequence[Matrix], transform: str, deltas: np.ndarray) -> Arrays:
    """What a model keeps of each feature, to judge and fill the gaps of new samples."""
    if transform != "clr":
        values = np.hstack([dense(table) for table in tables])
        return {
            "prevalence": (values != 0).mean(axis=0),
            "typical": np.median(values, axis=0),
            "deviation": np.where(np.ptp(values, axis=0) > 0, values.std(axis=0), np.inf),
        }
    prevalence, typical, mean_share = [], [], []
    for share, delta in zip(map(proportions, tables), deltas, strict=True):
        share.eliminate_zeros()
        present = np.bincount(share.indices, minlength=share.shape[1]) / share.shape[0]
        logs = np.bincount(share.indices, np.log(share.data), share.shape[1]) / share.shape[0]
        # As it would be at the sparsest sample's depth: a profile may honestly lack that much.
        richness = np.diff(share.indptr)
        prevalence.append(present * richness.min() / richness.mean())
        typical.append(np.exp(logs + (1 - present) * np.log(delta)))
        mean_share.append(share.mean(axis=0))
    found = {"prevalence": prevalence, "typical": typical, "mean_share": mean_share}
    return {name: np.concatenate(parts) for name, parts in found.items()}


def fingerprints(tables: Sequence[Matrix], transform: str, arrays: Arrays) -> np.ndarray:
    """Of compositions, from square roots, so that rare parts count and rounding does not."""
    if transform == "clr":
        return fingerprint(sparse.hstack([proportions(t) for t in tables], format="csr").sqrt())
    values = np.hstack([dense(table) for table in tables])
    return fingerprint((values - arrays["typical"]) / arrays["deviation"])
