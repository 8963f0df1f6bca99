"""The dispatcher, with a lean path for requests whose replies are only counted."""

import asyncio
from array import array
from collections import deque
from math import inf

import httpx

from scheduler.core import steering
from scheduler.core.attempt import Attempt, Decision
from scheduler.core.states import SUCCEEDED
from scheduler.engine.engine import Engine
from scheduler.load.arrivals import Schedule
from scheduler.load.tally import BROKEN, STOPPED, TIMED_OUT, UNREACHABLE
from scheduler.load.targets import Mix
from scheduler.model.load_profile import Profile
from scheduler.model.settings import Settings
from scheduler.system.clock import monotonic

_ENDED = Decision(SUCCEEDED)  # With no retries, the core need not know how it ended.
_ARRIVALS_PER_TURN = 2000


class LoadEngine(Engine):
    """Runs one stage. Its clock counts from the end of the warm-up, and stands still in a pause."""

    def __init__(self, profile: Profile, mix: Mix) -> None:
        super().__init__(Settings(slots=profile.slots, learn_limits=False, breaker=False))
        self.samples = array("d")  # due, sent, ended and status; the caller drains it
        self.dropped = 0
        self.peak = 0
        self.offering = True
        self.zero = monotonic() + profile.warm_up
        self.schedule = Schedule(profile) if profile.rate else None
        self._profile = profile
        self._mix = mix
        self._lane = self.core.lane("load", self.zero)
        self._paused_at: float | None = None
        self._sending: dict[Attempt, asyncio.Task[None]] = {}
        self._queued: deque[int] = deque()

    @property
    def seconds(self) -> float:
        return (self._paused_at or monotonic()) - self.zero

    @property
    def load(self) -> float:
        """What is offered now: a rate in an open model, and slots in a closed one."""
        return self.schedule.rate_at(self.seconds) if self.schedule else self.settings.slots or 1

    @property
    def finished(self) -> bool:
        return not self.offering and not self.core.unfinished

    def set_paused(self, paused: bool) -> None:
        core, now = self.core, monotonic()
        if paused and self._paused_at is None:
            self._paused_at = now
        elif not paused and self._paused_at is not None:
            for job in self._queued:
                core.jobs.since[job] += now - self._paused_at
            self.zero, self._paused_at = self.zero + now - self._paused_at, None
        steering.set_paused(core, None, paused)
        self.pump_soon()

    def take_over(self, value: float) -> None:
        """The dial: a rate in an open model, and slots in a closed one."""
        if self.schedule is not None:
            self.schedule.take_over(value, self.seconds)
        else:
            self.configure(self.settings.changed({"slots": max(round(value), 1)}))
        self.pump_soon()

    def stop_offering(self) -> None:
        self.offering = False
        self._drop_older_than(inf)
        self.pump_soon()

    def abort(self) -> None:
        self.stop_offering()
        self.loop.call_soon(lambda: [task.cancel() for task in self._sending.values()])

    def pump(self) -> None:
        if self._paused_at is None:
            now = monotonic()
            if self.offering:
                self._offer(now)
            if self._queued:
                self._drop_older_than(now - self._profile.timeout)
        super().pump()
        self.peak = max(self.peak, self.core.limiter.active)

    def _offer(self, now: float) -> None:
        core, schedule, end = self.core, self.schedule, self._profile.duration - 1e-9
        if schedule is None:
            self.offering = now - self.zero < end
            free = (core.limiter.limits.slots or 0) - core.unfinished
            for _ in range(free if self.offering else 0):
                self._queued.append(core.add(self._lane, now))
            self.wake_at(self.zero + end if self.offering else inf)
            return
        for _ in range(_ARRIVALS_PER_TURN):
            if schedule.due >= end or self.zero + schedule.due > now:
                break
            self._queued.append(core.add(self._lane, self.zero + schedule.due))
            schedule.advance()
        self.offering = schedule.due < end or now - self.zero < end
        self.wake_at(self.zero + min(schedule.due, end) if self.offering else inf)

    def _drop_older_than(self, moment: float) -> None:
        core, queued = self.core, self._queued
        while queued and core.jobs.since[queued[0]] < moment:
            job = queued.popleft()
            self.dropped += self.schedule is not None and core.jobs.since[job] >= self.zero
            steering.cancel(core, job)
            core.jobs.forget(job)

    def _launch(self, attempt: Attempt) -> None:
        self._queued.popleft()
        self.core.set_deadline(attempt, attempt.started + self._profile.timeout)
        self._sending[attempt] = self.loop.create_task(self._send(attempt), context=self._context)

    def _time_out(self, attempt: Attempt) -> None:
        self.loop.call_soon(self._sending[attempt].cancel)

    async def _send(self, attempt: Attempt) -> None:
        core, sent = self.core, monotonic()
        try:
            status = (await self._mix.next()()).status
        except httpx.ConnectError:
            status = UNREACHABLE
        except (httpx.HTTPError, httpx.InvalidURL, OSError, ValueError):
            status = BROKEN
        except Exception as error:
            self.faults.report("A load test's request failed unexpectedly", error)
            status = BROKEN
        except asyncio.CancelledError:
            status = TIMED_OUT if monotonic() >= attempt.deadline else STOPPED
        due = core.jobs.since[attempt.job] if self.schedule else sent
        self.samples.extend((due, sent, monotonic(), status))
        del self._sending[attempt]
        core.end(attempt, _ENDED)
        core.release(attempt)
        core.jobs.forget(attempt.job)
        self.pump_soon()
