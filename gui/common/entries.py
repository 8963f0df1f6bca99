"""Fields of a form that explain themselves, and say what is wrong with them where they are."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from PySide6.QtCore import Qt, QTimer
from PySide6.QtGui import QFocusEvent
from PySide6.QtWidgets import (
    QComboBox,
    QFormLayout,
    QLabel,
    QLayout,
    QLineEdit,
    QPlainTextEdit,
    QPushButton,
    QScrollArea,
    QSizePolicy,
    QTabWidget,
    QWidget,
)

from gui.common.widgets import column, form, label, restyle, say
from scheduler.model.errors import InputError


class Entry(QWidget):
    """An editor, with a line of help below it that stays in view."""

    def __init__(self, editor: QWidget, help: str = "", among: QLayout | None = None) -> None:
        """`among` is a row that holds the editor, if it has company."""
        super().__init__()
        self.editor, self.problem, self.help = editor, label(wrap=True), label(wrap=True)
        self.setLayout(column(among or editor, self.problem, self.help, spacing=3))
        self.setFocusPolicy(Qt.FocusPolicy.ClickFocus)
        self.problem.hide()
        for text in (self.problem, self.help):  # A long word must not widen the form.
            policy = text.sizePolicy()
            policy.setHorizontalPolicy(QSizePolicy.Policy.Ignored)
            text.setSizePolicy(policy)
        self.explain(help)
        if isinstance(editor, QLineEdit | QPlainTextEdit):
            editor.textChanged.connect(self.unflag)
        elif isinstance(editor, QComboBox):  # Nor must a long choice.
            editor.setSizeAdjustPolicy(
                editor.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon
            )
            editor.setMinimumContentsLength(8)

    def focusInEvent(self, event: QFocusEvent) -> None:
        """With a focus proxy it would be a stop of Tab, which leads back in a reordered form."""
        self.editor.setFocus(event.reason())

    def explain(self, help: str) -> None:
        say(self.help, help)
        self.editor.setAccessibleDescription(help)

    def flag(self, problem: str) -> None:
        restyle(self.editor, "bad", bool(problem))
        say(self.problem, problem[:400], bad=True)

    def unflag(self) -> None:
        if self.problem.text():
            self.flag("")

    def reveal(self) -> None:
        """Turn to its page, scroll to it, and give it the keyboard."""
        for outer in _around(self):
            if isinstance(outer, Fold):
                outer.toggle.setChecked(True)
            elif isinstance(outer, QTabWidget):
                pages = map(outer.widget, range(outer.count()))
                outer.setCurrentWidget(next(p for p in pages if p and p.isAncestorOf(self)))
        self.editor.setFocus(Qt.FocusReason.TabFocusReason)
        scroll_to(self)


class Fold(QWidget):
    """Fields that are hidden until its `toggle`, which its owner lays out, is pressed."""

    def __init__(self, name: str, content: QLayout) -> None:
        super().__init__()
        self.setLayout(content)
        self.toggle = QPushButton()
        self.toggle.setAccessibleName(name)
        self.toggle.setProperty("role", "link")
        self.toggle.setCheckable(True)
        self.toggle.setAutoDefault(False)
        self.toggle.toggled.connect(self._show)
        self.toggle.clicked.connect(lambda is_open: scroll_to(self) if is_open else None)
        self._show(False)

    def _show(self, is_open: bool) -> None:
        self.toggle.setText("Less ▴" if is_open else "More ▾")
        self.setVisible(is_open)


def scroll_to(widget: QWidget) -> None:
    """Once the page is laid out."""

    def scroll() -> None:
        for area in _around(widget):
            if isinstance(area, QScrollArea) and (page := area.widget()):
                middle = widget.mapTo(page, widget.rect().center())
                area.ensureVisible(middle.x(), middle.y(), 0, widget.height() // 2 + 12)

    QTimer.singleShot(0, widget, scroll)


class EntryError(InputError):
    """What is wrong with the text of one editor."""

    def __init__(self, editor: QWidget, cause: str) -> None:
        title = editor.accessibleName()
        is_a_request = cause.startswith(("enter ", "choose ")) and title.lower() in cause.lower()
        super().__init__(cause if is_a_request else f"{title}: {cause}")
        self.entry = next(each for each in _around(editor) if isinstance(each, Entry))
        self.cause = cause


@contextmanager
def blamed_on(editor: QWidget) -> Iterator[None]:
    """Turns a ValueError into an EntryError."""
    try:
        yield
    except ValueError as error:
        raise EntryError(editor, str(error)) from None


def bound_in_words(cause: str, show: Callable[[int], str]) -> str:
    """A cause such as `it must be at least 1`, with its number as the field would `show` it."""
    found = re.fullmatch(r"(it must be [a-z ]+) ([0-9,]+)", cause)
    return f"{found[1]} {show(int(found[2].replace(',', '')))}" if found else cause


def entries(*rows: tuple[str, QWidget]) -> QFormLayout:
    """A form, spaced so that each line of help is seen to belong to the field above it."""
    layout = form(*rows)
    layout.setHorizontalSpacing(14)
    layout.setVerticalSpacing(10)
    return layout


def line_up(page: QWidget) -> None:
    """Start the fields of all the forms on a page at one margin."""
    titles = [each for each in page.findChildren(QLabel) if isinstance(each.buddy(), Entry)]
    widest = max(title.sizeHint().width() for title in titles)
    for title in titles:
        title.setMinimumWidth(widest)


def _around(widget: QWidget) -> Iterator[QWidget]:
    while not widget.isWindow() and (parent := widget.parentWidget()):
        yield (widget := parent)
