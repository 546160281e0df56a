"""What MetaPhlAn, HUMAnN, Kraken, Bracken and GDC's miRNA pipeline write, and plain count lists.

A file that does not name its one sample gives the id "", and is named where files are merged.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache, partial
from itertools import dropwhile, islice

import numpy as np

from oncokit.errors import DataError
from oncokit.io.dataset import Dataset, Taxonomy, table_of
from oncokit.io.delimited import DelimitedSheet, read_delimited
from oncokit.io.lineages import RANKS, count_lineages
from oncokit.io.lines import opening_lines, split_lines
from oncokit.io.spelling import counted, is_number, letters, listed, names_features, names_samples

Reader = Callable[[bytes, str], Dataset | Taxonomy]

START_BYTES = 1 << 14
_PROBED_LINES = 8
_KRAKEN_ROW = re.compile(r"[\d.,]+(\t\d[\d.,E+]*){2,4}\t([URDKPCOFGS]\d*|-)\t[\d.,E+]+\t[^\t]+")
_COUNT = re.compile(r"[+-]?\d[\d,.\s]*([eE][+-]?\d+)?|NA")
_VAGUE_CORNERS = ("", "name", "names", "mir", "marker")
PLAIN = "lists of counts"
_UNITS = re.compile(r"(raw|read|relative)?(counts?|reads|abundance|value|[tcr]pm)|metaphlan.*")
_HUMANN_UNIT = r"_(?:Abundance|Coverage)(?:(?:-|_)[A-Za-z]+)*"
_RANK_LETTERS = {
    **{letter.upper(): letter for letter in "dkpcofgs"},
    **RANKS,
    "superkingdom": "d",
    "S1": "t",
}


def find_reader(start: bytes, *, in_a_set: bool = False) -> Reader | None:
    """The reader for a file that begins so. Among others, any two columns may be one sample."""
    cut = len(start) >= START_BYTES
    start = start[:START_BYTES].removeprefix(b"\xef\xbb\xbf").replace(b"\r", b"\n")
    lines = list(islice(opening_lines(start.replace(b'"', b"")), _PROBED_LINES))
    lines = lines[:-1] if cut and len(lines) > 1 else lines  # the last may be partial
    opening = "\n".join(lines)
    separator = (
        "\t" if "\t" in opening else ";" if re.search(r";[ \d,.]+(;|$)", opening, re.M) else ","
    )
    rows = [
        [cell.strip() for cell in line.rstrip(separator + " ").split(separator, 12)]
        for line in lines
    ]
    text = "\n".join(map("\t".join, rows))
    for pattern, reader in _FORMATS:
        if _loosely(pattern).search(text):
            return reader
    wide = [line for line in text.split("\n") if line.count("\t") >= 5]
    if wide and all(map(_KRAKEN_ROW.fullmatch, wide)):
        return _kraken
    rows = list(dropwhile(lambda row: len(row) == 1, rows))  # titles
    titled = len(rows) < len(lines)
    if not rows or any(len(row) != 2 for row in rows) or not _COUNT.fullmatch(rows[-1][1]):
        return None
    corner, top = rows[0]
    if corner.startswith("#SampleID") and count_lineages(row[0] for row in rows):
        return _two_columns
    of_features = names_features(corner) or letters(corner) in _VAGUE_CORNERS
    named = of_features or names_samples(corner) or corner[:1] in "#"
    # One word above two columns is R's header, which names the sample.
    if _COUNT.fullmatch(top) and not named and not (titled and re.fullmatch(r"[^#\s]+", lines[0])):
        return partial(_two_columns, header=False)
    return _two_columns if in_a_set and (of_features or corner == "id") else None


@cache
def _loosely(pattern: str) -> re.Pattern[str]:
    """So that `read_count` also finds `Read Count`, and R's `read.count`."""
    return re.compile(pattern.replace("_", "[ _.]"), re.IGNORECASE | re.MULTILINE)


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
    matches = ((j, _loosely(pattern).fullmatch(name)) for j, name in enumerate(sheet.header))
    return {j: match[1] or "" for j, match in matches if j and match}


def _gdc(data: bytes, source: str) -> Dataset:
    sheet = read_delimited(data, source, exact=True)
    return _whole(dataset_of(sheet, _named(sheet, "read_count(?:_(.+))?"), kind="GDC miRNA counts"))


def _whole(found: Dataset) -> Dataset:
    """Reads are whole, so a fraction is a count that a spreadsheet wrote as 36.075."""
    values = found.table.dense()
    if len(fractions := values[values > np.floor(values)]):
        raise DataError(
            f"{found.source}: the read count {fractions[0]:g} is not whole. Save the file without "
            "thousands separators."
        )
    return found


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
    found = dataset_of(
        sheet, _named(sheet, "new_est_reads|(.+)_num"), detected_only=True,
        kind=f"Bracken estimates at level {levels[0]}",
        lineages={name: f"{letter}__{name}" for name, letter in ranked if letter},
    )  # fmt: skip
    return _whole(found)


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
    rows = [line.rstrip(lines.separator).split(lines.separator) for line in lines]
    first = next(
        (i for i, row in enumerate(rows) if row[5:] and _COUNT.fullmatch(row[0].strip())), None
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
    found = Dataset(
        source, table_of(source, samples, list(counts), values), kind="Kraken reports",
        aliases=[files] if len(files) == len(samples) else [], detected_only=True,
    )  # fmt: skip
    return _whole(found)


_FORMATS: tuple[tuple[str, Reader], ...] = (
    (r"^mi_?rna_id\tread_count", _gdc),
    (r"^#?clade_name\t([^\t]*tax.?id\t)?relative_abundance(\t|$)", _metaphlan),
    (r"^# ?(Gene Family|Pathway)[^\t\n]*\t.", _humann),
    (r"^name\ttaxonomy_id\ttaxonomy_lvl\t", _bracken),
    (r"^Feature ID\tTaxon(\t|$)", _taxonomy),
    (r"^#perc\ttot_all\t|^%\treads\ttaxReads\t", _kraken),
)
