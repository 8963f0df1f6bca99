"""When a test's requests fell due and ended, and when its load was offered."""

from array import array
from math import ceil, inf
from typing import NamedTuple

import numpy as np

from scheduler.analysis.load.books import Batch
from scheduler.analysis.load.histograms import Rows
from scheduler.model.arrays import Floats
from scheduler.model.load_samples import Span

_CELLS = 16_384
_FIRST_WIDTH = 0.002  # seconds
_REPORTS_LAG = 0.06
_HAIR = 1e-6
_MISSED, _SILENT_TURNS = 20, 10  # replies, and usual latencies
_POOLED = 10  # latencies, for one mean

# The first two are counted when a request ends, and the others when it fell due.
SERVED, ENDED, DUE, LATENCY, SQUARES, SCHEDULED = range(6)


class LastSuccess(NamedTuple):
    """When it ended, and how the requests before and after it did."""

    seconds: float
    succeeded: int
    failed_before: int
    failed_since: int


class Clock:
    """A test's own time, which stands still while nothing is offered and nothing is in flight."""

    def __init__(self) -> None:
        self._moments, self._skipped = array("d", [0]), array("d", [0])

    def own_span(self, span: Span) -> Span:
        start = span.start - self._skipped[-1]
        if span.load or span.active or span.waiting:
            return span._replace(start=start, end=span.end - self._skipped[-1])
        if span.start > self._moments[-1] + _HAIR or len(self._moments) == 1:
            self._moments.extend([span.start] * 2)
            self._skipped.extend([self._skipped[-1]] * 2)
        self._moments[-1], self._skipped[-1] = span.end, span.end - start
        return span._replace(start=start, end=start)

    def own_times(self, moments: Floats) -> Floats:
        return np.maximum(moments - np.interp(moments, self._moments, self._skipped), 0)


class Windows:
    """The unbroken stretches in which load was offered, each for one row of some books."""

    def __init__(self) -> None:
        self._starts, self._ends, self._rows = array("d"), array("d"), array("q")
        self._is_open = False

    def extend(self, start: float, end: float, row: int) -> None:
        if self._is_open and self._rows[-1] == row:
            self._ends[-1] = end
            return
        self._starts.append(start)
        self._ends.append(end)
        self._rows.append(row)
        self._is_open = True

    def close(self) -> None:
        self._is_open = False

    def arrays(self) -> tuple[Floats, Floats, Rows]:
        return np.array(self._starts), np.array(self._ends), np.array(self._rows, np.intp)

    def rows_at(self, times: Floats) -> Rows:
        starts, _, rows = self.arrays()
        if not len(rows):
            return np.zeros(len(times), np.intp)
        return rows[np.searchsorted(starts[1:], times + _HAIR, "right")]


class Totals:
    """Running totals of a flow, at any time."""

    def __init__(self, cells: Floats, width: float, known_to: float, whole_to: float) -> None:
        self.width = width
        self.known_to = known_to  # every ending before this is counted
        self.whole_to = whole_to  # every request that fell due before this has its latency
        self._cells = cells
        self._before = cells.cumsum(axis=1) - cells
        halfway = self._before[: DUE + 1] + cells[: DUE + 1] / 2
        self._areas = halfway.cumsum(axis=1) - halfway

    def at(self, series: int, times: Floats) -> Floats:
        cell, into = self._place(times)
        total: Floats = self._before[series, cell] + self._cells[series, cell] * into
        return total

    def mean(self, series: int, times: Floats, seconds: Floats) -> Floats:
        """Over the seconds from each time on."""
        area = self._area(series, times + seconds) - self._area(series, times)
        return area * self.width / seconds

    def _area(self, series: int, times: Floats) -> Floats:
        cell, into = self._place(times)
        height = self._before[series, cell] + self._cells[series, cell] * into / 2
        area: Floats = self._areas[series, cell] + height * into
        return area

    def _place(self, times: Floats) -> tuple[Rows, Floats]:
        """The last cell is empty, and stands for all later time."""
        place = np.maximum(times, 0) / self.width
        cell = np.minimum(place.astype(np.intp), self._cells.shape[1] - 1)
        return cell, place - cell


class Flow:
    """Counts in a fixed number of cells of time, which widen as the test goes on."""

    def __init__(self) -> None:
        self.quickest = inf  # the least latency of a success
        self._cells, self._width = np.zeros((SCHEDULED + 1, _CELLS)), _FIRST_WIDTH
        self._now = self._latest = self._outstanding = 0.0
        self._cut_off_at = self._least_mean = inf
        self._pool = np.empty(0)

    @property
    def usual(self) -> float:
        """The latency of the server at its least loaded. It is infinite until a success."""
        if self._least_mean == inf and len(self._pool):
            return float(self._pool.mean())
        return self._least_mean

    def offer(self, span: Span) -> None:
        self._reach(span.end)
        self._now, self._outstanding = span.end, span.active + span.waiting
        if span.load:
            first, seconds = overlaps(span, self._width)
            self._cells[SCHEDULED, first : first + len(seconds)] += seconds * sum(span.load) / 2

    def add(self, batch: Batch, due: Floats, ended: Floats) -> None:
        self._reach(float(ended.max()))
        due_in, ended_in = ((times / self._width).astype(np.intp) for times in (due, ended))
        np.add.at(self._cells[SERVED], ended_in[batch.is_good], 1.0)
        np.add.at(
            self._cells[ENDED], ended_in[batch.is_good | (batch.is_failed & ~batch.is_cut_off)], 1.0
        )
        np.add.at(self._cells[DUE], due_in, 1.0)
        np.add.at(self._cells[LATENCY], due_in, batch.latency)
        np.add.at(self._cells[SQUARES], due_in, batch.latency**2)
        self._cut_off_at = ended[batch.is_cut_off].min(initial=self._cut_off_at)
        latency = batch.values["latency"]
        self.quickest = latency.min(initial=self.quickest)
        self._pool = np.append(self._pool, latency)
        if len(self._pool) >= _POOLED:
            self._least_mean = min(self._least_mean, float(self._pool.mean()))
            self._pool = np.empty(0)

    def totals(self, going_on: bool) -> Totals:
        """Requests in flight have no sample yet, so the latest of the schedule stand for them."""
        cells = self._cells[:, : int(self._latest / self._width) + 2].copy()
        if not going_on:
            return Totals(cells, self._width, self._cut_off_at, inf)
        latest = np.minimum(cells[SCHEDULED, ::-1].cumsum(), self._outstanding)
        cells[DUE] += np.diff(latest, prepend=0)[::-1]
        known_to = min(self._now - _REPORTS_LAG, self._cut_off_at)
        whole_to = (latest >= self._outstanding).sum() * self._width
        return Totals(cells, self._width, known_to, whole_to)

    def longest_silence(self) -> float:
        """The seconds of load since a success, if very many would have come in them."""
        loads, replies = self._cells[[SCHEDULED, SERVED]][:, self._cells[SCHEDULED] > 0]
        if not len(cells := np.flatnonzero(replies)):
            return 0.0
        ends, offered = np.append(cells[1:], len(loads)) - 1, loads.cumsum()
        missed = (offered[ends] - offered[cells]) * replies.sum() / offered[-1]
        seconds = float((ends - cells)[missed >= _MISSED].max(initial=0)) * self._width
        return seconds if seconds >= _SILENT_TURNS * self.usual else 0.0

    def last_success(self) -> LastSuccess | None:
        served, ended = self._cells[SERVED], self._cells[ENDED]
        if not len(cells := np.flatnonzero(served)):
            return None
        after, succeeded = int(cells[-1]) + 1, int(served.sum())
        before, since = int(ended[:after].sum()) - succeeded, int(ended[after:].sum())
        return LastSuccess(after * self._width, succeeded, before, since)

    def _reach(self, time: float) -> None:
        self._latest = max(self._latest, time)
        while self._latest >= self._width * (_CELLS - 2):
            self._cells, self._width = in_pairs(self._cells), self._width * 2


def overlaps(span: Span, width: float) -> tuple[int, Floats]:
    """The first cell that a span touches, and its seconds in each from there on."""
    first = int(max(span.start, 0) / width)
    edges = np.arange(first, max(ceil(span.end / width), first) + 1) * width
    return first, np.diff(edges.clip(span.start, span.end))


def in_pairs(cells: Floats) -> Floats:
    """Neighbours added up in the first half of each line, with the second half empty."""
    return np.hstack([cells[:, ::2] + cells[:, 1::2], np.zeros_like(cells[:, ::2])])
