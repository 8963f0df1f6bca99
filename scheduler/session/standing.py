"""Where a run stands, in one word and one sentence. Every face shows what is decided here."""

from typing import NamedTuple

from scheduler.api.snapshots import Counts, RunState, Status
from scheduler.core.lane import Lane
from scheduler.core.scheduler import Scheduler
from scheduler.core.states import CANCELLED, FAILED, SUCCEEDED, UNKNOWN
from scheduler.core.waits import Cause, Wait
from scheduler.engine.reasons import describe_run
from scheduler.model.wording import counted, duration
from scheduler.session.session import CLOSING, Session
from scheduler.system.clock import monotonic

_LONG_THROTTLE = 10.0
_LANES_LOOKED_AT = 50
_RUNNING = (Status.RUNNING, Status.THROTTLED, Status.OUTAGE)
_PAUSED = (Status.READY, Status.PAUSED, Status.LANES_PAUSED)


class Standing(NamedTuple):
    """A run's status, with the sentence that explains it."""

    status: Status
    text: str
    waiting_for: str  # what holds back the best waiting job
    state: RunState


def counts_of(run: Session) -> Counts:
    core = run.engine.core
    ended = (core.jobs.counts[state] for state in (SUCCEEDED, FAILED, CANCELLED, UNKNOWN))
    return Counts(core.waiting, core.unfinished - core.waiting, *ended)


def has_stopped(run: Session) -> bool:
    """Whether it has jobs and none will move. Whoever pauses it means to come back, though."""
    core = run.engine.core
    if CLOSING in core.suspensions and not core.running:
        return bool(run.total)
    if run.adding.locked():
        return False
    if not core.unfinished:
        return bool(run.total)
    if core.limiter.paused or not core.is_stuck(monotonic()):
        return False
    return not any(own.paused for lane in core.lanes if lane.queue.size for own in lane.limiters)


def standing(run: Session) -> Standing:
    core, now = run.engine.core, monotonic()
    waiting_for = describe_run(core, now)
    status, text = _stop(run, core.run_wait(now), now) or _otherwise(run, waiting_for, now)
    state: RunState = "held"
    if status in _PAUSED or (status is Status.RUNNING and core.limiter.paused):
        state = "paused"
    elif status in _RUNNING or (status is Status.UNKNOWN_JOBS and core.unfinished):
        state = "running"
    elif status is Status.FINISHED:
        state = "finished"
    if status in (Status.CANNOT_RECORD, Status.UNKNOWN_JOBS) and not core.unfinished:
        waiting_for = text
    return Standing(status, text or waiting_for, waiting_for, state)


def lane_state(core: Scheduler, lane: Lane, wait: Wait | None, waiting: int) -> RunState:
    """`wait` is what holds back the best of its `waiting` jobs."""
    if lane.limiter.paused:
        return "paused"
    if not waiting and not lane.limiter.active:
        return "finished"
    if wait is None or (status := _needs_an_operator(core, wait, monotonic())) is None:
        return "running"
    return "paused" if status in _PAUSED else "held"


def unknown_jobs(count: int) -> str:
    return f"{counted(count, 'job')} cut off in flight may have taken effect."


def _stop(run: Session, wait: Wait | None, now: float) -> tuple[Status, str] | None:
    """What keeps all the waiting jobs from starting, until the operator acts."""
    core = run.engine.core
    if problem := run.recorder.writer.problem:
        return Status.CANNOT_RECORD, f"Nothing starts: {problem}."
    if wait is None or not core.unfinished:
        return None
    if core.limiter.paused:
        if core.next_serial:
            return Status.PAUSED, ""
        return Status.READY, f"{counted(core.waiting, 'job')} ready."
    if core.limiter.hold is not None:
        return Status.RUN_HELD, ""
    if wait.cause in (Cause.BREAKER, Cause.OFFLINE) and not core.jobs.counts[UNKNOWN]:
        return Status.OUTAGE, ""
    status = _needs_an_operator(core, wait, now)
    return (status, "") if status else None


def _needs_an_operator(core: Scheduler, wait: Wait, now: float) -> Status | None:
    match wait.cause:
        case Cause.PAUSED:
            return Status.LANES_PAUSED
        case Cause.TOO_LARGE:
            return Status.JOB_TOO_LARGE
        case Cause.HELD:
            return Status.LANES_HELD
        case Cause.THROTTLED if wait.until - now > _LONG_THROTTLE:
            return Status.LANES_HELD
        case Cause.TRIAL if not core.running:
            return Status.TRIAL_DONE
        case Cause.BUDGET | Cause.UNBOUNDED if not core.running:
            return Status.OVER_BUDGET
    return None


def _otherwise(run: Session, waiting_for: str, now: float) -> tuple[Status, str]:
    core, counts = run.engine.core, counts_of(run)
    if counts.unknown:
        rest = f" {waiting_for}" if counts.unfinished else ""
        return Status.UNKNOWN_JOBS, unknown_jobs(counts.unknown) + rest
    if counts.total and not counts.unfinished:
        failed = f" and {counts.failed:,} failed" if counts.failed else ""
        return Status.FINISHED, f"{counted(counts.succeeded, 'job')} succeeded{failed}."
    for lane in core.lanes[:_LANES_LOOKED_AT]:
        if now - lane.throttled_at < _LONG_THROTTLE and not lane.limiter.adaptive:
            refusals = counted(run.recorder.observed.tallies.throttled, "refusal")
            text = f"{lane.name} is throttling the run: {refusals} so far."
            if (left := lane.limiter.throttled_until - now) > 1:
                text += f" Next start in {duration(left)}."
            return Status.THROTTLED, text
    return Status.RUNNING, ""
