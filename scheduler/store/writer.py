"""Group commit, on a thread of its own.

The loop never waits for the disk. It adds rows to the open batch, and asks with `then` to be
called back when they are safe. One batch at a time goes to the thread, and whatever happens while
it is being written gathers in the next. So a quiet run commits each result at once, and a busy
one pays for one commit in hundreds. A batch that nobody waits for lingers a little, to grow.

A batch is never dropped or overtaken. If it cannot be written, the listener is told, and the
thread tries again every second until it works or the run closes. Before a batch's callbacks are
called, the thread makes sure that the file is still the one at the run's path (see `owner`).
"""

import asyncio
import contextlib
import logging
import sqlite3
import threading
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any, Protocol, TypeVar, cast

from scheduler.model.errors import InputError, RunInUse
from scheduler.model.events import Event
from scheduler.model.load_record import LoadRecord
from scheduler.model.load_samples import Samples
from scheduler.model.load_test import LoadTest
from scheduler.model.settings import Settings
from scheduler.store.changes import Changes
from scheduler.store.file import RunFile
from scheduler.store.load_rows import WaitingSamples, delete_test, encoded, write_set_up
from scheduler.store.meta import Key, experiment_history
from scheduler.store.schema import (
    AnswerRow,
    AttemptRow,
    EditRow,
    JobRow,
    SourceRow,
    StateRow,
    as_json,
)

T = TypeVar("T")
log = logging.getLogger("sluiceway")
_LAZY_DELAY = 0.05
_LOOK_EVERY = 0.2
_RETRY_EVERY = 1.0
_MOST_UNWRITTEN_SAMPLES = 2_000_000  # about 90 MB

_NOTHING = Changes()


class Listener(Protocol):
    """What the writer tells its run, on the loop."""

    def write_problem(self, problem: str | None) -> None:
        """Nothing can be written until this is called again with None."""

    def file_changed(self, what_happened: str) -> None:
        """Everything is still recorded, but the operator should know before more is sent."""


class Writer:
    """The only way to change a run file. Use it on the loop; no method blocks.

    Changes made in one turn of the loop are committed together or not at all. A row replaces any
    with the same key. Readers of the file see a change once `then` has called back.
    """

    def __init__(self, file: RunFile, listener: Listener) -> None:
        assert file.owner is not None
        self.problem: str | None = None
        self._file, self._owner, self._listener = file, file.owner, listener
        self._loop = asyncio.get_running_loop()
        self._batch = Changes()
        self._writing: Changes | None = None
        self._handover: asyncio.Handle | None = None
        self._flushes: list[asyncio.Future[None]] = []
        self._samples: dict[int, WaitingSamples] = {}  # by load test
        self._unwritten_samples = 0
        self._inbox: SimpleQueue[Changes | None] = SimpleQueue()
        self._giving_up = threading.Event()
        self._thread = threading.Thread(target=self._serve, name="run file", daemon=True)
        self._thread.start()

    def set_meta(self, key: Key[T], value: T) -> None:
        self._put("meta", (key.name, key.encode(value)))

    def put_limits(self, time: float, in_force: Settings) -> None:
        """They join the history of the run's limits."""
        self._put("limits", (time, as_json(in_force)))

    def put_sources(self, rows: Iterable[SourceRow]) -> None:
        self._put_many("sources", rows)

    def put_job(self, row: JobRow) -> None:
        self._put("jobs", row)

    def put_jobs(self, rows: Iterable[JobRow]) -> None:
        self._put_many("jobs", rows)

    def put_places(self, rows: Iterable[tuple[int, int, int]]) -> None:
        """With the fields of `PlaceRow`. The collector soon ignores plain tuples of numbers."""
        self._put_many("places", rows)

    def put_state(self, row: StateRow) -> None:
        self._put("states", row)

    def put_states(self, rows: Iterable[tuple[int, int, int, int, str, str]]) -> None:
        """With the fields of `StateRow`."""
        self._put_many("states", rows)

    def put_attempt(self, row: AttemptRow, estimated: float = 0.0) -> None:
        """`estimated` is the part of an ended attempt's spend that nothing confirms."""
        self._put("attempts", row)
        if estimated:
            self._put("estimates", (row.serial, estimated))

    def put_stream(self, serial: int, last_token: float, pieces: int) -> None:
        self._put("streams", (serial, last_token, pieces))

    def put_answer(self, row: AnswerRow) -> None:
        self._put("answers", row)

    def put_edit(self, row: EditRow) -> None:
        self._put("edits", row)

    def put_change(self, number: int, change: str) -> None:
        self._put("changes", (number, change))

    def delete_changes(self, numbers: range) -> None:
        delete = "DELETE FROM changes WHERE number >= ? AND number < ?"
        self._execute(delete, numbers.start, numbers.stop)

    def set_flag(self, serial: int, flag: str) -> None:
        self._execute("UPDATE attempts SET flag = ? WHERE serial = ?", flag, serial)

    def put_event(self, number: int, event: Event) -> None:
        self._put("events", (number, *event))

    def set_load_test(
        self,
        record: LoadRecord,
        test: LoadTest,
        endpoints: list[str],
        endpoint_of: list[int],
        lines: list[int],
    ) -> None:
        """As it begins. The last two have an item for each request of its mix."""
        set_up = (record.number, encoded(test), endpoints, endpoint_of, lines)
        self._batch.steps.append(partial(write_set_up, *set_up))
        self.set_load_record(record)

    def add_load_samples(self, number: int, samples: Samples) -> None:
        """They are written with the test's next record, and must not be changed meanwhile.

        While the disk is far behind they are only counted, so that memory stays bounded.
        """
        waiting = self._samples.setdefault(number, WaitingSamples(number))
        if self._unwritten_samples + len(samples) > _MOST_UNWRITTEN_SAMPLES:
            waiting.lost += len(samples)
        else:
            waiting.add(samples)
            self._unwritten_samples += len(samples)

    def set_load_record(self, record: LoadRecord) -> None:
        if waiting := self._samples.pop(record.number, None):
            self._batch.steps.append(waiting.write)
            self.then(partial(self._make_room, waiting.count))
        self._put("load_tests", (record.number, self._owner.token, encoded(record)))

    def set_load_history(self, number: int, history: bytes) -> None:
        self.set_meta(experiment_history(number), history)

    def delete_load_test(self, number: int) -> None:
        self._batch.rows["load_tests"].pop(number, None)
        self._batch.rows["meta"].pop(experiment_history(number).name, None)
        self._batch.steps.append(partial(delete_test, number))
        self._schedule()

    def delete_import(self, first_source: int, jobs: range) -> None:
        """Those of `jobs` that came from `first_source` or a later one."""
        delete = "DELETE FROM jobs WHERE source >= ? AND job >= ? AND job < ?"
        self._execute(delete, first_source, jobs.start, jobs.stop)

    def delete_unfinished_imports(self) -> None:
        """The jobs and changes that a crash left without a source. No import may be under way."""
        self._execute(
            "DELETE FROM jobs WHERE source != 0 AND source NOT IN (SELECT number FROM sources)"
        )
        self._execute("DELETE FROM changes WHERE number >> 32 > (SELECT max(number) FROM sources)")

    def unwritten_job(self, job: int) -> JobRow | None:
        return cast(JobRow | None, self._unwritten("jobs", job))

    def unwritten_state(self, job: int) -> StateRow | None:
        row = self._unwritten("states", job)
        return StateRow(*row) if isinstance(row, tuple) else None

    def unwritten_attempt(self, serial: int) -> AttemptRow | None:
        return cast(AttemptRow | None, self._unwritten("attempts", serial))

    def unwritten_answer(self, serial: int) -> AnswerRow | None:
        return cast(AnswerRow | None, self._unwritten("answers", serial))

    def unwritten_edit(self, job: int) -> EditRow | None:
        return cast(EditRow | None, self._unwritten("edits", job))

    def then(self, callback: Callable[[], object], *, sync: bool = False) -> None:
        """Call back once everything so far survives a crash; with `sync`, a power cut too."""
        batch = self._batch
        batch.callbacks.append(callback)
        batch.must_sync |= sync
        if len(batch.callbacks) == 1:
            if self._handover is not None:
                self._handover.cancel()
                self._handover = None
            self._schedule()

    async def flush(self) -> None:
        """Wait until everything so far is written. Raises InputError if it cannot be."""
        if self.problem is None:
            done = self._loop.create_future()
            self._flushes.append(done)
            self.then(partial(_resolve, done))
            try:
                await done
            finally:
                self._flushes.remove(done)
        if self.problem is not None:
            raise InputError(f"{self._file.path}: {self.problem}")

    async def close(self) -> None:
        with contextlib.suppress(InputError):
            await self.flush()
        self._giving_up.set()
        self._inbox.put(None)
        await asyncio.to_thread(self._thread.join)

    def _put(self, table: str, row: Sequence[Any]) -> None:
        self._batch.rows[table][row[0]] = row
        if self._handover is None:
            self._schedule()

    def _put_many(self, table: str, rows: Iterable[Sequence[Any]]) -> None:
        self._batch.rows[table].update({row[0]: row for row in rows})
        self._schedule()

    def _execute(self, statement: str, *parameters: object) -> None:
        self._batch.statements.append((statement, parameters))
        self._schedule()

    def _make_room(self, samples: int) -> None:
        self._unwritten_samples -= samples

    def _unwritten(self, table: str, key: int) -> object:
        """The latest row with that key, if the file may not have it yet."""
        for batch in (self._batch, self._writing):
            # Indexing would add the table, while the thread is going through them.
            if batch and (row := batch.rows.get(table, {}).get(key)):
                return row
        return None

    def _schedule(self) -> None:
        if self._writing or self._handover is not None:
            return
        if self._batch.callbacks:
            self._handover = self._loop.call_soon(self._hand_over)
        else:
            self._handover = self._loop.call_later(_LAZY_DELAY, self._hand_over)

    def _hand_over(self) -> None:
        self._handover, self._writing, self._batch = None, self._batch, Changes()
        self._inbox.put(self._writing)

    def _written(self, batch: Changes) -> None:
        self._writing = None
        waiting = self._batch
        if waiting.callbacks:
            self._hand_over()
        elif waiting.rows or waiting.statements:
            self._schedule()
        for callback in batch.callbacks:
            try:
                callback()
            except Exception:  # The others are owed their turn: each may hold a slot.
                log.exception("A step after recording failed")

    def _report(self, problem: str | None) -> None:
        if problem != self.problem:
            self.problem = problem
            self._listener.write_problem(problem)
        for flush in self._flushes if problem else ():
            _resolve(flush)

    def _rescued(self, interference: str) -> None:
        was = self._file.path
        self._file.follow_owner()
        where = "again" if self._file.path == was.resolve() else f"in {self._file.path}"
        self._listener.file_changed(f"its file was {interference}, and all of it is saved {where}")

    def _tell(self, method: Callable[[T], None], news: T) -> None:
        with contextlib.suppress(RuntimeError):  # The loop has closed, so nobody is listening.
            self._loop.call_soon_threadsafe(method, news)

    def _serve(self) -> None:
        while True:
            try:
                batch = self._inbox.get(timeout=_LOOK_EVERY)
            except Empty:
                batch = _NOTHING
            if batch is None or not self._write_until_done(batch):
                return
            if batch is not _NOTHING:
                self._tell(self._written, batch)

    def _write_until_done(self, batch: Changes) -> bool:
        """Try until it is safely on disk. False if the run is closed first."""
        failed = False
        while True:
            try:
                if failed:
                    self._check_file()
                if batch is not _NOTHING:
                    batch.write(self._owner)
                    batch = _NOTHING
                # Before anyone acts on a record, it must be known to be in the real file.
                self._check_file()
            except Exception as error:  # Whatever it is, the run must hear of it.
                failed = True
                self._tell(self._report, _describe(error))
                if self._giving_up.wait(_RETRY_EVERY):
                    return False
            else:
                if failed:
                    self._tell(self._report, None)
                return True

    def _check_file(self) -> None:
        owner, was_read_only = self._owner, self._owner.is_read_only
        if interference := owner.interference():
            self._tell(self._listener.write_problem, f"the run file was {interference}")
            try:
                owner.rescue(interference)
            except (OSError, sqlite3.Error, InputError) as error:
                raise InputError(
                    f"the run file was {interference}, and saving failed: {error}"
                ) from None
            self._tell(self._rescued, interference)
            self._tell(self._listener.write_problem, None)
        elif owner.is_read_only and not was_read_only:
            self._tell(self._listener.file_changed, "its file has been made read-only")
        owner.checkpoint_if_due()


def _resolve(future: asyncio.Future[None]) -> None:
    if not future.done():
        future.set_result(None)


def _describe(error: Exception) -> str:
    if isinstance(error, RunInUse):
        return "another process has taken over the run file"
    if isinstance(error, InputError):
        return str(error)
    if "full" in str(error):
        return "the disk is full, so the run file cannot be written"
    if isinstance(error, sqlite3.Error | OSError):
        hint = "; the disk may be full" if "I/O" in str(error) else ""
        return f"the run file cannot be written ({error}){hint}"
    return f"the run file cannot be written ({type(error).__name__}: {error})"
