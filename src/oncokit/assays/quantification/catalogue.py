"""Taxonomy and function files, streamed: only the rows of references that matter are kept."""

import csv
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from oncokit.errors import DataError
from oncokit.io.lineages import RANKS
from oncokit.io.reads import open_reads
from oncokit.io.spelling import NOT_MEASURED, letters, listed

Lineage = tuple[tuple[str, str], ...]  # ranks and names, from the top

_RANK_OF_LETTER = {letter: rank for rank, letter in RANKS.items()}
_GENOME = ("assemblyaccession", "assembly", "genomeid", "genome", "strainid", "strain")
_WHOLE_LINEAGE = ("lineage", "taxonomy", "taxon", "classification")
_FUNCTION = ("ko", "kos", "keggko", "koid", "kegg", "function")
_NO_VALUE = NOT_MEASURED | {"-"}
_HEAD = 1 << 16


class _File:
    """A delimited file whose first column names references."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with self._explained(), open_reads(path) as stream:
            head = stream.read(_HEAD)
            whole = head if len(head) < _HEAD else head[: max(map(head.rfind, b"\r\n"))]
            lines = whole.decode("utf-8-sig").splitlines()[:200]
        marks = Counter(
            "\t" if "\t" in line else mark[0]
            for line in lines
            if line[:1] != "#" and (mark := re.search(r"[\t,;]", line) or re.search(" ", line))
        )
        if not marks:
            raise DataError(
                f"{path} is empty or has one column only. Give the reference's name, a tab, and "
                "then its annotation."
            )
        self.separator = marks.most_common(1)[0][0]
        self.top = list(csv.reader(lines, delimiter=self.separator))
        self.width = max(map(len, self.top))

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (UnicodeDecodeError, csv.Error, pa.ArrowInvalid) as error:
            raise DataError(
                f"{self.path} is not delimited UTF-8 text ({str(error)[:120]}). Save it as that."
            ) from error

    def header(self, known: Sequence[str]) -> list[str]:
        """The first line that has one of these column names, as bare letters; or nothing."""
        lines = ([letters(cell) for cell in row] for row in self.top[:20])
        return next((names for names in lines if set(names[1:]) & set(known)), [])

    def batches(self, columns: Sequence[int]) -> Iterator[tuple[np.ndarray, pa.Array]]:
        """Each row's reference, and its cells in `columns` joined by tabs."""
        names, ragged = [str(i) for i in range(self.width)], []

        def keep(row: arrow_csv.InvalidRow) -> str:
            ragged.append(row.text)
            return "skip"

        def split(cells: Sequence[pa.Array]) -> tuple[np.ndarray, pa.Array]:
            first, *rest = map(pc.utf8_trim_whitespace, cells)
            return first.to_numpy(zero_copy_only=False), pc.binary_join_element_wise(*rest, "\t")

        wanted = [0, *columns]
        with self._explained(), open_reads(self.path) as stream:
            reader = arrow_csv.open_csv(
                stream,
                arrow_csv.ReadOptions(column_names=names, use_threads=False),
                arrow_csv.ParseOptions(delimiter=self.separator, invalid_row_handler=keep),
                arrow_csv.ConvertOptions(
                    column_types=dict.fromkeys(names, pa.string()),
                    include_columns=[names[i] for i in wanted],
                ),
            )
            for batch in chain(reader, [None]):
                if batch is not None:
                    yield split(batch.columns)
                last = self.width - 1  # takes any further cells too
                rows = [
                    [*(row + [""] * last)[:last], ";".join(filter(None, row[last:]))]
                    for row in csv.reader(ragged, delimiter=self.separator)
                ]
                ragged.clear()
                if rows:
                    yield split([pa.array([row[i] for row in rows]) for i in wanted])

    def rows_of(self, references: pd.Index, columns: Sequence[int]) -> list[tuple[int, str]]:
        """The rows that name these references: each one's position among them, and its cells."""
        found: list[tuple[int, str]] = []
        for names, cells in self.batches(columns):
            places = references.get_indexer(names)
            found += zip(
                places[places >= 0].tolist(), cells.filter(places >= 0).to_pylist(), strict=True
            )
        if not found:
            theirs = [row[0] for row in self.top if len(row) > 1][:3]
            raise DataError(
                f"{self.path} names none of the references that reads align to, such as "
                f"{listed(references[:3])}. Its first column has {listed(theirs)}. Use the names "
                "in the alignments' header."
            )
        return found


def read_functions(path: Path, references: pd.Index) -> list[tuple[int, str]]:
    """Each reference's position with each of its functions, once."""
    file = _File(path)
    header = file.header(_FUNCTION)
    columns = [header.index(name, 1) for name in _FUNCTION if name in header[1:]][:1]
    if not (columns and any(header[columns[0] + 1 :])):  # a list may run on into further cells
        columns = list(range(columns[0] if columns else 1, file.width))
    rows = file.rows_of(references, columns)
    pairs = set()
    for place, cells in rows:
        names = re.findall(r"\bK\d{5}\b", cells) or re.split("[,;]", cells.partition("\t")[0])
        pairs |= {(place, n.strip()) for n in names if n.strip().lower() not in _NO_VALUE}
    return sorted(pairs)


class Taxonomy:
    """The lineages of some references, and every contig of their genomes.

    `lineages` has one for each reference, empty where the file has none. `contigs` maps the name
    of any reference in one of their strains, hit or not, to its lineage.
    """

    def __init__(self, path: Path, references: pd.Index) -> None:
        file = _File(path)
        self.path = path
        header = file.header([*RANKS, *_GENOME, *_WHOLE_LINEAGE, "superkingdom"])
        header = ["domain" if name == "superkingdom" else name for name in header]
        genome = next((name for name in _GENOME if name in header[1:]), None)
        roles = {
            index: "strain" if name == genome else name if name in RANKS else None
            for index, name in enumerate(header)
            if index
            and (name == genome or (name != "strain" and name in (*RANKS, *_WHOLE_LINEAGE)))
        }
        self._roles = roles or dict.fromkeys(range(1, file.width))
        rows = file.rows_of(references, list(self._roles))
        self._spellings: dict[str, str] = {}
        known = {cells: self._parse(cells) for cells in dict.fromkeys(cells for _, cells in rows)}
        self.lineages: list[Lineage] = [()] * len(references)
        for place, cells in rows:
            if self.lineages[place] not in ((), known[cells]):
                raise DataError(f"{path} gives '{references[place]}' two lineages. Keep one.")
            self.lineages[place] = known[cells]
        named = {cells: lineage for cells, lineage in known.items() if names_strain(lineage)}
        genomes = dict(
            zip(_folded(pa.array(list(named), pa.string())), named.values(), strict=True)
        )
        strains = pd.Index(list(genomes))
        self.contigs: dict[str, Lineage] = {}
        for names, column in file.batches(list(self._roles)) if len(strains) else ():
            places = strains.get_indexer(_folded(column))
            lineages = map(genomes.__getitem__, strains[places[places >= 0]])
            self.contigs |= zip(names[places >= 0], lineages, strict=True)

    def _parse(self, cells: str) -> Lineage:
        named: dict[str, str] = {}
        bare: list[str] = []
        for role, cell in zip(self._roles.values(), cells.split("\t"), strict=False):
            for part in [cell] if role else re.split("[;|]", cell.rstrip(";")) if cell else ():
                letter, mark, name = part.strip().partition("__")
                if mark and letter in _RANK_OF_LETTER:
                    named[role or _RANK_OF_LETTER[letter]] = name
                elif role:
                    named[role] = part
                else:
                    bare.append(part.strip())
        if len(bare) in (7, 8):
            named = dict(zip(list(RANKS)[1:], bare, strict=False)) | named
        elif len(bare) == 1 and "strain" not in named:
            named["strain"] = bare[0]
        elif bare:
            raise DataError(
                f"{self.path}: the ranks of {listed(bare)} are not clear. Write them as "
                "g__Genus;s__Species;t__strain, or in columns headed genus, species and strain."
            )
        names = ((rank, named.get(rank, "").replace("|", "_")) for rank in RANKS)
        return tuple(
            (rank, self._spellings.setdefault(unicodedata.normalize("NFKC", name).lower(), name))
            for rank, name in names
            if name.lower() not in _NO_VALUE
        )


def _folded(texts: pa.Array) -> np.ndarray:
    """Without the differences of case and of Unicode form that typing leaves."""
    return pc.utf8_lower(pc.utf8_normalize(texts, "NFKC")).to_numpy(zero_copy_only=False)


def names_strain(lineage: Lineage) -> bool:
    return bool(lineage) and lineage[-1][0] == "strain"
