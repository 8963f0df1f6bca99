"""The New batch page: data, what to do with each row, a few tries, and Start."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace

import msgspec

from gui.batch.adding import add_asking
from gui.batch.data_step import DataStep
from gui.batch.forms.editor import FormResult
from gui.batch.page import BatchPage
from gui.batch.requests_view import RequestsView, count_in, doubts_about
from gui.batch.sending import EarlierCheck, Sending
from gui.common.async_dialogs import ask, sentence
from gui.common.open_run import OpenRun
from gui.common.preferences import Preferences
from gui.common.widgets import button, chip
from scheduler.api import commands
from scheduler.api.control import Receipt
from scheduler.formats.recipe_files import is_recipe_file
from scheduler.formats.recipe_trust import what_it_does
from scheduler.model.errors import InputError
from scheduler.model.inputs import Input, ReadOptions, SavedRecipe
from scheduler.model.wording import counted
from scheduler.session.offline import Preview, estimate, preview
from scheduler.system.taking_turns import in_turns

_RESUME = "Add, and resume the run"


class NewBatch(BatchPage):
    """Tried rows are jobs of the run, and Start adds the rest to their batch."""

    def __init__(self, run: OpenRun, preferences: Preferences, earlier: EarlierCheck) -> None:
        super().__init__(run, preferences)
        self.found, self.sending = Preview(), Sending(self, run, earlier)
        self._read: tuple[list[Input], str | None] = ([], None)  # the inputs, and their sheet
        self._stamps: list[object] = []
        self._offered: list[Input] = []
        self._told: object = None  # what the editor knows of the table
        self._sheets_asked: list[object] = []
        self._move: Callable[[], Awaitable[None]] | None = None  # to the other run
        self._has_data, self._pressed = True, ""

    async def prepare(self, before: "NewBatch | None" = None) -> None:
        """`before` is this batch's page for another run, whose data step it takes over."""
        self.data, self.requests = before.give_up_data() if before else DataStep(), RequestsView()
        self.data.folder = self._preferences.folder
        self.add_paused = button("Add paused", lambda: self.act(self._add_paused))
        self.start = button("Start", lambda: self.act(self._start), primary=True)
        self.other_run = chip("", lambda: self.act(self._go_to_the_other_run), checkable=False)
        now = self.run.snapshot
        title = (
            f"New batch in “{now.title[:32]}”" if now.counts.total and now.title else "New batch"
        )
        await self.build(title, self.data, self.add_paused, self.start)
        self.frame.right.addWidget(self.requests, 1)
        self.requests.hide()
        self.data.changed.connect(self._take_data)
        self.data.counted.connect(self._take_count)
        self.recipes.loaded.connect(self._take_recipe)
        self.run.changed.connect(self._name_the_buttons)
        self.frame.heading.insertWidget(1, self.other_run)
        self.other_run.hide()
        self._show_trials()

    def offer_another_run(self, text: str, move: Callable[[], Awaitable[None]]) -> None:
        self.other_run.setText(text.replace("&", "&&"))
        self._move = move
        self._name_the_buttons()

    def give_up_data(self) -> DataStep:
        self._has_data = False
        self._looking.close()
        self.data.changed.disconnect(self._take_data)
        self.data.counted.disconnect(self._take_count)
        self.grid.show_table(None)
        return self.data

    def carry_on_from(self, before: "NewBatch") -> None:
        """With what the user has chosen or typed, but without the other run's own limits."""
        self._offered, self.sending.was_checked = before._offered, before.sending.was_checked
        self._sheets_asked = before._sheets_asked
        self._meant = before._meant
        self._take_data()
        with suppress(ValueError):
            form = before.editor.filled()
            typed = {name: value for name, value in form.saved.limits.items() if value is not None}
            limits = self.editor.limits.within_the_runs(typed)
            saved = msgspec.structs.replace(before._saved(form), limits=limits)
            self._sheets_asked.append((self.data.inputs(), saved.sheet))
            self.recipes.carry_on_from(before.recipes, saved)
            self.editor.take_typed_key(before.editor)
            self.editor.limits.trial.setValue(before.editor.limits.trial.value())
            self.editor.limits.asks.setChecked(before.editor.limits.asks.isChecked())

    def press_again(self, before: "NewBatch") -> None:
        """Whichever of Try, Start and Add paused was last pressed there."""
        if before._pressed:
            self.act(getattr(self, before._pressed))

    def offer(self, inputs: list[Input], options: ReadOptions) -> None:
        """Data, a recipe file, or both."""
        recipes = [origin for origin in inputs if is_a_recipe(origin)]
        if data := [origin for origin in inputs if origin not in recipes]:
            self._offered = data
            self.data.set_inputs(data, options.sheet)
        if options.recipe.is_set:
            self.recipes.show_own(SavedRecipe(recipe=options.recipe))
        if recipes and (path := recipes[0].path):
            self.recipes.open(path)

    def take_the_keyboard(self) -> None:
        if self.data.inputs():
            super().take_the_keyboard()
        else:
            self.data.pasted.setFocus()

    async def leave(self) -> None:
        if await self.may_leave():
            kept = sum(row.answer is not None for row in self.trials.rows.values())
            self.trials.withdraw()
            await self.end(f"This run keeps the {counted(kept, 'tried row')}." if kept else "")

    def stop(self) -> None:
        super().stop()
        self.run.changed.disconnect(self._name_the_buttons)
        if self._has_data:
            self.data.stop()

    async def _go_to_the_other_run(self) -> None:
        try:
            self.editor.filled()
        except ValueError as error:
            title, answers = "Start the form afresh?", ["Keep editing", "Start afresh"]
            text = f"Only a complete form can be taken along. {sentence(error)}."
            if (
                self.recipes.is_edited
                and await ask(self, title, text, answers, escape=0) == answers[0]
            ):
                return
        if self._move is not None:
            await self._move()

    def _take_data(self) -> None:
        inputs, table = self.data.inputs(), self.data.table
        if any(map(is_a_recipe, inputs)):  # It was chosen in step 1's own file dialog.
            has_data = not all(map(is_a_recipe, inputs))
            self.data.set_inputs([] if has_data else self._read[0], self._read[1])
            self.offer(inputs, ReadOptions())
            return
        read = (inputs, self._reading().sheet)
        if read != self._read:
            self.sending = self.sending.for_other_data()
        # A file that was saved again keeps its batch, so its tried rows are not paid for twice.
        if (read, self.data.stamps) != (self._read, self._stamps):
            self._read, self._stamps, self.found = read, self.data.stamps, Preview()
            self.trials.forget()
        self.grid.show_table(table)
        for line in self.grid.first_lines(1):
            self._point_at(line)
        self._tell_the_editor()
        columns = table.columns if table and not table.holds_requests else []
        self.recipes.offer_one_for(columns)
        self.refresh()

    def _take_count(self) -> None:
        if (table := self.data.table) and (table.columns, table.likely_id_column()) != self._told:
            self._tell_the_editor()
        self._show_outlook()

    def _tell_the_editor(self) -> None:
        if table := self.data.table:
            self._told = columns, id_column = list(table.columns), table.likely_id_column()
            self.editor.set_data(columns, table.first_rows(), id_column, table.holds_requests)
        else:
            self.editor.set_data([], [], None, bool(self.data.inputs()) and not self.data.problem)

    def _take_recipe(self, saved: SavedRecipe) -> None:
        # Only once, or two recipes that fit each other's sheets would take turns for ever.
        if (asked := (self.data.inputs(), saved.sheet)) not in self._sheets_asked:
            self._sheets_asked.append(asked)
            self.data.prefer_sheet(saved.sheet)

    async def _settled(self) -> None:
        seen = self.recipes.filled_in
        await self.data.settled()
        await super()._settled()
        if self.recipes.filled_in not in (None, seen):
            raise InputError("a saved recipe has just been filled in: look it over first")

    async def _ready_to_send(self) -> FormResult:
        if await self.data.read_again_if_changed():
            await self._settled()
            raise InputError(
                "your data has changed on disk. It has been read again: look it over first"
            )
        await self._settled()  # Other data may have come while the disk was asked.
        return await super()._ready_to_send()

    async def _look(self) -> None:
        inputs, table, found = self.data.inputs(), self.data.table, Preview()
        if self.data.is_reading:
            return
        if inputs:
            options = self._options(self.form) if self.form else self._reading()
            found = await in_turns(preview, inputs[0], options, self._settings)
            if (task := asyncio.current_task()) and task.cancelling():
                raise asyncio.CancelledError
            self.data.show_found(found)
        self.found = found
        self.frame.rows.setVisible(not self._is_listed())
        self.requests.setVisible(self._is_listed())
        self.frame.show_doubts(doubts_about(found, self._sameness()) if self.form and table else [])

    def _is_listed(self) -> bool:
        """Whether its requests are shown in place of a grid."""
        return bool(self.data.inputs()) and self.data.table is None

    def _reading(self) -> ReadOptions:
        try:
            return self.data.options()
        except ValueError:  # Try and Start say what is wrong.
            return ReadOptions(sheet=self._read[1])

    def _options(self, form: FormResult) -> ReadOptions:
        own = super()._options(form)
        return replace(self._reading(), recipe=own.recipe, base_url=own.base_url)

    def _batch(self, form: FormResult) -> commands.AddJobs:
        saved, inputs = form.saved, self.data.inputs()
        options = self._options(form)
        return commands.AddJobs(inputs, options, saved.settings, form.keys, limits=saved.limits)

    async def _send(self, form: FormResult, lines: list[int]) -> Receipt:
        self._pressed = "_try"
        return await self.sending.send(self._batch(form), lines)

    async def _start(self) -> None:
        await self._add(pause=False)

    async def _add_paused(self) -> None:
        await self._add(pause=True)

    async def _add(self, *, pause: bool) -> None:
        self._pressed = "_add_paused" if pause else "_start"
        # Other jobs stay paused unless the button said otherwise.
        resumes = not pause and (self.start.text() == _RESUME or not self._others_wait())
        form, trial = await self._ready_to_send(), self.editor.trial_size()
        saved, origin = self._saved(form), self._origin()
        batch = msgspec.structs.replace(self._batch(form), pause=pause, trial=trial)
        receipt = await self.sending.send(batch)
        words = [f"{receipt.text}."]
        if resumes and self._is_paused_by_the_user():
            resume = commands.Resume(lift_holds=False)
            try:
                await add_asking(self, self.run, ReadOptions(), lambda _: resume)
            except InputError as error:  # The rows are in the run, so the page has done its work.
                words.append(f"{sentence(error)}.")
        if form.saved.recipe.is_set:
            words.append(await self.recipes.remember(saved, origin))
        for path in filter(None, (origin.path for origin in batch.inputs)):
            self._preferences.folder = str(path.parent)
        await self.end(" ".join(filter(None, [*words, *receipt.notes[:1]])))

    def _lines_to_try(self) -> list[int]:
        if self._is_listed():  # One at a time, since nothing is known of what they do.
            done = self.trials.counting()
            return [job.line for job in self.found.jobs if job.line not in done][:1]
        return super()._lines_to_try()

    def _standing(self) -> tuple[str, bool]:
        if self._is_listed() and self.form and not self.trials.last:
            return "A real try, to see what comes back. It counts toward the run.", False
        if not self.data.inputs():
            return "Choose a file in step 1, drop one here, or paste a table.", False
        if self.form and not self.trials.last and (saved := self.recipes.filled_in):
            return f"This is your saved recipe. {what_it_does(saved)[0]}", False
        return super()._standing()

    def _show_outlook(self) -> None:
        table, found, done = self.data.table, self.found, self.trials.counting()
        total = table.count if table and not (found.is_whole and self.form) else found.good
        rows, text = max(total - len(done), 0), ""
        if table:
            text = f"{counted(rows, 'row')} to go" + ("" if table.is_counted else ", and counting")
        elif self._is_listed():
            self.requests.show_found(found, self.trials.rows)
            text = count_in(found) if found.good or found.problems.count else ""
        if (files := len(self.data.inputs())) > 1 and text:
            text = f"In the first of {files} files: {text}"
        expected = None
        if self.form and found.jobs:
            tried = [self.trials.rows[line] for line in done]
            expected = estimate(found, self._settings, rows, tried)
            if not (table.is_counted if table else found.is_whole):
                expected = expected._replace(dollars=None, most_dollars=None, seconds=None)
        self.footer.show_outlook(text, expected, self._budget_left())
        self._name_the_buttons()

    def _name_the_buttons(self) -> None:
        others, is_paused = self._others_wait(), self._is_paused_by_the_user()
        self.add_paused.setText(
            "Add, and pause the run" if others and not is_paused else "Add paused"
        )
        self.start.setText(_RESUME if others and is_paused else "Start")
        # Rows that have been tried in this run would be paid for again in another.
        self.other_run.setVisible(self._move is not None and not self.trials.rows)

    def _others_wait(self) -> bool:
        return self.run.snapshot.counts.waiting > self.trials.waiting

    def _is_paused_by_the_user(self) -> bool:
        """A pause of the schedule is a limit, which a new batch keeps to."""
        now = self.run.snapshot
        is_scheduled = any(t.field == "paused" and t.is_scheduled for t in now.limits.timed)
        return now.is_paused and not is_scheduled

    def _filled(self) -> FormResult:
        if not self.data.inputs():
            raise InputError("choose a file, or paste some rows")
        self.data.options()
        return super()._filled()

    def _saved(self, form: FormResult) -> SavedRecipe:
        return msgspec.structs.replace(form.to_keep, sheet=self._read[1])

    def _row_count(self) -> int:
        return self.data.table.count if self.data.table else self.found.good

    def _origin(self) -> Input:
        return next(iter(self.data.inputs()), Input("pasted text"))

    def _has_unsaved_work(self) -> bool:
        inputs = self.data.inputs()
        is_typed = inputs != self._offered and any(origin.data for origin in inputs)
        return is_typed or super()._has_unsaved_work()


def is_a_recipe(origin: Input) -> bool:
    return origin.path is not None and is_recipe_file(origin.path)
