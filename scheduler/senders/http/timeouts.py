"""The timeout of an HTTP attempt, at the steps where the engine's own would misjudge it."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from math import inf
from typing import Any

import httpx

from scheduler.senders.http.extensions import Trace
from scheduler.senders.http.httpx_transport import begins_writing
from scheduler.senders.sender import Progress
from scheduler.system.clock import monotonic

_TOO_SLOW = "the timeout passed before the connection was ready"


@contextmanager
def timeout_paused(progress: Progress) -> Iterator[None]:
    """For a wait that is ours and not the server's."""
    left = progress.seconds_left()
    progress.set_timeout(inf)
    try:
        yield
    finally:
        progress.set_timeout(left)


@asynccontextmanager
async def connecting(progress: Progress) -> AsyncIterator[Trace]:
    """Yields a request's `trace`. Until that sees it leave, a timeout is `httpx.ConnectError`."""
    deadline = monotonic() + progress.seconds_left()
    progress.set_timeout(inf)

    async def trace(event: str, details: dict[str, Any]) -> None:
        if not begins_writing(event, details):
            return
        # A cancellation can be lost, and a request that was given up must not leave.
        if limit.expired() or monotonic() >= deadline:
            raise httpx.ConnectError(_TOO_SLOW)
        limit.reschedule(None)
        progress.set_timeout(deadline - monotonic())

    try:
        async with asyncio.timeout(deadline - monotonic()) as limit:
            yield trace
    except TimeoutError:
        raise httpx.ConnectError(_TOO_SLOW) from None
