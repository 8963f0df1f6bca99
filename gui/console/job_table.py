"""The job table, with its filter and search."""

import asyncio
import contextlib
from typing import get_args

import numpy as np
from msgspec.structs import replace
from PySide6.QtCore import QByteArray, QItemSelection, QItemSelectionModel, QPoint, Qt, Signal
from PySide6.QtWidgets import QAbstractItemView, QHeaderView, QMenu, QTableView, QWidget

from gui.common.async_dialogs import spawn
from gui.common.open_run import Fetcher, OpenRun
from gui.common.widgets import Elided, button, choice, choose, column, line, row
from gui.console.job_model import COLUMNS, JobDelegate, JobModel
from scheduler.api.control import RunGone
from scheduler.api.queries import PAGE_SIZE, FindJobs, JobPage
from scheduler.api.selections import Filter, Jobs, Show
from scheduler.model.wording import counted
from scheduler.system.clock import monotonic

_WIDTHS = (15, 15, 9, 17, 6, 9, 9, 8)  # in characters
_MOST_RANGES = 500
_ROWS_AHEAD = 6  # fetched on each side of those in view, so that a turn of the wheel meets no blank
_Flags = QItemSelectionModel.SelectionFlag


class JobTable(QWidget):
    """It holds the numbers of all the jobs that match, and the lines of only those in view."""

    current_changed = Signal()

    def __init__(self, run: OpenRun) -> None:
        super().__init__()
        self.query = Filter()
        self.model = JobModel()
        self.view = self._make_view()
        names = {"all": "All jobs", "flagged": "Empty or cut-short answers"}
        self.filter = choice("Filter", [(k, names.get(k, k.capitalize())) for k in get_args(Show)])
        self.search = line("Search", "Search ids, lanes and requests")
        self.search.setClearButtonEnabled(True)
        self._count = Elided("", "faint")
        self._reset = button("Reset", self.reset_query)
        self._reset.hide()
        self._run = run
        self._finding: asyncio.Task[None] | None = None
        self._found: tuple[Filter, int] | None = None
        self._find_again_at = 0.0
        self._restoring = False
        self._lines = Fetcher(self._refresh_lines)
        bar = row(self.filter, (self.search, 2), (self._count, 1), self._reset)
        self.setLayout(column(bar, (self.view, 1), spacing=5))
        self.filter.currentIndexChanged.connect(
            lambda: self.ask(show=self.filter.currentData(), failure_group=None)
        )
        self.search.textChanged.connect(lambda text: self.ask(search=text.strip()))
        self.view.selectionModel().selectionChanged.connect(self._selection_changed)
        self.view.verticalScrollBar().valueChanged.connect(lambda: self._lines.start())
        self.model.lacks_lines.connect(self._lines.start)

    def ask(self, **changes: object) -> None:
        self.query = replace(self.query, **changes)
        self._reset.setVisible(self.query != Filter())
        self.refresh(now=True)

    def reset_query(self) -> None:
        self.search.clear()
        choose(self.filter, "all")
        self.view.horizontalHeader().setSortIndicator(-1, Qt.SortOrder.AscendingOrder)
        self.ask(failure_group=None)

    def selected(self) -> Jobs:
        """By ranges: asking Qt for the indexes would make one for every cell."""
        selection, jobs = self.view.selectionModel().selection(), self.model.jobs
        spans = sorted(
            (selection.at(n).top(), selection.at(n).bottom()) for n in range(selection.count())
        )
        return np.concatenate([jobs[:0], *(jobs[top : bottom + 1] for top, bottom in spans)])

    async def show_job(self, job: int) -> None:
        if job not in self.model.jobs:
            self.reset_query()
        while self._finding is not None:
            await asyncio.wait([self._finding])
        for position in np.flatnonzero(self.model.jobs == job):
            self.view.selectRow(int(position))
            self.view.scrollTo(self.model.index(int(position), 0))

    def refresh(self, *, now: bool = False) -> None:
        self._lines.start()
        if now:
            self._found, self._find_again_at = None, 0.0
        self.catch_up()

    def restore_columns(self, state: QByteArray) -> None:
        header = self.view.horizontalHeader()
        header.restoreState(state)
        header.setSortIndicator(-1, Qt.SortOrder.AscendingOrder)

    def catch_up(self) -> None:
        if self.view.underMouse() and self._found and len(self.model.jobs):
            return  # Rows must not move from under the pointer.
        is_stale = self._found != (self.query, self._run.snapshot.jobs_version)
        if is_stale and self._finding is None and monotonic() > self._find_again_at:
            self._finding = spawn(self._find())

    def stop(self) -> None:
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
                self._find_again_at = monotonic() + max(0.2, 15 * (monotonic() - began))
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
        self._restoring = False
        self.view.viewport().update()
        self._selection_changed()

    def _selection_changed(self) -> None:
        if not self._restoring:
            chosen, shown = len(self.selected()), len(self.model.jobs)
            none_match = not shown and self._run.snapshot.counts.total
            text = "No job matches" if none_match else counted(shown, "job")
            self._count.setText(f"{chosen:,} of {shown:,} selected" if chosen else text)
            self.current_changed.emit()

    def _make_view(self) -> QTableView:
        view = QTableView()
        view.setAccessibleName("Jobs")
        view.setModel(self.model)
        view.setItemDelegate(JobDelegate(self.model))
        view.setSelectionBehavior(QAbstractItemView.SelectionBehavior.SelectRows)
        view.setHorizontalScrollMode(QAbstractItemView.ScrollMode.ScrollPerPixel)
        view.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)
        view.setShowGrid(False)
        view.setTabKeyNavigation(False)
        view.setAutoScroll(False)
        view.selectionModel().currentChanged.connect(
            lambda index: None if self._restoring else view.scrollTo(index)
        )
        rows, header = view.verticalHeader(), view.horizontalHeader()
        rows.hide()
        rows.setSectionResizeMode(QHeaderView.ResizeMode.Fixed)
        rows.setDefaultSectionSize(view.fontMetrics().height() + 6)
        # With the table's selection, a header visits every selected row each time it paints.
        for each in (header, rows):
            each.setSelectionModel(QItemSelectionModel(self.model, each))
        header.sectionPressed.disconnect()
        header.sectionEntered.disconnect()
        header.setDefaultAlignment(Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignVCenter)
        header.setStretchLastSection(True)
        header.setSectionsMovable(True)
        header.setSortIndicator(-1, Qt.SortOrder.AscendingOrder)
        header.setSortIndicatorShown(True)
        header.setSortIndicatorClearable(True)
        header.sortIndicatorChanged.connect(self._sort)
        header.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)
        header.customContextMenuRequested.connect(self._choose_columns)
        for number, width in enumerate(_WIDTHS):
            header.resizeSection(number, width * view.fontMetrics().horizontalAdvance("x"))
        return view

    def _sort(self, section: int, order: Qt.SortOrder) -> None:
        name = COLUMNS[section].replace("request", "id") if section >= 0 else ""
        self.ask(sort=name, descending=bool(name) and order is Qt.SortOrder.DescendingOrder)

    def _choose_columns(self, point: QPoint) -> None:
        header, menu = self.view.horizontalHeader(), QMenu(self)
        menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        for number, name in list(enumerate(COLUMNS))[1:]:
            action = menu.addAction(name.capitalize())
            action.setCheckable(True)
            action.setChecked(not header.isSectionHidden(number))
            action.toggled.connect(lambda shown, n=number: header.setSectionHidden(n, not shown))
        menu.popup(header.mapToGlobal(point))
