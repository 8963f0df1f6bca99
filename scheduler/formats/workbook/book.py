"""Choosing a workbook's sheet, and giving its rows."""

from collections.abc import Callable, Sequence
from itertools import islice
from typing import BinaryIO
from weakref import WeakValueDictionary

from scheduler.formats.tables import ROWS_SEARCHED, Rows, header_index
from scheduler.formats.text import LARGE, Unreadable
from scheduler.formats.workbook.archive import (
    Archive,
    damage_reported,
    elements,
    local_name,
    relationships_of,
    unescaped,
)
from scheduler.formats.workbook.cell_text import ShownSheet
from scheduler.formats.workbook.merges import spread
from scheduler.formats.workbook.sheet import Layout
from scheduler.formats.workbook.strings import SharedStrings
from scheduler.model.errors import WhichSheet

_MOST_LINES_OF_NOTES = 20
# What takes seconds to read is shared, by its parts' checksums, while any Workbook holds it.
_strings: WeakValueDictionary[object, SharedStrings] = WeakValueDictionary()
_layouts: WeakValueDictionary[object, Layout] = WeakValueDictionary()


class Workbook:
    """An xlsx file, read a row at a time. A damaged or oversized one raises Unreadable.

    `notes` has what the user should know of the reading, and grows as the rows are read.
    A `glance` gives the first rows at once, but may lack a large sheet's links and merged cells.
    """

    def __init__(self, file: BinaryIO, *, glance: bool = False) -> None:
        self._glance = glance
        with damage_reported():
            self._archive = Archive(file)
            self._find_strings()
        self._wanted: Sequence[str] = ()
        self._layout: Layout | None = None
        self.sheets = self._archive.visible
        self.notes: list[str] = []

    def choose(self, name: str, stated: str | None, wanted: Sequence[str]) -> str:
        """The sheet to read. `wanted` also tells `rows` the header from the merged cells below."""
        self._wanted = wanted
        if stated is not None:
            if title := self._titled(stated):
                return title
            listed = ", ".join(map(repr, self.sheets))
            raise Unreadable(f"there is no sheet {stated!r}; it has {listed}")
        if len(self.sheets) == 1:
            return self.sheets[0]
        heads = {title: self._head(title) for title in self.sheets}
        headers = {title: header_index(head, wanted) for title, head in heads.items()}
        tables = {title: heads[title][at:] for title, at in headers.items() if at is not None}
        fitting = [title for title, rows in tables.items() if len(rows) > 1] or list(tables)
        if len(fitting) > 1 and not wanted and (title := self._among_notes(fitting)):
            self.notes.append(f"the sheet {title!r} is read, since the others look like notes.")
            return title
        if len(fitting) > 1:
            listed = ", ".join(map(repr, fitting))
            message = f"{name}: several sheets could be meant ({listed}): choose a sheet"
            raise WhichSheet(message, self.sheets)
        filled = [title for title, head in heads.items() if header_index(head, ()) is not None]
        if not filled:
            raise Unreadable("it holds no jobs")
        return (fitting or sorted(filled, key=lambda title: -sum(self._widths(title))))[0]

    def likeliest(self, preferred: str | None = None) -> str:
        """For where the user sees the choice: the fullest sheet, or the open one if it is close."""
        if title := self._titled(preferred or ""):
            return title
        cells = {title: sum(self._widths(title)[1:]) for title in self.sheets}
        if not cells:
            raise Unreadable("it holds no jobs")
        fullest, active = max(cells, key=cells.__getitem__), self._active()
        return active if active in cells and cells[active] * 4 >= cells[fullest] else fullest

    def rows(self, sheet: str) -> Rows:
        return self._rows(sheet, self.notes.append)

    def _titled(self, name: str) -> str | None:
        return next((t for t in self._archive.parts if t.casefold() == name.casefold()), None)

    def _among_notes(self, titles: list[str]) -> str | None:
        """The one table of several columns, if each other sheet is fewer lines of text."""
        widths = {title: self._widths(title) for title in titles}
        table = max(titles, key=lambda title: sum(widths[title]))
        wide_rows = sum(width > 1 for width in widths.pop(table))
        most = min(wide_rows - 1, _MOST_LINES_OF_NOTES)
        are_notes = all(max(each) == 1 and len(each) <= most for each in widths.values())
        return table if are_notes else None

    def _widths(self, title: str) -> list[int]:
        """How many cells each of the first rows fills. It needs none of their text."""
        with damage_reported():
            parts = elements(self._archive.chunks(self._archive.parts[title]), 2)
            rows = islice((row for row in parts if local_name(row) == "row"), 10 * ROWS_SEARCHED)
            widths = (sum(len(cell) > 0 for cell in row) for row in rows)
            return list(islice(filter(None, widths), ROWS_SEARCHED))

    def _active(self) -> str:
        with damage_reported():
            parts = list(elements(self._archive.chunks(self._archive.main), 2))
        tabs = [each.get("activeTab", "0") for each in parts if local_name(each) == "workbookView"]
        titles = [unescaped(each.get("name", "")) for each in parts if local_name(each) == "sheet"]
        return next((title for n, title in enumerate(titles) if [str(n)] == tabs[:1]), "")

    def _head(self, title: str) -> list[list[str] | str]:
        rows = self._rows(title, lambda note: None)
        return [row for _, row in islice(rows, ROWS_SEARCHED)]

    def _checksum(self, path: str) -> tuple[int, int, int] | None:
        part = self._archive.members.get(path.lower())
        return (part.CRC, part.file_size, part.compress_size) if part else None

    def _find_strings(self) -> None:
        if path := self._archive.strings_part:
            if (strings := _strings.get(key := self._checksum(path))) is None:
                strings = SharedStrings(self._archive, path)
                if not self._glance:
                    strings.read_all()
                    _strings[key] = strings
            self._archive.strings = strings

    def _layout_of(self, title: str) -> Layout | None:
        path = self._archive.parts[title]
        key = self._checksum(path), self._checksum(relationships_of(path))
        self._layout = _layouts.get(key)
        is_large = self._archive.members[path.lower()].file_size > LARGE
        if self._layout is None and not (self._glance and is_large):
            self._layout = _layouts[key] = Layout(self._archive, title)
        return self._layout

    def _rows(self, title: str, note: Callable[[str], None]) -> Rows:
        with damage_reported():
            layout = self._layout_of(title)
            if layout and layout.hides_rows:
                note("the sheet has hidden or filtered rows, and they are read like the others.")
            rows = ShownSheet(self._archive, title, layout.links if layout else [], note).rows()
            if layout and layout.merges:
                rows = spread(rows, layout.merges, self._wanted)
            width = 0
            for number, cells in rows:
                width = max(width, len(cells))
                yield number, cells + [""] * (width - len(cells))
