"""Copying from a live run all that a forecast needs."""

from bisect import bisect_left
from dataclasses import dataclass, field, replace
from itertools import islice
from math import inf
from random import Random
from typing import NamedTuple

import numpy as np

from scheduler.analysis import achieved
from scheduler.analysis.capacity import Capacity
from scheduler.config.routing import Router
from scheduler.core.found_limit import Kind
from scheduler.core.lane import Lane
from scheduler.core.limiter import Limiter
from scheduler.core.limits import Limits, Rate, Unit
from scheduler.core.scheduler import Scheduler
from scheduler.core.states import BACKOFF, QUEUED
from scheduler.model.arrays import GOOD, THROTTLED, Attempts
from scheduler.model.settings import LIMIT_FIELDS

_SIMULATED_JOBS = 600
_ATTEMPTS_USED = 8000
_LANES_STUDIED = 50


class Past(NamedTuple):
    """What a forecast learns from. The times are in seconds since the epoch."""

    attempts: Attempts
    now: float
    steady_since: float = -inf  # the last pause, idle spell or change of limits
    probed: tuple[str, Capacity] | None = None  # a lane whose throughput levels off


class _Floor(NamedTuple):
    """How long some of the jobs would take at the pace that they have had."""

    seconds: float
    pace: achieved.Pace
    period: float  # the longest of the windows on them
    is_refused: bool


class _Job(NamedTuple):
    lane: str
    priority: int
    requests: int
    tokens: int
    output: int


class _Running(NamedTuple):
    lane: str
    age: float


class _PastCharge(NamedTuple):
    unit: Unit
    age: float
    amount: float


@dataclass(slots=True)
class _LimiterState:
    limits: Limits
    charges: list[_PastCharge]
    held_for: float
    shares: tuple[str, ...] = ()


@dataclass(slots=True)
class Situation:
    """A copy of what the forecast needs, so that it can be worked out off the loop."""

    scale: float
    jobs: list[_Job]
    running: list[_Running]
    limiters: dict[str | None, _LimiterState] = field(default_factory=dict)
    latencies: dict[str | None, list[float]] = field(default_factory=dict)
    settled_tokens: dict[str, float] = field(default_factory=dict)
    watched: int | None = None  # an index into `jobs`
    floors: list[_Floor] = field(default_factory=list)
    tail: float = 0.0  # seconds of backoff after the last first try
    doubt: float = 1.0  # the factor by which the mean latency may be off
    is_seeking: bool = False  # whether some lane is unsure of its server's limit


def capture(
    core: Scheduler,
    router: Router,
    past: Past,
    now: float,
    watch: int | None = None,
    *,
    is_a_what_if: bool = False,
) -> Situation | None:
    """None until something has succeeded. `router` holds the stated limits to assume."""
    rows, table = past.attempts[-_ATTEMPTS_USED:], core.jobs
    if not (rows["result"] == GOOD).any() or not core.unfinished:
        return None
    steady = rows[rows["started"] >= past.steady_since]
    is_settled = (steady["result"] == GOOD).sum() >= 10
    rows = steady if is_settled else rows
    states = np.frombuffer(table.state.tobytes(), np.uint8)
    waiting = np.flatnonzero((states == QUEUED) | (states == BACKOFF))
    tries = achieved.tries_per_job(rows)
    situation = _with_jobs(core, waiting, watch, now)
    situation.scale *= tries
    situation.limiters[None] = _limiter_state(core.limiter, router.settings.limits(), now)
    seen = achieved.latencies(rows)
    situation.latencies[None], situation.tail = seen.tolist(), achieved.retry_tail(rows)
    unevenness = float(seen.std() / max(seen.mean(), 1e-9))
    situation.doubt = 1 + 1.5 * max(unevenness, 1 / len(seen)) / len(seen) ** 0.5
    left = np.bincount(np.array(table.lane)[waiting], minlength=len(core.lanes)) * tries
    names = list({*(job.lane for job in situation.jobs), *(x.lane for x in situation.running)})
    for name in names:
        rules, lane = router.config(name).rules, core.lane_named.get(name)
        names += [shared for shared in rules.shares if shared not in names]
        state = _limiter_state(lane.limiter if lane else Limiter(name), rules.limits, now)
        situation.limiters[name], state.shares = state, rules.shares
        if lane is None:
            continue
        if lane.finder.is_searching:
            if not lane.finder.found and lane.finder.traffic.refused_in_a_row > 2:
                return None  # The server may relent in a second, or in an hour.
            situation.is_seeking |= not lane.finder.found
            _add_found_limits(state, lane, now)
        own = rows[rows["lane"] == lane.number] if len(names) < _LANES_STUDIED else rows[:0]
        if len(good := own[own["result"] == GOOD]):
            situation.latencies[name] = achieved.latencies(own).tolist()
            situation.settled_tokens[name] = float(good["tokens"].mean())
        if (own["result"] == THROTTLED).any():
            own = steady[steady["lane"] == lane.number]
            situation.floors += _floor(situation, [name], own, left[lane.number], past.now)
    if len(steady) and left.any():
        mix = np.bincount(steady["lane"], minlength=len(left)) / len(steady)
        if abs(mix - left / left.sum()).sum() < 0.5:  # The jobs to come are like the latest.
            in_all = left.sum() + len(situation.running) / 2
            situation.floors += _floor(situation, names, steady, in_all, past.now)
    if past.probed and past.probed[0] in names and (is_a_what_if or not is_settled):
        _assume_capacity(situation, *past.probed)
    if is_a_what_if:  # Other limits would give another pace, unless the server sets it.
        situation.floors = [floor for floor in situation.floors if floor.is_refused]
    return situation


def _with_jobs(core: Scheduler, waiting: np.ndarray, watch: int | None, now: float) -> Situation:
    """A sample of those that wait, and those that run."""
    table, count = core.jobs, min(len(waiting), _SIMULATED_JOBS)
    # Jitter keeps the sample from beating with lanes that take turns in the file.
    jitter = Random(0).random
    sample = {int(waiting[int((n + jitter()) * len(waiting) / count)]) for n in range(count)}
    if watch is not None and table.state[watch] in (QUEUED, BACKOFF):
        sample.add(watch)
    ordered = sorted(sample, key=table.rank)
    jobs: list[_Job] = []
    for job in ordered:
        name, cost = core.lane_of(job).name, core.cost_of(job, core.lane_of(job))
        jobs.append(_Job(name, len(jobs), cost.requests, cost.tokens, cost.output_tokens))
    oldest = islice(core.running.values(), _SIMULATED_JOBS)
    running = [_Running(attempt.lane.name, now - attempt.started) for attempt in oldest]
    situation = Situation(max(len(waiting) / (count or 1), 1), jobs, running)
    situation.watched = ordered.index(watch) if watch is not None and watch in sample else None
    return situation


def _floor(
    situation: Situation, lanes: list[str], rows: Attempts, attempts_left: float, now: float
) -> list[_Floor]:
    if (pace := achieved.pace_of(rows, now)) is None:
        return []
    limits = [situation.limiters[name].limits for name in (None, *lanes)]
    periods = (rate.period for each in limits for rates in each.windows() for rate in rates)
    is_refused = bool((rows["result"] == THROTTLED).any())
    seconds = float(attempts_left) / pace.per_second
    return [_Floor(seconds, pace, max(periods, default=0), is_refused)]


def _assume_capacity(situation: Situation, lane: str, capacity: Capacity) -> None:
    """Latencies that were seen with other slots say little of a server that is full."""
    slots = min(situation.limiters[name].limits.slots or inf for name in (None, lane))
    if slots < inf:
        situation.latencies[lane] = [capacity.alone * max(slots / capacity.gain, 1)]


def _add_found_limits(state: _LimiterState, lane: Lane, now: float) -> None:
    """As set ones. A bucket's burst has been spent by now, so only its rate counts."""
    finder, limits = lane.finder, state.limits
    for kind, size, period, edge in finder.limits or filter(None, [finder.likeliest]):
        if kind is Kind.OPEN:
            limits = replace(limits, slots=min(limits.slots or int(size), int(size)))
            continue
        count = max(round(1 / period), 1) if kind is Kind.BUCKET else int(size)
        rate = Rate(count, period * count if kind is Kind.BUCKET else period)
        if not limits.rates:  # Otherwise the lane's recent starts are there already.
            into = (now - edge) % period if kind is Kind.FIXED else 0
            starts = finder.traffic.starts
            recent = starts[bisect_left(starts, now - (into or rate.period)) :]
            state.charges += [_PastCharge(Unit.REQUESTS, into or now - each, 1) for each in recent]
        limits = replace(limits, rates=(*limits.rates, rate))
    state.limits = limits


def _as_in_force(limits: Limits, in_force: Limits) -> Limits:
    """A field that is as stated gives way to what overrides it. Any other is being tried out."""
    stated = in_force.stated
    same = [f for f in LIMIT_FIELDS if stated and getattr(limits, f) == getattr(stated, f)]
    return replace(limits, **{f: getattr(in_force, f) for f in same}) if same else limits


def _limiter_state(limiter: Limiter, limits: Limits, now: float) -> _LimiterState:
    limits = _as_in_force(limits, limiter.limits)
    windows, slots = [list(rates) for rates in limits.windows()], limits.slots
    for unit, rate in limiter.learned_rates():
        windows[unit].append(rate)
    if limiter.adaptive is not None:
        slots = min(slots or limiter.adaptive.slots, limiter.adaptive.slots)
    charges = []
    for unit, sliding in limiter.sliding_by_unit.items():
        if windows[unit]:
            longest = max(rate.period for rate in windows[unit])
            recent = sliding.since(now - longest)
            charges += [_PastCharge(unit, now - when, float(amount)) for when, amount in recent]
            charges.append(_PastCharge(unit, 0.0, sliding.pending))
    rates, tokens, input_tokens, output_tokens = map(tuple, windows)
    merged = Limits(slots, rates, limits.burst, tokens, input_tokens, output_tokens)
    return _LimiterState(merged, charges, max(limiter.throttled_until - now, 0))
