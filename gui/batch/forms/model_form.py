"""The form for rows that become prompts to a language model."""

from contextlib import suppress
from math import isfinite

from PySide6.QtWidgets import QCheckBox, QSpinBox

from gui.batch.forms.base import (
    GAP,
    ColumnBox,
    Filled,
    RecipeForm,
    fields,
    header_lines,
    needed,
    rare_fields,
)
from gui.batch.forms.blanks import Blanks, TemplateText
from gui.batch.forms.model_box import Asker, ModelBox
from gui.batch.forms.request_form import plain_headers
from gui.batch.forms.server_fields import AtHand, Server, ServerFields, is_same_origin, lane_at
from gui.common.entries import Entry, EntryError, blamed_on
from gui.common.widgets import column, line, text_area
from scheduler.api.queries import Models
from scheduler.model.inputs import ModelCall, Recipe, SavedRecipe

_NO_CALL = ModelCall(provider="", name="", prompt="")
_PROMPT_HINT = "What to ask about each row. Click a column below to put its cell here."
_SPARE_LANE = "the list of models"


class ModelForm(RecipeForm):
    """Its recipe has only the call and the lane, since the body depends on the columns too."""

    shows = ("provider", "base_url", "headers")

    def __init__(
        self, run: Asker, blanks: Blanks, at_hand: AtHand, *, streams: bool = False
    ) -> None:
        super().__init__()
        self._at_hand, self._streams = at_hand, streams
        self._shows_everything = self._list_was_open = False
        self.server, self.model = ServerFields(at_hand), ModelBox(run, self._question)
        self.main = self.prompt = TemplateText("Prompt", blanks, _PROMPT_HINT, 4, code=False)
        self.system = TemplateText(
            "Instructions", blanks, "The system text, sent with each row", code=False
        )
        self.cap = QSpinBox(minimum=1, maximum=10_000_000, suffix=" tokens")
        self.cap.setAccessibleName("Longest answer")
        self.cap.setValue(_NO_CALL.max_tokens)
        self.temperature = line("Temperature", "The model's own")
        self.picture = ColumnBox("Picture", blanks, "None")
        self.picture.setToolTip("A column that names a file beside your data.")
        self.headers = text_area("Headers", "Name: value", lines=1)
        self.stream = QCheckBox("Stream: show each answer as it arrives")
        self.stream.setChecked(streams)
        self.in_prompt = QCheckBox("Ask for the columns in the prompt only")
        self.in_prompt.setToolTip("For a server that refuses a JSON schema.")
        self._rows = fields(
            ("Provider", Entry(self.server.provider)),
            ("Address", self.server.address_entry),
            ("Key", self.server.key_row),
            ("Model", self.model.entry),
        )
        rare = rare_fields(
            ("Instructions", Entry(self.system)),
            ("Longest answer", Entry(self.cap)),
            ("Temperature", Entry(self.temperature)),
            ("Picture", Entry(self.picture)),
            ("Headers", Entry(self.headers)),
        )
        self.lay_out(
            column(self._rows, (Entry(self.prompt), 1), spacing=GAP),
            column(rare, self.stream, self.in_prompt, spacing=GAP),
        )
        for edit in (self.server.address, self.server.key):
            edit.textChanged.connect(self.model.forget)
        self.server.provider.currentIndexChanged.connect(self._take_provider)
        self.server.provider.highlighted.connect(self._note_open_list)
        self.server.provider.activated.connect(self._ask_for_the_address)
        for edit in (self.server.address, self.server.key):
            edit.returnPressed.connect(edit.focusNextChild)
        self.server.typed.connect(self.model.fetch)
        self.server.suggest()
        self._show_address()

    def show_everything(self, is_wanted: bool) -> None:
        self._shows_everything = is_wanted
        self._show_address()

    def show_recipe(self, saved: SavedRecipe) -> None:
        call, headers = saved.recipe.model or _NO_CALL, {}
        if saved.recipe.model:
            headers = self.server.show_server(call.provider, saved.settings)
        else:
            self.server.suggest()
        self.headers.setPlainText(header_lines(headers))
        self.model.setEditText(call.name)
        self.prompt.setText(call.prompt)
        self.system.setText(call.system)
        self.cap.setValue(min(call.max_tokens, self.cap.maximum()))
        self.temperature.setText("" if call.temperature is None else f"{call.temperature:.12g}")
        self.picture.show_column(call.picture)
        self.stream.setChecked(call.stream if saved.recipe.model else self._streams)
        self.in_prompt.setChecked(not call.structured)
        self._show_address()

    def filled(self) -> Filled:
        server = self._server()
        name, picture = needed(self.model.edit, "the model's name"), self.picture.checked()
        call = ModelCall(
            provider=self.server.chosen.name,
            name=name,
            prompt=self.prompt.checked() if picture else self.prompt.needed("a prompt"),
            system=self.system.checked(),
            max_tokens=self.cap.value(),
            temperature=self._temperature(),
            stream=self.stream.isChecked(),
            picture=picture,
            structured=not self.in_prompt.isChecked(),
        )
        for field in (self.prompt, self.system):
            if "{{$base64" in field.text():
                raise EntryError(field, "a file would be billed as text: use Picture, under More")
        return Filled(Recipe(model=call, lane=server.lane), server.settings, server.keys)

    def lane_of(self, saved: SavedRecipe) -> str | None:
        name = self.server.chosen.name
        with suppress(ValueError):
            if saved.recipe.lane == lane_at(name, self.server.address.text()):
                return saved.recipe.lane
        return name

    def _server(self) -> Server:
        server = self.server.filled()
        with blamed_on(self.headers):
            others = plain_headers(self.headers.toPlainText())
        server.settings["headers"] = others | server.settings["headers"]
        return server

    def _question(self) -> Models:
        """A lane that only a try has made may still hold a key that was meant for elsewhere."""
        lane, settings, keys = self._server()
        existing = self._at_hand.settings.lanes.get(lane)
        home = (existing.base_url or self.server.chosen.base_url) if existing else None
        is_its_own = is_same_origin(home, settings["base_url"])
        return Models(settings, lane if is_its_own else _SPARE_LANE, keys)

    def _temperature(self) -> float | None:
        if not (text := self.temperature.text().strip()):
            return None
        with suppress(ValueError):
            if isfinite(value := float(text)) and value >= 0:
                return value
        raise EntryError(self.temperature, "write a number from 0 up, such as 0.7")

    def _take_provider(self) -> None:
        self.model.forget()
        self.headers.clear()  # They may hold the other provider's key, out of sight.
        self._show_address()

    def _note_open_list(self) -> None:
        self._list_was_open = self.server.provider.view().isVisible()

    def _ask_for_the_address(self) -> None:
        """Not for the arrow keys, which may only be passing this provider."""
        if self._list_was_open and not self.server.address.text():
            self.server.address.setFocus()
        self._list_was_open = False

    def _show_address(self) -> None:
        is_shown = self._shows_everything or self.server.shows_address
        self._rows.setRowVisible(self.server.address_entry, is_shown)
