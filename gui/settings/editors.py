"""The editor of each kind of setting."""

import os
import re
from collections.abc import Mapping
from functools import partial
from typing import Any

from PySide6.QtWidgets import QCheckBox, QLineEdit, QPlainTextEdit, QSpinBox, QWidget

from gui.common.async_dialogs import pick_files, pick_folder, sentence, spawn
from gui.common.entries import Entry, EntryError, blamed_on, bound_in_words
from gui.common.settings_fields import parse_field, show_field
from gui.common.settings_pages import FIELDS, Field
from gui.common.widgets import button, choice, choose, label, line, row, text_area
from scheduler.model.key_names import TYPED_KEY, UNKNOWN_KEY
from scheduler.model.settings import DEFAULT_SLOTS, LIMIT_FIELDS, SettingError
from scheduler.providers.presets import provider_presets

_HIDDEN = "[hidden: "
_MOST_TOGETHER = 10**9
_CHOICES = {
    "transport": {"pyreqwest": "pyreqwest", "httpx": "httpx"},
    "accounting": {
        "used": "The longest answer allowed, until the true length is known",
        "cap_stays": "The longest answer allowed, however short the answer is",
        "larger": "The prompt or the longest answer allowed, whichever is larger",
        "produced": "Only the tokens that were really used",
    },
}
# Causes that speak in the words of a settings file.
_CAUSES = {
    "a burst needs a rate to spread": "there is no rate to spread. Enter one, or turn this off",
    "a key needs a client_cert": "choose the client certificate that it belongs to",
}


class Editor:
    """One setting on a page of the dialog. `widget` is what takes the keyboard."""

    widget: QWidget
    entry: Entry

    def show(self, value: Any, key_titles: Mapping[str, str]) -> None:
        raise NotImplementedError

    def value(self) -> Any:
        """None if it is not set. Raises EntryError."""
        raise NotImplementedError


def editor_for(field: Field, *, is_lane: bool) -> Editor:
    default = field.default
    if is_lane and field.name not in (*LIMIT_FIELDS, "shares"):
        default = f"as the run, or else {default}"
    elif not is_lane and field.name == "slots":
        default = str(DEFAULT_SLOTS)
    kind = {"switch": _Choice, "choice": _Choice, "spread": _Spread}.get(field.kind, _Text)
    made: Editor = kind(field, f"{field.help} Default:\N{NO-BREAK SPACE}{default}.")
    return made


def values_in(editors: Mapping[str, Editor]) -> dict[str, Any]:
    """As settings. It flags every bad entry, and raises EntryError for the first."""
    found: dict[str, Any] = {}
    errors = []
    for name, editor in editors.items():
        table, _, key = name.rpartition(".")
        try:
            if (value := editor.value()) is not None:
                (found.setdefault(table, {}) if table else found)[key] = value
        except EntryError as error:
            error.entry.flag(sentence(error.cause))
            errors.append(error)
    if errors:
        raise errors[0]
    return found


def at_its_field(editors: Mapping[str, Editor], error: SettingError, path: str) -> ValueError:
    name = path.partition("[")[0]
    if name not in editors:
        return error
    cause = _CAUSES.get(error.cause, error.cause)
    if FIELDS[name].kind in ("dollars", "percent", "bytes"):
        cause = bound_in_words(cause, partial(show_field, name))
    return EntryError(editors[name].widget, cause)


async def browse_for_handler(edit: QLineEdit) -> None:
    """It keeps the function's name, or leaves the cursor where that goes."""
    named = re.search(r":(\w+)$", edit.text().strip())
    kinds = "Python files (*.py);;All files (*)"
    for path in (await pick_files(edit, "Choose a Python file", "", kinds))[:1]:
        edit.setText(f"{path}:{named[1] if named else ''}")
        edit.setFocus()


class _Choice(Editor):
    def __init__(self, field: Field, help: str) -> None:
        options: dict[Any, str] = _CHOICES.get(field.name) or {True: "Yes", False: "No"}
        if field.name == "provider":
            options = {name: each.title for name, each in provider_presets().items()}
        self.widget = self._box = choice(field.title, [(None, "Default"), *options.items()])
        self.entry = Entry(self._box, help)

    def show(self, value: Any, key_titles: Mapping[str, str]) -> None:
        choose(self._box, value)

    def value(self) -> Any:
        return self._box.currentData()


class _Spread(Editor):
    """The burst: a switch, which is a burst of one unless more may start together."""

    def __init__(self, field: Field, help: str) -> None:
        self.widget = self._switch = QCheckBox("On, with at most")
        self._switch.setAccessibleName(field.title)
        self._together, unit = QSpinBox(), label("starting together")
        self._together.setAccessibleName("Most jobs that start together")
        self._together.setRange(1, _MOST_TOGETHER)
        self._together.setFixedWidth(self._together.fontMetrics().horizontalAdvance("0") * 11)
        for part in (self._together, unit):
            part.setEnabled(False)
            self._switch.toggled.connect(part.setEnabled)
        self.entry = Entry(self._switch, help, row(self._switch, self._together, unit, None))
        self._switch.toggled.connect(self.entry.unflag)

    def show(self, value: Any, key_titles: Mapping[str, str]) -> None:
        self._switch.setChecked(value is not None)
        self._together.setValue(value or 1)

    def value(self) -> Any:
        return self._together.value() if self._switch.isChecked() else None


class _Text(Editor):
    """A text that is left alone gives back the very value that it was shown."""

    def __init__(self, field: Field, help: str) -> None:
        self._field, among = field, None
        self._shown: tuple[str, Any] = ("", None)
        self._references: dict[str, str] = {}  # by the note that stands for each
        self._edit: QLineEdit | QPlainTextEdit
        self._edit = text_area(field.title, lines=3) if field.kind == "pairs" else line(field.title)
        if field.kind in ("file", "folder", "handler"):
            among = row((self._edit, 1), button("Browse…", lambda: spawn(self._browse())))
        self.widget, self.entry = self._edit, Entry(self._edit, help, among)

    def show(self, value: Any, key_titles: Mapping[str, str]) -> None:
        def note_for(reference: re.Match[str]) -> str:
            title = key_titles.get(reference[1], UNKNOWN_KEY)
            while self._references.setdefault(f"{_HIDDEN}{title}]", reference[0]) != reference[0]:
                title += ", another"
            return f"{_HIDDEN}{title}]"

        self._references = {}
        text = TYPED_KEY.sub(note_for, show_field(self._field.name, value))
        if isinstance(self._edit, QLineEdit):
            self._edit.setText(text)
        else:
            self._edit.setPlainText(text)
        self._shown = self._text(), value

    def value(self) -> Any:
        if (text := self._text()) == self._shown[0]:
            return self._shown[1]
        for note, reference in self._references.items():
            text = text.replace(note, reference)
        with blamed_on(self._edit):
            if self._references and _HIDDEN.strip() in text:
                raise ValueError("leave the note in brackets whole, or replace all of it")
            value = parse_field(self._field.name, text)
            if value and self._field.kind == "folder":
                return os.path.abspath(os.path.expanduser(value))
            return _existing_file(value) if value and self._field.kind == "file" else value

    def _text(self) -> str:
        return self._edit.text() if isinstance(self._edit, QLineEdit) else self._edit.toPlainText()

    async def _browse(self) -> None:
        assert isinstance(self._edit, QLineEdit)
        if self._field.kind == "handler":
            await browse_for_handler(self._edit)
            return
        if self._field.kind == "folder":
            await browse_for_folder(self._edit, self._field.title)
            return
        kinds = "Certificates and keys (*.pem *.crt *.cer *.key);;All files (*)"
        for path in (await pick_files(self._edit, self._field.title, self._text(), kinds))[:1]:
            self._edit.setText(str(path))


async def browse_for_folder(edit: QLineEdit, title: str) -> None:
    if folder := await pick_folder(edit, title, edit.text()):
        edit.setText(str(folder))


def _existing_file(text: str) -> str:
    """In full, since the run may be another process's, or be resumed from another folder."""
    path = os.path.abspath(os.path.expanduser(text))
    if not os.path.isfile(path):
        raise ValueError(f"there is no file {text!r}")
    return path
