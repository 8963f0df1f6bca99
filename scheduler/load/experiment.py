"""One load test or sweep, from its first request to its record in the run file.

A plain test is one step, and a sweep is one for each of its values. Each step gets a new
`LoadEngine`, and drains before the next begins, so no step inherits a backlog. They share one
sender, and with it the connections and tokens.

One task takes turns: it carries out what the operator has asked for, grants load, and collects the
sender's samples as a batch. So nothing is paid for request by request.
"""

import asyncio
import contextlib
import logging
from collections.abc import Callable
from typing import Literal, Protocol

from scheduler.analysis.load.tally import Heading, Tally
from scheduler.load.arrivals import Schedule
from scheduler.load.bounds import Bounds
from scheduler.load.engine import LoadEngine
from scheduler.load.live import LivePlots, MachineLoad
from scheduler.load.targets import Targets
from scheduler.model.errors import InputError
from scheduler.model.load_profile import Profile
from scheduler.model.load_progress import LoadProgress
from scheduler.model.load_record import LoadRecord
from scheduler.model.load_samples import WARM_UP, Samples
from scheduler.model.load_wording import load_in_words
from scheduler.model.wording import duration
from scheduler.senders.load.protocol import LoadSender, Report
from scheduler.system.clock import monotonic

log = logging.getLogger("sluiceway")
_TURN_EVERY = 0.125
_STORE_EVERY = 5.0
_MOST_LENGTHENED = 3  # times a step's duration


class ExperimentHost(Protocol):
    """What a load test needs from the run that it is part of. No method may block."""

    def note(self, kind: Literal["operator", "system"], text: str) -> None:
        """Add an event to the run's log."""

    def wall_time(self) -> float:
        """Now, in seconds since the epoch, on the same clock as the run's events."""

    def keep_awake(self, awake: bool) -> None:
        """Keep the computer from sleeping, or let it."""

    def store_samples(self, samples: Samples) -> None:
        """Those of the warm-up are left out."""

    def store_record(self, record: LoadRecord) -> None:
        """As the test begins, now and then while it goes on, and after its last samples."""


class Experiment:
    """One load test or sweep. It runs once, and can be steered while it does."""

    def __init__(
        self,
        host: ExperimentHost,
        sender: LoadSender,
        targets: Targets,
        profile: Profile,
        heading: Heading,
        clock: Callable[[], float] = monotonic,
    ) -> None:
        self.profile, self.heading = profile, heading
        self.paused = False
        self.has_broken_down = False  # by a fault on this side, whatever the server did
        self.plots = LivePlots(profile.is_open, profile.slots)
        self._host, self._sender, self._targets, self._clock = host, sender, targets, clock
        self._tally = Tally(profile, targets.endpoints, targets.endpoint_of)
        self._legs, self._stages = profile.legs(), len(profile.as_stages())
        self._engine: LoadEngine | None = None
        self._steps_done = self._stops = 0
        self._dialled: float | None = None  # and not yet carried out
        self._woken = asyncio.Event()
        self._starting: asyncio.Task[None] | None = None
        self._machine = MachineLoad()
        self._began = self._stored_at = self._could_send_at = clock()

    def progress(self) -> LoadProgress:
        engine, steps = self._engine, self._stages if self.profile.sweep else 1
        phase: Literal["starting", "warming up", "offering", "draining"] = "starting"
        stage, load, left, done = 0, self._legs[0].first, self.profile.total_duration, 0.0
        if engine is not None:
            (stage, load), seconds = engine.stage_and_load, engine.seconds
            end = engine.schedule.end
            phase = "warming up" if stage == WARM_UP else "offering"
            phase = phase if engine.is_offering else "draining"
            later = (steps - self._steps_done - 1) * (self.profile.warm_up + self.profile.duration)
            left = 0.0 if self._stops else max(end - seconds, 0) + max(later, 0)
            done = self._steps_done + min(max(seconds / end, 0), 1)
        return LoadProgress(
            number=self.heading.number,
            title=self.heading.name or self.heading.title,
            profile=self.profile,
            phase=phase,
            paused=self.paused,
            load=load if self._dialled is None else self._dialled,
            unit="/s" if self.profile.is_open else " slots",
            throughput=self.plots.throughput,
            sent=self._tally.sent,
            failed=self._tally.failed,
            stage=self._steps_done if stage == WARM_UP else stage,
            steps_done=self._steps_done,
            fraction_done=min(done / steps, 1),
            seconds_left=left,
            is_stopping=bool(self._stops),
        )

    def record(self) -> LoadRecord:
        """Of all that has ended so far."""
        return self._tally.record(self.heading)

    def set_paused(self, paused: bool) -> None:
        self.paused = paused
        self._woken.set()
        self._host.note("operator", f"{'Paused' if paused else 'Resumed'} the load test")

    def take_over(self, load: float) -> None:
        """Turn the dial: from now on offer this rate, or these slots in a closed model."""
        if self.profile.sweep:
            raise InputError("a sweep keeps to its own steps")
        is_open = self.profile.is_open
        self._dialled = load if is_open else round(load)
        self._woken.set()
        self._host.note("operator", f"Turned the load to {load_in_words(self._dialled, is_open)}")

    def stop(self) -> None:
        """The first call lets open requests finish, and the second does not."""
        self._stops += 1
        self._woken.set()
        if self._starting:
            self._starting.cancel()

    async def run(self) -> LoadRecord:
        """Raises InputError, with nothing sent or stored, if the sender cannot start."""
        try:
            await self._start_sender()
            self._began = self._clock()
            self.heading = self.heading._replace(began=self._host.wall_time())
            self._host.note("operator", f"Began a load test of {self.heading.title}")
            if self._targets.notice:
                self._host.note("system", self._targets.notice)
            self._store_record()
            self.plots.begin(self._host.wall_time())
            try:
                await self._run_steps()
            except Exception as error:  # What has been measured is worth keeping.
                log.exception("A load test failed")
                why = f"Sluiceway itself failed ({type(error).__name__}), and its log says more"
                self.heading, self.has_broken_down = self.heading._replace(aborted=why), True
        finally:
            self._host.keep_awake(False)
            await self._sender.close()
            self.heading = self.heading._replace(going_on=False)
        record = self._store_record()
        self._host.note("system", f"The load test ended. {record.verdict}")
        return record

    async def _start_sender(self) -> None:
        """First, so that no request is timed with a token command. A stop ends the wait."""
        if self._stops:
            return
        starting = self._starting = asyncio.create_task(self._sender.start())
        try:
            await asyncio.wait([starting])
            if not starting.cancelled():
                starting.result()
        finally:
            starting.cancel()

    async def _run_steps(self) -> None:
        steps = [[leg] for leg in self._legs] if self.profile.sweep else [self._legs]
        for legs in steps:
            if self._stops:
                self.heading = self.heading._replace(stopped=True)
                return
            if self._steps_done >= 2 and self._is_well_past_bounds():
                why = "two steps in a row broke the thresholds"
                self.heading = self.heading._replace(ended_early=why)
                return
            schedule = Schedule(self.profile, legs)
            engine = LoadEngine(self._sender, schedule, self._clock, self._began)
            if self._engine is not None:
                engine.follow(self._engine)
            self._engine = engine
            await self._run_step(engine)
            if self.heading.aborted:
                return
            self._steps_done += 1

    def _is_well_past_bounds(self) -> bool:
        return all(self._tally.breaks_thresholds(self._steps_done - n) for n in (1, 2))

    async def _run_step(self, engine: LoadEngine) -> None:
        bounds = Bounds(self.profile)
        while True:
            self._woken.clear()
            await self._steer(engine)
            self._lengthen_if_unsure(engine)
            wait = min(engine.grant(), _TURN_EVERY)
            if is_over := engine.has_granted_all and not engine.is_offering:
                await self._sender.settled()
            report = self._collect(engine)
            if why := bounds.reason_to_abort(report, self._clock(), engine.is_offering):
                self.heading = self.heading._replace(aborted=self.heading.aborted or why)
            if is_over and not (report.open or report.waiting):
                return
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(wait):
                    await self._woken.wait()

    async def _steer(self, engine: LoadEngine) -> None:
        if stood := engine.skip_standstill():
            text = f"This program stood still for {duration(stood)}, and so did the load test"
            self._host.note("system", text)
        if self._stops or self.heading.aborted:
            if not engine.is_stopped:
                is_cut = engine.is_offering and not self.heading.aborted
                self.heading = self.heading._replace(stopped=is_cut)
                dropped = await engine.stop()
                if self.has_broken_down:  # The later ones waited only for this turn.
                    dropped = dropped[dropped["due"] < self._could_send_at]
                self._count(engine, dropped)
            if self._stops > 1 or self.heading.aborted:
                self._sender.abort()
            return
        if self.paused and not engine.is_paused:
            await engine.pause()
        elif not self.paused:
            engine.resume()
        if (load := self._dialled) is not None:
            await engine.take_over(self._stages, load)
            if self._stages in engine.schedule.stages:
                self.heading = self.heading._replace(title=f"{self._targets.title}: by the dial")
            self._dialled = None if self._dialled == load else self._dialled

    def _lengthen_if_unsure(self, engine: LoadEngine) -> None:
        """Not in a sweep of rates, where the user has said how many requests to send."""
        schedule, stated = engine.schedule, self.profile.duration
        is_ending = engine.is_offering and schedule.end - engine.seconds < 2 * _TURN_EVERY
        room = _MOST_LENGTHENED * stated - schedule.end
        may_lengthen = self.profile.sweep == "slots" and is_ending and room > 1e-6
        if may_lengthen and self._tally.needs_longer(self._steps_done):
            schedule.lengthen(min(max(stated / 10, 2 * _TURN_EVERY), room))

    def _collect(self, engine: LoadEngine) -> Report:
        report, machine = self._sender.report(), self._machine.share_in_use()
        if report.problem:
            self.has_broken_down = True
        else:
            self._could_send_at = self._clock()
        for span in engine.take_spans():
            self._tally.offer(
                span._replace(
                    active=report.active,
                    waiting=report.waiting,
                    sender_busy=report.busy,
                    sender_lag=report.lag,
                    machine_busy=machine,
                )
            )
        self._count(engine, report.samples, report)
        is_idle = engine.is_paused or not engine.is_offering
        self.plots.add(report, 0 if is_idle else engine.stage_and_load[1], self._host.wall_time())
        self._host.keep_awake(not self.paused)
        if self._clock() - self._stored_at >= _STORE_EVERY:
            self._store_record()
        return report

    def _count(self, engine: LoadEngine, samples: Samples, report: Report | None = None) -> None:
        samples = engine.label(samples)
        self._tally.add(samples, report.examples if report else [])
        if len(counted := samples[samples["stage"] != WARM_UP]):
            self._host.store_samples(counted)

    def _store_record(self) -> LoadRecord:
        record, self._stored_at = self.record(), self._clock()
        self._host.store_record(record)
        return record
