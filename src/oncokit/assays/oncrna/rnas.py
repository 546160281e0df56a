"""A library of RNAs: sequences, or loci on a strand of a genome."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from oncokit.errors import DataError
from oncokit.io.intervals import read_intervals
from oncokit.io.reads import format_of, read_sequences
from oncokit.io.spelling import counted, listed, repeated
from oncokit.sequence.trimming import SHORTEST

SEQUENCE, LOCUS = "sequence", "locus"
CHOSE = "chose_library"  # the annotation of samples whose files the library came from
MOST_RNAS = 20_000_000


@dataclass(frozen=True, eq=False)
class Library:
    """`targets` are distinct sequences, or loci as `chr1:100-122:+` with BED's coordinates.

    `chosen_with` are the checksums of the files that the RNAs were chosen from, where known.
    """

    kind: str
    names: Sequence[str]
    targets: Sequence[str]
    chosen_with: Sequence[str] = ()

    def file(self) -> dict[str, bytes]:
        if self.kind == SEQUENCE:
            records = zip(self.names, self.targets, strict=True)
            return {"library.fasta": "".join(f">{n}\n{s}\n" for n, s in records).encode()}
        rows = zip(self.names, loci_frame(self.targets).itertuples(index=False), strict=True)
        lines = (f"{c}\t{start}\t{end}\t{n}\t0\t{strand}\n" for n, (c, start, end, strand) in rows)
        return {"library.bed": "".join(lines).encode()}


def locus_names(loci: pd.DataFrame) -> list[str]:
    rows = loci[["chromosome", "start", "end", "strand"]].itertuples(index=False)
    return [f"{chromosome}:{start}-{end}:{strand}" for chromosome, start, end, strand in rows]


def loci_frame(targets: Sequence[str]) -> pd.DataFrame:
    pattern = re.compile(r"(.+):(\d+)-(\d+):(.)")
    rows = [match.groups() for match in map(pattern.fullmatch, targets) if match]
    frame = pd.DataFrame(rows, columns=["chromosome", "start", "end", "strand"])
    return frame.astype({"start": np.int64, "end": np.int64})


def library_file(path: Path) -> Path:
    """The file itself, or the library in a run folder."""
    inside = (path / name for name in ("library.fasta", "library.bed"))
    if path.is_dir() and not (found := next((file for file in inside if file.exists()), None)):
        raise DataError(f"{path} holds no library.fasta or library.bed. See its report for why.")
    return found if path.is_dir() and found else path


def _inputs_beside(path: Path) -> list[str]:
    """The checksums of the inputs of the `library` run whose folder holds this file."""
    try:
        record = json.loads(path.with_name("results.json").read_bytes())
        return list(record["inputs"].values()) if record["command"] == "oncrna library" else []
    except (OSError, ValueError, LookupError, TypeError):
        return []


def read_library(path: Path) -> tuple[Library, list[str]]:
    """With notes on what was left out."""
    notes = []
    if format_of(path) == "fasta":
        kind, records = SEQUENCE, read_sequences(path)
        usable = [
            (header.split(maxsplit=1)[0] if header else bases, bases)
            for header, bases in records
            if len(bases) >= SHORTEST and "N" not in bases
        ]
        if not usable:
            raise DataError(
                f"{path} holds no sequence of {SHORTEST} or more of A, C, G and T or U."
            )
        if lost := len(records) - len(usable):
            notes.append(
                f"Left out {counted(lost, 'sequence')} of {path.name} with an unknown base or "
                f"under {SHORTEST} nt, which no read could be counted for."
            )
    else:
        kind, loci = LOCUS, read_intervals(path)
        places = locus_names(loci)
        own = loci["name"].is_unique and not loci["name"].isin(["", "."]).any()
        usable = list(zip(loci["name"] if own else places, places, strict=True))
    if len(usable) > MOST_RNAS:
        raise DataError(f"{path} holds {len(usable):,} RNAs; the limit is {MOST_RNAS:,}.")
    first: dict[str, str] = {}
    for name, target in usable:
        first.setdefault(target, name)
    if copies := len(usable) - len(first):
        notes.append(
            f"{path.name} repeats a {kind} {counted(copies, 'time')}. Each is counted once, under "
            "its first name."
        )
    if twice := repeated(names := list(first.values())):
        raise DataError(f"{path} gives the name {listed(twice, 3)} to several RNAs. Rename them.")
    if not (chosen_with := _inputs_beside(path)):
        notes.append(
            f"Nothing records which samples {path.name} came from: keep those out yourself."
        )
    return Library(kind, names, list(first), chosen_with), notes
