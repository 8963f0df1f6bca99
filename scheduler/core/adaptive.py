"""Finding the slots and rate that a silent server can bear, and following them as they change.

It works in rounds, like TCP's congestion control. A round ends once a few requests that started
under the present limits have succeeded. If their median latency is over twice the best seen, the
server is queueing, and the slots fall in proportion. Otherwise a limit that held a start back in
that round is raised. The slots double until the first setback, and afterwards grow by steps after
a run of successes. The rate grows by a share that doubles each time. Only one is raised in a
round, so that a refusal can be blamed on it.

There is no rate until a refusal. That sets the rate just under what the server has lately
accepted, unless a rate was known and the slots had just been raised. It also lowers the slots
towards the number in flight, unless the rate had just been raised or most slots were empty.
Requests that started before a step back are not counted against it again.
"""

from collections import deque
from math import ceil, inf
from statistics import median

from scheduler.core.limits import Rate
from scheduler.core.pacer import Pacer
from scheduler.core.waits import Cause, Wait

_FIRST_SLOTS = 4
_BELOW_CEILING = 0.96
_FIRST_RAISE, _BIGGEST_RAISE = 0.015, 0.3
_SHORTEST_ROUND = 0.2
_SUCCESSES_PER_ROUND = 8
_SUCCESSES_PER_SLOT_PROBE = 40
_QUEUEING_RATIO = 2.0
_SLOWEST_RATE = 1 / 60


class Adaptive:
    """The slots and the rate that one lane has found for itself.

    They apply as well as the limits that are set, so they can only tighten those. Each change is
    described in `changes`.
    """

    def __init__(self, now: float) -> None:
        self.slots = _FIRST_SLOTS
        self.rate: float | None = None
        self.changes: list[str] = []  # the caller drains it
        self._pacer: Pacer | None = None
        self._accepted: deque[float] = deque(maxlen=20_000)  # when each success had started
        self._latencies: list[float] = []  # of this round
        self._unloaded_latency = inf
        self._changed_at = now
        self._lowered_at = -inf
        self._successes_since_refusal = 0
        self._binding: set[Cause] = set()  # what has held a start back in this round
        self._last_raised: Cause | None = None
        self._slot_step: int | None = None  # None while doubling
        self._rate_step = _FIRST_RAISE

    def shortage(self, lane: str | None, requests: int, active: int, now: float) -> Wait | None:
        if active >= self.slots:
            self._binding.add(Cause.SLOTS)
            return Wait(Cause.SLOTS, lane, inf, f"{self.slots} adaptive")
        if self._pacer is not None and (when := self._pacer.room_at(requests)) > now:
            self._binding.add(Cause.RATE)
            return Wait(Cause.RATE, lane, when, f"adaptive {self.rate:.3g}/s")
        return None

    def charge(self, requests: int, now: float) -> None:
        if self._pacer is not None:
            self._pacer.charge(requests, now)

    def succeeded(self, started: float, now: float) -> None:
        self._accepted.append(started)
        self._successes_since_refusal += 1
        if started < self._changed_at:
            return
        self._latencies.append(now - started)
        enough = len(self._latencies) >= min(_SUCCESSES_PER_ROUND, 2 * self.slots)
        if enough and now - self._changed_at >= _SHORTEST_ROUND:
            self._end_round(now)

    def refused(self, started: float, active: int, now: float) -> None:
        """`active` counts the others in flight, which the server has therefore accepted."""
        self._successes_since_refusal = 0
        if started < self._lowered_at:
            return
        probing_slots = self._last_raised is Cause.SLOTS and self.rate is not None
        if self._last_raised is not Cause.RATE and active >= self.slots // 2:
            # Slots that the rate could not fill are not what the server objects to.
            needed = (
                ceil(self.rate * self._unloaded_latency / 2)
                if self.rate and self._unloaded_latency < inf
                else 1
            )
            self.slots = max(min(self.slots - 1, active), min(needed, self.slots), 1)
            self._slot_step = 1
        if not probing_slots and self._accepted:
            ceiling = self._recent_rate(active, now)
            self._set_rate(min(ceiling, self.rate or inf) * _BELOW_CEILING, now)
        self._rate_step = _FIRST_RAISE
        self._last_raised = None
        self._lowered_at = now
        self._begin_round("the server refused a request", now)

    def _recent_rate(self, in_flight: int, now: float) -> float:
        span = 1.0
        if len(self._accepted) > _SUCCESSES_PER_ROUND:
            span = max(span, now - self._accepted[-_SUCCESSES_PER_ROUND])
        return (sum(started > now - span for started in self._accepted) + in_flight) / span

    def _end_round(self, now: float) -> None:
        latency = median(self._latencies)
        self._unloaded_latency = min(latency, self._unloaded_latency * 1.005)
        self._last_raised = None
        if latency > _QUEUEING_RATIO * self._unloaded_latency + 0.01 and self.slots > 1:
            self.slots = max(ceil(1.4 * self.slots * self._unloaded_latency / latency), 1)
            self._slot_step = 1
            reason = f"replies slowed from {self._unloaded_latency:.3g} s to {latency:.3g} s"
            self._begin_round(reason, now)
            return
        if (
            Cause.RATE in self._binding
            and self.rate is not None
            and self._rate_is_in_reach(latency)
        ):
            self._set_rate(self.rate * (1 + self._rate_step), now)
            self._rate_step = min(self._rate_step * 2, _BIGGEST_RAISE)
            self._last_raised = Cause.RATE
        elif Cause.SLOTS in self._binding and self._slot_step is None:
            self.slots *= 2
            self._last_raised = Cause.SLOTS
        elif Cause.SLOTS in self._binding and self._successes_since_refusal >= min(
            _SUCCESSES_PER_SLOT_PROBE, 6 * self.slots
        ):
            step = self._slot_step or 1
            self.slots += step
            self._slot_step = min(2 * step, ceil(self.slots / 3))
            self._last_raised = Cause.SLOTS
        self._begin_round("nothing was refused" if self._last_raised else None, now)

    def _rate_is_in_reach(self, latency: float) -> bool:
        assert self.rate is not None
        return Cause.SLOTS not in self._binding or self.rate * latency < self.slots * 0.9

    def _set_rate(self, rate: float, now: float) -> None:
        self.rate = max(rate, _SLOWEST_RATE)
        self._pacer = Pacer(Rate(1, 1 / self.rate), 2, self._pacer, now)

    def _begin_round(self, reason: str | None, now: float) -> None:
        self._changed_at = now
        self._latencies.clear()
        self._binding.clear()
        if reason:
            rate = f" and {self.rate:.3g}/s" if self.rate else ""
            self.changes.append(f"Adapted to {self.slots} at once{rate}: {reason}")
