"""What reopening and `status` need to know of a run, beyond its jobs and their attempts."""

from math import inf

from scheduler.core.states import CANCELLED, FAILED, SUCCEEDED, UNKNOWN
from scheduler.core.waits import Cause, Wait
from scheduler.engine.engine import Engine
from scheduler.engine.reasons import describe_wait
from scheduler.session.found_limits import saved_limits
from scheduler.store import meta
from scheduler.store.writer import Writer
from scheduler.system.clock import monotonic

# With these the run waits for the operator, though no limiter has a hold.
NEEDS_OPERATOR = (Cause.BUDGET, Cause.UNBOUNDED, Cause.TRIAL, Cause.TOO_LARGE)


def save_state(engine: Engine, writer: Writer, idle_wait: Wait | None) -> None:
    """`idle_wait` is why nothing runs, if that is so."""
    put, now = writer.set_meta, monotonic()
    core, counts = engine.core, engine.core.jobs.counts
    mask = engine.secrets.masker.everything
    lanes = {lane.name: lane.limiter for lane in core.lanes}
    put(meta.PAUSED, core.limiter.paused_by_operator)
    put(meta.PAUSED_LANES, [name for name, own in lanes.items() if own.paused_by_operator])
    put(meta.PAUSE_ENDS, list(engine.timetable.pause_ends.items()))
    hold = core.limiter.hold
    if hold is None and idle_wait and idle_wait.cause in NEEDS_OPERATOR:
        hold = describe_wait(idle_wait, core, now)
    put(meta.HOLD, hold and mask(hold))
    put(meta.LANE_HOLDS, {name: mask(own.hold) for name, own in lanes.items() if own.hold})
    throttles = {
        name: engine.wall(limiter.throttled_until)
        for name, limiter in lanes.items()
        if limiter.throttled_until > now
    }
    put(meta.THROTTLES, throttles)
    put(meta.FOUND, saved_limits(engine))
    limiters = (core.limiter, *lanes.values())
    put(meta.LOWERED, [limiter.name for limiter in limiters if limiter.lowered_at > -inf])
    put(meta.OVERRUNS, {lane.name: lane.overrun for lane in core.lanes if lane.overrun})
    put(meta.PINS, engine.router.pins)
    trial = core.trial
    put(meta.TRIAL, meta.SavedTrial(trial.size, sorted(trial.jobs)) if trial else None)
    left = core.unfinished + counts[UNKNOWN]
    total = left + counts[SUCCEEDED] + counts[FAILED] + counts[CANCELLED]
    put(meta.SUMMARY, meta.Summary(total, left, counts[FAILED]))
