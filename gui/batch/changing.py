"""The page that changes the recipe of a batch that the run already has."""

import asyncio
from typing import Literal

from msgspec.structs import replace

from gui.batch.adding import add_asking
from gui.batch.footer import roughly
from gui.batch.forms.editor import FormResult
from gui.batch.page import BatchPage
from gui.batch.trials import request_of
from gui.common.async_dialogs import ask
from gui.common.open_run import OpenRun
from gui.common.preferences import Preferences
from gui.common.widgets import button, column, holding, label
from scheduler.api import commands, queries
from scheduler.api.answers import Batch
from scheduler.api.control import Receipt
from scheduler.model.errors import InputError
from scheduler.model.inputs import Input, ReadOptions, SavedRecipe
from scheduler.model.wording import counted

Redo = Literal["none", "bad", "all"]


class ChangeRecipe(BatchPage):
    """The run goes on by the old recipe until Apply. A try changes only its own rows."""

    def __init__(self, run: OpenRun, preferences: Preferences, batch: Batch) -> None:
        super().__init__(run, preferences)
        self.batch = batch
        self._allows_outside_files = False
        self._as_it_was: object = None
        self._began_with = batch.recipe.recipe if batch.recipe else None
        self._has_older_answers = False

    async def prepare(self, chosen: list[int]) -> None:
        """The grid has the `chosen` jobs, and then the batch's first rows."""
        batch, saved = self.batch, self.batch.recipe
        assert saved is not None
        rows = await self.run.query(queries.BatchRows(batch.number))
        if chosen:
            rows = [*await self.run.query(queries.BatchRows(batch.number, chosen)), *rows]
        rows = list({row.line: row for row in rows}.values())
        total = batch.waiting + batch.bad + batch.good
        what = f"{batch.name} · {counted(total, 'row')}"
        what += f", of which {len(rows):,} are shown" if len(rows) < total else ""
        step = column(label("1  Your data", "strong"), label(what, wrap=True), spacing=4)
        self.apply = button("Apply", lambda: self.act(self._apply), primary=True)
        await self.build("Change the recipe", holding(step), self.apply)
        self.grid.show_rows(batch.columns, rows)
        await asyncio.sleep(0)
        cells = [row.cells for row in rows]
        self.editor.set_data(batch.columns, cells, saved.recipe.id_column, False)
        await asyncio.sleep(0)
        self.recipes.show_own(saved)
        await asyncio.sleep(0)
        try:  # The form may spell the same recipe in another way.
            saved = self._filled().saved
        except ValueError:
            self.trials.recipe = saved
        self._as_it_was = request_of(saved)
        self._has_older_answers = any(r.answer and r.answer.version != batch.version for r in rows)
        self.trials.take(rows, batch.number, batch.version, saved)
        if rows:
            self._point_at(rows[0].line)
        self.refresh()

    async def _look(self) -> None:
        batches = await self.run.query(queries.Batches())
        self.batch = next(each for each in batches if each.number == self.batch.number)
        self.frame.show_doubts(list(filter(None, [self._sameness()])))

    async def _send(self, form: FormResult, lines: list[int]) -> Receipt:
        jobs = [self.trials.rows[line].job for line in lines]
        return replace(await self._change(form, "none", jobs), tried=jobs)

    async def _apply(self) -> None:
        form = await self._ready_to_send()
        await self._look()
        receipt = await self._change(form, await self._which_to_redo(form), [])
        kept = await self.recipes.remember(self._saved(form), self._origin(), self._began_with)
        await self.end(" ".join(filter(None, [f"{receipt.text}.", kept, *receipt.notes[:1]])))

    async def _which_to_redo(self, form: FormResult) -> Redo:
        batch = self.batch
        offers: dict[str, Redo] = {"Keep their answers": "none"}
        lines = []
        each = batch.spent_on_good / (batch.good or 1)
        on_bad = max(batch.spent_on_bad, each * batch.bad)  # A failure may have cost nothing.
        if batch.bad:
            offers[f"Redo {batch.bad:,}"] = "bad"
            lines.append(f"Redo the {batch.bad:,} that failed or are flagged{_for(on_bad)}.")
        if batch.good and (self._has_older_answers or request_of(form.saved) != self._as_it_was):
            ended, cost = batch.good + batch.bad, batch.spent_on_good + on_bad
            offers[f"Redo all {ended:,}"] = "all"
            lines.append(f"Redo all {ended:,} finished rows{_for(cost)}.")
            if self.trials.last or self._has_older_answers:
                lines.append("A row is not sent again if this recipe has already answered it.")
        if not lines:
            return "none"
        if batch.waiting:
            lines.append(f"The {counted(batch.waiting, 'waiting row')} will change either way.")
        title = "Send finished rows again with this recipe?"
        answer = await ask(self, title, "\n".join(lines), [*offers, "Cancel"])
        if answer not in offers:
            raise InputError("nothing was changed")
        return offers[answer]

    async def _change(self, form: FormResult, redo: Redo, only: list[int]) -> Receipt:
        saved = form.saved

        def command(options: ReadOptions) -> commands.ChangeRecipe:
            allows = self._allows_outside_files = options.allow_outside_files
            return commands.ChangeRecipe(
                self.batch.number,
                saved.recipe,
                saved.settings,
                form.keys,
                saved.limits,
                redo,
                only,
                allows,
            )

        options = ReadOptions(allow_outside_files=self._allows_outside_files)
        return await add_asking(self, self.run, options, command)

    async def leave(self) -> None:
        if await self.may_leave():
            await self.end("")

    def _standing(self) -> tuple[str, bool]:
        if self.form and not self.trials.last and not self.editor.trouble:
            return f"Change the recipe, and try it before you apply it. {self._of_a_try()}", False
        return super()._standing()

    def _show_outlook(self) -> None:
        batch = self.batch
        parts = (f"{batch.waiting:,} waiting", f"{batch.good:,} done")
        bad = [f"{batch.bad:,} failed or flagged"] if batch.bad else []
        self.footer.show_outlook(" · ".join([*parts, *bad]), None, None)
        is_going = batch.waiting and not self.run.snapshot.is_paused
        self.footer.limits.setText("The run goes on with the old recipe." if is_going else "")

    def _row_count(self) -> int:
        return self.batch.waiting + self.batch.bad + self.batch.good

    def _saved(self, form: FormResult) -> SavedRecipe:
        return replace(form.to_keep, sheet=self.batch.recipe.sheet if self.batch.recipe else None)

    def _origin(self) -> Input:
        return Input(self.batch.name, self.batch.path)


def _for(cost: float) -> str:
    return f", for about {roughly(cost)}" if cost else ""
