"""Where a run stands and where it is heading, worked out off the loop."""

import asyncio
import copy
from collections.abc import Mapping
from math import inf
from typing import Any

from scheduler.analysis.capacity import Scaling, capacity_of
from scheduler.analysis.diagnosis import diagnose
from scheduler.analysis.forecast import Forecast, simulate
from scheduler.analysis.situation import Past, capture
from scheduler.config.routing import Router
from scheduler.core.states import BACKOFF, CANCELLED, FAILED, QUEUED, SUCCEEDED, UNKNOWN
from scheduler.engine.reasons import describe_wait
from scheduler.model.diagnosis import Diagnosis
from scheduler.model.settings import Settings, rules_of
from scheduler.model.wording import clock, counted, dollars, duration, spending
from scheduler.session.session import Session
from scheduler.system.clock import monotonic

_BINDS = {"rate": "the rate binds", "tokens": "the token budget binds", "slots": "the slots bind"}
_ATTEMPTS_DIAGNOSED = 30_000
_LANES_COUNTED = 300
_FORECAST_EVERY = 4.0
_FORECAST_AT_MOST_EVERY = 1.0
_FRESH = 0.25
_WORTH_A_RANGE = 1.15


class Forecaster:
    """Keeps the time at which a run should end fresh, for as long as somebody asks for it."""

    def __init__(self, run: Session) -> None:
        self._run = run
        self._ends_at: float | None = None
        self._doubt = 1.0
        self._made_at = -inf
        self._assumed: object = None
        self._task: asyncio.Task[None] | None = None
        self._is_stopped = False

    def seconds_left(self) -> float | None:
        """By the latest forecast. If that is out of date, another is begun."""
        self._begin_if_due()
        if self._ends_at is None or not self._run.engine.core.unfinished:
            return None
        return max(self._ends_at - monotonic(), 0.0)

    def range_around(self, seconds: float | None) -> tuple[float, float] | None:
        """Only if the latest forecast is unsure."""
        if not seconds or self._doubt < _WORTH_A_RANGE:
            return None
        return seconds / self._doubt, seconds * self._doubt

    async def catch_up(self) -> None:
        if self._ends_at is None or monotonic() - self._made_at > _FRESH:
            self._made_at = -inf
        for _ in range(2):  # One that is under way may assume limits that have since changed.
            self._begin_if_due()
            if self._task is not None:
                await asyncio.wait([self._task])

    def stop(self) -> None:
        self._is_stopped = True
        if self._task is not None:
            self._task.cancel()

    def _begin_if_due(self) -> None:
        run, age = self._run, monotonic() - self._made_at
        assumed = run.recorder.operator_acts
        # There is most to learn just after a start or a change.
        steady_for = run.engine.clock.wall_now() - run.recorder.observed.steady_since
        lasts = min(steady_for / 8, _FORECAST_EVERY) if self._ends_at else 0
        is_old = age > max(lasts, _FORECAST_AT_MOST_EVERY)
        is_idle = self._task is None or self._task.done()
        if is_idle and not self._is_stopped and (is_old or assumed != self._assumed):
            self._assumed, self._made_at = assumed, monotonic()
            self._task = asyncio.ensure_future(self._forecast())

    async def _forecast(self) -> None:
        began = monotonic()
        ahead = await forecast(self._run)
        self._ends_at = ahead and began + ahead.seconds
        self._doubt = ahead.doubt if ahead else 1.0


async def forecast(
    run: Session, router: Router | None = None, job: int | None = None
) -> Forecast | None:
    """`router` has other limits, or the same, for a comparison."""
    engine, observed, now = run.engine, run.recorder.observed, monotonic()
    past = Past(observed.attempts.rows(), engine.wall(now), observed.steady_since)
    probe = observed.tallies.probe
    if probe and (capacity := capacity_of(probe.steps)).scaling is Scaling.LEVELS_OFF:
        past = past._replace(probed=(probe.lane, capacity))
    is_a_what_if = router is not None
    situation = capture(
        engine.core, router or engine.router, past, now, job, is_a_what_if=is_a_what_if
    )
    return await asyncio.to_thread(simulate, situation) if situation else None


async def effect_of(run: Session, changes: Mapping[str, Any], lane: str | None) -> str:
    """What a change of limits would do, in words."""
    settings = run.engine.settings.changed(changes, lane)
    limits, burst = rules_of(settings, lane).limits(), ""
    if "rates" in changes and limits.rates and not limits.burst:
        smallest = min(limits.rates, key=lambda rate: rate.amount)
        if smallest.period > 1 and smallest.amount > 1:
            burst = f" Up to {smallest.amount:,} can start at once, unless spread evenly."
    return (await _effect_on_finish(run, settings, next(iter(changes))) + burst).strip()


async def _effect_on_finish(run: Session, settings: Settings, field: str) -> str:
    proposed = Router(settings, run.engine.secrets, {})
    before, after = await forecast(run, run.engine.router), await forecast(run, proposed)
    if before is None or after is None:
        return ""
    if abs(after.seconds - before.seconds) > max(0.03 * before.seconds, 1.0):
        return f"Ends {clock(after.seconds)} instead of {clock(before.seconds)}."
    edited = {"slots": "slots", "rates": "rate", "burst": "burst"}.get(field, "tokens")
    if after.bound_by in _BINDS and after.bound_by != edited:
        return f"No change: {_BINDS[after.bound_by]}, not the {edited}."
    return "No change to the finish."


async def diagnosis(run: Session) -> Diagnosis:
    observed = run.recorder.observed
    rows = observed.attempts.rows()[:_ATTEMPTS_DIAGNOSED].copy()
    tallies, phases = copy.deepcopy(observed.up_to_date_tallies()), dict(observed.attempts.phases)
    has_ended = not run.engine.core.unfinished and len(rows) == observed.attempts.total
    return await asyncio.to_thread(diagnose, rows, phases, tallies, has_ended=has_ended)


def projected_spend(run: Session) -> float | None:
    core = run.engine.core
    paid_for = core.jobs.counts[SUCCEEDED]
    if not core.budget.charged.total or not paid_for:
        return None
    return core.budget.charged.total * (1 + core.unfinished / paid_for)


def will_wait_for_a_person(run: Session) -> bool:
    """Before it can end: for the go-ahead, or for a larger budget."""
    core, total = run.engine.core, projected_spend(run)
    return core.trial is not None or (total or 0) > (core.budget.cap or inf)


def progress_text(run: Session) -> str:
    counts = run.engine.core.jobs.counts
    ended = counts[SUCCEEDED] + counts[FAILED] + counts[CANCELLED] + counts[UNKNOWN]
    parts = [f"{ended:,} of {run.total:,}"]
    parts += [f"{counts[s]:,} {s.label}" for s in (FAILED, CANCELLED, UNKNOWN) if counts[s]]
    if (charged := run.engine.core.budget.charged).total:
        total = projected_spend(run) if run.engine.core.unfinished else None
        parts.append(spending(charged) + (f", of about {dollars(total)}" if total else ""))
    return " · ".join(parts)


def jobs_ahead(run: Session, job: int) -> int:
    """In every lane that competes with it."""
    core = run.engine.core
    lane, rank, run_wide = core.lane_of(job), core.jobs.rank(job), core.limiter.limits
    competes = (run_wide.slots or any(run_wide.windows())) and len(core.lanes) <= _LANES_COUNTED
    return sum(other.queue.count_before(rank) for other in (core.lanes if competes else [lane]))


async def why_waiting(run: Session, job: int) -> str:
    core = run.engine.core
    ahead = await forecast(run, job=job) if core.jobs.state[job] == QUEUED else None
    state, now = core.jobs.state[job], monotonic()
    if state not in (QUEUED, BACKOFF):
        return ""
    wait = core.job_wait(job, now)
    text = describe_wait(wait, core, now, run.engine.timetable) if wait else ""
    if state == QUEUED:
        count = jobs_ahead(run, job)
        text += f" {counted(count, 'job')} ahead of it." if count else " It is next in line."
        stopped = core.limiter.paused or core.needs_operator(core.lane_of(job), now)
        if ahead and ahead.job_starts_in is not None and count and not stopped:
            seconds = ahead.job_starts_in
            when = f"about {duration(seconds)}, at {clock(seconds)}" if seconds >= 1 else "a moment"
            text += f" It should start in {when}."
    return text.strip()


async def trial_summary(run: Session) -> str:
    core, total, ahead = run.engine.core, projected_spend(run), await forecast(run)
    bill = f" The whole run should cost about {dollars(total)}." if total else ""
    rest = f" The other {counted(core.waiting, 'job')} should take about " if ahead else ""
    rest += f"{duration(ahead.seconds)}." if ahead else ""
    return f"The trial is done: {progress_text(run)}.{bill}{rest}"
