"""The job table's rows: a list of job numbers, and the lines that have been on screen."""

from collections.abc import Container, Iterable
from typing import Any, NamedTuple

import numpy as np
from PySide6.QtCore import QAbstractTableModel, QModelIndex, QPersistentModelIndex, Qt, Signal
from PySide6.QtGui import QPainter
from PySide6.QtWidgets import QStyle, QStyledItemDelegate, QStyleOptionViewItem

from gui.common.theme import theme
from gui.common.widgets import MIDDLE, tip
from scheduler.api.answers import JobLine, State
from scheduler.api.selections import DataColumn, Jobs
from scheduler.model.masking import printable
from scheduler.model.wording import duration

Column = str | DataColumn
COLUMNS = ("id", "state", "priority", "lane", "tries", "waited", "took", "status", "request")
ERROR = DataColumn("error")
_STATE_LOOKS = {
    State.UNUSED: ("", "faint"),
    State.QUEUED: ("○ waiting", "faint"),
    State.BACKOFF: ("↻ will retry", "amber"),
    State.RUNNING: ("▶ running", "blue"),
    State.SUCCEEDED: ("✓ done", "green"),
    State.FAILED: ("✗ failed", "red"),
    State.CANCELLED: ("■ cancelled", "faint"),
    State.UNKNOWN: ("? unknown", "amber"),
}
_MOVED = {1: " ▲", 0: "", -1: " ▼"}
_Role = Qt.ItemDataRole
_TEXT_ROLES = (_Role.DisplayRole, _Role.AccessibleTextRole)
_SELECTED = QStyle.StateFlag.State_Selected
_FOCUSED = QStyle.StateFlag.State_HasFocus
_ENABLED = QStyle.StateFlag.State_Enabled
_ELIDE = Qt.TextElideMode.ElideRight
_CACHED, _CELLS_CACHED = 2000, 100_000
Index = QModelIndex | QPersistentModelIndex
_ROOT = QModelIndex()


def title_of(column: Column) -> str:
    return column.capitalize() if isinstance(column, str) else one_line(column.title)[:80]


def is_kind(column: Column, *kinds: str) -> bool:
    return isinstance(column, DataColumn) and column.kind in kinds


def one_line(text: str) -> str:
    return printable(" ".join(text.split()))


def flag_in_words(flag: str) -> str:
    return {"truncated": "cut short", "unfit": "flagged"}.get(flag, flag)


class Cells(NamedTuple):
    """One row: its line, the texts of the columns that every run has, and its state's colour."""

    line: JobLine | None
    texts: dict[str, str]
    colour: str

    @classmethod
    def of(cls, line: JobLine) -> "Cells":
        state, colour = _STATE_LOOKS[line.state]
        if line.flag:
            state, colour = f"! {flag_in_words(line.flag)}", "amber"
        times = ["" if each is None else duration(each) for each in (line.waited, line.took)]
        status = "" if line.status is None else str(line.status)
        priority, tries = f"{line.priority}{_MOVED[line.moved]}", str(line.tries or "")
        texts = [line.id, state, priority, line.lane, tries, *times, status, one_line(line.request)]
        return cls(line, dict(zip(COLUMNS, texts, strict=True)), colour)

    @property
    def state(self) -> State:
        return self.line.state if self.line else State.UNUSED

    @property
    def is_waiting(self) -> bool:
        return self.state in (State.QUEUED, State.BACKOFF)

    def text(self, column: Column) -> str:
        if self.line is None:
            return ""
        return self.texts[column] if isinstance(column, str) else one_line(self.line.cell(column))


_BLANK = Cells(None, {}, "faint")


class JobModel(QAbstractTableModel):
    """It never waits: a row whose line has not arrived is blank, and the table then fetches it."""

    lacks_lines = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.jobs: Jobs = np.empty(0, np.int32)
        self.columns: list[Column] = []
        self.unsent: Container[int] = ()  # jobs that were edited, and have yet to be sent again
        self._cells: dict[int, Cells] = {}  # by job, the longest unseen first

    def rowCount(self, parent: Index = _ROOT) -> int:
        return 0 if parent.isValid() else len(self.jobs)

    def columnCount(self, parent: Index = _ROOT) -> int:
        return 0 if parent.isValid() else len(self.columns)

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = 0) -> Any:
        if orientation is not Qt.Orientation.Horizontal or not 0 <= section < len(self.columns):
            return None
        column = self.columns[section]
        if role == _Role.ToolTipRole and not isinstance(column, str):
            return tip(column.title)
        return title_of(column) if role in _TEXT_ROLES else None

    def data(self, index: Index, role: int = 0) -> Any:
        if role in _TEXT_ROLES:
            return self.cells(index.row()).text(self.columns[index.column()])
        if role == _Role.ToolTipRole and (line := self.cells(index.row()).line):
            column = self.columns[index.column()]
            return None if isinstance(column, str) else tip(line.cell(column))
        return None

    def set_jobs(self, jobs: Jobs) -> None:
        """Rows are added or dropped at the end only, so that the view keeps its place."""
        before, after = len(self.jobs), len(jobs)
        if after > before:
            self.beginInsertRows(_ROOT, before, after - 1)
        elif after < before:
            self.beginRemoveRows(_ROOT, after, before - 1)
        self.jobs = jobs
        if after > before:
            self.endInsertRows()
        elif after < before:
            self.endRemoveRows()

    def set_columns(self, columns: list[Column]) -> None:
        """All are taken out first, so that no width or place passes from one to another."""
        if self.columns:
            self.beginRemoveColumns(_ROOT, 0, len(self.columns) - 1)
            self.columns = []
            self.endRemoveColumns()
        self.beginInsertColumns(_ROOT, 0, len(columns) - 1)
        self.columns = columns
        self.endInsertColumns()

    def keep(self, lines: Iterable[JobLine]) -> None:
        for line in lines:
            self._cells.pop(line.job, None)
            cells = Cells.of(line)
            if line.job in self.unsent:
                cells = Cells(line, cells.texts | {"state": "✎ edited"}, "purple")
            self._cells[line.job] = cells
        most = min(_CACHED, max(_CELLS_CACHED // (len(self.columns) or 1), 200))
        while len(self._cells) > most:
            del self._cells[next(iter(self._cells))]

    def cells(self, row: int) -> Cells:
        return self._cells.get(int(self.jobs[row]), _BLANK)

    def lines_of(self, jobs: Jobs) -> list[JobLine] | None:
        """None unless all of them have been in view."""
        lines = [self._cells.get(job, _BLANK).line for job in jobs[: _CACHED + 1].tolist()]
        return list(filter(None, lines)) if all(lines) else None

    def latest(self, count: int) -> list[Cells]:
        """Of the rows that have been in view."""
        return list(self._cells.values())[-count:]


class JobDelegate(QStyledItemDelegate):
    """Paints a cell. The stock delegate calls into Python seven times for each."""

    def __init__(self, model: JobModel) -> None:
        super().__init__(model)
        self._model = model

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: Index) -> None:
        style: Any = option
        cells, column = self._model.cells(index.row()), self._model.columns[index.column()]
        box, state = style.rect, style.state
        if state & _SELECTED:
            painter.fillRect(box, theme["chosen"])
        elif is_kind(column, "answer", "text"):
            painter.fillRect(box, theme["answer"])
        if not isinstance(column, str) and state & _FOCUSED and state & _SELECTED:
            painter.setPen(theme["blue"])
            painter.drawRect(box.adjusted(0, 0, -1, -1))
        if cells.line is None:
            self._model.lacks_lines.emit()
        elif text := cells.text(column):
            colour = cells.colour if column == "state" or is_kind(column, "error") else "text"
            colour = "purple" if column == "priority" and cells.line.moved else colour
            painter.setPen(theme[colour if state & _ENABLED else "faint"])
            if len(text) > 7 or not isinstance(column, str):
                text = style.fontMetrics.elidedText(text, _ELIDE, box.width() - 10)
            painter.drawText(box.adjusted(6, 0, -4, 0), MIDDLE, text)
