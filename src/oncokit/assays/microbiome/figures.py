"""The signature report's own figures: samples by principal component, and effect sizes."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from oncokit.report import canvas as cv
from oncokit.report.labels import distinct, fit, fit_lineage, width

_ROW = 0.16  # inches
_NAME_ROOM = 3.1
_NAMED_ROWS = 54  # the most features and headings that fit a page
_LARGEST = 20
_CATEGORIES = 36
_AXIS_ROOM = 0.45


@cv.styled()
def pca_figure(values: np.ndarray, labels: np.ndarray, classes: Sequence[str]) -> Figure:
    """Samples on the first two principal components of values (samples, features), centred.

    Where there is only one component, each class gets a row along it.
    """
    centred = np.asarray(values, dtype=np.float64) - np.mean(values, axis=0, dtype=np.float64)
    left, singular, _ = np.linalg.svd(centred, full_matrices=False)
    points = left[:, :2] * singular[:2]
    # A component's sign is arbitrary; fixing it gives the same figure on every machine.
    points *= np.where(points.max(axis=0) >= -points.min(axis=0), 1, -1)
    shares = singular**2 / (np.sum(singular**2) or 1)
    flat = len(shares) < 2 or shares[1] < 1e-12
    kinds = np.unique(labels).astype(int)
    names = distinct(fit(classes[kind], 2.6) for kind in kinds)
    figure, axes = cv.canvas(top=cv.legend_shape(names, cv.HALF)[1])
    handles = []
    for kind in kinds:
        own = points[labels == kind]
        y = 0.3 * cv.spread(own[:, 0]) - kind if flat else own[:, 1]
        handles.append(cv.dots(axes, own[:, 0], y, kind))
    axes.locator_params(nbins=5, steps=[1, 2, 5, 10])
    axes.set_xlabel(f"PC1 ({shares[0]:.1%} of variance)")
    if flat:
        axes.set_yticks([])
        axes.spines["left"].set_visible(False)
    else:
        axes.set_ylabel(f"PC2 ({shares[1]:.1%} of variance)")
    cv.legend(figure, handles, names)
    return figure


@cv.styled()
def effects_figure(signature: pd.DataFrame) -> Figure:
    """Coefficients with their intervals: shape by table, size by median difference.

    `signature` has one row or more, and the columns feature, table, coefficient, low, high,
    a median difference and, optionally, category. Where the names would not fit a page, an upper
    panel shows all features by category (or table), and a lower one names the largest.
    """
    effects = signature.sort_values("coefficient", ascending=False, kind="stable")
    effects = effects.reset_index(drop=True)
    effects["shape"], tables = pd.factorize(effects["table"].astype(str), sort=True)
    difference = effects.filter(regex="^median_").iloc[:, 0].abs().fillna(0)
    largest = float(difference.max()) or 1.0
    effects["area"] = _area(difference / largest)
    categorised = "category" in effects and effects["category"].notna().any()
    family = effects["category" if categorised else "table"].astype(object)
    effects["family"] = family.fillna("Uncategorised").astype(str).replace("", "Uncategorised")

    if len(effects) + categorised * effects["family"].nunique() <= _NAMED_ROWS:
        panels = [("", *_by_feature(effects, headed=categorised))]
    else:
        top = effects.loc[effects["coefficient"].abs().nlargest(_LARGEST).index].sort_index()
        panels = [
            (f"All {len(effects):,} features", *_by_family(effects)),
            (f"The {len(top)} largest coefficients", *_by_feature(top, headed=False)),
        ]
    handles, keys = _key(list(tables), largest)
    left = max(width(name) for panel in panels for name in panel[2]) * 1.05 + 0.2
    title_room = 0.2 * (len(panels) > 1)
    # Few rows get more height each, so that a strip of many points has room.
    heights = [max(_ROW * len(names), min(0.45 * len(names), 1.4)) for _, _, names, _ in panels]
    ceiling = sum(heights) + len(panels) * (_AXIS_ROOM + title_room)
    figure = Figure(figsize=(cv.FULL, ceiling + cv.legend_shape(keys, cv.FULL)[1]))
    ends = np.append(effects[["coefficient", "low", "high"]].to_numpy(dtype=float), 0)
    reach = 1.08 * np.nanmax(np.abs(ends)) or 1.0
    for (title, placed, names, headings), height in zip(panels, heights, strict=True):
        ceiling -= title_room + height + _AXIS_ROOM
        axes = cv.panel(figure, left, ceiling + _AXIS_ROOM, cv.FULL - left - 0.25, height)
        _draw(axes, placed, reach)
        cv.name_rows(axes, names, headings=headings)
        axes.text(0, 1 + 0.06 / height, title, transform=axes.transAxes, weight="bold")
    cv.legend(figure, handles, keys)
    return figure


def _by_feature(
    effects: pd.DataFrame, *, headed: bool
) -> tuple[pd.DataFrame, list[str], list[int]]:
    """One row per feature: the placed features, the rows' names and the rows that are headings."""
    if headed:
        effects = effects.sort_values("family", kind="stable")
    features = distinct(fit_lineage(name, _NAME_ROOM) for name in effects["feature"])
    names: list[str] = []
    rows, headings, current = [], [], None
    for feature, family in zip(features, effects["family"], strict=True):
        if headed and family != current:
            current = family
            headings.append(len(names))
            names.append(fit(family, _NAME_ROOM))
        rows.append(len(names))
        names.append(feature)
    return effects.assign(row=rows), names, headings


def _by_family(effects: pd.DataFrame) -> tuple[pd.DataFrame, list[str], list[int]]:
    """One row per category, largest first, in the form of `_by_feature` and without intervals."""
    sizes = (
        effects["family"].value_counts().sort_index().sort_values(ascending=False, kind="stable")
    )
    rows = np.minimum(sizes.index.get_indexer(effects["family"]), _CATEGORIES - 1)
    families = list(sizes.index)
    if len(families) > _CATEGORIES:
        families[_CATEGORIES - 1 :] = [f"{len(families) - _CATEGORIES + 1} other categories"]
    names = [
        f"{fit(family, _NAME_ROOM - 0.4)} ({count})"
        for family, count in zip(families, np.bincount(rows), strict=True)
    ]
    offsets = 0.25 * cv.spread(effects["coefficient"].to_numpy())
    return effects.assign(row=rows + offsets, low=np.nan, high=np.nan), names, []


def _draw(axes: Axes, effects: pd.DataFrame, reach: float) -> None:
    x, y, low, high, area, shape = (
        effects[name].to_numpy(dtype=float)
        for name in ("coefficient", "row", "low", "high", "area", "shape")
    )
    axes.axvline(0, color=cv.GREY, linewidth=0.6)
    spans = np.stack([low, high, np.full(len(x), np.nan)], axis=1).ravel()
    axes.plot(spans, np.repeat(y, 3), color=cv.GREY, linewidth=0.8)
    for kind in np.unique(shape):
        own = shape == kind
        axes.scatter(
            x[own],
            y[own],
            s=area[own],
            c=np.where(x[own] > 0, cv.CASE, cv.CONTROL),
            marker=cv.MARKERS[int(kind) % len(cv.MARKERS)],
            edgecolors="white",
            linewidths=0.3,
            alpha=0.85,
            zorder=3,
            clip_on=False,
        )
    axes.set_xlim(-reach, reach)
    axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10], symmetric=True))
    axes.ticklabel_format(axis="x", style="plain")
    axes.set_xlabel("Coefficient (positive favours the case class)")


def _key(tables: list[str], largest: float) -> tuple[list[Line2D], list[str]]:
    def mark(marker: str, share: float, fill: str) -> Line2D:
        size = np.sqrt(_area(share))
        return Line2D([], [], ls="none", marker=marker, ms=size, mfc=fill, mec=cv.INK, mew=0.5)

    handles = [mark(cv.MARKERS[i % len(cv.MARKERS)], 0.4, cv.GREY) for i in range(len(tables))]
    handles += [mark("o", share, "white") for share in (0.2, 1)]
    sizes = [f"Median difference ±{share * largest:.2g}" for share in (0.2, 1)]
    return handles, [*distinct(fit(table, 1.3) for table in tables), *sizes]


def _area(share: float | pd.Series) -> float | pd.Series:
    """A marker's area in square points; the floor keeps a difference of zero visible."""
    return 10 + 60 * share
