"""Find out: trying a lane with 1, 2, 4, ... slots on its own jobs, and then with 1 again.

It only ever lowers the slots. A step measures the attempts that start while its slots are full, and
lasts until they have all ended, so that slow ones are not left out. The second step with one slot
shows whether the jobs or the server changed meanwhile. `analysis.capacity` reads the result.
"""

import time
from statistics import fmean, stdev

from scheduler.analysis.diagnosis import probe_in_words
from scheduler.core.attempt import Attempt, Verdict
from scheduler.core.lane import Lane
from scheduler.engine.attempt import LiveAttempt
from scheduler.engine.engine import Engine
from scheduler.model.errors import InputError
from scheduler.model.probe import Probe, Step
from scheduler.session.observations import Observations

_SAMPLES, _FEWEST_SAMPLES = 24, 4  # in a step
_SHORTEST_STEP, _LONGEST_STEP = 0.5, 6.0  # seconds, as far as the jobs allow
_MOST_SLOTS = 256


class _Trial:
    """One step while it is under way."""

    def __init__(self, slots: int, least: int, most: int, now: float) -> None:
        self.slots, self.least, self.most = slots, least, most  # the last two count samples
        self.open: dict[Attempt, LiveAttempt] = {}
        self.latencies: list[float] = []
        self.misses = 0  # starts in a row that did not fill the slots, and failures
        self._began, self._cpu = now, time.thread_time()

    @property
    def has_enough(self) -> bool:
        count, seconds = len(self.latencies) + len(self.open), sum(self.latencies) / self.slots
        is_long = count >= _FEWEST_SAMPLES and seconds >= _LONGEST_STEP
        return is_long or count >= (self.least if seconds >= _SHORTEST_STEP else self.most)

    @property
    def is_out_of_reach(self) -> bool:
        """Some other limit keeps the slots from filling, or the jobs fail."""
        return self.misses > 2 * self.slots + 10

    def result(self, now: float) -> Step | None:
        if (count := len(self.latencies)) < _FEWEST_SAMPLES:
            return None
        mean = max(fmean(self.latencies), 1e-6)
        error = max(stdev(self.latencies) / mean / count**0.5, 0.01)
        cpu = (time.thread_time() - self._cpu) / max(now - self._began, 1e-6)
        return Step(self.slots, count, round(mean, 6), round(error, 4), round(cpu, 3))


class Prober:
    """Carries out a run's probes, one at a time. Its findings go into the run's tallies."""

    def __init__(self, engine: Engine, observed: Observations) -> None:
        self._engine, self._observed = engine, observed
        self._lane: Lane | None = None
        self._trial: _Trial | None = None
        self._to_try: list[int] = []
        self._steps: list[Step] = []

    @property
    def is_going_on(self) -> bool:
        return self._lane is not None

    def begin(self, name: str | None) -> str:
        """On that lane, or on the one with the most jobs waiting. Raises InputError."""
        core = self._engine.core
        if self._lane is not None:
            raise InputError(f"it is already being found out, on {self._lane.name}")
        lanes = [core.lane_named[name]] if name else core.lanes
        lane = max(lanes, key=lambda each: each.queue.size, default=None)
        waiting = lane.queue.size if lane else 0
        limiters = (*lane.limiters, core.limiter) if lane else (core.limiter,)
        top = min(each.limits.slots or _MOST_SLOTS for each in limiters)
        if top < 2:
            raise InputError("finding out needs at least 2 slots to try")
        top = min(top, _MOST_SLOTS)
        while top > 2 and _jobs_needed(_ladder(top), _FEWEST_SAMPLES) > waiting:
            top = _ladder(top)[-3]
        if lane is None or _jobs_needed(_ladder(top), _FEWEST_SAMPLES) > waiting:
            needed = _jobs_needed(_ladder(2), _FEWEST_SAMPLES)
            raise InputError(f"finding out needs at least {needed} waiting jobs in one lane")
        self._lane, self._to_try, self._steps = lane, _ladder(top), []
        self._engine.on_start.append(self._started)
        self._engine.on_release.append(self._released)
        self._next_step(lane)
        return f"Began to find out how many {lane.name} serves at once, with 1 to {top} slots"

    def stop(self) -> None:
        """Give the slots back, and say what the steps so far show."""
        engine, lane = self._engine, self._lane
        if lane is None:
            return
        self._lane = self._trial = None
        # The engine may be going through its listeners just now.
        engine.loop.call_soon(engine.on_start.remove, self._started)
        engine.loop.call_soon(engine.on_release.remove, self._released)
        self._set_slots(lane, None)
        # The operator asked, so the answer is told as their actions are.
        engine.note("operator", probe_in_words(Probe(lane.name, self._steps)).removesuffix("."))

    def look(self) -> None:
        """The lane's jobs may have been cancelled, so that no release will come."""
        if self._lane is not None and not self._lane.queue.size and not self._lane.limiter.active:
            self.stop()

    def _started(self, live: LiveAttempt) -> None:
        lane, trial = self._lane, self._trial
        if live.attempt.lane is not lane or lane is None or trial is None:
            return
        if lane.limiter.active < trial.slots:
            trial.misses += 1
        elif not trial.has_enough and lane.queue.size >= trial.slots - 1:
            trial.open[live.attempt] = live

    def _released(self, attempt: Attempt) -> None:
        lane, trial = self._lane, self._trial
        if attempt.lane is not lane or lane is None or trial is None:
            return
        if (live := trial.open.pop(attempt, None)) and live.result:
            if live.result[0].verdict is Verdict.SUCCEEDED:
                trial.latencies.append(live.ended - (live.sent or attempt.started))
                trial.misses = 0
            else:
                trial.misses += 1
        is_cut_short = trial.is_out_of_reach or lane.queue.size < trial.slots - 1
        if trial.open or not (trial.has_enough or is_cut_short or not lane.queue.size):
            return
        if step := trial.result(self._engine.clock.now()):
            self._steps.append(step)
        if is_cut_short:
            self._to_try = self._to_try[-1:]
        if self._to_try and lane.queue.size:
            self._next_step(lane)
        else:
            self.stop()

    def _next_step(self, lane: Lane) -> None:
        spare = lane.queue.size - _jobs_needed(self._to_try, 0)
        most = max(spare // len(self._to_try), _FEWEST_SAMPLES)
        slots = self._to_try.pop(0)
        self._trial = _Trial(
            slots, min(max(_SAMPLES, 2 * slots), most), most, self._engine.clock.now()
        )
        self._set_slots(lane, slots)

    def _set_slots(self, lane: Lane, slots: int | None) -> None:
        lane.limiter.probe_slots = slots
        self._observed.tallies.probe = Probe(lane.name, list(self._steps), slots, len(self._to_try))
        self._engine.core.reconsider(lane)
        self._engine.pump_soon()


def _ladder(top: int) -> list[int]:
    return [*(2**n for n in range(top.bit_length()) if 1.5 * 2**n <= top), top, 1]


def _jobs_needed(ladder: list[int], samples: int) -> int:
    """Filling a step's slots takes some that are not measured, and so does waiting for the last."""
    return sum(samples + (3 * slots) // 2 for slots in ladder)
