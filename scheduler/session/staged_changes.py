"""Changing many jobs: all of them, or none.

As with the jobs of an import, the changes go to the run file first, and count once the row of their
source is there too. Each leaves the file in the transaction that carries it out. So reopening a
run finishes whatever a crash cut short.
"""

import msgspec

from scheduler.model.wording import counted
from scheduler.session.actions import Operator
from scheduler.session.row_changes import RowChange, RowChanger
from scheduler.session.session import Session
from scheduler.session.slices import Slices
from scheduler.store.batches import change_numbers, staged_changes

_UNWRITTEN = 4096
_decode = msgspec.json.Decoder(RowChange).decode


class StagedChanges:
    """Those of one source. `add` them, flush the writer, add the source, and then `apply`."""

    def __init__(self, run: Session, source: int) -> None:
        self._run, self._numbers = run, change_numbers(source)
        self._size = 0

    def add(self, change: RowChange) -> None:
        change.state = self._run.engine.core.jobs.state[change.job]
        text = msgspec.json.encode(change).decode()
        self._run.recorder.writer.put_change(self._numbers[change.job], text)
        self._size += len(text)

    def newly_added(self) -> int:
        """The size of the changes since the last call. They wait in memory until a flush."""
        size, self._size = self._size, 0
        return size

    def abandon(self) -> None:
        self._run.recorder.writer.delete_changes(self._numbers)

    async def apply(self) -> None:
        await _apply(self._run, self._numbers)


async def finish_changes(run: Session) -> None:
    """For a run that has just been reopened."""
    if count := await _apply(run, range(change_numbers(run.recorder.recipes.next_number).start)):
        jobs = counted(count, "job")
        run.engine.note("system", f"Changes that were cut short are now made, to {jobs}")


async def _apply(run: Session, numbers: range) -> int:
    changer, writer, slices, count = RowChanger(run), run.recorder.writer, Slices(), 0
    with Operator(run.engine).holding_starts("rows are being changed"):
        for count, (number, text) in enumerate(staged_changes(run.file, numbers), 1):
            changer.change_as_things_stand(_decode(text))
            if slices.is_over or not count % _UNWRITTEN:
                writer.delete_changes(range(numbers.start, number + 1))
                await (slices.give_way() if count % _UNWRITTEN else run.record())
        if count:
            writer.delete_changes(numbers)
            await run.record()
    return count
