"""What the report of a prognosis model says."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import pandas as pd

from oncokit.assays.mirna.treatment.patients import FEWEST
from oncokit.io.spelling import counted, of_class
from oncokit.stats.estimate import Estimate
from oncokit.validate.study import Evaluation, Study

if TYPE_CHECKING:
    from oncokit.report.frame import Block, Section

_LISTED = 30


def gain(what: str, difference: Estimate) -> str:
    """A sentence on what one kind of input adds to the AUC."""
    if difference.low is not None and difference.low > 0:
        return f"{what} adds {difference:z.3f} to the AUC."
    return f"{what} adds nothing that validation can detect: {difference:z.3f} in AUC."


def opening(study: Study, patients: pd.DataFrame, metrics: Mapping[str, Estimate]) -> str:
    (control, controls), (case, cases) = study.class_sizes.items()
    cancers, regimens = (counted(patients[name].nunique(), name) for name in ("cancer", "regimen"))
    return (
        f"{of_class(cases, case)} and {of_class(controls, control)} "
        f"samples, of {cancers} and {regimens}, under "
        f"{study.describe()}. Cancer type alone gives an AUC of "
        f"{metrics['auc_cancer_alone'].value:.2f}. {gain('miRNA', metrics['auc_gain_mirna'])} "
        f"{gain('Treatment', metrics['auc_gain_treatment'])}"
    )


def sections(
    study: Study,
    evaluation: Evaluation,
    metrics: Mapping[str, Estimate],
    tables: Mapping[str, pd.DataFrame],
) -> list["Section"]:
    from oncokit.report.comparison import comparison_blocks
    from oncokit.report.frame import Paragraph, Section
    from oncokit.report.validation import methods_sections, validation_sections

    inputs = Paragraph(
        "Cancers differ in outlook, so a model that only recognises the cancer already scores "
        "well: “Cancer type alone” is each cancer's share of cases in training. The other models "
        "are the same SVM, refitted without one kind of input."
    )
    return [
        Section("What each input adds", [inputs, *comparison_blocks(tables["comparison"])]),
        Section("Within each cancer", _cancer_blocks(tables["cancers"], metrics)),
        *validation_sections(study, evaluation, screening=False),
        Section("Treatment map", _regimen_blocks(tables["regimens"], study.classes[1])),
        Section("Merged spellings", _merge_blocks(tables["merges"])),
        *methods_sections(study, evaluation, _METHODS),
    ]


def _cancer_blocks(cancers: pd.DataFrame, metrics: Mapping[str, Estimate]) -> list["Block"]:
    from oncokit.assays.mirna.treatment.figures import cancers_figure
    from oncokit.report.frame import Paragraph, Plot

    if "auc_within_cancer" not in metrics:
        return [Paragraph("No cancer has both outcomes, so the cancer type alone decides them.")]
    text = (
        "Among patients with the same cancer, the full model's AUC is "
        f"{metrics['auc_within_cancer']}. That is the figure which bears on a patient whose "
        "diagnosis is known."
    )
    caption = (
        "The full model's AUC within each cancer, with 95% intervals, and its cases out of all "
        "samples. A cancer with one outcome has no AUC. The dashed line is chance."
    )
    return [Paragraph(text), Plot("cancers", cancers_figure(cancers), caption)]


def _regimen_blocks(regimens: pd.DataFrame, case: str) -> list["Block"]:
    from oncokit.assays.mirna.treatment.figures import NUMBERED, map_figure
    from oncokit.report.frame import Plot, Table

    caption = (
        "Regimens, by classical scaling of the edit distances between their names. Nearness "
        "reflects spelling and shared drugs, not pharmacology. Areas follow the number of "
        f"patients, and the commonest {min(NUMBERED, len(regimens))} are numbered as in the table."
    )
    top = regimens.head(_LISTED)
    listing = {
        "No.": top.index + 1,
        "Regimen": top["regimen"],
        "Patients": top["patients"],
        "Cancers": top["cancers"],
        "Observed share": [f"{share:.0%}" for share in top["case_share"]],
    }
    which = "Regimens" if len(top) == len(regimens) else f"The {len(top)} commonest regimens"
    note = (
        f"{which}, with the share of {case} under each. The shares are not adjusted for who got "
        "which regimen. regimens.tsv lists all, with their coordinates."
    )
    figure = map_figure(regimens, case)
    return [Plot("treatment-map", figure, caption), Table(pd.DataFrame(listing), note)]


def _merge_blocks(merges: pd.DataFrame) -> list["Block"]:
    from oncokit.report.frame import Paragraph, Table

    if merges.empty:
        return [Paragraph("Nothing was merged beyond letter case, order and spacing.")]
    written = merges["written"] + " (" + merges["samples"].astype(str) + ")"
    pooled = written.groupby([merges["rule"], merges["read_as"]]).agg(" | ".join).reset_index()
    pooled.columns = ["Rule", "Read as", "Written as (samples)"]
    caption = "Every merge beyond letter case, order and spacing, as in merges.tsv."
    return [Table(pooled if (merges["rule"] != "same drug").any() else pooled.iloc[:, 1:], caption)]


_METHODS = (
    f"Regimens were put in a canonical form, and cancers and regimens with fewer than {FEWEST} "
    "patients were left out. Within each training fold, log2(reads per million + 1) values were "
    "filtered, imputed and standardised; the regimens' Levenshtein distances were embedded in "
    "three dimensions by classical scaling; and miRNA, clinical fields, cancer type and treatment "
    "were scaled to the same total variance. The rarer outcome was oversampled by SMOTE (5 "
    "neighbours), and an RBF support vector machine was fitted. Its C was tuned, and its "
    "probabilities calibrated by a sigmoid, on real held-out rows of 3 inner folds, each with "
    "its own SMOTE. The method follows “MicroRNA based Pan-Cancer Diagnosis and Treatment "
    "Recommendation”."
)
