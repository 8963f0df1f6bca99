import asyncio
import gc
import os
import sys

import pytest
from PySide6.QtGui import QCursor

from gui.app.application import qt_application
from gui.app.loop import PreciseLoop
from gui.app.window import MainWindow
from gui.common.preferences import Preferences


@pytest.fixture
def in_window(caplog, monkeypatch):
    """Runs `await scene(window)` on the application's own loop, and fails on any error in it."""
    monkeypatch.setitem(os.environ, "QT_QPA_PLATFORM", "offscreen")
    errors = []
    monkeypatch.setattr(sys, "excepthook", lambda _, error, __: errors.append(error))

    async def staged(scene):
        QCursor.setPos(10, 10)  # Or it would be where the last test left it.
        window = MainWindow(Preferences.load())
        window.resize(1280, 720)
        window.show()
        try:
            await scene(window)
        finally:
            for each in {window, *window.windows}:
                await asyncio.wait_for(each.workspace.close(asking=False), 30)
                each.finish()
            # Left to themselves, they would wake in the next test's loop.
            left = asyncio.all_tasks() - {asyncio.current_task()}
            for task in left:
                task.cancel()
            stuck = (await asyncio.wait(left, timeout=30))[1] if left else ()
            assert not stuck

    def play(scene):
        gc.disable()
        try:
            with PreciseLoop(qt_application(Preferences())) as loop:
                loop.run_until_complete(staged(scene))
        finally:
            gc.collect()
            gc.enable()
        assert not errors and not [r for r in caplog.records if r.levelname == "ERROR"]

    return play
