"""Doing once, before the clock starts, what is slow only the first time in a process.

Otherwise the first requests would be timed with it: about 50 ms each for TLS's first random
numbers, for httpx's late imports, and for reading the rules by which errors are judged.
"""

import asyncio
import contextlib

import httpx

from scheduler.providers.presets import common_rules
from scheduler.senders.http.httpx_transport import HttpxTransport
from scheduler.senders.http.options import ConnectionOptions
from scheduler.senders.http.pyreqwest_transport import PyreqwestTransport
from scheduler.senders.http.routes import Route

_LONGEST = 2.0


async def rehearse(routes: list[Route]) -> None:
    """It connects only to a port of its own, which hangs up."""
    common_rules()
    needs = {route.uses_httpx for route in routes if route.uses_httpx or _has_tls(route)}
    for uses_httpx in needs:
        with contextlib.suppress(OSError, httpx.HTTPError):
            kind = HttpxTransport if uses_httpx else PyreqwestTransport
            await _connect_once(kind(ConnectionOptions()))


def _has_tls(route: Route) -> bool:
    return route.origin.scheme == "https"


async def _connect_once(transport: httpx.AsyncBaseTransport) -> None:
    server = await asyncio.start_server(lambda _, writer: writer.close(), "127.0.0.1", 0)
    with contextlib.closing(server):
        url = f"https://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        async with asyncio.timeout(_LONGEST), transport:
            await transport.handle_async_request(httpx.Request("GET", url))
