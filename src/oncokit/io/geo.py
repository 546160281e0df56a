"""GEO series matrices: the table, and each sample's characteristics as its annotations."""

import csv
import re

import numpy as np
import pandas as pd

from oncokit.errors import DataError
from oncokit.io.dataset import Dataset, table_of
from oncokit.io.delimited import read_delimited
from oncokit.io.files import as_text
from oncokit.io.profilers import dataset_of

START = re.compile(rb'\s*"?!(Series|Sample)_')
_KEPT = re.compile(r"!Sample_(title|source_name|characteristics)(?:_ch1|(_ch\d))?")


def read_series_matrix(data: bytes, source: str) -> Dataset:
    """The table has no features where GEO holds them only in supplementary files."""
    opening, _, rest = data.partition(b"!series_matrix_table_begin")
    body, end, _ = rest.rpartition(b"!series_matrix_table_end")
    lines = as_text(opening, source).splitlines()
    rows = [
        row for line in lines if "!Sample_" in line[:9] for row in csv.reader([line], "excel-tab")
    ]
    samples = next((row[1:] for row in rows if row[0] == "!Sample_geo_accession"), [])
    if not (end and (samples := list(filter(None, samples)))):
        raise DataError(f"{source} is a GEO series matrix that is cut short. Download it again.")
    annotations = _annotations(rows, samples)
    body = b"\n" * opening.count(b"\n") + body.lstrip(b'"\t').rstrip(b'"')
    if not re.search(rb"\S[ \t]*[\r\n]\s*\S", body):  # a header alone
        table = table_of(source, samples, [], np.empty((len(samples), 0)))
        return Dataset(source, table, annotations)
    sheet = read_delimited(body, source, "\t", exact=True)
    table = dataset_of(sheet, dict(enumerate(sheet.header[1:], 1))).table
    annotations = annotations.reindex(table.samples)
    titles = tuple(annotations.get("title", pd.Series()).fillna(""))
    return Dataset(source, table, annotations, aliases=[titles] if all(titles) and titles else [])


def _annotations(rows: list[list[str]], samples: list[str]) -> pd.DataFrame:
    """`tissue: colon` gives the column `tissue`. Samples need not list theirs in one order."""
    found: dict[str, dict[str, str]] = {sample: {} for sample in samples}
    for field, *cells in rows:
        if match := _KEPT.fullmatch(field):
            for sample, cell in zip(samples, cells, strict=False):
                name, colon, value = cell.partition(":")
                if match[1] != "characteristics" or not colon:
                    name, value = match[1], cell
                if value := value.strip():
                    own, name = found[sample], name.strip() + (match[2] or "")
                    own[name] = f"{own[name]}; {value}" if name in own else value
    return pd.DataFrame(list(found.values()), index=list(found))
