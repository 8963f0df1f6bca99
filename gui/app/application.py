"""Starting Qt and its event loop, and carrying out a command line in the window."""

import asyncio
import ctypes
import gc
import platform
import signal
import sys
from contextlib import closing
from pathlib import Path
from typing import Any

from PySide6.QtWidgets import QApplication

from gui.app.loop import PreciseLoop
from gui.app.open_events import Application
from gui.app.preferences import Preferences
from gui.app.window import MainWindow
from gui.common.async_dialogs import ask, report_unexpected, sentence, spawn
from gui.common.theme import theme
from scheduler.model.errors import InputError
from scheduler.model.load_profile import profile_from
from scheduler.session.exports import STDOUT, Export, inputs_of, write_export, write_lines
from scheduler.session.plan import INTERRUPTED, Plan, carry_on, exit_status, has_stopped
from scheduler.session.session import Session
from scheduler.store.file import RunFile

APP_ID = "app.sluiceway.Sluiceway"
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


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


def run_application(plan: Plan) -> int:
    _return_large_blocks_to_the_system()
    gc.disable()  # The loop collects instead, on the thread that owns the widgets.
    preferences = Preferences.load()
    loop: Any = PreciseLoop(qt_application(preferences))
    asyncio.set_event_loop(loop)
    sys.excepthook = lambda _, error, __: report_unexpected(error)
    loop.set_exception_handler(_on_loop_error)
    with loop:
        return int(loop.run_until_complete(Launch(plan, preferences).see_through()))


def _on_loop_error(_: object, details: dict[str, Any]) -> None:
    if isinstance(error := details.get("exception"), Exception):
        report_unexpected(error)


class Launch:
    def __init__(self, plan: Plan, preferences: Preferences) -> None:
        self._plan, self._preferences = plan, preferences
        self._status = 0
        self._run: Session | None = None

    async def see_through(self) -> int:
        window = self.window = MainWindow(self._preferences)
        window.workspace.is_patient = not self._plan.quit_when_done
        self._listen_for_interrupts()
        try:
            if self._plan.reopen and not await window.workspace.open_plan(self._plan):
                return 0
            window.show()
            if isinstance(app := QApplication.instance(), Application):
                app.open_files_with(window.offer_files)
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
            await ask(window, "That did not work", sentence(error), ["OK"])
            raise
        finally:
            await window.workspace.close(asking=False)
            window.finish()
        if self._run is not None and self._run.total:
            self._write_results(self._run)
            self._status = self._status or (
                exit_status(self._run) if self._plan.start and not self._plan.demo else 0
            )
        return self._status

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
            await workspace.open_plan(plan)
        elif plan.demo:
            await workspace.start_demo()
        elif not plan.reopen and (
            plan.inputs or plan.load_target or plan.settings or plan.run_file
        ):
            await workspace.open_plan(plan)
        run = self._run = workspace.run
        if run is None:
            return
        if plan.load_target is not None:
            await self._load_test()
            return
        if plan.export is not None:
            plan.export.check(inputs_of(run.file))
        if plan.inputs:
            await workspace.add_planned(plan)
        elif plan.reopen and plan.start:
            await carry_on(run, plan)
        await run.engine.until(lambda: bool(run.total) and has_stopped(run))
        if not plan.quit_when_done and plan.export is not None and plan.export.path != STDOUT:
            await run.recorder.writer.flush()
            await asyncio.to_thread(
                write_export, run.file.path, plan.export, run.engine.secrets.masker
            )
            run.engine.note("system", f"The results are in {plan.export.path}")

    async def _run_to_carry_on(self) -> Path | None:
        plan = self._plan
        if not plan.inputs or plan.quit_when_done or (plan.run_file and plan.run_file.exists()):
            return None
        return await self.window.workspace.run_to_carry_on(plan.batch, self.window)

    async def _load_test(self) -> None:
        plan, view = self._plan, self.window.show_load_view()
        view.form.target.setText(plan.load_target or "")
        view.form.show_profile(profile_from(plan.load_profile))
        if result := await view.begin(plan.options, confirm=not plan.quit_when_done):
            self._status = result.exit_status()
            if plan.on_load_result is not None:
                plan.on_load_result(result)

    def _write_results(self, run: Session) -> None:
        export = self._plan.export
        if export is not None and export.path != STDOUT:
            write_export(run.file.path, export, run.engine.secrets.masker)
        elif self._plan.start and not self._plan.demo:
            with closing(RunFile.read(run.file.path, check=False)) as file:
                write_lines(file, export or Export(STDOUT), sys.stdout.buffer)

    def _listen_for_interrupts(self) -> None:
        async def stop() -> None:
            run, first, self._status = (
                self.window.workspace.run,
                self._status != INTERRUPTED,
                INTERRUPTED,
            )
            if run is not None and first:
                await run.drain()
            await self.window.workspace.close(asking=False)
            self.window.finish()

        loop = asyncio.get_running_loop()
        for number in (signal.SIGINT, signal.SIGTERM):
            if sys.platform == "win32":
                signal.signal(number, lambda *_: loop.call_soon_threadsafe(spawn, stop()))
            else:
                loop.add_signal_handler(number, lambda: spawn(stop()))
