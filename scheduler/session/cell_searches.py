"""Searches of the table's cells, kept up to date while answers arrive."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from scheduler.api.selections import CellIs, DataColumn, Filter, Jobs
from scheduler.core.states import State
from scheduler.session.data_columns import table_sources
from scheduler.session.session import Session
from scheduler.store.cells import Cells
from scheduler.system.clock import monotonic

_CHUNK = 10_000
_SPARE_SEARCHES = 1
_QUICK_SORT, _REST_AFTER_A_SORT = 0.1, 10  # seconds, and a multiple of the time that it took


class _Matches:
    """One search's result for each job, and the job's stamp when it was looked at."""

    def __init__(self, edition: object) -> None:
        self.edition, self.lock = edition, asyncio.Lock()
        self.found, self.stamps = np.zeros(0, np.bool_), np.zeros(0, np.int32)


class _Order(NamedTuple):
    of: object
    progress: object
    jobs: Jobs
    good_until: float


class CellSearches:
    """A search looks again only at the jobs that have changed, and can be cancelled part way."""

    def __init__(self, run: Session) -> None:
        self._run = run
        self._searches: dict[object, _Matches] = {}  # the longest unused first
        self._order: _Order | None = None
        self._sorting = asyncio.Lock()

    async def matching(self, query: Filter) -> NDArray[np.bool_] | None:
        """For each job, whether it passes the search and the cells' filters. None if all do."""
        tests: list[str | CellIs] = [*filter(None, [query.search]), *query.cells]
        others = [each for each in self._searches if each not in tests]
        if not query.sort:  # The queue's own order needs the memory.
            self._order = None
        for old in others[:-_SPARE_SEARCHES] if query.sort else others:
            del self._searches[old]
        found = [await self._passing(test) for test in tests]
        size = min(map(len, found), default=0)
        return np.logical_and.reduce([each[:size] for each in found]) if found else None

    async def in_order(self, column: DataColumn) -> Jobs:
        """Without the blanks. A slow sort is not repeated for each answer while jobs run."""
        return await asyncio.shield(self._sorted(column))  # Its thread cannot be stopped.

    async def _sorted(self, column: DataColumn) -> Jobs:
        async with self._sorting:
            run, core, kept = self._run, self._run.engine.core, self._order
            of = (column, run.total, self._edition())
            progress = column.kind != "input" and (core.next_serial, tuple(core.jobs.counts))
            is_resting = kept and core.running and monotonic() < kept.good_until
            if kept and kept.of == of and (is_resting or kept.progress == progress):
                return kept.jobs
            await run.record()
            began = monotonic()
            jobs = await asyncio.to_thread(self._cells().in_order, column.kind, column.name)
            took = monotonic() - began
            rest = _REST_AFTER_A_SORT * took if took > _QUICK_SORT else 0
            self._order = _Order(of, progress, jobs, monotonic() + rest)
            return jobs

    async def _passing(self, test: str | CellIs) -> NDArray[np.bool_]:
        cells, edition = self._cells(), self._edition()
        search: Callable[[list[int]], Jobs]
        if isinstance(test, str):
            search = partial(cells.holding, test)
        else:
            search = partial(cells.equal, test.column.kind, test.column.name, test.text)
        kept = self._searches.pop(test, None)
        if kept is None or kept.edition != edition:
            kept = _Matches(edition)
        self._searches[test] = kept
        async with kept.lock:
            await self._catch_up(kept, search)
        return ~kept.found if isinstance(test, CellIs) and test.is_not else kept.found

    async def _catch_up(self, kept: _Matches, search: Callable[[list[int]], Jobs]) -> None:
        async with self._run.joining:
            stamps = self._stamps()
        await self._run.record()
        if (more := len(stamps) - len(kept.stamps)) > 0:
            kept.found = np.pad(kept.found, (0, more))
            kept.stamps = np.pad(kept.stamps, (0, more), constant_values=-1)
        changed: list[int] = []
        for start in range(0, len(stamps), _CHUNK):
            some = slice(start, min(start + _CHUNK, len(stamps)))
            changed += (np.flatnonzero(stamps[some] != kept.stamps[some]) + start).tolist()
            if changed and (len(changed) >= _CHUNK or some.stop == len(stamps)):
                found = await asyncio.to_thread(search, changed)
                kept.found[changed], kept.stamps[changed] = False, stamps[changed]
                kept.found[found], changed = True, []

    def _stamps(self) -> NDArray[np.int32]:
        """A number for each job, which changes with its state or its latest attempt."""
        states, facts = self._run.engine.core.jobs.state, self._run.recorder.facts
        facts.grow(len(states))
        stamps = np.frombuffer(facts.attempt, np.int64, len(states)).astype(np.int32)
        stamps += 1
        stamps *= len(State)
        stamps += np.frombuffer(states, states.typecode)
        return stamps

    def _edition(self) -> object:
        return self._run.recorder.edits, len(self._run.recorder.recipes.sources)

    def _cells(self) -> Cells:
        return Cells(self._run.file, *table_sources(self._run))
