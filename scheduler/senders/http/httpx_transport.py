"""httpx's own transport, held to one connection so that we know how far each request got."""

import select
import sys
from collections.abc import AsyncIterator
from typing import Any

import httpx

from scheduler.senders.http.http2_refusals import RefusalFilter
from scheduler.senders.http.options import (
    CONNECT_TIMEOUT,
    IDLE_TIMEOUT,
    ConnectionOptions,
    Unprocessed,
    tls_context,
)
from scheduler.system.open_files import require_spare_files

_TIMEOUTS = {"connect": CONNECT_TIMEOUT}
_ONE_CONNECTION = httpx.Limits(max_connections=1, keepalive_expiry=IDLE_TIMEOUT)


class HttpxTransport(httpx.AsyncBaseTransport):
    """One connection, for one request at a time. Bodies come out as they were sent.

    httpx's pool is not shared, since it costs time in the square of its size.
    """

    def __init__(self, connection_options: ConnectionOptions) -> None:
        try:
            self._inner = httpx.AsyncHTTPTransport(
                verify=tls_context(connection_options),
                http2=connection_options.http2,
                proxy=connection_options.proxy,
                limits=_ONE_CONNECTION,
            )
        except ImportError:
            raise ValueError("the httpx transport needs the socksio package for SOCKS") from None
        self._http2: RefusalFilter | None = None
        self._socket: Any = None
        self._began_writing = False
        self._wrote_head = False

    @property
    def is_closing(self) -> bool:
        """Whether an HTTP/2 server has said, or seems to have said, to send nothing more."""
        if self._http2 is None:
            return False
        return self._http2.last_stream is not None or _is_readable(self._socket.fileno())

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        self._began_writing = self._wrote_head = False
        request.headers["accept-encoding"] = "gzip, deflate"
        request.extensions |= {"timeout": _TIMEOUTS, "trace": self._trace}
        try:
            response = await self._inner.handle_async_request(request)
        except Unprocessed:
            raise
        except Exception as error:  # httpx lets those of h2, ssl and its own late imports through.
            raise self._translate(error) from error
        assert isinstance(response.stream, httpx.AsyncByteStream)
        response.stream = _Body(response.stream)
        return response

    async def aclose(self) -> None:
        await self._inner.aclose()

    def _translate(self, error: Exception) -> httpx.TransportError:
        cause = str(error) or type(error).__name__
        is_invalid = isinstance(error, httpx.LocalProtocolError | httpx.UnsupportedProtocol)
        if is_invalid and not self._wrote_head:
            return httpx.LocalProtocolError(cause)
        return httpx.ReadError(cause) if self._began_writing else httpx.ConnectError(cause)

    async def _trace(self, event: str, details: dict[str, Any]) -> None:
        if event.endswith("connect_tcp.started"):
            require_spare_files()  # Or the trusted certificates would silently go unread.
        elif event.endswith("start_tls.complete"):
            self._on_tls(details["return_value"])
        elif event.endswith("send_request_headers.started"):
            # A CONNECT is the proxy's tunnel, not yet the request.
            is_request = details["request"].method != b"CONNECT"
            if is_request and (tell := details["request"].extensions.get("before_writing")):
                tell()
            self._began_writing = is_request
            if self._http2 is not None:
                self._http2.stream = details.get("stream_id", 0)
        elif event.endswith("send_request_headers.complete"):
            self._wrote_head = self._began_writing

    def _on_tls(self, stream: Any) -> None:
        self._http2 = None
        if stream.get_extra_info("ssl_object").selected_alpn_protocol() == "h2":
            self._http2, self._socket = RefusalFilter(stream.read), stream.get_extra_info("socket")
            stream.read = self._http2.read


def _is_readable(descriptor: int) -> bool:
    if descriptor < 0:
        return True
    if sys.platform == "win32":
        return bool(select.select([descriptor], [], [], 0)[0])
    poll = select.poll()  # `select` fails on a descriptor above 1,023.
    poll.register(descriptor, select.POLLIN)
    return bool(poll.poll(0))


class _Body(httpx.AsyncByteStream):
    """A reply's body, any failure of which is a broken connection."""

    def __init__(self, inner: httpx.AsyncByteStream) -> None:
        self._inner = inner

    async def __aiter__(self) -> AsyncIterator[bytes]:
        try:
            async for chunk in self._inner:
                yield chunk
        except Exception as error:
            raise httpx.ReadError(str(error) or type(error).__name__) from error

    async def aclose(self) -> None:
        await self._inner.aclose()
