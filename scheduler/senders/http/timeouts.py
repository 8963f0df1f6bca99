"""The timeout of an HTTP attempt, at the steps where the engine's own would misjudge it."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from math import inf

import httpx

from scheduler.senders.sender import Progress
from scheduler.system.clock import monotonic

_TOO_SLOW = "the timeout passed before the connection was ready"


@contextmanager
def timeout_paused(progress: Progress) -> Iterator[None]:
    left = progress.seconds_left()
    progress.set_timeout(inf)
    try:
        yield
    finally:
        progress.set_timeout(left)


@asynccontextmanager
async def connecting(progress: Progress) -> AsyncIterator[Callable[[], None]]:
    """Until what it yields is called, running out of time raises `httpx.ConnectError`."""
    deadline = monotonic() + progress.seconds_left()
    progress.set_timeout(inf)

    def before_writing() -> None:
        # A cancellation can be lost, and a request that was given up must not leave.
        if limit.expired() or monotonic() >= deadline:
            raise httpx.ConnectError(_TOO_SLOW)
        limit.reschedule(None)
        progress.set_timeout(deadline - monotonic())

    try:
        async with asyncio.timeout(deadline - monotonic()) as limit:
            yield before_writing
    except TimeoutError:
        raise httpx.ConnectError(_TOO_SLOW) from None
