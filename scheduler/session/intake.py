"""Adding the jobs of files to a run: all of them, or none.

Jobs are written to the run file as they are read, since a million would not fit in memory. They
count only once the row of their source is written too, and the rows of all the sources go in one
transaction at the end. So a refusal, a cancel or a crash before then adds nothing. Until that
moment the jobs have their numbers in the scheduler's table, but are not in its queue.
"""

import asyncio
import contextlib
from array import array
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from itertools import chain, islice
from typing import NamedTuple

from scheduler.api.answers import Comparison
from scheduler.config.job_checks import CheckedJob, JobChecker, Problems
from scheduler.config.job_ids import UsedIds
from scheduler.config.routing import Router
from scheduler.formats.source import Source
from scheduler.formats.text import named_errors
from scheduler.model.errors import InputError
from scheduler.model.inputs import Input, ReadOptions
from scheduler.model.spec import encode_spec
from scheduler.session.rereading import open_like
from scheduler.session.row_matching import NO_JOB
from scheduler.session.session import Session
from scheduler.session.slices import Slices, uncancelled
from scheduler.session.unfinished import destination_of, digest_of
from scheduler.session.updating import Update, Updating
from scheduler.store.batches import StoredBatch
from scheduler.store.schema import JobRow, SourceDetails, SourceRow, as_json, job_size_text
from scheduler.system.clock import monotonic

_CHUNK = 256
_WORKBOOK_CHUNK = 16  # Its rows are slow to read, so fewer fit in a slice.
_UPDATE_CHUNK = 64
_UNWRITTEN_ROWS = 16_384
_UNWRITTEN_BYTES = 16 * 2**20

Progress = Callable[[int, float], None]  # jobs so far, and the part of the current file read


class Added(NamedTuple):
    """How many jobs joined the run, the bad rows that were left out, and notes on the reading."""

    jobs: int
    skipped: Problems
    notes: list[str]
    batch: int  # that of the first input
    comparison: Comparison | None  # if that input updated a batch
    tried: list[int]  # the jobs of the rows that were asked for by their lines


class Intake:
    """One import into a run. Only one may be under way at a time.

    With `updating`, the first input is another reading of that batch. With `lines`, only the rows
    on those are read. `router` has pins of its own, which become the run's if the jobs are added.
    """

    def __init__(
        self,
        run: Session,
        router: Router,
        updating: Updating | None = None,
        lines: Collection[int] | None = None,
    ) -> None:
        self._run, self._router, self._updating, self._lines = run, router, updating, lines
        self._engine, self._recorder = run.engine, run.recorder
        self._update: Update | None = None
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
        first_source = self._recorder.recipes.next_number
        try:
            for number, origin in enumerate(inputs, first_source):
                await self._read(checker, number, origin, options, progress)
            await writer.flush()
            checker.conclude()
            router.require_secrets(list(self._lanes))
            before_commit()
        except BaseException:
            checker.abandon()
            if self._update:
                self._update.abandon()
            if self._ranges:
                numbers = range(self._ranges[0].start, self._ranges[-1].stop)
                writer.delete_import(first_source, numbers)
            raise
        for owner, origin_of_key in router.pins.items():
            self._engine.router.pins.setdefault(owner, origin_of_key)
        await uncancelled(self._commit())
        update, new = self._update, chain.from_iterable(self._ranges if self._lines else ())
        return Added(
            sum(map(len, self._ranges)),
            checker.problems,
            checker.notes,
            self._sources[0].batch,
            update.comparison(checker.problems.count) if update else None,
            sorted([*(update.taken if update else ()), *new]),
        )

    async def compare(self, origin: Input, options: ReadOptions) -> Comparison:
        """Read it as `add` would, and change nothing."""
        ids = UsedIds()
        checker = JobChecker([origin], replace(options, allow_commands=True), self._router, ids)
        number = self._recorder.recipes.next_number
        try:
            await self._read(checker, number, origin, options, lambda *_: None, ids)
            assert self._update is not None
            return self._update.comparison(checker.problems.count)
        finally:
            if self._update:
                self._update.abandon()

    async def _read(
        self,
        checker: JobChecker,
        number: int,
        origin: Input,
        options: ReadOptions,
        progress: Progress,
        dry_ids: UsedIds | None = None,
    ) -> None:
        """With `dry_ids`, no job is staged."""
        updating = None if self._sources else self._updating
        batch, update = updating.batch if updating else None, None
        source = await asyncio.to_thread(open_like, batch, origin, options)
        chunk_size = _WORKBOOK_CHUNK if source.format == "xlsx" else _CHUNK
        rows = size = 0
        good_before = checker.good
        with contextlib.closing(source), named_errors(origin):
            row = await self._source_row(number, batch, origin, options, source)
            if updating:
                ids = dry_ids or self._recorder.ids
                update = self._update = Update(
                    self._run, updating, origin, options, self._router, ids
                )
                row = await update.prepare(source, row)
                chunk_size = min(chunk_size, _UPDATE_CHUNK)
            match = update.match if update else None
            items = checker.jobs(source, row.batch, origin, match, self._lines)
            while chunk := list(islice(items, chunk_size)):
                jobs = [item for item in chunk if item is not None]
                if update:
                    jobs = self._new_among(update, jobs)
                    size += update.staged.newly_added()
                if jobs and dry_ids is None:
                    size += self._stage(number, jobs)
                rows += len(chunk)
                if rows > _UNWRITTEN_ROWS or size > _UNWRITTEN_BYTES:
                    rows = size = 0
                    progress(checker.good, source.fraction_read())
                    await self._recorder.writer.flush()
                await self._slices.give_way()
        self._sources.append(row._replace(rows=checker.good - good_before))

    def _new_among(self, update: Update, jobs: list[CheckedJob]) -> list[CheckedJob]:
        for job in jobs:
            if update.take(job) and job.lane not in self._lanes:
                self._lanes[job.lane] = self._engine.core.lane(job.lane, monotonic()).number
        return [job for job in jobs if job.job == NO_JOB]

    async def _source_row(
        self,
        number: int,
        batch: StoredBatch | None,
        origin: Input,
        options: ReadOptions,
        source: Source,
    ) -> SourceRow:
        recipe, settings = options.recipe, self._router.settings
        digest = await asyncio.to_thread(digest_of, origin)
        destination = await asyncio.to_thread(destination_of, settings, recipe.settings_lane)
        own, version = recipe if source.templated else None, 1
        if batch is not None:
            if not batch.is_trial:  # A header that was mended meanwhile makes no new recipe.
                destination = batch.current.details.destination
            version = self._recorder.recipes.version_for(batch, own, destination)
        details = SourceDetails(options.encoding, None if own else recipe, destination)
        return SourceRow(
            number=number,
            name=origin.name,
            path=str(origin.path.resolve()) if origin.path else "",
            format=source.format,
            columns=as_json(source.columns),
            recipe=as_json(own) if own else "",
            batch=batch.number if batch else number,
            version=version,
            sheet=source.sheet,
            digest=digest,
            rows=0,
            trial=self._lines is not None,
            more=as_json(details),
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
        self._recorder.facts.source[first : numbers.stop] = array("i", [source]) * len(jobs)
        self._recorder.writer.put_jobs(rows)
        self._ranges.append(numbers)
        return sum(len(row.spec) for row in rows)

    async def _commit(self) -> None:
        engine, writer = self._engine, self._recorder.writer
        self._recorder.add_sources(self._sources)
        self._recorder.save_state()
        with contextlib.suppress(InputError):  # A full disk suspends the run itself.
            await writer.flush()
        # The most urgent job may be the last, so none starts until all are in the queue.
        reason = "new jobs are joining the queue"
        if idle := not engine.core.unfinished:
            engine.suspend(reason)
        if self._update:
            await self._update.staged.apply()
        async with self._run.joining:
            for numbers in self._ranges:
                engine.core.backlog.enqueue_new(numbers)
                await self._slices.give_way()
        if idle:
            engine.unsuspend(reason)
        engine.pump_soon()
