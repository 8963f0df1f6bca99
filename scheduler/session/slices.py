"""Long work on the loop, in slices so short that the dispatcher and the window carry on."""

import asyncio
import contextlib
from collections.abc import Awaitable
from typing import TypeVar

from scheduler.system.clock import monotonic

T = TypeVar("T")
_SLICE = 0.005


class Slices:
    """Call `give_way` often: it lets the loop turn once 5 ms have been used."""

    def __init__(self) -> None:
        self._ends = monotonic() + _SLICE

    @property
    def is_over(self) -> bool:
        return monotonic() >= self._ends

    async def give_way(self) -> None:
        if monotonic() >= self._ends:
            await asyncio.sleep(0)
            self._ends = monotonic() + _SLICE


async def uncancelled(work: Awaitable[T]) -> T:
    """For work that must not stop half way, and of which the caller must hear."""
    task = asyncio.ensure_future(work)
    while not task.done():
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.wait([task])
    return task.result()
