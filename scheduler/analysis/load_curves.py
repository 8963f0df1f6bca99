"""The curves of a load test, in which each step of the load stays a step.

A run's throughput is a trailing average, which would turn the steps of a sweep into one slope.
Here time is cut into *stretches* where the load jumps, and an average stays within its stretch.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from scheduler.analysis.curves import RATES, Curves, Grid, curves_of
from scheduler.model.arrays import Floats

_SHORTEST_WINDOW, _LONGEST_WINDOW = 0.5, 60.0
_REPLIES_IN_A_WINDOW = 24
_TURNS_IN_A_WINDOW = 4  # of each slot, since slots that began together are answered together
_LEAST_JUMP = 0.05  # of the load
_SHIFTS = np.linspace(-0.25, 0.25, 12)[:, None]  # of a window, so that its edges are soft

Edges = NDArray[np.intp]  # the samples at which stretches end, after the first sample


class _Stretches(NamedTuple):
    """How long each is, and the shortest window that gives it a smooth line."""

    seconds: Floats
    windows: Floats


def load_curves(columns: Curves, grid: Grid) -> tuple[Curves, float]:
    """With the longest window that was used. While nothing is offered, there is no load."""
    curves, times = curves_of(columns, grid)[0], columns["time"]
    if len(times) < 2 or not len(grid.times):
        return curves, 0.0
    edges = _edges(columns)
    seconds, windows = _measured(columns, edges)
    windows = np.minimum(np.maximum(windows, 2 * grid.step), seconds)
    own = np.clip(np.searchsorted(times[edges], grid.times) - 1, 0, len(windows) - 1)
    window, first, last = windows[own], times[edges[own]], times[edges[own + 1]]
    starts = np.clip(grid.times + window * (_SHIFTS - 0.5), first, last - window)
    share = _share_of_the_load(columns, grid.times, starts.mean(axis=0) + window / 2)
    for name in RATES:
        before, after = (np.interp(at, times, columns[name]) for at in (starts, starts + window))
        curves[name] = np.maximum(after - before, 0).mean(axis=0) / window * share
    covering = np.minimum(np.searchsorted(times, grid.times), len(times) - 1)
    for name, load in (("rate", columns["rate"][covering]), ("limit", curves["limit"])):
        curves[name] = np.where(load > 0, load, np.nan)
    return curves, float(window.max())


def _share_of_the_load(columns: Curves, at: Floats, middles: Floats) -> Floats:
    """At the foot of a ramp the window lies ahead, and its mean is more than was offered yet."""
    rate = np.nan_to_num(columns["rate"][1:])
    offered, ahead = (np.interp(each, columns["time"][1:], rate) for each in (at, middles))
    is_less = (at < middles) & (offered > 0) & (offered < ahead)
    share: Floats = np.divide(offered, ahead, out=np.ones(len(at)), where=is_less)
    return share


def _is_open(columns: Curves) -> bool:
    return bool(np.isfinite(columns["rate"]).any())


def _edges(columns: Curves) -> Edges:
    """The time in which a step drains belongs to the step, or its last replies would be a spike."""
    load = np.nan_to_num(columns["rate" if _is_open(columns) else "limit"])[1:]
    has_work = (np.diff(columns["busy"]) > 0) | (np.diff(_ended(columns)) > 0)
    is_offered = load > 0
    is_idle = ~(is_offered | has_work)
    rests = np.flatnonzero((is_offered[1:] & ~is_offered[:-1]) | (is_idle[1:] != is_idle[:-1])) + 1
    change = np.pad(np.abs(np.diff(load)) * (is_offered[1:] & is_offered[:-1]), 1)
    is_sudden = change[1:-1] > 3 * np.minimum(change[:-2], change[2:])  # unlike those of a ramp
    jumps = np.flatnonzero(is_sudden & (change[1:-1] > _LEAST_JUMP * load[1:])) + 1
    sure = np.array([0, *rests, len(load)])
    edges = np.array(sorted({*sure, *jumps}))
    # Replies cross a jump that has no drain, so it counts only between stretches with many.
    seconds, windows = _measured(columns, edges)
    is_ample = seconds >= windows / 2
    return np.array(sorted({*sure, *edges[1:-1][is_ample[:-1] & is_ample[1:]]}))


def _measured(columns: Curves, edges: Edges) -> _Stretches:
    seconds, busy = np.diff(columns["time"][edges]), np.diff(columns["busy"][edges])
    turns = 0 if _is_open(columns) else _TURNS_IN_A_WINDOW * busy / seconds
    between_replies = seconds / np.maximum(np.diff(_ended(columns)[edges]), 1)
    windows = np.maximum(turns, _REPLIES_IN_A_WINDOW) * between_replies
    return _Stretches(seconds, np.clip(windows, _SHORTEST_WINDOW, _LONGEST_WINDOW))


def _ended(columns: Curves) -> Floats:
    return columns["succeeded"] + columns["failed"] + columns["throttled"]
