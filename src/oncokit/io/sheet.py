"""A rectangle of cells under a header, before anyone knows which way round it is."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import pandas as pd

from oncokit.errors import DataError
from oncokit.io.cells import Numbers, assemble, block_rows, parse_texts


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
    if value is None or value is pd.NA or value is pd.NaT:
        return ""
    if isinstance(value, float | np.floating):
        return "" if np.isnan(value) else str(int(value) if value.is_integer() else value)
    return str(value).strip()


def _texts(values: Iterable[object]) -> list[str]:
    return [cell_text(value) for value in values]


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
        return cls(source, _texts([frame.index.name, *frame.columns]), frame)

    def __len__(self) -> int:
        return len(self.frame)

    def row(self, index: int) -> list[str]:
        return _texts([self.frame.index[index], *self.frame.iloc[index]])

    def columns(self, indices: Sequence[int]) -> list[list[str]]:
        return [_texts(self.frame.iloc[:, j - 1] if j else self.frame.index) for j in indices]

    def numbers(self, indices: Sequence[int]) -> Numbers:
        frame = self.frame.iloc[:, np.asarray(indices, dtype=np.intp) - 1]
        numeric = np.array([dtype.kind in "biuf" for dtype in frame.dtypes], dtype=bool)
        step = block_rows(len(indices))
        blocks = (_block(frame.iloc[i : i + step], numeric) for i in range(0, len(frame), step))
        return assemble(blocks, frame.shape)


def _block(frame: pd.DataFrame, numeric: np.ndarray) -> np.ndarray:
    values = np.empty(frame.shape)
    values[:, numeric] = frame.iloc[:, numeric].to_numpy(dtype=np.float64, na_value=np.nan)
    if not numeric.all():
        cells = _texts(frame.iloc[:, ~numeric].to_numpy(dtype=object).ravel())
        values[:, ~numeric] = parse_texts(cells).reshape(len(frame), -1)
    return values
