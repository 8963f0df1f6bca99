"""The limits of one lane, or of the run: fields that apply live, and gauges."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import Any

import shiboken6
from PySide6.QtCore import Qt
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QFrame, QGridLayout, QLineEdit, QToolButton

from gui.common.async_dialogs import sentence, spawn
from gui.common.open_run import Fetcher, OpenRun
from gui.common.settings_fields import parse_field, show_field
from gui.common.theme import theme
from gui.common.widgets import Elided, Gauge, column, label, line, restyle, row, say, tip
from scheduler.api import snapshots
from scheduler.api.commands import ChangeSettings, Pause, Resume
from scheduler.api.queries import EffectOf
from scheduler.model.settings import SettingError

_FIELDS = {"slots": "no limit", "rates": "e.g. 50/min", "burst": "none", "tokens": "e.g. 90000/min"}
_TYPING_PAUSE = 0.3


class LaneCard(QFrame):
    """Shows one `LaneSnapshot`. A field that is being edited is left alone."""

    def __init__(
        self, run: OpenRun, lane: snapshots.LaneSnapshot, open_settings: Callable[[], object]
    ) -> None:
        super().__init__()
        self.setProperty("role", "card")
        self._run, self._lane, self._name = run, lane, lane.name
        title = lane.name or "Whole run"
        self.fields: dict[str, QLineEdit] = {}
        for field, hint in _FIELDS.items():
            edit = self.fields[field] = line(f"{title} {field}", hint)
            edit.textEdited.connect(partial(self._typed, field))
            edit.editingFinished.connect(partial(self._finished_editing, field))
        self.fields["burst"].setToolTip("Spread starts evenly, with at most this many together")
        self.pause, self._settings = QToolButton(), QToolButton()
        self.pause.clicked.connect(self._toggle)
        self._settings.clicked.connect(lambda: open_settings())
        self._settings.setAccessibleName(f"Settings of {title}")
        self._settings.setToolTip("More settings")
        for tool in (self.pause, self._settings):
            tool.setProperty("role", "small")
        self.hint, self._state = label(wrap=True), label(wrap=True)
        self._slots, self._tokens_label = Gauge(), label("Tokens", "faint")
        self._gauges: list[Gauge] = []
        self._gauge_box = column(spacing=3)
        self._typed_in = "slots"
        self._forecast = Fetcher(self._show_effect)
        self._looks: object = None
        heading = Elided(title, "strong")
        heading.setToolTip(tip(title))
        header = row((heading, 1), self.pause, self._settings, spacing=2)
        self.setLayout(
            column(
                header, self._grid(), self._gauge_box, self.hint, self._state, margin=8, spacing=4
            )
        )
        self.pause.setVisible(lane.name is not None)
        self.hint.hide()
        self.show_lane(lane)

    def show_lane(self, lane: snapshots.LaneSnapshot) -> None:
        self._lane, is_stopped = lane, bool(lane.stopped_by)
        for field, edit in self.fields.items():
            text = show_field(field, getattr(lane.limits, field))
            if not edit.isModified() and edit.text() != text:
                edit.setText(text)
        self._slots.show_use(lane.slots.used, lane.slots.limit, lane.slots.text)
        self._tokens_label.setVisible(lane.counts_tokens)
        self.fields["tokens"].setVisible(lane.counts_tokens)
        self._show_gauges(lane.gauges)
        say(self._state, lane.stopped_by, bad=not lane.is_paused)
        if (looks := (is_stopped, theme.dark)) != self._looks:
            self._looks = looks
            self.pause.setIcon(theme.icon("play" if is_stopped else "pause"))
            self.pause.setToolTip("Resume this lane" if is_stopped else "Pause this lane")
            self.pause.setAccessibleName(f"{'Resume' if is_stopped else 'Pause'} {self._name}")
            self._settings.setIcon(theme.icon("sliders"))

    def _grid(self) -> QGridLayout:
        grid, narrow = QGridLayout(), self.fontMetrics().horizontalAdvance("no limit") + 18
        grid.setSpacing(4)
        self.fields["slots"].setFixedWidth(narrow)
        self.fields["burst"].setFixedWidth(narrow * 3 // 4)
        grid.addWidget(label("Slots", "faint"), 0, 0)
        grid.addLayout(row(self.fields["slots"], (self._slots, 1), spacing=4), 0, 1)
        grid.addWidget(label("Rate", "faint"), 1, 0)
        burst = (label("Burst", "faint"), self.fields["burst"])
        grid.addLayout(row((self.fields["rates"], 1), *burst, spacing=4), 1, 1)
        grid.addWidget(self._tokens_label, 2, 0)
        grid.addWidget(self.fields["tokens"], 2, 1)
        grid.setColumnMinimumWidth(0, self.fontMetrics().horizontalAdvance("Tokens") + 2)
        return grid

    def _show_gauges(self, uses: list[snapshots.Gauge]) -> None:
        while len(self._gauges) < len(uses):
            self._gauges.append(Gauge())
            self._gauge_box.addWidget(self._gauges[-1])
        for index, gauge in enumerate(self._gauges):
            gauge.setVisible(index < len(uses))
            if index < len(uses):
                gauge.show_use(uses[index].used, uses[index].limit, uses[index].text)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() != Qt.Key.Key_Escape:
            super().keyPressEvent(event)
            return
        self.stop()
        for edit in self.fields.values():
            edit.setModified(False)
            restyle(edit, "bad", False)
        say(self.hint, "")
        self.show_lane(self._lane)

    def stop(self) -> None:
        self._forecast.stop()

    def _changes(self, field: str) -> dict[str, Any]:
        """Raises ValueError."""
        return {field: parse_field(field, self.fields[field].text())}

    def _flag(self, field: str, error: ValueError) -> None:
        restyle(self.fields[field], "bad", True)
        cause = ValueError(error.cause) if isinstance(error, SettingError) else error
        say(self.hint, f"{sentence(cause)}. Nothing has changed.", bad=True)

    def _typed(self, field: str, _: str) -> None:
        self._typed_in = field
        self._forecast.restart()

    async def _show_effect(self) -> None:
        await asyncio.sleep(_TYPING_PAUSE)
        field = self._typed_in
        try:
            effect = await self._run.query(EffectOf(self._changes(field), self._name))
        except ValueError as error:
            self._flag(field, error)
        else:
            restyle(self.fields[field], "bad", False)
            say(self.hint, f"{effect} Press Enter to apply.".strip())

    def _finished_editing(self, field: str) -> None:
        if self.fields[field].isModified():
            self.stop()
            spawn(self._apply(field))

    async def _apply(self, field: str) -> None:
        if not shiboken6.isValid(self):  # It lost the focus because its run was being closed.
            return
        edit = self.fields[field]
        typed = edit.text()
        try:
            await self._run.apply(ChangeSettings(self._changes(field), self._name))
        except ValueError as error:
            if shiboken6.isValid(self):  # The run may have been closed meanwhile.
                self._flag(field, error)
            return
        if shiboken6.isValid(self) and edit.text() == typed:
            edit.setModified(False)
            restyle(edit, "bad", False)
            say(self.hint, "")

    def _toggle(self) -> None:
        lane = self._lane
        resume = Resume(lane.name, even_if_throttled=not lane.is_paused)
        spawn(self._run.apply(resume if lane.stopped_by else Pause(lane.name)))
