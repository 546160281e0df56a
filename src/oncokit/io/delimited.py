"""Delimited text as a sheet, which serves its cells on demand."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from oncokit.errors import DataError
from oncokit.io.cells import Numbers, assemble
from oncokit.io.lines import Lines, split_lines, tidy, usual_width
from oncokit.io.margins import find_table
from oncokit.io.notation import find_notation
from oncokit.io.spelling import counted, is_text, letters, names_features, names_samples, repeated

COMPILED_FROM_CELLS = 1_000_000  # fewer take less time than loading Numba does
_OFTEN_LEFT_OFF = ("additional_species",)


@dataclass(frozen=True, eq=False)
class DelimitedSheet:
    """`typed`: a point is known to be a decimal point. `footer`: the notes below the rows."""

    source: str
    header: Sequence[str]
    lines: Lines
    typed: bool = False
    footer: Sequence[str] = ()
    samples_in: str | None = None
    _read: dict[int, list[str]] = field(default_factory=dict, init=False)

    @property
    def decimal_comma(self) -> bool:
        return self.lines.semicolons

    def __len__(self) -> int:
        return len(self.lines)

    def row(self, index: int) -> list[str]:
        return self.lines.cells(index)

    def columns(self, indices: Sequence[int]) -> list[list[str]]:
        new = [j for j in indices if j not in self._read]
        if new == [0]:
            self._read[0] = self.lines.first_cells()
        elif new:
            splits, separator = max(new) + 1, self.lines.separator
            rows = (line.split(separator, splits) for line in self.lines)
            cells = [row[j] for row in rows for j in new]
            self._read.update({j: tidy(cells[k :: len(new)]) for k, j in enumerate(new)})
        return [self._read[j] for j in indices]

    def numbers(self, indices: Sequence[int]) -> Numbers:
        lines, shape = self.lines, (len(self), len(indices))
        after = len(self.header) - 1 - indices[-1]
        notation = find_notation(lines, indices[0], after, self.source, typed=self.typed)
        general = notation.parse
        mark = "\0" if notation.decimal == lines.separator else notation.decimal
        wanted = np.zeros(indices[-1] + 1, bool)
        wanted[np.asarray(indices)] = True

        def plain(rows: np.ndarray, out: np.ndarray) -> bool:
            split = (line.split(lines.separator) for line in lines.take(rows))
            out[:] = general([cells[j] for cells in split for j in indices]).reshape(out.shape)
            return True

        def compiled(rows: np.ndarray, out: np.ndarray) -> bool:
            data, starts = np.frombuffer(lines.data, np.uint8), lines.starts[rows]
            ends, left = lines.ends[rows], np.ones(len(rows), bool)
            if indices[-1] == len(indices) and indices[0] and len(data) > 8:  # next to the names
                words = np.ndarray(len(data) - 7, np.uint64, lines.data, strides=(1,))
                scan_counts(words, lines.marks, lines.first_ends[rows] + 1, ends, out, left)
            if not len(rows := np.flatnonzero(left)):
                return False
            odd = np.empty((ends - starts + 1).sum(), np.uint8)
            used = scan(data, starts, rows, ord(lines.separator), ord(mark), wanted, TENS, out, odd)
            if used:
                out[np.isinf(out)] = general(odd[: used - 1].tobytes().decode().split("\n"))
            return used > 0

        if shape[0] * len(self.header) < COMPILED_FROM_CELLS and "numba" not in sys.modules:
            return assemble(plain, shape)
        from oncokit.kernels.numerals import TENS, scan, scan_counts

        return assemble(compiled, shape, by_column=self.samples_in == "columns")


def read_delimited(
    content: bytes | str,
    source: str,
    separator: str | None = None,
    *,
    exact: bool = False,
    names: Sequence[str] | None = None,
) -> DelimitedSheet:
    """exact: a program wrote it, so its points are decimal points unless it has semicolons.
    names: the header, for a file that has none.
    """
    lines = split_lines(content, source, separator)
    width = usual_width(lines.widths[:1000].tolist())
    if names is None:
        start, rows, footer = find_table(lines, width)
        header = lines.cells(start)
    else:
        header, footer = [*names, *[""] * (width - len(names))], []
        filled = (len(list(filter(None, lines.cells(i)))) > 1 for i in range(len(lines)))
        start = next((index for index, is_row in enumerate(filled) if is_row), 0)  # past titles
        rows = lines.take((lines.first_bytes() != ord("#")) & (np.arange(len(lines)) >= start))
    if not len(rows):
        raise DataError(f"{source} has a header and no rows. Check that the export finished.")
    while len(header) > width and not header[-1]:
        header.pop()
    if len(header) == width - 1:
        header = _completed(header, rows, source)
    fits = rows.widths == len(header)
    if header[-1] in _OFTEN_LEFT_OFF:
        header.pop()
        fits |= rows.widths == len(header)
    if not fits.all():
        index = fits.argmin()
        raise DataError(
            f"{source}, line {rows.numbers[index]}: {counted(rows.widths[index], 'cell')} where "
            f"the header, on line {lines.numbers[start]}, calls for {len(header):,}. Complete or "
            "remove the line, and put quotes round any cell that holds the separator."
        )
    typed = exact and not lines.semicolons
    return _without_empty_columns(DelimitedSheet(source, header, rows, typed, footer))


def _completed(header: list[str], rows: Lines, source: str) -> list[str]:
    """R leaves out the name above the row names; other programs end rows with a separator."""
    rows = rows.take(rows.widths == len(header) + 1)
    open_ended = np.frombuffer(rows.data, np.uint8)[rows.ends - 1] == ord(rows.separator)
    if open_ended.all():
        return [*header, ""]
    # Otherwise each name moves one column along, which must not make nonsense of the first.
    second = [line.split(rows.separator, 2)[1].strip() for line in rows.take(slice(200))]
    if (
        2 * open_ended.sum() > len(rows)
        or (names_samples(header[0]) and letters(header[0]) != "id" and repeated(second))
        or (names_features(header[0]) and not any(map(is_text, second)))
    ):
        raise DataError(
            f"{source}: the rows have {len(header) + 1:,} cells and the header has "
            f"{len(header):,}, starting with '{header[0]}'. Name every column, and put quotes "
            "round any cell that holds the separator."
        )
    return ["", *header]


def _without_empty_columns(sheet: DelimitedSheet) -> DelimitedSheet:
    """Drop columns with no name and no content: a spreadsheet's margins."""
    if all(sheet.header):
        return sheet
    first = sheet.row(0)
    unnamed = [j for j, name in enumerate(sheet.header) if not name and not first[j]]
    empty = {j for j, cells in zip(unnamed, sheet.columns(unnamed), strict=True) if not any(cells)}
    if not empty:
        return sheet
    header = [name for j, name in enumerate(sheet.header) if j not in empty]
    return replace(sheet, header=header, lines=sheet.lines.without_columns(empty))
