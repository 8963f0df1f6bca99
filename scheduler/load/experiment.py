"""One load test or sweep, from its first request to its result in the run file."""

import asyncio
import contextlib
import time
from collections import deque
from math import nan
from typing import Literal, Protocol

import numpy as np
from msgspec.structs import asdict, replace

from scheduler.config.routing import Router
from scheduler.load.engine import LoadEngine
from scheduler.load.tally import Tally, succeeded
from scheduler.load.targets import Mix, Targets
from scheduler.model.arrays import Floats
from scheduler.model.errors import InputError
from scheduler.model.history import SAMPLE_EVERY, History, Sample
from scheduler.model.load_profile import Profile
from scheduler.model.load_result import LoadProgress, LoadResult, LoadStep, find_capacity, find_knee
from scheduler.model.wording import duration
from scheduler.system.clock import monotonic
from scheduler.system.open_files import fit_open_files

# Errors abort a test only when judged on this many requests, over this many seconds.
_ERROR_WINDOW = 5.0
_FEWEST_TO_JUDGE = 100


class ExperimentHost(Protocol):
    """What a load test needs from the run that it is part of. No method may block."""

    def note(self, kind: Literal["operator", "system"], text: str) -> None:
        """Add an event to the run's log."""

    def wall_time(self) -> float:
        """Now, in seconds since the epoch, on the same clock as the run's events."""

    def keep_awake(self, awake: bool) -> None:
        """Keep the computer from sleeping, or let it."""

    def store_samples(self, samples: bytes) -> None:
        """Four little-endian doubles for each request: due, sent, ended and status."""

    def store_result(self, result: LoadResult, history: History) -> None:
        """Called once, after the last samples."""


class Experiment:
    """One load test or sweep. It runs once, and can be steered while it does.

    Raises InputError, before anything is sent, if the test cannot be made as it is asked for.
    """

    def __init__(
        self, host: ExperimentHost, targets: Targets, profile: Profile, router: Router
    ) -> None:
        if router.settings.budget is not None:
            raise InputError(
                "a load test cannot keep to a budget: clear the budget, and bound the test by its "
                "rate and duration"
            )
        self.profile = profile
        self.targets = targets
        self.title = f"{targets.title}: {profile.describe()}"
        self.history = History()
        self.steps: list[LoadStep] = []
        self.tally = Tally()
        self.engine: LoadEngine | None = None
        self.paused = False
        self.aborted: str | None = None
        self._host = host
        self._mix = Mix(targets, profile, router)
        self._stopping = False
        self._totals = np.zeros(3)
        self._recent: deque[tuple[int, int]] = deque(maxlen=int(_ERROR_WINDOW / SAMPLE_EVERY))
        self._latencies: deque[Floats] = deque(maxlen=4)
        self._began = monotonic()
        self._last_end = 0.0

    def progress(self) -> LoadProgress:
        profile, engine = self.profile, self.engine
        stage = _stage_of(profile, profile.sweep_values[0] if profile.sweep else None)
        load, seconds = stage.rate or stage.slots or 1, -profile.warm_up
        if engine is not None:
            load, seconds = engine.load, engine.seconds
        phase: Literal["warming up", "offering", "draining"] = "offering"
        if self._stopping or (not engine.offering if engine else self.steps):
            phase = "draining"
        elif seconds < 0:
            phase = "warming up"
        steps_done = len(self.steps) + min(max(seconds / profile.duration, 0), 1)
        return LoadProgress(
            title=self.title,
            profile=profile,
            phase=phase,
            paused=self.paused,
            load=load,
            unit="/s" if stage.rate else " slots",
            sent=self.tally.sent,
            failed=self.tally.failed,
            steps_done=len(self.steps),
            fraction_done=min(steps_done / (len(profile.sweep_values) or 1), 1),
        )

    def set_paused(self, paused: bool) -> None:
        self.paused = paused
        if self.engine:
            self.engine.set_paused(paused)
        self._host.note("operator", f"{'Paused' if paused else 'Resumed'} the load test")

    def take_over(self, value: float) -> None:
        if self.engine:
            self.engine.take_over(value)
            unit = "/s" if self.engine.schedule else " slots"
            self.title = f"{self.targets.title}: by the dial, ending at {value:g}{unit}"
            self._host.note("operator", f"Turned the load to {value:g}{unit}")

    def stop(self) -> None:
        """The first call lets open requests finish, and the second does not."""
        if self.engine:
            (self.engine.abort if self._stopping else self.engine.stop_offering)()
        self._stopping = True

    async def run(self) -> LoadResult:
        profile = self.profile
        fit_open_files(profile.max_open)
        self._host.note("operator", f"Began a load test of {self.title}")
        self._sample(None)
        try:
            for setting in profile.sweep_values if profile.sweep else [None]:
                step = await self._stage(_stage_of(profile, setting))
                self.steps.append(replace(step, setting=setting))
                if self._stopping or (profile.sweep and self._is_well_past_bounds()):
                    break
        finally:
            self._host.keep_awake(False)
            await self._mix.close()
        result = self.result()
        self._host.store_result(result, self.history)
        self._host.note("system", f"The load test ended. {result.verdict()}")
        return result

    async def _stage(self, stage: Profile) -> LoadStep:
        engine = self.engine = LoadEngine(stage, self._mix)
        engine.set_paused(self.paused)
        tally = self.tally = Tally()
        self._recent.clear()
        self._last_end = 0.0
        try:
            while not engine.finished:
                cpu = time.thread_time()
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(SAMPLE_EVERY):
                        await engine.until(lambda: engine.finished)
                tally.cpu += (time.thread_time() - cpu) * (engine.seconds > 0)
                self._host.keep_awake(not self.paused)
                self._collect(engine, tally)
                self._abort_if_past_bounds(engine)
        finally:
            engine.abort()
            await engine.close()
        offered_for = min(engine.seconds, stage.duration)
        # Replies that drain after the end took time too, so a backlog cannot inflate throughput.
        drained_for = self._last_end - (tally.service.quantile(0.0) if tally.service.count else 0)
        tally.seconds = max(offered_for, drained_for)
        result = tally.summary(waits_for_slots=bool(stage.rate and stage.slots))
        if stage.rate and not stage.slots:
            result = replace(result, rate=round(tally.sent / max(offered_for, 1e-6), 3))
        self.engine = None
        return result

    def _collect(self, engine: LoadEngine, tally: Tally) -> None:
        rows = np.frombuffer(engine.samples.tobytes()).reshape(-1, 4)
        del engine.samples[:]
        good, refused = succeeded(rows[:, 3]), rows[:, 3] == 429
        self._totals += (good.sum(), (~good & ~refused).sum(), refused.sum())
        self._recent.append((len(rows), int((~good).sum())))
        self._latencies.append((rows[:, 2] - rows[:, 0])[good])
        if len(counted := rows[rows[:, 0] >= engine.zero - 1e-9]):
            tally.add(counted)
            self._last_end = float(counted[:, 2].max()) - engine.zero
            stored = (counted - (self._began, self._began, self._began, 0)).astype("<f8").tobytes()
            self._host.store_samples(stored)
        tally.dropped = engine.dropped
        self._sample(engine)

    def _sample(self, engine: LoadEngine | None) -> None:
        now = self._host.wall_time()
        if engine is None:
            self.history.append(Sample(now))
            return
        recent = np.concatenate(self._latencies)
        p50, p95 = np.quantile(recent, (0.5, 0.95)) if len(recent) else (nan, nan)
        good, failed, throttled = self._totals
        core, limit = engine.core, engine.core.limiter.limits.slots or nan
        sample = Sample(
            now, engine.peak, limit, 0, core.waiting, 0, good, failed, throttled, p50, p95
        )
        self.history.append(sample)
        engine.peak = core.limiter.active

    def _abort_if_past_bounds(self, engine: LoadEngine) -> None:
        ended, failed = map(sum, zip(*self._recent, strict=True))
        judged = len(self._recent) == self._recent.maxlen and ended >= _FEWEST_TO_JUDGE
        if self.aborted or not engine.offering:
            return
        if engine.schedule and engine.core.unfinished > self.profile.max_open:
            self.aborted = f"more than {self.profile.max_open:,} requests were open or waiting"
        elif judged and failed / ended > self.profile.max_errors:
            self.aborted = f"{failed / ended:.0%} of the requests of the last 5 s failed"
        if self.aborted:
            self._stopping = True
            engine.abort()

    def _is_well_past_bounds(self) -> bool:
        last_two = [step for step in self.steps if step.valid][-2:]
        return len(last_two) == 2 and all(s.broken_thresholds(self.profile) for s in last_two)

    def result(self) -> LoadResult:
        """Of the steps that have ended. There must be at least one."""
        profile, steps, title = self.profile, self.steps, self.title
        knee = capacity = None
        if profile.sweep:
            knee, capacity = find_knee(steps), find_capacity(steps, profile)
        elif self._stopping:
            title = f"{title}, stopped after {duration(steps[0].seconds)}"
        shown = next((step for step in steps if step.setting == (capacity or knee)), steps[-1])
        return LoadResult(
            **asdict(shown),
            title=title,
            lane=self.targets.jobs[0][1],
            aborted=self.aborted,
            profile=profile,
            steps=list(steps) if profile.sweep else [],
            knee=knee,
            capacity=capacity,
            breaches=steps[0].broken_thresholds(profile) if capacity is None else [],
        )


def _stage_of(profile: Profile, setting: float | None) -> Profile:
    if setting is None:
        return profile
    if profile.sweep == "slots":
        return replace(profile, slots=int(setting), rate=None)
    return replace(profile, rate=setting, shape="constant")
