"""The name of a model: typed, or picked from those that the server lists."""

import asyncio
from collections.abc import Callable
from typing import Protocol, TypeVar

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QComboBox, QCompleter

from gui.common.async_dialogs import sentence, spawn
from gui.common.entries import Entry, EntryError
from gui.common.widgets import line
from scheduler.api.control import Query, RunGone
from scheduler.api.queries import Models
from scheduler.model.errors import MissingSecrets

T = TypeVar("T")
_HINT = "Type its name, or pick from the list"
_LONGEST_NOTE = 200


class Asker(Protocol):
    """A run, as far as a form needs one."""

    async def query(self, query: Query[T]) -> T: ...


class ModelBox(QComboBox):
    """A list is asked for only after something that the user did, since the key goes with it."""

    troubled = Signal()  # `trouble` is another. The page has more room for it than the form.

    def __init__(self, run: Asker, question: Callable[[], Models]) -> None:
        """`question` raises EntryError while the server is not known."""
        super().__init__()
        self._run, self._question = run, question
        self._asking: asyncio.Task[None] | None = None
        self._opens_when_listed = False
        self._chosen_for_the_user = self.trouble = ""
        self.edit = line("Model", _HINT)
        self.setAccessibleName("Model")
        self.setLineEdit(self.edit)
        self.setInsertPolicy(QComboBox.InsertPolicy.NoInsert)
        if completer := self.completer():
            completer.setCompletionMode(QCompleter.CompletionMode.PopupCompletion)
            completer.setFilterMode(Qt.MatchFlag.MatchContains)
        self.entry = Entry(self)
        self.edit.textChanged.connect(self.entry.unflag)
        self.edit.textEdited.connect(lambda: self._say(""))

    def showPopup(self) -> None:
        if self.count():
            super().showPopup()
        else:
            self.fetch()
            self._opens_when_listed = True

    def fetch(self) -> None:
        if self._asking is None or self._asking.done():
            self._opens_when_listed = False
            self._asking = spawn(self._ask())

    def forget(self) -> None:
        """For when the server is another."""
        self.stop()
        self._say("")
        if self.count():
            self._list([])

    def stop(self) -> None:
        if self._asking is not None:
            self._asking.cancel()
            self._asking = None

    async def _ask(self) -> None:
        self._say("", "Asking the server for its models…")
        try:
            names = await self._run.query(self._question())
        except RunGone:
            return
        except (EntryError, MissingSecrets) as error:  # The user may be on their way to that field.
            lacking = error.cause if isinstance(error, EntryError) else "enter the API key"
            self._say(f"To list the models, {lacking}." if self._opens_when_listed else "")
            return
        except ValueError as error:
            self._say("", "No list: check the key and address", sentence(error)[:_LONGEST_NOTE])
            return
        self._say("" if names else "The server lists no models, so type the name.")
        self._list(names)
        if len(names) == 1 and self.edit.text() in ("", self._chosen_for_the_user):
            self._chosen_for_the_user = names[0]
            self.setCurrentIndex(0)
            self.edit.setText(names[0])
            if self.hasFocus():  # Someone who is about to type the name must not get it twice.
                self.edit.selectAll()
        elif names and self._opens_when_listed and self.isVisible():
            super().showPopup()

    def _list(self, names: list[str]) -> None:
        """What is typed stays as it is."""
        edit = self.edit
        text, at, is_selected = edit.text(), edit.cursorPosition(), edit.hasSelectedText()
        edit.blockSignals(True)
        self.clear()
        self.addItems(names)
        self.setCurrentIndex(self.findText(text))
        edit.setText(text)
        edit.setCursorPosition(at)
        if is_selected:
            edit.selectAll()
        edit.blockSignals(False)

    def _say(self, note: str, hint: str = _HINT, trouble: str = "") -> None:
        if trouble != self.trouble:
            self.trouble = trouble
            self.troubled.emit()
        self.entry.explain(note)
        self.edit.setPlaceholderText(hint)
