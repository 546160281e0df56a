"""From any file of spectra to a `Cube`. This is the one place that chooses a reader."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd

from oncokit.errors import DataError, UsageError
from oncokit.io import cubefiles, vendors
from oncokit.io.annotations import annotation_frame
from oncokit.io.cube import ArrayStore, Cube, listed_spectra
from oncokit.io.cubefiles import is_axis
from oncokit.io.files import parsing, read_start
from oncokit.io.formats import PathLike, open_sheet, read_text
from oncokit.io.sheet import FrameSheet, Sheet
from oncokit.io.spelling import NUMBER, is_text, letters, listed
from oncokit.io.table import dense

SpectraInput: TypeAlias = "PathLike | pd.DataFrame | Cube"
AxisInput: TypeAlias = "PathLike | Sequence[float] | np.ndarray | None"

MOST_PIXELS = 200_000_000
_ARRAYS = (".npy", ".npz", ".mat", ".h5", ".hdf5", ".hdf")
_AGILENT = (".dmt", ".dmd", ".dms", ".drd", ".bsp", ".seq")
_ENVI = (".hdr", ".img", ".raw", ".bin", ".bsq", ".bil", ".bip")
# As in `1650.2`, R's `X1650.2`, `wn_1650` and `1650,2 cm-1`.
_WAVENUMBER = re.compile(
    r"(?i)(?:x|w|wn|wavenumber)?[_ ]?(\d{2,5}(?:[.,]\d+)?|\d[.,]?\d*e\+?0*[1-4]) ?(?:cm\S*1)?"
)


def _read(path: Path, wavenumbers: AxisInput) -> Cube:
    suffix = path.suffix.lower()
    if suffix in _ARRAYS:
        return cubefiles.read_arrays(path, _given_axis(wavenumbers, path))
    if vendors.format_of(path):
        return vendors.read_files([path])[0]
    if suffix in (*_AGILENT, *_ENVI, ".dat", ""):
        if cube := cubefiles.read_agilent(path):
            return cube
        stems = path, path.with_suffix("")
        if suffix in _ENVI or any(Path(f"{s}.{e}").exists() for s in stems for e in ("hdr", "HDR")):
            return cubefiles.read_envi(path)
    return cubefiles.read_zip(path) if suffix == ".zip" else from_sheet(open_sheet(path)[0])


def is_spectra(path: PathLike) -> bool:
    """Whether `oncokit convert` should read this as spectra, and not as a table of features."""
    file = Path(path).expanduser()
    suffix = file.suffix.lower()
    if not file.is_file():
        return False
    start = read_start(file, 1 << 16)
    if suffix in (".h5", ".hdf5", ".hdf"):
        return b"format-url" not in start and b"encoding-type" not in start  # BIOM and AnnData
    if suffix == ".zip":
        return re.search(rb"(?i)\.(hdr|dat|img|bil|bsq|bip)", start[:300]) is not None
    if suffix in (*_ARRAYS, *_AGILENT, *_ENVI, ".xyz") or vendors.format_of(file):
        return True
    if suffix == ".dat" and b"\0" in start:
        return True
    for line in start.decode(errors="replace").splitlines()[:10]:
        cells = re.split("[\t;]" if re.search("[\t;]", line) else ",", line)[:-1]
        axis = np.array([w for w in map(_wavenumber, cells) if w])
        # Numbered samples may be in order too, but not evenly so, or else one apart.
        steps = np.abs(np.diff(axis))
        if len(axis) > 20 and is_axis(axis) and (steps != 1).all():
            return bool(np.mean(np.isclose(steps, np.median(steps), rtol=0.3)) > 0.95)
    return False


def open_spectra(item: SpectraInput, wavenumbers: AxisInput = None) -> Cube:
    """A cube or a list of spectra. `wavenumbers` serve files that hold none."""
    if isinstance(item, Cube):
        return item
    if isinstance(item, pd.DataFrame):
        return from_sheet(FrameSheet.of(item, "the DataFrame"))
    if not isinstance(item, str | os.PathLike):
        raise UsageError("Give a path, a DataFrame, or oncokit.ftir.Cube.of(array, wavenumbers).")
    path = Path(item).expanduser()
    if path.is_dir():
        headers = [f for f in sorted(path.iterdir()) if f.suffix.lower() in (".dmt", ".bsp")]
        if len(headers) != 1:
            raise DataError(f"{path} is a folder. Give the files in it, or a sample sheet.")
        path = headers[0]
    if not path.is_file():  # a sheet of a workbook, a pipe, or nothing
        return from_sheet(open_sheet(item)[0])
    with parsing(path, "spectra"):
        if not read_start(path, 1):
            raise DataError(f"{path} is empty. Check that the export finished.")
        cube = _read(path, wavenumbers)
    if cube.wavenumbers is None:
        cube = replace(cube, wavenumbers=_given_axis(wavenumbers, path))
    return cube if cube.files else replace(cube, files=(path,))


def open_all(items: Sequence[SpectraInput], wavenumbers: AxisInput) -> list[Cube]:
    """As `open_spectra` on each, but quicker for thousands of an instrument's files."""
    paths = [Path(item).expanduser() for item in items if isinstance(item, str | os.PathLike)]
    if len(items) == len(paths) > 1 and all(map(vendors.format_of, paths)):
        return vendors.read_files(paths)
    return [open_spectra(item, wavenumbers) for item in items]


def _given_axis(given: AxisInput, cube: Path) -> np.ndarray | None:
    """The numbers given, or in the file given, or in a file that lies beside a .npy cube."""
    if given is None and cube.suffix.lower() == ".npy":
        stems = f"{cube.stem}.wavenumbers", f"{cube.stem}_wavenumbers", "wavenumbers"
        beside = (cube.with_name(s + end) for s in stems for end in (".npy", ".txt", ".csv"))
        given = next((file for file in beside if file.exists()), None)
    if not isinstance(given, str | os.PathLike):
        return None if given is None else np.asarray(given, np.float64).ravel()
    if Path(given).suffix.lower() == ".npy":
        with parsing(given, "wavenumbers"):
            return np.load(Path(given).expanduser(), "r").astype(np.float64, subok=False).ravel()
    lines = [line.strip(' \t;,"') for line in read_text(given)[0].splitlines()]
    lines = [line for line in lines if re.match(r"\d", line)]
    cells = re.findall(NUMBER, lines[0]) if len(lines) == 1 else lines
    axis = [_wavenumber(cell) for cell in cells]
    if not (axis and all(axis)):
        raise DataError(f"{given} is not a list of wavenumbers. Write one on each line.")
    return np.array(axis)


def _wavenumber(cell: str) -> float | None:
    match = _WAVENUMBER.fullmatch(cell.strip(' "'))
    return float(match[1].replace(",", ".")) if match else None


def from_sheet(sheet: Sheet) -> Cube:
    """Spectra in rows, under wavenumbers; or in columns, beside them."""
    header = list(sheet.header)
    axis = {j: value for j, name in enumerate(header) if (value := _wavenumber(name))}
    others = [j for j in range(len(header)) if j not in axis]
    odd = [header[j] for j in others if re.fullmatch(r"\d[\d.,\s]*", header[j])]
    wide = len(axis) > 2 and len(axis) + len(odd) >= len(header) / 2
    if (not wide or 0 in axis or any(map(_names_axis, header))) and (beside := _axis_column(sheet)):
        return _from_columns(sheet, *beside)
    if not wide:
        raise DataError(
            f"{sheet.source} has no wavenumbers, either as its header or as its first column. The "
            f"header is {listed(header, 4)}. Name each column of absorbances by its wavenumber, as "
            "in 1650.2."
        )
    if odd:
        raise DataError(
            f"{sheet.source}: {listed(odd, 3)} in the header is not a wavenumber. Write each as in "
            "1650.2, with no thousands separator; if the spectra are in columns, call the first "
            "column 'wavenumber'."
        )
    names, columns = [header[j] for j in others], sheet.columns(others)
    if names == ["", ""]:  # the XYZ format of maps
        names = ["x", "y"]
    elif names[:1] == [""]:
        counting = columns[0] == [str(i) for i in range(len(sheet))]  # pandas' default index
        names[0] = "" if counting or "sample" in names else "sample"
    frame = annotation_frame(sheet, range(len(sheet)), names, columns, names)  # type: ignore[arg-type]
    cube = listed_spectra(sheet.source, _numbers(sheet, list(axis)), list(axis.values()))
    return replace(cube, annotations=frame.reset_index(drop=True))


def _names_axis(name: str) -> bool:
    return re.fullmatch(r"wavenumbers?(cm1|1cm)?|cm1", letters(name)) is not None


def _axis_column(sheet: Sheet) -> tuple[int, list[float]] | None:
    """The column of wavenumbers, and them: one so named, the first, or one after a row index."""
    named = [j for j, name in enumerate(sheet.header) if _names_axis(name)][:1]
    columns = named or list(range(min(len(sheet.header) - 1, 2)))
    for column, cells in zip(columns, sheet.columns(columns), strict=True):
        axis = [_wavenumber(cell) or np.nan for cell in cells]
        if named and np.isnan(axis).any():
            raise DataError(
                f"{sheet.source}: '{cells[np.isnan(axis).argmax()]}' under "
                f"'{sheet.header[column]}' is not a wavenumber. Write each as in 1650.2."
            )
        if named or is_axis(np.array(axis)):
            return column, axis
    return None


def _from_columns(sheet: Sheet, column: int, axis: list[float]) -> Cube:
    kept = [j for j, name in enumerate(sheet.header) if j > column or (j < column and name)]
    values, names = _numbers(sheet, kept), [sheet.header[j] for j in kept]
    top = _wavenumber(sheet.header[column])
    if top and not any(map(is_text, names)):  # no header at all
        row = [float(name.replace(",", ".") or "nan") for name in names]
        return listed_spectra(sheet.source, np.vstack([row, values]).T, [top, *axis])
    if len(names) == 1:
        units = names[0] if re.search("(?i)absorb|transm|%T", names[0]) else None
        return listed_spectra(sheet.source, values.T, axis, units)
    return listed_spectra(sheet.source, values.T, axis, sample=names)


def _numbers(sheet: Sheet, columns: Sequence[int]) -> np.ndarray:
    numbers = sheet.numbers(columns)
    for row, column in numbers.text[:1000].tolist():
        cell = sheet.row(row)[columns[column]]
        if letters(cell) not in ("inf", "infinity"):  # an opaque pixel, to be masked
            raise DataError(
                f"{sheet.source}: row {row + 1:,} of the data has '{cell}' under "
                f"'{sheet.header[columns[column]]}', which is not a number. Correct it, or leave "
                "the cell empty."
            )
    return dense(numbers.values).astype(np.float32)


def as_image(cube: Cube) -> Cube:
    """Lay a list of spectra out by `row` and `column`, or by the stage's `x` and `y` (upwards)."""
    if cube.annotations is not None:
        by_name = {letters(str(n)).removeprefix("map"): c for n, c in cube.annotations.items()}
        names = next((p for p in (("row", "column"), ("y", "x")) if set(p) <= set(by_name)), None)
        if names is None:
            raise DataError(
                f"{cube.source} is a list of spectra with no 'x' and 'y', so it has no picture. "
                "Classify them with oncokit predict."
            )
        (rows, down), (columns, along) = (_steps(by_name, name, cube.source) for name in names)
        rows = rows.max() - rows if names[0] == "y" else rows
        shape = rows.max() + 1, columns.max() + 1
        if len(np.unique(rows * shape[1] + columns)) < len(rows) or np.prod(shape) > 20 * len(rows):
            raise DataError(
                f"The places of the spectra in {cube.source} do not form one grid. Give one map at "
                "a time, or classify them with oncokit predict."
            )
        grid = np.full((*shape, cube.store.shape[0]), np.nan, np.float32)
        grid[rows, columns] = cube.load()[:, 0]
        vendor = vendors.format_of(Path(cube.source))  # a table's x has no unit
        pixel = round(along, 2) if vendor and np.isclose(down, along, rtol=0.01) else None
        cube = replace(cube, store=ArrayStore(grid), annotations=None, pixel=pixel)
    if np.prod(cube.shape) > MOST_PIXELS:
        raise DataError(f"{cube.source} has over {MOST_PIXELS:,} pixels, the limit. Divide it.")
    return cube


def _steps(columns: Mapping[str, pd.Series], name: str, source: str) -> tuple[np.ndarray, float]:
    """Each place as a whole number of steps from the lowest, and the step."""
    places = pd.to_numeric(columns[name], errors="coerce").to_numpy(float, na_value=np.nan)
    if not np.isfinite(places).all():
        raise DataError(f"{source}: '{name}' is not a number in every row. Fill it in.")
    gaps = np.diff(np.unique(places))
    gaps = gaps[gaps > 0.05 * gaps.max(initial=0)]  # smaller ones are the stage's jitter
    step = float(gaps.min()) if len(gaps) else 1.0
    step = float(np.ptp(places) / max(np.rint(gaps / step).sum(), 1)) or 1.0
    return np.rint((places - places.min()) / step).astype(np.int64), step
