"""Instruments' own files of spectra and small maps, through the readers of the `formats` extra."""

import contextlib
import io
import re
from collections.abc import Callable
from pathlib import Path

import numpy as np

from oncokit.errors import DataError
from oncokit.extras import require
from oncokit.io.cube import Cube, listed_spectra


def read_opus(path: Path) -> Cube:
    file = require("brukeropus", "formats", "Reading OPUS files").read_opus(str(path))
    keys = [key for key in ("a", "atr", "logr", "t", "r", "sm") if key in file.data_keys]
    if not keys:
        raise ValueError("it holds no spectrum")
    block = getattr(file, keys[0])
    units = {"atr": "absorbance", "sm": "single beam"}.get(keys[0], block.label)
    return listed_spectra(str(path), block.y, block.x, units)


def _omnic_spectra(path: Path) -> Cube:
    file = require("spectrochempy_omnic", "formats", "Reading OMNIC files").OMNICReader(str(path))
    return listed_spectra(str(path), np.asarray(file.data), file.x, file.title)


def _omnic_map(path: Path) -> Cube:
    file = require("ftir_map", "formats", "Reading OMNIC maps").read_omnic(path)
    return listed_spectra(str(path), file.spectra, file.axis, file.data_kind, x=file.x, y=file.y)


def _perkin_elmer(path: Path) -> Cube:
    file = require("specio_py310", "formats", "Reading PerkinElmer files").specread(str(path))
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


def _spc(path: Path) -> Cube:
    with path.open("rb") as stream:
        file = require("spc_io", "formats", "Reading SPC files").SPC.from_bytes_io(stream)
    if any(not np.array_equal(part.xarray, file[0].xarray) for part in file):
        raise DataError(f"The spectra in {path} have different axes. Export them one to a file.")
    known = {"YABSRB": "absorbance", "YLOG1R": "absorbance", "YTRANS": "transmittance"}
    units = (known | {"YREFLEC": "reflectance"}).get(str(file.ytype))
    return listed_spectra(str(path), np.stack([p.yarray for p in file]), file[0].xarray, units)


def _jcamp(path: Path) -> Cube:
    reader = require("jcamp", "formats", "Reading JCAMP files")
    with contextlib.redirect_stdout(io.StringIO()):  # it prints its doubts; counts are checked here
        file = reader.readfile(str(path))
    if not len(file["x"]) == len(file["y"]) == file.get("npoints", len(file["y"])) > 0:
        raise ValueError(f"it has {len(file['y']):,} of its {file.get('npoints', 0):,} points")
    per = {"MICROMETERS": 1e4, "NANOMETERS": 1e7}.get(str(file.get("xunits")).upper())
    units = str(file.get("yunits", "arbitrary"))
    axis = per / file["x"] if per else file["x"]
    return listed_spectra(str(path), file["y"], axis, None if "arb" in units.lower() else units)


READERS: dict[str, Callable[[Path], Cube]] = {
    **dict.fromkeys((".spa", ".spg"), _omnic_spectra),
    **dict.fromkeys((".fsm", ".sp"), _perkin_elmer),
    **dict.fromkeys((".jdx", ".dx", ".jcamp", ".jcm"), _jcamp),
    ".map": _omnic_map,
    ".spc": _spc,
}
