"""Cells to numbers, a block of rows at a time, so that a sparse table is never dense as a whole.

Within a block, infinity marks a cell that is neither a finite number nor a gap.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from pyarrow import csv

from oncokit.io.spelling import NOT_MEASURED, NUMBER
from oncokit.io.table import Matrix, dense

BLOCK_CELLS = 50_000  # so that a block and its temporaries stay in the cache
SPARSE_FROM_CELLS = 4_000_000
SPARSE_UP_TO_DENSITY = 0.25

# By a cell's length: the low four bits of each of its bytes, at the top of a word.
_DIGIT_BITS = np.array([0x0F0F0F0F0F0F0F0F >> s << s for s in range(64, -1, -8)], dtype=np.uint64)


@dataclass(frozen=True, eq=False)
class Numbers:
    """`values` is (rows, columns). `text` is (cells, 2): the row and column of each non-number."""

    values: Matrix
    text: np.ndarray


def block_rows(width: int) -> int:
    return max(1, BLOCK_CELLS // max(1, width))


def parse_lines(lines: Sequence[str], separator: str) -> np.ndarray:
    """Lines with equally many cells, none quoted, as (lines, cells)."""
    data = separator.join(lines).encode()
    mark = separator.encode()
    if b"." not in data and (counts := _parse_counts(data, mark)) is not None:
        return counts.reshape(len(lines), -1)
    # Arrow pays for every column, so it is given the cells as one long column.
    column = data.replace(mark, b"\n") + b"\n"
    try:
        values = csv.read_csv(
            pa.py_buffer(column),
            csv.ReadOptions(column_names=["cell"], use_threads=False, block_size=len(column) + 1),
            csv.ParseOptions(delimiter=separator, quote_char=False, ignore_empty_lines=False),
            csv.ConvertOptions(column_types={"cell": pa.float64()}, null_values=["", "NA"]),
        )["cell"].to_numpy()
    except pa.ArrowInvalid:
        values = parse_texts(data.decode().split(separator))
    return values.reshape(len(lines), -1)


def _parse_counts(data: bytes, mark: bytes) -> np.ndarray | None:
    """Cells of up to eight digits, or empty, all at once; None if there is any other cell.

    The eight bytes before each separator are read as one little-endian word. With the bytes of
    earlier cells cleared, three multiplications fold digits into pairs, fours and the number.
    """
    padded = b"0" * 8 + data + mark
    characters = np.frombuffer(padded, np.uint8)[8:]
    ends = np.flatnonzero(characters == mark[0])
    if np.count_nonzero(characters - ord("0") > 9) != len(ends):
        return None
    lengths = np.diff(ends, prepend=-1) - 1
    if lengths.max() > 8:
        return None
    words = np.ndarray(len(characters), "<u8", padded, strides=1)[ends]
    words &= _DIGIT_BITS.take(lengths)
    for bits, keep in ((8, 0x00FF00FF00FF00FF), (16, 0x0000FFFF0000FFFF), (32, 0xFFFFFFFF)):
        words *= (10 ** (bits // 8) << bits) + 1
        words >>= bits
        words &= keep
    values = words.view(np.int64).astype(np.float64)
    values[lengths == 0] = np.nan
    return values


def parse_texts(cells: Sequence[str]) -> np.ndarray:
    import pyarrow.compute as pc

    texts = pc.utf8_lower(pc.utf8_trim_whitespace(pa.array(cells, pa.large_string())))
    number = pc.match_substring_regex(texts, f"^{NUMBER}$")
    gap = pc.is_in(texts, pa.array(sorted(NOT_MEASURED), pa.large_string()))
    values = np.where(gap.to_numpy(zero_copy_only=False), np.nan, np.inf)
    values[number.to_numpy(zero_copy_only=False)] = texts.filter(number).cast(pa.float64())
    return values


def assemble(blocks: Iterable[np.ndarray], shape: tuple[int, int]) -> Numbers:
    """Stack blocks of rows: sparse where the whole is large and mostly zero."""
    large = shape[0] * shape[1] >= SPARSE_FROM_CELLS
    kept: list[Matrix] = []
    text = [np.empty((0, 2), dtype=np.intp)]
    start = filled = 0
    for block in blocks:
        if (bad := np.isinf(block)).any():
            text.append(np.argwhere(bad) + np.array([start, 0]))
        start += len(block)
        nonzero = np.count_nonzero(block != 0) if large else block.size
        filled += int(nonzero)
        kept.append(_sparse(block) if nonzero <= SPARSE_UP_TO_DENSITY * block.size else block)
    if large and filled <= SPARSE_UP_TO_DENSITY * shape[0] * shape[1]:
        from scipy.sparse import vstack

        values = vstack([_sparse(block) for block in kept], format="csr")
    else:
        values = np.concatenate([dense(block) for block in kept])
    return Numbers(values, np.concatenate(text))


def _sparse(block: Matrix) -> Matrix:
    if not isinstance(block, np.ndarray):
        return block
    from scipy.sparse import csr_array

    width = block.shape[1]
    cells = np.flatnonzero(block != 0)  # several times faster than SciPy's own conversion
    offsets = np.searchsorted(cells, np.arange(len(block) + 1) * width)
    return csr_array((block.ravel()[cells], cells % width, offsets), shape=block.shape)
