"""Preprocessing of infrared spectra, which are the columns of a (wavenumbers, spectra) array."""

from numpy import float32, int16, int64, uint8, uint64

from oncokit.kernels.intrinsics import Array, sqrt
from oncokit.kernels.launch import device_function, kernel

KEPT, INVALID, BLANK, THIN, THICK = range(5)
LARGEST = float32(1e30)


@device_function
def rubber_band(x: Array, y: Array, hull: Array, column: int) -> None:
    """Subtract a spectrum's lower convex hull, found by Andrew's monotone chain."""
    top = int64(0)
    hull[0, column] = int16(0)
    # The hull's last vertex, and the step that led to it.
    last_x, last_y = x[0], y[0, column]
    run, rise = float32(0), float32(0)
    for j in range(1, len(x)):
        new_x, new_y = x[uint64(j)], y[uint64(j), column]
        while top > 0 and run * (new_y - last_y) <= rise * (new_x - last_x):
            top -= 1
            last = uint64(hull[uint64(top), column])
            before = uint64(hull[uint64(max(top - 1, 0)), column])
            last_x, last_y = x[last], y[last, column]
            run, rise = last_x - x[before], last_y - y[before, column]
        top += 1
        hull[uint64(top), column] = int16(j)
        run, rise = new_x - last_x, new_y - last_y
        last_x, last_y = new_x, new_y
    for edge in range(top):
        low, high = int64(hull[edge, column]), int64(hull[edge + 1, column])
        low_x, low_y = x[low], y[low, column]
        slope = (y[high, column] - low_y) / (x[high] - low_x)
        for j in range(low, high):
            height = y[uint64(j), column] - low_y - slope * (x[uint64(j)] - low_x)
            y[uint64(j), column] = max(height, float32(0))
    y[len(x) - 1, column] = float32(0)


@kernel
def prepare(
    start: int, stop: int, step: int,
    x: Array, y: Array, amide: Array, limits: Array, baseline: bool, normalise: bool,
    hull: Array, status: Array, size: Array,
) -> None:  # fmt: skip
    """Filter, correct and scale each column of `y` in place. A thread takes a spectrum.

    limits: the Amide I absorbance below which a pixel is blank, thin, and above which it is thick.
    `size` gets each result's root mean square. A spectrum that is not kept becomes all ones.
    """
    bands = len(x)
    for item in range(start, stop, step):
        column = uint64(item)
        verdict = int64(KEPT)
        squares, peak = float32(0), float32(0)
        for j in range(bands):
            squares += y[j, column] * y[j, column]
            peak = max(peak, y[j, column])
        if not (squares < LARGEST and amide[column] < LARGEST and peak > 0):
            verdict = INVALID
        elif amide[column] < limits[1]:
            verdict = BLANK if amide[column] < limits[0] else THIN
        elif amide[column] > limits[2]:
            verdict = THICK
        elif baseline:
            rubber_band(x, y, hull, column)
            before = squares
            squares = float32(0)
            for j in range(bands):
                squares += y[j, column] * y[j, column]
            if squares <= float32(1e-12) * before:  # a straight line leaves only rounding
                verdict = INVALID
        if verdict != KEPT:
            for j in range(bands):
                y[j, column] = float32(1)
            squares = float32(bands)
        elif normalise:
            scale = float32(1) / sqrt(squares)
            for j in range(bands):
                y[j, column] *= scale
            squares = float32(1)
        status[column] = uint8(verdict)
        size[column] = sqrt(squares / float32(bands))
