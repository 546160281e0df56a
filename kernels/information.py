"""Entropies for correlation-based feature selection. `nlogn[n]` is n log n, in nats."""

from numpy import float64, int64, uint8, uint64

from oncokit.kernels.intrinsics import Array, Scalar, exp, log
from oncokit.kernels.launch import device_function, kernel

NONE, BIT, TWO, FOUR, TOP_BYTE = map(uint64, (0, 1, 2, 4, 56))
PAIRS, NIBBLES, BYTES, EACH_BYTE = (uint64(0x0101010101010101 * b) for b in (0x55, 0x33, 0x0F, 1))
LOG_3 = float(log(3.0))


@device_function
def _entropy(counts: Array, size: int, nlogn: Array) -> tuple[Scalar, Scalar]:
    """The entropy of class counts, and how many classes occur."""
    summed = float64(0)
    occurring = int64(0)
    for label in range(len(counts)):
        summed += nlogn[counts[label]]
        occurring += counts[label] > 0
    return (nlogn[size] - summed) / size, occurring


@device_function
def _cut(
    values: Array, labels: Array, low: Scalar, high: Scalar, left: Array, right: Array, nlogn: Array
) -> Scalar:
    """Where the purest cut of a run falls; `high` if it does not repay its description length."""
    size = high - low
    for label in range(len(left)):
        left[label], right[label] = 0, 0
    for i in range(low, high):
        right[uint64(labels[uint64(i)])] += 1
    whole, classes = _entropy(right, size, nlogn)
    order = nlogn[size] - whole * size  # the sum of n log n over both sides' class counts
    best, lowest = high, whole * size
    for i in range(low, high - 1):
        at = uint64(labels[uint64(i)])
        moved, kept = uint64(left[at]), uint64(right[at])
        order += (nlogn[moved + BIT] - nlogn[moved]) + (nlogn[kept - BIT] - nlogn[kept])
        left[at] += 1
        right[at] -= 1
        disorder = nlogn[uint64(i + 1 - low)] + nlogn[uint64(high - i - 1)] - order
        if disorder < lowest - 1e-7 and values[uint64(i)] < values[uint64(i + 1)]:
            best, lowest = i + 1, disorder
    if best < high:
        for i in range(best, high - 1):
            left[uint64(labels[uint64(i)])] -= 1
            right[uint64(labels[uint64(i)])] += 1
        below, below_classes = _entropy(left, best - low, nlogn)
        above, above_classes = _entropy(right, high - best, nlogn)
        ways = classes * LOG_3 + log(1 - 2 * exp(-min(classes, int64(60)) * LOG_3))
        saved = classes * whole - below_classes * below - above_classes * above
        if whole * size - lowest <= log(float64(size - 1)) + ways - saved:
            best = high
    return best


@kernel
def discretise(
    start: int, stop: int, step: int,
    values: Array, labels: Array, nlogn: Array, counts: Array, opens: Array,
) -> None:  # fmt: skip
    """Fayyad and Irani's supervised bins. A thread takes a feature.

    values, labels: (features, samples), sorted by value. counts: (features, 2, classes), scratch.
    opens: (features, samples), zero at first; set to 1 where a new bin begins.
    """
    for feature in range(start, stop, step):
        row, marks = values[feature], opens[feature]
        left, right = counts[feature, 0], counts[feature, 1]
        low, high = int64(0), int64(len(row))
        while low < len(row):
            cut = _cut(row, labels[feature], low, high, left, right, nlogn)
            if cut < high:
                marks[cut] = uint8(1)
                high = cut
            else:
                low = high
                high += 1
                while high < len(row) and marks[high] == 0:
                    high += 1


@kernel
def pack_bins(
    start: int, stop: int, step: int, order: Array, opens: Array, firsts: Array, members: Array
) -> None:
    """Set each sample's bit in its bin's row of `members` (bins, words). A thread takes a feature.

    order: (features, samples), the sorting; firsts: each feature's first bin.
    """
    for feature in range(start, stop, step):
        row = int64(firsts[feature])
        for place in range(len(order[feature])):
            row += opens[feature, place]
            sample = int64(order[feature, place])
            members[row, sample >> 6] |= BIT << uint64(sample & 63)


@device_function
def _ones(word: Scalar) -> Scalar:
    """A population count, in the form that compilers turn into one instruction."""
    word = word - ((word >> BIT) & PAIRS)
    word = (word & NIBBLES) + ((word >> TWO) & NIBBLES)
    return (((word + (word >> FOUR)) & BYTES) * EACH_BYTE) >> TOP_BYTE


@kernel
def joint_order(
    start: int, stop: int, step: int,
    members: Array, firsts: Array, pairs: Array, nlogn: Array, out: Array,
) -> None:  # fmt: skip
    """The sum of n log n over the cross table of each of `pairs` (2, pairs), a thread for each."""
    for pair in range(start, stop, step):
        one, other = pairs[0, pair], pairs[1, pair]
        summed = float64(0)
        for a in range(firsts[one], firsts[one + 1]):
            for b in range(firsts[other], firsts[other + 1]):
                row, column = members[a], members[b]
                count = NONE
                for word in range(len(row)):
                    count += _ones(row[word] & column[word])
                summed += nlogn[count]
        out[pair] = summed
