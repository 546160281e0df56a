"""What a discovery run tells its user: what it found, or why it found nothing."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from oncokit.assays.kmers.extension import MOST_SEEDS, SHORTEST
from oncokit.assays.kmers.search import Criteria, Found
from oncokit.assays.kmers.testing import NOMINAL, STEPS, Contrast
from oncokit.io.spelling import counted, listed, of_class
from oncokit.stats.ranks import mann_whitney, tail

if TYPE_CHECKING:
    from oncokit.report.frame import Section

SHOWN = 30  # markers
_DROPPED = {
    "short": "too short",
    "weak": "mostly not significant",
    "adapter": "adapter",
    "low_complexity": "low complexity",
    "redundant": "within another",
}


def discovery_methods(criteria: Criteria, adjust: str | None) -> str:
    within = f" within each value of {adjust} (van Elteren's test)" if adjust else ""
    return (
        f"Canonical {criteria.k}-mers were counted in each sample. Counts were scaled to the lower "
        "quartile of the samples' depths, averaged over each group's samples, and rounded at "
        f"random to whole numbers. K-mers present in {100 * criteria.min_prevalence:g}% or more of "
        "them, whatever their class, were compared by the two-sided, tie-corrected Mann-Whitney "
        f"test{within}, at a Benjamini-Hochberg false discovery rate of {criteria.fdr:g}. "
        f"Significant k-mers were assembled into short markers of {SHORTEST} k-mers or more. Reads "
        "of the enriched class that held them were assembled into long markers, which ended where "
        f"k-mers no longer differed at p ≤ {NOMINAL:g}. Adapters and repetitive ends were cut off. "
        f"Markers were kept if they had {criteria.min_length:,} bases or more, a third of their "
        "k-mers were significant, and no longer marker held them. They were ranked by the "
        "same test of their abundance, the capped mean count of their k-mers per billion."
    )


@dataclass(frozen=True, eq=False)
class Account:
    """`listing` is depths.tsv."""

    found: Found
    contrast: Contrast
    criteria: Criteria
    classes: Sequence[str]
    labels: np.ndarray
    listing: pd.DataFrame
    adjust: str | None

    def fact(self, name: str) -> int:
        return int(self.found.facts[name])

    @property
    def threshold(self) -> float | None:
        """The largest p-value that passed."""
        p = float(tail(np.array(self.fact("threshold") / STEPS)))
        return p if self.fact("significant") else None

    def record(self) -> dict[str, Any]:
        kmers = {name: self.fact(name) for name in ("distinct", "tested", "significant")}
        signs = self.found.signs
        return {
            "classes": dict(zip(self.classes, np.bincount(self.labels).tolist(), strict=True)),
            "kmers": kmers | {"p_threshold": self.threshold},
            "short_markers": self.fact("short"),
            "markers": len(signs),
            "case_enriched": int((signs > 0).sum()),
            "control_enriched": int((signs < 0).sum()),
            "dropped": {name: self.fact(f"dropped_{name}") for name in _DROPPED},
        }

    def opening(self) -> str:
        (controls, cases), signs = np.bincount(self.labels).tolist(), self.found.signs
        text = (
            f"In {of_class(cases, self.classes[1])} and {of_class(controls, self.classes[0])} "
            "samples, "
            f"{self.fact('significant'):,} of {self.fact('tested'):,} tested "
            f"{self.criteria.k}-mers differ at a false discovery rate of {self.criteria.fdr:g}."
        )
        if not len(signs):
            return f"No marker was found. {text}"
        lengths = list(map(len, self.found.sequences))
        return (
            f"{text} They make {counted(len(signs), 'marker')} of {min(lengths):,} to "
            f"{max(lengths):,} bp: {(signs > 0).sum():,} enriched in {self.classes[1]} and "
            f"{(signs < 0).sum():,} in {self.classes[0]}. They are candidates until oncokit kmers "
            "classify has validated them."
        )

    def warnings(self) -> list[str]:
        found, depths = [], self.listing["total"].to_numpy(float)
        if not len(self.found.signs):
            found.append(self._why_nothing())
        if self.fact("limited"):
            found.append(
                "So many k-mers differ, as when whole genomes do, that only the "
                "strongest short markers, about "
                f"{MOST_SEEDS:,} bases for each class, were extended."
            )
        if len(shallow := self.listing["sample"][depths < np.median(depths) / 20]):
            found.append(
                f"{listed(shallow)}: under a twentieth of the median depth, so most k-mers will "
                "seem absent there. Consider leaving such samples out."
            )
        if (p := mann_whitney(depths[:, None], self.labels == 1).p[0]) < 0.01:
            ratio = np.median(depths[self.labels == 1]) / np.median(depths[self.labels == 0])
            found.append(
                f"Cases have {ratio:.2g} times the controls' depth (p = {p:.1g}). Counts are "
                "brought to one depth, but the classes may have been handled apart in other ways."
            )
        return found

    def _why_nothing(self) -> str:
        tested, fdr, contrast = self.fact("tested"), self.criteria.fdr, self.contrast
        if not tested:
            return (
                f"No k-mer occurs in {contrast.least(self.criteria.min_prevalence)} samples or "
                "more, so none was tested. The samples are too few or too shallow."
            )
        if self.fact("significant"):
            return (
                f"The significant k-mers make {counted(self.fact('short'), 'short marker')}, and "
                f"none of {self.criteria.min_length:,} bases (cleaning {self._dropped()}). "
                "Such k-mers are often chance or variants; --min-length keeps shorter markers."
            )
        sizes = f"{contrast.cases.sum():,} + {(~contrast.cases).sum():,}"
        best, usual = contrast.p_at(1, 0), contrast.p_at(0.8, 0.1)
        needed = [math.ceil(p * tested / fdr) for p in (best, usual)]
        if best > fdr:
            return (
                f"The cohort ({sizes}) is too small for anything to pass: even a k-mer in every "
                f"case and no control has p = {best:.1g}. Add samples."
            )
        reach = (
            f"With {tested:,} tests, k-mers found in 80% of cases and 10% of controls (p = "
            f"{usual:.1g}) pass only if there are {needed[1]:,} or more of them, and those in "
            f"every case and no control (p = {best:.1g}) if there are {needed[0]:,}."
        )
        if needed[1] > 1000 or len(contrast.cases) <= 40:
            return (
                f"The cohort ({sizes}) is too small for a typical marker to pass. {reach} Add "
                "samples; 40 + 40 is usually enough."
            )
        return f"No k-mer differs by more than chance allows. {reach} Weaker markers may remain."

    def _dropped(self) -> str:
        counts = {text: self.fact(f"dropped_{name}") for name, text in _DROPPED.items()}
        reasons = ", ".join(f"{count:,} as {text}" for text, count in counts.items() if count)
        return f"dropped {reasons or 'none'}"

    def sections(self, markers: pd.DataFrame) -> list["Section"]:
        from oncokit.assays.kmers import figures
        from oncokit.report.frame import Block, Paragraph, Plot, Section, Table

        stages = {
            "Reads": self.listing["reads"].sum(),
            "Distinct k-mers": self.fact("distinct"),
            "Prevalent enough to test": self.fact("tested"),
            "Significant": self.fact("significant"),
            "Short markers": self.fact("short"),
            "Long markers, cleaned": len(markers),
        }
        funnel = pd.DataFrame(
            {"Stage": list(stages), "Number": [f"{n:,}" for n in stages.values()]}
        )
        caption = f"The stages of discovery. Cleaning {self._dropped()}."
        steps: list[Block] = [Table(funnel, caption, half=True)]
        scores, passing = self.found.facts["curve"]
        p = tail(scores / STEPS)
        if (shown := (p <= NOMINAL) & (passing > 0) & (p > 0)).sum() > 1:
            figure = figures.excess(
                p[shown], passing[shown], self.fact("tested"), self.criteria.fdr
            )
            caption = (
                "K-mers at or below each p-value. Benjamini-Hochberg passes those from the "
                "largest p-value at which the curve is above the dashed line."
            )
            steps.append(Plot("p-values", figure, caption))
        top, blocks = markers.head(SHOWN), list[Block]()
        if len(top):
            control, case = self.classes
            figure = figures.heat_map(
                self.found.abundances[:, :SHOWN], self.found.signs[:SHOWN], list(top["marker"]),
                self.labels, self.classes,
            )  # fmt: skip
            table = pd.DataFrame(
                {
                    "Marker": top["marker"],
                    "Length (bp)": top["length"],
                    f"Mean in {case}": top["case_mean"],
                    f"Mean in {control}": top["control_mean"],
                    f"Present in {case}": top["case_prevalence"].map("{:.0%}".format),
                    f"Present in {control}": top["control_prevalence"].map("{:.0%}".format),
                    "p, for ranking only": top["p_after_selection"].map("{:.1e}".format),
                }
            )
            blocks = [
                Plot("markers", figure, f"The top {counted(len(top), 'marker')} in every sample."),
                Table(
                    table,
                    "The top markers, with abundances per billion k-mers. The same samples chose "
                    "them, so the p-values are no evidence. markers.tsv has all, with sequences.",
                ),
            ]
        method = Paragraph(discovery_methods(self.criteria, self.adjust))
        return [
            Section("Markers", blocks),
            Section("Discovery", steps),
            Section("Methods", [method]),
        ]
