"""A form for each kind of work, and which is in view. A batch and a load test both start here."""

import asyncio
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QWidget

from gui.batch.forms import kinds
from gui.batch.forms.base import Filled, RecipeForm
from gui.batch.forms.blanks import Blanks, TemplateText
from gui.batch.forms.chips import ColumnChips, KindChips
from gui.batch.forms.kinds import MODEL, REQUEST, WHOLE
from gui.batch.forms.lane_changes import LaneChanges
from gui.batch.forms.model_box import Asker
from gui.batch.forms.model_form import ModelForm
from gui.batch.forms.request_form import WholeRequests
from gui.batch.forms.server_fields import AtHand, is_same_origin, key_names_in
from gui.common.async_dialogs import spawn
from gui.common.entries import Fold, blamed_on
from gui.common.widgets import column, label, say
from gui.settings.keys import has_keyring
from scheduler.api import queries
from scheduler.api.control import RunGone
from scheduler.model.inputs import Recipe, SavedRecipe
from scheduler.providers.presets import provider_presets
from scheduler.providers.prompts import model_recipe

NOTHING = SavedRecipe(recipe=Recipe())


class KindForms(QWidget):
    """The base of the editors, which lay its parts out. Each form is made when it is first shown.

    It signals `changed` when its recipe may be another, and `edited` if the user did that.
    """

    changed = Signal()
    edited = Signal()
    form: RecipeForm  # of the `kind` in view

    def __init__(self, run: Asker, titles: Mapping[str, str], blanks: Blanks) -> None:
        super().__init__()
        self.kind = ""
        self._asker, self._at_hand, self._blanks = run, AtHand(), blanks
        self._forms: dict[str, RecipeForm] = {}
        self._shown = NOTHING  # the last recipe that was shown
        self._chosen: str | None = None  # the kind, by the user or a recipe
        self._suggested, self._suggested_prompt = MODEL, ""
        self._is_overruled = False  # that choice, by data that holds requests
        self._holds_requests = self._is_quiet = False
        self._lanes = LaneChanges(self._at_hand)
        self._tasks: list[asyncio.Task[None]] = []
        self.kinds, self.inserts = KindChips(titles), ColumnChips(blanks)
        self._usual, self._rare, self._unseen = column(), column(), label(wrap=True)
        self._under_more = column(self._rare, self._unseen, spacing=6)
        self.more = Fold("More options", self._under_more)
        self.setProperty("role", "close")
        self.kinds.chosen.connect(self._choose)
        self.inserts.chosen.connect(self.insert_column)
        self.more.toggle.toggled.connect(self._show_everything)

    async def load(self) -> None:
        """Learn the run's settings, and which keys are at hand."""
        at_hand = self._at_hand
        at_hand.settings = await self._asker.query(queries.CurrentSettings())
        names = [each.key_name for each in provider_presets().values() if each.key_name]
        for lane in at_hand.settings.lanes.values():
            names += key_names_in(lane.headers)
        await self._find_keys(names)
        if at_hand.has_keyring is None:
            self._tasks.append(spawn(self._find_keyring()))

    def stop(self) -> None:
        for task in self._tasks:
            task.cancel()
        if model_form := self._model_form():
            model_form.model.stop()

    def show_recipe(self, saved: SavedRecipe) -> None:
        """An empty one clears the form."""
        saved = self._lanes.with_the_runs_keys(saved)
        with self._quietly():
            self._shown, self._chosen = saved, kinds.kind_of(saved.recipe)
            self._is_overruled = self._holds_requests and not self._chosen
            if any(map(saved.settings.get, WholeRequests.shows)):
                self._chosen = self._chosen or WHOLE
            self._show_kind()
            for each in self._forms.values():
                each.show_recipe(saved if each is self.form else NOTHING)
            self._suggest_prompt()
            self._show_the_rest(saved)
        if names := key_names_in(saved.settings.get("headers") or {}):
            self._tasks.append(spawn(self._find_keys(names)))

    def within_the_runs(self, limits: dict[str, Any]) -> dict[str, Any]:
        """A recipe's limits, made no looser than those that the run has been given."""
        return limits

    @property
    def trouble(self) -> str:
        """Why the server did not list its models."""
        return self.form.model.trouble if isinstance(self.form, ModelForm) else ""

    def insert_column(self, name: str) -> None:
        if field := self._template_in_hand():
            field.insert_blank(name)

    # What each editor supplies.

    def _make(self, kind: str) -> RecipeForm:
        raise NotImplementedError

    def _show_the_rest(self, saved: SavedRecipe) -> None:
        """Those parts of a recipe that are in no form."""
        raise NotImplementedError

    def _outcome(self) -> object:
        """Something that differs whenever what it would send does."""
        raise NotImplementedError

    def _follow(self) -> None:
        """Bring what is said of the fields into step with them."""
        names = ", ".join(name.replace("_", " ") for name in self._carried())
        say(self._unseen, names and f"The recipe also sets: {names}.")

    def _template_in_hand(self) -> TemplateText | None:
        """The one that was last edited, or else the form's first."""
        fields = (self._blanks.last, self.form.main)
        return next(
            (f for f in fields if isinstance(f, TemplateText) and f.isVisibleTo(self)), None
        )

    def _is_the_shown_kind(self) -> bool:
        return (kinds.kind_of(self._shown.recipe) or WHOLE) == self.kind

    def _take_columns(self, columns: Sequence[str], kind: str, holds_requests: bool) -> None:
        self._blanks.set_columns(columns)
        self._suggested, self._holds_requests = kind, holds_requests
        self._is_overruled = holds_requests
        self._show_kind()

    def _completed(self, filled: Filled) -> Filled:
        """With a model's request, and the settings that the recipe brought."""
        recipe = filled.recipe
        if recipe.model:
            with blamed_on(self.form.main):
                made = model_recipe(recipe.model, recipe.columns)
            recipe.url, recipe.body = made.url, made.body
        carried, address = self._carried(), filled.settings.get("base_url")
        home = self._shown.settings.get("base_url")
        if home and not is_same_origin(home, address):
            carried.pop("token_command", None)  # Its key is for the recipe's own address.
        return filled._replace(settings=carried | filled.settings)

    def _carried(self) -> dict[str, Any]:
        """A recipe's settings that have no field here."""
        if not self._is_the_shown_kind():
            return {}
        shown = (*self.form.shows, "prices", "save_to")
        return {k: v for k, v in self._shown.settings.items() if k not in shown and v is not None}

    def _model_form(self) -> ModelForm | None:
        made = self._forms.get(MODEL)
        return made if isinstance(made, ModelForm) else None

    def _show_form(self, kind: str) -> None:
        if kind not in self._forms:
            made = self._forms[kind] = self._make(kind)
            self._usual.addWidget(made)
            self._rare.addWidget(made.more)
            made.changed.connect(self._take_form_edit)
            if isinstance(made, ModelForm):
                made.model.troubled.connect(self.changed)
        self.kind, self.form = kind, self._forms[kind]
        for each in sorted(self._forms.values(), key=lambda each: each is self.form):
            each.setVisible(each is self.form)
            each.more.setVisible(each is self.form and kind in (MODEL, REQUEST))
        columns = self._blanks.columns
        self.kinds.chips[kind].setChecked(True)
        self.kinds.offer(WHOLE, kind == WHOLE or kinds.has_urls(columns))
        self.inserts.setVisible(bool(columns) and isinstance(self.form.main, TemplateText))
        self._show_everything()

    def _show_everything(self) -> None:
        if form := self._model_form():
            form.show_everything(self.more.toggle.isChecked())

    def _show_kind(self) -> None:
        self._show_form(WHOLE if self._is_overruled else self._chosen or self._suggested)
        if self._holds_requests:
            self.kinds.offer(WHOLE, True)
        self._suggest_prompt()

    def _likely_prompt(self) -> str:
        return kinds.likely_prompt(self._blanks.columns)

    def _suggest_prompt(self) -> None:
        form = self._model_form()
        if form and not self._chosen and form.prompt.text() in ("", self._suggested_prompt):
            self._suggested_prompt = self._likely_prompt()
            form.prompt.setText(self._suggested_prompt)

    def _choose(self, kind: str) -> None:
        if kind != self.kind:
            with self._quietly():
                self._chosen, self._is_overruled = kind, False
                self._show_kind()
            self.edited.emit()
        self._chosen = kind

    def _take_form_edit(self) -> None:
        if not self._is_quiet and not self._is_overruled:
            self._chosen = self.kind
        self._take_edit()

    def _take_edit(self) -> None:
        if not self._is_quiet:
            self._follow()
            self.edited.emit()
            self.changed.emit()

    @contextmanager
    def _quietly(self) -> Iterator[None]:
        """For changes that the user did not type. It signals once, if they mattered."""
        before, self._is_quiet = self._outcome(), True
        try:
            yield
        finally:
            self._is_quiet = False
        self._follow()
        if self._outcome() != before:
            self.changed.emit()

    async def _find_keys(self, names: list[str]) -> None:
        with suppress(RunGone):
            found = await self._asker.query(queries.KeysNeeded(names))
            self._at_hand.keys |= {key.name for key in found if key.is_set}
            if form := self._model_form():
                form.server.show_key()

    async def _find_keyring(self) -> None:
        self._at_hand.has_keyring = await has_keyring()
        if form := self._model_form():
            form.server.show_key()
