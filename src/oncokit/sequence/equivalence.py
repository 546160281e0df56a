"""From alignments in any order to equivalence classes: reads that align alike, counted once."""

import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from types import ModuleType
from typing import IO

import numpy as np

from oncokit.compute.arrays import Array, namespace, to_host
from oncokit.compute.threads import spread
from oncokit.io import alignments as bam
from oncokit.kernels import mixture as kernels
from oncokit.sequence.longtables import group_sums, running, runs

LONGEST_FRAGMENT = 1 << 16
_HELD = 1 << 20  # alignments in memory at once; the rest wait in a temporary file
_PARTS = 256
_RANGES = 64  # of keys, whose classes are merged apart


@dataclass(frozen=True, eq=False)
class Classes:
    """Class i has `counts[i]` reads, and the entries from `firsts[i]`, `sizes[i]` of them.

    An entry is reference << 8 | edits beyond the read's best alignment. `edits` is twice the edits
    per mate in the best alignment, added up over the class.
    """

    keys: Array
    counts: Array
    edits: Array
    firsts: Array
    sizes: Array
    entries: Array

    def distinct(self) -> "Classes":
        """Equal classes added up, in the order of their keys, with no gaps among the entries."""
        xp = namespace(self.keys)
        chosen, counts, edits = group_sums(self.keys, self.counts, self.edits)
        sizes = self.sizes[chosen]
        packed = running(sizes)
        entries = xp.empty(int(packed[-1]), np.int64)
        kernels.pack(len(chosen), self.entries, self.firsts[chosen], packed, entries)
        return Classes(self.keys[chosen], counts, edits, packed[:-1], sizes, entries)

    def by_range(self) -> list["Classes"]:
        """Distinct classes, cut where the leading bits of their keys change."""
        xp = namespace(self.keys)
        lowest = xp.arange(_RANGES, dtype=np.uint64) * np.uint64((1 << 64) // _RANGES)
        rows = xp.concatenate([xp.searchsorted(self.keys, lowest), xp.full(1, len(self.keys))])
        places = to_host(running(self.sizes)[rows]).tolist()
        return [
            Classes(
                self.keys[a:b], self.counts[a:b], self.edits[a:b], self.firsts[a:b] - first,
                self.sizes[a:b], self.entries[first:last],
            )
            for (a, b), (first, last) in zip(
                pairwise(to_host(rows).tolist()), pairwise(places), strict=True
            )
        ]  # fmt: skip

    def on_host(self) -> "Classes":
        return Classes(*map(to_host, vars(self).values()))


def classify(names: Array, hits: Array, threads: int = 1) -> Classes:
    """The classes of some reads, from all their `hits` as `kernels.classify` takes them."""
    xp = namespace(names)
    order, bounds = runs(names)
    hits, reads = hits[order], len(bounds) - 1
    sizes, edits, keys = (xp.empty(reads, kind) for kind in (np.int64, np.int64, np.uint64))
    kernels.classify(reads, bounds, hits, sizes, keys, edits, threads=threads)
    return Classes(keys, xp.ones(reads, np.int64), edits, bounds[:-1], sizes, hits).distinct()


def _joined(parts: list[Classes]) -> Classes:
    xp, names = namespace(parts[0].keys), vars(parts[0]).keys() - {"firsts"}
    joined = {name: xp.concatenate([vars(part)[name] for part in parts]) for name in names}
    return Classes(**joined, firsts=running(joined["sizes"])[:-1])


class Tally:
    """What one pass over a file learns beside the classes.

    `fragments[n]` counts reads or pairs that span n bases; `bases / mates` is a mate's mean length.
    """

    def __init__(self) -> None:
        self.unaligned = self.bases = self.mates = 0
        self.fragments = np.zeros(LONGEST_FRAGMENT + 1, np.int64)

    def add(self, batch: bam.Alignments) -> tuple[np.ndarray, np.ndarray]:
        """Count a batch, and return the names and hits of its alignments."""
        flag = batch.flag
        paired = flag & bam.PAIRED != 0
        usable = flag & (bam.UNMAPPED | bam.FAILED | bam.SUPPLEMENTARY) == 0
        lost = flag & (bam.UNMAPPED | bam.SECOND | bam.SECONDARY) == bam.UNMAPPED
        self.unaligned += int(np.sum(lost & (~paired | (flag & bam.MATE_UNMAPPED != 0))))
        primary = usable & (flag & bam.SECONDARY == 0)
        self.bases += int(batch.span[primary].sum())
        self.mates += int(np.count_nonzero(primary))
        spans = np.where(paired, batch.template * (flag & bam.PROPER != 0), batch.span)[primary]
        found = np.bincount(np.minimum(spans[spans > 0], LONGEST_FRAGMENT))
        self.fragments[: len(found)] += found
        detail = (flag & bam.SECOND) << 9 | batch.edits.clip(0, 0xFFFF)
        return batch.name[usable], (batch.reference.astype(np.int64) << 32 | detail)[usable]


def collapse(
    batches: Iterable[bam.Alignments], xp: ModuleType = np, threads: int = 1
) -> tuple[Classes | None, Tally]:
    """A file's classes, on the host, or None if nothing aligned."""
    tally = Tally()
    with tempfile.TemporaryFile(prefix="oncokit-") as spill:
        return classes_of(_by_read(map(tally.add, batches), spill), xp, threads), tally


def classes_of(
    shares: Iterable[tuple[np.ndarray, np.ndarray]], xp: ModuleType = np, threads: int = 1
) -> Classes | None:
    """From shares of names and hits that split no read.

    Merging waits until the new classes are as many as the known ones, so that its cost is linear,
    and takes a range of keys at a time, so that it stays in the cache.
    """
    ranges: list[list[Classes]] = [[] for _ in range(_RANGES)]
    known = new = 0

    def merge(parts: list[Classes]) -> int:
        parts[:] = [_joined(parts).distinct()]
        return len(parts[0].keys)

    for names, hits in shares:
        found = classify(xp.asarray(names), xp.asarray(hits), threads)
        for parts, part in zip(ranges, found.by_range(), strict=True):
            parts += [part] * bool(len(part.keys))
        if (new := new + len(found.keys)) > max(_HELD, known):
            known, new = sum(spread(merge, list(filter(None, ranges)), threads)), 0
    spread(merge, [parts for parts in ranges if len(parts) > 1], threads)
    return _joined([parts[0].on_host() for parts in ranges if parts]) if any(ranges) else None


def _by_read(
    batches: Iterable[tuple[np.ndarray, np.ndarray]], spill: IO[bytes]
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Names and hits, in shares that fit in memory and split no read."""
    held: list[np.ndarray] = []
    sizes: list[np.ndarray] = []  # of each part, in each run that was written

    def write() -> None:
        rows = np.concatenate(held)
        parts = rows[:, 0].astype(np.uint8)
        spill.write(rows.take(np.argsort(parts, kind="stable"), axis=0).data)
        sizes.append(np.bincount(parts, minlength=_PARTS))
        held.clear()

    for names, hits in batches:
        if len(names):
            held.append(np.stack([names.view(np.int64), hits], axis=1))
        if sum(map(len, held)) >= _HELD:
            write()
    if held and not sizes:
        rows = np.concatenate(held)
        yield rows[:, 0].copy(), rows[:, 1].copy()
        return
    if held:
        write()
    if not sizes:
        return
    ends = np.cumsum(sizes).reshape(-1, _PARTS)
    starts = ends - sizes
    for share in np.array_split(np.arange(_PARTS), min(ends[-1, -1] // _HELD + 1, _PARTS)):
        pieces = []
        for low, high in zip(starts[:, share[0]], ends[:, share[-1]], strict=True):
            spill.seek(16 * low)
            pieces.append(spill.read(16 * (high - low)))
        if len(rows := np.frombuffer(b"".join(pieces), np.int64).reshape(-1, 2)):
            yield rows[:, 0].copy(), rows[:, 1].copy()
