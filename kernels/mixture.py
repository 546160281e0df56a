"""Alignments to equivalence classes, and the sparse products of expectation-maximisation."""

from numpy import arange, float64, int64, uint64

from oncokit.kernels.bootstrap import GOLDEN, mix
from oncokit.kernels.intrinsics import Array, Scalar, across, lane, total
from oncokit.kernels.launch import cpu_function, device_function, kernel, team_kernel

MOST_EXTRA = 4  # edits beyond a read's best alignment that are told apart
LONE = 1 << 20  # the cost of aligning only one mate, above any count of edits


@device_function
def shell_sort(values: Array, low: int, high: int) -> None:
    gap = int64(high - low)
    while gap > 1:
        gap = gap // 3 if gap > 8 else int64(1)
        for i in range(low + gap, high):
            value = values[i]
            j = int64(i)
            while j - gap >= low and values[j - gap] > value:
                values[j] = values[j - gap]
                j -= gap
            values[j] = value


@kernel
def classify(
    start: int, stop: int, step: int,
    bounds: Array, hits: Array, sizes: Array, keys: Array, edits: Array,
) -> None:  # fmt: skip
    """Reduce each read's hits to its class. A thread takes a read, hits[bounds[i]:bounds[i + 1]].

    A hit comes as reference << 32 | mate << 16 | edits. The first `sizes[i]` leave as
    reference << 8 | extra edits, one per reference, ascending. Where some reference has both mates,
    those with one are dropped. `keys` hashes the class; `edits` is twice the best edits per mate.
    """
    for read in range(start, stop, step):
        low = bounds[read]
        high = bounds[read + 1]
        shell_sort(hits, low, high)
        end = low
        previous = int64(-1)
        for i in range(low, high):
            hit = hits[i]
            if hit >> 32 != previous >> 32:
                hits[end] = ((hit >> 32) << 32) + LONE + (hit & 0xFFFF)
                end += 1
            elif hit >> 16 != previous >> 16:
                hits[end - 1] += (hit & 0xFFFF) - LONE
            previous = hit
        best = int64(2 * LONE)
        for i in range(low, end):
            best = min(best, hits[i] & 0xFFFFFF)
        key = uint64(0)
        size = int64(0)
        for i in range(low, end):
            cost = hits[i] & 0xFFFFFF
            if (cost < LONE) == (best < LONE):
                entry = ((hits[i] >> 32) << 8) + min(cost - best, int64(MOST_EXTRA))
                hits[low + size] = entry
                size += 1
                key = mix(key + GOLDEN + uint64(entry))
        sizes[read] = size
        keys[read] = key
        edits[read] = best if best < LONE else 2 * (best - LONE)


@kernel
def pack(
    start: int, stop: int, step: int, source: Array, firsts: Array, bounds: Array, out: Array
) -> None:
    """out[bounds[i]:bounds[i + 1]] = source[firsts[i]:...]. A thread takes a row."""
    for row in range(start, stop, step):
        shift = firsts[row] - bounds[row]
        for i in range(bounds[row], bounds[row + 1]):
            out[i] = source[i + shift]


@device_function
def root_of(parents: Array, node: Scalar) -> Scalar:
    while parents[node] != node:
        parents[node] = parents[parents[node]]
        node = parents[node]
    return node


@cpu_function
def linked(bounds: Array, columns: Array, size: int) -> Array:
    """For each of a CSR matrix's `size` columns, the first that rows link it to, at any remove.

    SciPy's routine would copy the matrix twice, and take longer to import than a small job takes.
    """
    parents = arange(size)
    for row in range(len(bounds) - 1):
        for i in range(bounds[row] + 1, bounds[row + 1]):
            a, b = root_of(parents, int64(columns[i - 1])), root_of(parents, int64(columns[i]))
            parents[max(a, b)] = min(a, b)
    for column in range(size):
        parents[column] = parents[parents[column]]
    return parents


@kernel
def share_out(
    start: int, stop: int, step: int,
    bounds: Array, columns: Array, weights: Array, vector: Array, held: Array, counts: Array,
    out: Array,
) -> None:  # fmt: skip
    """out = counts / (held + matrix @ vector), for short CSR rows. A thread takes a row."""
    for row in range(start, stop, step):
        value = held[row]
        i = bounds[row]
        while i < bounds[row + 1]:
            value += weights[uint64(i)] * vector[columns[uint64(i)]]
            i += 1
        out[row] = counts[row] / value


@team_kernel
def multiply(
    start: int, stop: int, step: int,
    bounds: Array, columns: Array, weights: Array, vector: Array, out: Array,
) -> None:  # fmt: skip
    """out = matrix @ vector, for a CSR matrix of long rows. A team takes a row."""
    for row in range(start, stop, step):
        value = float64(0)
        for i in across(bounds[row], bounds[row + 1]):
            value += weights[uint64(i)] * vector[columns[uint64(i)]]
        value = total(value)
        if lane() == 0:
            out[row] = value
