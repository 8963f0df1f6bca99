"""Reading a reply's body: whole, decompressed, within a cap, and without stalling the loop.

httpx decompresses gzip and deflate, but falls short in three ways. It inflates whatever the
network gives it in one call, so a few kilobytes can fill memory. It stops at the end of a gzip's
first member. And it takes data that stops halfway for whole. `_GuardedStream` stands between the
network and httpx's decoder to mend these.

Brotli and zstd can grow a single byte into megabytes, so no size of step would make httpx's
decoders for them safe. pyreqwest undoes those two, off the loop. A body in any other encoding, or
in several, is kept as it came.
"""

import asyncio
import zlib
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable
from typing import Any

import httpx

from scheduler.senders.http.options import CutShort

_DECODED_BY_HTTPX = {"gzip": "gzip", "x-gzip": "gzip", "deflate": "deflate"}
_EITHER_HEADER = zlib.MAX_WBITS | 32  # Servers mix up the names of gzip and deflate.
_COMPRESSED_STEP = 2**10  # It grows about a thousandfold at most.
_NO_STREAM = httpx.ByteStream(b"")
_PADDING = b"\0\r\n "
_GZIP_MAGIC = b"\x1f\x8b"
# A fast body never has to wait, so it must give way to the rest of the loop.
_CHUNKS_PER_TURN = 32
_BYTES_PER_TURN = 2**16


class TooLarge(httpx.RequestError):
    """A body that passed the cap on its size, once decompressed."""


async def read_body(
    response: httpx.Response,
    headers: dict[str, str],
    most_bytes: int,
    on_part: Callable[[bytes], None] | None = None,
    *,
    may_cut: bool = False,
    save: Callable[[bytes], Awaitable[None]] | None = None,
) -> list[bytes]:
    """The body in parts, which are slow to join if it is large. It closes the reply.

    `headers` are the reply's. Those that describe the compressed form are taken out of them.
    Of a body past `most_bytes` it gives the start if it `may_cut`, and nothing if it can `save` it.
    Raises `TooLarge`, `CutShort`, `httpx.DecodingError` or `httpx.TransportError`.
    """
    parts: list[bytes] = []
    size = size_at_last_turn = count = 0
    try:
        if not (may_cut or save):
            _refuse_by_length(response, headers, most_bytes)
        async for chunk in _decompressed(response, headers):
            for start in range(0, len(chunk), _BYTES_PER_TURN):
                parts.append(part := chunk[start : start + _BYTES_PER_TURN])
                size, count = size + len(part), count + 1
                if save is not None:
                    await save(part)
                if size > most_bytes:
                    if may_cut:
                        return parts
                    if save is None:
                        raise _too_large(most_bytes)
                    parts.clear()
                elif on_part is not None:
                    on_part(part)
                if size - size_at_last_turn >= _BYTES_PER_TURN or not count % _CHUNKS_PER_TURN:
                    size_at_last_turn = size
                    await asyncio.sleep(0)
    finally:
        await response.aclose()
        # httpx's reply and its stream hold each other, and would wait for the garbage collector.
        response.stream = _NO_STREAM
    return parts


def _refuse_by_length(response: httpx.Response, headers: dict[str, str], most_bytes: int) -> None:
    """A link to a huge file then costs no download."""
    length = headers.get("content-length", "")
    if length.isdecimal() and float(length) > most_bytes and "content-encoding" not in headers:
        has_body = response.request.method != "HEAD" and response.status_code not in (204, 304)
        if has_body and "transfer-encoding" not in headers:
            raise _too_large(most_bytes)


def _too_large(most_bytes: int) -> TooLarge:
    advice = "save replies as files, raise that limit, or ask with HEAD"
    return TooLarge(f"the reply is larger than {most_bytes:,} bytes: {advice}")


def _decompressed(response: httpx.Response, headers: dict[str, str]) -> AsyncIterable[bytes]:
    encoding = _DECODED_BY_HTTPX.get(headers.get("content-encoding", "").lower())
    if encoding is None:
        assert isinstance(response.stream, httpx.AsyncByteStream)
        return response.stream  # `aiter_raw` would pass on the same chunks, at a cost.
    response.headers["content-encoding"] = encoding
    response.stream = _GuardedStream(response)
    del headers["content-encoding"]
    headers.pop("content-length", None)
    return response.aiter_bytes()


def _may_be_empty(response: httpx.Response) -> bool:
    """Whether a compressed body of no bytes at all is whole, rather than cut at its start."""
    status, headers = response.status_code, response.headers
    if response.request.method == "HEAD" or status >= 300 or status in (204, 205):
        return True
    # These mark their own end, so the transport would have noticed a cut.
    is_chunked = "chunked" in headers.get("transfer-encoding", "").lower()
    return is_chunked or response.http_version == "HTTP/2" or headers.get("content-length") == "0"


class _GuardedStream(httpx.AsyncByteStream):
    """Compressed data in small steps. httpx has decoded each by the time it asks for the next.

    Every member must be whole, with its checksum. What follows a member and does not begin
    another is dropped, as browsers do.
    """

    def __init__(self, response: httpx.Response) -> None:
        assert isinstance(response.stream, httpx.AsyncByteStream)
        self._stream = response.stream
        self._may_be_empty = _may_be_empty(response)
        # httpx has no public way to ask whether the compressed data has reached its end.
        self._decoder: Any = response._get_content_decoder()

    async def __aiter__(self) -> AsyncIterator[bytes]:
        decoder, has_begun, is_junk, held = self._decoder, False, False, b""
        decoder.decompressor = zlib.decompressobj(_EITHER_HEADER)
        async for step in self._steps():
            data, held, has_begun = held + step, b"", True
            while data and not is_junk:
                if decoder.decompressor.eof:
                    data = data.lstrip(_PADDING)
                    if _GZIP_MAGIC.startswith(data):  # The next bytes will tell.
                        held = data
                        break
                    if not data.startswith(_GZIP_MAGIC):
                        is_junk = True
                        break
                    decoder.decompressor = zlib.decompressobj(_EITHER_HEADER)
                yield data
                data = decoder.decompressor.unused_data
        is_whole = decoder.decompressor.eof and not held if has_begun else self._may_be_empty
        if not is_whole:
            raise CutShort("the compressed data stops before its end")

    async def aclose(self) -> None:
        await self._stream.aclose()

    async def _steps(self) -> AsyncIterator[bytes]:
        """It gives way by itself, since junk and empty members never reach the reader."""
        count = 0
        async for chunk in self._stream:
            for start in range(0, len(chunk), _COMPRESSED_STEP):
                yield chunk[start : start + _COMPRESSED_STEP]
                count += 1
                if count % _CHUNKS_PER_TURN == 0:
                    await asyncio.sleep(0)
