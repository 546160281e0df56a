"""Split a sheet of known layout into its measurements and its annotations."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import takewhile

import numpy as np
import pandas as pd

from oncokit.errors import DataError, UsageError
from oncokit.io.annotations import annotation_frame, check_ids
from oncokit.io.dataset import Dataset, table_of
from oncokit.io.delimited import DelimitedSheet
from oncokit.io.layout import Hints, Layout, are_row_numbers, count_feature_names
from oncokit.io.lineages import RANKS, is_no_feature, is_summary
from oncokit.io.sheet import FrameSheet, Sheet
from oncokit.io.spelling import (
    counted,
    group_unit,
    is_text,
    letters,
    listed,
    names_samples,
    repeated,
    with_gaps,
)
from oncokit.io.table import Matrix, Table, take_columns

# Whole names only: BMI1 is a gene, and "stage II sporulation protein" a KO.
_CLINICAL = re.compile(
    r"(patient|host|tumou?r|clinical|pathologic(al)?|ajcc|tnm|disease|cancer|[tnm](?=stage))?"
    r"(age|bmi|stage|grade|sex|gender|weight|height|smoking|smoker|alcohol|batch|plate|site|study"
    r"|label|class|group|status|diagnosis|outcome|condition|visit|timepoint|replicate|year|cohort)"
    r"(years?|yrs?|kg|cm|status|code|id|group|at[a-z]+)?"
    r"|packyears|librarysize|(total|number|n)reads|readcount|(sequencing)?depth|numotus"
    r"|daysto[a-z]+|(os|pfs|dfs|dss|survival|followup)(time|days|months|years|status|event)"
    r"|tumou?rsize|(is|has)(cancer|case|control|tumou?r)|target|response"
)
_PLAIN_WORDS = re.compile(r"^[A-Za-z#][A-Za-z _.()\-]{1,39}$", re.MULTILINE)
_STRANGER = re.compile(r"(?i)(?!.*(other|unclassified|unassigned|unknown))[^\W_][\w .,()/%-]*")
_EDGE = 60  # annotations stand within so many columns of either end
_RANK_COLUMNS = {"superkingdom": "d", **RANKS}
_LINEAGES = ("taxonomy", "lineage", "consensuslineage", "taxon")
# Columns that describe the features, beside the samples' columns.
_DESCRIPTIONS = frozenset(
    (
        *("ncbitaxid", "cladetaxid", "taxid", "taxonomyid", "taxonomylvl", "taxonomy", "lineage"),
        *("consensuslineage", "additionalspecies", "description", "confidence", "entrezgeneid"),
        *("entrezid", "chr", "start", "end", "strand", "length", "genelength", *_RANK_COLUMNS),
    )
)


@dataclass(frozen=True, eq=False)
class Extract:
    table: Table
    annotations: pd.DataFrame
    notes: tuple[str, ...]
    matched: bool  # whether --features chose its features
    lineages: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class _Cells:
    """A sheet seen with samples in rows. A variable is a feature or an annotation."""

    sheet: Sheet
    in_rows: bool
    samples: list[str]
    sample_at: list[int]
    variables: dict[int, str]  # by position in the sheet

    def texts(self, variables: Sequence[int]) -> list[list[str]]:
        """One list over the samples for each variable."""
        if not variables:
            return []
        if self.in_rows:
            return [[cells[i] for i in self.sample_at] for cells in self.sheet.columns(variables)]
        return [[cells[j] for j in self.sample_at] for cells in map(self.sheet.row, variables)]

    def numbers(self, variables: list[int]) -> tuple[Matrix, dict[int, int]]:
        """Values (samples, variables), and each variable that holds text, with a sample's place."""
        rows, columns = (self.sample_at, variables) if self.in_rows else (variables, self.sample_at)
        parsed = self.sheet.numbers(columns)
        values, text = parsed.values, parsed.text
        if len(rows) < len(self.sheet):
            values, text = values[rows], text[np.isin(text[:, 0], rows)]
        places = np.searchsorted(rows, text[:, 0]), text[:, 1]
        samples, where = places if self.in_rows else places[::-1]
        where, first = np.unique(where, return_index=True)
        found = {variables[k]: i for k, i in zip(where, samples[first].tolist(), strict=True)}
        return values if self.in_rows else values.T, found


def extract(
    sheet: Sheet,
    name: str,
    layout: Layout,
    hints: Hints,
    metadata_columns: Collection[str],
    metadata_ids: Collection[str],
) -> Extract:
    cells, notes = _orient(sheet, name, layout, hints, metadata_ids)
    variables = cells.variables
    free = list(variables)
    if not hints.named.isdisjoint(variables.values()):
        free = [j for j, variable in variables.items() if variable not in hints.named]
    chosen = [j for j in free if hints.matches(variables[j])] if hints.patterns else []
    matched = bool(chosen)
    if not matched:
        aside = _annotations_among(variables, free, hints, metadata_columns)
        strangers = sorted(_strangers(variables, free, hints.known) - aside)
        if not any(_is_word(cell) for texts in cells.texts(strangers) for cell in set(texts)):
            aside.update(strangers)  # text calls for --features, below
        chosen = [j for j in free if j not in aside] if aside else free
        if aside:
            notes.append(
                f"took {listed(variables[j] for j in sorted(aside))} as annotations, not "
                "features; --features overrides this."
            )
    if not chosen:
        raise DataError(f"{sheet.source} has no features, only {listed(variables.values())}.")

    values, with_text = cells.numbers(chosen)
    if with_text:
        _check_text(cells, with_text, hints, matched)
        numeric = [k for k, j in enumerate(chosen) if j not in with_text]
        values, chosen = take_columns(values, numeric), [chosen[k] for k in numeric]
    table = table_of(sheet.source, cells.samples, list(map(variables.__getitem__, chosen)), values)
    table = table.with_samples(name, table.samples, table.values)
    others = sorted(variables.keys() - chosen) if len(chosen) < len(variables) else []
    if matched and others:
        notes.append(
            f"--features matches {len(chosen):,} names, and not "
            f"{listed((variables[j] for j in others), 4)}."
        )
    if len(others) > 500:  # features that --features passed over, too many to hold as text
        others = sorted(_annotations_among(variables, others, hints, hints.named))
    annotations = annotation_frame(
        sheet, cells.samples, [variables[j] for j in others], cells.texts(others), hints.named
    )
    lineages = {} if cells.in_rows else _lineages(sheet, layout.names, cells.sample_at)
    return Extract(table, annotations, tuple(notes), matched, lineages)


def _lineages(sheet: Sheet, names: int, samples: Sequence[int]) -> dict[str, str]:
    """From a `taxonomy` column, or from a column for each rank."""
    others = {letters(sheet.header[j]): j for j in set(range(len(sheet.header))) - {*samples}}
    if whole := [others[name] for name in _LINEAGES if others.get(name, names) != names]:
        return dict(zip(*sheet.columns([names, whole[0]]), strict=True))
    ranks = {letter: others[name] for name, letter in _RANK_COLUMNS.items() if name in others}
    if len(ranks) < 2:
        return {}
    features, *columns = sheet.columns([names, *ranks.values()])
    parts = [
        [f"{letter}__{re.sub('^[a-z]__', '', cell or '')}" for cell in with_gaps(column)]
        for letter, column in zip(ranks, columns, strict=True)
    ]
    return dict(zip(features, map(";".join, zip(*parts, strict=True)), strict=True))


def from_dataset(dataset: Dataset, name: str, hints: Hints, known: Collection[str]) -> Extract:
    """`known` are sample ids from elsewhere, which choose among the dataset's spellings."""
    table, notes = dataset.table, list(dataset.notes)
    if not (table.features and table.samples):
        raise DataError(
            f"{dataset.source} has an empty table. For a sequencing series, GEO keeps the counts "
            "in supplementary files: give those as the table, and this file as --metadata."
            if dataset.annotations is not None and table.samples
            else f"{dataset.source} has an empty table. Check that the export finished."
        )
    if not any(s in known for s in table.samples) and 2 * sum(
        feature in known for feature in table.features
    ) > len(table.features):
        table = Table(name, table.features, table.samples, table.values.T)
        dataset = Dataset(dataset.source, table)
        notes.append("the samples' ids are those that the file stores as features.")
    spellings = [table.samples, *(ids for ids in dataset.aliases if not repeated(ids))]
    samples = max(spellings, key=lambda ids: sum(sample in known for sample in ids))
    table = table.with_samples(name, samples, table.values)
    matches = [hints.matches(feature) for feature in table.features] if hints.patterns else []
    if any(matches):
        table = table.take(columns=matches)
    stored = table.values.data if table.is_sparse else table.values
    if np.isinf(stored).any():
        rows, columns = (abs(table.values) == np.inf).nonzero()
        raise DataError(
            f"{dataset.source}: sample '{samples[rows[0]]}' has infinity for "
            f"'{table.features[columns[0]]}'. Correct it, or make it NaN if it was not measured."
        )
    frame = pd.DataFrame(index=samples) if dataset.annotations is None else dataset.annotations
    sheet = FrameSheet.of(frame, dataset.source)
    columns = sheet.columns(range(1, len(sheet.header)))
    annotations = annotation_frame(sheet, samples, sheet.header[1:], columns, hints.named)
    return Extract(table, annotations, tuple(notes), any(matches), dataset.lineages)


def _annotations_among(
    names: dict[int, str], positions: Sequence[int], hints: Hints, annotations: Collection[str]
) -> set[int]:
    """Those that the metadata or an option names, or that have a name such as `age`."""
    words = _PLAIN_WORDS.findall("\n".join(names.values()))
    found = {*annotations, *filter(_is_clinical, words)} - hints.known
    if found.isdisjoint(names.values()):
        return set()
    return {j for j in positions if names[j] in found}


def _strangers(names: dict[int, str], positions: list[int], known: Collection[str]) -> set[int]:
    """Names such as `CEA` that stand before or after a long run of OTUs, KOs, miRNAs or taxa."""

    def run(positions: Sequence[int]) -> list[int]:
        return list(takewhile(lambda j: not count_feature_names([names[j]]), positions))

    ends = {*run(positions[:_EDGE]), *run(positions[: -_EDGE - 1 : -1])}
    probed = [names[j] for j in positions[:: 1 + len(positions) // 200] if j not in ends]
    if 5 * len(ends) > len(positions) or count_feature_names(probed) < 0.95 * len(probed):
        return set()
    found = {j: names[j] for j in ends if _STRANGER.fullmatch(names[j])}
    return {j for j, name in found.items() if name not in known and not is_no_feature(name)}


def _is_clinical(name: str) -> bool:
    return bool(_CLINICAL.fullmatch(letters(name)) or group_unit(name) or names_samples(name))


def _orient(
    sheet: Sheet, name: str, layout: Layout, hints: Hints, metadata_ids: Collection[str]
) -> tuple[_Cells, list[str]]:
    notes = []
    down = dict(enumerate(names := sheet.columns([layout.names])[0]))
    across = {j: title for j, title in enumerate(sheet.header) if j != layout.names}
    if across.get(0) in ("", "#", "Unnamed: 0"):  # row numbers
        del across[0]
    for j in [j for j in range(4) if j in across]:  # row numbers often follow the classes
        kept = across[j] in hints.known or across[j] in hints.named or across[j] in metadata_ids
        if not kept and _counts_rows(sheet, j):
            notes.append(f"left out the row numbers in '{across.pop(j)}'.")
    if not all(across.values()):
        j = next(j for j, title in across.items() if not title)
        raise DataError(f"{sheet.source}: column {j + 1} has no name. Name it, or remove it.")
    if "" in names:
        raise DataError(
            f"{sheet.source}: row {(i := names.index('')) + 1} below the header "
            f"({listed(sheet.row(i)[:4])}) has no name. Name it, or remove it."
        )
    in_rows = layout.samples_in == "rows"
    samples, variables = (down, across) if in_rows else (across, down)
    not_samples = {k for k, title in samples.items() if is_summary(title)}
    if not in_rows:
        not_samples |= _descriptions(sheet, samples)
    not_samples = {k for k in not_samples if samples[k] not in metadata_ids}
    if not_samples:
        notes.append(f"left out {listed(samples[k] for k in sorted(not_samples))}: not a sample.")
    sample_at = [k for k in samples if k not in not_samples]
    ids = [samples[k] for k in sample_at]
    if not ids:
        raise DataError(f"{sheet.source} has no samples. Check --samples-in.")
    if ids == ["relative_abundance"]:  # one MetaPhlAn profile, which names no sample
        ids = [name]
    check_ids(ids, sheet.source)
    if in_rows and sheet.header[layout.names] in hints.named:
        variables[layout.names] = sheet.header[layout.names]
    if isinstance(sheet, DelimitedSheet):
        sheet = replace(sheet, samples_in=layout.samples_in)
    return _Cells(sheet, in_rows, ids, sample_at, variables), notes


def _counts_rows(sheet: Sheet, column: int) -> bool:
    """By its name and its numbers, or, before the names, by counting eight rows or more."""
    name = sheet.header[column]
    named = bool(name) and are_row_numbers(name, [])
    if not (named or (column == 0 and len(sheet) >= 8)):
        return False
    (cells,) = sheet.columns([column])
    if not all(cell.isdecimal() and len(cell) < 10 for cell in cells) or repeated(cells):
        return False
    steps = np.diff(list(map(int, cells)))
    if not named:
        return bool((steps == 1).all())
    return name.startswith(("Unnamed", "...", "index")) or bool((steps > 0).all())


def _descriptions(sheet: Sheet, columns: dict[int, str]) -> set[int]:
    """Columns such as `taxonomy`: known by name, or holding text and no number."""
    found = {j for j, title in columns.items() if letters(title) in _DESCRIPTIONS}
    last = sheet.row(len(sheet) - 1)
    suspects = [j for j in columns if j not in found and is_text(last[j])]
    if 0 < len(suspects) < len(columns) - len(found):
        for j, cells in zip(suspects, sheet.columns(suspects), strict=True):
            if all(is_text(cell) or cell in ("", "NA") for cell in cells):
                found.add(j)
    return found


def _check_text(cells: _Cells, text: dict[int, int], hints: Hints, matched: bool) -> None:
    """Refuse text among the features. Where a model names those, other text is an annotation."""
    names = cells.variables
    variables = [j for j in text if not hints.known or matched or names[j] in hints.known]
    if not variables:
        return
    probed = dict(zip(variables[:50], cells.texts(variables[:50]), strict=True))
    words = [j for j, texts in probed.items() if 2 * sum(map(_is_word, texts)) > len(texts)]
    first = (words or variables)[0]
    sample, cell = cells.samples[text[first]], probed[first][text[first]]
    place = f"sample '{sample}' has {listed([cell])} for '{names[first]}'"
    if words and not matched and not hints.known:
        raise UsageError(
            f"{cells.sheet.source} holds text that no option names, in "
            f"{listed(names[j] for j in words)} ({place}), so some of its numbers may be "
            "annotations too. Say which names are features with --features, such as "
            f"--features '^{_common_start(list(names.values()))}'."
        )
    raise DataError(
        f"{cells.sheet.source}: {place}, which is not a finite number "
        f"({counted(len(variables), 'feature')} with such cells). Correct it, or leave the cell "
        "empty if it was not measured. If this is an annotation, exclude it with --features."
    )


def _is_word(cell: str) -> bool:
    return is_text(cell) and not re.fullmatch(r"[\d\W]+|[+-]?inf(inity)?", cell, re.IGNORECASE)


def _common_start(names: Sequence[str]) -> str:
    starts = pd.Series([match[0] for name in names if (match := re.match("[A-Za-z]+", name))])
    return starts.mode()[0] if len(starts) else "Otu"
