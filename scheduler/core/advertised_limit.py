"""Limits learned from replies.

Servers count in buckets, fixed windows or sliding ones, and do not say which. Two readings hold
for all three: `remaining` more may follow the request that was told so, and once `reset` has
passed, everything up to that request is forgotten. Both are kept as a ceiling on the running total
of what was charged, which makes requests in flight and replies out of order harmless.

A request's place in that total is its `Mark`. It is a range, because requests in flight can arrive
in any order. A reply raises the ceiling now to the low end of its mark plus `remaining`, and books
a refill for `reset`: the high end plus the whole limit. A reply also lowers the ceiling if less
remains than our own requests explain, as when others use the same key. With no room and nothing in
flight no news can come, so once the last reset has passed, one request goes to ask.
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
    """What one reply's headers say about one limit."""

    name: str  # tells apart the limits of one server
    unit: Unit
    limit: int | None
    remaining: int
    reset: float | None  # seconds
    period: float | None = None
    from_receipt: bool = False  # whether `reset` was a moment, and so counts from the reply


class Mark(NamedTuple):
    """Where one request stands in the running total."""

    at_least: int  # counting it and what had surely arrived before it
    at_most: int  # counting everything started before it
    time: float


class _Refill(NamedTuple):
    when: float
    ceiling: int


class _Reading(NamedTuple):
    used: int
    reset: float


class AdvertisedLimit:
    """One limit that a server advertises, followed from reply to reply.

    It only ever adds a wait to those of the limits that the user has set.
    """

    def __init__(self, unit: Unit) -> None:
        self.unit = unit
        self.limit = 1
        self.remaining = 0
        self.period: float | None = None
        self._ceiling = -inf
        self._refills: list[_Refill] = []  # a heap
        self._past_refills: deque[tuple[float, float]] = deque(maxlen=512)  # when, and the gain
        self._probe_at = -inf
        self._distrusts_resets = False
        self._longest_reset = 0.0
        self._emptiest: _Reading | None = None
        self._fullest: _Reading | None = None

    @property
    def rate(self) -> Rate | None:
        return Rate(self.limit, self.period) if self.period else None

    def used(self, now: float) -> int:
        return max(self.limit - self.remaining, 0) if now < self._probe_at else 0

    def learn(
        self, advertised: Advertised, mark: Mark, total: int, arrived: float, now: float
    ) -> None:
        """`total` is all that has been charged so far, and `arrived` is when the request did."""
        if advertised.limit is not None and advertised.limit != self.limit:
            self._refills.clear()
            self._emptiest = self._fullest = None
        self.limit = advertised.limit or max(self.limit, advertised.remaining + 1)
        self.remaining = advertised.remaining
        self._refill(now)
        # The upper clamp is what notices other users of the same key.
        most = total + advertised.remaining + self._refilled_since(mark.time)
        self._ceiling = min(max(self._ceiling, mark.at_least + advertised.remaining), most)
        if advertised.reset is None:
            self._probe_at = now + _PROBE_WITHOUT_RESET
            self.period = advertised.period
            return
        self._probe_at = now + advertised.reset
        self._longest_reset = max(self._longest_reset, advertised.reset)
        self.period = advertised.period or self._guess_period(
            self.limit - advertised.remaining, advertised.reset
        )
        if self._distrusts_resets:
            when = now + self._longest_reset
        else:
            when = (now if advertised.from_receipt else arrived) + advertised.reset
        if len(self._refills) < _MOST_REFILLS:
            heappush(self._refills, _Refill(when, mark.at_most + self.limit))

    def distrust_resets(self) -> None:
        """We kept to the headers and were refused, so `reset` is not a full refill here."""
        if not self._distrusts_resets:
            self._distrusts_resets = True
            self._refills.clear()

    def room_at(self, amount: int, total: int, idle: bool, now: float) -> float | None:
        """None if `amount` fits now, else when to look again."""
        self._refill(now)
        if total + min(amount, self.limit) <= self._ceiling:
            return None
        when = self._refills[0].when if self._refills else inf
        if idle:
            # With nothing in flight only a request can bring news.
            return None if now >= self._probe_at else min(when, self._probe_at)
        return when

    def _refill(self, now: float) -> None:
        while self._refills and self._refills[0].when <= now:
            when, ceiling = heappop(self._refills)
            if ceiling > self._ceiling:
                self._past_refills.append((when, ceiling - self._ceiling))
                self._ceiling = ceiling

    def _refilled_since(self, moment: float) -> float:
        """A reply knows nothing of what was freed while its request was being served."""
        recent = takewhile(lambda refill: refill[0] > moment, reversed(self._past_refills))
        return sum(gain for _, gain in recent)

    def _guess_period(self, used: int, reset: float) -> float | None:
        """The reset that a fully used limit would have. It grows with use only in a bucket."""
        reading = _Reading(used, reset)
        low = self._emptiest = min(self._emptiest or reading, reading)
        high = self._fullest = max(self._fullest or reading, reading)
        guess = high.reset
        if high.used > low.used and high.reset > 1.5 * low.reset:
            slope = (high.reset - low.reset) / (high.used - low.used)
            guess += slope * (self.limit - high.used)
        guess = max(guess, self._longest_reset)
        if guess <= 0:
            return None
        usual = min(_USUAL_PERIODS, key=lambda period: abs(log(period / guess)))
        return usual if 0.6 < guess / usual < 1.4 or guess < 1 else float(round(guess))
