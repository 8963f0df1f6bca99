"""The window, on a script's own dispatcher."""

import asyncio
from collections.abc import Awaitable

from gui.app.display import require_display
from scheduler.library.dispatcher import Dispatcher

_PUMP_EVERY = 0.015


def open_window(dispatcher: Dispatcher) -> Awaitable[object]:
    """Show a dispatcher, from the main thread. Await the result to wait until the window is closed.

    The window records to a run file, and closes with the dispatcher.
    """
    require_display()
    from PySide6.QtCore import QEvent
    from qasync import QEventLoop

    from gui.app.application import qt_application
    from gui.app.window import MainWindow
    from gui.common.open_run import OpenRun, Role
    from gui.common.preferences import Preferences

    loop, preferences = asyncio.get_running_loop(), Preferences.load()
    if dispatcher._recording.close_window is not None:
        raise RuntimeError("this dispatcher already has a window")
    app, control = qt_application(preferences), dispatcher._control_for_a_window()
    window = MainWindow(preferences)

    async def show() -> None:
        window.workspace.adopt(await OpenRun.of(control, Role.SCRIPT))
        window.show()

    def pump() -> None:
        try:
            app.processEvents()
            app.sendPostedEvents(None, QEvent.Type.DeferredDelete)
        finally:
            if not window.closed.is_set():
                loop.call_later(_PUMP_EVERY, pump)

    async def close() -> None:
        try:
            await showing
            await window.workspace.close()
        finally:
            window.finish()

    showing = loop.create_task(show())
    if not isinstance(loop, QEventLoop):
        loop.call_soon(pump)
    dispatcher._recording.close_window = close
    return loop.create_task(window.closed.wait())
