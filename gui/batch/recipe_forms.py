"""The forms that say what each row of a file becomes."""

from typing import Any, NamedTuple

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QCheckBox, QComboBox, QLineEdit, QPlainTextEdit, QSpinBox, QWidget

from gui.common.settings_fields import parse_field
from gui.common.widgets import choice, choose, form, line, row, text_area
from scheduler.formats.template import split_headers
from scheduler.model.errors import InputError
from scheduler.model.inputs import Recipe, split_handler
from scheduler.model.settings import Settings
from scheduler.model.spec import origin_of
from scheduler.providers.presets import Provider, provider_presets
from scheduler.providers.prompts import chat_template

_METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE", "HEAD")


class FormResult(NamedTuple):
    """What a form was filled in with."""

    recipe: Recipe
    settings: dict[str, Any]  # for the recipe's lane, or for the run if it names none
    keys: dict[str, str] = {}


class RecipeForm(QWidget):
    """The base of the forms. It tells of a change to any of its fields."""

    changed = Signal()

    def lay_out(self, *rows: tuple[str, Any]) -> None:
        self.setLayout(form(*rows))
        for edit in self.findChildren(QLineEdit):
            edit.textChanged.connect(self.changed)
        for area in self.findChildren(QPlainTextEdit):
            area.textChanged.connect(self.changed)
        for box in self.findChildren(QComboBox):
            box.currentIndexChanged.connect(self.changed)
        for tick in self.findChildren(QCheckBox):
            tick.toggled.connect(self.changed)

    def filled(self) -> FormResult:
        """Raises ValueError if something is missing or wrong."""
        raise NotImplementedError


def _needed(text: str, what: str) -> str:
    if not text.strip():
        raise InputError(f"enter {what}")
    return text.strip()


class WholeRequests(RecipeForm):
    """For files that hold their own requests."""

    def __init__(self) -> None:
        super().__init__()
        self.base_url = line("Base URL", "only if the file's URLs have no host")
        self.headers = text_area("Headers", "Authorization: Bearer …\nKeys are never stored.", 3)
        self.lay_out(("Base URL", self.base_url), ("Headers", self.headers))

    def filled(self) -> FormResult:
        fixed, _ = split_headers(self.headers.toPlainText().splitlines())
        settings = {"base_url": self.base_url.text().strip(), "headers": fixed}
        return FormResult(Recipe(), {name: value for name, value in settings.items() if value})


class RequestForm(RecipeForm):
    """Each row becomes an HTTP request."""

    def __init__(self) -> None:
        super().__init__()
        self.method = choice("Method", [(None, "Auto"), *((name, name) for name in _METHODS)])
        self.url = line("URL", "https://api.example.com/items/{{column}}")
        self.headers = text_area("Headers", "Authorization: Bearer …\nKeys are never stored.", 3)
        self.body = text_area("Body", '{"text": "{{column}}"}')
        request = row(self.method, (self.url, 1))
        self.lay_out(("Request", request), ("Headers", self.headers), ("Body", self.body))

    def show_recipe(self, recipe: Recipe) -> None:
        choose(self.method, recipe.method)
        self.url.setText(recipe.url or "")
        self.headers.setPlainText("\n".join(f"{k}: {v}" for k, v in recipe.headers.items()))
        self.body.setPlainText(recipe.body or "")

    def filled(self) -> FormResult:
        fixed, templated = split_headers(self.headers.toPlainText().splitlines())
        url, body = _needed(self.url.text(), "a URL"), self.body.toPlainText()
        recipe = Recipe(url=url, method=self.method.currentData(), headers=templated)
        recipe.body = body if body.strip() else None
        if fixed and "://" in url and "{{" not in url.split("/")[2]:
            recipe.lane = origin_of(url).authority
        return FormResult(recipe, {"headers": fixed} if fixed else {})


class PromptForm(RecipeForm):
    """Each row becomes a prompt to a language model."""

    def __init__(self, settings: Settings, keys_at_hand: set[str]) -> None:
        super().__init__()
        self._settings, self._keys_at_hand = settings, keys_at_hand
        models = [(name, each.title) for name, each in provider_presets().items() if each.style]
        self.provider = choice("Provider", models)
        self.base_url, self.key, self.model = line("Base URL"), line("API key"), line("Model")
        self.key.setEchoMode(QLineEdit.EchoMode.Password)
        self.system = line("System text", "optional")
        self.prompt = text_area("Prompt", "Summarise this: {{column}}", code=False)
        self.cap, self.stream = QSpinBox(), QCheckBox("Stream")
        self.cap.setRange(1, 1_000_000)
        self.cap.setValue(512)
        self.cap.setPrefix("at most ")
        self.cap.setSuffix(" tokens")
        self.cap.setAccessibleName("Longest answer")
        self.prices = {
            f"{side}_per_million": line(f"Price of {side}", f"$ per million {side}")
            for side in ("input", "output")
        }
        self.lay_out(
            ("Provider", self.provider),
            ("Address", self.base_url),
            ("API key", self.key),
            ("Model", self.model),
            ("System", self.system),
            ("Prompt", self.prompt),
            ("Answer", row(self.cap, self.stream, None)),
            ("Prices", row(*self.prices.values())),
        )
        self.provider.currentIndexChanged.connect(self._show_provider)
        self._show_provider()

    def filled(self) -> FormResult:
        provider, key = self._chosen(), self.key.text().strip()
        base_url = _needed(self.base_url.text(), "the server's address")
        settings: dict[str, Any] = {"provider": provider.name, "base_url": base_url}
        lane, keys = self._lane_for(provider, base_url), {}
        if provider.key_name and lane != provider.name and lane not in self._settings.lanes:
            _needed(key, "the API key for this address")
        if key and provider.key_name:
            keys[provider.key_name] = key
        elif key:
            settings["headers"] = {provider.auth_header: provider.auth_prefix + key}
        prices = {n: parse_field(f"prices.{n}", edit.text()) for n, edit in self.prices.items()}
        if any(prices.values()):
            settings["prices"] = prices
        model = _needed(self.model.text(), "the model's name")
        prompt = _needed(self.prompt.toPlainText(), "a prompt")
        body = chat_template(
            provider, model, self.system.text(), prompt, self.cap.value(), self.stream.isChecked()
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
        provider = self._chosen()
        self.base_url.setText(provider.base_url or "")
        self.base_url.setPlaceholderText("http://localhost:8000")
        hint = "goes to the system keyring" if provider.key_name else "if the server needs one"
        if provider.key_name in self._keys_at_hand:
            hint = f"using {provider.key_name}"
        self.key.setPlaceholderText(hint)


class CommandForm(RecipeForm):
    """Each row becomes a command."""

    def __init__(self) -> None:
        super().__init__()
        self.command = line("Command", "pytest {{file}}")
        self.lay_out(("Command", self.command))

    def filled(self) -> FormResult:
        return FormResult(Recipe(command=_needed(self.command.text(), "a command")), {})


class HandlerForm(RecipeForm):
    """Each row is given to a Python function."""

    def __init__(self) -> None:
        super().__init__()
        self.handler = line("Handler", "path/to/file.py:name")
        self.lay_out(("Handler", self.handler))

    def filled(self) -> FormResult:
        path, name = split_handler(_needed(self.handler.text(), "a handler"))
        return FormResult(Recipe(handler=True, lane=name), {"handler": f"{path}:{name}"})
