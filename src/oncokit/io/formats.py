"""From a file to its content: the one place that chooses a reader by format.

The content decides the format, not the name.
"""

import io
import re
import zipfile
from importlib import import_module
from typing import Any

from oncokit.errors import DataError, UsageError
from oncokit.io import biom, geo, h5ad, hdf5
from oncokit.io.cells import compact
from oncokit.io.dataset import Dataset, Taxonomy
from oncokit.io.delimited import read_delimited
from oncokit.io.files import (
    MAX_BYTES,
    PathLike,
    Source,
    Upload,
    check_size,
    parsing,
    read_and_hash,
    read_text,
    split_part,
    table_name,
)
from oncokit.io.isolation import isolated
from oncokit.io.profilers import find_reader
from oncokit.io.sheet import FrameSheet, Sheet
from oncokit.io.spelling import listed
from oncokit.io.table import Table
from oncokit.io.workbooks import workbook_text

__all__ = ["PathLike", "Upload", "open_file", "open_sheet", "read_text", "table_name"]

Content = Sheet | Dataset | Taxonomy

_ZIP, _OLD_EXCEL, _PARQUET, _ARROW = b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"PAR1", b"ARROW1"
_UNENDED = (b"# Constructed from biom", b"# Gene Family", b"# Pathway")  # never end in a line end
_REFUSED = {
    rb"X\n\0\0\0": "an R object. Export it with write.csv",
    rb"RDX3\n": "an R workspace. Export the table with write.csv",
    rb"(?i)\s*<(!doctype|html)": "a web page. Download the table itself",
    rb"BAM\x01|[>@].*\n[ACGTUNacgtun]{15}": "sequence data, and a table is needed here",
}


def open_sheet(source: Source) -> tuple[Sheet, str]:
    """The cells of a file of annotations, and its SHA-256."""
    content, checksum, _ = open_file(source, role="sheet")
    return as_sheet(content), checksum


def as_sheet(content: Content) -> Sheet:
    assert not isinstance(content, Taxonomy)
    return content.as_metadata() if isinstance(content, Dataset) else content


def open_file(source: Source, *, role: str = "table") -> tuple[Content, str, list[str]]:
    """A file's content, its SHA-256, and what the user should know of the way that it was read.

    role: "table"; "member" for one of several; or "sheet", which no profiler has written.
    """
    file, part = split_part(source)
    data, checksum = read_and_hash(file)
    content, notes = _content(data, source, part, role)
    return content, checksum(), notes


def _content(data: bytes, source: Source, part: str | None, role: str) -> tuple[Content, list[str]]:
    name, separator, exact = str(source), None, False
    notes: list[str] = []
    binary = data.startswith((_ZIP, _OLD_EXCEL, _PARQUET, _ARROW, hdf5.MAGIC))
    if isinstance(source, Upload) and source.text_only and (binary or _is_json(data)):
        raise DataError(f"{name} is not delimited text. Save it as tab- or comma-separated text.")
    members: list[str] = []
    if data.startswith(_ZIP):
        with parsing(name, "an Excel workbook or a QIIME 2 artifact"):
            archive = zipfile.ZipFile(io.BytesIO(data))
            data, members = biom.artifact_content(archive, name) or data, archive.namelist()
            check_size(sum(member.file_size for member in archive.infolist()), name)
    if data.startswith((_ZIP, _OLD_EXCEL)):
        ods = "content.xml" in members
        if members and not (ods or any(member.startswith("xl/") for member in members)):
            raise DataError(f"{name} is a zip archive. Unpack it, and give the file or folder.")
        text, exact, notes = workbook_text(data, name, part, ods=ods)
        data, separator = text.encode(), "\t"
    elif data.startswith(hdf5.MAGIC):
        return _hdf5(data, name, part), notes
    elif part is not None:
        raise UsageError(f"{name}: this file has no sheets or layers for '#{part}' to name.")
    if data.startswith((_PARQUET, _ARROW)):
        return _columnar(data, name), notes
    _refuse_others(data, name)
    if _is_json(data):
        return biom.read_json(data, name), notes
    if geo.START.match(data[:200].removeprefix(b"\xef\xbb\xbf")):
        return geo.read_series_matrix(data, name), notes
    if not (separator or data.endswith((b"\n", b"\r")) or data.startswith(_UNENDED)):
        notes.append("its last line has no line end. Check that the file was not cut short.")
    if role != "sheet" and (reader := find_reader(data, in_a_set=role == "member")):
        return reader(data, name), notes
    sheet = read_delimited(data, name, separator, exact=exact)
    if sheet.footer:
        notes.append(f"took {listed(sheet.footer, 3)} for notes below the table.")
    return sheet, notes


def _is_json(data: bytes) -> bool:
    return b"".join(data[:200].removeprefix(b"\xef\xbb\xbf").split()).startswith(b'{"')


def _refuse_others(data: bytes, source: str) -> None:
    if data[257:262] == b"ustar":
        raise DataError(f"{source} is a tar archive. Unpack it, and give the folder.")
    for magic, problem in _REFUSED.items():
        if re.match(magic, data[:2000]):
            raise DataError(f"{source} is {problem}.")


def _hdf5(data: bytes, source: str, layer: str | None) -> Dataset:
    def read() -> Dataset | h5ad.AnnData:
        with hdf5.open_hdf5(data, source) as file:
            if "observation" in file and layer is None:
                return biom.read_hdf5(file, source)
            if "obs" not in file:
                raise DataError(f"{source} is an HDF5 file, but neither AnnData nor BIOM.")
            return h5ad.from_file(file, source, layer)

    for library in ("h5py", "scipy.sparse", *["biom"] * (b"observation" in data)):
        import_module(library)
    if isinstance(found := isolated(read, source, "AnnData or BIOM", len(data)), Dataset):
        return found
    notes = []
    if found.layers and layer is None:
        notes.append(f"read X; {source}#NAME reads {listed(found.layers)} instead.")
    return from_anndata(found.table, found.obs, found.var, notes)


def from_anndata(table: Table, obs: Any, var: Any, notes: list[str]) -> Dataset:
    column = next(
        (name for name in var if str(name).lower() in ("taxonomy", "taxon", "lineage")), None
    )
    lineages = {} if column is None else var[column].dropna().astype(str).to_dict()
    table = Table(table.name, table.samples, table.features, compact(table.values))
    return Dataset(table.name, table, obs, lineages, notes=notes)


def _columnar(data: bytes, source: str) -> Sheet:
    import pyarrow as pa
    from pyarrow import feather, parquet

    with parsing(source, "Parquet or Feather"):
        if data.startswith(_ARROW):
            table = feather.read_table(pa.BufferReader(data))
            table.validate(full=True)  # its offsets are used as they are stored
            return FrameSheet.of(table.to_pandas(), source)
        file = parquet.ParquetFile(pa.BufferReader(data), page_checksum_verification=True)
        check_size(8 * file.metadata.num_rows * file.metadata.num_columns, source, 4 * MAX_BYTES)
        return FrameSheet.of(file.read(use_pandas_metadata=True).to_pandas(), source)
