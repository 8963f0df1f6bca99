"""One HTTP attempt: borrow a connection, send, read within the cap, judge.

An attempt is exactly one request. Whatever needs another (a redirect, a fresh token, a retry) ends
the attempt and goes back to the queue, so that the limits count every request a server sees.

When an exchange fails, what matters is how far it got. A request that was never written, or that
the server declined, is safe to send again. Any other may have taken effect, and is `CUT_OFF`.
"""

import asyncio
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from typing import TypeVar

import httpx

from scheduler.core import margins
from scheduler.core.attempt import Health, Verdict
from scheduler.model.errors import InputError, describe_os_error
from scheduler.model.masking import Masker
from scheduler.model.spec import Origin, origin_of
from scheduler.model.work import Outcome, failure
from scheduler.providers.advertised import advertised
from scheduler.providers.streams import Assembler, assembler_for
from scheduler.senders.http.connections import Connections, Lease
from scheduler.senders.http.downloads import Download
from scheduler.senders.http.faults import (
    bad_body,
    hides_its_redirect,
    may_ask_again,
    proxy_of,
    refused_by_proxy,
    unanswered,
    unreadable,
)
from scheduler.senders.http.masking import mask_failure
from scheduler.senders.http.options import ProxyRefused, Unprocessed, Unreadable
from scheduler.senders.http.receiving import keep, receive
from scheduler.senders.http.replies import Reply, is_followed, judge_reply
from scheduler.senders.http.requests import headers_for, idempotency_key, request_for
from scheduler.senders.http.routes import Route, beyond_pyreqwest, route_of
from scheduler.senders.http.short_tokens import ShortTokens
from scheduler.senders.http.timeouts import connecting, timeout_paused
from scheduler.senders.http.uploads import fault_of
from scheduler.senders.sender import Prepared, Progress
from scheduler.system.clock import monotonic
from scheduler.system.open_files import is_out_of_files
from scheduler.system.threads import DaemonThreads, NoThread

# Larger bodies take more than a few milliseconds, and so go to a thread.
_JUDGED_ON_THE_LOOP = 2**18
_MASKED_ON_THE_LOOP = 2**13

T = TypeVar("T")


class HttpSender:
    """Runs the jobs that are HTTP requests, through httpx's client on either transport.

    `on_host_answered` gets the host and port of each new connection that brought a reply.
    """

    may_miss_cancel = True  # Both transports can lose one that lands just as data does.

    def __init__(
        self, masker: Masker, threads: DaemonThreads, on_host_answered: Callable[[str, int], None]
    ) -> None:
        self._masker = masker
        self._threads = threads
        self._on_host_answered = on_host_answered
        self._connections = Connections()
        self._tokens = ShortTokens(masker)
        self._unanswered_since: dict[Origin, float] = {}
        self._working_proxies: set[Origin] = set()
        self._one_thread = asyncio.Lock()

    async def send(self, prepared: Prepared, progress: Progress) -> Outcome:
        spec = prepared.spec
        if folder := prepared.config.options.save_to:
            outcome = await self._attempt_saving(prepared, progress, folder)
        else:
            outcome = await self._attempt(prepared, progress, None)
        progress.report_done()
        if outcome.verdict is not Verdict.SUCCEEDED:
            mask = partial(mask_failure, outcome, prepared, self._masker)
            # The request is searched too, for secrets that the reply may echo.
            if len(outcome.body) + len(spec.body or spec.json) > _MASKED_ON_THE_LOOP:
                await self._in_thread(mask)
            else:
                mask()
        return outcome

    async def close(self) -> None:
        self._tokens.close()
        await self._connections.close()

    async def _attempt_saving(self, prepared: Prepared, progress: Progress, folder: str) -> Outcome:
        url = prepared.hop.url if prepared.hop else prepared.spec.url or ""
        try:
            download = Download(folder, prepared.correlation_id)
        except OSError as error:
            if is_out_of_files(error):
                return self._outcome_of_error(prepared, progress, error, origin_of(url))
            message = f"replies cannot be saved in {folder}: {describe_os_error(error)}"
            return failure("setup", message, Verdict.BLOCKED)
        with closing(download):
            outcome = await self._attempt(prepared, progress, download)
            if outcome.verdict is Verdict.SUCCEEDED and download.size:
                await keep(download, prepared, url, outcome)
        return outcome

    async def _attempt(
        self, prepared: Prepared, progress: Progress, download: Download | None
    ) -> Outcome:
        spec, options, hop = prepared.spec, prepared.config.options, prepared.hop
        credentials, token = prepared.credentials, None
        origin = origin_of(hop.url if hop else spec.url or "")
        try:
            if credentials.token_command:
                token = await self._tokens.get(credentials.token_command)
            route = route_of(options, credentials.proxy, origin)
            if not route.uses_httpx and (unusual := beyond_pyreqwest(spec, hop)):
                if not route.may_change_to_httpx:
                    return failure("request", f"{unusual} cannot be sent through a SOCKS proxy")
                route = route._replace(uses_httpx=True)
            lease = await self._connections.borrow(route, partial(timeout_paused, progress))
        except InputError as error:
            return failure("auth", str(error), Verdict.BLOCKED)
        except (OSError, ValueError) as error:
            if is_out_of_files(error):
                return self._outcome_of_error(prepared, progress, error, origin)
            cause = describe_os_error(error) if isinstance(error, OSError) else str(error)
            return failure("setup", f"its TLS or proxy settings fail: {cause}", Verdict.BLOCKED)
        request = None
        try:
            request, auth = request_for(spec, _headers_of(prepared), hop)
            outcome = await self._exchange(
                prepared, progress, lease, request, token or auth, download
            )
        except Unreadable as error:
            return self._hand_over(prepared, route, error)
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            if isinstance(error, httpx.ConnectError):
                lease.keeps = False
            if fault := fault_of(request, error):
                return failure("request", f"a file cannot be sent: {fault}")
            if isinstance(error, ProxyRefused):
                return refused_by_proxy(route)
            return self._outcome_of_error(prepared, progress, error, origin, proxy_of(route))
        finally:
            self._connections.give_back(lease)
        if proxy := proxy_of(route):
            if outcome.status != 407:
                self._working_proxies.add(proxy)
            elif origin.scheme == "http":
                return refused_by_proxy(route, has_worked=proxy in self._working_proxies)
        if token and outcome.status == 401 and token.is_worth_replacing:
            # It goes again with a new one, and spends no retry.
            outcome.verdict = Verdict.WITHDRAWN
        if hop and outcome.hop is None:
            outcome.url = str(request.url)
        return outcome

    async def _exchange(
        self,
        prepared: Prepared,
        progress: Progress,
        lease: Lease,
        request: httpx.Request,
        auth: httpx.Auth,
        download: Download | None,
    ) -> Outcome:
        """Raises only if no reply began, or it cannot be read."""
        progress.report_sent(margins.WARM if lease.is_warm else margins.COLD)
        if lease.route.uses_httpx:
            async with connecting(progress) as trace:
                request.extensions = {**request.extensions, "trace": trace}
                response = await lease.client.start(request, auth)
        else:  # pyreqwest does not say when it has connected.
            response = await lease.client.start(request, auth)
        progress.report_first_byte()
        headers = dict(response.headers.items())
        self._note_reply(lease, response, headers)
        if hides_its_redirect(response) and is_followed(prepared, response):
            self._connections.routes.change_to_httpx(lease.route)
            if may_ask_again(prepared, lease.route):
                await response.aclose()
                raise Unreadable("its redirect has an address or a cookie that is not ASCII")
        limits = advertised(headers, time.time())
        stream = assembler_for(headers)
        on_part = partial(_show_events, stream, progress) if stream else None
        try:
            parts = await receive(prepared.config, response, headers, download, on_part)
        except httpx.HTTPError as error:
            if is_followed(prepared, response):  # Its body is of no account.
                outcome = judge_reply(prepared, progress, Reply(response, headers, b"", None))
            elif isinstance(error, Unreadable):
                outcome = self._hand_over(prepared, lease.route, error)
            else:
                outcome = bad_body(error)
        else:
            progress.report_done()  # The reply is whole, so a stop now waits for it.
            lease.answered = True

            def judge() -> Outcome:
                reply = Reply(response, headers, b"".join(parts), stream)
                parts.clear()
                return judge_reply(prepared, progress, reply)

            is_large = sum(map(len, parts)) > _JUDGED_ON_THE_LOOP
            outcome = await self._in_thread(judge) if is_large else judge()
        headers.pop("set-cookie", None)
        outcome.status, outcome.headers, outcome.advertised = response.status_code, headers, limits
        return outcome

    def _hand_over(self, prepared: Prepared, route: Route, error: Unreadable) -> Outcome:
        self._connections.routes.change_to_httpx(route)
        return unreadable(prepared, route, str(error))

    def _note_reply(self, lease: Lease, response: httpx.Response, headers: dict[str, str]) -> None:
        lease.note_reply(response.http_version, headers)
        origin = lease.route.origin
        if self._unanswered_since:
            self._unanswered_since.pop(origin, None)
        if not lease.is_warm:
            nearest = proxy_of(lease.route) or origin
            self._on_host_answered(nearest.host, nearest.port)

    async def _in_thread(self, work: Callable[[], T]) -> T:
        """One at a time: each further thread would take its turn before the loop's."""
        async with self._one_thread:
            try:
                future = self._threads.submit(work)
            except NoThread:  # A slow turn of the loop is better than a lost reply.
                return work()
            return await asyncio.wrap_future(future)

    def _outcome_of_error(
        self,
        prepared: Prepared,
        progress: Progress,
        error: Exception,
        origin: Origin,
        proxy: Origin | None = None,
    ) -> Outcome:
        """For a request to which no reply began."""
        outcome = unanswered(error, origin, proxy, was_sent=progress.sent is not None)
        if not outcome.spends_retry and self._has_been_silent(prepared, origin):
            outcome.spends_retry = True
            if isinstance(error, Unprocessed):
                outcome.health = Health.DOWN
        return outcome

    def _has_been_silent(self, prepared: Prepared, origin: Origin) -> bool:
        """For a whole timeout, by when any request that the host did accept would have ended."""
        now = monotonic()
        return now - self._unanswered_since.setdefault(origin, now) > prepared.timeout


def _headers_of(prepared: Prepared) -> dict[str, str]:
    headers = headers_for(prepared.config, prepared.credentials, prepared.spec, prepared.hop)
    headers.setdefault("x-request-id", prepared.correlation_id)
    if prepared.config.options.idempotency_key:
        work = prepared.work  # With the old key, a server would only repeat its old answer.
        name = work.id if work.answered is None else f"{work.id}\0{work.answered}"
        key = idempotency_key(prepared.run_id, name, prepared.spec)
        headers.setdefault("idempotency-key", key)
    for name in prepared.spec.omit_headers or ():
        headers.pop(name.lower(), None)
    return headers


def _show_events(stream: Assembler, progress: Progress, part: bytes) -> None:
    text = stream.feed(part)
    progress.report_pieces(stream.pieces)
    if text:
        progress.report_chunk(text)
