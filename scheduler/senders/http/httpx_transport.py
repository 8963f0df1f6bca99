"""httpx's own transport, held to one connection so that we know how far each request got.

httpx's errors do not say whether a request was written, which decides whether it may be sent
again. With one request at a time, httpcore's `trace` events do.
"""

import select
import sys
from collections.abc import AsyncIterator
from typing import Any

import httpx

from scheduler.senders.http.early_replies import EarlyReply
from scheduler.senders.http.extensions import Trace
from scheduler.senders.http.http2_refusals import RefusalFilter
from scheduler.senders.http.options import (
    ConnectionOptions,
    ConnectTimedOut,
    Malformed,
    ProxyRefused,
    Unprocessed,
    tls_context,
)
from scheduler.senders.http.proxies import is_socks
from scheduler.senders.http.reply_heads import HeadFilter
from scheduler.system.open_files import require_spare_files

_FITS_IN_BUFFERS = 2**16  # A smaller body is written whether or not the server reads it.


class HttpxTransport(httpx.AsyncBaseTransport):
    """One connection, for one request at a time. Bodies come out as they were sent.

    httpx's pool is not shared, since it costs time in the square of its size.
    """

    def __init__(self, connection_options: ConnectionOptions) -> None:
        if is_socks(connection_options.proxy):
            raise ValueError("a SOCKS proxy works only with the default transport, not with httpx")
        try:
            self._inner = httpx.AsyncHTTPTransport(
                verify=tls_context(connection_options),
                http1=not connection_options.http2_without_tls,
                http2=connection_options.http2,
                proxy=connection_options.proxy,
                limits=httpx.Limits(
                    max_connections=1, keepalive_expiry=connection_options.idle_timeout
                ),
            )
        except httpx.InvalidURL:
            raise ValueError("the proxy's address is not a URL") from None
        self._http1: HeadFilter | None = None
        self._stream: Any = None
        self._early: EarlyReply | None = None
        self._is_upload = False
        self._body: _Body | None = None  # of the last reply
        self._http2: RefusalFilter | None = None
        self._speaks_http1 = not connection_options.http2_without_tls
        self._socket: Any = None
        self._callers_trace: Trace | None = None
        self._began_writing = False
        self._wrote_head = False

    @property
    def is_closing(self) -> bool:
        """Whether the server has sent anything but replies, so that the connection is no use."""
        if self._http2 is None:
            return bool(self._http1 and self._body and self._http1.has_surplus(self._body.size))
        return self._http2.last_stream is not None or _is_readable(self._socket.fileno())

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        self._began_writing = self._wrote_head = False
        length = request.headers.get("content-length", "")
        self._is_upload = length.isdecimal() and int(length) > _FITS_IN_BUFFERS
        extensions = request.extensions
        self._callers_trace = extensions.get("trace")
        request.extensions = {**extensions, "trace": self._trace}
        try:
            response = await self._inner.handle_async_request(request)
        except (Unprocessed, httpx.UnsupportedProtocol):
            raise
        except Exception as error:  # httpx lets those of h2, ssl and its own late imports through.
            raise self._translate(error) from error
        finally:
            request.extensions = extensions
            if self._early is not None:
                self._early.close()
                self._early = None
        assert isinstance(response.stream, httpx.AsyncByteStream)
        response.stream = self._body = _Body(response.stream)
        return response

    async def aclose(self) -> None:
        await self._inner.aclose()

    def _translate(self, error: Exception) -> httpx.TransportError:
        cause = str(error) or type(error).__name__
        if isinstance(error, httpx.LocalProtocolError) and not self._wrote_head:
            return httpx.LocalProtocolError(cause)
        if self._began_writing:
            return _broken(error)
        if isinstance(error, httpx.ProxyError) and cause.startswith("407"):
            return ProxyRefused(cause)
        if isinstance(error, httpx.TimeoutException):
            return ConnectTimedOut(cause)
        return httpx.ConnectError(cause)

    async def _trace(self, event: str, details: dict[str, Any]) -> None:
        if self._callers_trace is not None:
            await self._callers_trace(event, details)
        if event.endswith("connect_tcp.started"):
            require_spare_files()  # Or the trusted certificates would silently go unread.
        elif event.endswith(("connect_tcp.complete", "start_tls.complete")):
            self._on_stream(details["return_value"])
        elif event.endswith("send_request_headers.started"):
            self._began_writing = begins_writing(event, details)
            if self._http1 is not None:
                self._http1.expect_reply()
            if self._http2 is not None:
                self._http2.stream = details.get("stream_id", 0)
        elif event.endswith("send_request_headers.complete"):
            self._wrote_head = self._began_writing
            if self._is_upload and self._wrote_head and self._http1 is not None:
                self._early = EarlyReply(self._stream)

    def _on_stream(self, stream: Any) -> None:
        self._http1 = self._http2 = None
        tls = stream.get_extra_info("ssl_object")
        if tls is not None and tls.selected_alpn_protocol() == "h2":
            self._http2, self._socket = RefusalFilter(stream.read), stream.get_extra_info("socket")
            stream.read = self._http2.read
        elif self._speaks_http1:
            self._http1, self._stream = HeadFilter(stream.read), stream
            stream.read = self._http1.read


def begins_writing(event: str, details: dict[str, Any]) -> bool:
    """Whether a `trace` event comes just before a request's first byte is written."""
    # A CONNECT is the proxy's tunnel, not yet the request.
    return (
        event.endswith("send_request_headers.started") and details["request"].method != b"CONNECT"
    )


def _broken(error: Exception) -> httpx.TransportError:
    """For a request that may have taken effect, whatever httpx made of the failure."""
    if isinstance(error, Malformed):
        return error
    cause = str(error) or type(error).__name__
    for kind in (httpx.ReadTimeout, httpx.WriteTimeout, httpx.RemoteProtocolError):
        if isinstance(error, kind):
            return kind(cause)
    return httpx.ReadError(cause)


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
        self.size = 0  # so far
        self._inner = inner

    async def __aiter__(self) -> AsyncIterator[bytes]:
        try:
            async for chunk in self._inner:
                self.size += len(chunk)
                yield chunk
        except Exception as error:
            raise _broken(error) from error

    async def aclose(self) -> None:
        await self._inner.aclose()
