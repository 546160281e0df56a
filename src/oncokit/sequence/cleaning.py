"""What assembled sequences should not hold: adapters, low complexity and each other."""

import functools
from collections.abc import Sequence

import numpy as np

from oncokit.io.reads import Reads
from oncokit.kernels.kmers import NO_KMER
from oncokit.sequence.index import KeyIndex
from oncokit.sequence.kmers import kmers_at

ADAPTERS = {
    "TruSeq read 1": "AGATCGGAAGAGCACACGTCTGAACTCCAGTCAC",
    "TruSeq read 2": "AGATCGGAAGAGCGTCGTGTAGGGAAAGAGTGT",
    "Nextera read 1": "CTGTCTCTTATACACATCTCCGAGCCCACGAGAC",
    "Nextera read 2": "CTGTCTCTTATACACATCTGACGCTGCCGACGA",
    "Illumina P5": "AATGATACGGCGACCACCGAGATCTACAC",
    "Illumina P7": "CAAGCAGAAGACGGCATACGAGAT",
    "Illumina small RNA": "TGGAATTCTCGGGTGCCAAGGAACTCCAGTCAC",
    "MGI read 1": "AAGTCGGAGGCCAAGCGGTCTTAGGAAGACAA",
    "MGI read 2": "AAGTCGGATCGTAGCCATGTCGTTCTGTGAGCCAAGGAGTTG",
}
_ADAPTER_WORD = 16  # by chance, one in 12 million bases matches
_SHARED_WORD = 15
_WINDOW, _FEWEST_WORDS = 64, 26  # random sequence has about 57 distinct 4-mers in 64
_CONTAINED = 0.8


@functools.cache
def _adapter_words() -> KeyIndex:
    words = np.unique(kmers_at([Reads.of(list(ADAPTERS.values())).codes], _ADAPTER_WORD))
    return KeyIndex(words[words != NO_KMER])


def _covered(starts: np.ndarray, width: int) -> np.ndarray:
    """The positions within `width` of a True in `starts`, onwards."""
    running = np.cumsum(np.concatenate([np.zeros(width, int), starts]))
    return running[width:] > running[:-width]


def adapter_bases(codes: np.ndarray) -> np.ndarray:
    return _covered(_adapter_words().find(kmers_at([codes], _ADAPTER_WORD)) >= 0, _ADAPTER_WORD)


def low_complexity_bases(codes: np.ndarray) -> np.ndarray:
    """The bases in a window of few distinct 4-mers: runs, and repeats of a short unit."""
    starts = np.zeros(len(codes), bool)
    if len(codes) >= _WINDOW + 3:
        windows = np.lib.stride_tricks.sliding_window_view
        words = windows(codes.astype(np.int32), 4) @ np.array([64, 16, 4, 1], np.int32)
        ordered = np.sort(windows(words, _WINDOW)[::4], axis=1)
        distinct = 1 + np.count_nonzero(np.diff(ordered, axis=1), axis=1)
        starts[: 4 * len(distinct) : 4] = distinct < _FEWEST_WORDS
    return _covered(starts, _WINDOW + 3)


def redundant(sequences: Sequence[np.ndarray]) -> np.ndarray:
    """Which sequences lie mostly within longer ones, on either strand and despite mismatches."""
    if not sequences:
        return np.zeros(0, bool)
    lengths = np.array([len(codes) for codes in sequences])
    order = np.argsort(-lengths, stable=True)
    joined = np.concatenate([np.append(sequences[i], np.uint8(4)) for i in order])
    words, owner = kmers_at([joined], _SHARED_WORD), np.repeat(order, lengths[order] + 1)
    _, first, inverse = np.unique(words, return_index=True, return_inverse=True)
    seen = (owner[first[inverse]] != owner) & (words != NO_KMER)
    return np.bincount(owner, _covered(seen, _SHARED_WORD)) >= _CONTAINED * lengths
