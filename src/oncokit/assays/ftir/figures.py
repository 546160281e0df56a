"""The figures of a training run's report."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from oncokit.assays.ftir.colours import HUES
from oncokit.io.spectralist import spacing
from oncokit.report import canvas as cv
from oncokit.report.labels import distinct, fit, width

_WAVENUMBER = "Wavenumber (cm⁻¹)"
_MOST_CELLS = 400  # along a heat map's side
_ACROSS = 4


def _gaps(axis: np.ndarray) -> np.ndarray:
    """The positions of the bands that follow a dropped range."""
    return np.flatnonzero(np.diff(axis) > 3 * spacing(axis)) + 1


def _spectral_axis(axes: Axes, axis: np.ndarray) -> None:
    axes.set_xlim(axis[-1] + 8, axis[0] - 8)
    for gap in _gaps(axis):
        axes.axvspan(axis[gap - 1], axis[gap], color="#dddddd", linewidth=0, zorder=0.5)


def _panels(count: int, height: float, spare: int = 0) -> tuple[Figure, list[Axes]]:
    """Small plots, four to a row, with room for `spare` more."""
    rows, pitch = -(-(count + spare) // _ACROSS), height + 0.68
    figure = Figure(figsize=(cv.FULL, rows * pitch + 0.05))
    places = (divmod(index, _ACROSS) for index in range(count))
    return figure, [
        cv.panel(figure, 0.52 + 1.66 * column, (rows - row) * pitch - height - 0.22, 1.25, height)
        for row, column in places
    ]


def _title(axes: Axes, name: str) -> None:
    axes.text(0, 1.04, fit(name, 1.45), transform=axes.transAxes, weight="bold")


@cv.styled()
def importance_figure(axis: np.ndarray, leading: np.ndarray, names: Sequence[str]) -> Figure:
    """leading: (classes, metrics, 2). One row of bars for each class."""
    labels = distinct(fit(name, 1.6) for name in names)
    figure, axes = cv.canvas(
        cv.FULL, 0.42 * len(names), left=max(map(width, labels)) + 0.2, right=0.55, top=0.1
    )
    most = leading.shape[1]
    for k in range(len(names)):
        bands, counts = np.unique(leading[k], return_counts=True)
        axes.vlines(axis[bands], k + 0.45, k + 0.45 - 0.8 * counts / most, HUES[k], linewidth=1.6)
        peak = axis[bands[counts.argmax()]]
        top = k + 0.45 - 0.8 * counts.max() / most
        axes.text(
            peak - 6, top, f"{peak:.0f}", size=7, va="center" if counts.max() > 3 else "bottom"
        )
    cv.name_rows(axes, labels)
    scale = axes.secondary_yaxis("right")
    scale.set_ticks([0.45, 0.45 - 0.8], ["0", f"{most} metrics"], size=7)
    scale.spines["right"].set_bounds(0.45 - 0.8, 0.45)
    _spectral_axis(axes, axis)
    axes.set_xlabel(_WAVENUMBER)
    return figure


@cv.styled()
def auc_figure(
    axis: np.ndarray, pairs: np.ndarray, auc: np.ndarray, leading: np.ndarray, names: Sequence[str]
) -> Figure:
    """auc: (classes, pairs). Both axes are true wavenumbers, so dropped ranges stay blank."""
    figure, plots = _panels(len(names), 1.25, spare=1)
    step = spacing(axis)
    cells = np.linspace(axis[0], axis[-1], min(round(np.ptp(axis) / step) + 1, _MOST_CELLS))
    nearest = np.abs(cells[:, None] - axis).argmin(axis=1)
    nearest[np.abs(axis[nearest] - cells) > 1.5 * step] = len(axis)
    ends = axis[0] - step / 2, axis[-1] + step / 2
    for k, axes in enumerate(plots):
        square = np.full((len(axis) + 1, len(axis) + 1), np.nan, np.float32)
        square[pairs[:, 0], pairs[:, 1]] = square[pairs[:, 1], pairs[:, 0]] = auc[k]
        image = axes.imshow(
            square[np.ix_(nearest, nearest)], "viridis", vmin=0.5, vmax=1, origin="lower",
            extent=(*ends, *ends), aspect="auto", interpolation="none",
        )  # fmt: skip
        axes.plot(*axis[leading[k, 0]], "o", markersize=8, fillstyle="none", color="#ff3b30")
        axes.set(xlim=ends[::-1], ylim=ends, xlabel="Numerator (cm⁻¹)")
        axes.set_ylabel("" if k % _ACROSS else "Denominator (cm⁻¹)")
        axes.tick_params(labelsize=6.5, pad=1.5, length=2)
        for each in (axes.xaxis, axes.yaxis):
            each.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        _title(axes, names[k])
    bar = cv.panel(figure, 0.52 + 1.66 * (len(names) % _ACROSS), 0.46, 0.12, 1.25)
    figure.colorbar(image, bar, extend="min", ticks=[0.5, 0.75, 1])
    _title(bar, "AUC")
    return figure


@cv.styled()
def ratio_figure(
    spectra: np.ndarray, labels: np.ndarray, pairs: np.ndarray, metrics: Sequence[str],
    names: Sequence[str],
) -> Figure:  # fmt: skip
    """A histogram of each class's best metric, in that class and in the others."""
    figure, plots = _panels(len(names), 0.9)
    for k, axes in enumerate(plots):
        ratio = spectra[pairs[k, 0]] / spectra[pairs[k, 1]]
        parts = ratio[labels != k], ratio[labels == k]
        ends = np.array([np.quantile(part, [0.01, 0.99]) for part in parts])
        bins = int(np.clip(2 * np.sqrt(len(parts[1])), 12, 50))
        for part, colour in zip(parts, (cv.GREY, HUES[k]), strict=True):
            counts, edges = np.histogram(part, bins, (ends.min(), ends.max()))
            heights = np.pad(np.repeat(counts / len(part), 2), 1)
            axes.fill(np.repeat(edges, 2), heights, fc=(colour, 0.55), ec=cv.INK, lw=0.4)
        axes.set(ylim=(0, None), yticks=[], xlabel=metrics[k])
        axes.set_ylabel("" if k % _ACROSS else "Density")
        axes.yaxis.set_label_coords(-0.06, 0.5)
        axes.xaxis.set_major_locator(MaxNLocator(4))
        _title(axes, names[k])
    return figure


@cv.styled()
def spectra_figure(
    axis: np.ndarray, spectra: np.ndarray, labels: np.ndarray, names: Sequence[str]
) -> Figure:
    """Mean spectra above, and their differences from their own mean below."""
    members = (labels[:, None] == np.arange(len(names))).astype(np.float32)
    means = (spectra @ members / members.sum(axis=0)).T
    keys = distinct(fit(name, 1.4) for name in names)
    top = cv.legend_shape(keys, cv.FULL)[1]
    figure, upper = cv.canvas(cv.FULL, 1.6, left=0.7, top=top, bottom=2.1)
    lower = cv.panel(figure, 0.7, 0.45, cv.FULL - 0.85, 1.5)
    broken = np.insert(axis, _gaps(axis), np.nan)
    for axes, curves, title in (
        (upper, means, "Absorbance"),
        (lower, means - means.mean(axis=0), "Difference"),
    ):
        lines = [
            axes.plot(broken, np.insert(curve, _gaps(axis), np.nan), color=hue, linewidth=1)[0]
            for curve, hue in zip(curves, HUES, strict=False)
        ]
        _spectral_axis(axes, axis)
        axes.set_ylabel(title)
        axes.yaxis.set_label_coords(-0.09, 0.5)
    upper.tick_params(labelbottom=False)
    lower.set_xlabel(_WAVENUMBER)
    cv.legend(figure, lines, keys)
    return figure
