"""Maps as figures: the image as the instrument shows it, with its key and a scale bar."""

import io
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from oncokit.assays.ftir.colours import paint, palette
from oncokit.report import canvas as cv
from oncokit.report.labels import distinct, fit

_SIDE = 4.5  # inches
_MOST_PIXELS = 1400  # along a side: 300 to the inch


def _thinned(image: np.ndarray) -> np.ndarray:
    step = -(-max(image.shape) // _MOST_PIXELS)
    return image[step // 2 :: step, step // 2 :: step] if min(image.shape) > step else image


def _frame(shape: tuple[int, ...], pixel: float | None, key: float) -> tuple[Figure, Axes, float]:
    """A figure at least `key` inches tall, its plot, and where the key starts."""
    tall, wide = np.maximum(np.array(shape) * _SIDE / max(shape), 0.05)
    figure = Figure(figsize=(cv.FULL, max(tall + 0.5, key + 0.2)))
    axes = cv.panel(figure, 0.1 + (_SIDE - wide), figure.get_figheight() - 0.1 - tall, wide, tall)
    axes.set(xticks=[], yticks=[])
    axes.spines[:].set_visible(True)
    place = {"transform": axes.transAxes, "clip_on": False}
    if pixel:
        across = pixel * shape[1]
        decade = 10 ** np.floor(np.log10(across / 3))
        length = decade * max(m for m in (1, 2, 5) if m * decade <= across / 3 * (1 + 1e-9))
        bar = [1 - length / across, 1], [-0.1 / tall] * 2
        axes.plot(*bar, color=cv.INK, linewidth=2.5, solid_capstyle="butt", **place)  # type: ignore[arg-type]
        text = f"{length:g} µm" if length < 1000 else f"{length / 1000:g} mm"
    else:
        text = f"{shape[1]:,} × {shape[0]:,} pixels of unknown size"
    axes.text(1, -0.17 / tall, text, ha="right", va="top", **place)  # type: ignore[arg-type]
    return figure, axes, _SIDE + 0.3


@cv.styled()
def tissue_figure(
    labels: np.ndarray, confidence: np.ndarray, names: Sequence[str], pixel: float | None
) -> Figure:
    """Labels count from 1, and 0 is masked."""
    count = len(names)
    height = 0.22 * (count + 1)
    figure, axes, left = _frame(labels.shape, pixel, height + 0.45)
    picture = paint(_thinned(labels), _thinned(confidence), count)
    axes.imshow(picture, aspect="auto", interpolation="none")
    key = cv.panel(figure, left, figure.get_figheight() - 0.1 - height, 0.55, height)
    key.imshow(
        np.roll(palette(count), -1, axis=0), aspect="auto", interpolation="none",
        extent=(1 / count, 1, count + 0.5, -0.5),
    )  # fmt: skip
    key.hlines(np.arange(count) + 0.5, 1 / count, 1, "white", linewidth=2)
    for row, name in enumerate([*distinct(fit(name, 1.55) for name in names), "Masked"]):
        key.text(1.12, row, name, transform=key.get_yaxis_transform(), va="center")
    key.set_xticks([1 / count, 1], [f"{1 / count:.2g}", "1"])
    key.set(yticks=[], xlabel="Confidence")
    key.spines[:].set_visible(True)
    return figure


@cv.styled()
def value_figure(values: np.ndarray, title: str, pixel: float | None) -> Figure:
    """Colours span the 1st to the 99th percentile. NaN is left white."""
    figure, axes, left = _frame(values.shape, pixel, 2.1)
    shown = _thinned(values)
    low, high = np.nanquantile(shown if np.isfinite(shown).any() else values, [0.01, 0.99])
    image = axes.imshow(shown, "viridis", vmin=low, vmax=high, aspect="auto", interpolation="none")
    bar = cv.panel(figure, left, figure.get_figheight() - 2.1, 0.14, 1.8)
    figure.colorbar(image, bar, extend="both")
    bar.text(0, 1.09, title, transform=bar.transAxes)
    return figure


@cv.styled()
def to_png(figure: Figure) -> bytes:
    content = io.BytesIO()
    figure.savefig(content, dpi=300, metadata={"Software": None}, pil_kwargs={"compress_level": 1})
    return content.getvalue()
