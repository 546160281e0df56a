"""What MetaPhlAn, HUMAnN, Kraken, Bracken and GDC's miRNA pipeline write, and plain count lists.

A file that does not name its one sample gives the id "", and is named where files are merged.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from itertools import islice

import numpy as np

from oncokit.errors import DataError
from oncokit.io.dataset import Dataset, Taxonomy, table_of
from oncokit.io.delimited import DelimitedSheet, read_delimited
from oncokit.io.layout import names_features
from oncokit.io.lineages import RANKS, count_lineages
from oncokit.io.lines import opening_lines, split_lines
from oncokit.io.spelling import counted, is_number, is_text, letters, listed, names_samples

Reader = Callable[[bytes, str], Dataset | Taxonomy]

START_BYTES = 1 << 14
PLAIN = "lists of counts"
_UNITS = re.compile(r"(raw|read|relative)?(counts?|reads|abundance|value|[tcr]pm)|metaphlan.*")
_HUMANN_UNIT = r"_(?:Abundance|Coverage)(?:[-_][A-Za-z]+)*"
_RANK_LETTERS = {
    **{letter.upper(): letter for letter in "dkpcofgs"},
    **RANKS,
    "superkingdom": "d",
    "S1": "t",
}


def find_reader(start: bytes, *, in_a_set: bool = False) -> Reader | None:
    """The reader for a file that begins so. Among others, any two columns may be one sample."""
    start = start[:START_BYTES].removeprefix(b"\xef\xbb\xbf").replace(b"\r", b"\n")
    lines = list(islice(opening_lines(start.replace(b'"', b"")), 8))
    text = "\n".join(
        re.sub(r" *[,;] *", "\t", line) if "\t" not in line else line for line in lines
    )
    for pattern, reader in _FORMATS:
        if re.search(pattern, text, re.MULTILINE):
            return reader
    rows = [line.rstrip("\t").split("\t") for line in text.split("\n")]
    rows = rows[:-1] if len(start) >= START_BYTES - 3 and len(lines) < 8 else rows
    rows = rows[1:] if rows and len(rows[0]) == 1 and rows[0][0].startswith("#") else rows
    if not rows or any(len(row) != 2 for row in rows) or is_text(rows[-1][1].strip()):
        return None
    corner, top = (cell.strip() for cell in rows[0])
    if corner.startswith("#SampleID") and count_lineages(row[0] for row in rows):
        return _two_columns
    if is_number(top) and not (
        names_features(corner) or names_samples(corner) or corner[:1] in "#"
    ):
        return partial(_two_columns, header=False)
    return _two_columns if in_a_set and (names_features(corner) or corner == "id") else None


def dataset_of(sheet: DelimitedSheet, samples: Mapping[int, str], **fields: object) -> Dataset:
    """Features down the first column, and `samples` by the column that holds each."""
    if not samples:
        raise DataError(f"{sheet.source} has no column of counts, only {listed(sheet.header)}.")
    (features,) = sheet.columns([0])
    numbers = sheet.numbers(columns := list(samples))
    if len(numbers.text):
        row, column = numbers.text[0, 0], columns[numbers.text[0, 1]]
        raise DataError(
            f"{sheet.source}: sample '{samples[column] or sheet.source}' has "
            f"{listed([sheet.row(row)[column]])} for '{features[row]}', which is not a finite "
            "number. Correct it, or leave the cell empty if it was not measured."
        )
    table = table_of(sheet.source, list(samples.values()), features, numbers.values.T)
    return Dataset(sheet.source, table, **fields)  # type: ignore[arg-type]


def _named(sheet: DelimitedSheet, pattern: str) -> dict[int, str]:
    """The columns whose names fit, each with the sample that the pattern's group finds."""
    matches = ((j, re.fullmatch(pattern, name)) for j, name in enumerate(sheet.header))
    return {j: match[1] or "" for j, match in matches if j and match}


def _gdc(data: bytes, source: str) -> Dataset:
    sheet = read_delimited(data, source, exact=True)
    return dataset_of(sheet, _named(sheet, "read_count(?:_(.+))?"), kind="GDC miRNA counts")


def _metaphlan(data: bytes, source: str) -> Dataset:
    sheet = read_delimited(data, source, exact=True)
    given = re.search(rb"#SampleID[\t,;]([^\t,;\r\n]+)", data[:START_BYTES])
    return dataset_of(
        sheet, _named(sheet, "relative_abundance()"), kind="MetaPhlAn profiles",
        aliases=[(given[1].decode(errors="replace"),)] if given else [], detected_only=True,
    )  # fmt: skip


def _humann(data: bytes, source: str) -> Dataset:
    sheet = read_delimited(data, source, exact=True)
    unit = re.search(f"{_HUMANN_UNIT}$", sheet.header[1])
    what = "pathway" if "Pathway" in sheet.header[0] else "gene family"
    return dataset_of(
        sheet, _named(sheet, f"(.+?)(?:{_HUMANN_UNIT})?"), aliases=[tuple(sheet.header[1:])],
        kind=f"HUMAnN {what} {unit[0][1:] if unit else 'tables'}", detected_only=True,
    )  # fmt: skip


def _bracken(data: bytes, source: str) -> Dataset:
    sheet = read_delimited(data, source, exact=True)
    names, levels = sheet.columns([0, 2])
    ranked = zip(names, map(_RANK_LETTERS.get, levels), strict=True)
    return dataset_of(
        sheet, _named(sheet, "new_est_reads|(.+)_num"), detected_only=True,
        kind=f"Bracken estimates at level {levels[0]}",
        lineages={name: f"{letter}__{name}" for name, letter in ranked if letter},
    )  # fmt: skip


def _two_columns(data: bytes, source: str, *, header: bool = True) -> Dataset:
    sheet = read_delimited(data, source, names=None if header else ["feature", "count"])
    sample = "" if _UNITS.fullmatch(letters(sheet.header[1])) else sheet.header[1]
    found = dataset_of(sheet, {1: sample}, kind=PLAIN)
    table = found.table
    # A fixed panel lists its zeros too.
    profile = 2 * count_lineages(table.features) > len(table.features) or table.values.all()
    return replace(found, detected_only=bool(profile))


def _taxonomy(data: bytes, source: str) -> Taxonomy:
    return Taxonomy(source, dict(zip(*read_delimited(data, source).columns([0, 1]), strict=True)))


def _kraken(data: bytes, source: str) -> Dataset:
    """Each clade's reads, named by its lineage, from one report or from combine_kreports."""
    lines = split_lines(data, source)
    rows = [line.split(lines.separator) for line in lines]
    first = next(
        (i for i, row in enumerate(rows) if is_number(row[0].strip().replace(",", "."))), None
    )
    if first is None:
        raise DataError(f"{source} has a header and no rows. Check that the export finished.")
    header = rows[first - 1] if first else []
    columns = [j for j, name in enumerate(header) if name.endswith("_all") and name != "tot_all"]
    samples = [header[j].removesuffix("_all") for j in columns] or [""]
    listing = [row for row in rows[:first] if row[0].startswith("#") and len(row) == 2]
    if len(listing) == len(columns) > 0:
        samples = [row[0][1:] for row in listing]
    indented = any(row[-1].startswith(" ") for row in rows[first:])
    rank_at = -2 if "taxName" in header else -3  # KrakenUniq puts the rank after the id
    counts: dict[str, np.ndarray] = {}
    path: list[tuple[int, str]] = []
    for number, row in zip(lines.numbers[first:].tolist(), rows[first:], strict=True):
        cells = [row[j].strip() for j in columns or [1] if j < len(row)]
        if len(row) != len(rows[first]) or not all(map(is_number, cells)):
            raise DataError(
                f"{source}, line {number}: not a row of a Kraken report, which has "
                f"{counted(len(rows[first]), 'cell')} and whole counts. It may be truncated."
            )
        name, letter = row[-1].strip().replace("|", "_"), _RANK_LETTERS.get(row[rank_at].strip())
        if indented or letter:
            ranks = list(RANKS.values())
            depth = len(row[-1]) - len(row[-1].lstrip()) if indented else ranks.index(letter or "")
            path = [step for step in path if step[0] < depth]
        if letter:
            path.append((depth, f"{letter}__{name}"))
            name = "|".join(part for _, part in path)
        if letter or name == "unclassified":
            counts[name] = counts.get(name, 0) + np.array(cells, dtype=float)
    values = np.array(list(counts.values())).reshape(-1, len(samples)).T
    files = tuple(re.sub(r".*/|\..*", "", row[1]) for row in listing)
    return Dataset(
        source, table_of(source, samples, list(counts), values), kind="Kraken reports",
        aliases=[files] if len(files) == len(samples) else [], detected_only=True,
    )  # fmt: skip


_FORMATS: tuple[tuple[str, Reader], ...] = (
    (r"^miRNA_ID\tread_count", _gdc),
    (r"^#?clade_name\t(\w*tax_?id\t)?relative_abundance(\t|$)", _metaphlan),
    (r"^# ?(Gene Family|Pathway)[^\t\n]*\t.", _humann),
    (r"^name\ttaxonomy_id\ttaxonomy_lvl\t", _bracken),
    (r"^Feature ID\tTaxon(\t|$)", _taxonomy),
    (r"^#perc\ttot_all\t|^%\treads\ttaxReads\t", _kraken),
    (r"\A *\d+([.,]\d+)?(\t\d+){2,4}\t([URDKPCOFGS]\d*|-)\t\d+\t *[^\t\n]+$", _kraken),
)
