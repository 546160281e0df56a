"""`oncokit ftir ratio`: one metric in every pixel of a cube."""

import re
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from oncokit.assays.ftir.preprocessing import Preprocessing, Source, split_options
from oncokit.assays.ftir.scan import Scan, open_image, scan_resources, tiff_bytes
from oncokit.compute.arrays import Array
from oncokit.compute.site import Site
from oncokit.errors import UsageError
from oncokit.io.spectra import AxisInput, SpectraInput
from oncokit.io.spectralist import spacing
from oncokit.kernels.spectra import KEPT
from oncokit.report.result import Result
from oncokit.report.run import start_run


@dataclass(frozen=True, eq=False)
class _RatioScan(Scan):
    top: int
    bottom: int

    def measure(self, raw: Array, site: Site) -> dict[str, Array]:
        spectra, status = self.steps.apply(raw, self.axis)
        values = spectra[self.top] / spectra[self.bottom]
        return {"ratio": site.xp.where(status == KEPT, values, np.float32("nan")), "status": status}


def ratio(
    cube: SpectraInput,
    metric: str | tuple[float, float],
    *,
    pixel_size: float | None = None,
    units: str | None = None,
    wavenumbers: AxisInput = None,
    out: str | Path | None = None,
    force: bool = False,
    **options: Any,
) -> Result:
    """Draw one metric, such as "1252/1285", of the preprocessed spectra, at the nearest bands.

    The options are those of `oncokit ftir ratio`. `images(result)` gives the ratio and Amide I.
    """
    from oncokit.assays.ftir import pictures
    from oncokit.report.frame import Block, Paragraph, Plot, Section

    steps, compute = split_options(options)
    resources = scan_resources(compute)
    text = metric if isinstance(metric, str) else "/".join(map(str, metric))
    if not (match := re.fullmatch(r"\s*(\d+\.?\d*)\s*/\s*(\d+\.?\d*)\s*", text)):
        raise UsageError(f"A metric is two wavenumbers, as in 1252/1285, not '{text}'.")
    image = open_image(cube, wavenumbers, pixel_size)
    axis = steps.wavenumbers([image])
    top, bottom = (_band(axis, float(number), steps) for number in match.groups())
    name = f"{axis[top]:.0f}/{axis[bottom]:.0f} cm⁻¹"
    if top == bottom:
        raise UsageError(f"Both wavenumbers of {text} are nearest to the band at {axis[top]:.1f}.")
    scan = _RatioScan(Source.of(image, axis, steps, units), steps, axis, top, bottom)
    inputs = image.checksum()
    settings = {"metric": [axis[top], axis[bottom]], **asdict(steps)}
    settings |= {"units": units, "pixel_size": image.pixel}
    with start_run(
        "ftir ratio", settings, inputs, (list(inputs.values()), axis),
        resources=resources, out=out, force=force,
    ) as run:  # fmt: skip
        found, notes = scan.run(run.runner)
        values = found["ratio"][found["status"] == KEPT]
        low, middle, high = np.quantile(values, [0.05, 0.5, 0.95]).tolist()
        figure = pictures.value_figure(found["ratio"], f"Ratio {name.split()[0]}", image.pixel)
        caption = f"The ratio {name}. Colours span its 1st to 99th percentile; white is masked."
        blocks: list[Block] = [Plot("ratio", figure, caption), Paragraph(steps.describe(axis))]
        return run.finish(
            title=f"The ratio {name} in {Path(image.source).name}",
            summary=(
                f"Over {len(values):,} pixels, the ratio {name} has the median {middle:.3g}, and "
                f"90% of its values lie from {low:.3g} to {high:.3g}."
            ),
            samples=len(values),
            features=len(axis),
            sections=lambda: [Section("Ratio", blocks)],
            notes=notes,
            extra={
                "shape": image.shape,
                "masked": found["ratio"].size - len(values),
                "median": middle,
            },
            attachments={
                "ratio.png": pictures.to_png(figure),
                "ratio.tif": tiff_bytes(found["ratio"], image.pixel),
                "amide.tif": tiff_bytes(found["amide"], image.pixel),
            },
        )


def _band(axis: np.ndarray, wavenumber: float, steps: Preprocessing) -> int:
    nearest = int(np.abs(axis - wavenumber).argmin())
    if abs(axis[nearest] - wavenumber) > spacing(axis):
        without = "".join(f", without {low:g} to {high:g}" for low, high in steps.drop)
        raise UsageError(
            f"There is no band near {wavenumber:g} cm⁻¹: the preprocessed spectra run from "
            f"{axis[0]:.0f} to {axis[-1]:.0f}{without}. Choose another, or change --range or "
            "--drop."
        )
    return nearest
