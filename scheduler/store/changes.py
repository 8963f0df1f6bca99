"""Changes to a run file that are committed together."""

import sqlite3
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import chain
from typing import Any

from scheduler.store.owner import Owner
from scheduler.store.schema import storable

_MOST_PARAMETERS = 30_000


class Changes:
    """One transaction: rows, statements, then steps. Its callbacks are due after the commit."""

    def __init__(self) -> None:
        # By table and then by primary key, so a row that changes twice is written once.
        self.rows: defaultdict[str, dict[Any, Any]] = defaultdict(dict)
        self.statements: list[tuple[str, Sequence[Any]]] = []
        # For rows that take time to make, which the loop should not spend.
        self.steps: list[Callable[[sqlite3.Connection], None]] = []
        self.callbacks: list[Callable[[], object]] = []
        self.must_sync = False

    def write(self, owner: Owner) -> None:
        """Each call into SQLite must win the GIL back, so rows go many to a statement."""
        with owner.transaction(sync=self.must_sync) as db:
            for table, keyed in self.rows.items():
                _insert(db, table, list(keyed.values()))
            for statement, parameters in self.statements:
                _execute(db, statement, parameters)
            for step in self.steps:
                step(db)


def _insert(db: sqlite3.Connection, table: str, rows: list[Sequence[Any]]) -> None:
    while rows:
        width = len(rows[0])
        count = min(len(rows), _MOST_PARAMETERS // width)
        if count > 64:  # Few distinct sizes keep the statements in SQLite's cache.
            count = 1 << (count.bit_length() - 1)
        values = list(chain.from_iterable(rows[:count]))
        _execute(db, _insert_statement(table, width, count), values)
        del rows[:count]


@lru_cache(maxsize=256)
def _insert_statement(table: str, width: int, count: int) -> str:
    values = f"({','.join('?' * width)})"
    return f"INSERT OR REPLACE INTO {table} VALUES {','.join([values] * count)}"


def _execute(db: sqlite3.Connection, statement: str, values: Sequence[Any]) -> None:
    try:
        db.execute(statement, values)
    except UnicodeEncodeError:  # File names and arguments can hold bytes that are not text.
        db.execute(statement, [storable(v) if isinstance(v, str) else v for v in values])
