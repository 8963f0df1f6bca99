"""The dispatcher's side of one task. `tasks.py` describes the exchange."""

import asyncio
import contextlib
from typing import Any

from scheduler.senders.dask.connection import Connection, Use
from scheduler.senders.dask.tasks import Answer, GatedTask, marks_of

_ASK_FOR = 5  # seconds, so that an abandoned question does not stay on the scheduler


class Handover:
    """One task on its way through Dask. Its public side is for the dispatcher's loop."""

    def __init__(self, connection: Connection, task: GatedTask) -> None:
        self.connection = connection
        self.is_ready = False  # a worker has taken it, and waits for `go`
        self.answer: Answer | None = None
        self._task = task
        self._problem: str | None = None
        self._loop, self._changed = asyncio.get_running_loop(), asyncio.Event()
        self._go, self._stop, self._abandoned = asyncio.Event(), asyncio.Event(), asyncio.Event()
        connection.start(self._see_through)

    @property
    def problem(self) -> str | None:
        """Why no answer will come."""
        return self.connection.problem or self._problem

    async def changed(self, within: float) -> None:
        timer = self._loop.call_later(within, self._changed.set)
        try:
            await self._changed.wait()
        finally:
            timer.cancel()
            self._changed.clear()

    def go(self) -> None:
        self.connection.call(self._go.set)

    def stop(self) -> None:
        self.connection.call(self._stop.set)

    def abandon(self) -> None:
        self.connection.call(self._abandoned.set)

    # The rest runs on the connection's loop.

    async def _see_through(self, client: Any) -> None:
        if self._abandoned.is_set():
            return
        marks = marks_of(self._task.key, client)
        steps = [
            asyncio.create_task(self._attempt(self._submit, client)),
            asyncio.create_task(self._attempt(self._signal, client)),
        ]
        try:
            await self._abandoned.wait()
        finally:
            for step in steps:
                step.cancel()
        with contextlib.suppress(Exception):  # A scheduler that has gone keeps no marks.
            await marks.go.clear()  # First, since with it set and `ready` clear a rerun would run.
            await marks.ready.clear()
            if self._stop.is_set():
                await marks.stop.clear()

    async def _submit(self, client: Any) -> None:
        future = client.submit(self._task, key=self._task.key, pure=False, retries=0)
        try:
            self.answer = await future
        finally:
            future.release()
        self._announce()

    async def _signal(self, client: Any) -> None:
        marks = marks_of(self._task.key, client)
        while not await marks.ready.wait(timeout=_ASK_FOR):
            continue
        self.is_ready = True
        self._announce()
        await self._go.wait()
        await marks.go.set()
        await self._stop.wait()
        await marks.stop.set()

    async def _attempt(self, step: Use, client: Any) -> None:
        try:
            await step(client)
        except Exception as error:  # Dask has many ways to say that a worker or the link has gone.
            self._problem = f"Dask reports {type(error).__name__}: {error}"
            if isinstance(error, OSError) or "scheduler-connection-lost" in str(error):
                self._problem = "the connection to the Dask scheduler was lost"
            self._announce()

    def _announce(self) -> None:
        with contextlib.suppress(RuntimeError):  # The loop has closed, so nobody is waiting.
            self._loop.call_soon_threadsafe(self._changed.set)
