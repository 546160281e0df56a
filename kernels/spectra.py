"""Preprocessing of infrared spectra, which are the columns of a (wavenumbers, spectra) array.

A team takes a block of neighbouring spectra through each step together, one band at a time. So
the CPU vectorises across spectra, and a GPU's reads coalesce.
"""

from numpy import float32, int32, int64, uint8, uint64

from oncokit.kernels.intrinsics import Array, Scalar, across, least, sqrt
from oncokit.kernels.launch import device_function, team_kernel

KEPT, INVALID, BLANK, THIN, THICK = range(5)
LARGEST = float32(1e30)


@device_function
def sum_squares(y: Array, offset: int, length: Scalar, squares: Array) -> None:
    for i in across(length):
        squares[i] = float32(0)
    for j in range(len(y)):
        band = y[j]
        for i in across(length):
            squares[i] += band[uint64(offset + i)] * band[uint64(offset + i)]


@device_function
def rubber_band(
    x: Array, y: Array, offset: int, length: Scalar, work: Array, vertex: Array
) -> None:
    """Subtract each spectrum's lower convex hull, from the band in `vertex[0]` on.

    This is gift wrapping: the next vertex is the point seen at the least slope. A spectrum's hull
    has only a few vertices, so a few sweeps find it, with no branch to mispredict.
    """
    here, there = vertex[0], vertex[1]
    from_x, from_y, slope = work[0], work[1], work[2]
    last = int32(len(x) - 1)
    low = int32(0)
    while low < last:
        for i in across(length):
            from_x[i] = x[here[i]]
            from_y[i] = y[here[i], offset + i]
            slope[i] = LARGEST
            there[i] = last
        for j in range(int64(low) + 1, len(x)):
            band, at = y[j], x[j]
            for i in across(length):
                run = at - from_x[i]
                seen = (band[uint64(offset + i)] - from_y[i]) / run
                best, found = slope[i], there[i]
                lower = (run > float32(0)) & (seen <= best)
                slope[i] = seen if lower else best
                there[i] = int32(j) if lower else found
        nearest, furthest = last, low
        for i in across(length):
            nearest = min(nearest, there[i])
            if here[i] < last:
                furthest = max(furthest, there[i])
        for j in range(int64(low), -int64(least(int32(-furthest)))):
            band, at = y[j], x[j]
            for i in across(length):
                run, value = at - from_x[i], band[uint64(offset + i)]
                height = value - from_y[i] - slope[i] * run
                height = height if height > float32(0) else float32(0)
                under = (run >= float32(0)) & (int32(j) < there[i])
                band[uint64(offset + i)] = height if under else value
        for i in across(length):
            here[i] = there[i]
        low = least(nearest)
    for i in across(length):
        y[last, offset + i] = float32(0)


@team_kernel
def prepare(
    start: int, stop: int, step: int,
    x: Array, y: Array, amide: Array, limits: Array, baseline: bool, normalise: bool,
    lowest: Scalar, work: Array, vertex: Array, status: Array,
) -> None:  # fmt: skip
    """Filter, correct and scale each column of `y` in place. One not kept becomes all ones.

    limits: the Amide I absorbance below which a pixel is blank, and thin, and above which it is
    thick. No value stays below `lowest` times its spectrum's root mean square. Scratch, per team:
    work (4, block) and vertex (2, block).
    """
    teams, block, bands = len(work), work.shape[2], len(x)
    for team in range(start, stop, step):
        first, second, before, after = work[team, 0], work[team, 1], work[team, 3], work[team, 2]
        for offset in range(team * block, len(status), teams * block):
            length = min(offset + block, int64(0) + len(status)) - offset
            sum_squares(y, offset, length, before)
            for i in across(length):
                first[i] = float32(0)
            for j in range(bands):
                band = y[j]
                for i in across(length):
                    value, peak = band[uint64(offset + i)], first[i]
                    first[i] = value if value > peak else peak
            for i in across(length):
                level, verdict = amide[offset + i], KEPT
                if not (before[i] < LARGEST and level < LARGEST and first[i] > 0):
                    verdict = INVALID
                elif level < limits[1]:
                    verdict = BLANK if level < limits[0] else THIN
                elif level > limits[2]:
                    verdict = THICK
                status[offset + i] = uint8(verdict)
                vertex[team, 0, i] = int32(0 if verdict == KEPT else bands - 1)
            if baseline:
                rubber_band(x, y, offset, length, work[team], vertex[team])
            sum_squares(y, offset, length, after)
            for i in across(length):
                # The rubber band leaves nothing of a straight line but rounding.
                if status[offset + i] == KEPT and after[i] <= float32(1e-12) * before[i]:
                    status[offset + i] = uint8(INVALID)
                scale = float32(1) / sqrt(after[i]) if normalise else float32(1)
                first[i] = scale if status[offset + i] == KEPT else float32(0)
                second[i] = lowest * scale * sqrt(after[i] / float32(bands))
            for j in range(bands):
                band = y[j]
                for i in across(length):
                    value, bound = band[uint64(offset + i)] * first[i], second[i]
                    value = value if value > bound else bound
                    band[uint64(offset + i)] = value if first[i] > float32(0) else float32(1)
