"""What a signature's report says."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from oncokit.assays.microbiome import transforms
from oncokit.compute.site import Arrays
from oncokit.io.spelling import counted, of_class
from oncokit.learn import tuning
from oncokit.validate.study import Evaluation, Study

if TYPE_CHECKING:
    from oncokit.report.frame import Section

_PCA_FEATURES = 100
_LISTED = 25


def opening(study: Study, features: int, chosen: int) -> str:
    (control, controls), (case, cases) = study.class_sizes.items()
    found = (
        f"The signature has {counted(chosen, 'feature')}" if chosen else "The signature is empty"
    )
    return (
        f"{of_class(cases, case)} and {of_class(controls, control)} "
        f"samples with {features:,} features, under "
        f"{study.describe()}. {found}. The figures score the selection procedure on held-out "
        "samples, not that list of features: only a new cohort can validate the list."
    )


def warnings(
    evaluation: Evaluation,
    fits: Mapping[str, int],
    selection: pd.DataFrame,
    categories: Mapping[str, str],
) -> list[str]:
    sizes = np.array([len(fold["selected"]) for fold in evaluation.summaries])
    found = list(evaluation.warnings)
    if empty := int((sizes == 0).sum()):
        found.append(
            f"{empty:,} of {len(sizes):,} folds selected no feature. Their held-out samples score "
            "0.5, and count as negative."
        )
    if single := int((sizes == 1).sum()):
        found.append(f"{single:,} of {len(sizes):,} folds selected only one feature.")
    if not (selection["fold_share"] == 1).any():
        nearest = (
            f"the steadiest was selected in {selection['fold_share'].max():.0%} of them, and "
            "selection.tsv lists them all"
            if len(selection)
            else "none was selected in any"
        )
        found.append(
            f"The signature is empty, because no feature was selected in every fold: {nearest}. "
            "The saved model gives every sample 0.5. These data are too few or too weak to name "
            "features."
        )
    if fits["unconverged"]:
        found.append(
            f"{fits['unconverged']:,} of {fits['total']:,} fits did not converge. Lower --c."
        )
    if categories and len(selection) and selection["category"].isna().all():
        found.append("No selected feature is named in the first column of --annotations.")
    return found


def sections(
    study: Study,
    evaluation: Evaluation,
    frames: Mapping[str, pd.DataFrame],
    final: Arrays,
    settings: Mapping[str, Any],
) -> list["Section"]:
    from oncokit.assays.microbiome.figures import effects_figure, pca_figure
    from oncokit.report.frame import Block, Paragraph, Plot, Section, Table
    from oncokit.report.validation import methods_sections, validation_sections

    sizes = [len(fold["selected"]) for fold in evaluation.summaries]
    kept = np.median([fold["kept"] for fold in evaluation.summaries])
    effects, selection = frames["signature"], frames["selection"]
    blocks: list[Block] = [
        Paragraph(
            f"A fold typically kept {kept:,.0f} features after the variance filter, and selected "
            f"{np.median(sizes):,.0f} (from {min(sizes):,} to {max(sizes):,}). The signature is "
            f"what all {len(sizes):,} folds selected: {counted(len(effects), 'feature')}."
        )
    ]
    if len(effects):
        bounds = {"low_after_selection": "low", "high_after_selection": "high"}
        caption = (
            "Coefficients of the final model, fitted on all samples. Lines are 95% bootstrap "
            "intervals after selection: the same samples chose these features, so the intervals "
            "overstate the evidence. signature.tsv has every value."
        )
        blocks.append(Plot("effects", effects_figure(effects.rename(columns=bounds)), caption))
        top = np.argsort(-np.abs(final["coef"]), kind="stable")[:_PCA_FEATURES]
        caption = (
            "Principal components of the signature's top "
            f"{counted(len(top), 'feature')}. They were chosen to separate these samples, so the "
            "separation is no evidence."
        )
        figure = pca_figure(final["values"][:, top], study.design.labels, study.classes)
        blocks.append(Plot("pca", figure, caption))
    elif len(selection):
        names = {"feature": "Feature", "table": "Table", "fold_share": "Share of folds"}
        listing = selection[list(names)].head(_LISTED).rename(columns=names)
        blocks.append(Table(listing, "The features that folds selected most often."))
    return [
        *validation_sections(study, evaluation),
        Section("Signature", blocks),
        *methods_sections(study, evaluation, _methods(study, settings, float(final["c"]))),
    ]


def _methods(study: Study, settings: Mapping[str, Any], c: float) -> str:
    unit = f"whole groups ({study.group})" if study.group else "samples"
    tuned = settings["c"] == "auto"
    penalty = f"C = {c:.3g} in the final model" if tuned else f"C = {c:g}"
    choice = f"{tuning.DESCRIPTION} The search fitted all features that passed the filter. "
    return (
        f"{transforms.described(settings['transform'])} Features under the 25th percentile of "
        f"variance were dropped. L2-penalised logistic regression ({penalty}) was fitted to "
        f"{settings['bootstraps']:,} bootstrap resamples of {unit}, stratified by class. Features "
        "whose 95% percentile interval excluded zero were refitted, and that model scored the "
        f"held-out samples. {choice * tuned}The method follows “The salivary metatranscriptome as "
        "an accurate diagnostic indicator of oral cancer”."
    )
