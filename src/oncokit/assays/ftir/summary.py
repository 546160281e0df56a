"""What a training run's report says."""

from typing import TYPE_CHECKING

import pandas as pd

from oncokit.assays.ftir.committee import Voting
from oncokit.assays.ftir.findings import Findings
from oncokit.assays.ftir.preprocessing import Preprocessing
from oncokit.assays.ftir.procedure import TOP, VARIANCE_KEPT
from oncokit.io.spelling import listed

if TYPE_CHECKING:
    from oncokit.report.frame import Section, Table

HEADLINES = (
    "balanced_accuracy", "auc", "pca_lda_balanced_accuracy", "pooled_balanced_accuracy",
    "permutation_p",
)  # fmt: skip
_DRAWN = 16  # classes, in the figures that give each a panel
_GAP = 0.1  # between the pooled and the grouped figure, from which the reader is warned


def opening(found: Findings) -> str:
    study, bands = found.study, len(found.data.wavenumbers)
    groups = f" in {study.design.groups.max() + 1:,} groups" * bool(study.group)
    return (
        f"{len(study.cohort.samples):,} spectra of {len(study.classes)} classes{groups}, with "
        f"{bands:,} wavenumbers and so {bands * (bands - 1):,} metrics, under {study.describe()}. "
        "The figures come from spectra that neither fitted nor chose the metrics."
    )


def warnings(found: Findings) -> list[str]:
    study, metrics = found.study, found.evaluation.metrics
    said = [*found.evaluation.warnings]
    if study.group is None:
        said.append(
            "--group none is the paper's pooled protocol. Spectra of one specimen fall on both "
            "sides of each split, so these figures and their intervals say how well known "
            "specimens are classified, and overstate how well a new patient's would be."
        )
    else:
        said += study.warnings
    if lone := found.not_validated:
        said.append(
            f"Trained but not validated, being found in one {study.group or 'spectrum'} or fold "
            f"only: {listed(lone)}. The figures leave those spectra out."
        )
    balanced, chance = metrics["balanced_accuracy"], 1 / found.validated.sum()
    if "auc" not in metrics and (balanced.low or 0) <= chance:
        said.append(f"The balanced accuracy's interval does not exclude chance, {chance:.2f}.")
    pooled = found.comparisons.get("pooled_balanced_accuracy")
    if pooled and pooled.value > balanced.value + _GAP:
        said.append(
            f"Pooling spectra gives {pooled.value:.2f} against {balanced.value:.2f} with each "
            f"{study.group} held out whole. The difference comes from recognising the "
            f"{study.group}, and will not carry over to new ones."
        )
    return said


def _comparison(found: Findings) -> "Table":
    from oncokit.report.frame import Table

    tissues = found.tissues
    methods = {"": "Metric analysis", "pca_lda_": "PCA-LDA, same folds"}
    caption = "Sensitivity / specificity of each class, in percent."
    if found.pooled is not None:
        methods["pooled_"] = "Metric analysis, pooled spectra (optimistic)"
        caption += (
            f" The pooled column follows the paper's protocol, which lets one {found.study.group} "
            "fall on both sides of a split."
        )
    frame = pd.DataFrame({"Class": [*tissues["tissue"], "Balanced accuracy"]})
    if "groups" in tissues:
        frame["Groups"] = [*map(str, tissues["groups"]), ""]
    for prefix, title in methods.items():
        rates = 100 * tissues[[f"{prefix}sensitivity", f"{prefix}specificity"]]
        cells = [f"{a:.1f} / {b:.1f}" if a >= 0 else "not validated" for a, b in rates.to_numpy()]
        frame[title] = [*cells, f"{rates.iloc[found.validated, 0].mean():.1f}"]
    return Table(frame, caption)


def _methods(found: Findings, steps: Preprocessing, voting: Voting) -> str:
    seats = found.final["seats"].shape[1]
    committee = (
        f"Each class's committee of {seats} was chosen by forward selection among its leading "
        "metrics and each wavenumber's best, with votes weighted by ridge regression"
        if voting.vote == "fitted"
        else f"Each class's {seats} best metrics formed its committee, with equal votes"
    )
    return (
        f"{steps.describe(found.data.wavenumbers)} For every pair of wavenumbers, a Student's t "
        "density of the log ratio was fitted to each class. A metric's vote for a class was that "
        "class's density over the sum of all. Training spectra were halved, each half was scored "
        f"by the other's densities, and metrics were ranked by their mean AUC. {committee}. A "
        "spectrum took the class with the highest probability, and its confidence was that "
        "probability over the sum. PCA-LDA used the components that held "
        f"{VARIANCE_KEPT:.1%} of the training variance, and equal priors."
    )


def sections(found: Findings, steps: Preprocessing, voting: Voting) -> list["Section"]:
    from oncokit.assays.ftir import figures
    from oncokit.report.frame import Block, Plot, Section, Table
    from oncokit.report.validation import methods_sections, validation_sections

    study, evaluation, data = found.study, found.evaluation, found.data
    names, labels, metrics = study.classes[:_DRAWN], study.design.labels, found.tables["metrics"]
    some = f" The first {_DRAWN} classes are drawn." * (len(study.classes) > _DRAWN)
    cells = metrics["metric"] + metrics["auc"].map(" ({:.3f})".format)
    top = pd.DataFrame(cells.to_numpy().reshape(-1, TOP), columns=[str(i + 1) for i in range(TOP)])
    top.insert(0, "Class", study.classes)
    best = metrics["metric"][metrics["rank"] == 1].tolist()
    axis, leading = data.wavenumbers, found.leading
    blocks: list[Block] = [
        Table(
            top,
            "The five best metrics of each class, in cm⁻¹, with their AUC against all other "
            "classes. Each is written so that the class has the higher ratio; its inverse scores "
            "the same. The best of so many AUCs is optimistic. metrics.tsv also says how often "
            "the folds agreed.",
        ),
        Plot(
            "importance",
            figures.importance_figure(axis, leading, names),
            f"How often each wavenumber is in a class's five best metrics.{some}",
        ),
        Plot(
            "auc-by-pair",
            figures.auc_figure(axis, found.pairs, found.final["auc"], leading, names),
            f"The AUC of every pair of wavenumbers. Rings mark the best.{some}",
        ),
        Plot(
            "ratios",
            figures.ratio_figure(data.spectra, labels, leading[:, 0], best, names),
            f"Each class's best metric, in that class (colour) and all others (grey).{some}",
        ),
    ]
    means = Plot(
        "mean-spectra",
        figures.spectra_figure(axis, data.spectra, labels, names),
        f"Each class's mean preprocessed spectrum, and its difference from the mean of them.{some}",
    )
    performance, *checks = validation_sections(evaluation.study, evaluation)
    return [
        performance,
        Section(
            "Against PCA-LDA" + " and the pooled protocol" * (found.pooled is not None),
            [_comparison(found)],
        ),
        Section("Metrics", blocks),
        Section("Spectra", [means]),
        *checks,
        *methods_sections(evaluation.study, evaluation, _methods(found, steps, voting)),
    ]
