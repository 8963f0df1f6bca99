"""Adding a batch of jobs to a run, trying a few of its rows, and updating it from another file."""

import asyncio
import contextlib
from collections.abc import Collection
from functools import partial

from scheduler.api.commands import AddJobs, TryRows
from scheduler.api.control import Receipt
from scheduler.api.snapshots import Reading
from scheduler.core.states import ENDED
from scheduler.model.errors import InputError
from scheduler.model.settings import Settings
from scheduler.model.wording import counted
from scheduler.session import unfinished
from scheduler.session.actions import Operator
from scheduler.session.batch_settings import BatchSettings, save_keys
from scheduler.session.checking import skipped_rows
from scheduler.session.intake import Added, Intake
from scheduler.session.rereading import options_for
from scheduler.session.session import Session
from scheduler.session.trying import Tries
from scheduler.session.updating import Updating, jobs_of
from scheduler.store import meta
from scheduler.store.batches import StoredBatch


class Batches:
    """Adds one batch at a time. Its settings, keys, pause and trial wait until it is all read."""

    def __init__(self, run: Session) -> None:
        self.reading: Reading | None = None
        self.tries = Tries(run)
        self._run, self._operator = run, Operator(run.engine)

    async def add(self, command: AddJobs) -> Receipt:
        _, receipt = await self._add_and_tell(command, None)
        return receipt

    async def try_rows(self, command: TryRows) -> Receipt:
        if (number := command.batch.updates) and not batch_numbered(self._run, number).is_trial:
            raise InputError("all of that batch has been added: change its recipe to try another")
        with self._operator.holding_starts("rows are being tried"):
            added, receipt = await self._add_and_tell(command.batch, set(command.lines))
            await self.tries.send_first(added.tried, batch_numbered(self._run, added.batch))
        return receipt

    async def _add_and_tell(
        self, command: AddJobs, lines: Collection[int] | None
    ) -> tuple[Added, Receipt]:
        run, engine = self._run, self._run.engine
        if not command.inputs:
            raise InputError("there is no input to read")
        try:
            async with run.adding:
                batch = command.updates and batch_numbered(run, command.updates)
                was_added = bool(batch and not batch.is_trial)
                added, stated = await self._add(command, batch or None, lines)
        finally:
            self.reading = None
            engine.pump_soon()
        if (task := asyncio.current_task()) and task.cancelling():
            engine.note("system", "It was too late to cancel: all the jobs had been added")
        with contextlib.suppress(asyncio.CancelledError):  # The caller must hear of the jobs.
            await save_keys(run, stated.keys)
        names, count = unfinished.title_of(command.inputs), added.jobs
        notes = [*added.notes, *skipped_rows(added.skipped)]
        if lines is not None:
            count = len(added.tried)
            text = event = f"Trying {counted(count, 'row')} of {names}"
        elif was_added and added.comparison:
            count += added.comparison.changed
            text = event = f"Read {names}: {added.comparison}"
        else:
            count += (
                added.comparison.changed + added.comparison.unchanged if added.comparison else 0
            )
            text = f"Added {counted(count, 'job')}"
            event = f"{text} from {names}"
        if added.skipped.count:
            event += f", skipping {counted(added.skipped.count, 'bad row')}"
        engine.note("operator", event)
        for note in added.notes if lines is None else ():
            engine.note("system", note)
        return added, Receipt(text, count, notes=notes, batch=added.batch, tried=added.tried)

    async def _add(
        self, command: AddJobs, batch: StoredBatch | None, lines: Collection[int] | None
    ) -> tuple[Added, BatchSettings]:
        run, options = self._run, options_for(batch, command.options) if batch else command.options
        inputs = command.inputs if lines is None else command.inputs[:1]
        stated = await BatchSettings(run, command, options.recipe, batch).checked()
        await self.tries.load_handlers(stated.router.settings, options.recipe, batch)
        is_alone = run.total == (len(jobs_of(run, batch)) if batch else 0)
        is_trial = bool(batch and batch.is_trial)
        digest = await self._fingerprint(command, stated.router.settings) if is_alone else None
        updating = batch and Updating(batch, command.resend_unchanged, lines is not None)
        intake = Intake(run, stated.router, updating, lines)
        with contextlib.ExitStack() as stack:
            if batch and (not is_trial or self._has_unfinished(batch)):
                # Or rows would go as they were before the correction, and then again.
                stack.enter_context(self._operator.holding_starts("a batch's file is being read"))
            put_in_force = partial(self._put_in_force, command, stated, is_a_try=lines is not None)
            added = await intake.add(inputs, options, self._read_so_far, put_in_force)
        if is_alone and (batch is None or is_trial):
            run.recorder.writer.set_meta(meta.FINGERPRINT, digest)
        if batch and is_trial:
            self.tries.clear_the_way(jobs_of(run, batch))
        if lines is None:
            self._count_skipped(added, is_alone)
        if not run.title:
            run.set_title(unfinished.title_of(command.inputs))
        return added, stated

    def _has_unfinished(self, batch: StoredBatch) -> bool:
        states = self._run.engine.core.jobs.state
        return any(states[job] not in ENDED for job in jobs_of(self._run, batch).tolist())

    async def _fingerprint(self, command: AddJobs, settings: Settings) -> str | None:
        batch = unfinished.Batch(command.inputs, command.options, settings)
        return await asyncio.to_thread(unfinished.fingerprint, batch)

    def _count_skipped(self, added: Added, is_alone: bool) -> None:
        """A corrected file that has every row replaces the count."""
        run, comparison = self._run, added.comparison
        before = run.file.meta(meta.SKIPPED_ROWS)
        if comparison is None or not before:
            count = before + added.skipped.count
        elif is_alone and not comparison.absent:
            count = added.skipped.count
        else:
            count = before
        if count != before:
            run.recorder.writer.set_meta(meta.SKIPPED_ROWS, count)

    def _put_in_force(self, command: AddJobs, stated: BatchSettings, *, is_a_try: bool) -> None:
        engine = self._run.engine
        stated.put_in_force()
        if is_a_try:
            return
        would_start = (
            not engine.core.limiter.paused_by_operator or None in engine.timetable.pause_ends
        )
        if command.pause and would_start:
            self._operator.pause()
        if command.trial:
            self._operator.begin_trial(command.trial)

    def _read_so_far(self, jobs: int, fraction: float) -> None:
        self.reading = Reading(jobs, fraction)
        self._run.engine.pump_soon()  # It wakes those who watch.


def batch_numbered(run: Session, number: int) -> StoredBatch:
    if number not in run.recorder.recipes.batches:
        raise InputError(f"the run has no batch number {number}")
    return run.recorder.recipes.batches[number]
