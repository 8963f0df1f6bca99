"""Run files of earlier formats. An owner upgrades the file; a reader only views it as upgraded."""

import sqlite3

from scheduler.model.spec import decode_spec
from scheduler.providers.estimate import job_size_of, without_tokens_if_bodiless
from scheduler.store.schema import ESTIMATES, FORMAT, job_size_text

# Format 1 did not say which charges were upper bounds. These are the ones that its rows give away.
_ESTIMATES_OF_1 = """
SELECT serial, spend AS dollars FROM main.attempts WHERE spend > 0 AND input_tokens IS NULL
AND (charged_input + charged_output > 0 OR verdict != 'SUCCEEDED')
"""


def view_as_current(db: sqlite3.Connection, version: int) -> None:
    if version < 2:
        db.execute(f"CREATE TEMP VIEW estimates AS {_ESTIMATES_OF_1}")


def upgrade(db: sqlite3.Connection, version: int) -> None:
    """Call it inside a transaction."""
    if version < 2:
        db.execute(ESTIMATES)
        db.execute(f"INSERT INTO estimates {_ESTIMATES_OF_1}")
        _size_requests_again(db)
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
