"""Tasks and dialogs. No dialog runs a loop of its own, so work flows while one is open."""

import asyncio
import logging
from collections.abc import Coroutine, Sequence
from pathlib import Path
from typing import Any

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QApplication, QDialog, QFileDialog, QLayout, QMessageBox, QWidget

from gui.common.widgets import Part, button, column, label, restyle, row, say
from scheduler.model.errors import InputError
from scheduler.system.logs import log_path

log = logging.getLogger("sluiceway")
_tasks: set[asyncio.Task[Any]] = set()
_reporting = asyncio.Lock()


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
        spawn(ask(QApplication.activeWindow(), "That did not work", sentence(error), ["OK"]))
    elif error is not None:
        report_unexpected(error)


def sentence(error: Exception) -> str:
    text = str(error)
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
                await ask(
                    QApplication.activeWindow(), "Something unexpected went wrong", text, ["OK"]
                )

    spawn(show())


async def shown(dialog: QDialog) -> int:
    """The dialog can be read until the caller next awaits."""
    done: asyncio.Future[int] = asyncio.get_running_loop().create_future()
    dialog.finished.connect(lambda result: None if done.done() else done.set_result(result))
    dialog.open()
    try:
        return await done
    finally:
        dialog.hide()
        dialog.deleteLater()


async def ask(
    parent: QWidget | None, title: str, text: str, answers: Sequence[str], *, escape: int = -1
) -> str:
    """The first answer is the default, and closing the box gives the one at `escape`."""
    box = QMessageBox(parent)
    box.setWindowTitle("Sluiceway")
    box.setTextFormat(Qt.TextFormat.PlainText)
    box.setText(f"{title}\n\n{text[:3000]}")
    buttons = [box.addButton(answer, QMessageBox.ButtonRole.ActionRole) for answer in answers]
    restyle(buttons[0], "role", "primary")
    box.setDefaultButton(buttons[0])
    box.setEscapeButton(buttons[escape])
    await shown(box)
    clicked = box.clickedButton()
    return next((a for a, b in zip(answers, buttons, strict=True) if b is clicked), answers[escape])


async def pick_files(
    parent: QWidget, title: str, start: str, kinds: str = "", *, save: bool = False
) -> list[Path]:
    dialog = QFileDialog(parent, title, start, kinds)
    dialog.setAcceptMode(dialog.AcceptMode.AcceptSave if save else dialog.AcceptMode.AcceptOpen)
    dialog.setFileMode(dialog.FileMode.AnyFile if save else dialog.FileMode.ExistingFiles)
    return [Path(name) for name in dialog.selectedFiles()] if await shown(dialog) else []


class FormDialog(QDialog):
    """It stays open, with the reason, if `apply` raises ValueError."""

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

    def lay_out(self, body: QLayout | QWidget, *extras: Part) -> None:
        buttons = row(*extras, None, self.cancel, self.ok)
        self.setLayout(column((body, 1), self.problem, buttons, margin=14, spacing=10))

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
        try:
            await self.apply()
        except ValueError as error:
            lines = sentence(error).splitlines()
            say(self.problem, "\n".join([*lines[:3], *lines[3:][-1:]])[:900], bad=True)
        else:
            self.accept()
        finally:
            self._applying = None
            self.ok.setEnabled(True)
