"""Sending one request again and again, for a load test.

Nothing is retried, no redirect is followed and no cookie is kept. Where only the status matters,
the request is built once and copied inside pyreqwest, below the httpx client. A lane with a token
command, a rule for the body or httpx's own transport goes through the client, as a batch does, and
so does a request that uploads a file.
"""

import contextlib
from collections.abc import Awaitable, Callable
from functools import partial
from typing import NamedTuple

from scheduler.config.lanes import LaneConfig
from scheduler.config.routing import Router
from scheduler.model.spec import JobSpec, origin_of
from scheduler.senders.credentials import credentials_for
from scheduler.senders.http.bodies import read_body
from scheduler.senders.http.client import Client
from scheduler.senders.http.connections import Connections
from scheduler.senders.http.options import ConnectionOptions
from scheduler.senders.http.pyreqwest_transport import PyreqwestTransport
from scheduler.senders.http.requests import headers_for, request_for
from scheduler.senders.http.routes import Route, beyond_pyreqwest, route_of
from scheduler.senders.http.short_tokens import ShortTokens
from scheduler.senders.judging.success import has_good_status, unmet_condition


class Answer(NamedTuple):
    """What a load test keeps of a reply."""

    status: int
    meets_rule: bool | None  # the lane's `success`, or None if it has none


Send = Callable[[], Awaitable[Answer]]


class Repeater:
    """Prepares requests as a batch would send them, with the lane's headers, token and transport.

    The arguments after `router` replace the lane's own choice of connection.
    """

    def __init__(
        self, router: Router, *, http2: bool, http2_without_tls: bool, reuse: bool
    ) -> None:
        self._router = router
        self._http2, self._http2_without_tls, self._reuse = http2, http2_without_tls, reuse
        self._copiers: dict[ConnectionOptions, Client] = {}
        self._connections = Connections()
        self._checked: set[Route] = set()
        self._tokens = ShortTokens(router.secrets.masker)

    def prepare(self, spec: JobSpec, lane: str) -> Send:
        """Each call of what it returns sends the request once, and reads the whole reply.

        Raises OSError or ValueError for bad TLS or proxy settings. Sending raises
        `httpx.ConnectError` if nothing was written, another `httpx.HTTPError` if the exchange
        broke, and `InputError` if the token command gives no token.
        """
        config = self._router.config(lane)
        credentials = credentials_for(self._router, lane, config, spec, None)
        route = route_of(config.options, credentials.proxy, origin_of(spec.url or ""))
        if route.may_change_to_httpx and beyond_pyreqwest(spec, None):
            route = route._replace(uses_httpx=True)
        chosen = route.connection_options._replace(
            http2=self._http2, http2_without_tls=self._http2_without_tls, reuse=self._reuse
        )
        headers, command = headers_for(config, credentials, spec, None), credentials.token_command
        if route.uses_httpx or command or config.options.success or spec.is_upload:
            route = route._replace(connection_options=chosen)
            if route not in self._checked:
                self._connections.check(route)
                self._checked.add(route)
            return partial(self._send_through_client, spec, config, route, headers, command)
        return self._copied(spec, chosen, headers)

    async def fetch_token(self, lane: str) -> None:
        """Run the lane's token command now, if it has one, so that no request is timed with it."""
        if command := self._router.config(lane).options.token_command:
            await self._tokens.get(command)

    async def close(self) -> None:
        self._tokens.close()
        await self._connections.close()
        for client in self._copiers.values():
            await client.aclose()

    def _copied(self, spec: JobSpec, options: ConnectionOptions, headers: dict[str, str]) -> Send:
        if options not in self._copiers:
            transport = PyreqwestTransport(options, decompress=("gzip", "deflate", "br", "zstd"))
            self._copiers[options] = Client(transport)
        client = self._copiers[options]
        assert isinstance(client.transport, PyreqwestTransport)
        request, auth = request_for(spec, headers, None)
        send_for_status = client.transport.repeater(next(auth.auth_flow(request)))

        async def send() -> Answer:
            return Answer(await send_for_status(), None)

        return send

    async def _send_through_client(
        self,
        spec: JobSpec,
        config: LaneConfig,
        route: Route,
        headers: dict[str, str],
        token_command: list[str] | None,
    ) -> Answer:
        success = config.options.success
        token = await self._tokens.get(token_command) if token_command else None
        lease = await self._connections.borrow(route, contextlib.nullcontext)
        try:
            request, auth = request_for(spec, headers, None)
            response = await lease.client.start(request, token or auth)
            status, reply_headers = response.status_code, dict(response.headers.items())
            lease.note_reply(response.http_version, reply_headers)
            parts = await read_body(response, reply_headers, config.max_reply_bytes)
            lease.answered = True
        finally:
            self._connections.give_back(lease)
        if success is None:
            return Answer(status, None)
        if not has_good_status(success, status):
            return Answer(status, False)
        return Answer(status, unmet_condition(success, b"".join(parts), reply_headers) is None)
