"""The dial, which sets the load of a test that is going on."""

import re
from collections.abc import Awaitable, Callable

from PySide6.QtCore import Qt
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QSlider, QWidget

from gui.common.async_dialogs import sentence
from gui.common.open_run import Fetcher
from gui.common.widgets import column, label, line, restyle, row, say
from scheduler.model.errors import InputError
from scheduler.model.load_progress import LoadProgress
from scheduler.model.load_stages import MAX_RATE, per_second
from scheduler.model.load_wording import amount

# Round numbers, of which none is more than a tenth above the one before.
_DECADE = (*range(10, 20), *range(20, 50, 2), *range(50, 100, 5))
_RATES = [digits * 10**power / 1000 for power in range(8) for digits in _DECADE] + [MAX_RATE]
_REACH_DOWN, _REACH_UP = 30, 10  # times the load. A slip of the hand goes no further.
_THOUSANDS = re.compile(r",(?=\d{3}\b)")


def notches_around(load: float, is_open: bool) -> list[float]:
    """The loads that the slider offers, from 0."""
    load = max(load, 0.1 if is_open else 1)
    near = (each for each in _RATES if load / _REACH_DOWN <= each <= load * _REACH_UP)
    return [0, *(each for each in near if is_open or each % 1 == 0)]


def parse_load(text: str, is_open: bool) -> float:
    """Raises ValueError."""
    text = _THOUSANDS.sub("", text.strip())
    if not is_open:
        if not text.isdecimal() or int(text[:20]) > MAX_RATE:
            raise ValueError(f"enter a whole number of slots, up to {MAX_RATE:,}")
        return int(text)
    try:
        return per_second(text)
    except ValueError:
        raise ValueError(f"enter a rate such as 0.5, 200 or 30/min, up to {MAX_RATE:,}") from None


class Dial(QWidget):
    """A slider and a box. They follow the test's load, except while the operator is at them."""

    def __init__(self, turn: Callable[[float], Awaitable[None]]) -> None:
        super().__init__()
        self.box, self.slider = line("Load"), QSlider(Qt.Orientation.Horizontal)
        self.problem, self._unit = label(wrap=True), label(role="faint")
        self._turn, self._sender = turn, Fetcher(self._send)
        self._test: LoadProgress | None = None
        self._notches: list[float] = [0]
        self._wanted: float | None = None  # until the test has taken it
        self.box.setAlignment(Qt.AlignmentFlag.AlignRight)
        self.slider.setAccessibleName("Dial")
        self.slider.setPageStep(1)
        self.slider.setTracking(False)  # The loads that a drag passes over are not wanted.
        self.slider.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setToolTip("From the first turn on, the test keeps to the dial and not to its stages.")
        numbers = row(label("Load"), (self.box, 1), self._unit, spacing=6)
        self.setLayout(column(numbers, self.slider, self.problem, spacing=5))
        self.problem.hide()
        self.slider.valueChanged.connect(lambda notch: self._want(self._notches[notch]))
        self.slider.sliderMoved.connect(lambda notch: self._write(self._notches[notch]))
        self.box.editingFinished.connect(self._take_typed)

    def show_test(self, test: LoadProgress) -> None:
        before, self._test = self._test, test
        if before is None or (before.number, before.profile) != (test.number, test.profile):
            self._unit.setText("a second" if test.profile.is_open else "slots")
            self._lay_out_notches(max(test.profile.peak_load, test.load))
            self._write(test.load)
        if self._wanted is None and not self.slider.isSliderDown():
            self._move_slider(test.load)
            if not (self.box.hasFocus() or self.box.isModified()):
                self._write(test.load)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        """The keys that the box has no use for."""
        if event.key() in (Qt.Key.Key_Up, Qt.Key.Key_Down):
            self.slider.setValue(self.slider.value() + (1 if event.key() == Qt.Key.Key_Up else -1))
        elif event.key() == Qt.Key.Key_Escape and self._test is not None:
            self._write(self._test.load)
        else:
            super().keyPressEvent(event)

    def _lay_out_notches(self, load: float) -> None:
        assert self._test is not None
        self._notches = notches_around(load, self._test.profile.is_open)
        self.slider.blockSignals(True)
        self.slider.setMaximum(len(self._notches) - 1)
        self.slider.blockSignals(False)

    def _move_slider(self, load: float) -> None:
        if load and not self._notches[1] < load < self._notches[-1]:
            self._lay_out_notches(load)  # So that the next notch is near on either side.
        distances = [abs(notch - load) for notch in self._notches]
        self.slider.blockSignals(True)
        self.slider.setValue(distances.index(min(distances)))
        self.slider.blockSignals(False)

    def _write(self, load: float) -> None:
        self.box.setText(amount(load))
        self._flag("")

    def _flag(self, problem: str) -> None:
        restyle(self.box, "bad", bool(problem))
        say(self.problem, problem, bad=True)

    def _take_typed(self) -> None:
        if self._test is None or not self.box.isModified():
            return
        try:
            load = parse_load(self.box.text(), self._test.profile.is_open)
        except ValueError as error:
            self._flag(f"{sentence(error)}.")
            return
        self._move_slider(load)
        self._want(load)
        self.box.selectAll()

    def _want(self, load: float) -> None:
        self._wanted = load
        self._write(load)
        self._sender.start()

    async def _send(self) -> None:
        if (load := self._wanted) is None:
            return
        try:
            await self._turn(load)
        except InputError as error:
            self.box.setModified(True)  # It stays, beside the reason.
            self._flag(sentence(error))
        finally:
            if self._wanted == load:
                self._wanted = None
