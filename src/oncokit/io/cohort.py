"""Tables and metadata, joined by sample id."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from oncokit.errors import DataError, UsageError
from oncokit.io import layout
from oncokit.io.annotations import (
    annotation_frame,
    as_values,
    check_ids,
    column_of,
    merge_annotations,
    passes,
)
from oncokit.io.extract import Extract, extract
from oncokit.io.formats import PathLike, open_sheet, read_text, table_name
from oncokit.io.layout import Hints, Ids
from oncokit.io.lineages import RANKS, count_once
from oncokit.io.mapping import read_mapping
from oncokit.io.sheet import FrameSheet, Sheet
from oncokit.io.spelling import counted, listed
from oncokit.io.table import Positions, Table, positions

TableInput: TypeAlias = "PathLike | pd.DataFrame | Table"
TableInputs: TypeAlias = "TableInput | Sequence[TableInput] | Mapping[str, TableInput]"
MetadataInput: TypeAlias = "PathLike | pd.DataFrame | pd.Series"
MetadataInputs: TypeAlias = "MetadataInput | Sequence[MetadataInput] | None"


@dataclass(frozen=True, eq=False)
class Cohort:
    """Samples sorted by id, with every table and the annotations in that row order.

    notes: what was left out or decided, in sentences for the user.
    inputs: the SHA-256 of each file read.
    left_out: the annotations of samples that are in some tables and not in all.
    """

    samples: tuple[str, ...]
    tables: tuple[Table, ...]
    annotations: pd.DataFrame
    notes: tuple[str, ...] = ()
    inputs: Mapping[str, str] = field(default_factory=dict)
    left_out: pd.DataFrame = field(default_factory=pd.DataFrame)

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
) -> Cohort:
    """Read tables either way round, and join them to each other and to the metadata by id.

    features: regular expressions, searched for in each name, that pick the features.
    where: keep the samples that have one of the given values in each given column.
    named: the annotations that options name; they must exist, and are never features.
    known_features: a model's features, which tell the orientation and what is an annotation.
    rename: a feature map, from the names in the tables to the names wanted.
    rank: the taxonomic rank to keep; by default species, or the deepest above it.
    """
    if samples_in not in (None, "rows", "columns"):
        raise UsageError(f"--samples-in is 'rows' or 'columns', not '{samples_in}'.")
    if rank is not None and rank not in RANKS:
        raise UsageError(f"--rank is one of {listed(RANKS, 9)}, not '{rank}'.")
    inputs: dict[str, str] = {}
    new_names = {} if rename is None else read_mapping(rename)
    if rename is not None and not isinstance(rename, Mapping | pd.Series):
        inputs[str(rename)] = read_text(rename)[1]
    known = set(known_features)
    known.update([old for old, new in new_names.items() if new in known])
    wanted = [*as_values(named), *(where or {})]
    hints = Hints(id, _patterns(features), samples_in, frozenset(wanted), frozenset(known))

    sheets = [_open(item, "the metadata", inputs) for item in _several(metadata)]
    sources = {
        name: item if isinstance(item, Table) else _open(item, f"DataFrame '{name}'", inputs)
        for name, item in _by_name(tables).items()
    }
    _check_distinct(sources, inputs)
    layout.check_id_exists(
        id, [*sheets, *(s for s in sources.values() if not isinstance(s, Table))]
    )
    candidates = [layout.metadata_ids(sheet, id) for sheet in sheets]
    extracts = _extract_all(sources, hints, sheets, [ids for each in candidates for ids in each])
    read, notes = _tidy(extracts, rank, new_names)

    everyone = sorted({sample for table in read for sample in table.samples})
    frames = []
    for sheet, options in zip(sheets, candidates, strict=True):
        ids = layout.choose_ids(sheet.source, options, everyone)
        frames.append((sheet.source, _metadata_frame(sheet, ids, hints)))
        notes += _unmatched(sheet.source, ids.cells, everyone, alone=len(sheets) == 1)
    described = [s for s in everyone if not sheets or any(s in frame.index for _, frame in frames)]
    if len(described) < len(everyone):
        unknown = sorted(set(everyone).difference(described))
        notes.append(
            f"Left out {counted(len(unknown), 'sample')} with no metadata: {listed(unknown)}."
        )
    frames += [(f"table '{item.table.name}'", item.annotations) for item in extracts]
    annotations, conflicts = merge_annotations(frames, described, hints.named)
    for name in wanted:
        column_of(annotations, name)
    if where:
        annotations, note = _filtered(annotations, where)
        notes.append(note)
    return _intersect(read, annotations, [*notes, *conflicts], inputs)


def _several(items: Any) -> list[Any]:
    return [] if items is None else list(items) if isinstance(items, list | tuple) else [items]


def _by_name(tables: TableInputs) -> dict[str, TableInput]:
    if isinstance(tables, Mapping):
        found = {str(name): item for name, item in tables.items()}
    else:
        found = {}
        for item in _several(tables):
            if isinstance(item, pd.DataFrame | pd.Series):
                stem = "table"
            else:
                stem = item.name if isinstance(item, Table) else table_name(item)
            names = (stem, *(f"{stem}_{n}" for n in range(2, len(found) + 2)))
            found[next(name for name in names if name not in found)] = item
    if not found:
        raise UsageError("Give at least one table.")
    return found


def _open(item: MetadataInput, source: str, inputs: dict[str, str]) -> Sheet:
    if isinstance(item, pd.Series):
        item = item.to_frame("label" if item.name is None else item.name)
    if isinstance(item, pd.DataFrame):
        return FrameSheet.of(item, source)
    sheet, inputs[str(item)] = open_sheet(item)
    return sheet


def _check_distinct(sources: Mapping[str, Sheet | Table], inputs: Mapping[str, str]) -> None:
    paths = [s.source for s in sources.values() if not isinstance(s, Table) and s.source in inputs]
    if len(set(paths)) < len(paths):
        raise UsageError(f"A table is given twice: {listed(paths)}. Give each once.")


def _patterns(features: str | Sequence[str]) -> tuple[re.Pattern[str], ...]:
    try:
        return tuple(re.compile(pattern) for pattern in as_values(features))
    except re.error as error:
        raise UsageError(
            f"--features {error.pattern!r} is not a regular expression: {error.msg}. "
            "For names that start with Otu, write '^Otu'."
        ) from error


def _extract_all(
    sources: Mapping[str, Sheet | Table], hints: Hints, metadata: Sequence[Sheet], ids: list[Ids]
) -> list[Extract]:
    columns = {name for sheet in metadata for name in sheet.header}
    known_ids = {cell for each in ids for cell in each.cells}
    done: dict[str, Extract] = {}
    undecided: dict[str, Sheet] = {}
    for name, source in sources.items():
        if isinstance(source, Table):
            table = replace(source, name=name)
            matches = [hints.matches(feature) for feature in table.features]
            table = table.take(columns=matches) if any(matches) else table
            done[name] = Extract(table, pd.DataFrame(index=table.samples), (), any(matches))
        elif found := layout.find_layout(source, hints, ids):
            done[name] = extract(source, name, found, hints, columns, known_ids)
        else:
            undecided[name] = source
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


def _tidy(
    extracts: Sequence[Extract], rank: str | None, new_names: Mapping[str, str]
) -> tuple[list[Table], list[str]]:
    tables, notes = [], []
    for item in extracts:
        table, said = count_once(item.table, rank)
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
    return tables, notes


def _metadata_frame(sheet: Sheet, ids: Ids, hints: Hints) -> pd.DataFrame:
    rows = [i for i, sample in enumerate(ids.cells) if sample]
    samples = [ids.cells[i] for i in rows]
    check_ids(samples, sheet.source)
    kept = [j for j, name in enumerate(sheet.header) if j != ids.column or name in hints.named]
    columns = [[cells[i] for i in rows] for cells in sheet.columns(kept)]
    return annotation_frame(sheet, samples, [sheet.header[j] for j in kept], columns, hints.named)


def _unmatched(source: str, ids: Sequence[str], samples: list[str], *, alone: bool) -> list[str]:
    notes = []
    if extra := sorted(set(ids).difference(samples, [""])):
        notes.append(f"{source} has {counted(len(extra), 'sample')} in no table: {listed(extra)}.")
    if blank := ids.count(""):
        notes.append(f"{source}: left out {counted(blank, 'row')} with no sample id.")
    if not alone and (absent := sorted(set(samples).difference(ids))):
        notes.append(f"{source} has no row for {counted(len(absent), 'sample')}: {listed(absent)}.")
    return notes


def _filtered(annotations: pd.DataFrame, where: Mapping[str, object]) -> tuple[pd.DataFrame, str]:
    keep = passes(annotations, where)
    conditions = " ".join(f"--where {k}={','.join(as_values(v))}" for k, v in where.items())
    if not keep.any():
        raise UsageError(f"No sample meets all of {conditions}. Drop one of the conditions.")
    note = f"{conditions} keeps {int(keep.sum()):,} of {counted(len(keep), 'sample')}."
    return annotations[keep], note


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
