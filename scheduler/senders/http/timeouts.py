"""The timeout of an HTTP attempt, at the steps where the engine's own would misjudge it."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from math import inf
from typing import TYPE_CHECKING

import httpx

from scheduler.core.attempt import Health, Verdict
from scheduler.engine.attempt import LiveAttempt
from scheduler.model.work import Outcome
from scheduler.system.clock import monotonic

if TYPE_CHECKING:
    from scheduler.engine.engine import Engine

_TOO_SLOW = "the timeout passed before the connection was ready"
_LOOK_AGAIN_AFTER = 0.01


class Timeout:
    """It gives the core no second deadline, since two that are due together would both fire."""

    _timer: asyncio.TimerHandle | None = None

    def __init__(self, engine: "Engine", live: LiveAttempt) -> None:
        self._engine = engine
        self._flight = live

    @contextmanager
    def paused(self) -> Iterator[None]:
        attempt = self._flight.attempt
        left, attempt.deadline = attempt.deadline - monotonic(), inf
        try:
            yield
        finally:
            attempt.deadline = monotonic() + left
            self._timer = self._engine.loop.call_later(left, self._expire)

    @asynccontextmanager
    async def connecting(self) -> AsyncIterator[Callable[[], None]]:
        """Until what it yields is called, running out of time raises `httpx.ConnectError`."""
        attempt = self._flight.attempt
        deadline, attempt.deadline = attempt.deadline, inf

        def before_writing() -> None:
            # A cancellation can be lost, and a request that was given up must not leave.
            if limit.expired() or monotonic() >= deadline:
                raise httpx.ConnectError(_TOO_SLOW)
            limit.reschedule(None)
            attempt.deadline = deadline

        try:
            async with asyncio.timeout(deadline - monotonic()) as limit:
                yield before_writing
        except TimeoutError:
            raise httpx.ConnectError(_TOO_SLOW) from None

    def close(self) -> None:
        if self._timer:
            self._timer.cancel()

    def _expire(self) -> None:
        if self._flight.attempt.deadline == inf:  # It is connecting, and that has its own timer.
            self._timer = self._engine.loop.call_later(_LOOK_AGAIN_AFTER, self._expire)
            return
        message = f"no result within {self._flight.timeout:g} s"
        reason = Outcome(Verdict.CUT_OFF, Health.DOWN, message, kind="timeout")
        self._engine.stop(self._flight, reason)
