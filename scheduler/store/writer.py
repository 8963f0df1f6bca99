"""Group commit, on a thread of its own."""

import asyncio
import contextlib
import json
import sqlite3
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache, partial
from itertools import chain
from queue import SimpleQueue
from typing import Any

from scheduler.errors import InputError
from scheduler.store.file import RunFile

_LAZY_DELAY = 0.05
_RETRY_EVERY = 1.0
_MOST_PARAMETERS = 30_000


class _Batch:
    def __init__(self) -> None:
        self.rows: defaultdict[str, dict[Any, Sequence[Any]]] = defaultdict(dict)
        self.statements: list[tuple[str, Sequence[Any]]] = []
        self.callbacks: list[Callable[[], object]] = []
        self.must_sync = False


class Writer:
    """Changes gather while one batch is being written, and then go together as the next."""

    def __init__(self, file: RunFile, on_problem: Callable[[str | None], None]) -> None:
        self.problem: str | None = None
        self._path = file.path
        self._on_problem = on_problem
        self._loop = asyncio.get_running_loop()
        self._batch = _Batch()
        self._writing = False
        self._handover: asyncio.Handle | None = None
        self._flushes: list[asyncio.Future[None]] = []
        self._inbox: SimpleQueue[_Batch | None] = SimpleQueue()
        self._giving_up = threading.Event()
        self._thread = threading.Thread(target=self._serve, args=(file.connect(),), daemon=True)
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
            raise InputError(f"{self._path}: {self.problem}")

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
        if self.problem is not None:
            self._report(None)
        waiting = self._batch
        if waiting.callbacks:
            self._hand_over()
        elif waiting.rows or waiting.statements:
            self._schedule()
        for callback in batch.callbacks:
            callback()

    def _report(self, problem: str | None) -> None:
        if problem != self.problem:
            self.problem = problem
            self._on_problem(problem)
        for flush in self._flushes if problem else ():
            _resolve(flush)

    def _serve(self, db: sqlite3.Connection) -> None:
        with contextlib.closing(db), contextlib.suppress(RuntimeError):  # if the loop has closed
            syncing = None
            while batch := self._inbox.get():
                while problem := _try_to_write(db, batch, syncing):
                    self._loop.call_soon_threadsafe(self._report, problem)
                    if self._giving_up.wait(_RETRY_EVERY):
                        return
                syncing = batch.must_sync
                self._loop.call_soon_threadsafe(self._written, batch)


def _resolve(future: asyncio.Future[None]) -> None:
    if not future.done():
        future.set_result(None)


@lru_cache(maxsize=256)
def _insert(table: str, width: int, count: int) -> str:
    values = f"({','.join('?' * width)})"
    return f"INSERT OR REPLACE INTO {table} VALUES {','.join([values] * count)}"


def _try_to_write(db: sqlite3.Connection, batch: _Batch, was_syncing: bool | None) -> str | None:
    """Each call into SQLite must win the GIL back, so rows go many to a statement."""
    try:
        if batch.must_sync != was_syncing:
            db.execute(f"PRAGMA synchronous = {'FULL' if batch.must_sync else 'NORMAL'}")
        db.execute("BEGIN IMMEDIATE")
        for table, keyed in batch.rows.items():
            rows = list(keyed.values())
            while rows:
                width = len(rows[0])
                # Few distinct sizes keep the statements in SQLite's cache.
                count = min(len(rows), _MOST_PARAMETERS // width)
                count = 1 << (count.bit_length() - 1) if count > 64 else count
                db.execute(_insert(table, width, count), list(chain.from_iterable(rows[:count])))
                del rows[:count]
        for statement, parameters in batch.statements:
            db.execute(statement, parameters)
        db.execute("COMMIT")
    except sqlite3.Error as error:
        with contextlib.suppress(sqlite3.Error):
            db.execute("ROLLBACK")
        if "full" in str(error):
            return "the disk is full, so the run file cannot be written"
        return f"the run file cannot be written ({error}); the disk may be full"
    return None
