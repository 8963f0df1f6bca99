"""The stretch of time that the plots show, and the mouse and keys that change it."""

from typing import Any

from PySide6.QtCore import QEvent, QObject, QPoint, Qt, Signal
from PySide6.QtGui import QKeyEvent, QMouseEvent, QWheelEvent
from PySide6.QtWidgets import QWidget

NO_TIME = (0.0, 1.0)  # until there is something to draw
_SHORTEST = 2.0
_LEAST_DRAG = 6  # pixels


class TimeRange(QObject):
    """It is live, and follows the run over `live_span`, until the user chooses a range."""

    changed = Signal()

    def __init__(self, live_span: float | None) -> None:
        super().__init__()
        self.live_span = live_span  # None is the whole run
        self.chosen: tuple[float, float] | None = None
        self.drawn = NO_TIME
        self.extent = NO_TIME  # of the whole run

    @property
    def wanted(self) -> tuple[float, float]:
        return self.chosen or self.drawn

    def go_live(self) -> None:
        self.chosen = None
        self.changed.emit()

    def follow(self, span: float | None) -> None:
        self.live_span = span
        self.go_live()

    def choose(self, start: float, end: float) -> None:
        """It is kept within the run."""
        first, last = self.extent
        span = max(min(end - start, last - first), _SHORTEST)
        start = max(min((start + end - span) / 2, last - span), first)
        self.chosen = (start, start + span)
        self.changed.emit()

    def zoom(self, factor: float, around: float | None = None) -> None:
        start, end = self.wanted
        around = (start + end) / 2 if around is None else around
        if factor > 1 or end - start > _SHORTEST:
            self.choose(around + (start - around) * factor, around + (end - around) * factor)

    def pan(self, share: float) -> None:
        start, end = self.wanted
        self.choose(start + (end - start) * share, end + (end - start) * share)

    def x_of(self, moment: float, width: float) -> float:
        start, end = self.drawn
        return (moment - start) / (end - start) * width

    def time_at(self, x: float, width: float) -> float:
        start, end = self.drawn
        return start + x / max(width, 1) * (end - start)

    def take_key(self, event: QKeyEvent) -> bool:
        key = event.key()
        if key in (Qt.Key.Key_Plus, Qt.Key.Key_Equal, Qt.Key.Key_Minus):
            self.zoom(2 if key == Qt.Key.Key_Minus else 0.5)
        elif key in (Qt.Key.Key_Left, Qt.Key.Key_Right):
            self.pan(0.25 if key == Qt.Key.Key_Right else -0.25)
        elif key == Qt.Key.Key_Home:
            self.choose(*self.extent)
        elif key in (Qt.Key.Key_End, Qt.Key.Key_Escape):
            self.go_live()
        else:
            return False
        return True


class Gestures(QObject):
    """Makes the widgets on the clock axis zoom with a drag or the wheel, and pan with Shift."""

    pointed = Signal(object, QPoint)  # the widget, or None once the pointer has left
    sweeping = Signal(float, float)  # from one x to another; they are equal once it is over
    double_clicked = Signal(object)

    def __init__(self, times: TimeRange) -> None:
        super().__init__(times)
        self._times = times
        self._panners: list[QWidget] = []
        self._pressed_at: float | None = None
        self._pans_from: tuple[float, float] | None = None

    def watch(self, widget: QWidget, *, pans: bool = False) -> None:
        widget.setMouseTracking(True)
        widget.installEventFilter(self)
        if pans:
            self._panners.append(widget)
            widget.setCursor(Qt.CursorShape.OpenHandCursor)

    def eventFilter(self, watched: Any, event: QEvent) -> bool:
        if isinstance(event, QMouseEvent):
            self._on_mouse(watched, event)
        elif isinstance(event, QWheelEvent):
            self._on_wheel(watched, event)
        elif event.type() is QEvent.Type.Leave:
            self.pointed.emit(None, QPoint())
        return isinstance(event, QMouseEvent | QWheelEvent)

    def _on_wheel(self, widget: QWidget, event: QWheelEvent) -> None:
        turn, (start, end) = event.angleDelta(), self._times.wanted
        if abs(turn.x()) > abs(turn.y()) or event.modifiers() & Qt.KeyboardModifier.ShiftModifier:
            self._times.pan(-(turn.x() or turn.y()) / 1200)
        elif turn.y():
            around = start + event.position().x() / widget.width() * (end - start)
            self._times.zoom(0.998 ** turn.y(), around)

    def _on_mouse(self, widget: QWidget, event: QMouseEvent) -> None:
        times, kind, width = self._times, event.type(), widget.width()
        x, pressed = min(max(event.position().x(), 0), width), self._pressed_at
        if kind is QEvent.Type.MouseButtonDblClick:
            self.double_clicked.emit(widget)
        elif kind is QEvent.Type.MouseButtonPress and event.button() != Qt.MouseButton.RightButton:
            pans = widget in self._panners or event.button() == Qt.MouseButton.MiddleButton
            pans = pans or bool(event.modifiers() & Qt.KeyboardModifier.ShiftModifier)
            self._pressed_at, self._pans_from = x, times.drawn if pans else None
        elif pressed is None:
            self.pointed.emit(widget, event.position().toPoint())
        elif kind is QEvent.Type.MouseButtonRelease:
            self._pressed_at = None
            self.sweeping.emit(0, 0)
            if self._pans_from is None and abs(x - pressed) >= _LEAST_DRAG:
                times.choose(*sorted(times.time_at(each, width) for each in (pressed, x)))
        elif self._pans_from is None:
            self.sweeping.emit(*sorted((pressed, x)))
        else:
            start, end = self._pans_from
            moved = (pressed - event.position().x()) / width * (end - start)
            times.choose(start + moved, end + moved)
