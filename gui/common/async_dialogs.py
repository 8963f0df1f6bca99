"""Tasks and dialogs. No dialog runs a loop of its own, so work flows while one is open."""

import asyncio
import html
import logging
import re
from collections.abc import Coroutine, Sequence
from pathlib import Path
from typing import Any

from PySide6.QtCore import Qt
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import (
    QApplication,
    QDialog,
    QFileDialog,
    QGridLayout,
    QLayout,
    QMessageBox,
    QToolButton,
    QWidget,
)
from shiboken6 import isValid

from gui.common.entries import Entry, EntryError
from gui.common.fitting import Scrolling, fit_to_screen
from gui.common.theme import theme
from gui.common.widgets import Part, button, column, label, restyle, row, say, text_area
from scheduler.model.errors import InputError, MissingSecrets
from scheduler.model.key_names import UNKNOWN_KEY
from scheduler.system.logs import log_path

log = logging.getLogger("sluiceway")
_tasks: set[asyncio.Task[Any]] = set()
_reporting = asyncio.Lock()
# What a message box can hold on the smallest screen. A longer text gets a field that scrolls.
_ARROWS = {"backButton": "back", "forwardButton": "forward", "toParentButton": "up"}
_LONGEST_TITLE, _LONGEST_TEXT, _MOST_LINES = 240, 600, 8
_MOST_SCROLLED = 10_000
_BESIDE_A_TITLE = 160  # pixels, for the buttons of the window's frame


def spawn(work: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
    """Run it, and show the user whatever it raises."""
    task = asyncio.ensure_future(work)
    _tasks.add(task)
    task.add_done_callback(_finished)
    return task


def _finished(task: asyncio.Task[Any]) -> None:
    _tasks.discard(task)
    error = None if task.cancelled() else task.exception()
    if isinstance(error, InputError):
        spawn(show_error(_window_in_front(), error))
    elif error is not None:
        report_unexpected(error)


def _window_in_front() -> QWidget | None:
    """A dialog that has just closed is still the active one, and would take a new box with it."""
    window = QApplication.activeWindow()
    while window is not None and not window.isVisible():
        window = window.parentWidget()
    return window


async def show_error(parent: QWidget | None, error: Exception) -> None:
    """A box that leads with what is wrong: the error's first sentence."""
    title, *rest = re.split(r"(?<=\.) (?=[A-Z])|\n", sentence(error), maxsplit=1)
    await ask(parent, title, "".join(rest), ["OK"])


def sentence(error: Exception | str) -> str:
    text = str(error)
    if isinstance(error, MissingSecrets):  # A name that we made up means nothing to the user.
        keys = (
            re.sub(r"^SLUICEWAY_\w+(?: \((.*)\))?", lambda found: found[1] or UNKNOWN_KEY, each)
            for each in error.labels.values()
        )
        text = f"a key is missing: {', '.join(keys)}"
    is_a_name = any(mark in text.partition(" ")[0] for mark in "./\\_")
    return text if is_a_name else text[:1].upper() + text[1:]


def report_unexpected(error: BaseException) -> None:
    log.error("The window met an unexpected error", exc_info=error)

    async def show() -> None:
        if not _reporting.locked():
            async with _reporting:
                text = (
                    f"Your run is safe in its run file. The details are in the log:\n{log_path()}"
                )
                await ask(_window_in_front(), "Something unexpected went wrong", text, ["OK"])

    spawn(show())


async def shown(dialog: QDialog) -> int:
    """The dialog can be read until the caller next awaits."""
    done: asyncio.Future[int] = asyncio.get_running_loop().create_future()
    dialog.finished.connect(lambda result: None if done.done() else done.set_result(result))
    dialog.open()
    fit_to_screen(dialog)
    try:
        return await done
    finally:
        if isValid(dialog):  # It goes with its page.
            dialog.hide()
            dialog.deleteLater()


async def ask(
    parent: QWidget | None, title: str, text: str, answers: Sequence[str], *, escape: int = -1
) -> str:
    """The first answer is the default, and closing the box gives the one at `escape`."""
    box = QMessageBox(parent)
    box.setWindowTitle("Sluiceway")
    buttons = [box.addButton(answer, QMessageBox.ButtonRole.ActionRole) for answer in answers]
    _write_in(box, title, text)
    restyle(buttons[0], "role", "primary")
    box.setDefaultButton(buttons[0])
    box.setEscapeButton(buttons[escape])
    await shown(box)
    clicked = box.clickedButton() if isValid(box) else None  # It goes with its page.
    return next((a for a, b in zip(answers, buttons, strict=True) if b is clicked), answers[escape])


def _write_in(box: QMessageBox, title: str, text: str) -> None:
    if len(title) > _LONGEST_TITLE:
        title, text = f"{title[:_LONGEST_TITLE]}…", f"{title}\n{text}"
    is_long = len(text) > _LONGEST_TEXT or text.count("\n") >= _MOST_LINES
    paragraphs = [f"<b>{html.escape(title, quote=False)}</b>"]
    if text and not is_long:
        paragraphs.append(html.escape(text, quote=False))
    box.setOption(QMessageBox.Option.DontUseNativeDialog)
    box.setTextFormat(Qt.TextFormat.RichText)
    box.setText("".join(f"<p style='white-space: pre-wrap'>{each}</p>" for each in paragraphs))
    if is_long and isinstance(grid := box.layout(), QGridLayout):
        whole = text_area("The whole message", lines=12, code=False)
        whole.setReadOnly(True)
        whole.setPlainText(text[:_MOST_SCROLLED])
        whole.setMinimumWidth(460)
        grid.addWidget(whole, 1, 1, 1, -1)


async def pick_files(
    parent: QWidget, title: str, start: str, kinds: str = "", *, save: bool = False
) -> list[Path]:
    dialog = _file_dialog(parent, title, start, kinds)
    dialog.setAcceptMode(dialog.AcceptMode.AcceptSave if save else dialog.AcceptMode.AcceptOpen)
    dialog.setFileMode(dialog.FileMode.AnyFile if save else dialog.FileMode.ExistingFiles)
    return [Path(name) for name in dialog.selectedFiles()] if await shown(dialog) else []


async def pick_folder(parent: QWidget, title: str, start: str) -> Path | None:
    dialog = _file_dialog(parent, title, start)
    dialog.setFileMode(dialog.FileMode.Directory)
    dialog.setOption(dialog.Option.ShowDirsOnly)
    return Path(dialog.selectedFiles()[0]) if await shown(dialog) else None


def _file_dialog(parent: QWidget, title: str, start: str, kinds: str = "") -> QFileDialog:
    """Where the desktop has none and Qt's own is used, its arrows are black in either theme."""
    dialog = QFileDialog(parent, title, start, kinds)
    for arrow in dialog.findChildren(QToolButton):
        if glyph := _ARROWS.get(arrow.objectName()):
            arrow.setIcon(theme.icon(glyph))
    return dialog


class FormDialog(QDialog):
    """A form above its buttons. It fits the screen, and the form scrolls if it must.

    It stays open, with the reason, if `apply` raises ValueError. An `EntryError` is also shown at
    its field.
    """

    def __init__(self, parent: QWidget, title: str, verb: str | None) -> None:
        super().__init__(parent)
        self.setWindowTitle(title)
        self.problem = label(wrap=True)
        self.problem.hide()
        self.ok = button(verb or "Close", self.submit, primary=True)
        self.ok.setDefault(True)
        self.cancel = button("Cancel", self.reject)
        if verb is None:
            self.cancel.hide()
        self._applying: asyncio.Task[None] | None = None
        self._body: Scrolling | None = None

    def lay_out(self, body: QLayout | QWidget, *extras: Part) -> None:
        buttons = row(*extras, None, self.cancel, self.ok)
        self._body = Scrolling(body)
        self.setLayout(column((self._body, 1), self.problem, buttons, margin=14, spacing=12))

    def showEvent(self, event: QShowEvent) -> None:
        if self._body is not None and not event.spontaneous():
            # Wrapped text needs a height that is known only now that there is a width.
            body, frame = self._body, self.size() - self._body.size()
            title = self.fontMetrics().horizontalAdvance(self.windowTitle()) + _BESIDE_A_TITLE
            width = max(body.width(), body.content.minimumSizeHint().width(), title)
            has_a_size = self.testAttribute(Qt.WidgetAttribute.WA_Resized)
            height = body.height() if has_a_size else body.height_wanted(width)
            self.resize(width + frame.width(), height + frame.height())
            super().showEvent(event)
            fit_to_screen(self)

    def refuse(self, error: ValueError) -> None:
        lines = sentence(error).splitlines()
        say(self.problem, "\n".join([*lines[:3], *lines[3:][-1:]])[:900], bad=True)
        if isinstance(error, EntryError):
            error.entry.flag(sentence(error.cause))
            error.entry.reveal()

    async def apply(self) -> None:
        return

    def submit(self) -> None:
        if self._applying is None and self.isVisible():  # A dismissed one is about to be deleted.
            self._applying = spawn(self._submit())

    def reject(self) -> None:
        """What is being applied may be past stopping, and then the dialog is accepted after all."""
        if self._applying is None or self._applying.done():
            super().reject()
        else:
            self._applying.cancel()
            self._applying.add_done_callback(lambda _: self.reject() if self.isVisible() else None)

    async def _submit(self) -> None:
        self.ok.setEnabled(False)
        say(self.problem, "")
        for entry in self.findChildren(Entry):
            entry.unflag()
        try:
            await self.apply()
        except ValueError as error:
            self.refuse(error)
        else:
            self.accept()
        finally:
            self._applying = None
            self.ok.setEnabled(True)
