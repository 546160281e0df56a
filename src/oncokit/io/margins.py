"""Where a table lies in its text: past titles and comments, and short of the notes below it."""

import functools
import re
from collections.abc import Callable, Sequence

import numpy as np

from oncokit.io.lines import Lines
from oncokit.io.spelling import group_unit, is_text, letters, names_features, names_samples

_DIRECTIVES = ("#q2:", "#SampleID")
_ORANGE_ROLES = frozenset(("class", "c", "meta", "m", "weight", "w", "ignore", "i"))
_MOST_MARGIN_LINES = 20
_FOOTNOTE = re.compile(r"(?i)[*†‡] ?\w+ |(notes?|source|abbreviations?) ?:|\W+$")

Cells = Callable[[int], list[str]]


def find_table(lines: Lines, width: int) -> tuple[int, Lines, list[str]]:
    """The header's position, the rows, and the notes that stand below them."""

    @functools.lru_cache(4)
    def cells(index: int) -> list[str]:
        return lines.cells(index) if index < len(lines) else []

    first = _first_header(lines, cells, width)
    header = _true_header(lines, cells, first, width)
    end = _footer(lines, header, width)
    rows = lines.take(slice(header + 1, end))
    keep = _are_rows(rows, lines[header], width)
    # As in LEfSe's input, each sample's class may stand above its id.
    above = [i for i in range(first, header) if _annotates(lines, cells, i, header)]
    if above or not keep.all():
        rows = lines.take(np.append(np.array(above, np.intp), np.flatnonzero(keep) + header + 1))
    footer = [" ".join(filter(None, cells(index))) for index in range(end, len(lines))]
    return header, rows, footer


def _has_numbers(row: Sequence[str]) -> bool:
    return not all(is_text(cell) or not cell for cell in row[1:])


def _filled(row: Sequence[str]) -> int:
    return len(row) - row.count("")


def _first_header(lines: Lines, cells: Cells, width: int) -> int:
    """The first line that is shaped like a header."""
    separator, commented = lines.separator, None
    for index in range(len(lines)):
        line, row = lines[index], cells(index)
        if line.startswith("#q2:"):
            continue
        if line.startswith("#"):
            below = cells(index + 1)
            prose = separator != "\t" and separator + " " in line and not _has_numbers(below)
            fits = len(row) >= width and _filled(row) > max(1, _filled(below) / 2)
            if fits and not prose and not (commented is not None and _has_numbers(row)):
                commented = index
            continue
        if commented is not None:
            return commented
        if len(row) == 1:  # a title, or R's header above a single sample
            if width == 2 and _has_numbers(cells(index + 1)):
                return index
        elif any(row[1:]) and len(row) >= width - 1:
            padded_title = not row[-1] and _filled(row) <= min(2, _filled(cells(index + 1)) / 2)
            if not padded_title:
                return index
    return commented or 0


def _heads_names(cell: str) -> bool:
    """Whether a first cell is one that stands above or beside ids, such as `sample` or `gene`."""
    return bool(letters(cell) and (names_samples(cell) or names_features(cell) or group_unit(cell)))


def _true_header(lines: Lines, cells: Cells, first: int, width: int) -> int:
    """A later line, where the first is a preamble or groups the columns under merged cells."""
    top = cells(first)[:width]
    grouping = "" in top[1:] or len(set(top[1:])) < len(top) - 1
    sound = _heads_names(top[0]) or not (top[0] or grouping)
    for index in range(first + 1, min(first + _MOST_MARGIN_LINES, len(lines) - 1)):
        apart = lines.numbers[index] - lines.numbers[first] > index - first
        corner = lines[index].partition(lines.separator)[0].strip()
        adjoins = grouping and index == first + 1
        if sound and not (adjoins and corner in ("", top[0])):
            break
        if not adjoins and not ((grouping or apart or top[0][:1] == "#") and _heads_names(corner)):
            continue
        row = cells(index)
        if len(row) != width or len({*row[1:], ""}) < width or lines[index].startswith("#q2:"):
            continue
        if _heads_names(corner) and not sound:
            if any(map(is_text, row[1:])) or letters(corner).startswith("sample"):
                return index
        elif all(map(is_text, row[1:])):
            below = cells(index + 1)
            if any(below[1:]) and not any(map(is_text, below[1:])):
                return index
    return first


def _annotates(lines: Lines, cells: Cells, index: int, header: int) -> bool:
    row = cells(index)
    adjoins = lines.numbers[header] - lines.numbers[index] == header - index
    named = row[0][:1] != "#" and row[0] != cells(header)[0]
    return bool(adjoins and named and _filled(row) == len(cells(header)))


def _footer(lines: Lines, header: int, width: int) -> int:
    """Where the closing notes begin: lines of one cell or of prose, set apart or marked as such."""
    end = len(lines)
    for index in range(len(lines) - 1, max(header + 1, len(lines) - _MOST_MARGIN_LINES), -1):
        name, _, rest = lines[index].partition(lines.separator)
        prose = lines.widths[index] != width and " " in name.strip() and rest[:1] == " "
        if rest.strip(lines.separator + " ") and not prose:
            break
        if lines.numbers[index] - lines.numbers[index - 1] > 1 or _FOOTNOTE.match(name):
            end = index
    return end


def _are_rows(rows: Lines, title: str, width: int) -> np.ndarray:
    """Not comments, repeats of the header, or the two extra headers of GDC and Orange."""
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
    return keep


def _are_orange_types(cells: list[str]) -> bool:
    measured = cells.count("c") + cells.count("continuous")
    return measured > 1 and 2 * measured > len(cells)


def _is_comment(lines: Lines, index: int, width: int) -> bool:
    """A line that starts with `#` and fills the table's width is a row: `#12` may be an id."""
    cells = lines.cells(index)
    return lines[index].startswith(_DIRECTIVES) or len(cells) != width or not any(cells[1:])
