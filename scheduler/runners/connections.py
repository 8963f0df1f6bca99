"""The transports of a run, and whether the next request will find a connection open."""

from collections import deque

import httpx

from scheduler.config.settings import LaneSettings
from scheduler.runners.pyreqwest_transport import PyreqwestTransport
from scheduler.runners.wiring import Wiring, stock_transport, system_proxy
from scheduler.spec import Origin

# Some servers close an idle connection after 2 s.
_SURELY_OPEN_FOR = 1.8
_MOST_REMEMBERED = 20_000

Route = tuple[Wiring, int | None, Origin]  # with the slot, on the stock transport


class Connections:
    def __init__(self) -> None:
        self._transports: dict[tuple[Wiring, int | None], httpx.AsyncBaseTransport] = {}
        self._idle: dict[Route, deque[float]] = {}
        self._multiplexed: dict[Route, float] = {}

    def route(self, options: LaneSettings, proxy: str | None, origin: Origin, slot: int) -> Route:
        """A `proxy` of None means the system's, and an empty one means none."""
        wiring = Wiring(
            system_proxy(origin) if proxy is None else proxy or None,
            options.ca_file,
            options.client_cert,
            options.client_key,
            options.http2 is not False,
        )
        return wiring, slot if options.transport == "httpx" else None, origin

    def transport(self, route: Route) -> httpx.AsyncBaseTransport:
        wiring, slot, _ = route
        transport = self._transports.get((wiring, slot))
        if transport is None:
            transport = PyreqwestTransport(wiring) if slot is None else stock_transport(wiring)
            self._transports[wiring, slot] = transport
        return transport

    def take_warm(self, route: Route, now: float) -> bool:
        idle = self._idle.get(route)
        if idle and now - idle.pop() < _SURELY_OPEN_FOR:
            return True
        return route in self._multiplexed and now - self._multiplexed[route] < _SURELY_OPEN_FOR

    def left_open(self, route: Route, multiplexed: bool, now: float) -> None:
        if len(self._idle) + len(self._multiplexed) > _MOST_REMEMBERED:
            self._idle.clear()
            self._multiplexed.clear()
        if multiplexed:
            self._multiplexed[route] = now
        else:
            self._idle.setdefault(route, deque(maxlen=4096)).append(now)

    async def close(self) -> None:
        transports, self._transports = self._transports, {}
        for transport in transports.values():
            await transport.aclose()
