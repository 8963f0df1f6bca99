"""Watching a run: samples for the plots, and the evidence for a diagnosis.

Two rhythms share the work. Each time the engine has tried to start jobs, but at most a hundred
times a second while any run, we look at what holds the best waiting job back: the binding. The
time until the next look is put down to it. A slower timer then takes a sample for the plots, and
stops soon after nothing moves, so that an idle run costs nothing.
"""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable
from math import nan
from pathlib import Path

import numpy as np

from scheduler.analysis.attempts import RESULT_OF_VERDICT, AttemptLog
from scheduler.analysis.percentiles import Percentiles, p50_and_p95
from scheduler.core.attempt import Attempt
from scheduler.core.jobs import DEFAULT_PRIORITY
from scheduler.core.scheduler import Scheduler
from scheduler.core.waits import Cause, Wait
from scheduler.engine.attempt import LiveAttempt
from scheduler.engine.engine import Engine
from scheduler.model.arrays import BAD, GOOD, THROTTLED
from scheduler.model.history import BINDINGS, SAMPLE_EVERY, History, Sample
from scheduler.model.tallies import Tallies
from scheduler.model.work import Outcome, Phase
from scheduler.session.studies import saved_history
from scheduler.store import meta
from scheduler.store.file import RunFile
from scheduler.store.writer import Writer
from scheduler.system.clock import monotonic

_LOOK_EVERY = 0.01
_QUIET_SAMPLES = 10  # taken once nothing moves, so that the curves come to rest
_MOST_LANES_SUMMED = 50
_BINDING_OF = {
    **dict.fromkeys((Cause.SLOTS, Cause.RAMP), "slots"),
    **dict.fromkeys((Cause.RATE, Cause.BURST, Cause.SHARED), "rate"),
    **dict.fromkeys((Cause.TOKENS, Cause.OUTRANKED), "tokens"),
    Cause.THROTTLED: "throttled",
    **dict.fromkeys((Cause.BACKOFF, Cause.BREAKER, Cause.OFFLINE), "retries"),
    **dict.fromkeys((Cause.PAUSED, Cause.TRIAL), "paused"),
    **dict.fromkeys((Cause.HELD, Cause.BUDGET, Cause.SUSPENDED), "held"),
    **dict.fromkeys((Cause.UNBOUNDED, Cause.TOO_LARGE), "held"),
}


def slot_limit(core: Scheduler) -> float:
    """The most that can run at once, given which lanes have work."""
    limit = float(core.limiter.limits.slots or np.inf)
    if len(core.lanes) <= _MOST_LANES_SUMMED:
        busy = [lane for lane in core.lanes if lane.queue.size or lane.limiter.active] or core.lanes
        own = [
            min(
                limiter.limits.slots or np.inf,
                limiter.adaptive.slots if limiter.adaptive else np.inf,
            )
            for limiter in (lane.limiter for lane in busy)
        ]
        limit = min(limit, sum(own) or np.inf)
    return limit if limit < np.inf else nan


def _awaited_core() -> float | None:
    """This thread's seconds so far in the system's run queue. Only Linux tells."""
    try:
        return int(Path("/proc/thread-self/schedstat").read_bytes().split()[1]) / 1e9
    except OSError:
        return None


class Observations:
    """What a run has been doing: its plots' history, its latest attempts and its tallies.

    It only reads the engine. `on_sample` listeners are called after each timed sample.
    """

    def __init__(self, engine: Engine, file: RunFile | None = None) -> None:
        self.history = History()
        self.attempts = AttemptLog()
        self.tallies = Tallies()
        self.latency = Percentiles()
        self.on_sample: list[Callable[[], None]] = []
        self._engine, self._file = engine, file
        self._latencies: list[float] = []
        self._window: list[list[float]] = []
        self._timer: asyncio.Handle | None = None
        self._quiet = 0
        self._peak = 0
        self._cpu = 0.0
        self._awaited: float | None = None
        self._tallied = 0.0
        self._binding: str | None = None
        self._looked = 0.0
        self._lately: defaultdict[str, float] = defaultdict(float)
        self._blocked_before: dict[str, float] | None = None

    @property
    def is_sampling(self) -> bool:
        return self._timer is not None

    def load(self) -> None:
        """Carry on from what the run file holds."""
        assert self._file is not None
        self.history, self.tallies = saved_history(self._file), self._file.meta(meta.TALLIES)

    def save(self, writer: Writer) -> None:
        writer.set_meta(meta.HISTORY, self.history.to_bytes())
        writer.set_meta(meta.TALLIES, self.tallies)

    def follow_engine(self) -> None:
        """For an engine that has no recorder to call `finished` and `pumped`."""
        engine, started = self._engine, dict[int, LiveAttempt]()

        def released(attempt: Attempt) -> None:
            if (live := started.pop(attempt.serial, None)) and live.result:
                self.finished(live, live.result[0], backoff=0.0)

        engine.on_start.append(lambda live: started.update({live.attempt.serial: live}))
        engine.on_release.append(released)
        engine.on_pump.append(lambda: self.pumped(monotonic()))

    def finished(self, live: LiveAttempt, outcome: Outcome, backoff: float) -> None:
        attempt, tallies = live.attempt, self.tallies
        started = live.sent or attempt.started
        took, result = live.ended - started, RESULT_OF_VERDICT.get(outcome.verdict.name, BAD)
        if result == GOOD:
            tallies.succeeded += 1
            self._latencies.append(took)
        elif result == BAD:
            tallies.failed += 1
        elif result == THROTTLED:
            tallies.throttled += 1
        if outcome.usage is not None:
            tallies.input_tokens += outcome.usage.input
            tallies.output_tokens += outcome.usage.output
        first_byte = live.first_byte - started if live.first_byte else -1
        row = (attempt.serial, attempt.job, attempt.lane.number, attempt.slot)
        times = (self._engine.wall(started), started - live.queued, first_byte, took, backoff)
        tokens = min(attempt.cost.tokens, 2**31 - 1)
        self.attempts.add((*row, *times, tokens, result), relative_phases(live))

    def pumped(self, now: float) -> None:
        core = self._engine.core
        self._peak = max(self._peak, core.limiter.active)
        if now - self._looked >= _LOOK_EVERY or not core.running:
            self._look(now)
        self._quiet = 0
        if self._timer is None and (core.unfinished or self.history.version):
            self._cpu, self._awaited = time.thread_time(), _awaited_core()
            self._tallied = now
            self._sample(before=True)
            self._tick()

    def close(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None
            now = monotonic()
            self._look(now)
            self._tally_cpu(now)
            self._sample()

    def _look(self, now: float) -> None:
        core, tallies = self._engine.core, self.tallies
        if self._binding is not None:
            seconds = now - self._looked
            tallies.binding[self._binding] = tallies.binding.get(self._binding, 0) + seconds
            self._lately[self._binding] += seconds
        self._looked, self._binding = now, None
        if core.unfinished and core.next_serial:
            wait = core.run_wait(now) if core.waiting else None
            self._binding = _BINDING_OF[wait.cause] if wait else "none"
            if wait and wait.detail:
                tallies.limit_names[self._binding] = _limit_name(wait)

    def _tally_cpu(self, now: float) -> None:
        """Since the last sample, for the share of that time in which there was work."""
        cpu, awaited = time.thread_time(), _awaited_core()
        if self._engine.core.running or self._peak:  # A busy run can have none open just now.
            interval = max(now - self._tallied, 1e-6)
            share = min(sum(self._lately.values()) / interval, 1)
            self.tallies.cpu += share * (cpu - self._cpu)
            self.tallies.starved += share * min(max(interval - SAMPLE_EVERY, 0), SAMPLE_EVERY)
            if awaited is not None and self._awaited is not None:
                self.tallies.awaited_core += share * (awaited - self._awaited)
        self._cpu, self._awaited, self._tallied = cpu, awaited, now

    def _tick(self) -> None:
        engine, now = self._engine, monotonic()
        core = engine.core
        self._look(now)
        self._tally_cpu(now)
        self._sample()
        moving = core.running or (core.waiting and self._binding not in (None, "paused", "held"))
        self._quiet = 0 if moving else self._quiet + 1
        self._timer = None
        if self._quiet < _QUIET_SAMPLES:
            self._timer = engine.loop.call_later(SAMPLE_EVERY, self._tick)
        for listener in self.on_sample:
            listener()

    def _sample(self, *, before: bool = False) -> None:
        engine, tallies = self._engine, self.tallies
        core, now = engine.core, engine.wall(monotonic())
        if before:  # Carry the last values across an idle stretch.
            if (last := self.history.last()) is not None:
                idle = last._replace(active=0, p50=nan, p95=nan, binding=BINDINGS.index("paused"))
                for moment in (last.time + 0.01, last.time + 2, now - 0.01):
                    if last.time < moment < now:
                        self.history.append(idle._replace(time=moment))
            return
        if self._blocked_before is None:
            self._blocked_before = tallies.blocked
        before_now, blocked = self._blocked_before, engine.senders.handlers.watchdog.blocked
        tallies.blocked = before_now | {k: v + before_now.get(k, 0) for k, v in blocked.items()}
        self.latency.add(self._latencies)
        self._window = [*self._window[-7:], self._latencies[-2000:]]
        self._latencies = []
        p50, p95 = p50_and_p95(np.concatenate(self._window))
        depth = [0, 0, 0]
        for priority, count in core.backlog.by_priority.items():
            depth[(priority >= DEFAULT_PRIORITY) + (priority > DEFAULT_PRIORITY)] += count
        binding = max(
            self._lately,
            key=self._lately.__getitem__,
            default=self._binding or ("paused" if core.limiter.paused else "none"),
        )
        totals = (tallies.succeeded, tallies.failed, tallies.throttled)
        tokens = tallies.input_tokens + tallies.output_tokens
        active = max(self._peak, core.limiter.active)
        rest = (p50, p95, tokens, core.budget.charged.confirmed, BINDINGS.index(binding))
        self.history.append(Sample._make((now, active, slot_limit(core), *depth, *totals, *rest)))
        self._peak = core.limiter.active
        self._lately.clear()


def relative_phases(live: LiveAttempt) -> list[Phase]:
    if not live.phases:
        return []
    zero = live.sent or live.attempt.started
    return [Phase(n, round(start - zero, 4), round(end - zero, 4)) for n, start, end in live.phases]


def _limit_name(wait: Wait) -> str:
    if wait.cause is Cause.SHARED:
        return wait.detail
    owner = f"{wait.lane}'s" if wait.lane else "the run's"
    noun = " slots" if wait.detail != "1" else " slot"
    return f"{owner} {wait.detail}{noun if wait.cause is Cause.SLOTS else ''}"
