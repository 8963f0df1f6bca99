"""The window's presence on the desktop: its tray icon, notifications, and being raised."""

import hashlib
import os
import shutil
import subprocess
from collections.abc import Callable, Sequence
from pathlib import Path

from PySide6.QtCore import QObject, Qt
from PySide6.QtGui import QAction, QIcon, QPainter
from PySide6.QtNetwork import QLocalServer, QLocalSocket
from PySide6.QtWidgets import QApplication, QMenu, QSystemTrayIcon, QWidget

from gui.common.banner import Notice
from gui.common.theme import app_picture, theme
from scheduler.system.environment import outside_environment

_PATIENCE_MS = 500
_LIGHTS = {
    "going": "green",
    "strained": "amber",
    "stopped": "amber",
    "trouble": "red",
    "done": "blue",
}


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


def _plain(text: str) -> str:
    """Some desktops render HTML."""
    return text[:200].replace("<", "(").replace(">", ")").replace("&", "+")


def _icon_with_light(colour: str) -> QIcon:
    picture = app_picture(64)
    with QPainter(picture) as painter:
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(Qt.GlobalColor.white)
        painter.setBrush(theme[colour])
        painter.drawEllipse(32, 32, 31, 31)
    return QIcon(picture)


class DesktopIntegration(QObject):
    """Shows the run in the tray, notifies, and comes forward when the run is opened again."""

    def __init__(
        self, window: QWidget, bring_forward: Callable[[], None], in_the_tray: Sequence[QAction]
    ) -> None:
        super().__init__(window)
        self._window, self._bring_forward = window, bring_forward
        self.tray, menu = QSystemTrayIcon(self), QMenu(window)
        menu.addAction("Show the window", bring_forward)
        menu.addActions(in_the_tray)
        self.tray.setContextMenu(menu)
        self.tray.messageClicked.connect(bring_forward)
        self.tray.activated.connect(self._on_tray_click)
        self._has_tray = QSystemTrayIcon.isSystemTrayAvailable()
        self._look: str | None = None
        self._server = QLocalServer(self)
        self._server.setSocketOptions(QLocalServer.SocketOption.UserAccessOption)
        self._server.newConnection.connect(self._on_knock)

    def stand_for(self, run_file: Path | None) -> None:
        """Only the holder of the run's lock calls this, so any old socket is stale."""
        self._server.close()
        if run_file is not None:
            QLocalServer.removeServer(_socket_name(run_file))
            self._server.listen(_socket_name(run_file))

    def show_state(self, notice: Notice | None, progress: str) -> None:
        if not self._has_tray:
            return
        if notice is not None:
            if notice.look != self._look:
                self._look = notice.look
                self.tray.setIcon(_icon_with_light(_LIGHTS[notice.look]))
            state = " · ".join(filter(None, [notice.headline, progress]))
            self.tray.setToolTip(_plain(f"{self._window.windowTitle()}\n{state}"))
        self.tray.setVisible(notice is not None)

    def notify(self, title: str, text: str) -> None:
        if self._window.isActiveWindow():
            return
        QApplication.alert(self._window)
        text = _plain(text)
        if self.tray.isVisible():
            self.tray.showMessage(title, text)
        elif program := shutil.which("notify-send"):
            command = [program, "--app-name=Sluiceway", "--", title, text]
            subprocess.Popen(command, env=outside_environment(), stderr=subprocess.DEVNULL)

    def _on_tray_click(self, reason: QSystemTrayIcon.ActivationReason) -> None:
        if reason is not QSystemTrayIcon.ActivationReason.Context:
            self._bring_forward()

    def _on_knock(self) -> None:
        self._server.nextPendingConnection().deleteLater()
        self._bring_forward()
