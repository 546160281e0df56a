"""Imputation from the nearest samples that have a value."""

from numpy import float32, int32, int64, uint64

from oncokit.kernels.intrinsics import Array, Scalar, across, float_bits, lane, least, sync, total
from oncokit.kernels.launch import device_function, team_kernel

ZERO, TINY, HALF, ONE = map(float32, (0, 1e-20, 0.5, 1))
GONE = float32(2.0**100)  # the distance of a donor that is used up, or shares no feature
GONE_BITS = GONE.view(int32)
BLOCK = 128  # donors whose least distance is remembered, so that finding the next is quick


@device_function
def _least_bits(values: Array, low: Scalar, high: Scalar) -> Scalar:
    """Positive floats sort as their bits do, and an integer minimum vectorises."""
    lowest = GONE_BITS
    for t in across(low, high):
        lowest = min(lowest, float_bits(values[uint64(t)]))
    return least(lowest)


@device_function
def _place(values: Array, low: Scalar, high: Scalar) -> Scalar:
    """Where the first of a run's least values is."""
    lowest, first = _least_bits(values, low, high), GONE_BITS
    for t in across(low, high):
        other = int32(min(int32(float_bits(values[uint64(t)]) - lowest), int32(1)))
        first = min(first, int32(int32(t) | (other << int32(30))))
    return int64(least(first))


@device_function
def _refresh(distance: Array, lows: Array, block: Scalar) -> None:
    place = _place(distance, block * BLOCK, min(block * BLOCK + BLOCK, int64(len(distance))))
    if lane() == 0:
        lows[block] = distance[place]
    sync()


@team_kernel
def borrow(
    start: int, stop: int, step: int,
    squares: Array, shared: Array, values: Array, wanted: Array, sums: Array,
) -> None:  # fmt: skip
    """A team takes a sample, and visits donors from the nearest until its gaps have enough values.

    squares, shared: (samples, donors), squared differences summed over the features that both
    have, and their number; both are overwritten. values: (donors, features), with NaN.
    wanted, sums: (samples, features), the values still to find and the sum of those found.
    """
    for sample in range(start, stop, step):
        distance, lows, short, found = squares[sample], shared[sample], wanted[sample], sums[sample]
        donors = int64(len(distance))
        blocks = (donors + BLOCK - 1) // BLOCK
        for t in across(donors):
            mean = (distance[t] if distance[t] > TINY else TINY) / lows[t]
            distance[t] = mean if lows[t] > HALF else GONE
        sync()
        for block in range(blocks):
            _refresh(distance, lows, block)
        missing = ONE
        while missing > ZERO:
            block = _place(lows, int64(0), blocks)
            if lows[block] == GONE:
                break
            donor = _place(distance, block * BLOCK, min(block * BLOCK + BLOCK, donors))
            row = values[donor]
            missing = ZERO
            for j in across(len(row)):
                value, left = row[j], short[j]
                taken = ONE if (value == value) & (left > ZERO) else ZERO
                found[j] += value if taken > ZERO else ZERO
                short[j] = left - taken
                missing += left - taken
            missing = total(missing)
            if lane() == 0:
                distance[donor] = GONE
            sync()
            _refresh(distance, lows, block)
