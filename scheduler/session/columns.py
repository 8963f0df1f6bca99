"""Many jobs at once: their values in the core's columns, and slices to change them in."""

import asyncio
from array import array
from collections.abc import AsyncIterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scheduler.api.selections import Jobs
from scheduler.core.jobs import JobTable
from scheduler.session.slices import Slices

_CHUNK = 1000
_LANES_IN_A_CHUNK = 100


def values_of(column: "array[Any]", jobs: Jobs) -> NDArray[Any]:
    """A copy: a view that lasted would stop the column from growing."""
    values: NDArray[Any] = np.frombuffer(column, column.typecode)[jobs]
    return values


def set_values(column: "array[Any]", jobs: Jobs, values: NDArray[Any]) -> None:
    np.frombuffer(column, column.typecode)[jobs] = values


def without_repeats(jobs: Jobs) -> Jobs:
    seen = np.zeros(jobs.max(initial=0) + 1, bool)
    seen[jobs] = True
    if np.count_nonzero(seen) == len(jobs):
        return jobs
    return jobs[np.sort(np.unique(jobs, return_index=True)[1])]


async def chunks_by_lane(table: JobTable, jobs: Jobs) -> AsyncIterator[NDArray[np.intp]]:
    """Indexes into `jobs`, with turns of the loop between. A chunk touches few queues."""
    order, lanes, slices = np.arange(len(jobs)), values_of(table.lane, jobs), Slices()
    if len(jobs) > _CHUNK:
        order = await asyncio.to_thread(np.argsort, lanes, kind="stable")
    start = 0
    while start < len(jobs):
        chunk = order[start : start + _CHUNK]
        new_lanes = np.flatnonzero(np.diff(lanes[chunk]))
        if len(new_lanes) >= _LANES_IN_A_CHUNK:
            chunk = chunk[: new_lanes[_LANES_IN_A_CHUNK - 1] + 1]
        start += len(chunk)
        yield chunk
        await slices.give_way()
