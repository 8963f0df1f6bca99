"""An event loop on a thread of its own, which the code that it runs cannot stop."""

import asyncio
import logging
import threading
from collections.abc import Coroutine
from concurrent.futures import Future
from typing import Any, TypeVar

from scheduler.system.threads import start_thread

T = TypeVar("T")
log = logging.getLogger("sluiceway")
_GRACE = 1.0  # for cancelled tasks to tidy up


class LoopThread:
    """A loop that runs until `stop`, through any `sys.exit()` or `loop.stop()` on its thread."""

    def __init__(self, name: str) -> None:
        self.loop = asyncio.new_event_loop()
        self.ended: Future[None] = Future()
        self._lock = threading.Lock()
        self._stopping: Future[None] | None = None
        self._wound_up = False
        try:
            self.thread = start_thread(name, self._serve)
        except RuntimeError:
            self.loop.close()
            raise

    def is_current(self) -> bool:
        return threading.current_thread() is self.thread

    def submit(self, coroutine: Coroutine[Any, Any, T]) -> Future[T]:
        """Any thread may call it. The future is cancelled if the loop stops first."""
        with self._lock:
            if self._stopping is None:
                return asyncio.run_coroutine_threadsafe(coroutine, self.loop)
        coroutine.close()
        refused: Future[T] = Future()
        refused.cancel()
        refused.set_running_or_notify_cancel()
        return refused

    def stop(self) -> None:
        """Cancel the tasks that are left, then close the loop. It does not wait."""
        with self._lock:
            if self._stopping is None:
                self._stopping = asyncio.run_coroutine_threadsafe(self._wind_up(), self.loop)

    async def _wind_up(self) -> None:
        try:
            if left := asyncio.all_tasks() - {asyncio.current_task()}:
                for task in left:
                    task.cancel()
                await asyncio.wait(left, timeout=_GRACE)
            await asyncio.sleep(0)  # A task that ended in this turn has yet to tell its caller.
        finally:
            self._wound_up = True
            self.loop.stop()

    def _serve(self) -> None:
        asyncio.set_event_loop(self.loop)
        try:
            while not self._wound_up:
                try:
                    self.loop.run_forever()
                except BaseException:
                    log.exception("A callback or a task tried to exit; the other work goes on")
            self.loop.close()
        finally:
            self.ended.set_result(None)
