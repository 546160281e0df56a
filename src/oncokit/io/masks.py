"""A pathologist's annotations: label images, and QuPath's GeoJSON."""

import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from oncokit.errors import DataError
from oncokit.io.files import PathLike, parsing, read_text
from oncokit.io.isolation import isolated
from oncokit.io.spelling import listed, value_key

MOST_TISSUES = 64
_KIND = "a label image (PNG, TIFF or .npy) or GeoJSON"
_NO_TISSUE = ("#000000", "#ffffff")
_NO_NAME = ("", "ignore*", "region*", "unlabelled", "unlabeled")


@dataclass(frozen=True, eq=False)
class Mask:
    """`codes` is an image of positions in `names`, with -1 where there is no label."""

    codes: np.ndarray
    names: tuple[str, ...]


def read_mask(
    mask: PathLike | np.ndarray, shape: tuple[int, int], classes: Mapping[str, str] | None = None
) -> Mask:
    """The labels of a cube of this shape. `classes` names an image's values or colours."""
    source = "The mask" if isinstance(mask, np.ndarray) else str(mask)
    known = {value_key(value): name for value, name in (classes or {}).items()}
    with parsing(source, _KIND):
        if isinstance(mask, np.ndarray):
            codes, values = _codes(mask, source)
        elif Path(mask).suffix.lower() in (".geojson", ".json"):
            codes, values = _draw(json.loads(read_text(mask)[0]), shape, source)
            known = {value_key(value): value for value in values} | known
        else:
            image, own = _read_image(Path(mask).expanduser(), shape, known)
            codes, values = _codes(image, source)
            known = own | known
    _check_shape(codes.shape, shape, source)
    blank = {v for v in values if v in ("0", *_NO_TISSUE) and value_key(v) not in known} | {""}
    if known and (unnamed := [v for v in values if v not in blank and value_key(v) not in known]):
        raise DataError(
            f"{source} holds {listed(unnamed)}, which --classes does not name. Name each, as "
            "'unlabelled' if it is no tissue."
        )
    names = ["" if v in blank else known.get(value_key(v), v) for v in values]
    kept = sorted({name for name in names if name.lower() not in _NO_NAME})
    if not kept:
        raise DataError(f"{source} labels no pixel. In a label image, 0 means no label.")
    table = np.array([*(kept.index(name) if name in kept else -1 for name in names), -1], np.int8)
    return Mask(table[codes], tuple(kept))


def _check_shape(found: tuple[int, ...], shape: tuple[int, int], source: object) -> None:
    if found != shape:
        turned = " It may be transposed." * (found == shape[::-1])
        raise DataError(
            f"{source} has {found[0]:,} rows × {found[1]:,} columns, and its cube {shape[0]:,} × "
            f"{shape[1]:,}.{turned} Draw it on the cube's own pixels, such as the amide.tif that "
            "oncokit ftir ratio writes."
        )


def _read_image(
    path: Path, shape: tuple[int, int], known: Collection[str]
) -> tuple[np.ndarray, dict[str, str]]:
    """The pixels, and the names that a labels.tif of `oncokit ftir map` carries."""
    if path.suffix.lower() == ".npy":
        return np.array(np.load(path, mmap_mode="r", allow_pickle=False)), {}
    from PIL import Image, PngImagePlugin, TiffImagePlugin  # noqa: F401 (before the child starts)

    def read() -> tuple[np.ndarray, dict[str, str]]:
        Image.MAX_IMAGE_PIXELS = None  # in the child alone
        with Image.open(path) as image:
            _check_shape((image.height, image.width), shape, path)
            description = getattr(image, "tag_v2", {}).get(270, "")
            names = json.loads(description)["classes"] if '"classes"' in description else {}
            pixels = np.asarray(image)
            if image.mode == "P":
                pixels = _of_palette(pixels, np.asarray(image.convert("RGBA")), known)
            if getattr(image, "n_frames", 1) > 1:
                image.seek(1)
                if (image.height, image.width) == shape:  # and so no preview of the first
                    raise DataError(f"{path} holds several images. Give one, with every label.")
            return pixels, names

    return isolated(read, path, _KIND, shape[0] * shape[1])


def _of_palette(numbers: np.ndarray, colours: np.ndarray, known: Collection[str]) -> np.ndarray:
    """The numbers, unless colours are named, or a tissue's is the first and so would be lost."""
    if known:
        return colours if any(value.startswith("#") for value in known) else numbers
    light = colours[..., :3].sum(axis=2, dtype=np.uint16)
    blank = (light == 0) | (light == 3 * 255) | (colours[..., 3] == 0)
    return colours if blank.any() and not blank[numbers == 0].all() else numbers


def _codes(image: np.ndarray, source: str) -> tuple[np.ndarray, list[str]]:
    """Each pixel's position among the values: numbers, or colours as #rrggbb."""
    coloured = False
    if image.ndim == 3 and image.shape[2] <= 4:
        opaque = image[..., -1] > 0 if image.shape[2] % 2 == 0 else True
        colours = image[..., : 3 if image.shape[2] > 2 else 1].astype(np.int32)
        coloured = bool((colours != colours[..., :1]).any())
        image = (colours @ np.array([1 << 16, 1 << 8, 1]) if coloured else colours[..., 0]) * opaque
    if image.ndim != 2:
        raise DataError(f"{source} has the shape {image.shape}. Give one image of labels.")
    codes, values = pd.factorize(image.ravel(), sort=True)
    if len(values) > MOST_TISSUES or (values != values.astype(int)).any():
        raise DataError(
            f"{source} has {len(values):,} different values, which cannot all be tissues (at most "
            f"{MOST_TISSUES}, and whole numbers). Save it without smoothing, and not as JPEG."
        )
    names = [f"#{v:06x}" if coloured else str(v) * (v >= 0) for v in values.astype(int).tolist()]
    return codes.reshape(image.shape), names


def _draw(document: Any, shape: tuple[int, int], source: str) -> tuple[np.ndarray, list[str]]:
    """A pixel takes the label of the smallest outline round its centre."""
    import shapely
    from shapely.geometry import shape as geometry_of

    features = document if isinstance(document, list) else document.get("features", [document])
    outlines = []
    for feature in features:
        about = feature.get("properties") or {}
        kind = about.get("classification") or {}
        name = (
            kind if isinstance(kind, str) else kind.get("name") or ": ".join(kind.get("names", ()))
        )
        name = str(name or about.get("name") or "").strip()
        if name and (outline := geometry_of(feature["geometry"])).area:
            outlines.append((outline, name))
    if not outlines:
        raise DataError(f"{source} has no outline with a class or a name. Classify them in QuPath.")
    left, top, right, bottom = shapely.total_bounds([outline for outline, _ in outlines])
    slack = 1 + 0.05 * max(shape)
    if min(left, top) < -slack or right > shape[1] + slack or bottom > shape[0] + slack:
        raise DataError(
            f"{source} reaches rows {top:.0f} to {bottom:.0f} and columns {left:.0f} to "
            f"{right:.0f}, but its cube has {shape[0]:,} rows × {shape[1]:,} columns. Draw on the "
            "cube's own pixels, such as the amide.tif that oncokit ftir ratio writes, or register "
            "the outlines to them."
        )
    names = sorted({name for _, name in outlines})
    if len(names) > MOST_TISSUES:
        raise DataError(f"{source} has {len(names):,} classes; the limit is {MOST_TISSUES}.")
    codes = np.full(shape, -1, np.int8)
    for outline, name in sorted(outlines, key=lambda item: (-item[0].area, item[1])):
        x0, y0, x1, y1 = np.maximum(outline.bounds, 0).astype(int)
        box = codes[y0 : y1 + 1, x0 : x1 + 1]
        y, x = np.arange(box.shape[0])[:, None], np.arange(box.shape[1])
        shapely.prepare(outline)
        box[shapely.intersects_xy(outline, x + x0 + 0.5, y + y0 + 0.5)] = names.index(name)
    return codes, names
