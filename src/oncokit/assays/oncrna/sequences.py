"""A FASTQ file's inserts: counted against a library, or listed to build one."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from oncokit.compute.arrays import Array, namespace, to_host
from oncokit.compute.site import Arrays, Site
from oncokit.io.reads import Reads, read_chunks
from oncokit.kernels.mixture import pack
from oncokit.kernels.trimming import low_complexity
from oncokit.sequence.adapters import Trimming
from oncokit.sequence.index import KeyIndex
from oncokit.sequence.trimming import SHORTEST, read_inserts, word_keys

LENGTHS = 101  # of inserts, tallied from 0; the last holds all longer ones
SHARED_WORD = 18  # bases in common that make an RNA a piece or an isoform of an annotated one


@dataclass(frozen=True, eq=False)
class Counting:
    """`keys` are the library's, and `token` names them in a worker's memory."""

    trimming: Trimming
    keys: np.ndarray
    token: str


def count_sequences(job: Counting, task: tuple[Path, str], site: Site) -> Arrays:
    """task: the file and its checksum. Reads with the same insert and UMI count once."""
    xp = site.xp
    index = site.load(job.token, lambda: KeyIndex(xp.asarray(job.keys)))
    lengths, counts = xp.zeros(LENGTHS + 1, np.int64), xp.zeros(len(job.keys), np.int64)
    found, tags, tagged = [], [], []
    for inserts in read_inserts(task[0], job.trimming, xp):
        lengths += xp.bincount(xp.minimum(inserts.lengths + 1, LENGTHS), minlength=LENGTHS + 1)
        usable = inserts.lengths >= SHORTEST
        places = index.find(inserts.keys)
        hit = usable & (places >= 0)
        if inserts.kit.umi:
            marked = usable & (inserts.tags > 0)
            tags.append(inserts.tags[marked])
            tagged.append((inserts.tags[hit & marked], places[hit & marked]))
            hit &= ~marked
        found.append(places[hit])
        if len(found) >= 256:
            counts += _tally(found, len(counts))
            found = []
    with_umi = duplicates = 0
    if tags:
        ordered = xp.sort(xp.concatenate(tags))
        with_umi, duplicates = len(ordered), int((ordered[1:] == ordered[:-1]).sum())
        molecules, places = map(xp.concatenate, zip(*tagged, strict=True))
        found.append(places[xp.unique(molecules, return_index=True)[1]])
    counts, lengths = to_host(counts + _tally(found, len(counts))), to_host(lengths)
    return {
        "columns": np.flatnonzero(counts).astype(np.int32),
        "counts": counts[counts > 0],
        "reads": lengths.sum(),
        "lengths": lengths[1:],
        "with_umi": np.array(with_umi),
        "duplicates": np.array(duplicates),
        "kit": np.array(inserts.kit.name),
    }


def _tally(places: list[Array], size: int) -> Array:
    if not sum(map(len, places)):
        return 0
    xp = namespace(places[0])
    return xp.bincount(xp.concatenate(places), minlength=size)


def list_sequences(trimming: Trimming, task: tuple[Path, str, bool], site: Site) -> Arrays:
    """A sample's distinct inserts as sorted keys; with the task's last field, their bases too."""
    keys = np.empty(0, np.uint64)
    known, index = Reads.of([]), KeyIndex(keys)
    fresh: list[tuple[np.ndarray, Reads]] = []

    def absorb() -> None:
        nonlocal keys, known, index
        keys, first = np.unique(np.concatenate([keys, *(k for k, _ in fresh)]), return_index=True)
        parts = [known, *(reads for _, reads in fresh)]
        lengths = np.concatenate([part.lengths for part in parts])
        codes = np.concatenate([part.codes for part in parts])
        known = _pieces(codes, (np.cumsum(lengths + 1) - lengths - 1)[first], lengths[first])
        index = KeyIndex(keys)
        fresh.clear()

    for inserts in read_inserts(task[0], trimming, site.xp):
        own, lengths = to_host(inserts.keys), to_host(inserts.lengths)
        new = np.flatnonzero((lengths >= SHORTEST) & (own > 0) & (index.find(own) < 0))
        firsts = inserts.reads.offsets[new] + inserts.kit.front
        fresh.append((own[new], _pieces(inserts.reads.codes, firsts, lengths[new])))
        if sum(len(k) for k, _ in fresh) > max(len(keys), 1 << 15):
            absorb()
    absorb()
    simple = low_complexity(known.codes, known.offsets[:-1], known.lengths)
    found = {"keys": keys[~simple], "simple": keys[simple], "kit": np.array(inserts.kit.name)}
    if task[2]:
        found |= {"codes": known.codes, "firsts": known.offsets[:-1][~simple]}
        found["lengths"] = known.lengths[~simple].astype(np.int32)
    return found


def _pieces(codes: np.ndarray, firsts: np.ndarray, lengths: np.ndarray) -> Reads:
    offsets = np.concatenate([[0], np.cumsum(lengths + 1)])
    out = np.empty(offsets[-1], np.uint8)
    pack(len(firsts), codes, firsts, offsets, out)
    return Reads(out, offsets)


def annotated(candidates: Reads, path: Path, threads: int) -> np.ndarray:
    """Which candidates lie within one of this file's sequences, or share `SHARED_WORD` bases."""
    sizes = np.minimum(candidates.lengths, SHARED_WORD)
    words = candidates.lengths - sizes + 1
    owners = np.repeat(np.arange(len(candidates)), words)
    firsts = (
        candidates.offsets[owners] + np.arange(len(owners)) - (np.cumsum(words) - words)[owners]
    )
    keys = np.empty(len(owners), np.uint64)
    for size in np.unique(sizes).tolist():
        alike = sizes[owners] == size
        keys[alike] = word_keys(candidates.codes, firsts[alike], size)
    distinct, which = np.unique(keys, return_inverse=True)
    index, seen = KeyIndex(distinct), np.zeros(len(distinct) + 1, bool)
    for reads in read_chunks(path, overlap=SHARED_WORD - 1):
        for size in np.unique(sizes).tolist():
            starts = np.arange(max(len(reads.codes) - size + 1, 0))
            seen[index.find(word_keys(reads.codes, starts, size, threads))] = True
    return np.bincount(owners, seen[which], len(candidates)) > 0
