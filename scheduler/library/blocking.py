"""The dispatcher for code in plain threads."""

import asyncio
import contextlib
import threading
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from concurrent.futures import CancelledError, Future, InvalidStateError
from types import TracebackType
from typing import Any, Self, TypeVar, Unpack, overload

from scheduler.flight import Flight
from scheduler.library.dispatcher import Dispatcher, JobOptions, Request, Stats
from scheduler.library.job import Job

T = TypeVar("T")


class BlockingDispatcher:
    """Takes what `Dispatcher` takes, and runs one on a thread of its own. Any thread may use it."""

    def __init__(
        self, slots: int | None = None, rates: Sequence[str] | str = (), **settings: Any
    ) -> None:
        self._dispatcher = Dispatcher(slots, rates, **settings)
        self._jobs: dict[Future[Any], Job[Any]] = {}
        self._unstarted: dict[Job[Any], Future[Any]] = {}
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(
            target=self._loop.run_forever, name="sluiceway", daemon=True
        )
        self._thread.start()
        try:
            self._wait(self._dispatcher.__aenter__())
        except BaseException:
            self._stop()
            raise
        self._dispatcher._engine.on_start.append(self._on_start)

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        if not self._loop.is_closed():
            try:
                self._wait(self._dispatcher.__aexit__(kind, error, traceback))
            finally:
                self._stop()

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

    def _on_start(self, flight: Flight) -> None:
        job = self._dispatcher._jobs[flight.attempt.job]
        future = self._unstarted.pop(job, None)
        if future is not None and not future.set_running_or_notify_cancel():
            self._loop.call_soon(job.cancel)  # It comes before the attempt's first step.

    def _future_of(self, job: Job[T]) -> Future[T]:
        future: Future[T] = Future()
        self._jobs[future], self._unstarted[job] = job, future

        def pass_on_result(_: Job[T]) -> None:
            del self._jobs[future]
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
                self._loop.call_soon_threadsafe(job.cancel)

        job.add_done_callback(pass_on_result)
        future.add_done_callback(pass_on_cancel)
        return future

    def _call(self, function: Callable[[], T]) -> T:
        if threading.current_thread() is self._thread:
            return function()

        async def call() -> T:
            return function()

        return self._wait(call())

    def _wait(self, coroutine: Coroutine[Any, Any, T]) -> T:
        if self._loop.is_closed() or threading.current_thread() is self._thread:
            coroutine.close()
            raise RuntimeError("the dispatcher has closed, or this call would block its own thread")
        try:
            return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()
        except CancelledError:
            raise RuntimeError("the dispatcher has closed") from None

    def _stop(self) -> None:
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
