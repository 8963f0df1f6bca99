"""Adding the jobs of files to a run: all of them, or none.

Jobs are written to the run file as they are read, since a million would not fit in memory. They
count only once the row of their source is written too, and the rows of all the sources go in one
transaction at the end. So a refusal, a cancel or a crash before then adds nothing. Until that
moment the jobs have their numbers in the scheduler's table, but are not in its queue.
"""

import asyncio
import contextlib
from collections.abc import Callable, Sequence
from itertools import islice
from typing import NamedTuple

from scheduler.config.job_checks import CheckedJob, JobChecker, Problems
from scheduler.config.routing import Router
from scheduler.engine.engine import Engine
from scheduler.formats.reading import open_source
from scheduler.formats.text import named_errors
from scheduler.model.errors import InputError
from scheduler.model.inputs import Input, ReadOptions
from scheduler.model.spec import encode_spec
from scheduler.session.recorder import Recorder
from scheduler.session.slices import Slices
from scheduler.store.file import RunFile
from scheduler.store.schema import JobRow, SourceRow, as_json, job_size_text
from scheduler.system.clock import monotonic

_CHUNK = 256
_WORKBOOK_CHUNK = 16  # Its rows are slow to read, so fewer fit in a slice.
_UNWRITTEN_ROWS = 16_384
_UNWRITTEN_BYTES = 16 * 2**20

Progress = Callable[[int, float], None]  # jobs so far, and the part of the current file read


class Added(NamedTuple):
    """How many jobs joined the run, the bad rows that were left out, and notes on the reading."""

    jobs: int
    skipped: Problems
    notes: list[str]


class Intake:
    """One import into a run. Only one may be under way at a time."""

    def __init__(
        self,
        engine: Engine,
        file: RunFile,
        recorder: Recorder,
        router: Router,
        joining: asyncio.Lock,
    ) -> None:
        """`router` has pins of its own, which become the run's if the jobs are added."""
        self._router, self._joining = router, joining
        self._engine, self._file, self._recorder = engine, file, recorder
        self._sources: list[SourceRow] = []
        self._ranges: list[range] = []
        self._lanes: dict[str, int] = {}
        self._slices = Slices()

    async def add(
        self,
        inputs: Sequence[Input],
        options: ReadOptions,
        progress: Progress,
        before_commit: Callable[[], None],
    ) -> Added:
        """If it raises, nothing was added. Once the commit has begun, a cancel is ignored."""
        router, writer = self._router, self._recorder.writer
        checker = JobChecker(inputs, options, router, self._recorder.ids)
        first_source = len(self._file.sources()) + 1
        try:
            for number, origin in enumerate(inputs, first_source):
                await self._read(checker, number, origin, options, progress)
            await writer.flush()
            checker.conclude()
            router.require_secrets(list(self._lanes))
            before_commit()
        except BaseException:
            checker.abandon()
            if self._ranges:
                numbers = range(self._ranges[0].start, self._ranges[-1].stop)
                writer.delete_import(first_source, numbers)
            raise
        for owner, origin_of_key in router.pins.items():
            self._engine.router.pins.setdefault(owner, origin_of_key)
        commit = asyncio.ensure_future(self._commit())
        while not commit.done():
            with contextlib.suppress(asyncio.CancelledError):  # The caller must hear of the jobs.
                await asyncio.wait([commit])
        commit.result()
        return Added(checker.good, checker.problems, checker.notes)

    async def _read(
        self,
        checker: JobChecker,
        number: int,
        origin: Input,
        options: ReadOptions,
        progress: Progress,
    ) -> None:
        source = await asyncio.to_thread(open_source, origin, options)
        chunk_size = _WORKBOOK_CHUNK if source.format == "xlsx" else _CHUNK
        rows = size = 0
        with contextlib.closing(source), named_errors(origin):
            items = checker.jobs(source, number, origin)
            while chunk := list(islice(items, chunk_size)):
                if jobs := [item for item in chunk if item is not None]:
                    size += self._stage(number, jobs)
                rows += len(chunk)
                if rows > _UNWRITTEN_ROWS or size > _UNWRITTEN_BYTES:
                    rows = size = 0
                    progress(checker.good, source.fraction_read())
                    await self._recorder.writer.flush()
                await self._slices.give_way()
        path = str(origin.path.resolve()) if origin.path else ""
        recipe = as_json(options.recipe) if source.templated else ""
        self._sources.append(
            SourceRow(
                number,
                origin.name,
                path,
                source.format,
                as_json(source.columns),
                recipe,
                number,
                1,
                "",
                "",
                0,
                False,
            )
        )

    def _stage(self, source: int, jobs: list[CheckedJob]) -> int:
        """Number the jobs and write them. Gives the size of their requests."""
        core, now = self._engine.core, monotonic()
        for name in dict.fromkeys(job.lane for job in jobs if job.lane not in self._lanes):
            self._lanes[name] = core.lane(name, now).number
        first = core.jobs.extend(
            [self._lanes[job.lane] for job in jobs],
            [job.spec.priority for job in jobs],
            [job.job_size for job in jobs],
            now,
        )
        numbers, positions = range(first, first + len(jobs)), core.jobs.position
        rows = [
            JobRow(
                number,
                str(job.spec.id),
                source,
                job.line,
                job.lane,
                job.spec.priority,
                positions[number],
                job_size_text(job.job_size),
                encode_spec(job.spec).decode(),
                job.cells,
            )
            for number, job in zip(numbers, jobs, strict=True)
        ]
        self._recorder.facts.grow(numbers.stop)
        self._recorder.writer.put_jobs(rows)
        self._ranges.append(numbers)
        return sum(len(row.spec) for row in rows)

    async def _commit(self) -> None:
        engine, writer = self._engine, self._recorder.writer
        writer.put_sources(self._sources)
        self._recorder.save_state()
        with contextlib.suppress(InputError):  # A full disk suspends the run itself.
            await writer.flush()
        # The most urgent job may be the last, so none starts until all are in the queue.
        reason = "new jobs are joining the queue"
        if idle := not engine.core.unfinished:
            engine.suspend(reason)
        async with self._joining:
            for numbers in self._ranges:
                engine.core.backlog.enqueue_new(numbers)
                await self._slices.give_way()
        if idle:
            engine.unsuspend(reason)
        engine.pump_soon()
