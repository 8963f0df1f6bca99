"""Limits learned from replies.

Servers count in buckets, fixed windows or sliding ones, and do not say which. Two readings hold
for all three: `remaining` more may follow the request that was told so, and once `reset` has
passed, everything up to that request is forgotten. Both are kept as a ceiling on the running
total of what was charged, which makes requests in flight and replies out of order harmless.
"""

from collections import deque
from heapq import heappop, heappush
from itertools import takewhile
from math import inf, log
from typing import NamedTuple

from scheduler.core.limits import Rate, Unit

_USUAL_PERIODS = (1.0, 10.0, 60.0, 3600.0, 86400.0)
_PROBE_WITHOUT_RESET = 1.0
_MOST_REFILLS = 20_000


class Advertised(NamedTuple):
    name: str
    unit: Unit
    limit: int | None
    remaining: int
    reset: float | None
    period: float | None = None
    from_receipt: bool = False  # whether `reset` was a moment, and so counts from the reply


class Mark(NamedTuple):
    """Where one request stands in the running total."""

    sure: int  # counting it and what had surely arrived before it
    full: int  # counting everything started before it
    time: float


class AdvertisedLimit:
    def __init__(self, unit: Unit) -> None:
        self.unit = unit
        self.limit = 1
        self.remaining = 0
        self.period: float | None = None
        self._ceiling = -inf
        self._refills: list[tuple[float, int]] = []
        self._gains: deque[tuple[float, float]] = deque(maxlen=512)
        self._probe_at = -inf
        self._cautious = False
        self._longest_reset = 0.0
        self._emptiest: tuple[int, float] | None = None
        self._fullest: tuple[int, float] | None = None

    @property
    def rate(self) -> Rate | None:
        return Rate(self.limit, self.period) if self.period else None

    def used(self, now: float) -> int:
        return max(self.limit - self.remaining, 0) if now < self._probe_at else 0

    def learn(self, said: Advertised, mark: Mark, total: int, arrived: float, now: float) -> None:
        if said.limit is not None and said.limit != self.limit:
            self._refills.clear()
            self._emptiest = self._fullest = None
        self.limit = said.limit or max(self.limit, said.remaining + 1)
        self.remaining = said.remaining
        self._refill(now)
        # The upper clamp is what notices other users of the same key.
        most = total + said.remaining + self._refilled_since(mark.time)
        self._ceiling = min(max(self._ceiling, mark.sure + said.remaining), most)
        if said.reset is None:
            self._probe_at = now + _PROBE_WITHOUT_RESET
            self.period = said.period
            return
        self._probe_at = now + said.reset
        self._longest_reset = max(self._longest_reset, said.reset)
        self.period = said.period or self._guess_period(self.limit - said.remaining, said.reset)
        if self._cautious:
            when = now + self._longest_reset
        else:
            when = (now if said.from_receipt else arrived) + said.reset
        if len(self._refills) < _MOST_REFILLS:
            heappush(self._refills, (when, mark.full + self.limit))

    def distrust_resets(self) -> None:
        """We kept to the headers and were refused, so `reset` is not a full refill here."""
        if not self._cautious:
            self._cautious = True
            self._refills.clear()

    def room_at(self, amount: int, total: int, idle: bool, now: float) -> float | None:
        """None if `amount` fits now, else when to look again."""
        self._refill(now)
        if total + min(amount, self.limit) <= self._ceiling:
            return None
        when = self._refills[0][0] if self._refills else inf
        if idle:
            # With nothing in flight only a request can bring news.
            return None if now >= self._probe_at else min(when, self._probe_at)
        return when

    def _refill(self, now: float) -> None:
        while self._refills and self._refills[0][0] <= now:
            when, ceiling = heappop(self._refills)
            if ceiling > self._ceiling:
                self._gains.append((when, ceiling - self._ceiling))
                self._ceiling = ceiling

    def _refilled_since(self, moment: float) -> float:
        """A reply knows nothing of what was freed while its request was being served."""
        return sum(gain for _, gain in takewhile(lambda g: g[0] > moment, reversed(self._gains)))

    def _guess_period(self, used: int, reset: float) -> float | None:
        """The reset that a fully used limit would have. It grows with use only in a bucket."""
        low = self._emptiest = min(self._emptiest or (used, reset), (used, reset))
        high = self._fullest = max(self._fullest or (used, reset), (used, reset))
        slope = (high[1] - low[1]) / (high[0] - low[0]) if high[0] > low[0] else 0.0
        grows = high[1] > 1.5 * low[1]
        guess = max(high[1] + grows * slope * (self.limit - high[0]), self._longest_reset)
        if guess <= 0:
            return None
        usual = min(_USUAL_PERIODS, key=lambda period: abs(log(period / guess)))
        return usual if 0.6 < guess / usual < 1.4 or guess < 1 else float(round(guess))
