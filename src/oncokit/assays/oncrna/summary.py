"""What the reports of `oncokit oncrna` say. Figures are imported only when a report is drawn."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from oncokit.assays.oncrna.procedure import SEEN_IN
from oncokit.assays.oncrna.rnas import SEQUENCE, Library
from oncokit.io.spelling import counted, listed, of_class
from oncokit.io.table import Table as Counts
from oncokit.kernels.trimming import DUST
from oncokit.sequence.trimming import SHORTEST
from oncokit.validate.depth import Amounts
from oncokit.validate.study import Evaluation, Study

if TYPE_CHECKING:
    from oncokit.report.frame import Section

Frames = Mapping[str, pd.DataFrame]
Kits = Mapping[str, set[str]]  # of each group of samples
_TOP = 15


def library_opening(tables: Frames, rnas: Library) -> str:
    sizes = tables["groups"].groupby("class")["samples"].sum()
    start, things = tables["steps"]["rnas"][0], "sequences" if rnas.kind == SEQUENCE else "loci"
    return (
        f"Of {start:,} {things} in {sizes['tumour']:,} tumour and {sizes['normal']:,} normal "
        f"samples, {len(rnas.names):,} pass every filter"
        + (f", and are in {next(iter(rnas.file()))}." if rnas.names else ".")
    )


def library_warnings(tables: Frames, kits: Kits) -> list[str]:
    found, steps, groups = [], tables["steps"], tables["groups"]
    if tables["library"].empty:
        step = steps["step"][steps["rnas"].eq(0).idxmax()]
        found.append(
            f'No RNA passes the step "{step}", so no library was written.'
            + " With few samples no p-value can be small: add tumours and normals."
            * step.startswith("Fisher")
        )
    tumours = groups[groups["class"] == "tumour"]
    if len(few := tumours["group"][tumours["samples"] < 5]):
        found.append(f"{listed(few)}: under five tumours, too few to find much.")
    if len(used := set().union(*kits.values())) > 1:
        found.append(_mixed_kits(used))
    return found


def _mixed_kits(kits: set[str]) -> str:
    return (
        f"The samples were made with different kits ({listed(sorted(kits))}), which favour "
        "different RNAs. Check that the kit does not go with the class."
    )


def library_sections(
    tables: Frames, kind: str, shares: Mapping[str, float], kits: Kits
) -> list["Section"]:
    from oncokit.assays.oncrna.figures import steps_figure
    from oncokit.report.frame import Paragraph, Plot, Section, Table

    steps, top = tables["steps"], tables["library"].head(_TOP)
    figure = steps_figure(list(steps["step"]), steps["rnas"].to_numpy())
    groups = tables["groups"].set_axis(["Group", "Class", "Samples", "Library RNAs"], axis=1)
    top = top.set_axis(["RNA", "Cancer", "Its tumours", "All normals", "p", "q"], axis=1)
    made = (
        f"Reads were trimmed ({', '.join(sorted(set().union(*kits.values())))}), and each distinct "
        "insert was a candidate."
        if kind == SEQUENCE
        else "Reads that overlap on one strand were merged into loci of at most 200 nt."
    )
    methods = (
        f"{made} Reads under {SHORTEST} nt or with a DUST score above {DUST:g} were left out. An "
        "RNA was present in a sample that held one read of it. Those present in at most "
        f"{shares['max_normal']:.0%} of the normals of every tissue and at least "
        f"{shares['min_tumour']:.0%} of a cancer's tumours were tested against all normals by a "
        "one-sided Fisher test, with the Benjamini-Hochberg correction within each cancer, over "
        "all RNAs whose total presence allowed them to pass."
    )
    best = [Table(top, f"The {len(top)} most significant, with the samples that hold them.")]
    return [
        Section("Filters", [Plot("steps", figure, "How many RNAs each step leaves.")]),
        Section("Samples", [Table(groups, "An RNA is put with the cancer that gave its least p.")]),
        Section("RNAs", best * bool(len(top))),
        Section("Methods", [Paragraph(methods)]),
    ]


def profile_opening(counts: Counts, quality: pd.DataFrame) -> str:
    detected = np.count_nonzero((counts.values > 0).sum(axis=0))
    return (
        f"Counted {counted(len(quality), 'sample')} at a median depth of "
        f"{quality['depth'].median():,.0f} against {counted(len(counts.features), 'RNA')}, of "
        f"which {detected:,} were detected. The counts are in counts.h5ad."
    )


def profile_warnings(quality: pd.DataFrame) -> list[str]:
    found = Amounts(tuple(quality["sample"]), {"depth": quality["depth"].to_numpy()}, {}).warnings()
    if not quality["library_reads"].any():
        found.append(
            "No read matches the library. Check that it is of this species, and whether the kit "
            "adds bases to each insert (--adapter nextflex or smarter)."
        )
    if len(kits := set(quality.get("adapter", ()))) > 1:
        found.append(_mixed_kits(kits))
    if "with_umi" in quality:
        usable = quality["trimmed"] - quality["too_short"]
        partial = (quality["with_umi"] > 0) | quality["adapter"].eq("qiaseq")
        if len(cut := quality["sample"][partial & quality["with_umi"].between(1, 0.5 * usable)]):
            found.append(
                f"Most reads of {listed(cut, 4)} end before their UMI does, so only the shorter "
                "inserts lose their duplicates. --umi 0 counts every read."
            )
    return found


def profile_sections(quality: pd.DataFrame, lengths: np.ndarray) -> list["Section"]:
    from oncokit.assays.oncrna.figures import detection_figure, lengths_figure
    from oncokit.report.frame import Plot, Section, Table

    shown = quality.drop(columns=["with_umi"], errors="ignore")
    if "duplicates" in shown and not shown["duplicates"].any():
        shown = shown.drop(columns="duplicates")
    for name in shown.select_dtypes("number"):
        shown[name] = shown[name].map("{:,}".format)
    shown.columns = [n.replace("_", " ").capitalize().replace("rnas", "RNAs") for n in shown]
    depth, detected = (quality[name].to_numpy() for name in ("depth", "detected_rnas"))
    plots = [
        Plot("lengths", lengths_figure(lengths), "Inserts left of the dashed line are too short."),
        Plot("detection", detection_figure(depth, detected), "Each point is a sample."),
    ]
    caption = (
        f"Depth is the number of inserts of {SHORTEST} nt or more, less the duplicates that UMIs "
        "show. Reads with no adapter are not counted. quality.tsv has these figures."
    )
    return [Section("Read quality", [*plots, Table(shown, caption)])]


def training_opening(study: Study, sizes: Mapping[str, Any]) -> str:
    (control, controls), (case, cases) = study.class_sizes.items()
    return (
        f"{of_class(cases, case)} and {of_class(controls, control)} "
        f"samples, with {sizes['detected']:,} of "
        f"{sizes['library']:,} RNAs detected. An ensemble of logistic regressions was validated by "
        f"{study.describe()}, with its threshold set in training for a specificity of "
        f"{study.protocol.specificity:g}."
    )


def fit_warnings(sizes: Mapping[str, Any], unconverged: int) -> list[str]:
    found = []
    if empty := sizes["per_fold"].count(0):
        found.append(
            f"In {counted(empty, 'fold')} no RNA was seen in more cases than controls, and every "
            "sample scored 0.5."
        )
    if unconverged:
        found.append(f"{unconverged:,} logistic fits did not converge. Lower --c.")
    return found


def training_sections(
    evaluation: Evaluation, tables: Frames, sizes: Mapping[str, Any], settings: Mapping[str, Any],
    p: float,
) -> list["Section"]:  # fmt: skip
    from oncokit.assays.oncrna.figures import content_figure
    from oncokit.report.frame import Paragraph, Plot, Section, Table
    from oncokit.report.validation import methods_sections, validation_sections

    study, per_fold = evaluation.study, sizes["per_fold"]
    figure = content_figure(
        tables["content"]["content_cpm"].to_numpy(), study.design.labels, study.classes
    )
    content = (
        f"The summed counts per million of the {sizes['frequent']:,} RNAs seen in over "
        f"{SEEN_IN:.0%} of all samples, with medians and quartiles. One-sided Mann-Whitney test of "
        f"more in {study.classes[1]}{f', on the means by {study.group}' if study.group else ''}: "
        f"p = {p:.2g}."
    )
    counts = {
        "In the table": f"{sizes['library']:,}",
        "Detected": f"{sizes['detected']:,}",
        f"In over {SEEN_IN:.0%} of samples": f"{sizes['frequent']:,}",
        "Used in a fold": f"{np.mean(per_fold):,.0f} ({min(per_fold):,} to {max(per_fold):,})",
        "In the final model": f"{sizes['model']:,}",
    }
    numbers = pd.DataFrame(counts.items(), columns=["RNAs", "Number"])
    headings = ["RNA", "Cases", "Controls", "Odds ratio", "Log odds per SD"]
    top = tables["rnas"].head(_TOP).set_axis(headings, axis=1)
    weightiest = (
        f"The {len(top)} weightiest RNAs of the final model, with the samples that hold them. They "
        "were chosen on these samples, so their odds ratios are overstated. rnas.tsv has all."
    )
    blocks: list[Plot | Table | Paragraph] = [
        Plot("content", figure, content),
        Table(numbers, "RNAs at each step.", half=True),
        *[Table(top, weightiest)] * bool(len(top)),
    ]
    method = (
        f"Counts were divided by {'sequencing depth' if settings['depth'] else 'their total'} and "
        "taken as log(1 + counts per million). Within each training fold, RNAs seen in over "
        f"{SEEN_IN:.0%} of samples with an odds ratio of detection above 1, or in every sample, "
        f"were kept and standardised, and {settings['members']:,} L2 logistic regressions "
        f"(C = {settings['c']:g}) were fitted to stratified bootstrap draws. "
        "The score is the mean of their log odds."
    )
    first, *rest = validation_sections(study, evaluation, crossed=True)
    own = Section("oncRNA content", blocks)
    return [first, own, *rest, *methods_sections(study, evaluation, method)]
