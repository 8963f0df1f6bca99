"""Decompressing gzip and deflate in small steps, and noticing when the data stops short."""

import zlib
from collections.abc import AsyncIterator

import httpx

INFLATED_ENCODINGS = ("gzip", "x-gzip", "deflate")
_EITHER_HEADER = zlib.MAX_WBITS | 32
_INPUT_STEP = 2**14
_OUTPUT_STEP = 2**16
_PADDING = b"\0\r\n "
_GZIP_MAGIC = b"\x1f\x8b"


class CutShort(httpx.DecodingError):
    """Compressed data that was sound as far as it went, but did not reach its end."""


async def inflated(chunks: AsyncIterator[bytes], *, may_be_empty: bool) -> AsyncIterator[bytes]:
    """Every member of the data in turn. Each must be whole, with its checksum.

    What follows a member and does not begin another is dropped, as browsers do.
    """
    member, held = None, b""
    try:
        async for chunk in chunks:
            for start in range(0, len(chunk), _INPUT_STEP):
                data, held = held + chunk[start : start + _INPUT_STEP], b""
                while data:
                    if member is not None and member.eof:
                        data = data.lstrip(_PADDING)
                        if _GZIP_MAGIC.startswith(data):  # The next bytes will tell.
                            held = data
                            break
                        if not data.startswith(_GZIP_MAGIC):
                            async for _ in chunks:
                                yield b""  # so that the reader can give way
                            return
                    if member is None or member.eof:
                        member = zlib.decompressobj(_EITHER_HEADER)
                    yield member.decompress(data, _OUTPUT_STEP)
                    data = member.unused_data if member.eof else member.unconsumed_tail
    except zlib.error as error:
        raise httpx.DecodingError(str(error)) from None
    if held or not (member.eof if member else may_be_empty):
        raise CutShort("the compressed data stops before its end")
