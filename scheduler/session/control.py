"""The `Control` of a run that this process owns.

Each command runs as a task of its own, so that a caller who is cancelled, or a client who hangs
up, cannot leave it half done. Closing waits for those tasks. Queries change nothing, so closing
just cancels them, and their callers hear that the run is gone.
"""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, Awaitable, Callable
from typing import Any, TypeVar

import msgspec

from scheduler.api.commands import (
    AddJobs,
    CarryOut,
    ChangeRecipe,
    ExportResults,
    StartLoadTest,
    TryRows,
)
from scheduler.api.control import Command, Ending, Query, Receipt, RunGone
from scheduler.api.plan import ALL_SUCCEEDED, NEEDS_DECISION, SOME_FAILED
from scheduler.api.snapshots import RunSnapshot
from scheduler.session.batches import Batches
from scheduler.session.commands import Commands
from scheduler.session.job_lists import Finder
from scheduler.session.load_tests import LoadTests
from scheduler.session.output import Output
from scheduler.session.planned import exit_status
from scheduler.session.publishing import Publisher
from scheduler.session.queries import Queries
from scheduler.session.session import CLOSING, Session
from scheduler.session.snapshots import Snapshots

T = TypeVar("T")
_SNAPSHOT_EVERY = 0.25
_IDLE_SNAPSHOT_EVERY = 2.0
# They can take any time, and stop cleanly: see `intake`.
_CANCELLABLE = (AddJobs, CarryOut, ChangeRecipe, ExportResults, StartLoadTest, TryRows)
_CLOSED = "the run has been closed"


class LocalControl:
    """A session behind the boundary. After `publisher.open`, other processes can attach to it."""

    def __init__(self, run: Session) -> None:
        self.session = run
        self.output = Output(run)
        self.publisher = Publisher(run, self)
        self.after_close: list[Callable[[], Awaitable[object]]] = []
        finder, batches, self._load_tests = Finder(run), Batches(run), LoadTests(run)
        self._tries = batches.tries
        self._snapshots = Snapshots(run, batches, self._load_tests, self.output)
        self._commands = Commands(run, finder, batches, self._load_tests, self.output)
        self._queries = Queries(run, finder, self._snapshots, self._load_tests)
        self._applying: dict[asyncio.Task[Receipt], Command] = {}
        self._answering: set[asyncio.Task[Any]] = set()
        self._is_answering = True
        self._closing: asyncio.Task[Ending] | None = None
        self._closed: asyncio.Future[None] = run.engine.loop.create_future()

    async def apply(self, command: Command) -> Receipt:
        if self._closing is not None:
            raise RunGone(_CLOSED)
        self._commands.arrive(command)
        task = asyncio.ensure_future(self._apply(command))
        self._applying[task] = command
        task.add_done_callback(self._applying.pop)
        while not task.done():
            try:
                await asyncio.wait([task])
            except asyncio.CancelledError:
                if isinstance(command, _CANCELLABLE):
                    task.cancel()
        return self._result_of(task)

    async def query(self, query: Query[T]) -> T:
        self._require_answering()
        task: asyncio.Task[T] = asyncio.ensure_future(self._queries.answer(query))
        self._answering.add(task)
        task.add_done_callback(self._answering.discard)
        try:
            return await task
        except asyncio.CancelledError:
            if not task.cancelled():  # The caller was, just as its answer came.
                raise
            return self._result_of(task)

    async def watch(self) -> AsyncGenerator[RunSnapshot, None]:
        self._require_answering()
        recorder, events_seen = self.session.recorder, 0
        while True:
            snapshot = self._snapshots.take(events_seen, is_closed=self._closed.done())
            events_seen = recorder.event_count
            yield snapshot
            if snapshot.is_closed:
                return
            await asyncio.wait([self._closed], timeout=_SNAPSHOT_EVERY)
            if not self._is_moving(snapshot):
                await self._until_it_changes(snapshot, events_seen)

    async def close(self) -> Ending:
        if self._closing is None:
            self._closing = asyncio.ensure_future(self._close())
        return await asyncio.shield(self._closing)

    def _require_answering(self) -> None:
        if not self._is_answering:
            raise RunGone(_CLOSED)

    def _result_of(self, task: asyncio.Task[T]) -> T:
        """A task that the close has cancelled must not pass for a cancelled caller."""
        caller = asyncio.current_task()
        if task.cancelled() and self._closing and not (caller and caller.cancelling()):
            raise RunGone(_CLOSED)
        return task.result()

    async def _apply(self, command: Command) -> Receipt:
        receipt = await self._commands.carry_out(command)
        notes = receipt.notes
        with contextlib.suppress(asyncio.CancelledError):  # It has taken effect.
            if problem := await self.session.record():
                notes = [*notes, f"It is not yet recorded: {problem}."]
        show = self.session.showable
        return msgspec.structs.replace(receipt, text=show(receipt.text), notes=[*map(show, notes)])

    def _is_moving(self, last: RunSnapshot) -> bool:
        """Whether time alone changes what there is to show."""
        is_working = last.counts.active or (last.counts.waiting and not last.is_paused)
        return bool(is_working or last.load_test or self.session.recorder.observed.is_sampling)

    async def _until_it_changes(self, last: RunSnapshot, events_seen: int) -> None:
        recorder = self.session.recorder
        changed = asyncio.ensure_future(
            self.session.engine.until(
                lambda: (recorder.version, recorder.event_count) != (last.jobs_version, events_seen)
            )
        )
        try:
            await asyncio.wait(
                [changed, self._closed],
                timeout=_IDLE_SNAPSHOT_EVERY - _SNAPSHOT_EVERY,
                return_when=asyncio.FIRST_COMPLETED,
            )
        finally:
            changed.cancel()

    async def _stop_answering(self) -> None:
        self._is_answering = False
        self.publisher.withdraw()  # while the run's lock is still ours
        self._snapshots.forecaster.stop()
        for task in self._answering:
            task.cancel()
        await asyncio.gather(*self._answering, return_exceptions=True)

    async def _finish_stream(self, _: object, error: BaseException | None, __: object) -> None:
        """After Ctrl+C in an earlier step, nothing would end the wait for the stream's reader."""
        if error is None or isinstance(error, Exception):
            await self.output.finish_stream()

    async def _close(self) -> Ending:
        """Queries are answered until the results are in their file, so that a poller can wait."""
        self.session.engine.suspend(CLOSING)  # What started from here on would only be cut off.
        for task, command in self._applying.items():
            if isinstance(command, _CANCELLABLE):
                task.cancel()
        async with contextlib.AsyncExitStack() as steps:  # last first, whatever the others raise
            for step in self.after_close:
                steps.push_async_callback(step)
            steps.push_async_exit(self._finish_stream)
            steps.push_async_callback(self.publisher.close)
            steps.callback(self._closed.set_result, None)
            steps.push_async_callback(self.session.close)
            steps.push_async_callback(self._stop_answering)
            await asyncio.gather(*self._applying, return_exceptions=True)
            self._tries.end()
            await self._load_tests.close()
            await self.session.stop()
            await self.output.finish_file()
            await self.publisher.let_watchers_catch_up()
        notes = self.output.notes
        if problems := [*filter(None, (self._load_tests.unrecorded, self.output.problem))]:
            return Ending(NEEDS_DECISION, [*notes, *problems])
        # A sweep that the server ends may pass its thresholds. One that our own fault ends may not.
        broke_down = SOME_FAILED if self._load_tests.has_broken_down else ALL_SUCCEEDED
        return Ending(exit_status(self.session) or broke_down, notes)
