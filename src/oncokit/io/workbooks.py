"""Excel and OpenDocument workbooks, as the text that the delimited reader takes."""

import datetime
import io
import re
from typing import Any

from oncokit.errors import DataError, UsageError
from oncokit.io.files import parsing
from oncokit.io.spelling import listed, suggestion

_MOST_CELLS = 50_000_000
_GROUPED = re.compile(r" *[1-9]\d{0,2}(\.\d{3})+ *")


def workbook_text(
    data: bytes, source: str, name: str | None, *, ods: bool
) -> tuple[str, bool, list[str]]:
    """The sheet `name`, or else the first that shows a table, and what the user should know.

    Between them, whether every point is a decimal point: a cell of text may hold 1.200 for 1200.
    """
    from python_calamine import CalamineWorkbook

    with parsing(source, "an Excel workbook"):
        return _sheet_text(CalamineWorkbook.from_filelike(io.BytesIO(data)), source, name, ods)


def _sheet_text(book: Any, source: str, name: str | None, ods: bool) -> tuple[str, bool, list[str]]:
    from python_calamine import SheetVisibleEnum

    if name is not None and name not in book.sheet_names:
        raise UsageError(f"{source} has no such sheet. {suggestion(name, book.sheet_names)}")
    shown = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
    names = shown if name is None else [name]
    sheets = (book.get_sheet_by_name(each, load_merged_cells=not ods) for each in names)
    sheet = next((each for each in sheets if each.width > 1), None)
    if sheet is None:
        raise DataError(f"{source} holds no table of two columns or more.")
    if sheet.height * sheet.width > _MOST_CELLS:
        raise DataError(f"{source} has over {_MOST_CELLS:,} cells. Save it as text.")
    rows = sheet.to_python()
    top, left = sheet.start or (0, 0)
    for (first, start), (last, stop) in () if ods else sheet.merged_cell_ranges:
        _unmerge(rows, first - top, last - top, start - left, stop - left)
    notes = []
    if name is None and len(shown) > 1:
        notes.append(
            f"read the sheet '{sheet.name}' of {listed(shown)}; {source}#NAME reads another."
        )
    typed: list[str] = []  # the cells that hold text
    text = "\n".join(_line(row, typed) for row in rows)
    return "\n" * top + text, not any(map(_GROUPED.fullmatch, typed)), notes


def _unmerge(rows: list[list[Any]], first: int, last: int, start: int, stop: int) -> None:
    """One label over several samples, down a column or along a named row. A title stays alone."""
    if not (0 <= first < len(rows) and 0 <= start < len(rows[0])):
        return
    if start == stop or any(cell != "" for cell in rows[first][:start]):
        value = rows[first][start]
        for row in rows[first : last + 1]:
            row[start : stop + 1] = [value] * len(row[start : stop + 1])


def _line(row: list[Any], typed: list[str]) -> str:
    def text(value: Any) -> str:
        if isinstance(value, datetime.date):
            return str(value).removesuffix(" 00:00:00")
        typed.append(cell := " ".join(str(value).replace("\t", " ").splitlines()))
        return '"' + cell.replace('"', '""') + '"' if '"' in cell else cell

    return "\t".join(
        [
            text(v) if type(v) is not float else f"{int(v)}" if v.is_integer() else repr(v)
            for v in row
        ]
    )
