"""What both transports share: how a lane's connections are made, and how a request can fail.

A transport's errors say how far the request got. `httpx.ConnectError` and
`httpx.LocalProtocolError` mean that none of it was written, and `Unprocessed` that the server
declined it. After any other error it may have taken effect.
"""

import ssl
from functools import lru_cache
from typing import NamedTuple

import httpx
import truststore

CONNECT_TIMEOUT = 10.0
# Shorter than the 5 s after which common servers close a connection, perhaps under a request.
IDLE_TIMEOUT = 4.0
MOST_HEAD_BYTES = 300 * 1024  # of a reply, as in curl


class ConnectTimedOut(httpx.ConnectTimeout, httpx.ConnectError):
    """httpx's `ConnectTimeout`, made a `ConnectError` too since nothing was written."""


class Unprocessed(httpx.RemoteProtocolError):
    """An HTTP/2 server's word that it did nothing with a request (RFC 9113, section 8.7)."""


class Unreadable(httpx.RemoteProtocolError):
    """A reply that pyreqwest cannot read. httpx's own transport may be able to."""


class Malformed(httpx.RemoteProtocolError):
    """A reply that no transport can read. It takes the reason, in plain words."""

    def __init__(self, reason: str) -> None:
        super().__init__(f"the reply cannot be read, since {reason}")


class ProxyRefused(httpx.ConnectError):
    """A proxy wants a user name and password, or other ones than it was given."""


class CutShort(httpx.DecodingError):
    """Compressed data that was sound as far as it went, but did not reach its end."""


class ConnectionOptions(NamedTuple):
    """How connections are made. Requests share one only if these are equal."""

    proxy: str | None = None
    ca_file: str | None = None
    client_cert: str | None = None
    client_key: str | None = None
    http2: bool = True
    http2_without_tls: bool = False
    reuse: bool = True  # a connection stays open for the next request
    idle_timeout: float = IDLE_TIMEOUT  # after which it is no longer used


@lru_cache(maxsize=32)
def tls_context(connection_options: ConnectionOptions) -> ssl.SSLContext:
    context = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if connection_options.ca_file:
        context.load_verify_locations(connection_options.ca_file)
    if connection_options.client_cert:
        context.load_cert_chain(connection_options.client_cert, connection_options.client_key)
    return context
