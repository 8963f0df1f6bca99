"""The dispatcher for asyncio code."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import AsyncExitStack
from contextvars import copy_context
from os import PathLike
from pathlib import Path
from types import TracebackType
from typing import TYPE_CHECKING, Any, Self, TypedDict, TypeVar, Unpack, overload

from scheduler.config import files
from scheduler.config.routing import DEFAULT_LANE
from scheduler.config.secrets import Secrets
from scheduler.core.jobs import DEFAULT_PRIORITY
from scheduler.core.limits import parse_duration
from scheduler.core.states import CANCELLED, SUCCEEDED, State
from scheduler.core.tokens import NOT_STATED, PLAIN, JobSize
from scheduler.engine.engine import Engine
from scheduler.library.job import Job, QueueFull, check_callback
from scheduler.library.recording import Recording
from scheduler.library.requests import Request, request_fields
from scheduler.library.stalls import Stalls
from scheduler.library.stats import Stats, stats_of
from scheduler.model.settings import settings_from, with_default_slots
from scheduler.model.spec import JobSpec, check_priority, spec_from
from scheduler.model.work import Outcome, Work, failure, work_for
from scheduler.session.actions import Operator
from scheduler.session.connections import Connections
from scheduler.system.clock import monotonic

if TYPE_CHECKING:
    from scheduler.api.control import Control

T = TypeVar("T")
DEFAULT_MAX_QUEUE = 1000
_LEFT_IN_FILE = failure("cancelled", "cancelled")
_NEEDS_ENTERING = "with share, workers or run_file, use the dispatcher in `async with`"


class JobOptions(TypedDict, total=False):
    """The keywords of `submit` and `put`. None is the same as leaving one out."""

    id: str | None
    priority: int | None
    lane: str | None
    timeout: float | str | None
    tokens: int | None
    requests: int | None
    repeatable: bool | None
    on_done: Callable[[Job[Any]], object] | None


_OPTION_NAMES = frozenset(JobOptions.__annotations__)


class Dispatcher:
    """Runs work as fast as its limits allow. Keywords beyond those named are settings.

    With `run_file`, a path or True, it records a run, which the window can attach to and
    `sluiceway control` can steer.
    """

    def __init__(
        self,
        slots: int | None = None,
        rates: Sequence[str] | str | None = (),
        *,
        max_queue: int | None = DEFAULT_MAX_QUEUE,
        preset: str | None = None,
        config: str | PathLike[str] | None = None,
        executor: Executor | None = None,
        run_file: str | PathLike[str] | bool | None = None,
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
        self._stalls: Stalls  # This and the next are made with the engine.
        self._connections: Connections
        self._is_entered = False
        self._recording = Recording(run_file)
        self._jobs: dict[int, Job[Any]] = {}
        self._putters: deque[asyncio.Future[None]] = deque()
        self._submitted = 0
        self._closed = False

    async def __aenter__(self) -> Self:
        await asyncio.to_thread(self._secrets.look_up, self._settings)
        engine = self._engine
        try:
            await self._connections.connect()
            if self._recording.was_asked_for:
                await self._recording.begin(engine, self._connections).publisher.open()
        except BaseException:
            await self._recording.close()
            await self._connections.close()
            await engine.close()
            raise
        self._is_entered = True
        return self

    @property
    def run_file(self) -> Path | None:
        """Where the run is being recorded, if it is."""
        return self._recording.path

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
                if not self._closed:
                    self._recording.script_finished()
        finally:
            self._cancel_the_rest()
            async with AsyncExitStack() as steps:  # last first, and each whatever the others raise
                steps.push_async_callback(engine.close)
                steps.push_async_callback(self._connections.close)
                steps.push_async_callback(self._recording.close)
                await engine.until(lambda: not engine.in_flight or self._recording.is_failing)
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
        """Wait until every job has ended, also those that an operator has added or retried."""
        engine = self._engine

        def is_idle() -> bool:
            return not self._jobs and (self._closed or not engine.core.unfinished)

        with self._stalls.waiting():
            while True:
                await engine.until(is_idle)
                await asyncio.sleep(0)  # The last jobs' callbacks may submit more.
                if is_idle():
                    return

    def pause(self, lane: str | None = None) -> None:
        self._operator.pause(lane)

    def resume(self, lane: str | None = None) -> None:
        """Also lifts holds, but not a wait that the server asked for if it ends a pause."""
        core = self._engine.core
        limiter = core.limiter if lane is None else core.lane(lane, monotonic()).limiter
        self._operator.resume(lane, even_if_throttled=not limiter.paused)

    def set_limits(self, lane: str | None = None, **limits: Any) -> None:
        """Change the limits or settings that are named. None clears one."""
        with self._operator.changing(limits, lane, as_in_force=True):
            self._connections.serve_metrics()

    def stats(self) -> Stats:
        return stats_of(self._engine)

    @property
    def _engine(self) -> Engine:
        if self._started is None:
            engine = Engine(self._settings, self._secrets)
            self._connections = Connections(engine)
            self._connections.serve_metrics()
            self._started = engine
            engine.on_end.append(self._on_end)
            engine.on_start.append(self._offer_room)
            self._stalls = Stalls(engine, self._awaited_jobs)
            engine.follow_up = self._follow_up
            if self._executor is not None:
                engine.senders.executor = self._executor
        return self._started

    @property
    def _operator(self) -> Operator:
        return Operator(self._engine)

    def _control_for_a_window(self) -> "Control":
        if self._recording.was_asked_for and not self._is_entered:
            raise RuntimeError(_NEEDS_ENTERING)
        return self._recording.control_for_a_window(self._engine, self._connections)

    def _awaited_jobs(self) -> Iterator[int]:
        return (number for number, job in self._jobs.items() if job._is_awaited())

    def _cancel_the_rest(self) -> None:
        self._closed = True
        while self._putters:
            self._putters.popleft().cancel()
        engine = self._engine
        for number, job in list(self._jobs.items()):
            if self._recording.was_asked_for and engine.works[number].spec is not None:
                # It stays in the run file as it is, so that the run can be resumed.
                self._jobs.pop(number)._finish(CANCELLED, engine.works[number], _LEFT_IN_FILE)
            else:
                job.cancel()
        self._recording.stop_work()

    def _is_full(self) -> bool:
        return self._max_queue is not None and self._engine.core.waiting >= self._max_queue

    def _offer_room(self, _: object = None) -> None:
        while self._putters:
            if not (putter := self._putters.popleft()).done():
                putter.set_result(None)
                return

    def _add(self, given: Any, options: Mapping[str, Any]) -> Job[Any]:
        if self._closed:
            raise RuntimeError("the dispatcher has closed")
        if not self._is_entered and (
            self._settings.share or self._settings.workers or self._recording.was_asked_for
        ):
            raise RuntimeError(_NEEDS_ENTERING)
        on_done = None
        if options:
            if unknown := options.keys() - _OPTION_NAMES:
                raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
            if (on_done := options.get("on_done")) is not None:
                check_callback(on_done)
            options = {k: v for k, v in options.items() if v is not None and k != "on_done"}
        if callable(given):
            job = self._add_call(given, options)
        else:
            job = self._add_spec(spec_from({**request_fields(given), **options}))
        if on_done is not None:
            job.add_done_callback(on_done)
        return job

    def _add_call(self, call: Callable[[], Any], options: Mapping[str, Any]) -> Job[Any]:
        work = Work(self._id_for(options.get("id")), None, call, copy_context())
        priority, job_size = options.get("priority", DEFAULT_PRIORITY), PLAIN
        if options:
            check_priority(priority)
            work.repeatable = options.get("repeatable")
            if "timeout" in options:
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
        work = work_for(spec, self._id_for(spec.id or None))
        return self._track(work, lane, spec.priority, job_size)

    def _id_for(self, given: str | int | None) -> str:
        return self._recording.id_for(given, str(self._submitted + 1))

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
        if self._putters:
            self._offer_room()
        if (job := self._jobs.pop(number, None)) is None:
            return
        job._finish(state, engine.works[number], outcome)
        if engine.journal is None:
            del engine.works[number]
            engine.core.jobs.forget(number)
        elif state is SUCCEEDED:
            del engine.works[number]
