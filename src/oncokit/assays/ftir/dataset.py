"""Preprocessed spectra with their annotations: from files of spectra, or a sheet of cubes."""

import zlib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from oncokit.assays.ftir.preprocessing import Preprocessing, Source
from oncokit.errors import DataError, UsageError
from oncokit.io import samplesheet
from oncokit.io.annotations import column_of, value_keys
from oncokit.io.cohort import Cohort, MetadataInputs
from oncokit.io.cube import Cube
from oncokit.io.mapping import read_mapping
from oncokit.io.masks import Mask, read_mask
from oncokit.io.sources import several
from oncokit.io.spectra import AxisInput, as_image, is_spectra, open_all, open_spectra
from oncokit.io.spectralist import axis_of, describe_spectra, name_of, pixel_frame
from oncokit.io.spelling import counted, group_unit, letters, listed, repeated
from oncokit.io.units import conversion_notes
from oncokit.kernels.spectra import KEPT

TISSUE = "tissue"  # the annotation that masks give
FEWEST_PER_IMAGE, MOST_PER_IMAGE = 1000, 10_000  # bounds of the default
MOST_SPECTRA = 5_000_000


@dataclass(frozen=True)
class Reading:
    """The options that say how spectra are read and sampled."""

    metadata: MetadataInputs = None
    id: str | None = None
    where: Mapping[str, object] | None = None
    units: str | None = None
    wavenumbers: AxisInput = None
    classes: str | Path | Mapping[Any, str] | None = None
    per_image: int | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        if (self.per_image or 0) < 0:
            raise UsageError(f"--per-image takes a count, or 0 for all, not {self.per_image}.")

    def generator(self, image: str) -> np.random.Generator:
        return np.random.default_rng([abs(self.seed), zlib.crc32(image.encode())])


@dataclass(frozen=True, eq=False)
class Dataset:
    """spectra: (wavenumbers, the cohort's samples). `label` is the column of classes, if any.

    `cubes` has each image's checksum, by the name that starts the ids of its pixels.
    """

    cohort: Cohort
    spectra: np.ndarray
    wavenumbers: np.ndarray
    label: str | None
    masked: int
    cubes: Mapping[str, str]
    from_sheet: bool = False

    def from_cubes(self, checksums: Collection[str]) -> np.ndarray:
        """A mask of the spectra that are pixels of these cubes."""
        names = {name for name, checksum in self.cubes.items() if checksum in checksums}
        return np.array([sample.rsplit(":", 2)[0] in names for sample in self.cohort.samples])

    def within(self, cohort: Cohort) -> "Dataset":
        """The spectra of part of the cohort."""
        if len(cohort.samples) == len(self.cohort.samples):
            return replace(self, cohort=cohort)
        columns = self.cohort.annotations.index.get_indexer(cohort.annotations.index)
        return replace(self, cohort=cohort, spectra=self.spectra.take(columns, axis=1))


def load_dataset(
    inputs: Any,
    reading: Reading,
    steps: Preprocessing,
    label: str | None,
    named: Collection[str],
    axis: np.ndarray | None = None,
) -> Dataset:
    """Only spectra that pass the quality filter. `axis` is a model's; else the files decide."""
    items = several(inputs)
    if not items or all(map(_is_sheet, items)):
        if not (sheets := [*items, *several(reading.metadata)]):
            raise UsageError("Give files of spectra, or a sample sheet of cubes and masks.")
        data = _from_sheet(sheets, reading, steps, label, axis)
    else:
        cubes = open_all(items, reading.wavenumbers)
        cohort, order = describe_spectra(
            cubes, metadata=reading.metadata, id=reading.id, where=reading.where, named=named
        )
        sources, axis, notes = _sources(cubes, steps, reading.units, axis)
        cohort, spectra = _passing(cohort.with_notes(*notes), _gather(sources, order), axis, steps)
        images = {
            name_of(cube): checksum
            for cube in cubes
            if cube.annotations is None
            for checksum in cube.checksum().values()
        }
        data = Dataset(cohort, spectra, axis, label, len(order) - len(cohort.samples), images)
    for name in named:
        column_of(data.cohort.annotations, name)
    return data


def _is_sheet(item: Any) -> bool:
    if isinstance(item, str | Path) and is_spectra(item):
        return False
    return samplesheet.is_sheet(item, "cube")


def _sources(
    cubes: Sequence[Cube], steps: Preprocessing, units: str | None, axis: np.ndarray | None
) -> tuple[list[Source], np.ndarray, list[str]]:
    axis = _shared_axis(cubes, steps) if axis is None else axis
    sources = [Source.of(cube, axis, steps, units) for cube in cubes]
    notes = conversion_notes({source.cube.source: source.scale for source in sources})
    if moved := [source.cube.source for source in sources if source.resampling.share.any()]:
        notes.append(f"Interpolated to the analysis's wavenumbers: {listed(moved, 3)}.")
    return sources, axis, notes


def _shared_axis(cubes: Sequence[Cube], steps: Preprocessing) -> np.ndarray:
    """One short file must not quietly narrow the whole analysis."""
    ends = np.array([(axis_of(cube).min(), axis_of(cube).max()) for cube in cubes])
    spans = np.ptp(ends.clip(*steps.range or (0, np.inf)), axis=1)
    if spans.min() < 0.97 * spans.max():
        low, high = ends[short := int(spans.argmin())]
        raise DataError(
            f"{cubes[short].source} covers only {low:.1f} to {high:.1f} cm⁻¹, less than the other "
            "files. Leave it out, or train with a --range that all of them cover."
        )
    return steps.wavenumbers(cubes)


def _gather(sources: Sequence[Source], wanted: np.ndarray) -> np.ndarray:
    """What `Preprocessing.apply` takes, for these positions in the flat images, end to end."""
    found = np.empty((len(sources[0].resampling.below), len(wanted)), np.float32)
    order = np.argsort(wanted, stable=True)
    pixels, start = wanted[order], 0
    for source in sources:
        height, width = source.cube.shape
        for down, along in source.windows():
            low, high = np.searchsorted(pixels, start + width * np.array([down.start, down.stop]))
            rows, columns = np.divmod(pixels[low:high] - start, width)
            if (inside := (columns >= along.start) & (columns < along.stop)).any():
                local = (rows - down.start) * (along.stop - along.start) + columns - along.start
                raw, count = source.read((down, along), local[inside])
                found[:, _run(order[low:high][inside])] = raw[:, :count]
        start += height * width
    return found


def _run(positions: np.ndarray) -> np.ndarray | slice:
    """A slice, if they follow each other: it is copied several times faster."""
    return slice(positions[0], positions[-1] + 1) if (np.diff(positions) == 1).all() else positions


def _passing(
    cohort: Cohort, raw: np.ndarray, axis: np.ndarray, steps: Preprocessing
) -> tuple[Cohort, np.ndarray]:
    """The spectra that pass the quality filter, preprocessed."""
    spectra, status = steps.apply(raw, axis)
    notes = steps.check_quality(status, raw[-1], listed(cohort.inputs, 2), image=False)
    kept = status == KEPT
    if notes:
        names = listed((cohort.samples[i] for i in np.flatnonzero(~kept)), 3)
        notes.append(f"{notes.pop()} They are {names}.")
        spectra = spectra.compress(kept, axis=1)
    return cohort.take(kept).with_notes(*notes), spectra


def in_turns(codes: np.ndarray, most: int, generator: np.random.Generator) -> np.ndarray:
    """Up to `most` random positions of codes from 0, taking from each code in turn.

    So any first part of them is as even as it can be, and a small tissue is never crowded out.
    """
    drawn = []
    for code in range(int(codes.max()) + 1):
        own = np.flatnonzero(codes == code)
        drawn.append(generator.choice(own, min(len(own), most), replace=False))
    turns = np.concatenate([np.arange(len(each)) for each in drawn])
    return np.concatenate(drawn)[np.argsort(turns, stable=True)[:most]]


def _quota(available: Collection[int], per_image: int | None) -> int:
    """How many spectra each image gives, if it has them."""
    if per_image is None:
        return int(np.clip(min(available), FEWEST_PER_IMAGE, MOST_PER_IMAGE))
    return per_image or max(available)


def sample_images(data: Dataset, labels: np.ndarray, reading: Reading) -> np.ndarray:
    """A mask that takes equally from each value of a table's `image` column."""
    annotations = data.cohort.annotations
    name = next((name for name in annotations if letters(name) in ("image", "imageid")), None)
    keep = np.ones(len(labels), bool)
    if name and not data.from_sheet:
        members = annotations.groupby(name).indices
        count = _quota(list(map(len, members.values())), reading.per_image)
        for image, rows in members.items():
            keep[rows] = False
            keep[rows[in_turns(labels[rows], count, reading.generator(image))]] = True
    return keep


def _from_sheet(
    sheets: Sequence[Any], reading: Reading, steps: Preprocessing, label: str | None,
    axis: np.ndarray | None,
) -> Dataset:  # fmt: skip
    sheet = samplesheet.load_samples(sheets, ["cube"], ["mask"], id=reading.id, where=reading.where)
    sheet = samplesheet.with_checksums(sheet, "mask")
    rows, masks = sheet.annotations, samplesheet.sample_files(sheet, "mask")
    cubes = [as_image(open_spectra(path, reading.wavenumbers)) for path in rows["cube"]]
    checksums = [item for cube in cubes for item in cube.checksum().items()]
    images = dict(zip(sheet.samples, (digest for _, digest in checksums), strict=True))
    if twice := repeated(list(images.values())):
        same = listed(image for image, digest in images.items() if digest == twice[0])
        raise DataError(f"The cubes of {same} are copies of each other. Keep one in the sheet.")
    sources, axis, notes = _sources(cubes, steps, reading.units, axis)
    names = None if reading.classes is None else read_mapping(reading.classes)
    most = 2 * MOST_PER_IMAGE if reading.per_image is None else 2 * reading.per_image
    drawn, statuses, amides, total = {}, [], [], 0
    for image, source, path in zip(sheet.samples, sources, masks, strict=True):
        shape = source.cube.shape
        mask = read_mask(path, shape, names) if path else Mask(np.zeros(shape, np.int8), ())
        codes = mask.codes.ravel()
        # Twice as many as are needed, since the quality filter comes after.
        pixels = in_turns(codes, most or len(codes), reading.generator(image))
        if (total := total + len(pixels)) > 2 * MOST_SPECTRA:
            raise DataError(f"The sheet gives over {MOST_SPECTRA:,} spectra. Lower --per-image.")
        raw = _gather([source], pixels)
        spectra, status = steps.apply(raw, axis)
        steps.check_quality(status, raw[-1], source.cube.source, image=not path)
        statuses.append(status)
        amides.append(raw[-1].copy())
        kept = np.flatnonzero(status == KEPT)[: most // 2 or None]
        tissues = np.array(mask.names, object)[codes[pixels[kept]]] if path else None
        drawn[image] = pixels[kept], tissues, spectra.take(kept, axis=1)
    status = np.concatenate(statuses)
    notes += steps.check_quality(status, np.concatenate(amides), "the sheet", image=True)
    count = _quota([len(each[0]) for each in drawn.values()], reading.per_image)
    short = [image for image, each in drawn.items() if len(each[0]) < count]
    note = (
        f"Drew {count:,} spectra from each of {counted(len(drawn), 'image')}, as evenly over its "
        f"tissues as they allow{f' (fewer from {listed(short, 4)})' * bool(short)}; --per-image "
        "changes this."
    )
    frames, parts = [], []
    for (image, (pixels, tissues, spectra)), cube in zip(drawn.items(), cubes, strict=True):
        order = np.argsort(pixels[:count])
        frame = pixel_frame(image, cube.shape, pixels[order])
        given = rows.loc[image].drop(["cube", "mask"], errors="ignore")
        frame = frame.assign(**given.to_dict())
        if tissues is not None and not (label == TISSUE and pd.notna(given.get(TISSUE))):
            frame[TISSUE] = tissues[order]
        frames.append(frame)
        parts.append(spectra.take(order, axis=1))
    frame = pd.concat(frames).astype(pd.StringDtype("python")).rename_axis("sample")
    cohort = Cohort(
        tuple(frame.index.tolist()), (), frame, (*sheet.notes, *notes, note),
        {**sheet.inputs, **dict(checksums)},
    )  # fmt: skip
    label = label or (TISSUE if TISSUE in frame else None)
    masked = int((status != KEPT).sum())
    return Dataset(cohort, np.hstack(parts), axis, label, masked, images, from_sheet=True)


def default_group(cohort: Cohort, label: str | None) -> str | None:
    """A patient column, else a specimen, `group`, `slide` or `image`; it needs two values."""
    ranks = {"specimen": 1, "group": 2, "slide": 3, "image": 4}
    found = []
    for name, column in cohort.annotations.items():
        unit = group_unit(name) or letters(name).removesuffix("id")
        if (group_unit(name) or unit in ranks) and name != label:
            found.append((ranks.get(unit, 0), len(set(value_keys(column)) - {""}), name))
    return min((each for each in found if each[1] > 1), default=(None,))[-1]
