"""What a run has really been getting done, with all that a model of its limits leaves out."""

from typing import NamedTuple

import numpy as np

from scheduler.model.arrays import GOOD, OTHER, THROTTLED, Attempts, Floats

_FEWEST = 20
_LATENCIES_USED = 400
_LONG = 20.0  # seconds, over which one bad spell should not set the pace


class Pace(NamedTuple):
    """Attempts a second, without refusals, over `seconds`. It may be off by a factor of `doubt`."""

    per_second: float
    seconds: float
    doubt: float


def pace_of(rows: Attempts, now: float) -> Pace | None:
    """None unless a few rounds of attempts have ended."""
    counted = rows[rows["result"] != THROTTLED]
    if len(counted) < _FEWEST:
        return None
    ends, took = np.sort(counted["started"] + counted["took"]), float(counted["took"].mean())
    # The first wave may have had to wait for the server to wake.
    first_wave = max(int((counted["started"] < ends[0]).sum()), 1)
    began, ended = float(ends[first_wave - 1]), max(float(ends[-1]), now - took)
    ends = ends[first_wave:]
    if (seconds := ended - began) < max(3 * took, 1.0) or len(ends) < _FEWEST:
        return None
    parts = np.histogram(ends, 5, (began, ended))[0] * 5 / seconds
    per_second = len(ends) / seconds
    if seconds > _LONG and parts.min() > 0:
        per_second = float(np.median(parts))
    return Pace(per_second, seconds, 1 + float(parts.std() / parts.mean()) * 0.8)


def tries_per_job(rows: Attempts) -> float:
    """With retries and redirects, but not refusals."""
    counted = rows[rows["result"] != THROTTLED]
    again = int(((counted["backoff"] > 0) | (counted["result"] == OTHER)).sum())
    return min((len(counted) + 5) / (len(counted) + 5 - again), 10.0)


def retry_tail(rows: Attempts) -> float:
    """The seconds for which the last few jobs can be expected to back off."""
    backoffs = rows["backoff"][(rows["backoff"] > 0) & (rows["result"] != THROTTLED)]
    return (
        float(np.quantile(backoffs, 0.9)) * min(10 * len(backoffs) / len(rows), 1)
        if len(backoffs)
        else 0.0
    )


def latencies(rows: Attempts) -> Floats:
    """Of the latest that used a slot in earnest. The first wave met no queue, so it misleads."""
    counted = rows[rows["result"] != THROTTLED]
    first_end = (counted["started"] + counted["took"])[counted["result"] == GOOD].min(
        initial=np.inf
    )
    later = counted[counted["started"] >= first_end]
    chosen = later if len(later) >= max((len(counted) - len(later)) // 2, 4) else counted
    return np.array(chosen["took"][-_LATENCIES_USED:], float)
