"""Ending well when the display goes, as it does at a logout or when `ssh -X` drops.

On X11, Qt warns and leaves its event loop, and does both again on each later pass. Timers and
sockets still work, so the loop is entered again and again until the runs have been closed. On
Wayland, Qt warns and ends the process on the spot, which leaves time for one sentence.
"""

import asyncio
import contextlib
import shlex
import signal
import sys
import time
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from typing import Any

from PySide6.QtCore import QMessageLogContext, QtMsgType, qFormatLogMessage, qInstallMessageHandler
from PySide6.QtWidgets import QApplication, QDialog

from gui.common.open_run import OpenRun, Role
from scheduler.model.masking import printable
from scheduler.system.logs import log

_DISMISS_EVERY = 0.05
_REST = 0.005  # Qt no longer waits for events, and a command in flight can take an hour.
OpenRuns = Callable[[], Iterable[OpenRun]]
Stop = Callable[[], Awaitable[None]]


def run_past_display_loss(
    loop: asyncio.AbstractEventLoop, life: Coroutine[Any, Any, int], runs: OpenRuns, stop: Stop
) -> int:
    """Run the windows' `life`, and give back its exit status, or the runs' if the display is lost.

    `stop` lets jobs in flight finish and closes every window. It must not hurry a stop under way.
    """
    living = loop.create_task(life)
    living.add_done_callback(lambda _: loop.stop())
    # The terminal usually goes with the display, and sometimes first.
    if sys.platform != "win32" and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        loop.add_signal_handler(signal.SIGHUP, lambda: loop.create_task(_end(living, stop)))
    earlier_handler = qInstallMessageHandler(lambda *message: _on_qt_message(runs, *message))
    try:
        loop.run_forever()
        if living.done():
            return living.result()
        return _close_unseen(loop, living, _owned(runs), stop)
    finally:
        qInstallMessageHandler(earlier_handler)


def _close_unseen(
    loop: asyncio.AbstractEventLoop, living: asyncio.Task[int], runs: list[OpenRun], stop: Stop
) -> int:
    is_busy = any(run.snapshot.counts.unfinished for run in runs)
    _say("The display was lost." + (" Jobs in flight are left to finish." if is_busy else ""))
    for window in QApplication.topLevelWidgets():
        window.setUpdatesEnabled(False)
    ending = loop.create_task(_end(living, stop))
    ending.add_done_callback(lambda _: loop.stop())
    while not ending.done():
        loop.run_forever()
        time.sleep(_REST)
    ending.result()
    living.result()
    for run in runs:
        if run.snapshot.path.exists():  # An empty run is not kept, nor is the demo.
            _say(_way_on(run))
    return max((run.ending.exit_status for run in runs), default=0)


async def _end(living: asyncio.Task[int], stop: Stop) -> None:
    await stop()
    while not living.done():  # It may be waiting for an answer that nobody can give.
        for window in QApplication.topLevelWidgets():
            if isinstance(window, QDialog) and window.isVisible():
                window.reject()
        await asyncio.wait([living], timeout=_DISMISS_EVERY)


def _on_qt_message(runs: OpenRuns, kind: QtMsgType, context: QMessageLogContext, text: str) -> None:
    if text.startswith("The Wayland connection"):
        _say("The display was lost. Jobs in flight were cut off, as in a crash.")
        for run in _owned(runs):
            _say(_way_on(run))
    elif not text.startswith("The X11 connection broke"):
        _print(qFormatLogMessage(kind, context, text))


def _owned(runs: OpenRuns) -> list[OpenRun]:
    return [run for run in runs() if run.role is Role.OWNER]


def _way_on(run: OpenRun) -> str:
    path = shlex.quote(str(run.snapshot.path.absolute()))
    if run.snapshot.counts.unfinished:
        return f"The run is safe in its run file. To carry on: sluiceway resume {path}"
    return f"The run is safe in its run file. To see it again: sluiceway {path}"


def _say(text: str) -> None:
    log.info(text)  # Started from an icon, there is no terminal to tell.
    _print(printable(text))


def _print(text: str) -> None:
    with contextlib.suppress(OSError):
        print(text, file=sys.stderr, flush=True)
