"""HTTP/1.1 straight onto the loop's sockets, at a fraction of the cost of the batch's client.

Only the moving of bytes is done here. The request is the one that a batch builds, and the reply is
read by the same lenient readers and judged by the same code.
"""

import asyncio
import errno
import os
import re
import sys
from collections.abc import Callable, Coroutine
from typing import Any, Protocol

import httpx

from scheduler.model.work import Outcome, failure
from scheduler.senders.http.faults import broken, unanswered
from scheduler.senders.http.options import CONNECT_TIMEOUT, Malformed
from scheduler.senders.http.reply_heads import HeadReader
from scheduler.senders.http.routes import Route
from scheduler.senders.load.flights import Flight, Result
from scheduler.senders.load.judging import Judge
from scheduler.senders.load.keeping import CROSSING, Keeping, stale
from scheduler.senders.load.mix import Way
from scheduler.senders.load.plain_messages import Body, ReplyHead, gist_of, written
from scheduler.system.clock import monotonic

_MOST_HEADS = 1024
_MOST_REMEMBERED = 2**13  # bytes of a head, and of a body
# A server may close after a reply without saying so. Until one has shown that it does not, a
# connection rests this long before it is used again, or the next request would be lost on it.
_FIRST_REST = 0.005
_ADDRESS_KEPT = 1.0  # seconds
_NO_PORT = "this machine has no free port to connect from: reuse connections, or offer less"
_CLOSED = "the server closed it before its reply was whole"


def suits_plain(way: Way) -> bool:
    """A lane that names a transport gets that one."""
    options = way.route.connection_options
    is_direct = not (options.proxy or options.http2_without_tls or way.config.options.transport)
    return is_direct and way.route.origin.scheme == "http"


class Owner(Protocol):
    """Where a pool's flights go on from it."""

    judge: Judge

    def carry(
        self, flight: Flight, work: Callable[..., Coroutine[Any, Any, None]], *arguments: Any
    ) -> None: ...

    def land(self, flight: Flight, result: Result, ended: float) -> None: ...

    def fail(self, flight: Flight, outcome: Outcome) -> None: ...


class Pool:
    """The connections of one lane to one origin. It opens another whenever none is idle."""

    def __init__(self, route: Route, owner: Owner) -> None:
        self.owner, self.reuses = owner, route.connection_options.reuse
        self.idle: dict[Connection, float] = {}  # each with the time until which it may be used
        self.heads: dict[tuple[bytes, ...], ReplyHead] = {}  # recent ones, by their gist
        self.keeping = Keeping()
        self._origin = route.origin
        self._address, self._address_until = route.origin.host, 0.0

    def send(self, flight: Flight) -> None:
        """Raises ValueError or `httpx.InvalidURL` if it cannot be written."""
        data = written(flight.request, flight.token)
        while self.idle:
            connection, until = self.idle.popitem()
            if flight.sent >= until or not connection.is_open:
                connection.cancel()
            elif self.keeping.is_proven:
                return connection.send(flight, data)
            else:
                return self.owner.carry(flight, self._after_a_rest, connection, data)
        return self.owner.carry(flight, self._on_a_new_one, data)

    def close_idle(self) -> None:
        """Those that the server may be about to close."""
        now = monotonic()
        for connection in [each for each, until in self.idle.items() if until <= now]:
            connection.cancel()

    async def _after_a_rest(self, flight: Flight, connection: "Connection", data: bytes) -> None:
        began = monotonic()
        try:
            await asyncio.sleep(connection.answered_at + _FIRST_REST - began)
        except asyncio.CancelledError:
            connection.cancel()
            raise
        flight.sent += monotonic() - began
        if connection.is_open:
            connection.send(flight, data)
        else:
            await self._on_a_new_one(flight, data)

    async def _on_a_new_one(self, flight: Flight, data: bytes) -> None:
        origin, connection = self._origin, Connection(self)
        is_known = monotonic() < self._address_until
        host = self._address if is_known else origin.host
        # Windows takes 2 s to give up on an address of localhost that nothing listens on.
        racing: dict[str, Any] = {"happy_eyeballs_delay": 0.1} if sys.platform == "win32" else {}
        try:
            async with asyncio.timeout(CONNECT_TIMEOUT):
                transport, _ = await asyncio.get_running_loop().create_connection(
                    lambda: connection, host, origin.port, **racing
                )
        except OSError as error:
            if error.errno == errno.EADDRNOTAVAIL and self._address_until:
                return self.owner.fail(flight, failure("request", _NO_PORT))
            failed = httpx.ConnectError(_in_words(error))
            return self.owner.fail(flight, unanswered(failed, origin, None, was_sent=False))
        if not connection.is_open:
            return self.owner.fail(flight, broken(httpx.ReadError("the server closed it at once")))
        if not is_known and (peer := transport.get_extra_info("peername")):
            self._address, self._address_until = peer[0], monotonic() + _ADDRESS_KEPT
        return connection.send(flight, data)


class Connection(asyncio.Protocol):
    """Carries one request at a time.

    A reply that comes in one piece and needs no decoding is judged at once. Any other is handed
    to a task as an `httpx.Response`, which is read as a batch reads one.
    """

    _transport: asyncio.Transport

    def __init__(self, pool: Pool) -> None:
        self.answered_at, self._is_given_up = 0.0, False
        self._pool = pool
        self._flight: Flight | None = None  # whose reply has not begun
        self._reader: HeadReader | None = None  # of a head that has come in part
        self._body: Body | None = None  # that has come in part

    @property
    def is_open(self) -> bool:
        return not self._transport.is_closing()

    @property
    def _is_reused(self) -> bool:
        """And nothing of a further reply has come."""
        return bool(self.answered_at) and self._reader is None

    def send(self, flight: Flight, data: bytes) -> None:
        self._flight, flight.carrier = flight, self
        self._transport.write(data)

    def cancel(self) -> None:
        self._flight, self._is_given_up = None, True
        self._pool.idle.pop(self, None)
        self._transport.abort()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = transport  # type: ignore[assignment]

    def eof_received(self) -> None:
        self.connection_lost(None)

    def connection_lost(self, error: Exception | None) -> None:
        flight, pool, body, self._body = self._flight, self._pool, self._body, None
        if self._is_reused and not (flight or body or self._is_given_up):
            pool.keeping.note_close(monotonic() - self.answered_at)
        self.cancel()
        failed = httpx.ReadError(_in_words(error) if error else _CLOSED)
        if flight and self._is_reused and monotonic() - flight.sent <= CROSSING:
            pool.keeping.note_close(flight.sent - self.answered_at)
            pool.owner.fail(flight, stale())
        elif flight:
            pool.owner.fail(flight, broken(failed))
        elif body:
            body.end(None if body.ends_with_connection and not error else failed)

    def data_received(self, data: bytes) -> None:
        now, flight = monotonic(), self._flight
        if flight is None:
            return self._body.feed(data) if self._body else self.cancel()
        end, heads = data.find(b"\r\n\r\n", 0, _MOST_REMEMBERED) + 4, self._pool.heads
        gist = gist_of(data, end) if end > 3 and self._reader is None else ()
        if head := heads.get(gist):
            return self._take_reply(flight, head, data[end:], now)
        reader = self._reader or HeadReader()
        try:
            found = reader.feed(data)
        except Malformed as error:
            self.cancel()
            return self._pool.owner.fail(flight, broken(error))
        self._reader = None if found else reader
        if found is None:
            return None
        head, rest = ReplyHead(found[0]), found[1]
        if gist and end + len(rest) == len(data):
            if len(heads) >= _MOST_HEADS:
                heads.clear()
            heads[gist] = head
        return self._take_reply(flight, head, rest, now)

    def _take_reply(self, flight: Flight, head: ReplyHead, data: bytes, now: float) -> None:
        pool, spec = self._pool, flight.request.spec
        self._flight, flight.status = None, head.status
        if self.answered_at:
            pool.keeping.is_proven = True
        may_be_whole = head.is_simple and len(data) <= flight.request.way.config.max_reply_bytes
        if not (may_be_whole and len(data) == head.length and spec.method != "HEAD"):
            body = Body(head, spec.http_method, self._transport)
            body.feed(data)
            if not (may_be_whole and body.leaves_connection_fit):
                self._body = body
                return pool.owner.carry(flight, self._read, body)
            data = b"".join(body.pieces)
        if (judged := head.judged) and judged[0] == data and judged[1] == flight.index:
            result = judged[2]
        else:
            result = pool.owner.judge.of_reply(flight, head.headers, data)
            head.judged = (data, flight.index, result) if len(data) <= _MOST_REMEMBERED else None
        self._release(head, now)
        return pool.owner.land(flight, result, now)

    async def _read(self, flight: Flight, body: Body) -> None:
        try:
            result, ended, _ = await self._pool.owner.judge.read(flight, body.response())
        finally:
            self._body = None
            if not body.leaves_connection_fit:
                self.cancel()
        self._release(body.head, ended)
        self._pool.owner.land(flight, result, ended)

    def _release(self, head: ReplyHead, now: float) -> None:
        # What is unwritten is the rest of a request that was answered early.
        is_fit = self.is_open and not self._transport.get_write_buffer_size()
        seconds = min(head.idle_timeout, self._pool.keeping.idle_timeout)
        if is_fit and seconds and self._pool.reuses:
            self.answered_at = now
            self._pool.idle[self] = now + seconds
        else:
            self.cancel()


def _in_words(error: Exception) -> str:
    """Of a host with several addresses, the loop gives every one's error in one text."""
    if (code := re.search(r"\[Errno (\d+)", str(error))) and sys.platform != "win32":
        return os.strerror(int(code[1]))
    return str(error) or "it took too long"
