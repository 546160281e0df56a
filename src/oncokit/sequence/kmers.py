"""Canonical k-mers as arrays, on either device.

A k-mer is a uint64 of two bits a base, the lesser of its two strands. Neighbouring k-mers that
share their minimizer travel together as one 16-byte record, at about 1.7 bytes a k-mer.
"""

from collections.abc import Iterator, Sequence
from types import ModuleType

import numpy as np

from oncokit.compute.arrays import Array, namespace
from oncokit.errors import UsageError
from oncokit.io.reads import OTHER
from oncokit.kernels import kmers, tallies
from oncokit.kernels.kmers import MINIMIZER, SPAN
from oncokit.sequence.longtables import count_keys, group_sums, running

LONGEST_K = 31
MOST_COUNT = np.iinfo(np.uint32).max
_LEAD = 32  # codes of padding before the first base


def check_k(k: int, least: int = 1) -> None:
    if not least <= k <= LONGEST_K:
        raise UsageError(f"-k takes {least} to {LONGEST_K} here, not {k}.")


def batched(pieces: Iterator[Array], least: int) -> Iterator[list[Array]]:
    """Consecutive pieces, in lists of `least` rows or more, but for the last."""
    batch, size = [], 0
    for piece in pieces:
        batch.append(piece)
        size += len(piece)
        if size >= least:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def padded(pieces: Sequence[np.ndarray], xp: ModuleType = np) -> Array:
    """Codes on the device, in whole spans and a margin that the kernels may read."""
    size = _LEAD + sum(map(len, pieces))
    codes = xp.empty((size // SPAN + 4) * SPAN, np.uint8)
    codes[:_LEAD], codes[size:] = OTHER, OTHER
    if xp is np:
        np.concatenate(pieces, out=codes[_LEAD:size])
    else:
        codes[_LEAD:size] = xp.asarray(np.concatenate(pieces))
    return codes


def _packed_bases(codes: Array) -> Array:
    words = namespace(codes).empty(len(codes) // 32, np.uint64)
    kmers.pack_bases(len(codes) // SPAN, codes.view(np.uint64), words)
    return words


def _packed_flags(flags: Array) -> tuple[Array, Array]:
    """64 to a word, and then a word of none; and how many are set in the word before each."""
    xp, items = namespace(flags), len(flags) // 64
    bits, sizes = xp.zeros(items + 1, np.uint64), xp.zeros(items + 1, np.int64)
    kmers.pack_edges(items, flags.view(np.uint64), bits, sizes[1:])
    return bits, sizes


def _minimizers(codes: Array, k: int) -> tuple[Array, int]:
    """Each k-mer's least m-mer hash (0 where there is no k-mer), and how many spans have them."""
    xp, spans, m = namespace(codes), len(codes) // SPAN, min(k, MINIMIZER)
    window = k - m + 1
    stride = min(window, 5)
    hashes, minima = (xp.empty((spans - margin) * SPAN, np.uint32) for margin in (1, 2))
    kmers.hash_mmers(spans - 1, codes, m, hashes)
    kmers.window_minima(spans - 2, hashes, 1, stride - 1, minima)
    kmers.window_minima(spans - 3, minima, stride, window - stride, hashes)
    return hashes, spans - 3


def kmers_at(pieces: Sequence[np.ndarray], k: int, xp: ModuleType = np) -> Array:
    """The k-mer that starts at each of the host's codes, end to end, or NO_KMER."""
    codes = padded(pieces, xp)
    others, spans = _packed_flags(codes == OTHER)[0].view(np.uint32), len(codes) // SPAN - 3
    out = xp.empty(spans * SPAN, np.uint64)
    kmers.kmers_from(spans, _packed_bases(codes), others, k, out)
    return out[_LEAD : _LEAD + sum(map(len, pieces))]


def to_records(codes: Array, k: int, partitions: int) -> tuple[Array, Array]:
    """The k-mers of `padded` codes as (records, 2) words, and each record's partition."""
    xp = namespace(codes)
    (minima, spans), words = _minimizers(codes, k), _packed_bases(codes)
    flags = xp.empty(spans * SPAN, bool)
    kmers.mark_edges(spans, minima, flags)
    edges, sizes = _packed_flags(flags)
    through = xp.cumsum(sizes)
    count = int(through[-1])
    records, homes = xp.empty((count, 2), np.uint64), xp.empty(count, np.uint16)
    kmers.cut_records(len(edges) - 1, words, minima, edges, through, partitions, records, homes)
    return records, homes


def by_partition(parts: Sequence[tuple[Array, Array]], partitions: int) -> tuple[Array, list[int]]:
    """The records of several `to_records`, a partition after another; and where each starts."""
    xp = namespace(parts[0][0])
    sizes = sum(xp.bincount(homes, minlength=partitions + 1) for _, homes in parts if len(homes))
    starts = running(sizes)[:-1]
    bounds = starts.tolist()
    if xp is np:  # four times as quick as a sort, but one record after another
        out, cursors = np.empty((bounds[-1] + 1, 2), np.uint64), starts.astype(np.uint64)
        for records, homes in parts:
            tallies.deal(records, homes, cursors, out)
        return out[:-1], bounds
    records, homes = map(xp.concatenate, zip(*parts, strict=True))
    return records.take(xp.argsort(homes)[: bounds[-1]], axis=0), bounds


def count_records(records: Array, k: int) -> tuple[Array, Array]:
    """The distinct k-mers of the records, ascending, and their uint32 counts."""
    xp = namespace(records)
    ends = xp.cumsum(records[:, 1] & np.uint64(63))
    found = xp.empty(int(ends[-1]) + 1 if len(ends) else 1, np.uint64)
    block = 4096 if xp is np else 1
    kmers.expand_records(-(-len(records) // block), records, ends, k, block, found)
    return count_keys(found)


def add_counts(parts: Sequence[tuple[Array, Array]]) -> tuple[Array, Array]:
    """Several tables of k-mers and counts as one. Counts stop at 2³² - 1."""
    xp = namespace(parts[0][0])
    keys, counts = map(xp.concatenate, zip(*parts, strict=True))
    rows, total = group_sums(keys, counts)
    return keys[rows], xp.minimum(total, MOST_COUNT).astype(np.uint32)
