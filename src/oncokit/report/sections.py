"""The sections on overall performance, unlabelled samples and permutation tests."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from oncokit.io.spelling import counted
from oncokit.report import figures, tables
from oncokit.report.frame import Block, Paragraph, Plot, Section, Table
from oncokit.stats.agreement import confusion
from oncokit.stats.estimate import Estimate, score_text
from oncokit.validate import performance
from oncokit.validate.predictions import Predictions
from oncokit.validate.subgroups import by_level

_LISTED_SAMPLES = 500
_HISTOGRAM_SAMPLES = 5


def performance_section(
    predictions: Predictions, metrics: Mapping[str, Estimate], seed: int
) -> Section:
    """Metrics, curves and the confusion table, as far as the cohort's classes allow."""
    counts = confusion(predictions.labels, predictions.predicted, len(predictions.classes))
    build = _two_classes if predictions.binary else _many_classes
    blocks = build(predictions, metrics, counts.mean(axis=0), seed)
    return Section("Performance", blocks)


def scores_section(
    samples: Sequence[str], probabilities: np.ndarray, case_name: str, threshold: float = 0.5
) -> Section:
    """Scores of unlabelled samples. probabilities: of the case, (samples,), or (samples, 2)."""
    scores = np.asarray(probabilities).reshape(len(samples), -1)[:, -1]
    called = scores > threshold
    if len(samples) == 1:
        side = "above" if called[0] else "not above"
        score, cut = score_text(scores[0]), score_text(threshold)
        opening = f"{samples[0]} scores {score}, {side} the threshold of {cut}."
    else:
        opening = (
            f"{called.sum():,} of {len(samples):,} samples score above the threshold of "
            f"{score_text(threshold)}."
        )
    blocks: list[Block] = [
        Paragraph(
            f"{opening} A score is the model's probability of {case_name}. It reflects the mix of "
            "cases and controls in training, and is not a person's risk."
        )
    ]
    if len(samples) >= _HISTOGRAM_SAMPLES:
        labels = np.zeros(len(samples), dtype=int)
        figure = figures.distribution_figure(scores, labels, ["Samples"], case_name, threshold)
        blocks.append(Plot("scores", figure, "Scores. The dashed line is the threshold."))
    shown = np.argsort(-scores, kind="stable")[:_LISTED_SAMPLES]
    decimals = max(len(score_text(threshold).partition(".")[2]), 3)
    frame = pd.DataFrame(
        {
            "Sample": [samples[index] for index in shown],
            f"Probability of {case_name}": [f"{score:.{decimals}f}" for score in scores[shown]],
            "Above threshold": np.where(called[shown], "yes", "no"),
        }
    )
    which = "Scores" if len(shown) == len(samples) else f"The top {len(shown)} scores"
    blocks.append(Table(frame, f"{which}, highest first."))
    return Section("Scores", blocks)


def calls_section(predictions: Predictions) -> Section:
    """The likeliest of many classes, for unlabelled samples."""
    frame = predictions.to_frame()[["sample", "predicted", "probability"]]
    frame.columns = ["Sample", "Likeliest class", "Probability"]
    which = (
        "Each sample" if len(frame) <= _LISTED_SAMPLES else f"The first {_LISTED_SAMPLES} samples"
    )
    return Section("Calls", [Table(frame.head(_LISTED_SAMPLES), f"{which}, by id.")])


def permutation_section(
    null: np.ndarray, observed: float, p: float, metric: str = "AUC"
) -> Section:
    """The observed metric against its values, (permutations,), under permuted labels."""
    text = (
        f"The whole procedure was rerun on {counted(len(null), 'permutation')} of the "
        f"labels. The mean {metric} was then {null.mean():.2f}, against {observed:.2f} with the "
        f"true labels: p = {p:.2g}. The smallest p that this many permutations can give is "
        f"{1 / (1 + len(null)):.2g}."
    )
    figure = figures.permutation_figure(null, observed, metric)
    caption = f"{metric} with permuted labels and with the true ones."
    return Section("Permutation test", [Paragraph(text), Plot("permutations", figure, caption)])


def _two_classes(
    predictions: Predictions, metrics: Mapping[str, Estimate], counts: np.ndarray, seed: int
) -> list[Block]:
    classes, threshold = predictions.classes, predictions.threshold
    blocks: list[Block] = []
    present = np.unique(predictions.labels)
    if len(present) == 1:
        lost = ("sensitivity", "specificity")[int(present[0])]
        text = f"All samples are {classes[int(present[0])]}, so there is no {lost} and no AUC."
        blocks.append(Paragraph(text))
    if predictions.specificity and "specificity" in metrics:
        blocks.append(Paragraph(_threshold_text(predictions, metrics)))
    band = performance.roc(predictions, seed=seed)
    if band is not None and "auc" in metrics:
        within = "" if predictions.studies is None else " within studies"
        caption = f"ROC curve{within}, with a pointwise 95% band. The dotted line is chance."
        if within:
            caption += " Larger studies weigh more here than in the mean AUC over studies."
        blocks.append(Plot("roc", figures.roc_figure(band, metrics["auc"]), caption))
    curves = performance.threshold_curves(predictions, seed=seed)
    method = "group-bootstrap" if predictions.grouped else "Clopper-Pearson"
    caption = (
        f"{' and '.join(curves).capitalize()} at each threshold, with pointwise 95% {method} "
        "limits. A threshold picked from this figure needs new samples to validate it."
    )
    blocks.append(Plot("thresholds", figures.threshold_figure(curves, threshold), caption))
    scores = predictions.scores.mean(axis=0)
    figure = figures.distribution_figure(scores, predictions.labels, classes, classes[1], threshold)
    caption = f"Scores by true class. The vertical line is the threshold, {score_text(threshold)}."
    blocks += [
        Plot("scores", figure, caption + tables.averaging(predictions, "Scores")),
        tables.metrics_table(metrics),
        tables.calls_table(predictions, counts),
    ]
    if predictions.studies is not None:
        studies = pd.Categorical(predictions.studies)
        rows = by_level(predictions, studies, seed, borrow_controls=False)
        caption = (
            "Each study, scored by a model trained on the others. A new study may fall outside "
            "these intervals."
        )
        blocks.append(tables.breakdown_table(predictions, rows, "Study", caption))
    return blocks


def _threshold_text(predictions: Predictions, metrics: Mapping[str, Estimate]) -> str:
    aim = f"for a specificity of {predictions.specificity:g}"
    final = score_text(predictions.threshold)
    if (own := predictions.thresholds) is None:
        achieved = metrics["specificity"]
        return f"The threshold, {final}, was fixed in training {aim}. Here it gives {achieved}."
    text = (
        f"Each fold learned its threshold {aim} from its training samples alone (from "
        f"{score_text(own.min())} to {score_text(own.max())}). On held-out samples the specificity "
        f"was {metrics['specificity']}, and the sensitivity {metrics['sensitivity']}; that "
        "interval includes the threshold's noise. The saved model's threshold, which the figures "
        f"mark, is {final}."
    )
    if read := metrics.get("sensitivity_read_off_roc"):
        text += (
            f" Papers often read sensitivity off the test ROC curve instead, which gives {read}. "
            "That threshold is chosen on the test samples, and its Clopper-Pearson interval is too "
            "narrow."
        )
    return text


def _many_classes(
    predictions: Predictions, metrics: Mapping[str, Estimate], counts: np.ndarray, seed: int
) -> list[Block]:
    caption = "Samples by true and predicted class; darker cells hold more of their row."
    figure = figures.confusion_figure(counts, predictions.classes)
    blocks: list[Block] = [
        tables.metrics_table(metrics),
        Plot("confusion", figure, caption + tables.averaging(predictions, "Counts")),
        tables.classes_table(performance.per_class(predictions, seed=seed)),
    ]
    if predictions.studies is not None:
        studies = pd.Categorical(predictions.studies)
        blocks.append(tables.accuracy_table(predictions, studies, "Study", seed))
    return blocks
