"""Undoing a reply's content encodings, a little at a time.

httpx's decoders fall short in three ways. They inflate whatever the network gives them in one
call, so a few kilobytes can fill memory. They stop at the end of a gzip's first member. And they
take data that stops halfway for whole.
"""

import asyncio
import sys
import zlib
from collections.abc import AsyncIterable, AsyncIterator, Callable, Iterator
from typing import Protocol

import brotli  # type: ignore[import-untyped]
import httpx

from scheduler.senders.http.options import CutShort

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_STEP = 2**16  # of input and of output, after which the rest of the loop gets a turn
_MEMBERS_PER_TURN = 64
_MOST_ENCODINGS = 5
_PADDING = b"\0\r\n "
_GZIP_MAGIC = b"\x1f\x8b"


class _Member(Protocol):
    """One compressed stream. A body may hold several, one after another."""

    starts: tuple[bytes, ...]  # how a further one begins
    rest: bytes | None  # what followed it, once it has ended

    def feed(self, data: bytes) -> Iterator[bytes]: ...


class _Deflate:
    """With gzip's header, zlib's or none, since servers mix up the names of all three."""

    starts: tuple[bytes, ...] = (_GZIP_MAGIC,)

    def __init__(self) -> None:
        self.rest: bytes | None = None
        self._inflater: zlib._Decompress | None = None
        self._first = b""

    def feed(self, data: bytes) -> Iterator[bytes]:
        if self._inflater is None:
            data = self._first = self._first + data
            if len(data) < 2:
                return
            is_zlib = data[0] & 0x8F == 8 and int.from_bytes(data[:2]) % 31 == 0
            has_header = is_zlib or data.startswith(_GZIP_MAGIC)
            self._inflater = zlib.decompressobj(32 + 15 if has_header else -15)
        inflater = self._inflater
        while not inflater.eof and (part := inflater.decompress(data, _STEP)):
            yield part
            data = inflater.unconsumed_tail
        if inflater.eof:
            self.rest = inflater.unused_data


class _Brotli:
    starts: tuple[bytes, ...] = ()

    def __init__(self) -> None:
        self.rest: bytes | None = None
        self._inflater = brotli.Decompressor()

    def feed(self, data: bytes) -> Iterator[bytes]:
        inflater = self._inflater
        while not inflater.is_finished():
            part, data = inflater.process(data, output_buffer_limit=_STEP), b""
            if not part and inflater.can_accept_more_data():
                break
            yield part
        if inflater.is_finished():
            self.rest = b""


class _Zstd:
    # A frame of data, or one of the 16 kinds that are skipped.
    starts = (b"\x28\xb5\x2f\xfd", *(bytes([0x50 + n]) + b"\x2a\x4d\x18" for n in range(16)))

    def __init__(self) -> None:
        self.rest: bytes | None = None
        self._inflater = zstd.ZstdDecompressor()

    def feed(self, data: bytes) -> Iterator[bytes]:
        inflater = self._inflater
        yield inflater.decompress(data, _STEP)
        while not (inflater.eof or inflater.needs_input):
            yield inflater.decompress(b"", _STEP)
        if inflater.eof:
            self.rest = inflater.unused_data


_FORMATS: dict[str, Callable[[], _Member]] = {
    "gzip": _Deflate,
    "x-gzip": _Deflate,
    "deflate": _Deflate,
    "br": _Brotli,
    "zstd": _Zstd,
}


def decompressed(response: httpx.Response, headers: dict[str, str]) -> AsyncIterable[bytes]:
    """The reply's body. One in an encoding that is not known is kept as it came.

    `headers` are the reply's. Those that describe the compressed form are taken out of them.
    Reading raises `CutShort`, `httpx.DecodingError` or `httpx.TransportError`.
    """
    assert isinstance(response.stream, httpx.AsyncByteStream)
    body: AsyncIterable[bytes] = response.stream  # `aiter_raw` would pass it on, at a cost.
    stated = headers.get("content-encoding", "")
    if not stated and headers.get("transfer-encoding", "chunked") == "chunked":
        return body
    names = f"{stated},{headers.get('transfer-encoding', '')}".lower().replace(",", " ").split()
    names = [name for name in names if name not in ("identity", "none", "chunked")]
    if not 0 < len(names) <= _MOST_ENCODINGS or not _FORMATS.keys() >= set(names):
        return body
    headers.pop("content-encoding", None)
    headers.pop("content-length", None)
    may_be_empty = _may_be_empty(response)
    for name in reversed(names):
        body = _undone(body, name, may_be_empty)
    return body


def _may_be_empty(response: httpx.Response) -> bool:
    """Whether a compressed body of no bytes at all is whole, rather than cut at its start."""
    status, headers = response.status_code, response.headers
    if response.request.method == "HEAD" or status >= 300 or status in (204, 205):
        return True
    # These mark their own end, so the transport would have noticed a cut.
    is_chunked = "chunked" in headers.get("transfer-encoding", "").lower()
    return is_chunked or response.http_version == "HTTP/2" or headers.get("content-length") == "0"


async def _undone(
    body: AsyncIterable[bytes], name: str, may_be_empty: bool
) -> AsyncIterator[bytes]:
    """Every member must be whole, with its checksum.

    What follows a member and does not begin another is dropped, as browsers do.
    """
    member, members, is_empty, is_junk, held = _FORMATS[name](), 1, True, False, b""
    async for step in _steps(body):
        data, held, is_empty = held + step, b"", False
        while data and not is_junk:
            if member.rest is not None:
                data = data.lstrip(_PADDING)
                if not data.startswith(member.starts):
                    is_junk = not any(start.startswith(data) for start in member.starts)
                    held = b"" if is_junk else data  # The next bytes will tell.
                    break
                member, members = _FORMATS[name](), members + 1
                if members % _MEMBERS_PER_TURN == 0:
                    await asyncio.sleep(0)
            try:
                for part in member.feed(data):
                    yield part
            except (zlib.error, brotli.error, zstd.ZstdError):
                raise httpx.DecodingError(f"it is damaged, or is not {name} as it says") from None
            data = member.rest or b""
    if not (may_be_empty if is_empty else member.rest is not None and not held):
        raise CutShort("the compressed data stops before its end")


async def _steps(body: AsyncIterable[bytes]) -> AsyncIterator[bytes]:
    """It gives way by itself, since junk and empty members never reach the reader."""
    size = 0
    async for chunk in body:
        for start in range(0, len(chunk), _STEP):
            yield (step := chunk[start : start + _STEP])
            size += len(step)
            if size >= _STEP:
                size = 0
                await asyncio.sleep(0)
