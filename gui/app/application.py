"""Starting Qt and its event loop, and carrying out a command line in the window."""

import asyncio
import contextlib
import ctypes
import gc
import importlib
import platform
import signal
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from PySide6.QtWidgets import QApplication

from gui.app.display_loss import run_past_display_loss
from gui.app.loop import PreciseLoop
from gui.app.open_events import Application
from gui.app.window import MainWindow
from gui.common.async_dialogs import report_unexpected, show_error, spawn
from gui.common.open_run import OpenRun, Role
from gui.common.preferences import Preferences
from gui.common.theme import theme
from scheduler.api.commands import StopLoadTest, WindDown
from scheduler.api.control import RunGone
from scheduler.api.plan import INTERRUPTED, LoadTest, Plan
from scheduler.api.queries import Drained, FinishedLoadTest, Stopped
from scheduler.model.errors import InputError
from scheduler.model.load_record import LoadRecord
from scheduler.model.masking import printable
from scheduler.session.offline import batch_of

APP_ID = "app.sluiceway.Sluiceway"
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_FIRST_PAINT = 0.05  # seconds
OnLoadResult = Callable[[LoadRecord], None]


def qt_application(preferences: Preferences) -> QApplication:
    app = QApplication.instance()
    if not isinstance(app, QApplication):
        app = Application()
        app.setApplicationName("Sluiceway")
        app.setDesktopFileName(APP_ID)
        app.setQuitOnLastWindowClosed(False)
        app.setStyle("Fusion")
        app.styleHints().colorSchemeChanged.connect(lambda: theme.apply(preferences.theme))
    theme.apply(preferences.theme)
    return app


def _return_large_blocks_to_the_system() -> None:
    """Left alone, glibc keeps the arrays of each sort for the thread that made them."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_MMAP_THRESHOLD, 2**20)
        ctypes.CDLL(None).mallopt(_M_TRIM_THRESHOLD, 2**23)  # or it trims after each request


def run_application(plan: Plan, on_load_result: OnLoadResult | None = None) -> int:
    """Gives back the exit status."""
    _return_large_blocks_to_the_system()
    gc.disable()  # The loop collects instead, on the thread that owns the widgets.
    preferences = Preferences.load()
    loop: Any = PreciseLoop(qt_application(preferences))
    asyncio.set_event_loop(loop)
    sys.excepthook = lambda _, error, __: report_unexpected(error)
    loop.set_exception_handler(_on_loop_error)
    with loop:
        launch = Launch(plan, preferences, on_load_result)
        return run_past_display_loss(loop, launch.see_through(), launch.runs, launch.stop_gently)


async def _load_the_console() -> None:
    """Once the window is up. Its plots take long to import, and later that would hold up a run."""
    await asyncio.sleep(_FIRST_PAINT)
    importlib.import_module("gui.console.view")


def _on_loop_error(_: object, details: dict[str, Any]) -> None:
    if isinstance(error := details.get("exception"), Exception):
        report_unexpected(error)


class Launch:
    """The life of the windows, from the command line that opened the first to its exit status."""

    def __init__(
        self, plan: Plan, preferences: Preferences, on_load_result: OnLoadResult | None
    ) -> None:
        self._plan, self._preferences, self._on_load_result = plan, preferences, on_load_result
        self._status = 0
        self._run: OpenRun | None = None  # the one that the command line asked for

    async def see_through(self) -> int:
        window = self.window = MainWindow(self._preferences)
        self._listen_for_interrupts()
        try:
            if self._plan.reopen and not await window.workspace.open_plan(self._plan):
                return 0
            window.show()
            if isinstance(app := QApplication.instance(), Application):
                app.open_files_with(lambda paths: window.windows[-1].offer_files(paths))
            await _load_the_console()
            gc.freeze()
            work = asyncio.ensure_future(self._carry_out())
            closed = asyncio.ensure_future(window.closed.wait())
            await asyncio.wait([work, closed], return_when=asyncio.FIRST_COMPLETED)
            if work.done():
                work.result()
            if not self._plan.quit_when_done:
                await closed
            work.cancel()
            closed.cancel()
        except InputError as error:
            if self._plan.start or sys.stderr.isatty():
                raise
            window.show()  # Started from an icon, there is no terminal to tell.
            await show_error(window, error)
            raise
        finally:
            await window.workspace.close(asking=False)
            window.finish()
            while window.windows:  # Those that the operator has opened since.
                await window.windows[0].closed.wait()
        if self._run is None:
            return self._status
        for note in self._run.ending.notes:
            print(printable(note), file=sys.stderr)
        is_scripted = self._plan.start and not self._plan.demo and not self._plan.load_test
        return self._status or (self._run.ending.exit_status if is_scripted else 0)

    def runs(self) -> list[OpenRun]:
        return [run for window in self.window.windows if (run := window.workspace.any_run)]

    async def stop_gently(self) -> None:
        """Let the jobs and requests in flight finish, and close every window."""
        owned = [run for run in self.runs() if run.role is Role.OWNER]
        for run in owned:
            with contextlib.suppress(InputError):  # It has gone, or its test has just ended.
                await run.apply(WindDown())
                if run.snapshot.load_test:
                    await run.apply(StopLoadTest())
        for run in owned:
            with contextlib.suppress(InputError):
                await run.query(Drained())
                if run.snapshot.load_test:
                    await run.query(FinishedLoadTest())
        await self._close_every_window()

    async def _close_every_window(self) -> None:
        for window in self.window.windows[::-1]:
            await window.workspace.close(asking=False)
            window.finish()

    async def _carry_out(self) -> None:
        plan, workspace = self._plan, self.window.workspace
        try:
            earlier = await self._run_to_carry_on()
        except InputError:
            if plan.start:
                raise
            return
        if earlier is not None:
            plan.reopen_instead(earlier)
        asks_for_a_run = (
            plan.inputs or plan.load_test or plan.settings or plan.run_file or plan.demo
        )
        if asks_for_a_run and workspace.run is None:
            await workspace.open_plan(plan)
        run = self._run = workspace.run
        if run is None or run.role is Role.ATTACHED:
            return
        if plan.load_test is not None:
            await self._load_test(plan.load_test)
            return
        with contextlib.suppress(RunGone):  # The operator has closed it.
            await workspace.carry_out(plan)
            if plan.quit_when_done:
                await run.query(Stopped())

    async def _run_to_carry_on(self) -> Path | None:
        plan = self._plan
        if not plan.inputs or plan.quit_when_done or (plan.run_file and plan.run_file.exists()):
            return None
        return await self.window.workspace.run_to_carry_on(batch_of(plan), self.window)

    async def _load_test(self, test: LoadTest) -> None:
        view = self.window.load.show()
        if record := await view.begin(test, asks=not self._plan.quit_when_done):
            self._status = self._status or record.result.exit_status()
            if self._on_load_result is not None:
                self._on_load_result(record)

    def _listen_for_interrupts(self) -> None:
        async def stop() -> None:
            is_first, self._status = self._status != INTERRUPTED, INTERRUPTED
            await (self.stop_gently() if is_first else self._close_every_window())

        loop = asyncio.get_running_loop()
        for number in (signal.SIGINT, signal.SIGTERM):
            if sys.platform == "win32":
                signal.signal(number, lambda *_: loop.call_soon_threadsafe(spawn, stop()))
            else:
                loop.add_signal_handler(number, lambda: spawn(stop()))
