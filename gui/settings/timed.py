"""Asking for a pause or a limit that ends by itself."""

import time
from datetime import datetime, timedelta

from PySide6.QtCore import QTime
from PySide6.QtWidgets import QRadioButton, QSpinBox, QTimeEdit, QWidget

from gui.common.async_dialogs import FormDialog
from gui.common.open_run import OpenRun
from gui.common.settings_fields import parse_field, show_field
from gui.common.widgets import choice, choose, column, form, label, line, row
from scheduler.api.commands import Pause, SetLimits
from scheduler.api.snapshots import LaneSnapshot
from scheduler.model.errors import InputError
from scheduler.model.local_time import parse_time_of_day
from scheduler.model.settings import SettingError

LIMITS = {"rates": "Rate", "slots": "Slots", "tokens": "Tokens"}


def time_box(name: str, text: str) -> QTimeEdit:
    seconds = parse_time_of_day(text)
    box = QTimeEdit()
    box.setAccessibleName(name)
    box.setDisplayFormat("HH:mm:ss" if seconds % 60 else "HH:mm")
    box.setTime(QTime(0, 0).addSecs(seconds))
    box.setWrapping(True)
    return box


def next_occurrence(hour: int, minute: int, now: float) -> float:
    """By the local calendar, so that a change of daylight saving on the way is allowed for."""
    today = datetime.fromtimestamp(now).replace(hour=hour, minute=minute, second=0, microsecond=0)
    days = (today + timedelta(days=ahead) for ahead in range(2))
    moments = (day.replace(fold=fold).timestamp() for day in days for fold in (0, 1))
    return next(moment for moment in moments if moment > now)


class When(QWidget):
    """For so long, or until a time of day."""

    def __init__(self) -> None:
        super().__init__()
        self.is_for, self.is_until = QRadioButton("&For"), QRadioButton("&Until")
        self.amount = QSpinBox(minimum=1, maximum=999, value=10)
        self.amount.setAccessibleName("How long")
        self.unit = choice("Unit", [(1, "seconds"), (60, "minutes"), (3600, "hours")])
        self.time = time_box("Until", time.strftime("%H:00", time.localtime(time.time() + 3600)))
        choose(self.unit, 60)
        self.is_for.setChecked(True)
        for changed in (self.amount.valueChanged, self.unit.currentIndexChanged):
            changed.connect(lambda: self.is_for.setChecked(True))
        self.time.timeChanged.connect(lambda: self.is_until.setChecked(True))
        self.is_for.setMinimumWidth(self.is_until.sizeHint().width())
        rows = row(self.is_for, self.amount, self.unit, None), row(self.is_until, self.time, None)
        self.setLayout(column(*rows))

    def until(self) -> float:
        if self.is_until.isChecked():
            return next_occurrence(self.time.time().hour(), self.time.time().minute(), time.time())
        self.amount.interpretText()
        return float(time.time() + self.amount.value() * self.unit.currentData())


class PauseFor(FormDialog):
    """Pauses a lane, or the run, until it resumes by itself."""

    def __init__(self, parent: QWidget, run: OpenRun, lane: str | None) -> None:
        super().__init__(parent, "Pause for a while", "Pause")
        self._run, self._lane, self.when = run, lane, When()
        text = f"Pause {lane or 'the whole run'}. It then resumes by itself."
        self.lay_out(column(label(text, wrap=True), self.when))
        self.when.amount.setFocus()
        self.when.amount.selectAll()

    async def apply(self) -> None:
        await self._run.apply(Pause(self._lane, until=self.when.until()))


class LimitFor(FormDialog):
    """Changes the limits of a lane, or of the run, until they go back by themselves."""

    def __init__(self, parent: QWidget, run: OpenRun, lane: LaneSnapshot) -> None:
        super().__init__(parent, "Change a limit for a while", "Change")
        self._run, self._lane, self.when = run, lane, When()
        self.fields = {
            name: line(title, "no limit", show_field(name, getattr(lane.limits, name)))
            for name, title in LIMITS.items()
            if name != "tokens" or lane.counts_tokens
        }
        text = f"The limits of {lane.name or 'the whole run'} then go back to the usual ones."
        for timed in (each for each in lane.timed if each.field in LIMITS):
            instead = "or the schedule's" if timed.is_scheduled else "not the one shown"
            text += f" The usual {LIMITS[timed.field].lower()}: {timed.afterwards}, {instead}."
        fields = form(*((LIMITS[name], box) for name, box in self.fields.items()))
        self.lay_out(column(fields, self.when, label(text, "faint", wrap=True), spacing=12))
        self.fields["rates"].selectAll()

    async def apply(self) -> None:
        typed = {name: parse_field(name, box.text()) for name, box in self.fields.items()}
        limits = self._lane.limits
        changes = {name: v for name, v in typed.items() if v != (getattr(limits, name) or None)}
        if not changes:
            raise InputError("those are the limits already: change one of them")
        try:
            await self._run.apply(SetLimits(changes, self._lane.name, until=self.when.until()))
        except SettingError as error:
            raise InputError(error.cause) from None
