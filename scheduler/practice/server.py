"""A real HTTP server on loopback, to practise against."""

import asyncio
import contextlib
import itertools
import json
import time
from collections.abc import Callable
from random import Random
from typing import TextIO

import msgspec
from aiohttp import web

from scheduler.model.errors import InputError, describe_os_error
from scheduler.model.json_fields import json_or_none
from scheduler.practice.conduct import Conduct, Window
from scheduler.practice.models import MODEL_LIST, Completion
from scheduler.practice.routes import Incident, Route
from scheduler.providers.delays import decimal
from scheduler.system.clock import monotonic

_MODEL_PATHS = {"/v1/chat/completions": False, "/v1/messages": True}  # whether it is Anthropic's
_LONGEST_RETRY_AFTER = 5.0  # in an incident, so that the client is refused more than once


class _LogEntry(msgspec.Struct, omit_defaults=True):
    """A line of the log. Times are seconds since the epoch."""

    time: float
    method: str
    path: str
    open: int  # requests being answered when it came, itself included
    request_id: str | None
    tokens: int | None = None  # only for a model's answer
    status: int | None = None
    ended: float | None = None


class PracticeServer:
    """Answers any path, within the limits of its conduct, and logs each request as a JSON line.

    `?status=503` and `?latency=2` override the conduct for one request.
    """

    def __init__(self, conduct: Conduct, log: TextIO | None = None) -> None:
        self._conduct, self._log = conduct, log
        self._random = Random(conduct.seed)
        self._requests = conduct.rate and Window(conduct.rate)
        self._tokens = conduct.tokens and Window(conduct.tokens)
        self._workers = asyncio.Semaphore(conduct.capacity or 10**9)
        self._open = 0
        self._turns = itertools.count(1)
        self._first_request: float | None = None

    async def serve(self, port: int, on_ready: Callable[[str], None], stop: asyncio.Event) -> None:
        app = web.Application(client_max_size=64 * 2**20)
        app.router.add_route("*", "/{path:.*}", self._handle)
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
        await runner.setup()
        try:
            await web.TCPSite(runner, "127.0.0.1", port, backlog=4096).start()
            on_ready(f"http://127.0.0.1:{runner.addresses[0][1]}")
            await stop.wait()
        except OSError as error:
            raise InputError(f"port {port}: {describe_os_error(error)}") from None
        finally:
            await runner.cleanup()

    async def _handle(self, request: web.Request) -> web.StreamResponse:
        self._open += 1
        if self._first_request is None:
            self._first_request = monotonic()
        request_id = request.headers.get("x-request-id")
        entry = _LogEntry(time.time(), request.method, request.path_qs, self._open, request_id)
        try:
            response = await self._answer(request, entry)
        finally:
            self._open -= 1
        if self._log is not None:
            entry.status, entry.ended = response.status, time.time()
            print(json.dumps(msgspec.to_builtins(entry)), file=self._log, flush=True)
        return response

    async def _answer(self, request: web.Request, entry: _LogEntry) -> web.StreamResponse:
        conduct, body, completion = self._conduct, await request.read(), None
        keys = (request.headers.get("x-api-key"), request.headers.get("authorization", "")[7:])
        if conduct.key and conduct.key not in keys:
            return _error(401, "invalid_api_key", "The key is wrong or missing.")
        if request.path == "/v1/models" and request.method == "GET":
            return web.json_response(MODEL_LIST)
        if request.path in _MODEL_PATHS and request.method == "POST":
            try:
                is_anthropic, fills = _MODEL_PATHS[request.path], conduct.between_tokens is not None
                completion = Completion.of(json_or_none(body), is_anthropic, self._turns, fills)
            except ValueError as error:
                return _error(400, "invalid_request_error", str(error))
        route = self._route_of(request.path)
        if refusal := self._refusal_in(route.incident) or self._refusal(completion):
            return refusal
        now, charge = monotonic(), None
        if self._requests:
            self._requests.charge(1, now)
        if self._tokens and completion:
            charge = self._tokens.charge(completion.input_tokens + completion.cap, now)
        headers = self._limit_headers(completion)
        latency = decimal(request.query.get("latency"))
        latency = self._random.uniform(*route.latency) if latency is None else latency
        status, problem = route.errors.get(request.path.rpartition("/")[2], (200, ""))
        status = int(decimal(request.query.get("status")) or status)
        if self._random.random() < conduct.failures:
            status = 503
        due = conduct.token_times(len(completion.words), latency) if completion else []
        async with self._workers:
            if completion and completion.streams and status == 200:
                response = await _stream(request, completion, headers, due)
            else:
                await asyncio.sleep(due[-1] if due and conduct.paces_tokens else latency)
                response = _whole(request, body, completion, status, problem, headers)
        if completion and status == 200:
            entry.tokens = completion.input_tokens + len(completion.words)
        if charge is not None:
            charge.amount = entry.tokens or 0
        return response

    def _route_of(self, path: str) -> Route:
        routes = (route for route in self._conduct.routes if path.startswith(route.prefix))
        return next(routes, None) or Route("/", self._conduct.latency)

    def _refusal_in(self, incident: Incident | None) -> web.Response | None:
        assert self._first_request is not None
        if incident is None or not (
            left := incident.seconds_left(monotonic() - self._first_request)
        ):
            return None
        if incident.kind == "outage":
            return _error(503, "unavailable", "The service is down for maintenance.")
        refusal = _error(429, "rate_limit_exceeded", "Too many requests.")
        refusal.headers["retry-after"] = f"{min(left, _LONGEST_RETRY_AFTER):.3f}"
        return refusal

    def _refusal(self, completion: Completion | None) -> web.Response | None:
        now, wait = monotonic(), 0.0
        if self._requests:
            wait = self._requests.wait_for(1, now)
        if self._tokens and completion:
            needed = completion.input_tokens + completion.cap
            if needed > self._tokens.rate.amount:
                return _error(
                    429, "tokens", f"Request too large: the limit is {self._tokens.rate}."
                )
            wait = max(wait, self._tokens.wait_for(needed, now))
        if not wait and self._open <= (self._conduct.max_open or self._open):
            return None
        refusal = _error(429, "rate_limit_exceeded", "Too many requests.")
        refusal.headers.update(self._limit_headers(completion))
        if wait and self._conduct.advertise:
            refusal.headers["retry-after"] = f"{wait:.3f}"
        return refusal

    def _limit_headers(self, completion: Completion | None) -> dict[str, str]:
        headers: dict[str, str] = {}
        anthropic = bool(completion and completion.anthropic)
        for unit, window in (("requests", self._requests), ("tokens", completion and self._tokens)):
            if window and self._conduct.advertise:
                headers |= window.headers(unit, anthropic, monotonic())
        return headers


def _error(status: int, code: str, message: str) -> web.Response:
    return web.json_response(
        {"error": {"type": code, "code": code, "message": message}}, status=status
    )


def _whole(
    request: web.Request,
    body: bytes,
    completion: Completion | None,
    status: int,
    problem: str,
    headers: dict[str, str],
) -> web.StreamResponse:
    if status >= 400:
        text = "No such item." if status == 404 else "The practice server failed on purpose."
        return _error(min(status, 599), "practice_error", problem or text)
    echo = {
        "method": request.method,
        "path": request.path_qs,
        "body": body.decode(errors="replace"),
    }
    document = completion.document() if completion else echo
    return web.json_response(document, status=max(status, 200), headers=headers)


async def _stream(
    request: web.Request, completion: Completion, headers: dict[str, str], due: list[float]
) -> web.StreamResponse:
    """Each token is timed from the start, so that late timers do not add up."""
    response = web.StreamResponse(headers={"content-type": "text/event-stream", **headers})
    began, moments = monotonic(), [*[0.0] * completion.events_before_tokens, *due]
    with contextlib.suppress(ConnectionError):
        await response.prepare(request)
        for event, moment in itertools.zip_longest(completion.events(), moments):
            await asyncio.sleep(began + (moment or 0) - monotonic())
            await response.write(event)
    return response
