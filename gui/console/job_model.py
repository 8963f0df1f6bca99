"""The job table's rows: a list of job numbers, and the lines that have been on screen."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from PySide6.QtCore import QAbstractTableModel, QModelIndex, QPersistentModelIndex, Qt, Signal
from PySide6.QtGui import QPainter
from PySide6.QtWidgets import QStyle, QStyledItemDelegate, QStyleOptionViewItem

from gui.common.theme import theme
from gui.common.widgets import MIDDLE
from scheduler.api.answers import JobLine, State
from scheduler.api.selections import Jobs
from scheduler.model.wording import duration

COLUMNS = ("id", "state", "priority", "lane", "tries", "waited", "took", "status", "request")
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
_STATE, _PRIORITY = COLUMNS.index("state"), COLUMNS.index("priority")
_TEXT_ROLES = (Qt.ItemDataRole.DisplayRole, Qt.ItemDataRole.AccessibleTextRole)
_SELECTED = QStyle.StateFlag.State_Selected
_ENABLED = QStyle.StateFlag.State_Enabled
_ELIDE = Qt.TextElideMode.ElideRight
_CACHED = 2000
Index = QModelIndex | QPersistentModelIndex
_ROOT = QModelIndex()


class Cells(NamedTuple):
    """The text of each column of one row, and the colour of its state."""

    texts: list[str]
    colour: str
    state: State = State.UNUSED
    was_moved: bool = False

    @property
    def is_waiting(self) -> bool:
        return self.state in (State.QUEUED, State.BACKOFF)


_BLANK = Cells([""] * len(COLUMNS), "faint")


class JobModel(QAbstractTableModel):
    """It never waits: a row whose line has not arrived is blank, and the table then fetches it."""

    lacks_lines = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.jobs: Jobs = np.empty(0, np.int32)
        self._cells: dict[int, Cells] = {}  # by job, the longest unseen first

    def rowCount(self, parent: Index = _ROOT) -> int:
        return 0 if parent.isValid() else len(self.jobs)

    def columnCount(self, parent: Index = _ROOT) -> int:
        return 0 if parent.isValid() else len(COLUMNS)

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = 0) -> Any:
        is_title = role in _TEXT_ROLES and orientation is Qt.Orientation.Horizontal
        return COLUMNS[section].capitalize() if is_title else None

    def data(self, index: Index, role: int = 0) -> Any:
        return self.cells(index.row()).texts[index.column()] if role in _TEXT_ROLES else None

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

    def keep(self, lines: Iterable[JobLine]) -> None:
        for line in lines:
            self._cells.pop(line.job, None)
            self._cells[line.job] = _cells_of(line)
        while len(self._cells) > _CACHED:
            del self._cells[next(iter(self._cells))]

    def cells(self, row: int) -> Cells:
        return self._cells.get(int(self.jobs[row]), _BLANK)


def _cells_of(line: JobLine) -> Cells:
    state, colour = _STATE_LOOKS[line.state]
    if line.flag:
        state, colour = "! flagged", "amber"
    times = ["" if seconds is None else duration(seconds) for seconds in (line.waited, line.took)]
    status = "" if line.status is None else str(line.status)
    texts = [
        line.id,
        state,
        f"{line.priority}{_MOVED[line.moved]}",
        line.lane,
        str(line.tries or ""),
    ]
    return Cells([*texts, *times, status, line.request], colour, line.state, bool(line.moved))


class JobDelegate(QStyledItemDelegate):
    """Paints a cell. The stock delegate calls into Python seven times for each."""

    def __init__(self, model: JobModel) -> None:
        super().__init__(model)
        self._model = model

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: Index) -> None:
        style: Any = option
        cells, column, box = self._model.cells(index.row()), index.column(), style.rect
        if style.state & _SELECTED:
            painter.fillRect(box, theme["tint"])
        if cells is _BLANK:
            self._model.lacks_lines.emit()
        elif text := cells.texts[column]:
            colour = cells.colour if column == _STATE else "text"
            colour = "purple" if column == _PRIORITY and cells.was_moved else colour
            painter.setPen(theme[colour if style.state & _ENABLED else "faint"])
            if len(text) > 7:
                text = style.fontMetrics.elidedText(text, _ELIDE, box.width() - 10)
            painter.drawText(box.adjusted(6, 0, -4, 0), MIDDLE, text)
