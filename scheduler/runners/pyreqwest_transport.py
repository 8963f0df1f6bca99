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
from pyreqwest.response import Response

from scheduler.runners.wiring import CONNECT_TIMEOUT, IDLE_TIMEOUT, Wiring


class PyreqwestTransport(httpx.AsyncBaseTransport):
    """Bodies come out decompressed. Redirects are never followed, and no cookie is kept."""

    def __init__(self, wiring: Wiring) -> None:
        builder = ClientBuilder().no_proxy().follow_redirects(False).referer(False)
        builder = builder.connect_timeout(timedelta(seconds=CONNECT_TIMEOUT))
        builder = builder.pool_idle_timeout(timedelta(seconds=IDLE_TIMEOUT))
        builder = builder.http2(True) if wiring.http2 else builder.http1_only()
        if wiring.http2_without_tls:
            builder = builder.http2_prior_knowledge()
        if not wiring.reuse:
            builder = builder.pool_max_idle_per_host(0)
        try:
            if wiring.proxy:
                builder = builder.proxy(ProxyBuilder.all(wiring.proxy))
            if wiring.ca_file:
                for certificate in _certificates(Path(wiring.ca_file).read_bytes()):
                    builder = builder.add_root_certificate_pem(certificate)
            if wiring.client_cert:
                files = filter(None, (wiring.client_cert, wiring.client_key))
                builder = builder.identity_pem(b"\n".join(Path(f).read_bytes() for f in files))
            self._client = builder.build()
        except exceptions.PyreqwestError as error:
            raise ValueError(_root_cause(error)) from None

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        try:
            url = str(request.url) + request.extensions.get("target", b"").decode()
            builder = self._client.request(request.method, url).headers(_sendable(request))
            if request.content:
                builder = builder.body_bytes(request.content)
            exchange = builder.streamed_read_buffer_limit(0).build_streamed()
            response = await exchange.__aenter__()
        except (exceptions.PyreqwestError, ValueError) as error:
            raise _translate(error) from None
        return httpx.Response(
            response.status,
            headers=_headers(response),
            stream=_Body(exchange, response),
            extensions={"http_version": response.version.encode(), "decoded": True},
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
                raise _translate(error) from None

        return send

    async def aclose(self) -> None:
        await self._client.close()


class _Body(httpx.AsyncByteStream):
    def __init__(self, exchange: Any, response: Response) -> None:
        self._exchange = exchange
        self._read = response.body_reader.read_chunk
        length = response.headers.get("content-length") or ""  # absent if it was compressed
        self._left = int(length) if length.isdecimal() else inf

    async def __aiter__(self) -> AsyncIterator[bytes]:
        try:
            # Asking for the end of a body that is whole would cost a trip to the other thread.
            while self._left and (chunk := await self._read()) is not None:
                self._left -= len(chunk)
                yield bytes(chunk)
        except exceptions.PyreqwestError as error:
            raise _translate(error) from None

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


def _root_cause(error: Exception) -> str:
    causes = (getattr(error, "details", None) or {}).get("causes")
    return str(causes[-1]["message"]) if causes else str(error)


def _translate(error: Exception) -> httpx.TransportError | httpx.DecodingError:
    cause = _root_cause(error)
    # Its ConnectError also covers a connection that closed after the request was sent.
    if "client error (Connect)" in str(getattr(error, "details", "")):
        return httpx.ConnectError(cause)
    if isinstance(error, exceptions.BuilderError) or type(error) is ValueError:
        return httpx.LocalProtocolError(cause)
    if isinstance(error, exceptions.DecodeError) and "connection" not in str(error.details):
        return httpx.DecodingError(cause)
    return httpx.ReadError(cause)
