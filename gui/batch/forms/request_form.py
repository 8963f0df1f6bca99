"""The forms for rows that become HTTP requests, and for files that hold their own."""

import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from PySide6.QtCore import QMimeData, Qt, Signal
from PySide6.QtWidgets import QApplication, QCheckBox, QLineEdit, QPlainTextEdit, QSizePolicy

from gui.batch.forms.base import (
    GAP,
    HEADERS_HELP,
    Filled,
    RecipeForm,
    fields,
    header_lines,
    rare_fields,
)
from gui.batch.forms.blanks import Blanks, TemplateLine, TemplateText
from gui.batch.forms.pasted_curl import is_curl, recipe_from_curl
from gui.common.async_dialogs import sentence
from gui.common.entries import Entry, EntryError, blamed_on
from gui.common.widgets import button, choice, choose, column, label, line, row, text_area, tip
from scheduler.formats.body_templates import BodyTemplate
from scheduler.formats.template import content_type_in, split_headers
from scheduler.model.inputs import Recipe, SavedRecipe
from scheduler.model.spec import check_header, origin_of

_METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE", "HEAD")
_BODY_KINDS = {"body": "Text", "upload": "A file", "form": "A form with files"}
_JSON = re.compile(r'\s*(?:\[|\{\s*["}])')
_MOST_NOTES = 4
_KEPT_KEY = re.compile(r"(:?) *\$\{SLUICEWAY_")


def fixed_and_templated(text: str) -> tuple[dict[str, str], dict[str, str]]:
    """Headers, checked. Raises ValueError."""
    fixed, templated = split_headers(text.splitlines())
    for header in fixed.items():
        check_header(*header)
    return fixed, templated


def plain_headers(text: str) -> dict[str, str]:
    fixed, templated = fixed_and_templated(text)
    if templated:
        raise ValueError("these go with every job, so they cannot hold a {{column}}")
    return fixed


def _base_url(edit: QLineEdit) -> dict[str, str]:
    if not (url := edit.text().strip()):
        return {}
    with blamed_on(edit):
        origin_of(url)
    return {"base_url": url}


def _headers_entry(headers: QPlainTextEdit) -> Entry:
    """It explains the name that has taken a key's place."""
    entry = Entry(headers)

    def explain() -> None:
        found = _KEPT_KEY.search(headers.toPlainText())
        what = "the whole value, with any “Bearer”" if found and found[1] else "the key"
        entry.explain(f"${{…}} stands for {what}. Type over it to change it." if found else "")

    headers.textChanged.connect(explain)
    return entry


class WholeRequests(RecipeForm):
    """For files that hold their own requests."""

    shows = ("base_url", "headers")

    def __init__(self) -> None:
        super().__init__()
        self.main = self.base_url = line("Base URL", "Only if the jobs' URLs have no host")
        self.headers = text_area("Headers", HEADERS_HELP, lines=3)
        self.headers.setToolTip(tip(HEADERS_HELP))
        rows = fields(
            ("Base URL", Entry(self.base_url)),
            ("Headers", _headers_entry(self.headers)),
        )
        lead = label("Each job is sent as the file has it.", "faint", wrap=True)
        self.lay_out(column(lead, rows, spacing=GAP))

    def show_recipe(self, saved: SavedRecipe) -> None:
        self.base_url.setText(saved.settings.get("base_url") or "")
        self.headers.setPlainText(header_lines(saved.settings.get("headers")))

    def filled(self) -> Filled:
        with blamed_on(self.headers):
            headers = plain_headers(self.headers.toPlainText())
        return Filled(Recipe(), {**_base_url(self.base_url), "headers": headers})


class _UrlLine(TemplateLine):
    curl_pasted = Signal(str)

    def insertFromMimeData(self, source: QMimeData) -> None:
        if is_curl(source.text()):
            self.curl_pasted.emit(source.text())
        else:
            self.insertPlainText(source.text().strip("\r\n"))


class RequestForm(RecipeForm):
    """Each row becomes an HTTP request. Without `has_columns` it is for a single one."""

    shows = ("base_url", "headers")

    def __init__(
        self,
        blanks: Blanks | None = None,
        run_has_jobs: Callable[[], bool] = bool,
        *,
        has_columns: bool = True,
    ) -> None:
        super().__init__()
        self._run_has_jobs = run_has_jobs
        blanks = blanks or Blanks()
        value = "{{column}}" if has_columns else "1"
        self.main = self.url = _UrlLine("URL", blanks, f"https://api.example.com/items/{value}")
        self.method = choice("Method", [(None, "Automatic"), *((name, name) for name in _METHODS)])
        self.method.setToolTip("Automatic is GET, or POST if there is a body.")
        self.headers = TemplateText("Headers", blanks, "Authorization: Bearer abc123")
        self.headers.setToolTip(tip(HEADERS_HELP))
        self.headers.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Preferred)
        self.body = TemplateText("Body", blanks, lines=3)
        self.body_kind = choice("Body is", _BODY_KINDS.items())
        self.base_url = line("Base URL", "If the URL has no host")
        self.allow_empty = QCheckBox("Allow empty cells in the URL")
        self.paste = button("Paste cURL", lambda: self.take_curl(QApplication.clipboard().text()))
        self.paste.setToolTip("Fill this in from the cURL command that you have copied.")
        self.paste.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        file = "{{column}}" if has_columns else str(Path.home() / "talk.mp3")
        beside = ". It is looked for in the folder of your data." if has_columns else ""
        self._body_help = {
            "body": f'Optional. JSON, XML, a form or text, as in {{"item": "{value}"}}',
            "upload": f"The name of the file to send, as in {file}{beside}",
            "form": f"One field to a line, as in title=Hello or file=@{file}{beside}",
        }
        self._url_entry, self._body_entry = Entry(self.url), Entry(self.body)
        self._content_type: str | None = None  # that a recipe states with no header
        self._lanes_with_headers: set[str] = set()
        self._laneless_host: str | None = None  # of a recipe that gives the run its headers
        self.lay_out(
            fields(
                ("URL", self._url_entry),
                ("Method", row(self.method, None, self.paste)),
                ("Headers", _headers_entry(self.headers)),
                ("Body is", row(self.body_kind, None)),
                ("Body", self._body_entry),
            ),
            rare_fields(("Base URL", Entry(self.base_url)), ("", Entry(self.allow_empty))),
        )
        self.url.curl_pasted.connect(self.take_curl)
        self.body_kind.currentIndexChanged.connect(self._explain_body)
        self.body.textChanged.connect(self._name_the_body)
        self._explain_body()

    def take_curl(self, text: str) -> None:
        """A command that cannot be used changes nothing."""
        try:
            if not is_curl(text):
                raise ValueError("copy a command that begins with curl, and then press Paste cURL")
            recipe, notes = recipe_from_curl(text)
        except ValueError as error:
            self._url_entry.flag(sentence(error))
            return
        self._show_request(recipe, {})
        self._url_entry.explain(" ".join(notes[:_MOST_NOTES])[:600])
        self.url.setFocus()

    def show_recipe(self, saved: SavedRecipe) -> None:
        self._show_request(saved.recipe, saved.settings.get("headers") or {})
        self.base_url.setText(saved.settings.get("base_url") or "")
        self.allow_empty.setChecked(saved.recipe.allow_empty_cells)
        self._url_entry.explain("")
        is_laneless = saved.recipe.lane is None and saved.settings.get("headers")
        self._laneless_host = _host_in(saved) if is_laneless else None

    def filled(self) -> Filled:
        url = self.url.needed("a URL").strip()
        headers, body = self.headers.checked(), self.body.checked()
        with blamed_on(self.headers):
            fixed, templated = fixed_and_templated(headers)
        recipe = Recipe(url=url, method=self.method.currentData(), headers=templated)
        recipe.allow_empty_cells = self.allow_empty.isChecked()
        if self.body_kind.currentData() == "upload":
            recipe.upload = self.body.needed("the name of a file").strip()
        elif self.body_kind.currentData() == "form":
            recipe.form = list(filter(str.strip, self.body.needed("a field").strip().splitlines()))
        elif body.strip():
            recipe.body = body
            recipe.content_type = content_type_in(templated, fixed) or self._content_type
        self._check_body(recipe)
        with blamed_on(self.url):
            host = _host_of(url)
        # Once a try has given a lane headers, only that lane's settings can take them away.
        may_have_some = host in self._lanes_with_headers and self._run_has_jobs()
        if host and host != self._laneless_host and (fixed or may_have_some):
            recipe.lane = host
            self._lanes_with_headers.add(host)
        return Filled(recipe, {**_base_url(self.base_url), "headers": fixed})

    def lane_of(self, saved: SavedRecipe) -> str | None:
        host = _host_in(saved) if saved.settings.get("headers") else None
        if host and host == saved.recipe.lane:
            self._lanes_with_headers.add(host)
        return host

    def _check_body(self, recipe: Recipe) -> None:
        try:
            BodyTemplate(recipe)
        except ValueError as error:
            raise EntryError(self.body, re.sub("^the template[,:] ", "", str(error))) from None

    def _show_request(self, recipe: Recipe, fixed: dict[str, str]) -> None:
        if recipe.method and self.method.findData(recipe.method) < 0:
            self.method.addItem(recipe.method[:20], recipe.method)
        choose(self.method, recipe.method)
        self.url.setText(recipe.url or "{{url}}" * recipe.has_body)
        self.headers.setText(header_lines(fixed, recipe.headers))
        choose(self.body_kind, "upload" if recipe.upload else "form" if recipe.form else "body")
        self.body.setText(recipe.body or recipe.upload or "\n".join(recipe.form))
        self._content_type = None if content_type_in(recipe.headers, fixed) else recipe.content_type

    def _name_the_body(self) -> None:
        is_json = _JSON.match(self.body.text())
        self.body_kind.setItemText(0, "JSON" if is_json else _BODY_KINDS["body"])

    def _explain_body(self) -> None:
        help = self._body_help[self.body_kind.currentData()]
        self.body.setPlaceholderText(help)
        self.body.setAccessibleDescription(help)


def _host_in(saved: SavedRecipe) -> str | None:
    with suppress(ValueError):
        return _host_of(saved.recipe.url or "")
    return None


def _host_of(url: str) -> str | None:
    """None unless it is the same for every row."""
    scheme, has_scheme, rest = url.partition("://")
    if not has_scheme or "/" in scheme or "{{" in scheme + rest.partition("/")[0]:
        return None
    return origin_of(url).authority
