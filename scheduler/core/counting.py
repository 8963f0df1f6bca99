"""Every way in which a server might be counting, tried on a lane's traffic all at once.

Each way is one row: the requests open, or a sliding window, a fixed window or a bucket of some
period. Its *load* at a moment is what it would have counted by then.
"""

import numpy as np
from numpy.typing import NDArray

from scheduler.core.found_limit import FoundLimit, Kind
from scheduler.core.traffic import Traffic

Floats = NDArray[np.float64]
Counts = NDArray[np.intp]
Flags = NDArray[np.bool_]

KINDS = tuple(Kind)
OPEN, BUCKET, SLIDING, FIXED = range(4)
_SHARE_OF_KIND = (0.2, 0.3, 0.25, 0.25)

# People choose round figures, so those get most of the weight, and a fine grid gets the rest.
_ROUND_PERIODS = {1: 8, 2: 3, 3: 2, 4: 1, 5: 4, 6: 1, 8: 0.5, 10: 5, 12: 0.5, 15: 2, 20: 2, 30: 2}
_ROUND_PERIODS |= {60: 10, 120: 1, 300: 1, 600: 1, 900: 1, 1800: 0.5, 3600: 3}
_ROUND_COUNTS = (1, 2, 3, 4, 5, 6, 8, 10, 12, 15, 20, 25, 30, 40, 50, 60, 80, 100, 120, 150, 200)
_ROUND_PACES = np.array([period / count for period in (1, 60) for count in _ROUND_COUNTS])
_WINDOW_GRID = np.geomspace(0.4, 4000, 300)
_PHASES = 24
_CLOCKS_DIFFER = 0.3


class Ways:
    """The rows for one fit, each with its kind, period and edge, and its weight beforehand.

    `reopened` are moments when a request was accepted just after a refusal, and `paces` are seconds
    for each request between refusals. Both suggest rows that no grid would hit.
    """

    def __init__(
        self,
        traffic: Traffic,
        starts: Floats,
        ends: Floats,
        now: float,
        reopened: Floats,
        paces: Floats,
    ) -> None:
        self._starts, self._ends = starts, ends
        self.shortest_span = min(4 * traffic.jitter, 0.05)  # A shorter one is lost in the jitter.
        self._connected_at = traffic.connected_at
        periods, liking = np.array(list(_ROUND_PERIODS.items()), float).T
        liking /= liking.sum()
        usual = float(np.median(paces))
        grid = np.geomspace(usual / 40, usual * 40, 240)
        rounds = _ROUND_PACES[(grid[0] < _ROUND_PACES) & (grid[-1] > _ROUND_PACES)]
        # An edge may lie anywhere, but one that is just ahead must be told from one further on.
        bounds = np.linspace(0, 1, _PHASES + 1) ** 2
        ahead = periods[:, None] * (bounds[:-1] + bounds[1:]) / 2
        edges = np.hstack([now + ahead, np.tile(reopened, (len(periods), 1))])
        widths = np.hstack([np.diff(bounds), 0.02 + 0 * reopened])
        on_the_clock = traffic.epoch % periods + np.minimum(0.02 * periods, _CLOCKS_DIFFER)
        parts: list[tuple[int, Floats, Floats | float, Floats | float]] = [
            # To a distant server, a request is open for a round trip less than it is to us.
            (OPEN, np.array([0, traffic.quickest_trip]) + 1e-9, 0.0, 0.5),
            (BUCKET, grid, 0.0, 0.5 / len(grid)),
            (BUCKET, rounds, 0.0, 0.4 / len(_ROUND_PACES)),
            (BUCKET, paces, 0.0, 0.05 / len(paces)),
            (SLIDING, _WINDOW_GRID, 0.0, 0.25 / len(_WINDOW_GRID)),
            (SLIDING, periods, 0.0, 0.75 * liking),
            (FIXED, periods[:, None], edges, 0.6 * liking[:, None] * widths),
            (FIXED, periods, on_the_clock, 0.7 * liking),
        ]
        columns = [[each.ravel() for each in np.broadcast_arrays(*part)] for part in parts]
        self.kind, self.period, self.edge, weight = map(np.concatenate, zip(*columns, strict=True))
        self.log_weight = np.log(weight * np.take(_SHARE_OF_KIND, self.kind))
        self._rows = [self.kind == kind for kind in range(len(KINDS))]

    def limit(self, row: int, size: float) -> FoundLimit:
        kind = KINDS[self.kind[row]]
        period = 0.0 if kind is Kind.OPEN else float(self.period[row])
        return FoundLimit(kind, size, period, float(self.edge[row]))

    def loads(self, times: Floats, before: Counts, is_accepted: Flags, marks: Counts) -> Floats:
        """A column for each of `times`, when `before` requests had started.

        `marks` are the requests, in order, before which a bucket may have been at rest.
        """
        starts, (is_open, bucket, sliding, fixed) = self._starts, self._rows
        loads = np.empty((len(self.kind), len(times)))
        loads[is_open] = before - np.searchsorted(self._ends, times + self.period[is_open, None])
        loads[bucket] = self._levels(self.period[bucket, None], times, before, marks)
        since = times - self.period[sliding, None]
        # The first requests may have arrived late, which explains a refusal but rules out nothing.
        since[~is_accepted & (since < self._connected_at)] = -np.inf
        loads[sliding] = before - np.searchsorted(starts, since)
        period, edge = self.period[fixed, None], self.edge[fixed, None]
        began = edge + np.floor((times - edge) / period + 1e-9) * period
        loads[fixed] = before - np.searchsorted(starts, began - 1e-6)
        return np.maximum(loads, 0)

    def room_at(self, sizes: Floats, loads: Floats, count: int, now: float, took: float) -> Floats:
        """When each row would let `count` more have started. A request lasts for `took`."""
        starts, period = np.maximum(self._starts, self._connected_at), self.period
        excess, whole = loads + count - sizes, np.maximum(sizes.astype(int), 1)
        turns, rest = np.divmod(count - 1, whole)
        index = len(starts) - whole + rest
        oldest = np.where(index >= 0, starts[np.maximum(index, 0)], -np.inf)
        windows = (loads + count - 1) // whole
        next_edge = now + (self.edge - now) % period
        times = [
            now + excess * took / sizes,
            now + excess * period,
            np.maximum(oldest + period, now) + turns * period,
            next_edge + (windows - 1) * period,
        ]
        return np.maximum(np.choose(self.kind, times), now)

    def per_second(self, sizes: Floats, took: float) -> Floats:
        each = np.where(self.kind == OPEN, took, self.period)
        return np.where(self.kind == BUCKET, 1, sizes) / each

    def _levels(self, period: Floats, times: Floats, before: Counts, marks: Counts) -> Floats:
        """A bucket holds the most by which any stretch up to now has outrun its rate."""
        least = np.minimum.accumulate(marks - self._starts[marks] / period, axis=1)
        latest = np.maximum(np.searchsorted(marks, before) - 1, 0)
        return np.where(before > marks[0], before - times / period - least[:, latest], 0)
