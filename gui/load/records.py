"""The window's copy of a run's load tests."""

import asyncio
from collections.abc import Callable

from gui.common.open_run import Fetcher, OpenRun
from scheduler.api import queries
from scheduler.api.control import RunGone
from scheduler.model.errors import InputError
from scheduler.model.load_progress import LoadProgress
from scheduler.model.load_record import ListedTest, LoadRecord
from scheduler.system.clock import monotonic

_LIVE_EVERY = 0.9
_BETWEEN_TURNS = 0.004  # A record is worked out in one turn of the loop, and laid out in another.


class Records:
    """Lists the tests, and fetches the records of those that are chosen.

    A test that begins becomes the chosen one, and so does the latest of a run that is opened, or
    of those that are left when the chosen ones are deleted.
    """

    def __init__(self, run: OpenRun | None, changed: Callable[[], None]) -> None:
        self.run = run
        self.listed: list[ListedTest] = []
        self.chosen: list[int] = []
        self._records: dict[int, LoadRecord] = {}
        self._changed, self._fetcher = changed, Fetcher(self._fetch)
        self._listed_as_of: object = None
        self._fetched_at = 0.0

    @property
    def going_on(self) -> LoadProgress | None:
        return self.run.snapshot.load_test if self.run and not self.run.is_gone else None

    @property
    def shown(self) -> list[LoadRecord]:
        """Those of the chosen tests, or none until all have come."""
        has_all = all(number in self._records for number in self.chosen)
        return [self._records[number] for number in self.chosen] if has_all else []

    def choose(self, numbers: list[int]) -> None:
        self.chosen = numbers
        self._fetcher.start()
        self._changed()

    def poll(self) -> None:
        is_due = self.going_on is not None and monotonic() - self._fetched_at >= _LIVE_EVERY
        if is_due or self._state() != self._listed_as_of:
            self._fetched_at = monotonic()
            self._fetcher.start()

    def forget(self) -> None:
        """For when a test has been changed."""
        self._listed_as_of = None
        self.poll()

    def close(self) -> None:
        self._fetcher.close()

    def _state(self) -> object:
        """It changes when a test begins, ends or is renamed or deleted."""
        if self.run is None:
            return None
        now, test = self.run.snapshot, self.going_on
        return now.load_results, test and test.number, None if test else now.series_version

    async def _fetch(self) -> None:
        if (run := self.run) is None:
            return
        state, kept = self._state(), self._records
        if state != self._listed_as_of:
            self._listed_as_of, kept = state, {}
            self._take_list(await run.query(queries.LoadTestList()))
        live = [test.number for test in self.listed if test.going_on]
        fetched = {}
        for number in dict.fromkeys([*self.chosen, *live]):
            record = kept.get(number)
            if record is None or record.going_on:
                record = await self._record(run, number)
            if record is not None:
                fetched[number] = record
        self._records = fetched
        self.listed = [
            ListedTest.of(fetched[test.number]) if test.number in fetched else test
            for test in self.listed
        ]
        self._changed()

    def _take_list(self, listed: list[ListedTest]) -> None:
        known, self.listed = {test.number for test in self.listed}, listed
        numbers = [test.number for test in listed]
        left = [number for number in self.chosen if number in numbers]
        is_new = bool(numbers) and numbers[-1] not in known
        self.chosen = numbers[-1:] if is_new or (self.chosen and not left) else left

    async def _record(self, run: OpenRun, number: int) -> LoadRecord | None:
        try:
            await asyncio.sleep(_BETWEEN_TURNS)
            record = await run.query(queries.LoadTestRecord(number))
            await asyncio.sleep(_BETWEEN_TURNS)
        except RunGone:
            raise
        except InputError:  # It could not start, and has left the list.
            return None
        return record
