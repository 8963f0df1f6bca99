"""Filtering, searching and sorting a run's jobs, off the loop."""

import asyncio
import contextlib
from array import array
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scheduler.core.states import BACKOFF, FAILED, QUEUED, RUNNING, UNKNOWN, UNUSED, State
from scheduler.session.session import Session

Jobs = NDArray[np.int32]
FILTERS: dict[str, tuple[State, ...]] = {
    "all": tuple(state for state in State if state is not UNUSED),
    "waiting": (QUEUED, BACKOFF),
    **{state.label: (state,) for state in State if state >= RUNNING},
    "flagged": (State.SUCCEEDED,),
}
_POSITION_BITS = 39


@dataclass(frozen=True, slots=True)
class Query:
    filter: str = "all"
    search: str = ""
    sort: str = ""  # a column; by default what runs, then the queue, then what has ended
    descending: bool = False
    failure_group: int | None = None


def _copy(column: "array[Any]", size: int) -> NDArray[Any]:
    """A view would stop the column from growing."""
    return np.frombuffer(column, column.typecode, size).copy()


class Finder:
    def __init__(self, run: Session) -> None:
        self._run = run
        self._answers: dict[str, tuple[object, Jobs]] = {}

    async def find(self, query: Query) -> Jobs:
        matches = by_id = None
        if query.search:
            like = "%" + query.search.translate({ord(c): f"\\{c}" for c in "\\%_"}) + "%"
            where = " OR ".join(f"{name} LIKE ?1 ESCAPE '\\'" for name in ("id", "lane", "spec"))
            matches = await self._ask("search", f"SELECT job FROM jobs WHERE {where}", like)
        if query.sort == "id":
            by_id = await self._ask("ids", "SELECT job FROM jobs ORDER BY length(id), id")
        core, facts = self._run.engine.core, self._run.recorder.facts
        table, size = core.jobs, len(core.jobs)
        facts.grow(size)
        names = {"priority": table.priority, "tries": table.tries, "lane": table.lane}
        names |= {"status": facts.status, "attempt": facts.attempt, "position": table.position}
        floats = {"waited": facts.waited, "took": facts.took, "since": table.since}
        wanted = [query.sort] if query.sort else ["priority", "position", "attempt"]
        wanted += ["since"] * (table.aging is not None)
        every: dict[str, array[Any]] = {**names, **floats}
        columns = {name: _copy(every[name], size) for name in wanted if name in every}
        columns["state"] = states = _copy(table.state, size)
        keep = np.isin(np.arange(len(State)), FILTERS[query.filter])[states]
        if query.filter == "flagged":
            keep &= _copy(facts.flagged, size) > 0
        if query.failure_group is not None:
            keep &= _copy(facts.failure, size) == query.failure_group
            keep &= (states == FAILED) | (states == UNKNOWN)
        if query.sort == "lane":
            columns["lane_order"] = np.argsort(np.argsort([lane.name for lane in core.lanes]))
        return await asyncio.to_thread(_arrange, query, keep, columns, matches, by_id, table.aging)

    async def _ask(self, name: str, select: str, *parameters: str) -> Jobs:
        run = self._run
        key = (parameters, run.total)
        if name not in self._answers or self._answers[name][0] != key:

            def ask() -> Jobs:
                # One row, since fetching a million would hold the GIL for each.
                with contextlib.closing(run.file.connect()) as db:
                    rows = db.execute(f"SELECT group_concat(job) FROM ({select})", parameters)
                    return np.fromstring(rows.fetchone()[0] or "", np.int32, sep=",")

            self._answers[name] = (key, await asyncio.to_thread(ask))
        return self._answers[name][1]


def _arrange(
    query: Query,
    keep: NDArray[np.bool_],
    columns: dict[str, NDArray[Any]],
    matches: Jobs | None,
    by_id: Jobs | None,
    aging: float | None,
) -> Jobs:
    if matches is not None:
        found = np.zeros(len(keep), bool)
        found[matches[matches < len(keep)]] = True
        keep &= found
    if by_id is not None:
        by_id = by_id[by_id < len(keep)]
        jobs = by_id[keep[by_id]]
    else:
        jobs = np.flatnonzero(keep).astype(np.int32)
        if query.sort:
            key = columns[query.sort][jobs]
            key = columns["lane_order"][key] if query.sort == "lane" else key
            key = np.nan_to_num(key, copy=False, nan=-1)
        else:
            key = _running_order(columns, aging)[jobs]
        columns.clear()
        jobs = jobs[np.argsort(key, kind="stable")]
    return jobs[::-1] if query.descending else jobs


def _running_order(columns: dict[str, NDArray[Any]], aging: float | None) -> NDArray[np.int64]:
    states, key = columns["state"], columns["position"]
    level = columns["priority"].astype(np.int64)
    if aging is not None:
        level = np.unique(level * aging + columns["since"], return_inverse=True)[1]
    level <<= _POSITION_BITS
    key += level
    running, ended = states == RUNNING, states > RUNNING
    key[running] = columns["attempt"][running] - 2**62
    key[ended] = 2**62 - columns["attempt"][ended]
    return key
