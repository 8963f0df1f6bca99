"""Filtering, searching and sorting a run's jobs, off the loop."""

import asyncio
from array import array
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scheduler.api.selections import DataColumn, Filter, Ids, Jobs, Ranges, Selection
from scheduler.core.states import BACKOFF, FAILED, QUEUED, RUNNING, UNKNOWN, UNUSED, State
from scheduler.model.errors import InputError
from scheduler.session.cell_searches import CellSearches
from scheduler.session.data_columns import table_sources
from scheduler.session.session import Session
from scheduler.store.search import (
    jobs_in_flight,
    jobs_in_order_of_id,
    jobs_with_ids,
    places_in_files,
)
from scheduler.system.clock import monotonic

_STATES_SHOWN: dict[str, tuple[State, ...]] = {
    "all": tuple(state for state in State if state is not UNUSED),
    "waiting": (QUEUED, BACKOFF),
    **{state.label: (state,) for state in State if state >= RUNNING},
    "flagged": (State.SUCCEEDED,),
}
_IDS_LISTED = 10
_SETTLES_IN = 1.0  # The start of an attempt is written a little late.
_POSITION_BITS = 39
_CHUNK = 2**16


def _copy(column: "array[Any]", size: int) -> NDArray[Any]:
    """A view would stop the column from growing."""
    return np.frombuffer(column, column.typecode, size).copy()


class Finder:
    """Turns filters and selections into job numbers. It remembers its last search of the file."""

    def __init__(self, run: Session) -> None:
        self._run, self._cells = run, CellSearches(run)
        self._answers: dict[str, tuple[object, Jobs]] = {}

    async def select(self, selection: Selection) -> Jobs:
        """Raises InputError if it names a job that the run does not have."""
        if isinstance(selection, Ids):
            return await self._with_ids(list(dict.fromkeys(selection.ids)))
        if isinstance(selection, Ranges):
            ends = selection.starts.astype(np.int64) + selection.lengths
            size = len(self._run.engine.core.jobs)
            if (
                (selection.starts < 0).any()
                or (ends > size).any()
                or selection.lengths.sum() > size
            ):
                raise InputError("the selection holds jobs that the run does not have")
            return selection.jobs()
        return np.ascontiguousarray(await self.find(selection))

    async def find(self, query: Filter) -> Jobs:
        matches, ran, ordered = await self._cells.matching(query), None, None
        if query.during is not None:
            ran = await self._ran_during(*query.during)
        if query.sort == "id":
            by_id = partial(jobs_in_order_of_id, self._run.file)
            ordered = await self._ask("ids", self._run.recorder.edits, by_id)
        elif isinstance(query.sort, DataColumn):
            ordered = await self._cells.in_order(query.sort)
        places = None if query.sort else await self._places_in_files()
        async with self._run.joining:
            pass  # Or the answer could have half of a file's jobs.
        core, facts = self._run.engine.core, self._run.recorder.facts
        table, size = core.jobs, len(core.jobs)
        facts.grow(size)
        names = {"priority": table.priority, "tries": table.tries, "lane": table.lane}
        names |= {"status": facts.status, "attempt": facts.attempt, "position": table.position}
        floats = {"waited": facts.waited, "took": facts.took, "since": table.since}
        wanted = [str(query.sort)] if query.sort else ["priority", "position", "attempt"]
        wanted += ["since"] * (table.aging is not None)
        every: dict[str, array[Any]] = {**names, **floats}
        columns = {name: _copy(every[name], size) for name in wanted if name in every}
        columns["state"] = states = _copy(table.state, size)
        keep = np.isin(np.arange(len(State)), _STATES_SHOWN[query.show])[states]
        if query.show == "flagged":
            keep &= _copy(facts.flagged, size) > 0
        if query.failure_group is not None:
            keep &= _copy(facts.failure, size) == query.failure_group
            keep &= (states == FAILED) | (states == UNKNOWN)
        if query.lane is not None:
            lane = core.lane_named.get(query.lane)
            keep &= _copy(table.lane, size) == (lane.number if lane else -1)
        if matches is not None:
            keep[len(matches) :] = False
            keep[: len(matches)] &= matches[:size]
        if ran is not None:
            keep &= np.isin(np.arange(size, dtype=np.int32), ran, kind="table")
        if ordered is not None:
            return await asyncio.to_thread(_in_order, keep, ordered, query.descending)
        if places is not None:
            columns["place"] = places
        if query.sort == "lane":
            columns["lane_order"] = np.argsort(np.argsort([lane.name for lane in core.lanes]))
        return await asyncio.to_thread(_arrange, query, keep, columns, table.aging)

    async def count(self, selection: Selection) -> dict[str, int]:
        jobs, table = await self.select(selection), self._run.engine.core.jobs
        facts = self._run.recorder.facts
        facts.grow(len(table))
        states = np.bincount(_copy(table.state, len(table))[jobs], minlength=len(State))
        counts = {show: int(states[list(shown)].sum()) for show, shown in _STATES_SHOWN.items()}
        return counts | {"flagged": int(np.count_nonzero(_copy(facts.flagged, len(table))[jobs]))}

    async def _ran_during(self, start: float, end: float) -> Jobs:
        """Its answer is kept until an attempt starts that could be among them."""
        run = self._run
        is_past = end < run.engine.wall(monotonic()) - _SETTLES_IN
        as_of = f"{start} {end} {is_past or run.engine.core.next_serial}"
        return await self._ask("during", as_of, partial(jobs_in_flight, run.file, start, end))

    async def _places_in_files(self) -> Jobs | None:
        """None unless the run has rows of a table, which are read in their own order."""
        run = self._run
        if not table_sources(run)[0]:
            return None
        as_of = len(run.recorder.recipes.sources)
        return await self._ask("places", as_of, partial(places_in_files, run.file))

    async def _ask(self, name: str, version: object, search: Callable[[], Jobs]) -> Jobs:
        """The answer is kept until `version` or the number of jobs changes."""
        as_of = (version, self._run.total)
        if name not in self._answers or self._answers[name][0] != as_of:
            await self._run.record()
            self._answers[name] = (as_of, await asyncio.to_thread(search))
        return self._answers[name][1]

    async def _with_ids(self, ids: list[str]) -> Jobs:
        await self._run.record()
        found = await asyncio.to_thread(jobs_with_ids, self._run.file, ids)
        if absent := [id for id in ids if id not in found]:
            listed = ", ".join(map(repr, absent[:_IDS_LISTED]))
            more = f" and {len(absent) - _IDS_LISTED:,} more" if len(absent) > _IDS_LISTED else ""
            raise InputError(
                f"the run has no job with the id {listed}{more}, so nothing was changed"
            )
        return np.array([found[id] for id in ids], np.int32)


def _arrange(
    query: Filter, keep: NDArray[np.bool_], columns: dict[str, NDArray[Any]], aging: float | None
) -> Jobs:
    if query.sort == "none":
        return np.arange(len(keep), dtype=np.int32)[keep]
    if query.sort:
        key = columns[str(query.sort)]
        key = columns["lane_order"][key] if query.sort == "lane" else key
        key = np.nan_to_num(key, copy=False, nan=-1)
    else:
        key = _running_order(columns, aging)
    columns.clear()
    key = key[keep]
    order = np.argsort(key, kind="stable")
    del key  # With a million jobs, each of these arrays counts.
    jobs = np.arange(len(keep), dtype=np.int32)[keep][order]
    return jobs[::-1] if query.descending else jobs


def _in_order(keep: NDArray[np.bool_], ordered: Jobs, descending: bool) -> Jobs:
    """Those that have no place in the order come last, either way."""
    ordered = ordered[ordered < len(keep)]
    jobs = ordered[keep[ordered]]
    keep[jobs] = False
    rest = np.flatnonzero(keep).astype(np.int32)
    return np.concatenate([jobs[::-1] if descending else jobs, rest])


def _running_order(columns: dict[str, NDArray[Any]], aging: float | None) -> NDArray[np.int64]:
    states, key = columns["state"], columns["position"]
    level = columns["priority"]
    if aging is not None:
        level = np.unique(level.astype(np.int64) * aging + columns["since"], return_inverse=True)[1]
    for start in range(0, len(key), _CHUNK):
        some = slice(start, start + _CHUNK)
        key[some] += level[some].astype(np.int64) << _POSITION_BITS
    running, ended = states == RUNNING, states > RUNNING
    key[running] = columns["attempt"][running] - 2**62
    if (places := columns.get("place")) is None:
        key[ended] = 2**62 - columns["attempt"][ended]
        return key
    # The sort is stable, so equal keys leave jobs in the order of their numbers.
    known = min(len(places), len(key))
    key[ended] = 2**62 + known
    key[:known][ended[:known]] = places[:known][ended[:known]].astype(np.int64) + 2**62
    return key
