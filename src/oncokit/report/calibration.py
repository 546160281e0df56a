"""The section on calibration and clinical use."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from oncokit.report import canvas as cv
from oncokit.report import figures
from oncokit.report.frame import Block, Paragraph, Plot, Section, Table
from oncokit.stats.estimate import Estimate, percent
from oncokit.stats.roc import Band
from oncokit.validate import calibration
from oncokit.validate.predictions import Predictions

_PREVALENCES = (0.001, 0.01, 0.1)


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
