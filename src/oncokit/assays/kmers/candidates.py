"""What `classify` chooses from: markers found in other samples, or found anew in each fold."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from oncokit.assays.kmers import provenance
from oncokit.assays.kmers.abundance import marker_index
from oncokit.assays.kmers.procedure import Holdout, fold_key, training_parts
from oncokit.assays.kmers.profiling import record_of
from oncokit.assays.kmers.provenance import Provenance
from oncokit.assays.kmers.samples import COLUMNS, count_cohort, load_sheet
from oncokit.assays.kmers.search import Criteria, Found, Search
from oncokit.assays.kmers.summary import discovery_methods
from oncokit.assays.kmers.tables import Profiles, load_profiles
from oncokit.assays.kmers.testing import Contrast
from oncokit.compute.resources import Resources
from oncokit.compute.runner import Runner
from oncokit.errors import DataError, OncokitError
from oncokit.io.annotations import value_keys
from oncokit.io.cohort import Cohort
from oncokit.io.samplesheet import with_checksums
from oncokit.io.spelling import counted, listed
from oncokit.report.result import Result
from oncokit.validate.splits import Fold
from oncokit.validate.study import Study


@dataclass(frozen=True, eq=False)
class Candidates(Profiles):
    """`discovery` holds the options for nested discovery, and `found` what each fold's gave.

    `excluded` samples took part in the discovery of a profile; `similar` ones have ids like theirs.
    """

    discovery: Mapping[str, Any] | None = None
    excluded: Sequence[str] = ()
    similar: Sequence[str] = ()
    found: Mapping[bytes, Found] = field(default_factory=dict)

    @property
    def criteria(self) -> Criteria:
        known = self.discovery or {}
        return Criteria(**{f.name: known[f.name] for f in fields(Criteria) if f.name in known})

    @property
    def settings(self) -> dict[str, Any]:
        if self.discovery is None:
            return {}
        return {"discovery": asdict(self.criteria) | {"adjust": self.discovery.get("adjust")}}

    @property
    def identity(self) -> object:
        tables = [(table.features, table.values) for table in self.cohort.tables]
        return tables, repr(self.cohort.samples), sorted(self.cohort.inputs.values())

    def restricted(self, cohort: Cohort) -> "Candidates":
        """To a part of the cohort."""
        nested = self.discovery is not None
        return replace(self, cohort=with_checksums(cohort, *COLUMNS) if nested else cohort)

    def searched(
        self, study: Study, top: int, home: Path, runner: Runner, resources: Resources
    ) -> "Candidates":
        """With the markers of every training part, where discovery is nested."""
        if self.discovery is None:
            return self
        criteria, earlier = self.criteria, self.discovery.get("folder")
        reuse = Path(earlier) / "counts" if earlier else None
        samples, tables, notes = count_cohort(
            self.cohort, criteria.k, home, runner, resources, reuse
        )
        strata = study.design.studies
        if adjust := self.discovery.get("adjust"):
            strata = pd.factorize(np.array(value_keys(self.cohort.annotations[adjust])))[0]
        folds = training_parts(study)
        contrasts = []
        for f in folds.values():
            blocks = None if strata is None else strata[f.train]
            contrasts.append(
                Contrast.of(tables, f.train, f.labels, f.groups, blocks, criteria.seed)
            )
        found = Search(samples, tables, criteria, runner, resources, home).run(contrasts, top)
        measured = {
            sample.name: {"checksums": table.checksums, "reads": sum(table.reads)}
            for sample, table in zip(samples, tables, strict=True)
        }
        return replace(
            self, cohort=self.cohort.with_notes(*notes), found=dict(zip(folds, found, strict=True)),
            records={**self.records, "": Provenance(criteria.k, {}, True, samples=measured)},
        )  # fmt: skip

    def listing(self, study: Study, columns: Sequence[np.ndarray]) -> list[dict[str, Any]]:
        """The final model's features, table by table, with the sequences of markers."""
        tables = []
        if self.found and (final := self.found[fold_key(study.design.everyone())]).sequences:
            names = provenance.marker_names(final.sequences, final.signs)
            tables.append({"features": names, "sequences": final.sequences, "k": self.criteria.k})
        for table, own in zip(self.cohort.tables, columns, strict=True):
            names = [table.features[column] for column in own]
            tables.append({"features": names})
            if record := self.records.get(table.name):
                tables[-1] |= {"sequences": [record.markers[n][0] for n in names], "k": record.k}
        return tables

    def _outer(self, study: Study) -> list[tuple[Fold, Found]]:
        design = study.design
        folds = map(design.fold, range(1 if isinstance(design, Holdout) else len(design)))
        return [(fold, self.found[fold_key(fold)]) for fold in folds] if self.found else []

    def indices(self, study: Study) -> tuple[list[str], np.ndarray, np.ndarray, np.ndarray | None]:
        """The markers of known direction, their signs and abundances, and each sample's index."""
        count = len(self.cohort.samples)
        names, signs, values = [], [], [np.zeros((count, 0))]
        if self.found:
            index = np.full(count, np.nan)
            for fold, found in self._outer(study)[: study.design.folds]:
                if found.sequences:
                    index[fold.test] = marker_index(found.abundances[fold.test], found.signs)
            return [], np.zeros(0), values[0], index
        for table in self.cohort.tables:
            if record := self.records.get(table.name):
                own = np.array([record.markers[name][1] for name in table.features])
                names += [table.features[column] for column in np.flatnonzero(own)]
                signs += own[own != 0].tolist()
                values.append(table.dense()[:, own != 0])
        levels = np.concatenate(values, axis=1)
        return (
            names,
            np.array(signs),
            levels,
            marker_index(levels, np.array(signs)) if names else None,
        )

    def tables(self, study: Study) -> dict[str, pd.DataFrame]:
        rows = [
            (*np.add(divmod(index, study.design.folds), 1), len(fold.train),
             *(int(found.facts[name]) for name in ("tested", "significant", "long")))
            for index, (fold, found) in enumerate(self._outer(study))
        ]  # fmt: skip
        columns = ["repeat", "fold", "training_samples", "tested", "significant", "markers"]
        return {"folds": pd.DataFrame(rows, columns=columns)} if rows else {}

    def describe(self, features: int) -> str:
        if self.found:
            return f"markers discovered anew in each fold ({features:,} in the final model)"
        only_markers = len(self.records) == len(self.cohort.tables)
        return counted(features, "marker" if only_markers else "feature")

    def methods(self, top: int) -> str:
        sentences = []
        if self.discovery is not None:
            sentences += [
                discovery_methods(self.criteria, self.discovery.get("adjust")),
                f"This was done within each training part, which kept its top {top} markers.",
            ]
        if any(record.markers for record in self.records.values()):
            sentences.append(
                "A marker's abundance was the capped mean count of its k-mers, per billion k-mers."
            )
        if self.memory:
            sentences.append(
                f"Up to {top} markers were taken in the order of their discovery, and samples and "
                "patients that took part in it were left out."
            )
        if any(len(table.features) > top for table in self.cohort.tables):
            sentences.append(
                f"From larger tables, the {top} features that differed most by the Mann-Whitney "
                "test were chosen within each training part."
            )
        return " ".join(sentences) or "The features were those of the tables."

    def warnings(self, study: Study) -> list[str]:
        found, outer = [], self._outer(study)
        if self.excluded:
            found.append(
                f"Left out {counted(len(self.excluded), 'sample')} whose reads or patients took "
                f"part in discovering the markers: {listed(self.excluded, 4)}."
            )
        if self.similar:
            found.append(
                f"{counted(len(self.similar), 'sample')} had an id like one in discovery, with "
                f"other reads: {listed(self.similar, 4)}. Check that they are other people."
            )
        if empty := sum(not markers.sequences for _, markers in outer):
            then = "" if self.cohort.tables else ", and gave every held-out sample 0.5"
            found.append(
                f"{empty:,} of {counted(len(outer), 'fold')} found no marker{then}. The cohort may "
                "be too small; folds.tsv has the figures."
            )
        if self.found and not self.found[fold_key(study.design.everyone())].sequences:
            then = "" if self.cohort.tables else ", so there is no model"
            found.append(f"All the samples together gave no marker{then}.")
        return found


def load(
    items: Sequence[Any], top: int, group: str | None, label: str, **reading: Any
) -> Candidates:
    """Leaves out the samples that found a profile's markers; if that is all, nests discovery."""
    runs = [item if isinstance(item, str | os.PathLike | Result) else "-" for item in items]
    records = [record_of(run) for run in runs]
    discoveries = [record.discovery for record in records if record and not record.samples]
    rest = [
        item for item, record in zip(items, records, strict=True) if not record or record.samples
    ]
    if len(discoveries) > 1:
        raise DataError("Give one discovery run. To pool several, profile their markers first.")
    if discoveries or not items:
        others = _independent(load_profiles(rest, **reading), top, group) if rest else None
        return _nested(discoveries[0] if discoveries else {}, others, reading)
    profiles = load_profiles(items, **reading)
    given = _independent(profiles, top, group)
    if given.cohort.annotations[label].notna().any() or not given.excluded:
        return given
    (name, record), *more = [(n, r) for n, r in profiles.records.items() if r.memory]
    reason = (
        "Every labelled sample took part in discovering these markers, and cannot validate them."
    )
    try:
        if more or not record.discovery:
            raise DataError("The markers come from several discoveries.")
        tables = tuple(table for table in profiles.cohort.tables if table.name != name)
        kept = {key: value for key, value in profiles.records.items() if key != name}
        others = _independent(Profiles(replace(profiles.cohort, tables=tables), kept), top, group)
        nested = _nested(record.discovery, others, reading)
    except OncokitError as error:
        raise DataError(
            f"{reason} Profile another cohort; or give the discovery's run folder, and its sample "
            "sheet as --metadata, to discover markers again within each fold."
        ) from error
    note = f"{reason} So markers were discovered again within each fold, and the profile not used."
    return replace(nested, cohort=nested.cohort.with_notes(note))


def _independent(profiles: Profiles, top: int, group: str | None) -> Candidates:
    cohort, tables = profiles.cohort, []
    for table in cohort.tables:
        measured = np.flatnonzero(~np.isnan(table.dense()).any(axis=0))
        if not len(measured):
            raise DataError(f"Every feature of table '{table.name}' has an empty cell. Fill them.")
        if gaps := len(table.features) - len(measured):
            note = f"Table '{table.name}': dropped {counted(gaps, 'feature')} with empty cells."
            cohort = cohort.with_notes(note)
        ranked = table.name in profiles.records and profiles.records[table.name].ranked
        tables.append(table.take(columns=measured[:top] if ranked else measured))
    cohort = replace(cohort, tables=tuple(tables))
    if unknown := [
        t.name for t in tables if not getattr(profiles.records.get(t.name), "memory", 0)
    ]:
        cohort = cohort.with_notes(
            f"Nothing records how the features of {listed(unknown)} were chosen. If these samples' "
            "labels helped to choose them, the figures are too good."
        )
    given = Candidates(cohort, profiles.records)
    if not (given.memory and given.checksums):
        return given
    usual = (r.discovery.get("group") for r in profiles.records.values())
    seen = provenance.seen_in(given.memory, cohort, group or next(usual), given.checksums)
    samples = np.array(cohort.samples, object)
    return replace(
        given, cohort=cohort.take(~seen.trained_on), excluded=list(samples[seen.trained_on]),
        similar=list(samples[seen.similar_id]),
    )  # fmt: skip


def _nested(
    discovery: Mapping[str, Any], others: Candidates | None, reading: Mapping[str, Any]
) -> Candidates:
    named = [*reading["named"], discovery.get("adjust")]
    sheet = load_sheet(reading["metadata"], reading["id"], reading["where"], named)
    if others is None:
        return Candidates(sheet, {}, discovery)
    both = sheet.take(np.isin(sheet.samples, others.cohort.samples))
    joined = others.cohort.take(np.isin(others.cohort.samples, sheet.samples))
    cohort = replace(joined, annotations=both.annotations, inputs={**sheet.inputs, **joined.inputs})
    return replace(others, cohort=cohort, discovery=discovery)
