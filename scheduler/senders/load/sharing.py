"""How many processes send a load, and what part of it each one gets."""

import os
from math import ceil

import numpy as np
from numpy.typing import NDArray

from scheduler.model.load_profile import Profile

_MOST_PROCESSES = 8
_RATE_OF_ONE = 2500  # which it keeps up on the slowest of its ways to send
_SLOTS_OF_ONE = 16
# A process cannot borrow another's free slot. With this many of its own, it seldom needs to.
_CAP_OF_ONE = 100


def usable_cores() -> int:
    if affinity := getattr(os, "sched_getaffinity", None):
        return len(affinity(0))
    return os.cpu_count() or 1


def cap_of(profile: Profile) -> int:
    """The most that an open model has in flight."""
    return min(profile.slots or profile.max_open, profile.max_open)


def processes_for(profile: Profile, cores: int) -> int:
    """As many as the highest load could keep busy. One core is left to the dispatcher."""
    peak = max(max(leg.first, leg.last) for leg in profile.legs())
    if profile.is_open:
        wanted = min(ceil(peak / _RATE_OF_ONE), cap_of(profile) // _CAP_OF_ONE)
    else:
        wanted = int(peak) // _SLOTS_OF_ONE
        if profile.think_time:
            wanted = min(wanted, ceil(peak / profile.think_time / _RATE_OF_ONE))
    return max(min(wanted, cores - 1, _MOST_PROCESSES), 1)


def shares_of(total: int, processes: int) -> list[int]:
    """As even as may be. None rises when the total falls."""
    return [(total + processes - 1 - place) // processes for place in range(processes)]


def slots_allowed(slots: int, held: list[int]) -> list[int]:
    """For processes that may have up to `held` in flight.

    After a fall, one may hold more than its share until those end. The others go without as many.
    """
    shares = shares_of(slots, len(held))
    over = [max(count - share, 0) for count, share in zip(held, shares, strict=True)]
    return [max(share - sum(over) + own, 0) for share, own in zip(shares, over, strict=True)]


def deal(count: int, dealt: list[int]) -> NDArray[np.int64]:
    """The process for each of the next due times: in turns, after any that is behind."""
    places = np.arange(len(dealt))
    turns = (np.array(dealt) + np.arange(count)[:, None]) * len(dealt) + places
    return np.asarray(np.sort(turns, axis=None)[:count] % len(dealt), np.int64)
