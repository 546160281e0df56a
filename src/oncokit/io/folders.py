"""Files of one sample each, merged into a table and named after their samples."""

import os
import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from oncokit.errors import DataError
from oncokit.io.cells import compact
from oncokit.io.dataset import Dataset
from oncokit.io.files import read_start, table_name
from oncokit.io.profilers import PLAIN, START_BYTES, find_reader
from oncokit.io.spelling import counted, listed, repeated
from oncokit.io.table import Matrix, Table

_TOOL_SUFFIX = re.compile(
    r"((^|[._-])(profiled?|metaphlan\d?|bugs_list|taxonomic|k?report\d?|kraken2?|k2report|breport"
    r"|bracken(_species|_genuses)?|genefamilies|pathabundance|pathcoverage|mpa|counts?|htseq"
    r"|mirbase\d+|mirnas?|quantification))+$",
    re.IGNORECASE,
)
_GDC_FILE_ID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def sample_files(folder: Path, metadata: Collection[Path]) -> tuple[list[Path], list[Path]]:
    """The files in or below `folder` that a profiler may have written, and the other files."""
    paths: list[Path] = []
    for root, below, names in os.walk(folder, followlinks=True):
        below[:] = [name for name in below if not name.startswith(".")]
        paths += (Path(root, name) for name in names if not name.startswith("."))
    paths = [path for path in sorted(paths, key=str) if path.is_file()]
    paths = [
        p
        for p in paths
        if not any(p.name == m.name and p.samefile(m) for m in metadata if m.exists())
    ]
    known = {path: find_reader(read_start(path, START_BYTES), in_a_set=True) for path in paths}
    ours, others = ([path for path in paths if bool(known[path]) is kept] for kept in (True, False))
    endings = set(map(_ending, ours if others else ()))
    for path in others:  # to pass over a failed sample would be to lose it
        telling = _ending(path).removesuffix(".gz") not in ("", ".txt", ".tsv", ".csv")
        merged = re.search("merged|joined|combined", path.name, re.IGNORECASE)
        if _ending(path) in endings and ((telling and not merged) or not path.stat().st_size):
            raise DataError(
                f"{path} is named like the other samples' files, but is empty or of another "
                "format. Make it again, or remove it."
            )
    return ours, others


def _ending(path: Path) -> str:
    """`S1_profile.txt` gives `_profile.txt`."""
    return path.name[len(_TOOL_SUFFIX.sub("", table_name(path))) :]


def merge_folder(folder: Path, files: Sequence[Dataset], others: Sequence[Path]) -> Dataset:
    """Files of several samples, and plain lists beside a profiler's own files, are passed over."""
    single = [item for item in files if len(item.table.samples) == 1]
    single = [item for item in single if item.kind != PLAIN] or single
    if not single:
        raise DataError(
            f"{folder} holds no files of one sample each: MetaPhlAn, HUMAnN, Kraken, Bracken, GDC "
            "miRNA or two columns of names and counts. Give a merged table by its own path."
        )
    kinds = {item.kind: Path(item.source).name for item in single}
    if len(kinds) > 1:
        raise DataError(
            f"{folder} mixes {' and '.join(f'{kind} ({name})' for kind, name in kinds.items())}. "
            "Give the files of one kind, with a pattern such as "
            f"{folder}/*{_ending(Path(single[-1].source))}."
        )
    merged = merge_samples(single, str(folder))
    notes = list(merged.notes)
    used = set(single)
    if skipped := [*others, *(Path(item.source) for item in files if item not in used)]:
        names = listed(path.relative_to(folder) for path in skipped)
        notes.append(f"passed over {counted(len(skipped), 'other file')}: {names}.")
    places = [Path(item.source).relative_to(folder).parts[:-1] for item in single]
    tops = [place[0] if place else None for place in places]
    grouped = 1 < len(set(tops)) < len(tops) or len(set(tops)) > 1 < max(map(len, places))
    frame = pd.DataFrame({"folder": tops}) if grouped else None
    return replace(merged, notes=notes, annotations=frame, files=single)


def merge_folders(folders: Sequence[Dataset], source: str) -> Dataset:
    """Folders of one kind that hold different samples, such as `tumour` and `normal`."""
    merged = merge_samples([file for folder in folders for file in folder.files], source)
    names = [Path(folder.source).absolute().name for folder in folders for _ in folder.files]
    skipped = [note for folder in folders for note in folder.notes if note.startswith("passed")]
    frame = pd.DataFrame({"folder": names}) if len(names) > len(folders) else None
    return replace(merged, notes=[*merged.notes, *skipped], annotations=frame)


def merge_samples(files: Sequence[Dataset], source: str) -> Dataset:
    """One table from datasets of one sample each, and of one kind."""
    first = files[0]
    samples, *aliases = _sample_names(files)
    notes = [note for item in files for note in item.notes]
    if all(item.table.features == first.table.features for item in files):
        features = first.table.features
        values: Matrix = np.concatenate([item.table.dense() for item in files])
    else:
        zero = all(item.detected_only for item in files)
        features, values = _union([item.table for item in files], zero)
        notes.append(
            f"a feature that a file does not list is {'zero' if zero else 'not measured'} there."
        )
    if len(files) > 1:
        notes.insert(0, f"merged {len(files):,} {first.kind}: {listed(samples, 3)}.")
    lineages = {name: lineage for item in files for name, lineage in item.lineages.items()}
    table = Table(source, samples, features, values)
    return Dataset(source, table, None, lineages, aliases, notes)


def _union(tables: Sequence[Table], zero: bool) -> tuple[tuple[str, ...], Matrix]:
    from scipy.sparse import csr_array

    names = np.concatenate([np.array(table.features, dtype=object) for table in tables])
    columns, features = pd.factorize(names)
    rows = np.repeat(np.arange(len(tables)), [len(table.features) for table in tables])
    cells, shape = np.concatenate([t.dense()[0] for t in tables]), (len(tables), len(features))
    if zero:
        return tuple(features), compact(csr_array((cells, (rows, columns)), shape=shape))
    values = np.full(shape, np.nan)
    values[rows, columns] = cells
    return tuple(features), values


def _sample_names(files: Sequence[Dataset]) -> list[tuple[str, ...]]:
    """The ids, and then other spellings that metadata may use for them."""
    paths = [Path(item.source) for item in files]
    stems = tuple(map(table_name, paths))
    parents = tuple(path.absolute().parent.name for path in paths)
    short = tuple(
        _TOOL_SUFFIX.sub("", stem) or (parent if _GDC_FILE_ID.fullmatch(parent) else stem)
        for stem, parent in zip(stems, parents, strict=True)
    )
    own = tuple(item.table.samples[0] for item in files)
    if all(own) and (not repeated(own) or all(map(str.startswith, stems, own))):
        names = own
    else:
        names = parents if len(set(short)) == 1 and not repeated(parents) and files[1:] else short
    if twice := repeated(names):
        raise DataError(
            f"The sample id '{twice[0]}' occurs more than once, in "
            f"{listed(p for p, name in zip(paths, names, strict=True) if name == twice[0])}. "
            "Give one file for each sample."
        )
    ending = os.path.commonprefix([stem[::-1] for stem in stems])[::-1]  # noqa: RUF071 (not paths)
    shared = re.search(r"[._-].*", ending)
    trimmed = tuple(
        stem.removesuffix(shared[0]) if shared and files[1:] else stem for stem in stems
    )
    inside = tuple(item.aliases[0][0] if item.aliases else "" for item in files)
    others = [short, stems, trimmed, tuple(path.name for path in paths), inside, parents]
    return [names, *(ids for ids in others if all(ids) and not repeated(ids))]
