"""A terminal run's results: lines as the jobs end, or a whole file at the end."""

import asyncio
import contextlib
import sys
from collections.abc import Callable
from typing import BinaryIO

from scheduler.cli.console import say
from scheduler.core.states import State
from scheduler.errors import InputError, describe_os_error
from scheduler.flight import Outcome
from scheduler.run.exports import LINE_FORMATS, STDOUT, Export, write_export, write_lines
from scheduler.run.run import Run
from scheduler.store.results import result_of


class Output:
    """It starts with every job that has already ended, which makes a damaged file whole."""

    def __init__(self, run: Run, export: Export | None, on_failure: Callable[[], None]) -> None:
        self.problem: str | None = None
        self._run, self._on_failure = run, on_failure
        self._export = export or Export(STDOUT)
        self._file: BinaryIO | None = None
        self._ended: list[int] = []
        self._stdout = sys.stdout

    async def begin(self) -> None:
        run, export = self._run, self._export
        if export.path != STDOUT and not export.is_stream:
            choices = {"out_format": export.format, "picks": export.picks}
            run.recorder.writer.set_meta("export", {"out": str(export.path.absolute()), **choices})
        if export.format not in LINE_FORMATS:
            return
        await run.recorder.writer.flush()
        try:
            self._file = sys.stdout.buffer if export.path == STDOUT else export.path.open("wb")
            sys.stdout = sys.stderr  # What a handler prints must not land among the results.
            write_lines(run.file, export, self._file)
            self._file.flush()
        except OSError as error:
            raise InputError(f"{export.path}: {describe_os_error(error)}") from None
        run.engine.on_end.append(self._on_end)

    async def finish(self) -> None:
        """Call it once the run has closed."""
        run, export, sys.stdout = self._run, self._export, self._stdout
        if self._file is None:
            try:
                masker = run.engine.secrets.masker
                for note in await asyncio.to_thread(write_export, run.file.path, export, masker):
                    say(note)
            except InputError as error:
                self.problem = str(error)
        elif export.path != STDOUT:
            with contextlib.suppress(OSError):
                self._file.close()

    def _on_end(self, job: int, state: State, outcome: Outcome) -> None:
        if outcome.kind in ("too_large", "cancelled"):  # These can end before they are on disk.
            self._run.recorder.writer.then(lambda: self._write([job]))
            return
        if not self._ended:
            self._run.engine.loop.call_soon(self._write_ended)
        self._ended.append(job)

    def _write_ended(self) -> None:
        jobs, self._ended = self._ended, []
        self._write(jobs)

    def _write(self, jobs: list[int]) -> None:
        run, file = self._run, self._file
        if file is None or self.problem:
            return
        try:
            for job in jobs:
                file.write(self._export.line(result_of(run.file.db, run.engine.run_id, job)))
            file.flush()
        except OSError as error:
            self.problem = f"the results cannot be written: {describe_os_error(error)}"
            self._on_failure()
