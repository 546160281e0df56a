"""The methods paragraph and the TRIPOD+AI items, written from what a run did."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from oncokit import __version__
from oncokit.io.spelling import counted, of_class
from oncokit.report.frame import Paragraph, Section, Table
from oncokit.stats.estimate import Estimate, metric_label, percent, score_text
from oncokit.validate import performance
from oncokit.validate.confounding import Check
from oncokit.validate.predictions import Predictions

_TOPICS = {
    "8a": "Outcome",
    "9a, 12b": "Predictors",
    "11": "Missing data",
    "12a, 12c": "Model building and validation",
    "12d, 23b": "Differences between clusters",
    "12e": "Measures",
    "12f, 12g": "How predictions were made",
    "13": "Class imbalance",
    "14": "Fairness",
    "15": "Model output",
    "16, 20c": "Training against evaluation data",
    "18f": "Code",
    "20a, 21": "Numbers analysed",
    "22": "Model specification",
    "23a": "Performance",
}


def write_up(
    opening: str,
    predictions: Predictions,
    metrics: Mapping[str, Estimate],
    checks: Sequence[Check],
    *,
    strata: Sequence[str],
    prevalence: float | None,
    seed: int,
    answers: Mapping[str, str],
) -> list[Section]:
    """`opening` says how the scores were made. `answers` are more items, by number."""
    software = f"oncokit {__version__} with seed {seed}"
    measures = _measures(predictions, metrics, checks, prevalence)
    text = f"{measures} {_intervals(predictions, metrics)} The analysis used {software}."
    known = _answers(predictions, metrics, strata) | dict(answers)
    known["18f"] = f"{software}; results.json holds the settings, versions and input checksums."
    rows = [(item, topic, known[item]) for item, topic in _TOPICS.items() if item in known]
    caption = (
        "What this run can answer. The rest is yours to report: the aims, sources, dates and "
        "eligibility (items 1 to 6), data preparation (7), blinding (8c, 9c), the reason for the "
        "sample size (10), ethics, funding and patient involvement (17 to 19), the participants' "
        "characteristics (20b), and the discussion (25 to 27)."
    )
    table = Table(pd.DataFrame(rows, columns=["Item", "Topic", "In this run"]), caption)
    return [
        Section("Methods", [Paragraph(opening.strip()), Paragraph(text)]),
        Section("TRIPOD+AI items", [table]),
    ]


def numbers(predictions: Predictions) -> str:
    """Such as `141 samples (53 CRC and 88 CTR)`."""
    sizes = np.bincount(predictions.labels, minlength=len(predictions.classes))
    text = counted(len(predictions.samples), "sample")
    if predictions.grouped:
        text += f" in {counted(len(np.unique(predictions.groups)), 'group')}"
    if not predictions.binary:
        present = sizes[sizes > 0]
        return f"{text} ({len(present)} classes of {present.min():,} to {present.max():,})"
    parts = [of_class(sizes[k], predictions.classes[k]) for k in (1, 0) if sizes[k]]
    return f"{text} ({_joined(parts)})"


def _joined(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def _measures(
    predictions: Predictions,
    metrics: Mapping[str, Estimate],
    checks: Sequence[Check],
    prevalence: float | None,
) -> str:
    sentences = [f"Performance was measured on {numbers(predictions)}."]
    if "brier" in metrics:
        use = ", and clinical use by a decision curve" * predictions.binary
        sentences.append(f"Calibration was judged by the Brier score and a binned plot{use}.")
    if prevalence and {"ppv", "npv"} & metrics.keys():
        sentences.append(
            f"Predictive values followed from Bayes' rule at a prevalence of {percent(prevalence)}."
        )
    if tested := [check.name for check in checks if check.p]:
        within = ", and by the AUC within levels" * predictions.binary
        sentences.append(
            f"Confounding by {_joined(tested)} was checked by a permutation test of the link with "
            f"the label{within}."
        )
    return " ".join(sentences)


def _intervals(predictions: Predictions, metrics: Mapping[str, Estimate]) -> str:
    sentences = []
    if predictions.repeats > 1:
        sentences.append(
            f"Metrics were computed in each of {predictions.repeats} repeats and averaged."
        )
    if predictions.grouped:
        sentences.append(
            "95% intervals came from a Bayesian bootstrap of whole groups, or for a proportion "
            "with one sample per group from the Clopper-Pearson method."
        )
    else:
        rest = ", and others came from a Bayesian bootstrap of samples" * ("kappa" in metrics)
        sentences.append(f"95% intervals of proportions were Clopper-Pearson{rest}.")
    if predictions.refitted and "auc" in metrics:
        sentences.append(
            "Resampling held-out scores misses the noise of refitting, so the AUC's standard error "
            f"and the ROC band were widened {performance.REFIT_WIDENING:g}-fold."
        )
    if predictions.thresholds is not None:
        sentences.append("Intervals of sensitivity included the noise of the learned threshold.")
    if predictions.refitted:
        which = "The other intervals" if "auc" in metrics else "They"
        sentences.append(f"{which} treated the fitted models as fixed, and may be too narrow.")
    if predictions.studies is not None and "auc" in metrics:
        sentences.append("The AUC compared cases with controls of the same study only.")
    return " ".join(sentences)


def _answers(
    predictions: Predictions, metrics: Mapping[str, Estimate], strata: Sequence[str]
) -> dict[str, str]:
    classes = predictions.classes
    outcome = f"One of {len(classes)} classes."
    output = "A probability for each class; the likeliest is called."
    if predictions.binary:
        outcome = f"{classes[1]} against {classes[0]}."
        why = f"learned in training for a specificity of {predictions.specificity}"
        output = (
            f"A probability of {classes[1]}, called positive above "
            f"{score_text(predictions.threshold)} "
            f"({why if predictions.specificity else 'fixed in advance'})."
        )
    clusters = "Not examined; --cv by:COL holds out each study or site."
    if predictions.studies is not None:
        count = len(np.unique(predictions.studies))
        clusters = f"Each of {count} was held out in turn, and is reported under Performance."
    shown = [n for n in ("auc", "sensitivity", "specificity", "brier") if n in metrics]
    shown = shown if predictions.binary else list(metrics)[:4]
    return {
        "8a": outcome,
        "12e": "; ".join(map(metric_label, metrics)) + ".",
        "14": (
            f"Results are given by {_joined(strata)}. The model was not adjusted for fairness."
            if strata
            else "No subgroup was examined; --strata names one."
        ),
        "15": output,
        "20a, 21": f"{numbers(predictions)}. The notes on the data count any that were left out.",
        "23a": "; ".join(f"{metric_label(name)} {metrics[name]}" for name in shown) + ".",
    } | ({"12d, 23b": clusters} if predictions.refitted else {})
