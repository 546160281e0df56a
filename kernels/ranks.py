"""Rank sums from sorted rows."""

from numpy import float64, int64

from oncokit.kernels.intrinsics import Array
from oncokit.kernels.launch import kernel


@kernel
def merge_ranks(
    start: int, stop: int, step: int, cases: Array, controls: Array, out: Array
) -> None:
    """out[:, feature] = U, the cases and the controls that are not NaN, and the sum of t³ - t.

    cases, controls: (features, samples), each row sorted, NaN last. A thread takes a feature.
    """
    for feature in range(start, stop, step):
        x, y = cases[feature], controls[feature]
        m, n = int64(len(x)), int64(len(y))
        while m > 0 and x[m - 1] != x[m - 1]:
            m -= 1
        while n > 0 and y[n - 1] != y[n - 1]:
            n -= 1
        i, j, twice, run, level, ties = int64(0), int64(0), int64(0), int64(0), int64(0), int64(0)
        previous = y[0]
        # Controls go first among equals. There are no branches to mispredict.
        for _taken in range((m + n) * int64(m > 0 and n > 0)):
            a, b = x[min(i, m - 1)], y[min(j, n - 1)]
            is_case = int64((j == n) | ((i < m) & (a < b)))
            value = a if is_case else b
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
