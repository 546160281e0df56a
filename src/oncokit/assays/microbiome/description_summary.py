"""What a description's report says."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from oncokit.assays.microbiome.community import ALPHA, least_difference
from oncokit.assays.microbiome.contrast import Contrast
from oncokit.assays.microbiome.families import KEGG, grouping, short_name
from oncokit.io.cohort import Cohort
from oncokit.io.outcome import find_groups
from oncokit.io.spelling import counted, letters, listed, of_class
from oncokit.validate.depth import Amounts

if TYPE_CHECKING:
    from oncokit.assays.microbiome.description import Findings
    from oncokit.report.frame import Block, Section

INDICES = {
    "richness": "Richness",
    "shannon": "Shannon",
    "inverse_simpson": "Inverse Simpson",
    "pielou": "Pielou",
}
_UNITS = {"clr": "CLR value", "log": "log value", "none": "value"}
_BATCHES = ("study", "studyid", "studyname", "batch", "cohort", "dataset", "plate", "run", "centre")
_LISTED = 15
_BARS = 30
_LEAST_SCORE = 2  # LEfSe's own threshold


@dataclass(frozen=True, eq=False)
class Setup:
    """`brite` and `categories` say whether those files were given."""

    cohort: Cohort
    contrast: Contrast
    classes: Sequence[str]
    settings: Mapping[str, Any]
    brite: bool
    categories: bool

    @property
    def labels(self) -> np.ndarray:
        return self.contrast.labels[self.contrast.units]

    @property
    def sizes(self) -> dict[str, int]:
        return dict(zip(self.classes, np.bincount(self.labels).tolist(), strict=True))

    @property
    def within(self) -> str:
        adjust = self.settings["adjust"]
        return f" within each {' and '.join(adjust)}" if adjust else ""

    @property
    def test(self) -> str:
        return f"van Elteren's test{self.within}" if self.within else "the Mann-Whitney test"

    @property
    def least_difference(self) -> float:
        return least_difference(self.settings["transform"])

    @property
    def rule(self) -> str:
        twofold = " and a twofold difference" * bool(self.least_difference)
        return f"q < {ALPHA}{twofold}"

    @property
    def distance(self) -> str:
        return self.settings["distance"].title()

    @property
    def averages(self) -> bool:
        return len(self.contrast.labels) < len(self.contrast.units)


def opening(setup: Setup, found: Sequence["Findings"]) -> str:
    (control, controls), (case, cases) = setup.sizes.items()
    text = f"{of_class(cases, case)} and {of_class(controls, control)} samples"
    text += f" were compared{setup.within}."
    for each in found:
        chosen = each.differential[each.differential["significant"]]
        higher = int((chosen["mean_difference"] > 0).sum())
        text += (
            f" In {each.name}, {len(chosen):,} of {counted(len(each.differential), 'feature')} "
            f"differ at {setup.rule}"
            + (
                f": {higher:,} higher and {len(chosen) - higher:,} lower in {case}."
                if len(chosen)
                else "."
            )
        )
    return f"{text} This describes these samples, and does not say how well a model would predict."


def notes(setup: Setup) -> list[str]:
    contrast, group, found = setup.contrast, setup.settings["group"], []
    if setup.averages:
        found.append(
            f"Samples of one class that share a value of '{group}' are averaged "
            f"before any test ({len(contrast.units):,} samples give {len(contrast.labels):,} "
            "values); --group none turns this off."
        )
    elif group and group not in setup.settings["adjust"]:
        repeats = setup.cohort.annotations[group].dropna().duplicated().any()
        found += [f"To compare samples within each '{group}', add --adjust {group}."] * int(repeats)
    for name in setup.settings["adjust"]:
        if gaps := int(setup.cohort.annotations[name].isna().sum()):
            found.append(
                f"The {counted(gaps, 'sample')} with no '{name}' form a block of their own."
            )
    return found


def warnings(setup: Setup, found: Sequence["Findings"]) -> list[str]:
    said = list(_design_warnings(setup))
    composition = setup.settings["transform"] == "clr"
    for each in found if composition else ():
        chosen = each.differential[each.differential["significant"]]
        if doubtful := int((chosen["abundance_p_value"] >= ALPHA).sum()):
            said.append(
                f"{doubtful:,} of the {counted(len(chosen), 'differential feature')} of "
                f"{each.name} do not differ in relative abundance (abundance_p_value in "
                "differential.tsv). Their CLR values may only reflect the rest of the sample, or "
                "how zeros were replaced."
            )
    said += _depth_warnings(setup) if composition else ()
    placed = {name for each in found for name in each.differential}
    if setup.brite and KEGG[2] not in placed:
        said.append("No feature's name holds a KO that the --brite file lists.")
    if setup.categories and "category" not in placed:
        said.append("No feature is named in the first column of --annotations.")
    return said


def _depth_warnings(setup: Setup) -> Iterator[str]:
    amounts, contrast = Amounts.of(setup.cohort, None), setup.contrast
    yield from amounts.warnings(what="profile")
    for name, depth in amounts.depths.items():
        control, case = (np.median(depth[setup.labels == k]) for k in (0, 1))
        p = contrast.test(contrast.averaged(depth[None])).p[0]
        if p < ALPHA and max(case, control) > 1.1 * min(case, control):
            yield (
                f"Sequencing {name} differs between the classes (medians {case:,.0f} in "
                f"{setup.classes[1]} and {control:,.0f} in {setup.classes[0]}, p = {p:.2g}). "
                "Richness and rare features follow depth."
            )


def _design_warnings(setup: Setup) -> Iterator[str]:
    contrast, adjust = setup.contrast, setup.settings["adjust"]
    if idle := int((contrast.weights[contrast.units] == 0).sum()):
        yield (
            f"{idle:,} of {len(contrast.units):,} samples are in a level of {listed(adjust)} that "
            "holds one class only, and add nothing to the tests."
        )
    if setup.settings["group"] is None and (ignored := find_groups(setup.cohort, None)[1]):
        yield (
            f"--group none counts samples of one '{ignored}' as independent, so the p-values may "
            "be too small."
        )
    for name, column in setup.cohort.annotations.items():
        suspect = not adjust and letters(name) in _BATCHES and name != setup.settings["label"]
        if suspect and 1 < column.nunique() <= len(column) / 4:
            yield (
                f"The samples come from {column.nunique()} levels of '{name}', whose differences "
                f"can hide or mimic the classes'. Add --adjust {name}."
            )


def sections(setup: Setup, found: Sequence["Findings"]) -> list["Section"]:
    from oncokit.report.frame import Paragraph, Section

    made = []
    for each in found:
        of = f": {each.name}" * (len(found) > 1)
        made += [
            Section(f"Diversity and ordination{of}", list(_overall(setup, each))),
            Section(f"Differential features{of}", list(_by_feature(setup, each))),
        ]
    return [*made, Section("Methods", [Paragraph(_methods(setup, found))])]


def _overall(setup: Setup, found: "Findings") -> Iterator["Block"]:
    from oncokit.assays.microbiome import description_figures as figures
    from oncokit.report.frame import Plot, Table

    if len(found.tests):
        p = dict(zip(found.tests["index"], found.tests["p_value"], strict=True))
        panels = [
            (title, found.samples[name].to_numpy(), p[name]) for name, title in INDICES.items()
        ]
        yield Plot(
            f"{found.name} diversity",
            figures.diversity_figure(panels, setup.labels, setup.classes),
            f"Diversity within each sample, with medians and quartiles. p is from {setup.test}.",
        )
    f, r2, p = found.permanova.values()
    points = found.samples[["pcoa_1", "pcoa_2"]].to_numpy()
    yield Plot(
        f"{found.name} pcoa",
        figures.pcoa_figure(points, found.shown, setup.labels, setup.classes),
        f"Principal coordinates of {setup.distance} distances, with ellipses of two standard "
        f"deviations. PERMANOVA{setup.within}: {'' if f is None else f'pseudo-F = {f:.3g}, '}"
        f"R² = {r2:.3f}, p = {p:.2g}. It responds to differences in spread as well as position.",
    )
    if len(found.tests):
        control, case = setup.classes
        rows = [
            (INDICES[row.index], row.median_case, row.median_control, f"{row.p_value:.2g}")
            for row in found.tests.itertuples(index=False)
        ]
        frame = pd.DataFrame(rows, columns=["Index", case, control, "p"])
        yield Table(frame, "Median diversity.", half=True)


def _by_feature(setup: Setup, found: "Findings") -> Iterator["Block"]:
    from oncokit.assays.microbiome import description_figures as figures
    from oncokit.report.frame import Paragraph, Plot

    def named(rows: pd.DataFrame) -> pd.DataFrame:
        return rows.assign(feature=[short_name(f, setup.cohort.lineages) for f in rows["feature"]])

    frame, classes = found.differential, setup.classes
    chosen, unit = named(frame[frame["significant"]]), _UNITS[setup.settings["transform"]]
    headings, rows = grouping(frame)
    bubbles, rule = chosen, setup.rule
    if not len(chosen):
        nominal = frame["p_value"] < ALPHA
        yield Paragraph(
            f"No feature has {rule}. The least q is {frame['q_value'].min():.2g}; "
            f"{int(nominal.sum()):,} features have p < {ALPHA} before correction, where chance "
            f"alone would give about {ALPHA * len(frame):,.0f}."
        )
        bubbles = named(frame[nominal & (frame["mean_difference"].abs() >= setup.least_difference)])
        rule = f"an uncorrected p{rule[1:]}, which may well be chance"
    if len(bubbles):
        figure, shown = figures.bubble_figure(bubbles, headings, rows, classes, unit)
        by = " and ".join(filter(None, (rows, headings))).replace("kegg_level_", "KEGG level ")
        caption = f"Each bubble is a feature with {rule}." + f" Rows are by {by}." * bool(by)
        if shown < len(bubbles):
            caption += f" Those with the least p are shown: {shown:,} of {len(bubbles):,} features."
        yield Plot(f"{found.name} differential", figure, caption)
    yield _listing(chosen[:_LISTED] if len(chosen) else named(frame[:_LISTED]), classes, unit)
    if len(mapped := named(frame.loc[found.mapped.index])) > 1:
        strip = mapped.get("phylum" if headings == "phylum" else rows)
        values, names = found.mapped.to_numpy(), mapped["feature"].tolist()
        yield Plot(
            f"{found.name} heat map",
            figures.heat_map(values, names, strip, setup.contrast.labels, classes, unit),
            f"{_least_p(mapped)} Each is centred{setup.within}, and rows and columns are clustered "
            "by Ward's method on Euclidean distances. The features were chosen with the labels, so "
            "samples that cluster by class are no further evidence.",
        )
    if "lda_score" in frame and (
        count := (size := frame["lda_score"].abs()).gt(_LEAST_SCORE).sum()
    ):
        top = named(frame.loc[size.nlargest(min(count, _BARS)).index])
        yield Plot(
            f"{found.name} lefse",
            figures.lefse_figure(top, classes),
            f"LEfSe's effect sizes: {f'the largest {len(top)} of ' * bool(len(top) < count)}the "
            f"{counted(count, 'feature')} with p < {ALPHA} and a score above {_LEAST_SCORE}. LEfSe "
            "does not correct for multiple tests, so pale bars, which are not differential above, "
            "may well be chance.",
        )


def _least_p(rows: pd.DataFrame) -> str:
    if rows["significant"].all():
        return f"The {counted(len(rows), 'differential feature')} with the least p."
    return f"The {counted(len(rows), 'feature')} with the least p, whether differential or not."


def _listing(top: pd.DataFrame, classes: Sequence[str], unit: str) -> "Block":
    from oncokit.report.frame import Table
    from oncokit.report.labels import fit

    control, case = classes
    columns = {
        "mean_difference": ("Difference", "{:+.3g}" if unit == "value" else "{:+.2f}"),
        "auc": ("AUC", "{:.2f}"),
        "q_value": ("q", "{:.2g}"),
        "prevalence_case": (f"Found in {case}", "{:.0%}"),
        "prevalence_control": (f"Found in {control}", "{:.0%}"),
    }
    cells = {"Feature": [fit(name, 3.4) for name in top["feature"]]}
    for name in top.columns.intersection(list(columns)):
        cells[columns[name][0]] = top[name].map(columns[name][1].format).tolist()
    return Table(
        pd.DataFrame(cells),
        f"{_least_p(top)} Differences are in the mean {unit}, {case} less {control}. "
        "differential.tsv lists every feature.",
    )


def _methods(setup: Setup, found: Sequence["Findings"]) -> str:
    settings, composition = setup.settings, setup.settings["transform"] == "clr"
    deltas = ", ".join(
        f"{each.delta:.3g}" + f" for {each.name}" * (len(found) > 1) for each in found
    )
    sentences = {
        "clr": "Each table was closed to proportions. Richness, Shannon's index (in nats), the "
        "inverse Simpson index and Pielou's evenness were computed without rarefaction. Zeros were "
        f"replaced multiplicatively by a proportion of {deltas}, and values were centred log-ratio "
        "(CLR) transformed.",
        "log": f"Values were transformed to natural logarithms after adding {deltas}.",
        "none": "Values were not transformed.",
    }
    twofold = " (0.69 in the mean)" * (settings["transform"] != "none")
    parts = [
        sentences[settings["transform"]],
        f"Samples of one {settings['group']} and class were averaged." * setup.averages,
        f"{'Diversity and features' if composition else 'Features'} were compared by {setup.test}, "
        "two-sided, and the features' p-values were adjusted within each table by the "
        f"Benjamini-Hochberg procedure. Differential features had {setup.rule}{twofold}.",
        f"{setup.distance} distances were ordinated by principal coordinates and tested by "
        f"PERMANOVA with {settings['permutations']:,} permutations{setup.within}.",
        "LEfSe's scores were computed on parts per million, from 30 bootstrap draws, for features "
        "whose relative abundance differed at p < 0.05." * composition,
    ]
    return " ".join(filter(None, parts))
