"""The bytes of a request on a plain connection, and the head and body of its reply."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator
from math import inf

import httpx

from scheduler.model.spec import check_header
from scheduler.providers.streams import assembler_for
from scheduler.senders.http.chunks import ChunkFilter
from scheduler.senders.http.options import Malformed
from scheduler.senders.http.reply_heads import Head
from scheduler.senders.http.requests import request_for
from scheduler.senders.http.routes import keep_alive_of, will_close
from scheduler.senders.load.flights import Result
from scheduler.senders.load.messages import Token
from scheduler.senders.load.mix import Request

_WITHOUT_BODY = (101, 204, 304)
_MOST_UNREAD = 64  # pieces, after which the server is made to wait


def written(request: Request, token: Token | None) -> bytes:
    """Raises ValueError or `httpx.InvalidURL`."""
    if request.written is None or request.written[0] is not token:
        headers = request.signed(token)
        for pair in headers.items():
            check_header(*pair)
        built, auth = request_for(request.spec, headers, None)
        built = next(auth.auth_flow(built))
        lines = [b"%b %b HTTP/1.1" % (built.method.encode(), built.url.raw_path)]
        # In the order of the batch's usual transport.
        lines += map(b": ".join, sorted(built.headers.raw, key=lambda pair: pair[0] == b"Host"))
        request.written = (token, b"\r\n".join([*lines, b"", request.spec.content()]))
    return request.written[1]


class ReplyHead:
    """A head, with what follows from it worked out once for all the replies that repeat it."""

    __slots__ = ("fields", "headers", "idle_timeout", "is_chunked", "is_simple", "judged")
    __slots__ += ("length", "status")  # type: ignore[assignment]

    def __init__(self, head: Head) -> None:
        self.status, self.fields, self.is_chunked = int(head.code), head.fields, head.is_chunked
        self.length = 0 if self.status in _WITHOUT_BODY else head.length
        headers = self.headers = dict(httpx.Headers(head.fields).items())
        # Whether its body can be judged as it came, without being decoded or timed.
        self.is_simple = "content-encoding" not in headers and assembler_for(headers) is None
        self.judged: tuple[bytes, int, Result] | None = None  # the last body, request and result
        self.idle_timeout = inf
        if self.status == 101 or will_close(f"HTTP/{head.version.decode()}", headers):
            self.idle_timeout = 0.0
        elif "keep-alive" in headers:
            stated = keep_alive_of(headers["keep-alive"])
            self.idle_timeout = stated.safe_seconds if stated.most_requests > 1 else 0.0


class Body(httpx.AsyncByteStream):
    """What follows a head, for one reader, as it arrives."""

    def __init__(self, head: ReplyHead, method: str, transport: asyncio.Transport) -> None:
        self.head, self._method, self._transport = head, method, transport
        length = 0 if method == "HEAD" else head.length
        self._chunks = ChunkFilter() if head.is_chunked and length is None else None
        self._left = length
        self.ends_with_connection = length is None and self._chunks is None
        self.leaves_connection_fit = False  # it has ended, and nothing came after it
        self._pieces: deque[bytes] = deque()
        self._has_ended = False
        self._error: httpx.TransportError | None = None
        self._arrived: asyncio.Future[None] | None = None

    def feed(self, data: bytes) -> None:
        if self._has_ended:
            self.leaves_connection_fit = False
            return
        is_last = has_surplus = False
        if self._chunks:
            try:
                data = self._chunks.content_of(data)
            except Malformed as error:
                self.end(error)
                return
            is_last, has_surplus = self._chunks.has_ended, self._chunks.has_surplus
        elif self._left is not None:
            is_last, has_surplus = len(data) >= self._left, len(data) > self._left
            data, self._left = data[: self._left], self._left - len(data)
        if data:
            self._pieces.append(data)
        if is_last:
            self.leaves_connection_fit = not has_surplus
            self.end(None)
        elif len(self._pieces) == _MOST_UNREAD:
            self._transport.pause_reading()
        self._wake()

    def end(self, error: httpx.TransportError | None) -> None:
        if not self._has_ended:
            self._has_ended, self._error = True, error
            self._wake()

    def whole(self) -> bytes | None:
        """If all of it has come, and can be judged as it is."""
        is_ready = self.leaves_connection_fit and self.head.is_simple
        return b"".join(self._pieces) if is_ready else None

    def response(self) -> httpx.Response:
        request = _HEAD if self._method == "HEAD" else _GET
        return httpx.Response(
            self.head.status, headers=self.head.fields, stream=self, request=request
        )

    async def __aiter__(self) -> AsyncIterator[bytes]:
        while self._pieces or not self._has_ended:
            if self._pieces:
                if len(self._pieces) == _MOST_UNREAD and not self._transport.is_closing():
                    self._transport.resume_reading()
                yield self._pieces.popleft()
            else:
                self._arrived = asyncio.get_running_loop().create_future()
                await self._arrived
        if self._error:
            raise self._error

    def _wake(self) -> None:
        if self._arrived and not self._arrived.done():
            self._arrived.set_result(None)


# Those who read a reply ask of its request only whether it was a HEAD.
_GET, _HEAD = httpx.Request("GET", ""), httpx.Request("HEAD", "")
