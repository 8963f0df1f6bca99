"""A box that holds one limit. What it shows is what binds, or else it is marked as wrong."""

import asyncio
import re
from decimal import Decimal
from typing import Any

import shiboken6
from PySide6.QtCore import QEvent, Qt, QTimer, Signal
from PySide6.QtGui import QKeyEvent, QKeySequence
from PySide6.QtWidgets import QLineEdit

from gui.common.async_dialogs import sentence, spawn
from gui.common.open_run import Fetcher, OpenRun
from gui.common.settings_fields import parse_field, show_field
from gui.common.widgets import restyle
from scheduler.api.commands import SetLimits
from scheduler.api.queries import EffectOf
from scheduler.model.settings import SettingError

_TYPING_PAUSE = 0.4
_STEPPING_PAUSE_MS = 250  # A key that is held down makes one change, not dozens.
_NUMBER = re.compile(r"[0-9]+(?:,[0-9]{3})*(?:\.[0-9]+)?")
_STEPS = {Qt.Key.Key_Up: 1, Qt.Key.Key_Down: -1, Qt.Key.Key_PageUp: 10, Qt.Key.Key_PageDown: -10}
_FIRST_VALUES = {"slots": "1", "rates": "60/min", "tokens": "10000/min", "budget": "$1"}


def stepped(text: str, steps: int) -> str:
    """The first number moves by its second digit, and stays above zero."""
    if not (match := _NUMBER.search(text)):
        return text
    value = Decimal(match[0].replace(",", ""))
    least = Decimal(1).scaleb(int(value.as_tuple().exponent))
    for _ in range(abs(steps)):
        step = max(Decimal(10) ** ((value if steps > 0 else value - least).adjusted() - 1), least)
        value = value + step if steps > 0 else max(value - step, least)
    return f"{text[: match.start()]}{value:f}{text[match.end() :]}"


class LimitField(QLineEdit):
    """Enter or leaving it applies what was typed, Esc takes that back, and arrow keys step it."""

    said = Signal(str, bool)  # what its entry would do, or whether and why it is wrong

    def __init__(self, run: OpenRun, lane: str | None, field: str, title: str) -> None:
        super().__init__()
        self.setAccessibleName(f"{title} of {lane or 'the whole run'}")
        self.setPlaceholderText("no limit")
        self.setProperty("role", "limit")
        self._run, self._lane, self._field = run, lane, field
        self._in_force = ""
        self._applying = asyncio.Lock()
        self._forecast = Fetcher(self._show_effect)
        self._stepping = QTimer(self, singleShot=True, interval=_STEPPING_PAUSE_MS)
        self._stepping.timeout.connect(self._apply_soon)
        self.textEdited.connect(self._forecast.restart)
        self.editingFinished.connect(self._apply_soon)

    def show_limit(self, value: object) -> None:
        """What the user is typing is left alone."""
        self._in_force = show_field(self._field, value)
        if not self.isModified() and self.text() != self._in_force:
            self.setText(self._in_force)
            self.setCursorPosition(0)

    async def apply(self) -> bool:
        """False if the entry is wrong, and so another limit is in force."""
        async with self._applying:
            if not shiboken6.isValid(self) or not self.isModified():  # Its run may have closed.
                return True
            self.stop()
            typed, problem = self.text(), None
            try:
                await self._run.apply(SetLimits(self._changes(), self._lane))
            except ValueError as error:
                problem = error
            if not shiboken6.isValid(self):
                return True
            if self.text() == typed:
                self.setModified(problem is not None)
                self._judge(problem, "")
            return problem is None

    def stop(self) -> None:
        self._forecast.stop()
        self._stepping.stop()

    def event(self, event: QEvent) -> bool:
        """With nothing typed, Undo and Redo are the window's."""
        if event.type() is QEvent.Type.ShortcutOverride and not self.isModified():
            assert isinstance(event, QKeyEvent)
            keys = QKeySequence.StandardKey
            if event.matches(keys.Undo) or event.matches(keys.Redo):
                return False
        return super().event(event)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        key = Qt.Key(event.key())
        if key == Qt.Key.Key_Escape:
            self.stop()
            self.setText(self._in_force)
            self._judge(None, "")
        elif key in _STEPS:
            text = self.text().strip()
            self.setText(stepped(text, _STEPS[key]) if text else _FIRST_VALUES[self._field])
            self.setModified(True)
            self._stepping.start()
        else:
            super().keyPressEvent(event)

    def _apply_soon(self) -> None:
        if self.isModified():
            spawn(self.apply())

    def _changes(self) -> dict[str, Any]:
        """Raises ValueError."""
        text = self.text()
        is_unlimited = text.strip().lower() in ("no limit", "none", "unlimited")
        return {self._field: parse_field(self._field, "" if is_unlimited else text)}

    def _judge(self, problem: ValueError | None, effect: str) -> None:
        restyle(self, "bad", problem is not None)
        if problem is not None:
            cause = problem.cause if isinstance(problem, SettingError) else problem
            in_force = (
                f"{self._in_force} is still in force" if self._in_force else "No limit is set"
            )
            effect = f"{sentence(cause).rstrip('.')}. {in_force}."
        self.said.emit(effect, problem is not None)

    async def _show_effect(self) -> None:
        await asyncio.sleep(_TYPING_PAUSE)
        try:
            effect = await self._run.query(EffectOf(self._changes(), self._lane))
        except ValueError as error:
            self._judge(error, "")
        else:
            self._judge(None, f"{effect} Press Enter to apply.".strip())
