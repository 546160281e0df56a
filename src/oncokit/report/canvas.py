"""The look that all figures share, and their rendering to SVG.

Margins are given in inches rather than found by a layout engine, which would draw every figure
twice. Functions that build a figure are decorated with `@styled()`.
"""

import io
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from oncokit.report.labels import FONT_SIZE, fit, width

HALF, FULL = 3.4, 7.0  # inches: a journal's single and double column
INK, GREY, FAINT = "#222222", "#777777", "#f2f3f5"
# Okabe and Ito's colours stay apart under colour blindness; markers repeat what they say.
CONTROL, CASE = "#0072b2", "#d55e00"
COLOURS = (CONTROL, CASE, "#009e73", "#cc79a7", "#e69f00", "#56b4e9", INK)
MARKERS = ("o", "^", "s", "D", "v", "P", "X", "<")
LINE = 0.15  # inches per line of text

_VECTOR_POINTS = 2000
_DEFAULTS = [(k, v) for k, v in mpl.rcParamsDefault.items() if k not in ("backend", "interactive")]
_STYLE: dict[Any, Any] = {
    "font.size": FONT_SIZE,
    "font.sans-serif": ["Arial", "Liberation Sans", "DejaVu Sans"],
    "text.color": INK,
    "text.parse_math": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "axes.edgecolor": INK,
    "xtick.major.width": 0.6,
    "ytick.major.width": 0.6,
    "lines.linewidth": 1.3,
    "svg.fonttype": "none",  # text stays editable, and the viewer's fonts cover every script
}


@contextmanager
def styled() -> Iterator[None]:
    """Our settings in place of the user's, which come back afterwards."""
    changed = {key: default for key, default in _DEFAULTS if mpl.rcParams[key] != default}
    with mpl.rc_context(changed | _STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not")
        yield


def canvas(
    figure_width: float = HALF,
    plot_height: float = 2.2,
    *,
    left: float = 0.55,
    right: float = 0.15,
    top: float = 0.3,
    bottom: float = 0.45,
) -> tuple[Figure, Axes]:
    """A figure with one plot; all sizes are in inches."""
    figure = Figure(figsize=(figure_width, top + plot_height + bottom))
    return figure, panel(figure, left, bottom, figure_width - left - right, plot_height)


def panel(figure: Figure, left: float, bottom: float, across: float, up: float) -> Axes:
    """Add a plot at a position in inches."""
    wide, tall = figure.get_size_inches()
    axes = figure.add_axes((left / wide, bottom / tall, across / wide, up / tall))
    # Fixed places spare Matplotlib from measuring every tick label to find them.
    axes.xaxis.set_label_coords(0.5, -0.26 / up)
    axes.yaxis.set_label_coords(-0.38 / across, 0.5)
    axes.set_title("", y=1)
    return axes


def probability_axis(axes: Axes, case_name: str, threshold: float) -> None:
    """Make the x axis the score, with a dashed line at the threshold."""
    axes.set_xlim(-0.02, 1.02)
    unit_ticks(axes.xaxis)
    room = axes.bbox.width / axes.figure.dpi
    opening = "Predicted probability of "
    axes.set_xlabel(opening + fit(case_name, room + 0.2 - width(opening)))
    axes.axvline(threshold, color=GREY, linewidth=0.7, linestyle="--", zorder=1.5)


def unit_ticks(axis: Any) -> None:
    """Ticks for a scale from 0 to 1."""
    axis.set_ticks([0, 0.25, 0.5, 0.75, 1], ["0", "0.25", "0.5", "0.75", "1"])


def dots(axes: Axes, x: np.ndarray, y: np.ndarray, kind: int) -> Artist:
    """One marker per sample, in the colour and shape of class `kind`."""
    (points,) = axes.plot(
        x,
        y,
        linestyle="none",
        marker=MARKERS[kind % len(MARKERS)],
        color=COLOURS[kind % len(COLOURS)],
        markersize=4 if len(x) < 500 else 2,
        markeredgewidth=0,
        alpha=0.75,
        rasterized=len(x) > _VECTOR_POINTS,
    )
    return points


def spread(values: np.ndarray) -> np.ndarray:
    """Offsets within ±1 that part neighbouring values, with no randomness."""
    ranks = np.argsort(np.argsort(values, kind="stable"))
    return ((ranks * (np.sqrt(5) - 1) / 2 + 0.5) % 1) * 2 - 1


def name_rows(axes: Axes, names: Sequence[str], *, headings: Sequence[int] = ()) -> None:
    """Label rows 0, 1, ... from the top, and shade every other one. Text is faster than ticks."""
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.set_yticks([])
    axes.spines["left"].set_visible(False)
    place = axes.get_yaxis_transform()
    for row, name in enumerate(names):
        weight = "bold" if row in headings else "normal"
        axes.text(-0.015, row, name, transform=place, ha="right", va="center", weight=weight)
    edges = np.repeat(np.arange(0, len(names), 2), 4) + np.tile(
        [-0.5, -0.5, 0.5, 0.5], (len(names) + 1) // 2
    )
    axes.fill(np.resize([0, 1, 1, 0], len(edges)), edges, FAINT, transform=place, lw=0, zorder=0)


def legend_shape(names: Sequence[str], room: float) -> tuple[int, float]:
    """How many columns a legend gets in `room` inches, and the top margin that it needs."""
    widths = [width(name) + 0.33 for name in names]
    columns = len(names) if sum(widths) <= room else max(int(room // max(widths)), 1)
    return columns, 0.15 + LINE * -(-len(names) // columns)


def legend(figure: Figure, handles: Sequence[Any], names: Sequence[str]) -> None:
    """A legend along the figure's top edge, where it hides no data."""
    # Matplotlib drops labels that start with an underscore, so names go in afterwards.
    key = figure.legend(
        handles,
        ["-"] * len(names),
        loc="upper center",
        ncols=legend_shape(names, figure.get_figwidth())[0],
        frameon=False,
        borderaxespad=0.1,
        handlelength=1.4,
        handletextpad=0.5,
        columnspacing=1.2,
        labelspacing=0.3,
    )
    for text, name in zip(key.get_texts(), names, strict=True):
        text.set_text(name)


@styled()
def to_svg(figure: Figure, name: str) -> str:
    """SVG that is the same on every run, and whose ids differ from other figures' on a page."""
    mpl.rcParams["svg.hashsalt"] = name
    text = io.StringIO()
    blank = dict.fromkeys(["Creator", "Date", "Format", "Type"])
    figure.savefig(text, format="svg", metadata=blank, dpi=300)
    svg = text.getvalue()
    return re.sub(r'<g id="[^"]*"', "<g", svg[svg.index("<svg") :])
