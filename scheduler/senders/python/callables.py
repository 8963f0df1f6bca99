"""The library's work: coroutine functions on the loop, and plain callables in an executor."""

import asyncio
import contextlib
import inspect
import threading
import traceback
from collections.abc import Callable
from concurrent.futures import Executor
from contextvars import copy_context
from functools import partial
from types import FunctionType
from typing import Any

from scheduler.core import margins
from scheduler.core.attempt import Verdict
from scheduler.core.limits import MAX_SECONDS
from scheduler.model.masking import Masker
from scheduler.model.spec import JobSpec, spec_from
from scheduler.model.work import Outcome, failure
from scheduler.senders.exceptions import text_of
from scheduler.senders.python.context import JobContext, Retry, Throttled, running
from scheduler.senders.sender import Prepared, Progress
from scheduler.system.threads import DaemonThreads, NoThread, outlast

# Adds a follow-up job to the run. Any thread may call it, and a bad job raises ValueError there.
SubmitJob = Callable[[JobSpec], None]


class CallableSender:
    """Runs the library's callables. A thread cannot be stopped, so `send` waits for it to end."""

    may_miss_cancel = False

    def __init__(
        self,
        masker: Masker,
        threads: DaemonThreads,
        submit_job: SubmitJob,
        on_interrupt: Callable[[KeyboardInterrupt], object],
    ) -> None:
        self.executor: Executor = threads
        self._masker = masker
        self._threads = threads
        self._submit_job = submit_job
        self._on_interrupt = on_interrupt

    async def send(self, prepared: Prepared, progress: Progress) -> Outcome:
        call = prepared.work.call
        assert call is not None
        progress.report_sent(margins.WORK)
        running.set(partial(context_of, prepared, progress, self._submit_job))
        on_loop = is_async(call)
        try:
            value = call() if on_loop else await self._in_executor(progress, call)
            if hasattr(value, "__await__"):
                if progress.is_stopping and inspect.iscoroutine(value):
                    value.close()
                    raise asyncio.CancelledError
                on_loop = True
                value = await value
        except BaseException as error:
            if is_cancellation(error):
                raise
            if on_loop and isinstance(error, KeyboardInterrupt):  # It may be a real Ctrl+C.
                self._on_interrupt(error)
            return outcome_of_exception(error, progress, self._masker)
        return Outcome(Verdict.SUCCEEDED, usage=progress.usage, value=value)

    async def close(self) -> None:
        """Its threads and its executor belong to whoever gave them."""

    async def _in_executor(self, progress: Progress, call: Callable[[], Any]) -> Any:
        if self.executor is self._threads:
            future = self._threads.submit(copy_context().run, in_named_thread, progress, call)
        else:
            future = self.executor.submit(call)
        await outlast(future, future.cancel)
        if future.cancelled():
            raise asyncio.CancelledError("the executor cancelled it before it ran")
        return future.result()


def is_async(call: Callable[..., Any]) -> bool:
    if type(call) is FunctionType:
        return bool(call.__code__.co_flags & inspect.CO_COROUTINE)
    return inspect.iscoroutinefunction(call) or inspect.iscoroutinefunction(type(call).__call__)


def is_cancellation(error: BaseException) -> bool:
    """Whether this task was told to stop. A CancelledError of the work's own is its failure."""
    if not isinstance(error, asyncio.CancelledError):
        return False
    task = asyncio.current_task()
    return task is not None and task.cancelling() > 0


def in_named_thread(progress: Progress, call: Callable[[], Any]) -> Any:
    progress.worker = f"thread {threading.current_thread().name}"
    return call()


def context_of(prepared: Prepared, progress: Progress, submit_job: SubmitJob) -> JobContext:
    identity = (prepared.work.id, prepared.correlation_id, prepared.slot, prepared.tries)
    return JobContext(*identity, progress, partial(submit_follow_up, submit_job, prepared.lane))


def submit_follow_up(submit_job: SubmitJob, lane: str, fields: dict[str, Any]) -> None:
    """A row for a handler stays in the lane of the job that made it, unless it names another."""
    spec = spec_from(fields)
    if spec.input and spec.lane is None:
        spec.lane = lane
    submit_job(spec)


def outcome_of_exception(error: BaseException, progress: Progress, masker: Masker) -> Outcome:
    message = masker.everything(text_of(error)[:2000])
    if isinstance(error, Throttled):
        outcome = failure("throttled", message, Verdict.THROTTLED)
        if error.retry_after is not None and error.retry_after > 0:
            outcome.retry_after = min(error.retry_after, MAX_SECONDS)
    elif isinstance(error, Retry):
        outcome = failure("retry", message or "asked for a retry", Verdict.RETRY)
    elif isinstance(error, NoThread):
        outcome = failure("no_thread", message, Verdict.RETRY)
    else:
        text = f"{type(error).__name__}: {message}".removesuffix(": ")
        outcome = failure("exception", text, Verdict.RETRY_IF_SAFE)
        with contextlib.suppress(Exception):  # The exception's own attributes may raise.
            trace = "".join(traceback.format_exception(error))
            outcome.stderr = masker.everything(trace).encode(errors="replace")
    outcome.exception, outcome.usage = error, progress.usage
    return outcome
