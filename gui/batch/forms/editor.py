"""Steps 2 to 4 of a batch: what to do with each row, the columns to get back, and the limits."""

import asyncio
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from msgspec.structs import replace
from PySide6.QtCore import QRegularExpression, Signal
from PySide6.QtGui import QTextCursor

from gui.batch.forms import kinds
from gui.batch.forms.base import Filled
from gui.batch.forms.kinds import MODEL, REQUEST, WHOLE
from gui.batch.forms.lane_changes import LaneChanges
from gui.batch.forms.model_form import ModelForm
from gui.batch.forms.prices import Priced
from gui.batch.forms.request_form import RequestForm, WholeRequests
from gui.batch.forms.server_fields import is_same_origin, key_names_in
from gui.batch.forms.steps import Steps
from gui.common.async_dialogs import spawn
from gui.common.entries import blamed_on
from gui.common.open_run import OpenRun
from gui.settings.keys import has_keyring
from scheduler.api import queries
from scheduler.api.control import RunGone
from scheduler.model.inputs import Recipe, SavedRecipe
from scheduler.providers.presets import provider_presets
from scheduler.providers.prompts import model_recipe

_NOTHING = SavedRecipe(recipe=Recipe())


class FormResult(NamedTuple):
    """`saved` is for this run: a None in it clears a setting. `to_keep` is for a recipe file."""

    saved: SavedRecipe
    keys: dict[str, str]
    to_keep: SavedRecipe


class RecipeEditor(Steps):
    """It signals `changed` when its recipe may be another, and `edited` if the user did that."""

    changed = Signal()
    edited = Signal()

    def __init__(self, run: OpenRun) -> None:
        """Then `load` it."""
        super().__init__(run)
        self._shown = _NOTHING  # the last recipe that was shown
        self._chosen: str | None = None  # the kind, by the user or a recipe
        self._suggested, self._suggested_prompt = MODEL, ""
        self._is_overruled = False  # that choice, by data that holds requests
        self._holds_requests = self._is_quiet = False
        self._lanes = LaneChanges(self._at_hand)
        self._tasks: list[asyncio.Task[None]] = []
        self.kinds.chosen.connect(self._choose)
        self.form_changed.connect(self._take_form_edit)
        self.troubled.connect(self.changed)
        self.prices.looked_up.connect(self.changed)
        self.prices.edited.connect(self._take_edit)
        for part in (self.options, self.columns, self.limits):
            part.changed.connect(self._take_edit)

    async def load(self) -> None:
        at_hand = self._at_hand
        at_hand.settings = await self._run.query(queries.CurrentSettings())
        names = [each.key_name for each in provider_presets().values() if each.key_name]
        for lane in at_hand.settings.lanes.values():
            names += key_names_in(lane.headers)
        await self._find_keys(names)
        await asyncio.sleep(0)
        self._show_kind()
        with self._quietly():
            self.limits.show_run(at_hand.settings)
        self._tasks.append(spawn(self._find_keyring()))

    async def settled(self) -> None:
        """Returns once the listed prices for the model are known."""
        await self.prices.settled()

    def stop(self) -> None:
        self.prices.stop()
        for task in self._tasks:
            task.cancel()
        if model_form := self._model_form():
            model_form.model.stop()

    def set_data(
        self,
        columns: Sequence[str],
        first_rows: Sequence[Mapping[str, Any]],
        id_column: str | None,
        holds_requests: bool,
    ) -> None:
        with self._quietly():
            self._blanks.set_columns(columns)
            self.options.suggest_id(id_column)
            self._suggested = kinds.likely_kind(columns, first_rows)
            self._holds_requests = self._is_overruled = holds_requests
            self._show_kind()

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
                each.show_recipe(saved if each is self.form else _NOTHING)
            self._suggest_prompt()
            self.options.show_recipe(saved, self.form.lane_of(saved))
            self.columns.show_columns(saved.recipe.columns)
            self.limits.show_limits(saved.limits)
            self._follow()
            self.prices.show_prices(saved.settings.get("prices"))
        if names := key_names_in(saved.settings.get("headers") or {}):
            self._tasks.append(spawn(self._find_keys(names)))

    def filled(self) -> FormResult:
        """Raises EntryError for the first field that is missing or wrong."""
        recipe, own, keys = self._request()
        changes, limits = self.limits.filled()
        prices, lane = self.prices.filled(), recipe.settings_lane
        if self.limits.has_budget and prices is None and not self._lanes.may_be_priced(lane):
            raise self.prices.refuse_a_budget()
        kept = {name: value for name, value in own.items() if value not in (None, {})}
        if prices and not self.prices.are_listed:
            kept["prices"] = {name: price for name, price in prices.items() if price is not None}
        in_fields = (*self.form.shows, "save_to")
        shown = {name: value for name, value in self._shown.settings.items() if name in in_fields}
        settings = self._lanes.changes(lane, own | ({"prices": prices} if prices else {}), shown)
        saved = SavedRecipe(recipe=recipe, settings=settings, limits=changes)
        return FormResult(saved, keys, replace(saved, settings=kept, limits=limits))

    @property
    def trouble(self) -> str:
        """Why the server did not list its models."""
        return self.form.model.trouble if isinstance(self.form, ModelForm) else ""

    def named_keys(self, result: FormResult) -> list[str]:
        """Those that it sends and that are not typed in the form."""
        names = key_names_in(result.saved.settings.get("headers") or {})
        if not isinstance(form := self.form, ModelForm):
            return names
        own = form.server.chosen.key_name
        return [] if form.server.key.text() else names or ([own] if own else [])

    def point_at_the_key(self) -> None:
        if isinstance(form := self.form, ModelForm):
            form.server.ask_for_another_key()
        elif isinstance(form, RequestForm | WholeRequests):
            form.headers.setFocus()
            form.headers.moveCursor(QTextCursor.MoveOperation.Start)
            if form.headers.find(QRegularExpression(r"(?i)(?<=bearer |basic |key: |token: )\S+")):
                form.headers.ensureCursorVisible()

    def take_typed_key(self, other: "RecipeEditor") -> None:
        if isinstance(self.form, ModelForm) and isinstance(other.form, ModelForm):
            self.form.server.key.setText(other.form.server.key.text())

    def answer_names(self) -> list[str]:
        return [] if self.kind == WHOLE else self.columns.names()

    def trial_size(self) -> int | None:
        return self.limits.trial.value() if self.limits.asks.isChecked() else None

    def add_picked_column(self, path: str) -> None:
        if self.kind != WHOLE:
            self.columns.add_picked(path, self._blanks.columns)

    def _request(self) -> Filled:
        filled = self.form.filled()
        self.options.add_to(filled)
        recipe, columns = filled.recipe, [] if self.kind == WHOLE else self.columns.filled()
        recipe.columns = columns
        if recipe.model:
            with blamed_on(self.form.main):
                made = model_recipe(recipe.model, columns)
            recipe.url, recipe.body = made.url, made.body
        carried, address = self._carried(), filled.settings.get("base_url")
        home = self._shown.settings.get("base_url")
        if home and not is_same_origin(home, address):
            carried.pop("token_command", None)  # Its key is for the recipe's own address.
        return filled._replace(settings=carried | filled.settings)

    def _carried(self) -> dict[str, Any]:
        """A recipe's settings that have no field here."""
        if (kinds.kind_of(self._shown.recipe) or WHOLE) != self.kind:
            return {}
        shown = (*self.form.shows, "prices", "save_to")
        return {k: v for k, v in self._shown.settings.items() if k not in shown and v is not None}

    def _show_kind(self) -> None:
        self._show_form(WHOLE if self._is_overruled else self._chosen or self._suggested)
        if self._holds_requests:
            self.kinds.offer(WHOLE, True)
        self._suggest_prompt()

    def _suggest_prompt(self) -> None:
        form = self._model_form()
        if form and not self._chosen and form.prompt.text() in ("", self._suggested_prompt):
            self._suggested_prompt = kinds.likely_prompt(self._blanks.columns)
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

    def _outcome(self) -> object:
        try:
            return self.kind and self.filled()
        except ValueError as error:
            return str(error), self.answer_names()

    def _follow(self) -> None:
        """Bring the prices and the summaries into step with the fields."""
        priced, lane = None, self.options.lane.text().strip() or None
        if isinstance(form := self.form, ModelForm):
            server = form.server
            name, address = form.model.currentText().strip(), server.address.text().strip()
            priced, lane = Priced(server.chosen.name, name, address), lane or server.lane()
        elif lane is None and self.kind == REQUEST:
            with suppress(ValueError):
                lane = form.filled().recipe.lane
        asks_a_model = isinstance(form, RequestForm) and '"model"' in form.body.text()
        of_the_run = self._lanes.prices_of(lane)
        self.prices.follow(
            priced, of_the_run, self.limits.has_budget, self.kind == WHOLE or asks_a_model
        )
        self._summarise(list(self._carried()))

    async def _find_keys(self, names: list[str]) -> None:
        with suppress(RunGone):
            found = await self._run.query(queries.KeysNeeded(names))
            self._at_hand.keys |= {key.name for key in found if key.is_set}
            if form := self._model_form():
                form.server.show_key()

    async def _find_keyring(self) -> None:
        self._at_hand.has_keyring = await has_keyring()
        if form := self._model_form():
            form.server.show_key()
