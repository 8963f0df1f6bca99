"""Sliding windows over what has been charged to a limit.

`N/period` means at most N in any span of that length, as the server sees it. A token bucket or a
window with fixed edges lets up to twice that through, so a log of charges is kept instead: a time
and an amount for each. Every rate is a window on the same log, with a running total and the index
of its oldest charge. A check only moves that index forward.

The server counts a request when it arrives, which is some unknown time after it is sent. If a
charge aged from its sending, a slow request and a later fast one could arrive less than a period
apart. So a charge is *pending*, and counts in every window, until the request has surely arrived.
Only then does it enter the log.

The log outlives the rates, so that changing a rate or setting it again grants nothing. To bound
its size, old charges are merged into later ones, which can only make a wait longer.
"""

from array import array
from bisect import bisect_left
from math import inf
from typing import NamedTuple

from scheduler.core.limits import Rate

_KEEP_AT_LEAST = 86400.0
# A charge merges into a later one within this share of its age, so a wait grows by no more.
_RESOLUTION = 1 / 500
_THIN_FROM = 2048


class Room(NamedTuple):
    """When an amount will fit, and the rate that decides that."""

    when: float  # infinite while it depends on charges that are still pending
    rate: Rate


class _Window:
    __slots__ = ("first", "rate", "total")

    def __init__(self, rate: Rate, total: int) -> None:
        self.rate = rate
        self.first = 0  # the index of the oldest charge that `total` still counts
        self.total = total


class SlidingWindows:
    """The charges in one unit, such as requests or tokens, and the rates that bound them."""

    __slots__ = ("_amounts", "_keep", "_thin_at", "_times", "arrived_total", "pending", "windows")

    def __init__(self) -> None:
        self._times = array("d")
        self._amounts = array("q")
        self._thin_at = _THIN_FROM
        self._keep = _KEEP_AT_LEAST  # A rate that a schedule has replaced will come back.
        self.pending = 0
        self.arrived_total = 0  # a running total, which never falls
        self.windows: list[_Window] = []

    def set_rates(self, rates: tuple[Rate, ...]) -> None:
        total = sum(self._amounts)
        for rate in rates:
            self._keep = max(self._keep, rate.period)
        self.windows = [_Window(rate, total) for rate in rates]

    def record(self, amount: int, when: float) -> None:
        """Let `amount` age from `when`."""
        times = self._times
        if times and when < times[-1]:
            when = times[-1]
        times.append(when)
        self._amounts.append(amount)
        self.arrived_total += amount
        for window in self.windows:
            window.total += amount
        if len(times) > self._thin_at:
            self._thin(when)

    def correct(self, change: int, when: float) -> None:
        """Change the size of a charge that was recorded at `when`."""
        index = bisect_left(self._times, when)
        if index == len(self._times):
            return
        self._amounts[index] += change
        self.arrived_total += max(change, 0)
        for window in self.windows:
            if index >= window.first:
                window.total += change

    def was_full(self, moment: float, extra: float) -> bool:
        """Whether a start at `moment` would have waited, had charges aged `extra` later."""
        spans = ((each.rate, moment - each.rate.period - extra) for each in self.windows)
        return any(
            self.pending + sum(self._amounts[bisect_left(self._times, since) :]) > rate.amount
            for rate, since in spans
        )

    def postpone(self, seconds: float, now: float) -> None:
        """Let the charges that a window may still count age from so much later."""
        longest = max((window.rate.period for window in self.windows), default=0.0)
        for index in range(bisect_left(self._times, now - longest - seconds), len(self._times)):
            self._times[index] += seconds
        self.set_rates(tuple(window.rate for window in self.windows))

    def room_at(self, amount: int, now: float) -> Room | None:
        """None if `amount` fits now, else when it will."""
        latest: Room | None = None
        for window in self.windows:
            # An estimate above the whole limit waits for an empty window, not for ever.
            limit = window.rate.amount
            excess = self._used(window, now) + min(amount, limit) - limit
            if excess > 0:
                when = self._freed_at(window, excess)
                if latest is None or when > latest.when:
                    latest = Room(when, window.rate)
        return latest

    def usage(self, now: float) -> list[tuple[Rate, int]]:
        """Each rate, and how much of it is in use."""
        return [(window.rate, self._used(window, now)) for window in self.windows]

    def since(self, when: float) -> list[tuple[float, int]]:
        """The time and the amount of each charge from `when` on."""
        first = bisect_left(self._times, when)
        return list(zip(self._times[first:], self._amounts[first:], strict=True))

    def _used(self, window: _Window, now: float) -> int:
        times, period = self._times, window.rate.period
        while window.first < len(times) and times[window.first] + period <= now:
            window.total -= self._amounts[window.first]
            window.first += 1
        return window.total + self.pending

    def _freed_at(self, window: _Window, excess: int) -> float:
        if excess <= window.total:
            for index in range(window.first, len(self._times)):
                excess -= self._amounts[index]
                if excess <= 0:
                    return self._times[index] + window.rate.period
        return inf

    def _thin(self, now: float) -> None:
        """Merge old charges, and drop those that no window could need."""
        oldest = now - self._keep
        times, amounts = array("d"), array("q")
        merge_until = -inf
        for when, amount in zip(self._times, self._amounts, strict=True):
            if when <= merge_until:
                times[-1] = when
                amounts[-1] += amount
            elif when >= oldest:
                merge_until = (times[-1] if times else when) + (now - when) * _RESOLUTION
                times.append(when)
                amounts.append(amount)
        self._times, self._amounts = times, amounts
        self._thin_at = max(_THIN_FROM, 2 * len(times))
        self.set_rates(tuple(window.rate for window in self.windows))
