"""Rows of chips: the kinds of work, and the columns to insert."""

from collections.abc import Mapping, Sequence
from functools import partial

from PySide6.QtCore import QSize, Qt, Signal
from PySide6.QtGui import QResizeEvent, QShowEvent
from PySide6.QtWidgets import QButtonGroup, QComboBox, QPushButton, QSizePolicy, QWidget

from gui.batch.forms.blanks import Blanks, blank_for
from gui.common.fitting import leave_the_wheel_to_scroll
from gui.common.widgets import chip, label, tip

_GAP = 4
_MOST_CHIPS, _MOST_ROWS = 20, 2
_WIDEST_NAME = 130
_NO_BLANK = "This column cannot be inserted: shorten its name, or take out quotes, braces and $."


class _Wrapping(QWidget):
    """Lays its parts out like words in a paragraph."""

    def __init__(self) -> None:
        super().__init__()
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)

    def sizeHint(self) -> QSize:
        return QSize(200, self.minimumHeight())

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._arrange()

    def showEvent(self, event: QShowEvent) -> None:
        self._arrange()

    def _arrange(self) -> None:
        raise NotImplementedError

    def _place(self, parts: Sequence[QWidget]) -> int:
        """Gives the number of rows."""
        height = max((part.sizeHint().height() for part in parts), default=0)
        left = row = 0
        for part in parts:
            width = part.sizeHint().width()
            if left and left + width > self.width():
                left, row = 0, row + 1
            part.setGeometry(left, row * (height + _GAP), width, height)
            left += width + _GAP
        self._height = (row + 1) * (height + _GAP) - _GAP
        return row + 1


class KindChips(_Wrapping):
    """One of them is on. It signals `chosen` for a click."""

    chosen = Signal(str)

    def __init__(self, titles: Mapping[str, str]) -> None:
        super().__init__()
        self.chips = {k: chip(title, partial(self.chosen.emit, k)) for k, title in titles.items()}
        self._group = QButtonGroup(self)
        for each in self.chips.values():
            each.setParent(self)
            self._group.addButton(each)

    def show_chosen(self, kind: str) -> None:
        """With one that it does not have, none is on."""
        self._group.setExclusive(False)
        for name, each in self.chips.items():
            each.setChecked(name == kind)
        self._group.setExclusive(True)

    def offer(self, kind: str, is_offered: bool) -> None:
        self.chips[kind].setVisible(is_offered)
        self._arrange()

    def _arrange(self) -> None:
        self._place([each for each in self.chips.values() if each.isVisibleTo(self)])
        self.setFixedHeight(self._height)


class ColumnChips(_Wrapping):
    """A chip for each column that fits, and a list of all. The chips leave the focus alone."""

    chosen = Signal(str)

    def __init__(self, blanks: Blanks) -> None:
        super().__init__()
        self._blanks, self._title = blanks, label("Insert ", "faint")
        self.chips: dict[str, QPushButton] = {}
        self.others = QComboBox(self)
        self.others.setAccessibleName("Insert another column")
        self.others.setProperty("role", "chip")
        self.others.setSizeAdjustPolicy(
            QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon
        )
        self.others.setMinimumContentsLength(5)
        self.others.view().setMinimumWidth(240)
        self.others.activated.connect(self._choose_listed)
        self._title.setParent(self)
        leave_the_wheel_to_scroll(self)
        blanks.changed.connect(self._show_columns)
        self._show_columns()

    def _show_columns(self) -> None:
        for each in self.chips.values():
            each.hide()
            each.deleteLater()
        columns = self._blanks.columns
        self.chips = {name: self._chip_for(name) for name in columns[:_MOST_CHIPS]}
        self.others.clear()
        self.others.setPlaceholderText(f"All {len(columns):,}")
        self.others.addItems(columns)
        self._arrange()

    def _chip_for(self, name: str) -> QPushButton:
        words = " ".join(name[:200].split())
        short = self.fontMetrics().elidedText(words, Qt.TextElideMode.ElideMiddle, _WIDEST_NAME)
        made = chip(short, partial(self.chosen.emit, name), checkable=False)
        made.setParent(self)
        made.setAccessibleName(f"Insert {words}")
        made.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        made.setEnabled(bool(blank := blank_for(name)))
        made.setToolTip(tip(f"Insert {blank}" if blank else _NO_BLANK))
        return made

    def _choose_listed(self, index: int) -> None:
        self.others.setCurrentIndex(-1)
        self.chosen.emit(self._blanks.columns[index])

    def _arrange(self) -> None:
        chips = list(self.chips.values())
        for count in range(len(chips), -1, -1):
            rest = [self.others] if count < len(self._blanks.columns) else []
            if self._place([self._title, *chips[:count], *rest]) <= _MOST_ROWS:
                break
        for number, each in enumerate(chips):
            each.setVisible(number < count)
        self.others.setVisible(bool(rest))
        self.setFixedHeight(self._height)
