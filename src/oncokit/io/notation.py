"""How a text file writes its numbers: the decimal mark, thousands separators and percent signs."""

import functools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from oncokit.errors import DataError
from oncokit.io.cells import parse_texts
from oncokit.io.lines import Lines
from oncokit.io.spelling import SPACERS


@dataclass(frozen=True)
class Notation:
    """`thousands` is the point or comma that groups digits, if one does. A space always may."""

    decimal: str = "."
    thousands: str = ""
    percent: bool = False

    def parse(self, cells: Sequence[str]) -> np.ndarray:
        text, spacers = "\n".join(cells).replace("\N{MINUS SIGN}", "-"), SPACERS + self.thousands
        if any(spacer in text for spacer in spacers):
            grouped = rf"(?m)^ *[+-]?[1-9]\d{{0,2}}(?:[{spacers}]\d{{3}})+(?=[{self.decimal}]| *$)"
            without = str.maketrans("", "", spacers)
            text = re.sub(grouped, lambda match: match[0].translate(without), text)
        if self.percent:
            text = re.sub(r"(?<=\d) ?%", "e-2", text)
        if self.decimal == ",":
            text = text.replace(".", " . ").replace(",", ".")  # a stray point makes no number
        return parse_texts(text.split("\n"))


def find_notation(lines: Lines, before: int, after: int, source: str, *, typed: bool) -> Notation:
    """That of all but `before` and `after` cells of each line, or a refusal: 1,234 may be either.

    typed: a point is known to be a decimal point.
    """
    separator = lines.separator

    @functools.cache
    def holding(mark: str) -> Sequence[int]:
        return lines.holding(mark, skip_first=before > 0) if mark else range(len(lines))

    def spans(mark: str) -> Iterator[tuple[int, str]]:
        """The wanted cells, one to a line, of rows that may hold `mark`. The first often does."""
        for part in (lambda: [0], lambda: holding(mark)):
            for index in part():
                span = lines[index].split(separator, before)[-1]
                span = span.rsplit(separator, after)[0] if after else span
                yield index, span.replace(separator, "\n")

    def find(mark: str, pattern: str) -> tuple[int, str] | None:
        if mark == separator or mark.encode() not in lines.data:
            return None
        cell = re.compile(rf"(?m)^ *([+−-]?(?:{pattern})) *$")
        found = ((i, cell.search(span)) for i, span in spans(mark) if mark in span)
        return next(((i, match[1]) for i, match in found if match), None)

    def role(mark: str, other: str) -> tuple[str, tuple[int, str] | None]:
        """What the mark is for, and a cell that has it."""
        group, start = rf"[{mark}]\d{{3}}", r"[1-9]\d{0,2}"
        fraction = rf"\d*(?:[{SPACERS}{other}]\d{{3}})*[{mark}]\d+(?:[eE][+-]?\d+)?(?: ?%)?"
        if cell := find(mark, rf"(?!{start}{group}(?![\deE%])){fraction}"):
            return "decimal", cell
        if cell := find(mark, rf"{start}(?:{group})+(?:{group}|[{other}]\d+)"):
            return "thousands", cell
        cell = find(mark, start + group)
        return "either" if cell else "", cell

    comma, comma_cell = role(",", ".")
    point, point_cell = role(".", ",") if comma or not typed else ("", None)
    doubt = None
    if comma and point and (comma == point or "thousands" not in (comma, point)):
        doubt = point_cell if comma == "decimal" else comma_cell
    elif {comma, point} == {"either", ""}:
        foreign = bool(comma) != lines.semicolons
        # Grouped counts stand beside whole numbers that are too small to be grouped.
        if foreign or (find("", r"[1-9]\d{0,2}") and not find("", r"\d{4,}")):
            doubt = comma_cell or point_cell
    if doubt:
        raise DataError(
            f"{source}: '{doubt[1]}' in row '{lines.cells(doubt[0])[0]}' may hold a decimal "
            "mark or a thousands separator. Save the file with tabs, decimal points and no "
            "thousands separators; if it is a decimal, write it with a fourth place."
        )
    thousands = "," if comma == "thousands" else "." if point == "thousands" else ""
    # Beside plain numbers, 5% may be 5 or 0.05.
    percent = find("%", r"[\d.,]+ ?%") and not find("", r"[0.,]*[1-9][\d.,]*")
    decimal = "," if thousands == "." or (comma and not thousands) else "."
    return Notation(decimal, thousands, bool(percent))
