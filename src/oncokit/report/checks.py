"""The sections that a reviewer asks for: calibration, clinical use, confounding and drift."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from oncokit.io.spelling import counted
from oncokit.report import canvas as cv
from oncokit.report import figures
from oncokit.report.frame import Block, Paragraph, Plot, Section, Table
from oncokit.stats.estimate import Estimate, percent
from oncokit.stats.roc import Band
from oncokit.validate import calibration
from oncokit.validate.confounding import Check
from oncokit.validate.depth import Amounts
from oncokit.validate.drift import SHIFTED, Drift
from oncokit.validate.predictions import Predictions

_PREVALENCES = (0.001, 0.01, 0.1)
_LISTED, _LEVELS = 20, 8


def calibration_section(
    predictions: Predictions,
    metrics: Mapping[str, Estimate],
    prevalence: float | None,
    seed: int,
    trained_at: float | None = None,
    *,
    screening: bool = True,
) -> Section:
    """Calibration and, with two classes, the decision curve and predictive values.

    `trained_at` is the share of cases in training, where that was another cohort. Without a
    `prevalence`, predictive values are given at some that are typical of `screening`.
    """
    if "brier" not in metrics:
        return Section("Calibration", [])
    text = (
        f"The Brier score is {metrics['brier']:.3f}. Lower is better, and giving every sample the "
        f"cohort's class shares would score {calibration.uninformed_brier(predictions):.3f}."
    )
    band = calibration.reliability(predictions, seed)
    if not predictions.binary:
        figure = _reliability_figure(band, "Probability of the class called", "Share right")
        caption = "How often a call is right, in bins of its probability, with 95% limits."
        return Section("Calibration", [Paragraph(text), Plot("calibration", figure, caption)])
    if slope := calibration.slope(predictions):
        text += f" The calibration slope is {slope}, where 1 is ideal."
        if slope.high is not None and slope.high < 1:
            text += " The scores are too extreme: use them to rank samples, not as probabilities."
        elif slope.low is not None and slope.low > 1:
            text += " The scores are too cautious to be read as probabilities."
    own = float(predictions.labels.mean())
    text += f" The mean score is {predictions.scores.mean():.2f}, and the share of cases {own:.2f}."
    binned = (
        "Calibration: the share of cases in bins of score, with 95% limits. Scores that are true "
        "probabilities lie on the dotted line."
    )
    curve = calibration.decision_curve(predictions, prevalence, trained_at)
    decisions = (
        f"Decision curve at {'a' if prevalence else 'this cohort’s'} prevalence of "
        f"{percent(curve.prevalence)}{', to which the scores were moved' * bool(prevalence)}. "
        "Acting on the model helps where its net benefit, in true positives per person, is above "
        "both other lines."
    )
    blocks: list[Block] = [
        Paragraph(text),
        Plot("calibration", _reliability_figure(band, "Mean score", "Share of cases"), binned),
        Plot("decision-curve", _decision_figure(curve), decisions),
        _predictive_table(metrics, prevalence, own, _PREVALENCES * screening),
    ]
    return Section("Calibration and clinical use", blocks)


def _predictive_table(
    metrics: Mapping[str, Estimate], stated: float | None, own: float, usual: Sequence[float]
) -> Table:
    sensitivity, specificity = metrics["sensitivity"], metrics["specificity"]
    shares = [(stated, " (stated)")] if stated else [(share, "") for share in usual]
    rows = []
    for share, remark in [*shares, (own, " (this cohort)")]:
        values = calibration.predictive_values(sensitivity, specificity, share)
        found, alarms = share * sensitivity.value, (1 - share) * (1 - specificity.value)
        counts = (f"{1e5 * rate:,.0f}" for rate in (found, share - found, alarms))
        cells = (percent(values[name]) if name in values else None for name in ("ppv", "npv"))
        rows.append((percent(share) + remark, *cells, *counts))
    columns = ["Prevalence", "PPV", "NPV", "Cases found", "Cases missed", "False alarms"]
    caption = (
        "The chance that a positive call (PPV) and a negative call (NPV) is right, with 95% "
        "intervals, and counts per 100,000 people tested. They hold if those people are like this "
        f"cohort's cases and controls.{'' if stated else ' --prevalence states your own.'}"
    )
    return Table(pd.DataFrame(rows, columns=columns), caption)


def confounding_section(
    checks: Sequence[Check], binary: bool, amounts: Amounts, typical: Mapping | None = None
) -> Section:
    """Each check in a row, and the samples that are nearly empty."""
    blocks: list[Block] = []
    if checks:
        metric = "AUC" if binary else "Balanced accuracy"
        frame = pd.DataFrame(
            {
                "Column": [check.name for check in checks],
                f"{metric} alone": [_fixed(check.alone) for check in checks],
                "By chance": [_fixed(check.chance) for check in checks],
                "p": [check.p and f"{check.p:.2g}" for check in checks],
                f"Model's {metric if binary else 'accuracy'} within levels": [
                    check.within for check in checks
                ],
                "Finding": [_finding(c, binary, c.name in amounts.depths) for c in checks],
            }
        )
        caption = (
            "How well each column tells the classes apart with no model, beside the same figure "
            "and a p-value from shuffled labels. Within levels, only cases and controls of one "
            "level, or one quartile of depth, are compared, so the column cannot help the model."
        )
        if not binary:
            frame, caption = frame.drop(columns=frame.columns[4]), caption.partition(" Within")[0]
        blocks.append(Table(frame, caption))
    blocks += near_empty_blocks(amounts, typical)
    unchecked = []
    if {check.name for check in checks} <= amounts.depths.keys():
        unchecked.append("No batch or clinical column was checked; --strata names one.")
    if amounts.detected and not amounts.depths:
        unchecked.append("The values are not counts, so depth is unknown; --depth names a column.")
    if unchecked:
        blocks.append(Paragraph(" ".join(unchecked)))
    return Section("Confounding", blocks)


def near_empty_blocks(amounts: Amounts, typical: Mapping | None = None) -> list[Block]:
    masks = amounts.near_empty(typical)
    if not masks:
        return []
    rows = np.flatnonzero(amounts.flagged(typical))
    frame = pd.DataFrame({"Sample": [amounts.samples[row] for row in rows]})
    for name, values in (amounts.depths | amounts.detected).items():
        frame[name[0].upper() + name[1:]] = [f"{v:,.0f}" if v >= 0 else None for v in values[rows]]
    some = f" The first {_LISTED} of {len(rows):,} are listed." * (len(rows) > _LISTED)
    return [Table(frame.head(_LISTED), f"Nearly empty samples, with {' or '.join(masks)}.{some}")]


def drift_section(drift: Drift | None, samples: Sequence[str]) -> Section:
    """A new cohort's distances from the training data, and its outliers."""
    title = "Distance from the training data"
    if drift is None:
        return Section(title, [])
    count, middle = int(drift.outliers.sum()), np.median(drift.distances)
    text = (
        f"{'The median new sample' if len(samples) > 1 else samples[0]} lies {middle:.2f} times as "
        "far from the training mean as the median training sample does. An outlier lies beyond "
        f"{drift.limit:.2f}, and there {'is' if count == 1 else 'are'} {count or 'none'}."
    )
    if drift.shift is not None:
        text += (
            f" Between the cohorts, the features' means differ by {drift.shift:.2f} standard "
            f"deviations, net of sampling noise; over {SHIFTED:g} raises a warning."
        )
    caption = "Each sample's distance from the training mean. Outliers lie past the dashed line."
    blocks: list[Block] = [Paragraph(text), Plot("distances", _drift_figure(drift), caption)]
    if count:
        rows = np.argsort(-drift.distances, kind="stable")[: min(count, _LISTED)]
        cells = [(samples[row], f"{drift.distances[row]:.2f}") for row in rows]
        which = f"The furthest {len(rows)} of " * (count > len(rows)) + counted(count, "outlier")
        blocks.append(Table(pd.DataFrame(cells, columns=["Sample", "Distance"]), f"{which}.", True))
    return Section(title, blocks)


def _fixed(value: float | None) -> str | None:
    return None if value is None else f"{value:.2f}"


def _finding(check: Check, binary: bool, depth: bool) -> str:
    if check.only:
        return f"Only {check.only} has it: not tested"
    if check.alone is None:
        return "Too many levels to test" if check.samples else "No values"
    found = ["Linked to the class"] if check.linked else ["No clear link"] * (not check.split)
    if binary and check.linked and depth:
        found = [f"Cases are {'deeper' if check.alone > 0.5 else 'shallower'}"]
    if check.one_class:
        found.append(f"Only one class in {check.one_class_levels(_LEVELS)}")
    return ". ".join(found)


@cv.styled()
def _reliability_figure(band: Band, across: str, up: str) -> Figure:
    figure, axes = cv.canvas(top=0.3)
    axes.plot([0, 1], [0, 1], color=cv.GREY, linewidth=0.7, linestyle=":")
    gaps = np.full(len(band.x), np.nan)
    limits = np.stack([band.low, band.high, gaps], axis=1).ravel()
    axes.plot(np.repeat(band.x, 3), limits, color=cv.GREY, linewidth=0.8)
    axes.plot(band.x, band.value, color=cv.INK, marker="o", markersize=3.5, clip_on=False)
    figures.unit_square(axes, across, up)
    return figure


@cv.styled()
def _decision_figure(curve: calibration.DecisionCurve) -> Figure:
    figure, axes = cv.canvas(left=0.55 + 0.06 * max(int(-np.log10(curve.prevalence)), 0))
    top, right = curve.prevalence, curve.risks[-1]
    handles = [
        *axes.plot(curve.risks, curve.model, color=cv.CASE, zorder=3),
        *axes.plot(curve.risks, curve.everyone, color=cv.CONTROL, linestyle="--"),
        *axes.plot([0, right], [0, 0], color=cv.GREY, linewidth=0.9),
    ]
    axes.set(xlim=(0, right), ylim=(-0.25 * top, 1.05 * top))
    axes.set(xlabel="Risk at which one would act", ylabel="Net benefit")
    axes.yaxis.set_label_coords(
        (0.17 - axes.bbox.x0 / figure.dpi) * figure.dpi / axes.bbox.width, 0.5
    )
    axes.locator_params(nbins=5, steps=[1, 2, 5, 10])
    axes.ticklabel_format(style="plain")
    cv.legend(figure, handles, ["Model", "Act on everyone", "On no one"])
    return figure


@cv.styled()
def _drift_figure(drift: Drift) -> Figure:
    figure, axes = cv.canvas(plot_height=1.3, left=0.65, top=0.1)
    for row, distances in enumerate((drift.training, drift.distances)):
        cv.dots(axes, distances, row + 0.35 * cv.spread(distances), row)
    axes.axvline(drift.limit, color=cv.GREY, linewidth=0.7, linestyle="--")
    axes.set_xlim(0, 1.05 * max(drift.limit, drift.training.max(), drift.distances.max()))
    axes.locator_params("x", nbins=5, steps=[1, 2, 5, 10])
    axes.set_xlabel("Distance (training median = 1)")
    cv.name_rows(axes, ["Training", "New"])
    return figure
