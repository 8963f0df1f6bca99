"""The dispatcher for code in plain threads."""

import asyncio
import contextlib
import logging
import threading
from collections.abc import Awaitable, Callable, Coroutine, Iterator, Sequence
from concurrent.futures import CancelledError, Future, InvalidStateError
from functools import partial
from pathlib import Path
from types import TracebackType
from typing import Any, Self, TypeVar, Unpack, overload

from scheduler.engine.attempt import LiveAttempt
from scheduler.library.dispatcher import Dispatcher, JobOptions
from scheduler.library.job import Job
from scheduler.library.requests import Request
from scheduler.library.stats import Stats
from scheduler.system.loop_thread import LoopThread

T = TypeVar("T")
log = logging.getLogger("sluiceway")
_WOULD_BLOCK = "this call would block the dispatcher's own thread"
_HEED_SIGNALS_EVERY = 0.2  # On Windows, Ctrl+C cannot interrupt a wait for a lock.


class _JobFuture(Future[T]):
    """A future that tells the dispatcher when it is waited for, and isolates its callbacks."""

    def __init__(self, job: Job[T], loop_thread: LoopThread) -> None:
        super().__init__()
        self._job: Job[T] | None = job  # until it is done
        self._loop_thread = loop_thread

    def result(self, timeout: float | None = None) -> T:
        with self._waited_for():
            return super().result(timeout)

    def exception(self, timeout: float | None = None) -> BaseException | None:
        with self._waited_for():
            return super().exception(timeout)

    def add_done_callback(self, fn: Callable[[Future[T]], object]) -> None:
        super().add_done_callback(partial(self._call_back, fn))

    def _call_back(self, callback: Callable[[Future[T]], object], future: Future[T]) -> None:
        try:
            callback(future)
        except BaseException:
            if not self._loop_thread.is_current():
                raise
            log.exception("A callback of a future failed")

    @contextlib.contextmanager
    def _waited_for(self) -> Iterator[None]:
        job = self._job
        if job is None or self.done():
            yield
            return
        if self._loop_thread.is_current():
            raise RuntimeError(_WOULD_BLOCK)
        waiting = self._loop_thread.submit(_await_end(job))
        try:
            yield
        finally:
            waiting.cancel()


async def _await_end(job: Job[Any]) -> None:
    with contextlib.suppress(Exception):
        await job


class BlockingDispatcher:
    """Takes what `Dispatcher` takes, and runs one on a thread of its own. Any thread may use it."""

    def __init__(
        self, slots: int | None = None, rates: Sequence[str] | str | None = (), **settings: Any
    ) -> None:
        self._dispatcher = Dispatcher(slots, rates, **settings)
        self._jobs: dict[Future[Any], Job[Any]] = {}
        self._unstarted: dict[Job[Any], Future[Any]] = {}
        self._lock = threading.Lock()
        self._closing: Future[None] | None = None
        self._loop_thread = LoopThread("sluiceway")
        try:
            self._wait(self._dispatcher.__aenter__())
        except BaseException:
            self._loop_thread.stop()
            _wait_for(self._loop_thread.ended)
            raise
        self._dispatcher._engine.on_start.append(self._on_start)

    @property
    def run_file(self) -> Path | None:
        return self._dispatcher.run_file

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        """Waits for the work. If the block raised, or on Ctrl+C, what is left is cancelled."""
        loop_thread = self._loop_thread
        if loop_thread.is_current():
            raise RuntimeError(_WOULD_BLOCK)
        if loop_thread.ended.done():
            return
        try:
            closing = self._begin_closing(cancel=kind is not None)
            _wait_for(loop_thread.ended)
        except BaseException:
            self._begin_closing(cancel=True)
            _wait_for(loop_thread.ended)
            raise
        closing.result()

    def close(self) -> None:
        """Wait for the work, then stop."""
        self.__exit__(None, None, None)

    @overload
    def submit(
        self, work: Callable[[], Awaitable[T]], **options: Unpack[JobOptions]
    ) -> Future[T]: ...
    @overload
    def submit(self, work: Callable[[], T], **options: Unpack[JobOptions]) -> Future[T]: ...
    @overload
    def submit(self, work: Request, **options: Unpack[JobOptions]) -> Future[Any]: ...
    def submit(self, work: Any, **options: Unpack[JobOptions]) -> Future[Any]:
        return self._call(lambda: self._future_of(self._dispatcher.submit(work, **options)))

    def put(self, work: Any, **options: Unpack[JobOptions]) -> Future[Any]:
        """Like `submit`, but it blocks until the queue has room."""

        async def put() -> Future[Any]:
            return self._future_of(await self._dispatcher.put(work, **options))

        return self._wait(put())

    def reprioritize(self, future: Future[Any], priority: int) -> bool:
        return self._call(
            lambda: future in self._jobs and self._jobs[future].reprioritize(priority)
        )

    def join(self) -> None:
        self._wait(self._dispatcher.join())

    def pause(self, lane: str | None = None) -> None:
        self._call(lambda: self._dispatcher.pause(lane))

    def resume(self, lane: str | None = None) -> None:
        self._call(lambda: self._dispatcher.resume(lane))

    def set_limits(self, lane: str | None = None, **limits: Any) -> None:
        self._call(lambda: self._dispatcher.set_limits(lane, **limits))

    def stats(self) -> Stats:
        return self._call(self._dispatcher.stats)

    def _on_start(self, live: LiveAttempt) -> None:
        if (job := self._dispatcher._jobs.get(live.attempt.job)) is None:
            return  # An operator added it, or retried it.
        future = self._unstarted.pop(job, None)
        if future is not None and not future.set_running_or_notify_cancel():
            self._loop_thread.loop.call_soon(job.cancel)  # before the attempt's first step

    def _future_of(self, job: Job[T]) -> Future[T]:
        future = _JobFuture(job, self._loop_thread)
        self._jobs[future], self._unstarted[job] = job, future

        def pass_on_result(_: Job[T]) -> None:
            del self._jobs[future]
            future._job = None
            if self._unstarted.pop(job, None) and (job.state == "cancelled" or future.cancelled()):
                future.cancel()
                future.set_running_or_notify_cancel()  # It is what wakes `futures.wait`.
                return
            with contextlib.suppress(InvalidStateError):
                try:
                    value = job.result()
                except asyncio.CancelledError:
                    future.set_exception(CancelledError())
                except Exception as error:
                    future.set_exception(error)
                else:
                    future.set_result(value)

        def pass_on_cancel(_: Future[T]) -> None:
            if future.cancelled() and not job.done():
                self._loop_thread.submit(_called(job.cancel))

        job.add_done_callback(pass_on_result)
        future.add_done_callback(pass_on_cancel)
        return future

    def _begin_closing(self, *, cancel: bool) -> Future[None]:
        """Several threads may close at once. The dispatcher is left only once."""
        loop_thread = self._loop_thread
        with self._lock:
            if cancel:
                loop_thread.submit(_called(self._dispatcher._cancel_the_rest))
            if self._closing is None:
                self._closing = loop_thread.submit(self._dispatcher.__aexit__(None, None, None))
                self._closing.add_done_callback(lambda _: loop_thread.stop())
            return self._closing

    def _call(self, function: Callable[[], T]) -> T:
        return function() if self._loop_thread.is_current() else self._wait(_called(function))

    def _wait(self, coroutine: Coroutine[Any, Any, T]) -> T:
        if self._loop_thread.is_current():
            coroutine.close()
            raise RuntimeError(_WOULD_BLOCK)
        call = self._loop_thread.submit(coroutine)
        try:
            _wait_for(call)
            return call.result()
        except CancelledError:
            raise RuntimeError("the dispatcher has closed") from None
        finally:
            call.cancel()  # After Ctrl+C, a `put` must not add its job later.


async def _called(function: Callable[[], T]) -> T:
    return function()


def _wait_for(future: Future[Any]) -> None:
    while not future.done():
        with contextlib.suppress(TimeoutError):
            future.exception(_HEED_SIGNALS_EVERY)
