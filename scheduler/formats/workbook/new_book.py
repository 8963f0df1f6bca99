"""Writing a table as a new workbook."""

import tempfile
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

import xlsxwriter
from xlsxwriter.exceptions import FileCreateError

from scheduler.formats.workbook.sheet import MAX_ROWS
from scheduler.formats.workbook.values import Cutter, Formatted, Value


def write_new_book(
    path: Path, header: list[str], widths: list[int], rows: Iterable[list[Value]]
) -> list[str]:
    """Gives what the user should be told. Rows that a sheet cannot hold go on in another."""
    # XlsxWriter leaves its own files behind if it is stopped.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        options = {"constant_memory": True, "use_zip64": True, "tmpdir": folder}
        return _write(xlsxwriter.Workbook(path, options), header, widths, rows)


def _write(
    book: Any, header: list[str], widths: list[int], rows: Iterable[list[Value]]
) -> list[str]:
    bold, cut = book.add_format({"bold": True}), Cutter()
    style_of = cache(lambda code: book.add_format({"num_format": code}))

    def new_sheet() -> Any:
        count = len(book.worksheets())
        sheet = book.add_worksheet(f"Results {count + 1}" if count else "Results")
        sheet.freeze_panes(1, 0)
        for column, (name, width) in enumerate(zip(header, widths, strict=True)):
            sheet.set_column(column, column, width)
            sheet.write_string(0, column, _plain(name), bold)
        return sheet

    sheet, line = new_sheet(), 0
    for row in rows:
        line += 1
        if line == MAX_ROWS:
            sheet, line = new_sheet(), 1
        for column, cell in enumerate(row):
            if isinstance(cell, str):
                if cell:
                    sheet.write_string(line, column, _plain(cut(cell)))
            elif isinstance(cell, bool):
                sheet.write_boolean(line, column, cell)
            elif isinstance(cell, Formatted):
                sheet.write_number(line, column, cell.number, style_of(cell.format))
            elif cell is not None:
                sheet.write_number(line, column, cell)
    try:
        book.close()
    except FileCreateError as error:
        raise error.args[0] from None
    return cut.notes()


def _plain(text: str) -> str:
    """XlsxWriter would take a text between these tags for its own markup."""
    return f"{text} " if text.startswith("<r>") and text.endswith("</r>") else text
