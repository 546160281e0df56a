"""`oncokit ftir map` and `oncokit ftir ratio`: a cube, window by window, to a picture."""

import hashlib
import io
import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from oncokit.assays.ftir import committee
from oncokit.assays.ftir.colours import SAFE_HUES, paint
from oncokit.assays.ftir.committee import PARTS
from oncokit.assays.ftir.preprocessing import Preprocessing, Source, split_options
from oncokit.assays.ftir.scoring import stored_steps, unvalidated
from oncokit.compute.arrays import Array, namespace, to_host
from oncokit.compute.devices import cores
from oncokit.compute.resources import Resources
from oncokit.compute.runner import Runner
from oncokit.compute.site import Arrays, Site
from oncokit.errors import DataError, UsageError
from oncokit.io.cube import WINDOW_BYTES, Cube, Window
from oncokit.io.mapping import read_mapping
from oncokit.io.masks import Mask, read_mask
from oncokit.io.model import Model, load_model
from oncokit.io.spectra import AxisInput, SpectraInput, as_image, open_spectra
from oncokit.io.spectralist import spacing
from oncokit.io.spelling import listed, value_key
from oncokit.io.units import conversion_notes
from oncokit.kernels.spectra import KEPT
from oncokit.report.result import Result
from oncokit.report.run import start_run
from oncokit.stats.estimate import Estimate

_MOST_THREADS = 16  # each holds a window, and more would only wait for the disk
_DOUBTFUL = 0.5  # a confidence below which no tissue has most of the vote


@dataclass(frozen=True, eq=False)
class Scan:
    """What every window shares. It has either a model's `committees` or one `metric`'s bands."""

    source: Source
    steps: Preprocessing
    axis: np.ndarray
    committees: Mapping[str, np.ndarray] | None = None
    metric: tuple[int, int] = (0, 0)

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


def classify(
    raw: Array, steps: Preprocessing, axis: np.ndarray, committees: Mapping[str, Array]
) -> dict[str, Array]:
    """From raw spectra on a device to labels from 1 (0 where masked), confidence and status."""
    spectra, status = steps.apply(raw, axis)
    xp = namespace(raw)
    found = committee.probabilities(committees, xp.log(spectra, out=spectra))
    labels = (found.argmax(axis=0) + 1).astype(np.uint8) * (status == KEPT)
    confidence = xp.where(status == KEPT, found.max(axis=0), np.float32("nan"))
    return {"labels": labels, "confidence": confidence, "status": status}


def _window_task(scan: Scan, window: Window, site: Site) -> Arrays:
    raw, count = scan.source.read(window)
    found = {"amide": raw[-1].copy()}
    raw = site.xp.asarray(raw)
    if model := scan.committees:
        committees = site.load("model", lambda: {k: site.xp.asarray(v) for k, v in model.items()})
        found |= classify(raw, scan.steps, scan.axis, committees)
    else:
        spectra, status = scan.steps.apply(raw, scan.axis)
        ratio = spectra[scan.metric[0]] / spectra[scan.metric[1]]
        found |= {
            "ratio": site.xp.where(status == KEPT, ratio, np.float32("nan")),
            "status": status,
        }
    return {name: to_host(values)[:count] for name, values in found.items()}


def _resources(compute: Mapping[str, Any]) -> Resources:
    given = Resources(**compute)
    in_process = not (given.threads or given.workers or given.scheduler or given.client)
    return replace(given, threads=min(cores(), _MOST_THREADS)) if in_process else given


def _open(cube: SpectraInput, wavenumbers: AxisInput, pixel_size: float | None) -> Cube:
    if pixel_size is not None and not 0 < pixel_size < np.inf:
        raise UsageError(f"--pixel-size takes micrometres above 0, not {pixel_size}.")
    image = as_image(
        open_spectra(
            Path(cube).expanduser().absolute() if isinstance(cube, str | Path) else cube,
            wavenumbers,
        )
    )
    return replace(image, pixel=pixel_size or image.pixel)


def _tiff(image: np.ndarray, pixel: float | None, **options: Any) -> bytes:
    import tifffile

    if pixel:
        options |= {"resolution": (1e4 / pixel, 1e4 / pixel), "resolutionunit": "CENTIMETER"}
    content = io.BytesIO()
    tifffile.imwrite(content, image, **options)
    return content.getvalue()


def map_cube(
    model: Model | Result | str | Path,
    cube: SpectraInput,
    *,
    mask: str | Path | np.ndarray | None = None,
    classes: str | Path | Mapping[Any, str] | None = None,
    pixel_size: float | None = None,
    amide_range: Any = None,
    units: str | None = None,
    wavenumbers: AxisInput = None,
    out: str | Path | None = None,
    force: bool = False,
    **compute: Any,
) -> Result:
    """Classify every pixel of a cube. With `mask`, also say how far the map agrees with it.

    The options are those of `oncokit ftir map`. `images(result)` gives the labels and confidences.
    """
    from oncokit.assays.ftir import pictures
    from oncokit.report.frame import Block, Plot, Section, Table

    resources = _resources(compute)
    given = model.model if isinstance(model, Result) else model
    loaded = load_model(given) if isinstance(given, str | Path) else given
    if loaded is None or loaded.assay != "ftir":
        raise DataError(f"{model} is not an FTIR model. Give one that oncokit ftir train made.")
    steps, axis, names = (
        stored_steps(loaded, amide_range),
        loaded.arrays["wavenumbers"],
        loaded.classes,
    )
    image = _open(cube, wavenumbers, pixel_size)
    truth = None
    if mask is not None:
        truth = read_mask(mask, image.shape, None if classes is None else read_mapping(classes))
        truth = _in_model(truth, names)
    scan = Scan(
        Source.of(image, axis, steps, units), steps, axis, {n: loaded.arrays[n] for n in PARTS}
    )
    inputs = image.checksum()
    settings = asdict(steps) | {"units": units, "pixel_size": image.pixel}
    settings["model_sha256"] = hashlib.sha256(loaded.to_bytes()).hexdigest()
    identity = list(inputs.values()), image.wavenumbers, truth
    with start_run(
        "ftir map", settings, inputs, identity, resources=resources, out=out, force=force
    ) as run:
        found, notes = scan.run(run.runner)
        labels, confidence = found["labels"], found["confidence"]
        areas = _areas(labels, confidence, names, image.pixel)
        kept = int(areas["pixels"].sum())
        warnings = unvalidated(loaded)
        if (doubtful := (confidence < _DOUBTFUL).sum() / kept) > 1 / 3:
            warnings.append(
                f"In {doubtful:.0%} of the classified pixels no class has most of the vote. The "
                "tissue or the instrument may be unlike those of training."
            )
        if len(names) > SAFE_HUES:
            notes.append(f"Only the first {SAFE_HUES} colours stay apart under colour blindness.")
        metrics = {}
        if seen := not set(inputs.values()).isdisjoint(loaded.details["cubes"]):
            warnings.append("The model was trained on this cube, so the map does not validate it.")
        if truth:
            metrics = _agreement(labels, truth, areas)
            notes.append(
                f"The figures compare the map with the mask on {areas['pixels_in_mask'].sum():,} "
                "pixels. One image cannot give them an interval."
            )
        figure = pictures.tissue_figure(labels, confidence, names, image.pixel)
        caption = "Hue is the tissue, and saturation the confidence in it."
        shown = areas.rename(
            columns=lambda name: name.replace("_", " ").replace(" mm2", " (mm²)").capitalize()
        )
        blocks: list[Block] = [
            Plot("map", figure, caption),
            Table(shown, "Shares are of the classified pixels."),
        ]
        legend = {"classes": {str(k + 1): name for k, name in enumerate(names)}}
        return run.finish(
            title=f"Tissue map of {Path(image.source).name}",
            summary=(
                f"Classified {kept:,} pixels of an image {image.shape[1]:,} wide and "
                f"{image.shape[0]:,} high. The largest share is {names[areas['pixels'].argmax()]}, "
                f"{areas['share'].max():.0%}."
            ),
            samples=kept,
            features=len(axis),
            sections=lambda: [Section("Map", blocks)],
            metrics={f"training_{k}" if seen else k: value for k, value in metrics.items()},
            tables={"areas": areas},
            warnings=warnings,
            notes=notes,
            extra={"shape": image.shape, "masked": labels.size - kept, **legend},
            attachments={
                "map.png": pictures.to_png(figure),
                "labels.tif": _tiff(labels, image.pixel, metadata=legend),
                "confidence.tif": _tiff(confidence, image.pixel),
                "colours.tif": _tiff(
                    paint(labels, confidence, len(names)), image.pixel, photometric="rgb"
                ),
            },
        )


def _in_model(mask: Mask, classes: tuple[str, ...]) -> Mask:
    known = {value_key(name): k for k, name in enumerate(classes)}
    if unknown := [name for name in mask.names if value_key(name) not in known]:
        raise DataError(
            f"The mask has {listed(unknown)}, and the model {listed(classes)}. Say which is which "
            "with --classes, where 'unlabelled' leaves one out."
        )
    table = np.array([*(known[value_key(name)] for name in mask.names), -1], np.int8)
    return Mask(table[mask.codes], classes)


def _areas(
    labels: np.ndarray, confidence: np.ndarray, names: tuple[str, ...], pixel: float | None
) -> pd.DataFrame:
    counts, sums = np.zeros((2, len(names) + 1))
    for low in range(0, len(labels), 256):  # bincount would widen the whole image to 64 bits
        part = labels[low : low + 256].ravel().astype(np.intp)
        counts += np.bincount(part, minlength=len(counts))
        sums += np.bincount(part, confidence[low : low + 256].ravel(), len(counts))
    pixels = pd.Series(counts[1:].astype(int))
    frame = pd.DataFrame({"tissue": names, "label": np.arange(len(names)) + 1, "pixels": pixels})
    frame["share"] = pixels / pixels.sum()
    if pixel:
        frame["area_mm2"] = pixels * (pixel / 1000) ** 2
    return frame.assign(mean_confidence=sums[1:] / pixels)


def _agreement(labels: np.ndarray, truth: Mask, areas: pd.DataFrame) -> dict[str, Estimate]:
    """Also adds each tissue's part in it to `areas`."""
    both = (labels > 0) & (truth.codes >= 0)
    if not both.any():
        raise DataError(
            "No pixel that the mask labels was classified. Check that it is this cube's."
        )
    codes = truth.codes[both]
    areas["pixels_in_mask"] = np.bincount(codes, minlength=len(areas))
    right = np.bincount(codes[codes == labels[both] - 1], minlength=len(areas))
    areas["sensitivity"] = right / areas["pixels_in_mask"]
    return {
        "accuracy": Estimate(float(right.sum() / len(codes))),
        "balanced_accuracy": Estimate(float(areas["sensitivity"].mean())),
    }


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
    resources = _resources(compute)
    text = metric if isinstance(metric, str) else "/".join(map(str, metric))
    if not (match := re.fullmatch(r"\s*(\d+\.?\d*)\s*/\s*(\d+\.?\d*)\s*", text)):
        raise UsageError(f"A metric is two wavenumbers, as in 1252/1285, not '{text}'.")
    image = _open(cube, wavenumbers, pixel_size)
    axis = steps.wavenumbers([image])
    top, bottom = (_band(axis, float(number), steps) for number in match.groups())
    name = f"{axis[top]:.0f}/{axis[bottom]:.0f} cm⁻¹"
    if top == bottom:
        raise UsageError(f"Both wavenumbers of {text} are nearest to the band at {axis[top]:.1f}.")
    scan = Scan(Source.of(image, axis, steps, units), steps, axis, metric=(top, bottom))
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
                "ratio.tif": _tiff(found["ratio"], image.pixel),
                "amide.tif": _tiff(found["amide"], image.pixel),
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


def images(result: Result) -> dict[str, np.ndarray]:
    """The TIFF files of a map or a ratio as arrays: `images(result)["labels"]`."""
    import tifffile

    found = {name: data for name, data in result.attachments.items() if name.endswith(".tif")}
    return {name[:-4]: tifffile.imread(io.BytesIO(data)) for name, data in found.items()}
