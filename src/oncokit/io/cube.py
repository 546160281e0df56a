"""A cube of spectra, read a window at a time so that it never has to fit in memory."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import pandas as pd

from oncokit.errors import DataError
from oncokit.io.files import parsing
from oncokit.io.isolation import isolated

Window = tuple[slice, slice]  # rows and columns
Order = tuple[int, ...]  # what each stored axis is
BAND, ROW, COLUMN = range(3)
WINDOW_BYTES = 16 << 20
_WHOLE_CHUNKS_BYTES = 256 << 20
_HASHED_BYTES = 64 << 20
_PIECES = 64


class Store(Protocol):
    """Where the values are. Shapes and results are (bands, rows, columns)."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def windows(self, bands: int) -> list[Window]:
        """Windows that cover the image once, each cheap to read this many bands of."""

    def read(self, window: Window, bands: slice) -> np.ndarray: ...


@dataclass(frozen=True, eq=False)
class ArrayStore:
    """A 3-D array in memory, whose axes are in `order`."""

    array: Any
    order: Order = (ROW, COLUMN, BAND)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.array.shape[self.order.index(axis)] for axis in range(3))

    def windows(self, bands: int) -> list[Window]:
        # Strips follow whichever direction is stored outermost.
        outer, inner = (axis for axis in self.order if axis != BAND)
        held = self.shape[BAND] if self.order[-1] == BAND else bands
        steps = {outer: max(WINDOW_BYTES // (4 * held * self.shape[inner]), 1)}
        return _grid(self.shape, steps.get(ROW), steps.get(COLUMN))

    def read(self, window: Window, bands: slice) -> np.ndarray:
        wanted = (bands, *window)
        return self._stored(*(wanted[axis] for axis in self.order)).transpose(
            np.argsort(self.order)
        )

    def _stored(self, *spans: slice) -> np.ndarray:
        return self.array[spans]


@dataclass(frozen=True)
class OnDisk:
    """An array in a file: at the byte `place` of a raw one, or called `place` in HDF5."""

    path: Path
    place: Any
    dtype: np.dtype
    shape: tuple[int, ...]
    chunks: tuple[int, ...] | None = None
    plain: bool = True  # no decoder stands between the file's bytes and the values


class RawStore(ArrayStore):
    """An `OnDisk` array in C order. Plain reads, unlike a memory map, leave nothing resident."""

    def check(self) -> "RawStore":
        disk = self.array
        needed = disk.place + disk.dtype.itemsize * int(np.prod(disk.shape))
        size = disk.path.stat().st_size
        # A few bytes may trail, but room for another row or band means that the header is wrong.
        if not 0 <= (size - needed) * max(disk.shape) < needed:
            raise DataError(
                f"{disk.path} is truncated, or its header is another cube's: it has {size:,} "
                f"bytes, and the header calls for {needed:,}. Copy both again."
            )
        return self

    def _stored(self, *spans: slice) -> np.ndarray:
        disk = self.array
        planes, lines = (
            range(size)[span] for size, span in zip(disk.shape, spans[:2], strict=False)
        )
        out = np.empty((len(planes), len(lines), disk.shape[2]), disk.dtype)
        runs = out.reshape(1 if len(lines) == disk.shape[1] else len(planes), -1)
        with disk.path.open("rb") as file:
            for plane, run in zip(planes, runs, strict=False):
                file.seek(disk.place + (plane * disk.shape[1] + lines[0]) * out[0, 0].nbytes)
                if file.readinto(run.view(np.uint8)) != run.nbytes:
                    raise DataError(f"{disk.path} was cut short while it was read. Run again.")
        return out[:, :, spans[2]]


class Hdf5Store(ArrayStore):
    """An `OnDisk` dataset that only the HDF5 library can read: one in chunks, or compressed."""

    def windows(self, bands: int) -> list[Window]:
        chunk = dict(zip(self.order, self.array.chunks or self.array.shape, strict=True))
        size = 4 * bands * chunk[ROW] * chunk[COLUMN]
        if not self.array.chunks or size > _WHOLE_CHUNKS_BYTES:
            return super().windows(bands)
        count = max(WINDOW_BYTES // size, 1)
        across = min(count, -(-self.shape[COLUMN] // chunk[COLUMN]))
        return _grid(self.shape, chunk[ROW] * (count // across), chunk[COLUMN] * across)

    def _stored(self, *spans: slice) -> np.ndarray:
        import h5py

        def read() -> np.ndarray:
            with h5py.File(self.array.path, "r") as file:
                return file[self.array.place][spans]

        if self.array.plain:  # a child process would take several times as long as the reading
            with parsing(self.array.path, "HDF5"):
                return read()
        size = self.array.path.stat().st_size
        return isolated(read, self.array.path, "HDF5", min(size, _WHOLE_CHUNKS_BYTES))


@dataclass(frozen=True, eq=False)
class TiledStore:
    """Square tiles, row by row from the top, each stored bottom up."""

    tiles: Sequence[Sequence[RawStore]]

    @property
    def shape(self) -> tuple[int, ...]:
        bands, side, _ = self.tiles[0][0].shape
        return bands, side * len(self.tiles), side * len(self.tiles[0])

    def windows(self, bands: int) -> list[Window]:
        return _grid(self.shape, *self.tiles[0][0].shape[1:])

    def read(self, window: Window, bands: slice) -> np.ndarray:
        row, column = (span.start // self.tiles[0][0].shape[1] for span in window)
        return self.tiles[row][column].read((slice(None), slice(None)), bands)[:, ::-1]


def _grid(shape: Sequence[int], height: int | None, width: int | None) -> list[Window]:
    rows, columns = (
        [slice(low, min(low + (step or size), size)) for low in range(0, size, step or size)]
        for size, step in zip(shape[1:], (height, width), strict=True)
    )
    return [(down, along) for down in rows for along in columns]


@dataclass(frozen=True, eq=False, repr=False)
class Cube:
    """An image, top row first; or, with `annotations`, a list of spectra as one column of pixels.

    `wavenumbers` are in cm⁻¹ and in the stored order. `units` is what the file calls its values,
    and `pixel` a pixel's side in µm. `empty` is a value that stands for no measurement.
    """

    source: str
    store: Store
    wavenumbers: np.ndarray | None
    units: str | None = None
    pixel: float | None = None
    files: tuple[Path, ...] = ()
    annotations: pd.DataFrame | None = None
    empty: float | None = None
    stamp: tuple[int, ...] = field(init=False)  # so that no checkpoint outlives a file's change

    def __post_init__(self) -> None:
        object.__setattr__(self, "stamp", tuple(file.stat().st_mtime_ns for file in self.files))
        if 0 in self.store.shape:
            raise DataError(f"{self.source} holds no spectra. Check that the export finished.")
        if self.wavenumbers is None:
            return
        axis = np.asarray(self.wavenumbers, np.float64)
        object.__setattr__(self, "wavenumbers", axis)
        if len(axis) != self.store.shape[BAND]:
            raise DataError(
                f"{self.source} has {self.store.shape[BAND]:,} bands but {len(axis):,} "
                "wavenumbers. Give one wavenumber for each band."
            )
        if not (np.isfinite(axis).all() and np.diff(np.sort(axis)).all()):
            raise DataError(f"{self.source} repeats or lacks a wavenumber. Give each band its own.")

    def __repr__(self) -> str:
        return f"Cube({self.source!r}, {self.shape} pixels × {self.store.shape[BAND]} bands)"

    @classmethod
    def of(
        cls, values: Any, wavenumbers: Any, *, pixel: float | None = None, units: str | None = None
    ) -> "Cube":
        """From an array, (rows, columns, wavenumbers)."""
        if np.ndim(values) != 3:
            raise DataError(f"A cube is (rows, columns, wavenumbers), not {np.shape(values)}.")
        return cls("the array", ArrayStore(np.asarray(values)), wavenumbers, units, pixel)

    @property
    def shape(self) -> tuple[int, int]:
        return self.store.shape[ROW], self.store.shape[COLUMN]

    def read(self, window: Window, bands: slice = slice(None)) -> np.ndarray:
        """(bands, rows, columns), as stored."""
        values = self.store.read(window, bands)
        return values if self.empty is None else np.where(values == self.empty, np.nan, values)

    def load(self) -> np.ndarray:
        """The whole cube, (rows, columns, bands)."""
        whole = np.empty((*self.shape, self.store.shape[BAND]), np.float32)
        for window in self.store.windows(whole.shape[2]):
            whole[window] = self.read(window).transpose(1, 2, 0)
        return whole

    def checksum(self) -> dict[str, str]:
        """Its SHA-256, by name. That of a large cube covers pieces spread over its files."""
        digest, name = hashlib.sha256(), self.source
        sizes = [file.stat().st_size for file in self.files]
        sampled = sum(sizes) > _HASHED_BYTES
        for path, size in zip(self.files, sizes, strict=True):
            pieces = -(-_PIECES // len(sizes)) if sampled else 1
            share = size // pieces
            most = min(share, _HASHED_BYTES // 4 // len(sizes) // pieces) if sampled else size
            with path.open("rb") as file:
                for piece in range(pieces):
                    file.seek(piece * share + (share - most) // 2)
                    digest.update(file.read(most))
        for window in () if self.files else self.store.windows(self.store.shape[BAND]):
            digest.update(self.read(window).transpose(1, 2, 0).astype(np.float32, order="C").data)
        return {f"{name} (a sample of its bytes)" if sampled else name: digest.hexdigest()}


def listed_spectra(
    source: str, values: np.ndarray, wavenumbers: Any, units: str | None = None, **columns: Any
) -> Cube:
    """values: (spectra, wavenumbers). `columns` annotate the spectra."""
    values = np.atleast_2d(values)
    annotations = pd.DataFrame(columns, index=range(len(values)))
    return Cube(source, ArrayStore(values[:, None]), wavenumbers, units, annotations=annotations)
