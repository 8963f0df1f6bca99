"""The library's work: coroutine functions on the loop, and plain callables in an executor."""

import asyncio
import contextlib
import inspect
import threading
import traceback
from collections.abc import Callable
from contextvars import copy_context
from functools import partial
from types import FunctionType
from typing import TYPE_CHECKING, Any

from scheduler.core.attempt import Verdict
from scheduler.core.limits import MAX_SECONDS
from scheduler.engine.attempt import LiveAttempt
from scheduler.engine.faults import text_of
from scheduler.model.masking import Masker
from scheduler.model.spec import spec_from
from scheduler.model.work import Outcome, failure
from scheduler.senders.python.context import JobContext, Retry, Throttled, running
from scheduler.system.clock import monotonic
from scheduler.system.threads import NoThread, outlast

if TYPE_CHECKING:
    from scheduler.engine.engine import Engine

# We cannot see when such work reaches its server, so its charge ages from this much later.
WORK_ARRIVAL_MARGIN = 0.25


class CallableSender:
    def __init__(self, engine: "Engine") -> None:
        self._engine = engine

    async def run(self, live: LiveAttempt) -> Outcome:
        call = live.work.call
        assert call is not None
        mark_sent(self._engine, live)
        running.set(partial(context_of, self._engine, live))
        on_loop = is_async(call)
        try:
            value = call() if on_loop else await self._in_executor(live, call)
            if hasattr(value, "__await__"):
                if live.stop is not None and inspect.iscoroutine(value):
                    value.close()
                    raise asyncio.CancelledError
                on_loop = True
                value = await value
        except BaseException as error:
            if is_cancellation(error):
                raise
            if on_loop and isinstance(error, KeyboardInterrupt):  # It may be a real Ctrl+C.
                self._engine.faults.pass_on_exit(error)
            return outcome_of_exception(error, live, self._engine.secrets.masker)
        return Outcome(Verdict.SUCCEEDED, usage=live.usage, value=value)

    async def _in_executor(self, live: LiveAttempt, call: Callable[[], Any]) -> Any:
        senders = self._engine.senders
        if senders.executor is senders.threads:
            future = senders.threads.submit(copy_context().run, in_named_thread, live, call)
        else:
            future = senders.executor.submit(call)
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


def in_named_thread(live: LiveAttempt, call: Callable[[], Any]) -> Any:
    live.worker = f"thread {threading.current_thread().name}"
    return call()


def mark_sent(engine: "Engine", live: LiveAttempt) -> None:
    live.sent = monotonic()
    if live.attempt.arrived is None:
        arrived_by = live.sent + (live.config.arrival_margin or WORK_ARRIVAL_MARGIN)
        engine.core.sent(live.attempt, arrived_by)
        engine.wake_at(arrived_by)


def context_of(engine: "Engine", live: LiveAttempt) -> JobContext:
    attempt = live.attempt
    tries = engine.core.jobs.tries[attempt.job]
    follow_up = partial(submit_follow_up, engine, live)
    return JobContext(live.work.id, live.correlation_id, attempt.slot, tries, live, follow_up)


def submit_follow_up(engine: "Engine", live: LiveAttempt, fields: dict[str, Any]) -> None:
    """Any thread may call it. A bad job raises there, in the code that made it."""
    assert engine.follow_up is not None
    spec = spec_from(fields)
    if spec.input and spec.lane is None:
        spec.lane = live.attempt.lane.name
    engine.router.admit(spec)
    engine.loop.call_soon_threadsafe(engine.follow_up, spec)


def outcome_of_exception(error: BaseException, live: LiveAttempt, masker: Masker) -> Outcome:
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
    outcome.exception, outcome.usage = error, live.usage
    return outcome
