"""qasync's loop, with precise timers and a ready queue.

qasync makes one coarse Qt timer for each callback, which is slow and can fire early.
"""

import asyncio
import contextlib
import gc
from collections import deque
from collections.abc import Callable, Iterator
from contextvars import Context
from heapq import heapify, heappop, heappush
from itertools import count
from math import ceil, inf
from typing import Any

from PySide6.QtCore import QObject, Qt, QTimer, Signal
from PySide6.QtWidgets import QApplication
from qasync import QEventLoop

from scheduler.system.clock import monotonic
from scheduler.system.threads import DaemonThreads

_SLICE = 0.004
_LONGEST_TIMER_MS = 3_600_000
_YOUNG_OBJECTS = 5000
_FULL_EVERY = 200  # A full collection stalls the loop, and the dispatcher makes few cycles.


class _Waker(QObject):
    rung = Signal()


class PreciseLoop(QEventLoop):  # type: ignore[misc]
    """Runs asyncio's callbacks from one precise Qt timer, and collects garbage on Qt's thread."""

    def __init__(self, app: QApplication) -> None:
        self._soon: deque[asyncio.Handle] = deque()
        self._put = self._soon.append
        self._later: list[tuple[float, int, asyncio.TimerHandle]] = []
        self._order = count()
        self._tidy_at = 256
        self._awake = self._draining = False
        self._alarm_at = inf
        self._alarm, self._next_turn, self._waker = QTimer(), QTimer(), _Waker()
        for timer in (self._alarm, self._next_turn):
            timer.setSingleShot(True)
            timer.setTimerType(Qt.TimerType.PreciseTimer)
            timer.timeout.connect(self._drain)
        self._waker.rung.connect(self._next_turn.start, Qt.ConnectionType.QueuedConnection)
        super().__init__(app)
        self.set_default_executor(DaemonThreads())

    def close(self) -> None:
        """A late thread may be the one that frees the loop, and could not stop its timers."""
        super().close()
        self._awake = self._draining = True  # so that nothing starts them again
        QApplication.removePostedEvents(self._next_turn)
        for timer in (self._alarm, self._next_turn):
            timer.stop()

    def time(self) -> float:
        return monotonic()

    def call_soon(
        self, callback: Callable[..., object], *args: Any, context: Context | None = None
    ) -> asyncio.Handle:
        handle = asyncio.Handle(callback, args, self, context)
        self._put(handle)
        if not self._awake:
            self._awake = True
            self._next_turn.start()
        return handle

    def call_soon_threadsafe(
        self, callback: Callable[..., object], *args: Any, context: Context | None = None
    ) -> asyncio.Handle:
        handle = asyncio.Handle(callback, args, self, context)
        self._soon.append(handle)
        if not self._awake:
            self._awake = True
            self._waker.rung.emit()
        return handle

    def call_later(
        self,
        delay: float,
        callback: Callable[..., object],
        *args: Any,
        context: Context | None = None,
    ) -> asyncio.TimerHandle:
        return self.call_at(monotonic() + delay, callback, *args, context=context)

    def call_at(
        self,
        when: float,
        callback: Callable[..., object],
        *args: Any,
        context: Context | None = None,
    ) -> asyncio.TimerHandle:
        handle = asyncio.TimerHandle(when, callback, args, self, context)
        heappush(self._later, (when, next(self._order), handle))
        if len(self._later) > self._tidy_at:
            self._later[:] = [entry for entry in self._later if not entry[2].cancelled()]
            heapify(self._later)
            self._tidy_at = 2 * len(self._later) + 256
        if not self._draining:
            self._set_alarm()
        return handle

    @contextlib.contextmanager
    def jumping_the_queue(self) -> Iterator[None]:
        """What is scheduled in the block goes before all that is ready, as a pause must."""
        self._put = self._soon.appendleft
        try:
            yield
        finally:
            self._put = self._soon.append

    def _drain(self) -> None:
        if self._draining:  # A callback has nested Qt's loop, and tasks cannot be re-entered.
            return
        self._awake = self._draining = True
        soon, later = self._soon, self._later
        now = monotonic()
        give_way_at = now + _SLICE
        try:
            while now < give_way_at:
                while later and later[0][0] <= now:
                    soon.append(heappop(later)[2])
                if not soon:
                    break
                if not (handle := soon.popleft()).cancelled():
                    handle._run()
                now = monotonic()
            _collect_garbage()
        finally:
            self._awake = self._draining = False
            if soon:
                self._awake = True
                self._next_turn.start()
            self._set_alarm()

    def _set_alarm(self) -> None:
        later = self._later
        while later and later[0][2].cancelled():
            heappop(later)
        if later and (later[0][0] != self._alarm_at or not self._alarm.isActive()):
            self._alarm_at = later[0][0]
            wait = min(max(self._alarm_at - monotonic(), 0) * 1000, _LONGEST_TIMER_MS)
            self._alarm.start(ceil(wait))


def _collect_garbage() -> None:
    """The application turns automatic collection off, so that no other thread frees a widget."""
    young, middle, old = gc.get_count()
    if young > _YOUNG_OBJECTS and not gc.isenabled():
        gc.collect(2 if old > _FULL_EVERY else 1 if middle > 3 else 0)
