"""The byte loops that turn FASTA and FASTQ text into base codes. `io.reads` drives them.

Both parsers take text that ends in a newline, and fill `codes` and `offsets` as `Reads`
describes. They return (reads, bytes used, lines used, fault), and stop at the first fault.
"""

from typing import Any

import numba
import numpy as np
from numpy import int64, uint8, uint64

from oncokit.kernels.launch import cpu_function, device_function

OTHER = 4
FAULTS = {
    1: "a FASTQ record should start here, with '@'",
    2: "a '+' line should follow the sequence (FASTQ must have four lines a record)",
    3: "the qualities and the sequence differ in length",
    4: "the sequence holds a character that is not a base",
}
_memchr = numba.types.ExternalFunction("memchr", numba.intp(numba.intp, numba.intc, numba.intp))


@device_function
def _line(text: np.ndarray, start: int) -> tuple[int, int]:
    """Where the line's content ends, without trailing blanks, and where the next line starts."""
    address = int64(text.ctypes.data)
    newline = end = _memchr(address + start, 10, len(text) - start) - address
    while end > start and text[end - 1] <= 32 and text[end - 1] >= 9:
        end -= 1
    return end, newline + 1


@device_function
def _encode(text: np.ndarray, start: int, end: int, codes: np.ndarray, at: Any) -> Any:
    """Append a line's bases at `at`. Returns the new end, or -1 for a character that is no base."""
    odd = uint8(0)
    for i in range(uint64(end - start)):  # unsigned indices let this vectorise
        letter = uint8(text[uint64(start) + i] & 0xDF)
        known = (letter == 65) | (letter == 67) | (letter == 71) | (uint8(letter & 0xFE) == 84)
        codes[uint64(at) + i] = uint8(((letter >> 1) ^ (letter >> 2)) & 3) if known else uint8(4)
        odd = uint8(odd | uint8(uint8(letter - 65) > 25))
    if not odd:
        return at + end - start
    first = at
    for i in range(end - start):
        byte = text[start + i]
        if byte != 32 and byte != 9:
            if uint8((byte & 0xDF) - 65) > 25 and byte != 45 and byte != 46 and byte != 42:  # -.*
                return -1
            codes[at] = codes[first + i]
            at += 1
    return at


@cpu_function
def parse_fastq(
    text: np.ndarray, codes: np.ndarray, offsets: np.ndarray
) -> tuple[int, int, int, int]:
    """Whole records only."""
    reads = used = lines = 0
    while used < len(text) and reads + 1 < len(offsets):
        end, sequence = _line(text, used)
        if end == used:
            used, lines = sequence, lines + 1
            continue
        if text[used] != 64:
            return reads, used, lines, 1
        if sequence == len(text):
            break
        sequence_end, plus = _line(text, sequence)
        if plus == len(text):
            break
        if text[plus] != 43:
            return reads, used, lines + 2, 2
        quality = _line(text, plus)[1]
        if quality == len(text):
            break
        quality_end, following = _line(text, quality)
        at = offsets[reads]
        end = _encode(text, sequence, sequence_end, codes, at)
        if end < 0:
            return reads, used, lines + 1, 4
        if quality_end - quality != end - at:
            return reads, used, lines + 3, 3
        codes[end] = OTHER
        reads, used, lines = reads + 1, following, lines + 4
        offsets[reads] = end + 1
    return reads, used, lines, 0


@cpu_function
def parse_fasta(
    text: np.ndarray, codes: np.ndarray, offsets: np.ndarray
) -> tuple[int, int, int, int]:
    """The text starts with a header, and its end closes the last record."""
    reads = used = lines = at = 0
    while used < len(text):
        end, following = _line(text, used)
        if text[used] == 62:
            if reads + 1 == len(offsets):
                break
            at = offsets[reads]
            reads += 1
        elif text[used] != 59:  # a comment
            at = _encode(text, used, end, codes, at)
            if at < 0:
                return reads, used, lines, 4
        codes[at] = OTHER
        offsets[reads] = at + 1
        used, lines = following, lines + 1
    return reads, used, lines, 0
