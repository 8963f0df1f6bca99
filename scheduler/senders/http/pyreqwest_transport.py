"""An httpx transport on pyreqwest, whose I/O runs off the loop. No other module imports it."""

from collections.abc import AsyncIterator, Awaitable, Callable
from datetime import timedelta
from math import inf
from pathlib import Path
from typing import Any

import httpx
from pyreqwest import exceptions
from pyreqwest.client import ClientBuilder
from pyreqwest.proxy import ProxyBuilder
from pyreqwest.request import RequestBuilder
from pyreqwest.response import Response

from scheduler.senders.http.inflating import CutShort
from scheduler.senders.http.options import (
    CONNECT_TIMEOUT,
    IDLE_TIMEOUT,
    ConnectionOptions,
    Unprocessed,
)
from scheduler.system.open_files import require_spare_files

_ENCODINGS = ("accept-encoding", "gzip, deflate, br, zstd")
# CloudFront and LiteSpeed refuse these over HTTP/2 if they have a body, even an empty one.
_WITHOUT_BODY = ("GET", "HEAD", "OPTIONS")
_NEVER_WRITTEN = ("client error (Connect)", "client error (Canceled)")
# Only a stream above a GOAWAY's last stream is given that GOAWAY as its error.
_DECLINED = ("connection error received: ", "stream error received: refused stream")
_ENDED_EARLY = ("reached unexpected EOF", "zstd stream did not finish")


class PyreqwestTransport(httpx.AsyncBaseTransport):
    """A pool of connections to any hosts. It follows no redirect and keeps no cookie.

    It decompresses brotli and zstd. It leaves gzip and deflate to the caller unless `inflates`
    is set, since it reads only the first member of a gzip.
    """

    def __init__(self, connection_options: ConnectionOptions, *, inflates: bool = False) -> None:
        require_spare_files()  # If its runtime fails to start once, it never tries again.
        self._http2 = connection_options.http2
        builder = ClientBuilder().no_proxy().follow_redirects(False).referer(False)
        builder = builder.gzip(inflates).deflate(inflates)
        builder = builder.connect_timeout(timedelta(seconds=CONNECT_TIMEOUT))
        builder = builder.pool_idle_timeout(timedelta(seconds=IDLE_TIMEOUT))
        builder = builder.http2(True) if connection_options.http2 else builder.http1_only()
        if connection_options.http2_without_tls:
            builder = builder.http2_prior_knowledge()
        if not connection_options.reuse:
            builder = builder.pool_max_idle_per_host(0)
        try:
            if connection_options.proxy:
                builder = builder.proxy(ProxyBuilder.all(connection_options.proxy))
            if connection_options.ca_file:
                for certificate in _certificates(Path(connection_options.ca_file).read_bytes()):
                    builder = builder.add_root_certificate_pem(certificate)
            if connection_options.client_cert:
                files = filter(
                    None, (connection_options.client_cert, connection_options.client_key)
                )
                builder = builder.identity_pem(b"\n".join(Path(f).read_bytes() for f in files))
            self._client = builder.build()
        except exceptions.PyreqwestError as error:
            raise ValueError(_root_cause(error)) from None

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        try:
            url = str(request.url) + request.extensions.get("target", b"").decode()
            headers = [*_sendable(request), _ENCODINGS]
            builder = self._client.request(request.method, url).headers(headers)
            builder = self._with_body(builder, request)
            exchange = builder.streamed_read_buffer_limit(0).build_streamed()
        except (exceptions.PyreqwestError, ValueError) as error:
            raise httpx.LocalProtocolError(_root_cause(error)) from None
        try:
            response = await exchange.__aenter__()
        except exceptions.PyreqwestError as error:
            raise _send_error(error) from None
        return httpx.Response(
            response.status,
            headers=_headers(response),
            stream=_Body(exchange, response),
            extensions={"http_version": response.version.encode()},
        )

    def repeater(self, request: httpx.Request) -> Callable[[], Awaitable[int]]:
        """For load tests: build a request once, then send it many times for just its status."""
        builder = self._client.request(request.method, str(request.url))
        builder = builder.headers(_sendable(request))
        if request.content:
            builder = builder.body_bytes(request.content)
        copy = builder.build().copy

        async def send() -> int:
            try:
                return (await copy().send()).status  # `send` reads the whole body.
            except exceptions.PyreqwestError as error:
                raise _send_error(error) from None

        return send

    async def aclose(self) -> None:
        await self._client.close()

    def _with_body(self, builder: RequestBuilder, request: httpx.Request) -> RequestBuilder:
        """reqwest resends what an HTTP/2 server declines, unless the body is a stream."""
        content = request.content
        may_be_http2 = self._http2 and request.url.scheme == "https"
        if may_be_http2 and (content or request.method not in _WITHOUT_BODY):
            if "content-length" not in request.headers:
                builder = builder.header("content-length", "0")
            return builder.body_stream([content])
        return builder.body_bytes(content) if content else builder


class _Body(httpx.AsyncByteStream):
    def __init__(self, exchange: Any, response: Response) -> None:
        self._exchange = exchange
        self._read = response.body_reader.read_chunk
        length = response.headers.get("content-length") or ""  # absent if it decompresses
        self._left = int(length) if length.isdecimal() else inf

    async def __aiter__(self) -> AsyncIterator[bytes]:
        try:
            # Asking for the end of a body that is whole would cost a trip to the other thread.
            while self._left and (chunk := await self._read()) is not None:
                self._left -= len(chunk)
                yield bytes(chunk)
        except exceptions.PyreqwestError as error:
            raise _body_error(error) from None

    async def aclose(self) -> None:
        await self._exchange.__aexit__(None, None, None)


def _sendable(request: httpx.Request) -> list[tuple[str, str]]:
    """HTTP/2 carries the host in a header of its own, and some servers refuse to get both."""
    usual_host = ("host", request.url.netloc.decode())
    return [pair for pair in request.headers.multi_items() if pair != usual_host]


def _certificates(pem: bytes) -> list[bytes]:
    begin = b"-----BEGIN CERTIFICATE-----"
    if begin not in pem:
        raise ValueError("the CA file holds no PEM certificate")
    return [begin + part for part in pem.split(begin)[1:]]


def _headers(response: Response) -> list[tuple[str, str]]:
    try:
        return list(response.headers.items())
    except ValueError:  # It refuses values that are not ASCII, so only those are left out.
        pairs = []
        for name in set(response.headers):
            try:
                pairs += [(name, value) for value in response.headers.getall(name)]
            except ValueError:
                continue
        return pairs


def _causes(error: Exception) -> list[str]:
    causes = (getattr(error, "details", None) or {}).get("causes")
    return [str(cause["message"]) for cause in causes] if causes else [str(error)]


def _root_cause(error: Exception) -> str:
    return _causes(error)[-1]


def _send_error(error: Exception) -> httpx.TransportError:
    """Its own classes do not tell: ConnectError covers a connection that closed after sending."""
    causes = _causes(error)
    if any(cause in _NEVER_WRITTEN for cause in causes):
        return httpx.ConnectError(causes[-1])
    if "client error (SendRequest)" in causes and causes[-1].startswith(_DECLINED):
        return Unprocessed(causes[-1])
    if isinstance(error, exceptions.BuilderError):
        return httpx.LocalProtocolError(causes[-1])
    return httpx.ReadError(causes[-1])


def _body_error(error: Exception) -> httpx.RequestError:
    causes = _causes(error)
    if causes[-1] in _ENDED_EARLY:
        return CutShort(causes[-1])
    if not isinstance(error, exceptions.DecodeError) or "connection" in " ".join(causes):
        return httpx.ReadError(causes[-1])
    return httpx.DecodingError(causes[-1])
