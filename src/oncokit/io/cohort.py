"""Tables and metadata, joined by sample id."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from oncokit.errors import DataError, OncokitError, UsageError
from oncokit.io import layout
from oncokit.io.annotations import as_values
from oncokit.io.dataset import Dataset
from oncokit.io.extract import Extract, extract, from_dataset
from oncokit.io.files import PathLike, read_bytes
from oncokit.io.layout import Hints, Ids
from oncokit.io.lineages import RANKS, count_once
from oncokit.io.mapping import read_mapping
from oncokit.io.metadata import join_sheets, selected
from oncokit.io.sheet import FrameSheet, Sheet
from oncokit.io.sources import MetadataInputs, Opener, TableInput, TableInputs, several
from oncokit.io.spelling import counted, listed
from oncokit.io.table import Positions, Table, positions

__all__ = ["Cohort", "MetadataInputs", "TableInput", "TableInputs", "load_cohort"]


@dataclass(frozen=True, eq=False)
class Cohort:
    """Samples sorted by id, with every table and the annotations in that row order.

    notes: what was left out or decided, in sentences for the user.
    inputs: the SHA-256 of each file read.
    left_out: the annotations of samples that are in some tables and not in all.
    lineages: the taxonomy of features that are named otherwise, such as OTUs.
    """

    samples: tuple[str, ...]
    tables: tuple[Table, ...]
    annotations: pd.DataFrame
    notes: tuple[str, ...] = ()
    inputs: Mapping[str, str] = field(default_factory=dict)
    left_out: pd.DataFrame = field(default_factory=pd.DataFrame)
    lineages: Mapping[str, str] = field(default_factory=dict)

    def take(self, indices: Positions) -> "Cohort":
        """These samples, by position or by mask, in the order given."""
        rows = positions(indices, len(self.samples))
        if np.array_equal(rows, np.arange(len(self.samples))):
            return self
        return replace(
            self,
            samples=tuple(self.samples[i] for i in rows.tolist()),
            tables=tuple(table.take(rows) for table in self.tables),
            annotations=self.annotations.iloc[rows],
        )

    def with_notes(self, *notes: str) -> "Cohort":
        return replace(self, notes=(*self.notes, *notes))


def load_cohort(
    tables: TableInputs,
    *,
    metadata: MetadataInputs = None,
    id: str | None = None,
    features: str | Sequence[str] = (),
    where: Mapping[str, object] | None = None,
    samples_in: str | None = None,
    named: Collection[str] = (),
    known_features: Collection[str] = (),
    rename: PathLike | Mapping[str, str] | None = None,
    rank: str | None = None,
    on_device: bool = False,
) -> Cohort:
    """Read tables either way round, and join them to each other and to the metadata by id.

    features: regular expressions, searched for in each name, that pick the features.
    where: keep the samples that have one of the given values in each given column.
    named: the annotations that options name; they must exist, and are never features.
    known_features: a model's features, which tell the orientation and what is an annotation.
    rename: a feature map, from the names in the tables to the names wanted.
    rank: the taxonomic rank to keep; by default species, or the deepest above it.
    on_device: leave the numbers of cuDF frames on the GPU.
    """
    if samples_in not in (None, "rows", "columns"):
        raise UsageError(f"--samples-in is 'rows' or 'columns', not '{samples_in}'.")
    if rank is not None and rank not in RANKS:
        raise UsageError(f"--rank is one of {listed(RANKS, 9)}, not '{rank}'.")
    opener = Opener()
    new_names = {} if rename is None else read_mapping(rename)
    if rename is not None and not isinstance(rename, Mapping | pd.Series):
        opener.inputs[str(rename)] = read_bytes(rename)[1]
    known = set(known_features)
    known.update([old for old, new in new_names.items() if new in known])
    wanted = [*as_values(named), *(where or {})]
    hints = Hints(id, _patterns(features), samples_in, frozenset(wanted), frozenset(known))

    sheets = [opener.metadata(item) for item in several(metadata)]
    sources = opener.tables(tables)
    cells = [source for source in sources.values() if not isinstance(source, Dataset)]
    layout.check_id_exists(id, [*sheets, *cells])
    extracts = _extract_all(sources, hints, sheets)
    lineages = {k: v for item in extracts for k, v in item.lineages.items()} | opener.lineages
    read, notes = _tidy(extracts, rank, new_names, lineages)
    read = [table if on_device else table.on_host() for table in read]
    if opener.lineages and not any(
        f in opener.lineages for e in extracts for f in e.table.features
    ):
        raise DataError(
            f"The taxonomy names {listed(opener.lineages, 2)}, and no table has any of those. "
            "Check that the files belong together."
        )

    everyone = sorted({sample for table in read for sample in table.samples})
    own = [(f"table '{item.table.name}'", item.annotations) for item in extracts]
    frames, said = join_sheets(sheets, own, everyone, hints)
    notes = [*opener.notes, *notes, *said]
    described = everyone
    if sheets and (unknown := set(everyone).difference(*(f.index.tolist() for _, f in frames))):
        described = [sample for sample in everyone if sample not in unknown]
        notes.append(
            f"Left out {counted(len(unknown), 'sample')} with no metadata: "
            f"{listed(sorted(unknown))}."
        )
    annotations, said = selected([*frames, *own], described, hints, where)
    cohort = _intersect(read, annotations, [*notes, *said], opener.inputs)
    return replace(cohort, lineages=lineages)


def _patterns(features: str | Sequence[str]) -> tuple[re.Pattern[str], ...]:
    try:
        return tuple(re.compile(pattern) for pattern in as_values(features))
    except re.error as error:
        raise UsageError(
            f"--features {error.pattern!r} is not a regular expression: {error.msg}. "
            "For names that start with Otu, write '^Otu'."
        ) from error


def _extract_all(
    sources: Mapping[str, Sheet | Dataset], hints: Hints, metadata: Sequence[Sheet]
) -> list[Extract]:
    ids = [each for sheet in metadata for each in layout.metadata_ids(sheet, hints.id)]
    columns = {name for sheet in metadata for name in sheet.header}
    known_ids = {cell for each in ids for cell in each.cells}
    done: dict[str, Extract] = {}
    undecided: dict[str, Sheet] = {}
    for name, source in sorted(sources.items(), key=lambda item: isinstance(item[1], Dataset)):
        if isinstance(source, Dataset):
            seen = {sample for item in done.values() for sample in item.table.samples}
            done[name] = from_dataset(source, name, hints, known_ids or seen)
            continue
        sheet = _with_an_id(source, name, hints)
        try:
            found = layout.find_layout(sheet, hints, ids)
        except layout.NoOverlapError as error:  # the metadata may be of patients
            try:
                if not (found := layout.find_layout(sheet, hints, [])):
                    raise error
                done[name] = extract(sheet, name, found, hints, columns, known_ids)
            except OncokitError:
                raise error from None
            continue
        if found:
            done[name] = extract(sheet, name, found, hints, columns, known_ids)
        else:
            undecided[name] = sheet
    for name, sheet in undecided.items():  # the other tables' samples may settle it
        others = [Ids(None, "", item.table.samples) for item in done.values()]
        found = layout.find_layout(sheet, hints, others) if others else None
        if found is None:
            raise layout.unknown_layout(sheet)
        done[name] = extract(sheet, name, found, hints, columns, known_ids)
    if hints.patterns and not any(item.matched for item in done.values()):
        names = [feature for item in done.values() for feature in item.table.features]
        raise UsageError(
            f"--features {listed(p.pattern for p in hints.patterns)} matches no name. "
            f"The tables have {listed(names, 5)}."
        )
    return [done[name] for name in sources]


def _with_an_id(sheet: Sheet, name: str, hints: Hints) -> Sheet:
    """One row of a model's features and nothing else is one sample, named after its file."""
    if len(sheet) > 1 or sheet.header[0] not in hints.known or hints.samples_in == "columns":
        return sheet
    index = pd.Index([name], name="sample")
    return FrameSheet.of(pd.DataFrame([sheet.row(0)], index, sheet.header), sheet.source)


def _tidy(
    extracts: Sequence[Extract],
    rank: str | None,
    new_names: Mapping[str, str],
    lineages: Mapping[str, str],
) -> tuple[list[Table], list[str]]:
    tables, notes, any_ranks = [], [], False
    for item in extracts:
        table, said, has_ranks = count_once(item.table, rank, lineages)
        any_ranks |= has_ranks
        if not item.matched and any(other.matched for other in extracts):
            said.append("--features matches none of its names, so all are kept.")
        if not table.features:
            raise DataError(
                f"Table '{table.name}' has no features, only {listed(item.table.features)}."
            )
        if new_names:
            renamed = sum(feature in new_names for feature in table.features)
            before = len(table.features)
            table = table.summed([new_names.get(name, name) for name in table.features])
            said.append(f"the feature map renamed {renamed:,} of {counted(before, 'feature')}.")
            if len(table.features) < before:
                said.append(f"adding up those that share a name leaves {len(table.features):,}.")
        tables.append(table)
        notes += [f"Table '{table.name}': {note}" for note in (*item.notes, *said)]
    if rank not in (None, "species") and not (any_ranks or new_names):
        raise UsageError(
            f"--rank {rank} needs lineages, and the features are named like "
            f"{listed(tables[0].features, 2)}. Give their taxonomy as one more input, with the "
            "columns 'Feature ID' and 'Taxon'."
        )
    return tables, notes


def _intersect(
    tables: Sequence[Table], annotations: pd.DataFrame, notes: list[str], inputs: dict[str, str]
) -> Cohort:
    rows = np.array(
        [pd.Index(t.samples, dtype=object).get_indexer(annotations.index) for t in tables]
    )
    shared = (rows >= 0).all(axis=0)  # rows is (tables, samples)
    if not shared.any():
        first, *others = (Ids(None, table.name, table.samples) for table in tables)
        others = others or [first]
        other = min(others, key=lambda ids: len(set(ids.cells).intersection(first.cells)))
        if set(other.cells).isdisjoint(first.cells):
            raise layout.no_overlap(
                f"table '{first.name}'", [first], f"table '{other.name}'", [other]
            )
        raise DataError(
            f"No selected sample is in all of the tables {listed(t.name for t in tables)}. "
            "Give tables that measure the same samples."
        )
    for table, found in zip(tables, rows, strict=True):
        if len(absent := annotations.index[found < 0]):
            notes.append(
                f"Left out {counted(len(absent), 'sample')} that table '{table.name}' lacks: "
                f"{listed(absent)}."
            )
    return Cohort(
        samples=tuple(annotations.index[shared]),
        tables=tuple(table.take(found[shared]) for table, found in zip(tables, rows, strict=True)),
        annotations=annotations[shared],
        notes=tuple(notes),
        inputs=inputs,
        left_out=annotations[~shared],
    )
