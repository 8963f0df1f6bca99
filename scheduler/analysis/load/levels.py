"""Sorting a test's time and requests by the load that was offered, for its curve."""

from dataclasses import dataclass
from itertools import pairwise
from math import ceil, floor, log10, sqrt

import numpy as np

from scheduler.analysis.load.books import Batch, Books
from scheduler.analysis.load.checks import Thresholds
from scheduler.analysis.load.flow import Windows
from scheduler.analysis.load.histograms import Rows
from scheduler.analysis.load.pace import Stretches
from scheduler.model.arrays import Floats
from scheduler.model.load_profile import Profile
from scheduler.model.load_samples import Span

_BANDS = 25  # at most, up to the peak of a ramp
_HELD = 1.0  # seconds at one load that make it a point of its own
_FEWEST, _ENOUGH = 12, 30  # requests for a point of a ramp of rates: of a small one, and of any
_ROWS_AT_ONCE = 8


@dataclass(slots=True)
class Level:
    """One row: a load, or a narrow band of loads, with or without a backlog from a higher one."""

    row: int
    seconds: float = 0.0
    area: float = 0.0  # under the load
    held_at: float | None = None  # a load that was kept to for a while


@dataclass(slots=True)
class Group:
    """The levels that make one point."""

    has_backlog: bool
    levels: list[Level]

    @property
    def rows(self) -> list[int]:
        return [level.row for level in self.levels]

    @property
    def seconds(self) -> float:
        return sum(level.seconds for level in self.levels)

    @property
    def load(self) -> float:
        return sum(level.area for level in self.levels) / self.seconds

    @property
    def held_at(self) -> float | None:
        return self.levels[0].held_at

    def rounded_load(self, is_open: bool) -> float:
        if self.held_at:
            return round(self.held_at, 6)
        return float(f"{self.load:.3g}" if is_open else round(self.load))


class Levels:
    """Books with a row for each load of a test that is not a sweep."""

    def __init__(self, profile: Profile, thresholds: Thresholds) -> None:
        self.books = Books(1, thresholds)
        self._is_open, self._stages = profile.is_open, profile.as_stages()
        loads = {load for leg in profile.legs() for load in (leg.first, leg.last)}
        self._band, self._has_few_loads = _round_step(max(loads) / _BANDS), len(loads) <= _BANDS
        requests = sum(leg.duration * (leg.first + leg.last) / 2 for leg in profile.legs())
        self._fewest = min(max(requests / 15, _FEWEST), _ENOUGH) if self._is_open else 1
        self._windows = Windows()
        self._levels: dict[tuple[float, bool], Level] = {}
        self._highest = 0.0  # since there was last no backlog
        self._steady_since = (0.0, -1.0)  # a time, and the load since then

    def offer(self, span: Span, usual_latency: float) -> None:
        if not span.load or not any(span.load) or span.end <= span.start:
            self._windows.close()
            return
        (first, last), is_dialled = span.load, span.stage >= len(self._stages)
        is_ramp = not is_dialled and self._stages[span.stage].curve == "ramp"
        is_stated = self._has_few_loads and not (is_dialled or is_ramp)
        if (first, last) != (self._steady_since[1],) * 2:
            self._steady_since = span.start, first
        is_held = is_stated or (first == last and span.end - self._steady_since[0] >= _HELD)
        is_banded = self._is_open and not (is_stated or is_dialled)
        has_backlog = self._has_backlog(span, (first + last) / 2, usual_latency)
        for start, end, load in self._pieces(span, first, last):
            key = round(load / self._band) * self._band if is_banded else load
            level = self._level(key if is_stated or is_banded else self._near(key), has_backlog)
            level.seconds += end - start
            level.area += (end - start) * load
            level.held_at = load if is_held else level.held_at
            self._windows.extend(start, end, level.row)

    def add(self, batch: Batch, due: Floats) -> None:
        self.books.add(self._windows.rows_at(due), batch)

    def grouped(self, usual_latency: float) -> tuple[list[Group], Stretches]:
        """By ascending load, with their stretches. Neighbours that say too little are joined."""
        offered, fewest = self.books.offered, self._fewest

        def is_slight(group: Group) -> bool:
            is_enough = offered[group.rows].sum() >= fewest and group.seconds >= 2 * usual_latency
            return not (is_enough or group.held_at)

        groups: list[Group] = []
        for load in sorted({load for load, _ in self._levels}):
            group = self._best_at(load)
            if groups and is_slight(groups[-1]) and self._may_join(groups[-1], group):
                groups[-1].levels += group.levels
            else:
                groups.append(group)
        if len(groups) > 2 and is_slight(groups[-1]) and self._may_join(*groups[-2:]):
            last = groups.pop()
            groups[-1].levels += last.levels
        group_of = np.full(len(offered), -1)
        for number, group in enumerate(groups):
            group_of[group.rows] = number
        starts, ends, rows = self._windows.arrays()
        is_used = group_of[rows] >= 0
        return groups, _joined(starts[is_used], ends[is_used], group_of[rows][is_used])

    def _best_at(self, load: float) -> Group:
        clean, other = self._levels.get((load, False)), self._levels.get((load, True))
        if clean and (not other or clean.seconds >= min(other.seconds / 4, _HELD)):
            return Group(False, [clean])
        return Group(True, [self._levels[load, True]])

    def _may_join(self, lower: Group, upper: Group) -> bool:
        is_held = lower.held_at or upper.held_at
        is_near = upper.load <= 1.5 * lower.load + 2 * self._band
        return is_near and lower.has_backlog == upper.has_backlog and not is_held

    def _has_backlog(self, span: Span, load: float, usual_latency: float) -> bool:
        """Whether the server is still working off what a higher load left behind."""
        expected = load * usual_latency
        most = 2 * expected + 3 * sqrt(expected) + 2 if self._is_open else 1.25 * load + 1
        self._highest = max(self._highest, load) if span.active + span.waiting > most else load
        return load < 0.98 * self._highest

    def _pieces(self, span: Span, first: float, last: float) -> list[tuple[float, float, float]]:
        """Each lies in one band, and has a start, an end and a mean load."""
        if first == last:
            return [(span.start, span.end, first)]
        low, high = sorted((first / self._band - 0.5, last / self._band - 0.5))
        crossed = [(n + 0.5) * self._band for n in range(floor(low) + 1, ceil(high))]
        loads = sorted([first, *crossed, last], reverse=last < first)
        pace = (span.end - span.start) / (last - first)
        times = [span.start + (load - first) * pace for load in loads]
        pieces = zip(pairwise(times), pairwise(loads), strict=True)
        return [(start, end, sum(both) / 2) for (start, end), both in pieces if end > start]

    def _near(self, load: float) -> float:
        """A load that already has a level, if one is close. The more there are, the less close."""
        nearest = min((each for each, _ in self._levels), key=lambda x: abs(x - load), default=load)
        return nearest if abs(nearest - load) <= load * len(self._levels) / 200 else load

    def _level(self, load: float, has_backlog: bool) -> Level:
        if (load, has_backlog) not in self._levels:
            if len(self._levels) == len(self.books.endings):
                self.books.add_rows(_ROWS_AT_ONCE)
            self._levels[load, has_backlog] = Level(len(self._levels))
        return self._levels[load, has_backlog]


def _round_step(least: float) -> float:
    power = 10.0 ** floor(log10(max(least, 1e-6)))
    return next(power * n for n in (1, 2, 2.5, 5, 10) if power * n >= least * 0.999)


def _joined(starts: Floats, ends: Floats, rows: Rows) -> Stretches:
    """With one stretch for those of a row that follow each other at once."""
    if not len(rows):
        return starts, ends, rows
    is_new = (rows[1:] != rows[:-1]) | (abs(starts[1:] - ends[:-1]) > 1e-9)
    firsts, lasts = np.append(True, is_new), np.append(is_new, True)
    return starts[firsts], ends[lasts], rows[firsts]
