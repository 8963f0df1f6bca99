"""Time as the engine sees it. Nothing else in this package reads a clock of the system's."""

import asyncio
import time
from collections.abc import Callable
from contextvars import Context
from math import inf

from scheduler.system.clock import monotonic

_MOST_DRIFT = 1.0


def _system_time() -> float:
    return time.time()


class Clock:
    """Two sources of time: `now`, which schedules, and `wall_now`, which dates records.

    `now` must keep pace with the timers of the engine's loop. A simulation gives its own of both.
    """

    def __init__(
        self, now: Callable[[], float] = monotonic, wall_now: Callable[[], float] = _system_time
    ) -> None:
        self.now = now
        self.wall_now = wall_now
        self._offset = wall_now() - now()

    def wall(self, moment: float) -> float:
        """A reading of `now`, in seconds since the epoch."""
        return moment + self._offset

    def follow_wall_clock(self) -> None:
        """Take up a jump, as after a sleep. Small drifts are left, so that records stay in step."""
        offset = self.wall_now() - self.now()
        if abs(offset - self._offset) > _MOST_DRIFT:
            self._offset = offset


class Alarm:
    """Calls `ring` on the loop when asked to. Many requests share one call and one timer."""

    def __init__(self, clock: Clock, ring: Callable[[], None]) -> None:
        self._loop = asyncio.get_running_loop()
        self._now = clock.now
        self._ring = ring
        self._is_due = False
        self._timer: asyncio.Handle | None = None
        self._timer_at = inf
        self._context = Context()  # so that the variables of whoever asked reach no other job

    def soon(self) -> None:
        """Ring in the loop's next turn."""
        if not self._is_due:
            self._is_due = True
            self._loop.call_soon(self._on_due, context=self._context)

    def at(self, when: float) -> None:
        """Ring by then. Only the earliest time is kept, so `ring` has to ask for the next."""
        if when < self._timer_at:
            if self._timer:
                self._timer.cancel()
            self._timer_at = when
            delay = when - self._now()
            self._timer = self._loop.call_later(delay, self._on_timer, context=self._context)

    def close(self) -> None:
        """Drop the timer, and set no other."""
        if self._timer:
            self._timer.cancel()
        self._timer_at = -inf

    def _on_due(self) -> None:
        self._is_due = False
        self._ring()

    def _on_timer(self) -> None:
        self._timer, self._timer_at = None, inf
        self._ring()
