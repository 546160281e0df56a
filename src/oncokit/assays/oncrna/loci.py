"""Aligned small RNA: reads merged into loci, and counted in them.

A place is one number: (2 * chromosome + strand) << 32 | position. A read counts for every locus
that holds its middle.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from oncokit.assays.oncrna.sequences import LENGTHS
from oncokit.compute.site import Arrays, Site
from oncokit.errors import DataError
from oncokit.io import alignments as bam
from oncokit.io.spelling import listed
from oncokit.kernels.trimming import low_complexity
from oncokit.sequence.trimming import SHORTEST

LONGEST = 200  # bases in a locus, or spanned by a read
_POSITION = (1 << 32) - 1
_CODES = np.array([4, 0, 1, 4, 2, 4, 4, 4, 3, *[4] * 7], np.uint8)  # of BAM's half bytes
_PAIRS = np.stack([_CODES.repeat(16), np.tile(_CODES, 16)], axis=1).view(np.uint16).ravel()
_NOT_A_READ = bam.SECONDARY | bam.SUPPLEMENTARY | bam.SECOND | bam.FAILED

Spans = tuple[np.ndarray, np.ndarray]  # starts and ends, as places


def _plain(chromosome: str) -> str:
    """UCSC's chr1 and chrM are Ensembl's 1 and MT."""
    return re.sub("^M$", "MT", chromosome.removeprefix("chr"))


def _header(path: Path) -> dict[str, int]:
    runs = bam.read_references(path)
    return {n: size for r in runs for n, size in zip(r.names.to_pylist(), r.lengths, strict=True)}


def _aligned(path: Path, threads: int) -> Iterator[tuple[bam.Alignments, np.ndarray, np.ndarray]]:
    """Batches, each with its reads' primary alignments and their starts."""
    for batch in bam.read_alignments(path, threads):
        rows = np.flatnonzero(batch.flag & (_NOT_A_READ | bam.UNMAPPED) == 0)
        track = 2 * batch.reference[rows].astype(np.int64) + (batch.flag[rows] & bam.REVERSE > 0)
        yield batch, rows, track << 32 | batch.start[rows].clip(0)


def places(loci: pd.DataFrame, chromosomes: Sequence[str]) -> tuple[np.ndarray, Spans]:
    """The rows of `loci` on these chromosomes, once for each of their strands; and their spans."""
    numbers = {_plain(name): index for index, name in enumerate(chromosomes)}
    codes, names = pd.factorize(loci["chromosome"])
    own = np.array([numbers.get(_plain(name), -1) for name in names], np.int64)[codes]
    strands = loci["strand"].to_numpy(dtype=object)
    rows, reverse = np.nonzero((strands[:, None] != np.array(["-", "+"])) & (own >= 0)[:, None])
    track = (2 * own[rows] + reverse) << 32
    return rows, (track | loci["start"].to_numpy()[rows], track | loci["end"].to_numpy()[rows])


def count_loci(loci: pd.DataFrame, task: tuple[Path, str], site: Site) -> Arrays:
    """task: the file and its checksum. `elsewhere` counts loci on chromosomes that it lacks."""
    lengths, reads, middles = np.zeros(LENGTHS, np.int64), 0, [np.empty(0, np.int64)]
    with bam.as_bam(task[0]) as path:
        chromosomes = list(_header(path))
        for batch, rows, starts in _aligned(path, site.threads):
            spans = batch.span[rows]
            reads += int(np.count_nonzero(batch.flag & _NOT_A_READ == 0))
            short = spans <= LONGEST
            lengths += np.bincount(np.minimum(spans[short], LENGTHS - 1), minlength=LENGTHS)
            middles.append((starts + spans // 2)[short & (spans >= SHORTEST)])
    owners, (starts, ends) = places(loci, chromosomes)
    if len(loci) and 2 * len(np.unique(owners)) < len(loci):
        lacking = loci["chromosome"].drop(loci.index[owners]).unique()
        raise DataError(
            f"Most of the library's loci are on {listed(lacking, 3)}, which {task[0]} lacks: it "
            f"has {listed(chromosomes, 3)}. Align to the genome that the library was made on."
        )
    ordered = np.sort(np.concatenate(middles))
    inside = np.searchsorted(ordered, ends) - np.searchsorted(ordered, starts)
    counts = np.bincount(owners, inside, len(loci))
    counts[np.bincount(owners, minlength=len(loci)) == 0] = np.nan  # not measured
    return {
        "columns": np.flatnonzero(counts).astype(np.int32),
        "counts": counts[counts != 0],
        "reads": np.array(reads),
        "lengths": lengths,
    }


def merged(parts: Sequence[Spans]) -> Spans:
    """The union of overlapping spans, in order."""
    starts, ends = (np.sort(np.concatenate(side)) for side in zip(*parts, strict=True))
    gaps = np.flatnonzero(starts[1:] >= ends[:-1])
    return np.append(starts[:1], starts[gaps + 1]), np.append(ends[gaps], ends[-1:])


def cover(_: None, task: tuple[Path, str], site: Site) -> Arrays:
    """What a sample's reads cover, leaving out short ones and those of low complexity."""
    parts: list[Spans] = [(np.empty(0, np.int64),) * 2]  # type: ignore[list-item]
    with bam.as_bam(task[0]) as path:
        header = _header(path)
        for batch, rows, starts in _aligned(path, site.threads):
            spans, firsts = batch.span[rows], 2 * batch.bases_at[rows].astype(np.int64)
            codes = _PAIRS[batch.data].view(np.uint8)
            simple = low_complexity(codes, firsts, batch.bases[rows].astype(np.int64))
            keep = (spans >= SHORTEST) & (spans <= LONGEST) & ~(simple & (batch.bases[rows] > 0))
            parts.append(merged([(starts[keep], starts[keep] + spans[keep])]))
            if len(parts) > 256:
                parts = [merged(parts)]
    starts, ends = merged(parts)
    if not len(starts):
        raise DataError(f"{task[0]} holds no aligned read of {SHORTEST} to {LONGEST} nt.")
    names, sizes = np.array(list(header)), np.array(list(header.values()))
    return {"starts": starts, "ends": ends, "chromosomes": names, "sizes": sizes}


class Coverage:
    """The union of samples' `cover`, on chromosomes matched by name."""

    def __init__(self) -> None:
        self.names: list[str] = []
        self._known: dict[str, tuple[int, int, Path]] = {}
        self._spans: Spans = (np.empty(0, np.int64),) * 2  # type: ignore[assignment]

    def add(self, sample: Mapping[str, np.ndarray], path: Path) -> None:
        numbers = []
        for name, size in zip(sample["chromosomes"].tolist(), sample["sizes"], strict=True):
            number, usual, source = self._known.setdefault(
                _plain(name), (len(self.names), size, path)
            )
            if size != usual:
                raise DataError(
                    f"'{name}' is {usual:,} bases long in {source} and {size:,} in {path}. Align "
                    "every sample to the same build of the genome."
                )
            self.names += [name] * (number == len(self.names))
            numbers.append(number)
        shift = (np.array(numbers) - np.arange(len(numbers)))[sample["starts"] >> 33] << 33
        self._spans = merged([self._spans, (sample["starts"] + shift, sample["ends"] + shift)])

    def loci(self) -> pd.DataFrame:
        """Longer stretches are cut into equal loci of at most `LONGEST` bases."""
        starts, ends = self._spans
        pieces = -(-(ends - starts) // LONGEST)
        whole = np.repeat(np.arange(len(starts)), pieces)
        piece = np.arange(len(whole)) - (np.cumsum(pieces) - pieces)[whole]
        low, high = (
            starts[whole] + (ends - starts)[whole] * (piece + side) // pieces[whole]
            for side in (0, 1)
        )
        columns = {
            "chromosome": pd.Categorical.from_codes(low >> 33, self.names),
            "start": low & _POSITION,
            "end": high & _POSITION,
            "strand": pd.Categorical.from_codes(low >> 32 & 1, ["+", "-"]),
        }
        return pd.DataFrame(columns)


def overlapping(loci: pd.DataFrame, annotation: pd.DataFrame, source: Path) -> np.ndarray:
    """Which loci share a base with an annotated interval on their strand."""
    chromosomes = list(loci["chromosome"].cat.categories)
    _, (starts, ends) = places(loci, chromosomes)
    rows, spans = places(annotation, chromosomes)
    if not len(rows):
        raise DataError(
            f"{source} has the chromosomes {listed(annotation['chromosome'].unique(), 3)}, and the "
            f"alignments {listed(chromosomes, 3)}. Give an annotation of the same genome."
        )
    lows, highs = merged([spans])
    return np.searchsorted(lows, ends) > np.searchsorted(highs, starts, side="right")
