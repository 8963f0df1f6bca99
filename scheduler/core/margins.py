"""How long after it is sent a request has surely arrived.

A charge ages only from then, so each window in effect lasts a margin longer than its period. The
margin is therefore a share of the period: what a minute can spare would halve a second's rate.
"""

from collections import deque
from math import inf
from typing import NamedTuple

_REPLIES_KEPT = 100
_SURE_SHARE = 0.7  # of the quickest reply
_FIRST_WIDENING = 0.2  # of the period, at most
_PERIODS_KEPT_WIDE = 600


class Margin(NamedTuple):
    """A `share` of a limit's period, but between `least` and `most` seconds."""

    share: float
    least: float
    most: float

    def seconds(self, period: float) -> float:
        return min(max(self.share * period, self.least), self.most)


WARM = Margin(0.016, 0.016, 5.0)  # a request on an open connection
COLD = Margin(0.016, 1.0, 5.0)
WORK = Margin(0.022, 0.0, 5.0)  # a command or a function, which never says when it has begun


class Widening:
    """The wider margin of a lane whose server has refused a rate that we believed we kept.

    Arrivals differ by no more than the times to the first byte do, so that is as wide as it gets.
    One stall should not slow a long run for good, so after a long calm it is halved.
    """

    __slots__ = ("_first_bytes", "_halves_at", "_seconds", "news")

    def __init__(self) -> None:
        self.news = ""  # of a change in the margin; the caller clears it
        self._first_bytes: deque[float] = deque(maxlen=_REPLIES_KEPT)
        self._seconds = 0.0
        self._halves_at = inf

    def saw_reply(self, seconds: float) -> None:
        self._first_bytes.append(seconds)

    def seconds(self, period: float, now: float) -> float:
        if now >= self._halves_at:
            self._seconds /= 2
            self._halves_at = now + _PERIODS_KEPT_WIDE * period
        return self._seconds

    def head_start(self) -> float:
        """By how much a request has surely arrived before its first byte, which wins some back."""
        return _SURE_SHARE * min(self._first_bytes, default=0) if self._seconds else 0.0

    def next_after(self, margin: float, period: float) -> float:
        """What a margin that was too small should become."""
        spread = max(self._first_bytes, default=0) - min(self._first_bytes, default=0)
        return min(1.08 * spread, max(2 * margin, _FIRST_WIDENING * period))

    def widen(self, seconds: float, period: float, now: float) -> None:
        self._seconds, self._halves_at = seconds, now + _PERIODS_KEPT_WIDE * period
