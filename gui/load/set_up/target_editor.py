"""The request of a load test, in the forms that a batch has."""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import TypeVar

from msgspec.structs import replace
from PySide6.QtCore import Qt

from gui.batch.forms import kinds
from gui.batch.forms.base import GAP, Filled, RecipeForm, in_reading_order, order_tabs
from gui.batch.forms.blanks import Blanks
from gui.batch.forms.kind_forms import KindForms
from gui.batch.forms.kinds import MODEL, REQUEST, WHOLE
from gui.batch.forms.model_form import ModelForm
from gui.batch.forms.request_form import RequestForm, WholeRequests
from gui.common.async_dialogs import spawn
from gui.common.open_run import OpenRun
from gui.common.widgets import chip, column, holding, label, row
from gui.load.set_up.prompt_length import USUAL_PROMPT, PromptLength
from scheduler.api.control import Query
from scheduler.model.errors import InputError
from scheduler.model.inputs import SavedRecipe
from scheduler.model.settings import Settings

T = TypeVar("T")
_TITLES = {kind: kinds.TITLES[kind] for kind in (REQUEST, MODEL, WHOLE)}
_GENERATED = {"$uuid": "A new random id in each request.", "$seq": "Each request's number."}


class RunOnDemand:
    """The window's run. If it has none, one is made only when something is asked of it."""

    def __init__(self, need_run: Callable[[str], Awaitable[OpenRun]]) -> None:
        self.opened = partial(need_run, "Load test")
        self.exists = False

    async def query(self, query: Query[T]) -> T:
        return await (await self.opened()).query(query)


class TargetEditor(KindForms):
    """A request, a model's prompt, or a file's own requests.

    What only a batch uses of a recipe has no field here, and is kept for when it is saved.
    """

    def __init__(self, run: RunOnDemand) -> None:
        super().__init__(run, _TITLES, Blanks(awaits_data=False))
        self._run = run
        self._suggested, self._own_lane = REQUEST, False
        self.length = PromptLength()
        self.generated = {
            name: chip(name, partial(self._insert_generated, name), checkable=False)
            for name in _GENERATED
        }
        for name, each in self.generated.items():
            each.setToolTip(_GENERATED[name])
            each.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        varying = row(label("Vary with", "faint"), *self.generated.values(), None, spacing=4)
        self._varying = holding(varying)
        self._page = column(
            row((self.kinds, 1), self.more.toggle),
            *((self._usual, 1), self.inserts, self._varying, self.length, self.more, None),
            spacing=GAP,
        )
        self.setLayout(self._page)
        self._show_kind()

    @property
    def run_settings(self) -> Settings:
        """As they were when it last looked."""
        return self._at_hand.settings

    async def catch_up(self) -> None:
        """With the run's settings and keys, if there is a run."""
        if self._run.exists:
            await self.load()
            return
        self._at_hand.settings, self._at_hand.keys = Settings(), set()
        if form := self._model_form():
            form.server.show_key()

    def set_data(self, columns: Sequence[str], holds_requests: bool) -> None:
        kind = MODEL if kinds.likely_prompt(columns) else REQUEST
        with self._quietly():
            self._take_columns(columns, WHOLE if kinds.has_urls(columns) else kind, holds_requests)

    def show_recipe(self, saved: SavedRecipe) -> None:
        """Raises InputError for one that makes no request."""
        if kinds.kind_of(saved.recipe) not in (None, *_TITLES):
            raise InputError("that recipe runs a program, and a load test sends only requests")
        super().show_recipe(saved)

    def filled(self) -> Filled:
        """Raises EntryError."""
        filled = self.form.filled()
        if self._is_the_shown_kind():  # The columns to get back are part of a model's request.
            filled.recipe.columns = self._shown.recipe.columns
            filled.recipe.lane = self._shown.recipe.lane if self._own_lane else filled.recipe.lane
        recipe, settings, keys = self._completed(filled)
        return Filled(
            recipe, {name: value for name, value in settings.items() if value != {}}, keys
        )

    def to_keep(self) -> SavedRecipe:
        """For a recipe file. Raises EntryError."""
        recipe, settings, _ = self.filled()
        if not self._is_the_shown_kind():
            return SavedRecipe(recipe=recipe, settings=settings)
        was = self._shown
        recipe.id_column, recipe.priority_column = was.recipe.id_column, was.recipe.priority_column
        unused = {name: was.settings[name] for name in was.settings.keys() & {"prices", "save_to"}}
        return replace(was, recipe=recipe, settings=unused | settings)

    def _insert_generated(self, name: str) -> None:
        if field := self._template_in_hand():
            field.insertPlainText(f"{{{{{name}}}}}")
            field.setFocus()

    def _make(self, kind: str) -> RecipeForm:
        if kind == MODEL:
            made = ModelForm(self._asker, self._blanks, self._at_hand, streams=True)
            made.prompt.setMinimumHeight(made.system.minimumHeight())
            made.prompt.setPlaceholderText("What to ask. A table under Data can fill {{blanks}}.")
            self.length.follow(made.prompt)
            self._tasks.append(spawn(self._suggest_a_server(made)))
            return made
        if kind == WHOLE:
            return WholeRequests()
        request = RequestForm(self._blanks)
        request.url.setPlaceholderText("http://127.0.0.1:8000/, or cURL")
        return request

    async def _suggest_a_server(self, form: ModelForm) -> None:
        """Only the run knows which keys are at hand."""
        await self.load()
        if form.server.is_untouched and not self._shown.recipe.model:
            with self._quietly():
                form.server.suggest()

    def _show_form(self, kind: str) -> None:
        super()._show_form(kind)
        self._varying.setVisible(kind == REQUEST)
        self.length.setVisible(kind == MODEL)
        self.more.toggle.setVisible(kind != WHOLE)
        self._page.setStretch(1, int(kind != WHOLE))
        self._page.setStretch(self._page.count() - 1, int(kind == WHOLE))
        order_tabs([*self.kinds.chips.values(), *in_reading_order(self._page)])

    def _likely_prompt(self) -> str:
        return super()._likely_prompt() or USUAL_PROMPT

    def _choose(self, kind: str) -> None:
        super()._choose(kind)
        if (form := self._model_form()) and form is self.form and not form.prompt.text():
            form.prompt.setText(self._likely_prompt())

    def _show_the_rest(self, saved: SavedRecipe) -> None:
        self._own_lane = saved.recipe.lane not in (None, self.form.lane_of(saved))

    def _outcome(self) -> object:
        try:
            return self.kind, self.filled()
        except ValueError as error:
            return self.kind, str(error)
