"""Steps 2 to 4 of a batch: what to do with each row, the columns to get back, and the limits."""

import asyncio
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import pairwise
from typing import Any, NamedTuple

from msgspec.structs import replace
from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QBoxLayout, QWidget

from gui.batch.forms import kinds
from gui.batch.forms.answer_columns import AnswerColumns
from gui.batch.forms.base import GAP, Filled, RecipeForm, in_reading_order
from gui.batch.forms.blanks import Blanks, TemplateText
from gui.batch.forms.chips import ColumnChips, KindChips
from gui.batch.forms.kinds import COMMAND, HANDLER, MODEL, REQUEST, WHOLE
from gui.batch.forms.lane_changes import LaneChanges
from gui.batch.forms.limits import LimitFields
from gui.batch.forms.model_form import ModelForm
from gui.batch.forms.prices import Priced, PriceFields
from gui.batch.forms.program_forms import CommandForm, HandlerForm
from gui.batch.forms.request_form import RequestForm, WholeRequests
from gui.batch.forms.row_options import RowOptions
from gui.batch.forms.server_fields import AtHand, key_names_in
from gui.common.async_dialogs import spawn
from gui.common.entries import Fold, blamed_on
from gui.common.open_run import OpenRun
from gui.common.widgets import Elided, column, label, row, say
from gui.settings.keys import has_keyring
from scheduler.api import queries
from scheduler.api.control import RunGone
from scheduler.model.inputs import Recipe, SavedRecipe
from scheduler.providers.presets import provider_presets
from scheduler.providers.prompts import model_recipe

_NOTHING = SavedRecipe(recipe=Recipe())
_COLUMN_HINTS = {True: "Optional", False: "Try a row, and click a field of its reply"}


class FormResult(NamedTuple):
    """`saved` is for this run: a None in it clears a setting. `to_keep` is for a recipe file."""

    saved: SavedRecipe
    keys: dict[str, str]
    to_keep: SavedRecipe


class RecipeEditor(QWidget):
    """It signals `changed` when its recipe may be another, and `edited` if the user did that."""

    changed = Signal()
    edited = Signal()
    form: RecipeForm

    def __init__(self, run: OpenRun) -> None:
        """Then `load` it."""
        super().__init__()
        self._run, self._at_hand, self._blanks = run, AtHand(), Blanks()
        self._forms: dict[str, RecipeForm] = {}
        self._shown = _NOTHING  # the last recipe that was shown
        self._chosen: str | None = None  # by the user or a recipe
        self._suggested, self._suggested_prompt, self.kind = MODEL, "", ""
        self._holds_requests = self._is_quiet = False
        self._lanes = LaneChanges(self._at_hand)
        self._tasks: list[asyncio.Task[None]] = []
        self.kinds, self.inserts = KindChips(kinds.TITLES), ColumnChips(self._blanks)
        self.options, self.columns = RowOptions(self._blanks), AnswerColumns()
        self.limits, self.prices = LimitFields(), PriceFields()
        self._lay_out()
        self.kinds.chosen.connect(self._choose)
        self.inserts.chosen.connect(self.insert_column)
        self.columns.rows_added.connect(self._order_tabs)
        self.columns.finished.connect(self._go_to_limits)
        self.more.toggle.toggled.connect(self._show_everything)
        self.prices.looked_up.connect(self.changed)
        for part in (self.options, self.columns, self.limits):
            part.changed.connect(self._take_edit)
        self.prices.edited.connect(self._take_edit)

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
            self._holds_requests = holds_requests
            self._show_kind()

    def show_recipe(self, saved: SavedRecipe) -> None:
        """An empty one clears the form."""
        with self._quietly():
            self._shown, self._chosen = saved, kinds.kind_of(saved.recipe)
            if self._chosen:
                self._holds_requests = False
            elif any(map(saved.settings.get, WholeRequests.shows)) or saved.recipe.columns:
                self._chosen = WHOLE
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

    def answer_names(self) -> list[str]:
        return self.columns.names()

    def trial_size(self) -> int | None:
        return self.limits.trial.value() if self.limits.asks.isChecked() else None

    def insert_column(self, name: str) -> None:
        """At the cursor of the template that was last edited, or else of the form's first."""
        for field in (self._blanks.last, self.form.main):
            if isinstance(field, TemplateText) and field.isVisibleTo(self):
                field.insert_blank(name)
                return

    def add_picked_column(self, path: str) -> None:
        self.columns.add_picked(path)

    def _request(self) -> Filled:
        filled = self.form.filled()
        self.options.add_to(filled)
        recipe, columns = filled.recipe, self.columns.filled()
        recipe.columns = columns
        if recipe.model:
            with blamed_on(self.form.main):
                made = model_recipe(recipe.model, columns)
            recipe.url, recipe.body = made.url, made.body
        return filled._replace(settings=self._carried() | filled.settings)

    def _carried(self) -> dict[str, Any]:
        """A recipe's settings that have no field here."""
        if (kinds.kind_of(self._shown.recipe) or WHOLE) != self.kind:
            return {}
        shown = (*self.form.shows, "prices", "save_to")
        return {k: v for k, v in self._shown.settings.items() if k not in shown and v is not None}

    def _lay_out(self) -> None:
        self._usual, self._rare = column(), column()
        self._others = label(wrap=True)
        self.more = Fold(
            "More options", column(self._rare, self.options, self._others, spacing=GAP)
        )
        self._summaries = [Elided("", "faint") for _ in range(3)]
        work, columns, limits = self._summaries
        self._steps = column(
            column(
                _heading("2  What to do with each row", work, self.more.toggle),
                *(self.kinds, (self._usual, 1), self.inserts, self.more),
                spacing=GAP,
            ),
            column(_heading("3  Columns to get back", columns), self.columns, spacing=GAP),
            column(
                _heading("4  Limits", limits, self.limits.more.toggle),
                *(self.limits, self.prices, self.limits.more),
                spacing=GAP,
            ),
            None,
            spacing=12,
        )
        self.setLayout(self._steps)

    def _make(self, kind: str) -> RecipeForm:
        made: RecipeForm = {
            MODEL: lambda: ModelForm(self._run, self._blanks, self._at_hand),
            REQUEST: lambda: RequestForm(self._blanks),
            COMMAND: lambda: CommandForm(self._blanks),
            HANDLER: HandlerForm,
            WHOLE: WholeRequests,
        }[kind]()
        self._usual.addWidget(made)
        self._rare.addWidget(made.more)
        made.changed.connect(self._take_form_edit)
        return made

    def _model_form(self) -> ModelForm | None:
        made = self._forms.get(MODEL)
        return made if isinstance(made, ModelForm) else None

    def _show_kind(self) -> None:
        kind = WHOLE if self._holds_requests else self._chosen or self._suggested
        if kind not in self._forms:
            self._forms[kind] = self._make(kind)
        self.kind, self.form = kind, self._forms[kind]
        for each in sorted(self._forms.values(), key=lambda each: each is self.form):
            each.setVisible(each is self.form)
            each.more.setVisible(each is self.form and bool(each.more.children()[1:]))
        columns = self._blanks.columns
        self.kinds.chips[kind].setChecked(True)
        self.kinds.offer(WHOLE, kind == WHOLE or not columns or kinds.has_urls(columns))
        self.inserts.setVisible(bool(columns) and isinstance(self.form.main, TemplateText))
        self.options.suit(has_template=kind != WHOLE, has_replies=kind not in (COMMAND, HANDLER))
        self.columns.set_asked(kind == MODEL)
        self._summaries[1].setText(_COLUMN_HINTS[kind == MODEL])
        self._steps.setStretch(0, 3 if kind in (MODEL, REQUEST) else 0)
        self._show_everything()
        self._suggest_prompt()
        self._order_tabs()

    def _suggest_prompt(self) -> None:
        form = self._model_form()
        if form and not self._chosen and form.prompt.text() in ("", self._suggested_prompt):
            self._suggested_prompt = kinds.likely_prompt(self._blanks.columns)
            form.prompt.setText(self._suggested_prompt)

    def _show_everything(self) -> None:
        if form := self._model_form():
            form.show_everything(self.more.toggle.isChecked())

    def _choose(self, kind: str) -> None:
        if kind != self.kind:
            with self._quietly():
                self._chosen, self._holds_requests = kind, False
                self._show_kind()
            self.edited.emit()
        self._chosen = kind

    def _take_form_edit(self) -> None:
        if not self._is_quiet and not self._holds_requests:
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
        of_the_run = self._lanes.prices_of(lane)
        self.prices.follow(
            priced, of_the_run, self.limits.has_budget, self.kind in (REQUEST, WHOLE)
        )
        self._summaries[0].setText(self.options.summary())
        self._summaries[2].setText(self.limits.summary())
        others = ", ".join(name.replace("_", " ") for name in self._carried())
        say(self._others, others and f"The recipe also sets: {others}.")

    def _order_tabs(self) -> None:
        """Qt would put each field that is made later at the end."""
        widgets = [*self.kinds.chips.values(), *in_reading_order(self.layout())]
        fields = [each for each in widgets if each.focusPolicy() != Qt.FocusPolicy.NoFocus]
        for first, second in pairwise(fields):
            QWidget.setTabOrder(first, second)

    def _go_to_limits(self) -> None:
        self.limits.edits["rates"].setFocus(Qt.FocusReason.TabFocusReason)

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


def _heading(title: str, summary: Elided, *others: QWidget) -> QBoxLayout:
    summary.setAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
    return row(label(title, "strong"), (summary, 1), *others, spacing=GAP)
