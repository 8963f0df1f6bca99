"""One load test or sweep, from its first request to its result in the run file.

A plain test is one step, and a sweep is one for each of its values. Each step gets a new
`LoadEngine` and a new `Tally`, and drains before the next begins, so no step inherits a backlog.
They share one `Mix`, and with it the connections and tokens.

The engine only gathers samples. Four times a second they are taken as a batch, to be counted,
plotted, stored, and checked against the bounds that abort a test. So none of that is paid for
request by request. The run is reached only through `ExperimentHost`.
"""

import asyncio
import contextlib
import time
from collections import deque
from math import nan
from typing import Literal, NamedTuple, Protocol

import numpy as np
from msgspec.structs import asdict, replace

from scheduler.analysis.percentiles import p50_and_p95
from scheduler.config.routing import Router
from scheduler.load.engine import LoadEngine
from scheduler.load.mix import Mix
from scheduler.load.settings import refuse_budget, unused_settings
from scheduler.load.tally import Tally
from scheduler.load.targets import Targets
from scheduler.model.arrays import Floats
from scheduler.model.errors import InputError
from scheduler.model.history import History
from scheduler.model.load_profile import Profile
from scheduler.model.load_result import LoadProgress, LoadResult, LoadStep, find_capacity, find_knee
from scheduler.model.samples import SAMPLE_EVERY, Sample
from scheduler.model.wording import duration
from scheduler.system.clock import monotonic
from scheduler.system.open_files import fit_open_files

# Errors abort a test only when judged on this many requests, over this many seconds.
_ERROR_WINDOW = 5.0
_FEWEST_TO_JUDGE = 100


class _Counts(NamedTuple):
    ended: int
    failed: int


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
        refuse_budget(router.settings)
        self.profile = profile
        self.targets = targets
        self.title = f"{targets.title}: {profile.describe()}"
        self.notice: str | None = None  # for the user, before the test begins
        if unused := unused_settings(router, targets.lanes):
            self.notice = f"These settings do not apply to a load test: {', '.join(unused)}"
        self.history = History()
        self.steps: list[LoadStep] = []
        self.tally = Tally()
        self.engine: LoadEngine | None = None
        self.paused = False
        self.aborted: str | None = None
        self._host = host
        self._mix = Mix(targets, profile, router)
        self._masker = router.secrets.masker
        self._stopping = False
        self._fetching: asyncio.Task[None] | None = None
        self._succeeded = self._failed = self._throttled = 0  # in all steps, for the plots
        self._recent: deque[_Counts] = deque(maxlen=int(_ERROR_WINDOW / SAMPLE_EVERY))
        self._latencies: deque[Floats] = deque(maxlen=4)
        self._began = monotonic()
        self._last_end = 0.0

    def progress(self) -> LoadProgress:
        profile, engine = self.profile, self.engine
        step_profile = _profile_of_step(profile, profile.sweep_values[0] if profile.sweep else None)
        load, seconds = step_profile.rate or step_profile.slots or 1, -profile.warm_up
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
            notice=self.notice,
            profile=profile,
            phase=phase,
            paused=self.paused,
            load=load,
            unit="/s" if step_profile.rate else " slots",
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
        """Turn the dial: from now on offer this rate, or these slots in a closed model."""
        if self.engine:
            self.engine.take_over(value)
            unit = "/s" if self.engine.schedule else " slots"
            self.title = f"{self.targets.title}: by the dial, ending at {value:g}{unit}"
            self._host.note("operator", f"Turned the load to {value:g}{unit}")

    def stop(self) -> None:
        """The first call lets open requests finish, and the second does not."""
        if self._fetching:
            self._fetching.cancel()
        if self.engine and self._stopping:
            self.engine.abort()
        elif self.engine:
            self.engine.stop_offering()
        self._stopping = True

    async def run(self) -> LoadResult:
        """Raises InputError, with nothing sent, if a token command gives no token."""
        profile = self.profile
        fit_open_files(profile.max_open)
        try:
            await self._fetch_tokens()
            self._host.note("operator", f"Began a load test of {self.title}")
            if self.notice:
                self._host.note("system", self.notice)
            self.history.append(Sample(self._host.wall_time()))
            for setting in profile.sweep_values if profile.sweep else [None]:
                step = await self._run_step(_profile_of_step(profile, setting))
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

    async def _fetch_tokens(self) -> None:
        """First, so that no request is timed with a token command. A stop ends the wait."""
        fetching = self._fetching = asyncio.create_task(self._mix.fetch_tokens())
        try:
            await asyncio.wait([fetching])
            if not fetching.cancelled():
                fetching.result()
        except InputError as error:
            raise InputError(self._masker.everything(str(error))) from None
        finally:
            fetching.cancel()

    async def _run_step(self, step_profile: Profile) -> LoadStep:
        engine = self.engine = LoadEngine(step_profile, self._mix)
        engine.set_paused(self.paused)
        if self._stopping:
            engine.stop_offering()
        tally = self.tally = Tally()
        self._recent.clear()
        self._last_end = 0.0
        try:
            while not engine.finished:
                cpu = time.thread_time()
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(SAMPLE_EVERY):
                        await engine.until(lambda: engine.finished)
                if engine.seconds > 0:
                    tally.cpu += time.thread_time() - cpu
                self._host.keep_awake(not self.paused)
                self._collect(engine, tally)
                self._abort_if_past_bounds(engine)
        finally:
            engine.abort()
            await engine.close()
        offered_for = min(max(engine.seconds, 0), step_profile.duration)
        # Replies that drain after the end took time too, so a backlog cannot inflate throughput.
        drained_for = self._last_end - (tally.service.quantile(0.0) if tally.service.count else 0)
        tally.seconds = max(offered_for, drained_for)
        result = tally.summary(waits_for_slots=bool(step_profile.rate and step_profile.slots))
        if step_profile.rate and not step_profile.slots:
            result = replace(result, rate=round(tally.sent / max(offered_for, 1e-6), 3))
        self.engine = None
        return result

    def _collect(self, engine: LoadEngine, tally: Tally) -> None:
        """The plots and the check on errors see every request. The result skips the warm-up."""
        samples = engine.take_samples()
        succeeded = int(samples.succeeded.sum())
        throttled = int((~samples.succeeded & (samples.status == 429)).sum())
        self._succeeded += succeeded
        self._throttled += throttled
        self._failed += samples.size - succeeded - throttled
        self._recent.append(_Counts(samples.size, samples.size - succeeded))
        self._latencies.append((samples.ended - samples.due)[samples.succeeded])
        counted = samples.due_from(engine.zero)
        if counted.size:
            tally.add(counted)
            self._last_end = float(counted.ended.max()) - engine.zero
            self._host.store_samples(counted.to_bytes(self._began))
        tally.dropped = engine.dropped
        self._plot(engine)

    def _plot(self, engine: LoadEngine) -> None:
        recent, limiter = np.concatenate(self._latencies), engine.core.limiter
        p50, p95 = p50_and_p95(recent)
        sample = Sample(
            self._host.wall_time(),
            active=engine.peak,
            limit=limiter.limits.slots or nan,
            normal=engine.core.waiting,
            succeeded=self._succeeded,
            failed=self._failed,
            throttled=self._throttled,
            p50=p50,
            p95=p95,
        )
        self.history.append(sample)
        engine.peak = limiter.active

    def _abort_if_past_bounds(self, engine: LoadEngine) -> None:
        if self.aborted or not engine.offering:
            return
        ended = sum(counts.ended for counts in self._recent)
        failed = sum(counts.failed for counts in self._recent)
        judged = len(self._recent) == self._recent.maxlen and ended >= _FEWEST_TO_JUDGE
        if engine.cannot_send:
            self.aborted = self._masker.everything(engine.cannot_send)
        elif engine.schedule and engine.core.unfinished > self.profile.max_open:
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
            lane=self.targets.requests[0].lane,
            aborted=self.aborted,
            profile=replace(profile, timeout=self._mix.longest_timeout),
            steps=list(steps) if profile.sweep else [],
            knee=knee,
            capacity=capacity,
            breaches=steps[0].broken_thresholds(profile) if capacity is None else [],
        )


def _profile_of_step(profile: Profile, setting: float | None) -> Profile:
    if setting is None:
        return profile
    if profile.sweep == "slots":
        return replace(profile, slots=int(setting), rate=None)
    return replace(profile, rate=setting, shape="constant")
