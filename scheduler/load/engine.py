"""The dispatcher of a load test: it decides what may start, and grants that to the sender.

In an open model it hands out due times a little ahead, and latency counts from them. Timing from
the send instead would leave out the very waits that a slow server causes. In a closed model it
lends slots until the load is next to fall. So a busy loop delays no request, and a stuck one
lets no more out than the profile allows.
"""

from collections.abc import Callable
from math import inf

import numpy as np

from scheduler.load.arrivals import Schedule
from scheduler.model.arrays import Floats
from scheduler.model.load_samples import SAMPLE, Cause, Samples, Span
from scheduler.senders.load.protocol import LoadSender

GRANTED_AHEAD = 1.0  # seconds
_GRANT_TAKES = 0.02  # to reach the sender
_STANDSTILL = 0.25
_ENDLESS = 1e7


class LoadEngine:
    """Offers the load of one step. Its methods are not to overlap.

    Its own time, `seconds`, counts from the end of the warm-up and stands still in a pause. The
    spans and samples that it gives count from `began`, on the clock.
    """

    def __init__(
        self, sender: LoadSender, schedule: Schedule, clock: Callable[[], float], began: float
    ) -> None:
        self.schedule = schedule
        self.is_stopped = False
        self._sender, self._clock, self._began = sender, clock, began
        lead = _GRANT_TAKES if schedule.is_open else 0.0
        self._zero = clock() + lead - schedule.start  # when `seconds` is 0
        self._paused_at: float | None = None
        self._turns = [(self._zero + schedule.start, schedule.start)]  # the clock beside `seconds`
        self._granted_to = schedule.start
        self._slots: tuple[int, float] | None = None
        self._held = np.empty(0)  # due times that were taken back, in `seconds`
        self._spans: list[Span] = []
        self._spanned_to = clock()
        self._stopped_at = inf

    @property
    def seconds(self) -> float:
        return self._seconds_at(self._clock())

    @property
    def is_paused(self) -> bool:
        return self._paused_at is not None

    @property
    def is_offering(self) -> bool:
        return not self.is_stopped and self.seconds < self.schedule.end

    @property
    def has_granted_all(self) -> bool:
        is_due = self.schedule.is_open and self._granted_to < self.schedule.end
        return self.is_stopped or not (self.is_offering or is_due or len(self._held))

    @property
    def stage_and_load(self) -> tuple[int, float]:
        stages, loads = self.schedule.at(np.array([self.seconds]))
        return int(stages[0]), float(loads[0])

    def follow(self, earlier: "LoadEngine") -> None:
        """Its spans go on from those of the step before."""
        self._spanned_to = earlier._spanned_to

    def skip_standstill(self) -> float:
        """If the grants have run out unseen, as in a sleep, take that time as a pause.

        So no burst makes up for it. Returns its length.
        """
        ran_out, now = self._zero + self._granted_to, self._clock()
        is_granting = self.schedule.is_open and not (self.is_paused or self.is_stopped)
        if not is_granting or self._granted_to >= self.schedule.end or now - ran_out < _STANDSTILL:
            return 0.0
        self._pause_at(ran_out)
        self.resume()
        return now - ran_out

    def grant(self) -> float:
        """Grant what is due. Returns the seconds until the load next changes."""
        if self.is_paused or self.is_stopped:
            return inf
        schedule, seconds = self.schedule, self.seconds
        if not schedule.is_open:
            slots = (round(self.stage_and_load[1]), self._zero + schedule.next_fall(seconds))
            if slots != self._slots and seconds < schedule.end:
                self._sender.grant_slots(*slots)
                self._slots = slots
        elif len(self._held) or self._granted_to < min(seconds + GRANTED_AHEAD, schedule.end):
            self._granted_to = max(seconds + GRANTED_AHEAD, self._granted_to)
            due = np.append(self._held, schedule.take_times(self._granted_to))
            self._held = np.empty(0)
            if len(due):
                self._sender.grant_times(self._zero + due)
        return schedule.next_change(seconds) - seconds

    async def pause(self) -> None:
        """It counts from the asking, so that what is taken back is not late afterwards."""
        self._pause_at(self._clock())
        await self._withdraw()

    def resume(self) -> None:
        if self._paused_at is not None:
            now = self._clock()
            self._extend_spans(now)
            self._zero, self._paused_at = self._zero + now - self._paused_at, None
            self._turns.append((now, now - self._zero))

    async def take_over(self, stage: int, load: float) -> None:
        """The dial: a rate in an open model, and slots in a closed one."""
        if self.schedule.is_open:
            await self._withdraw()
        self._extend_spans(now := self._clock())
        if (seconds := self._seconds_at(now)) < self.schedule.end and not self.is_stopped:
            self._held, self._granted_to = self._held[self._held < seconds], seconds
            self.schedule.take_over(seconds, stage, load)

    async def stop(self) -> Samples:
        """Offer no more. Returns those that were due and still had no slot, as a sender would."""
        self.resume()
        self._extend_spans(now := self._clock())
        self.is_stopped, self._stopped_at = True, self._seconds_at(now)
        await self._withdraw()
        waiting = self._held[self._held < self._stopped_at - _GRANT_TAKES]
        dropped = np.zeros(len(waiting), SAMPLE)
        dropped["due"], dropped["waited"] = self._zero + waiting, self._stopped_at - waiting
        dropped["first_token"] = dropped["between_tokens"] = np.nan
        dropped["input_tokens"] = dropped["output_tokens"] = -1
        dropped["cause"] = Cause.DROPPED
        return dropped

    def take_spans(self) -> list[Span]:
        """From the end of the last call's to now."""
        self._extend_spans(self._clock())
        spans, self._spans = self._spans, []
        return spans

    def label(self, samples: Samples) -> Samples:
        """A sender's samples, with their stage and load, and their time since the test began."""
        moment, seconds = self._turns[-1]
        moments, times = np.array([*self._turns, (moment + _ENDLESS, seconds + _ENDLESS)]).T
        labelled = samples.copy()
        due: Floats = np.interp(samples["due"], moments, times)
        labelled["stage"], labelled["load"] = self.schedule.at(due)
        labelled["due"] -= self._began
        return labelled

    def _seconds_at(self, now: float) -> float:
        moment = now if self._paused_at is None else self._paused_at
        return min(moment - self._zero, self._stopped_at)

    async def _withdraw(self) -> None:
        unused = await self._sender.withdraw()
        self._held, self._slots = np.sort(np.append(self._held, unused - self._zero)), None

    def _pause_at(self, moment: float) -> None:
        self._extend_spans(moment)
        self._paused_at = moment
        if moment > self._turns[-1][0]:
            self._turns.append((moment, moment - self._zero))

    def _extend_spans(self, now: float) -> None:
        start, zero, began = self._spanned_to, self._zero, self._began
        if now <= start:
            return
        is_idle = self.is_paused or self.is_stopped
        for piece in [] if is_idle else self.schedule.pieces(start - zero, now - zero):
            self._add_idle_span(zero + piece.start)
            span = Span(self._spanned_to - began, zero + piece.end - began, piece.stage, piece.load)
            self._spans.append(span)
            self._spanned_to = zero + piece.end
        self._add_idle_span(now)

    def _add_idle_span(self, end: float) -> None:
        if end - self._spanned_to > 1e-6:
            [stage], _ = self.schedule.at(np.array([self._seconds_at(end)]))
            began = self._began
            self._spans.append(Span(self._spanned_to - began, end - began, int(stage), None))
            self._spanned_to = end
