"""Reading xlsx workbooks, a row at a time.

An xlsx file is a zip archive, and a small one can inflate to fill the memory, so the sizes that it
states are checked first. Cells become text, and from there a sheet is read as a CSV file is.

Formulas are not worked out: their saved values are used. openpyxl gives a formula that has none as
an empty cell, which would be sent as such, so the sheet's XML is searched for those beforehand.
"""

import datetime
import re
import warnings
import zipfile
from collections.abc import Sequence
from itertools import islice
from typing import Any, BinaryIO

import openpyxl
from openpyxl.utils.escape import unescape

from scheduler.formats.tables import ROWS_SEARCHED, Rows, header_index, tidy
from scheduler.formats.text import Unreadable
from scheduler.model.errors import WhichSheet

MAX_INFLATED = 1024 * 2**20
MAX_HELD_IN_MEMORY = 200 * 2**20  # every part but the sheets is read whole
MAX_INFLATION = 200
MAX_ROWS = 1_048_576
_UNSAVED_FORMULA = re.compile(
    rb'<c r="([A-Z]+)(\d+)"(?![^>]*t="str")[^>]*><f[^<]*(?:</f>)?(?:<v ?/>|<v></v>)?</c>'
)
_DAMAGED = "it is not a workbook that can be read; it may be damaged"


class Workbook:
    """An xlsx file, read a row at a time. A damaged or oversized one raises Unreadable."""

    def __init__(self, file: BinaryIO) -> None:
        try:
            self._archive = zipfile.ZipFile(file)
            _check_size(self._archive)
            with warnings.catch_warnings(action="ignore"):
                self._book = openpyxl.load_workbook(
                    file, read_only=True, data_only=True, keep_links=False
                )
        except Unreadable:
            raise
        except Exception:  # openpyxl passes on whatever a damaged part provokes.
            raise Unreadable(_DAMAGED) from None
        self.sheets = [s.title for s in self._book.worksheets if s.sheet_state == "visible"]
        self.notes: list[str] = []

    def choose(self, name: str, stated: str | None, wanted: Sequence[str]) -> str:
        listed = ", ".join(map(repr, self.sheets))
        if stated is not None:
            for sheet in self._book.worksheets:
                if sheet.title.casefold() == stated.casefold():
                    return str(sheet.title)
            raise Unreadable(f"there is no sheet {stated!r}; it has {listed}")
        heads = {s: [row for _, row in islice(self._rows(s), ROWS_SEARCHED)] for s in self.sheets}
        fitting = [s for s, head in heads.items() if header_index(head, wanted) is not None]
        if len(fitting) > 1:
            listed = ", ".join(map(repr, fitting))
            message = f"{name}: several sheets could be meant ({listed}): choose one with --sheet"
            raise WhichSheet(message, self.sheets)
        filled = [s for s, head in heads.items() if header_index(head, ()) is not None]
        if not filled:
            raise Unreadable("it holds no jobs")
        return (fitting or filled)[0]

    def rows(self, sheet: str) -> Rows:
        self._check_formulas(sheet)
        return self._rows(sheet)

    def _rows(self, title: str) -> Rows:
        sheet: Any = self._book[title]
        sheet.reset_dimensions()  # Some programs state them wrongly.
        warnings.filterwarnings("ignore", module="openpyxl")
        number = width = 0
        try:
            for number, row in enumerate(sheet.iter_rows(), 1):
                if number > MAX_ROWS:
                    raise Unreadable(f"a sheet can have at most {MAX_ROWS:,} rows", number)
                cells = tidy([_text_of(cell) for cell in row])
                if any(cells):
                    width = max(width, len(cells))
                    yield number, cells + [""] * (width - len(cells))
        except Unreadable:
            raise
        except Exception:
            raise Unreadable(_DAMAGED, number + 1) from None

    def _check_formulas(self, title: str) -> None:
        sheet: Any = self._book[title]
        try:
            with self._archive.open(sheet._worksheet_path) as part:
                while chunk := part.read(2**22):
                    if b"<f" in chunk and (cell := _UNSAVED_FORMULA.search(chunk)):
                        raise Unreadable(
                            f"the formula in column {cell[1].decode()} has no saved value: "
                            "open the workbook in a spreadsheet program and save it",
                            int(cell[2]),
                        )
        except Unreadable:
            raise
        except Exception:
            raise Unreadable(_DAMAGED) from None


def _check_size(archive: zipfile.ZipFile) -> None:
    parts = archive.infolist()
    if not any(part.filename.startswith("xl/") for part in parts):
        raise Unreadable("it is a zip archive, but not an xlsx workbook")
    inflated = sum(part.file_size for part in parts)
    held = sum(p.file_size for p in parts if not re.match("xl/(worksheets|media)/", p.filename))
    packed = sum(part.compress_size for part in parts)
    if inflated > min(MAX_INFLATED, 2**23 + packed * MAX_INFLATION) or held > MAX_HELD_IN_MEMORY:
        raise Unreadable(
            f"the workbook inflates to {inflated / 2**20:,.0f} MB; the limit is 1,024 MB, and "
            f"{MAX_INFLATION} times its own size"
        )


def _text_of(cell: Any) -> str:
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, str):
        text = unescape(value).replace("\r\n", "\n")
        return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, datetime.datetime):
        return value.isoformat().removesuffix("T00:00:00")
    if isinstance(value, int | float) and value % 1 == 0 and abs(value) < 1e21:
        zeros = cell.number_format if re.fullmatch("0+", cell.number_format or "") else ""
        return str(int(value)).zfill(len(zeros))
    return format(value, ".15g") if isinstance(value, float) else str(value)
