"""The dispatcher for asyncio code."""

import asyncio
import base64
import inspect
from collections import deque
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import AsyncExitStack
from contextvars import copy_context
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from types import TracebackType
from typing import Any, Self, TypedDict, TypeVar, Unpack, overload

import httpx

from scheduler.config import files
from scheduler.config.routing import DEFAULT_LANE
from scheduler.config.secrets import Secrets
from scheduler.core import steering
from scheduler.core.jobs import DEFAULT_PRIORITY
from scheduler.core.limits import parse_duration
from scheduler.core.states import CANCELLED, FAILED, SUCCEEDED, UNKNOWN, State
from scheduler.core.tokens import NOT_STATED, PLAIN, JobSize
from scheduler.engine.engine import Engine
from scheduler.engine.reasons import describe_run
from scheduler.engine.remote_services import RemoteServices
from scheduler.library.job import Job, QueueFull, check_callback, check_priority
from scheduler.library.stalls import Stalls
from scheduler.model.settings import settings_from, with_default_slots
from scheduler.model.spec import JobSpec, spec_from
from scheduler.model.work import Outcome, Work
from scheduler.system.clock import monotonic

T = TypeVar("T")
Request = httpx.Request | Mapping[str, Any] | str
DEFAULT_MAX_QUEUE = 1000


class JobOptions(TypedDict, total=False):
    id: str
    priority: int
    lane: str
    timeout: float | str
    tokens: int
    requests: int
    repeatable: bool
    on_done: Callable[[Job[Any]], object]


_OPTION_NAMES = frozenset(JobOptions.__annotations__)


@dataclass(frozen=True, slots=True)
class Stats:
    """A dispatcher's counts at one moment."""

    active: int
    queued: int
    succeeded: int
    failed: int
    cancelled: int
    unknown: int
    late_replies: int
    paused: bool
    spend: float  # all that counts against a budget
    waiting_for: str
    spend_estimated: float = 0.0  # the part of `spend` that no reply confirms


class Dispatcher:
    """Runs work as fast as its limits allow. Keywords beyond those named are settings."""

    def __init__(
        self,
        slots: int | None = None,
        rates: Sequence[str] | str = (),
        *,
        max_queue: int | None = DEFAULT_MAX_QUEUE,
        preset: str | None = None,
        config: str | PathLike[str] | None = None,
        executor: Executor | None = None,
        **settings: Any,
    ) -> None:
        if max_queue is not None and max_queue < 1:
            raise ValueError("max_queue must be at least 1, or None for no bound")
        given = {"slots": slots, "rates": rates or None, **settings}
        fields = files.combine(
            files.preset(preset) if preset else {},
            files.read_settings(Path(config)) if config else {},
            {key: value for key, value in given.items() if value is not None},
        )
        self._secrets = Secrets()
        self._settings = self._secrets.take_from(with_default_slots(settings_from(fields)))
        self._max_queue = max_queue
        self._executor = executor
        self._started: Engine | None = None
        self._stalls: Stalls  # made with the engine
        self._remote_services: RemoteServices | None = None
        self._jobs: dict[int, Job[Any]] = {}
        self._putters: deque[asyncio.Future[None]] = deque()
        self._ended = [0] * len(State)
        self._submitted = 0
        self._closed = False
        self._on_close: list[Callable[[], Awaitable[None]]] = []

    async def __aenter__(self) -> Self:
        await asyncio.to_thread(self._secrets.look_up, self._settings)
        self._remote_services = RemoteServices(self._engine)
        try:
            await self._remote_services.connect()
        except BaseException:
            await self._remote_services.close()
            raise
        return self

    async def __aexit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        """Waits for the work, unless the block raised: then what is left is cancelled."""
        engine = self._engine
        try:
            if kind is None:
                await self.join()
        finally:
            self._cancel_the_rest()
            async with AsyncExitStack() as steps:  # last first, and each whatever the others raise
                steps.push_async_callback(engine.close)
                if self._remote_services:
                    steps.push_async_callback(self._remote_services.close)
                for close in reversed(self._on_close):
                    steps.push_async_callback(close)
                await engine.until(lambda: not engine.in_flight)
                await asyncio.sleep(0)  # The last jobs' callbacks are due.

    @overload
    def submit(self, work: Callable[[], Awaitable[T]], **options: Unpack[JobOptions]) -> Job[T]: ...
    @overload
    def submit(self, work: Callable[[], T], **options: Unpack[JobOptions]) -> Job[T]: ...
    @overload
    def submit(self, work: Request, **options: Unpack[JobOptions]) -> Job[Any]: ...
    def submit(self, work: Any, **options: Unpack[JobOptions]) -> Job[Any]:
        """`work` is a callable with no arguments, a URL, an `httpx.Request` or a job line."""
        if self._is_full():
            raise QueueFull(f"{self._max_queue:,} jobs are already waiting")
        return self._add(work, options)

    @overload
    async def put(
        self, work: Callable[[], Awaitable[T]], **options: Unpack[JobOptions]
    ) -> Job[T]: ...
    @overload
    async def put(self, work: Callable[[], T], **options: Unpack[JobOptions]) -> Job[T]: ...
    @overload
    async def put(self, work: Request, **options: Unpack[JobOptions]) -> Job[Any]: ...
    async def put(self, work: Any, **options: Unpack[JobOptions]) -> Job[Any]:
        """Like `submit`, but it waits for room in the queue."""
        try:
            while self._is_full():
                room = self._engine.loop.create_future()
                self._putters.append(room)
                with self._stalls.waiting():
                    await room
            return self._add(work, options)
        except BaseException:
            self._offer_room()  # The room that it was offered must not go unused.
            raise

    async def join(self) -> None:
        """Wait until every job has ended."""
        engine = self._engine
        with self._stalls.waiting():
            while True:
                await engine.until(lambda: not self._jobs)
                await asyncio.sleep(0)  # The last jobs' callbacks may submit more.
                if not self._jobs:
                    return

    def pause(self, lane: str | None = None) -> None:
        self._set_paused(lane, True)

    def resume(self, lane: str | None = None) -> None:
        """Also lifts holds, but not a wait that the server asked for if it ends a pause."""
        self._set_paused(lane, False)

    def set_limits(self, lane: str | None = None, **limits: Any) -> None:
        """Change the limits or settings that are named. None clears one."""
        engine = self._engine
        engine.configure(self._secrets.take_from(engine.settings.changed(limits, lane)))
        engine.note("operator", f"Changed {', '.join(limits)} of {lane or 'the run'}")

    def stats(self) -> Stats:
        engine, ended = self._engine, self._ended
        core = engine.core
        return Stats(
            active=core.limiter.active,
            queued=core.waiting,
            succeeded=ended[SUCCEEDED],
            failed=ended[FAILED],
            cancelled=ended[CANCELLED],
            unknown=ended[UNKNOWN],
            late_replies=engine.late_replies,
            paused=core.limiter.paused,
            spend=core.budget.charged.total,
            spend_estimated=core.budget.charged.estimated,
            waiting_for=describe_run(core, monotonic()),
        )

    @property
    def _engine(self) -> Engine:
        if self._started is None:
            engine = self._started = Engine(self._settings, self._secrets)
            engine.on_end.append(self._on_end)
            engine.on_start.append(self._offer_room)
            self._stalls = Stalls(engine, self._awaited_jobs)
            engine.follow_up = self._follow_up
            if self._executor is not None:
                engine.senders.executor = self._executor
        return self._started

    def _awaited_jobs(self) -> Iterator[int]:
        return (number for number, job in self._jobs.items() if job._is_awaited())

    def _cancel_the_rest(self) -> None:
        self._closed = True
        while self._putters:
            self._putters.popleft().cancel()
        for job in list(self._jobs.values()):
            job.cancel()

    def _is_full(self) -> bool:
        return self._max_queue is not None and self._engine.core.waiting >= self._max_queue

    def _offer_room(self, _: object = None) -> None:
        while self._putters:
            if not (putter := self._putters.popleft()).done():
                putter.set_result(None)
                return

    def _set_paused(self, name: str | None, paused: bool) -> None:
        engine = self._engine
        lane = None if name is None else engine.core.lane(name, monotonic())
        if paused:
            steering.set_paused(engine.core, lane, True)
        else:
            steering.resume(engine.core, lane)
        engine.note("operator", f"{'Paused' if paused else 'Resumed'} {name or 'the run'}")
        engine.pump_soon()

    def _add(self, given: Any, options: JobOptions) -> Job[Any]:
        if self._closed:
            raise RuntimeError("the dispatcher has closed")
        if self._remote_services is None and (self._settings.share or self._settings.workers):
            raise RuntimeError("with share or workers, use the dispatcher in `async with`")
        if options and (unknown := options.keys() - _OPTION_NAMES):
            raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
        if "on_done" in options:
            check_callback(options["on_done"])
        if callable(given):
            job = self._add_call(given, options)
        else:
            job = self._add_spec(_spec_of(given, options))
        if "on_done" in options:
            job.add_done_callback(options["on_done"])
        return job

    def _add_call(self, call: Callable[[], Any], options: JobOptions) -> Job[Any]:
        work = Work(str(options.get("id", self._submitted + 1)), None, call, copy_context())
        priority, job_size = options.get("priority", DEFAULT_PRIORITY), PLAIN
        if options:
            check_priority(priority)
            work.repeatable = options.get("repeatable")
            if options.get("timeout") is not None:
                work.timeout = parse_duration(options["timeout"])
            if "tokens" in options or "requests" in options:
                sized = spec_from({k: options.get(k) for k in {"tokens", "requests"} & {*options}})
                tokens = NOT_STATED if sized.tokens is None else sized.tokens
                job_size = JobSize(sized.requests, tokens)
        lane = options.get("lane") or DEFAULT_LANE
        self._engine.router.check_boundable(lane, job_size, work.timeout or 0.0)
        return self._track(work, lane, priority, job_size)

    def _add_spec(self, spec: JobSpec) -> Job[Any]:
        router = self._engine.router
        lane, job_size = router.admit(spec)
        router.require_secrets([lane])
        work = Work(str(spec.id or self._submitted + 1), spec)
        work.timeout = float(spec.timeout) if spec.timeout else None
        return self._track(work, lane, spec.priority, job_size)

    def _follow_up(self, spec: JobSpec) -> None:
        if not self._closed:
            self._add_spec(spec)

    def _track(self, work: Work, lane: str, priority: int, job_size: JobSize) -> Job[Any]:
        engine = self._engine
        number = engine.add(work, lane, priority, job_size)
        self._submitted += 1
        job: Job[Any] = Job(engine, self._stalls, number, work.id)
        self._jobs[number] = job
        return job

    def _on_end(self, number: int, state: State, outcome: Outcome) -> None:
        engine = self._engine
        if (job := self._jobs.pop(number, None)) is None:
            return
        self._ended[state] += 1
        job._finish(state, engine.works[number], outcome)
        if engine.journal is None:
            del engine.works[number]
            engine.core.jobs.forget(number)
        elif state is SUCCEEDED:
            del engine.works[number]
        if self._putters:
            self._offer_room()


def _spec_of(given: Any, options: JobOptions) -> JobSpec:
    if isinstance(given, str):
        fields: dict[str, Any] = {"url": given}
    elif isinstance(given, httpx.Request):
        headers = dict(given.headers)
        if headers.get("host") == given.url.netloc.decode():
            del headers["host"]
        fields = {"url": str(given.url), "method": given.method, "headers": headers}
        if content := given.read():
            try:
                fields["body"] = content.decode()
            except UnicodeDecodeError:
                fields["body_base64"] = base64.b64encode(content).decode()
    elif isinstance(given, Mapping):
        fields = dict(given)
    elif inspect.iscoroutine(given):
        given.close()
        raise TypeError("pass the function, as in submit(lambda: fetch(1)), not its coroutine")
    else:
        raise TypeError(f"work must be a callable or a request, not {type(given).__name__}")
    return spec_from(fields | {k: v for k, v in options.items() if k != "on_done"})
