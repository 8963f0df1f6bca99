"""The bytes of a request on a plain connection, and the head and body of its reply."""

import asyncio
import re
from collections import deque
from collections.abc import AsyncIterator
from functools import lru_cache
from math import inf

import httpx

from scheduler.model.spec import check_header
from scheduler.senders.http.chunks import ChunkFilter
from scheduler.senders.http.options import Malformed
from scheduler.senders.http.reply_heads import Head
from scheduler.senders.http.requests import fields_of
from scheduler.senders.http.routes import keep_alive_of, will_close
from scheduler.senders.http.urls import parse_url
from scheduler.senders.load.flights import Result
from scheduler.senders.load.judging import is_simple
from scheduler.senders.load.messages import Token
from scheduler.senders.load.mix import Request

_WITHOUT_BODY = (101, 204, 304)
_MOST_UNREAD = 64  # pieces, after which the server is made to wait
# Any line that begins oddly is among them: the status line is given such a start.
_TELLING_LINES = re.compile(
    rb"\n(?:[^a-z]|content-[lte]|transfer-e|connection|keep-alive)[^\n]*", re.IGNORECASE
)
_parsed = lru_cache(maxsize=16)(parse_url)


def written(request: Request, token: Token | None) -> bytes:
    """Raises ValueError or `httpx.InvalidURL`."""
    if request.written is None or request.written[0] is not token:
        spec, headers = request.spec, request.signed(token)
        if not "".join(headers.values()).isprintable():  # A secret's value has had no check.
            for pair in headers.items():
                check_header(*pair)
        url, method, content = _parsed(spec.url or ""), spec.http_method, spec.content()
        fields = request.built(token).headers.raw if url.userinfo else None
        fields = fields or fields_of(method, url, headers, content)
        if fields[0][0] == b"Host":  # The batch's usual transport puts it last.
            fields.append(fields.pop(0))
        first = b"%b %b HTTP/1.1" % (method.encode(), url.raw_path)
        request.written = (token, b"\r\n".join([first, *map(b": ".join, fields), b"", content]))
    return request.written[1]


def gist_of(data: bytes, end: int) -> tuple[bytes, ...]:
    """Of the head that ends there, all that bears on how its reply is read and judged."""
    return tuple(_TELLING_LINES.findall(b"\n\0" + data[:end]))


class ReplyHead:
    """A head, with what follows from it worked out once for all the replies with its gist."""

    def __init__(self, head: Head) -> None:
        self.status, self.fields, self.is_chunked = int(head.code), head.fields, head.is_chunked
        self.length = 0 if self.status in _WITHOUT_BODY else head.length
        headers = self.headers = dict(httpx.Headers(head.fields).items())
        self.is_simple = is_simple(headers)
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
        self.pieces: deque[bytes] = deque()  # that are unread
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
            self.pieces.append(data)
        if is_last:
            self.leaves_connection_fit = not has_surplus
            self.end(None)
        elif len(self.pieces) == _MOST_UNREAD:
            self._transport.pause_reading()
        self._wake()

    def end(self, error: httpx.TransportError | None) -> None:
        if not self._has_ended:
            self._has_ended, self._error = True, error
            self._wake()

    def response(self) -> httpx.Response:
        request = _HEAD if self._method == "HEAD" else _GET
        return httpx.Response(
            self.head.status, headers=self.head.fields, stream=self, request=request
        )

    async def __aiter__(self) -> AsyncIterator[bytes]:
        while self.pieces or not self._has_ended:
            if self.pieces:
                if len(self.pieces) == _MOST_UNREAD and not self._transport.is_closing():
                    self._transport.resume_reading()
                yield self.pieces.popleft()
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
