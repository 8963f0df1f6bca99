"""The tables of a load test, laid out so that they can be read and copied."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from operator import lt

from PySide6.QtCore import Qt
from PySide6.QtGui import QKeyEvent, QKeySequence, QResizeEvent
from PySide6.QtWidgets import QApplication, QFrame, QTableWidget, QTableWidgetItem

from gui.common.theme import theme
from gui.common.widgets import MIDDLE, Elided, button, column, row, tip
from scheduler.formats.result_tables import never_a_formula
from scheduler.model.load_tables import Table
from scheduler.model.load_wording import NOT_MEASURED

_FIGURE = re.compile(rf"((under |over )?\d[\d,.]*( ?(ms|s|%|/s))?|{NOT_MEASURED})?")
_INKS = {"met": "green", "broken": "red"}
_NARROWEST_WORDS, _MARGIN = 140, 26  # pixels, of a column
_LONGEST_CELL = 400
_MOST_LINES = 3  # of a row, in a table that is wider than its room


def copy_rows(rows: Iterable[Sequence[str]]) -> None:
    """With tabs between the cells, which a spreadsheet pastes as a table."""
    writer = csv.writer(text := io.StringIO(), csv.excel_tab, lineterminator="\n")
    writer.writerows(map(never_a_formula, cells) for cells in rows)
    QApplication.clipboard().setText(text.getvalue())


class Cells(QTableWidget):
    """Figures stand to the right. Where room is short, the columns of words give way and wrap."""

    def __init__(self, most_rows: int | None) -> None:
        """It is as high as its rows, up to `most_rows`. With None it takes the room it is given."""
        super().__init__()
        self.table = Table("", [], [])
        self._most_rows = most_rows
        self._is_figures: list[bool] = []
        self.setProperty("role", "plain")
        self.setShowGrid(False)
        self.setAlternatingRowColors(True)
        self.setTabKeyNavigation(False)
        self.setEditTriggers(self.EditTrigger.NoEditTriggers)
        self.setSelectionBehavior(self.SelectionBehavior.SelectRows)
        self.setHorizontalScrollMode(self.ScrollMode.ScrollPerPixel)
        self.setVerticalScrollMode(self.ScrollMode.ScrollPerPixel)
        self.verticalHeader().hide()
        self.verticalHeader().setMinimumSectionSize(self.fontMetrics().height() + 7)
        self.horizontalHeader().setSectionsClickable(False)
        self.horizontalHeader().setTextElideMode(Qt.TextElideMode.ElideRight)
        theme.changed.connect(self._recolour)

    def show_table(self, table: Table) -> None:
        before, self.table = self.table, table
        if table == before:
            return
        columns = zip(*table.rows, strict=True)
        is_figures = [all(map(_FIGURE.fullmatch, cells)) for cells in columns]
        is_figures[0] = False
        if (table.headings, is_figures) != (before.headings, self._is_figures):
            before, self._is_figures = before._replace(rows=[]), is_figures
            self.setColumnCount(len(table.headings))
            for number, heading in enumerate(table.headings):
                self.setHorizontalHeaderItem(number, self._item(heading, number))
        self.setAccessibleName(table.title)
        self.setRowCount(len(table.rows))
        for index, cells in enumerate(table.rows):
            if [cells] != before.rows[index : index + 1]:
                for number, cell in enumerate(cells):
                    self.setItem(index, number, self._item(cell, number))
        self._fit()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.matches(QKeySequence.StandardKey.Copy):
            chosen = sorted(index.row() for index in self.selectionModel().selectedRows())
            rows = [self.table.rows[index] for index in chosen] or self.table.rows
            copy_rows([self.table.headings, *rows])
        else:
            super().keyPressEvent(event)

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        if event.size().width() != event.oldSize().width():
            self._fit()

    def _item(self, text: str, column: int) -> QTableWidgetItem:
        item = QTableWidgetItem(text if len(text) <= _LONGEST_CELL else f"{text[:_LONGEST_CELL]}…")
        sides = Qt.AlignmentFlag
        side = sides.AlignRight if self._is_figures[column] else sides.AlignLeft
        item.setTextAlignment(side | MIDDLE)
        if not self._is_figures[column]:
            item.setToolTip(tip(text))
        if column and text in _INKS:
            item.setForeground(theme[_INKS[text]])
        return item

    def _recolour(self) -> None:
        table, self.table = self.table, self.table._replace(rows=[])
        self.show_table(table)

    def _fit(self) -> None:
        measure, room = self.fontMetrics().horizontalAdvance, self.viewport().width()
        columns = zip(self.table.headings, *self.table.rows, strict=True)
        longest = (sorted(cells, key=len)[-3:] for cells in columns)
        widths = [max(measure(cell[:_LONGEST_CELL]) for cell in few) + _MARGIN for few in longest]
        if not widths:
            return
        natural = list(widths)
        words = [number for number, is_figure in enumerate(self._is_figures) if not is_figure]
        spare = room - sum(widths) + sum(widths[number] for number in words)
        for done, number in enumerate(sorted(words, key=widths.__getitem__)):
            widths[number] = min(
                widths[number], max(spare // (len(words) - done), _NARROWEST_WORDS)
            )
            spare -= widths[number]
        extra = min(max(spare, 0) // len(widths), _MARGIN * 2)
        widths = [width + extra for width in widths]
        if not self._is_figures[-1]:
            widths[-1] += max(room - sum(widths), 0)
        for number, width in enumerate(widths):
            self.setColumnWidth(number, width)
        self._fit_rows(is_squeezed=any(map(lt, widths, natural)), is_wider=sum(widths) > room)
        if self._most_rows is not None:
            rows = sum(map(self.rowHeight, range(min(self.rowCount(), self._most_rows))))
            bar = self.horizontalScrollBar().sizeHint().height() if sum(widths) > room else 0
            head = self.horizontalHeader()
            self.setFixedHeight(
                (0 if head.isHidden() else head.sizeHint().height()) + rows + bar + 2
            )

    def _fit_rows(self, *, is_squeezed: bool, is_wider: bool) -> None:
        """Measuring a long table is slow, so that is done only if some cell may wrap."""
        if not self.rowCount():
            return
        wraps = is_squeezed or any("\n" in cell for cells in self.table.rows for cell in cells)
        rows, line = self.verticalHeader(), self.fontMetrics().height()
        usual = max(self.sizeHintForRow(0), rows.minimumSectionSize())
        for index in range(self.rowCount()):
            height = self.sizeHintForRow(index) if wraps else usual
            most = rows.minimumSectionSize() + (_MOST_LINES - 1) * line if is_wider else height
            self.setRowHeight(index, min(height, most))


class TableCard(QFrame):
    """A table under its title and a Copy button. It is hidden while there is none."""

    def __init__(self, most_rows: int | None = 24) -> None:
        super().__init__()
        self.cells, self._title = Cells(most_rows), Elided(role="strong")
        self.copy = button("Copy", self._copy)
        self.copy.setProperty("role", "link")
        self.setProperty("role", "card")
        top = row((self._title, 1), self.copy)
        top.setContentsMargins(9, 0, 0, 0)
        self.setLayout(column(top, (self.cells, 1), margin=6, spacing=2))
        self.hide()

    def show_table(self, table: Table | None) -> None:
        self.setVisible(bool(table and table.rows))
        if table and table.rows:
            self._title.setText(table.title)
            self.cells.show_table(table)

    def _copy(self) -> None:
        copy_rows([self.cells.table.headings, *self.cells.table.rows])
