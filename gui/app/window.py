"""The main window: its toolbar, its pages, and the timer that redraws them."""

from __future__ import annotations

import asyncio
import inspect
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

from PySide6.QtCore import QByteArray, QEvent, QMimeData, Qt, QTimer
from PySide6.QtGui import QCloseEvent, QDragEnterEvent, QDropEvent, QIcon
from PySide6.QtWidgets import (
    QApplication,
    QMainWindow,
    QProgressBar,
    QSizePolicy,
    QStackedWidget,
    QToolBar,
)

from gui.app.desktop import DesktopIntegration
from gui.app.loop import PreciseLoop
from gui.app.menus import CHANGE_THE_RUN, NEED_A_RUN, ON_SELECTION, WITHOUT_A_RUN, build_menus
from gui.app.run_commands import RunCommands
from gui.app.strain import Strain
from gui.app.welcome import Welcome
from gui.app.window_commands import WindowCommands
from gui.app.workspace import Workspace
from gui.common.async_dialogs import spawn
from gui.common.open_run import OpenRun, Role
from gui.common.preferences import Preferences
from gui.common.theme import app_picture, theme
from gui.common.widgets import holding, label, row
from scheduler.model.inputs import Input
from scheduler.model.load_result import LoadProgress
from scheduler.model.wording import clock

if TYPE_CHECKING:  # They bring in pyqtgraph, which the empty window need not wait for.
    from gui.console.view import RunView
    from gui.load.view import LoadView

# The parts redraw in turn, so that no one frame holds up the dispatcher for long.
_TICK_MS = 80
_STRAINED_TICK_MS = 200  # Drawing shares its thread with the dispatcher, which comes first.
_IDLE_TICK_MS = 500
_TOOLS = {"pause": "pause", "add": "add", "load": "gauge", "export": "save"}
_WORTH_NOTIFYING = {
    "Finished": "The run has finished",
    "HELD": "The run is held",
    "DECIDE": "The run needs a decision",
    "TRIAL": "The trial is done",
    "OWNER LOST": "The run's process has died",
}
_ATTACHED = "Attached to a run in another process. Closing this window leaves it going."


class MainWindow(QMainWindow):
    """Shows the welcome page, the console of the open run, or the load test."""

    def __init__(self, preferences: Preferences) -> None:
        super().__init__()
        self.preferences = preferences
        self.closed = asyncio.Event()
        self.view: RunView | None = None
        self.load_view: LoadView | None = None
        self.workspace = Workspace(self, preferences, self.show_run)
        self.commands, self._job_menu = build_menus(self, self.do)
        self.welcome, self.pages = Welcome(preferences, self.do), QStackedWidget()
        self.desktop = DesktopIntegration(self, self.bring_forward)
        self.progress, self.progress_text = QProgressBar(), label()
        self.toolbar = self._make_toolbar()
        self.attached = label(_ATTACHED, "faint")
        self._window_commands = WindowCommands(
            self, preferences, self.workspace, self.commands.values()
        )
        self._quitting = asyncio.Lock()
        self._turn = self._events_seen = 0
        self._drawn: list[object] = [None] * 4
        self._pause_look: object = None
        self._headline: str | None = None
        self._timer, self._strain = QTimer(self), Strain()
        self._timer.timeout.connect(self._tick)
        self.pages.addWidget(self.welcome)
        self.setCentralWidget(self.pages)
        self.setWindowIcon(QIcon(app_picture(256)))
        self.setAcceptDrops(True)
        self.statusBar().addPermanentWidget(self.attached)
        self.resize(1280, 720)
        self._restore("window", self.restoreGeometry)
        self.welcome.recent.chosen.connect(lambda path: spawn(self.workspace.open(path)))
        theme.changed.connect(self._set_icons)
        self._set_icons()
        self.show_run(None)

    def do(self, command: str) -> None:
        result: Any = None
        if command == "pause" and self.load_view is not None and self._shown_load_test():
            self.load_view.toggle_pause()
        elif command == "paste":
            self.offer(QApplication.clipboard().mimeData())
        elif command == "load":
            self._toggle_load_view()
        elif command == "quit":
            result = self._quit()
        elif hasattr(self._window_commands, command):
            result = getattr(self._window_commands, command)()
        elif self.view is not None and command.startswith("tab_"):
            self.pages.setCurrentWidget(self.view)
            self.view.tabs.setCurrentIndex(int(command[-1]))
        elif self.view is not None:
            result = getattr(RunCommands(self, self.preferences, self.view), command)()
        if inspect.iscoroutine(result):
            # Only a pause: a start must not overtake a limit that was typed just before it.
            is_urgent = command == "pause" and self.view and not self.view.run.snapshot.is_paused
            loop = asyncio.get_running_loop()  # A script's window is on the script's own.
            with ExitStack() as stack:
                if is_urgent and isinstance(loop, PreciseLoop):
                    stack.enter_context(loop.jumping_the_queue())
                spawn(result).add_done_callback(lambda _: self.refresh())
        self.refresh()

    def show_run(self, run: OpenRun | None) -> None:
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
            is_attached = run is not None and run.role is Role.ATTACHED
            self.attached.setVisible(is_attached)
            self.desktop.stand_for(run.snapshot.path if run and not is_attached else None)
            self._events_seen, self._headline = run.event_count if run else 0, None
            if self.load_view is not None:
                self.load_view.show_run(run)
        if run is None:
            spawn(self.welcome.reload())
        now = run and run.snapshot
        if now and (now.load_results or now.load_test) and not now.counts.total:
            self.show_load_view()
        elif not (self.load_view and self.load_view.testing):
            self.pages.setCurrentWidget(self.view or self.welcome)
        self.refresh()

    def show_load_view(self) -> LoadView:
        if self.load_view is None:
            from gui.load.view import LoadView

            self.load_view = LoadView(self.workspace.need_run)
            self.load_view.show_run(self.workspace.run)
            self.load_view.asked.connect(self.do)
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

    def changeEvent(self, event: QEvent) -> None:
        super().changeEvent(event)
        came_forward = event.type() is QEvent.Type.ActivationChange and self.isActiveWindow()
        if came_forward and self.pages.currentWidget() is self.welcome:
            spawn(self.welcome.reload())  # A run may have been started in a terminal meanwhile.

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        event.setAccepted(event.mimeData().hasUrls() or event.mimeData().hasText())

    def dropEvent(self, event: QDropEvent) -> None:
        self.offer(event.mimeData())

    def _toggle_load_view(self) -> None:
        if self.pages.currentWidget() is self.load_view:
            self.pages.setCurrentWidget(self.view or self.welcome)
        else:
            self.show_load_view().refresh()

    async def _quit(self) -> None:
        if not self._quitting.locked():
            async with self._quitting:
                if await self.workspace.close():
                    self.finish()

    def _shown_load_test(self) -> LoadProgress | None:
        run = self.workspace.run
        return (
            run.snapshot.load_test if run and self.pages.currentWidget() is self.load_view else None
        )

    def _state(self) -> object:
        """It changes when there is something new to draw."""
        if (run := self.workspace.run) is None:
            return None
        now = run.snapshot
        return now.jobs_version, now.series_version, run.event_count, run.is_gone, run.is_silent

    def _wake(self) -> None:
        is_idle = self._timer.isActive() and self._timer.interval() == _IDLE_TICK_MS
        if is_idle and self._state() != self._drawn[0]:
            self._timer.start(_TICK_MS)

    def _tick(self) -> None:
        view, page, load = self.view, self.pages.currentWidget(), self.load_view
        now = view.run.snapshot if view and not view.run.is_gone else None
        busy = bool(now and (now.load_test or (now.counts.unfinished and not now.is_paused)))
        state = self._state()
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
        interval = _STRAINED_TICK_MS if self._strain.is_high() else _TICK_MS
        if self._timer.interval() != (interval := _IDLE_TICK_MS if settled else interval):
            self._timer.start(interval)

    def _refresh_frame(self) -> None:
        view, on_load = self.view, self.pages.currentWidget() is self.load_view
        fraction, text, paused, verb, title = 0.0, "", False, "Resume", "Sluiceway"
        if view is not None:
            view.refresh_banner()
            self._announce(view)
            now = view.run.snapshot
            fraction, text, paused = (
                now.counts.ended / (now.counts.total or 1),
                now.progress,
                now.is_paused,
            )
            verb = "Resume" if now.has_started else "Start"
            if now.seconds_left and not view.run.is_gone:
                text += f" · ends {clock(now.seconds_left)}"
            if now.title:
                title = f"{now.title} - {title}"
            self.attached.setText("" if view.run.is_gone else _ATTACHED)
        if test := self._shown_load_test():
            fraction, paused, verb = test.fraction_done, test.paused, "Resume"
            text = f"{fraction:.0%} of the test"
        self.setWindowTitle(title)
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
        view, run = self.view, self.workspace.run
        is_open = run is not None and not run.is_gone
        has_selection = view is not None and view.isVisible() and view.detail.job is not None
        for command, action in self.commands.items():
            if run is not None and run.role is Role.SCRIPT and command in CHANGE_THE_RUN:
                enabled = False
            elif command in ON_SELECTION:
                enabled = is_open and has_selection
            elif command == "go_ahead":
                enabled = is_open and run is not None and run.snapshot.is_on_trial
            elif command == "take_over":
                enabled = run is not None and run.is_gone
            elif run is not None and run.is_gone:
                enabled = command in (*CHANGE_THE_RUN, *WITHOUT_A_RUN) and command not in NEED_A_RUN
            else:
                enabled = is_open or command in WITHOUT_A_RUN
            action.setEnabled(enabled)

    def _announce(self, view: RunView) -> None:
        run, notice = view.run, view.notice
        if run.event_count != self._events_seen:
            self._events_seen = run.event_count
            self.statusBar().showMessage(run.events[-1].text[:200], 8000)
        if notice is not None and notice.headline != self._headline:
            was, self._headline = self._headline, notice.headline
            if was is not None and notice.headline in _WORTH_NOTIFYING and self.preferences.notify:
                self.desktop.notify(_WORTH_NOTIFYING[notice.headline], notice.text)

    def _make_view(self, run: OpenRun) -> RunView:
        from gui.console.view import RunView

        view: RunView = RunView(
            run,
            self.preferences.span,
            lambda lane: spawn(RunCommands(self, self.preferences, view).run_settings(lane)),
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
        run.changed.connect(self._wake)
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
