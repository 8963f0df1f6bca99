"""The workbook that a batch was read from, opened again to give its rows back."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import BinaryIO

from scheduler.formats.tables import ROWS_SEARCHED, Table, header_index
from scheduler.formats.workbook.archive import Archive
from scheduler.formats.workbook.book import Workbook
from scheduler.formats.workbook.row_markup import CellXml, SheetXml
from scheduler.formats.workbook.sheet import MAX_ROWS
from scheduler.formats.workbook.values import Formatted, Value, number_for, number_format, reads_as

_DAYS_BEFORE_1904 = 1462


class Original(Workbook):
    """One sheet of it, with the header that reading it for the `wanted` columns finds.

    `columns` has the number of each named column, counted from 1.
    """

    def __init__(self, file: BinaryIO, name: str, sheet: str | None, wanted: Sequence[str]) -> None:
        super().__init__(file)
        self.title = self.choose(name, sheet, wanted)
        self.part = self.archive.parts[self.title]
        head = list(islice(self.rows(self.title), ROWS_SEARCHED))
        names = Table(iter(head), wanted).columns
        self.header_line, header = head[header_index([row for _, row in head], wanted) or 0]
        numbers = [number for number, cell in enumerate(header, 1) if cell]
        self.columns = dict(zip(names, numbers, strict=True))
        self.width = numbers[-1]
        self._header = header[: self.width]
        self.rewind()

    def rewind(self) -> None:
        self._later = self.rows(self.title)
        self._line: float = 0
        self._row: Sequence[str] = ()

    @property
    def archive(self) -> Archive:
        return self._archive

    def shown_row(self, line: int) -> list[str] | None:
        """As a job would read it, or None if no job could come of it. Ask from the top down.

        The sheet is read only as far as it is asked about, since this is the slow way to read it.
        """
        while self._line < line:
            self._line, self._row = next(self._later, (float("inf"), ()))
        if self._line != line or self._row[: self.width] == self._header:
            return None
        return [*self._row, *[""] * (self.width - len(self._row))]

    def stored_rows(self, lines: Iterable[int]) -> Iterator[tuple[int, dict[int, CellXml]]]:
        """The cells of these rows, which must be in order, each with its place among them."""
        sheet, number, content = SheetXml(self.archive, self.part), 0, b""
        rows = sheet.rows()
        for place, line in enumerate(lines):
            while number < line:
                number, _, content = next(rows, (MAX_ROWS + 1, b"", b""))
            if number == line:
                yield place, sheet.cells(number, content)[0]

    def format_of(self, style: int) -> str | int:
        formats = self.archive.formats
        return formats[style] if 0 <= style < len(formats) else 0

    def typed(self, text: str, kind: str, style: int, stored: str = "") -> Value:
        """A text as a value of the kind that a cell has, if it can be one.

        A number that is `stored` there, and reads as the text, keeps the digits that are not shown.
        """
        if kind == "b" and text.lower() in ("true", "false"):
            return text.lower() == "true"
        if kind not in ("n", "d") or not text:
            return text
        code, from_1904 = self.format_of(style), self.archive.from_1904
        is_as_stored = kind == "n" and stored and reads_as(stored, code, from_1904, text)
        number = float(stored) if is_as_stored else number_for(text, code, from_1904)
        return text if number is None else Formatted(number, code)

    def for_another_book(self, value: Value) -> Value:
        """Which counts its days from 1900."""
        if not (isinstance(value, Formatted) and self.archive.from_1904 and value.number >= 1):
            return value
        shape = number_format(value.format, True)
        is_moment = shape.is_date and not any(
            unit in shape.code.lower() for unit in ("[h", "[m]", "[mm", "[s")
        )
        return value._replace(number=value.number + _DAYS_BEFORE_1904 * is_moment)
