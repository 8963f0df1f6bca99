"""What both transports share: how a lane's connections are made, and how a request can fail.

A transport's errors say how far the request got. `httpx.ConnectError` and
`httpx.LocalProtocolError` mean that none of it was written, and `Unprocessed` that the server
declined it. After any other error it may have taken effect.
"""

import ssl
from functools import lru_cache
from typing import NamedTuple
from urllib.request import getproxies, proxy_bypass

import httpx
import truststore

from scheduler.model.spec import Origin

CONNECT_TIMEOUT = 10.0
# Shorter than the 5 s after which common servers close a connection, perhaps under a request.
IDLE_TIMEOUT = 4.0


class Unprocessed(httpx.TransportError):
    """An HTTP/2 server's word that it did nothing with a request (RFC 9113, section 8.7)."""


class ConnectionOptions(NamedTuple):
    proxy: str | None = None
    ca_file: str | None = None
    client_cert: str | None = None
    client_key: str | None = None
    http2: bool = True
    http2_without_tls: bool = False
    reuse: bool = True


@lru_cache(maxsize=32_768)
def system_proxy(origin: Origin) -> str | None:
    proxies = _system_proxies()
    proxy = proxies.get(origin.scheme) or proxies.get("all")
    if not proxy or proxy_bypass(origin.authority):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


_system_proxies = lru_cache(maxsize=1)(getproxies)


@lru_cache(maxsize=32)
def tls_context(connection_options: ConnectionOptions) -> ssl.SSLContext:
    context = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if connection_options.ca_file:
        context.load_verify_locations(connection_options.ca_file)
    if connection_options.client_cert:
        context.load_cert_chain(connection_options.client_cert, connection_options.client_key)
    return context
