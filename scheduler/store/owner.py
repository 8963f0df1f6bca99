"""The writing end of a run file, which notices when the file is taken from under it.

One process owns a run: it holds the `RunLock` and the only connection that writes. Any number of
others read meanwhile, through SQLite's write-ahead log, and neither side waits for the other.

A run's latest records are in that log until a checkpoint merges them, so a database
that is parted from its log looks whole and is not. To make that visible, we checkpoint only with
`needs_log` set, and clear it in the very next record. It then reads true from the database
alone, and false from the two together or after a clean close.

SQLite goes on writing to a file that has been removed or renamed, without complaint. The open
descriptors still reach all of it, which is what lets `rescue` save the run.
"""

import contextlib
import json
import os
import sqlite3
import stat
import tempfile
import uuid
from collections.abc import Iterator
from pathlib import Path

import psutil

from scheduler.store.connections import check_whole, connect, connect_without_log, connect_writer
from scheduler.store.lock import RunLock
from scheduler.store.parts import INDEX, LOG, Claim, Identity, companion, identity, stat_of
from scheduler.system.clock import monotonic
from scheduler.system.folders import new_run_path

_LOG_BYTES = 4 * 2**20
_CACHED_BYTES = 2_000_000
_CHECKPOINT_EVERY = 10.0
_OVERWRITTEN = "overwritten"


@contextlib.contextmanager
def drafting(path: Path) -> Iterator[sqlite3.Connection]:
    """Build a database aside and then put it at `path`, so that a crash leaves no half of one."""
    path = path.resolve()  # A link stays a link.
    descriptor, name = tempfile.mkstemp(".new", ".sluiceway-", path.parent)  # only we can read it
    os.close(descriptor)
    draft = Path(name)
    try:
        with contextlib.closing(connect_writer(draft)) as db:
            db.execute("PRAGMA journal_mode = OFF")
            yield db
            db.execute("PRAGMA journal_mode = WAL")
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


class Owner:
    """The lock on a run and its one writing connection. One thread at a time may use it."""

    def __init__(self, path: Path, lock: RunLock) -> None:
        self._lock = lock
        self.token = json.dumps(uuid.uuid4().hex)
        self._claims: list[Claim] = []  # the latest is of the file now in use
        self._retired: list[sqlite3.Connection] = []
        self._is_overwritten = False
        self._syncing = True
        self._paths: dict[str, Path] = {}  # of the database and its companions, by suffix
        self._as_left = (0, 0)  # the database's size and time after our last checkpoint
        self._attach(path)

    @contextlib.contextmanager
    def transaction(self, *, sync: bool = False) -> Iterator[sqlite3.Connection]:
        """It survives a crash, and with `sync` a power cut too."""
        db = self._db
        if sync != self._syncing:
            db.execute(f"PRAGMA synchronous = {'FULL' if sync else 'NORMAL'}")
            self._syncing = sync
        db.execute("BEGIN IMMEDIATE")
        try:
            yield db
            db.execute("COMMIT")
        except BaseException:
            with contextlib.suppress(sqlite3.Error):
                db.execute("ROLLBACK")
            raise
        self._unmerged = True

    def interference(self) -> str | None:
        """What has been done to the file, if it now needs a `rescue`."""
        main, log, index = (stat_of(path) for path in self._paths.values())
        if identity(main) != self._identities[""]:
            return "replaced" if main else "removed or renamed"
        assert main is not None
        if (main.st_size, main.st_mtime_ns) != self._as_left:
            if main.st_size < self._as_left[0] or not self._bears_our_token():
                return _OVERWRITTEN
            self._as_left = (main.st_size, main.st_mtime_ns)
        if (identity(log), identity(index)) != (self._identities[LOG], self._identities[INDEX]):
            return f"parted from its {LOG} or {INDEX} file"
        self._lock.renew()
        self.is_read_only = not main.st_mode & stat.S_IWUSR
        self._log_size = log.st_size if log else 0
        return None

    def checkpoint_if_due(self) -> None:
        overdue = monotonic() - self._merged_at > _CHECKPOINT_EVERY
        if self._unmerged and (overdue or self._log_size > _LOG_BYTES):
            self._checkpoint()

    def rescue(self, interference: str) -> None:
        """Carry on in a copy: under the file's present name, or else among the user's runs."""
        self._is_overwritten = interference == _OVERWRITTEN
        if not self._is_overwritten and (path := self._present_name()):
            with contextlib.suppress(OSError, sqlite3.Error):
                self._move_to(path)
                return
        self._move_to(new_run_path("rescued"))

    def close(self) -> None:
        """Call it after closing the readers, so that the log can be merged and removed."""
        if self._is_overwritten:
            self._retire()
        else:
            self._claims[-1].unlock()
            with contextlib.suppress(sqlite3.Error):
                self._db.execute("PRAGMA busy_timeout = 200")
                self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
            self._db.close()
        for db in self._retired:
            db.close()
        for claim in self._claims:
            claim.close()
        self._lock.release()

    @property
    def _identities(self) -> dict[str, Identity | None]:
        return self._claims[-1].identities

    def _attach(self, path: Path) -> None:
        db = connect_writer(path)
        try:
            db.execute("PRAGMA wal_autocheckpoint = 0")
            db.execute(f"PRAGMA journal_size_limit = {_LOG_BYTES}")
            self._db, self._syncing = db, True
            self._paths = {suffix: companion(path, suffix) for suffix in ("", LOG, INDEX)}
            self._checkpoint()
            # A run that fits in SQLite's cache can be rescued even if its file is overwritten.
            if self._as_left[0] < _CACHED_BYTES:
                check_whole(db)
            self._claims.append(Claim(path))
        except BaseException:
            db.close()
            raise
        self.path, self.is_read_only = path, False

    def _checkpoint(self) -> None:
        mark = "INSERT OR REPLACE INTO meta VALUES ('needs_log', ?), ('owner', ?)"
        self._db.execute(mark, ("true", self.token))
        try:
            self._db.execute("PRAGMA wal_checkpoint(PASSIVE)").close()
        finally:
            if main := stat_of(self._paths[""]):
                self._as_left = (main.st_size, main.st_mtime_ns)
        self._db.execute(mark, ("false", self.token))
        self._merged_at, self._unmerged, self._log_size = monotonic(), False, 0

    def _bears_our_token(self) -> bool:
        """A mere `touch`, or another program's checkpoint, changes the file's time too."""
        try:
            with contextlib.closing(connect_without_log(self._paths[""])) as db:
                ours = "SELECT 1 FROM meta WHERE key = 'owner' AND value = ?"
                return bool(db.execute(ours, (self.token,)).fetchone())
        except sqlite3.Error:
            return False

    def _present_name(self) -> Path | None:
        if identity(stat_of(self._paths[""])) == self._identities[""]:
            return self._paths[""]
        with contextlib.suppress(psutil.Error, OSError):
            for each in psutil.Process().open_files():
                if identity(stat_of(Path(each.path))) == self._identities[""]:
                    return Path(each.path)
        return None

    def _move_to(self, path: Path) -> None:
        if path.resolve() != self._lock.run.resolve():
            self._lock.release()
            self._lock = RunLock(path)
        with drafting(path) as copy:
            self._db.backup(copy)
            check_whole(copy)
            self._retire()
            self._remove_log_beside(path)
        self._attach(path)
        self._is_overwritten = False

    def _retire(self) -> None:
        """Leave the old file alone from now on, since it may hold something else."""
        if self._db not in self._retired:
            self._retired.append(self._db)
            # The last connection to close merges the log, unless it is a read-only one.
            with contextlib.suppress(sqlite3.Error, OSError):
                if self._is_overwritten:
                    self._retired.append(last := connect(self._paths[""], "mode=ro"))
                    last.execute("PRAGMA user_version").close()
        self._remove_log_beside(self._paths[""])

    def _remove_log_beside(self, path: Path) -> None:
        """SQLite would apply it to whatever database has that name next."""
        for suffix in (LOG, INDEX):
            with contextlib.suppress(OSError):
                if identity(stat_of(companion(path, suffix))) == self._identities[suffix]:
                    companion(path, suffix).unlink()
