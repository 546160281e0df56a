"""A pass over a cube, window by window, and the TIFF images that it gives."""

import io
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from oncokit.assays.ftir.preprocessing import Preprocessing, Source
from oncokit.compute.arrays import Array, to_host
from oncokit.compute.devices import cores
from oncokit.compute.resources import Resources
from oncokit.compute.runner import Runner
from oncokit.compute.site import Arrays, Site
from oncokit.errors import UsageError
from oncokit.io.cube import WINDOW_BYTES, Cube, Window
from oncokit.io.spectra import AxisInput, SpectraInput, as_image, open_spectra
from oncokit.io.units import conversion_notes
from oncokit.report.result import Result

_MOST_THREADS = 16  # each holds a window, and more would only wait for the disk


@dataclass(frozen=True, eq=False)
class Scan:
    """What every window shares. A subclass says what is measured in each pixel."""

    source: Source
    steps: Preprocessing
    axis: np.ndarray

    def measure(self, raw: Array, site: Site) -> dict[str, Array]:
        """From raw spectra on the device to a value per pixel by name, `status` among them."""
        raise NotImplementedError

    def run(self, runner: Runner) -> tuple[Arrays, list[str]]:
        """Whole images, and notes."""
        cube, windows = self.source.cube, self.source.windows()
        runner.require_paths([file.absolute() for file in cube.files])
        parts = runner.map("Mapping", _window_task, self, windows, needs=4 * WINDOW_BYTES)
        images = {name: np.empty(cube.shape, part.dtype) for name, part in parts[0].items()}
        for window in reversed(windows):
            for name, part in parts.pop().items():
                images[name][window] = part.reshape(images[name][window].shape)
        notes = self.steps.check_quality(images["status"], images["amide"], cube.source, image=True)
        return images, [*conversion_notes({cube.source: self.source.scale}), *notes]


def _window_task(scan: Scan, window: Window, site: Site) -> Arrays:
    raw, count = scan.source.read(window)
    found = {"amide": raw[-1].copy()}
    found |= scan.measure(site.xp.asarray(raw), site)
    return {name: to_host(values)[:count] for name, values in found.items()}


def scan_resources(compute: Mapping[str, Any]) -> Resources:
    given = Resources(**compute)
    in_process = not (given.threads or given.workers or given.scheduler or given.client)
    return replace(given, threads=min(cores(), _MOST_THREADS)) if in_process else given


def open_image(cube: SpectraInput, wavenumbers: AxisInput, pixel_size: float | None) -> Cube:
    if pixel_size is not None and not 0 < pixel_size < np.inf:
        raise UsageError(f"--pixel-size takes micrometres above 0, not {pixel_size}.")
    image = as_image(
        open_spectra(
            Path(cube).expanduser().absolute() if isinstance(cube, str | Path) else cube,
            wavenumbers,
        )
    )
    return replace(image, pixel=pixel_size or image.pixel)


def tiff_bytes(image: np.ndarray, pixel: float | None, **options: Any) -> bytes:
    import tifffile

    if pixel:
        options |= {"resolution": (1e4 / pixel, 1e4 / pixel), "resolutionunit": "CENTIMETER"}
    content = io.BytesIO()
    tifffile.imwrite(content, image, **options)
    return content.getvalue()


def images(result: Result) -> dict[str, np.ndarray]:
    """The TIFF files of a map or a ratio as arrays: `images(result)["labels"]`."""
    import tifffile

    found = {name: data for name, data in result.attachments.items() if name.endswith(".tif")}
    return {name[:-4]: tifffile.imread(io.BytesIO(data)) for name, data in found.items()}
