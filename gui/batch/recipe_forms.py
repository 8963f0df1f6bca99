"""The forms that say what each row of a file becomes."""

from pathlib import Path
from typing import Any, NamedTuple

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QCheckBox, QComboBox, QLineEdit, QPlainTextEdit, QSpinBox, QWidget

from gui.common.async_dialogs import spawn
from gui.common.entries import Entry, EntryError, blamed_on, entries
from gui.common.settings_fields import parse_field
from gui.common.widgets import button, choice, choose, label, line, row, text_area
from gui.settings.editors import browse_for_handler
from gui.settings.keys import IN_MEMORY, where_a_key_goes
from scheduler.formats.template import content_type_in, split_headers
from scheduler.model.inputs import Recipe, split_handler
from scheduler.model.settings import Settings
from scheduler.model.spec import origin_of
from scheduler.providers.presets import Provider, provider_presets
from scheduler.providers.prompts import chat_template

_METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE", "HEAD")
_BODY_KINDS = {"body": "Text", "upload": "A file", "form": "A form with files"}
_HEADERS_HELP = "One to a line, as in Authorization: Bearer abc123. A key is never stored."


class FormResult(NamedTuple):
    """What a form was filled in with."""

    recipe: Recipe
    settings: dict[str, Any]  # for the recipe's lane, or for the run if it names none
    keys: dict[str, str] = {}


class RecipeForm(QWidget):
    """The base of the forms. It tells of a change to any of its fields."""

    changed = Signal()

    def lay_out(self, *rows: tuple[str, Entry]) -> None:
        self.setLayout(entries(*rows))
        for edit in self.findChildren(QLineEdit):
            edit.textChanged.connect(self.changed)
        for area in self.findChildren(QPlainTextEdit):
            area.textChanged.connect(self.changed)
        for box in self.findChildren(QComboBox):
            box.currentIndexChanged.connect(self.changed)
        for tick in self.findChildren(QCheckBox):
            tick.toggled.connect(self.changed)
        for number in self.findChildren(QSpinBox):
            number.valueChanged.connect(self.changed)

    def filled(self) -> FormResult:
        """Raises ValueError if something is missing or wrong."""
        raise NotImplementedError


def _needed(edit: QLineEdit | QPlainTextEdit, what: str) -> str:
    text = (edit.text() if isinstance(edit, QLineEdit) else edit.toPlainText()).strip()
    if not text:
        raise EntryError(edit, f"enter {what}")
    return text


def _headers(edit: QPlainTextEdit) -> tuple[dict[str, str], dict[str, str]]:
    with blamed_on(edit):
        return split_headers(edit.toPlainText().splitlines())


class WholeRequests(RecipeForm):
    """For files that hold their own requests."""

    def __init__(self) -> None:
        super().__init__()
        self.base_url, self.headers = line("Base URL"), text_area("Headers", lines=3)
        self.lay_out(
            ("Base URL", Entry(self.base_url, "Needed only if the URLs in the jobs have no host.")),
            ("Headers", Entry(self.headers, _HEADERS_HELP)),
        )

    def filled(self) -> FormResult:
        fixed, _ = _headers(self.headers)
        settings = {"base_url": self.base_url.text().strip(), "headers": fixed}
        return FormResult(Recipe(), {name: value for name, value in settings.items() if value})


class RequestForm(RecipeForm):
    """Each row becomes an HTTP request."""

    def __init__(self, *, has_columns: bool = True) -> None:
        super().__init__()
        methods = [(None, "Automatic"), *((name, name) for name in _METHODS)]
        self.method, self.url = choice("Method", methods), line("URL")
        self.headers, self.body = text_area("Headers", lines=3), text_area("Body")
        value = "{{column}}" if has_columns else "1"
        url_help = f"For example https://api.example.com/items/{value}"
        self.body_kind = choice("Body is", list(_BODY_KINDS.items()))
        self.allow_empty = QCheckBox("Allow empty cells in the URL")
        file = "{{column}}" if has_columns else str(Path.home() / "talk.mp3")
        beside = ". It is looked for in the folder of your data." if has_columns else ""
        self._body_help = {
            "body": f'Optional. JSON, XML, a form or text. For example {{"item": "{value}"}}',
            "upload": f"The name of the file to send, as in {file}{beside}",
            "form": f"One field to a line, as in title=Hello or file=@{file}{beside}",
        }
        self._body_entry = Entry(self.body)
        empty_cells = [("", Entry(self.allow_empty))] if has_columns else []
        self.lay_out(
            ("URL", Entry(self.url, url_help)),
            *empty_cells,
            ("Method", Entry(self.method, "Automatic is GET, or POST if there is a body.")),
            ("Headers", Entry(self.headers, _HEADERS_HELP)),
            ("Body is", Entry(self.body_kind)),
            ("Body", self._body_entry),
        )
        self.body_kind.currentIndexChanged.connect(self._explain_body)
        self._explain_body()

    def show_recipe(self, recipe: Recipe) -> None:
        choose(self.method, recipe.method)
        self.url.setText(recipe.url or "")
        self.allow_empty.setChecked(recipe.allow_empty_cells)
        self.headers.setPlainText("\n".join(f"{k}: {v}" for k, v in recipe.headers.items()))
        choose(self.body_kind, "upload" if recipe.upload else "form" if recipe.form else "body")
        self.body.setPlainText(recipe.body or recipe.upload or "\n".join(recipe.form))

    def filled(self) -> FormResult:
        fixed, templated = _headers(self.headers)
        url, body = _needed(self.url, "a URL"), self.body.toPlainText()
        recipe = Recipe(url=url, method=self.method.currentData(), headers=templated)
        recipe.allow_empty_cells = self.allow_empty.isChecked()
        if self.body_kind.currentData() == "upload":
            recipe.upload = _needed(self.body, "the name of a file")
        elif self.body_kind.currentData() == "form":
            recipe.form = list(filter(str.strip, _needed(self.body, "a field").splitlines()))
        elif body.strip():
            recipe.body, recipe.content_type = body, content_type_in(templated, fixed)
        if fixed and "://" in url and "{{" not in url.split("/")[2]:
            with blamed_on(self.url):
                recipe.lane = origin_of(url).authority
        return FormResult(recipe, {"headers": fixed} if fixed else {})

    def _explain_body(self) -> None:
        self._body_entry.explain(self._body_help[self.body_kind.currentData()])


class PromptForm(RecipeForm):
    """Each row becomes a prompt to a language model."""

    def __init__(self, settings: Settings, keys_at_hand: set[str]) -> None:
        super().__init__()
        self._settings, self._keys_at_hand = settings, keys_at_hand
        models = [(name, each.title) for name, each in provider_presets().items() if each.style]
        self.provider = choice("Provider", models)
        self.base_url, self.key, self.model = line("Base URL"), line("API key"), line("Model")
        self.key.setEchoMode(QLineEdit.EchoMode.Password)
        self.system, self.prompt = line("Instructions"), text_area("Prompt", lines=4, code=False)
        self.picture = choice("Picture", [])
        self.cap, self.stream = QSpinBox(), QCheckBox("Show it as it arrives")
        self.cap.setRange(1, 1_000_000)
        self.cap.setValue(512)
        self.cap.setPrefix("at most ")
        self.cap.setSuffix(" tokens")
        self.cap.setAccessibleName("Longest answer")
        self.prices = {f"{s}_per_million": line(f"Price of {s}") for s in ("input", "output")}
        self._key_entry = Entry(self.key)
        self._has_keyring: bool | None = None
        given, taken = self.prices.values()
        prices = row(label("input"), given, label("output"), taken)
        self.lay_out(
            ("Provider", Entry(self.provider)),
            ("Address", Entry(self.base_url, "For example http://localhost:8000")),
            ("API key", self._key_entry),
            ("Model", Entry(self.model)),
            ("Prompt", Entry(self.prompt, "For example: Summarise this: {{column}}")),
            (
                "Picture",
                Entry(self.picture, "Optional. A column that names a file beside your data."),
            ),
            ("Instructions", Entry(self.system, "Optional. The system text, sent with each row.")),
            ("Answer", Entry(self.cap, among=row(self.cap, self.stream, None))),
            ("Prices", Entry(given, "Optional. Dollars per million tokens, for the bill.", prices)),
        )
        self.provider.currentIndexChanged.connect(self._show_provider)
        self._show_provider()

    def show_keyring(self, has_keyring: bool) -> None:
        self._has_keyring = has_keyring
        self._explain_key()

    def filled(self) -> FormResult:
        provider, key = self._chosen(), self.key.text().strip()
        base_url = _needed(self.base_url, "the server's address")
        settings: dict[str, Any] = {"provider": provider.name, "base_url": base_url}
        with blamed_on(self.base_url):
            lane, keys = self._lane_for(provider, base_url), {}
        if provider.key_name and lane != provider.name and lane not in self._settings.lanes:
            _needed(self.key, "the API key for this address")
        if key and provider.key_name:
            keys[provider.key_name] = key
        elif key:
            settings["headers"] = {provider.auth_header: provider.auth_prefix + key}
        prices = {}
        for name, edit in self.prices.items():
            with blamed_on(edit):
                prices[name] = parse_field(f"prices.{name}", edit.text())
        if any(prices.values()):
            settings["prices"] = prices
        model = _needed(self.model, "the model's name")
        prompt = _needed(self.prompt, "a prompt")
        if "{{$base64" in prompt:
            raise EntryError(self.prompt, "a file would be billed as text here: use Picture below")
        body = chat_template(
            provider,
            model,
            self.system.text(),
            prompt,
            self.cap.value(),
            self.stream.isChecked(),
            picture=self.picture.currentData(),
        )
        recipe = Recipe(url=provider.chat_path, body=body, lane=lane)
        return FormResult(recipe, settings, keys)

    def _lane_for(self, provider: Provider, base_url: str) -> str:
        """Another address gets another lane, so that it does not get the first one's key."""
        existing = self._settings.lanes.get(provider.name)
        if existing and existing.base_url and origin_of(existing.base_url) != origin_of(base_url):
            return f"{provider.name} at {origin_of(base_url).authority}"
        return provider.name

    def _chosen(self) -> Provider:
        return provider_presets()[self.provider.currentData()]

    def _show_provider(self) -> None:
        self.base_url.setText(self._chosen().base_url or "")
        self._explain_key()

    def _explain_key(self) -> None:
        name = self._chosen().key_name
        kept = "" if self._has_keyring is None else where_a_key_goes(self._has_keyring)
        if not name:
            help = f"Only if the server needs one. {IN_MEMORY}"
        elif name in self._keys_at_hand:  # Other lanes may use that one, so it is not replaced.
            kept = IN_MEMORY if self._settings.lanes else kept
            help = f"Leave it empty to use the key found in {name}, or type another. {kept}"
        else:
            help = kept
        self._key_entry.explain(help.strip())


class CommandForm(RecipeForm):
    """Each row becomes a command."""

    def __init__(self) -> None:
        super().__init__()
        self.command = line("Command")
        help = "It runs once for each row. For example pytest {{file}}"
        self.lay_out(("Command", Entry(self.command, help)))

    def filled(self) -> FormResult:
        return FormResult(Recipe(command=_needed(self.command, "a command")), {})


class HandlerForm(RecipeForm):
    """Each row is given to a Python function."""

    def __init__(self) -> None:
        super().__init__()
        self.handler = line("Function")
        browse = button("Browse…", lambda: spawn(browse_for_handler(self.handler)))
        help = "A Python file, a colon, and the function's name. For example work.py:handle"
        self.lay_out(("Function", Entry(self.handler, help, row((self.handler, 1), browse))))

    def filled(self) -> FormResult:
        text = _needed(self.handler, "a file and a function")
        with blamed_on(self.handler):
            path, name = split_handler(text)
        return FormResult(Recipe(handler=True, lane=name), {"handler": f"{path}:{name}"})
