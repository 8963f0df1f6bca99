"""When the run will end: the real core on a simulated clock, with the latencies seen so far.

In a long queue each simulated job stands for `scale` real ones. It holds its slot that much
longer, and every window admits that many times fewer.
"""

from collections import Counter
from dataclasses import dataclass, field, replace
from heapq import heappop, heappush
from itertools import islice
from math import inf
from random import Random
from typing import NamedTuple

import numpy as np

from scheduler.config.routing import Router
from scheduler.core.attempt import Attempt, Finding, Verdict
from scheduler.core.limiter import Limiter
from scheduler.core.limits import Limits, Rate, Unit
from scheduler.core.retry import Policy
from scheduler.core.scheduler import LaneRules, Scheduler
from scheduler.core.states import BACKOFF, QUEUED
from scheduler.core.tokens import NOT_STATED, JobSize, Usage
from scheduler.model.arrays import GOOD, Attempts
from scheduler.model.settings import LIMIT_FIELDS
from scheduler.senders.http.sender import WARM_MARGIN
from scheduler.system.clock import monotonic

_SIMULATED_JOBS = 600
_LATENCIES_USED = 400
_THROTTLE_MEMORY = 10.0
_JOBS_PER_TOKEN_WINDOW = 20


class Forecast(NamedTuple):
    """How much longer a run will take, and how soon the job that was asked about will start."""

    seconds: float
    bound_by: str  # the cause that held starts back for longest, or "none"
    job_starts_in: float | None = None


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


def capture(
    core: Scheduler, router: Router, attempts: Attempts, watch: int | None = None
) -> Situation | None:
    """None until something has succeeded. `router` holds the stated limits to assume."""
    good = attempts[-20 * _LATENCIES_USED :]
    good = good[good["result"] == GOOD]
    if not len(good) or not core.unfinished:
        return None
    now, table = monotonic(), core.jobs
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
    situation = Situation(max(len(waiting) / (count or 1), 1), jobs, running)
    situation.watched = ordered.index(watch) if watch is not None and watch in sample else None
    situation.limiters[None] = _limiter_state(core.limiter, router.settings.limits(), now)
    situation.latencies[None] = good["took"][-_LATENCIES_USED:].tolist()
    names = list({*(job.lane for job in jobs), *(each.lane for each in running)})
    for name in names:
        rules, lane = router.config(name).rules, core.lane_named.get(name)
        names += [shared for shared in rules.shares if shared not in names]
        situation.limiters[name] = _limiter_state(
            lane.limiter if lane else Limiter(name), rules.limits, now
        )
        situation.limiters[name].shares = rules.shares
        if lane and len(names) < 50 and len(own := good[good["lane"] == lane.number]):
            situation.latencies[name] = own["took"][-_LATENCIES_USED:].tolist()
            situation.settled_tokens[name] = float(own["tokens"][-_LATENCIES_USED:].mean())
            if now - lane.throttled_at < _THROTTLE_MEMORY and len(own) > 20:
                # A server that throttles sets the pace itself, whatever the limits say.
                span = (
                    float(np.ptp(own["started"][-_LATENCIES_USED:]))
                    + lane.limiter.throttled_until
                    - lane.throttled_at
                )
                pace = Rate(10, 10 * max(span, 0.01) / len(own[-_LATENCIES_USED:]))
                limits = situation.limiters[name].limits
                situation.limiters[name].limits = replace(limits, rates=(*limits.rates, pace))
    return situation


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
        if limiter.adaptive.rate:
            windows[Unit.REQUESTS].append(Rate(10, 10 / limiter.adaptive.rate))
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


def _scaled(limits: Limits, scale: float, largest: tuple[int, int]) -> Limits:
    def scaled(rates: tuple[Rate, ...], least: int) -> tuple[Rate, ...]:
        found = []
        for rate in rates:
            exact = rate.amount / scale
            amount = rate.amount if scale == 1 else max(round(exact), min(least, rate.amount))
            found.append(Rate(amount, (rate.period + WARM_MARGIN) * amount / exact))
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
        name: _scaled(limiter.limits, scale, largest)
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
    return Forecast(max(now - tail, 0.0), cause, watched_at)
