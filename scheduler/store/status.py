"""How far a run has got, by its file alone."""

import time
from collections import Counter, defaultdict
from typing import NamedTuple

from scheduler.core.states import CANCELLED, FAILED, QUEUED, SUCCEEDED, State
from scheduler.store import meta
from scheduler.store.file import RunFile
from scheduler.store.schema import COMMITTED


class SavedLane(NamedTuple):
    """One lane of a `SavedStatus`."""

    name: str
    counts: Counter[State]
    paused: bool
    hold: str | None  # why it waited for the operator


class SavedStatus(NamedTuple):
    """A run as it was left.

    The counts are exact. A job that was in flight at a crash counts as running, and one that was
    in backoff as that, until the run is reopened. Files from before holds were kept show none.
    """

    counts: Counter[State]
    paused: bool
    hold: str | None  # why the whole run waited for the operator
    lanes: list[SavedLane]  # those with jobs, by name


class JobCounts(NamedTuple):
    """How many jobs a run has, and how many of them are waiting, in flight or unknown."""

    total: int
    left: int


def saved_status(file: RunFile) -> SavedStatus:
    """One pass over the jobs, inside SQLite. May block."""
    select = f"""
        SELECT j.lane, coalesce(s.state, {QUEUED:d}), count(*)
        FROM jobs j LEFT JOIN states s USING (job) WHERE {COMMITTED} GROUP BY 1, 2 ORDER BY 1"""
    by_lane: defaultdict[str, Counter[State]] = defaultdict(Counter)
    counts: Counter[State] = Counter()
    for lane, state, count in file.rows(select):
        by_lane[lane][State(state)] = count
        counts[State(state)] += count
    paused: set[str | None] = {*file.meta(meta.PAUSED_LANES)}
    paused |= {None} if file.meta(meta.PAUSED) else set()
    paused -= {lane for lane, until in file.meta(meta.PAUSE_ENDS) if until <= time.time()}
    holds = file.meta(meta.LANE_HOLDS)
    lanes = [SavedLane(name, own, name in paused, holds.get(name)) for name, own in by_lane.items()]
    return SavedStatus(counts, None in paused, file.meta(meta.HOLD), lanes)


def count_jobs(file: RunFile) -> JobCounts:
    total = file.value(f"SELECT count(*) FROM jobs j WHERE {COMMITTED}")
    return JobCounts(total, total - count_in(file, SUCCEEDED, FAILED, CANCELLED))


def count_in(file: RunFile, *states: State) -> int:
    """Only for states in which a job has ended: one that never started has no row to count."""
    listed = ", ".join(f"{state:d}" for state in states)
    return int(file.value(f"SELECT count(*) FROM states WHERE state IN ({listed})"))
