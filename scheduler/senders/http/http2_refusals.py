"""Reading an HTTP/2 server's GOAWAY and REFUSED_STREAM on behalf of httpcore.

A GOAWAY names the last stream that the server will process, and replies up to that one still
follow it. The h2 library takes it for the end of the connection, and so loses those replies.
httpcore sends later streams again by itself. So GOAWAY frames are kept from both.
"""

from collections.abc import Awaitable, Callable

from scheduler.senders.http.options import Unprocessed

_HEAD_SIZE = 9
_RST_STREAM, _GOAWAY = 3, 7
_REFUSED_STREAM = (7).to_bytes(4)
_STREAM_BITS = 2**31 - 1

Read = Callable[[int, float | None], Awaitable[bytes]]


class RefusalFilter:
    """Stands in for the `read` of a connection that carries one stream at a time."""

    def __init__(self, read: Read) -> None:
        self.stream = 0  # the id of the one under way
        self.last_stream: int | None = None  # once a GOAWAY has come
        self._read = read
        self._refused: int | None = None
        self._partial = bytearray()

    async def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        """Whole frames. Raises `Unprocessed` once the server has declined the stream."""
        while True:
            if self._refused == self.stream:
                raise Unprocessed("REFUSED_STREAM")
            if self.last_stream is not None and self.stream > self.last_stream:
                raise Unprocessed("GOAWAY")
            data = await self._read(max_bytes, timeout)
            if not data:
                return b""
            if frames := self._filter(data):
                return frames

    def _filter(self, data: bytes) -> bytes:
        partial, passed = self._partial, []
        partial += data
        while len(partial) >= (size := _HEAD_SIZE + int.from_bytes(partial[:3])):
            frame = partial[:size]
            del partial[:size]
            kind, first_field = frame[3], frame[_HEAD_SIZE : _HEAD_SIZE + 4]
            if kind == _GOAWAY and len(first_field) == 4:
                self.last_stream = int.from_bytes(first_field) & _STREAM_BITS
            elif kind == _RST_STREAM and first_field == _REFUSED_STREAM:
                self._refused = int.from_bytes(frame[5:_HEAD_SIZE]) & _STREAM_BITS
            else:
                passed.append(frame)
        return b"".join(passed)
