"""Choosing a workbook's sheet, and giving its rows."""

from collections.abc import Callable, Sequence
from itertools import islice
from typing import BinaryIO

from scheduler.formats.tables import ROWS_SEARCHED, Rows, header_index
from scheduler.formats.text import Unreadable
from scheduler.formats.workbook.archive import Archive, damage_reported
from scheduler.formats.workbook.cell_text import ShownSheet
from scheduler.formats.workbook.merges import spread
from scheduler.formats.workbook.sheet import Layout
from scheduler.model.errors import WhichSheet


class Workbook:
    """An xlsx file, read a row at a time. A damaged or oversized one raises Unreadable.

    `notes` has what the user should know of the reading, and grows as the rows are read.
    """

    def __init__(self, file: BinaryIO) -> None:
        with damage_reported():
            self._archive = Archive(file)
        self._wanted: Sequence[str] = ()
        self.sheets = self._archive.visible
        self.notes: list[str] = []

    def choose(self, name: str, stated: str | None, wanted: Sequence[str]) -> str:
        """The sheet to read. `wanted` also tells `rows` the header from the merged cells below."""
        self._wanted = wanted
        listed = ", ".join(map(repr, self.sheets))
        if stated is not None:
            for title in self._archive.parts:
                if title.casefold() == stated.casefold():
                    return title
            raise Unreadable(f"there is no sheet {stated!r}; it has {listed}")
        if len(self.sheets) == 1:
            return self.sheets[0]
        heads = {title: self._head(title) for title in self.sheets}
        fitting = [s for s, head in heads.items() if header_index(head, wanted) is not None]
        if len(fitting) > 1:
            listed = ", ".join(map(repr, fitting))
            message = f"{name}: several sheets could be meant ({listed}): choose a sheet"
            raise WhichSheet(message, self.sheets)
        filled = [s for s, head in heads.items() if header_index(head, ()) is not None]
        if not filled:
            raise Unreadable("it holds no jobs")
        return (fitting or filled)[0]

    def rows(self, sheet: str) -> Rows:
        return self._rows(sheet, self.notes.append)

    def _head(self, title: str) -> list[list[str] | str]:
        rows = self._rows(title, lambda note: None)
        return [row for _, row in islice(rows, ROWS_SEARCHED)]

    def _rows(self, title: str, note: Callable[[str], None]) -> Rows:
        with damage_reported():
            layout = Layout(self._archive, title)
            if layout.hides_rows:
                note("the sheet has hidden or filtered rows, and they are read like the others.")
            rows = ShownSheet(self._archive, title, layout.links, note).rows()
            if layout.merges:
                rows = spread(rows, layout.merges, self._wanted)
            width = 0
            for number, cells in rows:
                width = max(width, len(cells))
                yield number, cells + [""] * (width - len(cells))
