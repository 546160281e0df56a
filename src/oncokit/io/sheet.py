"""A rectangle of cells under a header, before anyone knows which way round it is."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np
import pandas as pd

from oncokit.compute.arrays import Array, is_device_frame, namespace, to_host, unframed
from oncokit.errors import DataError
from oncokit.io.cells import Numbers, assemble, compact, parse_texts


class Sheet(Protocol):
    """What a format's reader gives. Text comes without surrounding space."""

    @property
    def source(self) -> str:
        """How messages name it."""

    @property
    def header(self) -> Sequence[str]:
        """One name per column; empty for a column of row names."""

    @property
    def samples_in(self) -> str | None:
        """The format's convention, "rows" or "columns", where it has one."""

    @property
    def decimal_comma(self) -> bool:
        """Whether an annotation such as `23,5` is a number."""

    def __len__(self) -> int: ...

    def row(self, index: int) -> list[str]: ...

    def columns(self, indices: Sequence[int]) -> list[list[str]]: ...

    def numbers(self, indices: Sequence[int]) -> Numbers:
        """These columns, given in ascending order, as numbers."""


def cell_text(value: object) -> str:
    """A value as a file would hold it. pandas turns whole numbers beside a gap into floats."""
    if type(value) is int:
        return str(value)
    if value is None or value is pd.NA or value is pd.NaT:
        return ""
    if isinstance(value, float | np.floating):
        return "" if np.isnan(value) else str(int(value) if value.is_integer() else value)
    return str(value).strip()


def _texts(values: Iterable[object]) -> list[str]:
    return [value.strip() if type(value) is str else cell_text(value) for value in values]


@dataclass(frozen=True, eq=False)
class FrameSheet:
    """A DataFrame, with its index as column 0."""

    source: str
    header: Sequence[str]
    frame: pd.DataFrame
    samples_in: str | None = "rows"
    decimal_comma: bool = False

    @classmethod
    def of(cls, frame: pd.DataFrame, source: str) -> "FrameSheet":
        if frame.columns.nlevels > 1:
            raise DataError(f"{source} has several levels of column names. Keep one.")
        if frame.index.nlevels > 1:
            frame = frame.reset_index(list(range(1, frame.index.nlevels)))
        if not len(frame):
            raise DataError(f"{source} has no rows.")
        return cls(source, _texts([frame.index.name, *frame.columns.tolist()]), frame)

    def __len__(self) -> int:
        return len(self.frame)

    def row(self, index: int) -> list[str]:
        return _texts([self.frame.index[index], *self.frame.iloc[index].tolist()])

    def columns(self, indices: Sequence[int]) -> list[list[str]]:
        return [_texts(self.frame.iloc[:, j - 1] if j else self.frame.index) for j in indices]

    def numbers(self, indices: Sequence[int]) -> Numbers:
        positions = np.asarray(indices, dtype=np.intp) - 1
        whole = len(positions) == self.frame.shape[1]
        frame = self.frame if whole else self.frame.iloc[:, positions]
        dtypes = frame.dtypes.tolist()
        if all(isinstance(d, pd.SparseDtype) and d.fill_value == 0 for d in dtypes):
            cells = frame.sparse.to_coo().astype(np.float64)
            text = np.column_stack([cells.row, cells.col])[np.isinf(cells.data)]
            return Numbers(compact(cells.tocsr()), text)
        numeric = np.array([dtype.kind in "biuf" for dtype in dtypes], dtype=bool)
        plain = all(isinstance(d, np.dtype) for d in dtypes) and numeric.all()
        values = frame.to_numpy() if plain else _values(frame, numeric)

        def fill(rows: np.ndarray, out: np.ndarray) -> bool:
            out[:] = values[rows]
            return values.dtype.kind == "f"

        return assemble(fill, frame.shape)


def _values(frame: pd.DataFrame, numeric: np.ndarray) -> np.ndarray:
    values = np.empty(frame.shape)
    values[:, numeric] = frame.iloc[:, numeric].to_numpy(dtype=np.float64, na_value=np.nan)
    if not numeric.all():
        cells = _texts(frame.iloc[:, ~numeric].to_numpy(dtype=object).ravel())
        values[:, ~numeric] = parse_texts(cells).reshape(len(frame), -1)
    return values


class DeviceSheet(FrameSheet):
    """A cuDF frame. Its numbers stay on the device; names and text come to the host as asked.

    cuDF takes a step in Python for each column, so the numbers are gathered in one array, once.
    """

    @cached_property
    def _places(self) -> np.ndarray:
        """Each column's place in `_values`, or -1 where it does not hold numbers."""
        numeric = np.array([False, *(dtype.kind in "iuf" for dtype in self.frame.dtypes)])
        return np.where(numeric, numeric.cumsum() - 1, -1)

    @cached_property
    def _values(self) -> Array:
        numeric = self._places[1:] >= 0
        frame = self.frame if numeric.all() else self.frame[list(self.frame.columns[numeric])]
        return unframed(frame).astype(np.float64, copy=False)

    def row(self, index: int) -> list[str]:
        numbers = iter(_texts(to_host(self._values[index])))
        texts = iter(self.columns(np.flatnonzero(self._places < 0).tolist()))
        return [next(texts)[index] if place < 0 else next(numbers) for place in self._places]

    def columns(self, indices: Sequence[int]) -> list[list[str]]:
        frame = self.frame
        own = (frame[frame.columns[j - 1]] if j else frame.index for j in indices)
        return [_texts(column.to_pandas()) for column in own]

    def numbers(self, indices: Sequence[int]) -> Numbers:
        if ((places := self._places[indices]) < 0).any():  # text, which the host must parse
            return FrameSheet.of(self.frame.to_pandas(), self.source).numbers(indices)
        xp = namespace(values := self._values[:, places])
        return Numbers(values, to_host(xp.argwhere(xp.isinf(values))))


def is_frame(item: object) -> bool:
    return isinstance(item, pd.DataFrame | pd.Series) or hasattr(item, "to_pandas")


def frame_sheet(item: Any, source: str) -> FrameSheet:
    """From a frame or series of pandas, cuDF, Polars or Arrow."""
    if is_device_frame(item) and item.ndim == 2:
        return DeviceSheet.of(item, source)
    if not isinstance(item, pd.DataFrame | pd.Series):
        item = item.to_pandas()
    if isinstance(item, pd.Series):
        item = item.to_frame("label" if item.name is None else item.name)
    return FrameSheet.of(item, source)
