"""Even spacing of starts, for `burst`."""

from math import inf

from scheduler.core.limits import Rate

# A start that is a little late keeps the schedule, so timer lateness does not add up.
# Anything later moves the schedule, so a freeze is not followed by a catch-up.
_MOST_SLACK = 0.010


class Pacer:
    """Lets `burst` requests go at once, and after them one every `period / amount`.

    It keeps the moment until which past starts have used the rate up. One that replaces a
    `previous` pacer takes over the starts that are still owed.
    """

    __slots__ = ("_burst", "_interval", "_paid_until", "_slack", "rate")

    def __init__(self, rate: Rate, burst: int, previous: "Pacer | None", now: float) -> None:
        self.rate = rate
        self._burst = burst
        self._interval = rate.period / rate.amount
        self._slack = min(self._interval / 4, _MOST_SLACK)
        self._paid_until = -inf
        if previous and previous._paid_until > now:
            starts_owed = (previous._paid_until - now) / previous._interval
            self._paid_until = now + starts_owed * self._interval

    def room_at(self, requests: int) -> float:
        return self._paid_until - max(self._burst - requests, 0) * self._interval

    def charge(self, requests: int, now: float) -> None:
        if self._paid_until < now - self._slack:
            self._paid_until = now
        self._paid_until += requests * self._interval
