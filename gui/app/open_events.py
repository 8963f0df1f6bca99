"""Files opened from Finder or dropped on the Dock, which macOS sends as events, not arguments."""

from collections.abc import Callable
from pathlib import Path

from PySide6.QtCore import QEvent, QTimer
from PySide6.QtGui import QFileOpenEvent
from PySide6.QtWidgets import QApplication


class Application(QApplication):
    """Keeps such files until there is a window, and hands over those opened together as one."""

    def __init__(self) -> None:
        self._opened: list[Path] = []
        self._on_open: Callable[[list[Path]], object] | None = None
        super().__init__(["sluiceway"])

    def open_files_with(self, on_open: Callable[[list[Path]], object] | None) -> None:
        self._on_open = on_open
        self._hand_over()

    def event(self, event: QEvent) -> bool:
        if isinstance(event, QFileOpenEvent) and event.file():
            self._opened.append(Path(event.file()))
            QTimer.singleShot(0, self._hand_over)
            return True
        return super().event(event)

    def _hand_over(self) -> None:
        if self._opened and self._on_open is not None:
            paths, self._opened = self._opened, []
            self._on_open(paths)
