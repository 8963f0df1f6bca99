"""What load is offered when, and when the requests of an open model fall due."""

from collections.abc import Sequence
from math import ceil, inf
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from scheduler.model.arrays import Floats
from scheduler.model.load_profile import Leg, Profile
from scheduler.model.load_samples import WARM_UP

_HAIR = 1e-7  # so that rounding moves nothing across the end of a leg
_SHORTEST_STAIR = 0.05
_MOST_STAIRS = 2000
_DRAWN_AT_ONCE = 4096


class Piece(NamedTuple):
    """A part of a leg."""

    start: float
    end: float
    stage: int
    load: tuple[float, float]


class Schedule:
    """The load of one step, in seconds from the end of its warm-up.

    One request is owed for each unit of area under the curve of the rate, or for a random area
    with Poisson arrivals. The times depend only on the profile, so neither a slow server nor a
    late timer moves them.
    """

    def __init__(self, profile: Profile, legs: Sequence[Leg]) -> None:
        self.is_open = profile.is_open
        self.start = -profile.warm_up
        # This generator gives a seed the gaps that it had in earlier releases.
        seed = [abs(profile.seed) % 2**32]
        self._random = np.random.RandomState(seed) if profile.poisson else None
        self._owed = np.zeros(1)  # the areas at which the next requests fall due
        if not self.is_open:
            legs = [stair for leg in legs for stair in _stairs(leg)]
        first = legs[0].first
        self._lay_out([Leg(WARM_UP, profile.warm_up, first, first), *legs])

    @property
    def end(self) -> float:
        return float(self._edges[-1])

    def at(self, seconds: Floats) -> tuple[NDArray[np.int64], Floats]:
        """The stage and the load at each of these times."""
        legs = self._legs_at(seconds + _HAIR)
        return self.stages[legs], self._loads_in(legs, seconds)

    def pieces(self, start: float, end: float) -> list[Piece]:
        first, last = self._legs_at(np.array([start, end]))
        found = []
        for leg in range(first, last + 1):
            times = np.clip([start, end], self._edges[leg], self._edges[leg + 1])
            if times[1] > times[0]:
                loads = tuple(self._loads_in(np.array([leg, leg]), times).tolist())
                found.append(Piece(float(times[0]), float(times[1]), int(self.stages[leg]), loads))
        return found

    def next_change(self, seconds: float) -> float:
        later = self._edges[self._edges > seconds + _HAIR]
        return float(later[0]) if len(later) else inf

    def next_fall(self, seconds: float) -> float:
        """When there are first to be fewer slots than now, or else the end."""
        [leg] = self._legs_at(np.array([seconds + _HAIR]))
        lower = np.flatnonzero(self._firsts[leg:] < self._firsts[leg])
        return float(self._edges[leg + lower[0]]) if len(lower) else self.end

    def take_times(self, until: float) -> Floats:
        """The arrivals before `until` that have not yet been taken."""
        area = self._area_at(until) - _HAIR
        while self._owed[-1] < area:
            self._owed = np.append(self._owed, self._owed[-1] + self._gaps(area).cumsum())
        owed, self._owed = np.split(self._owed, [np.searchsorted(self._owed, area)])
        legs = np.searchsorted(self._areas, owed + _HAIR, "right") - 1
        into, first = np.maximum(owed - self._areas[legs], 0), self._firsts[legs]
        reached = np.sqrt(np.maximum(first**2 + 2 * self._slopes[legs] * into, 0))
        times: Floats = self._edges[legs] + 2 * into / np.maximum(first + reached, _HAIR)
        return times

    def take_over(self, seconds: float, stage: int, load: float) -> None:
        """From `seconds` to the end, keep to this load. Its arrivals are to be taken anew."""
        seconds, end = max(seconds, self.start), self.end
        area, load = self._area_at(seconds), load if self.is_open else float(round(load))
        [now] = self._legs_at(np.array([seconds]))
        begun = self.pieces(float(self._edges[now]), seconds)
        past = self._legs[:now] + [Leg(it.stage, it.end - it.start, *it.load) for it in begun]
        warm_up = Leg(WARM_UP, max(-seconds, 0), load, load)
        self._lay_out([*past, warm_up, Leg(stage, end - max(seconds, 0), load, load)])
        self._owed = np.array([area + (self._owed[0] - area) % 1])

    def lengthen(self, seconds: float) -> None:
        *before, last = self._legs
        self._lay_out([*before, last._replace(duration=last.duration + seconds)])

    def _lay_out(self, legs: list[Leg]) -> None:
        self._legs = [leg for leg in legs if leg.duration > 0]
        stages, durations, self._firsts, lasts = np.array(self._legs, np.float64).T
        self.stages = stages.astype(np.int64)
        self._edges = self.start + np.append(0, durations.cumsum())
        self._slopes = (lasts - self._firsts) / durations
        self._areas = np.append(0, ((self._firsts + lasts) / 2 * durations).cumsum())

    def _legs_at(self, seconds: Floats) -> NDArray[np.intp]:
        return np.searchsorted(self._edges[1:-1], seconds, "right")

    def _loads_in(self, legs: NDArray[np.intp], seconds: Floats) -> Floats:
        into = np.clip(seconds, self._edges[legs], self._edges[legs + 1]) - self._edges[legs]
        loads: Floats = np.maximum(self._firsts[legs] + self._slopes[legs] * into, 0)
        return loads

    def _area_at(self, seconds: float) -> float:
        moment = np.clip([seconds], self.start, self.end)
        legs = self._legs_at(moment)
        mean = (self._firsts[legs] + self._loads_in(legs, moment)) / 2
        return float((self._areas[legs] + mean * (moment - self._edges[legs]))[0])

    def _gaps(self, area: float) -> Floats:
        count = max(ceil(area - self._owed[-1]), _DRAWN_AT_ONCE)
        return self._random.standard_exponential(count) if self._random else np.ones(count)


def _stairs(leg: Leg) -> list[Leg]:
    """Slots are whole, so a ramp of them goes in steps of equal length."""
    first, last = round(leg.first), round(leg.last)
    count = max(min(abs(last - first), int(leg.duration / _SHORTEST_STAIR), _MOST_STAIRS), 1)
    loads = (float(round(first + (last - first) * n / count)) for n in range(1, count + 1))
    return [Leg(leg.stage, leg.duration / count, load, load) for load in loads]
