"""Making, checking, locking and reading a run file."""

import contextlib
import json
import os
import sqlite3
from pathlib import Path
from typing import Any, Self

from filelock import FileLock, Timeout

from scheduler.errors import InputError, describe_os_error
from scheduler.store.schema import (
    APPLICATION_ID,
    FORMAT,
    TABLES,
    AttemptRow,
    JobRow,
    SourceRow,
)

_MAGIC = b"SQLite format 3\0"


class RunInUse(InputError):
    pass


def is_run_file(path: Path) -> bool:
    try:
        return path.is_file() and _header(path)[0] == APPLICATION_ID
    except OSError:
        return False


def remove_run(path: Path) -> None:
    lock = _lock(path)
    try:
        for suffix in ("", "-wal", "-shm", "-journal"):
            Path(f"{path}{suffix}").unlink(missing_ok=True)
    finally:
        _unlock(lock)


def _header(path: Path) -> tuple[int, int]:
    """The application id and the format, read without SQLite, which might write to the file."""
    with path.open("rb") as file:
        head = file.read(100)
    if not head.startswith(_MAGIC):
        return 0, 0
    return int.from_bytes(head[68:72]), int.from_bytes(head[60:64])


def _lock(path: Path) -> FileLock:
    lock = FileLock(f"{path.resolve()}-lock", timeout=0, thread_local=False)
    try:
        lock.acquire()
    except Timeout:
        raise RunInUse(f"{path}: the run is in use: close it where it is open") from None
    return lock


def _unlock(lock: FileLock) -> None:
    lock.release()
    with contextlib.suppress(OSError):
        os.unlink(lock.lock_file)


class RunFile:
    """Owned by one process, which alone may write. Others can read it meanwhile."""

    def __init__(self, path: Path, lock: FileLock | None) -> None:
        self.path = path
        self._lock = lock
        self.db = self.connect()
        self.db.execute("PRAGMA query_only = ON")

    @classmethod
    def create(cls, path: Path) -> Self:
        try:
            if not path.absolute().parent.is_dir():
                raise InputError(f"{path}: its folder does not exist")
            if path.exists() and (path.is_dir() or path.stat().st_size):
                cls._remove_if_empty(path)
            lock = _lock(path)
            try:
                _make_empty(path)
                return cls(path, lock)
            except BaseException:
                _unlock(lock)
                raise
        except OSError as error:
            raise InputError(f"{path}: {describe_os_error(error)}") from None
        except sqlite3.Error as error:
            raise InputError(f"{path}: the run file cannot be made: {error}") from None

    @classmethod
    def open(cls, path: Path, *, own: bool, check: bool = True) -> Self:
        lock = None
        try:
            application, version = _header(path)
            if application != APPLICATION_ID:
                raise InputError(f"{path}: not a run file, or its start is damaged")
            if version > FORMAT:
                raise InputError(f"{path}: format {version} needs a newer version of Sluiceway")
            lock = _lock(path) if own else None
            if check:
                _check_whole(path)
            return cls(path, lock)
        except (OSError, sqlite3.Error) as error:
            if lock:
                _unlock(lock)
            if "I/O" in str(error) or "full" in str(error):
                raise InputError(
                    f"{path}: it cannot be opened ({error}); is the disk full?"
                ) from None
            if isinstance(error, OSError):
                raise InputError(f"{path}: {describe_os_error(error)}") from None
            raise InputError(
                f"{path}: the run file is damaged ({error}); it is unchanged"
            ) from None

    @classmethod
    def _remove_if_empty(cls, path: Path) -> None:
        if not is_run_file(path):
            raise InputError(f"{path}: it already exists, and is not a run file")
        with contextlib.closing(cls.open(path, own=True, check=False)) as old:
            if old.sources() or old.meta("experiments"):
                raise InputError(f"{path}: it already holds a run; carry on with `resume {path}`")
        remove_run(path)

    def connect(self) -> sqlite3.Connection:
        """For use by one thread at a time."""
        writable = os.access(self.path, os.W_OK) and os.access(self.path.absolute().parent, os.W_OK)
        uri = f"{self.path.absolute().as_uri()}?{'mode=rw' if writable else 'immutable=1'}"
        return sqlite3.connect(
            uri, 30, isolation_level=None, check_same_thread=False, uri=True, cached_statements=256
        )

    def close(self) -> None:
        self.db.close()
        if self._lock:
            _unlock(self._lock)
            self._lock = None

    def meta(self, key: str, default: Any = None) -> Any:
        row = self.db.execute("SELECT value FROM meta WHERE key = ?", (key,)).fetchone()
        if row is None:
            return default
        return json.loads(row[0]) if isinstance(row[0], str) else row[0]

    def sources(self) -> list[SourceRow]:
        return [SourceRow(*row) for row in self.db.execute("SELECT * FROM sources")]

    def job(self, job: int) -> JobRow | None:
        row = self.db.execute("SELECT * FROM jobs WHERE job = ?", (job,)).fetchone()
        return row and JobRow(*row)

    def attempts_back_from(self, serial: int, most: int = 50) -> list[AttemptRow]:
        found: list[AttemptRow] = []
        while serial >= 0 and len(found) < most:
            row = self.db.execute("SELECT * FROM attempts WHERE serial = ?", (serial,)).fetchone()
            if row is None:
                break
            found.append(AttemptRow(*row))
            serial = found[-1].previous
        return found


def _check_whole(path: Path) -> None:
    mode = "mode=ro" if Path(f"{path}-wal").exists() else "immutable=1"
    with contextlib.closing(sqlite3.connect(f"{path.absolute().as_uri()}?{mode}", uri=True)) as db:
        verdict = db.execute("PRAGMA quick_check(1)").fetchone()[0]
        if verdict != "ok":
            raise sqlite3.DatabaseError(verdict.splitlines()[-1])
        for table in ("meta", "sources", "jobs", "states", "places", "attempts", "events"):
            db.execute(f"SELECT 1 FROM {table} LIMIT 1")


def _make_empty(path: Path) -> None:
    """It is built aside, so that a crash cannot leave half a run file."""
    draft = Path(f"{path}-new")
    for stale in (draft, Path(f"{path}-wal"), Path(f"{path}-shm")):
        stale.unlink(missing_ok=True)
    try:
        os.close(os.open(draft, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))
        with contextlib.closing(sqlite3.connect(draft, isolation_level=None)) as db:
            db.executescript(
                f"PRAGMA journal_mode = OFF; PRAGMA application_id = {APPLICATION_ID};"
                f"PRAGMA user_version = {FORMAT}; BEGIN; {TABLES} COMMIT;"
                "PRAGMA journal_mode = WAL;"
            )
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
