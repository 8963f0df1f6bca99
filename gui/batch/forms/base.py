"""What the forms for each kind of work share."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import pairwise
from typing import Any, NamedTuple

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import (
    QBoxLayout,
    QCheckBox,
    QComboBox,
    QFormLayout,
    QLabel,
    QLayout,
    QLineEdit,
    QPlainTextEdit,
    QSpinBox,
    QWidget,
)

from gui.batch.forms.blanks import Blanks, TemplateText
from gui.common.entries import Entry, EntryError
from gui.common.fitting import leave_the_wheel_to_scroll
from gui.common.widgets import column, form, holding
from scheduler.model.inputs import Recipe, SavedRecipe

HEADERS_HELP = "One to a line, as in Authorization: Bearer abc123. A key is never stored."
GAP = 6
_FIELD_PADDING = 10


class Filled(NamedTuple):
    """What one form was filled in with."""

    recipe: Recipe
    settings: dict[str, Any]  # for the recipe's lane, or for the run if it names none
    keys: dict[str, str] = {}


class RecipeForm(QWidget):
    """The base of the forms. Its rarely used fields are in `more`, which its owner lays out."""

    changed = Signal()
    shows: tuple[str, ...] = ()  # the settings for which it has fields
    main: QWidget  # where typing starts

    def lay_out(self, usual: QLayout, rare: QLayout | None = None) -> None:
        self.setLayout(usual)
        self.more = holding(rare or column())
        for part in (self, self.more):
            watch(part, self.changed.emit)

    def filled(self) -> Filled:
        """Raises EntryError if something is missing or wrong."""
        raise NotImplementedError

    def show_recipe(self, saved: SavedRecipe) -> None:
        raise NotImplementedError

    def lane_of(self, saved: SavedRecipe) -> str | None:
        """The lane that the form would give this recipe by itself."""
        return None


def watch(page: QWidget, on_change: Callable[[], object]) -> None:
    """Call it for a change to any field that the page has now."""

    def call(*_: object) -> None:
        on_change()

    for child in page.findChildren(QWidget):
        if isinstance(child, TemplateText):
            child.retyped.connect(call)
        elif isinstance(child, QLineEdit | QPlainTextEdit):
            child.textChanged.connect(call)
        elif isinstance(child, QComboBox) and not child.isEditable():
            child.currentIndexChanged.connect(call)
        elif isinstance(child, QCheckBox):
            child.toggled.connect(call)
        elif isinstance(child, QSpinBox):
            child.valueChanged.connect(call)
    leave_the_wheel_to_scroll(page)


def fields(*rows: tuple[str, QWidget | QLayout], margin_for: str = "Provider") -> QFormLayout:
    """A close form, whose titles take at least the room of the word `margin_for`."""
    layout = form(*rows)
    layout.setHorizontalSpacing(8)
    layout.setVerticalSpacing(GAP)
    for number in range(layout.rowCount()):
        item = layout.itemAt(number, QFormLayout.ItemRole.LabelRole)
        if item and isinstance(title := item.widget(), QLabel):
            title.setMinimumWidth(title.fontMetrics().horizontalAdvance(margin_for) + 2)
            title.setFixedHeight(title.fontMetrics().height() + _FIELD_PADDING)
    return layout


def rare_fields(*rows: tuple[str, QWidget | QLayout]) -> QFormLayout:
    return fields(*rows, margin_for="Longest answer")


def with_notes_below(among: QLayout, *entries: Entry) -> QBoxLayout:
    """For narrow fields in a row: what is said of each gets the whole width."""
    notes = [note for entry in entries for note in (entry.problem, entry.help)]
    return column(among, *notes, spacing=3)


def in_reading_order(layout: QLayout | None) -> Iterator[QWidget]:
    """The widgets that hold no others."""
    for item in filter(None, map(layout.itemAt, range(layout.count())) if layout else ()):
        if (widget := item.widget()) is None:
            yield from in_reading_order(item.layout())
        elif widget.layout() is not None:
            yield from in_reading_order(widget.layout())
        else:
            yield widget


def order_tabs(widgets: Iterable[QWidget]) -> None:
    """Qt puts each field that is made later at the end."""
    stops = [each for each in widgets if each.focusPolicy() != Qt.FocusPolicy.NoFocus]
    for first, second in pairwise(stops):
        QWidget.setTabOrder(first, second)


def needed(edit: QLineEdit, what: str) -> str:
    if not (text := edit.text().strip()):
        raise EntryError(edit, f"enter {what}")
    return text


def header_lines(*tables: Mapping[str, str | None] | None) -> str:
    pairs = (pair for table in tables for pair in (table or {}).items())
    return "\n".join(f"{name}: {value}" for name, value in pairs if value is not None)


class ColumnBox(QComboBox):
    """A choice of one column, or none. It keeps one that the data lacks, so as to name it."""

    def __init__(self, name: str, blanks: Blanks, if_none: str) -> None:
        super().__init__()
        self._blanks, self._if_none = blanks, if_none
        self.setAccessibleName(name)
        self.show_column(None)
        blanks.changed.connect(self._list_again)

    def show_column(self, name: str | None) -> None:
        names = self._blanks.columns
        names = names if name is None or name in names else [*names, name]
        was_blocked = self.blockSignals(True)
        self.clear()
        self.addItems([self._if_none, *names])
        self.setCurrentIndex(0 if name is None else names.index(name) + 1)
        self.blockSignals(was_blocked)

    def column(self) -> str | None:
        return self.currentText() if self.currentIndex() > 0 else None

    def checked(self) -> str | None:
        if (name := self.column()) and self._blanks.lacks(name):
            raise EntryError(self, self._blanks.describe_missing(name))
        return name

    def _list_again(self) -> None:
        self.show_column(self.column())
