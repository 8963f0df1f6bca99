"""Long work on the loop, in slices so short that the dispatcher and the window carry on."""

import asyncio
import time

_SLICE = 0.005


class Slices:
    def __init__(self) -> None:
        self._ends = time.monotonic() + _SLICE

    async def give_way(self) -> None:
        if time.monotonic() >= self._ends:
            await asyncio.sleep(0)
            self._ends = time.monotonic() + _SLICE
