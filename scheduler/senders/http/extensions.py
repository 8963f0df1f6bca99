"""httpx's `timeout` and `trace` extensions, for a transport that does not have httpcore under it.

pyreqwest connects, writes and waits for the reply in one call. The only sign of progress inside
that call is that it asks for the next piece of the request's body, so the timeouts go by that.
"""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from math import inf
from typing import Any, TypeVar

import httpx

Trace = Callable[[str, dict[str, Any]], Awaitable[None]]
Timeouts = Mapping[str, float | None]
T = TypeVar("T")

_WRITTEN_AT_ONCE = 2**16


class SendTimer:
    """The write and read timeouts of one request, until the head of its reply has come.

    A request with no body shows no sign of having connected. It is given the connect timeout on
    top of the read timeout, so that a stalled connect is still reported as one.
    """

    def __init__(self, timeouts: Timeouts) -> None:
        self._connect = timeouts.get("connect")
        self._write = timeouts.get("write")
        self._read = timeouts.get("read")
        self._limit: asyncio.Timeout | None = None
        self._error: type[httpx.TimeoutException] = httpx.ReadTimeout

    async def wait_for(self, head: Awaitable[T]) -> T:
        seconds = None if self._read is None else self._read + (self._connect or 0)
        try:
            async with asyncio.timeout(seconds) as limit:
                self._limit = limit
                return await head
        except TimeoutError:
            if limit.expired():
                raise self._error("timed out") from None
            raise
        finally:
            self._limit = None

    async def watch(self, request: httpx.Request) -> AsyncIterator[bytes]:
        """The request's body. The time that its own source takes is not limited."""
        assert isinstance(request.stream, httpx.AsyncByteStream)
        # Once the stated length has gone, pyreqwest does not ask for the end.
        left = float(request.headers.get("content-length", inf))
        self._allow(None, httpx.WriteTimeout)
        async for chunk in request.stream:
            for start in range(0, len(chunk), _WRITTEN_AT_ONCE):
                piece = chunk[start : start + _WRITTEN_AT_ONCE]
                left -= len(piece)
                if left > 0:
                    self._allow(self._write, httpx.WriteTimeout)
                else:
                    self._allow(self._read, httpx.ReadTimeout)
                yield piece
            if left > 0:
                self._allow(None, httpx.WriteTimeout)
        self._allow(self._read, httpx.ReadTimeout)

    def _allow(self, seconds: float | None, error: type[httpx.TimeoutException]) -> None:
        if self._limit is not None and not self._limit.expired():
            self._error = error
            now = asyncio.get_running_loop().time()
            self._limit.reschedule(None if seconds is None else now + seconds)


async def read_within(seconds: float, read: Callable[[], Awaitable[T]]) -> T:
    try:
        async with asyncio.timeout(seconds):
            return await read()
    except TimeoutError:
        raise httpx.ReadTimeout("timed out") from None


async def traced(
    trace: Trace,
    request: httpx.Request,
    send: Callable[[httpx.Request], Awaitable[httpx.Response]],
) -> httpx.Response:
    """Connecting and writing are one step, `pyreqwest.send_request`. The rest are httpcore's."""
    async with _step(trace, "pyreqwest.send_request", {"request": request}):
        response = await send(request)
    assert isinstance(response.stream, httpx.AsyncByteStream)
    status, headers = response.status_code, response.headers.raw
    head: tuple[object, ...]
    if response.http_version == "HTTP/2":
        protocol, head = "http2", (status, headers)
    else:
        version, phrase = response.http_version.encode(), response.reason_phrase.encode()
        protocol, head = "http11", (version, status, phrase, headers)
    response.stream = _TracedBody(response.stream, trace, protocol, request)
    try:
        await trace(f"{protocol}.receive_response_headers.complete", {"return_value": head})
    except BaseException:
        await response.aclose()
        raise
    return response


@contextlib.asynccontextmanager
async def _step(trace: Trace, name: str, details: dict[str, Any]) -> AsyncIterator[None]:
    await trace(f"{name}.started", details)
    try:
        yield
    except BaseException as error:
        await trace(f"{name}.failed", {"exception": error})
        raise
    await trace(f"{name}.complete", {"return_value": None})


class _TracedBody(httpx.AsyncByteStream):
    def __init__(
        self, body: httpx.AsyncByteStream, trace: Trace, protocol: str, request: httpx.Request
    ) -> None:
        self._body, self._trace, self._protocol, self._request = body, trace, protocol, request

    async def __aiter__(self) -> AsyncIterator[bytes]:
        name = f"{self._protocol}.receive_response_body"
        async with _step(self._trace, name, {"request": self._request}):
            async for chunk in self._body:
                yield chunk

    async def aclose(self) -> None:
        async with _step(self._trace, f"{self._protocol}.response_closed", {}):
            await self._body.aclose()
