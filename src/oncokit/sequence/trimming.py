"""Small RNA reads as inserts: trimmed, hashed, and with the copies of one molecule marked."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

import numpy as np

from oncokit.compute.arrays import Array
from oncokit.errors import DataError
from oncokit.io.reads import CHUNK, Reads, encode, read_chunks
from oncokit.kernels import trimming as kernels
from oncokit.sequence.adapters import KITS, Kit, Trimming

SHORTEST = 15


@dataclass(frozen=True, eq=False)
class Inserts:
    """For each of `reads`, on the device: see `kernels.trim`. An insert with an N has the key 0."""

    reads: Reads
    kit: Kit
    lengths: Array
    keys: Array
    tags: Array


def trim(reads: Reads, kit: Kit, xp: ModuleType = np) -> Inserts:
    adapter, count = encode(kit.adapter), len(reads)
    matches = (adapter == np.arange(5)[:, None]) | (adapter == 4)
    bits = np.uint64(1) << np.arange(len(adapter), dtype=np.uint64)
    masks = np.stack([(way * bits).sum(axis=1) for way in (matches, matches[:, ::-1])])
    lengths, keys = xp.empty(count, np.int64), xp.empty(count, np.uint64)
    tags = xp.empty(count * bool(kit.umi), np.uint64)
    arrays = map(xp.asarray, (reads.codes, reads.offsets, masks))
    kernels.trim(count, *arrays, len(adapter), kit.front, kit.back, kit.umi, lengths, keys, tags)
    return Inserts(reads, kit, lengths, keys, tags)


def sequence_keys(sequences: Reads) -> np.ndarray:
    """The keys that `trim` gives to inserts with these sequences."""
    return trim(sequences, KITS["none"]).keys


def word_keys(codes: np.ndarray, firsts: np.ndarray, size: int, threads: int = 1) -> np.ndarray:
    """The keys of the `size` bases from each of `firsts`."""
    keys = np.empty(len(firsts), np.uint64)
    kernels.hash_words(len(firsts), codes, firsts, size, keys, threads=threads)
    return keys


def read_inserts(path: Path, trimming: Trimming, xp: ModuleType = np) -> Iterator[Inserts]:
    """A file's reads, a chunk at a time. The next chunk is read while this one is used."""
    chunks = read_chunks(path, size=CHUNK if xp is np else 16 * CHUNK)
    if (reads := next(chunks, None)) is None:
        raise DataError(f"{path} holds no reads. Leave this sample out, or check the file.")
    kit = trimming.kit(reads, path)
    with ThreadPoolExecutor(1) as pool:
        while reads is not None:
            coming = pool.submit(next, chunks, None)  # type: ignore[call-overload,unused-ignore]
            yield trim(reads, kit, xp)
            reads = coming.result()
