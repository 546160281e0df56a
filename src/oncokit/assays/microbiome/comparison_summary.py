"""What a comparison's report says."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from oncokit.assays.microbiome import members, transforms
from oncokit.assays.microbiome.importance import TOP
from oncokit.assays.microbiome.members import LABELS
from oncokit.compute.site import Arrays
from oncokit.io.spelling import of_class
from oncokit.learn import tuning
from oncokit.learn.forest import TREES
from oncokit.stats.estimate import Estimate
from oncokit.validate.study import Evaluation, Study
from oncokit.validate.transfer import FOLDS

if TYPE_CHECKING:
    from oncokit.report.frame import Block, Section

_NAMES = {
    "ensemble": "the ensemble of random forest, ridge and lasso",
    "combined": "the combination of ensemble and covariates",
    "differential": "the model of differential features",
    "signature": "the bootstrap signature",
    "clinical": "the clinical-only model",
    "svm": "the RBF SVM",
    "forest": "the random forest",
    "ridge": "the ridge model",
    "lasso": "the lasso",
}


def _rivals(table: pd.DataFrame) -> tuple[str, pd.DataFrame]:
    """The headline model, and the rows that are compared with it."""
    headline = table["reference"].iloc[0]
    return headline, table[table["reference"] == headline]


def opening(study: Study, features: int, table: pd.DataFrame) -> str:
    (control, controls), (case, cases) = study.class_sizes.items()
    headline, rows = _rivals(table)
    better = [_NAMES[name] for name in rows.loc[rows["difference_low"] > 0, "model"]]
    verdict = (
        f"It was clearly beaten by {' and by '.join(better)}."
        if better
        else "No other model did clearly better."
    )
    return (
        f"{of_class(cases, case)} and {of_class(controls, control)} "
        f"samples with {features:,} features; "
        f"{len(rows)} models under {study.describe()}. The figures and the saved model are those "
        f"of {_NAMES[headline]}, which was fixed in advance. {verdict}"
    )


def warnings(table: pd.DataFrame, unconverged: int) -> list[str]:
    found = [f"{unconverged:,} fits did not reach their tolerance."] * bool(unconverged)
    if (gain := _gain(table)) and gain.low is not None and gain.low <= 0:
        found.append(
            "The tables do not clearly add to the covariates: combining them changes the AUC by "
            f"{gain}."
        )
    return found


def _gain(table: pd.DataFrame) -> Estimate | None:
    rows = table.loc[table["reference"] == "clinical", "difference":"difference_high"]
    return Estimate(*rows.iloc[0]) if len(rows) else None


def sections(
    study: Study,
    evaluation: Evaluation,
    frames: Mapping[str, pd.DataFrame],
    settings: Mapping[str, Any],
) -> list["Section"]:
    from oncokit.report.frame import Section
    from oncokit.report.validation import methods_sections, validation_sections

    explained = members.explained(settings["model"])
    return [
        Section("Models", _models(frames["comparison"], evaluation.summaries)),
        *validation_sections(study, evaluation),
        Section("Transfer between studies", _studies(frames) if study.studies else []),
        Section("Feature importance", _importance(study, frames["importance"], explained)),
        *methods_sections(study, evaluation, _methods(settings)),
    ]


def _models(table: pd.DataFrame, summaries: Sequence[Arrays]) -> list["Block"]:
    from oncokit.report.comparison import comparison_blocks
    from oncokit.report.frame import Paragraph

    rows = _rivals(table)[1]
    named = rows.assign(**{column: rows[column].map(LABELS) for column in ("model", "reference")})
    lasso, differential = ([s[f"{n}_size"] for s in summaries] for n in ("lasso", "differential"))
    text = (
        f"In the median fold, the lasso kept {np.median(lasso):,.0f} features and "
        f"{np.median(differential):,.0f} were differential."
    )
    if gain := _gain(table):
        text += f" The combined model's difference from the clinical-only one is {gain:z.3f}."
    return [*comparison_blocks(named), Paragraph(text)]


def _studies(frames: Mapping[str, pd.DataFrame]) -> list["Block"]:
    from oncokit.assays.microbiome.comparison_figures import transfer_figure
    from oncokit.report.frame import Plot

    headline, matrix = _rivals(frames["comparison"])[0], frames["transfer"]
    studies = list(matrix.iloc[:, 0])
    areas = frames["studies"].pivot(index="model", columns="study", values="auc")
    areas = areas.loc[[name for name in LABELS if name in areas.index], studies]
    figure = transfer_figure(matrix.iloc[:, 1:].to_numpy(), studies, areas.rename(index=LABELS))
    caption = (
        f"AUC in each study. Above: {_NAMES[headline]} trained on one study alone; the diagonal is "
        f"{FOLDS}-fold cross-validation within it. Below: each model trained on all the other "
        "studies. A dash marks a study that is too small, or has one class."
    )
    return [Plot("transfer", figure, caption)]


def _importance(study: Study, table: pd.DataFrame, explained: str) -> list["Block"]:
    from oncokit.assays.microbiome.comparison_figures import importance_figure
    from oncokit.report.frame import Paragraph, Plot

    top = table[table["importance"] > 0].head(TOP)
    if top.empty:
        return [Paragraph("No feature helped to part held-out cases from controls.")]
    stability = (
        "The grid shows each held-out study: a filled dot where the feature helped, and an open "
        "one where it misled."
        if study.studies
        else f"The right panel is the share of folds in which it was among the {TOP} most used."
    )
    caption = (
        f"The features that matter most to {_NAMES[explained]}. Importance is how much the gap "
        "between the mean scores of held-out cases and controls narrows when the feature is made "
        f"uninformative. {stability} Correlated features share their importance, and the largest "
        "of many values is overstated. importance.tsv has every feature."
    )
    return [Plot("importance", importance_figure(top, study.classes), caption)]


def _methods(settings: Mapping[str, Any]) -> str:
    transform = settings["transform"]
    twofold = " and a twofold difference (0.69 in the mean)" * (transform != "none")
    floor = " plus the 10th percentile of all standard deviations" * (transform != "none")
    values = "relative abundances" if transform == "clr" else "untransformed values"
    text = (
        f"{transforms.described(transform)} For ridge and lasso logistic regression and a "
        "support vector machine with a radial kernel (RBF SVM), each feature was centred and "
        f"divided by its standard deviation{floor}. {tuning.DESCRIPTION} The kernel's width was "
        f"chosen likewise. A random forest of {TREES} trees was grown on {values}. The ensemble "
        "averaged the probabilities of the forest (weight 2/3), ridge and lasso (1/6 each). Two "
        "more logistic models (C = 1) followed “The salivary metatranscriptome as an accurate "
        "diagnostic indicator of oral cancer”: one on the features whose coefficients' 95% "
        f"intervals over {settings['bootstraps']:,} bootstrap resamples excluded zero, and one on "
        f"those with Mann-Whitney p < 0.05{twofold}; both selected within each training fold. "
    )
    if settings["covariates"]:
        text += (
            f"The clinical-only model was a logistic regression (C = 1) on "
            f"{', '.join(settings['covariates'])}, with gaps set to the training mean. The "
            "combined model added the ensemble's log odds, as held out in the inner folds. "
        )
        if not str(settings["cv"]).lower().startswith("by:"):
            text += "Clinical-only scores were pooled over folds as percentiles of the cohort. "
    return text + (
        f"All models had the same folds, and {_NAMES[settings['model']]} was the primary one. "
        "Intervals of differences come from a paired bootstrap, widened for refitting."
    )
