"""Sequential minimal optimisation of many two-class SVMs that share a kernel matrix.

Samples are sorted by class, so a pair of classes is two runs of each kernel row. With b the signed
dual coefficients, a sample's `residual` is y - Kb. A step raises one b and lowers another; `up` and
`down` say how far each can still move, and are both zero for a sample that is held out.
"""

from numpy import float32, int32, int64, uint64

from oncokit.kernels.intrinsics import (
    Array,
    Scalar,
    across,
    exp,
    fabs,
    float_bits,
    lane,
    least,
    sync,
    total,
)
from oncokit.kernels.launch import device_function, team_kernel

ZERO, HALF, ONE = map(float32, (0, 0.5, 1))
FLAT = float32(1e-7)  # the least curvature, for samples that coincide
FAR = float32(40)  # past e**-40, products of kernel values could be denormal and slow
BARRED = float32(2.0**100)  # the score of a sample that may not move
NOBODY = BARRED.view(int32)
MAGNITUDE = int32(0x7FFFFFFF)
MOST_STEPS = 2_000_000


@team_kernel
def radial(start: int, stop: int, step: int, distances: Array, gamma: Scalar, out: Array) -> None:
    """exp(-gamma × squared distance); both are (rows, columns). A team takes a row."""
    for row in range(start, stop, step):
        squares, values = distances[row], out[row]
        for t in across(len(squares)):
            power = gamma * squares[t]
            values[t] = exp(-FAR if power > FAR else -power)


@device_function
def _key(score: Scalar, index: Scalar, mask: Scalar) -> Scalar:
    """An integer that sorts as `score` does, with `index` in place of its last digits.

    The least key gives the least score and its place at once, in a loop that vectorises.
    """
    bits = float_bits(score)
    ordered = int32(bits ^ ((bits >> int32(31)) & MAGNITUDE))
    return int32((ordered & ~mask) | int32(index))


@device_function
def _move(
    residual: Array, up: Array, low: int, high: int,
    raised: Array, lowered: Array, length: Scalar, level: Scalar, mask: Scalar,
) -> Scalar:  # fmt: skip
    """Apply a step to one run, and find the largest residual that may still rise."""
    best = NOBODY
    for place in across(low, high):
        t = uint64(place)
        value = residual[t] - length * (raised[t] - lowered[t])
        residual[t] = value
        best = min(best, _key(level - value if up[t] > ZERO else BARRED, place, mask))
    return best


@device_function
def _partner(
    residual: Array, down: Array, low: int, high: int,
    raised: Array, diagonal: Array, own: Scalar, level: Scalar, mask: Scalar,
) -> Scalar:  # fmt: skip
    """The sample whose lowering gains most, to second order (Fan, Chen and Lin)."""
    best = NOBODY
    for place in across(low, high):
        t = uint64(place)
        fall = residual[t] - level
        curvature = own + diagonal[t] - raised[t] - raised[t]
        change = fall * fabs(fall) / (curvature if curvature > FLAT else FLAT)
        best = min(best, _key(change if down[t] > ZERO else BARRED, place, mask))
    return best


@device_function
def _extreme(
    residual: Array, room: Array, low: int, high: int, sign: Scalar, level: Scalar, mask: Scalar
) -> Scalar:
    """The least residual that has room to move; with a negative `sign`, the largest."""
    best = NOBODY
    for place in across(low, high):
        t = uint64(place)
        score = sign * (residual[t] - level)
        best = min(best, _key(score if room[t] > ZERO else BARRED, place, mask))
    return best


@device_function
def _free(residual: Array, up: Array, down: Array, low: int, high: int) -> tuple[Scalar, Scalar]:
    """The sum of the residuals of support vectors inside their bounds, and their number."""
    summed = ZERO
    count = ZERO
    for place in across(low, high):
        t = uint64(place)
        inside = ONE if up[t] * down[t] > ZERO else ZERO
        summed += inside * residual[t]
        count += inside
    return summed, count


@device_function
def _add(residual: Array, row: Array, times: Scalar, low: int, high: int) -> None:
    for place in across(low, high):
        residual[uint64(place)] += times * row[uint64(place)]


@team_kernel
def solve(
    start: int, stop: int, step: int,
    kernels: Array, diagonal: Array, spans: Array, pairs: Array, weights: Array, costs: Array,
    tolerance: Scalar, mask: Scalar, state: Array,
    alphas: Array, margins: Array, intercepts: Array, unconverged: Array,
) -> None:  # fmt: skip
    """A team takes one pair of classes, kernel and column of weights, through ascending costs.

    kernels: (kernels, samples, samples), with one diagonal; spans: (classes, 2), their rows;
    weights: (columns, samples); mask: ones over the bits of a sample's index.
    With fits = kernels × columns, state is (3, fits, classes, samples); `alphas` and `margins` are
    (fits, costs, opposing class, samples), and a margin is positive for a sample's own class;
    the last two are (fits, costs, classes, classes). The first cost's `alphas` are the start.
    """
    fits = len(alphas)
    for item in range(start, stop, step):
        pair, fit = item // fits, item % fits
        matrix, weight = kernels[fit // len(weights)], weights[fit % len(weights)]
        a, b = pairs[pair, 0], pairs[pair, 1]
        a0, a1, b0, b1 = spans[a, 0], spans[a, 1], spans[b, 0], spans[b, 1]
        # Class a is positive, so its alpha is its room to go down; b's is its room to go up.
        residual_a, up_a, down_a = state[0, fit, b], state[1, fit, b], state[2, fit, b]
        residual_b, up_b, down_b = state[0, fit, a], state[1, fit, a], state[2, fit, a]
        first_a, first_b = alphas[fit, 0, b], alphas[fit, 0, a]
        for t in across(a0, a1):
            residual_a[t], down_a[t] = ONE, first_a[t]
        for t in across(b0, b1):
            residual_b[t], up_b[t] = -ONE, first_b[t]
        for place in range(a1 - a0 + b1 - b0):
            i = a0 + place if place < a1 - a0 else b0 + place - (a1 - a0)
            signed = first_a[i] if place < a1 - a0 else -first_b[i]
            if signed != ZERO:
                _add(residual_a, matrix[i], -signed, a0, a1)
                _add(residual_b, matrix[i], -signed, b0, b1)
        sync()
        for rung in range(len(costs)):
            cost = costs[rung]
            for t in across(a0, a1):
                up_a[t] = cost * weight[t] - down_a[t]
            for t in across(b0, b1):
                down_b[t] = cost * weight[t] - up_b[t]
            sync()
            i, j, length, level, intercept = a0, a0, ZERO, ZERO, ZERO
            steps = int64(0)
            while steps < MOST_STEPS:
                rising = least(min(
                    _move(residual_a, up_a, a0, a1, matrix[i], matrix[j], length, level, mask),
                    _move(residual_b, up_b, b0, b1, matrix[i], matrix[j], length, level, mask),
                ))  # fmt: skip
                sync()
                if rising == NOBODY:  # class a has no training sample
                    intercept = -ONE
                    break
                i = int64(rising & mask)
                i_in_a = i >= a0 and i < a1
                top, own = residual_a[i] if i_in_a else residual_b[i], diagonal[i]
                falling = least(min(
                    _partner(residual_a, down_a, a0, a1, matrix[i], diagonal, own, top, mask),
                    _partner(residual_b, down_b, b0, b1, matrix[i], diagonal, own, top, mask),
                ))  # fmt: skip
                if falling == NOBODY:
                    intercept = ONE
                    break
                j = int64(falling & mask)
                j_in_a = j >= a0 and j < a1
                gap = top - (residual_a[j] if j_in_a else residual_b[j])
                if gap < tolerance:
                    # Keys are rough far from their level, so look again from close by.
                    high = int64(mask & least(min(
                        _extreme(residual_a, up_a, a0, a1, -ONE, top, mask),
                        _extreme(residual_b, up_b, b0, b1, -ONE, top, mask),
                    )))  # fmt: skip
                    low = int64(mask & least(min(
                        _extreme(residual_a, down_a, a0, a1, ONE, top, mask),
                        _extreme(residual_b, down_b, b0, b1, ONE, top, mask),
                    )))  # fmt: skip
                    high_in_a, low_in_a = high >= a0 and high < a1, low >= a0 and low < a1
                    highest = residual_a[high] if high_in_a else residual_b[high]
                    lowest = residual_a[low] if low_in_a else residual_b[low]
                    intercept = HALF * (highest + lowest)
                    if highest - lowest < tolerance:
                        break
                    if gap < HALF * HALF * tolerance:
                        i, j, i_in_a, j_in_a = high, low, high_in_a, low_in_a
                        top, gap = highest, highest - lowest
                curvature = diagonal[i] + diagonal[j] - matrix[i, j] - matrix[i, j]
                length = gap / (curvature if curvature > FLAT else FLAT)
                length = min(length, up_a[i] if i_in_a else up_b[i])
                length = min(length, down_a[j] if j_in_a else down_b[j])
                level = top - HALF * gap
                sync()
                if lane() == 0:
                    state[1, fit, b if i_in_a else a, i] -= length
                    state[2, fit, b if i_in_a else a, i] += length
                    state[1, fit, b if j_in_a else a, j] += length
                    state[2, fit, b if j_in_a else a, j] -= length
                sync()
                steps += 1
            sum_a, count_a = _free(residual_a, up_a, down_a, a0, a1)
            sum_b, count_b = _free(residual_b, up_b, down_b, b0, b1)
            summed, count = total(sum_a + sum_b), total(count_a + count_b)
            if count > ZERO:
                intercept = summed / count
            alpha_a, margin_a = alphas[fit, rung, b], margins[fit, rung, b]
            alpha_b, margin_b = alphas[fit, rung, a], margins[fit, rung, a]
            for t in across(a0, a1):
                alpha_a[t], margin_a[t] = down_a[t], ONE - residual_a[t] + intercept
            for t in across(b0, b1):
                alpha_b[t], margin_b[t] = up_b[t], ONE + residual_b[t] - intercept
            if lane() == 0:
                intercepts[fit, rung, a, b], intercepts[fit, rung, b, a] = intercept, -intercept
                unconverged[fit, rung, a, b] = int32(steps == MOST_STEPS)
            sync()
