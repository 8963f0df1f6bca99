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
from math import inf
from pathlib import Path

from scheduler.analysis.attempts import RESULT_OF_VERDICT, AttemptLog
from scheduler.core.attempt import Attempt
from scheduler.core.waits import Cause, Wait
from scheduler.engine.attempt import LiveAttempt
from scheduler.engine.engine import Engine
from scheduler.model.arrays import BAD, GOOD, THROTTLED
from scheduler.model.history import History
from scheduler.model.probe import Probe
from scheduler.model.samples import SAMPLE_EVERY
from scheduler.model.tallies import Tallies
from scheduler.model.wording import possessive
from scheduler.model.work import Outcome, Phase
from scheduler.session.lane_watch import LaneWatch
from scheduler.session.reply_times import ReplyTimes
from scheduler.session.sampling import Sampler
from scheduler.store import meta
from scheduler.store.file import RunFile
from scheduler.store.plots import HistorySaver, new_history, saved_history
from scheduler.store.writer import Writer
from scheduler.system.clock import monotonic

_LOOK_EVERY = 0.01
_QUIET_SAMPLES = 10  # taken once nothing moves, so that the curves come to rest
_AWAY_AFTER = 10.0  # between two samples: the machine slept
_LULL = 0.35
_LIMIT_LINGERS = 1.0
_LIMITS = frozenset({Cause.SLOTS, Cause.RATE, Cause.BURST, Cause.TOKENS, Cause.SHARED, Cause.FOUND})
# The names by which a diagnosis knows them.
_BINDING_OF = {
    **dict.fromkeys((Cause.SLOTS, Cause.RAMP, Cause.PROBE), "slots"),
    **dict.fromkeys((Cause.RATE, Cause.BURST, Cause.SHARED), "rate"),
    **dict.fromkeys((Cause.TOKENS, Cause.OUTRANKED), "tokens"),
    **dict.fromkeys((Cause.THROTTLED, Cause.FOUND), "throttled"),
    **dict.fromkeys((Cause.BACKOFF, Cause.BREAKER, Cause.OFFLINE), "retries"),
    **dict.fromkeys((Cause.PAUSED, Cause.TRIAL), "paused"),
    **dict.fromkeys((Cause.HELD, Cause.BUDGET, Cause.SUSPENDED), "held"),
    **dict.fromkeys((Cause.UNBOUNDED, Cause.TOO_LARGE), "held"),
}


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
        self.lanes = LaneWatch(engine.core)
        self.sampler = Sampler(engine, self.lanes, new_history(file) if file else History())
        self.attempts = AttemptLog()
        self.tallies = Tallies()
        self.times = ReplyTimes()
        self.on_sample: list[Callable[[], None]] = []
        self.steady_since = 0.0  # the last pause, probe, idle spell or change of limits
        self._engine, self._file = engine, file
        self._unsettle()
        engine.on_configure.append(self._unsettle)
        self._saver = HistorySaver()
        self._timer: asyncio.Handle | None = None
        self._quiet = 0
        self._peak = 0
        self._cpu = 0.0
        self._awaited: float | None = None
        self._tallied = 0.0
        self._binding: str | None = None
        self._limit = ""  # the name of the one that binds
        self._looked = 0.0
        self._lately = 0.0  # the seconds since the last sample in which there was work
        self._cause: Cause | None = None
        self._waited: defaultdict[Cause | None, float] = defaultdict(float)
        self._last_limit: tuple[Wait | None, float] = (None, 0.0)
        self._blocked_before: dict[str, float] | None = None

    @property
    def history(self) -> History:
        return self.sampler.history

    @property
    def is_sampling(self) -> bool:
        return self._timer is not None

    def load(self) -> None:
        """Carry on from what the run file holds."""
        assert self._file is not None
        self.sampler = Sampler(self._engine, self.lanes, saved_history(self._file))
        self.tallies = self._file.meta(meta.TALLIES)
        if probe := self.tallies.probe:  # A crash may have cut it short.
            self.tallies.probe = Probe(probe.lane, probe.steps)

    def up_to_date_tallies(self) -> Tallies:
        found = self.tallies.found
        for lane in self._engine.core.lanes:
            if lane.finder.found:
                found[lane.name] = lane.finder.in_words()
            elif lane.name in found and not (
                lane.limiter.limits.rates or lane.limiter.limits.slots
            ):
                del found[lane.name]  # It is gone, and not just kept as a setting.
        return self.tallies

    def save(self, writer: Writer) -> None:
        self._saver.save(self.history, writer)
        writer.set_meta(meta.TALLIES, self.up_to_date_tallies())

    def recent_limit(self, now: float) -> Wait | None:
        """The limit that bound a moment ago. At the instant when a start is due, none does."""
        wait, seen = self._last_limit
        return wait if now - seen < _LIMIT_LINGERS else None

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
            counted = outcome.usage.output if outcome.usage else 0
            tallies.answer_tokens += live.tokens.tokens(counted) if live.tokens else counted
            self.times.add(took)
            if live.tokens:
                self.times.add_stream(live.tokens.first - started, live.tokens.gap(counted))
            self.lanes.saw_success(attempt.lane)
        elif result == BAD:
            tallies.failed += 1
            self.lanes.saw_failure(attempt.lane)
        elif result == THROTTLED:
            tallies.throttled += 1
        if (usage := outcome.usage) is not None:
            tallies.input_tokens += usage.input
            tallies.output_tokens += usage.output
        self.sampler.finished(live, result, took, usage.input + usage.output if usage else 0)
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
        if self._timer is None and self._has_news():
            self._cpu, self._awaited = time.thread_time(), _awaited_core()
            self._tallied = now
            self.sampler.bridge(now)
            self._tick()

    def close(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None
            now = monotonic()
            self._look(now)
            self._tally_cpu(now)
            self._sample(now)

    def _unsettle(self) -> None:
        self.steady_since = self._engine.clock.wall_now() - _LOOK_EVERY

    def _has_news(self) -> bool:
        """Reopening a finished run must not stretch its plots to the present."""
        core, last = self._engine.core, self.history.last
        return bool(core.unfinished or (last and last.urgent + last.normal + last.low))

    def _look(self, now: float) -> None:
        core, tallies, seconds = self._engine.core, self.tallies, now - self._looked
        if self._binding is not None:
            tallies.add_wait(self._binding, self._limit, seconds)
            self._lately += seconds
        if self._binding in (None, "paused", "held") or self._cause is Cause.PROBE:
            self._unsettle()
        if self._timer is not None:
            self._waited[self._cause] += seconds
        wait = core.run_wait(now) if core.waiting or core.limiter.paused else None
        self._looked, self._binding, self._cause = now, None, wait and wait.cause
        if (
            wait
            and wait.cause is Cause.FOUND
            and not wait.detail
            and _LULL < wait.until - now < inf
        ):
            self._unsettle()  # The search for a limit will not go on like this.
        if wait and wait.cause in _LIMITS:
            self._last_limit = (wait, now)
        if core.unfinished and core.next_serial:
            wait = wait if core.waiting else None
            self._binding = _BINDING_OF[wait.cause] if wait else "none"
            self._limit = _limit_name(wait) if wait and wait.cause in _LIMITS else ""

    def _tally_cpu(self, now: float) -> None:
        """Since the last sample, for the share of that time in which there was work."""
        cpu, awaited = time.thread_time(), _awaited_core()
        if self._engine.core.running or self._peak:  # A busy run can have none open just now.
            interval = max(now - self._tallied, 1e-6)
            share = min(self._lately / interval, 1)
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
        self._sample(now)
        moving = core.running or (core.waiting and self._binding not in (None, "paused", "held"))
        self._quiet = 0 if moving else self._quiet + 1
        self._timer = None
        if self._quiet < _QUIET_SAMPLES:
            self._timer = engine.loop.call_later(SAMPLE_EVERY, self._tick)
        for listener in self.on_sample:
            listener()

    def _sample(self, now: float) -> None:
        engine, tallies = self._engine, self.tallies
        if self._blocked_before is None:
            self._blocked_before = tallies.blocked
        before_now, blocked = self._blocked_before, engine.senders.handlers.watchdog.blocked
        tallies.blocked = before_now | {k: v + before_now.get(k, 0) for k, v in blocked.items()}
        self.times.turn()
        if self._file is not None:
            last = self.history.last
            if last is not None and engine.wall(now) - last.time > _AWAY_AFTER:
                self.sampler.bridge(now, was_away=True)
            waited = self._waited or {self._cause: 1.0}
            self.sampler.sample(now, tallies, self.times.recent(), waited)
        self._peak = engine.core.limiter.active
        self._lately = 0.0
        self._waited.clear()


def relative_phases(live: LiveAttempt) -> list[Phase]:
    if not live.phases:
        return []
    zero = live.sent or live.attempt.started
    return [Phase(n, round(start - zero, 4), round(end - zero, 4)) for n, start, end in live.phases]


def _limit_name(wait: Wait) -> str:
    if wait.cause is Cause.FOUND:
        return wait.lane or ""
    if wait.cause is Cause.SHARED or not wait.detail:
        return wait.detail
    owner = possessive(wait.lane or "the run")
    noun = " slots" if wait.detail != "1" else " slot"
    return f"{owner} {wait.detail}{noun if wait.cause is Cause.SLOTS else ''}"
