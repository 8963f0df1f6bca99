"""The limits of one lane, or of the run: fields that apply live, and gauges."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import Any

from PySide6.QtCore import Qt
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QFrame, QGridLayout, QLineEdit, QToolButton

from gui.common.async_dialogs import sentence, spawn
from gui.common.settings_fields import parse_field, show_field
from gui.common.theme import theme
from gui.common.widgets import Elided, Gauge, column, label, line, restyle, row, say, tip
from scheduler.core.limiter import Limiter
from scheduler.core.limits import Unit
from scheduler.engine.reasons import describe_wait
from scheduler.model.settings import EVERY_LANE, Rules, SettingError
from scheduler.model.wording import dollars
from scheduler.session import forecasts
from scheduler.session.actions import Operator
from scheduler.session.session import Session
from scheduler.system.clock import monotonic

_FIELDS = {"slots": "no limit", "rates": "e.g. 50/min", "burst": "none", "tokens": "e.g. 90000/min"}
_TYPING_PAUSE = 0.3


class LaneCard(QFrame):
    def __init__(self, run: Session, name: str | None, open_settings: Callable[[], object]) -> None:
        super().__init__()
        self.setProperty("role", "card")
        self._run, self._name, self._operator = run, name, Operator(run)
        core, title = run.engine.core, name or "Whole run"
        self._limiter: Limiter = core.lane_named[name].limiter if name else core.limiter
        self.fields: dict[str, QLineEdit] = {}
        for field, hint in _FIELDS.items():
            edit = self.fields[field] = line(f"{title} {field}", hint)
            edit.textEdited.connect(partial(self._typed, field))
            edit.editingFinished.connect(partial(self._apply, field))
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
        self._forecasting: asyncio.Task[None] | None = None
        self._looks: object = None
        heading = Elided(title, "strong")
        heading.setToolTip(tip(title))
        header = row((heading, 1), self.pause, self._settings, spacing=2)
        self.setLayout(
            column(
                header, self._grid(), self._gauge_box, self.hint, self._state, margin=8, spacing=4
            )
        )
        self.pause.setVisible(name is not None)
        self.hint.hide()
        self.refresh()

    def refresh(self) -> None:
        limiter, core, now = self._limiter, self._run.engine.core, monotonic()
        rules = self._rules()
        for field, edit in self.fields.items():
            text = show_field(field, getattr(rules, field))
            if not edit.isModified() and edit.text() != text:
                edit.setText(text)
        adaptive = limiter.adaptive
        slots = min(
            filter(None, (limiter.limits.slots, adaptive.slots if adaptive else 0)), default=None
        )
        self._slots.show_use(
            limiter.active,
            slots,
            f"{limiter.active} of {slots} in use" if slots else f"{limiter.active} in use",
        )
        counts_tokens = bool(rules.tokens) or Unit.TOKENS in limiter.sliding_by_unit
        self._tokens_label.setVisible(counts_tokens)
        self.fields["tokens"].setVisible(counts_tokens)
        self._show_gauges(self._uses(now))
        lane = core.lane_named.get(self._name or "")
        stop = lane and (limiter.stop(now) or lane.breaker_wait(now))
        lasts = stop and stop.until - now > 0.5
        say(
            self._state,
            describe_wait(stop, core, now) if stop and lasts else "",
            bad=not limiter.paused,
        )
        if (looks := (bool(lasts), theme.dark)) != self._looks:
            self._looks = looks
            self.pause.setIcon(theme.icon("play" if lasts else "pause"))
            self.pause.setToolTip("Resume this lane" if lasts else "Pause this lane")
            self.pause.setAccessibleName(f"{'Resume' if lasts else 'Pause'} {self._name}")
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

    def _rules(self) -> Rules:
        settings = self._run.engine.settings
        if self._name is None:
            return settings
        return settings.lanes.get(self._name) or settings.lanes.get(EVERY_LANE) or Rules()

    def _uses(self, now: float) -> list[tuple[float, float, str]]:
        limiter, uses = self._limiter, []
        for unit, sliding in limiter.sliding_by_unit.items():
            noun = f" {unit.label}" if unit else ""
            for rate, used in sliding.usage(now):
                origin = "set" if rate in limiter.limits.windows()[unit] else "our share"
                uses.append((used, rate.amount, f"{used:,} of {rate}{noun}, {origin}"))
        for advertised in limiter.advertised_limits.values():
            used = advertised.used(now)
            noun = f" {advertised.unit.label}" if advertised.unit else ""
            uses.append(
                (
                    used,
                    advertised.limit,
                    f"{used:,} of {advertised.rate or advertised.limit}{noun}, advertised",
                )
            )
        if limiter.adaptive and limiter.adaptive.rate:
            uses.append((0, 1, f"Adapted to {limiter.adaptive.rate:.3g}/s"))
        budget = self._run.engine.core.budget
        if self._name is None and budget.cap is not None:
            charged = budget.charged
            text = f"{dollars(charged.confirmed)} spent of the {dollars(budget.cap)} budget"
            money = [(charged.confirmed, budget.cap, text)]
            if charged.estimated:
                money.append(
                    (charged.total, budget.cap, f"+ {dollars(charged.estimated)} estimated")
                )
            return [*uses, *money]
        return list(uses)

    def _show_gauges(self, uses: list[tuple[float, float, str]]) -> None:
        while len(self._gauges) < len(uses):
            self._gauges.append(Gauge())
            self._gauge_box.addWidget(self._gauges[-1])
        for index, gauge in enumerate(self._gauges):
            gauge.setVisible(index < len(uses))
            if index < len(uses):
                gauge.show_use(*uses[index])

    def _changes(self, field: str) -> dict[str, Any] | None:
        """None, with the field flagged, if its text is not valid."""
        edit = self.fields[field]
        try:
            changes = {field: parse_field(field, edit.text())}
            if field == "rates" and not changes[field]:
                changes["burst"] = None
            if field == "slots" and self._name is None and not changes[field]:
                raise ValueError("the run needs a number of slots")
            self._run.engine.settings.changed(changes, self._name)
        except ValueError as error:
            restyle(edit, "bad", True)
            cause = ValueError(error.cause) if isinstance(error, SettingError) else error
            say(self.hint, f"{sentence(cause)}. Nothing has changed.", bad=True)
            return None
        restyle(edit, "bad", False)
        return changes

    def _typed(self, field: str, _: str) -> None:
        async def forecast() -> None:
            await asyncio.sleep(_TYPING_PAUSE)
            if (changes := self._changes(field)) is not None:
                effect = await forecasts.effect_of(self._run, changes, self._name)
                say(self.hint, f"{effect} Press Enter to apply.".strip())

        self.stop()
        self._forecasting = spawn(forecast())

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() != Qt.Key.Key_Escape:
            super().keyPressEvent(event)
            return
        self.stop()
        for edit in self.fields.values():
            edit.setModified(False)
            restyle(edit, "bad", False)
        say(self.hint, "")
        self.refresh()

    def stop(self) -> None:
        if self._forecasting is not None:
            self._forecasting.cancel()

    def _apply(self, field: str) -> None:
        if not self.fields[field].isModified():
            return
        self.stop()
        if (changes := self._changes(field)) is not None:
            self._operator.change(changes, self._name)
            self.fields[field].setModified(False)
            say(self.hint, "")
            self.refresh()

    def _toggle(self) -> None:
        stopped = isinstance(self._looks, tuple) and self._looks[0]
        (self._operator.resume if stopped else self._operator.pause)(self._name)
        self.refresh()
