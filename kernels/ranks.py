"""Rank sums: from sorted rows, or for few samples from every pair."""

from numpy import float64, int32, int64, uint64

from oncokit.kernels.intrinsics import Array, across
from oncokit.kernels.launch import kernel, team_kernel

BLOCK = 256  # features
LAST, INFINITY = int64(0x7FFFFFFFFFFFFFFF), int64(0x7FF0000000000000)


@kernel
def order_keys(start: int, stop: int, step: int, bits: Array, rows: Array, out: Array) -> None:
    """out[feature, i] = an integer that sorts as the float64 at bits[rows[i], feature] does.

    NaN, and the spare last column, are LAST. Integers compare sooner. A thread takes a feature.
    """
    for item in range(start, stop, step):
        keys = out[item]
        for i in range(len(rows)):
            word = bits[uint64(rows[i]), uint64(item)]
            size, sign = word & LAST, word >> 63
            keys[i] = LAST if size > INFINITY else (size ^ sign) - sign
        keys[len(rows)] = LAST


@kernel
def merge_ranks(
    start: int, stop: int, step: int, cases: Array, controls: Array, out: Array
) -> None:
    """out[:, feature] = U, the cases and the controls that are not NaN, and the sum of t³ - t.

    cases, controls: sorted rows from `order_keys`. A thread takes a feature.
    """
    for feature in range(start, stop, step):
        x, y = cases[feature], controls[feature]
        m, n = int64(len(x)), int64(len(y))
        while m > 0 and x[m - 1] == LAST:
            m -= 1
        while n > 0 and y[n - 1] == LAST:
            n -= 1
        i, j, twice, run, level, ties = int64(0), int64(0), int64(0), int64(0), int64(0), int64(0)
        previous = LAST
        # Controls go first among equals. There are no branches to mispredict.
        for _taken in range(m + n):
            a, b = x[uint64(i)], y[uint64(j)]
            is_case, value = int64(a < b), min(a, b)
            same = int64(value == previous)
            run = run * same + 1
            level = level * same + 1 - is_case  # controls that equal this value
            ties += run * (run - 1)
            twice += is_case * (2 * j - level)
            previous = value
            i += is_case
            j += 1 - is_case
        out[0, feature] = float64(twice) / 2
        out[1, feature] = float64(m)
        out[2, feature] = float64(n)
        out[3, feature] = float64(ties) * 3


@team_kernel
def compare_pairs(
    start: int, stop: int, step: int,
    values: Array, cases: Array, controls: Array, tally: Array, out: Array,
) -> None:  # fmt: skip
    """As `merge_ranks`, from the rows `cases` and `controls` of values: (samples, features).

    tally: (5, features) int32, zeros. A team takes a block of features.
    """
    m, twice, equal, ties = len(cases), tally[2], tally[3], tally[4]
    for item in range(start, stop, step):
        first, size = item * BLOCK, min(BLOCK, values.shape[1] - item * BLOCK)
        for i in range(m + len(controls)):
            x, known = values[cases[i] if i < m else controls[i - m]], tally[int64(i >= m)]
            for j in range(i):
                y = values[cases[j] if j < m else controls[j - m]]
                if j < m and i >= m:
                    for offset in across(size):
                        f = uint64(first + offset)
                        equal[f] += int32(x[f] == y[f])
                        twice[f] += int32(y[f] > x[f]) + int32(y[f] >= x[f])
                else:
                    for offset in across(size):
                        f = uint64(first + offset)
                        equal[f] += int32(x[f] == y[f])
            for offset in across(size):
                f = uint64(first + offset)
                known[f] += int32(x[f] == x[f])
                ties[f] += equal[f] * (equal[f] + 1)
                equal[f] = 0
        for offset in across(size):
            f = uint64(first + offset)
            out[0, f] = float64(twice[f]) / 2
            out[1, f] = float64(tally[0, f])
            out[2, f] = float64(tally[1, f])
            out[3, f] = float64(ties[f]) * 3
