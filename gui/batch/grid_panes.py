"""The two halves of the grid. They paint whole rows, which is far quicker than a delegate."""

from collections.abc import Iterator
from itertools import groupby
from typing import Any

from PySide6.QtCore import QRect, QSize, Qt, Signal
from PySide6.QtGui import QFont, QKeyEvent, QKeySequence, QMouseEvent, QPainter, QPaintEvent
from PySide6.QtWidgets import QHeaderView, QSizePolicy, QTableView

from gui.batch.grid_model import GridModel, Outcome, one_line
from gui.common.theme import theme
from gui.common.widgets import MIDDLE

PADDING = 7
_ROOM_FOR_A_PROBLEM = 150
_STYLE = """QTableView { border: none; border-radius: 0; }
QTableCornerButton::section { border: none; background: transparent; }
QScrollBar[idle="true"]::handle { background: transparent; }"""
_CENTRE, _RIGHT = Qt.AlignmentFlag.AlignCenter, Qt.AlignmentFlag.AlignRight | MIDDLE


def write(painter: QPainter, box: QRect, text: str, colour: str) -> int:
    """Gives the width that it took."""
    metrics, box = painter.fontMetrics(), box.adjusted(PADDING, 0, -2, 0)
    text = metrics.elidedText(text, Qt.TextElideMode.ElideRight, box.width())
    painter.setPen(theme[colour])
    painter.drawText(box, MIDDLE, text)
    return metrics.horizontalAdvance(text)


class Titles(QHeaderView):
    """A click on a title names its column, and selects nothing."""

    picked = Signal(int)

    def __init__(self, model: GridModel) -> None:
        super().__init__(Qt.Orientation.Horizontal)
        self._model = model
        self._pressed: tuple[int, int] | None = None

    def sizeHint(self) -> QSize:
        return QSize(0, self.fontMetrics().height() + 10)

    def paintSection(self, painter: QPainter, box: QRect, column: int) -> None:
        is_answer = column >= len(self._model.inputs)
        painter.fillRect(box, theme["answer"] if is_answer else theme["surface"])
        painter.fillRect(box.left(), box.bottom(), box.width(), 1, theme["line"])
        write(painter, box, self._model.title(column), "blue" if is_answer else "faint")

    def mousePressEvent(self, event: QMouseEvent) -> None:
        is_a_drag = self.cursor().shape() == Qt.CursorShape.SplitHCursor
        column = self.logicalIndexAt(event.position().toPoint())
        is_a_click = event.button() == Qt.MouseButton.LeftButton and not is_a_drag and column >= 0
        self._pressed = (column, self.sectionSize(column)) if is_a_click else None
        super().mousePressEvent(event)

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        super().mouseReleaseEvent(event)
        column, pressed = self.logicalIndexAt(event.position().toPoint()), self._pressed
        self._pressed = None
        if pressed == (column, self.sectionSize(column)):
            self.picked.emit(column)


class Marks(QHeaderView):
    """Each row's mark and line, which stay in view when the inputs are scrolled."""

    def __init__(self, model: GridModel) -> None:
        super().__init__(Qt.Orientation.Vertical)
        self._model = model
        self.setSectionsClickable(True)

    def sizeHint(self) -> QSize:
        metrics, last = self.fontMetrics(), self._model.line(max(self._model.rowCount() - 1, 0))
        digits = metrics.horizontalAdvance("0" * max(len(str(last)), 2))
        return QSize(metrics.height() + digits + 10, 0)

    def paintSection(self, painter: QPainter, box: QRect, row: int) -> None:
        mark, room = self._model.outcome(row).mark, self.fontMetrics().height() + 6
        painter.fillRect(box, theme["surface"])
        painter.setPen(theme["hint"])
        painter.drawText(box.adjusted(0, 0, -4, 0), _RIGHT, str(self._model.line(row)))
        if mark.sign:
            painter.setPen(theme[mark.colour])
            painter.drawText(QRect(box.left(), box.top(), room, box.height()), _CENTRE, mark.sign)


class Pane(QTableView):
    """Some of the model's columns. Whole rows are selected."""

    copy_asked = Signal()

    def __init__(self, model: GridModel, name: str) -> None:
        super().__init__()
        self._model, self.titles = model, Titles(model)
        self.setAccessibleName(name)
        self.setHorizontalHeader(self.titles)
        self.setVerticalHeader(Marks(model))
        self.setModel(model)
        self.setStyleSheet(_STYLE)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Expanding)
        self.setSelectionBehavior(self.SelectionBehavior.SelectRows)
        self.setHorizontalScrollMode(self.ScrollMode.ScrollPerPixel)
        self.setCornerButtonEnabled(False)
        self.setTabKeyNavigation(False)
        self.titles.setStretchLastSection(True)
        marks = self.verticalHeader()
        marks.setSectionResizeMode(marks.ResizeMode.Fixed)
        marks.setMinimumSectionSize(8)
        marks.setDefaultSectionSize(self.fontMetrics().height() + 9)

    def chosen(self) -> list[tuple[int, int]]:
        """The first and the last row of each selected range."""
        ranges: Any = self.selectionModel().selection()
        return sorted((part.top(), part.bottom()) for part in ranges)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.matches(QKeySequence.StandardKey.Copy):
            self.copy_asked.emit()
        else:
            super().keyPressEvent(event)

    def keyboardSearch(self, search: str) -> None:
        """Qt's would go through every row."""

    def selectionChanged(self, selected: Any, deselected: Any) -> None:
        """Qt's works out what to repaint, cell by cell."""
        self.viewport().update()

    def paintEvent(self, event: QPaintEvent) -> None:
        area, height = self.viewport().rect(), self.verticalHeader().defaultSectionSize()
        spans = list(self._columns_in_view())
        chosen = self.chosen()
        with QPainter(self.viewport()) as painter:
            self._paint_behind(painter, area)
            first = max(self.rowAt(0), 0)
            for row in range(
                first, min(first + area.height() // height + 2, self._model.rowCount())
            ):
                top = self.rowViewportPosition(row)
                whole = QRect(0, top, area.width(), height)
                if any(start <= row <= end for start, end in chosen):
                    painter.fillRect(whole, theme["chosen"])
                painter.fillRect(0, whole.bottom(), area.width(), 1, theme["grid"])
                boxes = {column: QRect(x, top, width, height) for column, x, width in spans}
                self._paint_row(painter, row, whole, boxes)

    def _columns_in_view(self) -> Iterator[tuple[int, int, int]]:
        last = self.columnAt(self.viewport().width() - 1)
        for column in range(max(self.columnAt(0), 0), last + 1 or self._model.columnCount()):
            if width := self.columnWidth(column):
                yield column, self.columnViewportPosition(column), width

    def _paint_behind(self, painter: QPainter, area: QRect) -> None:
        painter.fillRect(area, theme["surface"])

    def _paint_row(
        self, painter: QPainter, row: int, whole: QRect, boxes: dict[int, QRect]
    ) -> None:
        if cause := self._model.unreadable(row):
            write(painter, whole, one_line(cause), "red")
        for column, box in boxes.items():
            if text := self._model.shown(row, column):
                write(painter, box, text, "text")


class AnswerPane(Pane):
    """It is tinted. A row's problem takes the place of the cells that its answer left empty."""

    def _paint_behind(self, painter: QPainter, area: QRect) -> None:
        painter.fillRect(area, theme["answer"])

    def _paint_row(
        self, painter: QPainter, row: int, whole: QRect, boxes: dict[int, QRect]
    ) -> None:
        if self._model.unreadable(row):
            return
        outcome, first = self._model.outcome(row), len(self._model.inputs)
        boxes = {column - first: box for column, box in boxes.items() if column >= first}
        if outcome.problem and boxes:
            covered = _room_for_problem(outcome, boxes)
            box = boxes[covered[0]].united(boxes[covered[-1]])
            write(painter, box, one_line(outcome.problem), outcome.mark.colour)
            boxes = {place: box for place, box in boxes.items() if place not in covered}
        font = QFont(self.font())
        font.setItalic(outcome.is_stale)
        painter.setFont(font)
        for place, box in boxes.items() if outcome.cells else ():
            text = one_line(outcome.cells[place])
            used = write(painter, box, text, "faint" if outcome.is_stale else "text")
            if outcome.earlier and (was := one_line(outcome.earlier[place])):
                rest = box.adjusted(used, 0, 0, 0)
                if rest.width() > 5 * PADDING:
                    write(painter, rest, f"{_after(text)}was {was}", "purple")
                else:  # There is no room for it, so a dot says that it has changed.
                    painter.fillRect(box.left() + 1, box.center().y() - 1, 4, 4, theme["purple"])
        painter.setFont(self.font())


def _after(text: str) -> str:
    return text and (", " if text[-1].isalnum() else " ")


def _room_for_problem(outcome: Outcome, boxes: dict[int, QRect]) -> list[int]:
    """The widest run of empty cells, or else the last cell."""

    def width(places: list[int]) -> int:
        return sum(boxes[place].width() for place in places)

    runs = groupby(boxes, lambda place: bool(outcome.cells and outcome.cells[place]))
    widest = max((list(run) for is_filled, run in runs if not is_filled), key=width, default=[])
    return widest if width(widest) >= _ROOM_FOR_A_PROBLEM else [max(boxes)]
