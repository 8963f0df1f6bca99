"""Everything that is on screen for one run."""

from collections.abc import Callable
from typing import Any

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QSplitter, QTabWidget, QWidget

from gui.common.async_dialogs import spawn
from gui.common.banner import Banner, Notice
from gui.common.open_run import Fetcher, OpenRun
from gui.common.plots import Plots
from gui.common.widgets import column, holding
from gui.console import TABS
from gui.console.detail import Detail
from gui.console.job_table import JobTable
from gui.console.limits_panel import LimitsPanel
from gui.console.notices import notice_of
from gui.console.tabs import DiagnosisTab, Events, Failures
from gui.console.timeline import Timeline
from scheduler.api.queries import TrialSummary
from scheduler.api.snapshots import Status

_TRIAL_SUMMARY_EVERY = 4.0


def _splitter(name: str, orientation: Qt.Orientation, *parts: tuple[QWidget, int]) -> QSplitter:
    made = QSplitter(orientation)
    made.setObjectName(name)
    made.setChildrenCollapsible(False)
    made.setHandleWidth(8)
    for index, (part, _) in enumerate(parts):
        made.addWidget(part)
        made.setStretchFactor(index, 0 if name == "sides" and not index else 1)
    made.setSizes([size for _, size in parts])
    return made


class RunView(QWidget):
    """The console: banner, limits, plots and tabs. The window has its parts redraw in turn."""

    def __init__(
        self, run: OpenRun, span: int, open_settings: Callable[[str | None], object]
    ) -> None:
        super().__init__()
        self.run = run
        self.notice: Notice | None = None
        self.banner, self.plots = Banner(), Plots(span)
        self.limits = LimitsPanel(run, open_settings)
        self.table, self.timeline, self.detail = JobTable(run), Timeline(run), Detail(run)
        self.failures, self.diagnosis = Failures(run), DiagnosisTab(run)
        self.tabs = QTabWidget()
        pages = (self.table, self.timeline, self.failures, self.diagnosis, Events(run))
        for page, title in zip(pages, TABS, strict=True):
            self.tabs.addTab(page, title)
            if layout := page.layout():
                layout.setContentsMargins(0, 5, 0, 0)
        across, down = Qt.Orientation.Horizontal, Qt.Orientation.Vertical
        lower = _splitter("jobs", across, (self.tabs, 700), (self.detail, 290))
        main = _splitter("plots", down, (self.plots, 290), (lower, 300))
        right = holding(column(self.banner, (main, 1), spacing=6))
        self.splitters = [
            lower,
            main,
            _splitter("sides", across, (self.limits, 270), (right, 1000)),
        ]
        self.setLayout(column(self.splitters[-1], margin=8))
        self.detail.hide()
        self._trial_summary = ""
        self._trial = Fetcher(self._fetch_trial, _TRIAL_SUMMARY_EVERY)
        self.tabs.currentChanged.connect(lambda: self.refresh_tab())
        self.table.current_changed.connect(self._selection_changed)
        self.timeline.canvas.picked.connect(lambda job: spawn(self.table.show_job(job)))
        self.failures.show_group.connect(self._show_failures)

    def refresh_banner(self) -> None:
        if self.run.snapshot.status is Status.TRIAL_DONE:
            self._trial.start()
        else:
            self._trial.stop()
            self._trial_summary = ""
        self.notice = notice_of(self.run, self._trial_summary)
        self.banner.show_notice(self.notice)
        for part in (self.limits, self.tabs):  # What they show is out of date.
            part.setEnabled(not self.run.is_gone)

    def refresh_plots(self) -> None:
        self.plots.show_run(self.run)

    def refresh_tab(self) -> None:
        counts = self.run.snapshot.counts
        failed = counts.failed + counts.unknown
        if (title := f"Failures ({failed:,})" if failed else "Failures") != self.tabs.tabText(2):
            self.tabs.setTabText(2, title)
        page: Any = self.tabs.currentWidget()
        page.refresh()
        self.detail.setVisible(page in (self.table, self.timeline) and self.detail.job is not None)
        if self.detail.isVisible():
            self.detail.refresh()

    def stop(self) -> None:
        """Call it before the view is deleted, so that no answer reaches a widget that is gone."""
        parts: list[Any] = [self.plots, self.table, self.timeline.canvas, self.detail, self._trial]
        for part in (*parts, self.failures, self.diagnosis, *self.limits.cards.values()):
            part.stop()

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
            self.detail.show_job(job)
            self.timeline.canvas.select(job)
            self.detail.setVisible(job is not None)

    def _show_failures(self, group: int) -> None:
        self.table.reset_query()
        self.table.ask(failure_group=group)
        self.tabs.setCurrentWidget(self.table)
