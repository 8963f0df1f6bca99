"""The rows and cells of a sheet's XML: finding them, and writing new ones."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from scheduler.formats.workbook.archive import Archive
from scheduler.formats.workbook.markup import (
    UNUSUAL,
    CannotCopy,
    Items,
    attribute,
    column_of,
    escaped,
    letters,
    with_attribute,
)
from scheduler.formats.workbook.values import Formatted, Value

_HOLDS = re.compile(rb"[<:](?:v|t)(?:\s[^>]*)?(?<!/)>[^<]|[<:]f[\s/>]")
_FORMULA = re.compile(rb"[<:]f[\s/>]")
_VALUE = re.compile(rb"[<:]v(?:\s[^>]*)?>([^<]*)")


class CellXml(NamedTuple):
    """A cell as it is written: its start tag, and the rest of it."""

    tag: bytes
    rest: bytes = b""

    @property
    def style(self) -> int:
        return int(attribute(self.tag, "s") or 0)

    @property
    def kind(self) -> str:
        """As its `t` says, or empty if it holds nothing."""
        return (attribute(self.tag, "t") or "n") if holds_something(self.rest) else ""

    @property
    def value(self) -> str:
        return found[1].decode() if (found := _VALUE.search(self.rest)) else ""

    @property
    def has_formula(self) -> bool:
        return _FORMULA.search(self.rest) is not None


NO_CELL = CellXml(b"")


def holds_something(content: bytes) -> bool:
    """Of a row or a cell, which may have only a format."""
    return _HOLDS.search(content) is not None


class SheetXml(Items):
    """One pass over a sheet."""

    def __init__(self, archive: Archive, part: str) -> None:
        super().__init__(archive.chunks(part), "sheetData", "row")
        name = re.escape(self.prefix) + b"c"
        self._cell = re.compile(
            rb"\s*(<%b(?=[\s/>])[^>]*>)((?<=/>)|.*?</%b\s*>)" % (name, name), re.S
        )
        self._cell_start = b"<" + self.prefix + b"c"
        self._placed = re.compile(rb'<%b [^>]*?\br="([A-Z]+)[0-9]+"' % name)

    def rows(self) -> Iterator[tuple[int, bytes, bytes]]:
        """The number, the start tag and the content of each."""
        number = 0
        for tag, content in self:
            number = int(float(attribute(tag, "r") or number + 1))
            yield number, tag, content

    def last_column(self, content: bytes) -> int | None:
        """Of a row, if that is plain to see from its end."""
        found = self._placed.match(content, max(content.rfind(self._cell_start), 0))
        return column_of(found[1].decode()) if found and b"extLst" not in content else None

    def cells(self, number: int, content: bytes) -> tuple[dict[int, CellXml], bytes]:
        """A row's cells by column, each stating its place, and what follows them."""
        cells, column, place = {}, 0, 0
        while found := self._cell.match(content, place):
            tag, place = found[1], found.end()
            if reference := attribute(tag, "r"):
                column = column_of(reference)
            else:
                column += 1
                tag = with_attribute(tag, "r", f"{letters(column)}{number}")
            cells[column] = CellXml(tag, found[2])
        if (rest := content[place:].strip()) and not rest.startswith(b"<%bextLst" % self.prefix):
            raise CannotCopy(UNUSUAL)
        return cells, rest


def cell_xml(prefix: str, place: str, value: Value, style: int = 0) -> str:
    """Text is written in the cell, where nothing can take it for a formula."""
    p, s = prefix, f' s="{style}"' if style else ""
    if value is None or value == "":
        return f'<{p}c r="{place}"{s}/>' if style else ""
    if isinstance(value, str):
        space = ' xml:space="preserve"' if value[0].isspace() or value[-1].isspace() else ""
        text = f"<{p}is><{p}t{space}>{escaped(value)}</{p}t></{p}is>"
        return f'<{p}c r="{place}"{s} t="inlineStr">{text}</{p}c>'
    if isinstance(value, bool):
        return f'<{p}c r="{place}"{s} t="b"><{p}v>{value:d}</{p}v></{p}c>'
    number = repr(value.number if isinstance(value, Formatted) else value).removesuffix(".0")
    return f'<{p}c r="{place}"{s}><{p}v>{number}</{p}v></{p}c>'
