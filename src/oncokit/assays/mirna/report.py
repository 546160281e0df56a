"""The diagnosis reports' own sections and figures."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from oncokit.assays.mirna.expression import MOST_ABSENT
from oncokit.assays.mirna.procedure import INNER_FOLDS
from oncokit.assays.mirna.tree import slug
from oncokit.io.spelling import counted
from oncokit.learn.imputation import NEIGHBOURS
from oncokit.report import canvas as cv
from oncokit.report.comparison import comparison_blocks
from oncokit.report.figures import confusion_figure
from oncokit.report.frame import Block, Paragraph, Plot, Section, Table
from oncokit.report.labels import fit, width
from oncokit.report.validation import methods_sections, validation_sections
from oncokit.stats.agreement import confusion
from oncokit.stats.estimate import Estimate
from oncokit.validate.predictions import Predictions

if TYPE_CHECKING:
    from oncokit.assays.mirna.findings import Findings

_LISTED_SAMPLES = 500


def diagnosis_sections(found: "Findings") -> list[Section]:
    evaluation, tables = found.evaluation, found.tables
    performance, *checks = validation_sections(evaluation.study, evaluation)
    sections = [performance, levels_section(found.levels, tables["classes"], found.metrics)]
    if found.method.select:
        sections.append(_panel_section(found))
    if found.others:
        sections.append(_comparison_section(tables["comparison"], tables["comparison_folds"]))
    answers = {"11": f"Imputed from the {NEIGHBOURS} nearest training samples; see Methods."}
    written = methods_sections(evaluation.study, evaluation, _method(found), answers)
    return [*sections, *checks, _tuning_section(tables["tuning"]), *written]


def _interval(value: float | None, low: float | None, high: float | None) -> str | None:
    return None if value is None or pd.isna(value) else f"{Estimate(value, low, high):.3f}"


def levels_section(
    levels: Mapping[str, Predictions], classes: pd.DataFrame | None, metrics: Mapping[str, Estimate]
) -> Section:
    """The levels that `metrics` names; the cancers' own figures are in the section before."""
    above = [level for level in levels if f"accuracy_{slug(level)}" in metrics]
    if classes is None or not above:
        return Section("Levels of the tree", [])
    rows = []
    for level, predictions in levels.items():
        suffix = f"_{slug(level)}" * (level in above)
        found = (metrics.get(name + suffix) for name in ("accuracy", "kappa"))
        sizes = len(predictions.classes), len(predictions.samples)
        rows.append((level.capitalize(), *sizes, *(value and f"{value:.3f}" for value in found)))
    overall = pd.DataFrame(rows, columns=["Level", "Classes", "Samples", "Accuracy", "Kappa"])
    shown = classes[classes["level"].isin(above)]
    each = pd.DataFrame(
        [
            (row[0].capitalize(), row[1], row[2], _interval(*row[3:6]), _interval(*row[6:9]))
            for row in shown.itertuples(index=False)
        ],
        columns=["Level", "Class", "Samples", "Sensitivity", "Specificity"],
    )
    each["Level"] = each["Level"].mask(each["Level"].duplicated(), "")
    blocks: list[Block] = [
        Table(overall, "Each level has a classifier of its own. Brackets hold 95% intervals."),
        Plot("levels", _sensitivity_figure(classes), "Sensitivity, with 95% intervals."),
        Table(each, "Each class against all others of its level. Brackets hold 95% intervals."),
    ]
    for level in above:
        predictions = levels[level]
        counts = confusion(predictions.labels, predictions.predicted, len(predictions.classes))
        figure = confusion_figure(counts.mean(axis=0), predictions.classes)
        blocks.append(Plot(f"confusion {level}", figure, f"True and predicted {level}."))
    return Section("Levels of the tree", blocks)


@cv.styled()
def _sensitivity_figure(classes: pd.DataFrame) -> Figure:
    """The finest level on the right, and those above it on the left."""
    known = classes[classes["samples"] > 0]
    last = known["level"] == known["level"].iloc[-1]
    parts = [part for part in (known[~last], known[last]) if len(part)]
    tallest = max(len(part) + part["level"].nunique() for part in parts) * cv.LINE
    figure = Figure(figsize=(cv.FULL if len(parts) > 1 else cv.HALF, tallest + 0.55))
    lowest = min(np.floor(known["sensitivity_low"].min() * 10) / 10, 0.9)
    for side, part in enumerate(parts):
        names: list[str] = []
        places: list[int] = []
        headings = []
        for level, members in part.groupby("level", sort=False):
            headings.append(len(names))
            places += range(len(names) + 1, len(names) + 1 + len(members))
            names += [fit(name, 1.7) for name in (level.capitalize(), *members["class"])]
        left, up = max(map(width, names)) + 0.2, len(names) * cv.LINE
        axes = cv.panel(figure, 3.5 * side + left, 0.45 + tallest - up, 3.25 - left, up)
        cv.name_rows(axes, names, headings=headings)
        axes.hlines(places, part["sensitivity_low"], part["sensitivity_high"], cv.CONTROL, lw=1)
        cv.dots(axes, part["sensitivity"].to_numpy(float), np.array(places), 0).set_alpha(1)
        axes.set(xlim=(lowest - (1 - lowest) / 30, 1 + (1 - lowest) / 30), xlabel="Sensitivity")
        axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    return figure


def _panel_section(found: "Findings") -> Section:
    sizes, selection = found.tables["panel_sizes"], found.tables["selection"]
    folds, common = len(found.evaluation.summaries), found.common
    rows = [
        (stage[0].upper() + stage[1:], f"{count:,.0f}", _interval(*accuracy))
        for stage, count, *accuracy in sizes.itertuples(index=False)
    ]
    rest = selection[selection["in_model"] & (selection["fold_share"] < 1)]
    others = [f"{name} ({share:.0%})" for name, share in zip(*rest.T.to_numpy()[:2], strict=True)]
    caption = (
        "Held-out accuracy by number of miRNAs, with a 95% band. Every size has the C and gamma "
        "that were tuned for the chosen one, which is dashed. A size picked from this figure needs "
        "new samples to validate it."
    )
    blocks: list[Block] = [
        Plot("panel-sizes", _sizes_figure(sizes, len(found.final["panel"])), caption),
        Table(
            pd.DataFrame(rows, columns=["After", "miRNAs", "Accuracy"]),
            "Sizes are means over folds.", half=True,
        ),
        Paragraph(
            f"All {folds:,} folds selected {counted(len(common), 'miRNA')}"
            f"{': ' * bool(common)}{', '.join(common)}."
        ),
    ]  # fmt: skip
    if others:
        opening = "The saved model's panel, selected on all samples, also has these"
        blocks.append(Paragraph(f"{opening}, with their share of folds: {', '.join(others)}."))
    return Section("The panel", blocks)


@cv.styled()
def _sizes_figure(sizes: pd.DataFrame, chosen: int) -> Figure:
    figure, axes = cv.canvas(left=0.62)
    x = sizes["features"].to_numpy()
    axes.fill_between(x, sizes["low"], sizes["high"], color=cv.CONTROL, alpha=0.17, linewidth=0)
    axes.plot(x, sizes["accuracy"], color=cv.CONTROL, marker="o", markersize=3)
    axes.axvline(chosen, color=cv.GREY, linewidth=0.7, linestyle="--")
    axes.set(xscale="log", xlabel="miRNAs", ylabel="Accuracy")
    ticks = [t for p in range(5) for t in (10**p, 2 * 10**p, 5 * 10**p) if min(x) <= t <= max(x)]
    ticks = ticks or [round(x.mean())]
    axes.set_xticks(ticks, [f"{tick:,}" for tick in ticks])
    axes.minorticks_off()
    axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    return figure


def _comparison_section(comparison: pd.DataFrame, folds: pd.DataFrame) -> Section:
    caption = (
        "Accuracy and kappa in each held-out fold: medians, quartiles and ranges. All models had "
        "the same folds and miRNAs; only the radial SVM was tuned."
    )
    order = comparison.sort_values("value", ascending=False, kind="stable")
    figure = _box_figure(folds, order["model"].tolist())
    return Section("Other models", [Plot("models", figure, caption), *comparison_blocks(order)])


@cv.styled()
def _box_figure(folds: pd.DataFrame, models: Sequence[str]) -> Figure:
    left, up = max(map(width, models)) + 0.3, 0.25 * len(models)
    across = (cv.FULL - left - 0.55) / 2
    figure = Figure(figsize=(cv.FULL, up + 0.55))
    for side, metric in enumerate(("accuracy", "kappa")):
        axes = cv.panel(figure, left + side * (across + 0.35), 0.45, across, up)
        cv.name_rows(axes, [""] * len(models) if side else models)
        quantiles = folds.groupby("model")[metric].quantile([0, 0.25, 0.5, 0.75, 1]).unstack()
        least, lower, median, upper, most = quantiles.loc[models].to_numpy(float).T
        rows = np.arange(len(models))
        axes.hlines(rows, least, most, cv.INK, lw=0.7)
        axes.barh(rows, upper - lower, 0.6, lower, color="#bcd9ec", ec=cv.INK, lw=0.7, zorder=2)
        axes.vlines(median, rows - 0.3, rows + 0.3, cv.INK, lw=1.3, zorder=3)
        axes.use_sticky_edges = False
        axes.set_xlabel(metric.capitalize())
        axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    return figure


def _tuning_section(tuning: pd.DataFrame) -> Section:
    rows = [
        (
            row.level.capitalize(),
            f"{row.c:g}",
            f"{row.gamma:g}",
            row.log_loss,
            f"{row.fold_share:.0%}",
        )
        for row in tuning[tuning["in_model"]].itertuples()
    ]
    columns = ["Level", "C", "Gamma × miRNAs", "Inner log loss", "Folds that chose it"]
    caption = "The saved model's settings. tuning.tsv has the whole grid."
    return Section("Tuning", [Table(pd.DataFrame(rows, columns=columns), caption)])


def _method(found: "Findings") -> str:
    method = found.method
    costs, gammas = (
        ", ".join(f"{v:g}" for v in each) for each in (method.grid.c, method.grid.gamma)
    )
    zeros = "Zeros and unmeasured" if method.expression.zeros == "missing" else "Unmeasured"
    text = (
        "Counts became log2(reads per million + 1). In each training fold, miRNAs were dropped if "
        f"zero or unmeasured in over {MOST_ABSENT:.0%} of samples, or unmeasured throughout a "
        f"class. {zeros} values were imputed from the {NEIGHBOURS} nearest training samples, and "
        "each miRNA was standardised. "
    )
    if method.select:
        text += (
            "Correlation-based feature selection on symmetrical uncertainty, then recursive "
            f"elimination by linear-SVM weights, chose {counted(method.select, 'miRNA')}, afresh "
            "in every outer and inner fold. "
        )
    each = " for each level of the tree" * bool(found.above)
    return text + (
        f"A one-against-one RBF support vector machine was fitted{each}. C ({costs}) and gamma "
        f"({gammas}, over the number of miRNAs) were chosen by log loss on {INNER_FOLDS} inner "
        "folds, whose held-out margins also calibrated the probabilities."
    )


def calls_section(likeliest: pd.DataFrame, samples: Sequence[str], unlike: np.ndarray) -> Section:
    """Each sample's call at every level, and the runner-up among cancers."""
    shown = list(samples[:_LISTED_SAMPLES])
    calls = likeliest[likeliest["sample"].isin(shown)]
    calls = calls.assign(text=[f"{n} ({p:.2f})" for n, p in calls[["class", "probability"]].values])
    frame = pd.DataFrame({"Sample": shown})
    levels = calls["level"].unique().tolist()
    for level, rank in [*((level, 1) for level in levels), *((level, 2) for level in levels[-1:])]:
        own = calls[(calls["level"] == level) & (calls["rank"] == rank)].set_index("sample")
        title = level.capitalize() if rank == 1 else "Next likeliest"
        frame.insert(frame.shape[1], title, own["text"].reindex(shown).to_numpy(), True)
    if unlike[: len(shown)].any():
        frame["Unlike training"] = np.where(unlike[: len(shown)], "yes", "")
    which = "each sample" if len(shown) == len(samples) else f"the first {len(shown)} samples"
    caption = (
        f"The likeliest class of {which} at each level, with its probability. Probabilities "
        "reflect the mix of classes in training. likeliest.tsv has the top three."
    )
    return Section("Calls", [Table(frame, caption)])
