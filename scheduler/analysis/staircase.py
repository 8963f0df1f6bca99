"""Telling whether overlapping attempts were really served k at a time.

If a server has k workers, a waiting request begins when the k-th reply before it ends. That
gives each request an implied service time. With the true k these are alike, and match the first
k replies, which never waited. Healthy but noisy latencies can look like that by chance, so one
more sign is required before the claim is made.
"""

from typing import NamedTuple

import numpy as np

from scheduler.model.arrays import Floats

_MOST_WORKERS = 64
_LEAST_INFLATION = 1.6
# Below this, the steps are our own work of sending and reading, one request after another.
_SHORTEST_SERVICE = 0.008


class Staircase(NamedTuple):
    """A sign that the far side serves only `workers` attempts at a time."""

    workers: int
    service: float  # seconds that one takes when it does not wait
    busy: float  # the sum of all service times


def open_time(starts: Floats, ends: Floats) -> float:
    """For how long at least one was open."""
    order = np.argsort(starts)
    reach = np.maximum.accumulate(ends[order])
    gaps = np.maximum(starts[order][1:] - reach[:-1], 0)
    return float(reach[-1] - starts.min() - gaps.sum())


def most_open(starts: Floats, ends: Floats) -> int:
    if not len(starts):
        return 0
    ended = np.searchsorted(np.sort(ends), np.sort(starts), side="right")
    return int((np.arange(1, len(starts) + 1) - ended).max())


def find_staircase(starts: Floats, ends: Floats) -> Staircase | None:
    order = np.argsort(ends, kind="stable")
    starts, ends = starts[order], ends[order]
    latency, peak = ends - starts, most_open(starts, ends)
    best: tuple[float, Staircase] | None = None
    for workers in range(1, min(peak // 2, len(ends) // 3, _MOST_WORKERS) + 1):
        service = latency.copy()
        service[workers:] = ends[workers:] - np.maximum(starts[workers:], ends[:-workers])
        usual, first = float(service[workers:].mean()), float(latency[:workers].mean())
        if usual < _SHORTEST_SERVICE or latency.mean() < _LEAST_INFLATION * usual:
            continue
        low, middle, high = np.quantile(service, (0.1, 0.5, 0.9))
        spread = float((high - low) / (2.56 * max(middle, 1e-9)))  # like a relative deviation
        mismatch = abs(float(np.log(max(first, 1e-9) / usual)))
        if spread > 0.55 or mismatch > 0.55:
            continue
        if _is_no_accident(starts, latency, peak, workers, spread) and (
            best is None or mismatch + spread < best[0]
        ):
            best = (mismatch + spread, Staircase(workers, usual, float(service.sum())))
    return best[1] if best else None


def _is_no_accident(
    starts: Floats, latency: Floats, peak: int, workers: int, spread: float
) -> bool:
    if spread < (0.25 if workers == 1 else 0.08) and len(latency) <= 2 * peak:
        return len(latency) >= 4
    by_start = latency[np.argsort(starts, kind="stable")]
    if len(latency) >= peak + 10:
        # Once the queue has built up, nearly nothing is as quick as the first replies were.
        if latency[:workers].mean() < 0.6 * np.quantile(by_start[peak:], 0.05):
            return True
        # A lock serves in any order, but only a single worker spaces its replies evenly.
        return workers == 1 and spread < 0.4
    # Whoever came later waited longer.
    ranks = np.argsort(np.argsort(by_start[:peak]))
    return peak >= 8 and float(np.corrcoef(np.arange(peak), ranks)[0, 1]) > 0.8
