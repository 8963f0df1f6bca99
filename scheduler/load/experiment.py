"""One load test or sweep, from its first request to its result in the run file."""

import asyncio
import contextlib
import time
from collections import deque
from math import nan
from typing import Any

import msgspec
import numpy as np

from scheduler.config.routing import Router
from scheduler.load import sweep
from scheduler.load.engine import LoadEngine
from scheduler.load.profile import Profile
from scheduler.load.tally import Tally, succeeded
from scheduler.load.targets import Mix, Targets
from scheduler.model.arrays import Floats
from scheduler.model.errors import InputError
from scheduler.model.history import SAMPLE_EVERY, History, Sample
from scheduler.model.wording import duration
from scheduler.session.session import Session
from scheduler.system.clock import monotonic
from scheduler.system.open_files import fit_open_files

# Errors abort a test only when judged on this many requests, over this many seconds.
_ERROR_WINDOW = 5.0
_FEWEST_TO_JUDGE = 100


class Experiment:
    def __init__(self, run: Session, targets: Targets, profile: Profile, router: Router) -> None:
        if router.settings.budget is not None:
            raise InputError(
                "a load test cannot keep to a budget: clear the budget, and bound the test by its "
                "rate and duration"
            )
        self.profile = profile
        self.targets = targets
        self.title = f"{targets.title}: {profile.describe()}"
        self.history = History()
        self.steps: list[dict[str, Any]] = []
        self.tally = Tally()
        self.engine: LoadEngine | None = None
        self.paused = False
        self.aborted: str | None = None
        self._run = run
        self._mix = Mix(targets, profile, router)
        self._stopping = False
        self._totals = np.zeros(3)
        self._recent: deque[tuple[int, int]] = deque(maxlen=int(_ERROR_WINDOW / SAMPLE_EVERY))
        self._latencies: deque[Floats] = deque(maxlen=4)
        self._began = monotonic()
        self._last_end = 0.0

    @property
    def fraction_done(self) -> float:
        within = min(max(self.engine.seconds / self.profile.duration, 0), 1) if self.engine else 0
        return min((len(self.steps) + within) / (len(self.profile.sweep_values) or 1), 1)

    def set_paused(self, paused: bool) -> None:
        self.paused = paused
        if self.engine:
            self.engine.set_paused(paused)
        self._run.engine.note("operator", f"{'Paused' if paused else 'Resumed'} the load test")

    def take_over(self, value: float) -> None:
        if self.engine:
            self.engine.take_over(value)
            unit = "/s" if self.engine.schedule else " slots"
            self.title = f"{self.targets.title}: by the dial, ending at {value:g}{unit}"
            self._run.engine.note("operator", f"Turned the load to {value:g}{unit}")

    def stop(self) -> None:
        """The first call lets open requests finish, and the second does not."""
        if self.engine:
            (self.engine.abort if self._stopping else self.engine.stop_offering)()
        self._stopping = True

    async def run(self) -> dict[str, Any]:
        profile, run = self.profile, self._run
        fit_open_files(profile.max_open)
        run.engine.note("operator", f"Began a load test of {self.title}")
        self._sample(None)
        try:
            for setting in profile.sweep_values if profile.sweep else [None]:
                step = await self._stage(_stage_of(profile, setting))
                self.steps.append(step | {"setting": setting})
                if self._stopping or (profile.sweep and self._is_well_past_bounds()):
                    break
        finally:
            run.awake.set(False)
            await self._mix.close()
        result = self.result()
        run.experiments.append(result)
        run.recorder.writer.set_meta("experiments", run.experiments)
        run.recorder.writer.set_meta(
            f"experiment_history_{len(run.experiments)}", self.history.to_bytes()
        )
        run.engine.note("system", f"The load test ended. {verdict(result)}")
        return result

    async def _stage(self, stage: Profile) -> dict[str, Any]:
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
                self._run.awake.set(not self.paused)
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
            result["rate"] = round(tally.sent / max(offered_for, 1e-6), 3)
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
            number = len(self._run.experiments) + 1
            self._run.recorder.writer.execute(
                "INSERT INTO samples VALUES (NULL, ?, ?)", number, stored
            )
        tally.dropped = engine.dropped
        self._sample(engine)

    def _sample(self, engine: LoadEngine | None) -> None:
        now = self._run.engine.wall(monotonic())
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
        last_two = [step for step in self.steps if step["valid"]][-2:]
        return len(last_two) == 2 and all(sweep.breaches(step, self.profile) for step in last_two)

    def result(self) -> dict[str, Any]:
        profile = self.profile
        about = {"title": self.title, "lane": self.targets.jobs[0][1], "aborted": self.aborted}
        about_profile = {"profile": msgspec.to_builtins(profile)}
        if not profile.sweep:
            [step] = self.steps
            if self._stopping:
                about["title"] = f"{self.title}, stopped after {duration(step['seconds'])}"
            return step | about | about_profile | {"breaches": sweep.breaches(step, profile)}
        knee, capacity = sweep.knee(self.steps), sweep.capacity(self.steps, profile)
        chosen = next((s for s in self.steps if s["setting"] == (capacity or knee)), self.steps[-1])
        breaches = sweep.breaches(self.steps[0], profile) if capacity is None else []
        found = {"steps": self.steps, "knee": knee, "capacity": capacity, "breaches": breaches}
        return chosen | about | about_profile | found


def _stage_of(profile: Profile, setting: float | None) -> Profile:
    if setting is None:
        return profile
    if profile.sweep == "slots":
        return msgspec.structs.replace(profile, slots=int(setting), rate=None)
    return msgspec.structs.replace(profile, rate=setting, shape="constant")


def verdict(result: dict[str, Any]) -> str:
    """A result in a few sentences."""
    latency, unit = result["latency"], "/s" if result["profile"]["sweep"] == "rate" else " slots"
    said = []
    if "steps" in result:
        knee = result["knee"]
        said.append(f"The knee is at {knee:g}{unit}." if knee else "No knee within these steps.")
        if result["capacity"]:
            said.append(f"The most it takes within the bounds is {result['capacity']:g}{unit}.")
        if spoiled := sum(not step["valid"] for step in result["steps"]):
            said.append(f"{spoiled} steps are invalid: the server refused the credentials.")
    else:
        said.append(
            f"{result['sent']:,} sent at {result['rate']:,.1f}/s: {result['succeeded']:,} "
            f"succeeded, {result['failed']:,} failed, {result['dropped']:,} dropped."
        )
        if latency["p50"] is not None:
            said.append(
                ", ".join(f"{k} {duration(latency[k])}" for k in ("p50", "p95", "p99")) + "."
            )
    said += [f"Out of bounds: {breach}." for breach in result["breaches"]]
    if result["aborted"]:
        said.append(f"It was aborted: {result['aborted']}.")
    if result["client_bound"]:
        said.append("This machine was the bottleneck, so the server may take more.")
    return " ".join(said)


def exit_status(result: dict[str, Any]) -> int:
    """With thresholds they alone decide; without, any failure counts."""
    profile = result["profile"]
    if profile["p95_under"] is not None or profile["errors_under"] is not None:
        return int(bool(result["breaches"] or (result["aborted"] and not profile["sweep"])))
    return int(bool(result["failed"] or result["dropped"] or result["aborted"]))
