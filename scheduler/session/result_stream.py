"""Result lines, written as the jobs end."""

import asyncio
import contextlib
import logging
import os
import sys
from collections.abc import Callable, Iterable
from functools import partial
from queue import SimpleQueue
from typing import BinaryIO

from scheduler.core.states import ENDED, State
from scheduler.formats.result_picks import Picks
from scheduler.model.errors import InputError, describe_os_error
from scheduler.model.exporting import STDOUT, Export
from scheduler.model.work import Outcome
from scheduler.session.exports import result_line
from scheduler.session.session import Session
from scheduler.store.errors import DamagedRunFile
from scheduler.store.file import RunFile
from scheduler.store.parts import Identity, identity, stat_of
from scheduler.store.results import ResultReader
from scheduler.system.threads import DaemonThreads

log = logging.getLogger("sluiceway")
_SMALL_RESULT = 2**16
_MOST_WAITING = 16
_Ended = tuple[RunFile, int]  # a job, and where to read it


class ResultStream:
    """Writes on a thread of its own, since whoever reads a pipe may stop for as long as they like.

    While it keeps up, the loop makes the lines of small results: each query from a thread would
    have to win the GIL back. Otherwise only job numbers wait, and the thread reads their results.
    It starts with every job that has already ended, which makes a damaged file whole.
    """

    def __init__(self, run: Session, export: Export, on_failure: Callable[[], None]) -> None:
        self.problem: str | None = None
        self.lines = 0  # A job that is retried after it has ended gets a second one.
        self.picks = Picks(export.picks)
        self._results = ResultReader(run.engine.run_id)
        self._edits = run.recorder.edits
        self._run, self._export, self._on_failure = run, export, on_failure
        self._stdout = sys.stdout
        self._thread = DaemonThreads()
        self._ended: SimpleQueue[bytes | _Ended | None] = SimpleQueue()
        self._readers: dict[int, RunFile] = {}  # by the count of the run's rescues
        self._small: list[int] = []
        self._identity: Identity | None = None
        self._streaming: asyncio.Future[None] | None = None

    async def begin(self) -> None:
        run, export = self._run, self._export
        with contextlib.suppress(InputError):  # A full disk suspends the run itself.
            await run.recorder.writer.flush()
        try:
            file = await asyncio.wrap_future(self._thread.submit(self._open))
        except OSError as error:
            raise InputError(f"{export.path}: {describe_os_error(error)}") from None
        self._identity = identity(os.fstat(file.fileno()))
        sys.stdout = sys.stderr  # What a handler prints must not land among the results.
        reader, states = self._reader(), bytes(run.engine.core.jobs.state)
        self.lines = sum(map(states.count, ENDED))
        earlier = ((reader, job) for job, state in enumerate(states) if state in ENDED)
        self._streaming = asyncio.wrap_future(self._thread.submit(self._stream, file, earlier))
        self._streaming.add_done_callback(self._stopped)
        run.engine.on_end.append(self._on_end)

    async def finish(self) -> None:
        """Call it once no more jobs can end."""
        assert self._streaming is not None
        sys.stdout = self._stdout
        self._ended.put(None)
        await asyncio.wait([self._streaming])
        for reader in self._readers.values():
            reader.close()
        # A reader that outlasts the owner leaves an empty log behind, which the next one removes.
        with contextlib.suppress(InputError):
            RunFile.read(self._run.file.path, check=False).close()

    def is_out_of_date(self) -> bool:
        """Whether a job's row or answer may have been changed since its line was written."""
        return self._run.recorder.edits != self._edits

    def was_replaced(self) -> bool:
        """Whether the lines have gone to a file that is no longer at its path."""
        export = self._export
        return not export.is_stream and identity(stat_of(export.path)) != self._identity

    def _reader(self) -> RunFile:
        """A run that is rescued goes on in another file, and then needs another reader."""
        file = self._run.file
        if file.rescues not in self._readers:
            self._readers[file.rescues] = file.another_reader()
        return self._readers[file.rescues]

    def _on_end(self, job: int, state: State, outcome: Outcome) -> None:
        self.lines += 1
        if outcome.kind in ("too_large", "cancelled"):  # These can end before they are on disk.
            self._run.recorder.writer.then(partial(self._hand_over, job))
        elif len(outcome.body) + len(outcome.stderr or b"") > _SMALL_RESULT:
            self._hand_over(job)
        else:
            if not self._small:
                self._run.engine.loop.call_soon(self._hand_over_small)
            self._small.append(job)

    def _hand_over_small(self) -> None:
        jobs, self._small = self._small, []
        if self._ended.qsize() < _MOST_WAITING:
            with contextlib.suppress(DamagedRunFile):  # The thread then meets it too, and says so.
                self._ended.put(b"".join(self._line(self._run.file, job) for job in jobs))
                return
        for job in jobs:
            self._hand_over(job)

    def _line(self, reader: RunFile, job: int) -> bytes:
        result = self._results.read(reader, job)
        # It may have been retried since. Then it gets its line when it ends again.
        return result_line(self._export, self.picks, result) if result.state in ENDED else b""

    def _hand_over(self, job: int) -> None:
        self._ended.put((self._reader(), job))

    def _stopped(self, streaming: asyncio.Future[None]) -> None:
        if not streaming.cancelled() and (error := streaming.exception()):
            if isinstance(error, OSError):
                cause = describe_os_error(error)
            else:
                log.info("The results cannot be written", exc_info=error)
                cause = str(error)
            self.problem = f"the results cannot be written: {cause}"
            self._on_failure()

    def _open(self) -> BinaryIO:
        path = self._export.path
        # Not sys.stdout's own buffer, whose lock a stalled write would keep from our exit.
        return open(self._stdout.fileno() if path == STDOUT else path, "wb", closefd=path != STDOUT)

    def _stream(self, file: BinaryIO, earlier: Iterable[_Ended]) -> None:
        with file:
            file.writelines(self._line(*each) for each in earlier)
            file.flush()
            while (ended := self._ended.get()) is not None:
                file.write(ended if isinstance(ended, bytes) else self._line(*ended))
                if self._ended.empty():
                    file.flush()
