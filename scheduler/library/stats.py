"""What a script can learn of its dispatcher's progress."""

from dataclasses import dataclass

from scheduler.core.states import CANCELLED, FAILED, SUCCEEDED, UNKNOWN
from scheduler.engine.engine import Engine
from scheduler.engine.reasons import describe_run
from scheduler.system.clock import monotonic


@dataclass(frozen=True, slots=True)
class Stats:
    """A dispatcher's counts at one moment."""

    active: int
    queued: int
    succeeded: int
    failed: int
    cancelled: int
    unknown: int
    late_replies: int
    paused: bool
    spend: float  # all that counts against a budget
    waiting_for: str
    spend_estimated: float = 0.0  # the part of `spend` that no reply confirms


def stats_of(engine: Engine) -> Stats:
    core = engine.core
    ended = core.jobs.count_ever
    return Stats(
        active=core.limiter.active,
        queued=core.waiting,
        succeeded=ended(SUCCEEDED),
        failed=ended(FAILED),
        cancelled=ended(CANCELLED),
        unknown=ended(UNKNOWN),
        late_replies=engine.late_replies,
        paused=core.limiter.paused,
        spend=core.budget.charged.total,
        spend_estimated=core.budget.charged.estimated,
        waiting_for=describe_run(core, monotonic(), engine.timetable),
    )
