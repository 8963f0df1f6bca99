"""The job table's rows: a list of job numbers, with text made only for what is on screen."""

from math import isnan
from typing import Any

import numpy as np
from PySide6.QtCore import QAbstractTableModel, QModelIndex, QPersistentModelIndex, Qt
from PySide6.QtGui import QPainter
from PySide6.QtWidgets import QStyle, QStyledItemDelegate, QStyleOptionViewItem

from gui.common.theme import theme
from gui.common.widgets import MIDDLE
from scheduler.core.states import RUNNING, WAITING, State
from scheduler.model.spec import decode_spec
from scheduler.model.wording import duration
from scheduler.session.facts import NO_STATUS
from scheduler.session.job_lists import Jobs
from scheduler.session.session import Session
from scheduler.system.clock import monotonic

COLUMNS = ("id", "state", "priority", "lane", "tries", "waited", "took", "status", "request")
_STATE_LOOKS = {
    State.UNUSED: (" ", "faint"),
    State.QUEUED: ("○", "faint"),
    State.BACKOFF: ("↻", "amber"),
    State.RUNNING: ("▶", "blue"),
    State.SUCCEEDED: ("✓", "green"),
    State.FAILED: ("✗", "red"),
    State.CANCELLED: ("■", "faint"),
    State.UNKNOWN: ("?", "amber"),
}
_TEXT_ROLES = (Qt.ItemDataRole.DisplayRole, Qt.ItemDataRole.AccessibleTextRole)
_SELECTED = QStyle.StateFlag.State_Selected
_ELIDE = Qt.TextElideMode.ElideRight
_CACHED = 2000
Index = QModelIndex | QPersistentModelIndex
_ROOT = QModelIndex()


class JobModel(QAbstractTableModel):
    def __init__(self, run: Session) -> None:
        super().__init__()
        self.jobs: Jobs = np.empty(0, np.int32)
        self._run = run
        self._names: dict[int, tuple[str, str]] = {}
        self._cells: dict[int, tuple[list[str], str]] = {}

    def rowCount(self, parent: Index = _ROOT) -> int:
        return 0 if parent.isValid() else len(self.jobs)

    def columnCount(self, parent: Index = _ROOT) -> int:
        return 0 if parent.isValid() else len(COLUMNS)

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = 0) -> Any:
        is_title = role in _TEXT_ROLES and orientation is Qt.Orientation.Horizontal
        return COLUMNS[section].capitalize() if is_title else None

    def data(self, index: Index, role: int = 0) -> Any:
        return self.cells(index.row())[0][index.column()] if role in _TEXT_ROLES else None

    def set_jobs(self, jobs: Jobs) -> None:
        """Rows are added or dropped at the end only, so that the view keeps its place."""
        before, after = len(self.jobs), len(jobs)
        if after > before:
            self.beginInsertRows(_ROOT, before, after - 1)
        elif after < before:
            self.beginRemoveRows(_ROOT, after, before - 1)
        self.jobs = jobs
        self.forget_texts()
        if after > before:
            self.endInsertRows()
        elif after < before:
            self.endRemoveRows()

    def forget_texts(self, *, names_too: bool = False) -> None:
        self._cells.clear()
        if names_too or len(self._names) > _CACHED:
            self._names.clear()

    def cells(self, row: int) -> tuple[list[str], str]:
        """The row's texts, and the colour of its state."""
        if row not in self._cells:
            self._cells[row] = self._describe(int(self.jobs[row]))
        return self._cells[row]

    def _describe(self, job: int) -> tuple[list[str], str]:
        engine, facts, now = self._run.engine, self._run.recorder.facts, monotonic()
        table = engine.core.jobs
        state, waited, took = State(table.state[job]), facts.waited[job], facts.took[job]
        if state in WAITING:
            waited = max(round(now - table.since[job]), 1)
        elif state is RUNNING and (live := engine.in_flight.get(job)):
            took = now - live.attempt.started
        mark, colour = _STATE_LOOKS[state]
        id, request = self._name(job)
        flagged = state is State.SUCCEEDED and facts.flagged[job]
        status = facts.status[job]
        texts = [id, "! flagged" if flagged else f"{mark} {state.label}", str(table.priority[job])]
        texts += [engine.core.lane_of(job).name, str(table.tries[job] or "")]
        texts += ["" if isnan(seconds) else duration(seconds) for seconds in (waited, took)]
        texts += ["" if status == NO_STATUS else str(status), request]
        return texts, "amber" if flagged else colour

    def _name(self, job: int) -> tuple[str, str]:
        if job not in self._names:
            row = self._run.file.job(job)
            if row is None:  # It is not on disk yet.
                return "", ""
            summary = self._run.engine.secrets.masker.credentials(
                decode_spec(row.spec).summary()[:600]
            )
            self._names[job] = (" ".join(row.id.split()), " ".join(summary[:200].split()))
        return self._names[job]


class JobDelegate(QStyledItemDelegate):
    """The stock delegate calls into Python seven times for each cell."""

    def __init__(self, model: JobModel) -> None:
        super().__init__(model)
        self._model = model

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: Index) -> None:
        style: Any = option
        (texts, colour), column, box = self._model.cells(index.row()), index.column(), style.rect
        if style.state & _SELECTED:
            painter.fillRect(box, theme["tint"])
        if text := texts[column]:
            painter.setPen(theme[colour if column == 1 else "text"])
            if len(text) > 7:
                text = style.fontMetrics.elidedText(text, _ELIDE, box.width() - 10)
            painter.drawText(box.adjusted(6, 0, -4, 0), MIDDLE, text)
