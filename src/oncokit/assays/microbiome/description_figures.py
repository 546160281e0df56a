"""A description's figures: diversity, ordination, bubbles, the heat map and LEfSe's bars."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, to_rgba, to_rgba_array
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from oncokit.report import canvas as cv
from oncokit.report.labels import distinct, fit, width

_ROW = 0.145  # inches
_NAME_ROOM = 2.9
_BUBBLE_ROWS = 44
_MAPPED_SAMPLES = 1000
_FAMILY_COLOURS = ("#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#f0e442", "#444444")
_UNPLACED = "Unassigned"
_SHADES = LinearSegmentedColormap.from_list(
    "", ["#053061", "#4393c3", "#f7f7f7", "#d6604d", "#67001f"]
)


def _names(classes: Sequence[str], room: float = 1.3) -> list[str]:
    return distinct(fit(name, room) for name in classes)


def _features(names: Sequence[str], room: float = _NAME_ROOM) -> list[str]:
    return distinct(fit(name, room) for name in names)


@cv.styled()
def diversity_figure(
    panels: Sequence[tuple[str, np.ndarray, float]], labels: np.ndarray, classes: Sequence[str]
) -> Figure:
    """panels: each index's name, its value in each sample, and its p-value."""
    figure, step = Figure(figsize=(cv.FULL, 2.3)), cv.FULL / len(panels)
    for index, (title, values, p) in enumerate(panels):
        axes = cv.panel(figure, index * step + 0.5, 0.1, step - 0.6, 1.6)
        handles = []
        for kind in (0, 1):
            own = values[labels == kind]
            handles.append(cv.dots(axes, kind + 0.24 * cv.spread(own), own, kind))
            low, middle, high = np.quantile(own, [0.25, 0.5, 0.75])
            x = kind + 0.34 * np.array([-1, 1, 1, -1, -1, np.nan, -1, 1])
            axes.plot(x, [low, low, high, high, low, np.nan, middle, middle], cv.INK, lw=0.8)
        axes.set(xlim=(-0.55, 1.55), xticks=[])
        axes.yaxis.set_major_locator(
            MaxNLocator(4, steps=[1, 2, 5, 10], integer=values.dtype.kind == "i")
        )
        axes.text(
            0.5, 1.03, f"{title}\np = {p:.2g}", transform=axes.transAxes, ha="center", va="bottom"
        )
    cv.legend(figure, handles, _names(classes, 3))
    return figure


@cv.styled()
def pcoa_figure(
    points: np.ndarray, shown: np.ndarray, labels: np.ndarray, classes: Sequence[str]
) -> Figure:
    figure, axes = cv.canvas(plot_height=2.4, left=0.6)
    turn, handles = np.linspace(0, 2 * np.pi, 80), []
    for kind in (0, 1):
        own = points[labels == kind]
        handles.append(cv.dots(axes, own[:, 0], own[:, 1], kind))
        variances, directions = np.linalg.eigh(np.cov(own.T))
        ring = 2 * np.sqrt(np.abs(variances)) * np.column_stack([np.cos(turn), np.sin(turn)])
        axes.plot(*(ring @ directions.T + own.mean(axis=0)).T, color=cv.COLOURS[kind], lw=0.8)
    axes.locator_params(nbins=5, steps=[1, 2, 5, 10])
    axes.set_xlabel(f"PCo1 ({shown[0]:.1%} of variation)")
    axes.set_ylabel(f"PCo2 ({shown[1]:.1%} of variation)")
    axes.yaxis.set_label_coords(-0.16, 0.5)
    cv.legend(figure, handles, _names(classes))
    return figure


def _named_rows(names: Sequence[str], headings: Sequence[int] = ()) -> tuple[Figure, Axes]:
    left = max(map(width, names)) * 1.05 + 0.2
    figure, axes = cv.canvas(cv.FULL, max(_ROW * len(names), 0.4), left=left, right=0.3)
    cv.name_rows(axes, names, headings=headings)
    axes.axvline(0, color=cv.GREY, linewidth=0.6)
    axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10], symmetric=True))
    return figure, axes


@cv.styled()
def bubble_figure(
    chosen: pd.DataFrame, heading: str | None, row: str | None, classes: Sequence[str], unit: str
) -> tuple[Figure, int]:
    """`chosen`, in order of p, with a row for each value of `row` under each of `heading`.

    Features that are not significant are pale, and sized by p. Also returns how many found room.
    """
    keys = pd.DataFrame(
        {
            "heading": chosen[heading].fillna(_UNPLACED) if heading else "",
            "row": chosen[row].fillna(_UNPLACED) if row else chosen["feature"],
        }
    )
    lines = keys.drop_duplicates()[:_BUBBLE_ROWS]
    lines = lines[: _BUBBLE_ROWS + 6 - lines["heading"].nunique()]
    order = sorted(
        lines.itertuples(index=False, name=None),
        key=lambda key: [(n == _UNPLACED, n.lower()) for n in key],
    )
    names: list[str] = []
    headings, places = [], {}
    for index, key in enumerate(
        order if heading or row else lines.itertuples(index=False, name=None)
    ):
        if heading and (index == 0 or key[0] != order[index - 1][0]):
            headings.append(len(names))
            names.append(fit(key[0], _NAME_ROOM))
        places[key] = len(names)
        names.append(fit(key[1].replace("_", " ") if row == "genus" else key[1], _NAME_ROOM))
    y = np.array([places.get(key, -1) for key in keys.itertuples(index=False, name=None)])
    kind = "q" if chosen["significant"].all() else "p"
    alpha = 0.7 if kind == "q" else 0.35
    x, q = (chosen[name].to_numpy()[y >= 0] for name in ("mean_difference", f"{kind}_value"))
    strength = -np.log10(np.maximum(q, 1e-300))
    most = max(np.ceil(strength.max()), 3)

    def area(strength: np.ndarray | float) -> np.ndarray | float:
        return 8 + 100 * strength / most

    figure, axes = _named_rows(names, headings)
    axes.scatter(
        x, y[y >= 0], s=area(strength), c=np.where(x > 0, cv.CASE, cv.CONTROL), edgecolors="white",
        alpha=alpha, linewidths=0.3, zorder=3, clip_on=False,
        rasterized=len(x) > 2000,
    )  # fmt: skip
    axes.set_xlim(-1.1 * np.abs(x).max(), 1.1 * np.abs(x).max())
    axes.set_xlabel(f"Difference in mean {unit}")
    marks = [(cv.CONTROL, 40.0), (cv.CASE, 40.0), ("white", area(2)), ("white", area(most))]
    handles = [
        Line2D(
            [],
            [],
            ls="none",
            marker="o",
            ms=np.sqrt(size),
            mfc=fill,
            mec=cv.GREY,
            mew=0.5,
            alpha=alpha,
        )
        for fill, size in marks
    ]
    sides = [f"Higher in {name}" for name in _names(classes)]
    cv.legend(figure, handles, [*sides, f"{kind} = 0.01", f"{kind} = {10.0**-most:.1g}"])
    return figure, len(x)


@cv.styled()
def lefse_figure(top: pd.DataFrame, classes: Sequence[str]) -> Figure:
    top = top.sort_values("lda_score", ascending=False, kind="stable")
    scores = top["lda_score"].to_numpy()
    figure, axes = _named_rows(_features(top["feature"].tolist()))
    colours = [
        to_rgba(cv.CASE if score > 0 else cv.CONTROL, 1 if sure else 0.4)
        for score, sure in zip(scores, top["significant"], strict=True)
    ]
    axes.hlines(np.arange(len(top)), 0, scores, colors=colours, linewidth=7.5)
    axes.set_xlim(-1.05 * np.abs(scores).max(), 1.05 * np.abs(scores).max())
    axes.set_xlabel("LDA score (log 10)")
    handles = [Patch(color=colour) for colour in (cv.CONTROL, cv.CASE)]
    keys = [f"Higher in {name}" for name in _names(classes)]
    if not top["significant"].all():
        handles.append(Patch(color=cv.GREY, alpha=0.4, linewidth=0))
        keys.append("Pale: not differential")
    cv.legend(figure, handles, keys)
    return figure


@cv.styled()
def heat_map(
    values: np.ndarray,
    features: Sequence[str],
    families: pd.Series | None,
    labels: np.ndarray,
    classes: Sequence[str],
    unit: str,
) -> Figure:
    """values: (features, samples), centred. `families` colour a strip beside the features."""
    shown = np.unique(np.linspace(0, len(labels) - 1, _MAPPED_SAMPLES).round().astype(int))
    values, labels = values[:, shown], labels[shown]
    names = _features(features, 2.4)
    keys, colours = _names(classes, 2), [cv.CONTROL, cv.CASE]
    strip = None
    if families is not None and families.notna().any():
        common = families.value_counts(sort=False).nlargest(len(_FAMILY_COLOURS)).index
        codes = common.get_indexer(families)
        palette = [*_FAMILY_COLOURS[: len(common)], "#dddddd"]
        strip = to_rgba_array(palette)[codes]
        keys += [*(fit(name, 1.9) for name in common), *["Other"] * bool((codes < 0).any())]
        colours += palette
    height, top = max(0.125 * len(names), 0.6), cv.legend_shape(keys, cv.FULL)[1]
    left, base = 0.6, 0.55
    across = cv.FULL - left - max(map(width, names)) - 0.3
    figure = Figure(figsize=(cv.FULL, base + height + 0.62 + top))
    rows = _tree(_bare(figure, 0.05, base, left - 0.08, height), values, sideways=True)
    columns = _tree(_bare(figure, left, base + height + 0.15, across, 0.45), values.T)
    reach = float(np.quantile(np.abs(values), 0.98)) or 1.0
    axes = _bare(figure, left, base, across, height)
    look: dict[str, Any] = {"aspect": "auto", "interpolation": "none"}
    axes.imshow(values[np.ix_(rows, columns)], _SHADES, vmin=-reach, vmax=reach, **look)
    for place, row in enumerate(rows):
        at = 1 + (0.05 + 0.12 * (strip is not None)) / across, place
        axes.text(*at, names[row], transform=axes.get_yaxis_transform(), va="center", size=7)
    classes_strip = to_rgba_array(colours[:2])[labels[columns]]
    _bare(figure, left, base + height + 0.03, across, 0.1).imshow(classes_strip[None], **look)
    if strip is not None:
        _bare(figure, left + across + 0.03, base, 0.1, height).imshow(strip[rows, None], **look)
    scale = cv.panel(figure, left + across / 2 - 0.8, base - 0.16, 1.6, 0.08)
    scale.imshow(np.arange(256)[None], _SHADES, extent=(-reach, reach, 0, 1), **look)
    scale.set(yticks=[], xlabel=f"Centred {unit}", frame_on=False)
    scale.xaxis.set_major_locator(MaxNLocator(4, symmetric=True))
    cv.legend(figure, [Patch(color=colour) for colour in colours[: len(keys)]], keys)
    return figure


def _bare(figure: Figure, left: float, bottom: float, across: float, up: float) -> Axes:
    axes = cv.panel(figure, left, bottom, across, up)
    axes.set_axis_off()
    return axes


def _tree(axes: Axes, rows: np.ndarray, *, sideways: bool = False) -> np.ndarray:
    """Draw the rows' dendrogram as one line, and return their order."""
    from scipy.cluster.hierarchy import leaves_list, linkage

    merges = linkage(rows, "ward")
    order = leaves_list(merges)
    places, heights, path = np.argsort(order).tolist(), [0.0] * len(rows), []
    for first, second, height, _ in merges.tolist():
        a, b = int(first), int(second)
        path += [(places[a], heights[a]), (places[a], height), (places[b], height)]
        path += [(places[b], heights[b]), (np.nan, np.nan)]
        places.append((places[a] + places[b]) / 2)
        heights.append(height)
    along, up = np.array(path).T
    span, reach = (-0.5, len(rows) - 0.5), (0, 1.03 * heights[-1] or 1)
    if sideways:
        axes.set(xlim=reach[::-1], ylim=span[::-1])
    else:
        axes.set(xlim=span, ylim=reach)
    axes.plot(*((up, along) if sideways else (along, up)), color=cv.INK, linewidth=0.4)
    return order
