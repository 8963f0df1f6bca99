"""A thread for every call that needs one, so that the slots alone decide how many run."""

import asyncio
import contextlib
import itertools
import threading
from collections.abc import Callable
from concurrent.futures import Executor, Future
from functools import partial
from queue import SimpleQueue
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")
_numbers = itertools.count(1)
_Inbox = SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None]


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
            name = f"sluiceway-{next(_numbers)}"
            threading.Thread(target=self._serve, args=(inbox,), name=name, daemon=True).start()
        future: Future[T] = Future()
        inbox.put((future, partial(fn, *args, **kwargs)))
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self._closed = True
        while self._idle:
            self._idle.pop().put(None)

    def _serve(self, inbox: _Inbox) -> None:
        while not self._closed and (item := inbox.get()):
            future, call = item
            report: Callable[[], None] | None = None
            if future.set_running_or_notify_cancel():
                try:
                    report = partial(future.set_result, call())
                except BaseException as error:
                    report = partial(future.set_exception, error)
            self._idle.append(inbox)
            if report:
                report()
            del item, future, call, report


async def outlast(future: Future[T], on_cancel: Callable[[], object]) -> None:
    """Wait until `future` is done even if cancelled: work that goes on still holds its slot."""
    loop, done = asyncio.get_running_loop(), asyncio.Event()

    def tell(_: object) -> None:
        with contextlib.suppress(RuntimeError):  # The loop has closed, so nobody is waiting.
            loop.call_soon_threadsafe(done.set)

    future.add_done_callback(tell)
    try:
        await done.wait()
    except asyncio.CancelledError:
        on_cancel()
        await done.wait()
