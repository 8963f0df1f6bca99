"""Everything that is on screen for one run."""

import asyncio
from collections.abc import Callable
from typing import Any

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QSplitter, QTabWidget, QWidget

from gui.app.menus import TABS
from gui.common.async_dialogs import spawn
from gui.common.banner import Banner, Standing, standing
from gui.common.plots import Plots
from gui.common.widgets import column, holding
from gui.console.detail import Detail
from gui.console.job_table import JobTable
from gui.console.limits_panel import LimitsPanel
from gui.console.tabs import DiagnosisTab, Events, Failures
from gui.console.timeline import Timeline
from scheduler.core.states import FAILED, UNKNOWN
from scheduler.session import forecasts
from scheduler.session.session import Session
from scheduler.system.clock import monotonic

_FORECAST_EVERY = 4.0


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
    def __init__(
        self, run: Session, span: int, open_settings: Callable[[str | None], object]
    ) -> None:
        super().__init__()
        self.run = run
        self.ends_at: float | None = None
        self.standing: Standing | None = None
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
        self._forecasting: asyncio.Task[None] | None = None
        self._forecast_at = 0.0
        self._forecast_for: object = None
        self.tabs.currentChanged.connect(lambda: self.refresh_tab())
        self.table.current_changed.connect(self._selection_changed)
        self.timeline.canvas.picked.connect(lambda job: spawn(self.table.show_job(job)))
        self.failures.show_group.connect(self._show_failures)

    def refresh_standing(self) -> None:
        before, self.standing = self.standing, standing(self.run, self._trial_summary)
        trial = self.run.engine.core.trial
        if trial and self.standing.headline == "TRIAL" and before and before.headline != "TRIAL":
            spawn(self._show_reply(min(trial.jobs, default=0)))
        self.banner.show_standing(self.standing)
        core, now = self.run.engine.core, monotonic()
        # What the forecast assumes has changed, or the forecast has grown old.
        about = (self.run.engine.settings, self.run.total, self.standing.headline)
        due = about != self._forecast_for or (now > self._forecast_at and not core.limiter.paused)
        if due and (self._forecasting is None or self._forecasting.done()):
            self._forecast_for = about
            self._forecast_at = now + (_FORECAST_EVERY if self.ends_at else 1)
            self._forecasting = spawn(self._forecast())

    def refresh_plots(self) -> None:
        self.plots.show_history(self.run.recorder.observed.history, self.run.recorder.events)

    def refresh_tab(self) -> None:
        counts = self.run.engine.core.jobs.counts
        failed = counts[FAILED] + counts[UNKNOWN]
        if (title := f"Failures ({failed:,})" if failed else "Failures") != self.tabs.tabText(2):
            self.tabs.setTabText(2, title)
        page: Any = self.tabs.currentWidget()
        page.refresh()
        self.detail.setVisible(page in (self.table, self.timeline) and self.detail.job is not None)
        if self.detail.isVisible():
            self.detail.refresh()

    def stop(self) -> None:
        parts: list[Any] = [self.table, self.detail, self.diagnosis, *self.limits.cards.values()]
        for part in parts:
            part.stop()
        if self._forecasting is not None:
            self._forecasting.cancel()

    async def _forecast(self) -> None:
        ahead = await forecasts.forecast(self.run)
        self.ends_at = ahead and monotonic() + ahead.seconds
        if self.standing and self.standing.headline == "TRIAL":
            self._trial_summary = await forecasts.trial_summary(self.run)

    async def _show_reply(self, job: int) -> None:
        self.table.refresh(now=True)
        await self.table.show_job(job)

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
