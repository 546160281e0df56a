"""Sample sheets: a row for each sample, with the paths of its files and its annotations."""

import hashlib
import os
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from oncokit.compute.threads import spread
from oncokit.errors import DataError, UsageError
from oncokit.io import layout
from oncokit.io.annotations import as_values, merge_annotations
from oncokit.io.cohort import Cohort
from oncokit.io.files import PathLike, split_part
from oncokit.io.metadata import join_sheets, selected, sheet_frame
from oncokit.io.reads import MATE, format_of, mates_among
from oncokit.io.sheet import Sheet, is_frame
from oncokit.io.sources import MetadataInputs, Opener, several
from oncokit.io.spelling import counted, is_text, letters, listed, repeated

_ALIASES = {
    **dict.fromkeys(("reads1", "read1", "fastq", "fastq1", "fq1", "r1"), "reads"),
    **dict.fromkeys(("read2", "fastq2", "fq2", "r2"), "reads2"),
}
# One cube may hold several specimens, each with a mask, and one mask may suit several cubes.
_SHAREABLE = ("cube", "mask")
_MOST_SHEET_BYTES = 8 << 20


def load_samples(
    metadata: MetadataInputs,
    required: Sequence[str],
    optional: Sequence[str] = (),
    *,
    id: str | None = None,
    where: Mapping[str, object] | None = None,
    named: Collection[str] = (),
) -> Cohort:
    """A cohort with no tables, whose file columns hold absolute paths of files that exist.

    metadata: the sheet, and any further files of annotations. A DataFrame's paths are relative
        to the working folder.
    required, optional: the file columns, such as `["reads"], ["reads2"]`.
    named: the annotations that options name; they must exist.
    """
    opener, items = Opener(), several(metadata)
    if not items:
        raise UsageError(
            f"Give a sample sheet with --metadata. Its columns: {listed(['sample', *required])}."
        )
    sheets = [opener.metadata(item, "the sample sheet") for item in items]
    layout.check_id_exists(id, sheets)
    roles = [*required, *optional]
    wanted = frozenset([*as_values(named), *(where or {})])
    hints = layout.Hints(id, (), None, wanted, frozenset())
    frames, others = [], []
    for item, sheet in zip(items, sheets, strict=True):
        columns = _file_columns(sheet, roles)
        if not set(required) <= set(columns.values()):
            others.append(sheet)
            continue
        frame = sheet_frame(sheet, _sample_ids(sheet, id, columns), hints)
        frame = frame.rename(columns=columns)
        folder = Path(item).expanduser().parent if isinstance(item, str | os.PathLike) else Path()
        for role in columns.values():
            paths = [_absolute(cell, folder) for cell in frame[role]]
            frame[role] = pd.array(paths, dtype=frame[role].dtype)
        frames.append((sheet.source, frame))
    if not frames:
        raise DataError(
            f"{sheets[0].source} is not a sample sheet: it needs the columns "
            f"{listed(['sample', *required])}, and has {listed(filter(None, sheets[0].header))}."
        )
    samples = sorted({sample for _, frame in frames for sample in frame.index})
    joined, notes = join_sheets(others, frames, samples, hints)
    files = [(source, frame[[r for r in roles if r in frame]]) for source, frame in frames]
    merge_annotations(files, samples, roles)  # two sheets must not give one sample different files
    annotations, said = selected([*frames, *joined], samples, hints, where)
    _check_files(annotations, required, [r for r in roles if r in annotations], frames[0][0])
    return Cohort(
        tuple(annotations.index), (), annotations, (*opener.notes, *notes, *said), opener.inputs
    )


def is_sheet(item: Any, role: str = "reads") -> bool:
    """Whether an input is a sample sheet, with paths in the column `role`, and not data itself."""
    if isinstance(item, str | os.PathLike):
        file = Path(str(split_part(item)[0])).expanduser()
        if not file.is_file() or file.stat().st_size > _MOST_SHEET_BYTES or format_of(file):
            return False
    elif not is_frame(item):
        return False
    try:
        sheet = Opener().metadata(item)
    except DataError:
        return False
    names = [sheet.header.index(name) for name in _file_columns(sheet, [role])]
    return any(is_text(cell) for column in sheet.columns(names) for cell in column)


def given_reads(
    items: Sequence[Any], metadata: MetadataInputs, columns: Sequence[str], **options: Any
) -> Cohort | None:
    """The samples, where the inputs are files of reads or sheets of them; None for tables.

    columns: `reads`, and `reads2` if mates are wanted. The options are those of `load_samples`.
    """

    def load(sheets: list[Any]) -> Cohort:
        return load_samples(sheets, columns[:1], columns[1:], **options)

    sheets = list(filter(is_sheet, items))
    paths = [Path(item).expanduser() for item in items if isinstance(item, str | os.PathLike)]
    holding = [path for path in paths if path.is_file() and format_of(path)]
    if not sheets and not holding:
        return None
    more = [item for item in several(metadata) if str(item) not in map(str, sheets)]
    if len(sheets) == len(items):
        return load([*sheets, *more])
    files = [path for path in paths if not is_sheet(path)]
    for path in files:
        if not format_of(path):
            raise DataError(
                f"{path} holds no reads, as the other inputs do. Give reads or tables, not both; "
                "annotations go after --metadata."
            )
    if len(files) + len(sheets) < len(items):
        raise UsageError("Give reads or tables, not both.")
    if sheets or not any(map(is_sheet, more)):
        return load([*sheets, _paired(files, columns), *more])
    cohort, given = load(more), {path.resolve() for path in files}  # the sheet names their samples
    rows = zip(*(sample_files(cohort, column) for column in columns), strict=True)
    own = [{path.resolve() for path in row if path} for row in rows]
    if (unlisted := given.difference(*own)) and not options.get("where"):
        raise DataError(f"The sample sheet does not list {listed(sorted(unlisted), 3)}. Add them.")
    return cohort.take([not given.isdisjoint(paths) for paths in own])


def _paired(files: Sequence[Path], columns: Sequence[str]) -> pd.DataFrame:
    """A sheet where `S1_R1.fq` and `S1_R2.fq` are the sample `S1`, if there is room for mates."""
    mates = dict(mates_among(files)) if columns[1:] else {}
    rows = [index for index in range(len(files)) if index not in mates.values()]
    names = [MATE.sub(r"\g<1>", files[i].name) if i in mates else files[i].name for i in rows]
    firsts = [str(files[i]) for i in rows]
    seconds = [str(files[mates[i]]) if i in mates else None for i in rows]
    return sheet_of(names, columns[0]).assign(**dict(zip(columns, (firsts, seconds), strict=False)))


def sheet_of(paths: Sequence[PathLike], column: str) -> pd.DataFrame:
    """A sheet for files given one by one: `run/S1.fastq.gz` is the sample `S1`."""
    names = [
        re.sub(r"(\.\w+)?(\.(gz|bz2|xz|zst))?$", "", Path(path).name) or str(path) for path in paths
    ]
    if twice := repeated(names):
        raise UsageError(
            f"Several files give the sample name {listed(twice)}. Rename them, or list them in a "
            "sample sheet."
        )
    return pd.DataFrame({"sample": names, column: [os.fspath(path) for path in paths]})


def sample_files(cohort: Cohort, column: str) -> list[Path | None]:
    """Each sample's file, in the cohort's order; None where an optional one is not given."""
    cells = cohort.annotations.get(column, [None] * len(cohort.samples))
    return [None if pd.isna(cell) else Path(cell) for cell in cells]


def with_checksums(cohort: Cohort, *columns: str) -> Cohort:
    """The cohort, with the SHA-256 of its samples' files in `inputs`, by `str(path)`."""
    paths = {path: None for column in columns for path in sample_files(cohort, column) if path}
    checksums = dict(zip(map(str, paths), spread(checksum, list(paths), 4), strict=True))
    return replace(cohort, inputs={**cohort.inputs, **checksums})


def checksum(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror}.") from error


def _file_columns(sheet: Sheet, roles: Sequence[str]) -> dict[str, str]:
    """The header's name for each role that it has. An exact name wins over an alias."""
    found: dict[str, str] = {}
    for name in sorted(
        sheet.header, key=lambda name: (name not in roles, letters(name) not in roles)
    ):
        role = _ALIASES.get(letters(name), letters(name))
        if role in roles:
            found.setdefault(role, name)
    return {name: role for role, name in found.items()}


def _sample_ids(sheet: Sheet, id: str | None, files: Collection[str]) -> layout.Ids:
    candidates = [ids for ids in layout.metadata_ids(sheet, id) if ids.name not in files]
    candidates.sort(key=lambda ids: (ids.name.lower() != "sample", -ids.trust))
    if not candidates or not (candidates[0].trust == 2 or candidates[0].column == 0):
        raise DataError(
            f"{sheet.source} has no column 'sample'. Add one, or name the id column with --id."
        )
    ids = candidates[0]
    if "" in ids.cells:
        raise DataError(
            f"{sheet.source}: the row {listed(sheet.row(ids.cells.index('')), 4)} has no sample "
            "id. Name it, or remove it."
        )
    return ids


def _absolute(cell: str | None, folder: Path) -> str | None:
    if pd.isna(cell) or cell is None:
        return None
    return str((folder / Path(cell.replace("\\", "/")).expanduser()).absolute())


def _check_files(
    annotations: pd.DataFrame, required: Sequence[str], roles: Sequence[str], source: str
) -> None:
    for role in roles:
        column = annotations[role]
        if role in required and column.isna().any():
            raise DataError(
                f"{source}: '{role}' is empty for {listed(column.index[column.isna()])}. Give "
                "the path, or leave those samples out with --where."
            )
        if absent := [(s, path) for s, path in column.dropna().items() if not Path(path).exists()]:
            raise DataError(
                f"{source}: {absent[0][1]} ('{role}' of sample '{absent[0][0]}') does not exist "
                f"({counted(len(absent), 'missing file')} in all). Paths are relative to the "
                "sheet's folder."
            )
    owners: dict[object, str] = {}
    for sample, *cells in annotations[list(roles)].itertuples():
        files = {r: Path(c).resolve() for r, c in zip(roles, cells, strict=True) if pd.notna(c)}
        uses: list[tuple[Path, ...]] = [
            (path,) for role, path in files.items() if role not in _SHAREABLE
        ]
        for use in uses or [tuple(files.values())]:
            if use in owners:
                raise DataError(
                    f"{source}: {use[0]} is given twice, for {listed({owners[use]: 0, sample: 0})}."
                    " Give each sample its own files, and each mate its own."
                )
            owners[use] = sample
