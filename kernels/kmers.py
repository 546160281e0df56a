"""Canonical k-mers from base codes: A, C, G, T are 0 to 3, and the first base is the highest.

A team takes a span of positions, so that the CPU vectorises and the GPU's reads coalesce. Indices
are unsigned, which spares Numba its check for negative ones.
"""

from numpy import int64, uint8, uint16, uint32, uint64

from oncokit.kernels.bootstrap import mix
from oncokit.kernels.intrinsics import Array, Scalar, across
from oncokit.kernels.launch import device_function, kernel, team_kernel

SPAN = 1024
MINIMIZER = 11
USUAL_RUN = 24  # k-mers in a record, at most, outside repeats
NO_KMER = uint64(0xFFFFFFFFFFFFFFFF)
ODD = uint32(0x9E3779B1)
PAIRS, NIBBLES = uint64(0x3333333333333333), uint64(0x0F0F0F0F0F0F0F0F)
BYTES, HALVES = uint64(0x00FF00FF00FF00FF), uint64(0x0000FFFF0000FFFF)


@device_function
def reverse_complement(kmer: Scalar, k: Scalar) -> Scalar:
    x = ~kmer
    x = ((x >> uint64(2)) & PAIRS) | ((x & PAIRS) << uint64(2))
    x = ((x >> uint64(4)) & NIBBLES) | ((x & NIBBLES) << uint64(4))
    x = ((x >> uint64(8)) & BYTES) | ((x & BYTES) << uint64(8))
    x = ((x >> uint64(16)) & HALVES) | ((x & HALVES) << uint64(16))
    return ((x >> uint64(32)) | (x << uint64(32))) >> uint64(64 - 2 * k)


@device_function
def funnel(high: Scalar, low: Scalar, shift: Scalar) -> Scalar:
    """The 64 bits that start `shift` bits into two words."""
    return (high << shift) | ((low >> uint64(1)) >> (uint64(63) - shift))


@device_function
def ones(word: Scalar) -> Scalar:
    x = word - ((word >> uint64(1)) & uint64(0x5555555555555555))
    x = (x & PAIRS) + ((x >> uint64(2)) & PAIRS)
    return (((x + (x >> uint64(4))) & NIBBLES) * uint64(0x0101010101010101)) >> uint64(56)


@device_function
def trailing_zeros(word: Scalar) -> Scalar:
    return ones(~word & (word - uint64(1)))


@team_kernel
def hash_mmers(start: int, stop: int, step: int, codes: Array, m: int, out: Array) -> None:
    """out[i] = an odd hash of the canonical m-mer at i, or 0 if it holds another base."""
    drop, mask = uint32(2 * (MINIMIZER - m)), uint32((1 << (2 * m)) - 1)
    for item in range(start, stop, step):
        for offset in across(SPAN):
            i = uint64(item * SPAN + offset)
            forward, backward, other = uint32(0), uint32(0), uint32(0)
            for j in range(MINIMIZER):
                code = uint32(codes[i + uint64(j)])
                base = uint32(code & uint32(3))
                forward = uint32(uint32(forward << uint32(2)) | base)
                backward = uint32(backward | uint32(base << uint32(2 * j)))
                other = uint32(other | uint32((code & uint32(4)) << uint32(2 * j)))
            least = min(uint32(forward >> drop), uint32(uint32(~backward) & mask))
            hashed = uint32(uint32(least ^ ODD) * ODD)
            hashed = uint32(uint32(uint32(hashed ^ uint32(hashed >> uint32(15))) * ODD) | uint32(1))
            out[i] = uint32(0) if uint32(uint32(other >> uint32(2)) & mask) else hashed


@team_kernel
def window_minima(
    start: int, stop: int, step: int, values: Array, stride: int, last: int, out: Array
) -> None:
    """out[i] = the least of five values from i on, `stride` apart, but none past i + last."""
    a, b = uint64(min(stride, last)), uint64(min(2 * stride, last))
    c, d = uint64(min(3 * stride, last)), uint64(last)
    for item in range(start, stop, step):
        for offset in across(SPAN):
            i = uint64(item * SPAN + offset)
            near = min(values[i], min(values[i + a], values[i + b]))
            out[i] = min(near, min(values[i + c], values[i + d]))


@team_kernel
def mark_edges(start: int, stop: int, step: int, minima: Array, out: Array) -> None:
    """Whether a run of equal minima starts at i + 24. A repeat is cut, so that none is over 31."""
    for item in range(start, stop, step):
        for offset in across(SPAN):
            i = uint64(item * SPAN + offset)
            here = minima[i + uint64(24)]
            long = (uint8(uint8(offset) & uint8(7)) == 0) & (here == minima[i]) & (here != 0)
            out[i] = (here != minima[i + uint64(23)]) | long


@team_kernel
def pack_bases(start: int, stop: int, step: int, octets: Array, out: Array) -> None:
    """32 codes to a word. `octets` is the codes, viewed as little-endian uint64."""
    for item in range(start, stop, step):
        for offset in across(SPAN // 32):
            i = uint64(item * (SPAN // 32) + offset)
            word = uint64(0)
            for j in range(4):
                x = octets[i * uint64(4) + uint64(j)] & uint64(0x0303030303030303)
                x = ((x << uint64(2)) | (x >> uint64(8))) & BYTES
                x = ((x << uint64(4)) | (x >> uint64(16))) & HALVES
                word = (word << uint64(16)) | (
                    ((x << uint64(8)) | (x >> uint64(32))) & uint64(65535)
                )
            out[i] = word


@kernel
def pack_edges(start: int, stop: int, step: int, octets: Array, bits: Array, sizes: Array) -> None:
    """64 flags to a word, the first lowest, and how many are set. `octets` views the flags."""
    for item in range(start, stop, step):
        word = uint64(0)
        for j in range(8):
            gathered = (octets[uint64(item * 8 + j)] * uint64(0x0102040810204080)) >> uint64(56)
            word |= gathered << uint64(8 * j)
        bits[uint64(item)] = word
        sizes[uint64(item)] = int64(ones(word))


@kernel
def cut_records(
    start: int, stop: int, step: int,
    words: Array, minima: Array, edges: Array, through: Array, partitions: int,
    records: Array, homes: Array,
) -> None:  # fmt: skip
    """The run of k-mers from each edge: 61 bases and its length in two words, and its partition.

    Runs that are no k-mers go to a partition past the last. A thread takes a word of `edges`;
    `through` counts the edges before it.
    """
    for item in range(start, stop, step):
        bits, later = edges[item], edges[item + 1]
        for index in range(through[item], through[item + 1]):
            run, place = uint64(index), trailing_zeros(bits)
            bits &= bits - uint64(1)
            length = trailing_zeros(
                (bits >> place) | ((later << uint64(1)) << (uint64(63) - place))
            )
            first = uint64(item * 64 + 24) + place
            at, shift = first >> uint64(5), (first & uint64(31)) * uint64(2)
            a, b, c = words[at], words[at + uint64(1)], words[at + uint64(2)]
            records[run, 0] = funnel(a, b, shift)
            records[run, 1] = (funnel(b, c, shift) & ~uint64(63)) | (length & uint64(63))
            home = (uint64(uint32(minima[first] * ODD)) * uint64(partitions)) >> uint64(32)
            homes[run] = uint16(home) if minima[first] else uint16(partitions)


@device_function
def kmer_within(
    high: Scalar, low: Scalar, back_high: Scalar, back_low: Scalar, j: Scalar, k: Scalar
) -> Scalar:
    """The canonical k-mer at base j of two words, given those of their reverse complement."""
    shift, spare = uint64(2 * j), uint64(64 - 2 * k)
    backward = (back_low >> shift) | ((back_high << uint64(1)) << (uint64(63) - shift))
    return min(funnel(high, low, shift) >> spare, backward & (NO_KMER >> spare))


@kernel
def expand_records(
    start: int, stop: int, step: int, records: Array, ends: Array, k: int, block: int, out: Array
) -> None:
    """Each record's canonical k-mers, up to its place in `ends`. A thread takes a block.

    Where there is room, it writes a fixed number, which vectorises; the next covers the excess.
    """
    for item in range(start, stop, step):
        last = min((item + 1) * block, len(records))
        for record in range(item * block, last):
            high, low = records[uint64(record), 0], records[uint64(record), 1]
            back_high, back_low = reverse_complement(low, 32), reverse_complement(high, 32)
            length = low & uint64(63)
            first = ends[uint64(record)] - length
            if length <= uint64(USUAL_RUN) and first + uint64(USUAL_RUN) <= ends[uint64(last - 1)]:
                for j in range(USUAL_RUN):
                    out[first + uint64(j)] = kmer_within(high, low, back_high, back_low, j, k)
            else:
                for j in range(int64(length)):
                    out[first + uint64(j)] = kmer_within(high, low, back_high, back_low, j, k)


@team_kernel
def kmers_from(
    start: int, stop: int, step: int, words: Array, others: Array, k: int, out: Array
) -> None:
    """out[i] = the canonical k-mer at i, or NO_KMER. `others` flags what is no base, 32 a word."""
    within = (uint64(1) << uint64(k)) - uint64(1)
    for item in range(start, stop, step):
        for word in range(item * (SPAN // 32), (item + 1) * (SPAN // 32)):
            a, b = words[uint64(word)], words[uint64(word + 1)]
            flags = uint64(others[uint64(word)]) | (uint64(others[uint64(word + 1)]) << uint64(32))
            for offset in across(32):
                i, shift = uint64(word * 32 + offset), uint64(2 * offset)
                forward = funnel(a, b, shift) >> uint64(64 - 2 * k)
                least = min(forward, reverse_complement(forward, k))
                out[i] = NO_KMER if (flags >> uint64(offset)) & within else least


@kernel
def hash_reads(start: int, stop: int, step: int, codes: Array, offsets: Array, out: Array) -> None:
    """A hash of each read's bases. A thread takes a read."""
    for read in range(start, stop, step):
        first, total = uint64(offsets[read]), uint32(0)
        for i in range(offsets[read + 1] - offsets[read]):
            weight = uint32(uint32(i + 1) * ODD)
            weight = uint32(weight ^ uint32(weight >> uint32(15)))
            total = uint32(total + uint32(weight * uint32(codes[first + uint64(i)] + uint32(1))))
        out[read] = mix(uint64(total))
