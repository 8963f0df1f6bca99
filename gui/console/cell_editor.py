"""The field that opens over a cell to edit it."""

from PySide6.QtCore import QEvent, QRect, Qt, Signal
from PySide6.QtGui import QFocusEvent, QKeyEvent
from PySide6.QtWidgets import QFrame, QPlainTextEdit, QWidget

from gui.common.widgets import column, label, restyle, say

_HELP = "Enter saves, Esc cancels, Shift+Enter adds a line"
_LETTERS, _MOST_LINES = 46, 5
_ENTER = (Qt.Key.Key_Return, Qt.Key.Key_Enter)
_ONLY_FOR_A_WHILE = (Qt.FocusReason.PopupFocusReason, Qt.FocusReason.ActiveWindowFocusReason)


class CellField(QPlainTextEdit):
    """A cell's text. Qt's own plain text would turn a no-break space into a space."""

    def __init__(self, name: str, text: str) -> None:
        super().__init__()
        self.setAccessibleName(name)
        self.setTabChangesFocus(True)
        self.setPlainText(text)
        self._given, self._line_end = self._text("\n"), "\r\n" if "\r\n" in text else "\n"

    def changed_text(self) -> str | None:
        """None if it is as it was given, so that a mask is not saved in place of a secret."""
        return None if self._text("\n") == self._given else self._text(self._line_end)

    def height_for(self, letters: int, most_lines: int) -> int:
        lines = sum(len(each) // letters + 1 for each in self._given[:2000].split("\n"))
        return min(lines, most_lines) * self.fontMetrics().lineSpacing() + 18

    def _text(self, line_end: str) -> str:
        return self.document().toRawText().replace("\N{PARAGRAPH SEPARATOR}", line_end)


class _FieldInPlace(CellField):
    finished = Signal()
    cancelled = Signal()

    def event(self, event: QEvent) -> bool:
        is_key = event.type() is QEvent.Type.ShortcutOverride and isinstance(event, QKeyEvent)
        if is_key and event.key() == Qt.Key.Key_F2:  # type: ignore[attr-defined]
            event.accept()
            return True
        return super().event(event)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        wants_a_line = Qt.KeyboardModifier.ShiftModifier | Qt.KeyboardModifier.AltModifier
        if event.key() == Qt.Key.Key_Escape:
            self.cancelled.emit()
        elif event.key() in _ENTER and event.modifiers() & wants_a_line:
            self.insertPlainText("\n")
        elif event.key() in (*_ENTER, Qt.Key.Key_Tab):
            self.finished.emit()
        else:
            super().keyPressEvent(event)
        event.accept()  # Or the table would take the arrow keys at the text's ends.

    def focusOutEvent(self, event: QFocusEvent) -> None:
        super().focusOutEvent(event)
        if event.reason() not in _ONLY_FOR_A_WHILE:
            self.finished.emit()


class CellEditor(QFrame):
    """It belongs to a job and not to a row, so no refresh of the table can take it away."""

    def __init__(self, over: QWidget, cell: QRect, job: int, name: str, text: str) -> None:
        super().__init__(over)
        self.job, self.name, self._cell, self._over = job, name, cell, over
        self.field, self.note = _FieldInPlace(name, text), label(_HELP, "faint", wrap=True)
        self.setProperty("role", "card")
        self.setAttribute(Qt.WidgetAttribute.WA_NoMousePropagation)
        self.field.setTabChangesFocus(False)
        self.field.setMinimumHeight(self.field.height_for(1, 1))
        self.setLayout(column((self.field, 1), self.note, margin=3, spacing=2))
        self._place()
        self.show()
        self.field.selectAll()
        self.field.setFocus()

    def refuse(self, problem: str) -> None:
        restyle(self.field, "bad", True)
        say(self.note, problem[:300], bad=True)
        self._place()

    def _place(self) -> None:
        over = self._over
        letter = self.fontMetrics().horizontalAdvance("x")
        least = max(self.fontMetrics().horizontalAdvance(_HELP) + 16, _LETTERS * letter)
        width = min(max(self._cell.width(), least), over.width())
        height = self.field.height_for(width // letter, _MOST_LINES) + 10
        height = min(height + self.note.heightForWidth(width - 8), over.height())
        left = max(min(self._cell.left() - 6, over.width() - width), 0)
        top = max(min(self._cell.top() - 8, over.height() - height), 0)
        self.setGeometry(left, top, width, height)
