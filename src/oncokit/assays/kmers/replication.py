"""How markers hold up in new cohorts: one by one, and together as the paper's CRC index."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from oncokit.io.spelling import counted
from oncokit.stats.ranks import RankTest, mann_whitney

if TYPE_CHECKING:
    from oncokit.report.frame import Section

ALPHA = 0.05
MOST_DRAWN = 70


@dataclass(frozen=True, eq=False)
class Comparisons:
    """Samples that took no part in discovery, with those of other diseases.

    `samples` has sample, cohort, disease, index, and `kind` (0 for controls, 1 for cases, 2 for the
    rest) and `group`. values: (samples, markers), where the markers are the same for all.
    """

    samples: pd.DataFrame
    values: np.ndarray
    names: Sequence[str]
    signs: np.ndarray
    classes: Sequence[str]

    def _test(self, values: np.ndarray, cases: pd.Series, controls: pd.Series) -> RankTest:
        """A group's samples are averaged, so that each person counts once."""
        rows = (cases | controls).to_numpy()
        keys = [cases.to_numpy()[rows], self.samples["group"].to_numpy()[rows]]
        means = pd.DataFrame(values[rows]).groupby(keys).mean()
        return mann_whitney(means.to_numpy(), means.index.get_level_values(0))

    @cached_property
    def replication(self) -> pd.DataFrame:
        frames, kind = [], self.samples["kind"]
        for cohort in sorted(set(self.samples["cohort"])) if len(self.names) else ():
            cases, controls = ((self.samples["cohort"] == cohort) & (kind == k) for k in (1, 0))
            if cases.any() and controls.any():
                test = self._test(self.values, cases, controls)
                frame = pd.DataFrame({"marker": self.names, "cohort": cohort})
                frame["enriched"] = np.where(self.signs > 0, "case", "control")
                holds = (test.p < ALPHA) & ((test.auc - 0.5) * self.signs > 0)
                frames.append(frame.assign(auc=test.auc, p=test.p, replicates=holds))
        return pd.concat(frames, ignore_index=True) if frames else pd.DataFrame()

    @cached_property
    def index_tests(self) -> pd.DataFrame:
        """Each disease against its cohort's controls, or against all where it has none."""
        rows, samples = [], self.samples
        for (cohort, kind, disease), own in samples.groupby(["cohort", "kind", "disease"]):
            row = {"cohort": cohort, "disease": disease, "samples": len(own)}
            row["median_index"] = own["index"].median()
            controls = samples["kind"] == 0
            local = controls & (samples["cohort"] == cohort)
            if kind and controls.any():
                cases = pd.Series(samples.index.isin(own.index), samples.index)
                values = samples[["index"]].to_numpy()
                test = self._test(values, cases, local if local.any() else controls)
                against = "its cohort's controls" if local.any() else "all controls"
                row |= {"against": against, "auc": test.auc[0], "p": test.p[0]}
            rows.append(row)
        columns = ["cohort", "disease", "samples", "median_index", "against", "auc", "p"]
        return pd.DataFrame(rows, columns=columns)

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        index = self.samples[["sample", "cohort", "disease", "index"]]
        tables = {"replication": self.replication, "index": index, "index_tests": self.index_tests}
        return {name: frame for name, frame in tables.items() if len(frame)}

    def sections(self) -> list["Section"]:
        from oncokit.assays.kmers import figures
        from oncokit.report.frame import Paragraph, Plot, Section, Table

        sections = []
        if len(table := self.replication):
            passed = table.groupby("marker")["replicates"]
            text = (
                f"A marker replicates where it differs in the direction of its discovery, at p < "
                f"{ALPHA} (Mann-Whitney, uncorrected, as in the paper). Of "
                f"{counted(len(self.names), 'marker')}, {passed.any().sum():,} do so"
            )
            by_cohort = table.groupby("cohort")["replicates"].sum()
            if len(by_cohort) > 1:
                each = ", ".join(f"{count:,} in {name}" for name, count in by_cohort.items())
                text += f" in at least one cohort ({each}), and {passed.all().sum():,} in every one"
            drawn = table[table["marker"].isin(self.names[:MOST_DRAWN])]
            caption = "Markers by rank. Filled points replicate, and hollow ones do not."
            plot = Plot("replication", figures.replication(drawn, self.classes[1]), caption)
            sections.append(Section("Replication", [Paragraph(f"{text}."), plot]))
        several = self.samples["cohort"].nunique() > 1
        strips = [
            (f"{cohort}: {disease}" if several else disease, own["index"].to_numpy(), kind)
            for (cohort, kind, disease), own in self.samples.groupby(["cohort", "kind", "disease"])
        ]
        caption = "The index of each sample; bars are medians."
        if not len(self.names):
            caption += " Each sample's comes from markers that were found without it."
        tests = self.index_tests.set_axis(
            ["Cohort", "Disease", "Samples", "Median index", "Against", "AUC", "p"], axis=1
        )
        for name, form in (("Median index", "{:z.2f}"), ("AUC", "{:.2f}"), ("p", "{:.2g}")):
            tests[name] = tests[name].map(form.format, na_action="ignore")
        blocks = [
            Plot("index", figures.index_strips(strips[:MOST_DRAWN]), caption),
            Table(
                tests, "Two-sided Mann-Whitney tests of the index. It should rise in cases alone."
            ),
        ]
        return [*sections, Section("Marker index (the paper's CRC index)", blocks)]  # type: ignore[arg-type]
