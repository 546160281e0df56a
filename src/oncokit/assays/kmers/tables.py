"""Profiles and other tables as one cohort, with what is known of the markers' origin."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from oncokit.assays.kmers import provenance
from oncokit.assays.kmers.abundance import log_abundance
from oncokit.assays.kmers.profiling import record_of
from oncokit.assays.kmers.provenance import Provenance
from oncokit.errors import DataError
from oncokit.io.cohort import Cohort, load_cohort
from oncokit.io.formats import table_name
from oncokit.io.spelling import listed
from oncokit.io.table import Table
from oncokit.report.result import Result
from oncokit.validate.provenance import fingerprint


@dataclass(frozen=True, eq=False)
class Profiles:
    """`records` are those of the cohort's tables that are profiles, by the table's name."""

    cohort: Cohort
    records: Mapping[str, Provenance]

    def _each(self, field: str) -> list[Any] | None:
        measured = [record.samples for record in self.records.values()]
        return [measured[0][sample][field] for sample in self.cohort.samples] if measured else None

    @property
    def checksums(self) -> list[list[int]] | None:
        """Of each sample's files, if any table is a profile."""
        return self._each("checksums")

    @property
    def reads(self) -> np.ndarray | None:
        return None if (reads := self._each("reads")) is None else np.array(reads, float)

    @property
    def memory(self) -> provenance.Memory | None:
        memories = [record.memory for record in self.records.values() if record.memory]
        return provenance.merged(memories) if memories else None


def model_inputs(values: np.ndarray, *, markers: bool) -> np.ndarray:
    return log_abundance(values) if markers else values


def value_prints(x: np.ndarray) -> np.ndarray:
    """Fingerprints of samples whose reads are unknown."""
    return fingerprint(np.arcsinh(x))


def _profile_of(item: Any, inputs: dict[str, str]) -> tuple[Table, Provenance] | None:
    if isinstance(item, Result):
        record, source = record_of(item), item.tables.get("profile")
    elif isinstance(item, str | os.PathLike):
        source = Path(item) / "profile.tsv" if Path(item).is_dir() else Path(item)
        record = record_of(item) or Provenance.beside(source)
    else:
        return None
    if not (record and record.samples):
        if isinstance(item, Result) or Path(item).is_dir():
            raise DataError(f"{item} holds markers, and no profile. Run oncokit kmers profile.")
        return None
    if isinstance(item, Result):
        values = source.iloc[:, 1:].to_numpy().T  # type: ignore[union-attr]
        return Table("markers", tuple(record.samples), tuple(record.markers), values), record
    try:
        read = load_cohort(source, known_features=list(record.markers))
    except (DataError, ValueError):
        if source.name == "profile.tsv":  # type: ignore[union-attr]
            raise
        return None  # another table, kept in the profile's folder
    inputs |= read.inputs
    table = read.tables[0]
    if record.markers.keys().isdisjoint(table.features):
        return None
    unknown = [name for name in table.samples if name not in record.samples]
    if unknown := unknown or [name for name in table.features if name not in record.markers]:
        raise DataError(
            f"{source} has {listed(unknown)}, which the {provenance.FILE} beside it does not know. "
            "Give each profile as it was written; several cohorts' are joined for you."
        )
    rank = {name: position for position, name in enumerate(record.markers)}
    return table.take(columns=np.argsort([rank[name] for name in table.features])), record


def _stacked(first: tuple[Table, Provenance], more: tuple[Table, Provenance]) -> tuple:
    (table, record), (other, theirs) = first, more
    if shared := sorted(set(table.samples).intersection(other.samples)):
        raise DataError(f"Two profiles of the same markers both have {listed(shared)}. Keep one.")
    values = np.concatenate([table.dense(), other.dense()])
    samples = {**record.samples, **{name: theirs.samples[name] for name in other.samples}}
    joined = Table(table.name, table.samples + other.samples, table.features, values)
    return joined, replace(record, samples=samples)


def load_profiles(items: Sequence[Any], **reading: Any) -> Profiles:
    """Profiles of the same markers are stacked; all else is joined by sample, as `load_cohort`."""
    inputs: dict[str, str] = {}
    stacks: dict[object, tuple[Table, Provenance]] = {}
    others = []
    for item in items:
        if found := _profile_of(item, inputs):
            table, record = found
            key = record.k, tuple((name, record.markers[name]) for name in table.features)
            stacks[key] = _stacked(stacks[key], found) if key in stacks else found
        else:
            others.append(item)
    tables: dict[str, Any] = {}
    records = {}
    for number, (table, record) in enumerate(stacks.values(), 1):
        name = "markers" if number == 1 else f"markers_{number}"
        tables[name], records[name] = table, record
    for item in others:
        stem = table_name(item) if isinstance(item, str | os.PathLike) else "table"
        tables[f"{stem}_{len(tables) + 1}" if stem in tables else stem] = item
    cohort = load_cohort(tables, **reading)
    for table in cohort.tables:
        if table.name not in records:
            for name in filter(provenance.discovered, table.features):
                raise provenance.lost(f"Table '{table.name}'", name)
        elif (np.nan_to_num(table.dense(), nan=-1) < 0).any():
            raise DataError("A profile has an empty or negative cell. Give it as it was written.")
    return Profiles(replace(cohort, inputs={**cohort.inputs, **inputs}), records)
