"""K-mers back into sequences: paths through a graph, and lines of text."""

import numpy as np

from oncokit.kernels.launch import cpu_function


@cpu_function
def walk(
    following: np.ndarray, starts: np.ndarray, least: int,
    used: np.ndarray, path: np.ndarray, ends: np.ndarray,
) -> int:  # fmt: skip
    """Follow strands both ways from each unused start. Returns how many paths have `least` nodes.

    Those lie end to end in `path`, up to `ends`. A strand is 2 × its node, + 1 if reversed.
    """
    count = 0
    for start in starts:
        if used[start]:
            continue
        first = at = ends[count]
        strand = 2 * start + 1
        for side in range(2):
            while strand >= 0 and not used[strand >> 1]:
                used[strand >> 1], path[at] = True, strand
                strand, at = following[strand], at + 1
            if side == 0:  # that was leftwards, along the other strand
                for i in range((at - first + 1) // 2):
                    left, right = path[first + i], path[at - 1 - i]
                    path[first + i], path[at - 1 - i] = right ^ 1, left ^ 1
                strand = following[2 * start]
        if at - first >= least:
            count += 1
            ends[count] = at
    return count


@cpu_function
def spell(kmers: np.ndarray, counts: np.ndarray, k: int, text: np.ndarray) -> int:
    """A line of bases, a tab and the count for each k-mer. Returns the bytes written."""
    at = 0
    for row in range(len(kmers)):
        for i in range(k):
            base = (np.int64(kmers[row]) >> (2 * (k - 1 - i))) & 3
            text[np.uint64(at + i)] = (0x54474341 >> (8 * base)) & 255  # ACGT
        count, digits = np.int64(counts[row]), 1
        while count >= 10**digits:
            digits += 1
        text[at + k], text[at + k + digits + 1] = 9, 10
        for i in range(digits, 0, -1):
            text[at + k + i], count = 48 + count % 10, count // 10
        at += k + digits + 2
    return at
