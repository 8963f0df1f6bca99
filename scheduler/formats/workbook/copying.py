"""A copy of a workbook with columns added to one sheet, made a row at a time.

Only the XML that must change is touched, so whatever else the workbook has comes through, whether
or not this program knows what it is.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from scheduler.formats.tables import MAX_COLUMNS
from scheduler.formats.workbook.markup import (
    PREFIX,
    CannotCopy,
    attribute,
    letters,
    tags,
    with_attribute,
)
from scheduler.formats.workbook.original import Original
from scheduler.formats.workbook.package import Package
from scheduler.formats.workbook.row_markup import (
    NO_CELL,
    CellXml,
    SheetXml,
    cell_xml,
    holds_something,
)
from scheduler.formats.workbook.sheet import Area, Sweep
from scheduler.formats.workbook.values import Cutter, Value
from scheduler.formats.workbook.widening import NewColumn, Widening

_SPANS = re.compile(rb' spans="[^"]*"')  # a hint of which columns a row has
_NO_LINKS = re.compile(rb"<%bhyperlinks\s*>\s*</%bhyperlinks\s*>" % (PREFIX, PREFIX))


class Change(NamedTuple):
    """A new text for one of the user's own cells."""

    text: str
    hides_secret: bool = False
    ends_link: bool = False


class Filling(NamedTuple):
    """What goes into one row: a value for each new column, and changes by column number."""

    values: list[Value]
    changes: dict[int, Change]


class WorkbookCopy:
    """Fills `columns`, after all that the sheet holds, or in the place that `reused` gives them.

    Making one, and `write`, can raise CannotCopy. `unwritten` then has the cells that kept their
    formula, or are merged, in spite of a change.
    """

    def __init__(self, book: Original, columns: list[NewColumn], reused: dict[str, int]) -> None:
        self.unwritten: list[str] = []
        self.added_sheet = ""  # its title
        self._book, self._package, self._cut = book, Package(book.archive), Cutter()
        self._first, self._merges = self._survey()
        fresh = sorted((c for c in columns if c.name not in reused), key=lambda c: c.is_folded)
        if self._first + len(fresh) - 1 > MAX_COLUMNS:
            raise CannotCopy(f"a sheet has room for only {MAX_COLUMNS:,} columns")
        places = {column.name: number for number, column in enumerate(fresh, self._first)} | reused
        # The column, its letters, and which of a row's values it takes, from left to right.
        self._places = sorted(
            (places[column.name], letters(places[column.name]), index)
            for index, column in enumerate(columns)
        )
        self._names: list[Value] = [None if each.name in reused else each.name for each in columns]
        self._widening = Widening(book.header_line, book.width, self._first, fresh)
        self._removed_strings: Counter[int] = Counter()
        self._ended_links: set[str] = set()
        self._header_style, self._has_changes = 0, False

    def write(
        self,
        path: Path,
        fill: Callable[[int], Filling | None],
        others: tuple[str, list[NewColumn], Iterable[list[Value]]] | None,
        *,
        zip64: bool = False,
    ) -> list[str]:
        """`fill` is asked about each row below the header that holds something, in order.

        `others` are the title, the columns and the rows of a sheet to add. Gives what the user
        should be told.
        """
        book, package, widening = self._book, self._package, self._widening
        sheet = SheetXml(book.archive, book.part)
        index = [part for _, part in package.sheets()].index(book.part)
        package.stream(book.part, self._filled(sheet, fill))
        package.open_at(index)
        package.forget_strings(self._removed_strings)
        package.edit(book.archive.main, lambda xml: self._recalculated(widening.book(xml, index)))
        for kind, part in book.archive.related(book.part).values():
            if edit := {"table": widening.table, "drawing": widening.drawing}.get(kind):
                package.edit(part, edit)
        if others:
            title, columns, rows = others
            self.added_sheet = package.add_sheet(title, self._new_sheet(sheet, columns, rows))
        package.write(path, zip64=zip64)
        notes = [*package.notes, *self._cut.notes()]
        if widening.leaves_table:
            notes.append("The new columns are outside the sheet's table: sorting it leaves them.")
        return notes

    def _survey(self) -> tuple[int, Sweep]:
        """The first column that is free from top to bottom, and the merged cells."""
        book, last = self._book, self._book.width
        sheet = SheetXml(book.archive, book.part)
        for _, content in sheet:
            if (sheet.last_column(content) or MAX_COLUMNS) > last:
                cells = sheet.cells(1, content)[0]
                last = max([last, *(n for n, cell in cells.items() if n > last and cell.kind)])
        found = tags("mergeCell").finditer(sheet.tail)
        merges = [Area.of(attribute(each[0], "ref")) for each in found]
        merges = [area for area in merges if area.bottom >= book.header_line]
        return max([last, *(area.right for area in merges)]) + 1, Sweep(merges)

    def _filled(self, sheet: SheetXml, fill: Callable[[int], Filling | None]) -> Iterator[bytes]:
        yield self._widening.head(sheet.head, sheet.prefix)
        header_line, above = self._book.header_line, b""
        for number, tag, content in sheet.rows():
            new = content
            if number == header_line:
                new = self._header(sheet, content)
            elif number > header_line and holds_something(content):
                if filling := fill(number):
                    new = self._row(sheet, number, content, filling, above)
                above = content
            yield (tag if new is content else _SPANS.sub(b"", tag)) + new + sheet.item_end
        yield self._without_ended_links(self._widening.tail(sheet.tail))

    def _header(self, sheet: SheetXml, content: bytes) -> bytes:
        line, prefix = self._book.header_line, sheet.prefix.decode()
        cells, rest = sheet.cells(line, content)
        named = (cell for n, cell in reversed(cells.items()) if n <= self._book.width and cell.kind)
        self._header_style = next(named, NO_CELL).style
        for column, name, index in self._places:
            if text := self._names[index]:
                xml = cell_xml(prefix, f"{name}{line}", text, self._header_style)
                cells[column] = CellXml(xml.encode(errors="replace"))
        return _joined(cells) + rest

    def _row(
        self, sheet: SheetXml, number: int, content: bytes, filling: Filling, above: bytes
    ) -> bytes:
        prefix, cut = sheet.prefix.decode(), self._cut
        values = [cut(each) if type(each) is str else each for each in filling.values]
        if not filling.changes and (sheet.last_column(content) or MAX_COLUMNS) < self._places[0][0]:
            added = [cell_xml(prefix, f"{name}{number}", values[n]) for _, name, n in self._places]
            return content + "".join(added).encode(errors="replace")
        cells, rest = sheet.cells(number, content)
        for column, name, index in self._places:
            old = cells.get(column, NO_CELL)
            if old.has_formula:
                self.unwritten.append(f"{name}{number}")
            elif old.kind or values[index] is not None:
                xml = cell_xml(
                    prefix, f"{name}{number}", values[index], old.style if old.kind else 0
                )
                cells[column] = CellXml(xml.encode(errors="replace"))
        neighbours = sheet.cells(number, above)[0] if filling.changes else {}
        for column, change in filling.changes.items():
            old, place = cells.get(column, NO_CELL), f"{letters(column)}{number}"
            if self._may_change(old, number, column, change):
                value, style = self._corrected(change, old, neighbours.get(column, NO_CELL))
                xml = cell_xml(prefix, place, value, style)
                cells[column] = CellXml(xml.encode(errors="replace"))
        return _joined(cells) + rest

    def _may_change(self, old: CellXml, row: int, column: int, change: Change) -> bool:
        place = f"{letters(column)}{row}"
        if change.hides_secret:
            if old.has_formula:
                raise CannotCopy(f"the formula in its cell {place} gives a credential")
            if not self._removed_strings and any(
                "pivotcache" in n for n in self._book.archive.members
            ):
                raise CannotCopy(f"its cell {place} has a credential, which a pivot table may keep")
            if old.kind == "s":
                self._removed_strings[int(old.value)] += 1
            return True
        merged = self._merges.crossing(row)
        if old.has_formula or any(a.left <= column <= a.right and a.bottom > a.top for a in merged):
            self.unwritten.append(place)
            return False
        if change.ends_link:
            self._ended_links.add(place)
        self._has_changes = True
        return True

    def _corrected(self, change: Change, old: CellXml, above: CellXml) -> tuple[Value, int]:
        """A cell that was empty, or had text among numbers, takes after the one above it."""
        text = self._cut(change.text)
        for model in (old, above):
            if not isinstance(value := self._book.typed(text, model.kind, model.style), str):
                keeps_style = model is old or self._book.format_of(
                    old.style
                ) == self._book.format_of(model.style)
                return value, old.style if keeps_style else model.style
        return text, old.style

    def _without_ended_links(self, tail: bytes) -> bytes:
        def keep(found: re.Match[bytes]) -> bytes:
            is_ended = attribute(found[0], "ref") in self._ended_links
            return b"" if is_ended and found[0].endswith(b"/>") else found[0]

        return _NO_LINKS.sub(b"", tags("hyperlink").sub(keep, tail)) if self._ended_links else tail

    def _recalculated(self, book: bytes) -> bytes:
        """The saved values of formulas may rest on a cell that has been corrected."""
        if not self._has_changes:
            return book
        return tags("calcPr").sub(lambda tag: with_attribute(tag[0], "fullCalcOnLoad", 1), book, 1)

    def _new_sheet(
        self, like: SheetXml, columns: list[NewColumn], rows: Iterable[list[Value]]
    ) -> Iterator[bytes]:
        root = tags("worksheet").search(like.head)
        space = attribute(root[0] if root else b"", f"xmlns:{like.prefix.decode()}".rstrip(":"))
        widths = "".join(
            f'<col min="{n}" max="{n}" width="{column.width}" customWidth="1"/>'
            for n, column in enumerate(columns, 1)
        )
        yield f'<worksheet xmlns="{space}"><cols>{widths}</cols><sheetData>'.encode()
        header: list[Value] = [column.name for column in columns]
        for line, row in enumerate(chain([header], rows), 1):
            style = self._header_style if line == 1 else 0
            cells = (
                cell_xml("", f"{letters(n)}{line}", self._cut(v) if type(v) is str else v, style)
                for n, v in enumerate(row, 1)
            )
            yield f'<row r="{line}">{"".join(cells)}</row>'.encode(errors="replace")
        yield b"</sheetData></worksheet>"


def _joined(cells: dict[int, CellXml]) -> bytes:
    return b"".join(cells[column].tag + cells[column].rest for column in sorted(cells))
