"""An httpx transport on pyreqwest, whose I/O runs off the loop. No other module imports pyreqwest.

It is the default because httpx's own pool takes time in the square of its size, on the loop.
pyreqwest has an httpx transport too, but that one raises `ConnectError` for a request that was
written, adds the timeouts up into one, and lets reqwest resend unseen what a server declined.
"""

from collections.abc import AsyncIterator, Awaitable, Callable
from datetime import timedelta
from functools import partial
from http import HTTPStatus
from math import inf
from pathlib import Path
from typing import NamedTuple

import httpx
from pyreqwest import exceptions
from pyreqwest.client import Client, ClientBuilder
from pyreqwest.proxy import ProxyBuilder
from pyreqwest.request import RequestBuilder, StreamRequest
from pyreqwest.response import Response

from scheduler.senders.http.extensions import SendTimer, Timeouts, read_within, traced
from scheduler.senders.http.hidden_headers import read_headers
from scheduler.senders.http.options import (
    CONNECT_TIMEOUT,
    MOST_HEAD_BYTES,
    ConnectionOptions,
    ConnectTimedOut,
    CutShort,
    ProxyRefused,
    Unprocessed,
    Unreadable,
)
from scheduler.system.open_files import require_spare_files

_USUAL_OPTIONS = ConnectionOptions()
_PHRASES = {status.value: status.phrase.encode() for status in HTTPStatus}
# CloudFront and LiteSpeed refuse these over HTTP/2 if they have a body, even an empty one.
_WITHOUT_BODY = ("GET", "HEAD", "OPTIONS")
_NEVER_WRITTEN = ("client error (Connect)", "client error (Canceled)")
# Only a stream above a GOAWAY's last stream is given that GOAWAY as its error.
_DECLINED = ("connection error received: ", "stream error received: refused stream")
_WANTS_A_LOGIN = (
    "proxy authorization required",
    "server does not support user/pass authentication",
    "server implements authentication incorrectly",
    "credentials not accepted",
)
_UNREADABLE = {
    "message head is too large": "it has too many headers, or too large ones",
    "invalid HTTP version": "its status line is not that of HTTP/1",
    "invalid HTTP status": "its status line is malformed",
    "invalid HTTP header": "one of its headers is malformed",
    "invalid content-length": "its Content-Length is not one plain number",
    "transfer-encoding parsed": "its Transfer-Encoding is out of place",
}
_ENDED_EARLY = ("reached unexpected EOF", "zstd stream did not finish")


class PyreqwestTransport(httpx.AsyncBaseTransport):
    """A pool of connections to any hosts, for any `httpx.AsyncClient`.

    Like httpx's own, it follows no redirect, keeps no cookie and passes bodies on as they came.
    It differs where pyreqwest hides something: `reason_phrase` is the standard one for the status,
    a reply's header that is not UTF-8 is left out and named in the `hidden_headers` extension, and
    `trace` sees connecting and writing as one step. The pool has no bound to wait for.

    Raises OSError or ValueError for a bad proxy or certificate file.
    """

    def __init__(self, options: ConnectionOptions = _USUAL_OPTIONS) -> None:
        self._options = options
        # By connect timeout, which pyreqwest takes for a pool and not for a request.
        self._pools: dict[float | None, Client] = {}
        self._pool(CONNECT_TIMEOUT)

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        if trace := request.extensions.get("trace"):
            return await traced(trace, request, self._send)
        return await self._send(request)

    def repeater(self, request: httpx.Request) -> Callable[[], Awaitable["Begun"]]:
        """For load tests: build a request once, and send it at each call, below httpx's client."""
        try:
            builder = self._builder(request, CONNECT_TIMEOUT)
            if content := request.read():
                builder = builder.body_bytes(content)
            copy = builder.streamed_read_buffer_limit(0).build_streamed().copy
        except (exceptions.PyreqwestError, ValueError) as error:
            raise httpx.LocalProtocolError(_causes(error)[-1]) from None
        return lambda: _begin(copy(), None, None)

    async def aclose(self) -> None:
        for pool in self._pools.values():
            await pool.close()

    async def _send(self, request: httpx.Request) -> httpx.Response:
        if request.url.scheme not in ("http", "https"):
            raise httpx.UnsupportedProtocol("the URL must start with http:// or https://")
        timeouts: Timeouts = request.extensions.get("timeout", {})
        read_timeout, timer = timeouts.get("read"), None
        if read_timeout is not None or timeouts.get("write") is not None:
            timer = SendTimer(timeouts)
        try:
            builder = self._builder(request, timeouts.get("connect"))
            builder = self._with_body(builder, request, timer)
            exchange = builder.streamed_read_buffer_limit(0).build_streamed()
        except (exceptions.PyreqwestError, ValueError) as error:
            raise httpx.LocalProtocolError(_causes(error)[-1]) from None
        return (await _begin(exchange, timer, read_timeout)).response()

    def _builder(self, request: httpx.Request, connect_timeout: float | None) -> RequestBuilder:
        url = request.url
        if url.userinfo:  # It is the client's to turn into auth. reqwest would add a second header.
            url = url.copy_with(userinfo=b"")
        # HTTP/2 carries the host in a header of its own, and some servers refuse to get both.
        usual_host = url.netloc
        headers = [
            (name.decode(), value.decode())
            for name, value in request.headers.raw
            if value != usual_host or name.lower() != b"host"
        ]
        return self._pool(connect_timeout).request(request.method, str(url)).headers(headers)

    def _with_body(
        self, builder: RequestBuilder, request: httpx.Request, timer: SendTimer | None
    ) -> RequestBuilder:
        assert isinstance(request.stream, httpx.AsyncByteStream)
        if not isinstance(request.stream, httpx.ByteStream):
            return builder.body_stream(timer.watch(request) if timer else aiter(request.stream))
        content = b"".join(request.stream)
        if content and timer:
            return builder.body_stream(timer.watch(request))
        # reqwest resends what an HTTP/2 server declines, unless the body is a stream.
        may_be_http2 = self._options.http2 and request.url.scheme == "https"
        if may_be_http2 and (content or request.method not in _WITHOUT_BODY):
            if "content-length" not in request.headers:
                builder = builder.header("content-length", str(len(content)))
            return builder.body_stream([content])
        return builder.body_bytes(content) if content else builder

    def _pool(self, connect_timeout: float | None) -> Client:
        if connect_timeout not in self._pools:
            require_spare_files()  # If its runtime fails to start once, it never tries again.
            try:
                pool = _new_pool(self._options, connect_timeout)
            except exceptions.PyreqwestError as error:
                raise ValueError(_causes(error)[-1]) from None
            self._pools[connect_timeout] = pool
        return self._pools[connect_timeout]


class Begun(NamedTuple):
    """A reply whose head has come. It costs far less than the `httpx.Response` made of it."""

    status: int
    version: str
    headers: list[tuple[str, str]]
    hidden: set[str]
    body: "_Body"

    def response(self) -> httpx.Response:
        extensions: dict[str, object] = {"http_version": b"HTTP/2"}
        if self.version != "HTTP/2.0":
            phrase = _PHRASES.get(self.status, b"")
            extensions = {"http_version": self.version.encode(), "reason_phrase": phrase}
        if self.hidden:
            extensions["hidden_headers"] = self.hidden
        pairs = [(name.encode(), value.encode()) for name, value in self.headers]
        reply = httpx.Response(self.status, headers=pairs, stream=self.body, extensions=extensions)
        # httpx's guess would take a pass over them.
        reply.headers.encoding = "utf-8"
        return reply


async def _begin(
    exchange: StreamRequest, timer: SendTimer | None, read_timeout: float | None
) -> Begun:
    try:
        head = exchange.__aenter__()
        response = await (timer.wait_for(head) if timer else head)
    except exceptions.PyreqwestError as error:
        raise _send_error(error) from None
    headers, hidden = read_headers(response.headers)
    if "transfer-encoding" in response.headers and _misses_chunks(headers):
        await exchange.__aexit__(None, None, None)
        raise Unreadable(_UNREADABLE["transfer-encoding parsed"])
    body = _Body(exchange, response, read_timeout)
    return Begun(response.status, response.version, headers, hidden, body)


class _Body(httpx.AsyncByteStream):
    def __init__(self, exchange: StreamRequest, response: Response, timeout: float | None) -> None:
        self._exchange = exchange
        read = response.body_reader.read_chunk
        self._read = read if timeout is None else partial(read_within, timeout, read)
        headers = response.headers
        # It does not count beside chunks.
        length = "" if "transfer-encoding" in headers else headers.get("content-length") or ""
        self.left = int(length) if length.isdecimal() else inf

    async def __aiter__(self) -> AsyncIterator[bytes]:
        try:
            # Asking for the end of a body that is whole would cost a trip to the other thread.
            while self.left and (chunk := await self._read()) is not None:
                self.left -= len(chunk)
                yield bytes(chunk)
        except exceptions.PyreqwestError as error:
            raise _body_error(error) from None

    async def aclose(self) -> None:
        await self._exchange.__aexit__(None, None, None)


def _new_pool(options: ConnectionOptions, connect_timeout: float | None) -> Client:
    builder = ClientBuilder().no_proxy().follow_redirects(False).referer(False)
    builder = builder.gzip(False).deflate(False).brotli(False).zstd(False)
    builder = builder.pool_idle_timeout(timedelta(seconds=options.idle_timeout))
    builder = builder.http2_max_header_list_size(MOST_HEAD_BYTES)
    builder = builder.http1_allow_obsolete_multiline_headers_in_responses(True)
    builder = builder.http1_allow_spaces_after_header_name_in_responses(True)
    builder = builder.http1_ignore_invalid_headers_in_responses(True)
    builder = builder.http2(True) if options.http2 else builder.http1_only()
    if connect_timeout is not None:
        builder = builder.connect_timeout(timedelta(seconds=connect_timeout))
    if options.http2_without_tls:
        builder = builder.http2_prior_knowledge()
    if not options.reuse:
        builder = builder.pool_max_idle_per_host(0)
    if options.proxy:
        builder = builder.proxy(ProxyBuilder.all(options.proxy))
    if options.ca_file:
        for certificate in _certificates(Path(options.ca_file).read_bytes()):
            builder = builder.add_root_certificate_pem(certificate)
    if options.client_cert:
        files = filter(None, (options.client_cert, options.client_key))
        builder = builder.identity_pem(b"\n".join(Path(file).read_bytes() for file in files))
    return builder.build()


def _certificates(pem: bytes) -> list[bytes]:
    begin = b"-----BEGIN CERTIFICATE-----"
    if begin not in pem:
        raise ValueError("the CA file holds no PEM certificate")
    return [begin + part for part in pem.split(begin)[1:]]


def _misses_chunks(headers: list[tuple[str, str]]) -> bool:
    """Unless `chunked` is named last, pyreqwest passes the chunks' sizes on as content."""
    codings = ",".join(value for name, value in headers if name == "transfer-encoding").lower()
    return "chunked" in codings and not codings.endswith("chunked")


def _causes(error: Exception) -> list[str]:
    """The outermost first."""
    causes = (getattr(error, "details", None) or {}).get("causes")
    return [str(cause["message"]) for cause in causes] if causes else [str(error)]


def _send_error(error: Exception) -> httpx.TransportError:
    """Its own classes do not tell: ConnectError covers a connection that closed after sending."""
    causes = _causes(error)
    if any(cause in _NEVER_WRITTEN for cause in causes):
        if isinstance(error, exceptions.ConnectTimeoutError):
            return ConnectTimedOut(causes[-1])
        if causes[-1].endswith(_WANTS_A_LOGIN):
            return ProxyRefused(causes[-1])
        return httpx.ConnectError(causes[-1])
    if reason := next((why for sign, why in _UNREADABLE.items() if sign in causes[-1]), None):
        return Unreadable(reason)
    if "client error (SendRequest)" in causes and causes[-1].startswith(_DECLINED):
        return Unprocessed(causes[-1])
    if isinstance(error, exceptions.BuilderError):
        return httpx.LocalProtocolError(causes[-1])
    return _broken(causes[-1])


def _body_error(error: Exception) -> httpx.RequestError:
    causes = _causes(error)
    if causes[-1] in _ENDED_EARLY:
        return CutShort(causes[-1])
    if causes[-1].lower().startswith(("invalid chunk", "invalid trailer")):
        return Unreadable("its chunks are malformed")
    if not isinstance(error, exceptions.DecodeError) or "connection" in " ".join(causes):
        return _broken(causes[-1])
    return httpx.DecodingError(causes[-1])


def _broken(cause: str) -> httpx.TransportError:
    """As httpx parts them: the system failed to read, or what was read is not HTTP."""
    return httpx.ReadError(cause) if "(os error" in cause else httpx.RemoteProtocolError(cause)
