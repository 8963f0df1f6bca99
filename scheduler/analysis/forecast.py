"""When the run will end: the real core on a simulated clock, checked against the real pace.

The simulation has the limits that are set, advertised or found, and the latencies and retries seen
so far. In a long queue each simulated job stands for `scale` real attempts. It holds its slot that
much longer, and every window admits that many times fewer.

It knows nothing of holds, outages or this machine's own speed. So if the run has lately been
clearly slower than the simulation, the pace that it achieved decides.
"""

from bisect import bisect_left
from collections import Counter
from dataclasses import dataclass, field, replace
from heapq import heappop, heappush
from itertools import islice
from math import inf
from random import Random
from statistics import fmean
from typing import NamedTuple

import numpy as np

from scheduler.analysis import achieved
from scheduler.analysis.capacity import Capacity
from scheduler.config.routing import Router
from scheduler.core import margins
from scheduler.core.attempt import Attempt, Finding, Verdict
from scheduler.core.found_limit import FoundLimit, Kind
from scheduler.core.lane import Lane
from scheduler.core.limiter import Limiter
from scheduler.core.limits import Limits, Rate, Unit
from scheduler.core.retry import Policy
from scheduler.core.scheduler import LaneRules, Scheduler
from scheduler.core.states import BACKOFF, QUEUED
from scheduler.core.tokens import NOT_STATED, JobSize, Usage
from scheduler.model.arrays import GOOD, THROTTLED, Attempts
from scheduler.model.settings import LIMIT_FIELDS

_SIMULATED_JOBS = 600
_ATTEMPTS_USED = 8000
_CLEARLY_SLOWER = 1.08
_WINDOWS_TO_JUDGE = 15  # Over fewer, a pace shows only where in a window the run is.
_DOUBT_WHILE_SEEKING = 1.6
_LANES_STUDIED = 50
_JOBS_PER_TOKEN_WINDOW = 20


class Forecast(NamedTuple):
    """How much longer a run will take, and how soon the job that was asked about will start."""

    seconds: float
    bound_by: str  # the cause that held starts back for longest, or "none"
    job_starts_in: float | None = None
    doubt: float = 1.0  # the factor by which `seconds` may be off, either way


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
    doubt: float = 1.0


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
    count = min(len(waiting), _SIMULATED_JOBS)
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
    tries = achieved.tries_per_job(rows)
    situation = Situation(max(len(waiting) / (count or 1), 1) * tries, jobs, running)
    situation.watched = ordered.index(watch) if watch is not None and watch in sample else None
    situation.limiters[None] = _limiter_state(core.limiter, router.settings.limits(), now)
    situation.latencies[None] = achieved.latencies(rows).tolist()
    situation.tail, seen = achieved.retry_tail(rows), np.array(situation.latencies[None])
    unevenness = float(seen.std() / max(seen.mean(), 1e-9))
    situation.doubt = 1 + 1.5 * max(unevenness, 1 / len(seen)) / len(seen) ** 0.5
    left = np.bincount(np.array(table.lane)[waiting], minlength=len(core.lanes)) * tries
    names = list({*(job.lane for job in jobs), *(each.lane for each in running)})
    for name in names:
        rules, lane = router.config(name).rules, core.lane_named.get(name)
        names += [shared for shared in rules.shares if shared not in names]
        situation.limiters[name] = _limiter_state(
            lane.limiter if lane else Limiter(name), rules.limits, now
        )
        situation.limiters[name].shares = rules.shares
        if lane is None:
            continue
        if lane.finder.is_searching:
            if (limits := _with_found(situation.limiters[name].limits, lane)) is None:
                return None
            situation.limiters[name].limits = limits
            _count_found_charges(situation.limiters[name], lane, now)
            situation.doubt = max(situation.doubt, 1 if lane.finder.found else _DOUBT_WHILE_SEEKING)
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
            situation.floors += _floor(
                situation, names, steady, left.sum() + len(running) / 2, past.now
            )
    if past.probed and past.probed[0] in names and (is_a_what_if or not is_settled):
        _assume_capacity(situation, *past.probed)
    if is_a_what_if:  # Other limits would give another pace, unless the server sets it.
        situation.floors = [floor for floor in situation.floors if floor.is_refused]
    return situation


def _floor(
    situation: Situation, lanes: list[str], rows: Attempts, attempts_left: float, now: float
) -> list[_Floor]:
    if (pace := achieved.pace_of(rows, now)) is None:
        return []
    limits = [situation.limiters[name].limits for name in (None, *lanes)]
    periods = (rate.period for each in limits for rates in each.windows() for rate in rates)
    is_refused = bool((rows["result"] == THROTTLED).any())
    return [_Floor(float(attempts_left) / pace.per_second, pace, max(periods, default=0), is_refused)]


def _assume_capacity(situation: Situation, lane: str, capacity: Capacity) -> None:
    """Latencies that were seen with other slots say little of a server that is full."""
    slots = min(situation.limiters[name].limits.slots or inf for name in (None, lane))
    if slots < inf:
        situation.latencies[lane] = [capacity.alone * max(slots / capacity.gain, 1)]


def _found_limits(lane: Lane) -> list[FoundLimit]:
    finder = lane.finder
    return finder.limits or ([finder.likeliest] if finder.likeliest else [])


def _with_found(limits: Limits, lane: Lane) -> Limits | None:
    """None while the server has yet to relent, since that could take a second or an hour."""
    if not lane.finder.found and lane.finder.traffic.refused_in_a_row > 2:
        return None
    for kind, size, period, _ in _found_limits(lane):
        count = int(size)
        if kind is Kind.OPEN:
            limits = replace(limits, slots=min(limits.slots or count, count))
        else:
            count = max(count, round(1 / period)) if kind is Kind.BUCKET else count
            rate = Rate(count, period * count if kind is Kind.BUCKET else period)
            limits = replace(limits, rates=(*limits.rates, rate))
    return limits


def _count_found_charges(state: _LimiterState, lane: Lane, now: float) -> None:
    """Unless a set rate has brought the lane's recent starts along."""
    limit = next((each for each in _found_limits(lane) if each.kind is not Kind.OPEN), None)
    if limit is None or any(charge.unit is Unit.REQUESTS for charge in state.charges):
        return
    into = (now - limit.edge) % limit.period if limit.kind is Kind.FIXED else None
    starts = lane.finder.traffic.starts
    recent = starts[bisect_left(starts, now - (limit.span if into is None else into)) :]
    state.charges += [_PastCharge(Unit.REQUESTS, into or now - each, 1) for each in recent]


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


def _scaled(limits: Limits, scale: float, largest: tuple[int, int], latency: float) -> Limits:
    def scaled(rates: tuple[Rate, ...], least: int) -> tuple[Rate, ...]:
        found = []
        for rate in rates:
            exact = rate.amount / scale
            amount = rate.amount if scale == 1 else max(round(exact), min(least, rate.amount))
            margin = min(margins.WARM.seconds(rate.period), latency)
            found.append(Rate(amount, (rate.period + margin) * amount / exact))
        return tuple(found)

    requests, tokens = largest[0], largest[1] * _JOBS_PER_TOKEN_WINDOW
    rates, *token_rates = limits.windows()
    burst = limits.burst and max(round(limits.burst / scale), 1)
    both, inputs, outputs = (scaled(each, tokens) for each in token_rates)
    return Limits(limits.slots, scaled(rates, requests), burst, both, inputs, outputs)


def _model(situation: Situation) -> Scheduler:
    core, scale = Scheduler(Random(0)), situation.scale
    largest = (
        max((job.requests for job in situation.jobs), default=1) or 1,
        max((job.tokens for job in situation.jobs), default=1) or 1,
    )
    limits = {
        name: _scaled(limiter.limits, scale, largest, fmean(situation.latencies[None]))
        for name, limiter in situation.limiters.items()
    }
    core.configure(
        limits[None], lambda n: LaneRules(limits[n], Policy(), situation.limiters[n].shares), 0.0
    )
    for name, state in situation.limiters.items():
        limiter = core.limiter if name is None else core.lane(name, 0.0).limiter
        limiter.throttled_until = state.held_for if name else -inf
        owed = [0.0] * len(Unit)
        for unit, age, amount in state.charges:
            owed[unit] += amount / scale
            if owed[unit] >= 1:
                limiter.sliding(unit).record(int(owed[unit]), -age)
                owed[unit] %= 1
    return core


def simulate(situation: Situation) -> Forecast:
    core, random, scale = _model(situation), Random(0), situation.scale
    for running in situation.running:
        core.add(core.lane(running.lane, 0.0), 0.0, -1, JobSize(0))
    estimates: dict[str, list[int]] = {}
    for job in situation.jobs:
        job_size = JobSize(job.requests, job.tokens or NOT_STATED, 0, job.output)
        core.add(core.lane(job.lane, 0.0), 0.0, job.priority, job_size)
        estimates.setdefault(job.lane, []).append(job.tokens)
    kept = {
        lane: min(situation.settled_tokens[lane] * len(tokens) / sum(tokens), 4.0)
        for lane, tokens in estimates.items()
        if sum(tokens) and situation.settled_tokens.get(lane)
    }
    means = {name: sum(seen) / len(seen) for name, seen in situation.latencies.items()}
    slots = min(
        (limiter.limits.slots or inf for limiter in situation.limiters.values()), default=inf
    )
    ends: list[tuple[float, int, Attempt]] = []  # a heap by time, then by serial
    now, watched_at, bound = 0.0, None, Counter[str]()
    while core.unfinished:
        while attempt := core.start_next(now):
            core.arrived(attempt, now)
            key = attempt.lane.name if attempt.lane.name in means else None
            latency = random.choice(situation.latencies[key])
            if attempt.job < len(situation.running):
                latency = max(latency - situation.running[attempt.job].age, latency / 10)
            else:
                latency += (scale - 1) * means[key]
            if attempt.job - len(situation.running) == situation.watched:
                watched_at = now
            heappush(ends, (now + latency, attempt.serial, attempt))
        later = min(core.next_wake(), ends[0][0] if ends else inf)
        if later == inf:
            break
        if wait := core.run_wait(now):
            bound[wait.cause.value.replace("burst", "rate")] += int((later - now) * 1e6)
        now = max(now, later)
        while ends and ends[0][0] <= now:
            attempt = heappop(ends)[2]
            finding, cost = Finding(Verdict.SUCCEEDED), attempt.cost
            if share := kept.get(attempt.lane.name):
                finding.usage = Usage(
                    round(cost.input_tokens * share), round(cost.output_tokens * share)
                )
            core.end(attempt, core.decide(attempt, finding, now))
            core.release(attempt)
    windows = [cause for cause in ("rate", "tokens") if bound[cause] > 0.2e6 * now]
    cause = windows[0] if windows else ("slots" if bound["slots"] else "none")
    # A simulated job is `scale` jobs in a row, which overstates the tail after the last start.
    tail = (scale - 1) * means[None] * (0.5 if cause == "slots" and slots < inf else 1)
    return _checked(Forecast(max(now - tail, 0.0), cause, watched_at), situation)


def _checked(simulated: Forecast, situation: Situation) -> Forecast:
    seconds, cause, watched_at, _ = simulated
    is_by_a_window = cause in ("rate", "tokens")
    is_seeking = situation.doubt >= _DOUBT_WHILE_SEEKING
    doubt = 1.0 if is_by_a_window and not is_seeking else situation.doubt
    for floor in situation.floors:
        can_judge = not is_by_a_window or floor.pace.seconds > _WINDOWS_TO_JUDGE * floor.period
        if can_judge and floor.seconds > _CLEARLY_SLOWER * seconds:
            watched_at = watched_at and watched_at * floor.seconds / max(seconds, 1e-6)
            seconds, doubt = floor.seconds, max(doubt, floor.pace.doubt)
    return Forecast(seconds + situation.tail, cause, watched_at, doubt)
