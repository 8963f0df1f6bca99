"""Long Python work in a thread that takes turns with the loop, rather than fight it for the GIL.

Each Qt call lets go of the GIL and must win it back, so beside a busy thread one paint can take a
second. Work that cannot be written as a coroutine calls `give_way` often instead. Every few
milliseconds that waits for the loop to turn, and the loop has the GIL to itself meanwhile.
"""

import asyncio
import contextlib
import threading
from collections.abc import Callable
from contextvars import ContextVar
from typing import ParamSpec, TypeVar

from scheduler.system.clock import monotonic

P = ParamSpec("P")
T = TypeVar("T")
_TURN = 0.005
_LONGEST_WAIT = 0.5  # A loop that has stopped, or that waits for us, must not hold the work up.


class _Abandoned(BaseException):
    """Ends work whose caller has been cancelled."""


class _Turns:
    """One thread's turns with one loop."""

    def __init__(self) -> None:
        self.is_abandoned = False
        self._loop = asyncio.get_running_loop()
        self._ends = 0.0

    def give_way(self) -> None:
        if monotonic() < self._ends:
            return
        turned = threading.Event()
        with contextlib.suppress(RuntimeError):  # The loop has closed.
            self._loop.call_soon_threadsafe(self._loop.call_soon, turned.set)
            turned.wait(_LONGEST_WAIT)
        if self.is_abandoned:
            raise _Abandoned
        self._ends = monotonic() + _TURN


_current: ContextVar[_Turns | None] = ContextVar("turns", default=None)


def give_way() -> None:
    """It does nothing outside `in_turns`."""
    if turns := _current.get():
        turns.give_way()


async def in_turns(work: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
    """As `asyncio.to_thread`. If it is cancelled, the work is stopped where it next gives way.

    Work that finishes first still gives its result.
    """
    turns = _Turns()

    def run() -> list[T]:
        _current.set(turns)
        with contextlib.suppress(_Abandoned):
            return [work(*args, **kwargs)]
        return []

    running = asyncio.ensure_future(asyncio.to_thread(run))
    try:
        return (await asyncio.shield(running))[0]
    except asyncio.CancelledError:
        turns.is_abandoned = True
        if finished := await running:
            return finished[0]
        raise
