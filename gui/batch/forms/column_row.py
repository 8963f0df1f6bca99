"""The fields of one column to get back."""

import csv
import io
from collections.abc import Sequence

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QLineEdit, QToolButton, QWidget

from gui.batch.forms.base import watch, with_notes_below
from gui.common.entries import Entry, EntryError, blamed_on
from gui.common.widgets import choice, choose, column, line, row
from scheduler.model.columns import AnswerColumn
from scheduler.providers.column_checks import check_columns

_ONE_OF = "one of"
_TYPES = {"text": "text", "number": "number", "boolean": "yes or no", _ONE_OF: _ONE_OF}
_LONGEST_LIST = 250_000
_TOP = Qt.AlignmentFlag.AlignTop


def options_in(text: str) -> tuple[str, ...]:
    """An option that has a comma goes in double quotes."""
    try:
        parts = next(csv.reader([" ".join(text.splitlines())], skipinitialspace=True), [])
    except csv.Error:
        parts = text.split(",")
    return tuple(filter(None, map(str.strip, parts)))


def _as_a_list(options: Sequence[str]) -> str:
    def quoted(option: str) -> str:
        csv.writer(out := io.StringIO(), lineterminator="").writerow([option])
        return out.getvalue()

    return ", ".join(map(quoted, options))


def _looks_like_a_list(text: str) -> bool:
    """Whereas "short, in English" describes an answer, "yes, no, not sure" lists them."""
    lengths = [len(option.split()) for option in options_in(text)]
    return len(lengths) > 1 and max(lengths) <= (1 if len(lengths) == 2 else 3)


class ColumnRow(QWidget):
    """One column. Its `detail` is the list for "one of", and otherwise a description."""

    changed = Signal()
    finished = Signal()
    removed = Signal()

    def __init__(self, is_asked: bool) -> None:
        super().__init__()
        self._is_asked, self._is_picked, self._type_was_chosen = is_asked, False, False
        self.name, self.type = line("Column name"), choice("Column type", _TYPES.items())
        self.detail, self.path = (
            line("Column description"),
            line("Column field", "as in items[0].id"),
        )
        self.about = line("Column description", "what it means")  # for a recipe that has both
        self.detail.setMaxLength(_LONGEST_LIST)
        self.remove = QToolButton(self)
        self.remove.setText("✕")
        self.remove.setAccessibleName("Remove the column")
        self.remove.setToolTip("Remove the column")
        self.remove.setProperty("role", "remove")
        self.remove.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        policy = self.remove.sizePolicy()
        policy.setRetainSizeWhenHidden(True)
        self.remove.setSizePolicy(policy)
        name, *self._entries = map(Entry, (self.name, self.path, self.detail))
        among = row(
            (name, 1),
            self.type,
            (column(*self._entries, self.about, spacing=3), 2),
            self.remove,
            spacing=4,
        )
        for part in (name, self.type, self.remove):
            among.setAlignment(part, _TOP)
        self.setLayout(with_notes_below(among, name, *self._entries))
        self.about.hide()
        self.detail.textChanged.connect(self._guess_type)
        self.type.currentIndexChanged.connect(self._take_type)
        self.name.textChanged.connect(self._show)
        watch(self, self.changed.emit)
        for edit in (self.name, self.path, self.detail, self.about):
            edit.returnPressed.connect(lambda edit=edit: self._go_on(edit))
        self.remove.clicked.connect(self.removed)
        self._show()

    @property
    def is_empty(self) -> bool:
        return not any(edit.text().strip() for edit in self._edits())

    def set_asked(self, is_asked: bool) -> None:
        """Whether a model is asked for it, or else it is picked from a reply."""
        self._is_asked = is_asked
        self._show()

    def show_column(self, shown: AnswerColumn) -> None:
        self._is_picked, self._type_was_chosen = bool(shown.path), True
        choose(self.type, _ONE_OF if shown.one_of else shown.type)
        texts = {
            self.name: shown.name,
            self.path: shown.path or "",
            self.detail: _as_a_list(shown.one_of) or shown.about,
            self.about: shown.about if shown.one_of else "",
        }
        for edit, text in texts.items():
            edit.setText(text)
            edit.setCursorPosition(0)
        self.about.setVisible(bool(self.about.text()))
        self._show()

    def filled(self) -> AnswerColumn:
        name, detail = self.name.text().strip(), self.detail.text().strip()
        kind, about = self.type.currentData(), self.about.text().strip()
        path = (self.path.text().strip() if self._has_path() else "") or None
        if not name:
            raise EntryError(self.name, "enter a name for this column, or remove it")
        options = options_in(detail) if kind == _ONE_OF else ()
        if kind == _ONE_OF and not options:
            raise EntryError(self.detail, f"list what {name[:40]!r} can be, with commas between")
        for edit, part in (
            (self.name, AnswerColumn(name)),
            (self.path, AnswerColumn(name, path=path)),
            (self.detail, AnswerColumn(name, one_of=options)),
        ):
            with blamed_on(edit):
                check_columns([part])
        if options:
            return AnswerColumn(name, "text", options, about, path)
        return AnswerColumn(name, kind, (), " ".join(filter(None, (detail, about))), path)

    def _has_path(self) -> bool:
        return self._is_picked or not self._is_asked

    def _edits(self) -> list[QLineEdit]:
        edits = (self.name, self.path, self.detail, self.about)
        return [edit for edit in edits if edit.isVisibleTo(self)]

    def _go_on(self, edit: QLineEdit) -> None:
        edits = self._edits()
        if edit is edits[-1] or self.is_empty:
            self.finished.emit()
        else:
            edits[edits.index(edit) + 1].setFocus(Qt.FocusReason.TabFocusReason)

    def _guess_type(self) -> None:
        if not self._type_was_chosen:
            choose(self.type, _ONE_OF if _looks_like_a_list(self.detail.text()) else "text")
            self._type_was_chosen = False

    def _take_type(self) -> None:
        self._type_was_chosen = True
        self._show()

    def _show(self) -> None:
        is_a_list, (path, detail) = self.type.currentData() == _ONE_OF, self._entries
        path.setVisible(self._has_path())
        detail.setVisible(is_a_list or not self._has_path())
        self.name.setPlaceholderText("+ Column" if self.is_empty else "name")
        self.detail.setAccessibleName("Column options" if is_a_list else "Column description")
        self.detail.setPlaceholderText(
            "Options, with commas" if is_a_list else "Options, or what it means"
        )
        self.remove.setVisible(not self.is_empty)
        # Tab passes over the rest of the spare row.
        policy = Qt.FocusPolicy.ClickFocus if self.is_empty else Qt.FocusPolicy.StrongFocus
        for field in (self.type, self.path, self.detail):
            field.setFocusPolicy(policy)
