"""Making, checking, reading and removing a run file.

There are three ways in. `create` makes a file and owns it. `own` takes over one that exists, and
upgrades its format, keeping a copy. `read` takes no lock, changes no record, and works while
another process owns the run; it sees an older format as the current one, through views.

Each refuses a file rather than lose work. An existing file is replaced only if it is empty, or is a
run that holds nothing. A database that has been parted from its log (see `owner`) opens only for a
caller that asks for what is left of it.
"""

import contextlib
import logging
import os
import sqlite3
import time
from collections.abc import Iterator
from itertools import starmap
from pathlib import Path
from typing import Any, Literal, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from scheduler.core.budget import Charge
from scheduler.model.errors import InputError, MissingLog, describe_os_error
from scheduler.store import migrations
from scheduler.store.connections import (
    check_whole,
    connect_reader,
    connect_without_log,
    connect_writer,
    is_writable,
)
from scheduler.store.errors import DamagedRunFile
from scheduler.store.lock import RunLock
from scheduler.store.meta import EXPERIMENTS, NEEDS_LOG, Key
from scheduler.store.owner import Owner, drafting
from scheduler.store.parts import INDEX, LOCK, LOG, companion, has_log, owned_suffix
from scheduler.store.schema import (
    APPLICATION_ID,
    FORMAT,
    TABLES,
    AnswerRow,
    AttemptRow,
    EditRow,
    JobRow,
    SourceRow,
    StateRow,
)

T = TypeVar("T")
log = logging.getLogger("sluiceway")
_SELECT_ATTEMPT = f"SELECT {', '.join(AttemptRow._fields[:-2])} FROM attempts WHERE serial = ?"


def is_run_file(path: Path) -> bool:
    try:
        if (suffix := owned_suffix(path)) is not None:
            return not suffix
        return path.is_file() and _application_id(path) == APPLICATION_ID
    except (OSError, sqlite3.Error):
        return False


def is_part_of_a_run(path: Path) -> bool:
    name = str(path.resolve())
    stems = {name.removesuffix(suffix) for suffix in ("", LOG, INDEX, LOCK)}
    return any(is_run_file(Path(stem)) for stem in stems)


def remove_run(path: Path) -> None:
    lock = RunLock(path)
    try:
        beside = (companion(path, LOG), companion(path, INDEX), *migrations.originals_of(path))
        for part in (*beside, path.resolve(), path):
            part.unlink(missing_ok=True)
    finally:
        lock.release()


def remove_if_empty(path: Path) -> None:
    with contextlib.closing(RunFile.read(path, check=False)) as file:
        if file.holds_work():
            return
    remove_run(path)


class RunFile:
    """A run file, open for reading by one thread at a time. Only its `owner`, if any, writes.

    Opening raises InputError, and a later read DamagedRunFile. The connection, and the methods
    that take SQL, are for the modules of this package alone.
    """

    def __init__(self, path: Path, owner: Owner | None = None) -> None:
        self.path = path
        self.owner = owner
        self.db = self.connect()
        self._earlier: list[sqlite3.Connection] = []

    @classmethod
    def create(cls, path: Path) -> Self:
        with _plain_errors(path, "the run file cannot be made"), contextlib.ExitStack() as undo:
            if not path.absolute().parent.is_dir():
                raise InputError(f"{path}: its folder does not exist")
            lock = RunLock(path)
            undo.callback(lock.release)
            cls._make_room(path)
            with drafting(path) as db:
                db.executescript(
                    f"PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {FORMAT};"
                    f"BEGIN; {TABLES} COMMIT;"
                )
            undo.callback((owner := Owner(path, lock)).close)
            file = cls(path, owner)
            undo.pop_all()
            return file

    @classmethod
    def read(cls, path: Path, *, check: bool = True, even_in_part: bool = False) -> Self:
        """Raises MissingLog, unless `even_in_part`."""
        with _plain_errors(path, "the run file is damaged"), contextlib.ExitStack() as undo:
            _require_run_file(path)
            undo.callback((file := cls(path)).close)
            # With nothing merged into it yet, there is no part to go on with.
            if file.lacks_log() and not (even_in_part and file.holds_work()):
                raise MissingLog(path, has_jobs=file.holds_work())
            if check:
                check_whole(file.db)
            undo.pop_all()
            return file

    @classmethod
    def own(cls, path: Path, *, even_in_part: bool = False) -> Self:
        """Take the run over, and bring it to the current format. It raises as `read` does."""
        with _plain_errors(path, "the run file is damaged"), contextlib.ExitStack() as undo:
            _require_run_file(path)
            if not is_writable(path):
                raise InputError(f"{path}: it or its folder is read-only, so the run cannot go on")
            lock = RunLock(path)
            undo.callback(lock.release)
            with contextlib.closing(cls.read(path, even_in_part=even_in_part)) as before:
                version, lacks_log = _format_of(before.db), before.lacks_log()
                if version < FORMAT:
                    with _plain_errors(path, "no copy can be made before its upgrade"):
                        migrations.keep_original(before.db, path, version, is_whole=not lacks_log)
            if lacks_log:  # first, since an owner makes the file look whole
                with contextlib.closing(connect_writer(path)) as db:
                    db.execute("INSERT OR REPLACE INTO meta VALUES ('lost_log', 'true')")
            undo.callback((owner := Owner(path, lock)).close)
            with owner.transaction() as db:
                migrations.upgrade(db, version)
            file = cls(path, owner)
            undo.pop_all()
            return file

    @classmethod
    def _make_room(cls, path: Path) -> None:
        stray = companion(path, LOG)
        if path.exists() and (path.is_dir() or path.stat().st_size):
            if not is_run_file(path):
                raise InputError(f"{path}: it already exists, and is not a run file")
            with contextlib.closing(cls.read(path, check=False)) as old:
                if old.holds_work():
                    raise InputError(
                        f"{path}: it already holds a run; carry on with `resume {path}`"
                    )
        elif has_log(path):
            kept = stray.rename(f"{stray}.{time.strftime('%Y%m%d-%H%M%S')}")
            log.warning("%s held the latest records of an earlier run; it is now %s", stray, kept)
        for part in (stray, companion(path, INDEX)):
            part.unlink(missing_ok=True)

    def connect(self) -> sqlite3.Connection:
        """Another reader, for use by one thread at a time."""
        db = connect_reader(self.path)
        try:
            if (version := _format_of(db)) > FORMAT:
                newer = f"format {version} needs a newer version of Sluiceway"
                raise InputError(f"{self.path}: {newer}")
            migrations.view_as_current(db, version)
            db.execute("PRAGMA query_only = ON")
        except BaseException:
            db.close()
            raise
        return db

    def another_reader(self) -> "RunFile":
        """The same file, for another thread. The caller closes it."""
        with _plain_errors(self.path, "the run file is damaged"):
            return RunFile(self.path)

    @property
    def rescues(self) -> int:
        """How often the run has gone on in a new copy. Other readers stay with the old one."""
        return len(self._earlier)

    def follow_owner(self) -> None:
        """After a rescue. Queries under way go on in the old file."""
        assert self.owner is not None
        self.path = self.owner.path
        self._earlier.append(self.db)
        self.db = self.connect()

    def close(self) -> None:
        for db in (self.db, *self._earlier):
            db.close()
        if self.owner:
            self.owner.close()
            self.owner = None

    def lacks_log(self) -> bool:
        # Format 1 has no mark, but then the database alone often holds nothing at all.
        is_bare = not self.value("SELECT count(*) FROM meta")
        return (is_bare or self.meta(NEEDS_LOG)) and not has_log(self.path)

    def holds_work(self) -> bool:
        """Jobs of an import that never finished do not count."""
        tables = ("sources", "jobs WHERE source = 0", "attempts", "load_tests", "samples")
        any_row = " OR ".join(f"EXISTS (SELECT 1 FROM {table})" for table in tables)
        return bool(self.value(f"SELECT {any_row}") or any(self.meta(EXPERIMENTS)))

    def meta(self, key: Key[T]) -> T:
        stored = self.value("SELECT value FROM meta WHERE key = ?", key.name)
        try:
            return key.decode(stored)
        except ValueError as error:
            raise DamagedRunFile(self.path, f"{key.name}: {error}") from None

    def sources(self) -> list[SourceRow]:
        return list(starmap(SourceRow, self.rows("SELECT * FROM sources")))

    def job(self, job: int) -> JobRow | None:
        row = self.row("SELECT * FROM jobs WHERE job = ?", job)
        return JobRow(*row) if row else None

    def answer(self, serial: int) -> AnswerRow | None:
        row = self.row("SELECT * FROM answers WHERE serial = ?", serial)
        return AnswerRow(*row) if row else None

    def edit(self, job: int) -> EditRow | None:
        row = self.row("SELECT * FROM edits WHERE job = ?", job)
        return EditRow(*row) if row else None

    def state(self, job: int) -> StateRow | None:
        row = self.row("SELECT * FROM states WHERE job = ?", job)
        return StateRow(*row) if row else None

    def attempt(self, serial: int) -> AttemptRow | None:
        """Without its body and standard error, which can be huge."""
        row = self.row(_SELECT_ATTEMPT, serial)
        return AttemptRow(*row) if row else None

    def attempts_back_from(self, serial: int, most: int = 50) -> list[AttemptRow]:
        """One job's, latest first, as `attempt` gives them."""
        found: list[AttemptRow] = []
        while len(found) < most and (attempt := self.attempt(serial)):
            found.append(attempt)
            serial = attempt.previous
        return found

    def start_of(
        self, serial: int, part: Literal["body", "stderr"], most: int
    ) -> tuple[bytes, int]:
        """Part of an attempt, with the size of the whole. SQL's `substr` would read all of it."""
        size = self.value(f"SELECT length({part}) FROM attempts WHERE serial = ?", serial)
        if not size:
            return b"", 0
        try:
            with self.db.blobopen("attempts", part, serial, readonly=True) as blob:
                return blob.read(most), size
        except sqlite3.Error as error:
            raise DamagedRunFile(self.path, error) from None

    def charge_of(self, attempt: AttemptRow) -> Charge:
        if attempt.ended is None:
            return Charge(attempt.spend, attempt.spend)
        select = "SELECT total(dollars) FROM estimates WHERE serial = ?"
        return Charge(attempt.spend, self.value(select, attempt.serial))

    def row(self, select: str, *parameters: object) -> Any:
        """The first, or None."""
        try:
            return self.db.execute(select, parameters).fetchone()
        except sqlite3.Error as error:
            raise DamagedRunFile(self.path, error) from None

    def value(self, select: str, *parameters: object) -> Any:
        """The first column of the first row, or None."""
        row = self.row(select, *parameters)
        return row[0] if row else None

    def job_numbers(self, select: str, *parameters: object) -> NDArray[np.int32]:
        """Its column `job`, fetched as one row, since a million would take the GIL for each."""
        listed = self.value(f"SELECT group_concat(job) FROM ({select})", *parameters)
        return np.fromstring(listed or "", np.int32, sep=",")

    def rows(self, select: str, *parameters: object) -> Iterator[Any]:
        try:
            # `yield from` would close the cursor, which fails if the file was closed first.
            for row in self.db.execute(select, parameters):  # noqa: UP028
                yield row
        except sqlite3.Error as error:
            raise DamagedRunFile(self.path, error) from None

    def chunks(self, size: int, select: str, *parameters: object) -> Iterator[list[Any]]:
        try:
            cursor = self.db.execute(select, parameters)
            while chunk := cursor.fetchmany(size):
                yield chunk
        except sqlite3.Error as error:
            raise DamagedRunFile(self.path, error) from None


def _application_id(path: Path) -> int:
    with contextlib.closing(connect_without_log(path)) as db:
        return int(db.execute("PRAGMA application_id").fetchone()[0])


def _format_of(db: sqlite3.Connection) -> int:
    return int(db.execute("PRAGMA user_version").fetchone()[0])


def _require_run_file(path: Path) -> None:
    path.stat()
    if not os.access(path, os.R_OK):
        raise InputError(f"{path}: permission denied")
    if not is_run_file(path):
        raise InputError(f"{path}: not a run file, or its start is damaged")


@contextlib.contextmanager
def _plain_errors(path: Path, otherwise: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{path}: {describe_os_error(error)}") from None
    except sqlite3.Error as error:
        cause = f"{otherwise} ({error}); it is unchanged"
        if has_log(path) and not is_writable(path) and "malformed" not in str(error):
            cause = f"it cannot be read in a read-only place: copy it, and {path.name}{LOG} with it"
        elif "I/O" in str(error) or "full" in str(error):
            cause = f"it cannot be opened ({error}); is the disk full?"
        elif "locked" in str(error):
            cause = "another program has locked it"
        raise InputError(f"{path}: {cause}") from None
