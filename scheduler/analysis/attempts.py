"""The latest attempts as columns, for the timeline, the diagnosis and the forecast."""

import json
import sqlite3
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from scheduler.model.arrays import ATTEMPT, BAD, GOOD, OTHER, THROTTLED, Attempts
from scheduler.model.work import Phase

KEPT = 131_072
RESULT_OF_VERDICT = {"SUCCEEDED": GOOD, "THROTTLED": THROTTLED} | dict.fromkeys(
    ("REDIRECTED", "CANCELLED", "WITHDRAWN", "ABORTED"), OTHER
)


class AttemptLog:
    """In the order in which they ended. Older ones are only in the run file."""

    def __init__(self) -> None:
        self.total = 0
        self.phases: dict[int, Sequence[Phase]] = {}  # by serial, with times from its start
        self._kept: Attempts = np.empty(KEPT + KEPT // 4, ATTEMPT)
        self._count = 0
        self._fresh: list[tuple[Any, ...]] = []

    def add(self, row: tuple[Any, ...], phases: Sequence[Phase] = ()) -> None:
        self.total += 1
        self._fresh.append(row)
        if phases:
            self.phases[row[0]] = phases
        if len(self._fresh) >= 2048:
            self.rows()

    def rows(self) -> Attempts:
        """A view, which is valid until the next `add`."""
        if fresh := self._fresh:
            if self._count + len(fresh) > len(self._kept):
                for serial in self._kept["serial"][: self._count - KEPT] if self.phases else ():
                    self.phases.pop(int(serial), None)
                self._kept[:KEPT], self._count = self._kept[self._count - KEPT : self._count], KEPT
            self._kept[self._count : self._count + len(fresh)] = fresh
            self._count += len(fresh)
            self._fresh = []
        return self._kept[: self._count]

    def load(self, db: sqlite3.Connection, lane_number: Callable[[str], int]) -> None:
        rows = db.execute(
            "SELECT * FROM (SELECT serial, job, lane, slot, started, started - queued,"
            " coalesce(first_byte - started, -1), ended - started, backoff,"
            " charged_input + charged_output, verdict, phases FROM attempts"
            " WHERE ended IS NOT NULL ORDER BY serial DESC LIMIT ?) ORDER BY 5",
            (KEPT,),
        )
        for serial, job, lane, *figures, verdict, phases in rows:
            row = (serial, job, lane_number(lane), *figures, RESULT_OF_VERDICT.get(verdict, BAD))
            self.add(row, [Phase(*phase) for phase in json.loads(phases)] if phases else ())
