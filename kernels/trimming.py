"""3' adapters, found as cutadapt finds them, and hashes of what they leave.

Bases are codes from 0 to 4, as `io.reads` gives them.
"""

from numpy import bool_, empty, int64, uint64

from oncokit.kernels.bootstrap import GOLDEN, mix
from oncokit.kernels.intrinsics import Array, Scalar
from oncokit.kernels.launch import cpu_function, device_function, kernel

ONE = uint64(1)
DUST = 2.0  # the score above which a sequence is of low complexity
LEAST_OVERLAP = 3
SURE_OVERLAP = 10  # bases per error allowed; an exact match this long needs no second look


@device_function
def hash_span(codes: Array, low: int, high: int) -> Scalar:
    """A hash of codes[low:high], or 0 if it holds an N."""
    key = uint64(high - low)
    seen = uint64(0)
    while low < high:
        word = uint64(0)
        end = min(low + 32, high)
        while low < end:
            base = uint64(codes[uint64(low)])
            word = (word << uint64(2)) | base
            seen |= base
            low += 1
        key = mix(key * GOLDEN + word)
    return key if seen < uint64(4) else uint64(0)


@device_function
def exact_start(codes: Array, low: int, high: int, masks: Array, size: int) -> Scalar:
    """Where the adapter, or enough of it at the read's end, starts without an error; or -1."""
    state = uint64(0)
    whole = ONE << uint64(size - 1)
    at = low
    while at < high and state < whole:
        state = ((state << ONE) | ONE) & masks[0, codes[uint64(at)]]
        at += 1
    overlap = size
    while overlap >= SURE_OVERLAP and state < (ONE << uint64(overlap - 1)):
        overlap -= 1
    return at - overlap if overlap >= SURE_OVERLAP else int64(-1)


@device_function
def mismatches(codes: Array, at: int, high: int, masks: Array, size: int) -> Scalar:
    count = int64(0)
    for place in range(min(size, high - at)):
        count += int64(ONE - ((masks[0, codes[at + place]] >> uint64(place)) & ONE))
    return count


@device_function
def nearest_start(codes: Array, low: int, high: int, masks: Array, size: int) -> Scalar:
    """Where the leftmost match with at most one error in ten starts, or `high`.

    Myers's bit-parallel edit distance, run backwards with the adapter reversed: so the distance at
    each base is that of a match which starts there, and may run off the read's end for free.
    """
    up = uint64(0)
    down = uint64(0)
    top = uint64(size - 1)
    errors = int64(0)
    found = high
    fewest = int64(0)
    joined = False  # whether the base after this one starts a match too
    at = high - 1
    while at >= low:
        equal = masks[1, codes[uint64(at)]]
        vertical = equal | down
        level = (((equal & up) + up) ^ up) | equal
        plus = down | ~(level | up)
        minus = up & level
        errors += int64((plus >> top) & ONE) - int64((minus >> top) & ONE)
        plus = plus << ONE
        up = (minus << ONE) | ~(vertical | plus)
        down = plus & vertical
        fits = errors * SURE_OVERLAP <= min(high - at, size) and high - at >= min(
            LEAST_OVERLAP, size
        )
        better = fits and (errors < fewest or not joined)
        if fits and joined and errors == fewest:  # a match without gaps wins a tie
            better = mismatches(codes, found, high, masks, size) > errors
        if better:
            found = at
            fewest = errors
        joined = fits  # type: ignore[assignment]
        at -= 1
    return found


@kernel
def trim(
    start: int, stop: int, step: int,
    codes: Array, offsets: Array, masks: Array, size: int, front: int, back: int, umi: int,
    lengths: Array, keys: Array, tags: Array,
) -> None:  # fmt: skip
    """Each read's insert: its length (-1 with no adapter) and its hash. A thread takes a read.

    masks[0, base] has a bit for each place in the adapter that `base` matches; masks[1] is for
    the adapter reversed. With a `size` of 0 reads are taken whole. `front` and `back` bases are cut
    from the insert. A tag hashes the insert with the UMI behind the adapter, or is 0 where over two
    of its `umi` bases are missing.
    """
    for read in range(start, stop, step):
        low = offsets[read] + front
        high = max(offsets[read + 1] - 1, low)
        end = high
        if size > 0:
            end = exact_start(codes, low, high, masks, size)
            if end < 0:
                end = nearest_start(codes, low, high, masks, size)
        length = max(end - back - low, int64(0))
        key = hash_span(codes, low, low + length)
        lengths[read] = length if end < high or size == 0 else int64(-1)
        keys[read] = key
        if umi > 0:
            tag = uint64(0)
            if end + size + max(umi - 2, int64(1)) <= high and key > uint64(0):
                tag = hash_span(codes, end + size, min(end + size + umi, high))
            tags[read] = mix(tag + GOLDEN * key) if tag > uint64(0) else tag


@kernel
def hash_words(
    start: int, stop: int, step: int, codes: Array, firsts: Array, size: int, out: Array
) -> None:
    """out[i] hashes the `size` bases from firsts[i], as `trim` would. A thread takes a word."""
    for i in range(start, stop, step):
        out[i] = hash_span(codes, firsts[i], firsts[i] + size)


@cpu_function
def low_complexity(codes: Array, firsts: Array, lengths: Array) -> Array:
    """By the DUST score: pairs of equal triplets, over the number of triplets less one."""
    out, seen = empty(len(firsts), bool_), empty(64, int64)
    for item in range(len(firsts)):
        seen[:] = 0
        pairs = triplet = 0
        for place in range(lengths[item]):
            triplet = (triplet << 2 | codes[firsts[item] + place] & 3) & 63
            if place >= 2:
                pairs += seen[triplet]
                seen[triplet] += 1
        out[item] = pairs > DUST * (lengths[item] - 3)
    return out
