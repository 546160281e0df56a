"""Any input, as oncokit reads it, as one tidy table."""

import contextlib
import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from isal import igzip

from oncokit.compute.devices import cores
from oncokit.compute.threads import spread
from oncokit.errors import UsageError
from oncokit.io.cells import BLOCK_CELLS, compact
from oncokit.io.cohort import Cohort, TableInputs, load_cohort
from oncokit.io.h5ad import h5ad_bytes
from oncokit.io.sources import several
from oncokit.io.spectra import is_spectra
from oncokit.io.spectralist import spectra_frame
from oncokit.io.table import Table, dense
from oncokit.io.write import delimited, write_whole

_SEPARATORS = {".tsv": "\t", ".txt": "\t", ".csv": ","}
_SPECTRA = "spectra"  # held in single precision, so more digits would be noise
_BINARY = (".parquet", ".h5ad")


def convert(
    inputs: TableInputs, *, out: str | Path | None = None, force: bool = False, **options: Any
) -> pd.DataFrame:
    """Samples in rows, indexed by `sample`: the annotations, then every table's features.

    The options are those of `load_cohort`, and for spectra `units` and `wavenumbers`. Notes on
    what was left out or decided are in the frame's `attrs["notes"]`.
    """
    cohort = tidy_cohort(inputs, out=out, force=force, **options)
    frame = _frame(cohort.annotations, cohort.tables[0])
    frame.attrs["notes"] = cohort.notes
    return frame


def tidy_cohort(
    inputs: TableInputs, *, out: str | Path | None = None, force: bool = False, **options: Any
) -> Cohort:
    """As `convert`, but as a cohort of one table, which stays sparse."""
    path = None if out is None else Path(out).expanduser()
    if path and path.exists() and not force:
        raise UsageError(f"{path} exists. Choose another --out, or add --force to replace it.")
    if path and path.suffix.lower() not in _BINARY and _separator(path) is None:
        raise UsageError(
            f"--out must end in .tsv, .txt or .csv, with or without .gz, or in .parquet or .h5ad: "
            f"{path}"
        )
    cohort = _read(inputs, **options)
    if path:
        write_whole(path, _content(cohort.annotations, cohort.tables[0], path))
    return cohort


def _read(inputs: TableInputs, **options: Any) -> Cohort:
    given = {name: options.pop(name, None) for name in ("units", "wavenumbers")}
    paths = [item for item in several(inputs) if isinstance(item, str | os.PathLike)]
    if not (any(value is not None for value in given.values()) or any(map(is_spectra, paths))):
        return _one_table(load_cohort(inputs, **options))
    frame = spectra_frame(inputs, **given, **options)
    values = frame.select_dtypes(np.float32)
    table = Table(_SPECTRA, tuple(frame.index), tuple(values.columns), values.to_numpy())
    return Cohort(table.samples, (table,), frame.drop(columns=values.columns), frame.attrs["notes"])


def _separator(path: Path) -> str | None:
    return _SEPARATORS.get(Path(path.name.lower().removesuffix(".gz")).suffix)


def _one_table(cohort: Cohort) -> Cohort:
    """A name that occurs twice becomes `table:name`."""
    annotations = cohort.annotations.rename(columns={"sample": "metadata:sample"})
    uses = Counter(["sample", *annotations, *(f for t in cohort.tables for f in t.features)])
    names = tuple(f if uses[f] == 1 else f"{t.name}:{f}" for t in cohort.tables for f in t.features)
    values, *others = (table.values for table in cohort.tables)
    if others and any(table.is_sparse for table in cohort.tables):
        from scipy import sparse

        values = compact(sparse.hstack(list(map(sparse.csr_array, [values, *others])), "csr"))
    elif others:
        values = np.hstack([values, *others])
    table = Table("table", cohort.samples, names, values)
    return Cohort(cohort.samples, (table,), annotations, cohort.notes, cohort.inputs)


def _frame(annotations: pd.DataFrame, table: Table) -> pd.DataFrame:
    values = pd.DataFrame(table.dense(), annotations.index, list(table.features), copy=False)
    return pd.concat([annotations, values], axis=1) if annotations.shape[1] else values


def _content(annotations: pd.DataFrame, table: Table, path: Path) -> bytes:
    if separator := _separator(path):
        text = _text(annotations, table, separator)
        return igzip.compress(text, 2, mtime=0) if path.suffix.lower() == ".gz" else text
    if path.suffix.lower() == ".h5ad":
        return h5ad_bytes(table, annotations)
    frame = _frame(annotations, table).reset_index()
    return frame.to_parquet(index=False, write_page_checksum=True)


def _text(annotations: pd.DataFrame, table: Table, separator: str) -> bytes:
    def lines(frame: pd.DataFrame) -> list[bytes]:
        text = delimited(frame.replace(r"[\r\n]+", " ", regex=True), separator)
        return text.split(b"\n")[1:-1]

    names = pd.DataFrame({"name": ["sample", *annotations, *table.features]})
    starts = lines(annotations.reset_index().set_axis(range(annotations.shape[1] + 1), axis=1))
    mark, step = separator.encode(), max(1, BLOCK_CELLS // len(table.features))
    precision = np.float32 if table.name == _SPECTRA else np.float64

    def block(first: int) -> bytes:
        values = dense(table.values[first : first + step]).astype(precision, copy=False)
        numbers = _number_lines(values, separator)
        rows = zip(starts[first : first + step], numbers, strict=True)
        return b"".join(start + mark + line + b"\n" for start, line in rows)

    body = spread(block, range(0, len(starts), step), cores())
    return b"".join([mark.join(lines(names)), b"\n", *body])


def _number_lines(values: np.ndarray, separator: str) -> Sequence[bytes]:
    """The shortest text that reads back as the same number, and nothing for a gap."""
    cells = pa.array(values.ravel(), from_pandas=True)
    with contextlib.suppress(pa.ArrowInvalid):
        cells = cells.cast(pa.int64())  # counts, which print several times faster
    texts = cells.cast(pa.string()).fill_null("")
    if values.size < 1000:  # among few numbers, 1.234 could pass for a thousand and more
        texts = pc.replace_substring_regex(texts, r"^(-?[1-9]\d{0,2}\.\d{3})$", r"\00")
    offsets = np.arange(len(values) + 1, dtype=np.int32) * values.shape[1]
    joined = pc.binary_join(pa.ListArray.from_arrays(offsets, texts), separator)
    return joined.cast(pa.binary()).to_pylist()
