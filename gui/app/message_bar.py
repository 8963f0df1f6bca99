"""The line at the bottom of the window."""

import time

from PySide6.QtCore import Qt
from PySide6.QtGui import QPainter, QPaintEvent
from PySide6.QtWidgets import QLabel, QStatusBar

from gui.common.widgets import MIDDLE, tip
from scheduler.model.events import Event

_SHOWN_MS = 15_000
_LONGEST_EVENT = 1000
_MARGIN = 6


class MessageBar(QStatusBar):
    """Shows the answer to a command, or the run's latest event."""

    def __init__(self) -> None:
        super().__init__()
        self.setSizeGripEnabled(False)
        self._answered_at = 0.0
        self.messageChanged.connect(lambda text: self.setToolTip(tip(text)))

    @property
    def fitted(self) -> str:
        """As much of the message as there is room for."""
        edges = [each.x() for each in self.findChildren(QLabel) if each.isVisible()]
        room = min(edges, default=self.width()) - 2 * _MARGIN
        text = " ".join(self.currentMessage().split())
        return self.fontMetrics().elidedText(text, Qt.TextElideMode.ElideRight, room)

    def show_answer(self, text: str) -> None:
        self._answered_at = time.time()
        self.showMessage(text, _SHOWN_MS)

    def show_event(self, event: Event) -> None:
        """Events arrive late, and an earlier one must not replace an answer."""
        if event.time > self._answered_at or not self.currentMessage():
            self.showMessage(event.text[:_LONGEST_EVENT], _SHOWN_MS)

    def paintEvent(self, event: QPaintEvent) -> None:
        """Qt's own cuts a long message off with no sign of it."""
        with QPainter(self) as painter:
            painter.drawText(self.rect().adjusted(_MARGIN, 0, 0, 0), MIDDLE, self.fitted)
