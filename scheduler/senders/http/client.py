"""The httpx client, set up for jobs that share connections and nothing else.

httpx sends each request and applies its auth. It never follows a redirect here, since every request
must be an attempt that the limits count. An httpx client is made for one user's conversation with
a server, so three of its habits are guarded against: it shares cookies between requests, logs each
URL, and loses a reply whose `Location` it cannot parse.
"""

import logging
from typing import Any

import httpx

from scheduler.senders.http.options import CONNECT_TIMEOUT


class _ClosedJar(httpx.Cookies):
    """Takes no cookie. That also spares httpx's search for them, the dearest part of `send`."""

    def extract_cookies(self, response: httpx.Response) -> None:
        pass

    def __bool__(self) -> bool:
        return False


class _UnloggedUrl(httpx.URL):
    """A job's URL, whose query may hold a key."""


def _is_not_about_a_job(record: logging.LogRecord) -> bool:
    return not any(isinstance(argument, _UnloggedUrl) for argument in record.args or ())


logging.getLogger("httpx").addFilter(_is_not_about_a_job)


class _Redirect(httpx.Response):
    """Any 3xx that names an address, as in curl. httpx knows only five of them."""

    has_redirect_location = True


class Client(httpx.AsyncClient):
    """Sends the requests of any jobs through one transport, and remembers nothing between them.

    It adds no header of its own, and limits only the time to connect.
    """

    cookies: Any = _ClosedJar()  # In place of httpx's property, whose setter would copy it.

    def __init__(self, transport: httpx.AsyncBaseTransport) -> None:
        super().__init__(
            transport=transport,
            timeout=httpx.Timeout(None, connect=CONNECT_TIMEOUT),
            trust_env=False,
            event_hooks={"response": [self._set_redirect_aside]},
        )
        self.headers.clear()
        self.transport = transport
        self._redirects: dict[httpx.Request, httpx.Response] = {}

    async def start(self, request: httpx.Request, auth: httpx.Auth) -> httpx.Response:
        """Send one request. The reply stays open until `read_body` has had it."""
        request.url = _UnloggedUrl(request.url)
        try:
            response = await self.send(request, auth=auth, stream=True)
        except Exception:
            if request not in self._redirects:
                raise
            return self._redirects.pop(request)
        return self._redirects.pop(request, response)

    async def _set_redirect_aside(self, response: httpx.Response) -> None:
        """At a bad `Location` httpx closes the reply and raises, as if nothing had answered."""
        if not 300 <= response.status_code < 400 or response.status_code == 304:
            return
        hidden = response.extensions.get("hidden_headers", ())
        if "location" in response.headers or "location" in hidden:
            self._redirects[response.request] = _Redirect(
                response.status_code,
                headers=response.headers,
                stream=response.stream,
                request=response.request,
                extensions=response.extensions,
            )
            response.stream = httpx.ByteStream(b"")
