"""The main window: its pages, its frame, and the commands that reach them."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from PySide6.QtCore import QEvent, QMimeData, Qt
from PySide6.QtGui import QCloseEvent, QDragEnterEvent, QDropEvent, QIcon
from PySide6.QtWidgets import QApplication, QDialog, QMainWindow, QStackedWidget

from gui.app.batch_slot import BatchSlot
from gui.app.consoles import Consoles, keep_layout, restore_layout
from gui.app.desktop import DesktopIntegration
from gui.app.load_slot import LoadSlot
from gui.app.loop import PreciseLoop
from gui.app.menus import applies, build_menus, table_menu
from gui.app.message_bar import MessageBar
from gui.app.redrawing import Redrawing
from gui.app.run_commands import RunCommands
from gui.app.toolbar import Toolbar
from gui.app.welcome import Welcome
from gui.app.window_commands import WindowCommands
from gui.app.workspace import Workspace
from gui.common.async_dialogs import spawn
from gui.common.fitting import fit_to_screen
from gui.common.open_run import OpenRun, Role
from gui.common.preferences import Preferences
from gui.common.theme import app_picture
from gui.common.widgets import label
from scheduler.model.inputs import Input
from scheduler.model.wording import ending

if TYPE_CHECKING:  # They bring in pyqtgraph, which the empty window need not wait for.
    from gui.console.view import RunView
    from gui.load.view import LoadView

_WORTH_NOTIFYING = {"Finished": "The run has finished", "Needs you": "The run needs you"}
_OF_THE_TABLE = ("select_all", "find", "undo", "redo")
_CASCADE = 28  # pixels from one window to the next
_ATTACHED = "Attached to a run in another process. Closing this window leaves it going."


class MainWindow(QMainWindow):
    """Shows the welcome page, the console of the open run, a batch, or the load test."""

    def __init__(self, preferences: Preferences, windows: list[MainWindow] | None = None) -> None:
        """`windows` are those of the program that are open, to which this one adds itself."""
        super().__init__()
        self.preferences, self.windows = preferences, windows or []
        self.windows.append(self)
        self.closed = asyncio.Event()
        self.view: RunView | None = None
        self.pages, self.messages = QStackedWidget(), MessageBar()
        self._consoles = Consoles(self.pages, preferences)
        self.batch = BatchSlot(
            self.pages, self.messages, lambda: self.view or self.welcome, self._consoles.get_ready
        )
        self.workspace = Workspace(
            self, preferences, self.show_run, self._another_workspace, self.batch
        )
        self.load = LoadSlot(self.pages, self.messages, self.workspace, preferences)
        self.commands = build_menus(self, self.do)
        self.welcome = Welcome(preferences, self.do)
        in_the_tray = [self.commands[command] for command in ("pause", "pause_10", "quit")]
        self.desktop = DesktopIntegration(self, self.bring_forward, in_the_tray)
        self.toolbar = Toolbar(self.commands)
        self.attached = label(_ATTACHED, "faint")
        self._window_commands = WindowCommands(
            self, preferences, self.workspace, self.commands.values(), lambda: self.view
        )
        self._closing = asyncio.Lock()
        self._events_seen = 0
        self._announced: object = None
        self._redrawing = Redrawing(self, lambda: self.workspace.run, self._draw, self._pass_time)
        self.addToolBar(self.toolbar)
        self.pages.addWidget(self.welcome)
        self.setCentralWidget(self.pages)
        self.setWindowIcon(QIcon(app_picture(256)))
        self.setAcceptDrops(True)
        self.setStatusBar(self.messages)
        self.messages.addPermanentWidget(self.attached)
        self.resize(1280, 720)
        fit_to_screen(self)
        restore_layout(preferences, "window", self.restoreGeometry)
        self.welcome.recent.chosen.connect(lambda path: spawn(self.workspace.open(path)))
        self.load.asked.connect(self.do)
        self.load.changed.connect(self._refresh_frame)
        self.load.ended.connect(lambda verdict: self._notify("The load test has ended", verdict))
        self.show_run(None)
        self.pages.currentChanged.connect(self.refresh)

    @property
    def load_view(self) -> LoadView | None:
        return self.load.view

    def do(self, command: str, lane: str | None = None) -> None:
        result: Any = None
        if self.load.takes(command):
            result = self.load.do(command)
        elif command == "paste":
            self.offer(QApplication.clipboard().mimeData())
        elif command == "load":
            self._toggle_load_view()
        elif command == "new":
            self.open_another()
        elif command == "close_run":
            result = self._close_run("close")
        elif command == "quit":
            result = self._quit()
        elif hasattr(self._window_commands, command):
            result = getattr(self._window_commands, command)()
        elif self.view is not None and command.startswith("tab_"):
            self.pages.setCurrentWidget(self.view)
            self.view.tabs.bar.setCurrentIndex(int(command[-1]))
        elif self.view is not None:
            of_the_run = RunCommands(self.messages, self.preferences, self.view, lane)
            result = getattr(of_the_run, command)()
        if inspect.iscoroutine(result):
            # Only a pause: a start must not overtake a limit that was typed just before it.
            is_going = self.view and not self.view.run.snapshot.is_paused
            is_urgent = is_going and command.startswith("pause")
            loop = asyncio.get_running_loop()  # A script's window is on the script's own.
            with ExitStack() as stack:
                if is_urgent and isinstance(loop, PreciseLoop):
                    stack.enter_context(loop.jumping_the_queue())
                spawn(result).add_done_callback(lambda _: self.refresh())
        self.refresh()

    def open_another(self) -> MainWindow:
        window = MainWindow(self.preferences, self.windows)
        window.setGeometry(self.normalGeometry().translated(_CASCADE, _CASCADE))
        fit_to_screen(window)
        window.show()
        return window

    def show_run(self, run: OpenRun | None) -> None:
        old = self.view
        if old is not None and old.run is not run:
            self.view = None
            self._consoles.put_away(old)
        if run is not None and self.view is None:
            self.view = self._make_view(run)
        elif self.view is not None:  # Jobs were added, and show even under the pointer.
            self.view.table.refresh(now=True)
        if old is None or old.run is not run:
            is_attached = run is not None and run.role is Role.ATTACHED
            self.attached.setVisible(is_attached)
            self.desktop.stand_for(run.snapshot.path if run and not is_attached else None)
            self._events_seen, self._announced = run.event_count if run else 0, None
            if self.load_view is not None:
                self.load_view.show_run(run)
        if run is None:
            spawn(self.welcome.reload())
        now = run.snapshot if run else None
        has_no_jobs = now is not None and not now.counts.total
        if now and has_no_jobs and (now.load_results or now.load_test):
            self.load.show()
        elif not (self.load.is_shown and has_no_jobs) and not self.batch.is_shown:
            self.pages.setCurrentWidget(self.view or self.welcome)
        self.refresh()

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
        async def offer() -> None:
            inputs = [Input(path.name, path) for path in paths]
            if not await self.load.takes_files(inputs):
                await self.workspace.offer(inputs)

        spawn(offer())

    def bring_forward(self) -> None:
        self.setWindowState(self.windowState() & ~Qt.WindowState.WindowMinimized)
        self.raise_()
        self.activateWindow()

    def refresh(self) -> None:
        """Redraw at once, after the operator has acted."""
        if not self.closed.is_set():
            self._refresh_frame()
            if self.view is not None:
                self.view.table.refresh(now=True)
            self._redrawing.restart()

    def finish(self) -> None:
        """Call it once the run has been closed."""
        keep_layout(self.preferences, "window", self.saveGeometry())
        self.preferences.save()
        self._redrawing.stop()
        self.closed.set()
        self.workspace.has_window = False
        for dialog in self.findChildren(QDialog):
            dialog.reject()
        self.hide()
        self.load.close()
        if self in self.windows:
            self.windows.remove(self)

    def closeEvent(self, event: QCloseEvent) -> None:
        event.ignore()
        spawn(self._close("quit" if self.windows == [self] else "close"))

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
        if self.load.is_shown:
            self.pages.setCurrentWidget(self.batch.page or self.view or self.welcome)
        else:
            self.load.show()

    async def _quit(self) -> None:
        for window in self.windows[::-1]:
            if not await window._close("quit"):
                return

    async def _close(self, verb: str) -> bool:
        if not self._closing.locked():
            async with self._closing:
                if await self._close_run(verb):
                    self.finish()
        return self.closed.is_set()

    async def _close_run(self, verb: str) -> bool:
        if self.view is not None and self.view.run.role is Role.OWNER:
            await self.view.limits.apply_what_is_typed()
        return await self.workspace.close(verb=verb)

    @contextmanager
    def _another_workspace(self) -> Iterator[Workspace]:
        window = self.open_another()
        try:
            yield window.workspace
        finally:
            if window.workspace.run is None:
                window.finish()

    def _draw(self, turn: int) -> None:
        view, load = self.view, self.load_view
        if turn == 0:
            self._refresh_frame()
        elif self.isMinimized() or self.batch.is_shown:
            pass
        elif load is not None and self.pages.currentWidget() is load:
            if turn == 2:
                load.refresh()
        elif view is not None:
            (view.refresh_plots, view.limits.refresh, view.refresh_tab)[turn - 1]()

    def _pass_time(self, turn: int) -> None:
        if self.view is not None and self.pages.currentWidget() is self.view:
            self.view.pass_time(turn)

    def _refresh_frame(self) -> None:
        view = self.view
        fraction, text, verb, title = 0.0, "", "Pause", "Sluiceway"
        if view is not None:
            view.refresh_banner()
            self._announce(view)
            now = view.run.snapshot
            fraction, text = now.counts.ended / (now.counts.total or 1), now.progress
            if now.is_paused:
                verb = "Resume" if now.has_started else "Start"
            if now.seconds_left and not view.run.is_gone:
                text += f" · {ending(now.seconds_left, now.seconds_range)}"
            if now.title:
                title = f"{now.title} - {title}"
            self.attached.setText("" if view.run.is_gone else _ATTACHED)
        if test := self.load.in_hand:
            fraction, verb = test.fraction_done, "Resume" if test.paused else "Pause"
            text = f"{fraction:.0%} of test {test.number}"
            if not (test.paused or test.is_stopping):
                text += f" · {ending(test.seconds_left, None)}"
            title = f"{'Paused' if test.paused else 'Testing'} {test.title[:80]} - Sluiceway"
        elif self.load.is_shown and not (view and view.run.snapshot.counts.total):
            text, verb = "", "Pause"
        self.setWindowTitle(title)
        self.commands["load"].setChecked(self.load.is_shown)
        self._enable_commands()
        # Its Start must not be taken for the page's, and the page can use the room.
        self.toolbar.setVisible(not self.batch.is_shown or self.batch.is_beside_work)
        self.toolbar.show_progress(fraction, text)
        is_over = view is not None and view.run.snapshot.state == "finished"
        self.toolbar.show_pause(verb, is_quiet=is_over and verb == "Pause" and not test)
        self.desktop.show_state(view.notice if view else None, text)

    def _enable_commands(self) -> None:
        view, run = self.view, self.workspace.run
        has_selection = view is not None and view.isVisible() and view.detail.job is not None
        for command, action in self.commands.items():
            is_out_of_sight = self.batch.is_shown and command in _OF_THE_TABLE
            is_in_reach = self.load.allows(command) and not is_out_of_sight
            action.setEnabled(applies(command, run, has_selection) and is_in_reach)
        steps = (run.snapshot.next_undo, run.snapshot.next_redo) if run else ("", "")
        for command, step in zip(("undo", "redo"), steps, strict=True):
            text = f"&{command.capitalize()} {step.replace('&', '&&')}".strip()
            self.commands[command].setText(text)

    def _announce(self, view: RunView) -> None:
        run, notice = view.run, view.notice
        if run.event_count != self._events_seen:
            self._events_seen = run.event_count
            if run.snapshot.counts.total or not self.batch.is_shown:
                self.messages.show_event(run.events[-1])
        if notice is not None and (news := (notice.headline, notice.offers)) != self._announced:
            is_news, self._announced = self._announced is not None, news
            if is_news and notice.headline in _WORTH_NOTIFYING:
                self._notify(_WORTH_NOTIFYING[notice.headline], notice.text)

    def _notify(self, title: str, text: str) -> None:
        if self.preferences.notify:
            self.desktop.notify(title, text)

    def _make_view(self, run: OpenRun) -> RunView:
        view = self._consoles.make(run)
        table = view.table.view
        table.customContextMenuRequested.connect(
            lambda at: table_menu(self.commands, view.table).popup(table.viewport().mapToGlobal(at))
        )
        view.table.current_changed.connect(self._enable_commands)
        view.asked.connect(self.do)
        view.said.connect(self.messages.show_answer)
        run.changed.connect(self._redrawing.wake)
        view.table.view.setFocus()
        return view
