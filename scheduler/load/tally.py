"""The figures of one step of a load test, gathered in batches."""

from collections import Counter
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from scheduler.analysis.percentiles import Percentiles
from scheduler.model.arrays import Floats
from scheduler.model.load_result import LatencySummary, LoadStep

_BUSY_CPU = 0.85  # of one core
_LATE_SENDS = 0.05  # seconds, at p95
_SPOILED_BY_AUTH = 0.05  # of the requests


class NoReply(IntEnum):
    """What stands in place of a status. The numbers are stored, and the names are output."""

    TIMEOUT = -1
    CONNECT = -2
    RESET = -3
    STOPPED = -4
    TOO_LARGE = -5
    UNSENT = -6


class Samples(NamedTuple):
    """Requests that have ended, as columns of equal length. Times are on the monotonic clock."""

    due: Floats
    sent: Floats
    ended: Floats
    status: Floats
    succeeded: NDArray[np.bool_]

    @property
    def size(self) -> int:
        return len(self.due)

    def due_from(self, moment: float) -> "Samples":
        wanted = self.due >= moment - 1e-9
        return Samples._make(column[wanted] for column in self)

    def to_bytes(self, zero: float) -> bytes:
        """As the run file keeps them, with times counted from `zero`."""
        columns = (self.due - zero, self.sent - zero, self.ended - zero, self.status)
        return np.column_stack(columns).astype("<f8").tobytes()


def is_success_by_default(status: int) -> bool:
    """For a lane with no `success` rule. A redirect is an answer, since it is not followed."""
    return 200 <= status < 400


class Tally:
    """Counts and percentiles of the requests of one step, in constant memory."""

    def __init__(self) -> None:
        self.dropped = 0
        self.seconds = 0.0
        self.cpu = 0.0  # seconds that the loop's thread spent computing
        self.latency = Percentiles()
        self.service = Percentiles()
        self._failure_latency = Percentiles()
        self._lateness = Percentiles()
        self._successes = Counter[int]()  # by status
        self._failures = Counter[int]()

    @property
    def sent(self) -> int:
        return self.latency.count + self.failed

    @property
    def failed(self) -> int:
        return self._failure_latency.count

    def add(self, samples: Samples) -> None:
        due, sent, ended, status, succeeded = samples
        self.latency.add((ended - due)[succeeded])
        self.service.add((ended - sent)[succeeded])
        self._failure_latency.add((ended - due)[~succeeded])
        self._lateness.add(np.maximum(sent - due, 0))
        self._successes.update(_count(status[succeeded]))
        self._failures.update(_count(status[~succeeded]))

    def summary(self, waits_for_slots: bool) -> LoadStep:
        """Where requests wait for slots, a late send is no sign that this machine is slow."""
        seconds = max(self.seconds, 1e-6)
        late = not waits_for_slots and self._lateness.quantile(0.95) > _LATE_SENDS
        return LoadStep(
            sent=self.sent,
            succeeded=self.latency.count,
            failed=self.failed,
            dropped=self.dropped,
            rate=round(self.sent / seconds, 3),
            throughput=round(self.latency.count / seconds, 3),
            seconds=round(seconds, 3),
            latency=LatencySummary(**self.latency.summary()),
            service=LatencySummary(**self.service.summary()),
            failure_latency=LatencySummary(**self._failure_latency.summary()),
            statuses=self._statuses(),
            client_bound=bool(late or self.cpu / seconds > _BUSY_CPU),
            valid=self._failures[401] + self._failures[403] <= _SPOILED_BY_AUTH * self.sent,
        )

    def _statuses(self) -> dict[str, int]:
        counts = Counter[str]()
        for status in sorted(self._successes | self._failures):
            counts[str(status)] += self._successes[status]
            counts[_name_of_failure(status)] += self._failures[status]
        return {name: count for name, count in counts.items() if count}


def _count(statuses: Floats) -> dict[int, int]:
    values, counts = np.unique(statuses, return_counts=True)
    return dict(zip(values.astype(int).tolist(), counts.tolist(), strict=True))


def _name_of_failure(status: int) -> str:
    if status < 0:
        return NoReply(status).name.lower()
    return f"{status} not_success" if is_success_by_default(status) else str(status)
