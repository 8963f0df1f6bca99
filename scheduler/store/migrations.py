"""Run files of earlier formats. An owner upgrades the file; a reader only views it as upgraded."""

import contextlib
import sqlite3
from pathlib import Path

from scheduler.model.spec import decode_spec
from scheduler.providers.estimate import job_size_of, without_tokens_if_bodiless
from scheduler.store.meta import NEEDS_LOG
from scheduler.store.parts import companion
from scheduler.store.schema import (
    ANSWERS,
    CHANGES,
    EDITS,
    ESTIMATES,
    FORMAT,
    LOAD_TABLES,
    STREAMS,
    job_size_text,
)

# Format 1 did not say which charges were upper bounds. These are the ones that its rows give away.
_ESTIMATES_OF_1 = """
SELECT serial, spend AS dollars FROM main.attempts WHERE spend > 0 AND input_tokens IS NULL
AND (charged_input + charged_output > 0 OR verdict != 'SUCCEEDED')
"""
# The columns that `sources` gained in format 3, with their types and their values before it.
_SOURCES_OF_2 = {
    "batch": ("INTEGER", "number"),
    "version": ("INTEGER", "1"),
    "sheet": ("TEXT", "''"),
    "digest": ("TEXT", "''"),
    "rows": ("INTEGER", "0"),
    "trial": ("INTEGER", "0"),
    "more": ("TEXT", "''"),
}


def originals_of(path: Path) -> list[Path]:
    """Where the file would have been kept as it was in each earlier format, the first first."""
    return [companion(path, f".format-{version}") for version in range(1, FORMAT)]


def keep_original(db: sqlite3.Connection, path: Path, version: int, *, is_whole: bool) -> None:
    """Copy it beside itself before an upgrade, so that an older program can still open the run."""
    copy = originals_of(path)[max(version, 1) - 1]
    draft = copy.with_name(f"{copy.name}.part")
    try:
        draft.unlink(missing_ok=True)
        draft.touch(path.stat().st_mode & 0o777)
        with contextlib.closing(sqlite3.connect(draft, isolation_level=None)) as target:
            db.backup(target)
            if is_whole:  # What the log held is in the copy.
                target.execute("DELETE FROM meta WHERE key = ?", [NEEDS_LOG.name])
        draft.replace(copy)
    finally:
        draft.unlink(missing_ok=True)


def view_as_current(db: sqlite3.Connection, version: int) -> None:
    if version < 2:
        db.execute(f"CREATE TEMP VIEW estimates AS {_ESTIMATES_OF_1}")
    if version < 3:
        added = ", ".join(f"{value} AS {name}" for name, (_, value) in _SOURCES_OF_2.items())
        db.execute(f"CREATE TEMP VIEW sources AS SELECT *, {added} FROM main.sources")
        db.execute(f"CREATE TEMP {ANSWERS}")
        db.execute(f"CREATE TEMP {EDITS}")
    if version < 4:
        for table in (STREAMS, *LOAD_TABLES):
            db.execute(f"CREATE TEMP {table}")


def upgrade(db: sqlite3.Connection, version: int) -> None:
    """Call it inside a transaction."""
    if version < 2:
        db.execute(ESTIMATES)
        db.execute(f"INSERT INTO estimates {_ESTIMATES_OF_1}")
        _size_requests_again(db)
    if version < 3:
        for name, (kind, value) in _SOURCES_OF_2.items():
            db.execute(f"ALTER TABLE sources ADD COLUMN {name} {kind}")
            db.execute(f"UPDATE sources SET {name} = {value}")
        for table in (ANSWERS, EDITS, CHANGES):
            db.execute(f"CREATE {table}")
    if version < 4:
        for table in (STREAMS, *LOAD_TABLES):
            db.execute(f"CREATE {table}")
    db.execute(f"PRAGMA user_version = {FORMAT}")


def _size_requests_again(db: sqlite3.Connection) -> None:
    """Format 1 overlooked some of what a request can cost."""
    priced = "SELECT 1 FROM meta WHERE key = 'settings' AND instr(value, '\"prices\"')"
    has_prices = bool(db.execute(priced).fetchone())

    def job_size(text: str) -> str:
        spec = decode_spec(text)
        found = job_size_of(spec)
        return job_size_text(without_tokens_if_bodiless(spec, found) if has_prices else found)

    db.create_function("demand_of", 1, job_size)
    db.execute(
        "UPDATE jobs SET demand = demand_of(spec) WHERE json_extract(spec, '$.url') NOT NULL"
        " AND demand != demand_of(spec)"
    )
