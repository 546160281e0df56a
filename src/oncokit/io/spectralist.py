"""Spectra from several files as one list: their ids and annotations, and one axis for them all."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import PurePath
from typing import Any

import numpy as np
import pandas as pd

from oncokit.errors import DataError, UsageError
from oncokit.io.annotations import check_ids, column_of, passes
from oncokit.io.cohort import Cohort, MetadataInputs, load_cohort
from oncokit.io.cube import Cube
from oncokit.io.formats import table_name
from oncokit.io.sheet import cell_text
from oncokit.io.sources import several
from oncokit.io.spectra import AxisInput, open_all
from oncokit.io.spelling import listed, names_samples
from oncokit.io.table import Table
from oncokit.io.units import conversion_notes, full_scale, to_absorbance

MOST_VALUES = 500_000_000
_SAME = 0.01  # of a step: wavenumbers this close differ only by rounding


@dataclass(frozen=True, eq=False)
class Resampling:
    """Linear interpolation onto new wavenumbers, from the stored bands in `span`."""

    span: slice
    below: np.ndarray  # positions within the span
    above: np.ndarray
    share: np.ndarray  # of `above`

    @classmethod
    def between(cls, cube: Cube, wanted: np.ndarray, whose: str) -> "Resampling":
        """Half a step past either end takes the end's value. Gaps are not bridged."""
        stored = axis_of(cube)
        order = np.argsort(stored)
        axis = stored[order]
        step = spacing(axis)
        place = np.interp(wanted, axis, np.arange(len(axis)))
        nearest = np.rint(place).astype(np.intp)
        apart = np.abs(axis[nearest] - wanted)
        place = np.where(apart <= _SAME * step, nearest, place)
        outside = (wanted < axis[0]) | (wanted > axis[-1])
        if (lacking := apart > np.where(outside, 0.5, 1.0) * step * (1 + _SAME)).any():
            raise DataError(
                f"{cube.source} covers {axis[0]:.1f} to {axis[-1]:.1f} cm⁻¹, with nothing for "
                f"{lacking.sum():,} of {whose} wavenumbers ({wanted[lacking].min():.1f} to "
                f"{wanted[lacking].max():.1f}). Export the whole range, or train with a --range "
                "that all the files cover."
            )
        below, above = order[np.floor(place).astype(int)], order[np.ceil(place).astype(int)]
        low, high = min(below.min(), above.min()), max(below.max(), above.max())
        share = (place % 1).astype(np.float32)
        return cls(slice(int(low), int(high) + 1), below - low, above - low, share)

    def apply(self, values: np.ndarray, out: np.ndarray) -> None:
        """From `values`, (bands in the span, spectra), into `out`, (new wavenumbers, spectra)."""
        if self.share.any():
            out[...] = values[self.below]
            with np.errstate(invalid="ignore"):  # an infinite pixel is masked either way
                out += self.share[:, None] * (values[self.above] - out)
            return
        # Runs of neighbours are copied as slices, in one pass.
        steps = np.diff(self.below)
        way = 1 if (steps == 1).any() else -1
        for low, high in pairwise([0, *(np.flatnonzero(steps != way) + 1).tolist(), len(out)]):
            first, last = int(self.below[low]), int(self.below[high - 1])
            run = values[min(first, last) : max(first, last) + 1]
            out[low:high] = run if first <= last else run[::-1]


def axis_of(cube: Cube) -> np.ndarray:
    if cube.wavenumbers is None:
        raise DataError(
            f"{cube.source} does not say what its wavenumbers are. List them in a text file, one "
            "to a line, and give it with --wavenumbers."
        )
    return cube.wavenumbers


def spacing(axis: np.ndarray) -> float:
    return float(np.median(np.abs(np.diff(axis)))) if len(axis) > 1 else 0.0


def common_axis(cubes: Sequence[Cube]) -> np.ndarray:
    """The coarsest of the axes, ascending, as far as all of them reach."""
    axes = [np.sort(axis_of(cube)) for cube in cubes]
    axis = max(axes, key=lambda axis: (round(spacing(axis), 3), axis.tolist()))
    low = max(own[0] - _SAME * spacing(own) for own in axes)
    high = min(own[-1] + _SAME * spacing(own) for own in axes)
    if not (inside := (axis >= low) & (axis <= high)).any():
        raise DataError(f"No wavenumber is in all of {listed(cube.source for cube in cubes)}.")
    return axis[inside]


def describe_spectra(
    cubes: Sequence[Cube],
    *,
    metadata: MetadataInputs = None,
    id: str | None = None,
    where: Mapping[str, object] | None = None,
    named: Collection[str] = (),
) -> tuple[Cohort, np.ndarray]:
    """The spectra as a cohort with no tables, and where each is among all the cubes' spectra."""
    if (values := sum(int(np.prod(cube.store.shape)) for cube in cubes)) > MOST_VALUES:
        raise DataError(
            f"{listed(cube.source for cube in cubes)}: {values:,} values are past the limit "
            f"for a list of spectra, {MOST_VALUES:,}. Use oncokit ftir map, or a sample sheet."
        )
    frames = [_annotations(cube, id, alone=len(cubes) == 1) for cube in cubes]
    frame = pd.concat(frames).astype(pd.StringDtype("python"))
    check_ids(frame.index.tolist(), listed(cube.source for cube in cubes))
    inputs = {name: digest for cube in cubes for name, digest in cube.checksum().items()}
    if several(metadata):
        places = np.arange(len(frame), dtype=float)[:, None]
        joined = load_cohort(
            Table("spectra", tuple(frame.index), ("place",), places),
            metadata=[*several(metadata), *[frame] * (not frame.columns.empty)],
            id=id if all(own.index.name != id for own in frames) else None,
            where=where, named=named,
        )  # fmt: skip
        cohort = replace(joined, tables=(), inputs=inputs | dict(joined.inputs))
        return cohort, joined.tables[0].dense()[:, 0].astype(np.intp)
    for name in named:
        column_of(frame, name)
    order = frame.index.argsort()
    order = order[passes(frame, where)[order]] if where else order
    if not len(order):
        raise UsageError("No spectrum meets every --where. Drop one of the conditions.")
    frame = frame.iloc[order].rename_axis("sample")
    notes = [f"--where keeps {len(order):,} of the spectra."] * bool(where)
    return Cohort(tuple(frame.index.tolist()), (), frame, tuple(notes), inputs), order


def pixel_frame(name: str, shape: tuple[int, int], pixels: np.ndarray) -> pd.DataFrame:
    """Ids that sort in reading order, with `row` and `column`, for positions in a flat image."""
    rows, columns = (axis.tolist() for axis in np.divmod(pixels, shape[1]))
    digits = len(str(max(shape) - 1))
    ids = [f"{name}:{r:0{digits}}:{c:0{digits}}" for r, c in zip(rows, columns, strict=True)]
    places = {"row": list(map(str, rows)), "column": list(map(str, columns))}
    return pd.DataFrame({"image": name, **places}, pd.Index(ids, dtype=object))


def name_of(cube: Cube) -> str:
    """The file's name without its suffix, unless that is a number, as in OPUS's S1.0 and S1.1."""
    path = PurePath(cube.source)
    return path.name if path.suffix[1:].isdigit() else table_name(cube.source)


def _annotations(cube: Cube, id: str | None, *, alone: bool) -> pd.DataFrame:
    """Indexed by the id column; else by the file's name, and the spectrum's place in the file."""
    name, frame = name_of(cube), cube.annotations
    if frame is None:
        return pixel_frame(name, cube.shape, np.arange(np.prod(cube.shape)))
    frame = frame.apply(lambda c: c.map(cell_text) if c.dtype.kind == "f" else c)
    for column in [id] if id in frame else filter(names_samples, frame.columns):
        if frame[column].notna().all() and (column == id or frame[column].is_unique):
            ids = pd.Index(frame[column], dtype=object, name=column)
            return frame.drop(columns=column).set_axis(ids)
    digits, prefix = len(str(len(frame))), "" if alone else f"{name}:"
    ids = [f"{prefix}{row + 1:0{digits}}" for row in range(len(frame))]
    return frame.set_axis(pd.Index(ids if len(ids) > 1 else [name], dtype=object))


def spectra_frame(
    inputs: Any, *, units: str | None = None, wavenumbers: AxisInput = None, **options: Any
) -> pd.DataFrame:
    """Spectra in rows, indexed by `sample`: annotations, then absorbance by rising wavenumber.

    The options are `metadata`, `id` and `where`. Notes are in the frame's `attrs["notes"]`.
    """
    for name in options.keys() - {"metadata", "id", "where"}:
        if options.pop(name):
            raise UsageError(f"--{name.replace('_', '-')} does not apply to spectra.")
    cubes = open_all(several(inputs), wavenumbers)
    cohort, order = describe_spectra(cubes, **options)
    scales = {cube.source: full_scale(cube, units) for cube in cubes}
    notes = [*cohort.notes, *conversion_notes(scales)]
    if numbered := len(cubes) == 1 and cubes[0].wavenumbers is None:
        notes.append(f"{cubes[0].source} has no wavenumbers, so its bands are numbered.")
        cubes = [replace(cubes[0], wavenumbers=np.arange(cubes[0].store.shape[0]) + 1)]
    axis, parts = common_axis(cubes), []
    for cube in cubes:
        resampling = Resampling.between(cube, axis, "the other files'")
        values = cube.load().reshape(-1, cube.store.shape[0])[:, resampling.span]
        parts.append(np.empty((len(values), len(axis)), np.float32))
        resampling.apply(to_absorbance(values, scales[cube.source]).T, parts[-1].T)
    if any(not np.array_equal(np.sort(axis_of(cube)), axis) for cube in cubes):
        notes.append(f"Interpolated to one axis, from {axis[0]:.1f} to {axis[-1]:.1f} cm⁻¹.")
    names = [f"{'band_' * numbered}{wavenumber:.8g}" for wavenumber in axis]
    annotations = cohort.annotations.rename(columns={"sample": "metadata:sample"})
    frame = pd.DataFrame(np.concatenate(parts)[order], annotations.index, names)
    frame = pd.concat([annotations, frame], axis=1)
    frame.attrs["notes"] = tuple(notes)
    return frame
