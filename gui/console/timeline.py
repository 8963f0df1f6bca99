"""One row for each slot, and one bar for each attempt."""

import time
from math import ceil

import numpy as np
from PySide6.QtCore import QPointF, QRectF, Qt, Signal
from PySide6.QtGui import (
    QImage,
    QKeyEvent,
    QMouseEvent,
    QPainter,
    QPaintEvent,
    QPen,
    QShowEvent,
    QWheelEvent,
)
from PySide6.QtWidgets import QCheckBox, QWidget

from gui.common.graphs import Legend
from gui.common.open_run import Fetcher, OpenRun
from gui.common.theme import theme
from gui.common.widgets import MIDDLE, Elided, chip, column, row
from gui.console.timeline_attempts import TimelineAttempts
from gui.console.timeline_picture import Picture, draw
from scheduler.api.queries import AttemptLabel
from scheduler.model.arrays import Attempts
from scheduler.model.wording import duration

_LIVE_SPAN = 15.0
_TALLEST_ROW = 26
_TICKS = (0.001, 0.005, 0.02, 0.1, 0.5, 1, 2, 5, 10, 30, 60, 300, 900, 3600, 21600, 86400)
_HELP = "Wheel or W and S zoom, drag or A and D pan, F fits. Click a bar to select its job."


class Canvas(QWidget):
    """The bars, which can be zoomed, panned and clicked."""

    picked = Signal(int)
    pointed = Signal(str)

    def __init__(self, run: OpenRun, legend: Legend) -> None:
        super().__init__()
        self.setAccessibleName("Timeline")
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setMouseTracking(True)
        self.by_job = False
        self.selected: int | None = None
        self.chosen_window: tuple[float, float] | None = None  # None follows the run
        self._run, self._legend = run, legend
        self._window = (0.0, 1.0)
        self._picture: Picture | None = None
        self._area = QRectF()
        self._pressed: tuple[float, tuple[float, float]] | None = None
        self._attempts = TimelineAttempts(run)
        self._must_reveal = False
        self._pointed_at: np.void | None = None
        self._fetcher, self._describer = Fetcher(self._fetch), Fetcher(self._describe)

    def refresh(self) -> None:
        self._fetcher.start()

    def stop(self) -> None:
        self._fetcher.stop()
        self._describer.stop()

    def look_at(self, window: tuple[float, float] | None) -> None:
        if window is not None:
            self._window = window = (window[0], max(window[1], window[0] + 0.002))
        self.chosen_window = window
        self.update()

    def fit(self, job: int | None = None) -> None:
        rows = self._attempts.rows
        rows = rows if job is None else rows[rows["job"] == job]
        if len(rows):
            left, right = (
                float(rows["started"].min()),
                float((rows["started"] + rows["took"]).max()),
            )
            margin = (right - left) * (0.01 if job is None else 3)
            self.look_at((left - margin, right + margin))

    def select(self, job: int | None) -> None:
        was, self.selected = self.selected, job
        if job != was and self.isVisible():
            self._reveal()
        self.update()

    def showEvent(self, event: QShowEvent) -> None:
        self._must_reveal = True
        self.refresh()

    async def _fetch(self) -> None:
        await self._attempts.catch_up(with_waits=self.by_job)
        if self._must_reveal:
            self._must_reveal = False
            self._reveal()
        self.update()

    def _reveal(self) -> None:
        attempts = self._attempts.rows
        if self.selected is not None and len(own := attempts[attempts["job"] == self.selected]):
            left, right = self.chosen_window or self._following(attempts)
            if not ((own["started"] <= right) & (own["started"] + own["took"] >= left)).any():
                self.fit(self.selected)

    def paintEvent(self, event: QPaintEvent) -> None:
        attempts, metrics = self._attempts.rows, self.fontMetrics()
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), theme["surface"])
            painter.setPen(theme["faint"])
            if not len(attempts):
                painter.drawText(
                    self.rect(), Qt.AlignmentFlag.AlignCenter, "No job has started yet."
                )
                return
            self._window = self.chosen_window or self._following(attempts)
            margin = metrics.horizontalAdvance("slot 000") + 8
            width = self.width() - margin - 8
            waits = self._attempts.curves if self.by_job else None
            picture = self._picture = draw(
                attempts, self._attempts.phases, self._window, max(width, 1), waits
            )
            height = min(self.height() - metrics.height() - 10, picture.row_count * _TALLEST_ROW)
            self._area = QRectF(margin, 4, width, height)
            self._paint_bars(painter, picture)
            self._paint_axes(painter, picture)
        self._legend.set_entries([(name, colour, False) for name, colour in picture.legend])

    def wheelEvent(self, event: QWheelEvent) -> None:
        self._zoom(0.998 ** event.angleDelta().y(), self._time_at(event.position().x()))

    def keyPressEvent(self, event: QKeyEvent) -> None:
        (left, right), key = self._window, event.text().lower()
        if key in ("w", "s"):
            self._zoom(0.7 if key == "w" else 1 / 0.7, (left + right) / 2)
        elif key in ("a", "d"):
            step = (right - left) * (0.2 if key == "d" else -0.2)
            self.look_at((left + step, right + step))
        elif key == "f":
            self.fit()
        else:
            super().keyPressEvent(event)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self._pressed = (event.position().x(), self._window)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if self._pressed is None:
            self._pointed_at = self._attempt_at(event.position())
            self._describer.start()
        elif abs(moved := self._pressed[0] - event.position().x()) > 3:
            left, right = self._pressed[1]
            step = moved / max(self._area.width(), 1) * (right - left)
            self.look_at((left + step, right + step))

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        pressed, self._pressed = self._pressed, None
        clicked = pressed and abs(pressed[0] - event.position().x()) <= 3
        if clicked and (attempt := self._attempt_at(event.position())) is not None:
            self.selected = int(attempt["job"])
            self.look_at(self._window)
            self.picked.emit(self.selected)

    def _following(self, attempts: Attempts) -> tuple[float, float]:
        first, last = (
            float(attempts["started"].min()),
            float((attempts["started"] + attempts["took"]).max()),
        )
        usual = float(np.median(attempts["took"][-200:]))
        return max(first, last - max(_LIVE_SPAN, 12 * usual)), last + 0.002

    def _paint_bars(self, painter: QPainter, picture: Picture) -> None:
        area, (lines, width) = self._area, picture.cells.shape
        colours = np.array(
            [theme[c].rgb() for c in ("surface", *(c for _, c in picture.legend))], np.uint32
        )
        pixels = colours[picture.cells]
        painter.drawImage(
            area, QImage(pixels.data, width, lines, 4 * width, QImage.Format.Format_RGB32)
        )
        step = area.height() / picture.row_count
        for number in range(picture.row_count + 1) if step >= 5 else ():
            gap = QRectF(area.left(), area.top() + number * step - 1, width, 2 if step > 9 else 1)
            painter.fillRect(gap, theme["surface"])
        painter.setPen(QPen(theme["text"], 2))
        for index in np.flatnonzero(
            picture.attempts["job"] == (-1 if self.selected is None else self.selected)
        ):
            attempt = picture.attempts[index]
            left, right = (
                self._x_of(attempt["started"]),
                self._x_of(attempt["started"] + attempt["took"]),
            )
            box = QRectF(
                left, area.top() + picture.rows[index] * step, max(right - left, 2), max(step, 3)
            )
            painter.drawRect(box.intersected(area))

    def _paint_axes(self, painter: QPainter, picture: Picture) -> None:
        area, line, (left, right) = self._area, self.fontMetrics().height(), self._window
        painter.setPen(theme["faint"])
        step = area.height() / picture.row_count
        for number in range(0, picture.row_count, ceil(line / step)):
            box = QRectF(4, area.top() + number * step, area.left(), max(step, line))
            if box.bottom() <= area.bottom() + 2:
                painter.drawText(box, MIDDLE, f"{'job' if self.by_job else 'slot'} {number + 1}")
        tick = next(
            (t for t in _TICKS if t * area.width() / (right - left) > 7 * line), right - left
        )
        for moment in np.arange(ceil(left / tick), right / tick) * tick:
            x = self._x_of(moment)
            text = time.strftime("%H:%M:%S", time.localtime(max(moment + 1e-4, 0)))
            text += f".{int((moment + 1e-4) % 1 * 1000):03}" if tick < 1 else ""
            painter.drawLine(QPointF(x, area.bottom()), QPointF(x, area.bottom() + line))
            if x + self.fontMetrics().horizontalAdvance(text) < self.width():
                painter.drawText(QPointF(x + 4, area.bottom() + line), text)

    def _zoom(self, factor: float, around: float) -> None:
        left, right = self._window
        if factor < 1 or right - left < 3e7:
            self.look_at((around + (left - around) * factor, around + (right - around) * factor))

    def _x_of(self, moment: float) -> float:
        left, right = self._window
        return float(self._area.left() + (moment - left) / (right - left) * self._area.width())

    def _time_at(self, x: float) -> float:
        left, right = self._window
        return left + (x - self._area.left()) / max(self._area.width(), 1) * (right - left)

    def _attempt_at(self, point: QPointF) -> np.void | None:
        picture = self._picture
        if picture is None or not self._area.contains(point):
            return None
        number = int((point.y() - self._area.top()) / self._area.height() * picture.row_count)
        here = picture.attempts[picture.rows == number]
        before, after = self._time_at(point.x() - 2), self._time_at(point.x() + 2)
        here = here[(here["started"] <= after) & (here["started"] + here["took"] >= before)]
        return here[0] if len(here) else None

    async def _describe(self) -> None:
        if (attempt := self._pointed_at) is None:
            self.pointed.emit(_HELP)
            return
        names = await self._run.query(AttemptLabel(int(attempt["job"]), int(attempt["serial"])))
        took, waited = duration(float(attempt["took"])), duration(float(attempt["waited"]))
        parts = (names.id, f"slot {attempt['slot'] + 1}", names.worker)
        self.pointed.emit(f"{' · '.join(filter(None, parts))} · took {took} after waiting {waited}")


class Timeline(QWidget):
    """The canvas, with its tools and its legend."""

    def __init__(self, run: OpenRun) -> None:
        super().__init__()
        legend, readout = Legend(""), Elided(_HELP, "faint")
        canvas = self.canvas = Canvas(run, legend)
        canvas.pointed.connect(readout.setText)
        waits = QCheckBox("By job, with waits")
        waits.toggled.connect(self._show_waits)
        tools = (
            chip("Follow", lambda: canvas.look_at(None), checkable=False),
            chip("Fit all", canvas.fit, checkable=False),
            waits,
        )
        self.setLayout(column(row(*tools, (legend, 1)), (canvas, 1), readout, spacing=2))

    def refresh(self) -> None:
        self.canvas.refresh()

    def _show_waits(self, shown: bool) -> None:
        self.canvas.by_job = shown
        self.canvas.refresh()
