"""The connections of a run: which are open, how many may stay so, and which a request gets.

pyreqwest's pool has no bound across hosts, and cannot be asked what it holds. So this module
keeps its own account of idle connections. Once that is full, a request to a host with none goes
through a second client that keeps nothing. A busy host reuses its own, and is not affected.

The same account says whether a request's connection is surely open already, which decides how soon
the request has surely arrived. On httpx's own transport it is exact: each connection has a client
to itself, and this module is the pool.
"""

import asyncio
import contextlib
from collections import Counter, OrderedDict, deque
from collections.abc import Callable
from dataclasses import dataclass
from math import inf

import httpx

from scheduler.senders.http.client import Client
from scheduler.senders.http.httpx_transport import HttpxTransport
from scheduler.senders.http.options import IDLE_TIMEOUT, ConnectionOptions
from scheduler.senders.http.pyreqwest_transport import PyreqwestTransport
from scheduler.senders.http.routes import KeepAlive, Route, Routes, keep_alive_of, will_close
from scheduler.system.clock import monotonic
from scheduler.system.open_files import room_for_connections

# Some servers close an idle connection after 2 s.
_SURELY_OPEN_FOR = 1.8
# pyreqwest looks for expired connections once in each timeout.
_SURELY_CLOSED_AFTER = 2 * IDLE_TIMEOUT + 1
_MOST_IDLE = 1024
_LOOK_FOR_ROOM_EVERY = 0.5


@dataclass(slots=True, eq=False)
class Lease:
    """One request's use of a connection. The borrower fills in what the reply shows."""

    route: Route
    client: Client
    keeps: bool = True  # the connection may stay open afterwards
    is_warm: bool = False  # it is surely open already
    is_shared: bool = False  # it carries other requests too, so it takes no descriptor
    is_counted: bool = False  # among those that will be idle next
    answered: bool = False  # a whole reply came
    is_http2: bool = False
    uses_left: float = inf  # of the connection, after this one, by the server's word
    is_reused: bool = False
    keep_alive: KeepAlive | None = None

    def note_reply(self, http_version: str, headers: dict[str, str]) -> None:
        self.is_http2 = http_version == "HTTP/2"
        if will_close(http_version, headers):
            self.keeps = False
        elif "keep-alive" in headers and not self.is_http2:
            self.keep_alive = keep_alive_of(headers["keep-alive"])
            # Servers differ on whether `max` counts the request that was just answered.
            self.uses_left = min(self.uses_left, self.keep_alive.most_requests - 1)
        if self.uses_left <= 0 and self.route.uses_httpx:
            self.keeps = False


@dataclass(slots=True, eq=False)
class _Idle:
    """A connection that may still be open, and when it was last used."""

    route: Route
    client: Client
    since: float
    is_sure: bool  # it was open then
    is_multiplexed: bool
    uses_left: float


class Connections:
    """Lends connections, and keeps their number within the limit on open files."""

    def __init__(self) -> None:
        self.routes = Routes()
        self._pools: dict[ConnectionOptions, Client] = {}
        self._idle: OrderedDict[_Idle, None] = OrderedDict()  # oldest first
        self._idle_on: dict[Route, deque[_Idle]] = {}
        self._busy = 0
        self._idle_next: Counter[Route] = Counter()  # lent, and to be kept afterwards
        self._first_in_line = asyncio.Lock()
        self._returned = asyncio.Event()
        self._closing: set[asyncio.Task[None]] = set()

    async def borrow(
        self, route: Route, waiting: Callable[[], contextlib.AbstractContextManager[None]]
    ) -> Lease:
        """Waits, inside `waiting()`, only if the limit on open files leaves no room."""
        route = self.routes.adjusted(route)
        if self._first_in_line.locked() or not self._has_room(route):
            with waiting():
                await self._wait_for_room(route)
        lease = self._reuse(route) or self._open(route)
        if not lease.is_shared:
            self._busy += 1
        if lease.keeps and not lease.is_shared:
            lease.is_counted = True
            self._idle_next[route] += 1
        return lease

    def check(self, route: Route) -> None:
        """Raises OSError or ValueError for bad TLS or proxy settings. It opens no connection."""
        self._client_for(route, route.connection_options.reuse)

    def give_back(self, lease: Lease) -> None:
        """Once for each lease, however its request ended."""
        if not lease.is_shared:
            self._busy -= 1
        self._returned.set()
        route = lease.route
        if lease.keep_alive:
            self.routes.note_keep_alive(route, lease.keep_alive, is_first=not lease.is_reused)
        if lease.is_counted:
            self._idle_next[route] -= 1
            if not self._idle_next[route]:
                del self._idle_next[route]
        if lease.is_shared and not lease.answered:
            for idle in self._idle_on.get(route, ()):
                idle.is_sure = False
        elif lease.keeps and (lease.answered or not route.uses_httpx):
            # Even a request that failed may leave a connection in pyreqwest's pool.
            self._keep(lease)
        else:
            self._discard(lease.client.transport)

    async def close(self) -> None:
        while self._idle:
            self._drop_oldest()
        pools, self._pools = self._pools, {}
        for pool in pools.values():
            await pool.aclose()
        await asyncio.gather(*self._closing)

    def _has_room(self, route: Route) -> bool:
        expired = monotonic() - _SURELY_CLOSED_AFTER
        while self._idle and next(iter(self._idle)).since < expired:
            self._drop_oldest()
        return route in self._idle_on or self._busy + len(self._idle) < room_for_connections()

    async def _wait_for_room(self, route: Route) -> None:
        async with self._first_in_line:
            while not self._has_room(route):
                self._returned.clear()
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(_LOOK_FOR_ROOM_EVERY):
                        await self._returned.wait()

    def _reuse(self, route: Route) -> Lease | None:
        if route not in self._idle_on:
            return None
        idle = self._idle_on[route][-1]
        if not idle.is_multiplexed:
            self._take_newest(route)
        transport = idle.client.transport
        if isinstance(transport, HttpxTransport) and transport.is_closing:
            self._discard(transport)
            return None
        open_for = min(_SURELY_OPEN_FOR, route.connection_options.idle_timeout)
        return Lease(
            route,
            idle.client,
            is_warm=idle.is_sure and monotonic() - idle.since < open_for,
            is_shared=idle.is_multiplexed,
            uses_left=idle.uses_left - 1,
            is_reused=True,
        )

    def _open(self, route: Route) -> Lease:
        room = room_for_connections()
        # Those in use are idle next, so the last of the room is never given to one that stays.
        has_spare = self._busy + len(self._idle) < room - room // 8
        # A busy host will reuse its own, so it counts once, and is not held back by the others.
        idle_next = 0 if route in self._idle_next else len(self._idle_next)
        keeps = has_spare and len(self._idle) + idle_next < min(room // 4, _MOST_IDLE)
        keeps = keeps and route.connection_options.reuse
        return Lease(route, self._client_for(route, keeps), keeps)

    def _client_for(self, route: Route, keeps: bool) -> Client:
        if route.uses_httpx:
            return Client(HttpxTransport(route.connection_options))
        options = route.connection_options._replace(reuse=keeps)
        if options not in self._pools:
            self._pools[options] = Client(PyreqwestTransport(options))
        return self._pools[options]

    def _keep(self, lease: Lease) -> None:
        route = lease.route
        is_multiplexed = lease.is_http2 and not route.uses_httpx
        idle = _Idle(
            route, lease.client, monotonic(), lease.answered, is_multiplexed, lease.uses_left
        )
        while idle.is_multiplexed and route in self._idle_on:
            self._take_newest(route)
        self._idle[idle] = None
        self._idle_on.setdefault(route, deque()).append(idle)

    def _take_newest(self, route: Route) -> None:
        del self._idle[self._idle_on[route].pop()]
        if not self._idle_on[route]:
            del self._idle_on[route]

    def _drop_oldest(self) -> None:
        idle, _ = self._idle.popitem(last=False)
        self._idle_on[idle.route].popleft()
        if not self._idle_on[idle.route]:
            del self._idle_on[idle.route]
        self._discard(idle.client.transport)

    def _discard(self, transport: httpx.AsyncBaseTransport) -> None:
        """In a task of its own, which the cancelling of a request cannot cut short."""
        if isinstance(transport, HttpxTransport):
            task = asyncio.create_task(_close_quietly(transport))
            self._closing.add(task)
            task.add_done_callback(self._closing.discard)


async def _close_quietly(transport: httpx.AsyncBaseTransport) -> None:
    with contextlib.suppress(Exception):  # It is broken already, and nothing waits on it.
        await transport.aclose()
