"""What else changes when a sheet gains columns: widths, its filter, its table, and its drawings.

A filter or a table must take them in, or sorting it would part the rows from their answers.
"""

import re
from typing import NamedTuple

from scheduler.formats.workbook.markup import (
    PREFIX,
    attribute,
    before_end,
    letters,
    quoted,
    tags,
    with_attribute,
)
from scheduler.formats.workbook.sheet import Area

_MOST_TIERS = 4  # of a header
_COLUMNS = re.compile(rb"<%bcols\s*(?:/>|>.*?</%bcols\s*>)" % (PREFIX, PREFIX), re.S)
_ANCHOR = re.compile(rb"<(%b)from>.*?</\1from>(?:\s*<\1to>.*?</\1to>)?" % PREFIX, re.S)
_ANCHOR_COLUMN = re.compile(rb"(<%bcol>)\s*([0-9]+)" % PREFIX)
_FILTER_NAME = re.compile(rb"(<%bdefinedName\s[^>]*_FilterDatabase[^>]*>)([^<]*)" % PREFIX)


class NewColumn(NamedTuple):
    """A column to fill. One that is folded is in a closed group, which a click opens."""

    name: str
    width: int
    is_folded: bool = False


class Widening:
    """Adds `columns`, from the column `first`, to the table whose header is on `header_line`."""

    def __init__(self, header_line: int, table_width: int, first: int, columns: list[NewColumn]):
        self._line, self._width, self._first = header_line, table_width, first
        self._columns, self._last = columns, first + len(columns) - 1
        self._filter_grew = False
        self.leaves_table = False  # whether an Excel table over the rows could not grow

    def head(self, xml: bytes, prefix: bytes) -> bytes:
        """The sheet, up to its rows."""
        if not self._columns:
            return xml
        xml = tags("dimension").sub(lambda tag: self._widened(tag[0]), xml, 1)
        if any(column.is_folded for column in self._columns):
            xml = tags("sheetFormatPr").sub(lambda tag: _with_outline(tag[0]), xml, 1)
        stated = [each[0] for each in tags("col").finditer(xml)]
        xml = _COLUMNS.sub(b"", xml)
        widths = b"".join(self._widths(stated, prefix))
        rows = xml.rindex(b"<")
        return xml[:rows] + b"<%bcols>%b</%bcols>" % (prefix, widths, prefix) + xml[rows:]

    def tail(self, xml: bytes) -> bytes:
        """The sheet, after its rows."""

        def grow(found: re.Match[bytes]) -> bytes:
            if not self._is_over_the_rows(found[0]):
                return found[0]
            self._filter_grew = True
            return self._widened(found[0])

        return tags("autoFilter").sub(grow, xml, 1)

    def book(self, xml: bytes, sheet_index: int) -> bytes:
        """The workbook has a name for each sheet's filter. Call it after `tail`."""

        def grow(found: re.Match[bytes]) -> bytes:
            if attribute(found[1], "localSheetId") != str(sheet_index):
                return found[0]
            last = f":${letters(self._last)}".encode()
            return found[1] + re.sub(rb":\$?[A-Z]+(?=\$?[0-9]*$)", last, found[2])

        return _FILTER_NAME.sub(grow, xml) if self._filter_grew else xml

    def table(self, xml: bytes) -> bytes:
        tag = tags("table").search(xml)
        if not tag or not self._is_over_the_rows(tag[0]):
            return xml
        is_plain = attribute(tag[0], "tableType") in ("", "worksheet")
        area = Area.of(attribute(tag[0], "ref"))
        # Excel calls a table damaged unless its first row has the names of its columns.
        if not is_plain or (area.top, area.right) != (self._line, self._first - 1):
            self.leaves_table = True
            return xml
        ids = [int(attribute(each[0], "id")) for each in tags("tableColumn").finditer(xml)]
        added = (
            f'<:tableColumn id="{id}" name={quoted(column.name)}/>'
            for id, column in enumerate(self._columns, max(ids) + 1)
        )
        xml = before_end(xml, "tableColumns", "".join(added))
        count = len(ids) + len(self._columns)
        xml = tags("tableColumns").sub(lambda tag: with_attribute(tag[0], "count", count), xml, 1)
        for name in ("table", "autoFilter"):
            xml = tags(name).sub(lambda tag: self._widened(tag[0]), xml, 1)
        return xml

    def drawing(self, xml: bytes) -> bytes:
        """A chart or a picture beside the rows moves over, as if the columns had been inserted."""

        def move(anchor: re.Match[bytes]) -> bytes:
            left = _ANCHOR_COLUMN.search(anchor[0])
            if not left or int(left[2]) + 1 < self._first:  # They count from 0.
                return anchor[0]
            by = len(self._columns)
            return _ANCHOR_COLUMN.sub(lambda at: b"%b%d" % (at[1], int(at[2]) + by), anchor[0])

        return _ANCHOR.sub(move, xml)

    def _is_over_the_rows(self, tag: bytes) -> bool:
        if not self._columns or not (reference := attribute(tag, "ref")):
            return False
        area, lowest = Area.of(reference), self._line + _MOST_TIERS - 1
        return area.left <= self._width and area.top <= lowest and area.bottom >= self._line

    def _widened(self, tag: bytes) -> bytes:
        area = Area.of(attribute(tag, "ref") or "A1")
        right = letters(max(area.right, self._last))
        return with_attribute(tag, "ref", f"{letters(area.left)}{area.top}:{right}{area.bottom}")

    def _widths(self, stated: list[bytes], prefix: bytes) -> list[bytes]:
        """Stated ones that reach into the new columns are cut around them."""
        before, after = [], []
        for tag in stated:
            tag = tag if tag.endswith(b"/>") else tag[:-1] + b"/>"
            low, high = int(attribute(tag, "min")), int(attribute(tag, "max"))
            if low < self._first:
                before.append(
                    tag if high < self._first else with_attribute(tag, "max", self._first - 1)
                )
            if high > self._last:
                after.append(
                    tag if low > self._last else with_attribute(tag, "min", self._last + 1)
                )
        for number, column in enumerate(self._columns, self._first):
            folded = b' hidden="1" outlineLevel="1"' if column.is_folded else b""
            tag = b'<%bcol min="%d" max="%d" width="%d" customWidth="1"%b/>'
            before.append(tag % (prefix, number, number, column.width, folded))
        return [*before, *after]


def _with_outline(tag: bytes) -> bytes:
    level = max(int(attribute(tag, "outlineLevelCol") or 0), 1)
    return with_attribute(tag, "outlineLevelCol", level)
