"""The event loop that the window runs on."""

import os
import subprocess
import sys

from tests.support.programs import ROOT

# Qt cannot stop a timer from another thread, and would later ring it on freed memory.
FREED_BY_ANOTHER_THREAD = """
import asyncio, gc, threading
from PySide6.QtWidgets import QApplication
from gui.app.loop import PreciseLoop

async def leave_work_behind():
    asyncio.get_running_loop().call_later(0.2, print)

app = QApplication([])
gc.disable()
with PreciseLoop(app) as loop:
    loop.run_until_complete(leave_work_behind())
loop.call_soon_threadsafe(print)
app.processEvents()
loop.call_later(0.2, print)
last = [loop]
del loop
asyncio.set_event_loop(None)
thread = threading.Thread(target=lambda: (last.clear(), gc.collect()))
thread.start()
thread.join()
with PreciseLoop(app) as loop:
    loop.run_until_complete(asyncio.sleep(0.4))
"""


def test_a_closed_loop_runs_nothing_and_any_thread_may_free_it():
    ended = subprocess.run(
        [sys.executable, "-c", FREED_BY_ANOTHER_THREAD],
        env=os.environ | {"QT_QPA_PLATFORM": "offscreen", "PYTHONPATH": str(ROOT)},
        capture_output=True,
        text=True,
    )
    assert (ended.returncode, ended.stdout) == (0, "") and "another thread" not in ended.stderr
