"""The `Control` of a run that another process owns."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, Self, TypeVar

import msgspec

from scheduler import __version__
from scheduler.api import sockets, wire
from scheduler.api.control import Command, Ending, Query, Receipt, RunGone
from scheduler.api.snapshots import RunSnapshot
from scheduler.model.errors import InputError

T = TypeVar("T")
_HELLO_WITHIN = 10.0
_GONE = "the process that owned the run has ended"


class NotListening(InputError):
    """No process serves the run's socket."""


class RemoteControl:
    """A connection to a run's owner. Closing it, or dying, leaves the run going."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._writer = writer
        self._numbers = count()
        self._inboxes: dict[int, asyncio.Queue[wire.Reply | None]] = {}  # None: the owner is gone
        self._room = asyncio.Semaphore(wire.MOST_OPEN_REQUESTS)
        self._reading = asyncio.ensure_future(self._read(reader))

    @classmethod
    async def connect(cls, run_file: Path) -> Self:
        """Raises NotListening, or InputError if the owner is there but cannot be talked to."""
        try:
            reader, writer = await sockets.connect(sockets.address_of(run_file))
        except OSError:
            raise NotListening(f"{run_file}: the run is not live") from None
        with contextlib.ExitStack() as undo:
            undo.callback(writer.close)
            wire.send(writer, wire.Hello(wire.VERSION, __version__))
            try:
                async with asyncio.timeout(_HELLO_WITHIN):
                    hello = await wire.receive(reader, wire.Hello, wire.MOST_HELLO_BYTES)
            except TimeoutError:
                raise InputError(
                    f"{run_file}: its owner does not answer; it may be suspended, or very busy"
                ) from None
            except ConnectionError:
                raise NotListening(f"{run_file}: its owner hung up") from None
            if hello.protocol != wire.VERSION:
                raise InputError(
                    f"{run_file}: it is live in Sluiceway {hello.release}, which speaks protocol "
                    f"{hello.protocol} and not {wire.VERSION}. Attach to it with that version"
                )
            undo.pop_all()
        return cls(reader, writer)

    async def apply(self, command: Command) -> Receipt:
        async with self._request(_call(command)) as (number, inbox):
            try:
                reply = await inbox.get()
            except asyncio.CancelledError:  # Only the owner can say whether it is too late.
                wire.send(self._writer, wire.Withdraw(number))
                if (reply := await inbox.get()) and not reply.value and not reply.refusal:
                    raise
            if reply is None:
                raise RunGone(f"{_GONE} before it said whether that took effect")
            return _value(reply, Receipt)

    async def query(self, query: Query[T]) -> T:
        async with self._request(_call(query)) as (_, inbox):
            return _value(await inbox.get(), wire.answer_type(query))

    async def watch(self) -> AsyncGenerator[RunSnapshot, None]:
        async with self._request(wire.Watch) as (_, inbox):
            while True:
                snapshot = _value(await inbox.get(), RunSnapshot)
                events = list(snapshot.events)
                while not inbox.empty() and not snapshot.is_closed:
                    snapshot = _value(inbox.get_nowait(), RunSnapshot)
                    events += snapshot.events
                yield msgspec.structs.replace(snapshot, events=events)
                if snapshot.is_closed:
                    return

    async def close(self) -> Ending:
        self._writer.transport.abort()
        await asyncio.wait([self._reading])
        return Ending()

    @contextlib.asynccontextmanager
    async def _request(
        self, numbered: Callable[[int], wire.Request]
    ) -> AsyncIterator[tuple[int, asyncio.Queue[wire.Reply | None]]]:
        await self._room.acquire()
        if self._reading.done():
            self._room.release()
            raise RunGone(_GONE)
        number = next(self._numbers)
        inbox = self._inboxes[number] = asyncio.Queue()
        wire.send(self._writer, numbered(number))
        try:
            yield number, inbox
        finally:
            if number in self._inboxes:
                wire.send(self._writer, wire.Withdraw(number))

    async def _read(self, reader: asyncio.StreamReader) -> None:
        try:
            with contextlib.suppress(ConnectionError):
                while True:
                    reply = await wire.receive(reader, wire.Reply, wire.MOST_REPLY_BYTES)
                    self._inboxes[reply.number].put_nowait(reply)
                    if reply.is_last:
                        del self._inboxes[reply.number]
                        self._room.release()
        finally:
            self._writer.close()
            while self._inboxes:
                self._inboxes.popitem()[1].put_nowait(None)
                self._room.release()


def _call(message: Command | Query[Any]) -> Callable[[int], wire.Request]:
    try:
        encoded = wire.encode(message)
    except (UnicodeEncodeError, OverflowError) as error:
        raise InputError(f"that cannot be sent to the run's owner: {error}") from None
    if len(encoded) > wire.MOST_REQUEST_BYTES - 64:
        raise InputError("that is too large to send to the run's owner: save it as a file")
    return partial(wire.Call, message=msgspec.Raw(encoded))


def _value(reply: wire.Reply | None, kind: type[T]) -> T:
    if reply is not None and reply.refusal is not None:
        raise reply.refusal.error()
    if reply is None or not reply.value:
        raise RunGone(_GONE)
    return wire.decode(reply.value, kind)
