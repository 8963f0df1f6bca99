"""Fields whose `{{column}}` blanks are highlighted, and what they know of the data's columns."""

import re
from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from itertools import islice

from PySide6.QtCore import QObject, QSize, Qt, Signal
from PySide6.QtGui import QFocusEvent, QKeyEvent, QSyntaxHighlighter, QTextCharFormat, QTextCursor
from PySide6.QtWidgets import QSizePolicy

from gui.common.colouring import qt_length
from gui.common.entries import EntryError
from gui.common.theme import theme
from gui.common.widgets import TextArea, code_font
from scheduler.formats.generated import is_generated
from scheduler.formats.patterns import PLACEHOLDER, Blank, pattern_of
from scheduler.formats.template import column_key

_MOST_MARKED = 200  # in one line
_MOST_NAMED = 8
_MOST_WRAPPED = 4  # lines, to which a one-line field grows
_FRAME = 8  # pixels of border and padding, as in the style sheet


def blank_for(column: str) -> str | None:
    """None if the name has a character that would end the blank, is too long, or is built in."""
    blank = f"{{{{{' '.join(column.split())}}}}}"
    is_usable = list(_columns_in(blank)) == [blank[2:-2]] and not is_generated(blank[2:-2])
    return blank if is_usable else None


def _columns_in(text: str) -> Iterator[str]:
    return (part.column for part in pattern_of(text) if isinstance(part, Blank))


class Blanks(QObject):
    """The data's columns, and the field that was last edited. It signals when they change."""

    changed = Signal()

    def __init__(self, *, awaits_data: bool = True) -> None:
        super().__init__()
        self._awaits_data = awaits_data
        self.columns: list[str] = []
        self.last: TemplateText | None = None
        self._keys: set[str] = set()

    def set_columns(self, columns: Sequence[str]) -> None:
        if list(columns) != self.columns:
            self.columns, self._keys = list(columns), set(map(column_key, columns))
            self.changed.emit()

    def lacks(self, column: str) -> bool:
        """Nothing is lacking while data is awaited."""
        is_known = bool(self._keys) or not self._awaits_data
        return is_known and not is_generated(column) and column_key(column) not in self._keys

    def describe_missing(self, column: str) -> str:
        if column.startswith("$") and not self.columns:
            return f"{{{{{column[:60]}}}}} is unknown: $uuid, $seq and $prompt are made up for you"
        if not self.columns:
            return f"{{{{{column[:60]}}}}} needs a table with that column: choose one under Data"
        lead = f"your data has no column {column[:60]!r}"
        if close := get_close_matches(column[:60], self.columns[:200], 1):
            return f"{lead}. Did you mean {close[0][:60]!r}?"
        names = ", ".join(name[:30] for name in self.columns[:_MOST_NAMED])
        return f"{lead}. It has {names}{' and more' * (len(self.columns) > _MOST_NAMED)}"


class TemplateText(TextArea):
    """A template of several lines. Unlike `textChanged`, `retyped` ignores a change of colours."""

    retyped = Signal()

    def __init__(
        self, name: str, blanks: Blanks, hint: str = "", lines: int = 2, *, code: bool = True
    ) -> None:
        super().__init__()
        self._blanks, self._text = blanks, ""
        self.setAccessibleName(name)
        self.setPlaceholderText(hint)
        self.setTabChangesFocus(True)
        if code:
            self.setFont(code_font())
        self.setMinimumHeight(self._height_of(lines))
        self._marker = _Marker(self, blanks)
        self.textChanged.connect(self._compare)

    def text(self) -> str:
        """`toPlainText` would turn no-break spaces into plain ones."""
        return self.document().toRawText().replace("\u2029", "\n").replace("\u2028", "\n")

    def setText(self, text: str) -> None:
        self.setPlainText(text)
        self.moveCursor(QTextCursor.MoveOperation.End)

    def checked(self) -> str:
        """Its text. Raises EntryError if that names a column which the data lacks."""
        text = self.text()
        for column in filter(self._blanks.lacks, _columns_in(text)):
            raise EntryError(self, self._blanks.describe_missing(column))
        return text

    def needed(self, what: str) -> str:
        if not (text := self.checked()).strip():
            raise EntryError(self, f"enter {what}")
        return text

    def insert_blank(self, column: str) -> None:
        if blank := blank_for(column):
            self.insertPlainText(blank)
            self.ensureCursorVisible()
        self.setFocus()

    def sizeHint(self) -> QSize:
        return QSize(120, self.minimumHeight())

    def focusInEvent(self, event: QFocusEvent) -> None:
        self._blanks.last = self
        super().focusInEvent(event)

    def _height_of(self, lines: int) -> int:
        margins = 2 * round(self.document().documentMargin())
        return (self.fontMetrics().lineSpacing() + 1) * lines + margins + _FRAME

    def _compare(self) -> None:
        if (text := self.text()) != self._text:
            self._text = text
            self.retyped.emit()


class TemplateLine(TemplateText):
    """A template of one line. It wraps and grows, so that a long URL stays in view."""

    def __init__(self, name: str, blanks: Blanks, hint: str = "") -> None:
        super().__init__(name, blanks, hint, code=False)
        self.document().setDocumentMargin(2)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
        self.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.document().documentLayout().documentSizeChanged.connect(self._fit)
        self._fit()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            event.ignore()  # It is for the dialog's button.
        else:
            super().keyPressEvent(event)

    def _fit(self) -> None:
        lines = round(self.document().size().height())
        self.setFixedHeight(self._height_of(min(max(lines, 1), _MOST_WRAPPED)))


class _Marker(QSyntaxHighlighter):
    def __init__(self, field: TemplateText, blanks: Blanks) -> None:
        super().__init__(field.document())
        self._blanks = blanks
        blanks.changed.connect(self.rehighlight)
        theme.changed.connect(self.rehighlight)

    def highlightBlock(self, text: str) -> None:
        end = at = 0
        for found in islice(PLACEHOLDER.finditer(text), _MOST_MARKED):
            at += qt_length(text[end : found.start()])
            self.setFormat(at, qt_length(found[0]), self._look_of(found))
            at, end = at + qt_length(found[0]), found.end()

    def _look_of(self, found: re.Match[str]) -> QTextCharFormat:
        is_unknown = any(map(self._blanks.lacks, _columns_in(found[0])))
        look = QTextCharFormat()
        look.setForeground(theme["amber" if is_unknown else "blue"])
        look.setBackground(theme["amber_tint" if is_unknown else "tint"])
        if is_unknown:
            look.setUnderlineStyle(QTextCharFormat.UnderlineStyle.WaveUnderline)
        return look
