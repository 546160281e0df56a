"""Cells to numbers, a block of rows at a time, so that a sparse table is never dense as a whole.

Within a block, infinity marks a cell that is neither a finite number nor a gap.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from oncokit.compute.devices import cores
from oncokit.compute.threads import spread
from oncokit.io.spelling import NOT_MEASURED, NUMBER
from oncokit.io.table import Matrix, compressed, dense

BLOCK_CELLS = 200_000  # so that a block stays in the cache
SPARSE_FROM_CELLS = 4_000_000
SPARSE_UP_TO_DENSITY = 0.25
_PROBED_ROWS = 32

_threads = functools.cache(lambda: min(cores(), 8))


@dataclass(frozen=True, eq=False)
class Numbers:
    """`values` is (rows, columns). `text` is (cells, 2): the row and column of each non-number."""

    values: Matrix
    text: np.ndarray


def parse_texts(cells: Sequence[str]) -> np.ndarray:
    import pyarrow.compute as pc

    texts = pc.utf8_lower(pc.utf8_trim_whitespace(pa.array(cells, pa.large_string())))
    number = pc.match_substring_regex(texts, f"^{NUMBER}$")
    gap = pc.is_in(texts, pa.array(sorted(NOT_MEASURED), pa.large_string()))
    values = np.where(gap.to_numpy(zero_copy_only=False), np.nan, np.inf)
    values[number.to_numpy(zero_copy_only=False)] = texts.filter(number).cast(pa.float64())
    return values


def assemble(
    fill: Callable[[np.ndarray, np.ndarray], bool],
    shape: tuple[int, int],
    *,
    by_column: bool = False,
) -> Numbers:
    """Gather blocks of rows, in threads: sparse where the whole is large and mostly zero.

    `fill(rows, out)` writes those rows into `out`, and says whether any cell may be infinite.
    by_column: lay a dense result out so that its transpose needs no copy.
    """
    height, width = shape
    whole = None
    if height * width >= SPARSE_FROM_CELLS:
        rows = np.linspace(0, height - 1, max(_PROBED_ROWS, BLOCK_CELLS // width)).astype(int)
        fill(rows := np.unique(rows), probe := np.empty((len(rows), width)))
    if height * width < SPARSE_FROM_CELLS or not _mostly_zero(probe):
        whole = np.empty(shape, order="F" if by_column else "C")
    step = max(1, BLOCK_CELLS // max(1, width))

    def block(start: int) -> tuple[Matrix, np.ndarray]:
        rows = np.arange(start, min(start + step, height))
        place = None if whole is None else whole[start : start + step]
        out = place if place is not None and not by_column else np.empty((len(rows), width))
        text = np.argwhere(np.isinf(out)) if fill(rows, out) else np.empty((0, 2), np.intp)
        if place is not None and by_column:
            place[:] = out
        return compressed(out) if place is None else place, text + np.array([start, 0])

    starts = range(0, height, step)
    blocks = spread(block, starts, _threads()) if len(starts) > 1 else [block(0)]
    text = np.concatenate([cells for _, cells in blocks])
    if whole is not None:
        return Numbers(whole, text)
    from scipy.sparse import vstack

    return Numbers(vstack([values for values, _ in blocks], format="csr"), text)


def _mostly_zero(values: Matrix) -> bool:
    filled = np.count_nonzero(values != 0) if isinstance(values, np.ndarray) else values.nnz
    return filled <= SPARSE_UP_TO_DENSITY * values.shape[0] * values.shape[1]


def compact(values: Matrix) -> Matrix:
    """A sparse matrix stays so only where it is large and mostly zero, as one from text would."""
    large = values.shape[0] * values.shape[1] >= SPARSE_FROM_CELLS
    return (
        values
        if isinstance(values, np.ndarray) or (large and _mostly_zero(values))
        else dense(values)
    )
