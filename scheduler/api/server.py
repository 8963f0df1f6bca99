"""Serves a run's `Control` to other processes.

The run never waits for a client. Each request is a task of its own, and only that task waits
while its reply drains. A snapshot is made only when the one before has left, so a client that
stops reading costs nothing more. One that floods is read at a set pace, and one that breaks the
protocol is dropped.
"""

import asyncio
import contextlib
import logging
from collections.abc import Callable
from typing import Any

import msgspec

from scheduler import __version__
from scheduler.api import sockets, wire
from scheduler.api.control import Command, Control
from scheduler.model.errors import InputError

log = logging.getLogger("sluiceway")
_MOST_CLIENTS = 32
_HELLO_WITHIN = 5.0
_BETWEEN_REQUESTS = 0.005
_LAST_REPLIES_WITHIN = 0.2


class ControlServer:
    """Listens at one address at a time, and passes each client's requests to a `Control`."""

    def __init__(self, control: Control) -> None:
        self._control = control
        self._stop_listening: Callable[[], None] = lambda: None
        self._clients: dict[asyncio.Task[None], _Client] = {}

    @property
    def has_watchers(self) -> bool:
        return any(client.has_watched for client in self._clients.values())

    async def listen(self, address: str) -> None:
        """Clients that are already connected stay. Raises OSError."""
        self.stop_listening()
        self._stop_listening = await sockets.listen(address, self._accept)

    def stop_listening(self) -> None:
        stop, self._stop_listening = self._stop_listening, lambda: None
        stop()

    async def close(self) -> None:
        """Call it once the control is closed, so that watchers have a last snapshot to get."""
        self.stop_listening()
        if requests := [task for each in self._clients.values() for task in each.requests.values()]:
            await asyncio.wait(requests, timeout=_LAST_REPLIES_WITHIN)
        for serving in self._clients:
            serving.cancel()
        await asyncio.gather(*self._clients, return_exceptions=True)

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if len(self._clients) >= _MOST_CLIENTS:
            writer.close()
            return
        client = _Client(self._control, reader, writer)
        serving = asyncio.ensure_future(client.serve())
        self._clients[serving] = client
        serving.add_done_callback(self._clients.pop)


class _Client:
    def __init__(
        self, control: Control, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        self.requests: dict[int, asyncio.Task[None]] = {}
        self.has_watched = False
        self._control, self._reader, self._writer = control, reader, writer

    async def serve(self) -> None:
        try:
            with contextlib.suppress(ConnectionError, TimeoutError):
                async with asyncio.timeout(_HELLO_WITHIN):
                    hello = await wire.receive(self._reader, wire.Hello, wire.MOST_HELLO_BYTES)
                wire.send(self._writer, wire.Hello(wire.VERSION, __version__))
                while hello.protocol == wire.VERSION:
                    self._take(
                        await wire.receive(self._reader, wire.REQUEST, wire.MOST_REQUEST_BYTES)
                    )
                    await asyncio.sleep(_BETWEEN_REQUESTS)
        finally:
            self._writer.transport.abort()
            for task in self.requests.values():
                task.cancel()  # A command that has begun still goes on to its end.

    def _take(self, request: wire.Request) -> None:
        number = request.number
        if isinstance(request, wire.Withdraw):
            if number in self.requests:
                self.requests[number].cancel()
        elif number in self.requests or len(self.requests) >= wire.MOST_OPEN_REQUESTS:
            raise ConnectionError("too many requests are open")
        else:
            self.requests[number] = asyncio.ensure_future(self._see_through(request))

    async def _see_through(self, request: wire.Request) -> None:
        reply = wire.Reply(request.number)
        try:
            if isinstance(request, wire.Call):
                value = wire.encode(await self._call(request.message))
                reply = wire.Reply(request.number, msgspec.Raw(value))
            else:
                await self._watch(request.number)
        except (asyncio.CancelledError, ConnectionError):
            pass
        except ValueError as error:
            reply = wire.Reply(request.number, refusal=wire.Refusal.of(error))
        except Exception as error:
            log.info("A request from an attached client failed", exc_info=error)
            failed = InputError("the run met an unexpected error, and goes on; its log has more")
            reply = wire.Reply(request.number, refusal=wire.Refusal.of(failed))
        try:
            # It counts as open until there is room, so that unread replies cannot pile up.
            with contextlib.suppress(ConnectionError):
                await self._writer.drain()
        finally:
            del self.requests[request.number]
            wire.send(self._writer, reply)

    async def _call(self, encoded: msgspec.Raw) -> Any:
        try:
            message = wire.decode(encoded, wire.MESSAGE)
        except msgspec.DecodeError as error:
            raise InputError(f"the run cannot take that request: {error}") from None
        if isinstance(message, Command):
            return await self._control.apply(message)
        return await self._control.query(message)

    async def _watch(self, number: int) -> None:
        self.has_watched = True
        async with contextlib.aclosing(self._control.watch()) as snapshots:
            async for snapshot in snapshots:
                value = msgspec.Raw(wire.encode(snapshot))
                wire.send(self._writer, wire.Reply(number, value, is_last=False))
                await self._writer.drain()
