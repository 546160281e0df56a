"""Paths through a de Bruijn graph of canonical k-mers, heaviest first."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from oncokit.kernels.kmers import reverse_complement
from oncokit.kernels.spelling import walk
from oncokit.sequence.index import KeyIndex


@dataclass(frozen=True, eq=False)
class Contig:
    """`nodes` are the positions, in the graph, of the k-mers that `codes` spell."""

    nodes: np.ndarray
    codes: np.ndarray


def assemble(
    kmers: np.ndarray, weights: np.ndarray, k: int, seeds: np.ndarray, least: int
) -> Iterator[Contig]:
    """Contigs of `least` k-mers or more, that share none.

    Each grows both ways from the heaviest unused seed, by the heaviest next k-mer, so it passes
    sequencing errors and takes the commoner allele. kmers: ascending; seeds: a mask of them.
    """
    strands = np.stack([kmers, reverse_complement(kmers, k)], axis=1).ravel()
    following = _heaviest_successors(kmers, strands, weights, k)
    starts = np.flatnonzero(seeds)
    starts = starts[np.argsort(-weights[starts].astype(np.int64), stable=True)]
    path, ends = np.empty(len(kmers), np.int64), np.zeros(len(starts) + 1, np.int64)
    count = walk(following, starts, least, np.zeros(len(kmers), bool), path, ends)
    shifts = np.arange(2 * k - 2, 0, -2, dtype=np.uint64)
    for low, high in pairwise(ends[: count + 1].tolist()):
        spelled = strands[path[low:high]]
        codes = np.concatenate([spelled[0] >> shifts, spelled]) & np.uint64(3)
        yield Contig(path[low:high] >> 1, codes.astype(np.uint8))


def _heaviest_successors(
    kmers: np.ndarray, strands: np.ndarray, weights: np.ndarray, k: int
) -> np.ndarray:
    """For each strand (2 × node, + 1 if reversed), the strand that follows it, or -1."""
    index, mask = KeyIndex(kmers), np.uint64((1 << 2 * k) - 1)
    following = np.full(len(strands), -1, np.int32)
    padded = np.append(weights.astype(np.int64), -1)
    for low in range(0, len(strands), 1 << 16):
        bases = np.arange(4, dtype=np.uint64)
        forward = (strands[low : low + (1 << 16), None] << np.uint64(2) | bases) & mask
        backward = reverse_complement(forward, k)
        nodes = index.find(np.minimum(forward, backward).ravel()).reshape(-1, 4)
        best = np.arange(len(nodes)), padded[nodes].argmax(axis=1)
        strand = 2 * nodes[best] + (backward[best] < forward[best])
        following[low : low + len(nodes)] = np.maximum(strand, -1)
    return following
