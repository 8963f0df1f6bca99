"""The figures of one stage of an experiment, gathered in batches."""

from collections import Counter

import numpy as np

from scheduler.analysis.percentiles import Percentiles
from scheduler.model.arrays import Floats
from scheduler.model.load_result import LatencySummary, LoadStep

# In place of a status, for a request that got no reply.
TIMED_OUT, UNREACHABLE, BROKEN, STOPPED = -1, -2, -3, -4
_WORDS = {TIMED_OUT: "timeout", UNREACHABLE: "connect", BROKEN: "reset", STOPPED: "stopped"}
_BUSY_CPU = 0.85
_LATE_SENDS = 0.05
_SPOILED_BY_AUTH = 0.05


class Tally:
    def __init__(self) -> None:
        self.statuses = Counter[int]()
        self.dropped = 0
        self.seconds = 0.0
        self.cpu = 0.0
        self.latency = Percentiles()
        self.service = Percentiles()
        self.failure_latency = Percentiles()
        self.lateness = Percentiles()

    @property
    def sent(self) -> int:
        return self.statuses.total()

    @property
    def failed(self) -> int:
        return self.sent - self.latency.count

    def add(self, rows: Floats) -> None:
        """Each row is when a request was due, sent and ended, and its status."""
        due, sent, ended, status = rows.T
        good = succeeded(status)
        self.latency.add((ended - due)[good])
        self.service.add((ended - sent)[good])
        self.failure_latency.add((ended - due)[~good])
        self.lateness.add(np.maximum(sent - due, 0))
        values, counts = np.unique(status, return_counts=True)
        self.statuses.update(dict(zip(values.astype(int).tolist(), counts.tolist(), strict=True)))

    def summary(self, waits_for_slots: bool) -> LoadStep:
        seconds = max(self.seconds, 1e-6)
        late = not waits_for_slots and self.lateness.quantile(0.95) > _LATE_SENDS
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
            failure_latency=LatencySummary(**self.failure_latency.summary()),
            statuses={_WORDS.get(s, str(s)): n for s, n in sorted(self.statuses.items())},
            client_bound=bool(late or self.cpu / seconds > _BUSY_CPU),
            valid=self.statuses[401] + self.statuses[403] <= _SPOILED_BY_AUTH * self.sent,
        )


def succeeded(status: Floats) -> np.ndarray:
    return (status >= 200) & (status < 400)
