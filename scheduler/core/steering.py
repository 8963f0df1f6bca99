"""What an operator can do to jobs and lanes. Each action on a job says whether it took effect."""

from collections.abc import Sequence
from math import inf
from typing import NamedTuple

from scheduler.core.jobs import DEFAULT_PRIORITY, JOB_MASK
from scheduler.core.lane import Lane
from scheduler.core.scheduler import Scheduler
from scheduler.core.states import (
    BACKOFF,
    CANCELLED,
    ENDED,
    QUEUED,
    REOPENABLE,
    RUNNING,
    UNKNOWN,
    WAITING,
)


class Place(NamedTuple):
    """The start of a stretch of free places at one end of the queue."""

    priority: int
    position: int
    since: float


def reprioritize(core: Scheduler, job: int, priority: int) -> bool:
    """A running job takes the priority too, for any retry."""
    jobs = core.jobs
    if jobs.state[job] not in WAITING and jobs.state[job] != RUNNING:
        return False
    core.backlog.rerank(job, priority, jobs.position[job], jobs.since[job])
    return True


def front(core: Scheduler, count: int, now: float) -> Place:
    """Reserve `count` places ahead of every waiting job."""
    heads = [lane.queue.first() for lane in core.lanes if lane.queue.size]
    since = core.jobs.since[min(heads) & JOB_MASK] if heads else now
    priority = min(core.backlog.by_priority, default=DEFAULT_PRIORITY)
    return Place(priority, core.jobs.reserve_front(count), since)


def back(core: Scheduler, count: int, now: float) -> Place:
    """Reserve `count` places behind every waiting job."""
    priority = max(core.backlog.by_priority, default=DEFAULT_PRIORITY)
    return Place(priority, core.jobs.reserve_back(count), now)


def cancel(core: Scheduler, job: int) -> bool:
    """Withdraw a waiting job, or give up an unknown one. A running one is the caller's to stop."""
    state = core.jobs.state[job]
    if state in WAITING:
        core.backlog.take(job, CANCELLED)
        core.outcomes.forget(job, core.lane_of(job))
    elif state == UNKNOWN:
        core.jobs.move(job, CANCELLED)
    else:
        return False
    return True


def cancel_many(core: Scheduler, jobs: Sequence[int]) -> None:
    """The same as `cancel` for each, at a fraction of the cost for those that are just queued."""
    states, troubled = core.jobs.state, core.outcomes.records
    plain = [job for job in jobs if states[job] == QUEUED and job not in troubled]
    core.backlog.take_many(plain, CANCELLED)
    for job in jobs if len(plain) < len(jobs) else ():
        cancel(core, job)


def retry(core: Scheduler, job: int, now: float) -> bool:
    """Reopen an ended job with all its retries, or cut a backoff short."""
    state = core.jobs.state[job]
    if state == BACKOFF:
        core.backlog.end_backoff(job)
    elif state in REOPENABLE:
        core.jobs.since[job] = now
        core.backlog.enqueue(job)
    else:
        return False
    return True


def send_again(core: Scheduler, job: int, now: float) -> bool:
    """Reopen an ended job, even one that has succeeded."""
    if core.jobs.state[job] not in ENDED:
        return False
    core.jobs.since[job] = now
    core.backlog.enqueue(job)
    return True


def set_paused(core: Scheduler, lane: Lane | None, paused: bool) -> None:
    (lane.limiter if lane else core.limiter).paused_by_operator = paused
    if lane:
        core.reconsider(lane)


def resume(core: Scheduler, lane: Lane | None, *, keep_throttles: bool = True) -> None:
    """End a pause, and lift holds. By default a wait that the server asked for stays."""
    set_paused(core, lane, False)
    lift_holds(core, lane, keep_throttles=keep_throttles)


def lift_holds(core: Scheduler, lane: Lane | None, *, keep_throttles: bool = False) -> None:
    """Clear holds, throttles and open breakers: one lane's, or all."""
    if lane is None:
        core.limiter.hold = None
        core.outcomes.network.clear()
    for each in [lane] if lane else filter(_has_had_trouble, core.lanes):
        each.limiter.hold, each.limiter.hold_is_for_key = None, False
        if not keep_throttles:
            each.limiter.throttled_until = -inf
            each.finder.try_now()
        each.throttled_since = None
        each.throttle_rounds = each.denials = 0
        each.breaker.close()
        core.reconsider(each)


def change_key(core: Scheduler, lane: Lane) -> bool:
    """Forget what was held against the lane's old key. True if that lifts a hold."""
    lane.key_from, lane.denials = core.next_serial, 0
    if not lane.limiter.hold_is_for_key:
        return False
    lane.limiter.hold, lane.limiter.hold_is_for_key = None, False
    core.reconsider(lane)
    return True


def _has_had_trouble(lane: Lane) -> bool:
    limiter, breaker = lane.limiter, lane.breaker
    is_stopped = limiter.hold is not None or limiter.throttled_until > -inf
    is_suspect = breaker.opened_at is not None or breaker.failures or breaker.connects
    is_refused = lane.throttled_since is not None or lane.throttle_rounds or lane.denials
    return bool(lane.finder.is_searching or is_stopped or is_suspect or is_refused)
