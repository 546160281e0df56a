"""BIOM tables, as JSON or HDF5, and the QIIME 2 artifacts that wrap them."""

import json
import re
import zipfile
from collections.abc import Mapping
from typing import Any

import pandas as pd

from oncokit.errors import DataError
from oncokit.io.cells import compact
from oncokit.io.dataset import Dataset, table_of
from oncokit.io.files import check_size, parsing
from oncokit.io.sheet import cell_text


def read_json(data: bytes, source: str) -> Dataset:
    import biom

    with parsing(source, "a BIOM table"):
        fields = json.loads(data)
        if not {"rows", "columns", "data"} <= fields.keys():
            raise DataError(f"{source} is JSON, but not a BIOM table. Export it as a table.")
        # Counts that are declared whole are not always so, and other writers omit these fields.
        fields = {"type": None, "date": None, "generated_by": None} | fields
        return from_biom(biom.Table.from_json(fields | {"matrix_element_type": "float"}), source)


def read_hdf5(file: Any, source: str) -> Dataset:
    import biom

    return from_biom(biom.Table.from_hdf5(file), source)


def from_biom(table: Any, source: str) -> Dataset:
    samples, features = (list(map(cell_text, table.ids(a))) for a in ("sample", "observation"))
    table.matrix_data.check_format(full_check=True)
    described = zip(features, table.metadata(axis="observation") or (), strict=False)
    lineages = {name: lineage for name, fields in described if (lineage := _lineage(fields))}
    annotations = table.metadata() and pd.DataFrame([dict(row or {}) for row in table.metadata()])
    values = compact(table.matrix_data.T)
    return Dataset(source, table_of(source, samples, features, values), annotations, lineages)


def _lineage(fields: Mapping[str, Any] | None) -> str:
    """From `taxonomy`, or from `taxonomy1`, `taxonomy2` ... as phyloseq writes them."""
    parts: list[str] = []
    for key, value in (fields or {}).items():
        if re.fullmatch(r"(taxonomy|taxon|lineage)\d*", key, re.IGNORECASE) and value is not None:
            parts += [value] if isinstance(value, str) else map(cell_text, value)
    return ";".join(parts)


def artifact_content(archive: zipfile.ZipFile, source: str) -> bytes | None:
    """The table, taxonomy or metadata inside a .qza; None for any other zip file."""
    names = archive.namelist()
    manifest = [name for name in names if re.fullmatch(r"[^/]+/metadata\.yaml", name)]
    if not manifest:
        return None
    files = [name for name in names if re.fullmatch(r"[^/]+/data/[^/]+", name)]
    for name in (*manifest, *files[:1]):
        check_size(archive.getinfo(name).file_size, source)
    found = re.search(r"^type: *(.*)", archive.read(manifest[0]).decode(), re.MULTILINE)
    kind = found[1] if found else "unknown"
    if len(files) != 1 or not re.match(r"FeatureTable|.*Taxonomy|.*Metadata|.*Alpha", kind):
        raise DataError(
            f"{source} is a QIIME 2 artifact of type {kind}. Give a FeatureTable, and with it a "
            "FeatureData[Taxonomy] if you wish."
        )
    return archive.read(files[0])
