"""The latest attempts as columns, for the timeline, the diagnosis and the forecast."""

import json
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from scheduler.model.arrays import ATTEMPT, BAD, GOOD, OTHER, THROTTLED, Attempts
from scheduler.model.work import Phase
from scheduler.store.attempts import Timing

KEPT = 131_072
RESULT_OF_VERDICT = {"SUCCEEDED": GOOD, "THROTTLED": THROTTLED} | dict.fromkeys(
    ("REDIRECTED", "CANCELLED", "WITHDRAWN", "ABORTED"), OTHER
)


class AttemptLog:
    """The latest attempts of a run, as one numpy array in the order in which they ended.

    It holds at least the last KEPT. Older ones are only in the run file.
    """

    def __init__(self) -> None:
        self.total = 0
        self.phases: dict[int, Sequence[Phase]] = {}  # by serial, with times from its start
        self._kept: Attempts = np.empty(KEPT + KEPT // 4, ATTEMPT)
        self._count = 0
        self._fresh: list[tuple[Any, ...]] = []

    def add(self, row: tuple[Any, ...], phases: Sequence[Phase] = ()) -> None:
        """`row` has the fields of ATTEMPT, in their order."""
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

    def load(self, timings: Iterable[Timing], lane_number: Callable[[str], int]) -> None:
        for each in timings:
            place = (each.serial, each.job, lane_number(each.lane), each.slot)
            times = (each.started, each.waited, each.first_byte, each.took, each.backoff)
            result = RESULT_OF_VERDICT.get(each.verdict, BAD)
            phases = [Phase(*phase) for phase in json.loads(each.phases)] if each.phases else ()
            self.add((*place, *times, each.tokens, result), phases)
