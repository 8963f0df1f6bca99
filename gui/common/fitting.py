"""Keeping windows within the screen, and what is in them within reach."""

from PySide6.QtCore import QEvent, QMargins, QObject, QSize, Qt
from PySide6.QtWidgets import QAbstractSpinBox, QComboBox, QLayout, QScrollArea, QWidget

from gui.common.widgets import column

# A window's frame cannot be measured until it is on screen, so room is left for a large one.
_FRAME = QMargins(8, 36, 8, 8)
_LEAST = QSize(160, 80)


def fit_to_screen(window: QWidget) -> None:
    """Shrink and move a window until all of it is on its screen."""
    room = window.screen().availableGeometry().marginsRemoved(_FRAME)
    window.setMinimumSize(window.minimumSize().boundedTo(room.size()))
    place = window.geometry()
    place.setSize(place.size().boundedTo(room.size()))
    place.moveLeft(max(min(place.left(), room.right() + 1 - place.width()), room.left()))
    place.moveTop(max(min(place.top(), room.bottom() + 1 - place.height()), room.top()))
    if place != window.geometry():
        window.setGeometry(place)


class Scrolling(QScrollArea):
    """Gives its content the room that there is, and scrolls once that can shrink no more."""

    def __init__(self, content: QLayout | QWidget, parent: QWidget | None = None) -> None:
        super().__init__(parent)
        self.content = _Shrinking(self.viewport())
        self.content.setLayout(content if isinstance(content, QLayout) else column(content))
        self.setWidgetResizable(True)
        self.setWidget(self.content)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        for part in (self.viewport(), self.content):  # so that a card shows through
            part.setAutoFillBackground(False)
        leave_the_wheel_to_scroll(self.content)

    def sizeHint(self) -> QSize:
        return QSize(self.content.sizeHint().width(), _LEAST.height())

    def minimumSizeHint(self) -> QSize:
        return self.content.minimumSizeHint().boundedTo(_LEAST)

    def height_wanted(self, width: int) -> int:
        """To show all of its content at its natural size."""
        layout = self.content.layout()
        assert layout is not None
        if layout.hasHeightForWidth():
            return layout.totalHeightForWidth(width)
        return layout.totalSizeHint().height()


class _Shrinking(QWidget):
    def heightForWidth(self, width: int) -> int:
        """A scroll area takes this for the least height, where Qt's own is the preferred one."""
        layout = self.layout()
        return layout.totalMinimumHeightForWidth(width) if layout else -1


def leave_the_wheel_to_scroll(page: QWidget) -> None:
    """Otherwise scrolling a form would change each box that passes under the pointer."""
    guard = _WheelGuard(page)
    for box in (*page.findChildren(QComboBox), *page.findChildren(QAbstractSpinBox)):
        box.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        box.installEventFilter(guard)


class _WheelGuard(QObject):
    def eventFilter(self, box: QObject, event: QEvent) -> bool:
        if event.type() is QEvent.Type.Wheel and isinstance(box, QWidget) and not box.hasFocus():
            event.ignore()
            return True
        return False
