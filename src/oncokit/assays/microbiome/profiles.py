"""Tables as profiles: what training and scoring both need of them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import sparse

from oncokit.compute.arrays import (
    Array,
    dense_in,
    device_namespace,
    is_sparse,
    namespace,
    on_gpu,
    to_host,
)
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
        totals = to_host(abs(table.values).sum(axis=0))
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


def proportions(values: Matrix) -> Array:
    """Sparse, dense or on the device, as `values` are."""
    totals = values.sum(axis=1)
    totals = namespace(totals).where(totals > 0, totals, 1)
    if not is_sparse(values):
        return values / totals[:, None]
    shares = sparse.csr_array(values, copy=True)
    shares.data /= np.repeat(totals, np.diff(shares.indptr))
    return shares


def _logs(shares: Matrix) -> Matrix:
    """Zeros stay zero."""
    if is_sparse(shares):
        return sparse.csr_array((_logs(shares.data), shares.indices, shares.indptr), shares.shape)
    xp = namespace(shares)
    return xp.log(xp.where(shares > 0, shares, 1.0))


def _side_by_side(tables: Sequence[Matrix], *, keep_sparse: bool = False) -> Matrix:
    """On the device if any table is."""
    xp = device_namespace("gpu" if any(map(on_gpu, tables)) else "cpu")
    if keep_sparse and xp is np and any(map(is_sparse, tables)):
        return sparse.hstack([sparse.csr_array(table) for table in tables], format="csr")
    return xp.hstack([dense_in(xp, table) for table in tables])


def description(tables: Sequence[Matrix], transform: str, deltas: np.ndarray) -> Arrays:
    """What a model keeps of each feature, to judge and fill the gaps of new samples."""
    if transform != "clr":
        xp = namespace(values := _side_by_side(tables))
        varies = values.max(axis=0) > values.min(axis=0)
        return {
            "prevalence": to_host((values != 0).mean(axis=0)),
            "typical": to_host(xp.median(values, axis=0)),
            "deviation": to_host(xp.where(varies, values.std(axis=0), np.inf)),
        }
    prevalence, typical, mean_share = [], [], []
    for share, delta in zip(map(proportions, tables), deltas, strict=True):
        detected = share > 0
        present, logs, mean = (
            to_host(cells.sum(axis=0)) / share.shape[0] for cells in (detected, _logs(share), share)
        )
        # As it would be at the sparsest sample's depth: a profile may honestly lack that much.
        richness = to_host(detected.sum(axis=1))
        prevalence.append(present * richness.min() / richness.mean())
        typical.append(np.exp(logs + (1 - present) * np.log(delta)))
        mean_share.append(mean)
    found = {"prevalence": prevalence, "typical": typical, "mean_share": mean_share}
    return {name: np.concatenate(parts) for name, parts in found.items()}


def fingerprints(tables: Sequence[Matrix], transform: str, arrays: Arrays) -> np.ndarray:
    """Of compositions, from square roots, so that rare parts count and rounding does not."""
    if transform == "clr":
        return fingerprint(_side_by_side([proportions(t) ** 0.5 for t in tables], keep_sparse=True))
    xp = namespace(values := _side_by_side(tables))
    return fingerprint((values - xp.asarray(arrays["typical"])) / xp.asarray(arrays["deviation"]))
