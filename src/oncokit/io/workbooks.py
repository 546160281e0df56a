"""Excel and OpenDocument workbooks, as the text that the delimited reader takes."""

import datetime
import io
from typing import Any

from oncokit.errors import DataError, UsageError
from oncokit.io.files import parsing
from oncokit.io.spelling import listed, suggestion

_MOST_CELLS = 50_000_000


def workbook_text(
    data: bytes, source: str, name: str | None, *, ods: bool
) -> tuple[str, list[str]]:
    """The sheet `name`, or else the first that shows a table, and what the user should know."""
    from python_calamine import CalamineWorkbook, SheetVisibleEnum

    with parsing(source, "an Excel workbook"):
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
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
        for (first, column), (last, right) in () if ods else sheet.merged_cell_ranges:
            if column == right and first >= top and 0 <= column - left < sheet.width:
                for row in rows[first - top + 1 : last - top + 1]:  # one label over several samples
                    row[column - left] = rows[first - top][column - left]
    notes = []
    if name is None and len(shown) > 1:
        notes.append(
            f"read the sheet '{sheet.name}' of {listed(shown)}; {source}#NAME reads another."
        )
    return "\n" * top + "\n".join("\t".join(map(_text, row)) for row in rows), notes


def _text(value: Any) -> str:
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    if isinstance(value, datetime.datetime | datetime.date):
        return str(value).removesuffix(" 00:00:00")
    text = " ".join(str(value).replace("\t", " ").splitlines())
    return '"' + text.replace('"', '""') + '"' if '"' in text else text
