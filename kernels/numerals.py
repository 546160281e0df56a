"""The compiled loops that turn delimited bytes into numbers."""

from fractions import Fraction

import numpy as np
from numba import uint64
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import register_jitable

from oncokit.kernels.launch import cpu_function

_REACH = 250  # powers of ten beyond this are left to the general parser
_EXACT = [Fraction(10) ** power for power in range(-_REACH, _REACH + 1)]
# Each power of ten as the sum of two floats.
TENS = np.array([(float(ten), float(ten - Fraction(float(ten)))) for ten in _EXACT])

_ONE, _TEN, _ZERO = np.uint64(1), np.uint64(10), np.uint64(ord("0"))
_BYTES = 0x0101010101010101
_ZEROS, _PAST_NINE, _HIGH = (np.uint64(byte * _BYTES) for byte in (ord("0"), 0x76, 0x80))
_NEWLINE, _PLUS, _MINUS, _E, _N, _A = b"\n+-eNA"


# These are no device functions, whose sums may be reordered: exact rounding needs the order.
@register_jitable
def _halves(value: float) -> tuple[float, float]:
    spread = 134217729.0 * value
    high = spread - (spread - value)
    return high, value - high


@register_jitable
def _run(data: np.ndarray, at: np.uint64, digits: np.uint64) -> tuple[np.uint64, np.uint64]:
    """Where a run of digits ends, and `digits` with those appended."""
    while data[at] - _ZERO < _TEN:
        digits = digits * _TEN + (data[at] - _ZERO)
        at += _ONE
    return at, digits


@register_jitable
def _scaled(digits: np.uint64, power: np.int64, tens: np.ndarray) -> float:
    """digits × 10^power, correctly rounded; infinity where that is too close to call.

    Dekker's product gives about 100 bits, which settle all but near ties.
    """
    if abs(power) > _REACH:
        return np.inf
    high = float(digits)
    low = float(np.int64(digits - uint64(high)))
    ten, rest = tens[power + _REACH, 0], tens[power + _REACH, 1]
    (a, b), (c, d) = _halves(high), _halves(ten)
    product = high * ten
    error = (((a * c - product) + a * d + b * c) + b * d) + (high * rest + low * ten)
    doubt = product * 2.0**-90
    value = product + (error + doubt)
    return value if value == product + (error - doubt) else np.inf


@register_jitable
def _eight_digits(digits: np.uint64) -> np.uint64:
    """From a digit in each byte, the first lowest: pairs are joined, then fours, then all."""
    pairs = (digits * uint64(10 << 8 | 1)) >> uint64(8) & uint64(0x00FF00FF00FF00FF)
    fours = (pairs * uint64(100 << 16 | 1)) >> uint64(16) & uint64(0x0000FFFF0000FFFF)
    return (fours * uint64(10_000 << 32 | 1)) >> uint64(32)


@cpu_function
def scan_counts(
    words: np.ndarray,
    marks: np.ndarray,
    begins: np.ndarray,
    ends: np.ndarray,
    out: np.ndarray,
    failed: np.ndarray,
) -> None:
    """Fill each row of `out` whose cells are all empty or up to eight digits; mark the others.

    No branch depends on a cell's length, which makes this three times as quick as `scan`.
    words: the eight bytes from each position. marks: a bit for each byte, set at separators.
    """
    for row in range(len(begins)):
        begin, stop, line = uint64(begins[row]), uint64(ends[row]), out[row]
        word, failed[row] = begin >> uint64(6), begin < 8
        bits = marks[word] >> (begin & uint64(63)) << (begin & uint64(63))
        for slot in range(0 if failed[row] else len(line)):
            while not bits and word < stop >> uint64(6):
                word += _ONE
                bits = marks[word]
            end = min((word << uint64(6)) + trailing_zeros(bits), stop)
            bits &= bits - _ONE
            length = end - begin
            unused = (uint64(64) - uint64(8) * length) & uint64(63)
            digits = (words[end - uint64(8)] ^ _ZEROS) >> unused << unused if length else uint64(0)
            if (digits + _PAST_NINE | digits) & _HIGH or length > 8:
                failed[row] = True
                break
            line[slot] = np.int64(_eight_digits(digits)) if length else np.nan
            begin = end + _ONE


@cpu_function
def scan(
    data: np.ndarray,
    starts: np.ndarray,
    rows: np.ndarray,
    separator: int,
    mark: int,
    wanted: np.ndarray,
    tens: np.ndarray,
    out: np.ndarray,
    odd: np.ndarray,
) -> int:
    """Fill those `rows` of `out`, (lines, wanted columns), from the lines that begin at `starts`.

    Each line must hold `len(wanted)` cells or more and end in a newline. A cell that is no plain
    number becomes infinity, and its text and a newline go to `odd`, whose length is returned.
    """
    used = 0
    for row in rows:
        at, slot, line = uint64(starts[row]), uint64(0), out[row]
        for keep in wanted:
            begin = at
            at, digits = _run(data, at, uint64(0))
            if data[at] == separator and at - begin - _ONE < uint64(15):  # a count
                if keep:
                    line[slot], slot = np.int64(digits), slot + _ONE
                at += _ONE
                continue
            negative = at == begin and data[at] == _MINUS
            if negative:
                at, digits = _run(data, at + _ONE, digits)
            seen = np.int64(at - begin) - negative
            length, power = seen - (seen == 1 and digits == 0), np.int64(0)  # `length` digits count
            if data[at] == mark:
                at += _ONE
                point = at
                while length == 0 and data[at] == _ZERO:
                    at += _ONE
                lead = at
                at, digits = _run(data, at, digits)
                power = -np.int64(at - point)
                seen, length = seen - power, length + np.int64(at - lead)
            if seen and data[at] | 32 == _E:
                sign = -1 if data[at + _ONE] == _MINUS else 1
                lead = at + _ONE + uint64(sign < 0 or data[at + _ONE] == _PLUS)
                at, exponent = _run(data, lead, uint64(0))
                power += sign * np.int64(exponent)
                seen *= at - lead - _ONE < uint64(3)
            value = np.inf
            if at == begin and data[at] == _N and data[at + _ONE] == _A:
                at, value = at + uint64(2), np.nan
            elif at == begin:
                value = np.nan
            elif seen and length <= 19:
                if length <= 15 and -22 <= power <= 0:  # both are exact, so one rounding
                    value = np.int64(digits) / tens[_REACH - power, 0]
                else:
                    value = _scaled(digits, power, tens)
                value = -value if negative and value < np.inf else value
            while data[at] != separator and data[at] != _NEWLINE:
                at, value = at + _ONE, np.inf
            if keep:
                line[slot], slot = value, slot + _ONE
                if value == np.inf:
                    for position in range(begin, at):
                        odd[used], used = data[position], used + 1
                    odd[used], used = _NEWLINE, used + 1
            at += _ONE
    return used
