"""The main window's toolbar: the commonest commands, and how far the work has got."""

from collections.abc import Mapping

from PySide6.QtCore import Qt
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QMenu, QProgressBar, QSizePolicy, QToolBar

from gui.common.theme import theme
from gui.common.widgets import Elided, holding, menu_button, restyle, row

_TOOLS = {"add": "add", "export": "save", "undo": "undo", "load": "gauge"}
_TIMED = ("pause_1", "pause_10", "pause_60", "pause_for")


class Toolbar(QToolBar):
    """Its first button pauses, or else starts or resumes."""

    def __init__(self, commands: Mapping[str, QAction]) -> None:
        super().__init__("Main")
        self._commands = commands
        self._pause_look: object = None
        self.progress, self.progress_text = QProgressBar(), Elided()
        self.pause_for = menu_button("", self._fill_pause_menu, "more")
        self.pause_for.setAccessibleName("Pause for a while")
        self.pause_for.setToolTip("Pause for a while")
        self.setMovable(False)
        self.toggleViewAction().setVisible(False)
        self.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
        side = self.fontMetrics().height()
        self.setIconSize(self.iconSize().scaled(side, side, Qt.AspectRatioMode.KeepAspectRatio))
        self.addAction(commands["pause"])
        self.addWidget(self.pause_for)
        self.addActions([commands[command] for command in _TOOLS])
        self.pause = self.widgetForAction(commands["pause"])
        self.pause.setMinimumWidth(6 * side)
        self.pause.setProperty("role", "primary")
        self._add_progress()
        theme.changed.connect(self._set_icons)
        self._set_icons()

    def show_progress(self, fraction: float, text: str) -> None:
        self.progress.setValue(int(fraction * 1000))
        self.progress.setVisible(bool(text))
        self.progress_text.setText(text)

    def show_pause(self, verb: str, *, is_quiet: bool) -> None:
        """It is quiet when there is nothing to pause, but jobs that may yet be added."""
        action = self._commands["pause"]
        self.pause_for.setEnabled(self._commands["pause_for"].isEnabled())
        if (look := (verb, is_quiet, action.isEnabled(), theme.dark)) != self._pause_look:
            self._pause_look = look
            glyph = "pause" if verb == "Pause" else "play"
            action.setText(f"&{verb}")
            is_blue = action.isEnabled() and not is_quiet
            action.setIcon(theme.icon(glyph, "white" if is_blue else None))
            restyle(self.pause, "role", "" if is_quiet else "primary")
            restyle(self.pause_for, "role", "quiet-more" if is_quiet else "more")

    def _add_progress(self) -> None:
        self.progress.setRange(0, 1000)
        self.progress.setTextVisible(False)
        self.progress.setMaximumWidth(12 * self.fontMetrics().height())
        self.progress.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.progress.setAccessibleName("Progress")
        self.progress_text.setAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
        standing = holding(row((self.progress_text, 5), (self.progress, 1), spacing=12))
        standing.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Preferred)
        self.addWidget(standing)

    def _fill_pause_menu(self, menu: QMenu) -> None:
        menu.addActions([self._commands[command] for command in _TIMED])

    def _set_icons(self) -> None:
        for command, glyph in _TOOLS.items():
            self._commands[command].setIcon(theme.icon(glyph))
        for command in ("pause", *_TOOLS):
            self._commands[command].setIconVisibleInMenu(False)
