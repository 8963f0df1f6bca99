"""Long work on the loop, in slices so short that the dispatcher and the window carry on."""

import asyncio

from scheduler.system.clock import monotonic

_SLICE = 0.005


class Slices:
    """Call `give_way` often: it lets the loop turn once 5 ms have been used."""

    def __init__(self) -> None:
        self._ends = monotonic() + _SLICE

    async def give_way(self) -> None:
        if monotonic() >= self._ends:
            await asyncio.sleep(0)
            self._ends = monotonic() + _SLICE
