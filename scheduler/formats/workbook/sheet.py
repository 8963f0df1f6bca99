"""A sheet as it is stored: the cells of each row, and the links and merged ranges over them."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple
from xml.etree.ElementTree import Element

from openpyxl.utils.cell import column_index_from_string, range_boundaries

from scheduler.formats.tables import MAX_COLUMNS
from scheduler.formats.text import Unreadable
from scheduler.formats.workbook.archive import (
    DAMAGE,
    DAMAGED,
    TRUE,
    Archive,
    elements,
    local_name,
    relationship_id,
    rich_text,
    unescaped,
)

MAX_ROWS = 1_048_576
MAX_RANGES = 1_048_576  # links and merged ranges, which are held in memory
MAX_RANGES_IN_ROW = 1000
_LONGEST_TAG = 600
_ROWS_BEGIN = re.compile(rb"<(?:\w{1,40}:)?sheetData\s*>")
_ROWS_END = re.compile(rb"</(?:\w{1,40}:)?sheetData\b")
_HIDDEN_ROW = re.compile(rb"""row [^<>]{0,500}?\bhidden=["'](?:1|true)""")


class Formula(NamedTuple):
    """A shared formula was written for another cell: its references move `down` and `right`."""

    text: str
    down: int = 0
    right: int = 0
    spill: str | None = None  # the range that an array formula fills


class Cell(NamedTuple):
    """`kind` is s for text, n number, b boolean, e error or d date; empty if no value is saved."""

    kind: str
    value: str
    style: int = 0
    formula: Formula | None = None


Row = dict[int, Cell]  # by column, from 1, without the empty ones


class Area(NamedTuple):
    """A range of cells, edges included. A link that leaves the workbook has a `target`."""

    top: int
    left: int
    bottom: int
    right: int
    target: str | None = None

    @classmethod
    def of(cls, reference: str, target: str | None = None) -> "Area":
        left, top, right, bottom = range_boundaries(reference)
        return cls(top or 1, left or 1, bottom or MAX_ROWS, right or MAX_COLUMNS, target)


class Sweep:
    """The areas that each row crosses, for rows that are asked about from the top down."""

    def __init__(self, areas: list[Area]) -> None:
        self._waiting = sorted(areas, key=lambda area: area.top)[::-1]
        self._open: list[Area] = []

    def add(self, area: Area) -> None:
        """One more, which begins in the row that is being read."""
        self._open.append(area)

    def crossing(self, row: int) -> list[Area]:
        if not self._open and not self._waiting:
            return self._open
        while self._waiting and self._waiting[-1].top <= row:
            self._open.append(self._waiting.pop())
        self._open = [area for area in self._open if area.bottom >= row]
        if len(self._open) > MAX_RANGES_IN_ROW:
            raise Unreadable(
                f"a row can have at most {MAX_RANGES_IN_ROW:,} links, and as many merged cells", row
            )
        if sum(area.right - area.left for area in self._open) > 2 * MAX_COLUMNS:
            raise Unreadable("its links or merged cells lie over each other many times", row)
        return self._open


class Layout:
    """What a sheet says of its cells apart from its rows.

    Links and merged ranges follow the rows in the XML, but are needed with them. So they are found
    in a pass of their own, which skips the rows without parsing them.
    """

    def __init__(self, archive: Archive, title: str) -> None:
        self.merges: list[Area] = []
        self.links: list[Area] = []
        self.hides_rows = False
        related = archive.related(archive.parts[title])
        for element in elements(self._without_rows(archive.chunks(archive.parts[title])), 2):
            name, reference = local_name(element), element.get("ref")
            if name == "mergeCell" and reference:
                self.merges.append(Area.of(reference))
            elif name == "hyperlink" and reference:
                _, target = related.get(relationship_id(element), ("", ""))
                if target and (fragment := element.get("location")):
                    target = f"{target.partition('#')[0]}#{unescaped(fragment)}"
                self.links += [Area.of(part, target or None) for part in reference.split()]
            if len(self.merges) + len(self.links) > MAX_RANGES:
                raise Unreadable(f"a sheet can have at most {MAX_RANGES:,} links and merged cells")

    def _without_rows(self, chunks: Iterator[bytes]) -> Iterator[bytes]:
        in_rows, rest = False, b""
        for chunk in chunks:
            rest += chunk
            if not in_rows and (begin := _ROWS_BEGIN.search(rest)):
                yield rest[: begin.end()]
                in_rows, rest = True, rest[begin.end() :]
            if not in_rows:
                yield rest[:-_LONGEST_TAG]
            else:
                self._look_for_hidden(rest)
                if b"sheetData" in rest and (end := _ROWS_END.search(rest)):
                    rest = rest[end.start() :]
                    break
            rest = rest[-_LONGEST_TAG:]  # A tag may lie across two chunks.
        yield rest
        yield from chunks

    def _look_for_hidden(self, rows: bytes) -> None:
        if not self.hides_rows and (b'hidden="1' in rows or b'hidden="t' in rows):
            self.hides_rows = bool(_HIDDEN_ROW.search(rows))


def stored_rows(archive: Archive, title: str) -> Iterator[tuple[int, Row]]:
    """Each row that holds something, with its number."""
    number = 0
    shared: dict[str, tuple[str, int, int]] = {}
    try:
        for element in elements(archive.chunks(archive.parts[title]), 2):
            if not element.tag.endswith("}row"):
                continue
            following = int(float(element.get("r") or number + 1))
            if following > MAX_ROWS:
                raise Unreadable(f"a sheet can have at most {MAX_ROWS:,} rows", following)
            if following <= number:  # Excel refuses it too.
                raise Unreadable(DAMAGED, following)
            if row := _row_of(element, following, archive.strings, shared):
                yield following, row
            number = following
    except Unreadable:
        raise
    except DAMAGE:
        raise Unreadable(DAMAGED, number + 1) from None


def _row_of(
    element: Element, number: int, strings: Sequence[str], shared: dict[str, tuple[str, int, int]]
) -> Row:
    row, column = {}, 0
    for cell in element:
        place = cell.get("r")
        column = column_index_from_string(place.rstrip("0123456789")) if place else column + 1
        kind, value, formula = cell.get("t", "n"), "", None
        for child in cell:
            if child.tag.endswith("}v"):
                value = child.text or value
            elif child.tag.endswith("}is"):
                value = rich_text(child)
            elif child.tag.endswith("}f"):
                formula = _formula_of(child, number, column, shared)
        if not value and not formula:
            continue
        if kind == "str":
            kind, value = "s", unescaped(value)
        elif not value:
            kind = ""
        elif kind == "s":
            value = strings[int(value)]
        elif kind == "inlineStr":
            kind = "s"
        elif kind == "b":
            value = "TRUE" if value in TRUE else "FALSE"
        row[column] = Cell(kind, value, int(cell.get("s") or 0), formula)
    return row


def _formula_of(
    element: Element, row: int, column: int, shared: dict[str, tuple[str, int, int]]
) -> Formula:
    text, group = element.text or "", element.get("si", "")
    if element.get("t") == "array":
        return Formula(text, spill=element.get("ref"))
    if element.get("t") != "shared":
        return Formula(text)
    if text:
        shared[group] = text, row, column
    text, top, left = shared.get(group, ("", row, column))
    return Formula(text, row - top, column - left)
