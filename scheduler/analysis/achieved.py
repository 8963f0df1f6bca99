"""What a run has really been getting done, with all that a model of its limits leaves out."""

from typing import NamedTuple

import numpy as np

from scheduler.model.arrays import GOOD, OTHER, THROTTLED, Attempts, Floats

_FEWEST = 20
_LATENCIES_USED = 400
_BETTER_PARTS = 0.6  # a quantile of the pace in each fifth of the time
_LONG = 20.0  # seconds, over which one bad spell should not set the pace


class Pace(NamedTuple):
    """Attempts a second, without refusals, over `seconds`. It may be off by a factor of `doubt`."""

    per_second: float
    seconds: float
    doubt: float


def pace_of(rows: Attempts, now: float) -> Pace | None:
    """None unless a few rounds of attempts have ended."""
    counted = _in_earnest(rows)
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
    elif ((rows["result"] == THROTTLED) & (rows["backoff"] > 0)).any():
        # A lane slows down to see whether 503s show a limit, and most of all at first.
        per_second = max(per_second, float(np.quantile(parts, _BETTER_PARTS)))
    return Pace(per_second, seconds, 1 + float(parts.std() / parts.mean()) * 0.8)


def tries_per_job(rows: Attempts) -> float:
    """With retries and redirects, but not refusals."""
    counted = _in_earnest(rows)
    again = int(((counted["backoff"] > 0) | (counted["result"] == OTHER)).sum())
    return min((len(counted) + 5) / (len(counted) + 5 - again), 10.0)


def retry_tail(rows: Attempts) -> float:
    """The seconds for which the last few jobs can be expected to back off."""
    counted = _in_earnest(rows)
    backoffs = counted["backoff"][counted["backoff"] > 0]
    if not len(backoffs):
        return 0.0
    # The longest backoff of a job comes after shorter ones.
    return 1.4 * float(np.quantile(backoffs, 0.98)) * min(5 * len(backoffs) / len(counted), 1)


def latencies(rows: Attempts) -> Floats:
    """Of the latest that used a slot in earnest. The first wave met no queue, so it misleads."""
    counted = _in_earnest(rows)
    first_end = (counted["started"] + counted["took"])[counted["result"] == GOOD].min(
        initial=np.inf
    )
    later = counted[counted["started"] >= first_end]
    chosen = later if len(later) >= max((len(counted) - len(later)) // 2, 4) else counted
    return np.array(chosen["took"][-_LATENCIES_USED:], float)


def _in_earnest(rows: Attempts) -> Attempts:
    """Without refusals, except 503s that held a slot about as long as a job does."""
    is_refused = rows["result"] == THROTTLED
    usual = np.median(rows["took"][~is_refused]) if not is_refused.all() else np.inf
    counted: Attempts = rows[~is_refused | ((rows["backoff"] > 0) & (rows["took"] > usual / 3))]
    return counted
