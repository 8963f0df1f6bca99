"""The window's presence on the desktop: notifications, and being raised by a second launch."""

import hashlib
import os
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path

from PySide6.QtCore import QObject
from PySide6.QtNetwork import QLocalServer, QLocalSocket
from PySide6.QtWidgets import QApplication, QSystemTrayIcon, QWidget

from scheduler.system.environment import outside_environment

_PATIENCE_MS = 500


def _socket_name(run_file: Path) -> str:
    """A window on another screen cannot come forward, so the screen is part of the name."""
    screen = (os.environ.get("DISPLAY"), os.environ.get("WAYLAND_DISPLAY"))
    digest = hashlib.sha256(ascii((run_file.resolve(), screen)).encode())
    return f"sluiceway-{digest.hexdigest()[:20]}"


def raise_window_of(run_file: Path) -> bool:
    """Connecting is the whole message."""
    socket = QLocalSocket()
    socket.connectToServer(_socket_name(run_file))
    return socket.waitForConnected(_PATIENCE_MS)


class DesktopIntegration(QObject):
    """Notifies the user, and comes forward when its run is opened a second time."""

    def __init__(self, window: QWidget, bring_forward: Callable[[], None]) -> None:
        super().__init__(window)
        self._window, self._bring_forward = window, bring_forward
        self._tray: QSystemTrayIcon | None = None
        self._server = QLocalServer(self)
        self._server.setSocketOptions(QLocalServer.SocketOption.UserAccessOption)
        self._server.newConnection.connect(self._on_knock)

    def stand_for(self, run_file: Path | None) -> None:
        """Only the holder of the run's lock calls this, so any old socket is stale."""
        self._server.close()
        if run_file is not None:
            QLocalServer.removeServer(_socket_name(run_file))
            self._server.listen(_socket_name(run_file))

    def notify(self, title: str, text: str) -> None:
        if self._window.isActiveWindow():
            return
        QApplication.alert(self._window)
        text = text[:200].replace("<", "(").replace(">", ")").replace("&", "+")  # Some render HTML.
        if QSystemTrayIcon.isSystemTrayAvailable():
            if self._tray is None:
                self._tray = QSystemTrayIcon(self._window.windowIcon(), self)
                self._tray.messageClicked.connect(self._bring_forward)
                self._tray.activated.connect(lambda: self._bring_forward())
                self._tray.show()
            self._tray.showMessage(title, text)
        elif program := shutil.which("notify-send"):
            command = [program, "--app-name=Sluiceway", "--", title, text]
            subprocess.Popen(command, env=outside_environment(), stderr=subprocess.DEVNULL)

    def _on_knock(self) -> None:
        self._server.nextPendingConnection().deleteLater()
        self._bring_forward()
