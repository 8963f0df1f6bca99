"""Giving one input to a run in steps: a few rows to try, a few more, and then the rest."""

from collections.abc import Awaitable, Callable
from dataclasses import replace

import msgspec
from PySide6.QtWidgets import QWidget

from gui.batch.adding import add_asking
from gui.batch.updating import without_repeats
from gui.common.open_run import OpenRun
from scheduler.api import commands
from scheduler.api.control import Command, Receipt
from scheduler.model.errors import InputError
from scheduler.model.inputs import Input, ReadOptions

# Whether the operator would rather go on with an unfinished run of the same input.
EarlierCheck = Callable[[commands.AddJobs], Awaitable[bool]]


class Sending:
    """Before an input's first row goes, it asks about earlier runs and about repeats, once."""

    def __init__(self, parent: QWidget, run: OpenRun, prefers_earlier: EarlierCheck) -> None:
        self.was_checked: list[Input] = []  # against unfinished runs
        self._parent, self._run, self._prefers_earlier = parent, run, prefers_earlier
        self._had_jobs = bool(run.snapshot.counts.total)
        self.begin_anew()

    def begin_anew(self) -> None:
        """For another input, or another sheet of it."""
        self._updates: int | None = None
        self._resends = self._numbers_rows = False
        self._allowed = ReadOptions()

    async def send(self, batch: commands.AddJobs, lines: list[int] | None = None) -> Receipt:
        """It tries the rows on `lines`, or else adds every row that has not been sent."""
        options = replace(
            batch.options,
            recipe=msgspec.structs.replace(batch.options.recipe),
            allow_commands=self._allowed.allow_commands,
            allow_outside_files=self._allowed.allow_outside_files,
        )
        batch = msgspec.structs.replace(
            batch, options=options, updates=self._updates, resend_unchanged=self._resends
        )
        if self._updates is None:
            id_column = options.recipe.id_column
            batch = await self._cleared(batch)
            self._numbers_rows = batch.options.recipe.id_column != id_column  # Its ids are taken.
        elif self._numbers_rows:
            options.recipe.id_column = None

        def command(options: ReadOptions) -> Command:
            self._allowed, adding = options, msgspec.structs.replace(batch, options=options)
            if lines is None:
                return adding
            # Start asks about bad rows. A try passes over them.
            lenient = replace(options, skip_bad_rows=True)
            trying = msgspec.structs.replace(adding, options=lenient, resend_unchanged=False)
            return commands.TryRows(trying, lines)

        receipt = await add_asking(self._parent, self._run, batch.options, command)
        self._updates, self._resends = receipt.batch or None, batch.resend_unchanged
        return receipt

    async def _cleared(self, batch: commands.AddJobs) -> commands.AddJobs:
        if not self._had_jobs and batch.inputs != self.was_checked:
            if await self._prefers_earlier(batch):
                raise InputError("the earlier run is opened instead")
            self.was_checked = batch.inputs
        if self._run.snapshot.counts.total:
            return await without_repeats(self._parent, self._run, batch)
        return batch
