"""What the user gave as tables and metadata, opened: files, folders, frames and other objects."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from oncokit.errors import DataError, UsageError
from oncokit.io import biom, folders
from oncokit.io.dataset import Dataset, Taxonomy, table_of
from oncokit.io.files import Source, Upload, split_part, table_name
from oncokit.io.formats import Content, as_sheet, from_anndata, open_file
from oncokit.io.profilers import PLAIN
from oncokit.io.sheet import FrameSheet, Sheet, frame_sheet, is_frame
from oncokit.io.spelling import listed, repeated
from oncokit.io.table import Table

TableInput: TypeAlias = "Source | pd.DataFrame | Table"
TableInputs: TypeAlias = "TableInput | Sequence[TableInput] | Mapping[str, TableInput]"
MetadataInput: TypeAlias = "Source | pd.DataFrame | pd.Series"
MetadataInputs: TypeAlias = "MetadataInput | Sequence[MetadataInput] | None"

_MANY_FILES = 100  # from here on, loading the compiled parser pays


def several(items: Any) -> list[Any]:
    return [] if items is None else list(items) if isinstance(items, list | tuple) else [items]


@dataclass(eq=False)
class Opener:
    """Keeps each file's checksum, and notes on how files were read."""

    inputs: dict[str, str] = field(default_factory=dict)
    lineages: dict[str, str] = field(default_factory=dict)
    _noted: dict[str, list[str]] = field(default_factory=dict)  # each note's files

    @property
    def notes(self) -> list[str]:
        return [
            f"{f'Each of {listed(files, 3)}' if files[1:] else files[0]}: {note}"
            for note, files in self._noted.items()
        ]

    def metadata(self, item: MetadataInput, source: str = "the metadata") -> Sheet:
        if is_frame(item):
            return frame_sheet(item, source)
        return as_sheet(self._file(item, "sheet"))

    def tables(self, tables: TableInputs) -> dict[str, Sheet | Dataset]:
        """By name. Files of one sample each become one table for each kind."""
        named = isinstance(tables, Mapping)
        given = list(tables.items()) if isinstance(tables, Mapping) else [("", several(tables))]
        paths = [str(item) for _, items in given for item in several(items) if _is_path(item)]
        if twice := repeated(paths):
            raise UsageError(f"A table is given twice: {listed(twice)}. Give each once.")
        found: dict[str, Sheet | Dataset] = {}
        for key, items in given:
            for stem, content in self._together(several(items)):
                stem = str(key) if named else stem
                names = (stem, *(f"{stem}_{n}" for n in range(2, len(found) + 2)))
                name = next(name for name in names if name not in found)
                if isinstance(content, FrameSheet) and content.source == "The DataFrame":
                    content = replace(content, source=f"DataFrame '{name}'")
                found[name] = content
        if not found:
            raise UsageError("Give at least one table.")
        return found

    def _together(self, items: Sequence[Any]) -> list[tuple[str, Sheet | Dataset]]:
        groups: dict[object, list[tuple[str, Any]]] = {}
        _prepare_for(len(items))
        for index, item in enumerate(items):
            stem, content = self._open(item, "member" if len(items) > 1 else "table")
            if isinstance(content, Taxonomy):
                self.lineages.update(content.lineages)
                continue
            groups.setdefault(_kind(content, groups) or index, []).append((stem, content))
        return list(map(_merged, groups.values()))

    def _open(self, item: Any, role: str) -> tuple[str, Content]:
        if isinstance(item, Table):
            return item.name, Dataset(f"Table '{item.name}'", item)
        if is_frame(item):
            return "table", frame_sheet(item, "The DataFrame")
        if hasattr(item, "obs_names"):
            ids = list(map(str, item.obs_names)), list(map(str, item.var_names))
            return "table", from_anndata(table_of("AnnData", *ids, item.X), item.obs, item.var, [])
        if hasattr(item, "matrix_data"):
            return "table", biom.from_biom(item, "The BIOM table")
        if _is_path(item) and (folder := Path(item).expanduser()).is_dir():
            return folder.resolve().name, self._folder(folder)
        content = self._file(item, role)
        file, part = split_part(item)
        return part or table_name(file), content

    def _file(self, source: Source, role: str) -> Content:
        if not (_is_path(source) or isinstance(source, Upload)):
            raise UsageError(
                f"Give a path, or a DataFrame that names its rows and columns, not a value of "
                f"type {type(source).__name__}."
            )
        content, self.inputs[str(source)], notes = open_file(source, role=role)
        for note in notes:
            self._noted.setdefault(note, []).append(str(source))
        return content

    def _folder(self, folder: Path) -> Dataset:
        paths, others = folders.sample_files(folder, {Path(name).resolve() for name in self.inputs})
        _prepare_for(len(paths))
        contents = [self._file(path, "member") for path in paths]
        files = [content for content in contents if isinstance(content, Dataset)]
        if not (files or others):
            raise DataError(f"The folder {folder} holds no tables.")
        return folders.merge_folder(folder, files, others)


def _merged(group: Sequence[tuple[str, Any]]) -> tuple[str, Sheet | Dataset]:
    (stem, first), contents = group[0], [content for _, content in group]
    if not isinstance(first, Dataset):
        return stem, first
    if len(group) == 1:  # a file of one sample has yet to be named
        alone = first.kind and len(first.table.samples) == 1
        return stem, folders.merge_samples(contents, first.source) if alone else first
    kind = (first.files or [first])[0].kind
    merge = folders.merge_folders if first.files else folders.merge_samples
    return re.sub(r"\W+", "_", kind.lower()), merge(contents, f"the {kind}")


def _kind(content: Sheet | Dataset, groups: Mapping[object, list[tuple[str, Any]]]) -> str | None:
    """What a file or folder is merged with.

    Folders that share a sample stay apart, and so do plain lists with no name in common.
    """
    if not isinstance(content, Dataset):
        return None
    if content.files:
        kind, samples = f"folders of {content.files[0].kind}", set(content.table.samples)
        apart = all(samples.isdisjoint(other.table.samples) for _, other in groups.get(kind, ()))
        return kind if apart else None
    if len(content.table.samples) != 1:
        return None
    if content.kind == PLAIN and PLAIN in groups:
        names = set(content.table.features)
        if all(names.isdisjoint(other.table.features) for _, other in groups[PLAIN]):
            return None
    return content.kind


def _is_path(item: object) -> bool:
    return isinstance(item, str | os.PathLike)


def _prepare_for(files: int) -> None:
    if files >= _MANY_FILES:
        import oncokit.kernels.numerals  # noqa: F401
