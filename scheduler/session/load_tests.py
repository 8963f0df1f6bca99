"""The load tests of a run."""

import asyncio
from copy import deepcopy
from typing import Literal

from scheduler.api.control import Receipt
from scheduler.api.plan import LoadTest
from scheduler.config.routing import Router
from scheduler.load.experiment import Experiment
from scheduler.load.targets import Targets, read_targets
from scheduler.model.errors import InputError
from scheduler.model.history import History
from scheduler.model.load_result import LoadProgress, LoadResult
from scheduler.session.session import Session
from scheduler.store import meta
from scheduler.system.clock import monotonic


class LoadTests:
    """Runs one at a time, and is the `ExperimentHost` that records it in the run's file."""

    def __init__(self, run: Session) -> None:
        self.current: Experiment | None = None
        self._run = run
        self._task: asyncio.Task[LoadResult] | None = None
        self._samples_before = 0
        self._last_plotted = (-1, History())
        self._last_read: tuple[LoadTest, Router, tuple[Targets, Router]] | None = None

    @property
    def version(self) -> int:
        """It rises with each new sample for the plots."""
        return self._samples_before + (self.current.history.version if self.current else 0)

    def progress(self) -> LoadProgress | None:
        return self.current.progress() if self.current else None

    def going_on(self) -> Experiment:
        if self.current is None:
            raise InputError("no load test is going on")
        return self.current

    def results(self) -> list[LoadResult]:
        so_far = [self.current.result()] if self.current and self.current.steps else []
        return [*self._run.experiments, *so_far]

    async def history(self, index: int) -> History:
        if self.current is not None and index == len(self._run.experiments):
            return self.current.history
        if self._last_plotted[0] != index:
            await self._run.record()
            if not (data := self._run.file.meta(meta.experiment_history(index + 1))):
                return History()
            self._last_plotted = (index, await asyncio.to_thread(History.from_bytes, data))
        return self._last_plotted[1]

    async def remote_hosts(self, test: LoadTest) -> list[str]:
        """If that test is started next, it gets the requests that were read for this answer."""
        read = await self._read(test)
        self._last_read = (test, self._run.engine.router, read)
        return read[0].remote_hosts

    async def start(self, test: LoadTest) -> Receipt:
        last, self._last_read = self._last_read, None
        is_read = last is not None and last[:2] == (test, self._run.engine.router)
        targets, router = last[2] if last and is_read else await self._read(test)
        if self.current is not None:
            raise InputError("a load test is already going on")
        experiment = self.current = Experiment(self, targets, test.profile, router)
        self._task = asyncio.ensure_future(self._see_through(experiment))
        self._task.add_done_callback(lambda task: task.cancelled() or task.exception())
        self._run.engine.pump_soon()  # It wakes those who watch.
        return Receipt(experiment.title, notes=[*filter(None, [experiment.notice]), *targets.notes])

    async def finished(self) -> LoadResult:
        if self._task is None:
            raise InputError("no load test has been started")
        return await asyncio.shield(self._task)

    async def close(self) -> None:
        """A test that is going on is cut short, and its result is kept."""
        if self.current is not None and self._task is not None:
            self.current.stop()
            self.current.stop()
            await asyncio.wait([self._task])

    def note(self, kind: Literal["operator", "system"], text: str) -> None:
        self._run.engine.note(kind, text)

    def wall_time(self) -> float:
        return self._run.engine.wall(monotonic())

    def keep_awake(self, awake: bool) -> None:
        self._run.awake.set(awake)

    def store_samples(self, samples: bytes) -> None:
        number = len(self._run.experiments) + 1
        self._run.recorder.writer.add_load_samples(number, samples)

    def store_result(self, result: LoadResult, history: History) -> None:
        results, writer = self._run.experiments, self._run.recorder.writer
        results.append(result)
        writer.set_meta(meta.EXPERIMENTS, [each.as_json() for each in results])
        writer.set_meta(meta.experiment_history(len(results)), history.to_bytes())

    async def _read(self, test: LoadTest) -> tuple[Targets, Router]:
        """The test's headers and keys are its own, and leave the run's as they are."""
        engine = self._run.engine
        secrets = engine.secrets.copy()
        settings = secrets.take_from(engine.settings.changed(test.settings))
        router = Router(settings, secrets, dict(engine.router.pins))
        options = deepcopy(test.options)  # Reading fills them in.
        return await asyncio.to_thread(read_targets, test.target, options, router), router

    async def _see_through(self, experiment: Experiment) -> LoadResult:
        try:
            return await experiment.run()
        finally:
            self._samples_before, self.current = self.version + 1, None
