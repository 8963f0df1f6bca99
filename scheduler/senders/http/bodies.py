"""Reading a reply's body: whole, decompressed, within a cap, and without stalling the loop."""

import asyncio
from collections.abc import Awaitable, Callable

import httpx

from scheduler.senders.http.decompression import decompressed

_NO_STREAM = httpx.ByteStream(b"")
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
        async for chunk in decompressed(response, headers):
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
