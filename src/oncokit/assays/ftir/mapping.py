"""`oncokit ftir map`: the tissue in every pixel of a cube."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import pandas as pd

from oncokit.assays.ftir import committee
from oncokit.assays.ftir.colours import SAFE_HUES, paint
from oncokit.assays.ftir.committee import PARTS
from oncokit.assays.ftir.preprocessing import Preprocessing, Source
from oncokit.assays.ftir.scan import Scan, open_image, scan_resources, tiff_bytes
from oncokit.assays.ftir.stored import stored_steps, unvalidated
from oncokit.compute.arrays import Array, namespace
from oncokit.compute.resources import ComputeOptions
from oncokit.compute.site import Site
from oncokit.errors import DataError
from oncokit.io.mapping import read_mapping
from oncokit.io.masks import Mask, read_mask
from oncokit.io.model import Model
from oncokit.io.samplesheet import checksum
from oncokit.io.spectra import AxisInput, SpectraInput
from oncokit.io.spelling import listed, value_key
from oncokit.kernels.spectra import KEPT
from oncokit.report.result import Result, model_of
from oncokit.report.run import start_run
from oncokit.stats.estimate import Estimate

_DOUBTFUL = 0.5  # a confidence below which no tissue has most of the vote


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


@dataclass(frozen=True, eq=False)
class _TissueScan(Scan):
    committees: Mapping[str, np.ndarray]

    def measure(self, raw: Array, site: Site) -> dict[str, Array]:
        committees = site.load(
            "model", lambda: {name: site.xp.asarray(a) for name, a in self.committees.items()}
        )
        return classify(raw, self.steps, self.axis, committees)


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
    **compute: Unpack[ComputeOptions],
) -> Result:
    """Classify every pixel of a cube. With `mask`, also say how far the map agrees with it.

    The options are those of `oncokit ftir map`. `images(result)` gives the labels and confidences.
    """
    from oncokit.assays.ftir import pictures
    from oncokit.report.frame import Block, Plot, Section, Table

    resources = scan_resources(compute)
    loaded = model_of(model)
    if loaded.assay != "ftir":
        raise DataError(f"{model} is not an FTIR model. Give one that oncokit ftir train made.")
    steps = stored_steps(loaded, amide_range)
    axis, names = loaded.arrays["wavenumbers"], loaded.classes
    image = open_image(cube, wavenumbers, pixel_size)
    truth = None
    if mask is not None:
        truth = read_mask(mask, image.shape, None if classes is None else read_mapping(classes))
        truth = _in_model(truth, names)
    scan = _TissueScan(
        Source.of(image, axis, steps, units), steps, axis, {n: loaded.arrays[n] for n in PARTS}
    )
    inputs = image.checksum()
    settings = asdict(steps) | {"units": units, "pixel_size": image.pixel}
    settings["model_sha256"] = loaded.sha256
    identity = list(inputs.values()), image.wavenumbers, truth
    seen = not set(inputs.values()).isdisjoint(loaded.details["cubes"])
    if isinstance(mask, str | Path):
        inputs[str(mask)] = checksum(Path(mask).expanduser())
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
        if seen:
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
                "labels.tif": tiff_bytes(labels, image.pixel, metadata=legend),
                "confidence.tif": tiff_bytes(confidence, image.pixel),
                "colours.tif": tiff_bytes(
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
