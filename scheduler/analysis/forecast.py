"""When the run will end: the real core on a simulated clock, checked against the real pace.

The simulation has the limits that are set, advertised or found, and the latencies and retries seen
so far. In a long queue each simulated job stands for `scale` real attempts. It holds its slot that
much longer, and every window admits that many times fewer.

It knows nothing of holds, outages or this machine's own speed. So if the run has lately been
clearly slower than the simulation, the pace that it achieved decides.
"""

from collections import Counter
from heapq import heappop, heappush
from math import inf
from random import Random
from statistics import fmean
from typing import NamedTuple

from scheduler.analysis.situation import Situation
from scheduler.core import margins
from scheduler.core.attempt import Attempt, Finding, Verdict
from scheduler.core.limits import Limits, Rate, Unit
from scheduler.core.retry import Policy
from scheduler.core.scheduler import LaneRules, Scheduler
from scheduler.core.tokens import NOT_STATED, JobSize, Usage

_CLEARLY_SLOWER = 1.08
_WINDOWS_TO_JUDGE = 15  # Over fewer, a pace shows only where in a window the run is.
_DOUBT_WHILE_SEEKING = 1.6
_JOBS_PER_TOKEN_WINDOW = 20


class Forecast(NamedTuple):
    """How much longer a run will take, and how soon the job that was asked about will start."""

    seconds: float
    bound_by: str  # the cause that held starts back for longest, or "none"
    job_starts_in: float | None = None
    doubt: float = 1.0  # the factor by which `seconds` may be off, either way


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
    doubt = 1.0 if is_by_a_window else situation.doubt
    if situation.is_seeking:
        doubt = max(doubt, _DOUBT_WHILE_SEEKING)
    for floor in situation.floors:
        can_judge = not is_by_a_window or floor.pace.seconds > _WINDOWS_TO_JUDGE * floor.period
        if can_judge and floor.seconds > _CLEARLY_SLOWER * seconds:
            watched_at = watched_at and watched_at * floor.seconds / max(seconds, 1e-6)
            seconds, doubt = floor.seconds, max(doubt, floor.pace.doubt)
        elif floor.is_refused and not is_by_a_window:  # Its slow spells may come again.
            doubt = max(doubt, floor.pace.doubt)
    return Forecast(seconds + situation.tail, cause, watched_at, doubt)
