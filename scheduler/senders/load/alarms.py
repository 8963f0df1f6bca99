"""A sender's event loop, and timers on it that keep to about a millisecond on every system."""

import asyncio
import sys
import threading
import time
from collections.abc import Callable
from math import ceil, inf

from scheduler.system.clock import monotonic

_STEP = 0.001


def new_loop() -> asyncio.AbstractEventLoop:
    if sys.platform == "win32":
        return asyncio.new_event_loop()
    import uvloop

    return uvloop.new_event_loop()


class Alarm:
    """Calls `ring` on the loop at the earliest time that it is set for. It may be a bit early."""

    def __init__(self, loop: asyncio.AbstractEventLoop, ring: Callable[[], None]) -> None:
        self._loop, self._ring = loop, ring
        self._at = inf
        self._timer: asyncio.TimerHandle | None = None

    def set(self, at: float) -> None:
        if at < self._at:
            self._at = at
            self._arm(at - monotonic())

    def _arm(self, delay: float) -> None:
        if self._timer:
            self._timer.cancel()
        # uvloop counts whole milliseconds, and would spin through what it rounds to none.
        self._timer = self._loop.call_later(ceil(delay / _STEP) * _STEP, self._go_off)

    def _go_off(self) -> None:
        self._at = inf
        self._ring()


class ThreadAlarm(Alarm):
    """For Windows, where a loop's timers step by 16 ms, and only `time.sleep` is finer."""

    def __init__(self, loop: asyncio.AbstractEventLoop, ring: Callable[[], None]) -> None:
        super().__init__(loop, ring)
        self._is_set = threading.Event()
        threading.Thread(target=self._watch, daemon=True).start()

    def _arm(self, delay: float) -> None:
        if delay > 0:
            self._is_set.set()
        else:
            self._loop.call_soon(self._go_off)

    def _watch(self) -> None:
        while self._is_set.wait():
            self._is_set.clear()
            while 0 < (left := self._at - monotonic()) < inf:
                time.sleep(min(left, _STEP))  # It may be set earlier meanwhile.
            if self._loop.is_closed():
                return
            self._loop.call_soon_threadsafe(self._go_off)


FineAlarm = ThreadAlarm if sys.platform == "win32" else Alarm
