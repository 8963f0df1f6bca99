"""How each lane is doing. One look at 10,000 lanes takes a few milliseconds."""

from array import array
from enum import IntEnum
from math import inf

import numpy as np
from numpy.typing import NDArray

from scheduler.core.lane import Lane
from scheduler.core.scheduler import Scheduler
from scheduler.core.states import BACKOFF, QUEUED, RUNNING, State
from scheduler.core.waits import Cause

_THROTTLE_LINGERS = 3.0  # Refusals come in waves, with some starts between them.
_FAILURES_IN_A_ROW, _FAILURES_FROM_THE_START = 20, 3


class Trouble(IntEnum):
    """What is wrong with a lane that has work, the most pressing first."""

    HELD = 0
    TOO_LARGE = 1
    OUTAGE = 2
    FAILING = 3
    PAUSED = 4
    THROTTLED = 5


class LaneWatch:
    """Finds the lanes that are in trouble. It is told how each attempt ends."""

    def __init__(self, core: Scheduler) -> None:
        self._core = core
        self._failures: dict[Lane, int] = {}  # in a row

    def saw_success(self, lane: Lane) -> None:
        if self._failures:
            self._failures.pop(lane, None)

    def saw_failure(self, lane: Lane) -> None:
        self._failures[lane] = self._failures.get(lane, 0) + 1

    def counts(self) -> NDArray[np.int32]:
        """A row for each lane, and a column for each state."""
        counts: array[int] = self._core.jobs.lane_counts
        return np.array(counts, np.int32).reshape(-1, len(State))

    def troubles(self, now: float) -> dict[Lane, Trouble]:
        lanes, counts, lately = self._core.lanes, self.counts(), now - _THROTTLE_LINGERS
        with_work = np.flatnonzero(counts[:, [QUEUED, BACKOFF, RUNNING]].any(axis=1)).tolist()
        suspects = [
            lane
            for lane in map(lanes.__getitem__, with_work)
            if (own := lane.limiter).paused
            or own.hold is not None
            or own.throttled_until > now
            or lane.throttled_at > lately
            or lane.throttled_since is not None
            or lane.breaker.opened_at is not None
            or lane.parked_for is Cause.TOO_LARGE
            or len(lane.limiters) > 1
            or lane in self._failures
        ]
        found = ((lane, self.trouble_of(lane, now)) for lane in suspects)
        return {lane: trouble for lane, trouble in found if trouble is not None}

    def trouble_of(self, lane: Lane, now: float) -> Trouble | None:
        """An operator who has paused a lane has dealt with whatever else is wrong with it."""
        if any(limiter.paused for limiter in lane.limiters):
            return Trouble.PAUSED
        return self.fault_of(lane, now)

    def fault_of(self, lane: Lane, now: float) -> Trouble | None:
        """Its trouble, leaving a pause aside."""
        throttled_until = -inf
        for limiter in lane.limiters:
            if limiter.hold is not None:
                return Trouble.HELD
            throttled_until = max(throttled_until, limiter.throttled_until)
        if lane.parked_on is not None and lane.parked_for is Cause.TOO_LARGE:
            return Trouble.TOO_LARGE
        if lane.breaker.opened_at is not None:
            return Trouble.OUTAGE
        most = _FAILURES_IN_A_ROW if lane.worked else _FAILURES_FROM_THE_START
        if self._failures.get(lane, 0) >= most:
            return Trouble.FAILING
        # A lane that has found its limit is refused now and then on purpose.
        is_seeking = lane.finder.is_searching and lane.throttled_since is not None
        is_refused = not lane.finder.found and (
            is_seeking or now - lane.throttled_at < _THROTTLE_LINGERS
        )
        return Trouble.THROTTLED if is_refused or throttled_until > now else None

    def failures_in_a_row(self, lane: Lane) -> int:
        return self._failures.get(lane, 0)
