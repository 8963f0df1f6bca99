"""Where a run stands, in one word and one sentence. Every face shows what is decided here.

There are two verdicts. `status` is for a person, and the worst lane decides it. `state` is for a
script, and says whether any work moves.
"""

from collections.abc import Mapping, Sequence
from math import inf
from typing import NamedTuple

from scheduler.analysis.capacity import capacity_of
from scheduler.api.snapshots import Counts, RunState, Status
from scheduler.core.lane import Lane
from scheduler.core.scheduler import Scheduler
from scheduler.core.states import BACKOFF, CANCELLED, FAILED, QUEUED, RUNNING, SUCCEEDED, UNKNOWN
from scheduler.core.waits import Cause, Wait
from scheduler.engine.reasons import describe_run, describe_wait, limit_of
from scheduler.model.wording import countdown, counted, possessive
from scheduler.session.data_columns import flagged_and_unfit
from scheduler.session.lane_watch import Trouble
from scheduler.session.session import CLOSING, Session
from scheduler.system.clock import monotonic

_LONG_THROTTLE = 10.0
_LIMITS_NAMED = 3
_PAUSED = (Status.READY, Status.PAUSED, Status.LANES_PAUSED)
_GOING = (Status.RUNNING, Status.OUTAGE)
_OF_THE_WHOLE_RUN = (
    *(Status.CANNOT_RECORD, Status.READY, Status.PAUSED, Status.RUN_HELD),
    *(Status.OVER_BUDGET, Status.TRIAL_DONE, Status.FINISHED),
)
STATUS_OF = {
    Trouble.HELD: Status.LANES_HELD,
    Trouble.TOO_LARGE: Status.JOB_TOO_LARGE,
    Trouble.OUTAGE: Status.OUTAGE,
    Trouble.FAILING: Status.FAILING,
    Trouble.PAUSED: Status.LANES_PAUSED,
    Trouble.THROTTLED: Status.THROTTLED,
}


class Standing(NamedTuple):
    """A run's status, with the sentence that explains it."""

    status: Status
    text: str
    waiting_for: str  # what holds back the best waiting job
    state: RunState
    lane: Lane | None  # the one that decides the status, if one does
    can_foresee: bool  # whether every lane is on its way to the finish


def counts_from(by_state: Sequence[int]) -> Counts:
    others = (int(by_state[state]) for state in (RUNNING, SUCCEEDED, FAILED, CANCELLED, UNKNOWN))
    return Counts(int(by_state[QUEUED] + by_state[BACKOFF]), *others)


def counts_of(run: Session) -> Counts:
    return counts_from(run.engine.core.jobs.counts)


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


def standing(run: Session, troubles: Mapping[Lane, Trouble], limits: list[Wait]) -> Standing:
    """`limits` are those that have lately set the pace."""
    core, now = run.engine.core, monotonic()
    lately = run.recorder.observed.recent_limit(now)
    waiting_for = describe_run(core, now, run.engine.timetable, lately)
    wait = core.run_wait(now)
    status, text = _stop(run, wait, now) or _otherwise(run, waiting_for, limits)
    state: RunState = "held"
    if status in _PAUSED or (status is Status.RUNNING and core.limiter.paused):
        state = "paused"
    elif status in _GOING or (status is Status.UNKNOWN_JOBS and core.unfinished):
        state = "running"
    elif status is Status.FINISHED:
        state = "finished"
    if status in (Status.CANNOT_RECORD, Status.UNKNOWN_JOBS) and not core.unfinished:
        waiting_for = text
    can_foresee = status is not Status.OUTAGE and all(
        trouble is Trouble.THROTTLED for trouble in troubles.values()
    )
    worst = min(troubles, key=troubles.__getitem__, default=None)
    is_offline = wait is not None and wait.cause is Cause.OFFLINE
    if worst is None or status in _OF_THE_WHOLE_RUN or is_offline:
        return Standing(status, text or waiting_for, waiting_for, state, None, can_foresee)
    if status is Status.UNKNOWN_JOBS and troubles[worst] > Trouble.TOO_LARGE:
        return Standing(status, text, waiting_for, state, None, can_foresee)
    text = f"{worst.name} {describe_trouble(run, worst, troubles[worst], now)}"
    if others := len(troubles) - 1:
        text += f" {counted(others, 'other lane')} {'is' if others == 1 else 'are'} held up too."
    elif state == "running" and core.unfinished > core.jobs.unfinished_in(worst.number):
        text += " The other lanes go on."
    return Standing(STATUS_OF[troubles[worst]], text, waiting_for, state, worst, can_foresee)


def describe_trouble(run: Session, lane: Lane, trouble: Trouble, now: float) -> str:
    """A sentence that lacks only the lane's name at its start."""
    core = run.engine.core
    match trouble:
        case Trouble.HELD:
            hold = next(each.hold for each in lane.limiters if each.hold is not None)
            return f"is held: {hold.rstrip('.')}."
        case Trouble.TOO_LARGE:
            wait = core.lane_wait(lane, now)
            return f"is stuck. {describe_wait(wait, core, now) if wait else ''}".strip()
        case Trouble.OUTAGE:
            reason = lane.breaker.reason.rstrip(".")
            return f"is not answering ({reason}). Its jobs wait, and go on when it is back."
        case Trouble.FAILING:
            failures = run.recorder.observed.lanes.failures_in_a_row(lane)
            return f"is failing: its last {failures:,} attempts went wrong."
        case Trouble.PAUSED:
            paused = next(each for each in lane.limiters if each.paused)
            return "is paused." if paused is lane.limiter else f"is paused with {paused.name}."
    left = max((each.throttled_until for each in lane.limiters), default=-inf) - now
    if left <= 0 and lane.finder.is_searching:
        wait = core.lane_wait(lane, now)
        left = wait.until - now if wait and wait.cause is Cause.FOUND else 0
        next_try = f" Next try in {countdown(left)}." if 2 < left < inf else ""
        return f"is throttled: the server refused requests, so its limit is being sought.{next_try}"
    next_start = f" Next start in {countdown(left)}." if left > 2 else ""
    return f"is throttled: the server asked us to slow down.{next_start}"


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
            return Status.PAUSED, f"{counted(core.waiting, 'job')} waiting."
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


def _otherwise(run: Session, waiting_for: str, limits: list[Wait]) -> tuple[Status, str]:
    counts = counts_of(run)
    if counts.unknown:
        rest = f" {waiting_for}" if counts.unfinished else ""
        return Status.UNKNOWN_JOBS, unknown_jobs(counts.unknown) + rest
    if counts.total and not counts.unfinished:
        ends = [f"{counted(counts.succeeded, 'job')} succeeded"]
        ends += [f"{counts.failed:,} failed"] if counts.failed else []
        ends += [f"{counts.cancelled:,} cancelled"] if counts.cancelled else []
        return Status.FINISHED, f"{_listed(ends)}.{_flagged_answers(run)}"
    if not counts.total and run.engine.core.limiter.paused:
        return Status.PAUSED, "No jobs yet."
    if not limits or not counts.waiting or run.engine.core.suspensions:
        return Status.RUNNING, ""
    named = [f"{possessive(wait.lane or 'the run')} {limit_of(wait)}" for wait in limits]
    if len(named) > _LIMITS_NAMED:
        named[_LIMITS_NAMED - 1 :] = ["the limits of other lanes"]
    return Status.RUNNING, f"At {_listed(named)}.{_if_slots_are_enough(run, limits)}"


def _flagged_answers(run: Session) -> str:
    flagged, unfit = flagged_and_unfit(run)
    said = f" {counted(unfit, 'answer')} {'does' if unfit == 1 else 'do'} not fit." if unfit else ""
    if others := flagged - unfit:
        said += f" {counted(others, 'answer')} {'is' if others == 1 else 'are'} flagged."
    return said


def _if_slots_are_enough(run: Session, limits: list[Wait]) -> str:
    """Being at a limit of slots invites more of them."""
    probe = run.recorder.observed.tallies.probe
    if probe is None or probe.trying or any(wait.cause is not Cause.SLOTS for wait in limits):
        return ""
    enough, lane = capacity_of(probe.steps).enough, run.engine.core.lane_named.get(probe.lane)
    has_them = enough and lane and lane.limiter.active >= enough - 1
    return f" {enough} are enough for {probe.lane}." if has_them else ""


def _listed(parts: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))
