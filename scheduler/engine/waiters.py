"""Tasks that wait for something to become true of the work."""

import asyncio
from collections.abc import Callable

from scheduler.engine.faults import Faults


class Waiters:
    """Conditions, each with the future that wakes the task waiting for it."""

    def __init__(self, faults: Faults) -> None:
        self._faults = faults
        self._waiting: dict[asyncio.Future[BaseException | None], Callable[[], bool]] = {}

    async def until(self, condition: Callable[[], bool]) -> None:
        if condition():
            return
        woken = asyncio.get_running_loop().create_future()
        self._waiting[woken] = condition
        try:
            error = await woken
        finally:
            del self._waiting[woken]
        if error is not None:
            raise error

    def check(self) -> None:
        for woken, condition in self._waiting.items():
            try:
                if not woken.done() and condition():
                    woken.set_result(None)
            except Exception as error:
                self._faults.report("A condition that was waited for failed", error)
                woken.set_result(error)
