"""Python handlers named in settings. None of them runs on the dispatcher's loop.

A handler is a user's code, and may block. So a plain one runs on its slot's own thread, and a
coroutine on a second loop, where blocking delays only other handlers and the watchdog names the
line. A stop cancels a coroutine, but cannot reach a thread. Either way `send` waits for the end.
"""

import asyncio
import inspect
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextvars import Context, copy_context
from functools import partial
from typing import Any

import msgspec

from scheduler.core import margins
from scheduler.core.attempt import Verdict
from scheduler.model.errors import InputError
from scheduler.model.masking import Masker
from scheduler.model.work import Outcome, failure
from scheduler.senders.python.callables import (
    SubmitJob,
    context_of,
    in_named_thread,
    is_cancellation,
    outcome_of_exception,
)
from scheduler.senders.python.context import running
from scheduler.senders.python.loading import Handlers, as_body
from scheduler.senders.python.watchdog import Watchdog
from scheduler.senders.sender import Prepared, Progress
from scheduler.system.loop_thread import LoopThread
from scheduler.system.threads import DaemonThreads, outlast

Handler = Callable[[Any], Any]


class HandlerSender:
    """Runs a lane's handler: on its slot's thread, or on one loop that all coroutines share."""

    may_miss_cancel = False

    def __init__(self, masker: Masker, submit_job: SubmitJob) -> None:
        self._masker = masker
        self._submit_job = submit_job
        self.handlers = Handlers()
        self.watchdog = Watchdog()
        self._threads: dict[int, DaemonThreads] = {}
        self._ready: dict[tuple[str, int], Handler] = {}
        self._loop_thread: LoopThread | None = None

    async def send(self, prepared: Prepared, progress: Progress) -> Outcome:
        name, slot = prepared.config.options.handler, prepared.slot
        if name is None:
            return failure("handler", "the lane has no handler", Verdict.BLOCKED)
        # A slot keeps its thread, since a handler's connections may work on no other.
        thread = self._threads.setdefault(slot, DaemonThreads())
        running.set(partial(context_of, prepared, progress, self._submit_job))
        try:
            handler = self._ready.get((name, slot)) or await self._prepare(name, slot, progress)
        except InputError as error:
            return failure("handler", str(error), Verdict.BLOCKED)
        if progress.is_stopping:
            raise asyncio.CancelledError
        progress.report_sent(margins.WORK)
        try:
            call = partial(handler, msgspec.json.decode(prepared.spec.input))
            future = thread.submit(copy_context().run, in_named_thread, progress, call)
            await outlast(future, lambda: None)
            value = future.result()
            if inspect.isawaitable(value):
                progress.worker = "the handlers' event loop"
                value = await self._on_handler_loop(value, progress)
            body = as_body(value)
        except BaseException as error:
            if is_cancellation(error):
                raise
            return outcome_of_exception(error, progress, self._masker)
        return Outcome(Verdict.SUCCEEDED, usage=progress.usage, body=body, value=value)

    async def _prepare(self, name: str, slot: int, progress: Progress) -> Handler:
        """An instance is made where it will run: on the handlers' loop, or on its slot's thread."""
        thread = self._threads[slot]
        make = partial(self.handlers.callable_for, name, slot)

        async def in_thread(call: Callable[[], Any]) -> Any:
            future = thread.submit(call)
            await outlast(future, lambda: None)
            return future.result()

        async def on_loop() -> Handler:
            return make()

        target = await in_thread(partial(self.handlers.target, name))
        if inspect.iscoroutinefunction(getattr(target, "run", target)):
            handler: Handler = await self._on_handler_loop(on_loop(), progress)
        else:
            handler = await in_thread(make)
        self._ready[name, slot] = handler
        return handler

    def forget(self, name: str) -> None:
        """Its file has been edited."""
        self.handlers.forget(name)
        self._ready = {key: call for key, call in self._ready.items() if key[0] != name}

    async def close(self) -> None:
        for thread in self._threads.values():
            thread.shutdown()
        if self._loop_thread is not None:
            self._loop_thread.stop()
        self.watchdog.close()

    async def _on_handler_loop(self, work: Awaitable[Any], progress: Progress) -> Any:
        loop, result = self._handler_loop(work), Future[Any]()
        tasks: list[asyncio.Task[None]] = []

        async def carry_out() -> None:
            try:
                result.set_result(await work)
            except BaseException as error:
                result.set_exception(error)

        def begin(context: Context) -> None:
            tasks.append(loop.create_task(carry_out(), context=context))
            tasks[0].add_done_callback(report_if_never_begun)

        def report_if_never_begun(_: object) -> None:
            if not result.done():
                _discard(work)
                result.set_exception(asyncio.CancelledError())

        def cancel() -> None:
            # One turn later the task has begun, so that its `finally` blocks run.
            loop.call_soon_threadsafe(loop.call_soon, lambda: tasks[0].cancel())

        loop.call_soon_threadsafe(begin, copy_context())
        if progress.is_stopping:
            cancel()
        with self.watchdog.busy():
            await outlast(result, cancel)
        return result.result()

    def _handler_loop(self, work: Awaitable[Any]) -> asyncio.AbstractEventLoop:
        if self._loop_thread is None:
            try:
                self._loop_thread = LoopThread("sluiceway-handlers")
            except BaseException:
                _discard(work)
                raise
            self.watchdog.watch(self._loop_thread.loop, self._loop_thread.thread)
        return self._loop_thread.loop


def _discard(work: Awaitable[Any]) -> None:
    if inspect.iscoroutine(work):
        work.close()
