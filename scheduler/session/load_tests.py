"""The load tests of a run."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Literal

import msgspec

from scheduler.analysis.load.tally import Heading
from scheduler.api.control import Receipt
from scheduler.load.experiment import Experiment
from scheduler.load.set_up import set_up_in_words
from scheduler.load.trial import send_one
from scheduler.model.errors import InputError
from scheduler.model.history import History
from scheduler.model.load_progress import LoadProgress
from scheduler.model.load_record import ListedTest, LoadRecord
from scheduler.model.load_samples import Example, Samples
from scheduler.model.load_test import LONGEST_NAME, LONGEST_NOTES, LoadTest
from scheduler.model.masking import Masker
from scheduler.model.wording import counted
from scheduler.senders.load.processes import SenderProcesses
from scheduler.session.actions import Operator
from scheduler.session.batch_settings import save_keys
from scheduler.session.load_masking import to_be_stored
from scheduler.session.load_settings import ReadyTest, make_ready, pin_the_runs_keys
from scheduler.session.session import Session
from scheduler.session.stored_load_tests import cut_short, history_of, set_up_of
from scheduler.store import meta
from scheduler.store.schema import storable
from scheduler.system.awake import KeepAwake
from scheduler.system.clock import monotonic

_STORE_PLOTS_EVERY = 20.0


class LoadTests:
    """Runs one at a time, and is the `ExperimentHost` that records it in the run's file."""

    def __init__(self, run: Session) -> None:
        self.current: Experiment | None = None
        self.has_broken_down = False  # of the latest one
        self._run = run
        self._deleted = set(run.file.meta(meta.DELETED_LOAD_TESTS))
        self._unwritten: set[int] = set()  # those whose last record is not yet in the file
        self._awake = KeepAwake()  # The run's own follows its jobs.
        self._ready: ReadyTest | None = None  # of the current one
        self._set_ups: dict[int, LoadTest] = {}  # unlike the stored ones, with nothing masked
        self._history_stored_at = 0.0
        self._latest: LoadRecord | None = None  # that was stored of the current one
        self._task: asyncio.Task[LoadRecord] | None = None
        self._samples_before = 0
        self._last_plotted = (-1, History())
        self._last_read: tuple[object, ReadyTest] | None = None

    @property
    def version(self) -> int:
        """It rises with each new sample for the plots."""
        return self._samples_before + (self.current.plots.history.version if self.current else 0)

    @property
    def unrecorded(self) -> str | None:
        """What the run's file lacks, and why. Ask once it is closed."""
        if not self._unwritten:
            return None
        lacks = f"lacks the end of load test {min(self._unwritten)}"
        return f"error: {self._run.file.path} {lacks}: {self._run.recorder.writer.problem}"

    def progress(self) -> LoadProgress | None:
        return self.current.progress() if self.current else None

    def going_on(self) -> Experiment:
        if self.current is None:
            raise InputError("no load test is going on")
        return self.current

    def listed(self) -> list[ListedTest]:
        so_far = [self.current.record()] if self.current else []
        return [ListedTest.of(record) for record in (*self._run.experiments, *so_far)]

    def record(self, number: int) -> LoadRecord:
        if current := self._current_if(number):
            return current.record()
        return self._run.experiments[self._place_of(number)]

    async def set_up(self, number: int) -> LoadTest:
        record = self.record(number)
        if (test := self._set_ups.get(number)) is None:
            await self._run.record()
            # Earlier releases kept only the profile, and a title that begins with the target.
            target = record.result.title.rpartition(": ")[0]
            test = set_up_of(self._run.file, number) or LoadTest(target, record.result.profile)
        return replace(test, name=record.name, notes=record.notes)

    async def history(self, index: int) -> History:
        if current := self._current_if(index + 1):
            return current.plots.history
        if self._last_plotted[0] != index:
            await self._run.record()
            if not (data := history_of(self._run.file, index + 1)):
                return History()
            self._last_plotted = (index, await asyncio.to_thread(History.from_bytes, data))
        return self._last_plotted[1]

    async def remote_hosts(self, test: LoadTest, keys: Mapping[str, str]) -> list[str]:
        """If that test is started next, it gets the requests that were read for this answer."""
        ready = await self._make_ready(test, keys)
        self._last_read = ((test, keys, self._run.engine.router), ready)
        return ready.targets.remote_hosts

    async def try_request(self, test: LoadTest, keys: Mapping[str, str]) -> Example:
        _, _, targets, router = await self._make_ready(test, keys)
        return await send_one(targets, test.profile, router)

    async def start(self, test: LoadTest, keys: Mapping[str, str]) -> Receipt:
        run, last, self._last_read = self._run, self._last_read, None
        is_read = last is not None and last[0] == (test, keys, run.engine.router)
        ready = last[1] if last and is_read else await self._make_ready(test, keys)
        if self.current is not None:
            raise InputError("a load test is already going on")
        _, _, targets, router = ready
        sender = SenderProcesses(targets.requests, targets.template, test.profile, router)
        name, notes = _checked(test.name, test.notes, router.secrets.masker)
        heading = Heading(
            number=self._next_number(),
            name=name,
            notes=notes,
            began=self.wall_time(),
            going_on=True,
            set_up=set_up_in_words(ready.test, targets, router, sender.longest_timeout),
            title=storable(f"{targets.title}: {test.profile.describe()}"),
            lane=targets.requests[0].lane,
            aborted=None,
            stopped=False,
            ended_early=None,
            longest_timeout=sender.longest_timeout,
        )
        self._ready, self._latest, self._set_ups[heading.number] = ready, None, ready.test
        self.current = Experiment(self, sender, targets, test.profile, heading)
        self._task = asyncio.ensure_future(self._see_through(self.current))
        self._task.add_done_callback(lambda task: task.cancelled() or task.exception())
        pin_the_runs_keys(run, ready)
        if ready.keys:
            Operator(run.engine).set_keys(ready.keys)
            await save_keys(run, ready.keys)
        run.engine.pump_soon()  # It wakes those who watch.
        return Receipt(heading.title, notes=[*filter(None, [targets.notice]), *targets.notes])

    def rename(self, number: int, name: str, notes: str) -> None:
        name, notes = _checked(name, notes, self._run.engine.secrets.masker)
        if current := self._current_if(number):
            current.heading = current.heading._replace(name=name, notes=notes)
            return
        record = msgspec.structs.replace(self.record(number), name=name, notes=notes)
        self._run.experiments[self._place_of(number)] = record
        self._run.recorder.writer.set_load_record(record)
        self._samples_before += 1

    async def delete(self, numbers: Sequence[int]) -> Receipt:
        """All of them or none. Their keys stay, since a test that was run again shares them."""
        run, writer, gone = self._run, self._run.recorder.writer, set(numbers)
        for number in numbers:
            if self._current_if(number):
                raise InputError(f"load test {number} is going on: stop it before deleting it")
            self._place_of(number)
        if not gone:
            return Receipt()
        earlier = enumerate(run.file.meta(meta.EXPERIMENTS), 1)
        self._deleted |= gone
        if results := [{} if number in self._deleted else each for number, each in earlier]:
            writer.set_meta(meta.EXPERIMENTS, results)
        writer.set_meta(meta.DELETED_LOAD_TESTS, sorted(self._deleted))
        for number in gone:
            writer.delete_load_test(number)
            self._set_ups.pop(number, None)
        run.experiments = [each for each in run.experiments if each.number not in gone]
        self._last_plotted = (-1, History())
        self._samples_before += 1
        listed = ", ".join(f"#{number}" for number in sorted(gone))
        self.note("operator", said := f"Deleted {counted(len(gone), 'load test')}: {listed}")
        problem = await run.record()
        return Receipt(said, notes=[f"That is not saved yet: {problem}."] if problem else [])

    async def finished(self) -> LoadRecord:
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
        self._awake.set(awake)

    def store_samples(self, samples: Samples) -> None:
        self._run.recorder.writer.add_load_samples(self.going_on().heading.number, samples)

    def store_record(self, record: LoadRecord) -> None:
        writer, ready = self._run.recorder.writer, self._ready
        assert ready is not None and self.current is not None
        if self._latest is None:
            targets = ready.targets
            test = to_be_stored(ready.test, bool(targets.file), ready.router.secrets.masker)
            indexes = targets.endpoint_of.tolist()
            writer.set_load_test(record, test, targets.endpoints, indexes, targets.lines)
            self._latest, self._history_stored_at = record, monotonic()
            return
        writer.set_load_record(record)
        self._latest = record
        history = self.current.plots.history
        # All of it is written each time, so less often as it grows.
        wait = max(_STORE_PLOTS_EVERY, history.length / 10)
        if not record.going_on or monotonic() - self._history_stored_at >= wait:
            writer.set_load_history(record.number, history.to_bytes())
            self._history_stored_at = monotonic()

    def store_so_far(self) -> None:
        if self.current is not None and self._latest is not None:
            self.store_record(self.current.record())

    def _next_number(self) -> int:
        return max([0, *self._deleted, *(each.number for each in self._run.experiments)]) + 1

    def _place_of(self, number: int) -> int:
        for place, record in enumerate(self._run.experiments):
            if record.number == number:
                return place
        raise InputError(f"the run has no load test {number}")

    async def _make_ready(self, test: LoadTest, keys: Mapping[str, str]) -> ReadyTest:
        return await make_ready(self._run, test, keys, self._next_number())

    def _current_if(self, number: int) -> Experiment | None:
        return self.current if self.current and self.current.heading.number == number else None

    async def _see_through(self, experiment: Experiment) -> LoadRecord:
        recorder = self._run.recorder
        recorder.is_loading = True
        try:
            return await experiment.run()
        finally:
            recorder.is_loading, self.has_broken_down = False, experiment.has_broken_down
            if (record := self._latest) is not None:
                if record.going_on:  # Its last record could not be made.
                    recorder.writer.set_load_record(record := cut_short(record))
                self._run.experiments.append(record)
                self._unwritten.add(record.number)
                recorder.writer.then(partial(self._unwritten.discard, record.number))
            self._samples_before, self.current, self._ready = self.version + 1, None, None
            self._run.engine.pump_soon()


def _checked(name: str, notes: str, masker: Masker) -> tuple[str, str]:
    name = " ".join(name.split())
    if len(name) > LONGEST_NAME:
        raise InputError(f"a load test's name can have at most {LONGEST_NAME} characters")
    if len(notes) > LONGEST_NOTES:
        raise InputError(f"a load test's notes can have at most {LONGEST_NOTES:,} characters")
    return storable(masker.credentials(name)), storable(masker.credentials(notes.strip()))
