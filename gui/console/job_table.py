"""The job table: the jobs that match its filters, and the selection among them."""

import asyncio
import contextlib

import numpy as np
from PySide6.QtCore import QByteArray, QItemSelectionModel, QPoint, Qt, Signal
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QMenu, QWidget

from gui.common.async_dialogs import spawn
from gui.common.open_run import Fetcher, OpenRun
from gui.common.widgets import column
from gui.console.batch_members import batches_among, columns_of
from gui.console.cell_ranges import Block, blocks_of, jobs_in, selection_of
from gui.console.column_layout import ColumnLayout
from gui.console.column_menu import add_choice_of_columns, add_sorts_and_filters
from gui.console.filter_bar import Filters
from gui.console.job_model import Column, JobModel
from gui.console.job_view import JobView
from gui.console.row_edits import RowEdits
from scheduler.api.answers import Batch, State
from scheduler.api.commands import Move, MoveBefore
from scheduler.api.control import RunGone
from scheduler.api.queries import PAGE_SIZE, Batches, FindJobs, JobPage
from scheduler.api.selections import DataColumn, Filter, Jobs, Ranges
from scheduler.model.errors import InputError
from scheduler.system.clock import monotonic

_LONGEST_REST = 5.0  # Or one stall during a search would leave the table stale for minutes.
_ROWS_AHEAD = 6  # fetched on each side of those in view, so that a turn of the wheel meets no blank
_BESIDE_THE_COLUMNS = 12  # pixels, for the scroll bar and the frame
_Flags = QItemSelectionModel.SelectionFlag


class JobTable(QWidget):
    """It holds the numbers of all the jobs that match, and the lines of only those in view."""

    current_changed = Signal()
    columns_changed = Signal()

    def __init__(self, run: OpenRun, filters: Filters) -> None:
        super().__init__()
        self.model = JobModel()
        self.view = view = JobView(self.model)
        self.columns = ColumnLayout(view.horizontalHeader(), self.model)
        self.edits = RowEdits(run, view)
        self.model.unsent = self.edits.unsent
        self._run, self._filters = run, filters
        self._shown: Filter | None = None
        self._finding: asyncio.Task[None] | None = None
        self._found: tuple[Filter, int] | None = None
        self._batches: tuple[object, list[Batch]] = (None, [])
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
        view.horizontalHeader().customContextMenuRequested.connect(self._show_header_menu)
        view.dropped.connect(lambda gap: spawn(self._move(self._move_to(gap))))
        self.model.lacks_lines.connect(self._lines.start)
        self.edits.changed.connect(lambda: self.refresh(now=True))
        self._follow_columns()

    @property
    def query(self) -> Filter:
        return self._filters.query

    def selected(self) -> Jobs:
        return jobs_in(self.view.selectionModel().selection(), self.model.jobs)

    def selected_cells(self) -> list[Block]:
        return blocks_of(self.view.selectionModel().selection(), self.model.jobs)

    def shown_columns(self) -> dict[int, Column]:
        return {number: self.model.columns[number] for number in self.columns.visible()}

    def current_batch(self) -> int | None:
        """That of the first selected row."""
        selection = self.view.selectionModel().selection()
        rows = [selection.at(n).top() for n in range(selection.count())]
        line = self.model.cells(min(rows)).line if rows else None
        return line.batch if line else None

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
        self.columns.restore(state)

    def saved_columns(self) -> QByteArray:
        return self.columns.saved()

    def catch_up(self) -> None:
        if self._is_stopped or self.view.gap is not None or self.edits.is_open:
            return
        self._follow_columns()
        is_moving = self._run.snapshot.counts.unfinished
        if is_moving and self.view.is_held and self._found and len(self.model.jobs):
            return  # Rows must not keep moving from under the pointer, but the end must be seen.
        is_stale = self._found != (self.query, self._run.snapshot.jobs_version)
        if is_stale and self._finding is None and monotonic() > self._find_again_at:
            self._finding = spawn(self._find())

    def stop(self) -> None:
        self._is_stopped = True
        self._lines.close()
        self.edits.close()
        if self._finding is not None:
            self._finding.cancel()

    async def _find(self) -> None:
        try:
            with contextlib.suppress(RunGone):
                while True:
                    began = monotonic()
                    asked = self._found = (self.query, self._run.snapshot.jobs_version)
                    jobs = await self._run.query(FindJobs(self.query))
                    await self.edits.forget_the_sent()
                    empty = await self._empty_columns(jobs)
                    await self._fetch_lines(jobs)
                    if self._found is asked:
                        break
                if self.edits.is_open:
                    self._found = None
                    return
                self._show(jobs)
                if self.columns.leave_out(empty):
                    self._fit_columns()
                rest = min(max(0.2, 15 * (monotonic() - began)), _LONGEST_REST)
                self._find_again_at = monotonic() + rest
        finally:
            if self._finding is asyncio.current_task():
                self._finding = None

    async def _empty_columns(self, jobs: Jobs) -> set[DataColumn]:
        """Those that only other batches have."""
        now = self._run.snapshot
        if not now.columns or len(jobs) in (0, now.counts.total):
            return set()
        if self._batches[0] != (as_of := (now.counts.total, now.columns)):
            self._batches = (as_of, await self._run.query(Batches()))
        if len(every := self._batches[1]) < 2:
            return set()
        return columns_of(every) - columns_of(await batches_among(every, jobs))

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._fit_columns()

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
        self._fit_columns()

    def _fit_columns(self) -> None:
        if not self.edits.is_open:
            self.columns.fit(self.width() - _BESIDE_THE_COLUMNS)

    def _follow_columns(self) -> None:
        now = self._run.snapshot
        if now.counts.failed or now.counts.unknown or now.flagged:
            self.columns.show_errors()
        if now.columns != self.columns.data:
            chosen, current, self._restoring = self.selected(), self.view.current_cell(), True
            self.view.selectionModel().clear()
            self.columns.show(now.columns)
            self.view.has_data = bool(now.columns)
            self._select([Block(chosen, [(0, len(self.model.columns) - 1)])], current)
            self._show_sort()
            self.columns_changed.emit()

    def _select(self, blocks: list[Block], current: tuple[int, Column] | None) -> None:
        model, chooser = self.model, self.view.selectionModel()
        chooser.select(selection_of(blocks, model), _Flags.Select)
        if current is not None and current[1] in model.columns:
            for row in np.flatnonzero(model.jobs == current[0]).tolist():
                index = model.index(row, model.columns.index(current[1]))
                chooser.setCurrentIndex(index, _Flags.NoUpdate)

    def _show(self, jobs: Jobs) -> None:
        model, chooser = self.model, self.view.selectionModel()
        if self._shown == self.query:
            is_sorted = isinstance(self.query.sort, DataColumn)
            jobs = self.edits.kept_in_place(model.jobs, jobs, is_sorted=is_sorted)
        blocks, current, self._shown = self.selected_cells(), self.view.current_cell(), self.query
        self._restoring = True
        if not np.array_equal(jobs, model.jobs):
            chooser.clearSelection()
            model.set_jobs(jobs)
            self._select(blocks, current)
        if self._must_reveal and (selection := chooser.selection()).count():
            across = self.view.horizontalScrollBar().value()
            self.view.scrollTo(selection.at(0).topLeft())
            self.view.horizontalScrollBar().setValue(across)
        self._restoring = self._must_reveal = False
        self.unsetCursor()
        has_jobs = self._run.snapshot.counts.total
        self.view.empty_text = "No job matches the filters above." if has_jobs else "No jobs yet."
        self.view.viewport().update()
        self._selection_changed()

    def _selection_changed(self) -> None:
        if not self._restoring:
            self.current_changed.emit()

    def _filters_changed(self) -> None:
        self._show_sort()
        self.setCursor(Qt.CursorShape.BusyCursor)
        if self._finding is not None:  # A search of a million rows need not run to its end.
            self._finding.cancel()
            self._finding = None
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
        if not self._restoring:
            by = self._sort_at(section)
            self._filters.ask(
                sort=by, descending=bool(by) and order is Qt.SortOrder.DescendingOrder
            )

    def _sort_at(self, section: int) -> Column:
        by = self.model.columns[section] if 0 <= section < len(self.model.columns) else ""
        return "id" if by == "request" else by

    def _show_sort(self) -> None:
        header, by, columns = self.view.horizontalHeader(), self.query.sort, self.model.columns
        section = header.sortIndicatorSection()
        if self._sort_at(section) != by:
            section = columns.index(by) if by in columns else -1
        self._restoring, order = True, Qt.SortOrder(int(self.query.descending))
        header.setSortIndicator(section, order)
        self._restoring = False

    def _show_header_menu(self, point: QPoint) -> None:
        header, menu = self.view.horizontalHeader(), QMenu(self)
        menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        section = header.logicalIndexAt(point)
        if isinstance(by := self._sort_at(section), DataColumn):
            add_sorts_and_filters(menu, by, self.model, self._filters)
        choosable = [each for each in self.model.columns if each != "id"]
        where = menu.addMenu("Columns") if self.columns.data else menu
        add_choice_of_columns(where, choosable, self.columns)
        menu.popup(header.mapToGlobal(point))
