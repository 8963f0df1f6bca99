"""Step 3: the columns to get back, one to a row."""

from collections.abc import Sequence
from itertools import count

from PySide6.QtCore import Qt, QTimer, Signal
from PySide6.QtWidgets import QWidget

from gui.batch.forms.base import in_reading_order, order_tabs
from gui.batch.forms.column_row import ColumnRow
from gui.common.entries import blamed_on
from gui.common.widgets import column
from scheduler.model.columns import AnswerColumn
from scheduler.model.json_fields import parse_path
from scheduler.providers.cell_values import LONGEST_NAME, name_key
from scheduler.providers.column_checks import MOST_COLUMNS, check_columns

_BUILT_AT_ONCE = 3


class AnswerColumns(QWidget):
    """Its last row is empty, to type in. It signals `finished` for Enter in that one."""

    changed = Signal()
    finished = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.rows: list[ColumnRow] = []
        self._is_asked, self._is_building = True, False
        self._unbuilt: list[AnswerColumn] = []  # of a long recipe, which would stall the loop
        self._building = QTimer(self, singleShot=True, interval=1)
        self._building.timeout.connect(self._build)
        self._layout = column(spacing=4)
        self.setLayout(self._layout)
        self._add_row()

    def names(self) -> list[str]:
        typed = (each.name.text().strip() for each in self.rows)
        return list(dict.fromkeys([*filter(None, typed), *(each.name for each in self._unbuilt)]))

    def set_asked(self, is_asked: bool) -> None:
        self._is_asked = is_asked
        for each in self.rows:
            each.set_asked(is_asked)

    def show_columns(self, columns: Sequence[AnswerColumn]) -> None:
        for each in self.rows[:-1]:
            self._remove(each)
        self._unbuilt = list(columns)
        for _ in range(_BUILT_AT_ONCE):
            self._build()

    def add_picked(self, path: str, inputs: Sequence[str] = ()) -> None:
        """It is named after the field. One that is there already is only pointed out."""
        chosen = next((each for each in self.rows if each.path.text().strip() == path), None)
        if chosen is None:
            chosen = self.rows[-1]
            chosen.show_column(AnswerColumn(self._name_for(path, inputs), path=path))
        chosen.name.setFocus(Qt.FocusReason.TabFocusReason)

    def filled(self) -> list[AnswerColumn]:
        rows = [each for each in self.rows if not each.is_empty]
        columns = [*(each.filled() for each in rows), *self._unbuilt]
        try:
            check_columns(columns)
        except ValueError:
            for number, each in enumerate(rows[: MOST_COLUMNS + 1], 1):
                with blamed_on(each.name):
                    check_columns(columns[:number])
        return columns

    def _name_for(self, path: str, inputs: Sequence[str]) -> str:
        words = [step.strip() for step in parse_path(path) if isinstance(step, str)] or ["value"]
        words = ["".join(filter(str.isprintable, word))[: LONGEST_NAME // 3] for word in words]
        taken = {name_key(name) for name in ("", *self.names(), *inputs)}
        is_an_input = name_key(words[-1]) in map(name_key, inputs)
        for name in (f"reply {words[-1]}" if is_an_input else words[-1], " ".join(words[-2:])):
            if name_key(name) not in taken:
                return name
        numbered = (f"{words[-1]} {number}".strip() for number in count(2))
        return next(name for name in numbered if name_key(name) not in taken)

    def _build(self) -> None:
        if self._unbuilt:
            self._is_building = True
            self.rows[-1].show_column(self._unbuilt.pop(0))
            self._is_building = False
            self._building.start()

    def _add_row(self) -> None:
        self.rows.append(added := ColumnRow(self._is_asked))
        self._layout.addWidget(added)
        added.changed.connect(self._take_change)
        added.removed.connect(lambda: self._remove(added))
        added.finished.connect(lambda: self._go_on(added))
        if self.isVisible():
            added.show()  # at once, for a Tab that is already on its way
        order_tabs(field for each in self.rows[-2:] for field in in_reading_order(each.layout()))

    def _take_change(self) -> None:
        if not self.rows[-1].is_empty:
            self._add_row()
        if not self._is_building:
            self.changed.emit()

    def _remove(self, removed: ColumnRow) -> None:
        self.rows.remove(removed)
        removed.hide()
        self._layout.removeWidget(removed)
        removed.deleteLater()
        self.changed.emit()

    def _go_on(self, done: ColumnRow) -> None:
        if done is self.rows[-1]:
            self.finished.emit()
        else:
            self.rows[self.rows.index(done) + 1].name.setFocus(Qt.FocusReason.TabFocusReason)
