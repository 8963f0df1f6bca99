"""A thread for every call that needs one, so that the slots alone decide how many run.

Each thread has an inbox of its own. A call takes an idle thread or starts a new one, so no call
waits behind another. A thread counts as idle before it reports its result, so that the job which
takes the freed slot can reuse it.

A thread cannot be stopped from outside. Cancelling only asks, and `outlast` waits for the real end.
"""

import asyncio
import contextlib
import itertools
import logging
import threading
from collections.abc import Callable
from concurrent.futures import Executor, Future
from functools import partial
from queue import SimpleQueue
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")
log = logging.getLogger("sluiceway")
_numbers = itertools.count(1)
_Inbox = SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None]


class NoThread(RuntimeError):
    """The system would not start a thread, so the call was never made."""


def start_thread(name: str, target: Callable[[], object]) -> threading.Thread:
    thread = threading.Thread(target=target, name=name, daemon=True)
    try:
        thread.start()
    except RuntimeError as error:
        raise NoThread(f"the system would not start another thread ({error})") from None
    return thread


class DaemonThreads(Executor):
    """Unlike `ThreadPoolExecutor`, it has no cap, and a stuck call cannot keep us from exiting."""

    def __init__(self) -> None:
        self._idle: list[_Inbox] = []
        self._closed = False

    def submit(self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        try:
            inbox = self._idle.pop()
        except IndexError:
            inbox = SimpleQueue()
            start_thread(f"sluiceway-{next(_numbers)}", partial(self._serve, inbox))
        future: Future[T] = Future()
        inbox.put((future, partial(fn, *args, **kwargs)))
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Idle threads end. A call that comes later still runs, and then its thread ends."""
        self._closed = True
        with contextlib.suppress(IndexError):
            while True:
                self._idle.pop().put(None)

    def _serve(self, inbox: _Inbox) -> None:
        while item := inbox.get():
            future, call = item
            report: Callable[[], None] | None = None
            if future.set_running_or_notify_cancel():
                try:
                    report = partial(future.set_result, call())
                except BaseException as error:
                    report = partial(future.set_exception, error)
            self._idle.append(inbox)
            if self._closed:
                self.shutdown()
            try:
                if report:
                    report()
            except BaseException:  # The next call may already be in this thread's inbox.
                log.exception("A callback of a future failed")
            del item, future, call, report


async def outlast(future: Future[T], on_cancel: Callable[[], object]) -> None:
    """Wait until `future` is done even if cancelled: work that goes on still holds its slot.

    A second cancellation ends the wait, so that a stuck thread cannot keep the loop from closing.
    """
    loop, done = asyncio.get_running_loop(), asyncio.Event()

    def tell(_: object) -> None:
        with contextlib.suppress(RuntimeError):  # The loop has closed, so nobody is waiting.
            loop.call_soon_threadsafe(done.set)

    future.add_done_callback(tell)
    try:
        await done.wait()
    except asyncio.CancelledError:
        on_cancel()
        task = asyncio.current_task()
        if task is not None and task.cancelling() > 1:  # Both came in one turn of the loop.
            raise
        await done.wait()
