"""From samples to the curves that a plot draws, at evenly spaced times.

Samples hold running totals, so a rate is the rise of a total over a trailing window. The window
is as short as gives a smooth line. But a limit such as 600/min lets 600 go at once and then none,
which over a short window looks like a breach. Such traffic is averaged over the limit's own
period, as the server counts it.
"""

from math import ceil, floor, log2
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from scheduler.core.limits import Rate
from scheduler.model.arrays import Floats
from scheduler.model.history import History, Page
from scheduler.model.samples import BINDINGS, COLUMN, LANE_COLUMN, PERCENTILES, SAMPLE_EVERY

Curves = dict[str, Floats]

_LANE_RATES = ("succeeded", "failed", "throttled", "tokens")
RATES = (*_LANE_RATES, "output_tokens")
_SHORTEST_WINDOW, _LONGEST_WINDOW = 2.0, 60.0
_JOBS_IN_A_WINDOW = 10
_LATENCIES_HELD = 2
_BURSTY = 1.25  # times the limit
_SHIFTS = np.linspace(0, 1, 12)[:, None]
_IDLE, _CLOSED = BINDINGS.index("idle"), BINDINGS.index("closed")
_PACED = [BINDINGS.index("rate"), BINDINGS.index("tokens")]


class Grid(NamedTuple):
    """The times at which curves are worked out."""

    times: Floats
    step: float


class Smoothing(NamedTuple):
    """The mean of trailing windows that end over `spread`, or a burst at an edge counts twice."""

    window: float
    spread: float


NO_SMOOTHING = Smoothing(0.0, 0.0)


def step_for(span: float, points: int) -> float:
    """From a fixed set, so that a curve keeps its shape as it scrolls."""
    return SAMPLE_EVERY * 2.0 ** ceil(log2(max(span / points / SAMPLE_EVERY, 1)))


def grid_of(start: float, end: float, step: float, first: float, last: float) -> Grid:
    """It covers the part from `start` to `end` of a history that runs from `first` to `last`."""
    if start > last or end < first:
        return Grid(np.empty(0), step)
    steps = np.arange(floor(max(start, first) / step), ceil(min(end, last) / step) + 1)
    return Grid(np.unique(np.clip(steps * step, first, last)), step)


def overview(history: History, points: int) -> Curves:
    """The whole of a run."""
    first, step = history.first_time or 0.0, step_for(history.length, points)
    last = first + history.length
    columns = run_columns(history.read(first, last, step))
    return curves_of(columns, grid_of(first, last, step, first, last))[0]


def run_columns(page: Page) -> Curves:
    """One for each field of `Sample`, and for `waiting` and `busy` as a lane has them."""
    columns = {name: page.samples[:, index] for name, index in COLUMN.items()}
    columns["waiting"] = columns["urgent"] + columns["normal"] + columns["low"]
    seconds = np.diff(columns["time"], prepend=columns["time"][:1])
    columns["busy"] = np.cumsum(columns["active"] * seconds)
    return columns


def lane_columns(page: Page, lane: int) -> Curves:
    """One for each field of `LaneSample`, at the times of the run's samples."""
    times, changes = page.samples[:, 0], page.changes[page.changes[:, 1] == lane]
    states = np.vstack([np.zeros(len(LANE_COLUMN)), changes[:, 2:]])
    states = states[np.searchsorted(changes[:, 0], times, "right")]
    columns = {"time": times} | {name: states[:, index] for name, index in LANE_COLUMN.items()}
    for name in ("limit", "rate"):
        columns[name] = np.where(columns[name] > 0, columns[name], np.nan)
    was_closed = page.samples[:, COLUMN["binding"]] == _CLOSED
    columns["binding"] = np.where(was_closed, _CLOSED, columns["binding"])
    return columns


def remainder(run: Curves, lanes: list[Curves]) -> Curves:
    """The columns of all the lanes but these."""
    summed = ("busy", "waiting", "spend", *_LANE_RATES)
    return run | {name: run[name] - sum(lane[name] for lane in lanes) for name in summed}


def curves_of(
    columns: Curves, grid: Grid, limit: Rate | None = None, least: Smoothing = NO_SMOOTHING
) -> tuple[Curves, Smoothing]:
    """Totals become rates per second, `busy` becomes `active`, and `latency` a mean as `p50`."""
    times, at = columns["time"], grid.times
    if not len(times) or not len(at):
        return {name: np.empty(0) for name in (*columns, "active", "p50")}, least
    before = np.maximum(np.searchsorted(times, at, "right") - 1, 0)
    covering = np.minimum(np.searchsorted(times, at), len(times) - 1)
    curves = {
        name: column[covering if name in ("binding", "culprit") else before]
        for name, column in columns.items()
    }
    curves["time"] = at
    # `active` already holds part of the next sample, so a raised limit must not lag behind it.
    curves["limit"] = np.maximum(curves["limit"], columns["limit"][covering])
    curves["active"] = _rise(times, columns["busy"], at, grid.step) / grid.step
    has_work = curves["waiting"] + columns["waiting"][covering] + curves["active"] > 1e-6
    curves["binding"][~has_work & (curves["binding"] != _CLOSED)] = _IDLE
    smoothing = max(_smoothing(columns, grid, limit), least)
    for name in columns.keys() & RATES:
        curves[name] = _per_second(times, columns[name], at, smoothing)
    if "latency" in columns:
        window = max(grid.step, _SHORTEST_WINDOW)
        seconds, jobs = (_rise(times, columns[n], at, window) for n in ("latency", "succeeded"))
        curves["p50"] = np.divide(seconds, jobs, out=np.full(len(at), np.nan), where=jobs > 1e-6)
    elif (is_held := _is_between_replies(curves)).any():
        latest = np.maximum.accumulate(np.arange(len(at)) * ~is_held)
        curves |= {name: curves[name][latest] for name in PERCENTILES}
    return curves, smoothing


def look_back(step: float, period: float) -> float:
    """How far before a plot's start its smoothing can reach."""
    return 1.5 * max(period, _LONGEST_WINDOW) + 13 * step


def _is_between_replies(curves: Curves) -> NDArray[np.bool_]:
    """Slow replies leave moments with no latency. The last one holds until another is overdue."""
    times, is_known = curves["time"], np.isfinite(curves["p50"])
    latest = np.maximum.accumulate(np.arange(len(times)) * is_known)
    is_recent = times - times[latest] <= _LATENCIES_HELD * curves["p50"][latest]
    return np.asarray(~is_known & is_recent & (curves["active"] > 0))


def _smoothing(columns: Curves, grid: Grid, limit: Rate | None) -> Smoothing:
    window = _short_window(columns, grid)
    short = Smoothing(window, window / 2)
    if limit is None or limit.period <= window:
        return short
    highest = np.fmax.reduce(columns["rate"], initial=limit.amount / limit.period)
    rates = _per_second(columns["time"], columns["succeeded"], columns["time"], short)
    if rates.max() <= _BURSTY * highest:
        return short
    window = limit.period * ceil(8 * grid.step / limit.period)
    return Smoothing(window, max(window / 6, 4 * grid.step))


def _short_window(columns: Curves, grid: Grid) -> float:
    """Long enough to hold some tens of jobs, at the pace of the time in which there was work."""
    ended = np.diff(columns["succeeded"] + columns["failed"])
    at_work = (np.diff(columns["busy"]) > 0) | np.isin(columns["binding"][1:], _PACED)
    seconds = float(np.diff(columns["time"])[at_work].sum())
    wanted = _JOBS_IN_A_WINDOW * seconds / ended.sum() if ended.sum() else 0
    wanted = 2.0 ** ceil(log2(max(wanted, _SHORTEST_WINDOW)))  # in steps, so that it stays put
    return max(min(wanted, _LONGEST_WINDOW), 2 * grid.step)


def _rise(times: Floats, totals: Floats, at: Floats, window: float) -> Floats:
    rise: Floats = np.interp(at, times, totals) - np.interp(at - window, times, totals)
    return np.maximum(rise, 0)


def _per_second(times: Floats, totals: Floats, at: Floats, smoothing: Smoothing) -> Floats:
    window, spread = smoothing
    rates: Floats = _rise(times, totals, at - spread * _SHIFTS, window).mean(axis=0) / window
    return rates
