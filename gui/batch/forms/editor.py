"""Steps 2 to 4 of a batch: what to do with each row, the columns to get back, and the limits."""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from msgspec.structs import replace
from PySide6.QtCore import QRegularExpression
from PySide6.QtGui import QTextCursor

from gui.batch.forms import kinds
from gui.batch.forms.base import Filled
from gui.batch.forms.kinds import REQUEST, WHOLE
from gui.batch.forms.model_form import ModelForm
from gui.batch.forms.prices import Priced
from gui.batch.forms.request_form import RequestForm, WholeRequests
from gui.batch.forms.server_fields import key_names_in
from gui.batch.forms.steps import Steps
from gui.common.open_run import OpenRun
from scheduler.model.inputs import SavedRecipe


class FormResult(NamedTuple):
    """`saved` is for this run: a None in it clears a setting. `to_keep` is for a recipe file."""

    saved: SavedRecipe
    keys: dict[str, str]
    to_keep: SavedRecipe


class RecipeEditor(Steps):
    """A batch's recipe: a form, with the options of its rows, its columns, limits and prices."""

    def __init__(self, run: OpenRun) -> None:
        """Then `load` it."""
        super().__init__(run)
        self.prices.looked_up.connect(self.changed)
        self.prices.edited.connect(self._take_edit)
        for part in (self.options, self.columns, self.limits):
            part.changed.connect(self._take_edit)

    async def load(self) -> None:
        await super().load()
        await asyncio.sleep(0)
        self._show_kind()
        with self._quietly():
            self.limits.show_run(self._at_hand.settings)

    def stop(self) -> None:
        self.prices.stop()
        super().stop()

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
            self._take_columns(columns, kinds.likely_kind(columns, first_rows), holds_requests)

    def within_the_runs(self, limits: dict[str, Any]) -> dict[str, Any]:
        return self.limits.within_the_runs(limits)

    async def settled(self) -> None:
        """Returns once the listed prices for the model are known."""
        await self.prices.settled()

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
        filled.recipe.columns = [] if self.kind == WHOLE else self.columns.filled()
        return self._completed(filled)

    def _show_the_rest(self, saved: SavedRecipe) -> None:
        self.options.show_recipe(saved, self.form.lane_of(saved))
        self.columns.show_columns(saved.recipe.columns)
        self.limits.show_limits(saved.limits)
        self._follow()
        self.prices.show_prices(saved.settings.get("prices"))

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
        self._summarise()
        super()._follow()
