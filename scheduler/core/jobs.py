"""What the scheduler knows of each job, in columns: a million jobs take about 50 MB.

A job is only a number here. Its id and its request stay with the caller, and no object is made for
it, so the garbage collector has nothing to walk.

The order of the queue is one integer for each job, its *rank*, which packs its priority, its
position and its number. Queues hold ranks alone: comparing two is one step, and `& JOB_MASK` gives
the job back. Positions grow both ways from zero, so a job can be put first or last without
renumbering the rest. They are `GAP` apart, so that most jobs can be put between two others too.
"""

from array import array
from collections import Counter
from collections.abc import Sequence
from typing import Any

from scheduler.core.states import (
    BACKOFF,
    QUEUED,
    RUNNING,
    TRANSITIONS,
    UNUSED,
    IllegalTransition,
    State,
)
from scheduler.core.tokens import PLAIN, JobSize

DEFAULT_PRIORITY = 10
MAX_PRIORITY = 1_000_000
GAP = 64

# A rank is one integer: level, then position, then the job's number.
JOB_MASK = 2**32 - 1
_POSITION_ZERO = 2**47
_STATES = len(State)


class JobTable:
    """Every job's state, lane and place in the order.

    Jobs are numbered from 0, and each column is indexed by that number. `move` refuses a change of
    state that `TRANSITIONS` does not allow, and `counts` has the number of jobs in each state.
    """

    def __init__(self) -> None:
        self.state = array("B")
        self.lane = array("i")
        self.priority = array("i")
        self.position = array("q")  # breaks ties between equal priorities
        self.since = array("d")  # when it was submitted or reopened
        self.tries = array("i")
        # These end at the last job that is not PLAIN, so that plain requests cost nothing here.
        self._job_sizes = tuple(array("i") for _ in JobSize._fields)
        self._columns: tuple[array[Any], ...]
        self._columns = (
            self.state,
            self.lane,
            self.priority,
            self.position,
            self.since,
            self.tries,
        )
        self.counts = [0] * len(State)
        self.lane_counts = array("i")  # a row of `counts` for each lane, without the unused
        self._forgotten = [0] * len(State)
        self.aging: float | None = None
        self._front = 0
        self._back = 0
        self._unused: list[int] = []

    def __len__(self) -> int:
        return len(self.state)

    def add(self, lane: int, priority: int, job_size: JobSize, now: float) -> int:
        """The job is `UNUSED` until it is moved."""
        if not self._unused:  # For one job, this is quicker than `extend`.
            self._unused.append(len(self.state))
            self.counts[UNUSED] += 1
            for column in self._columns:
                column.append(0)
        job = self._unused.pop()
        self.lane[job] = lane
        self.priority[job] = priority
        self.position[job] = self._back = self._back + GAP
        self.since[job] = now
        self.tries[job] = 0
        self.set_job_size(job, job_size)
        return job

    def extend(
        self,
        lanes: Sequence[int],
        priorities: Sequence[int],
        job_sizes: Sequence[JobSize],
        now: float,
    ) -> int:
        """Add many, and return the number of the first."""
        first, count = len(self.state), len(lanes)
        self.state.frombytes(bytes(count))
        self.counts[UNUSED] += count
        self.lane.extend(lanes)
        self.priority.extend(priorities)
        position = self.reserve_back(count)
        self.position.extend(range(position, position + count * GAP, GAP))
        self.since.extend(array("d", [now]) * count)
        self.tries.extend(array("i", [0]) * count)
        if job_sizes.count(PLAIN) < count:
            self._pad_job_sizes(first)
            for column, values in zip(self._job_sizes, zip(*job_sizes, strict=True), strict=True):
                column.extend(values)
        return first

    def place(self, job: int, priority: int, position: int) -> None:
        """Put a job that is not queued where a run file says that it was."""
        self.priority[job], self.position[job] = priority, position
        self.take_in(position)

    def take_in(self, position: int) -> None:
        """Keep the two ends beyond a position that was not reserved."""
        self._front, self._back = min(self._front, position), max(self._back, position)

    def forget(self, job: int) -> None:
        """Let an ended job's number be used again, so that a long-lived queue does not grow."""
        self._forgotten[self.state[job]] += 1
        self.move(job, UNUSED)
        self._unused.append(job)

    def count_ever(self, state: State) -> int:
        """With the jobs that were forgotten in that state."""
        return self.counts[state] + self._forgotten[state]

    def stop_reusing(self) -> None:
        self._unused.clear()

    def move(self, job: int, new: State) -> None:
        old = self.state[job]
        if new not in TRANSITIONS[old]:
            raise IllegalTransition(job, old, new)
        self.state[job] = new
        self.counts[old] -= 1
        self.counts[new] += 1
        row = self.lane[job] * _STATES
        if old:
            self.lane_counts[row + old] -= 1
        if new:
            self.lane_counts[row + new] += 1

    def move_many(self, jobs: Sequence[int], old: State, new: State) -> None:
        """The same as `move` for each of many jobs in one state, at a fraction of the cost."""
        states = self.state
        for job in jobs:
            if states[job] != old or new not in TRANSITIONS[old]:
                raise IllegalTransition(job, states[job], new)
        for job in jobs:
            states[job] = new
        self.counts[old] -= len(jobs)
        self.counts[new] += len(jobs)
        for lane, count in Counter(map(self.lane.__getitem__, jobs)).items():
            if old:
                self.count_in_lane(lane, old, -count)
            self.count_in_lane(lane, new, count)

    def add_lane(self) -> None:
        self.lane_counts.extend([0] * _STATES)

    def count_in_lane(self, lane: int, state: int, jobs: int) -> None:
        """For those who change a job's lane or state other than by `move`."""
        self.lane_counts[lane * _STATES + state] += jobs

    def counts_of_lane(self, lane: int) -> Sequence[int]:
        return self.lane_counts[lane * _STATES : (lane + 1) * _STATES]

    def unfinished_in(self, lane: int) -> int:
        counts = self.counts_of_lane(lane)
        return counts[QUEUED] + counts[BACKOFF] + counts[RUNNING]

    def job_size(self, job: int) -> JobSize:
        requests, tokens, text_bytes, cap, hidden, media = self._job_sizes
        if job >= len(requests) or (requests[job] == 1 and tokens[job] < 0 and not text_bytes[job]):
            return PLAIN
        return JobSize(
            requests[job], tokens[job], text_bytes[job], cap[job], hidden[job], media[job]
        )

    def set_job_size(self, job: int, job_size: JobSize) -> None:
        requests, tokens, text_bytes, cap, hidden, media = self._job_sizes
        if job >= len(requests):
            if job_size == PLAIN:
                return
            self._pad_job_sizes(job + 1)
        requests[job], tokens[job], text_bytes[job], cap[job], hidden[job], media[job] = job_size

    def _pad_job_sizes(self, length: int) -> None:
        for column, value in zip(self._job_sizes, PLAIN, strict=True):
            column.extend(array("i", [value]) * (length - len(column)))

    def rank(self, job: int) -> int:
        """Lower goes first.

        With aging, a job gains one priority step per `aging` seconds of waiting. All jobs age
        alike, so their order is fixed by priority and submission time and never needs updating.
        """
        level = self.priority[job]
        if self.aging is not None:
            level = int((level * self.aging + self.since[job]) * 1000)
        return (level << 80) | ((self.position[job] + _POSITION_ZERO) << 32) | job

    def reserve_front(self, count: int) -> int:
        """The first of `count` positions ahead of every other, `GAP` apart."""
        self._front -= count * GAP
        return self._front

    def reserve_back(self, count: int) -> int:
        """The first of `count` positions behind every other, `GAP` apart."""
        self._back += count * GAP
        return self._back - (count - 1) * GAP
