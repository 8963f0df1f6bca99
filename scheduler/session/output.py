"""Getting a run's results to where its command line asked for them.

In a terminal, result lines are streamed as the jobs end, and other formats are written at the
close. A window can stay open long after its work is done, and its jobs are often retried, so there
the whole file is written each time that the run stops, and at the close.
"""

import asyncio
import contextlib
import logging
import sys

from scheduler.api.plan import Plan
from scheduler.api.selections import Jobs
from scheduler.api.snapshots import Reading
from scheduler.core.states import ENDED
from scheduler.model.errors import InputError
from scheduler.model.exporting import LINE_FORMATS, STDOUT, Export
from scheduler.session.exports import saved_export, write_export, write_lines
from scheduler.session.load_exports import on_samples
from scheduler.session.result_stream import ResultStream
from scheduler.session.session import CLOSING, Session
from scheduler.session.standing import has_stopped
from scheduler.store import meta
from scheduler.store.file import RunFile
from scheduler.store.parts import stat_of
from scheduler.store.results import on_results
from scheduler.system.taking_turns import in_turns

_WRITTEN_WITHIN = 5.0  # of its record in the run file, a result is in a streamed file


class Output:
    """The one place to which a run's results go by themselves, and exports that are asked for."""

    def __init__(self, run: Session) -> None:
        self.is_planned = False
        self.problem: str | None = None  # why they did not get there
        self.notes: list[str] = []  # what else the user should be told of them
        self._run = run
        self._export: Export | None = None
        self._stream: ResultStream | None = None
        self._keeping_up: asyncio.Task[None] | None = None
        self._writing: asyncio.Future[list[str]] | None = None
        self._written_as_of: object = None
        self._exported: tuple[int, int] | None = None  # rows so far, and in all

    @property
    def exporting(self) -> Reading | None:
        done, total = self._exported or (0, 0)
        return Reading(done, min(done / total, 1.0)) if total else None

    async def export(self, export: Export, jobs: Jobs | None) -> list[str]:
        """Gives what the user should be told about the file."""
        run, most = self._run, 0
        total = run.total if jobs is None else len(jobs)

        def note(count: int, total: int = total) -> None:
            nonlocal most
            most = max(most, count)
            self._exported = most, total

        run.recorder.save_plots()
        await run.recorder.writer.flush()
        results, samples = on_results.set(note), on_samples.set(note)
        try:
            return await in_turns(
                write_export, run.file.path, export, run.engine.secrets.masker, jobs
            )
        finally:
            on_results.reset(results)
            on_samples.reset(samples)
            self._exported = None

    async def follow(self, plan: Plan) -> None:
        run, export = self._run, plan.export
        self.is_planned = True
        if export is None and plan.start and not plan.demo:
            export = Export(STDOUT)
        if export is None:
            return
        run.recorder.writer.set_meta(meta.PICKS, export.picks)
        if not export.is_stream:
            saved = meta.SavedExport(str(export.path.absolute()), export.format, export.picks)
            run.recorder.writer.set_meta(meta.EXPORT, saved)
            run.recorder.writer.set_meta(meta.OWES_EXPORT, True)
        if export.format in LINE_FORMATS and not plan.in_window:
            stream = ResultStream(run, export, lambda: run.engine.suspend(CLOSING))
            await stream.begin()
            self._stream = stream
        elif plan.is_attended and not export.is_stream:
            self._keeping_up = asyncio.ensure_future(self._keep_up(export))
        self._export = export

    def take_over(self, last_written: float) -> None:
        """Complete the file that an owner left unfinished by dying, at about `last_written`."""
        run, export = self._run, saved_export(self._run.file)
        if export is None or not run.file.meta(meta.OWES_EXPORT):
            return
        found = stat_of(export.path)
        if found is not None and found.st_mtime > last_written + _WRITTEN_WITHIN:
            text = f"{export.path} has changed since the run stopped, so it is left as it is"
            run.engine.note("system", text)
        else:
            self._export = export
            self._keeping_up = asyncio.ensure_future(self._keep_up(export))

    @property
    def is_pending(self) -> bool:
        """Whether a file of results is yet to be written or completed."""
        export = self._export
        if export is None or export.is_stream or self.problem:
            return False
        return self._written_as_of != self._progress()

    async def finish_file(self) -> None:
        """Call it once the run has stopped for good."""
        if self._keeping_up is not None:
            self._keeping_up.cancel()
        if self._writing is not None:
            await asyncio.wait([self._writing])
        if self._export is not None and not self._export.is_stream:
            await self._finish(self._export)
            self._written_as_of = self._progress()
            self._run.recorder.writer.set_meta(meta.OWES_EXPORT, False)

    async def finish_stream(self) -> None:
        """Call it once the run has closed, since whoever reads a pipe can take any time."""
        if self._export is not None and self._export.is_stream:
            await self._finish(self._export)

    async def _finish(self, export: Export) -> None:
        stream, run = self._stream, self._run
        if stream is not None:
            await stream.finish()
            self.problem = stream.problem
            has_repeats = stream.lines != sum(run.engine.core.jobs.counts[s] for s in ENDED)
            self.notes = stream.picks.notes()
            if export.is_stream and has_repeats and not stream.problem:
                self.notes += ["A job that was retried has several result lines: its last counts."]
            is_right = not (has_repeats or stream.is_out_of_date() or stream.was_replaced())
            if stream.problem or export.is_stream or is_right:
                return
        if run.total and self._written_as_of != self._progress():
            try:
                self.notes, self.problem = await in_turns(self._write, export), None
            except InputError as error:
                self.problem = str(error)

    async def _keep_up(self, export: Export) -> None:
        run, engine = self._run, self._run.engine
        while True:
            await engine.until(lambda: self._progress() != self._written_as_of and has_stopped(run))
            progress = self._progress()
            run.recorder.save_plots()
            await run.record()
            self._writing = asyncio.ensure_future(in_turns(self._write, export))
            try:
                notes = await asyncio.shield(self._writing)
            except InputError as error:  # It is tried again at the close.
                self.problem = str(error)
                engine.note("system", f"The results cannot be written: {error}", logging.WARNING)
                return
            self._written_as_of = progress
            engine.note("system", " ".join([f"The results are in {export.path}", *notes]))
            engine.pump_soon()

    def _progress(self) -> object:
        core = self._run.engine.core
        return core.next_serial, self._run.recorder.edits, *core.jobs.counts

    def _write(self, export: Export) -> list[str]:
        path = self._run.file.path
        if export.path != STDOUT:
            return write_export(path, export, self._run.engine.secrets.masker)
        with contextlib.closing(RunFile.read(path, check=False)) as file:
            return write_lines(file, export, sys.stdout.buffer)
