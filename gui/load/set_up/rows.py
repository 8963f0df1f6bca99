"""A small table of fields, whose rows can be added, removed and moved."""

import asyncio
from collections.abc import Callable, Sequence
from functools import partial
from typing import Generic, TypeVar

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QComboBox, QLineEdit, QToolButton, QWidget
from shiboken6 import isValid

from gui.batch.forms.base import watch, with_notes_below
from gui.common.entries import Entry, scroll_to
from gui.common.widgets import Part, choose, column, row

Cells = tuple[str, str, str]  # a choice, and two texts
SPACING, BUTTON_WIDTH = 4, 18


class Row(QWidget):
    """A choice and two fields, which its kind of row reads, and the table's buttons."""

    def __init__(self, box: QComboBox, first: QLineEdit, second: QLineEdit) -> None:
        super().__init__()
        self.box, self.first, self.second = box, first, second
        self.fields: tuple[QWidget, ...] = (box, first, second)
        self.entries = [Entry(each) for each in self.fields]
        self.buttons: dict[str, QToolButton] = {}

    def lay_out(self, *parts: Part) -> None:
        self._line = row(*parts, spacing=SPACING)
        self.setLayout(with_notes_below(self._line, *self.entries))

    def add_button(self, sign: str, name: str, keys: str, act: Callable[[], object]) -> None:
        made = self.buttons[name] = QToolButton()
        made.setText(sign)
        made.setAccessibleName(name)
        made.setToolTip(f"{name} ({keys})")
        made.setProperty("role", "remove")
        made.setFixedWidth(BUTTON_WIDTH)
        made.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        made.clicked.connect(lambda: act())
        self._line.addWidget(made)

    def cells(self) -> Cells:
        return self.box.currentData(), self.first.text(), self.second.text()

    def show_cells(self, cells: Cells) -> None:
        choose(self.box, cells[0])
        self.first.setText(cells[1])
        self.second.setText(cells[2])


R = TypeVar("R", bound=Row)


class Rows(QWidget, Generic[R]):
    """Enter adds a row below, Alt+Up and Alt+Down move one, and Alt+Delete removes it.

    The texts move and the fields stay. Its owner puts new ones in the order of Tab.
    """

    changed = Signal()
    fewest, most, is_ordered = 0, 0, False

    def __init__(self, add: QWidget) -> None:
        """`add` is its button, which its owner lays out."""
        super().__init__()
        self.rows: list[R] = []
        self._made: list[R] = []  # Those past `rows` are hidden.
        self.add_button = add
        self._layout = column(spacing=SPACING)
        self.setLayout(self._layout)

    def cells(self) -> list[Cells]:
        return [each.cells() for each in self.rows]

    async def get_ready(self, count: int) -> None:
        """Make rows ahead, one to a turn of the loop. Many at once would hold a test up."""
        while len(self._made) < count:
            self._append()
            await asyncio.sleep(0)
            if not isValid(self):  # Its window has been closed.
                raise asyncio.CancelledError

    def show_cells(self, table: Sequence[Cells]) -> None:
        was_blocked = self.blockSignals(True)
        while len(self._made) < len(table):
            self._append()
        self.rows = self._made[: len(table)]
        for number, each in enumerate(self._made):
            each.setVisible(number < len(table))
        for each, cells in zip(self.rows, table, strict=True):
            each.show_cells(cells)
            each.buttons["Remove"].setEnabled(len(table) > self.fewest)
        self.add_button.setEnabled(len(table) < self.most)
        self.setVisible(bool(table))
        self.blockSignals(was_blocked)
        self.changed.emit()

    def add(self, at: int | None = None) -> None:
        table = self.cells()
        if len(table) < self.most:
            at = len(table) if at is None else at
            table.insert(at, self._suggestion(table[:at]))
            self.show_cells(table)
            self._go_to(at, 1)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        places = (
            (number, each.fields.index(field))
            for number, each in enumerate(self.rows)
            for field in each.fields
            if field.hasFocus()
        )
        number, field = next(places, (None, 0))
        key, held = event.key(), event.modifiers() & ~Qt.KeyboardModifier.KeypadModifier
        has_alt = held == Qt.KeyboardModifier.AltModifier
        if number is None:
            event.ignore()
        elif key in (Qt.Key.Key_Return, Qt.Key.Key_Enter) and not held:
            self.add(number + 1)
        elif has_alt and key in (Qt.Key.Key_Up, Qt.Key.Key_Down) and self.is_ordered:
            self._move(number, -1 if key == Qt.Key.Key_Up else 1, field)
        elif has_alt and key == Qt.Key.Key_Delete:
            self._remove(number)
        else:
            event.ignore()

    def _make_row(self) -> R:
        raise NotImplementedError

    def _suggestion(self, above: list[Cells]) -> Cells:
        raise NotImplementedError

    def _append(self) -> None:
        made, number = self._make_row(), len(self._made)
        if self.is_ordered:
            made.add_button("↑", "Move up", "Alt+Up", partial(self._move, number, -1))
            made.add_button("↓", "Move down", "Alt+Down", partial(self._move, number, 1))
        made.add_button("✕", "Remove", "Alt+Delete", partial(self._remove, number))
        watch(made, self.changed.emit)
        self._made.append(made)
        made.hide()
        self._layout.addWidget(made)
        made.ensurePolished()

    def _move(self, number: int, step: int, field: int = 1) -> None:
        table = self.cells()
        if 0 <= number + step < len(table):
            table.insert(number + step, table.pop(number))
            self.show_cells(table)
            self._go_to(number + step, field)

    def _remove(self, number: int) -> None:
        table = self.cells()
        if len(table) > self.fewest:
            del table[number]
            self.add_button.setFocus()
            self.show_cells(table)
            if table:
                self._go_to(min(number, len(table) - 1), 1)

    def _go_to(self, number: int, field: int) -> None:
        self.rows[number].fields[field].setFocus(Qt.FocusReason.TabFocusReason)
        scroll_to(self.rows[number])
