"""Instruments' own files of spectra and small maps, through the readers of the `formats` extra."""

import contextlib
import io
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from oncokit.errors import DataError
from oncokit.extras import require
from oncokit.io.cube import Cube, listed_spectra
from oncokit.io.files import read_start
from oncokit.io.isolation import isolated


def _opus(library: Any, path: Path) -> Cube:
    file = library.read_opus(str(path))
    keys = [key for key in ("a", "atr", "logr", "t", "r", "sm") if key in file.data_keys]
    if not keys:
        raise ValueError("it holds no spectrum")
    block = getattr(file, keys[0])
    units = {"atr": "absorbance", "sm": "single beam"}.get(keys[0], block.label)
    return listed_spectra(str(path), block.y, block.x, units)


def _omnic_spectra(library: Any, path: Path) -> Cube:
    file = library.OMNICReader(str(path))
    return listed_spectra(str(path), np.asarray(file.data), file.x, file.title)


def _omnic_map(library: Any, path: Path) -> Cube:
    file = library.read_omnic(path)
    return listed_spectra(str(path), file.spectra, file.axis, file.data_kind, x=file.x, y=file.y)


def _perkin_elmer(library: Any, path: Path) -> Cube:
    file = library.specread(str(path))
    meta, places = file.meta, {}
    if "n_x" in meta:
        if len(file.amplitudes) != meta["n_x"] * meta["n_y"]:
            raise ValueError("it has fewer spectra than pixels")
        steps = dict(zip("yx", np.indices((meta["n_y"], meta["n_x"])).reshape(2, -1), strict=True))
        places = {a: (meta[f"{a}_init"] + steps[a] * meta[f"{a}_delta"]).round(2) for a in "xy"}
    # specio files a map's units under this name, and does not give those of a single spectrum.
    units = meta.get("ir_laser_wave_number_unit")
    if not places and (block := re.search(rb"(?s)x\x8b.{4}#u.\x00(%[TR]|A)", path.read_bytes())):
        units = block[1].decode()
    units = {"A": "absorbance", "%T": "%T", "%R": "%R"}.get(units)
    axis = file.wavelength[: file.amplitudes.shape[-1]]
    return listed_spectra(str(path), file.amplitudes, axis, units, **places)


def _spc(library: Any, path: Path) -> Cube:
    with path.open("rb") as stream:
        file = library.SPC.from_bytes_io(stream)
    if any(not np.array_equal(part.xarray, file[0].xarray) for part in file):
        raise DataError(f"The spectra in {path} have different axes. Export them one to a file.")
    known = {"YABSRB": "absorbance", "YLOG1R": "absorbance", "YTRANS": "transmittance"}
    units = (known | {"YREFLEC": "reflectance"}).get(str(file.ytype))
    return listed_spectra(str(path), np.stack([p.yarray for p in file]), file[0].xarray, units)


def _jcamp(library: Any, path: Path) -> Cube:
    with contextlib.redirect_stdout(io.StringIO()):  # it prints its doubts; counts are checked here
        file = library.readfile(str(path))
    if not len(file["x"]) == len(file["y"]) == file.get("npoints", len(file["y"])) > 0:
        raise ValueError(f"it has {len(file['y']):,} of its {file.get('npoints', 0):,} points")
    per = {"MICROMETERS": 1e4, "NANOMETERS": 1e7}.get(str(file.get("xunits")).upper())
    units = str(file.get("yunits", "arbitrary"))
    axis = per / file["x"] if per else file["x"]
    return listed_spectra(str(path), file["y"], axis, None if "arb" in units.lower() else units)


_BY_SUFFIX = {
    **dict.fromkeys((".spa", ".spg"), ("OMNIC", "spectrochempy_omnic", _omnic_spectra)),
    **dict.fromkeys((".fsm", ".sp"), ("PerkinElmer", "specio_py310", _perkin_elmer)),
    **dict.fromkeys((".jdx", ".dx", ".jcamp", ".jcm"), ("JCAMP", "jcamp", _jcamp)),
    ".map": ("OMNIC map", "ftir_map", _omnic_map),
    ".spc": ("SPC", "spc_io", _spc),
}


def format_of(path: Path) -> tuple[str, str, Any] | None:
    """The name, library and reader of an instrument's file; None for anything else."""
    if not path.is_file():
        return None
    if read_start(path, 4) == b"\n\n\xfe\xfe":  # OPUS files end in any number
        return "OPUS", "brukeropus", _opus
    return _BY_SUFFIX.get(path.suffix.lower())


def read_files(paths: Sequence[Path]) -> list[Cube]:
    """All in one child process, which costs as much as reading thirty of them."""
    jobs = [
        (read, require(library, "formats", f"Reading {name} files"), path)
        for path in paths
        for name, library, read in filter(None, [format_of(path)])
    ]

    def read_each() -> list[Cube]:
        return [replace(read(library, path), files=(path,)) for read, library, path in jobs]

    try:
        return isolated(read_each, paths[0], "spectra", sum(path.stat().st_size for path in paths))
    except DataError:
        if len(paths) == 1:
            raise
    return [read_files([path])[0] for path in paths]  # to name the file at fault
