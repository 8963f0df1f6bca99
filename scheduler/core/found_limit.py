"""A limit that a server keeps without saying so, and keeping just under it."""

from bisect import bisect_left, bisect_right
from enum import StrEnum
from math import floor, inf, log
from typing import NamedTuple

from scheduler.core.limits import Rate
from scheduler.core.traffic import Traffic

_PERIODS_FOR_A_PACE = (1.0, 60.0, 3600.0)
_LEAST_COUNT = 20  # A smaller one is too coarse once it is rounded.
_UNDER = 0.985  # of a steady rate
_WINDOW_MARGIN, _MOST_WINDOW_MARGIN = 0.012, 0.3  # a share of the period, and seconds
_STARTS_REPLAYED = 2000


class Kind(StrEnum):
    """The ways in which a server counts. The values are stored in run files."""

    OPEN = "open"  # requests at once
    BUCKET = "bucket"  # a steady rate, with a burst
    SLIDING = "sliding"
    FIXED = "fixed"  # windows whose count goes back to nothing


class FoundLimit(NamedTuple):
    """At most `size` requests: at once, in a window of `period`, or in a burst.

    A bucket makes room for one more every `period`. A fixed window begins at `edge`.
    """

    kind: Kind
    size: float
    period: float = 0.0
    edge: float = 0.0

    @property
    def per_second(self) -> float | None:
        if self.kind is Kind.OPEN:
            return None
        return (1 if self.kind is Kind.BUCKET else self.size) / self.period

    @property
    def rate(self) -> Rate | None:
        """In whole numbers, as a setting would state it."""
        if self.kind is Kind.OPEN:
            return None
        if self.kind is not Kind.BUCKET:
            return Rate(int(self.size), float(f"{self.period:.{2 if self.period < 1 else 3}g}"))
        for period in _PERIODS_FOR_A_PACE:
            count = period / self.period
            if count >= _LEAST_COUNT or _is_near(count, round(count)):
                break
        return Rate(max(round(count), 1), period)

    def is_like(self, other: "FoundLimit") -> bool:
        ours, theirs = self.per_second or self.size, other.per_second or other.size
        return self.supersedes(other) and abs(log(ours / theirs)) < 0.1

    def supersedes(self, other: "FoundLimit") -> bool:
        """Whether both count the same thing, so that they are one limit and not two."""
        if Kind.OPEN in (self.kind, other.kind) or self.kind is other.kind is Kind.BUCKET:
            return self.kind is other.kind
        return 0.5 < self.span / other.span < 2

    @property
    def span(self) -> float:
        """For how long a request goes on counting."""
        return max(self.period * (self.size if self.kind is Kind.BUCKET else 1), 1)

    def __str__(self) -> str:
        size = int(self.size)
        match self.kind:
            case Kind.OPEN:
                return f"{size} at once"
            case Kind.BUCKET:
                spread = f"in bursts of {size}" if size > 1 else "evenly spaced"
                return f"about {self.rate}, {spread}"
            case Kind.FIXED:
                return f"about {self.rate}, in fixed windows"
        return f"about {self.rate}"  # Fixed ones look like this too, if each is filled at once.


class Follower:
    """Says when a found limit has room, with a margin. `load` is what a bucket holds `now`."""

    __slots__ = ("_at_rest", "_traffic", "limit")

    def __init__(self, traffic: Traffic, limit: FoundLimit, load: float, now: float) -> None:
        self.limit, self._traffic = limit, traffic
        self._at_rest = now + load * limit.period / _UNDER  # of a bucket

    @classmethod
    def after(cls, traffic: Traffic, limit: FoundLimit) -> "Follower":
        """One that has counted the traffic so far."""
        follower = cls(traffic, limit, 0, -inf)
        for started in traffic.starts[-_STARTS_REPLAYED:]:
            follower.charge(started)
            follower._at_rest = min(follower._at_rest, started + limit.size * limit.period / _UNDER)
        return follower

    def charge(self, now: float) -> None:
        self._at_rest = max(self._at_rest, now) + self.limit.period / _UNDER

    def give_back(self) -> None:
        self._at_rest -= self.limit.period / _UNDER

    def room_at(self, active: int, now: float) -> float:
        """Infinite while it waits for a request to end."""
        starts, jitter = self._traffic.starts, self._traffic.jitter
        kind, size, period, _ = self.limit
        match kind:
            case Kind.OPEN:
                return inf if active >= size else -inf
            case Kind.BUCKET:
                burst = (size - 1) * period / _UNDER
                return self._at_rest - burst + min(jitter, burst + 0.05 * period)
            case Kind.SLIDING:
                margin = min(_WINDOW_MARGIN * period, _MOST_WINDOW_MARGIN)
                margin = max(margin, min(jitter, period / 8))
                if len(starts) < size:
                    return -inf
                return max(starts[-int(size)], self._traffic.connected_at) + period + margin
        return self._window_began(now) + period if self._load(now) >= size else -inf

    def has_much_room(self, now: float) -> bool:
        """So much that a refusal now cannot be put down to a small error in it."""
        return self._load(now) < 0.8 * self.limit.size - 1

    def _load(self, now: float) -> float:
        starts, period = self._traffic.starts, self.limit.period
        match self.limit.kind:
            case Kind.OPEN:
                return len(starts) - len(self._traffic.ends)
            case Kind.BUCKET:
                return max(self._at_rest - now, 0) / period
            case Kind.SLIDING:
                return len(starts) - bisect_right(starts, now - 1.05 * period)
        return len(starts) - bisect_left(starts, self._window_began(now) - 1e-6)

    def _window_began(self, now: float) -> float:
        _, _, period, edge = self.limit
        return edge + floor((now - edge) / period + 1e-9) * period


def _is_near(value: float, whole: int) -> bool:
    return whole > 0 and abs(log(value / whole)) < 0.025
