"""A marker's abundance in a sample, the same from its reads as from its table of counts."""

from collections.abc import Sequence
from types import ModuleType

import numpy as np

from oncokit.assays.kmers.budget import shared_by_tasks
from oncokit.assays.kmers.samples import Reading, Sample, no_kmers
from oncokit.compute.arrays import Array, to_host
from oncokit.compute.site import Arrays, Site
from oncokit.io.reads import Reads
from oncokit.kernels.kmers import NO_KMER
from oncokit.sequence.index import KeyIndex
from oncokit.sequence.kmers import batched, kmers_at
from oncokit.sequence.kmertable import KmerTable, read_partitions

PER = 1e9  # abundances are per billion k-mers
PSEUDOCOUNT = 0.01


def log_abundance(values: np.ndarray) -> np.ndarray:
    return np.log10(values + PSEUDOCOUNT)


def marker_index(values: np.ndarray, signs: np.ndarray) -> np.ndarray:
    """Mean log abundance of the markers of sign 1, minus that of those of sign -1.

    values: (samples, markers). A side with no markers counts as if they were all absent.
    """
    logs = log_abundance(values) - log_abundance(np.zeros(1))
    up, down = (logs[:, signs == s].sum(axis=1) / max((signs == s).sum(), 1) for s in (1, -1))
    return up - down


class Panel:
    """Markers' distinct k-mers, ready to be looked up on a device."""

    def __init__(self, sequences: Sequence[str], k: int, xp: ModuleType) -> None:
        reads = Reads.of(sequences)
        found = kmers_at([reads.codes], k)
        real = found != NO_KMER
        owners = np.repeat(np.arange(len(reads)), reads.lengths + 1)[real]
        kmers, positions = np.unique(found[real], return_inverse=True)
        pairs = np.unique(owners << 32 | positions)
        self.owners, self.positions = pairs >> 32, pairs & 0xFFFFFFFF
        self.sizes = np.bincount(self.owners, minlength=len(reads))
        self.index, self.xp = KeyIndex(xp.asarray(kmers)), xp

    def hits(self, kmers: Array) -> tuple[Array, Array]:
        """Which of these k-mers are the markers', and their positions in the index."""
        positions = self.index.find(kmers)
        rows = self.xp.flatnonzero(positions >= 0)
        return rows, positions[rows]

    def abundances(self, counts: np.ndarray, depth: int) -> np.ndarray:
        """Each marker's mean count, with counts capped at one more than twice its upper quartile.

        The cap keeps a stretch that an abundant genome shares from standing for the marker.
        """
        own = np.minimum(counts[self.positions], 0xFFFFFFFF)
        ordered = np.sort(self.owners << 32 | own) & 0xFFFFFFFF
        quartiles = ordered[np.cumsum(self.sizes) - 1 - self.sizes // 4]
        capped = np.minimum(own, 2 * quartiles[self.owners] + 1)
        return np.bincount(self.owners, capped) / self.sizes * (PER / depth)


def from_table(shared: tuple[tuple[str, ...], int], table: KmerTable, site: Site) -> Arrays:
    """shared: the markers' sequences, and k."""
    panel = shared_by_tasks(site, shared, lambda: Panel(*shared, site.xp))
    counts = np.zeros(panel.index.size, np.int64)
    memory = int(site.memory * site.share) // 8
    for kmers, own in read_partitions(table.partitions, site.xp, memory):
        rows, positions = panel.hits(kmers)
        counts[to_host(positions)] = to_host(own[rows])
    return {"abundances": panel.abundances(counts, table.total)}


def from_reads(shared: tuple[tuple[str, ...], int], sample: Sample, site: Site) -> Arrays:
    k, xp = shared[1], site.xp
    panel = shared_by_tasks(site, shared, lambda: Panel(*shared, xp))
    reading, counts, depth = Reading(sample, k), np.zeros(panel.index.size, np.int64), 0
    chunks = (reads.codes for i in range(len(sample.files)) for reads in reading.file(i))
    for batch in batched(chunks, 1 if xp is np else int((1 << 24) * site.share)):
        kmers = kmers_at(batch, k, xp)
        depth += int(xp.count_nonzero(kmers != NO_KMER))
        np.add.at(counts, to_host(panel.hits(kmers)[1]), 1)
    reading.check()
    if not depth:
        raise no_kmers(sample, sum(reading.reads), k)
    return {
        "abundances": panel.abundances(counts, depth),
        "depth": np.array(depth),
        "reads": np.array(sum(reading.reads)),
        "checksums": np.array(reading.checksums, np.uint64),
    }
