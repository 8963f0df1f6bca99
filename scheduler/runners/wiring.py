"""How a lane's connections are made, and httpx's stock transport made that way."""

import ssl
import zlib
from collections.abc import AsyncIterator
from functools import lru_cache
from typing import NamedTuple
from urllib.request import getproxies, proxy_bypass

import httpx
import truststore

from scheduler.spec import Origin

CONNECT_TIMEOUT = 10.0
# Shorter than the 5 s after which common servers close a connection, perhaps under a request.
IDLE_TIMEOUT = 4.0
STOCK_TIMEOUTS = {"connect": CONNECT_TIMEOUT}
_INFLATE_STEP = 2**20


class Wiring(NamedTuple):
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
def _tls_context(wiring: Wiring) -> ssl.SSLContext:
    context = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if wiring.ca_file:
        context.load_verify_locations(wiring.ca_file)
    if wiring.client_cert:
        context.load_cert_chain(wiring.client_cert, wiring.client_key)
    return context


def stock_transport(wiring: Wiring) -> httpx.AsyncHTTPTransport:
    """Make one for each slot: its pool costs time in the square of its size."""
    limits = httpx.Limits(max_keepalive_connections=2, keepalive_expiry=IDLE_TIMEOUT)
    return httpx.AsyncHTTPTransport(
        verify=_tls_context(wiring), http2=wiring.http2, proxy=wiring.proxy, limits=limits
    )


async def inflated(chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    """gzip or deflate, a step at a time: httpx inflates a whole chunk, however large it gets."""
    inflater = zlib.decompressobj(zlib.MAX_WBITS | 32)
    try:
        async for chunk in chunks:
            while chunk:
                yield inflater.decompress(chunk, _INFLATE_STEP)
                chunk = inflater.unconsumed_tail
        yield inflater.flush()
    except zlib.error as error:
        raise httpx.DecodingError(str(error)) from None
