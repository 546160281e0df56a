"""The demo, which writes simulated sections as ordinary files and analyses them."""

import io
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from oncokit.assays.ftir.mapping import map_cube
from oncokit.assays.ftir.ratio_image import ratio
from oncokit.assays.ftir.tissue import PIXEL, TISSUES, WAVENUMBERS, simulate_cube, simulate_spectra
from oncokit.assays.ftir.training import train
from oncokit.io.runfolder import open_folder
from oncokit.io.write import delimited
from oncokit.report.result import Result

_PATIENTS = 5
_SHAPE, _NEW_SHAPE = (48, 64), (120, 160)


def envi_header(shape: tuple[int, ...], wavenumbers: np.ndarray, interleave: str = "bip") -> bytes:
    """For little-endian float32 absorbance."""
    fields = {
        "samples": shape[1],
        "lines": shape[0],
        "bands": len(wavenumbers),
        "data type": 4,
        "interleave": interleave,
        "byte order": 0,
        "z plot titles": "{Wavenumber (cm-1), Absorbance}",
        "pixel size": f"{{{PIXEL}, {PIXEL}, units=Micrometers}}",
        "wavelength": "{" + ", ".join(f"{value:.3f}" for value in wavenumbers) + "}",
    }
    return "".join(["ENVI\n", *(f"{name} = {value}\n" for name, value in fields.items())]).encode()


def simulate_table(count: int, patients: range, *, seed: int = 0) -> pd.DataFrame:
    """`count` spectra from each patient, of every tissue in turn."""
    labels = np.arange(count) % len(TISSUES)
    spectra = np.vstack([simulate_spectra(labels, patient, seed=seed) for patient in patients])
    frame = pd.DataFrame(spectra, columns=[f"{value:.3f}" for value in WAVENUMBERS])
    frame.insert(0, "tissue", np.tile(np.array(TISSUES)[labels], len(patients)))
    frame.insert(0, "patient", np.repeat([f"P{patient + 1}" for patient in patients], count))
    return frame


def _section(name: str, shape: tuple[int, int], patient: int, seed: int) -> dict[str, bytes]:
    from PIL import Image

    cube, mask = simulate_cube(shape, patient, seed=seed)
    picture = io.BytesIO()
    Image.fromarray((mask + 1).astype(np.uint8)).save(picture, "png")
    return {
        f"input/{name}.hdr": envi_header(shape, WAVENUMBERS),
        f"input/{name}.dat": cube.astype("<f4").tobytes(),
        f"input/{name}-mask.png": picture.getvalue(),
    }


def demo(*, out: Path, seed: int = 0, force: bool = False, **options: Any) -> Result:
    """Trains on five patients' sections, then maps a sixth's into `out`/map and `out`/ratio."""
    names = [f"section{patient + 1}" for patient in range(_PATIENTS)]
    sheet = {
        "sample": names,
        "patient": [f"P{patient + 1}" for patient in range(_PATIENTS)],
        "cube": [f"{name}.hdr" for name in names],
        "mask": [f"{name}-mask.png" for name in names],
    }
    classes = {"value": range(1, len(TISSUES) + 1), "tissue": TISSUES}
    spectra = simulate_table(35, range(_PATIENTS + 1, _PATIENTS + 4), seed=seed)
    files = {
        "input/sheet.tsv": delimited(pd.DataFrame(sheet)),
        "input/classes.tsv": delimited(pd.DataFrame(classes)),
        "input/new-spectra.csv": delimited(spectra.round(5), ","),
        **_section("new", _NEW_SHAPE, _PATIENTS, seed),
    }
    for patient, name in enumerate(names):
        files |= _section(name, _SHAPE, patient, seed)
    with open_folder(out, force=force) as folder:
        folder.write_inputs(files)
    given, options = out / "input", options | {"force": force}
    named = given / "classes.tsv"
    result = train(given / "sheet.tsv", classes=named, seed=seed, out=out, **options)
    mapped = map_cube(
        result, given / "new.hdr", mask=given / "new-mask.png", classes=named, out=out / "map",
        **options,
    )  # fmt: skip
    ratio(given / "new.hdr", result.tables["metrics"]["metric"][0], out=out / "ratio", **options)
    note = (
        f"A new patient's section is mapped in {out / 'map'}, where "
        f"{mapped.metrics['accuracy'].value:.1%} of pixels match its mask; its best metric for "
        f"{TISSUES[0].lower()} is drawn in {out / 'ratio'}."
    )
    return replace(result, notes=(*result.notes, note))


def exercise() -> None:
    """Launch each of this assay's kernels on the CPU, on tiny inputs."""
    table = simulate_table(42, range(2))
    table.iloc[0, 2:], table.iloc[1, 100] = 0, np.nan
    train(
        table.iloc[:, [0, 1, *range(4, table.shape[1], 16)]], label="tissue", amide_range="none",
        members=3, device="cpu", threads=1,
    )  # fmt: skip
