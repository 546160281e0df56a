"""Cubes that stream from disk: Agilent, ENVI, NumPy and HDF5. MATLAB's are loaded whole."""

import re
import tempfile
import warnings
import zipfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from oncokit.errors import DataError
from oncokit.extras import require
from oncokit.io import hdf5
from oncokit.io.cube import (
    BAND,
    COLUMN,
    ROW,
    ArrayStore,
    Cube,
    Hdf5Store,
    OnDisk,
    RawStore,
    TiledStore,
    listed_spectra,
)
from oncokit.io.isolation import isolated
from oncokit.io.spelling import counted, letters, listed

_AGILENT_HEADER = 1020
_INTERLEAVES = {"bsq": (BAND, ROW, COLUMN), "bil": (ROW, BAND, COLUMN), "bip": (ROW, COLUMN, BAND)}
_ENVI_DATA = ("", ".dat", ".img", ".raw", ".bin", ".bsq", ".bil", ".bip")
_PER_CENTIMETRE = {"micrometers": 1e4, "um": 1e4, "nanometers": 1e7, "nm": 1e7}
_MICROMETRES = {"meters": 1e6, "millimeters": 1e3, "micrometers": 1.0}
_AXIS_NAME = re.compile(r"wave(number|num|length)|^(wn|wns|wav|wvn|wl|cm1|freq|frequency|axis)$")
_HDF5_INDEX_BYTES = 64 << 20  # more than opening a cube reads, however large it is
MOST_LOADED_BYTES = 4 << 30


def _siblings(path: Path) -> dict[str, Path]:
    """The folder's files by their names in lower case: instruments mix the cases."""
    return {file.name.lower(): file for file in path.parent.iterdir() if file.is_file()}


def read_agilent(path: Path) -> Cube | None:
    """The tile or mosaic that `path` belongs to, as the instrument shows it; else None."""
    stem, files = path.stem.lower(), _siblings(path)
    mosaic = re.sub(r"_\d{4}_\d{4}$", "", stem) if path.suffix.lower() in (".dmd", ".drd") else stem
    pattern = re.compile(re.escape(mosaic) + r"_(\d{4})_(\d{4})\.dmd")
    found = {
        (int(m[2]), int(m[1])): f for name, f in files.items() if (m := pattern.fullmatch(name))
    }
    if header := files.get(f"{mosaic}.dmt"):
        text = header.read_bytes()
        grid = _whole_grid(header, text, found)
    elif (header := files.get(f"{stem}.bsp")) and f"{stem}.dat" in files:
        text, grid = header.read_bytes(), [[files[f"{stem}.dat"]]]
    elif path.suffix.lower() in (".dmd", ".drd", ".dms", ".bsp", ".seq"):
        raise DataError(
            f"{path} is part of an Agilent set, which is incomplete: a mosaic needs its .dmt and "
            ".dmd files in one folder, and a single tile its .bsp and .dat."
        )
    else:
        return None
    info = _agilent_info(header, grid[0][0])
    shape = info["Npts"], info["fpasize"], info["fpasize"]
    tiles = [
        [
            RawStore(
                OnDisk(f, _AGILENT_HEADER, np.dtype("<f4"), shape), _INTERLEAVES["bsq"]
            ).check()
            for f in row
        ]
        for row in grid
    ]
    units = re.search(rb"Wavenumber[\x00-\x1f]+([ -~]{2,})", text)
    pixel = info["FPA Pixel Size"] * info.get("PixelAggregationSize", 1)
    return Cube(
        str(header), TiledStore(tiles), info["wavenumbers"], units and units[1].decode(), pixel,
        (header, *(file for row in grid for file in row)),
    )  # fmt: skip


def _agilent_info(header: Path, tile: Path) -> dict[str, Any]:
    from agilent_format import agilentImage, agilentMosaicTiles

    def read() -> dict[str, Any]:
        if header.suffix.lower() == ".dmt":
            return agilentMosaicTiles(tile.with_name(tile.name[:-14] + ".dmd")).info
        image = agilentImage(tile)
        return image.info | {"fpasize": len(image.data)}

    return isolated(read, header, "an Agilent set", tile.stat().st_size)


def _whole_grid(header: Path, text: bytes, found: Mapping[tuple, Path]) -> list[list[Path]]:
    """agilent-format counts the tiles that it finds, so the header's own count is read here."""
    counts = []
    for axis, letter in enumerate((b"Y", b"X")):
        stated = re.search(rb"MosaicExtent" + letter + rb"[\x00-\x1f]+(\d{1,4})", text)
        counts.append(max([int(stated[1]) if stated else 1, *(key[axis] + 1 for key in found)]))
    if missing := [(y, x) for y, x in np.ndindex(*counts) if (y, x) not in found]:
        names = (f"{header.stem}_{x:04}_{y:04}.dmd" for y, x in missing)
        raise DataError(
            f"{header} is a mosaic of {counts[1]} × {counts[0]} tiles, and "
            f"{counted(len(missing), 'tile')} cannot be found: {listed(names, 4)}. Copy the whole "
            "folder again."
        )
    return [[found[y, x] for x in range(counts[1])] for y in range(counts[0])]


def read_envi(path: Path) -> Cube:
    """`path` is the header or the data. Without a byte order, it is little-endian."""
    from spectral.io import envi

    files, given = _siblings(path), path.suffix.lower() == ".hdr"
    headers = [path.name] if given else [f"{path.name}.hdr", f"{path.stem}.hdr"]
    bodies = [path.stem + suffix for suffix in _ENVI_DATA] if given else [path.name]
    header, body = (
        next((files[name.lower()] for name in names if name.lower() in files), None)
        for names in (headers, bodies)
    )
    if not (header and body):
        lacking = f"data file, such as {path.stem}.dat," if header else f"header {path.stem}.hdr"
        raise DataError(f"{path}: an ENVI cube needs its {lacking} in the same folder.")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about names in capitals
        fields = {"byte order": "0"} | envi.read_envi_header(str(header))
    envi.check_compatibility(fields)
    given_as = envi.gen_params(fields)
    order = _INTERLEAVES[fields["interleave"].lower()]
    sizes = given_as.nbands, given_as.nrows, given_as.ncols
    disk = OnDisk(body, given_as.offset, np.dtype(given_as.dtype), tuple(sizes[a] for a in order))
    axis = np.array([v for v in fields.get("wavelength", ()) if v], float)
    if per := _PER_CENTIMETRE.get(fields.get("wavelength units", "").lower()):
        axis = per / axis
    pixel = None
    if size := fields.get("pixel size"):
        unit = size[-1].partition("=")[2].strip().lower() or "meters"
        if unit in _MICROMETRES and float(size[0]) == float(size[1]) > 0:
            pixel = round(float(size[0]) * _MICROMETRES[unit], 6)
    titles, empty = fields.get("z plot titles"), fields.get("data ignore value")
    named = titles and re.search("absorb|transm|reflect", titles[-1], re.IGNORECASE)
    return Cube(
        str(header), RawStore(disk, order).check(), axis if len(axis) else None,
        titles[-1] if titles and named else None, pixel, (header, body),
        empty=float(empty) if empty else None,
    )  # fmt: skip


def _check_loadable(size: int, path: Path) -> None:
    if size > MOST_LOADED_BYTES:
        raise DataError(
            f"{path} holds over {MOST_LOADED_BYTES >> 30} GB, the limit for a format that is read "
            "whole. Unpack it, or save it as ENVI, HDF5 or .npy, which stream."
        )


def read_zip(path: Path) -> Cube:
    """A zipped ENVI pair."""
    with zipfile.ZipFile(path) as archive, tempfile.TemporaryDirectory() as folder:
        _check_loadable(sum(member.file_size for member in archive.infolist()), path)
        headers = [n for n in archive.namelist() if re.search(r"(^|/)[^./][^/]*\.hdr$", n, re.I)]
        if len(headers) != 1:
            raise DataError(f"{path} holds {len(headers)} ENVI headers, not one. Unpack it.")
        archive.extractall(folder)
        cube = read_envi(Path(archive.extract(headers[0], folder)))
        return replace(cube, source=str(path), store=ArrayStore(cube.load()), files=(path,))


def read_arrays(path: Path, axis: np.ndarray | None) -> Cube:
    """The largest array in a file is the spectra; a vector beside it gives the wavenumbers."""
    suffix, size = path.suffix.lower(), path.stat().st_size
    if suffix == ".npy":
        return _cube_among(path, {"": np.load(path, mmap_mode="r", allow_pickle=False)}, axis)
    if suffix == ".npz":
        with np.load(path, allow_pickle=False) as archive:
            _check_loadable(sum(member.file_size for member in archive.zip.infolist()), path)
            return _cube_among(path, dict(archive), axis)
    if suffix == ".mat":
        _check_loadable(size, path)
        load = require("pymatreader", "formats", "Reading MATLAB files").read_mat
        return isolated(lambda: _cube_among(path, _flat(load(path)), axis), path, "MATLAB", size)
    import h5py

    def read() -> Cube:
        with h5py.File(path, "r") as file:
            return _cube_among(path, _flat(file), axis, file)

    return isolated(read, path, "HDF5", min(size, _HDF5_INDEX_BYTES))


def _flat(tree: Any, prefix: str = "") -> dict[str, Any]:
    """The leaves of nested structures or HDF5 groups, attributes included, by their paths."""
    found = {} if isinstance(tree, Mapping) else {prefix: tree}
    children = tree.items() if isinstance(tree, Mapping) else ()
    for name, child in [*children, *getattr(tree, "attrs", {}).items()]:
        found |= _flat(child, f"{prefix}/{name}")
    return found


def _cube_among(
    path: Path, found: Mapping[str, Any], axis: np.ndarray | None, file: Any = None
) -> Cube:
    """`file` is the open HDF5 file, if the arrays are its datasets."""
    by_name = {letters(name.rpartition("/")[2]): value for name, value in found.items()}
    arrays = {n: a for n, a in found.items() if getattr(a, "ndim", 0) and a.dtype.kind in "fiu"}
    ranked = sorted(arrays, key=lambda name: (arrays[name].ndim != 3, -arrays[name].size))
    if not ranked or arrays[ranked[0]].ndim > 3:
        raise DataError(f"{path} holds no array of two or three dimensions. Give it spectra.")
    values = arrays.pop(ranked[0])
    if twins := [n for n, a in arrays.items() if a.shape == values.shape and a.ndim == 3]:
        raise DataError(f"{path} holds several cubes: {listed([ranked[0], *twins])}. Keep one.")
    if not isinstance(values, np.ndarray):
        hdf5.check_within(values, file, path)
    axis = _find_axis(path, arrays, values.shape) if axis is None else axis
    said = str(np.asarray(by_name.get("units", "")))
    units = said if re.search("absorb|transm|reflect", said, re.IGNORECASE) else None
    if values.ndim < 3:
        _check_loadable(values.nbytes, path)
        table = np.atleast_2d(values[()])
        if axis is None and len(table) > table.shape[1] > 1 and is_axis(table[:, 0]):
            axis, table = table[:, 0], table[:, 1:].T
        turned = axis is not None and table.shape[1] != len(axis) == len(table)
        cube = listed_spectra(str(path), table.T if turned else table, axis, units)
        return replace(cube, files=(path,))
    first = axis is not None and values.shape[2] != len(axis) == values.shape[0]
    order = _INTERLEAVES["bsq" if first else "bip"]
    store = ArrayStore(values, order)
    if isinstance(values, np.memmap):
        way = 1 if values.flags.c_contiguous else -1
        disk = OnDisk(path, values.offset, values.dtype, values.shape[::way])
        store = RawStore(disk, order[::way])
    elif not isinstance(values, np.ndarray):
        plain = hdf5.is_plain(values)
        offset = plain and values.id.get_offset()  # None if it is in chunks
        disk = OnDisk(path, offset or values.name, values.dtype, values.shape, values.chunks, plain)
        store = (RawStore if offset else Hdf5Store)(disk, order)
    pixel = by_name.get("pixelsize")
    pixel = None if pixel is None else float(np.ravel(pixel)[0])
    return Cube(str(path), store, axis, units, pixel, (path,))


def is_axis(values: np.ndarray) -> bool:
    """Whether these could be wavenumbers: in order, and in the infrared."""
    steps = np.diff(values.astype(np.float64))
    return len(values) > 2 and bool((steps > 0).all() or (steps < 0).all()) and values.max() > 100


def _find_axis(path: Path, arrays: Mapping[str, Any], shape: tuple[int, ...]) -> np.ndarray | None:
    vectors = {name: np.ravel(a) for name, a in arrays.items() if a.size == max(a.shape)}
    named = [n for n in vectors if _AXIS_NAME.search(letters(n.rpartition("/")[2]))]
    ends = {shape[0], shape[-1]}
    likely = named or [
        n for n, v in vectors.items() if len(v) in ends and is_axis(v) and v.min() > 1
    ]
    if len({vectors[name].tobytes() for name in likely}) > 1:
        raise DataError(
            f"{path}: any of {listed(likely)} could be the wavenumbers. Give them with "
            "--wavenumbers."
        )
    return vectors[likely[0]] if likely else None
