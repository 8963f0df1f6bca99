"""The waiting jobs of every lane, kept so that finding the best one never scans the lanes.

A lane with queued jobs is either *listed* in one heap, under the rank of its next job, or *parked*
on the limiter that blocked it. Parked lanes cost nothing until that limiter wakes them: when it
frees a slot, when a charge arrives, when its alarm falls due, or when one of those lanes changes.
Waking promises no room. It only lists the lanes again, for the scheduler to try.

A job that lacks room at a limiter leaves a *claim* there, which keeps worse-ranked jobs of other
lanes off it. Without that, small jobs would take each bit of room as it came, and starve a large
one. Waking the limiter clears the claim, and the best job is then tried first.

A job in backoff is in no lane's queue, but in a heap by time. No heap is ever searched: a stale
entry stays until it reaches the top, and is skipped there.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from heapq import heapify, heappop, heappush
from math import inf

from scheduler.core.jobs import JobTable
from scheduler.core.lane import Lane
from scheduler.core.limiter import Limiter
from scheduler.core.states import BACKOFF, QUEUED, UNUSED, State
from scheduler.core.tokens import JobSize
from scheduler.core.waits import Wait

_MOST_STALE = 1000


class Backlog:
    """Every job that is queued or in backoff. It keeps their states and queues in step."""

    def __init__(self, jobs: JobTable, lanes: list[Lane]) -> None:
        self._jobs = jobs
        self._lanes = lanes
        self._listed: list[tuple[int, int]] = []  # a heap of rank and lane number
        self.parked: dict[Limiter, list[Lane]] = {}
        self.claims: dict[Limiter, int] = {}  # the rank of the best job that lacks room there
        self._alarms: list[tuple[float, int, Limiter]] = []  # a heap by time
        self._alarm_of: dict[Limiter, float] = {}
        self._backoffs: list[tuple[float, int]] = []  # a heap of time and job
        self.backoff_until: dict[int, float] = {}
        self.by_priority: defaultdict[int, int] = defaultdict(int)  # how many wait

    def enqueue(self, job: int) -> None:
        jobs = self._jobs
        jobs.move(job, QUEUED)
        self.by_priority[jobs.priority[job]] += 1
        self._insert(job)

    def enqueue_new(self, new: Sequence[int]) -> None:
        self.enqueue_many(new, UNUSED)

    def enqueue_many(self, jobs: Sequence[int], old: State) -> None:
        """The same as `enqueue` for each of many jobs in one state, at a fraction of the cost."""
        self._jobs.move_many(jobs, old, QUEUED)
        self._count(jobs, 1)
        for lane, ranks in self._ranks_by_lane(jobs):
            lane.queue.extend(ranks)
            self.refresh(lane)

    def delay(self, job: int, until: float) -> None:
        """Put a job in backoff. It keeps its rank for when it is queued again."""
        self._jobs.move(job, BACKOFF)
        self.by_priority[self._jobs.priority[job]] += 1
        self.backoff_until[job] = until
        heappush(self._backoffs, (until, job))

    def take(self, job: int, new: State) -> None:
        """Move a waiting job to a state outside the backlog."""
        jobs = self._jobs
        was_queued = jobs.state[job] == QUEUED
        jobs.move(job, new)
        self._uncount(jobs.priority[job])
        if was_queued:
            self._remove(job)
        else:
            del self.backoff_until[job]

    def take_many(self, jobs: Sequence[int], new: State) -> None:
        """The same as `take` for each of many queued jobs."""
        self._jobs.move_many(jobs, QUEUED, new)
        self._count(jobs, -1)
        for lane, ranks in self._ranks_by_lane(jobs):
            lane.queue.remove_many(ranks)
            self.refresh(lane)

    def rerank_many(
        self,
        jobs: Sequence[int],
        priorities: Sequence[int],
        positions: Sequence[int],
        since: Sequence[float],
    ) -> None:
        """The same as `rerank` for each of many jobs."""
        table, states = self._jobs, self._jobs.state
        queued = [job for job in jobs if states[job] == QUEUED]
        waiting = [*queued, *(self.backoff_until.keys() & jobs if self.backoff_until else ())]
        for lane, ranks in self._ranks_by_lane(queued):
            lane.queue.remove_many(ranks)
        self._count(waiting, -1)
        for job, priority, position, when in zip(jobs, priorities, positions, since, strict=True):
            table.priority[job], table.position[job], table.since[job] = priority, position, when
        self._count(waiting, 1)
        by_lane = self._ranks_by_lane(queued)
        for lane, ranks in by_lane:
            lane.queue.extend(ranks)
        for lane, _ in by_lane:
            self.refresh(lane)

    def rerank(self, job: int, priority: int, position: int, since: float) -> None:
        jobs = self._jobs
        state = jobs.state[job]
        if state == QUEUED:
            self._remove(job)
        if state in (QUEUED, BACKOFF):
            self._uncount(jobs.priority[job])
            self.by_priority[priority] += 1
        jobs.priority[job], jobs.position[job], jobs.since[job] = priority, position, since
        if state == QUEUED:
            self._insert(job)

    def change_lane(self, job: int, lane: Lane, job_size: JobSize) -> None:
        """Give a job that is not running another lane and size."""
        jobs = self._jobs
        state = jobs.state[job]
        if jobs.lane[job] == lane.number:
            jobs.set_job_size(job, job_size)
            if state == QUEUED:
                self.refresh(lane)
            return
        if state == QUEUED:
            self._remove(job)
        jobs.count_in_lane(jobs.lane[job], state, -1)
        jobs.count_in_lane(lane.number, state, 1)
        jobs.lane[job] = lane.number
        jobs.set_job_size(job, job_size)
        if state == QUEUED:
            self._insert(job)

    def best_lane(self) -> Lane | None:
        """The listed lane whose next job has the best rank."""
        listed = self._listed
        while listed:
            rank, number = listed[0]
            lane = self._lanes[number]
            if lane.listed_as == rank:
                return lane
            heappop(listed)
        return None

    def park(self, lane: Lane, limiter: Limiter, wait: Wait) -> None:
        """Unlist a lane until `limiter` is woken, which will be when `wait` ends if not before."""
        lane.listed_as, until = None, wait.until
        lane.parked_on, lane.parked_for = limiter, wait.cause
        self.parked.setdefault(limiter, []).append(lane)
        if until < self._alarm_of.get(limiter, inf):
            self._alarm_of[limiter] = until
            heappush(self._alarms, (until, id(limiter), limiter))

    def wake(self, limiter: Limiter) -> None:
        """Have the lanes parked on `limiter` looked at again."""
        self.claims.pop(limiter, None)
        for lane in self.parked.pop(limiter, ()):
            lane.parked_on = None
            self.refresh(lane)

    def refresh(self, lane: Lane) -> None:
        """Take note that the lane's next job, or what blocks it, may have changed."""
        if lane.parked_on is not None:
            self.wake(lane.parked_on)
        elif not lane.queue.size:
            lane.listed_as = None
        elif (rank := lane.next_rank()) != lane.listed_as:
            lane.listed_as = rank
            heappush(self._listed, (rank, lane.number))
            if len(self._listed) > 2 * len(self._lanes) + _MOST_STALE:
                self._drop_stale_listings()

    def advance(self, now: float) -> None:
        while self._alarms and self._alarms[0][0] <= now:
            when, _, limiter = heappop(self._alarms)
            if self._alarm_of.get(limiter) == when:
                del self._alarm_of[limiter]
                self.wake(limiter)
        while self._backoffs and self._backoffs[0][0] <= now:
            when, job = heappop(self._backoffs)
            if self.backoff_until.get(job) == when:
                self.end_backoff(job)

    def end_backoff(self, job: int) -> None:
        del self.backoff_until[job]
        self._jobs.move(job, QUEUED)
        self._insert(job)

    def next_alarm(self) -> float:
        return min(self._alarms[0][0] if self._alarms else inf, self.next_backoff_end())

    def next_backoff_end(self) -> float:
        backoffs = self._backoffs
        while backoffs and self.backoff_until.get(backoffs[0][1]) != backoffs[0][0]:
            heappop(backoffs)
        return backoffs[0][0] if backoffs else inf

    def _drop_stale_listings(self) -> None:
        """While nothing starts they only gather, and skipping them all would stall a start."""
        self._listed[:] = [(x.listed_as, x.number) for x in self._lanes if x.listed_as is not None]
        heapify(self._listed)

    def _ranks_by_lane(self, jobs: Sequence[int]) -> list[tuple[Lane, list[int]]]:
        lanes, rank = self._jobs.lane, self._jobs.rank
        ranks: defaultdict[int, list[int]] = defaultdict(list)
        for job in jobs:
            ranks[lanes[job]].append(rank(job))
        return [(self._lanes[number], sorted(own)) for number, own in ranks.items()]

    def _count(self, jobs: Sequence[int], sign: int) -> None:
        for priority, count in Counter(map(self._jobs.priority.__getitem__, jobs)).items():
            self.by_priority[priority] += sign * count
            if not self.by_priority[priority]:
                del self.by_priority[priority]

    def _uncount(self, priority: int) -> None:
        self.by_priority[priority] -= 1
        if not self.by_priority[priority]:
            del self.by_priority[priority]

    def _insert(self, job: int) -> None:
        lane = self._lanes[self._jobs.lane[job]]
        rank = self._jobs.rank(job)
        lane.queue.add(rank)
        if lane.queue.first() == rank or lane.breaker.opened_at is not None:
            self.refresh(lane)

    def _remove(self, job: int) -> None:
        lane = self._lanes[self._jobs.lane[job]]
        lane.queue.remove(self._jobs.rank(job))
        self.refresh(lane)
