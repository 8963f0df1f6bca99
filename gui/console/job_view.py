"""The job table's widget, in which waiting rows can be dragged to a new place in the queue.

A click in a column of the user's data selects cells, and in any other whole rows.
It does not use Qt's drag and drop, which runs a loop of its own and visits every selected cell.
"""

import numpy as np
from PySide6.QtCore import QEvent, QItemSelectionModel, QPoint, QRect, Qt, QTimer, Signal
from PySide6.QtGui import QKeyEvent, QKeySequence, QMouseEvent, QPainter, QPaintEvent
from PySide6.QtWidgets import QAbstractItemView, QApplication, QHeaderView, QTableView

from gui.common.theme import theme
from gui.console.job_model import Column, JobDelegate, JobModel

_BY_ROWS = QAbstractItemView.SelectionBehavior.SelectRows
_BY_CELLS = QAbstractItemView.SelectionBehavior.SelectItems
_SCROLL_EVERY_MS = 60


class JobView(QTableView):
    """Shows a `JobModel`, or `empty_text` if that has no rows."""

    dropped = Signal(int)  # the row that the selection is to go ahead of
    asked = Signal(str)  # a command of the menus

    def __init__(self, model: JobModel) -> None:
        super().__init__()
        self.setAccessibleName("Jobs")
        self.setModel(model)
        self.setItemDelegate(JobDelegate(model))
        self.setSelectionBehavior(_BY_ROWS)
        self.setEditTriggers(QAbstractItemView.EditTrigger.NoEditTriggers)
        self.setHorizontalScrollMode(QAbstractItemView.ScrollMode.ScrollPerPixel)
        self.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)
        self.setShowGrid(False)
        self.setTabKeyNavigation(False)
        self.setAutoScroll(False)
        self.empty_text, self.has_data = "", False
        self.gap: int | None = None  # while rows are being dragged
        self._model = model
        self._grabbed_at: QPoint | None = None
        self._pointer_y = 0
        self._scrolling = QTimer(self, interval=_SCROLL_EVERY_MS)
        self._scrolling.timeout.connect(self._scroll_at_the_edges)
        self._set_up_headers()

    @property
    def is_held(self) -> bool:
        """Whether rows must keep their places, because the pointer is on them."""
        return self._grabbed_at is not None or self.underMouse()

    @property
    def selects_cells(self) -> bool:
        return self.selectionBehavior() is _BY_CELLS

    def current_cell(self) -> tuple[int, Column] | None:
        """The job and the column, if that cell is selected."""
        index = self.currentIndex()
        if not index.isValid() or not self.selectionModel().isSelected(index):
            return None
        return int(self._model.jobs[index.row()]), self._model.columns[index.column()]

    def reveal(self, job: int, column: Column) -> QRect | None:
        """Scroll to a cell, and say where it is."""
        rows = np.flatnonzero(self._model.jobs == job)
        if not len(rows) or column not in self._model.columns:
            return None
        self.scrollTo(index := self._model.index(int(rows[0]), self._model.columns.index(column)))
        return self.visualRect(index)

    def selectRow(self, row: int) -> None:
        self.setSelectionBehavior(_BY_ROWS)
        super().selectRow(row)

    def event(self, event: QEvent) -> bool:
        if event.type() is QEvent.Type.ShortcutOverride and self._is_to_edit(event):
            event.accept()  # Elsewhere, F2 renames the run.
            return True
        return super().event(event)

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        if self._is_on_data() and self.indexAt(event.position().toPoint()).isValid():
            self.asked.emit("edit_cell")
        else:
            self.mousePressEvent(event)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        point = event.position().toPoint()
        row, section = self.rowAt(point.y()), self.columnAt(point.x())
        is_data = (
            section >= 0 and self.has_data and not isinstance(self._model.columns[section], str)
        )
        self.setSelectionBehavior(_BY_CELLS if is_data else _BY_ROWS)
        is_plain = event.button() == Qt.MouseButton.LeftButton and not event.modifiers()
        if is_plain and not is_data and row >= 0 and self._model.cells(row).is_waiting:
            self._grabbed_at = point
            if self.selectionModel().isSelected(self._model.index(row, 0)):
                self.setFocus()
                return  # The selection may be about to be dragged.
        super().mousePressEvent(event)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if self._grabbed_at is None:
            super().mouseMoveEvent(event)
            return
        self._pointer_y = int(event.position().y())
        moved = abs(self._pointer_y - self._grabbed_at.y())
        if self.gap is not None or moved >= QApplication.startDragDistance():
            if self.gap is None:
                self.viewport().setCursor(Qt.CursorShape.ClosedHandCursor)
                self._scrolling.start()
            self._follow_pointer()

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        grabbed_at, gap = self._grabbed_at, self.gap
        self._let_go()
        if gap is not None:
            self.dropped.emit(gap)
        elif grabbed_at is not None:
            flags = QItemSelectionModel.SelectionFlag
            index = self._model.index(self.rowAt(grabbed_at.y()), 0)
            self.selectionModel().setCurrentIndex(index, flags.ClearAndSelect | flags.Rows)
        else:
            super().mouseReleaseEvent(event)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in (Qt.Key.Key_Left, Qt.Key.Key_Right) and self.has_data:
            self.setSelectionBehavior(_BY_CELLS)
        both = Qt.KeyboardModifier.ControlModifier | Qt.KeyboardModifier.ShiftModifier
        if self._is_to_edit(event):
            self.asked.emit("edit_cell")
        elif event.matches(QKeySequence.StandardKey.Copy):
            self.asked.emit("copy")
        elif event.key() == Qt.Key.Key_C and event.modifiers() == both:
            self.asked.emit("copy_with_headers")
        elif event.key() != Qt.Key.Key_Escape:
            super().keyPressEvent(event)
        elif self._grabbed_at is not None:
            self._let_go()
        else:
            self.clearSelection()

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        with QPainter(self.viewport()) as painter:
            if self.gap is not None:
                y = (self.gap - self.rowAt(0)) * self.verticalHeader().defaultSectionSize()
                painter.fillRect(0, max(y - 1, 0), self.viewport().width(), 2, theme["blue"])
            elif not len(self._model.jobs):
                painter.setPen(theme["faint"])
                centred = Qt.AlignmentFlag.AlignCenter
                painter.drawText(self.viewport().rect(), centred, self.empty_text)

    def _is_on_data(self) -> bool:
        cell = self.current_cell()
        return self.has_data and cell is not None and not isinstance(cell[1], str)

    def _is_to_edit(self, event: QEvent) -> bool:
        is_f2 = isinstance(event, QKeyEvent) and event.key() == Qt.Key.Key_F2
        return is_f2 and self._is_on_data()

    def _follow_pointer(self) -> None:
        y = min(max(self._pointer_y, 0), self.viewport().height())
        rows_down = round(y / self.verticalHeader().defaultSectionSize())
        self.gap = min(max(self.rowAt(0), 0) + rows_down, len(self._model.jobs))
        self.viewport().update()

    def _scroll_at_the_edges(self) -> None:
        y, bar = self._pointer_y, self.verticalScrollBar()
        if beyond := min(y, 0) or max(y - self.viewport().height(), 0):
            rows = abs(beyond) // 10 + 1  # Faster the farther out the pointer is.
            bar.setValue(bar.value() + (rows if beyond > 0 else -rows))
            self._follow_pointer()

    def _let_go(self) -> None:
        self._grabbed_at = self.gap = None
        self._scrolling.stop()
        self.viewport().unsetCursor()
        self.viewport().update()

    def _set_up_headers(self) -> None:
        rows, header = self.verticalHeader(), self.horizontalHeader()
        rows.hide()
        rows.setSectionResizeMode(QHeaderView.ResizeMode.Fixed)
        rows.setMinimumSectionSize(1)
        rows.setDefaultSectionSize(self.fontMetrics().height() + 6)
        # With the table's selection, a header visits every selected row each time it paints.
        for each in (header, rows):
            each.setSelectionModel(QItemSelectionModel(self._model, each))
        header.sectionPressed.disconnect()
        header.sectionEntered.disconnect()
        header.setDefaultAlignment(Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignVCenter)
        header.setStretchLastSection(True)
        header.setSectionsMovable(True)
        header.setSortIndicator(-1, Qt.SortOrder.AscendingOrder)
        header.setSortIndicatorShown(True)
        header.setSortIndicatorClearable(True)
        header.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)
