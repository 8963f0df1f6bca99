"""pyqtgraph, set up the same way for every plot."""

from collections.abc import Sequence
from typing import Any

from PySide6.QtCore import Qt
from PySide6.QtGui import QFont, QFontMetrics, QGuiApplication, QPainter, QPaintEvent, QResizeEvent
from PySide6.QtWidgets import QSizePolicy, QWidget

# PySide6 comes first, or pyqtgraph would prefer another binding.
import pyqtgraph as pg  # isort: skip

from gui.common.theme import theme

__all__ = ["Legend", "make_plot", "pen", "pg", "style_plot"]

Entry = tuple[str, str, bool]  # text, colour, dashed
_SWATCH = 10


def make_plot(name: str) -> Any:
    plot = pg.PlotWidget(enableMenu=False)
    plot.setAccessibleName(name)
    plot.setMouseEnabled(False, False)
    plot.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    plot.hideButtons()
    plot.disableAutoRange()
    plot.showGrid(y=True, alpha=0.12)
    plot.setMinimumHeight(70)
    plot.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
    font = QFont()
    font.setPointSizeF(font.pointSizeF() * 0.88)
    for side in ("left", "bottom"):
        plot.getAxis(side).setStyle(tickFont=font, hideOverlappingLabels=False)
        plot.getAxis(side).enableAutoSIPrefix(False)
    plot.getAxis("left").setWidth(QFontMetrics(font).horizontalAdvance("0.0075") + 6)
    return plot


def style_plot(plot: Any) -> None:
    plot.setBackground(theme["surface"])
    for side in ("left", "bottom"):
        plot.getAxis(side).setPen(theme["line"])
        plot.getAxis(side).setTickPen(theme["faint"])
        plot.getAxis(side).setTextPen(theme["faint"])


def pen(colour: str, dashed: bool = False, *, bold: bool = False) -> Any:
    """As thin as can be seen, since wider pens are several times slower."""
    width = max(int(QGuiApplication.primaryScreen().devicePixelRatio()), 1)
    style = Qt.PenStyle.DashLine if dashed else Qt.PenStyle.SolidLine
    return pg.mkPen(theme[colour], style=style, width=2 * width if bold else width)


class Legend(QWidget):
    """A plot's title, and its curves with their values, as text that a screen reader can find."""

    def __init__(self, title: str, unit: str = "", *, wraps: bool = False) -> None:
        """If it `wraps`, it grows by a line for the entries that do not fit."""
        super().__init__()
        self._title, self._unit, self._wraps = title, unit, wraps
        self._entries: Sequence[Entry] = ()
        self.setFixedHeight(self.fontMetrics().height() + 3)

    def set_title(self, title: str, unit: str) -> None:
        self._title, self._unit = title, unit
        self._fit()

    def set_entries(self, entries: Sequence[Entry]) -> None:
        if entries != self._entries:
            self._entries = entries
            self.setAccessibleName(f"{self._title}: {', '.join(text for text, _, _ in entries)}")
            self._fit()

    def places(self) -> list[tuple[int, int, str]]:
        """The left edge, the line and the text of each entry."""
        small, bold = self._fonts()
        measure = QFontMetrics(small).horizontalAdvance
        left = QFontMetrics(bold).horizontalAdvance(self._title) + 9
        texts = [text for text, _, _ in self._entries]

        def needed() -> int:
            return sum(measure(text) + _SWATCH + 9 for text in texts)

        # In a narrow plot the unit gives way first, and then the values, from the last.
        for index in reversed(range(len(texts))):
            if self._unit and not self._wraps and left + needed() > self.width():
                texts[index] = texts[index].rpartition(" ")[0] or texts[index]
        x, line, places = max(self.width() - needed() + 4, left), 0, []
        for text in texts:
            if self._wraps and x > left and x + _SWATCH + 3 + measure(text) > self.width():
                x, line = left, line + 1
            places.append((x, line, text))
            x += measure(text) + _SWATCH + 9
        return places

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._fit()

    def paintEvent(self, event: QPaintEvent) -> None:
        (small, bold), places = self._fonts(), self.places()
        base, height = self.fontMetrics().ascent() + 1, self.fontMetrics().height()
        left = QFontMetrics(bold).horizontalAdvance(self._title) + 9
        room = (places[0][0] if places else self.width() + 4) - left
        with QPainter(self) as painter:
            painter.setFont(small)
            painter.setPen(theme["faint"])
            if QFontMetrics(small).horizontalAdvance(self._unit) + 4 < room:
                painter.drawText(left, base, self._unit)
            for (x, line, text), (_, colour, dashed) in zip(places, self._entries, strict=True):
                top = line * height + (height + 3) // 2
                for start, length in ((0, 4), (6, 4)) if dashed else ((0, _SWATCH),):
                    painter.fillRect(x + start, top, length, 3, theme[colour])
                painter.drawText(x + _SWATCH + 3, line * height + base, text)
            painter.setFont(bold)
            painter.setPen(theme["text"])
            painter.drawText(3, base, self._title)

    def _fonts(self) -> tuple[QFont, QFont]:
        small, bold = QFont(self.font()), QFont(self.font())
        small.setPointSizeF(small.pointSizeF() * 0.9)
        bold.setWeight(QFont.Weight.DemiBold)
        return small, bold

    def _fit(self) -> None:
        lines = 1 + max((line for _, line, _ in self.places()), default=0)
        self.setFixedHeight(lines * self.fontMetrics().height() + 3)
        self.update()
