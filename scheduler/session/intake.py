"""Adding the jobs of files to a run: all of them, or none."""

import asyncio
import contextlib
import sqlite3
from array import array
from collections.abc import Callable, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from scheduler.config.job_checks import Admitted, Problems, admitted
from scheduler.engine.engine import Engine
from scheduler.formats.reading import named_errors, open_source
from scheduler.formats.source import Source
from scheduler.model.errors import BadRows, InputError
from scheduler.model.inputs import Input, ReadOptions
from scheduler.model.spec import encode_spec
from scheduler.session.recorder import Recorder, as_json
from scheduler.session.slices import Slices
from scheduler.store.file import RunFile
from scheduler.store.schema import SourceRow, job_size_text
from scheduler.system.clock import monotonic

_CHUNK = 256
_UNWRITTEN_ROWS = 16_384
_UNWRITTEN_BYTES = 16 * 2**20

Progress = Callable[[int, float], None]  # jobs so far, and the part of the current file read


class Added(NamedTuple):
    jobs: int
    skipped: Problems


class Intake:
    """The jobs stay out of the queue, and their sources out of the file, until all are good."""

    def __init__(self, engine: Engine, file: RunFile, recorder: Recorder) -> None:
        self._engine, self._file, self._recorder = engine, file, recorder
        self._problems = Problems()
        self._sources: list[SourceRow] = []
        self._ranges: list[range] = []
        self._lanes: dict[str, int] = {}
        self._count = 0
        self._slices = Slices()

    async def add(self, inputs: Sequence[Input], options: ReadOptions, progress: Progress) -> Added:
        engine, writer = self._engine, self._recorder.writer
        first_source = len(self._file.sources()) + 1
        pins_before = dict(engine.router.pins)
        try:
            for number, origin in enumerate(inputs, first_source):
                await self._read(number, origin, options, progress)
            await writer.flush()
            repeats = await self._find_repeats()
            good = self._count - len(repeats)
            if self._problems.count and not (options.skip_bad_rows and good):
                raise BadRows(self._problems.shown, self._problems.count, good)
            if not good:
                raise InputError(f"{', '.join(origin.name for origin in inputs)}: it holds no jobs")
            engine.router.require_secrets(list(self._lanes))
        except BaseException:
            self._discard(first_source)
            engine.router.pins.clear()
            engine.router.pins.update(pins_before)
            raise
        commit = asyncio.ensure_future(self._commit(repeats))
        while not commit.done():
            with contextlib.suppress(asyncio.CancelledError):  # The caller must hear of the jobs.
                await asyncio.wait([commit])
        commit.result()
        return Added(good, self._problems)

    async def _read(
        self, number: int, origin: Input, options: ReadOptions, progress: Progress
    ) -> None:
        writer = self._recorder.writer
        source: Source = await asyncio.to_thread(open_source, origin, options)
        rows = size = 0
        with contextlib.closing(source), named_errors(origin):
            items = admitted(source, number, origin, options, self._engine.router, self._problems)
            # A workbook's rows are slow to read, so fewer fit in a slice.
            while chunk := list(islice(items, _CHUNK // 16 if source.format == "xlsx" else _CHUNK)):
                if jobs := [item for item in chunk if item is not None]:
                    size += self._stage(number, jobs)
                rows += len(chunk)
                if rows > _UNWRITTEN_ROWS or size > _UNWRITTEN_BYTES:
                    rows = size = 0
                    progress(self._count, source.fraction_read())
                    await writer.flush()
                await self._slices.give_way()
        path = str(origin.path.resolve()) if origin.path else ""
        recipe = as_json(options.recipe) if source.templated else ""
        self._sources.append(
            SourceRow(number, origin.name, path, source.format, as_json(source.columns), recipe)
        )

    def _stage(self, number: int, jobs: list[Admitted]) -> int:
        core, facts, now = self._engine.core, self._recorder.facts, monotonic()
        lines, specs, lanes, job_sizes, cells = zip(*jobs, strict=True)
        for name in set(lanes).difference(self._lanes):
            self._lanes[name] = core.lane(name, now).number
        priorities = [spec.priority for spec in specs]
        first = core.jobs.extend([self._lanes[name] for name in lanes], priorities, job_sizes, now)
        numbers = range(first, first + len(jobs))
        ids = [spec.id for spec in specs]
        texts = [encode_spec(spec).decode() for spec in specs]
        facts.grow(numbers.stop)
        facts.id_hash[first : numbers.stop] = array("q", map(hash, ids))
        positions = core.jobs.position[first : numbers.stop]
        columns = (numbers, ids, [number] * len(jobs), lines, lanes, priorities, positions)
        rows = zip(*columns, map(job_size_text, job_sizes), texts, cells, strict=True)
        self._recorder.writer.put_many("jobs", rows)
        self._ranges.append(numbers)
        self._count += len(jobs)
        return sum(map(len, texts))

    async def _find_repeats(self) -> set[int]:
        hashes = np.frombuffer(self._recorder.facts.id_hash.tobytes(), np.int64)
        suspects = await asyncio.to_thread(_jobs_with_equal_hashes, hashes)
        names = {source.number: source.name for source in [*self._file.sources(), *self._sources]}
        first_new = self._sources[0].number
        firsts: dict[str, str] = {}
        repeats = set()
        for job in map(int, suspects):
            if row := self._file.job(job):
                place = f"{names.get(row.source, 'a job added by hand')}:{row.line}"
                if row.id in firsts and row.source >= first_new:
                    repeats.add(job)
                    self._problems.add(
                        place, f"the id {row.id!r} is already used at {firsts[row.id]}"
                    )
                firsts.setdefault(row.id, place)
            await self._slices.give_way()
        return repeats

    async def _commit(self, repeats: set[int]) -> None:
        engine, writer = self._engine, self._recorder.writer
        if repeats:
            listed = "SELECT value FROM json_each(?)"
            writer.execute(f"DELETE FROM jobs WHERE job IN ({listed})", as_json(repeats))
        writer.put_many("sources", self._sources)
        self._recorder.save_state()
        with contextlib.suppress(InputError, sqlite3.Error):  # A full disk suspends the run itself.
            await writer.flush()
        # The most urgent job may be the last, so none starts until all are in the queue.
        reason = "new jobs are joining the queue"
        if idle := not engine.core.unfinished:
            engine.suspend(reason)
        for numbers in self._ranges:
            engine.core.backlog.enqueue_new(
                [j for j in numbers if j not in repeats] if repeats else numbers
            )
            await self._slices.give_way()
        if idle:
            engine.unsuspend(reason)
        engine.pump_soon()

    def _discard(self, first_source: int) -> None:
        hashes = self._recorder.facts.id_hash
        for numbers in self._ranges:
            hashes[numbers.start : numbers.stop] = array("q", bytes(8 * len(numbers)))
        if self._ranges:
            self._recorder.writer.execute(
                "DELETE FROM jobs WHERE source >= ? AND job BETWEEN ? AND ?",
                first_source,
                self._ranges[0].start,
                self._ranges[-1].stop - 1,
            )


def _jobs_with_equal_hashes(hashes: np.ndarray) -> np.ndarray:
    ordered = np.sort(hashes)
    repeated = np.unique(ordered[1:][ordered[1:] == ordered[:-1]])
    return np.flatnonzero(np.isin(hashes, repeated[repeated != 0]))
