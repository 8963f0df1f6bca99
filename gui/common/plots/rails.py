"""The thin rows that share the plots' axis: events above them, waits and the clock below."""

import time
from collections.abc import Sequence
from math import ceil
from typing import NamedTuple

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QPainter, QPaintEvent
from PySide6.QtWidgets import QWidget

from gui.common.plots.time_range import NO_TIME, TimeRange
from gui.common.theme import theme
from gui.common.widgets import MIDDLE
from scheduler.api.plots import Stretch
from scheduler.model.events import Event, Weight, caption_of
from scheduler.model.wording import duration

WAITS = {  # the words and the colour for each binding
    "none": ("no limit reached", "line"),
    "idle": ("nothing to do", "window"),
    "closed": ("closed or asleep", "window"),
    "slots": ("slots", "blue"),
    "rate": ("rate", "purple"),
    "tokens": ("tokens", "teal"),
    "retries": ("retries", "amber"),
    "throttled": ("throttled", "amber"),
    "outage": ("outage", "red"),
    "failing": ("failing", "red"),
    "held": ("held", "red"),
    "budget": ("budget", "red"),
    "paused": ("paused", "grey"),
    "trial": ("trial", "grey"),
    "unready": ("not ready to send", "grey"),
}
_MARKS = {
    Weight.NEWS: ("●", "faint"),
    Weight.ACTION: ("◆", "faint"),
    Weight.WARNING: ("▼", "amber"),
    Weight.ALARM: ("▼", "red"),
}
_TICKS = (0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200)
_DAY = 86400
_EVENTS_IN_A_TIP = 8
_SHORTEST_CAPTION = 10  # characters that still say something when the rest is cut off


def clock_time(moment: float) -> str:
    return time.strftime("%H:%M:%S", time.localtime(moment))


class Rail(QWidget):
    """A row of one line's height. `describe` says what is under the pointer."""

    def __init__(self, times: TimeRange, name: str) -> None:
        super().__init__()
        self.setAccessibleName(name)
        self.setFixedHeight(self.fontMetrics().height() + 3)
        self._times = times

    def describe(self, x: float) -> list[str]:
        return []

    def _x(self, moment: float) -> float:
        return self._times.x_of(moment, self.width())


class Mark(NamedTuple):
    """Events that are too close to tell apart, under the caption of the weightiest."""

    x: float
    events: list[Event]
    weight: Weight
    caption: str


class EventRail(Rail):
    """What the operator did and what the program noticed, merged where they crowd."""

    def __init__(self, times: TimeRange) -> None:
        super().__init__(times, "Events over time")
        self._events: Sequence[Event] = ()

    def show_events(self, events: Sequence[Event]) -> None:
        if events or self._events:
            self._events = events
            self.update()

    def marks(self) -> list[Mark]:
        groups: list[tuple[float, list[Event]]] = []
        near, before = 2.2 * self.fontMetrics().height(), -1e9
        for event in self._events:
            x = self._x(event.time)
            # A run of events that are each near the last is one mark, up to a caption's width.
            if x - before >= near or x - groups[-1][0] > 5 * near:
                groups.append((x, []))
            groups[-1][1].append(event)
            before = x
        marks = []
        for x, events in groups:
            weight, caption = max(map(caption_of, events[::-1]), key=lambda pair: pair[0])
            marks.append(Mark(x, events, weight, caption))
        return marks

    def describe(self, x: float) -> list[str]:
        mark = next((mark for mark in self.marks()[::-1] if mark.x - 8 <= x), None)
        if mark is None:
            return []
        lines = [f"{clock_time(e.time)}  {e.text[:160]}" for e in mark.events[:_EVENTS_IN_A_TIP]]
        more = len(mark.events) - len(lines)
        return [*lines, f"and {more:,} more"] if more else lines

    def caption_within(self, mark: Mark, width: int) -> str:
        """Trouble is cut from the left, since its reason follows the lane's name."""
        metrics, sign = self.fontMetrics(), _MARKS[mark.weight][0]
        is_trouble = mark.weight in (Weight.WARNING, Weight.ALARM)
        side = Qt.TextElideMode.ElideLeft if is_trouble else Qt.TextElideMode.ElideRight
        text = metrics.elidedText(mark.caption, side, width - metrics.horizontalAdvance(f"{sign} "))
        return f"{sign} {text}" if text == mark.caption or len(text) >= _SHORTEST_CAPTION else sign

    def paintEvent(self, event: QPaintEvent) -> None:
        marks, metrics = self.marks(), self.fontMetrics()
        with QPainter(self) as painter:
            for number, mark in enumerate(marks):
                sign, colour = _MARKS[mark.weight]
                left = min(max(mark.x - 5, 0), self.width() - metrics.horizontalAdvance(sign))
                room = (marks[number + 1].x - 9 if number + 1 < len(marks) else self.width()) - left
                more = f" +{len(mark.events) - 1}" if len(mark.events) > 1 else ""
                text = self.caption_within(mark, int(room) - metrics.horizontalAdvance(more))
                painter.setPen(theme[colour])
                if metrics.horizontalAdvance(text + more) <= room:
                    text += more
                painter.drawText(QRectF(left, 0, self.width(), self.height()), MIDDLE, text)


class WaitStrip(Rail):
    """What work waited for at each moment, named wherever there is room."""

    def __init__(self, times: TimeRange) -> None:
        super().__init__(times, "What the run waited for")
        self.stretches: Sequence[Stretch] = ()

    def show_stretches(self, stretches: Sequence[Stretch]) -> None:
        self.stretches = stretches
        self.update()

    def words_at(self, moment: float) -> str:
        found = (each for each in self.stretches if each.start <= moment <= each.end)
        return next(map(stretch_words, found), "")

    def describe(self, x: float) -> list[str]:
        moment = self._times.time_at(x, self.width())
        return [
            f"{clock_time(each.start)} to {clock_time(each.end)}, "
            f"{duration(each.seconds)}: {stretch_words(each)}"
            for each in self.stretches
            if each.start <= moment < each.end
        ]

    def paintEvent(self, event: QPaintEvent) -> None:
        measure = self.fontMetrics().horizontalAdvance
        with QPainter(self) as painter:
            painter.setPen(theme["text"])
            for each in self.stretches:
                left, (word, colour) = max(self._x(each.start), 0), WAITS[each.binding]
                box = QRectF(left, 0, min(self._x(each.end), self.width()) - left, self.height())
                painter.fillRect(box, theme.tint(colour) if colour != "window" else theme[colour])
                for text in (stretch_words(each), word) if box.width() > 20 else ():
                    if measure(text) + 8 <= box.width():
                        painter.drawText(box.adjusted(4, 0, 0, 0), MIDDLE, text)
                        break


class ClockAxis(Rail):
    """Times of day, at round moments of local time."""

    def __init__(self, times: TimeRange) -> None:
        super().__init__(times, "Clock axis")

    def ticks(self) -> list[tuple[float, str]]:
        if self._times.drawn == NO_TIME:
            return []
        start, end = self._times.drawn
        least = (end - start) / max(self.width(), 1) * self.fontMetrics().height() * 7
        step = next((each for each in _TICKS if each >= least), ceil(least / _DAY) * _DAY)
        offset = time.localtime(start).tm_gmtoff
        ticks = []
        for number in range(ceil((start + offset) / step), ceil((end + offset) / step)):
            moment = number * step - offset
            local = time.localtime(moment)
            text = time.strftime("%H:%M:%S" if step < 60 else "%H:%M", local)
            if step >= _DAY or text == "00:00":
                text = time.strftime("%a %d %b", local)
            ticks.append((moment, f"{text}.5" if moment % 1 else text))
        return ticks

    def paintEvent(self, event: QPaintEvent) -> None:
        metrics = self.fontMetrics()
        with QPainter(self) as painter:
            painter.setPen(theme["faint"])
            for moment, text in self.ticks():
                x, half = self._x(moment), metrics.horizontalAdvance(text) / 2
                painter.fillRect(QRectF(x, 0, 1, 3), theme["faint"])
                if half <= x <= self.width() - half:
                    painter.drawText(QPointF(x - half, metrics.ascent() + 3), text)


def stretch_words(stretch: Stretch) -> str:
    return f"{stretch.lane} {WAITS[stretch.binding][0]}".strip()
