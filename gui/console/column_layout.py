"""Which columns the job table shows, in what order and how wide."""

import contextlib

import msgspec
from PySide6.QtCore import QByteArray, Qt
from PySide6.QtGui import QStandardItemModel
from PySide6.QtWidgets import QApplication, QHeaderView

from gui.console.job_model import COLUMNS, ERROR, Column, JobModel, is_kind, title_of
from scheduler.api.selections import DataColumn

_LETTERS = dict(zip(COLUMNS, (15, 14, 9, 16, 6, 13, 9, 8, 28), strict=True))
_NAMED: dict[str, Column] = {**{name: name for name in COLUMNS}, "error": ERROR}
_NARROWEST, _WIDEST = 8, 60  # letters, for a column that is fitted to its cells
_PADDING = 14
_MEASURED_ROWS, _MEASURED_COLUMNS = 20, 24
_MOST_PIXELS = 5000


class _Saved(msgspec.Struct):
    """The user's choices for the columns that every run has. Data columns differ between runs."""

    order: list[str] = []
    widths: dict[str, int] = {}
    hidden: list[str] = []
    beside_data: list[str] = []  # those that are shown in a run of tables


class _Choices:
    """What the user has set, for runs with tables or for those without."""

    def __init__(self) -> None:
        self.order: list[Column] = []
        self.widths: dict[Column, int] = {}
        self.shown: dict[Column, bool] = {}


class ColumnLayout:
    """Sets the header up. Until the user sizes them, data columns share the room between them."""

    def __init__(self, header: QHeaderView, model: JobModel) -> None:
        self._header, self._model = header, model
        self._plain, self._with_data = _Choices(), _Choices()
        self.data: list[DataColumn] = []
        self._has_errors = False
        self._empty: set[DataColumn] = set()
        self._needs: dict[Column, int] = {}  # the width of each, from its first cells
        self._fitted: object = None
        header.sectionMoved.connect(self._moved)
        header.sectionResized.connect(self._resized)
        self.show([])

    def visible(self) -> list[int]:
        """The model's columns as they stand, from the left."""
        sections = map(self._header.logicalIndex, range(self._header.count()))
        return [n for n in sections if self.is_shown(self._model.columns[n])]

    def is_shown(self, column: Column) -> bool:
        if column in self._empty:
            by_default = False
        elif self.data:
            by_default = not isinstance(column, str) or column in ("id", "state")
        else:
            by_default = column != ERROR or self._has_errors
        return self._choices.shown.get(column, by_default)

    def choose(self, column: Column, is_shown: bool) -> None:
        self._choices.shown[column] = is_shown
        self._size_sections()

    def show(self, data: list[DataColumn]) -> None:
        self.data = data
        columns: list[Column] = [*COLUMNS[:2], *data, *COLUMNS[2:], *([] if data else [ERROR])]
        if set(order := self._choices.order) <= set(columns):
            columns = list(dict.fromkeys([*order, *columns]))
        self._model.set_columns(columns)
        self._size_sections()

    def show_errors(self) -> None:
        """A run without tables has that column only once there is something to put in it."""
        if not self._has_errors:
            self._has_errors = True
            self._size_sections()

    def leave_out(self, empty: set[DataColumn]) -> bool:
        """Hide the columns that none of the rows has. Says whether that changes anything."""
        if is_news := empty != self._empty:
            self._empty = empty
            self._size_sections()
        return is_news

    def fit(self, room: int) -> None:
        """The widest columns give way, inputs first, so that all up to the error are in view."""
        if not self.data:
            return
        shown = [column for column in self._model.columns if self.is_shown(column)]
        front = shown[: shown.index(ERROR) + 1] if ERROR in shown else shown
        front = front[:_MEASURED_COLUMNS]
        self._measure(shown[:_MEASURED_COLUMNS])
        if self._fitted == (as_of := (room, len(self._needs))):
            return
        self._fitted = as_of
        wanted = {column: self._width(column) for column in front}
        least = {
            column: min(width, max(self._letters(_NARROWEST), self._of_title(column)))
            for column, width in wanted.items()
            if not isinstance(column, str) and column not in self._choices.widths
        }

        def within(cap: int) -> dict[Column, int]:
            most = {c: cap // 2 if is_kind(c, "input") else cap for c in least}
            return wanted | {c: max(width, min(wanted[c], most[c])) for c, width in least.items()}

        caps = range(2 * self._letters(_WIDEST), 0, -4)
        widths = within(next((cap for cap in caps if sum(within(cap).values()) <= room), 0))
        spare, rest = room - sum(widths.values()), shown[len(front) :]
        if least and rest and 0 < spare < self._width(rest[0]):  # Or a sliver of it would show.
            widths[max(least, key=lambda column: wanted[column] - widths[column])] += spare
        for number, column in enumerate(self._model.columns):
            if column in self._needs or column in widths:
                self._header.resizeSection(number, widths.get(column) or self._width(column))

    def saved(self) -> QByteArray:
        names, plain = {column: name for name, column in _NAMED.items()}, self._plain
        saved = _Saved(
            [names[column] for column in plain.order],
            {names[column]: width for column, width in plain.widths.items()},
            [names[column] for column, is_shown in plain.shown.items() if not is_shown],
            [name for name in COLUMNS if self._with_data.shown.get(name)],
        )
        return QByteArray(msgspec.json.encode(saved))

    def restore(self, state: QByteArray) -> None:
        saved = _of_an_earlier_release(state)
        with contextlib.suppress(msgspec.DecodeError):
            saved = msgspec.json.decode(state.data(), type=_Saved)
        self._plain.order = [_NAMED[name] for name in saved.order if name in _NAMED]
        self._plain.shown = {_NAMED[name]: False for name in saved.hidden if name in _NAMED}
        self._plain.widths = {
            _NAMED[name]: width
            for name, width in saved.widths.items()
            if name in _NAMED and 0 < width < _MOST_PIXELS
        }
        self._with_data.shown = dict.fromkeys(saved.beside_data, True)
        self.show(self.data)

    @property
    def _choices(self) -> _Choices:
        return self._with_data if self.data else self._plain

    def _size_sections(self) -> None:
        header, self._fitted = self._header, None
        header.setStretchLastSection(False)
        for number, column in enumerate(self._model.columns):
            header.resizeSection(number, self._width(column))
            header.setSectionHidden(number, not self.is_shown(column))
        header.setStretchLastSection(True)

    def _width(self, column: Column) -> int:
        if (width := self._choices.widths.get(column)) is None:
            if column == ERROR:
                return self._letters(30 if column in self._needs else 12)
            if self.data and column in self._needs:
                return self._needs[column]
            if self.data and column == "state":
                return self._of_text("■ cancelled")
            if not isinstance(column, str):
                return max(self._of_title(column), self._letters(_NARROWEST))
            width = self._letters(_LETTERS[column])
        # A layout that was saved earlier may have left the times too narrow.
        return max(width, self._of_text("59 min 59 s")) if column in ("waited", "took") else width

    def _measure(self, columns: list[Column]) -> None:
        """Each once, so that the columns then keep still."""
        rows = self._model.latest(_MEASURED_ROWS)
        for column in columns:
            if column in self._needs or (isinstance(column, str) and column != "id"):
                continue
            if longest := max((row.text(column) for row in rows), key=len, default=""):
                spare = self._letters(3 if is_kind(column, "answer") or column == "id" else 1)
                width = max(self._of_text(longest[:_WIDEST]) + spare, self._of_title(column))
                self._needs[column] = min(width, self._letters(20 if column == "id" else _WIDEST))

    def _of_title(self, column: Column) -> int:
        return self._of_text(title_of(column)[:16]) + 4

    def _of_text(self, text: str) -> int:
        return self._header.fontMetrics().horizontalAdvance(text) + _PADDING

    def _letters(self, count: int) -> int:
        return count * self._header.fontMetrics().horizontalAdvance("x")

    def _moved(self) -> None:
        sections = map(self._header.logicalIndex, range(self._header.count()))
        self._choices.order = [self._model.columns[number] for number in sections]

    def _resized(self, number: int, _before: int, width: int) -> None:
        """Qt does not say who did it. The last column only stretches."""
        is_dragged = self._header.underMouse() and bool(QApplication.mouseButtons())
        if is_dragged and width and number != self.visible()[-1]:
            self._choices.widths[self._model.columns[number]] = width


def _of_an_earlier_release(state: QByteArray) -> _Saved:
    """They kept Qt's own state of a header with `COLUMNS`."""
    model, header = QStandardItemModel(0, len(COLUMNS)), QHeaderView(Qt.Orientation.Horizontal)
    header.setModel(model)
    if not header.restoreState(state) or header.count() != len(COLUMNS):
        return _Saved()
    order = [COLUMNS[header.logicalIndex(place)] for place in range(len(COLUMNS))]
    hidden = [name for n, name in enumerate(COLUMNS) if header.isSectionHidden(n)]
    sized = [name for name in order if name not in hidden][:-1]  # The last was stretched.
    return _Saved(order, {name: header.sectionSize(COLUMNS.index(name)) for name in sized}, hidden)
