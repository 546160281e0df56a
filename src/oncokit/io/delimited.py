"""Delimited text: find the separator and the header, and serve the cells on demand."""

import csv
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from oncokit.errors import DataError
from oncokit.io.cells import Numbers, assemble, block_rows, parse_lines
from oncokit.io.spelling import counted, is_text

_SEPARATORS = "\t;,| "
# Stands in for the separator once quotes are gone, since cells may then hold the original.
_UNIT = "\x1f"
_PROBED_LINES = 40
_DIRECTIVES = ("#q2:", "#SampleID")

Line = tuple[int, str]  # its number in the file, and its text


@dataclass(frozen=True, eq=False)
class DelimitedSheet:
    source: str
    header: Sequence[str]
    lines: Sequence[str]
    separator: str
    decimal_comma: bool
    samples_in: str | None = None

    def __len__(self) -> int:
        return len(self.lines)

    def row(self, index: int) -> list[str]:
        return _cells(self.lines[index], self.separator)

    def columns(self, indices: Sequence[int]) -> list[list[str]]:
        if list(indices) == [0]:
            return [[line.partition(self.separator)[0].strip() for line in self.lines]]
        splits = max(indices, default=0) + 1
        columns: list[list[str]] = [[] for _ in indices]
        for line in self.lines:
            cells = line.split(self.separator, splits)
            for column, index in zip(columns, indices, strict=True):
                column.append(cells[index].strip())
        return columns

    def numbers(self, indices: Sequence[int]) -> Numbers:
        first, last = indices[0], indices[-1]
        span = [line.split(self.separator, first)[-1] for line in self.lines]
        if after := len(self.header) - 1 - last:
            span = [line.rsplit(self.separator, after)[0] for line in span]
        if self._uses_decimal_commas(span):
            span = [line.replace(",", ".") for line in span]
        wanted = slice(None) if len(indices) == last - first + 1 else np.array(indices) - first
        step = block_rows(last - first + 1)
        blocks = (
            parse_lines(span[start : start + step], self.separator)[:, wanted]
            for start in range(0, len(span), step)
        )
        return assemble(blocks, (len(span), len(indices)))

    def _uses_decimal_commas(self, span: Sequence[str]) -> bool:
        """Tell the decimal mark from a thousands mark, or refuse: 1,234 may be either."""
        edge = re.escape(self.separator)

        def find(mark: str, pattern: str) -> tuple[int, str] | None:
            cell = re.compile(rf"(?:^|{edge}) *([+-]?(?:{pattern})) *(?={edge}|$)")
            found = ((i, cell.search(line)) for i, line in enumerate(span) if mark in line)
            return next(((i, match[1]) for i, match in found if match), None)

        def fraction(mark: str, *, certain: bool) -> tuple[int, str] | None:
            not_grouped = rf"(?![1-9]\d{{0,2}}[{mark}]\d{{3}}(?![\deE]))" if certain else ""
            return find(mark, rf"{not_grouped}\d*[{mark}]\d+(?:[eE][+-]?\d+)?")

        comma = fraction(",", certain=False) if self.separator != "," else None
        point = fraction(".", certain=False)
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


def read_delimited(text: str, source: str) -> DelimitedSheet:
    lines, separator, semicolons = split_lines(text, source)
    widths = _widths([line for _, line in lines], separator)
    width = _usual_width(widths[:1000].tolist())
    start = _find_header(lines, separator, width)
    header_number, header_line = lines[start]
    header = _cells(header_line, separator)
    kept = [
        index
        for index, (_, line) in enumerate(lines[start + 1 :], start + 1)
        if line != header_line and not (line[0] == "#" and _is_comment(line, separator, width))
    ]
    rows = [lines[index][1] for index in kept]
    if not rows:
        raise DataError(f"{source} has a header and no rows. Check that the export finished.")
    while len(header) > width and not header[-1]:
        header.pop()
    if len(header) == width - 1:
        # R leaves out the name above the row names; other programs end rows with a separator.
        trailing = all(line.endswith(separator) for line in rows)
        header.insert(width if trailing else 0, "")
    if len(ragged := np.flatnonzero(widths[kept] != len(header))):
        index = kept[ragged[0]]
        cells = int(widths[index])
        raise DataError(
            f"{source}, line {lines[index][0]}: {counted(cells, 'cell')} where the header, on "
            f"line {header_number}, calls for {len(header):,}. Complete or remove the line, and "
            "put quotes round any cell that holds the separator."
        )
    return _without_empty_columns(DelimitedSheet(source, header, rows, separator, semicolons))


def split_lines(text: str, source: str) -> tuple[list[Line], str, bool]:
    """The lines that hold anything, unquoted; their separator; whether the file's was `;`."""
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    if not text.isascii():  # names that look the same must match
        text = unicodedata.normalize("NFC", text).replace("\xa0", " ").replace("\u200b", "")
    lines = [(i, line) for i, line in enumerate(text.split("\n"), 1) if line and not line.isspace()]
    if not lines:
        raise DataError(f"{source} is empty. Check that the export finished.")
    separator = _find_separator([line for _, line in lines[:1000]], source)
    semicolons = separator == ";"
    if separator == " ":
        lines = [(number, re.sub(" +", " ", line.strip())) for number, line in lines]
    if '"' in text:
        lines, separator = list(_unquoted(lines, separator, source)), _UNIT
    filled = re.compile(rf"[^\s{re.escape(separator)}]").search
    lines = [line for line in lines if line[1][:1].isalnum() or filled(line[1])]
    if not lines:
        raise DataError(f"{source} has only empty cells. Check that the export finished.")
    return lines, separator, semicolons


def _cells(line: str, separator: str) -> list[str]:
    return [cell.strip() for cell in line.split(separator)]


def _widths(lines: Sequence[str], separator: str) -> np.ndarray:
    """Cells per line. NumPy counts several times faster than `str.count`, but costs per call."""
    mark = ord(separator)
    return 1 + np.array(
        [
            line.count(separator)
            if len(line) < 1000
            else np.count_nonzero(np.frombuffer(line.encode(), np.uint8) == mark)
            for line in lines
        ]
    )


def _usual_width(widths: Sequence[int]) -> int:
    """The commonest width above one, and of equally common ones the latest: titles come first."""
    common = Counter(width for width in reversed(widths) if width > 1).most_common(1)
    return common[0][0] if common else 1


def _find_separator(lines: Sequence[str], source: str) -> str:
    """The one under which most lines agree. Lineages hold `;` and `|`, but headers do not."""
    comments = next((i for i, line in enumerate(lines) if not line.startswith("#")), 0)
    start = max(0, comments - 1)
    probe = [
        re.sub(r'"[^"]*"', "q", line) if '"' in line else line
        for line in lines[start : start + _PROBED_LINES]
    ]
    best, best_score = "", 0.0
    for separator in _SEPARATORS:
        if separator in "| " and best:
            break
        counted_lines = [" ".join(line.split()) for line in probe] if separator == " " else probe
        widths = [line.count(separator) + 1 for line in counted_lines]
        width = _usual_width(widths)
        if width == 1 or (separator != "\t" and widths.count(1) > 0.8 * len(widths)):
            continue
        if separator == "\t" and widths.count(1) <= len(widths) / 2:
            return separator
        first = widths.index(width)
        r_header = first > 0 and widths[first - 1] == width - 1 > 1
        if (score := widths.count(width) + r_header / 2) > best_score:
            best, best_score = separator, score
    if not best:
        raise DataError(
            f"{source} has one column only. Separate the columns with tabs, commas or semicolons."
        )
    return best


def _unquoted(lines: Sequence[Line], separator: str, source: str) -> Iterator[Line]:
    remaining = iter(lines)

    def record(first: str) -> Iterator[str]:
        yield first
        for _, line in remaining:  # reached only while a quote is open
            yield " " + line

    padding = re.compile(rf'(?<=[^"{re.escape(separator)}]") +(?={re.escape(separator)}|$)')
    for number, line in remaining:
        if '"' not in line or (line.startswith("#") and separator not in line):
            yield number, line.replace(separator, _UNIT)
            continue
        if '" ' in line and separator != " ":
            line = padding.sub("", line)
        reader = csv.reader(record(line), delimiter=separator, skipinitialspace=True, strict=True)
        try:
            yield number, _UNIT.join(next(reader))
        except csv.Error as error:
            if not line.startswith("#"):
                raise DataError(
                    f"{source}, line {number}: a quote does not close at the end of its cell "
                    f"({error}). Close or remove it."
                ) from error
            yield number, line.replace(separator, _UNIT)


def _is_comment(line: str, separator: str, width: int) -> bool:
    """A line that starts with `#` and fills the table's width is a row: `#12` may be an id."""
    cells = _cells(line, separator)
    return line.startswith(_DIRECTIVES) or len(cells) != width or not any(cells[1:])


def _find_header(lines: Sequence[Line], separator: str, width: int) -> int:
    """The header's position, past any titles and comments."""

    def cells(index: int) -> list[str]:
        return _cells(lines[index][1], separator) if index < len(lines) else []

    def numeric(index: int) -> bool:
        return not all(is_text(cell) or not cell for cell in cells(index)[1:])

    def filled(index: int) -> int:
        return sum(map(bool, cells(index)))

    commented = None
    for index, (_, line) in enumerate(lines):
        row = cells(index)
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
    unnamed = [j for j, name in enumerate(sheet.header) if not name]
    if not unnamed:
        return sheet
    first = sheet.row(0)
    unnamed = [j for j in unnamed if not first[j]]
    if not unnamed:
        return sheet
    empty = {j for j, cells in zip(unnamed, sheet.columns(unnamed), strict=True) if not any(cells)}

    def kept(cells: Sequence[str]) -> list[str]:
        return [cell for j, cell in enumerate(cells) if j not in empty]

    lines = [sheet.separator.join(kept(line.split(sheet.separator))) for line in sheet.lines]
    return replace(sheet, header=kept(sheet.header), lines=lines)
