"""The window, on a script's own dispatcher."""

import asyncio
from collections.abc import Awaitable
from contextlib import AsyncExitStack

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
    from gui.app.preferences import Preferences
    from gui.app.window import MainWindow
    from scheduler.session.session import Session

    loop, preferences, engine = asyncio.get_running_loop(), Preferences.load(), dispatcher._engine
    if engine.journal is not None:
        raise RuntimeError("this dispatcher already has a window")
    app, run = qt_application(preferences), Session.around(engine)
    window = MainWindow(preferences)
    window.workspace.is_borrowed = True
    window.workspace.adopt(run)
    window.show()

    def pump() -> None:
        try:
            app.processEvents()
            app.sendPostedEvents(None, QEvent.Type.DeferredDelete)
        finally:
            if not window.closed.is_set():
                loop.call_later(_PUMP_EVERY, pump)

    async def close() -> None:
        async with AsyncExitStack() as steps:  # last first, and each whatever the others raise
            steps.push_async_callback(run.close)
            steps.callback(window.finish)
            await window.workspace.close()

    if not isinstance(loop, QEventLoop):
        loop.call_soon(pump)
    dispatcher._on_close.append(close)
    return loop.create_task(window.closed.wait())
