"""One HTTP attempt: build, send, read within the cap, judge."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from functools import partial
from typing import TypeVar

import httpx

from scheduler.core.attempt import Health, Verdict
from scheduler.model.errors import InputError, describe_os_error
from scheduler.model.masking import Masker
from scheduler.model.spec import Origin, origin_of
from scheduler.model.work import Outcome, failure
from scheduler.providers.advertised import advertised
from scheduler.providers.streams import Assembler
from scheduler.senders.http.connections import Connections, Lease, route_of
from scheduler.senders.http.inflating import INFLATED_ENCODINGS, CutShort, inflated
from scheduler.senders.http.options import Unprocessed
from scheduler.senders.http.replies import judge_reply, mask_failure
from scheduler.senders.http.requests import build_request, headers_for, idempotency_key
from scheduler.senders.http.short_tokens import ShortTokens, Token
from scheduler.senders.http.timeouts import connecting, timeout_paused
from scheduler.senders.sender import Prepared, Progress
from scheduler.system.clock import monotonic
from scheduler.system.open_files import is_out_of_files
from scheduler.system.threads import DaemonThreads, NoThread

# How long after it is sent a request has surely arrived, unless its first byte comes sooner.
WARM_MARGIN = 0.022
COLD_MARGIN = 1.0
_CHUNKS_PER_TURN = 32
_BYTES_PER_TURN = 2**16
# Larger bodies take more than a few milliseconds, and so go to a thread.
_JUDGED_ON_THE_LOOP = 2**18
_MASKED_ON_THE_LOOP = 2**13

T = TypeVar("T")


class _TooLarge(Exception):
    pass


class HttpSender:
    """Runs the jobs that are HTTP requests, on either transport."""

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
        self._one_thread = asyncio.Lock()

    async def send(self, prepared: Prepared, progress: Progress) -> Outcome:
        spec = prepared.spec
        outcome = await self._attempt(prepared, progress)
        progress.report_done()
        if outcome.verdict is not Verdict.SUCCEEDED:

            def mask() -> None:
                mask_failure(outcome, self._masker.knowing(spec.typed_secrets()))

            # The request is searched too, for secrets that the reply may echo.
            if len(outcome.body) + len(spec.body or spec.json) > _MASKED_ON_THE_LOOP:
                await self._in_thread(mask)
            else:
                mask()
        return outcome

    async def close(self) -> None:
        self._tokens.close()
        await self._connections.close()

    async def _attempt(self, prepared: Prepared, progress: Progress) -> Outcome:
        spec, options, hop = prepared.spec, prepared.config.options, prepared.hop
        credentials, token = prepared.credentials, None
        origin = origin_of(hop.url if hop else spec.url or "")
        try:
            headers = headers_for(prepared.config, credentials, spec, hop)
            if credentials.token_command:
                token = await self._tokens.get(credentials.token_command)
                headers["authorization"] = f"Bearer {token.text}"
            route = route_of(options, credentials.proxy, origin)
            lease = await self._connections.borrow(route, partial(timeout_paused, progress))
        except InputError as error:
            return failure("auth", str(error), Verdict.BLOCKED)
        except (OSError, ValueError) as error:
            if is_out_of_files(error):
                return self._outcome_of_error(prepared, progress, error, origin)
            cause = describe_os_error(error) if isinstance(error, OSError) else str(error)
            return failure("setup", f"its TLS or proxy settings fail: {cause}", Verdict.BLOCKED)
        try:
            headers.setdefault("x-request-id", prepared.correlation_id)
            if options.idempotency_key:
                key = idempotency_key(prepared.run_id, prepared.work.id, spec)
                headers.setdefault("idempotency-key", key)
            request = build_request(spec, headers, hop, with_target=not lease.route.uses_httpx)
            outcome = await self._exchange(prepared, progress, request, lease)
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            if isinstance(error, httpx.ConnectError):
                lease.keeps = False
            return self._outcome_of_error(prepared, progress, error, origin)
        finally:
            self._connections.give_back(lease)
        if token is not None:
            _review_token(token, outcome)
        return outcome

    async def _exchange(
        self, prepared: Prepared, progress: Progress, request: httpx.Request, lease: Lease
    ) -> Outcome:
        """Raises only if no reply began."""
        progress.report_sent(WARM_MARGIN if lease.is_warm else COLD_MARGIN)
        if lease.route.uses_httpx:
            async with connecting(progress) as before_writing:
                request.extensions["before_writing"] = before_writing
                response = await lease.transport.handle_async_request(request)
        else:  # pyreqwest does not say when it has connected.
            response = await lease.transport.handle_async_request(request)
        status, headers = response.status_code, dict(response.headers.items())
        said = advertised(headers, time.time())
        stream = Assembler() if _is_event_stream(headers) else None
        try:
            try:
                self._saw_reply_begin(progress, lease, response, headers)
                parts = await _read(
                    prepared, progress, _chunks_of(request, response, headers), stream
                )
                progress.report_done()  # The reply is whole, so a stop now waits for it.
            finally:
                await response.aclose()
        except (_TooLarge, httpx.HTTPError) as error:
            outcome = _outcome_of_bad_body(prepared, error)
        else:
            lease.answered = True

            def judge() -> Outcome:
                body = b"".join(parts)
                parts.clear()
                return judge_reply(prepared, progress, request, status, headers, body, stream)

            is_large = sum(map(len, parts)) > _JUDGED_ON_THE_LOOP
            outcome = await self._in_thread(judge) if is_large else judge()
        headers.pop("set-cookie", None)
        outcome.status, outcome.headers, outcome.advertised = status, headers, said
        return outcome

    def _saw_reply_begin(
        self, progress: Progress, lease: Lease, response: httpx.Response, headers: dict[str, str]
    ) -> None:
        connection_options, origin, _ = lease.route
        progress.report_first_byte()
        if self._unanswered_since:
            self._unanswered_since.pop(origin, None)
        version = response.extensions.get("http_version", b"")
        lease.is_http2 = version.startswith(b"HTTP/2")
        connection = headers.get("connection", "").lower()
        if connection == "close" or (version == b"HTTP/1.0" and connection != "keep-alive"):
            lease.keeps = False
        if not lease.is_warm:
            nearest = (
                origin_of("http://" + connection_options.proxy.split("://")[-1])
                if connection_options.proxy
                else origin
            )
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
        self, prepared: Prepared, progress: Progress, error: Exception, origin: Origin
    ) -> Outcome:
        """For a request to which no reply began."""
        cause = str(error) or type(error).__name__
        if isinstance(error, Unprocessed):
            message = f"{origin.authority} declined the request without processing it ({cause})"
            silent = self._has_been_silent(prepared, origin)
            health = Health.DOWN if silent else Health.ALIVE
            return Outcome(Verdict.RETRY, health, message, kind="unprocessed", spends_retry=silent)
        if isinstance(error, httpx.LocalProtocolError | httpx.InvalidURL):
            return failure("request", f"the request cannot be sent: {cause}")
        if not isinstance(error, httpx.ConnectError) and progress.sent is not None:
            return _broken(cause)
        if is_out_of_files(error):
            message = "this program has too many open files to connect: raise ulimit -n"
            silent = self._has_been_silent(prepared, origin)
            return Outcome(Verdict.RETRY, message=message, kind="connect", spends_retry=silent)
        if "certificate" in cause.lower():
            return failure("tls", f"TLS with {origin.authority} failed: {cause}")
        message = f"cannot connect to {origin.authority}: {cause}"
        return Outcome(Verdict.RETRY, Health.UNREACHABLE, message, kind="connect")

    def _has_been_silent(self, prepared: Prepared, origin: Origin) -> bool:
        """For a whole timeout, by when any request that the host did accept would have ended."""
        now = monotonic()
        return now - self._unanswered_since.setdefault(origin, now) > prepared.timeout


def _is_event_stream(headers: dict[str, str]) -> bool:
    return headers.get("content-type", "").startswith("text/event-stream")


def _chunks_of(
    request: httpx.Request, response: httpx.Response, headers: dict[str, str]
) -> AsyncIterator[bytes]:
    """The body, decompressed. What described the compressed form is taken out of `headers`."""
    assert isinstance(response.stream, httpx.AsyncByteStream)
    chunks = aiter(response.stream)
    if headers.get("content-encoding", "").lower() not in INFLATED_ENCODINGS:
        return chunks
    del headers["content-encoding"]
    length, status = headers.pop("content-length", None), response.status_code
    has_content = request.method != "HEAD" and status < 300 and status not in (204, 205)
    # These mark their own end, so the transport would have noticed a cut.
    is_chunked = "chunked" in headers.get("transfer-encoding", "").lower()
    is_framed = is_chunked or response.extensions.get("http_version", b"").startswith(b"HTTP/2")
    return inflated(chunks, may_be_empty=length == "0" or is_framed or not has_content)


async def _read(
    prepared: Prepared, progress: Progress, chunks: AsyncIterator[bytes], stream: Assembler | None
) -> list[bytes]:
    parts: list[bytes] = []
    size = size_at_last_turn = 0
    async for chunk in chunks:
        for start in range(0, len(chunk) or 1, _BYTES_PER_TURN):
            parts.append(part := chunk[start : start + _BYTES_PER_TURN])
            size += len(part)
            if size > prepared.config.max_reply_bytes:
                raise _TooLarge
            if stream is not None and (text := stream.feed(part)):
                progress.report_chunk(text, is_token=True)
            if len(parts) % _CHUNKS_PER_TURN == 0 or size - size_at_last_turn >= _BYTES_PER_TURN:
                size_at_last_turn = size
                await asyncio.sleep(0)  # A fast body never has to wait, so it must give way.
    return parts


def _outcome_of_bad_body(prepared: Prepared, error: Exception) -> Outcome:
    if isinstance(error, _TooLarge):
        most = prepared.config.max_reply_bytes
        return failure("too_large", f"the reply is larger than {most:,} bytes")
    if isinstance(error, CutShort):
        return failure("cut_short", "the compressed reply stops before its end", Verdict.CUT_OFF)
    if isinstance(error, httpx.DecodingError):
        return failure("decode", f"the reply cannot be decompressed: {error}")
    return _broken(str(error) or type(error).__name__)


def _broken(cause: str) -> Outcome:
    return Outcome(Verdict.CUT_OFF, Health.DOWN, f"the connection broke: {cause}", kind="reset")


def _review_token(token: Token, outcome: Outcome) -> None:
    if outcome.status != 401:
        token.worked = True
        return
    token.refused = True
    if token.worked or not token.replaces_refused:
        outcome.verdict = Verdict.WITHDRAWN  # It goes again with a new token, and spends no retry.
