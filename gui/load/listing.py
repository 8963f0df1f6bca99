"""The list of a run's load tests, in which one is chosen to see it, or several to compare them."""

import re
from collections.abc import Callable
from functools import partial

from PySide6.QtCore import (
    QModelIndex,
    QPersistentModelIndex,
    QRect,
    QRectF,
    QSize,
    Qt,
    Signal,
)
from PySide6.QtGui import (
    QContextMenuEvent,
    QFont,
    QFontMetrics,
    QKeyEvent,
    QMouseEvent,
    QPainter,
    QPen,
    QTextLayout,
)
from PySide6.QtWidgets import (
    QListWidget,
    QListWidgetItem,
    QMenu,
    QStyle,
    QStyledItemDelegate,
    QStyleOptionViewItem,
)

from gui.common.theme import theme
from gui.common.widgets import scaled_font, tip
from scheduler.model.load_record import ListedTest
from scheduler.model.load_wording import amount, numbered, time_in_words

_MARKS = {"good": ("✓", "green"), "doubtful": ("?", "amber"), "bad": ("✕", "red")}
_PADDING, _GAP, _TICK = 8, 5, 14
_SCHEME = re.compile("^https?://")
_COMMANDS = {
    "repeat_test": "Run again",
    "edit_test": "Edit a copy",
    "rename_test": "Rename…",
    "export": "Export…",
    "delete_tests": "Delete…",
}
Index = QModelIndex | QPersistentModelIndex


class LoadTestListing(QListWidget):
    """A card for each test, the newest first. Its tick box adds it to those that are chosen."""

    chose = Signal()

    def __init__(self, do: Callable[[str], None], applies: Callable[[str], bool]) -> None:
        """Both take a command for the chosen tests."""
        super().__init__()
        self._do, self._applies = do, applies
        self.tests: list[ListedTest] = []  # by row
        self.setAccessibleName("Load tests")
        self.setProperty("role", "cards")
        self.setSelectionMode(self.SelectionMode.ExtendedSelection)
        self.setVerticalScrollMode(self.ScrollMode.ScrollPerPixel)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setUniformItemSizes(True)
        self.setItemDelegate(_Card(self))
        self.itemSelectionChanged.connect(self.chose)

    @property
    def chosen(self) -> list[int]:
        """Their numbers, the oldest first."""
        return sorted(self.tests[index.row()].number for index in self.selectedIndexes())

    def show_tests(self, tests: list[ListedTest], chosen: list[int]) -> None:
        """It tells nobody."""
        newest_first = sorted(tests, key=lambda test: -test.number)
        if (newest_first, sorted(chosen)) == (self.tests, self.chosen):
            return
        blocked, self.tests = self.blockSignals(True), newest_first
        if self.count() != len(tests):
            self.clear()
        for row, test in enumerate(self.tests):
            item = self.item(row) or QListWidgetItem(self)
            words = "\n".join(
                [numbered(test.number, test.title), test.verdict.headline, _figures(test)]
            )
            item.setText(words)
            item.setToolTip(tip(words))
            if [test.number] == chosen != self.chosen:
                self.setCurrentItem(item)
            item.setSelected(test.number in chosen)
        self.blockSignals(blocked)
        self.viewport().update()

    def tick_box(self, card: QRect) -> QRect:
        return QRect(card.right() - _PADDING - _TICK, card.top() + _PADDING, _TICK, _TICK)

    def contextMenuEvent(self, event: QContextMenuEvent) -> None:
        menu = QMenu(self)
        menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        for command, text in _COMMANDS.items():
            menu.addAction(text, partial(self._do, command)).setEnabled(self._applies(command))
        menu.popup(event.globalPos())

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() == Qt.Key.Key_Delete:
            self._do("delete_tests")
        else:
            super().keyPressEvent(event)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        item = self.itemAt(at := event.position().toPoint())
        if item is None:
            return
        near_box = self.tick_box(self.visualItemRect(item)).adjusted(-8, -8, 8, 8)
        if self.count() < 2 or not near_box.contains(at):
            super().mousePressEvent(event)
        elif self.selectedItems() != [item]:
            item.setSelected(not item.isSelected())

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        self.mousePressEvent(event)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        """A click on a tick box that slips by a pixel must not become a dragged selection."""


class _Card(QStyledItemDelegate):
    def __init__(self, listing: LoadTestListing) -> None:
        super().__init__(listing)
        self._listing = listing

    def sizeHint(self, option: QStyleOptionViewItem, index: Index) -> QSize:
        return QSize(100, 4 * self._listing.fontMetrics().height() + 2 * _PADDING + _GAP + 2)

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: Index) -> None:
        listing = self._listing
        test, card = listing.tests[index.row()], option.rect.adjusted(0, 0, 0, -_GAP)
        is_chosen = bool(option.state & QStyle.StateFlag.State_Selected)
        has_focus = bool(option.state & QStyle.StateFlag.State_HasFocus)
        painter.save()
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setBrush(theme["answer" if is_chosen else "surface"])
        painter.setPen(QPen(theme["blue" if is_chosen else "sky" if has_focus else "line"]))
        painter.drawRoundedRect(QRectF(card).adjusted(0.5, 0.5, -0.5, -0.5), 6, 6)
        if listing.count() > 1:
            _paint_tick(painter, listing.tick_box(card), is_chosen)
        self._paint_words(painter, test, card.adjusted(_PADDING, _PADDING - 1, -_PADDING, 0))
        painter.restore()

    def _paint_words(self, painter: QPainter, test: ListedTest, room: QRect) -> None:
        listing = self._listing
        bold, small = scaled_font(listing, 1, QFont.Weight.DemiBold), scaled_font(listing, 0.92)
        line = listing.fontMetrics().height()

        def write(text: str, font: QFont, colour: str, place: QRect) -> None:
            painter.setFont(font)
            painter.setPen(theme[colour])
            fitted = QFontMetrics(font).elidedText(text, Qt.TextElideMode.ElideRight, place.width())
            painter.drawText(place, Qt.AlignmentFlag.AlignTop, fitted)

        mark, colour = ("●", "blue") if test.going_on else _MARKS[test.verdict.look]
        title = numbered(test.number, _SCHEME.sub("", test.title))
        write(mark, bold, colour, room)
        write(title, bold, "text", room.adjusted(line, 0, -_TICK - 4, 0))
        ink = colour if colour == "red" else "text"
        for number, words in enumerate(_two_lines(test.verdict.headline, small, room.width()), 1):
            write(words, small, ink, room.adjusted(0, number * line + 2, 0, 0))
        write(_figures(test), small, "faint", room.adjusted(0, 3 * line + 4, 0, 0))


def _paint_tick(painter: QPainter, box: QRect, is_ticked: bool) -> None:
    painter.setBrush(theme["accent" if is_ticked else "surface"])
    painter.setPen(theme["accent" if is_ticked else "faint"])
    painter.drawRoundedRect(QRectF(box).adjusted(0.5, 0.5, -0.5, -0.5), 3, 3)
    if is_ticked:
        painter.setPen(Qt.GlobalColor.white)
        painter.drawText(box, Qt.AlignmentFlag.AlignCenter, "✓")


def _two_lines(text: str, font: QFont, width: int) -> tuple[str, str]:
    """What fits on the first, and the rest."""
    text = " ".join(text.split())
    layout = QTextLayout(text, font)
    layout.beginLayout()
    first = layout.createLine()
    first.setLineWidth(width)
    layout.endLayout()
    return text[: first.textLength()].strip(), text[first.textLength() :]


def _figures(test: ListedTest) -> str:
    p95 = "" if test.p95 is None else f"p95 {time_in_words(test.p95)}"
    failed = f"{test.failed:,} failed" if test.failed else ""
    return " · ".join(filter(None, [f"{amount(test.throughput)}/s", p95, failed]))
