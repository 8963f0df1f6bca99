"""Throughput over a steady period, and whether the server kept up.

Counting replies over the time of a step goes wrong at its edges: the first reply takes a whole
service time, a backlog drains after the end, and workers that began together answer in bursts, of
which a hard edge takes one too many or too few. So replies are counted in the step's window moved
later by one service time, and each edge of it slopes over whole service times, which cuts any
burst in proportion. Eight parts of the window say how far the figure can be trusted.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from scheduler.analysis.load.books import DROPPED, FAILED, STOPPED, SUCCEEDED, Books
from scheduler.analysis.load.flow import (
    DUE,
    ENDED,
    LATENCY,
    SCHEDULED,
    SERVED,
    SQUARES,
    Flow,
    Totals,
)
from scheduler.analysis.load.histograms import Rows
from scheduler.model.arrays import Floats
from scheduler.model.load_profile import Profile

Flags = NDArray[np.bool_]
Stretches = tuple[Floats, Floats, Rows]  # as `Windows.arrays` gives them

_PARTS = 8
_TINY = 1e-9
_FEW = 10  # requests
# Standard errors of a closed model's throughput, as shares of it.
_PRECISE, _TOLERABLE = 0.02, 0.05
_PLENTY = 400  # replies, beyond which what varies is the server, and not the measurement
# Shares of the arrivals by which the replies fall short.
_SLIGHT, _NOTABLE, _LARGE, _GROSS = 0.005, 0.02, 0.05, 0.25
_SIGNIFICANT = 2.5  # standard errors


class Pace(NamedTuple):
    """The figures that depend on time, for each row of some books."""

    seconds: Floats  # for which load was offered
    rate: Floats
    throughput: Floats
    doubt: Floats  # the standard error of a closed model's throughput, as a share of it
    shortfall: Floats  # the share of the arrivals that only added to a backlog
    is_behind: Flags
    is_sure: Flags
    needs_longer: Flags


class Meter:
    """Measures the pace of stretches of a test, as it stands at one moment."""

    def __init__(self, profile: Profile, flow: Flow, going_on: bool) -> None:
        self._profile, self._flow, self._going_on = profile, flow, going_on
        self._totals: Totals = flow.totals(going_on)

    def measure(self, books: Books, stretches: Stretches) -> Pace:
        starts, ends, rows = stretches
        seconds = _by_row(books, rows, ends - starts)
        if self._profile.is_open:
            return self._measure_open(books, stretches, seconds)
        return self._measure_closed(books, stretches, seconds)

    def _measure_closed(self, books: Books, stretches: Stretches, seconds: Floats) -> Pace:
        latency, think = books.times["latency"], self._profile.think_time
        succeeded, failed, cut_off = books.counts[[SUCCEEDED, FAILED, STOPPED]]
        least, mean = np.where(succeeded, latency.least, 0), np.nan_to_num(latency.mean)
        # Where slots queue for the workers, the bursts follow the workers and not the think time.
        period = np.where((think < least) & (mean > 1.05 * least), least, least + think)
        steady = _Steady(self._totals, books, stretches, least, period, mean + think)
        served = steady.parts(SERVED)
        throughput = np.where(succeeded, _over(served.sum(axis=1), steady.seconds), 0)
        # Where only the very first requests succeeded, the steady period has none of them.
        by_count = _over(succeeded, np.maximum(seconds, latency.most))
        throughput = np.where(served.sum(axis=1) < 0.1, by_count, throughput)
        error = _over(steady.standard_error(served), served.sum(axis=1))
        is_long = (steady.turns >= 1.5) & (throughput > 0)
        is_plenty = _over(seconds, mean + think) >= 5
        is_sure = is_long & ((error <= _TOLERABLE) | (is_plenty & (succeeded >= _PLENTY)))
        is_precise = is_long & ((error <= _PRECISE) | (is_plenty & (succeeded >= 4 * _PLENTY)))
        return Pace(
            seconds=seconds,
            rate=throughput + _over(failed - cut_off, seconds),
            throughput=throughput,
            doubt=error,
            shortfall=np.zeros(len(seconds)),
            is_behind=np.zeros(len(seconds), np.bool_),
            is_sure=is_sure | (failed - cut_off > succeeded),
            needs_longer=~is_precise & (failed <= _LARGE * succeeded),
        )

    def _measure_open(self, books: Books, stretches: Stretches, seconds: Floats) -> Pace:
        (starts, ends, rows), totals, flow = stretches, self._totals, self._flow
        succeeded, failed, dropped, cut_off = books.counts[[SUCCEEDED, FAILED, DROPPED, STOPPED]]
        failed, ended = failed - cut_off, books.offered - cut_off
        usual, quickest = np.nan_to_num([flow.usual, flow.quickest], posinf=0)
        lag = np.fmin(books.times["latency"].mean, usual)
        steady = _Steady(totals, books, stretches, lag, np.full(len(lag), quickest), lag)
        arrived = steady.parts(DUE, earlier=True)
        added = arrived - steady.parts(ENDED)
        backlog = added.sum(axis=1)
        shortfall = _over(backlog, arrived.sum(axis=1))
        # A backlog that grows makes each request wait longer than the one before. Replies that
        # are merely slow, or spread widely, do not.
        is_real = np.sign(backlog) * self._slowing(books, stretches) > 0.3 * abs(shortfall)
        is_real |= (succeeded >= 5) & (books.times["latency"].least > 3 * usual)  # all queued
        is_unfinished = (ends + lag[rows] > totals.known_to) | (ends > totals.whole_to)
        is_real |= _by_row(books, rows, is_unfinished.astype(np.float64)) > 0
        is_real |= failed + dropped > 0.01 * books.offered
        is_real &= abs(backlog) >= 1
        is_clear = (backlog > _SIGNIFICANT * steady.standard_error(added)) & (shortfall > _SLIGHT)
        is_behind = is_real & (is_clear | ((shortfall > _GROSS) & (backlog > 10)))
        offered = books.offered.astype(np.float64)
        if self._going_on:
            due = _by_row(books, rows, totals.at(DUE, ends) - totals.at(DUE, starts))
            offered = np.maximum(offered, due)
        # The first request leaves at once, so a few in a short time would seem a higher rate.
        meant = _by_row(books, rows, totals.at(SCHEDULED, ends) - totals.at(SCHEDULED, starts))
        is_rounded_up = (abs(offered - meant - 0.5) < 0.49) | ((offered == 1) & (meant < 1))
        is_rounded_up &= (meant > 0) & (meant < _FEW)
        offered = np.where(is_rounded_up, meant, offered)
        each = _over(_over(offered, seconds), ended)  # those cut off are taken to be like the rest
        is_uneven = is_behind | (is_real & (abs(shortfall) > _NOTABLE))
        served = _over(steady.parts(SERVED).sum(axis=1), steady.seconds)
        throughput = np.where(is_uneven, served, succeeded * each)
        rate = _over(np.maximum(offered - dropped, 0), seconds)
        if self._profile.slots:  # Then a backlog waits here, and is sent only as replies come.
            rate = np.where(is_uneven, throughput + failed * each, rate)
        is_long = (seconds >= 2 * lag) & (books.offered >= 3)
        is_sure = is_behind | (is_long & ~(is_real & (shortfall > _LARGE))) | (failed > succeeded)
        shortfall, never = np.where(is_real, shortfall, 0), np.zeros(len(seconds), np.bool_)
        return Pace(seconds, rate, throughput, seconds * 0, shortfall, is_behind, is_sure, never)

    def _slowing(self, books: Books, stretches: Stretches) -> Floats:
        """The seconds of latency that are added each second, or 0 if it may be chance."""
        starts, ends, rows = stretches
        edges = np.array([starts, (starts + ends) / 2, ends])
        due, latency, squares = (
            np.array(
                [_by_row(books, rows, half) for half in np.diff(self._totals.at(s, edges), axis=0)]
            )
            for s in (DUE, LATENCY, SQUARES)
        )
        means = _over(latency, due)
        chance = np.sqrt(_over(np.maximum(_over(squares, due) - means**2, 0), due).sum(axis=0))
        added = means[1] - means[0]
        is_clear = (due.min(axis=0) > 0) & (abs(added) > _SIGNIFICANT * chance)
        return _over(added * is_clear, _by_row(books, rows, (ends - starts) / 2))


class _Steady:
    """The steady period of each stretch, added up by row. `lag` and the rest are by row too."""

    def __init__(
        self,
        totals: Totals,
        books: Books,
        stretches: Stretches,
        lag: Floats,
        period: Floats,
        cycle: Floats,
    ) -> None:
        starts, ends, rows = stretches
        lag, period, cell = lag[rows], np.maximum(period[rows], _TINY), totals.width
        last = np.minimum(ends + lag, totals.known_to)
        usable = np.maximum(last - lag - starts, 0)
        slope = period * np.maximum(np.minimum(cycle[rows], usable / 3) // period, 1)
        slope = np.maximum(np.minimum(np.maximum(slope, cell), lag + usable / 2), cell / 100)
        last = last - slope - np.where(usable > 20 * cell, cell, 0)
        first = starts + np.clip(last - starts - slope, 0, lag + cell)
        seconds = np.where(usable > 0, np.maximum(last - first, 0), 0)
        self.seconds = _by_row(books, rows, seconds)
        self.turns = _by_row(books, rows, seconds / slope)
        self._edges = first[:, None] + seconds[:, None] * np.arange(_PARTS + 1) / _PARTS
        self._totals, self._rows, self._lag, self._slope = totals, rows, lag, slope

    def parts(self, series: int, earlier: bool = False) -> Floats:
        """What was counted in each part. `earlier` is for what leads to a reply."""
        edges = self._edges - self._lag[:, None] * earlier
        counted = np.diff(self._totals.mean(series, edges, self._slope[:, None]))
        parts = np.zeros((len(self.seconds), _PARTS))
        np.add.at(parts, self._rows, counted)
        return np.maximum(parts, 0)

    def standard_error(self, parts: Floats) -> Floats:
        """Of their sum. Parts that are shorter than a slope overlap, and count as fewer."""
        error: Floats = parts.std(axis=1, ddof=1) * _PARTS / np.sqrt(self.turns.clip(1, _PARTS))
        return error


def _by_row(books: Books, rows: Rows, values: Floats) -> Floats:
    return np.bincount(rows, values, len(books.endings)).astype(np.float64)


def _over(top: Floats | NDArray[np.int64], bottom: Floats | NDArray[np.int64]) -> Floats:
    """0 where there is nothing to divide by."""
    return top / np.where(bottom > _TINY, bottom, np.inf)
