"""The job table: the jobs that match its filters, and the selection among them."""

import asyncio
import contextlib

import numpy as np
from PySide6.QtCore import QByteArray, QItemSelection, QItemSelectionModel, QPoint, Qt, Signal
from PySide6.QtWidgets import QMenu, QWidget

from gui.common.async_dialogs import spawn
from gui.common.open_run import Fetcher, OpenRun
from gui.common.widgets import column
from gui.console.filter_bar import Filters
from gui.console.job_model import COLUMNS, JobModel
from gui.console.job_view import JobView
from scheduler.api.answers import State
from scheduler.api.commands import Move, MoveBefore
from scheduler.api.control import RunGone
from scheduler.api.queries import PAGE_SIZE, FindJobs, JobPage
from scheduler.api.selections import Filter, Jobs, Ranges
from scheduler.model.errors import InputError
from scheduler.system.clock import monotonic

_MOST_RANGES = 500
_LONGEST_REST = 5.0  # Or one stall during a search would leave the table stale for minutes.
_ROWS_AHEAD = 6  # fetched on each side of those in view, so that a turn of the wheel meets no blank
_Flags = QItemSelectionModel.SelectionFlag


class JobTable(QWidget):
    """It holds the numbers of all the jobs that match, and the lines of only those in view."""

    current_changed = Signal()

    def __init__(self, run: OpenRun, filters: Filters) -> None:
        super().__init__()
        self.model = JobModel()
        self.view = view = JobView(self.model)
        self._run, self._filters = run, filters
        self._finding: asyncio.Task[None] | None = None
        self._found: tuple[Filter, int] | None = None
        self._find_again_at = 0.0
        self._restoring = self._must_reveal = self._is_stopped = False
        self._lines = Fetcher(self._refresh_lines)
        self.setLayout(column(view))
        filters.changed.connect(self._filters_changed)
        filters.search.returnPressed.connect(lambda: spawn(self._select_matches()))
        view.selectionModel().selectionChanged.connect(self._selection_changed)
        view.selectionModel().currentChanged.connect(
            lambda index: None if self._restoring else view.scrollTo(index)
        )
        view.verticalScrollBar().valueChanged.connect(lambda: self._lines.start())
        view.horizontalHeader().sortIndicatorChanged.connect(self._sort)
        view.horizontalHeader().customContextMenuRequested.connect(self._choose_columns)
        view.dropped.connect(lambda gap: spawn(self._move(self._move_to(gap))))
        self.model.lacks_lines.connect(self._lines.start)

    @property
    def query(self) -> Filter:
        return self._filters.query

    def selected(self) -> Jobs:
        """By ranges: asking Qt for the indexes would make one for every cell."""
        selection, jobs = self.view.selectionModel().selection(), self.model.jobs
        spans = sorted(
            (selection.at(n).top(), selection.at(n).bottom()) for n in range(selection.count())
        )
        return np.concatenate([jobs[:0], *(jobs[top : bottom + 1] for top, bottom in spans)])

    def current_batch(self) -> int | None:
        return None

    async def show_job(self, job: int) -> None:
        if job not in self.model.jobs:
            self._filters.reset()
        await self._caught_up()
        for position in np.flatnonzero(self.model.jobs == job):
            self.view.selectRow(int(position))
            self.view.scrollTo(self.model.index(int(position), 0))

    def refresh(self, *, now: bool = False) -> None:
        self._lines.start()
        if now:
            self._found, self._find_again_at = None, 0.0
        self.catch_up()

    def follow_selection(self) -> None:
        """Show the selected jobs in the places that they have just been given."""
        self._must_reveal = True
        self.refresh(now=True)

    def restore_columns(self, state: QByteArray) -> None:
        header = self.view.horizontalHeader()
        header.restoreState(state)
        header.setSortIndicator(-1, Qt.SortOrder.AscendingOrder)
        self.view.widen_times()

    def catch_up(self) -> None:
        if self._is_stopped or self.view.gap is not None:
            return
        if self.view.is_held and self._found and len(self.model.jobs):
            return  # Rows must not move from under the pointer.
        is_stale = self._found != (self.query, self._run.snapshot.jobs_version)
        if is_stale and self._finding is None and monotonic() > self._find_again_at:
            self._finding = spawn(self._find())

    def stop(self) -> None:
        self._is_stopped = True
        self._lines.close()
        if self._finding is not None:
            self._finding.cancel()

    async def _find(self) -> None:
        try:
            with contextlib.suppress(RunGone):
                while True:
                    began = monotonic()
                    asked = self._found = (self.query, self._run.snapshot.jobs_version)
                    jobs = await self._run.query(FindJobs(self.query))
                    await self._fetch_lines(jobs)
                    if self._found is asked:
                        break
                self._show(jobs)
                rest = min(max(0.2, 15 * (monotonic() - began)), _LONGEST_REST)
                self._find_again_at = monotonic() + rest
        finally:
            self._finding = None

    async def _refresh_lines(self) -> None:
        await self._fetch_lines(self.model.jobs)
        self.view.viewport().update()

    async def _fetch_lines(self, jobs: Jobs) -> None:
        """Of those of `jobs` that are, or would be, in view."""
        height = self.view.viewport().height() // self.view.verticalHeader().defaultSectionSize()
        top = min(self.view.rowAt(0), len(jobs) - height)
        wanted = jobs[max(top - _ROWS_AHEAD, 0) : max(top, 0) + height + _ROWS_AHEAD].tolist()
        for start in range(0, len(wanted), PAGE_SIZE):
            self.model.keep(await self._run.query(JobPage(wanted[start : start + PAGE_SIZE])))

    def _show(self, jobs: Jobs) -> None:
        chosen, model, selection = self.selected(), self.model, QItemSelection()
        if len(chosen):
            is_chosen = np.zeros(max(chosen.max(), jobs.max(initial=0)) + 1, np.int8)
            is_chosen[chosen] = 1
            edges = np.flatnonzero(np.diff(is_chosen[jobs], prepend=np.int8(0), append=np.int8(0)))
            if len(edges) > 2 * _MOST_RANGES:
                edges = edges[:0]  # Too scattered to show; a part of it would mislead.
        self._restoring = True
        self.view.selectionModel().clearSelection()
        model.set_jobs(jobs)
        if len(chosen) and len(edges):
            for top, end in edges.reshape(-1, 2).tolist():
                selection.select(model.index(top, 0), model.index(end - 1, len(COLUMNS) - 1))
            self.view.selectionModel().select(selection, _Flags.Select)
            if len(chosen) == 1:
                self.view.selectionModel().setCurrentIndex(
                    model.index(int(edges[0]), 0), _Flags.NoUpdate
                )
            if self._must_reveal:
                self.view.scrollTo(model.index(int(edges[0]), 0))
        self._restoring = self._must_reveal = False
        has_jobs = self._run.snapshot.counts.total
        self.view.empty_text = "No job matches the filters above." if has_jobs else "No jobs yet."
        self.view.viewport().update()
        self._selection_changed()

    def _selection_changed(self) -> None:
        if not self._restoring:
            self.current_changed.emit()

    def _filters_changed(self) -> None:
        if not self.query.sort:
            self.view.horizontalHeader().setSortIndicator(-1, Qt.SortOrder.AscendingOrder)
        self.refresh(now=True)

    async def _select_matches(self) -> None:
        await self._caught_up()
        self.view.setFocus()
        self.view.selectAll()

    async def _caught_up(self) -> None:
        while self._finding is not None:
            await asyncio.wait([self._finding])

    def _move_to(self, gap: int) -> Move | MoveBefore:
        """The command that puts the selection between two rows."""
        jobs, cells, chosen = self.model.jobs, self.model.cells, Ranges.of(self.selected())
        if gap < len(jobs) and cells(gap).is_waiting:
            return MoveBefore(chosen, int(jobs[gap]))
        if gap > 0 and cells(gap - 1).is_waiting:
            return MoveBefore(chosen, int(jobs[gap - 1]), after=True)
        return Move(chosen, to_front=gap < len(jobs) and cells(gap).state is State.RUNNING)

    async def _move(self, command: Move | MoveBefore) -> None:
        if self.query.sort:
            raise InputError("rows can be dragged only in the queue's own order: take the sort off")
        await self._run.apply(command)
        self.refresh(now=True)

    def _sort(self, section: int, order: Qt.SortOrder) -> None:
        name = COLUMNS[section].replace("request", "id") if section >= 0 else ""
        self._filters.ask(
            sort=name, descending=bool(name) and order is Qt.SortOrder.DescendingOrder
        )

    def _choose_columns(self, point: QPoint) -> None:
        header, menu = self.view.horizontalHeader(), QMenu(self)
        menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        for number, name in list(enumerate(COLUMNS))[1:]:
            action = menu.addAction(name.capitalize())
            action.setCheckable(True)
            action.setChecked(not header.isSectionHidden(number))
            action.toggled.connect(lambda shown, n=number: header.setSectionHidden(n, not shown))
        menu.popup(header.mapToGlobal(point))
