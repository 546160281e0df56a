"""What the report of `oncokit quantify` says."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from oncokit.assays.quantification.levels import Level
from oncokit.assays.quantification.sample import PER_EDIT
from oncokit.compute.site import Arrays
from oncokit.io.spelling import counted, listed

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from oncokit.report.frame import Section

_SHOWN = 6  # features with a colour of their own
_NAMED = 40  # samples
_NOUNS = {"strain": "strains", "species": "species", "ko": "functions", "activities": "references"}


def quality(samples: Sequence[str], found: Sequence[Arrays]) -> pd.DataFrame:
    """A pair counts as one read."""

    def each(name: str) -> np.ndarray:
        return np.array([sample[name] for sample in found])

    sizes = [sample["fragments"] for sample in found]
    columns = {
        "sample": samples,
        "aligned_reads": each("aligned"),
        "unaligned_reads": each("unaligned"),
        "multi_mapped_share": each("ambiguous") / each("aligned"),
        "weighed_by_edits_share": each("weighed") / each("aligned"),
        "mean_fragment": [n @ np.arange(len(n)) / n.sum() if n.any() else np.nan for n in sizes],
        "references": [np.count_nonzero(sample["reads"]) for sample in found],
        "classes": each("classes"),
        "em_steps": each("steps"),
        "converged": each("converged"),
    }
    return pd.DataFrame(columns).round(4)


def opening(quality: pd.DataFrame, tables: Mapping[str, Level]) -> str:
    reads = quality["aligned_reads"]
    shared = quality["multi_mapped_share"] @ reads / reads.sum()
    return (
        f"Assigned {counted(reads.sum(), 'aligned read')} from {counted(len(quality), 'sample')} "
        f"to {counted(len(tables['references'].names), 'reference')}; {shared:.0%} of the reads "
        f"align to more than one. Tables: {', '.join(f'{name}.tsv' for name in tables)}."
    )


def warnings(quality: pd.DataFrame) -> list[str]:
    found = []
    if len(late := quality["sample"][~quality["converged"]]):
        found.append(f"The EM stopped before it converged in {listed(late)}.")
    if not quality["multi_mapped_share"].any() and quality["references"].max() > 1:
        found.append(
            "No read aligns to two references. If the aligner reported one alignment per read, it "
            "chose among close strains at random: align with bowtie2 -a or -k."
        )
    return found


def sections(
    quality: pd.DataFrame, tables: Mapping[str, Level], divergence: float
) -> list["Section"]:
    from oncokit.report.frame import Paragraph, Plot, Section, Table

    shown = [name for name in ("species", "strain", "ko") if name in tables] or ["activities"]
    plots = [
        Plot(
            name,
            _composition(list(quality["sample"]), tables[name]),
            f"Relative activity of the most active {_NOUNS[name]}, of "
            f"{len(tables[name].names):,} in {name}.tsv.",
        )
        for name in shown
    ]
    headings = {
        "sample": "Sample", "aligned_reads": "Aligned", "unaligned_reads": "Unaligned",
        "multi_mapped_share": "Multi-mapped", "weighed_by_edits_share": "Weighed by edits",
        "mean_fragment": "Fragment (nt)", "references": "References", "em_steps": "EM steps",
    }  # fmt: skip
    listing = quality[list(headings)].copy()
    for name in listing.filter(like="share"):
        listing[name] = listing[name].map("{:.1%}".format)
    for name in ("aligned_reads", "unaligned_reads", "references"):
        listing[name] = listing[name].map("{:,}".format)
    methods = (
        "Reads that align to the same references were counted as one class, and assigned by "
        "expectation-maximisation, accelerated by SQUAREM, with each reference's effective length "
        "(its length less the mean fragment, plus one). "
        + (
            f"Where a read's best reference differed from its reads by under {divergence:.1%}, "
            f"each further edit made another alignment {1 / PER_EDIT:.0f} times less likely. "
        )
        * (divergence > 0)
        + "Activity is reads per base of effective length, scaled to sum to one."
        + " A strain's is its reads over the length of all its contigs; higher ranks are sums of "
        "strains."
        * ("strain" in tables)
        + " A function's is the sum of its genes'; a gene with several is split equally."
        * ("ko" in tables)
    )
    caption = "Reads of each sample; a pair counts once. quality.tsv has these figures."
    return [
        Section("Composition", plots),
        Section("Samples", [Table(listing.rename(columns=headings), caption)]),
        Section("Methods", [Paragraph(methods)]),
    ]


def _composition(samples: Sequence[str], level: Level) -> "Figure":
    from oncokit.report import canvas as cv
    from oncokit.report.labels import distinct, fit, width

    top = np.argsort(-level.values.mean(axis=0), stable=True)[:_SHOWN]
    names = [
        level.names[j].rpartition("|")[2] if "__" in level.names[j] else level.names[j] for j in top
    ]
    names = distinct(fit(name[3:] if name[1:3] == "__" else name, 1.9) for name in names)
    edges = np.pad(level.values[:, top].cumsum(axis=1), ((0, 0), (1, 1)), constant_values=(0, 1))
    colours = [*cv.COLOURS[: len(top)], "#cccccc"]
    names += ["Other"] * (len(level.names) > len(top))
    labels = [fit(sample, 1.6) for sample in samples] if len(samples) <= _NAMED else []
    rows = (np.arange(len(samples))[:, None] + np.array([-1, 1]) * (0.4 if labels else 0.5)).ravel()
    with cv.styled():
        figure, axes = cv.canvas(
            cv.FULL, 0.1 + cv.LINE * min(len(samples), _NAMED),
            left=0.2 + max(map(width, labels), default=0), top=cv.legend_shape(names, cv.FULL)[1],
        )  # fmt: skip
        bars = []
        for index in range(len(names)):
            # One outline per feature, pinched shut between samples, draws faster than bars.
            low, high = edges[:, index], edges[:, index + 1]
            across = np.stack([0 * low, low, low, 0 * low], axis=1).ravel()
            back = np.stack([0 * low, high, high, 0 * low], axis=1).ravel()
            bars.append(
                axes.fill_betweenx(rows.repeat(2), across, back, color=colours[index], lw=0)
            )
        if labels:
            cv.name_rows(axes, labels)
        axes.set(ylim=(len(samples) - 0.5, -0.5), yticks=[])
        axes.set(xlim=(0, 1), xlabel="Relative activity")
        cv.unit_ticks(axes.xaxis)
        cv.legend(figure, bars, names)
    return figure
