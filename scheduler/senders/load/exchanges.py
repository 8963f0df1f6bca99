"""Sending one request of a load test, by the cheapest way that sends it as a batch would."""

import asyncio
import contextlib
from collections.abc import Callable, Coroutine
from math import inf
from typing import Any

import httpx

from scheduler.model.errors import InputError
from scheduler.model.work import Outcome, failure
from scheduler.senders.http.connections import Connections
from scheduler.senders.http.faults import broken, proxy_of, refused_by_proxy, unanswered
from scheduler.senders.http.options import ConnectionOptions, Malformed, ProxyRefused, Unreadable
from scheduler.senders.http.pyreqwest_transport import PyreqwestTransport
from scheduler.senders.http.routes import (
    KeepAlive,
    Route,
    beyond_pyreqwest,
    keep_alive_of,
    will_close,
)
from scheduler.senders.http.uploads import FileFault, fault_of
from scheduler.senders.load.flights import Flight, Land, Result
from scheduler.senders.load.judging import Judge, is_simple
from scheduler.senders.load.keeping import CROSSING, stale
from scheduler.senders.load.mix import Mix, Way
from scheduler.senders.load.plain import Pool, suits_plain
from scheduler.senders.load.tokens import HeldTokens
from scheduler.system.clock import monotonic

_READ_AT_ONCE = 2**18
# A loss after fewer idle seconds is likelier a crash, and no reason for a handshake each time.
_LEAST_IDLE = 0.5
_NO_AUTH = httpx.Auth()


class Exchanges:
    """Takes each flight to its server, and lands it once, unless its carrier is cancelled first.

    There are three ways: a plain connection; pyreqwest, for TLS, HTTP/2 and proxies; and the
    batch's whole client, for uploads and httpx's own transport.
    """

    def __init__(self, mix: Mix, judge: Judge, tokens: HeldTokens, land: Land) -> None:
        self.judge = judge
        self._mix, self._tokens, self._land = mix, tokens, land
        self._loop = asyncio.get_running_loop()
        self._connections = Connections()
        self._pools: dict[Way, Pool | None] = {}
        self._transports: dict[ConnectionOptions, PyreqwestTransport] = {}
        self._answered_at: dict[Way, float] = {}  # the latest reply that left a connection open
        self._tasks: set[asyncio.Task[None]] = set()

    def get_ready(self, way: Way) -> None:
        """Reading the trusted certificates takes a while, which no request should be timed with."""
        if not (suits_plain(way) or way.route.uses_httpx):
            self._transport_for(way.route.connection_options)

    def send(self, flight: Flight) -> None:
        """It does not land before this returns."""
        try:
            request = flight.request = self._mix.request(flight.index)
            if command := request.way.token_command:
                flight.token = self._tokens.current(command)
                if flight.token is None:
                    self.carry(flight, self._with_new_token, command)
                    return
            self._send(flight)
        except (ValueError, InputError, httpx.InvalidURL) as error:
            flight.carrier = self._loop.call_soon(self._refuse, flight, error)

    def carry(
        self, flight: Flight, work: Callable[..., Coroutine[Any, Any, None]], *arguments: Any
    ) -> None:
        """Go on in a task, which calls `work(flight, *arguments)`."""
        task = flight.carrier = self._loop.create_task(work(flight, *arguments))
        self._tasks.add(task)
        task.add_done_callback(self._note_done)

    def land(self, flight: Flight, result: Result, ended: float) -> None:
        if flight.carrier is None:  # A transport can miss a cancellation.
            return
        if flight.token and result.status == 401:
            self._tokens.note_refusal(flight.token)
        self._land(flight, result, ended)

    def fail(self, flight: Flight, outcome: Outcome) -> None:
        self.land(flight, self.judge.of_fault(flight, outcome), monotonic())

    def close_idle(self) -> None:
        for pool in filter(None, self._pools.values()):
            pool.close_idle()

    def _note_done(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled():
            task.result()  # An error here is a fault of ours, which ends the process.

    def _send(self, flight: Flight) -> None:
        request = flight.request
        if (way := request.way) not in self._pools:
            self._pools[way] = Pool(way.route, self) if suits_plain(way) else None
        if (pool := self._pools[way]) and not request.spec.is_upload:
            pool.send(flight)
        else:
            self.carry(flight, self._through_transport)

    def _transport_for(self, options: ConnectionOptions) -> PyreqwestTransport:
        if options not in self._transports:
            self._transports[options] = PyreqwestTransport(options)
        return self._transports[options]

    def _refuse(self, flight: Flight, error: Exception) -> None:
        self.fail(flight, failure("request", f"the request cannot be sent: {error}"))

    async def _with_new_token(self, flight: Flight, command: tuple[str, ...]) -> None:
        flight.token = await self._tokens.renewed(command)
        try:
            self._send(flight)
        except (ValueError, httpx.InvalidURL) as error:
            self._refuse(flight, error)

    async def _through_transport(self, flight: Flight) -> None:
        spec, route = flight.request.spec, flight.request.way.route
        if route.may_change_to_httpx and beyond_pyreqwest(spec, None):
            route = route._replace(uses_httpx=True)
        route = self._connections.routes.adjusted(route)
        exchange = self._by_client if route.uses_httpx or spec.is_upload else self._by_pyreqwest
        idle = flight.sent - self._answered_at.get(flight.request.way, -inf)
        try:
            result, ended = await exchange(flight, route)
        except (httpx.HTTPError, httpx.InvalidURL, OSError, ValueError) as error:
            outcome = self._outcome_of(error, route)
            is_lost = outcome.kind == "reset" and not isinstance(error, Malformed | Unreadable)
            is_stale = is_lost and self._note_loss(flight, route, idle)
            self.fail(flight, stale() if is_stale else outcome)
        else:
            self.land(flight, result, ended)

    async def _by_pyreqwest(self, flight: Flight, route: Route) -> tuple[Result, float]:
        request, options = flight.request, route.connection_options
        if request.repeated is None or request.repeated[0] != (flight.token, options):
            built = request.built(flight.token)
            repeater = self._transport_for(options).repeater(built)
            request.repeated = ((flight.token, options), built, repeater)
        _, built, begin = request.repeated
        begun = await begin()
        headers, most = dict(begun.headers), min(request.way.config.max_reply_bytes, _READ_AT_ONCE)
        self._note_reply(request.way, headers)
        if stated := headers.get("keep-alive"):
            self._connections.routes.note_keep_alive(route, keep_alive_of(stated), is_first=False)
        if begun.body.left > most or not is_simple(headers):
            response = begun.response()
            response.request = built
            return (await self.judge.read(flight, response))[:2]
        flight.status = begun.status
        try:
            body = b"".join([part async for part in begun.body])
        finally:
            await begun.body.aclose()
        ended = monotonic()
        return self.judge.of_reply(flight, headers, body), ended

    async def _by_client(self, flight: Flight, route: Route) -> tuple[Result, float]:
        lease, built = await self._connections.borrow(route, contextlib.nullcontext), None
        try:
            built = flight.request.built(flight.token)
            response = await lease.client.start(built, _NO_AUTH)
            lease.note_reply(response.http_version, headers := dict(response.headers.items()))
            self._note_reply(flight.request.way, headers)
            result, ended, lease.answered = await self.judge.read(flight, response)
        except httpx.HTTPError as error:
            lease.keeps = lease.keeps and not isinstance(error, httpx.ConnectError)
            raise fault_of(built, error) or error from None
        finally:
            self._connections.give_back(lease)
        return result, ended

    def _note_reply(self, way: Way, headers: dict[str, str]) -> None:
        if not will_close("", headers):
            self._answered_at[way] = monotonic()

    def _note_loss(self, flight: Flight, route: Route, idle: float) -> bool:
        """Whether it was stale. The transports do not say which connection they took."""
        options = route.connection_options
        is_reused = options.reuse and idle < options.idle_timeout
        is_stale = is_reused and not flight.status and monotonic() - flight.sent <= CROSSING
        if is_stale and idle >= _LEAST_IDLE:
            self._connections.routes.note_keep_alive(route, KeepAlive(idle, inf), is_first=False)
        return is_stale

    def _outcome_of(self, error: Exception, route: Route) -> Outcome:
        if isinstance(error, Unreadable):
            self._connections.routes.change_to_httpx(route)
            return broken(Malformed(str(error)))
        if isinstance(error, FileFault):
            return failure("request", f"a file cannot be sent: {error}")
        if isinstance(error, ProxyRefused):
            return refused_by_proxy(route)
        was_sent = isinstance(error, httpx.HTTPError)
        return unanswered(error, route.origin, proxy_of(route), was_sent=was_sent)
