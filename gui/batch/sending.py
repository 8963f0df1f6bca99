"""Giving one input to a run in steps: a few rows to try, a few more, and then the rest."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from weakref import WeakKeyDictionary

import msgspec
from PySide6.QtWidgets import QWidget

from gui.batch.adding import add_asking, reading_asking
from gui.batch.updating import without_repeats
from gui.common.async_dialogs import ask
from gui.common.open_run import OpenRun
from scheduler.api import commands, queries
from scheduler.api.answers import Comparison
from scheduler.api.control import Command, Receipt
from scheduler.model.errors import InputError
from scheduler.model.inputs import Input, ReadOptions

# Whether the operator would rather go on with an unfinished run of the same input.
EarlierCheck = Callable[[commands.AddJobs], Awaitable[bool]]
_only_tried: WeakKeyDictionary[OpenRun, set[int]] = WeakKeyDictionary()  # numbers of batches


class Sending:
    """Before an input's first row goes, it asks about earlier runs and about repeats, once."""

    def __init__(self, parent: QWidget, run: OpenRun, prefers_earlier: EarlierCheck) -> None:
        self.was_checked: list[Input] = []  # against unfinished runs
        self._parent, self._run, self._prefers_earlier = parent, run, prefers_earlier
        self._had_jobs = bool(run.snapshot.counts.total)
        self._only_tried = _only_tried.setdefault(run, set())
        self._updates: int | None = None
        self._resends = self._numbers_rows = False
        self._allowed = ReadOptions()

    def for_other_data(self) -> "Sending":
        """A send that is under way ends with this one, so no batch or consent passes to that."""
        other = Sending(self._parent, self._run, self._prefers_earlier)
        other.was_checked, other._had_jobs = self.was_checked, self._had_jobs
        return other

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
            batch = await self._cleared(batch, is_a_try=lines is not None)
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
        (self._only_tried.discard if lines is None else self._only_tried.add)(receipt.batch)
        return receipt

    async def _cleared(self, batch: commands.AddJobs, *, is_a_try: bool) -> commands.AddJobs:
        if not self._had_jobs and batch.inputs != self.was_checked:
            if await self._prefers_earlier(batch):
                raise InputError("it goes on in the earlier run")
            self.was_checked = batch.inputs
        if not self._run.snapshot.counts.total:
            return batch
        if is_a_try:
            return await self._cleared_to_try(batch)
        return await without_repeats(self._parent, self._run, batch)

    async def _cleared_to_try(self, batch: commands.AddJobs) -> commands.AddJobs:
        """A batch that was only tried is carried on. One that was added takes no more tries."""

        async def compare(options: ReadOptions) -> tuple[commands.AddJobs, Comparison]:
            asked = msgspec.structs.replace(batch, options=options)
            return asked, await self._run.query(queries.CompareRows(asked))

        batch, found = await reading_asking(self._parent, self._run, batch.options, compare)
        if not found.batch or found.batch in self._only_tried:
            return msgspec.structs.replace(batch, updates=found.batch or None)
        title = f"The run already has {found.changed + found.unchanged:,} of these rows"
        text = (
            f"They came from {found.name}. To send only what is new or changed, press Start. To "
            "try another recipe on the rows that it has, choose Change the recipe."
        )
        answers = ["Cancel", "Try them as another batch"]
        if await ask(self._parent, title, text, answers, escape=0) == "Cancel":
            raise InputError("nothing was tried")
        batch.options.recipe.id_column = None
        return batch
