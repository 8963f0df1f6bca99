"""The protocol between a run's owner and those who attach to it.

Each message is MessagePack, after four bytes that give its length. The client speaks first, with
a `Hello`, and the owner answers with its own. They go on only if the versions are equal, so
`Hello` itself must never change. After that the client sends requests, each with a number of its
choosing. Every request gets exactly one last reply with that number, in whatever order they are
ready. A `Watch` gets a reply for each snapshot before its last.
"""

import asyncio
import io
import os
from functools import cache, reduce
from operator import or_
from pathlib import Path
from typing import Any, TypeVar, get_args

import msgspec
import numpy as np

from scheduler.api import commands, queries
from scheduler.api.control import Command, Query, RunGone
from scheduler.model import errors
from scheduler.model.settings import SettingError

# Raise it with any change to a message, a command, a query, an answer or a snapshot.
VERSION = 7
MOST_HELLO_BYTES = 1024
MOST_REQUEST_BYTES = 2**28
MOST_REPLY_BYTES = 2**30
MOST_OPEN_REQUESTS = 16

T = TypeVar("T")
_ERRORS: dict[str, type[ValueError]] = {
    kind.__name__: kind
    for kind in (
        *(errors.InputError, errors.BadRows, errors.MissingSecrets, errors.NeedsConsent),
        *(errors.WhichSheet, SettingError, RunGone),
    )
}


class Hello(msgspec.Struct, frozen=True):
    """The first message each way."""

    protocol: int
    release: str


class Request(msgspec.Struct, frozen=True, tag=True):
    """A message from a client."""

    number: int


class Call(Request, frozen=True):
    """Apply a command or answer a query. It is decoded later, so a bad one is only refused."""

    message: msgspec.Raw


class Watch(Request, frozen=True):
    """Send snapshots until the run is closed."""


class Withdraw(Request, frozen=True):
    """The caller of the request with this number was cancelled. It needs no reply of its own."""


class Refusal(msgspec.Struct, frozen=True):
    """An error that is meant for the user, with the attributes by which a face acts on it."""

    kind: str
    text: str
    attributes: dict[str, Any] = {}

    @classmethod
    def of(cls, error: ValueError) -> "Refusal":
        text = str(error).encode(errors="replace").decode()  # A file's name may not be text.
        if type(error) not in _ERRORS.values():
            return cls("InputError", text)
        return cls(type(error).__name__, text, vars(error))

    def error(self) -> ValueError:
        kind = _ERRORS[self.kind]
        error = kind.__new__(kind, self.text)
        vars(error).update(self.attributes)
        return error


class Reply(msgspec.Struct, frozen=True, omit_defaults=True):
    """A message from the owner. With neither a value nor a refusal, the request has just ended."""

    number: int
    value: msgspec.Raw = msgspec.Raw()
    refusal: Refusal | None = None
    is_last: bool = True


def _kinds_in(module: object, base: type) -> list[type]:
    kinds = (kind for kind in vars(module).values() if isinstance(kind, type))
    return [kind for kind in kinds if issubclass(kind, base) and kind is not base]


COMMANDS, QUERIES = _kinds_in(commands, Command), _kinds_in(queries, Query)
MESSAGE: Any = reduce(or_, COMMANDS + QUERIES)
REQUEST: Any = Call | Watch | Withdraw


def answer_type(query: Query[T]) -> type[T]:
    base: Any = getattr(type(query), "__orig_bases__")[0]  # noqa: B009
    kind: type[T] = get_args(base)[0]
    return kind


def encode(value: object) -> bytes:
    return msgspec.msgpack.encode(value, enc_hook=_encode_other)


def decode(data: bytes | msgspec.Raw, kind: type[T]) -> T:
    """Raises msgspec.DecodeError."""
    value: T = _decoder(kind).decode(data)  # type: ignore[arg-type]
    return value


def send(writer: asyncio.StreamWriter, message: object) -> None:
    """It never waits."""
    data = encode(message)
    if not writer.is_closing():
        writer.write(len(data).to_bytes(4, "big") + data)


async def receive(reader: asyncio.StreamReader, kind: type[T], most_bytes: int) -> T:
    """Raises ConnectionError if the other side has gone, or does not keep to the protocol."""
    try:
        size = int.from_bytes(await reader.readexactly(4), "big")
        if size > most_bytes:
            raise ConnectionError(f"a message of {size:,} bytes is too long")
        return decode(await reader.readexactly(size), kind)
    except (EOFError, OSError, RecursionError, msgspec.DecodeError) as error:
        raise ConnectionError(str(error)) from None


@cache
def _decoder(kind: Any) -> msgspec.msgpack.Decoder[Any]:
    return msgspec.msgpack.Decoder(kind, dec_hook=_decode_other)


def _encode_other(value: object) -> object:
    if isinstance(value, Path):  # The two sides may be in different folders.
        return os.fsencode(value.absolute())
    if isinstance(value, np.ndarray):
        np.save(file := io.BytesIO(), value, allow_pickle=False)
        return file.getbuffer()
    if isinstance(value, np.generic):
        return value.item()
    raise NotImplementedError(f"{type(value).__name__} cannot be sent")


def _decode_other(kind: type, data: Any) -> object:
    if kind is Path:
        return Path(os.fsdecode(data))
    return np.load(io.BytesIO(data), allow_pickle=False)
