"""Metadata joined to samples: by their own ids, or through the patient that each comes from."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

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
from oncokit.io.layout import TCGA_BARCODE, Hints, Ids
from oncokit.io.sheet import FrameSheet, Sheet
from oncokit.io.spelling import counted, group_unit, letters, listed, paired, repeated, respelled

Frames = list[tuple[str, pd.DataFrame]]  # each indexed by sample, with its source

# A TCGA barcode begins with that of its patient, its sample and its vial.
_BARCODE_LENGTHS = (12, 15, 16)
_MOST_RESPELLED = 2  # more are no coincidence


def sheet_frame(sheet: Sheet, ids: Ids, hints: Hints) -> pd.DataFrame:
    rows = [i for i, sample in enumerate(ids.cells) if sample]
    samples = [ids.cells[i] for i in rows]
    check_ids(samples, sheet.source)
    kept = [j for j, name in enumerate(sheet.header) if j != ids.column or name in hints.named]
    columns = sheet.columns(kept)
    if len(rows) < len(sheet):
        columns = [[cells[i] for i in rows] for cells in columns]
    return annotation_frame(sheet, samples, [sheet.header[j] for j in kept], columns, hints.named)


def join_sheets(
    sheets: Sequence[Sheet], own: Frames, samples: Sequence[str], hints: Hints
) -> tuple[Frames, list[str]]:
    """A frame for each sheet, in order, and notes. `own` are annotations that are known already."""
    known = set(samples)
    sheets = [_upright(sheet, known) for sheet in sheets]
    options = [layout.metadata_ids(sheet, hints.id) for sheet in sheets]

    def by_sample(index: int) -> bool:
        return any(
            not _names_people(i.name) and not known.isdisjoint(i.cells) for i in options[index]
        )

    joined: dict[int, tuple[str, pd.DataFrame]] = {}
    notes = []
    # Sheets of samples come first, since they say which patient each sample is from.
    for index in sorted(range(len(sheets)), key=lambda index: not by_sample(index)):
        sheet, candidates = sheets[index], options[index]
        link = None if by_sample(index) else _link(candidates, [*joined.values(), *own], samples)
        if link:
            frame, note = _through(sheet, *link, hints)
            notes.append(note)
        else:
            ids = layout.choose_ids(sheet.source, candidates, samples)
            frame = sheet_frame(sheet, ids, hints)
            notes += _unmatched(sheet.source, ids.cells, known)
            if ids.column and ids.trust < 2:
                notes.append(
                    f"{sheet.source}: the ids are those in '{ids.name}'; --id names others."
                )
        if len(sheets) > 1 and (absent := sorted(known.difference(frame.index.tolist()))):
            notes.append(
                f"{sheet.source} has no row for {counted(len(absent), 'sample')}: {listed(absent)}."
            )
        joined[index] = sheet.source, frame
    frames = [joined[index] for index in range(len(sheets))]
    return frames, [*notes, *_check_spelling(frames, known)]


def _upright(sheet: Sheet, samples: set[str]) -> Sheet:
    """Metadata that has its samples in columns, turned."""
    across = len(samples.intersection(sheet.header[1:]))
    if 2 * across < len(sheet.header) or not samples.isdisjoint(sheet.columns([0])[0]):
        return sheet
    names, *rows = sheet.columns(range(len(sheet.header)))
    frame = pd.DataFrame(rows, pd.Index(sheet.header[1:], name="sample"), names)
    return replace(FrameSheet.of(frame, sheet.source), decimal_comma=sheet.decimal_comma)


def _check_spelling(frames: Frames, samples: set[str]) -> list[str]:
    """Samples must not be lost because some ids have been altered, as `007` is to `7`."""
    described = {sample for _, frame in frames for sample in frame.index.tolist()}
    extra = sorted(described - samples)
    if not (pairs := extra and respelled(sorted(samples - described), extra)):
        return []
    problem = (
        f"The tables and the metadata may spell {counted(len(pairs), 'sample id')} differently: "
        f"{paired(pairs)}."
    )
    if len(pairs) > _MOST_RESPELLED:
        raise DataError(
            f"{problem} {layout.SPELL_ALIKE} If they are other samples, remove their rows from "
            f"{' and '.join(source for source, _ in frames)}."
        )
    return [problem]


def _names_people(column: str) -> bool:
    return bool(group_unit(column) or letters(column) == "submitterid")


def _link(
    candidates: Sequence[Ids], frames: Frames, samples: Sequence[str]
) -> tuple[Ids, pd.Series] | None:
    """The sheet's key column, and each sample's key, where the sheet is not one of samples."""
    direct = max((len(set(samples).intersection(ids.cells)) for ids in candidates), default=0)
    pairs = []
    for name in dict.fromkeys(name for _, frame in frames for name in frame.columns):
        if fitting := [ids for ids in candidates if _may_join(ids, name, rival=direct > 0)]:
            keys = pd.concat([frame[name].dropna() for _, frame in frames if name in frame])
            keys = keys[~keys.index.duplicated() & keys.index.isin(samples)]
            pairs += [(ids, keys) for ids in fitting]
    if barcodes := [sample for sample in samples if TCGA_BARCODE.match(sample) and not direct]:
        for length in _BARCODE_LENGTHS:
            keys = pd.Series([b[:length] for b in barcodes], barcodes, name="", dtype=object)
            pairs += [(ids, keys) for ids in candidates]

    def rank(pair: tuple[Ids, pd.Series]) -> tuple[bool, bool, int]:
        ids, keys = pair
        found = int(keys.isin(ids.cells).sum())
        return found > 0, not repeated([cell for cell in ids.cells if cell]), found

    best = max(pairs, key=rank, default=None)
    return best if best and rank(best)[0] and 2 * rank(best)[2] >= direct else None


def _may_join(ids: Ids, annotation: str, *, rival: bool) -> bool:
    """`rival`: the sheet also matches sample ids, so only a column of the same unit overrules."""
    if rival:
        return (
            _names_people(ids.name)
            and _names_people(annotation)
            and group_unit(ids.name) == group_unit(annotation)
        )
    is_key = ids.trust == 2 or (ids.trust == 1 and (ids.column == 0 or _names_people(ids.name)))
    return is_key and (_names_people(annotation) or letters(ids.name) == letters(annotation))


def _through(sheet: Sheet, ids: Ids, keys: pd.Series, hints: Hints) -> tuple[pd.DataFrame, str]:
    via = f"'{keys.name}'" if keys.name else "the start of their barcodes"
    if twice := repeated([cell for cell in ids.cells if cell]):
        raise DataError(
            f"{sheet.source} joins the samples through {via}, but has several rows for "
            f"{listed(twice)} in '{ids.name}'. Keep one row for each."
        )
    frame = sheet_frame(sheet, ids, hints)
    keys = keys[keys.isin(frame.index)]
    frame = frame.loc[keys.tolist()].set_axis(pd.Index(keys.index, name="sample", dtype=object))
    if (
        not group_unit(str(keys.name))
        and "patient" not in frame
        and (not keys.name or _names_people(str(keys.name)))
    ):
        # So that one patient's samples are kept together in every split.
        people = keys.tolist() if keys.name else [key[:12] for key in keys]
        frame["patient"] = pd.array(people, pd.StringDtype("python"))
    note = (
        f"{sheet.source} is joined by '{ids.name}' to {counted(len(keys), 'sample')}, through "
        f"{via}."
    )
    return frame, note


def _unmatched(source: str, ids: Sequence[str], samples: set[str]) -> list[str]:
    notes = []
    if extra := sorted(set(ids).difference(samples, [""])):
        notes.append(f"{source} has {counted(len(extra), 'sample')} in no table: {listed(extra)}.")
    if blank := ids.count(""):
        notes.append(f"{source}: left out {counted(blank, 'row')} with no sample id.")
    return notes


def selected(
    frames: Frames, samples: Sequence[str], hints: Hints, where: Mapping[str, object] | None
) -> tuple[pd.DataFrame, list[str]]:
    """The merged annotations of the samples that meet the conditions, and notes."""
    annotations, notes = merge_annotations(frames, samples, hints.named)
    for name in sorted(hints.named):
        column_of(annotations, name)
    if not where:
        return annotations, notes
    keep = passes(annotations, where)
    conditions = " ".join(f"--where {k}={','.join(as_values(v))}" for k, v in where.items())
    if not keep.any():
        raise UsageError(f"No sample meets all of {conditions}. Drop one of the conditions.")
    note = f"{conditions} keeps {int(keep.sum()):,} of {counted(len(keep), 'sample')}."
    return annotations[keep], [*notes, note]
