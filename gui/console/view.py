"""Everything that is on screen for one run."""

from collections.abc import Iterator
from typing import Any

from PySide6.QtCore import QByteArray, Qt, QTimer, Signal
from PySide6.QtWidgets import QApplication, QSplitter, QWidget

from gui.common.async_dialogs import spawn
from gui.common.banner import Banner, Notice
from gui.common.open_run import Fetcher, OpenRun
from gui.common.plots.panel import Plots
from gui.common.preferences import Preferences
from gui.common.widgets import chip, column, holding, row
from gui.console import TABS
from gui.console.detail import Detail
from gui.console.diagnosis import DiagnosisTab
from gui.console.filter_bar import Filters
from gui.console.folding import Folding
from gui.console.job_table import JobTable
from gui.console.limits_panel import LimitsPanel
from gui.console.notices import notice_of
from gui.console.tab_bar import Tabs
from gui.console.tabs import Events, Failures
from gui.console.timeline import Timeline
from scheduler.api.queries import TrialSummary
from scheduler.api.snapshots import Status

_TRIAL_SUMMARY_EVERY = 4.0
_AROUND_AN_EVENT = 60.0
_WITH_DATA = "console-with-data"


def _splitter(name: str, orientation: Qt.Orientation, *parts: tuple[QWidget, int]) -> QSplitter:
    """Its name is the one under which the user's sizes are saved."""
    made = QSplitter(orientation)
    made.setObjectName(name)
    made.setChildrenCollapsible(False)
    made.setHandleWidth(6)
    for index, (part, _) in enumerate(parts):
        made.addWidget(part)
        made.setStretchFactor(index, 0 if name == "sides" and not index else 1)
    made.setSizes([size for _, size in parts])
    return made


class RunView(QWidget):
    """The console: status, lanes, plots and tabs. The window has its parts redraw in turn."""

    asked = Signal(str, object)  # a command, and the lane that it is for or None
    said = Signal(str)  # for the message bar

    def __init__(self, run: OpenRun, preferences: Preferences, *, in_steps: bool = False) -> None:
        """With `in_steps`, it is of no use until its caller has gone through `build`."""
        super().__init__()
        self.run, self._preferences = run, preferences
        self.notice: Notice | None = None
        self._trial_summary = ""
        self._trial = Fetcher(self._fetch_trial, _TRIAL_SUMMARY_EVERY)
        # The details would cover the cell between two clicks, or in the middle of a drag.
        self._details_wait = QTimer(self, interval=QApplication.doubleClickInterval())
        self._details_wait.timeout.connect(self._open_details)
        for _ in () if in_steps else self.build():
            pass

    def build(self) -> Iterator[None]:
        """Makes the parts. It yields between them, so that its caller can let the loop turn."""
        run, preferences = self.run, self._preferences
        self.banner, self.plots = Banner(), Plots(preferences.span, preferences.plots)
        yield
        self.limits = LimitsPanel(run)
        yield
        self.filters = Filters(run)
        self.table = JobTable(run, self.filters)
        yield
        self.timeline, self.failures = Timeline(run), Failures(run)
        yield
        self.diagnosis, self.events = DiagnosisTab(run), Events(run)
        yield
        self.detail = Detail(run)
        self.in_range = chip("Jobs of this time", self._toggle_range_filter)
        self.in_range.setToolTip("Narrow the table and the timeline to the time that is shown")
        yield
        yield from self._lay_out()
        self._connect()
        self._make_room_for_data()

    def pass_time(self, turn: int) -> None:
        """Countdowns go on and rate windows empty, even while nothing runs. Four turns are 2 s."""
        now = self.run.snapshot
        if turn == 0 or (turn == 2 and any(lane.timed for lane in (now.limits, *now.lanes))):
            self.refresh_banner()
            self.limits.refresh()
        elif turn == 1:
            self.refresh_plots()
        elif turn == 3:
            self.table.catch_up()

    def refresh_banner(self) -> None:
        if self.run.snapshot.status is Status.TRIAL_DONE:
            self._trial.start()
        else:
            self._trial.stop()
            self._trial_summary = ""
        self.notice = notice_of(self.run, self._trial_summary)
        self.banner.show_notice(self.notice)
        if (now := self.run.snapshot).columns:
            is_finished = now.status is Status.FINISHED
            is_in_use = self.table.edits.is_open or self.plots.times.chosen is not None
            self.folding.follow(now.counts.total, is_finished=is_finished, is_in_use=is_in_use)
            self.folding.fit()
        for part in (self.limits, self.tabs):  # What they show is out of date.
            part.setEnabled(not self.run.is_gone)

    def refresh_plots(self) -> None:
        self.plots.show_run(self.run, self.limits.chosen)

    def refresh_tab(self) -> None:
        counts = self.run.snapshot.counts
        failed = counts.failed + counts.unknown
        self.tabs.set_title(self.failures, f"Failures ({failed:,})" if failed else "Failures")
        page: Any = self.tabs.current
        page.refresh()
        if page is self.table:
            self.filters.refresh()
        self._show_what_belongs_to_the_tab()
        if self.detail.isVisible():
            self.detail.refresh()

    def stop(self) -> None:
        """Call it before the view is deleted, so that no answer reaches a widget that is gone."""
        self._details_wait.stop()
        parts: list[Any] = [self.plots, self.table, self.timeline.canvas, self.detail, self._trial]
        for part in (*parts, self.failures, self.diagnosis, self.limits, self.filters):
            part.stop()

    def _lay_out(self) -> Iterator[None]:
        pages = (self.table, self.timeline, self.failures, self.diagnosis, self.events)
        self.tabs = Tabs(dict(zip(TABS, pages, strict=True)), self.filters.main_row)
        across, down = Qt.Orientation.Horizontal, Qt.Orientation.Vertical
        lower = _splitter("jobs", across, (self.tabs.pages, 680), (self.detail, 320))
        self.tabs.lay_out(lower, self.filters.active_row)
        yield
        tools = holding(self.plots.tools)
        head = row((self.banner, 1), self.in_range, tools, spacing=6)
        card = holding(column(head, (self.plots, 1), spacing=2), "card")
        if layout := card.layout():
            layout.setContentsMargins(8, 5, 8, 0)
        self.folding = Folding(card, [self.plots, tools], lower)
        head.addWidget(self.folding.button)
        main = _splitter("console", down, (card, 445), (self.tabs, 168))
        yield
        sides = _splitter("sides", across, (self.limits, 270), (main, 1000))
        yield
        self.splitters = [lower, main, sides]
        self.setLayout(whole := column(sides))
        whole.setContentsMargins(8, 6, 8, 0)
        for part in (self.detail, self.in_range, self.filters.active_row):
            part.hide()

    def _connect(self) -> None:
        self.tabs.changed.connect(self.refresh_tab)
        self.table.current_changed.connect(self._selection_changed)
        self.table.columns_changed.connect(self._make_room_for_data)
        self.table.edits.changed.connect(self._edits_changed)
        self.table.edits.said.connect(self.said)
        for part in (self.table.view, self.filters, self.failures):
            part.asked.connect(lambda command: self.asked.emit(command, None))
        self.detail.closed.connect(self.table.view.clearSelection)
        self.timeline.canvas.picked.connect(lambda job: spawn(self.table.show_job(job)))
        self.failures.show_group.connect(self._show_failures)
        self.events.picked.connect(
            lambda at: self.plots.times.choose(at - _AROUND_AN_EVENT, at + _AROUND_AN_EVENT)
        )
        self.limits.chose.connect(lambda lane: self.filters.ask(lane=lane))
        self.limits.asked.connect(self.asked)
        self.diagnosis.asked.connect(self.asked)
        self.banner.asked.connect(self._take_offer)
        self.filters.changed.connect(self._filters_changed)
        self.plots.times.changed.connect(self._range_changed)

    def _make_room_for_data(self) -> None:
        """Rows with answers deserve more of the window. The two shares are saved apart."""
        main = self.splitters[1]
        if self.table.columns.data and main.objectName() != _WITH_DATA:
            main.setObjectName(_WITH_DATA)
            main.setSizes([280, 333])
            if saved := self._preferences.layout.get(_WITH_DATA):
                main.restoreState(QByteArray.fromBase64(saved.encode()))

    def _edits_changed(self) -> None:
        self.filters.show_unsent(len(self.table.edits.unsent))
        self._show_what_belongs_to_the_tab()

    def _take_offer(self, command: str) -> None:
        self.asked.emit(command, self.notice and self.notice.lane)

    def _show_what_belongs_to_the_tab(self) -> None:
        is_table, is_timeline = self.tabs.current is self.table, self.tabs.current is self.timeline
        has_details = self.detail.job is not None and not self._details_wait.isActive()
        self.detail.setVisible((is_table or is_timeline) and has_details)
        self.filters.main_row.setVisible(is_table)
        self.filters.active_row.setVisible(is_table and self.filters.has_active)

    def _filters_changed(self) -> None:
        query = self.filters.query
        self.limits.choose(query.lane)
        self.diagnosis.lane = query.lane
        self.refresh_plots()
        if query.during is not None or self.in_range.isChecked():
            self.timeline.canvas.look_at(query.during)
        self.in_range.setChecked(query.during is not None)
        self._show_what_belongs_to_the_tab()

    def _range_changed(self) -> None:
        chosen = self.plots.times.chosen
        self.in_range.setVisible(chosen is not None)
        if self.filters.query.during is not None:
            self.filters.ask(during=chosen)

    def _toggle_range_filter(self) -> None:
        is_on = self.filters.query.during is not None
        self.in_range.setChecked(is_on)
        self.filters.ask(during=None if is_on else self.plots.times.chosen)
        if self.tabs.current is not self.timeline:
            self.tabs.show_page(self.table)

    async def _fetch_trial(self) -> None:
        trial = await self.run.query(TrialSummary())
        is_news, self._trial_summary = not self._trial_summary, trial.text
        self.refresh_banner()
        if is_news:
            self.table.refresh(now=True)
            await self.table.show_job(trial.first_job)

    def _selection_changed(self) -> None:
        chosen = self.table.selected()
        job = int(chosen[0]) if len(chosen) else None
        if job != self.detail.job:
            if self.detail.isHidden() and self.table.view.selects_cells:
                self._details_wait.start()
            self.detail.show_job(job)
            self.timeline.canvas.select(job)
            self._show_what_belongs_to_the_tab()

    def _open_details(self) -> None:
        cells = self.table.view
        if not QApplication.mouseButtons() and not self.table.edits.is_open:
            self._details_wait.stop()
            self._show_what_belongs_to_the_tab()
            if self.detail.isVisible():
                self.detail.refresh()
                QTimer.singleShot(0, cells, lambda: cells.scrollTo(cells.currentIndex()))

    def _show_failures(self, group: int, words: str) -> None:
        self.filters.show_failure(group, words)
        self.tabs.show_page(self.table)
