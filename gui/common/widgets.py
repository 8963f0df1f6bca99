"""Small building blocks. Whatever text they are given stays text."""

import html
from collections.abc import Callable, Iterable, Sequence

from PySide6.QtCore import QRectF, QSize, Qt
from PySide6.QtGui import (
    QAction,
    QDragEnterEvent,
    QFont,
    QFontDatabase,
    QMouseEvent,
    QPainter,
    QPaintEvent,
)
from PySide6.QtWidgets import (
    QBoxLayout,
    QComboBox,
    QFormLayout,
    QFrame,
    QHBoxLayout,
    QLabel,
    QLayout,
    QLineEdit,
    QMenu,
    QPlainTextEdit,
    QPushButton,
    QSizePolicy,
    QTreeWidget,
    QTreeWidgetItem,
    QVBoxLayout,
    QWidget,
)

from gui.common.theme import theme

Part = QWidget | QLayout | tuple[QWidget | QLayout, int] | None  # None stretches
MIDDLE = Qt.AlignmentFlag.AlignVCenter


def label(text: str = "", role: str = "", *, wrap: bool = False) -> QLabel:
    made = QLabel()
    made.setTextFormat(Qt.TextFormat.PlainText)
    made.setText(text)
    made.setWordWrap(wrap)
    made.setProperty("role", role)
    return made


def tip(text: str) -> str:
    return f"<p style='white-space: pre-wrap'>{html.escape(text[:1000])}</p>" if text else ""


def restyle(widget: QWidget, name: str, value: object) -> None:
    if widget.property(name) != value:
        widget.setProperty(name, value)
        widget.style().unpolish(widget)
        widget.style().polish(widget)
        widget.update()


def say(target: QLabel, text: str, *, bad: bool = False) -> None:
    """A hint that takes no room while it is empty."""
    restyle(target, "role", "error" if bad else "faint")
    target.setText(text)
    target.setVisible(bool(text))


def button(text: str, on_click: Callable[[], object], *, primary: bool = False) -> QPushButton:
    made = QPushButton(text)
    made.setProperty("role", "primary" if primary else "")
    made.setAutoDefault(False)
    made.clicked.connect(lambda: on_click())
    return made


class SingleClickButton(QPushButton):
    """For what costs money each time: a double click presses it once."""

    def __init__(self, text: str, on_click: Callable[[], object]) -> None:
        super().__init__(text)
        self.setAutoDefault(False)
        self.clicked.connect(lambda: on_click())

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        event.accept()


def chip(text: str, on_click: Callable[[], object], *, checkable: bool = True) -> QPushButton:
    """A small round button. Its text is shown as it is."""
    made = button(text.replace("&", "&&"), on_click)
    made.setProperty("role", "chip")
    made.setCheckable(checkable)
    return made


def menu_button(text: str, fill: Callable[[QMenu], object], role: str = "chip") -> QPushButton:
    """Its menu is made anew for each click, and runs no loop of its own."""

    def pop_up() -> None:
        menu = QMenu(made)
        menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        fill(menu)
        menu.popup(made.mapToGlobal(made.rect().bottomLeft()))

    made = button(text, pop_up)
    made.setProperty("role", role)
    return made


def add_choice(menu: QMenu, text: str, is_chosen: bool, choose: Callable[[], object]) -> QAction:
    action = menu.addAction(text, lambda: choose())
    action.setCheckable(True)
    action.setChecked(is_chosen)
    return action


def scaled_font(widget: QWidget, scale: float, weight: QFont.Weight | None = None) -> QFont:
    font = QFont(widget.font())
    font.setPointSizeF(font.pointSizeF() * scale)
    font.setWeight(weight or font.weight())
    return font


def _leaves_to_the_window(event: QDragEnterEvent) -> bool:
    """A dropped file is to be opened, and a field would only type its name."""
    if has_files := any(url.isLocalFile() for url in event.mimeData().urls()):
        event.ignore()
    return has_files


class _Line(QLineEdit):
    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        if not _leaves_to_the_window(event):
            super().dragEnterEvent(event)


def line(name: str, hint: str = "", text: str = "") -> QLineEdit:
    made = _Line(text)
    made.setAccessibleName(name)
    made.setPlaceholderText(hint)
    return made


def code_font() -> QFont:
    font = QFontDatabase.systemFont(QFontDatabase.SystemFont.FixedFont)
    font.setPointSizeF(QFont().pointSizeF() * 0.95)
    return font


class TextArea(QPlainTextEdit):
    """A field of several lines."""

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        if not _leaves_to_the_window(event):
            super().dragEnterEvent(event)

    def sizeHint(self) -> QSize:
        """Beside wrapped text, Qt never lets a widget shrink below this height."""
        return QSize(super().sizeHint().width(), self.minimumHeight())


def text_area(name: str, hint: str = "", lines: int = 0, *, code: bool = True) -> QPlainTextEdit:
    made = TextArea()
    made.setAccessibleName(name)
    made.setPlaceholderText(hint)
    made.setTabChangesFocus(True)
    if code:
        made.setFont(code_font())
    made.setMinimumHeight(made.fontMetrics().lineSpacing() * (lines or 2) + 18)
    made.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Expanding)
    if lines:
        made.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
        made.setFixedHeight(made.minimumHeight())
    return made


def choice(name: str, options: Iterable[tuple[object, str]]) -> QComboBox:
    made = QComboBox()
    made.setAccessibleName(name)
    set_options(made, options)
    return made


def set_options(box: QComboBox, options: Iterable[tuple[object, str]]) -> None:
    """Keeps the choice where it is still on offer, and tells nobody."""
    options = list(options)
    if options == [(box.itemData(i), box.itemText(i)) for i in range(box.count())]:
        return
    chosen, blocked = box.currentData(), box.blockSignals(True)
    box.clear()
    for value, text in options:
        box.addItem(text, value)
    choose(box, chosen)
    box.blockSignals(blocked)


def choose(box: QComboBox, value: object) -> None:
    box.setCurrentIndex(max(box.findData(value), 0))


def _fill(layout: QBoxLayout, parts: Sequence[Part], margin: int, spacing: int) -> QBoxLayout:
    layout.setContentsMargins(margin, margin, margin, margin)
    layout.setSpacing(spacing)
    for part in parts:
        item, stretch = part if isinstance(part, tuple) else (part, 0)
        if item is None:
            layout.addStretch(1)
        elif isinstance(item, QLayout):
            layout.addLayout(item, stretch)
        else:
            layout.addWidget(item, stretch)
    return layout


def row(*parts: Part, margin: int = 0, spacing: int = 8) -> QBoxLayout:
    return _fill(QHBoxLayout(), parts, margin, spacing)


def column(*parts: Part, margin: int = 0, spacing: int = 8) -> QBoxLayout:
    return _fill(QVBoxLayout(), parts, margin, spacing)


def form(*rows: tuple[str, QWidget | QLayout]) -> QFormLayout:
    layout = QFormLayout()
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setFieldGrowthPolicy(QFormLayout.FieldGrowthPolicy.AllNonFixedFieldsGrow)
    for name, field in rows:
        layout.addRow(name, field)
    return layout


def holding(layout: QLayout, role: str = "") -> QFrame:
    made = QFrame()
    made.setProperty("role", role)
    made.setLayout(layout)
    return made


class Listing(QTreeWidget):
    """A small table of text."""

    def __init__(self, name: str, headings: Sequence[str]) -> None:
        super().__init__()
        self.setAccessibleName(name)
        self.setHeaderLabels(list(headings))
        self.setRootIsDecorated(False)
        self.setUniformRowHeights(True)
        self._rows: list[Sequence[str]] = []

    def set_rows(self, rows: Sequence[Sequence[str]]) -> None:
        if rows == self._rows:
            return
        self._rows = list(rows)
        while self.topLevelItemCount() > len(rows):
            self.takeTopLevelItem(len(rows))
        for index, cells in enumerate(rows):
            item = self.topLevelItem(index) or QTreeWidgetItem(self)
            for number, cell in enumerate(cells):
                item.setText(number, " ".join(cell.split()))
            item.setToolTip(len(cells) - 1, tip(cells[-1]))
        for number in range(self.columnCount() - 1):
            self.resizeColumnToContents(number)
            self.setColumnWidth(number, min(self.columnWidth(number) + 14, 380))

    def chosen(self) -> list[int]:
        return sorted(map(self.indexOfTopLevelItem, self.selectedItems()))


class Elided(QLabel):
    """One line that is cut to fit, and never widens its parent."""

    def __init__(self, text: str = "", role: str = "") -> None:
        super().__init__()
        self.setTextFormat(Qt.TextFormat.PlainText)
        self.setText(text)
        self.setProperty("role", role)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)

    def paintEvent(self, event: QPaintEvent) -> None:
        text = self.fontMetrics().elidedText(self.text(), Qt.TextElideMode.ElideRight, self.width())
        with QPainter(self) as painter:
            painter.drawText(self.rect(), self.alignment(), text)


class Meter(QWidget):
    """A thin bar that shows a share."""

    def __init__(self) -> None:
        super().__init__()
        self.share = 0.0
        self.setFixedHeight(4)

    def show_share(self, share: float) -> None:
        if (share := round(share, 2)) != self.share:
            self.share = share
            self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            paint_meter(painter, QRectF(self.rect()), self.share)


def paint_meter(painter: QPainter, box: QRectF, share: float) -> None:
    painter.setRenderHint(QPainter.RenderHint.Antialiasing)
    painter.setPen(Qt.PenStyle.NoPen)
    for colour, width in (("grid", box.width()), ("blue", box.width() * share)):
        painter.setBrush(theme[colour])
        painter.drawRoundedRect(QRectF(box.left(), box.top(), width, box.height()), 2, 2)


class Gauge(QWidget):
    """A bar that shows how much of a limit is used, with that in words on top."""

    def __init__(self) -> None:
        super().__init__()
        self._shown = (0.0, "")
        self.setFixedHeight(self.fontMetrics().height() + 3)

    def sizeHint(self) -> QSize:
        return QSize(80, self.height())

    def show_use(self, used: float, limit: float | None, text: str) -> None:
        shown = (min(used / limit, 1) if limit else 0.0, text)
        if shown != self._shown:
            self._shown = shown
            self.setAccessibleName(text)
            self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        share, text = self._shown
        box = QRectF(self.rect())
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(Qt.PenStyle.NoPen)
            painter.setBrush(theme["window"])
            painter.drawRoundedRect(box, 3, 3)
            fill = theme["amber" if share > 0.97 else "blue"].toRgb()
            fill.setAlpha(85)
            painter.setBrush(fill)
            painter.drawRoundedRect(QRectF(0, 0, box.width() * share, box.height()), 3, 3)
            painter.setPen(theme["text"])
            fitted = self.fontMetrics().elidedText(
                text, Qt.TextElideMode.ElideRight, self.width() - 8
            )
            painter.drawText(box.adjusted(5, 0, 0, 0), MIDDLE, fitted)
