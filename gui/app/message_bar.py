"""The line at the bottom of the window."""

import time

from PySide6.QtWidgets import QStatusBar

from scheduler.model.events import Event

_SHOWN_MS = 15_000
_LONGEST_EVENT = 200


class MessageBar(QStatusBar):
    """Shows the answer to a command, or the run's latest event."""

    def __init__(self) -> None:
        super().__init__()
        self.setSizeGripEnabled(False)
        self._answered_at = 0.0

    def show_answer(self, text: str) -> None:
        self._answered_at = time.time()
        self.showMessage(text, _SHOWN_MS)

    def show_event(self, event: Event) -> None:
        """Events arrive late, and an earlier one must not replace an answer."""
        if event.time > self._answered_at or not self.currentMessage():
            self.showMessage(event.text[:_LONGEST_EVENT], _SHOWN_MS)
