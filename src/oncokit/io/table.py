"""A table of measurements: samples in rows, features in columns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
import pandas as pd

from oncokit.compute.arrays import is_sparse, namespace, on_gpu, to_host
from oncokit.errors import DataError
from oncokit.io.spelling import counted, listed, repeated

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Matrix: TypeAlias = "np.ndarray | csr_array"
Positions: TypeAlias = "Sequence[int] | np.ndarray"


@dataclass(frozen=True, eq=False, repr=False)
class Table:
    """`values` is (samples, features), float64, with NaN where nothing was measured.

    It is dense or sparse, or a CuPy array where `load_cohort` was asked to leave it on the device.
    """

    name: str
    samples: tuple[str, ...]
    features: tuple[str, ...]
    values: Matrix

    def __post_init__(self) -> None:
        if self.values.shape != (len(self.samples), len(self.features)):
            raise DataError(
                f"Table '{self.name}' names {counted(len(self.samples), 'sample')} and "
                f"{counted(len(self.features), 'feature')}, but its values have the shape "
                f"{self.values.shape}. Give values with samples in rows."
            )
        for kind, names in (("sample id", self.samples), ("feature name", self.features)):
            if twice := repeated(names):
                raise DataError(
                    f"Table '{self.name}' has the {kind} {listed(twice)} more than once. "
                    "Rename or remove the repeats."
                )
        object.__setattr__(self, "values", _stored(self.values))

    def __repr__(self) -> str:
        return f"Table({self.name!r}, {len(self.samples)} samples × {len(self.features)} features)"

    @property
    def is_sparse(self) -> bool:
        return is_sparse(self.values)

    def dense(self) -> np.ndarray:
        """The values as an array; the table's own where it is dense, so do not write to it."""
        return dense(self.values)

    def to_frame(self) -> pd.DataFrame:
        index = pd.Index(self.samples, name="sample")
        return pd.DataFrame(self.dense(), index=index, columns=list(self.features))

    def take(self, rows: Positions | None = None, columns: Positions | None = None) -> Table:
        """These samples and features, by position or by mask. None keeps them all."""
        samples, features, values = self.samples, self.features, self.values
        if rows is not None:
            rows = positions(rows, len(samples))
            samples, values = tuple(samples[i] for i in rows.tolist()), values[rows]
        if columns is not None:
            columns = positions(columns, len(features))
            features = tuple(features[j] for j in columns.tolist())
            values = take_columns(values, columns)
        if columns is None:
            return self.with_samples(self.name, samples, values)
        return Table(self.name, samples, features, values)

    def with_samples(self, name: str, samples: Sequence[str], values: Matrix) -> Table:
        """The same features, which may be many, and so are not checked again."""
        rows = Table(name, tuple(samples), (), np.empty((values.shape[0], 0)))
        vars(rows).update(features=self.features, values=_stored(values))
        return rows

    def summed(self, names: Sequence[str]) -> Table:
        """The features renamed to `names`, with those that then share a name added up."""
        codes, merged = pd.factorize(np.array(names, dtype=object))
        if len(merged) == len(names):
            return Table(self.name, self.samples, tuple(names), self.values)
        from scipy.sparse import csr_array

        members = csr_array((np.ones(len(codes)), (np.arange(len(codes)), codes)))
        return Table(self.name, self.samples, tuple(merged), self.on_host().values @ members)

    def on_host(self) -> Table:
        values = self.values
        return self.with_samples(self.name, self.samples, dense(values)) if on_gpu(values) else self


def positions(chosen: Positions, length: int) -> np.ndarray:
    array = np.asarray(chosen)
    return np.arange(length)[array if array.dtype == bool else array.astype(np.intp)]


def take_columns(values: Matrix, columns: Positions) -> Matrix:
    return values.take(columns, axis=1) if isinstance(values, np.ndarray) else values[:, columns]


def dense(values: Matrix) -> np.ndarray:
    """On the host."""
    return values.toarray() if is_sparse(values) else to_host(values)


def compressed(values: Matrix) -> csr_array:
    """As sparse rows, several times faster than SciPy's own conversion."""
    from scipy.sparse import csr_array

    if not isinstance(values, np.ndarray):
        return values
    width = values.shape[1]
    cells = np.flatnonzero(values != 0)
    offsets = np.searchsorted(cells, np.arange(len(values) + 1) * width)
    columns = cells - np.repeat(np.arange(len(values)) * width, np.diff(offsets))
    return csr_array((values.ravel()[cells], columns, offsets), shape=values.shape)


def _stored(values: Matrix) -> Matrix:
    if not is_sparse(values):
        return namespace(values).ascontiguousarray(values, dtype=np.float64)
    from scipy.sparse import csr_array

    matrix = csr_array(values, dtype=np.float64)
    matrix.sum_duplicates()
    matrix.indices = matrix.indices.astype(np.int64, copy=False)
    matrix.indptr = matrix.indptr.astype(np.int64, copy=False)
    return matrix


def check_counts(table: Table) -> None:
    """Refuse what cannot be a count or an abundance: a negative value, or an empty sample."""
    rows, columns = map(to_host, (table.values < 0).nonzero())
    if len(rows):
        row, column = rows[0], columns[0]
        raise DataError(
            f"Table '{table.name}': sample '{table.samples[row]}' has the negative value "
            f"{float(table.values[row, column]):g} for feature '{table.features[column]}' "
            f"({counted(len(rows), 'negative value')} in all). Give counts or abundances, "
            "before any logarithm or scaling."
        )
    empty = np.flatnonzero(to_host((table.values > 0).sum(axis=1)) == 0)
    if len(empty):
        raise DataError(
            f"Table '{table.name}': every feature ({listed(table.features, 2)}) is zero or empty "
            f"in {counted(len(empty), 'sample')}: {listed(table.samples[i] for i in empty)}. "
            "Remove such samples from the table or from the metadata."
        )
