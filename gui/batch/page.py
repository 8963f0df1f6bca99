"""What the pages for a new batch and for a changed recipe share: the form, the grid, and tries."""

import asyncio
from collections.abc import Awaitable, Callable

from PySide6.QtWidgets import QPushButton, QWidget

from gui.batch.footer import Footer
from gui.batch.forms.editor import FormResult, RecipeEditor
from gui.batch.forms.kinds import COMMAND, HANDLER, MODEL, WHOLE
from gui.batch.frame import PageFrame, put_in
from gui.batch.grid import RowGrid
from gui.batch.recipe_bar import RecipeBar
from gui.batch.repeats import may_write, method_of, sameness
from gui.batch.row_pane import RowPane
from gui.batch.trials import FEW, Trials
from gui.common.async_dialogs import ask, sentence, spawn
from gui.common.entries import Entry, EntryError
from gui.common.fitting import leave_the_wheel_to_scroll
from gui.common.open_run import Fetcher, OpenRun
from gui.common.preferences import Preferences
from gui.common.widgets import SingleClickButton, button, restyle
from gui.settings.keys import ask_for_keys
from scheduler.api import queries
from scheduler.api.commands import MOST_TRIED
from scheduler.api.control import Receipt
from scheduler.model.errors import InputError
from scheduler.model.inputs import Input, ReadOptions, SavedRecipe
from scheduler.model.settings import Settings
from scheduler.model.wording import counted
from scheduler.session.offline import request_for

_TYPING_PAUSE = 0.2


class BatchPage(QWidget):
    """The steps on the left, and the rows on the right."""

    end: Callable[[str], Awaitable[None]]  # takes it away, with its last words

    def __init__(self, run: OpenRun, preferences: Preferences) -> None:
        """Then `build` it."""
        super().__init__()
        self.run, self._preferences = run, preferences
        self.trials = Trials(run)
        self.form: FormResult | None = None  # None while something is missing or wrong
        self._lacking = ""
        self._settings = Settings()  # the run's, as the form would make them
        self._acting: dict[object, asyncio.Task[None]] = {}
        self._turn = asyncio.Lock()
        self._looking = Fetcher(self._look_after_a_pause)
        self._pointed_at: int | None = None
        self._is_stopped = False
        self._meant: object = None  # a request that the user wants although its rows are alike

    async def build(self, title: str, first_step: QWidget, *buttons: QPushButton) -> None:
        """In several turns of the loop, since a run may be going.

        The frame comes first, because Qt styles a part anew each time that it gets a parent.
        """
        self.try_button = SingleClickButton(f"Try {FEW} rows", lambda: self.act(self._try))
        self.cancel = button("Cancel", lambda: self.act(self.leave))
        self.footer = Footer(self.cancel, *buttons)
        self.new_key = button("New key…", lambda: self.act(self._ask_for_a_key), primary=True)
        self.frame = frame = PageFrame(self, title, self.try_button, self.new_key)
        self.new_key.hide()
        await put_in(frame.steps, first_step)
        self.editor = RecipeEditor(self.run)
        await put_in(frame.steps, self.editor, 1)
        self.grid = RowGrid()
        await put_in(frame.rows, self.grid)
        self.pane, self.recipes = RowPane(self.run), RecipeBar(self.editor, self._preferences)
        await put_in(frame.rows, self.pane)
        await put_in(frame.heading, self.recipes, 1)
        frame.share_the_room()
        await self.editor.load()
        await put_in(frame.whole, self.footer)  # last, for the order of Tab
        leave_the_wheel_to_scroll(self)
        await self.recipes.list_the_shelf()
        self.editor.changed.connect(self.refresh)
        self.grid.current_changed.connect(self._show_current)
        self.grid.column_clicked.connect(self.editor.insert_column)
        self.pane.picked.connect(self.editor.add_picked_column)
        self.pane.needs_room.connect(frame.enlarge_the_pane)
        self.trials.changed.connect(self._show_trials)
        self.recipes.save_asked.connect(lambda: self.act(self._save_recipe))
        self.recipes.file_asked.connect(lambda: self.act(self._save_recipe_file))

    def take_the_keyboard(self) -> None:
        self.editor.form.main.setFocus()

    def act(self, action: Callable[[], Awaitable[None]]) -> None:
        """One at a time. What it refuses is said in the footer, and at its field."""
        if action not in self._acting and not self._is_stopped:
            self._acting[action] = spawn(self._act(action))

    def recipe_in_hand(self) -> SavedRecipe | None:
        return self.form.saved if self.form else None

    def refresh(self) -> None:
        self.footer.refuse("")
        self._looking.restart()

    async def may_leave(self) -> bool:
        if not self._has_unsaved_work():
            return True
        text = "What you have typed here is not saved. Save recipe keeps it for later."
        if self.trials.last:
            text += " The rows that you have tried stay in the run, with their answers."
        answers = ["Keep editing", "Discard"]
        return await ask(self, "Discard this recipe?", text, answers, escape=0) == "Discard"

    def stop(self) -> None:
        self._is_stopped = True
        for task in set(self._acting.values()) - {asyncio.current_task()}:
            task.cancel()
        self._looking.close()
        for part in (self.trials, self.pane, self.editor, self.recipes):
            part.stop()

    # What each kind of page supplies.

    async def _look(self) -> None:
        """Work out what the form would do, after a change to it."""
        raise NotImplementedError

    async def _send(self, form: FormResult, lines: list[int]) -> Receipt:
        """Try these rows."""
        raise NotImplementedError

    def _show_outlook(self) -> None:
        raise NotImplementedError

    def _row_count(self) -> int:
        raise NotImplementedError

    def _origin(self) -> Input:
        raise NotImplementedError

    async def leave(self) -> None:
        raise NotImplementedError

    async def _act(self, action: Callable[[], Awaitable[None]]) -> None:
        self.footer.refuse("")
        for entry in self.findChildren(Entry):
            entry.unflag()
        try:
            async with self._turn:
                if action != self.leave:
                    await self._settled()
                await action()
        except ValueError as error:
            if not self._is_stopped:
                self.footer.refuse(sentence(error))
                if isinstance(error, EntryError):
                    restyle(error.entry.editor, "bad", True)  # The footer has the words.
                    error.entry.reveal()
                self.frame.show_status(*self._standing())
        finally:
            del self._acting[action]
            if not self._is_stopped:
                self._looking.restart()

    async def _look_after_a_pause(self) -> None:
        await asyncio.sleep(_TYPING_PAUSE)
        self._settings = await self.run.query(queries.CurrentSettings())
        try:
            form = self.editor.filled()
            saved = form.saved
            with_limits = self._settings.changed(saved.limits)
            self._settings = with_limits.changed(saved.settings, saved.recipe.settings_lane)
        except ValueError as error:
            self.form, self._lacking = None, sentence(error)
        else:
            self.form, self._lacking = form, ""
            self.trials.follow_recipe(saved)
        self.grid.set_answer_columns(self.editor.answer_names())
        self._show_trials()
        await self._look()
        self._show_trials()

    async def _settled(self) -> None:
        """A click can outrun what fills the form in."""
        await self.recipes.settled()
        await self.editor.settled()

    async def _ready_to_send(self) -> FormResult:
        """Raises ValueError unless what the page shows is what would be sent."""
        form = self._filled()
        recipe = form.saved.recipe
        asked = (recipe.url, method_of(recipe), doubt := self._sameness())
        if doubt and may_write(recipe) and asked != self._meant:
            text = f"{method_of(recipe)} {(recipe.url or '')[:200]}\n\nEven a try is real."
            if await ask(self, doubt, text, ["Go back", "Send anyway"], escape=0) == "Go back":
                raise InputError("nothing was sent")
            self._meant = asked
        return form

    def _sameness(self) -> str:
        return sameness(self.form.saved.recipe) if self.form and self._row_count() > 1 else ""

    async def _ask_for_a_key(self) -> None:
        """One that is typed in the form is changed there, or the next try would send it again."""
        form = self._filled()
        if names := self.editor.named_keys(form):
            await ask_for_keys(self, self.run, names, form.saved)
        else:
            self.editor.point_at_the_key()

    async def _try(self) -> None:
        form = await self._ready_to_send()
        if lines := self._lines_to_try():
            await self.trials.note(self._send(form, lines), lines, form.saved)
            current, tried = self.grid.current(), self.trials.last
            if tried and (current is None or current[0] not in tried):
                self._point_at(tried[0])
            self._show_trials()

    async def _save_recipe(self) -> None:
        await self.recipes.save_by_name(self._saved(self.editor.filled()), self._origin())

    async def _save_recipe_file(self) -> None:
        await self.recipes.save_to_a_file(self._saved(self.editor.filled()), self._origin())

    def _filled(self) -> FormResult:
        """The form as it is this moment. Raises EntryError."""
        self.form = form = self.editor.filled()
        self.trials.follow_recipe(form.saved)
        return form

    def _has_unsaved_work(self) -> bool:
        return self.recipes.is_edited

    def _saved(self, form: FormResult) -> SavedRecipe:
        return form.to_keep

    def _point_at(self, line: int) -> None:
        self._pointed_at = line
        self.grid.select_line(line)

    def _selected(self) -> list[int]:
        """By the user."""
        lines = self.grid.selected_lines()
        return [] if lines == [self._pointed_at] else lines

    def _lines_to_try(self) -> list[int]:
        return self.trials.next_lines(self._selected(), self.grid.first_lines)

    def _options(self, form: FormResult) -> ReadOptions:
        saved = form.saved
        return ReadOptions(recipe=saved.recipe, base_url=saved.settings.get("base_url"))

    def _budget_left(self) -> float | None:
        budget, gauge = self._settings.budget, self.run.snapshot.limits.gauges.get("budget")
        return None if budget is None else budget - (gauge.used if gauge else 0)

    def _show_trials(self) -> None:
        self.grid.show_answers(list(filter(None, map(self.trials.shown, self.trials.rows))))
        self.frame.show_status(*self._standing())
        self.new_key.setVisible(self.trials.needs_a_key)
        self._show_current()
        self._show_outlook()

    def _standing(self) -> tuple[str, bool]:
        if self.trials.last:
            return self.trials.verdict()
        if self.editor.trouble:
            return self.editor.trouble, True
        if self._lacking:
            return ("" if self._lacking == self.footer.problem.text() else self._lacking), False
        return f"See a few answers first. {self._of_a_try()}", False

    def _of_a_try(self) -> str:
        if self.editor.kind == MODEL:
            return "Tried rows count toward the run."
        what = {COMMAND: "runs the command", HANDLER: "runs the code"}.get(self.editor.kind)
        return f"A try is real: it {what or 'sends the requests'}."

    def _show_current(self) -> None:
        line, cells = self.grid.current() or (None, {})
        form, request = self.form, ("", "")
        if form and cells:
            try:
                request = request_for(cells, self._options(form), self._settings, self._origin())
            except ValueError as error:
                request = (f"This row cannot be sent: {error}", "")
        recipe = self.trials.recipe.recipe if self.trials.recipe else None
        name = cells.get(recipe.id_column or "") if recipe else None
        self.pane.show_row(
            line,
            str(name or (f"Row {line:,}" if line is not None else "")),
            None if line is None else self.trials.shown(line),
            request,
            is_a_model=recipe is None or recipe.model is not None,
            can_pick=self.editor.kind != WHOLE,
        )
        self._enable()

    def _enable(self) -> None:
        lines, selected = self._lines_to_try(), self._selected()
        text = f"Try {counted(len(lines) or FEW, 'row')}"
        if self.trials.is_a_choice(selected):
            most = "the first " if len(selected) > MOST_TRIED else ""
            text = f"Try {most}{counted(len(lines), 'selected row')}"
        elif lines and set(lines) <= set(self.trials.last):
            text += " again"
        elif lines and self.trials.last:
            text = f"Try {len(lines)} more"
        self.try_button.setText(text)
        self.try_button.setEnabled(bool(lines))
