"""The cells that a formula refers to, found without holding a sheet in memory."""

from collections import OrderedDict
from collections.abc import Iterator
from decimal import Decimal
from itertools import repeat

from openpyxl.utils.datetime import MAC_EPOCH, WINDOWS_EPOCH, from_ISO8601, to_excel

from scheduler.formats.text import Unreadable
from scheduler.formats.workbook.archive import Archive
from scheduler.formats.workbook.digits import stored_number
from scheduler.formats.workbook.formulas import Link, Unknown, Value, work_out
from scheduler.formats.workbook.sheet import MAX_ROWS, Cell, Formula, Row, stored_rows

MAX_STEPS = 500  # for one cell, with all the formulas that it rests on
_ROWS_KEPT = 2000
_MAX_PASSES = 5


def is_placeholder(cell: Cell, archive: Archive) -> bool:
    """XlsxWriter, and so pandas, saves 0 for every formula and asks Excel to work them out."""
    return archive.awaits_calculation and cell[:2] == ("n", "0") and cell.formula is not None


def number_in(cell: Cell, archive: Archive) -> Decimal:
    if cell.kind != "d":
        return stored_number(cell.value)
    moment = from_ISO8601(cell.value)
    epoch = MAC_EPOCH if archive.from_1904 else WINDOWS_EPOCH
    return stored_number(str(to_excel(moment, epoch)))  # type: ignore[no-untyped-call]


class _Cursor:
    """A second reading of a sheet, which keeps the rows last used.

    References mostly stay on one cell, or move down with their formula. Those that jump about would
    start it over for each row, so after a few passes they are Unknown.
    """

    def __init__(self, archive: Archive, title: str) -> None:
        self._archive, self._title = archive, title
        self._kept: OrderedDict[int, Row] = OrderedDict()
        self._rows = self._every_row()
        self._reached, self._passes = 0, 1

    def row(self, wanted: int) -> Row:
        if wanted not in self._kept and wanted <= self._reached:
            if self._passes == _MAX_PASSES:
                raise Unknown
            self._rows, self._reached = self._every_row(), 0
            self._passes += 1
        while wanted not in self._kept:
            self._reached += 1
            row = next(self._rows, {})
            if wanted - self._reached < _ROWS_KEPT // 2:
                self._kept[self._reached] = row
        self._kept.move_to_end(wanted)
        while len(self._kept) > _ROWS_KEPT:
            self._kept.popitem(last=False)
        return self._kept[wanted]

    def _every_row(self) -> Iterator[Row]:
        previous = 0
        for number, row in stored_rows(self._archive, self._title):
            yield from repeat({}, number - previous - 1)
            yield row
            previous = number


class References:
    """Works out the formulas of one sheet, as its rows go by."""

    def __init__(self, archive: Archive, title: str) -> None:
        self._archive = archive
        self._titles = {name.casefold(): name for name in archive.parts}
        self._cursors: dict[str, _Cursor] = {}
        self._title = self._within = title
        self._number, self._steps = 0, 0
        self._row: Row = {}

    def work_out(self, formula: Formula, number: int, row: Row, saved: str | None) -> Value:
        """Raises Unknown."""
        self._number, self._row, self._steps = number, row, 0
        try:
            return work_out(formula, self, saved)
        except Unreadable:
            raise
        except (ValueError, OverflowError, RecursionError):
            raise Unknown from None

    def count_step(self) -> None:
        self._steps += 1
        if self._steps > MAX_STEPS:
            raise Unknown

    def value_of(self, name: str) -> Value:
        meaning = self._archive.names.get(name.casefold(), "")
        if not meaning or ("!" in meaning and meaning.count("$") < 2):  # The latter moves about.
            raise Unknown
        return work_out(Formula(meaning), self)

    def value_at(self, sheet: str | None, row: int, column: int) -> Value:
        title = self._within if sheet is None else self._titles.get(sheet.casefold())
        if title is None or not 1 <= row <= MAX_ROWS or column < 1:
            raise Unknown
        cell = self._row_at(title, row).get(column)
        if cell is None:
            return None
        if cell.formula and (not cell.kind or is_placeholder(cell, self._archive)):
            outer, self._within = self._within, title
            try:
                value = work_out(cell.formula, self)
            finally:
                self._within = outer
            return value.label if isinstance(value, Link) else value
        if cell.kind == "e":
            raise Unknown
        if cell.kind == "b":
            return cell.value == "TRUE"
        return cell.value if cell.kind == "s" else number_in(cell, self._archive)

    def _row_at(self, title: str, number: int) -> Row:
        if (title, number) == (self._title, self._number):
            return self._row
        if title not in self._cursors:
            self._cursors[title] = _Cursor(self._archive, title)
        return self._cursors[title].row(number)
