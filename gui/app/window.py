"""The main window: its toolbar, its pages, and the timer that redraws them."""

from __future__ import annotations

import asyncio
import inspect
from pathlib import Path
from typing import TYPE_CHECKING, Any

from PySide6.QtCore import QByteArray, QMimeData, Qt, QTimer
from PySide6.QtGui import QCloseEvent, QDragEnterEvent, QDropEvent, QIcon
from PySide6.QtWidgets import (
    QMainWindow,
    QProgressBar,
    QSizePolicy,
    QStackedWidget,
    QToolBar,
)

from gui.app.desktop import DesktopIntegration
from gui.app.menus import ON_SELECTION, WITHOUT_A_RUN, build_menus
from gui.app.preferences import Preferences
from gui.app.run_commands import RunCommands
from gui.app.welcome import Welcome
from gui.app.window_commands import WindowCommands
from gui.app.workspace import Workspace
from gui.common.async_dialogs import spawn
from gui.common.theme import app_picture, theme
from gui.common.widgets import holding, label, row
from scheduler.model.inputs import Input
from scheduler.model.wording import clock
from scheduler.session import forecasts
from scheduler.session.session import Session
from scheduler.system.clock import monotonic

if TYPE_CHECKING:  # They bring in pyqtgraph, which the empty window need not wait for.
    from gui.console.view import RunView
    from gui.load.view import LoadView

# The parts redraw in turn, so that no one frame holds up the dispatcher for long.
_TICK_MS = 80
_IDLE_TICK_MS = 500
_TOOLS = {"pause": "pause", "add": "add", "load": "gauge", "export": "save"}
_WORTH_NOTIFYING = {
    "Finished": "The run has finished",
    "HELD": "The run is held",
    "DECIDE": "The run needs a decision",
    "TRIAL": "The trial is done",
}


class MainWindow(QMainWindow):
    def __init__(self, preferences: Preferences) -> None:
        super().__init__()
        self.preferences = preferences
        self.closed = asyncio.Event()
        self.view: RunView | None = None
        self.load_view: LoadView | None = None
        self.workspace = Workspace(self)
        self.commands, self._job_menu = build_menus(self, self.do)
        self.welcome, self.pages = Welcome(preferences, self.do), QStackedWidget()
        self.desktop = DesktopIntegration(self, self.bring_forward)
        self.progress, self.progress_text = QProgressBar(), label()
        self.toolbar = self._make_toolbar()
        self._window_commands = WindowCommands(self)
        self._turn = self._events_seen = 0
        self._drawn: list[object] = [None] * 4
        self._pause_look: object = None
        self._headline: str | None = None
        self._timer = QTimer(self)
        self._timer.timeout.connect(self._tick)
        self.pages.addWidget(self.welcome)
        self.setCentralWidget(self.pages)
        self.setWindowIcon(QIcon(app_picture(256)))
        self.setAcceptDrops(True)
        self.statusBar()
        self.resize(1280, 720)
        self._restore("window", self.restoreGeometry)
        self.welcome.recent.chosen.connect(lambda path: spawn(self.workspace.open(path)))
        theme.changed.connect(self._set_icons)
        self._set_icons()
        self.show_run(None)

    def do(self, command: str) -> None:
        test = self.load_view.experiment if self.load_view else None
        result: Any = None
        if command == "pause" and test is not None and self.pages.currentWidget() is self.load_view:
            test.set_paused(not test.paused)
        elif hasattr(self._window_commands, command):
            result = getattr(self._window_commands, command)()
        elif self.view is not None and command.startswith("tab_"):
            self.pages.setCurrentWidget(self.view)
            self.view.tabs.setCurrentIndex(int(command[-1]))
        elif self.view is not None:
            result = getattr(RunCommands(self, self.view), command)()
        if inspect.iscoroutine(result):
            spawn(result).add_done_callback(lambda _: self.refresh())
        self.refresh()

    def show_run(self, run: Session | None) -> None:
        old = self.view
        if old is not None and old.run is not run:
            self._remember_layout(old)
            old.stop()
            self.view = None
            self.pages.removeWidget(old)
            old.deleteLater()
        if run is not None and self.view is None:
            self.view = self._make_view(run)
        if old is None or old.run is not run:
            self.desktop.stand_for(run.file.path if run else None)
            self._events_seen, self._headline = run.recorder.event_count if run else 0, None
            if self.load_view is not None:
                self.load_view.show_run(run)
        self.setWindowTitle(f"{run.title} - Sluiceway" if run and run.title else "Sluiceway")
        if run is None:
            spawn(self.welcome.reload())
        if run and run.experiments and not run.total:
            self.show_load_view()
        elif not (self.load_view and self.load_view.testing):
            self.pages.setCurrentWidget(self.view or self.welcome)
        self.refresh()

    def show_load_view(self) -> LoadView:
        if self.load_view is None:
            from gui.load.view import LoadView

            self.load_view = LoadView(self.workspace.need_run)
            self.load_view.show_run(self.workspace.run)
            self.pages.addWidget(self.load_view)
        self.pages.setCurrentWidget(self.load_view)
        self.load_view.form.target.setFocus()
        return self.load_view

    def offer(self, data: QMimeData) -> None:
        paths = [Path(url.toLocalFile()) for url in data.urls() if url.isLocalFile()]
        if paths:
            self.offer_files(paths)
        else:
            spawn(
                self.workspace.offer(
                    [Input("pasted text", data=data.text().encode(errors="replace"))]
                )
            )

    def offer_files(self, paths: list[Path]) -> None:
        spawn(self.workspace.offer([Input(path.name, path) for path in paths]))

    def bring_forward(self) -> None:
        self.setWindowState(self.windowState() & ~Qt.WindowState.WindowMinimized)
        self.raise_()
        self.activateWindow()

    def refresh(self) -> None:
        """Redraw at once, after the operator has acted."""
        if not self.closed.is_set():
            self._drawn = [None] * 4
            self._refresh_frame()
            if self.view is not None:
                self.view.table.refresh(now=True)
            self._timer.start(_TICK_MS)

    def finish(self) -> None:
        """Call it once the run has been closed."""
        self.preferences.layout["window"] = bytes(self.saveGeometry().toBase64().data()).decode()
        self.preferences.save()
        self._timer.stop()
        self.closed.set()
        self.hide()

    def closeEvent(self, event: QCloseEvent) -> None:
        event.ignore()
        self.do("quit")

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        event.setAccepted(event.mimeData().hasUrls() or event.mimeData().hasText())

    def dropEvent(self, event: QDropEvent) -> None:
        self.offer(event.mimeData())

    def _tick(self) -> None:
        view, page, load = self.view, self.pages.currentWidget(), self.load_view
        busy = bool(load and load.testing) or bool(
            view and view.run.engine.core.unfinished and not view.run.engine.core.limiter.paused
        )
        recorder = view.run.recorder if view else None
        state = recorder and (
            recorder.version,
            recorder.observed.history.version,
            recorder.event_count,
        )
        self._turn = turn = (self._turn + 1) % 4
        if busy or state != self._drawn[turn]:
            self._drawn[turn] = state
            if turn == 0:
                self._refresh_frame()
            elif self.isMinimized():
                pass
            elif load is not None and page is load:
                if turn == 2:
                    load.refresh()
            elif view is not None:
                (view.refresh_plots, view.limits.refresh, view.refresh_tab)[turn - 1]()
        elif view is not None and page is view and turn == 2:
            view.limits.refresh()  # Windows empty as time passes, even when nothing runs.
        elif view is not None and page is view and turn == 3:
            view.table.catch_up()
        settled = not busy and self._drawn.count(state) == 4
        if self._timer.interval() != (interval := _IDLE_TICK_MS if settled else _TICK_MS):
            self._timer.start(interval)

    def _refresh_frame(self) -> None:
        view, on_load = self.view, self.pages.currentWidget() is self.load_view
        test = self.load_view.experiment if self.load_view and on_load else None
        fraction, text, paused, verb = 0.0, "", False, "Resume"
        if view is not None:
            view.refresh_standing()
            self._announce(view)
            core = view.run.engine.core
            ended, text = forecasts.progress(view.run) if view.run.total else (0, "")
            fraction, paused = ended / (view.run.total or 1), core.limiter.paused
            verb = "Resume" if core.next_serial else "Start"
            if (
                view.ends_at
                and core.unfinished
                and view.standing
                and view.standing.headline in ("", "THROTTLED")
            ):
                text += f" · ends {clock(max(view.ends_at - monotonic(), 0))}"
        if test is not None:
            fraction, paused, verb = test.progress().fraction_done, test.paused, "Resume"
            text = f"{fraction:.0%} of the test"
        self.progress.setValue(int(fraction * 1000))
        self.progress.setVisible(bool(text))
        self.progress_text.setText(text)
        self.commands["load"].setChecked(on_load)
        if (look := (paused, verb, theme.dark)) != self._pause_look:
            self._pause_look = look
            self.commands["pause"].setText(f"&{verb}" if paused else "&Pause")
            self.commands["pause"].setIcon(theme.icon("play" if paused else "pause"))
        self._enable_commands()

    def _enable_commands(self) -> None:
        view = self.view
        has_selection = view is not None and view.isVisible() and view.detail.job is not None
        for command, action in self.commands.items():
            enabled = view is not None or command in WITHOUT_A_RUN
            if command in ON_SELECTION:
                enabled = has_selection
            elif command == "go_ahead":
                enabled = view is not None and view.run.engine.core.trial is not None
            elif command in ("new", "open_run", "recent", "demo") and self.workspace.is_borrowed:
                enabled = False
            action.setEnabled(enabled)

    def _announce(self, view: RunView) -> None:
        recorder, standing = view.run.recorder, view.standing
        if recorder.event_count != self._events_seen:
            self._events_seen = recorder.event_count
            self.statusBar().showMessage(recorder.events[-1].text[:200], 8000)
        if standing is not None and standing.headline != self._headline:
            was, self._headline = self._headline, standing.headline
            if (
                was is not None
                and standing.headline in _WORTH_NOTIFYING
                and self.preferences.notify
            ):
                self.desktop.notify(_WORTH_NOTIFYING[standing.headline], standing.text)

    def _make_view(self, run: Session) -> RunView:
        from gui.console.view import RunView

        view: RunView = RunView(
            run,
            self.preferences.span,
            lambda lane: spawn(RunCommands(self, view).run_settings(lane)),
        )
        self.pages.addWidget(view)
        for splitter in view.splitters:
            self._restore(splitter.objectName(), splitter.restoreState)
        self._restore("columns", view.table.restore_columns)
        table = view.table.view
        table.customContextMenuRequested.connect(
            lambda at: self._job_menu.popup(table.viewport().mapToGlobal(at))
        )
        view.table.current_changed.connect(self._enable_commands)
        view.banner.asked.connect(self.do)
        view.limits.refresh()
        view.table.view.setFocus()
        return view

    def _remember_layout(self, view: RunView) -> None:
        states = {splitter.objectName(): splitter.saveState() for splitter in view.splitters}
        states["columns"] = view.table.view.horizontalHeader().saveState()
        self.preferences.layout |= {
            k: bytes(v.toBase64().data()).decode() for k, v in states.items()
        }
        self.preferences.span = view.plots.span.currentData()

    def _restore(self, name: str, restore: Any) -> None:
        if saved := self.preferences.layout.get(name):
            restore(QByteArray.fromBase64(saved.encode()))

    def _make_toolbar(self) -> QToolBar:
        toolbar = self.addToolBar("Main")
        toolbar.setMovable(False)
        toolbar.toggleViewAction().setVisible(False)
        toolbar.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
        side = self.fontMetrics().height()
        toolbar.setIconSize(
            toolbar.iconSize().scaled(side, side, Qt.AspectRatioMode.KeepAspectRatio)
        )
        self.commands["load"].setCheckable(True)
        toolbar.addActions([self.commands[command] for command in _TOOLS])
        toolbar.widgetForAction(self.commands["pause"]).setMinimumWidth(6 * side)
        self.progress.setRange(0, 1000)
        self.progress.setTextVisible(False)
        self.progress.setFixedWidth(220)
        self.progress.setAccessibleName("Progress")
        standing = holding(row(None, self.progress_text, self.progress, spacing=12))
        standing.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Preferred)
        toolbar.addWidget(standing)
        return toolbar

    def _set_icons(self) -> None:
        for command, glyph in _TOOLS.items():
            self.commands[command].setIcon(theme.icon(glyph))
            self.commands[command].setIconVisibleInMenu(False)
        self._pause_look = None
