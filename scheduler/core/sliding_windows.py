"""Sliding windows over what has been charged to a limit."""

from array import array
from bisect import bisect_left
from math import inf

from scheduler.core.limits import Rate

# History outlives the rates that are set, so that changing or re-adding one grants nothing.
_KEEP_AT_LEAST = 86400.0
# Old charges merge into a later neighbour within this share of their age, which bounds the
# memory and can only make a wait longer, by at most the same share.
_RESOLUTION = 1 / 500
_THIN_FROM = 2048


class _Window:
    __slots__ = ("first", "rate", "total")

    def __init__(self, rate: Rate, total: int) -> None:
        self.rate = rate
        self.first = 0
        self.total = total


class SlidingWindows:
    """A charge is `pending`, and counts in every window, until it has surely arrived."""

    __slots__ = ("_amounts", "_thin_at", "_times", "arrived_total", "pending", "windows")

    def __init__(self) -> None:
        self._times = array("d")
        self._amounts = array("q")
        self._thin_at = _THIN_FROM
        self.pending = 0
        self.arrived_total = 0  # a running total, which never falls
        self.windows: list[_Window] = []

    def set_rates(self, rates: tuple[Rate, ...]) -> None:
        total = sum(self._amounts)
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

    def room_at(self, amount: int, now: float) -> tuple[float, Rate] | None:
        """None if `amount` fits now, else when it will and the rate that decides that."""
        latest = None
        for window in self.windows:
            # An estimate above the whole limit waits for an empty window, not for ever.
            limit = window.rate.amount
            excess = self._used(window, now) + min(amount, limit) - limit
            if excess > 0:
                when = self._freed_at(window, excess)
                if latest is None or when > latest[0]:
                    latest = (when, window.rate)
        return latest

    def usage(self, now: float) -> list[tuple[Rate, int]]:
        return [(window.rate, self._used(window, now)) for window in self.windows]

    def since(self, when: float) -> list[tuple[float, int]]:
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
        oldest = now - max([_KEEP_AT_LEAST, *(window.rate.period for window in self.windows)])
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
