"""Delimited text: find the header, and serve the cells on demand."""

import functools
import re
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from oncokit.errors import DataError
from oncokit.io.cells import Numbers, assemble, parse_texts
from oncokit.io.lines import Lines, split_lines, tidy, usual_width
from oncokit.io.spelling import counted, is_text

COMPILED_FROM_CELLS = 1_000_000  # fewer take less time than loading Numba does
_DIRECTIVES = ("#q2:", "#SampleID")
_ORANGE_ROLES = frozenset(("class", "c", "meta", "m", "weight", "w", "ignore", "i"))
_OFTEN_LEFT_OFF = ("additional_species",)


@dataclass(frozen=True, eq=False)
class DelimitedSheet:
    """`typed`: a point is known to be a decimal point."""

    source: str
    header: Sequence[str]
    lines: Lines
    typed: bool = False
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
        mark = "," if self._uses_decimal_commas(indices[0], indices[-1]) else "."
        wanted = np.zeros(indices[-1] + 1, bool)
        wanted[np.asarray(indices)] = True

        def general(cells: list[str]) -> np.ndarray:
            return parse_texts(cells if mark == "." else [c.replace(",", ".") for c in cells])

        def plain(rows: np.ndarray, out: np.ndarray) -> bool:
            split = (line.split(lines.separator) for line in lines.take(rows))
            out[:] = general([cells[j] for cells in split for j in indices]).reshape(out.shape)
            return True

        def compiled(rows: np.ndarray, out: np.ndarray) -> bool:
            data, starts = np.frombuffer(lines.data, np.uint8), lines.starts[rows]
            odd = np.empty((lines.ends[rows] - starts + 1).sum(), np.uint8)
            used = scan(data, starts, ord(lines.separator), ord(mark), wanted, TENS, out, odd)
            if used:
                out[np.isinf(out)] = general(odd[: used - 1].tobytes().decode().split("\n"))
            return used > 0

        if shape[0] * len(self.header) < COMPILED_FROM_CELLS and "numba" not in sys.modules:
            return assemble(plain, shape)
        from oncokit.kernels.numerals import TENS, scan

        return assemble(compiled, shape)

    def _uses_decimal_commas(self, first: int, last: int) -> bool:
        """Tell the decimal mark from a thousands mark, or refuse: 1,234 may be either."""
        lines, separator = self.lines, self.lines.separator
        edge, after = re.escape(separator), len(self.header) - 1 - last

        @functools.cache
        def holding(mark: str) -> Sequence[int]:
            return lines.holding(mark, skip_first=first > 0) if mark else range(len(lines))

        def spans(mark: str) -> Iterator[tuple[int, str]]:
            """The wanted cells of the lines that may hold `mark`. The first often settles it."""
            for part in (lambda: [0], lambda: holding(mark)):
                for index in part():
                    span = lines[index].split(separator, first)[-1]
                    yield index, span.rsplit(separator, after)[0] if after else span

        def find(mark: str, pattern: str) -> tuple[int, str] | None:
            cell = re.compile(rf"(?:^|{edge}) *([+-]?(?:{pattern})) *(?={edge}|$)")
            found = ((i, cell.search(span)) for i, span in spans(mark) if mark in span)
            return next(((i, match[1]) for i, match in found if match), None)

        def fraction(mark: str, *, certain: bool) -> tuple[int, str] | None:
            not_grouped = rf"(?![1-9]\d{{0,2}}[{mark}]\d{{3}}(?![\deE]))" if certain else ""
            return find(mark, rf"{not_grouped}\d*[{mark}]\d+(?:[eE][+-]?\d+)?")

        comma = fraction(",", certain=False) if separator != "," else None
        point = fraction(".", certain=False) if comma or not self.typed else None
        doubt = None
        if comma and point:
            doubt = point if fraction(",", certain=True) else comma
        elif (comma or point) and not fraction("," if comma else ".", certain=True):
            # Grouped counts stand beside whole numbers that are too small to be grouped.
            grouped = find("", r"[1-9]\d{0,2}") and not find("", r"\d{4,}")
            if grouped or (comma and not self.decimal_comma):
                doubt = comma or point
        if doubt:
            raise DataError(
                f"{self.source}: '{doubt[1]}' in row '{self.row(doubt[0])[0]}' may hold a decimal "
                "mark or a thousands separator. Save the file with tabs, decimal points and no "
                "thousands separators; if it is a decimal, write it with a fourth place."
            )
        return comma is not None


def read_delimited(
    content: bytes | str,
    source: str,
    *,
    typed: bool = False,
    exact: bool = False,
    names: Sequence[str] | None = None,
) -> DelimitedSheet:
    """typed: the text is tab-separated, and its points are decimal points.
    exact: a program wrote it, so its points are decimal points unless it has semicolons.
    names: the header, for a file that has none.
    """
    lines = split_lines(content, source, "\t" if typed else None)
    width = usual_width(lines.widths[:1000].tolist())
    if names is None:
        start = _find_header(lines, width)
        header, rows = lines.cells(start), _rows_below(lines, start, width)
    else:
        header = [*names, *[""] * (width - len(names))]
        filled = (len(list(filter(None, lines.cells(i)))) > 1 for i in range(len(lines)))
        start = next((index for index, is_row in enumerate(filled) if is_row), 0)  # past titles
        rows = lines.take((lines.first_bytes() != ord("#")) & (np.arange(len(lines)) >= start))
    if not len(rows):
        raise DataError(f"{source} has a header and no rows. Check that the export finished.")
    while len(header) > width and not header[-1]:
        header.pop()
    if len(header) == width - 1:
        # R leaves out the name above the row names; other programs end rows with a separator.
        last_bytes = np.frombuffer(rows.data, np.uint8)[rows.ends - 1]
        header.insert(width if (last_bytes == ord(rows.separator)).all() else 0, "")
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
    typed = typed or (exact and not lines.semicolons)
    return _without_empty_columns(DelimitedSheet(source, header, rows, typed))


def _rows_below(lines: Lines, header: int, width: int) -> Lines:
    """Without comments, repeats of the header, or the two extra headers of GDC and Orange."""
    rows, title = lines.take(slice(header + 1, None)), lines[header]
    keep = np.ones(len(rows), bool)
    same_length = rows.ends - rows.starts == len(title.encode())
    first = rows.first_bytes()
    doubtful = (first == ord("#")) | (same_length & (first == title.encode()[0]))
    for index in np.flatnonzero(doubtful).tolist():
        line = rows[index]
        keep[index] = line != title and not (line[0] == "#" and _is_comment(rows, index, width))
    if len(rows) > 1 and rows[1].startswith("CDE_ID:"):
        keep[:2] = False
    elif len(rows) > 1 and _are_orange_types(rows[0][:2000].split(rows.separator)):
        keep[0] = False
        keep[1] = not _ORANGE_ROLES.issuperset(" ".join(rows.cells(1)).split())
    return rows.take(keep)


def _are_orange_types(cells: Sequence[str]) -> bool:
    measured = sum(cell in ("c", "continuous") for cell in cells)
    return measured > 1 and 2 * measured > len(cells)


def _is_comment(lines: Lines, index: int, width: int) -> bool:
    """A line that starts with `#` and fills the table's width is a row: `#12` may be an id."""
    cells = lines.cells(index)
    return lines[index].startswith(_DIRECTIVES) or len(cells) != width or not any(cells[1:])


def _find_header(lines: Lines, width: int) -> int:
    """The header's position, past any titles and comments."""

    @functools.lru_cache(2)
    def cells(index: int) -> list[str]:
        return lines.cells(index) if index < len(lines) else []

    def numeric(index: int) -> bool:
        return not all(is_text(cell) or not cell for cell in cells(index)[1:])

    def filled(index: int) -> int:
        return sum(map(bool, cells(index)))

    separator, commented = lines.separator, None
    for index in range(len(lines)):
        line, row = lines[index], cells(index)
        if line.startswith("#q2:"):
            continue
        if line.startswith("#"):
            prose = separator != "\t" and separator + " " in line and not numeric(index + 1)
            fits = len(row) >= width and filled(index) > max(1, filled(index + 1) / 2)
            if fits and not prose and not (commented is not None and numeric(index)):
                commented = index
            continue
        if commented is not None:
            return commented
        if len(row) == 1:  # a title, or R's header above a single sample
            if width == 2 and numeric(index + 1):
                return index
        elif any(row[1:]) and len(row) >= width - 1:
            padded_title = not row[-1] and filled(index) <= min(2, filled(index + 1) / 2)
            if not padded_title:
                return index
    return commented or 0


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
