"""Keeping what is sent true to the order of commands that come faster than they are carried out.

Commands take turns, in the order in which they came. One that has to wait could be a pause, a
cancel or a lower limit, so no job starts until it has had its turn. A busy queue therefore costs
some time, and never a request that the operator had already forbidden.
"""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from scheduler.engine.engine import Engine

_REASON = "a command is waiting for its turn"


class Turns:
    """The one queue of a run's commands."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._lock = asyncio.Lock()
        self._holds = 0

    def hold_starts(self) -> None:
        """From now until the end of a turn that is taken with `is_holding`."""
        self._holds += 1
        self._engine.suspend(_REASON)

    @contextlib.asynccontextmanager
    async def take(self, *, is_holding: bool = False) -> AsyncIterator[None]:
        if self._lock.locked() and not is_holding:
            self.hold_starts()
            is_holding = True
        try:
            async with self._lock:
                yield
        finally:
            self._holds -= is_holding
            if is_holding and not self._holds:
                self._engine.unsuspend(_REASON)

    async def let_earlier_ones_finish(self) -> None:
        """For a command that can take any time, and so must not keep later ones waiting."""
        async with self._lock:
            pass
