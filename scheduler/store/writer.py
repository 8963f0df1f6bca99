"""Group commit, on a thread of its own."""

import asyncio
import contextlib
import json
import logging
import sqlite3
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache, partial
from itertools import chain
from queue import Empty, SimpleQueue
from typing import Any, Protocol, TypeVar

from scheduler.model.errors import InputError
from scheduler.store.file import RunFile
from scheduler.store.lock import RunInUse
from scheduler.store.owner import Owner

T = TypeVar("T")
log = logging.getLogger("sluiceway")
_LAZY_DELAY = 0.05
_LOOK_EVERY = 0.2
_RETRY_EVERY = 1.0
_MOST_PARAMETERS = 30_000


class _Batch:
    def __init__(self) -> None:
        self.rows: defaultdict[str, dict[Any, Sequence[Any]]] = defaultdict(dict)
        self.statements: list[tuple[str, Sequence[Any]]] = []
        self.callbacks: list[Callable[[], object]] = []
        self.must_sync = False


_NOTHING = _Batch()


class Listener(Protocol):
    """What the writer tells its run, on the loop."""

    def write_problem(self, problem: str | None) -> None:
        """Nothing can be written until this is called again with None."""

    def file_changed(self, what_happened: str) -> None:
        """Everything is still recorded, but the operator should know before more is sent."""


class Writer:
    """Changes gather while one batch is being written, and then go together as the next."""

    def __init__(self, file: RunFile, listener: Listener) -> None:
        assert file.owner is not None
        self.problem: str | None = None
        self._file, self._owner, self._listener = file, file.owner, listener
        self._loop = asyncio.get_running_loop()
        self._batch = _Batch()
        self._writing = False
        self._handover: asyncio.Handle | None = None
        self._flushes: list[asyncio.Future[None]] = []
        self._inbox: SimpleQueue[_Batch | None] = SimpleQueue()
        self._giving_up = threading.Event()
        self._thread = threading.Thread(target=self._serve, name="run file", daemon=True)
        self._thread.start()

    def put(self, table: str, row: Sequence[Any]) -> None:
        """The row replaces any with the same first column."""
        self._batch.rows[table][row[0]] = row
        if self._handover is None:
            self._schedule()

    def put_many(self, table: str, rows: Iterable[Sequence[Any]]) -> None:
        self._batch.rows[table].update({row[0]: row for row in rows})
        self._schedule()

    def set_meta(self, key: str, value: Any) -> None:
        self.put("meta", (key, value if isinstance(value, bytes) else json.dumps(value)))

    def execute(self, statement: str, *parameters: Any) -> None:
        """It runs after the rows of its batch."""
        self._batch.statements.append((statement, parameters))
        self._schedule()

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

    def _schedule(self) -> None:
        if self._writing or self._handover is not None:
            return
        if self._batch.callbacks:
            self._handover = self._loop.call_soon(self._hand_over)
        else:
            self._handover = self._loop.call_later(_LAZY_DELAY, self._hand_over)

    def _hand_over(self) -> None:
        self._handover, self._writing = None, True
        batch, self._batch = self._batch, _Batch()
        self._inbox.put(batch)

    def _written(self, batch: _Batch) -> None:
        self._writing = False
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

    def _rescued(self, mishap: str) -> None:
        was = self._file.path
        self._file.follow_owner()
        where = "again" if self._file.path == was.resolve() else f"in {self._file.path}"
        self._listener.file_changed(f"its file was {mishap}, and all of it is saved {where}")

    def _tell(self, method: Callable[[T], None], news: T) -> None:
        with contextlib.suppress(RuntimeError):  # The loop has closed, so nobody is listening.
            self._loop.call_soon_threadsafe(method, news)

    def _serve(self) -> None:
        while True:
            try:
                batch = self._inbox.get(timeout=_LOOK_EVERY)
            except Empty:
                batch = _NOTHING
            if batch is None or not self._see_through(batch):
                return
            if batch is not _NOTHING:
                self._tell(self._written, batch)

    def _see_through(self, batch: _Batch) -> bool:
        """Try until it is safely on disk. False if the run is closed first."""
        failed = False
        while True:
            try:
                if failed:
                    self._look_after_file()
                if batch is not _NOTHING:
                    _write(self._owner, batch)
                    batch = _NOTHING
                # Before anyone acts on a record, it must be known to be in the real file.
                self._look_after_file()
            except Exception as error:  # Whatever it is, the run must hear of it.
                failed = True
                self._tell(self._report, _describe(error))
                if self._giving_up.wait(_RETRY_EVERY):
                    return False
            else:
                if failed:
                    self._tell(self._report, None)
                return True

    def _look_after_file(self) -> None:
        owner, was_read_only = self._owner, self._owner.is_read_only
        if mishap := owner.mishap():
            self._tell(self._listener.write_problem, f"the run file was {mishap}")
            try:
                owner.rescue(mishap)
            except (OSError, sqlite3.Error, InputError) as error:
                raise InputError(f"the run file was {mishap}, and saving failed: {error}") from None
            self._tell(self._rescued, mishap)
            self._tell(self._listener.write_problem, None)
        elif owner.is_read_only and not was_read_only:
            self._tell(self._listener.file_changed, "its file has been made read-only")
        owner.checkpoint_if_due()


def _resolve(future: asyncio.Future[None]) -> None:
    if not future.done():
        future.set_result(None)


@lru_cache(maxsize=256)
def _insert(table: str, width: int, count: int) -> str:
    values = f"({','.join('?' * width)})"
    return f"INSERT OR REPLACE INTO {table} VALUES {','.join([values] * count)}"


def _write(owner: Owner, batch: _Batch) -> None:
    """Each call into SQLite must win the GIL back, so rows go many to a statement."""
    with owner.transaction(sync=batch.must_sync) as db:
        for table, keyed in batch.rows.items():
            rows = list(keyed.values())
            while rows:
                width = len(rows[0])
                # Few distinct sizes keep the statements in SQLite's cache.
                count = min(len(rows), _MOST_PARAMETERS // width)
                count = 1 << (count.bit_length() - 1) if count > 64 else count
                _execute(db, _insert(table, width, count), list(chain.from_iterable(rows[:count])))
                del rows[:count]
        for statement, parameters in batch.statements:
            _execute(db, statement, parameters)


def _execute(db: sqlite3.Connection, statement: str, values: Sequence[Any]) -> None:
    try:
        db.execute(statement, values)
    except UnicodeEncodeError:  # File names and arguments can hold bytes that are not text.
        db.execute(statement, [storable(v) if isinstance(v, str) else v for v in values])


def storable(text: str) -> str:
    return text.encode(errors="replace").decode()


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
