"""One lane, or the whole run: its state, its counts, and its limits with their gauges."""

from functools import partial

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QKeyEvent, QMouseEvent, QPixmap
from PySide6.QtWidgets import QCheckBox, QFrame, QMenu, QWidget

from gui.common.async_dialogs import spawn
from gui.common.open_run import OpenRun
from gui.common.plots.drawings import lane_colour
from gui.common.theme import theme
from gui.common.widgets import (
    Elided,
    Meter,
    chip,
    column,
    label,
    menu_button,
    restyle,
    row,
    say,
    tip,
)
from gui.console.lane_words import TITLES, counts_text, severity, timed_text
from gui.console.limit_field import LimitField
from scheduler.api.commands import SetLimits
from scheduler.api.snapshots import Gauge, LaneSnapshot, Status

_LONGEST_STATE = 200


class LimitRow(QWidget):
    """A limit's name, how much of it is in use, and its field, above a meter."""

    def __init__(self, title: str, field: LimitField) -> None:
        super().__init__()
        self._use, self._meter = Elided("", "faint"), Meter()
        self._use.setAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
        field.setFixedWidth(self.fontMetrics().horizontalAdvance("600000/min") + 22)
        self.setLayout(column(row(label(title), (self._use, 1), field), self._meter, spacing=2))

    def show_use(self, gauge: Gauge | None) -> None:
        self._use.setText(gauge.text if gauge else "")
        self._meter.setVisible(bool(gauge and gauge.limit))
        self._meter.show_share(gauge.share if gauge else 0)


class LaneCard(QFrame):
    """Shows a `LaneSnapshot`. Its buttons ask the window for a command on its lane."""

    asked = Signal(str, object)  # a command, and the lane's name or None
    clicked = Signal(object)

    def __init__(self, run: OpenRun, lane: LaneSnapshot) -> None:
        super().__init__()
        self.setProperty("role", "card")
        self._run, self._lane, name = run, lane, lane.name
        self.setAccessibleName(name or "Whole run")
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.fields = {
            field: LimitField(run, name, field, title)
            for field, title in TITLES.items()
            if name is None or field != "budget"
        }
        self._rows = {field: LimitRow(TITLES[field], box) for field, box in self.fields.items()}
        self.spread = QCheckBox()
        self.spread.setProperty("role", "switch")
        self.spread.setToolTip("Otherwise all that the rate allows may start at once.")
        self.pause = chip("", self._toggle_pause, checkable=False)
        self.lift = chip("", self._lift, checkable=False)
        self.found = label("", "faint", wrap=True)
        self.keep = chip("Keep", partial(self._ask, "keep_found"), checkable=False)
        self.keep.setToolTip("Make the limit that was found a setting of this lane.")
        self.keep.setAccessibleName(f"Keep the limit that {name} has found")
        self.more = menu_button("More ▾", self._fill_menu)
        self.more.setAccessibleName(f"More for {name or 'the whole run'}")
        self.state, self.timed, self.hint = (label(wrap=True) for _ in range(3))
        self.counts, self._swatch, self._others = Elided("", "faint"), label(), label("", "faint")
        self._others.setWordWrap(True)
        self._swatch_look: object = None
        self._lay_out()
        self.spread.clicked.connect(self._spread)
        for box in self.fields.values():
            box.said.connect(self._say)
        self.show_lane(lane)

    def show_lane(self, lane: LaneSnapshot) -> None:
        self._lane, limits, timed = lane, lane.limits, {each.field for each in lane.timed}
        is_wanted = {"tokens": lane.counts_tokens, "budget": self._run.snapshot.has_prices}
        for field, box in self.fields.items():
            box.show_limit(getattr(limits, field))
            restyle(box, "timed", field in timed)
            self._rows[field].show_use(lane.gauges.get(field))
            if is_wanted.get(field, True) or box.text():  # Once shown, it stays.
                self._rows[field].show()
        self.spread.setVisible(bool(limits.rates))
        self.spread.setChecked(bool(limits.burst))
        together = f", up to {limits.burst} together" if (limits.burst or 0) > 1 else ""
        self.spread.setText(f"Spread evenly{together}")
        say(self._others, "\n".join(gauge.text for gauge in lane.other_gauges))
        self.timed.setText("\n".join(map(timed_text, lane.timed)))
        self.timed.setVisible(bool(lane.timed))
        if lane.name is not None:
            self._show_state(lane)

    def stop(self) -> None:
        for box in self.fields.values():
            box.stop()

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if event.button() == Qt.MouseButton.LeftButton:
            self.clicked.emit(self._lane.name)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if self.hasFocus() and event.key() in (Qt.Key.Key_Space, Qt.Key.Key_Return):
            self.clicked.emit(self._lane.name)
        else:
            super().keyPressEvent(event)

    def _lay_out(self) -> None:
        is_a_lane, title = self._lane.name is not None, self._lane.name or "Whole run"
        heading = Elided(title, "strong")
        shows = "only this lane" if is_a_lane else "every lane"
        heading.setToolTip(tip(f"{title}\nClick to see {shows} in the plots and the table."))
        self.timed.setProperty("role", "timed")
        slots, rate, *others = self._rows.values()
        layout = column(
            row(self._swatch, (heading, 1), self.pause, self.more, spacing=4),
            *(self.state, self.lift, self.counts, slots, rate, self.spread, *others),
            row((self.found, 1), self.keep, spacing=4),
            *(self._others, self.timed, self.hint),
            margin=7,
            spacing=3,
        )
        layout.setAlignment(self.lift, Qt.AlignmentFlag.AlignLeft)
        self.setLayout(layout)
        for part in (self.hint, self.lift, self.found, self.keep, *others):
            part.hide()
        for part in (self._swatch, self.pause, self.state, self.counts):
            part.setVisible(is_a_lane)

    def _show_state(self, lane: LaneSnapshot) -> None:
        self.state.setText(lane.text[:_LONGEST_STATE])
        restyle(self.state, "role", severity(lane))
        self.counts.setText(counts_text(lane.counts))
        say(self.found, lane.found and f"The server allows {lane.found}")
        self.keep.setVisible(bool(lane.found))
        self.pause.setText("Resume" if lane.is_paused else "Pause")
        self.pause.setAccessibleName(f"{self.pause.text()} {lane.name}")
        self.lift.setText("New key…" if lane.needs_key else "Try again now")
        # A throttle is soon over, and a button that came and went would shake the cards.
        self.lift.setVisible(
            lane.can_be_lifted and lane.status not in (Status.THROTTLED, Status.RUNNING)
        )
        if (look := (lane.colour, theme.dark)) != self._swatch_look:
            self._swatch_look, swatch = look, QPixmap(9, 9)
            swatch.fill(theme[lane_colour(lane.colour)])
            self._swatch.setPixmap(swatch)

    def _say(self, text: str, is_bad: bool) -> None:
        say(self.hint, text, bad=is_bad)

    def _ask(self, command: str) -> None:
        self.asked.emit(command, self._lane.name)

    def _toggle_pause(self) -> None:
        self._ask("unpause" if self._lane.is_paused else "pause_now")

    def _lift(self) -> None:
        self._ask("keys" if self._lane.needs_key else "lift_holds")

    def _spread(self, is_on: bool) -> None:
        spawn(self._run.apply(SetLimits({"burst": 1 if is_on else None}, self._lane.name)))

    def _fill_menu(self, menu: QMenu) -> None:
        lane = self._lane
        has_own = any(not each.is_scheduled and each.field != "paused" for each in lane.timed)
        for command, text, applies in (
            ("pause_for", "Pause for a while…", True),
            ("limit_for", "Change a limit for a while…", True),
            ("end_timed_limits", "Go back to the usual limits now", has_own),
            ("lift_holds", "Try again now", lane.can_be_lifted),
            ("find_out", "Find out how many slots are enough", bool(lane.counts.waiting)),
            ("run_settings", "Settings…", True),
        ):
            menu.addAction(text, partial(self._ask, command)).setEnabled(applies)
