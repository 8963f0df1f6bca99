"""The dispatcher, with a lean path for requests whose replies are only counted.

Each request is a job in the core's queue, so slots and deadlines work as they do in a batch. It
has no retry, no record and no outcome: only a sample, after which its number is used again.

In an open model a job is queued under the time at which it fell due, however late the loop is, and
its latency counts from then. Timing from the send instead would leave out the very waits that a
slow server causes. In a closed model a job is queued whenever a slot is free, and is due when it
is sent.
"""

import asyncio
from array import array
from collections import deque
from math import inf

import httpx
import numpy as np

from scheduler.core import steering
from scheduler.core.attempt import Attempt, Decision
from scheduler.core.states import SUCCEEDED
from scheduler.engine.engine import Engine
from scheduler.load.arrivals import Schedule
from scheduler.load.mix import Mix, Request
from scheduler.load.tally import NoReply, Samples, is_success_by_default
from scheduler.model.errors import InputError
from scheduler.model.load_profile import Profile
from scheduler.model.settings import Settings
from scheduler.senders.http.bodies import TooLarge
from scheduler.system.clock import monotonic

_ENDED = Decision(SUCCEEDED)  # With no retries, the core need not know how it ended.
_ARRIVALS_PER_TURN = 2000
_CANCEL_AGAIN_AFTER = 0.25


class LoadEngine(Engine):
    """Offers the load of one step, and takes a sample of every request that it starts.

    Its clock, `seconds`, counts from the end of the warm-up and stands still in a pause.
    """

    def __init__(self, profile: Profile, mix: Mix) -> None:
        super().__init__(Settings(slots=profile.slots, learn_limits=False, breaker=False))
        self.dropped = 0
        self.peak = 0  # the most in flight; the caller resets it
        self.cannot_send: str | None = None  # why, as when a token command has failed
        self.offering = True
        self.zero = monotonic() + profile.warm_up  # when `seconds` is 0
        self.schedule = Schedule(profile) if profile.rate else None
        self._profile = profile
        self._mix = mix
        self._samples = array("d")  # the fields of `Samples`, one request after another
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

    def take_samples(self) -> Samples:
        """Of the requests that have ended since the last call, those of the warm-up too."""
        rows = np.frombuffer(self._samples.tobytes()).reshape(-1, len(Samples._fields))
        del self._samples[:]
        due, sent, ended, status, succeeded = rows.T
        return Samples(due, sent, ended, status, succeeded.astype(bool))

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
        for attempt in self._sending:
            self.loop.call_soon(self._cancel_repeatedly, attempt)

    def pump(self) -> None:
        if self._paused_at is None:
            now = monotonic()
            if self.offering:
                self._offer(now)
            if self._queued:
                self._drop_older_than(now - self._mix.longest_timeout)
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
            if self.schedule is not None and core.jobs.since[job] >= self.zero:
                self.dropped += 1
            steering.cancel(core, job)
            core.jobs.forget(job)

    def _launch(self, attempt: Attempt) -> None:
        self._queued.popleft()
        request = self._mix.draw()
        self.core.set_deadline(attempt, attempt.started + request.timeout)
        sending = self._send(attempt, request)
        self._sending[attempt] = self.loop.create_task(sending, context=self._context)

    def _time_out(self, attempt: Attempt) -> None:
        # A task that is cancelled before its first step would leave no sample.
        self.loop.call_soon(self._cancel_repeatedly, attempt)

    def _cancel_repeatedly(self, attempt: Attempt) -> None:
        """A transport can lose a cancellation that comes just as data does."""
        if task := self._sending.get(attempt):
            task.cancel()
            self.loop.call_later(_CANCEL_AGAIN_AFTER, self._cancel_repeatedly, attempt)

    async def _send(self, attempt: Attempt, request: Request) -> None:
        core, sent = self.core, monotonic()
        try:
            status, succeeded = await request.send()
        except asyncio.CancelledError:
            is_overdue = monotonic() >= attempt.deadline
            status, succeeded = NoReply.TIMEOUT if is_overdue else NoReply.STOPPED, False
        except Exception as error:
            status, succeeded = self._failure_of(error), False
        if succeeded is None:
            succeeded = is_success_by_default(status)
        due = core.jobs.since[attempt.job] if self.schedule else sent
        self._samples.extend((due, sent, monotonic(), status, succeeded))
        del self._sending[attempt]
        core.end(attempt, _ENDED)
        core.release(attempt)
        core.jobs.forget(attempt.job)
        self.pump_soon()

    def _failure_of(self, error: Exception) -> NoReply:
        if isinstance(error, httpx.ConnectError):
            return NoReply.CONNECT
        if isinstance(error, TooLarge):
            return NoReply.TOO_LARGE
        if isinstance(error, InputError):
            self.cannot_send = str(error)
            return NoReply.UNSENT
        if not isinstance(error, httpx.HTTPError | httpx.InvalidURL | OSError | ValueError):
            self.faults.report("A load test's request failed unexpectedly", error)
        return NoReply.RESET
