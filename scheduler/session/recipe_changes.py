"""Making a batch's jobs anew from their stored rows, by a changed recipe."""

import asyncio
from collections import Counter
from pathlib import Path

import msgspec
import numpy as np

from scheduler.api.commands import ChangeRecipe
from scheduler.api.control import Receipt
from scheduler.config.routing import Router
from scheduler.core.states import CANCELLED, ENDED, FAILED, RUNNING, SUCCEEDED, UNKNOWN
from scheduler.formats.cells import cells_of
from scheduler.formats.template import Template
from scheduler.model.errors import InputError, NeedsConsent
from scheduler.model.inputs import Input, ReadOptions, Recipe
from scheduler.model.spec import JobSpec, decode_spec
from scheduler.model.wording import counted
from scheduler.session.actions import Operator
from scheduler.session.batch_settings import BatchSettings, save_keys
from scheduler.session.batches import batch_numbered
from scheduler.session.columns import values_of
from scheduler.session.recipes import request_part
from scheduler.session.row_changes import RowChange, change_awaiting
from scheduler.session.row_matching import Cells, request_of
from scheduler.session.session import Session
from scheduler.session.slices import Slices, uncancelled
from scheduler.session.staged_changes import StagedChanges
from scheduler.session.trying import Tries
from scheduler.session.unfinished import destination_of
from scheduler.session.updating import jobs_of
from scheduler.store.batches import StoredBatch, jobs_in_file_order, rows_of
from scheduler.store.schema import JobRow, SourceRow, as_json

_UNWRITTEN = 4096


class Remaker:
    """Makes the request of a batch's row by one recipe. Raises InputError that names the row."""

    def __init__(
        self, run: Session, batch: StoredBatch, recipe: Recipe, router: Router, *, anywhere: bool
    ) -> None:
        """`anywhere` allows files outside the input's folder."""
        source = batch.current
        origin = Input(source.name, Path(source.path) if source.path else None)
        self.template = Template(recipe, origin, ReadOptions(allow_outside_files=anywhere))
        self.lanes: set[str] = set()
        self._name, self._router = source.name, router
        jobs = jobs_of(run, batch)
        if self.template.varies and (order := jobs_in_file_order(run.file)) is not None:
            jobs = order[np.isin(order, jobs)]  # Tried rows have the first numbers.
        self._places = np.zeros(len(run.engine.core.jobs), np.int32)  # for {{$seq}}
        self._places[jobs] = np.arange(1, len(jobs) + 1)

    def spec_of(self, row: JobRow, cells: Cells | None = None) -> JobSpec:
        before = decode_spec(row.spec)
        try:
            place = int(self._places[row.job])
            spec = self.template.apply(cells_of(before, "") if cells is None else cells, place)
            self.lanes.add(self._router.admit(spec)[0])
        except NeedsConsent:
            raise
        except ValueError as error:
            raise InputError(f"{self._name}:{row.line}: {error}") from None
        spec.id = row.id
        return spec


class RecipeChange:
    """Carries out one `ChangeRecipe`. Every row is made once before any is changed."""

    def __init__(self, run: Session, command: ChangeRecipe, tries: Tries) -> None:
        self._run, self._command, self._tries = run, command, tries
        self._batch = batch_numbered(run, command.batch)
        self._done = Counter[str]()
        self._asks_the_same: dict[int, bool] = {}  # by source

    async def carry_out(self) -> Receipt:
        run, command, batch = self._run, self._command, self._batch
        if batch.recipe is None:
            raise InputError(f"the jobs of {batch.current.name} were not made from a recipe")
        if not command.recipe.is_set:
            raise InputError("the recipe does not say what to do with each row")
        operator = Operator(run.engine)
        async with run.adding:
            with operator.holding_starts("a recipe is being applied"):
                stated = await self._check()
                await uncancelled(self._apply())
        await uncancelled(save_keys(run, stated.keys))
        text = f"Applied version {self._source.version} of the recipe"
        text += f" to {counted(self._done['changed'], 'job')}"
        if again := self._done["sent again"]:
            text += f", of which {again:,} had ended and will go again"
        return Receipt(operator.log(text), self._done["changed"], batch=batch.number)

    async def _check(self) -> BatchSettings:
        run, command, batch = self._run, self._command, self._batch
        self._jobs = jobs_of(run, batch)
        if command.only:
            if not np.isin(command.only, self._jobs).all():
                raise InputError(f"not all of those jobs are rows of {batch.current.name}")
            self._jobs = np.unique(np.array(command.only, np.int32))
        stated = await BatchSettings(run, command, command.recipe, batch).checked()
        router, anywhere = stated.router, command.allow_outside_files
        self._source = await self._new_source(router)
        if command.only:
            await self._keep_the_try_apart()
        await self._tries.load_handlers(router.settings, command.recipe, batch)
        self._remaker = Remaker(run, batch, command.recipe, router, anywhere=anywhere)
        self._staged = StagedChanges(run, self._source.number)
        try:
            await self._stage()
            router.require_secrets(list(self._remaker.lanes))
            stated.put_in_force()
        except BaseException:
            self._staged.abandon()
            raise
        return stated

    async def _keep_the_try_apart(self) -> None:
        run, core, recipe = self._run, self._run.engine.core, self._command.recipe
        others = np.setdiff1d(jobs_of(run, self._batch), self._jobs, assume_unique=True)
        is_held = core.limiter.paused or core.trial is not None
        if is_held or not (values_of(core.jobs.state, others) < RUNNING).any():
            return
        now = await asyncio.to_thread(destination_of, run.engine.settings, recipe.settings_lane)
        if recipe.handler:  # Its file may have been edited since it was imported.
            now = self._batch.sources[-1].details.destination or now
        if now != self._source.details.destination:
            raise InputError(
                "the address, headers and handler are the whole lane's, so the waiting rows would "
                "get them too. Pause the run to try them, or apply the recipe"
            )

    async def _stage(self) -> None:
        run, states, slices = self._run, self._run.engine.core.jobs.state, Slices()
        await run.recorder.writer.flush()
        for count, (row, _) in enumerate(rows_of(run.file, self._jobs), 1):
            if change := self._change_of(row):
                goes_again = change.send != "no" and states[row.job] in ENDED
                self._done["sent again"] += goes_again
                self._done["changed"] += goes_again or states[row.job] != SUCCEEDED
                self._staged.add(change)
            await (slices.give_way() if count % _UNWRITTEN else run.recorder.writer.flush())
        await run.recorder.writer.flush()

    async def _apply(self) -> None:
        self._run.recorder.add_sources([self._source])
        await self._staged.apply()
        if self._command.only:
            await self._tries.send_first(self._jobs.tolist(), self._batch)

    async def _new_source(self, router: Router) -> SourceRow:
        recipes, recipe, now = self._run.recorder.recipes, self._command.recipe, self._batch.current
        destination = await asyncio.to_thread(destination_of, router.settings, recipe.settings_lane)
        return now._replace(
            number=recipes.next_number,
            recipe=as_json(recipe),
            version=recipes.version_for(self._batch, recipe, destination),
            trial=bool(self._command.only) or self._batch.is_trial,
            more=as_json(msgspec.structs.replace(now.details, destination=destination)),
        )

    def _change_of(self, row: JobRow) -> RowChange | None:
        """None for a job that is left as it is."""
        run, command, job = self._run, self._command, row.job
        if (awaiting := change_awaiting(run, job)) and awaiting.send == "yes":
            spec = self._remaker.spec_of(row, cells_of(awaiting.spec, ""))  # It was corrected.
            return msgspec.structs.replace(awaiting, spec=spec, source=self._source.number)
        state, is_flagged = run.engine.core.jobs.state[job], run.recorder.facts.flagged[job]
        redo = "all" if command.only else command.redo
        redoes_bad = redo != "none" and (state == FAILED or bool(is_flagged))
        change = RowChange(job, decode_spec(row.spec), self._source.number, is_same_request=True)
        if state == SUCCEEDED and self._is_asked_the_same(row):
            # Other columns may fit its reply, so it is not paid for again on their account.
            is_same = run.recorder.recipes.sources[row.source].version == self._source.version
            change.send = "yes" if redoes_bad and is_same and not command.only else "no"
            return change
        if state == SUCCEEDED and not (redo == "all" or redoes_bad):
            return None
        before, change.spec = change.spec, self._remaker.spec_of(row)
        change.is_same_request = request_of(before) == request_of(change.spec) and (
            self._goes_the_same_way(row)
        )
        if not command.recipe.priority_column:
            change.spec.priority = before.priority
        if state == UNKNOWN or (state == CANCELLED and not command.only):
            return change  # Whether it goes again is for the operator to say.
        if (redo == "all" and not change.is_same_request) or (redoes_bad and state == SUCCEEDED):
            change.send = "yes"
        elif redo != "none":
            change.send = "unless succeeded"
        return change

    def _is_asked_the_same(self, row: JobRow) -> bool:
        if row.source not in self._asks_the_same:
            before = request_part(self._run.recorder.recipes.recipe(row.source))
            is_same = before == request_part(self._command.recipe)
            self._asks_the_same[row.source] = is_same and self._goes_the_same_way(row)
        return self._asks_the_same[row.source]

    def _goes_the_same_way(self, row: JobRow) -> bool:
        before = self._run.recorder.recipes.sources[row.source].details.destination
        return before in ("", self._source.details.destination)
