"""Grouping failures by cause.

Two failures have one cause if their kind and status are the same, and so are their messages once
addresses, quoted text and numbers are taken out. A cause is known by a checksum of those three,
and a group's example is its lowest-numbered job. So the groups depend only on which jobs have
failed and how, never on the order in which they did, and a live run and its file agree.
"""

import re
import zlib
from collections.abc import Callable
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from scheduler.model.failures import FailureGroup, JobFailure

MOST_GROUPS = 500
_VARYING = re.compile(r"https?://\S+|'[^']*'|\b[\w-]*\d[\w.:-]*")


def cause_of(kind: str, status: int | None, message: str) -> int:
    return _checksum(kind, status, message[:200])


def group_failures(
    jobs: NDArray[np.integer],
    causes: NDArray[np.integer],
    failure_of: Callable[[int], JobFailure | None],
    most: int = MOST_GROUPS,
) -> list[FailureGroup]:
    """The `most` largest groups, largest first. `jobs` ascend, and each has its cause beside it."""
    distinct, firsts, counts = np.unique(causes, return_index=True, return_counts=True)
    return [
        FailureGroup(int(distinct[group]), int(counts[group]), example)
        for group in np.lexsort((firsts, -counts))[:most]
        if (example := failure_of(int(jobs[firsts[group]])))
    ]


@lru_cache(maxsize=256)
def _checksum(kind: str, status: int | None, message: str) -> int:
    # What is not text becomes a question mark, as it does on its way into the run file.
    pattern = _VARYING.sub("#", message)[:80]
    return zlib.crc32(f"{kind} {status} {pattern}".encode(errors="replace")) >> 1
