"""What one lane has sent, and what of that was refused."""

from array import array
from bisect import bisect_left, insort
from collections import deque
from math import inf
from statistics import median_low
from typing import NamedTuple

_STARTS_KEPT = 20_000
_REFUSALS_KEPT = 24
_LONGEST_CONNECT = 0.25
_IN_A_ROW_KEPT = 8
_ROUND_TRIPS_KEPT = 9
TOGETHER = 0.002  # Requests that start within this of each other are one volley.


class Refusal(NamedTuple):
    """One refused request, or a `volley` of so many that were sent together."""

    started: float
    replied: float
    job: int
    volley: int = 1


class Traffic:
    """The recent starts, ends and refusals of one lane, each in order of time.

    A request counts as accepted from its start until it is refused, since a refusal comes much
    sooner than a success. The ends are those of accepted requests.
    """

    __slots__ = (
        "_round_trips",
        "_timed",
        "changed_at",
        "ends",
        "epoch",
        "refusals",
        "since",
        "starts",
    )

    def __init__(self, epoch: float) -> None:
        self.epoch = epoch  # of the clock on the wall, by whose minutes many servers count
        self.starts, self.ends = array("d"), array("d")
        self.refusals: list[Refusal] = []
        self.since = -inf  # What came before still counts in windows, but is no evidence.
        self.changed_at = -inf  # What came before was under another limit.
        self._round_trips: deque[float] | None = None  # of refusals
        self._timed = -inf  # when the latest of those started

    @property
    def round_trip(self) -> float:
        """How soon a refusal usually comes."""
        return median_low(self._round_trips or (0.0,))

    @property
    def quickest_trip(self) -> float:
        return min(self._round_trips or (0.0,))

    @property
    def jitter(self) -> float:
        """By how much one request may be slower to arrive than another."""
        return TOGETHER + 2 * (self.round_trip - self.quickest_trip)

    @property
    def connected_at(self) -> float:
        """By when the first requests had surely arrived, though they had to connect first."""
        if not self.starts:
            return -inf
        return min(self.ends[0] if self.ends else inf, self.starts[0] + _LONGEST_CONNECT)

    @property
    def last_accepted(self) -> float:
        return self.starts[-1] if self.starts else -inf

    @property
    def refused_in_a_row(self) -> int:
        """A volley counts once."""
        return len(self.refusals) - bisect_left(self.refusals, (self.last_accepted,))

    @property
    def refused_share(self) -> float:
        """For each request that was accepted meanwhile."""
        accepted = len(self.starts) - bisect_left(self.starts, self.refusals[0].started)
        return len(self.refusals) / max(accepted, 1)

    def accepted_between(self, start: float, end: float) -> bool:
        return bisect_left(self.starts, start) < bisect_left(self.starts, end)

    def add_start(self, now: float) -> None:
        self.starts.append(now)
        if len(self.starts) > 2 * _STARTS_KEPT:
            # As many of each, so that their difference is still the number that are open.
            del self.starts[:_STARTS_KEPT], self.ends[:_STARTS_KEPT]
            self._drop_before(self.starts[_STARTS_KEPT // 2])

    def postpone(self, started: float, sent: float) -> None:
        self.withdraw(started)
        insort(self.starts, sent)

    def withdraw(self, started: float) -> None:
        index = bisect_left(self.starts, started)
        if index < len(self.starts):
            del self.starts[index]

    def saw_round_trip(self, started: float, now: float) -> None:
        """A volley counts once, or the slow first one would stand for all."""
        if abs(started - self._timed) < TOGETHER:
            return
        self._timed = started
        if self._round_trips is None:
            self._round_trips = deque(maxlen=_ROUND_TRIPS_KEPT)
        self._round_trips.append(now - started)

    def add_refusal(self, started: float, job: int, now: float) -> None:
        refusals = self.refusals
        if refusals and abs(started - refusals[-1].started) < TOGETHER:
            refusals[-1] = refusals[-1]._replace(volley=refusals[-1].volley + 1)
        elif started >= self.since:
            refusals.append(Refusal(started, now, job))
            refusals.sort()
        if self.refused_in_a_row > _IN_A_ROW_KEPT:
            # A long wait must not push out what came before it.
            merged = refusals.pop(-3)
            refusals[-3] = refusals[-3]._replace(volley=refusals[-3].volley + merged.volley)
        if len(refusals) > _REFUSALS_KEPT:
            self._drop_before(refusals[1].started)

    def forget_before(self, moment: float) -> None:
        self.changed_at = max(self.changed_at, moment)
        self._drop_before(moment)

    def _drop_before(self, moment: float) -> None:
        self.since = max(self.since, moment)
        self.refusals = [each for each in self.refusals if each.started >= self.since]
