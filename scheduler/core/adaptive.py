"""Raising a lane's slots for as long as the server keeps up.

It works in rounds. A round ends once a few requests that started under the present number have
succeeded. If their median latency is over twice the best seen, the server is queueing, and the
slots fall in proportion. Otherwise they rise, if they held a start back in that round: they double
until the first setback, and afterwards grow by steps. Refusals are the `LimitFinder`'s business.
"""

from math import ceil, inf
from statistics import median

from scheduler.core.waits import Cause, Wait

_FIRST_SLOTS = 10
_SHORTEST_ROUND = 0.2
_SUCCESSES_PER_ROUND = 8
_QUEUEING_RATIO = 2.0


class Adaptive:
    """The slots that one lane allows itself, within those that are set."""

    def __init__(self, now: float) -> None:
        self.slots = _FIRST_SLOTS
        self._latencies: list[float] = []  # of this round
        self._unloaded_latency = inf
        self._round_began = now
        self._has_bound = False  # in this round
        self._step: int | None = None  # None while doubling

    def shortage(self, lane: str | None, active: int) -> Wait | None:
        if active < self.slots:
            return None
        self._has_bound = True
        return Wait(Cause.SLOTS, lane, inf, f"{self.slots} adaptive")

    def succeeded(self, started: float, now: float, *, may_rise: bool) -> str | None:
        """Says so if the slots have changed."""
        if started < self._round_began:
            return None
        self._latencies.append(now - started)
        enough = len(self._latencies) >= min(_SUCCESSES_PER_ROUND, 2 * self.slots)
        if not enough or now - self._round_began < _SHORTEST_ROUND:
            return None
        self._has_bound &= may_rise
        reason = self._change_slots(median(self._latencies))
        self._round_began, self._has_bound = now, False
        self._latencies.clear()
        return reason and f"Adapted to {self.slots} at once: {reason}"

    def _change_slots(self, latency: float) -> str | None:
        best = self._unloaded_latency = min(latency, self._unloaded_latency * 1.005)
        if latency > _QUEUEING_RATIO * best + 0.01 and self.slots > 1:
            self.slots, self._step = max(ceil(1.4 * self.slots * best / latency), 1), 1
            return f"replies slowed from {best:.3g} s to {latency:.3g} s"
        if not self._has_bound:
            return None
        self.slots += self._step or self.slots
        self._step = self._step and min(2 * self._step, ceil(self.slots / 3))
        return "the server keeps up"
