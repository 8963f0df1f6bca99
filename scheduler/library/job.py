"""A submitted job, and the errors that the library raises."""

import asyncio
import inspect
import logging
import subprocess
from collections.abc import Callable, Generator
from contextvars import Context
from typing import Any, Generic, TypeVar

import httpx

from scheduler.core.states import CANCELLED, SUCCEEDED, State
from scheduler.engine.engine import Engine
from scheduler.library.stalls import Stalls
from scheduler.model.reply_text import encoding_of
from scheduler.model.spec import check_priority
from scheduler.model.work import Outcome, Work
from scheduler.session.actions import Operator

T = TypeVar("T")
log = logging.getLogger("sluiceway")


class QueueFull(asyncio.QueueFull):
    """`max_queue` jobs are already waiting. `put` waits for room instead."""


class JobFailed(Exception):
    """A request or a command did not succeed, or Python work raised a bare `BaseException`."""

    def __init__(self, message: str, kind: str = "", status: int | None = None, body: bytes = b""):
        super().__init__(message)
        self.kind = kind
        self.status = status
        self.body = body


def check_callback(callback: object) -> None:
    if not callable(callback) or inspect.iscoroutinefunction(callback):
        raise TypeError("a callback must be a plain function; to run a coroutine, await the job")


class Job(Generic[T]):
    """Await it for the work's value, or its exception. `asyncio.wait` takes it as a future."""

    __slots__ = (
        "_callbacks",
        "_ending",
        "_engine",
        "_error",
        "_number",
        "_stalls",
        "_value",
        "_waiters",
        "id",
    )

    def __init__(self, engine: Engine, stalls: Stalls, number: int, id: str) -> None:
        self.id = id
        self._engine = engine
        self._stalls = stalls
        self._number = number
        self._ending: State | None = None
        self._value: Any = None
        self._error: BaseException | None = None
        self._waiters: tuple[asyncio.Future[None], ...] = ()
        self._callbacks: tuple[tuple[Callable[[Job[T]], object], Context | None], ...] = ()

    def __repr__(self) -> str:
        return f"<Job {self.id} {self.state}>"

    def __await__(self) -> Generator[Any, None, T]:
        """Cancelling the task that waits leaves the job alone."""
        if self._ending is None:
            waiter = self._engine.loop.create_future()
            self._waiters += (waiter,)
            self._stalls.look_soon()
            yield from waiter
        return self.result()

    @property
    def state(self) -> str:
        """`queued`, `backoff`, `running`, `succeeded`, `failed`, `cancelled` or `unknown`."""
        return (self._ending or State(self._engine.core.jobs.state[self._number])).label

    def done(self) -> bool:
        return self._ending is not None

    def result(self) -> T:
        if self._ending is None:
            raise asyncio.InvalidStateError("the job has not ended")
        if self._error is not None:
            raise self._error
        value: T = self._value
        return value

    def cancelled(self) -> bool:
        return self._ending is CANCELLED

    def exception(self) -> BaseException | None:
        """What `result` would raise. As a future does, it raises if the job was cancelled."""
        if self._ending is None or self._ending is CANCELLED:
            self.result()
        return self._error

    def cancel(self) -> bool:
        """Withdraw the job, or stop it if it is running. False if it has ended."""
        return self._ending is None and Operator(self._engine).cancel(self._number)

    def reprioritize(self, priority: int) -> bool:
        check_priority(priority)
        return self._ending is None and Operator(self._engine).reprioritize(self._number, priority)

    def add_done_callback(
        self, callback: Callable[["Job[T]"], object], *, context: Context | None = None
    ) -> None:
        """It is called on the loop with the job. What it raises is logged and no more.

        `SystemExit` and `KeyboardInterrupt` leave the loop, as from any asyncio callback.
        """
        check_callback(callback)
        if self._ending is None:
            self._callbacks += ((callback, context),)
            self._stalls.look_soon()
        else:
            self._engine.loop.call_soon(self._call, callback, context=context)

    def remove_done_callback(self, callback: Callable[["Job[T]"], object]) -> int:
        """How many times it had been added."""
        before = len(self._callbacks)
        self._callbacks = tuple(each for each in self._callbacks if each[0] != callback)
        return before - len(self._callbacks)

    def _is_awaited(self) -> bool:
        """`asyncio.wait` waits by a callback of its own."""
        return any(not waiter.done() for waiter in self._waiters) or any(
            getattr(callback, "__module__", "") == "asyncio.tasks"
            for callback, _ in self._callbacks
        )

    def _finish(self, state: State, work: Work, outcome: Outcome) -> None:
        self._ending = state
        if state is not SUCCEEDED:
            self._error = _error_of(state, outcome)
        elif work.spec is None:
            self._value = outcome.value
        else:
            try:
                self._value = _value_of(work, outcome)
            except Exception as error:
                self._error = error
        for waiter in self._waiters:
            if not waiter.done():
                waiter.set_result(None)
        for callback, context in self._callbacks:
            self._engine.loop.call_soon(self._call, callback, context=context)
        self._waiters = self._callbacks = ()

    def _call(self, callback: Callable[["Job[T]"], object]) -> None:
        try:
            callback(self)
        except BaseException as error:
            if self._engine.faults.should_exit(error):
                raise
            log.exception("A callback of job %s failed", self.id)


def _value_of(work: Work, outcome: Outcome) -> Any:
    spec = work.spec
    assert spec is not None
    if spec.url is not None:
        request = httpx.Request(spec.http_method, outcome.url or spec.url)
        headers = httpx.Headers(outcome.headers, encoding="utf-8")
        headers.pop("content-encoding", None)
        response = httpx.Response(
            outcome.status or 200, headers=headers, content=outcome.body, request=request
        )
        response.encoding = encoding_of(outcome.body, outcome.headers)
        return response
    if spec.command is not None:
        code = outcome.status or 0
        return subprocess.CompletedProcess(spec.command, code, outcome.body, outcome.stderr)
    return outcome.value


def _error_of(state: State, outcome: Outcome) -> BaseException:
    if state is CANCELLED:
        return asyncio.CancelledError()
    if outcome.kind == "timeout":
        return TimeoutError(outcome.message)
    if isinstance(outcome.exception, Exception):
        return outcome.exception
    # Raised as it is, a BaseException would end or cancel the task that awaits the job.
    failed = JobFailed(outcome.message, outcome.kind, outcome.status, outcome.body)
    failed.__cause__ = outcome.exception
    return failed
