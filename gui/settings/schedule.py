"""The editor of a run's schedule: other limits, or a pause, at set times of the week."""

import re
from collections.abc import Callable
from typing import Any

import msgspec
from PySide6.QtWidgets import QCheckBox, QFrame, QWidget

from gui.common.async_dialogs import FormDialog
from gui.common.open_run import OpenRun
from gui.common.settings_fields import parse_field, show_field
from gui.common.widgets import button, chip, choice, choose, column, label, line, row
from gui.settings.timed import LIMITS, time_box
from scheduler.api.commands import ChangeSettings
from scheduler.model.errors import InputError
from scheduler.model.local_time import DAYS, parse_day
from scheduler.model.settings import SettingError, Settings

_HELP = (
    "Times are this computer's. A limit that is left empty stays as usual. Write a rate as, for "
    "example, 3000/min. Where entries overlap, the lower one in this list wins."
)


class Entry(QFrame):
    """The fields of one entry."""

    def __init__(
        self, stated: dict[str, Any], lanes: list[str], remove: Callable[["Entry"], None]
    ) -> None:
        super().__init__()
        self.setProperty("role", "card")
        self.start, self.end = time_box("From", stated["from"]), time_box("To", stated["to"])
        self.days = {day: chip(day.capitalize(), lambda: None) for day in DAYS}
        chosen = set(map(parse_day, stated.get("days") or DAYS))
        for day, box in self.days.items():
            box.setChecked(parse_day(day) in chosen)
        names = dict.fromkeys(filter(None, [*lanes, stated.get("lane")]))
        self.lane = choice("Lane", [(None, "Whole run"), *((name, name) for name in names)])
        self.lane.setMaximumWidth(self.fontMetrics().horizontalAdvance("x") * 26)
        choose(self.lane, stated.get("lane"))
        self.fields = {
            name: line(title, "as usual", show_field(name, stated.get(name)))
            for name, title in LIMITS.items()
        }
        self.paused = QCheckBox("Paused")
        self.paused.setChecked(bool(stated.get("paused")))
        self.remove = chip("Remove", lambda: remove(self), checkable=False)
        when = row(label("From"), self.start, label("to"), self.end, *self.days.values(), spacing=4)
        limits = [part for name, box in self.fields.items() for part in (label(LIMITS[name]), box)]
        what = row(self.lane, *limits, self.paused, spacing=6)
        self.setLayout(column(row(when, None, self.remove), what, margin=8))

    def stated(self) -> dict[str, Any]:
        """Raises ValueError."""
        if not (days := [day for day, box in self.days.items() if box.isChecked()]):
            raise ValueError("choose at least one day")
        fields = {name: parse_field(name, box.text()) for name, box in self.fields.items()}
        if not self.paused.isChecked() and all(value is None for value in fields.values()):
            raise ValueError("give it a limit, or tick Paused")
        fields |= {
            "from": self.start.text(),
            "to": self.end.text(),
            "days": days if len(days) < len(DAYS) else None,
            "lane": self.lane.currentData(),
            "paused": self.paused.isChecked() or None,
        }
        return {name: value for name, value in fields.items() if value is not None}


class ScheduleDialog(FormDialog):
    """It replaces the whole schedule."""

    def __init__(self, parent: QWidget, run: OpenRun, settings: Settings, lanes: list[str]) -> None:
        super().__init__(parent, "Schedule", "Apply")
        self._run, self._lanes, self._box = run, lanes, column()
        self.entries: list[Entry] = []
        self.add = button("Add an entry", self._add)
        for stated in msgspec.to_builtins(settings.schedule) or [None]:
            self._add(stated)
        self.lay_out(column(self._box, label(_HELP, "faint", wrap=True), None), self.add)
        self.resize(760, 400)

    async def apply(self) -> None:
        schedule = []
        for number, entry in enumerate(self.entries, 1):
            try:
                schedule.append(entry.stated())
            except ValueError as error:
                raise InputError(f"entry {number}: {error}") from None
        try:
            await self._run.apply(ChangeSettings({"schedule": schedule or None}))
        except SettingError as error:
            place = re.search(r"\[(\d+)]", error.path)
            which = f"entry {int(place[1]) + 1}: " if place else ""
            raise InputError(which + error.cause) from None

    def _add(self, stated: dict[str, Any] | None = None) -> None:
        entry = Entry(stated or {"from": "19:00", "to": "07:00"}, self._lanes, self._remove)
        self.entries.append(entry)
        self._box.addWidget(entry)

    def _remove(self, entry: Entry) -> None:
        self.entries.remove(entry)
        entry.deleteLater()
