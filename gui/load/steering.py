"""The card of the test that is going on: where it stands, its dial, and Pause and Stop."""

from collections.abc import Callable, Coroutine
from typing import Any

from PySide6.QtWidgets import QFrame

from gui.common.async_dialogs import spawn
from gui.common.widgets import (
    Elided,
    Meter,
    SingleClickButton,
    button,
    column,
    label,
    restyle,
    row,
)
from gui.load.dial import Dial
from scheduler.api import commands
from scheduler.api.control import Command
from scheduler.model.load_progress import LoadProgress
from scheduler.model.load_wording import load_in_words
from scheduler.model.wording import countdown

_PHASES = {
    "starting": "Starting",
    "warming up": "Warming up",
    "offering": "Running",
    "draining": "Draining",
}


def state_in_a_word(test: LoadProgress) -> str:
    if test.is_stopping:
        return "Stopping"
    return "Paused" if test.paused else _PHASES[test.phase]


def time_left(test: LoadProgress) -> str:
    return "" if test.is_stopping else f"{countdown(test.seconds_left)} left"


def _stage_in_words(test: LoadProgress) -> str:
    stages, load = len(test.profile.as_stages()), load_in_words(test.load, test.profile.is_open)
    if test.is_stopping or test.phase == "draining":
        return "Waiting for open requests"
    if test.stage >= stages:
        return f"By the dial: {load}"
    if stages == 1 or test.stage < 0:
        return load
    return f"{'Step' if test.profile.sweep else 'Stage'} {test.stage + 1} of {stages}: {load}"


class Steering(QFrame):
    """It is hidden while no test is going on."""

    def __init__(self, apply: Callable[[Command], Coroutine[Any, Any, None]]) -> None:
        super().__init__()
        self._apply = apply
        self._is_paused = False
        self.state, self.stage, self._left = label(), Elided(), label(role="faint")
        self._meter = Meter()
        self.dial = Dial(lambda load: apply(commands.TurnLoad(load)))
        self.pause = button("Pause", self.toggle_pause)
        self.stop = SingleClickButton("Stop", self.stop_test)
        self.setProperty("role", "card")
        self.setLayout(
            column(
                row(self.state, None, self._left),
                self.stage,
                self._meter,
                self.dial,
                row((self.pause, 1), (self.stop, 1), spacing=6),
                margin=9,
                spacing=7,
            )
        )
        self.hide()

    def show_test(self, test: LoadProgress | None) -> None:
        self.setVisible(test is not None)
        if test is None:
            return
        self._is_paused = test.paused
        self.state.setText(f"● {state_in_a_word(test)}")
        restyle(self.state, "look", "stopped" if test.paused or test.is_stopping else "going")
        self._left.setText(time_left(test))
        self.stage.setText(_stage_in_words(test))
        self._meter.show_share(test.fraction_done)
        self.dial.setVisible(not test.profile.sweep)
        if test.is_stopping and self.dial.isAncestorOf(self.focusWidget() or self):
            self.stop.setFocus()  # Or the keyboard would be left with nothing.
        self.dial.setEnabled(not test.is_stopping)
        self.dial.show_test(test)
        self.pause.setText("Resume" if test.paused else "Pause")
        self.pause.setEnabled(not test.is_stopping)
        self.stop.setText("Stop now" if test.is_stopping else "Stop")
        waits = "Open requests are cut off." if test.is_stopping else "Open requests may finish."
        self.stop.setToolTip(waits)

    def toggle_pause(self) -> None:
        spawn(self._apply(commands.PauseLoadTest(not self._is_paused)))

    def stop_test(self) -> None:
        spawn(self._apply(commands.StopLoadTest()))
