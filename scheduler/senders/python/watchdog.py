"""Finding the line of a user's coroutine that blocks an event loop."""

import asyncio
import sys
import sysconfig
import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from scheduler.system.clock import monotonic
from scheduler.system.threads import NoThread, start_thread

_PATIENCE = 0.04
_NOT_THE_USERS = (
    sysconfig.get_path("stdlib"),
    sysconfig.get_path("purelib"),
    str(Path(__file__).parents[2]),
    str(Path(__file__).parents[3] / "gui"),
)


class Watchdog:
    """Pings a loop from a thread, and charges each delay to the user's line that is running.

    It pings only while some caller is inside `busy`, so an idle run costs nothing.
    """

    def __init__(self) -> None:
        self.blocked: dict[str, float] = {}  # seconds, by `file:line`
        self._users = 0
        self._wanted = threading.Event()
        self._closed = False

    def watch(self, loop: asyncio.AbstractEventLoop, thread: threading.Thread) -> None:
        with suppress(NoThread):  # The work matters more than the advice about it.
            start_thread("sluiceway-watchdog", lambda: self._patrol(loop, thread.ident or 0))

    @contextmanager
    def busy(self) -> Iterator[None]:
        self._users += 1
        self._wanted.set()
        try:
            yield
        finally:
            self._users -= 1
            if not self._users and not self._closed:
                self._wanted.clear()

    def close(self) -> None:
        """Its thread ends. This does not wait for that."""
        self._closed = True
        self._wanted.set()

    def _patrol(self, loop: asyncio.AbstractEventLoop, thread: int) -> None:
        while self._wanted.wait() and not self._closed:
            answered, since = threading.Event(), monotonic()
            try:
                loop.call_soon_threadsafe(answered.set)
            except RuntimeError:
                return
            while not answered.wait(_PATIENCE) and not loop.is_closed():
                now = monotonic()
                if place := _place_in(thread):
                    self.blocked = {**self.blocked, place: self.blocked.get(place, 0) + now - since}
                since = now
            time.sleep(_PATIENCE / 4)


def _place_in(thread: int) -> str | None:
    for frame, line in traceback.walk_stack(sys._current_frames().get(thread)):
        code = frame.f_code
        if code.co_name == "_run" and "asyncio" in code.co_filename:
            return None
        if not code.co_filename.startswith(_NOT_THE_USERS):
            return f"{Path(code.co_filename).name}:{line}"
    return None
