"""How a request gets to its server: by which transport and proxy, and on what kind of connection.

The lane's settings say, but a server can show that they do not suit it. It may close idle
connections sooner than most, or answer in a way that only httpx's own transport can deal with.
"""

import re
from functools import lru_cache
from math import inf
from typing import NamedTuple

from scheduler.model.settings import LaneSettings
from scheduler.model.spec import JobSpec, Origin
from scheduler.model.work import Hop
from scheduler.senders.http.options import IDLE_TIMEOUT, ConnectionOptions
from scheduler.senders.http.proxies import is_socks, proxy_for
from scheduler.senders.http.redirects import cookies_of

_ADDED_BY_PYREQWEST = frozenset({"accept", "user-agent"})
# In a path it makes a backslash a slash, and resolves a dot segment even if that is escaped.
_REWRITTEN_BY_PYREQWEST = re.compile(r"[^?#]*(?:\\|/(?:%2e|%2e%2e|\.%2e|%2e\.)(?![^/?#]))", re.I)
_KEEP_ALIVE = re.compile(r'\b(timeout|max)\s*=\s*"?(\d{1,9})')
_IDLE_MARGIN = 1.0  # The server's clock starts before ours, and the next request takes time too.
_FEW_REQUESTS = 100


class Route(NamedTuple):
    """What two requests must have in common to share a connection."""

    connection_options: ConnectionOptions
    origin: Origin
    uses_httpx: bool

    @property
    def may_change_to_httpx(self) -> bool:
        return not self.uses_httpx and not is_socks(self.connection_options.proxy)


class KeepAlive(NamedTuple):
    """A server's `Keep-Alive` header: when it will close the connection."""

    seconds: float
    most_requests: float

    @property
    def safe_seconds(self) -> float:
        """For which an idle connection may still be used."""
        return max(self.seconds - _IDLE_MARGIN, self.seconds / 2)


def route_of(options: LaneSettings, proxy: str | None, origin: Origin) -> Route:
    """A `proxy` of None means the system's, and an empty one means none."""
    connection_options = ConnectionOptions(
        proxy_for(origin, proxy),
        options.ca_file,
        options.client_cert,
        options.client_key,
        options.http2 is not False,
    )
    return Route(connection_options, origin, options.transport == "httpx")


def beyond_pyreqwest(spec: JobSpec, hop: Hop | None) -> str | None:
    """What pyreqwest would not send as it was asked to, if anything."""
    url = hop.url if hop else spec.url or ""
    if ("\\" in url or "%2" in url) and _REWRITTEN_BY_PYREQWEST.match(url):
        return "a path with a backslash or an escaped dot"
    if spec.omit_headers and _ADDED_BY_PYREQWEST.intersection(map(str.lower, spec.omit_headers)):
        return "a request without Accept or User-Agent"
    if cookies := cookies_of(hop):
        try:
            b";".join(cookies.values()).decode()
        except UnicodeDecodeError:
            return "a cookie that is not in UTF-8"
    return None


def will_close(http_version: str, headers: dict[str, str]) -> bool:
    """Whether a reply is the last on its connection."""
    connection = headers.get("connection", "").lower()
    return "close" in connection or (http_version == "HTTP/1.0" and "keep-alive" not in connection)


@lru_cache(maxsize=256)
def keep_alive_of(header: str) -> KeepAlive:
    stated = dict(_KEEP_ALIVE.findall(header.lower()))
    return KeepAlive(float(stated.get("timeout", inf)), float(stated.get("max", inf)))


class Routes:
    """What the servers of a run have shown of themselves. It holds only those that are unusual."""

    def __init__(self) -> None:
        self._idle_timeouts: dict[Origin, float] = {}
        self._for_httpx: set[Origin] = set()

    def adjusted(self, route: Route) -> Route:
        if self._for_httpx and route.origin in self._for_httpx and route.may_change_to_httpx:
            route = route._replace(uses_httpx=True)
        if self._idle_timeouts and (seconds := self._idle_timeouts.get(route.origin)) is not None:
            options = route.connection_options
            options = options._replace(idle_timeout=seconds, reuse=options.reuse and seconds > 0)
            route = route._replace(connection_options=options)
        return route

    def change_to_httpx(self, route: Route) -> None:
        self._for_httpx.add(route.origin)

    def note_keep_alive(self, route: Route, stated: KeepAlive, *, is_first: bool) -> None:
        """`is_first` marks the first reply on a connection. Later ones may be counting down."""
        if stated.safe_seconds < self._idle_timeouts.get(route.origin, IDLE_TIMEOUT):
            self._idle_timeouts[route.origin] = stated.safe_seconds
        # pyreqwest cannot be told to give up one connection of its pool.
        if stated.most_requests < (_FEW_REQUESTS if is_first else 1):
            self.change_to_httpx(route)
