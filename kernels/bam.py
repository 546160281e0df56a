"""BAM's header entries and records, from inflated bytes to columns. On the CPU only."""

import numpy as np

from oncokit.kernels.launch import cpu_function, device_function

FIXED = 36  # bytes of a record before its name
UNMAPPED = 0x4
_LONGEST_RECORD = 256 << 20


@device_function
def _unsigned(data: np.ndarray, at: int, width: int) -> int:
    value = 0
    for byte in range(width):
        value |= np.int64(data[np.uint64(at + byte)]) << (8 * byte)  # type: ignore[assignment]
    return value


@device_function
def _hashed(data: np.ndarray, low: int, high: int) -> np.uint64:
    value = np.uint64(high - low)
    for at in range(low, high, 8):
        word = _unsigned(data, at, 8) if at + 8 <= high else _unsigned(data, at, high - at)
        value = (value ^ np.uint64(word)) * np.uint64(0x9E3779B97F4A7C15)
        value = (value ^ (value >> np.uint64(32))) * np.uint64(0xBF58476D1CE4E5B9)
        value ^= value >> np.uint64(29)
    return value


@cpu_function
def scan_references(
    data: np.ndarray, text: np.ndarray, offsets: np.ndarray, lengths: np.ndarray
) -> tuple[int, int, int]:
    """How many whole entries were read, or -1; the bytes that they took; and their digest."""
    count = at = digest = 0
    while count < len(lengths) and at + 4 <= len(data):
        size = _unsigned(data, at, 4)
        if not 0 < size < 1 << 16:
            return -1, 0, 0
        if at + size + 8 > len(data):
            break
        for letter in range(size - 1):
            text[offsets[count] + letter] = data[at + 4 + letter]
        offsets[count + 1] = offsets[count] + size - 1
        lengths[count] = _unsigned(data, at + 4 + size, 4)
        digest += np.int64(_hashed(data, at + 4, at + size + 8) >> np.uint64(32))  # type: ignore[assignment]
        count, at = count + 1, at + size + 8
    return count, at, digest


@device_function
def _width(kind: int) -> int:
    """Bytes in a tag's value of the type A, c, C, s, S, i, I or f."""
    return 2 if kind | 32 == ord("s") else 1 if kind | 32 <= ord("c") else 4


@device_function
def _edit_distance(data: np.ndarray, at: int, end: int) -> int:
    """The NM among the tags from `at`, or 0."""
    while at + 4 <= end:
        kind, at = data[at + 2], at + 3
        if kind == ord("Z") or kind == ord("H"):
            while at < end and data[at]:
                at += 1
            at += 1
        elif kind == ord("B"):
            at += 5 + (_width(data[at]) * _unsigned(data, at + 1, 4) if at + 5 <= end else 0)
        elif data[at - 3] == ord("N") and data[at - 2] == ord("M") and at + _width(kind) <= end:
            return _unsigned(data, at, _width(kind))
        else:
            at += _width(kind)
    return 0


@cpu_function
def scan_records(
    data: np.ndarray, references: int, names: np.ndarray, columns: np.ndarray
) -> tuple[int, int]:
    """How many whole records were read, or -1; and the bytes that they took."""
    count = at = 0
    while at + FIXED <= len(data):
        end = at + 4 + _unsigned(data, at, 4)
        reference, flag = np.int32(_unsigned(data, at + 4, 4)), _unsigned(data, at + 18, 2)
        cigar = at + FIXED + data[at + 12]
        sequence, bases = cigar + 4 * _unsigned(data, at + 16, 2), _unsigned(data, at + 20, 4)
        tags = sequence + (bases + 1) // 2 + bases
        if tags > end or end - at > _LONGEST_RECORD or reference >= references:
            return -1, 0
        if end > len(data):
            break
        span = clipped = 0
        for place in range(cigar, sequence, 4):
            step = _unsigned(data, place, 4)
            span += (step >> 4) * (0b110001101 >> (step & 15) & 1)  # M, D, N, = and X
            clipped += (step >> 4) * (0b110000 >> (step & 15) & 1)  # S and H
        names[count] = _hashed(data, at + FIXED, cigar - 1)
        columns[0, count] = flag | (UNMAPPED if reference < 0 else 0)
        columns[1, count] = reference
        columns[2, count] = _unsigned(data, at + 8, 4)
        columns[3, count] = span
        columns[4, count] = _unsigned(data, at + 32, 4)
        columns[5, count] = _edit_distance(data, tags, end) + (clipped + 3) // 4
        columns[6, count] = sequence
        columns[7, count] = bases
        count, at = count + 1, end
    return count, at
