"""The words to the left of a plot: its title, its present value, its legend and its scale."""

from typing import NamedTuple

from PySide6.QtCore import QRectF
from PySide6.QtGui import QFont, QFontMetrics, QPainter, QPaintEvent
from PySide6.QtWidgets import QWidget

from gui.common.theme import theme
from gui.common.widgets import MIDDLE, scaled_font

_KEY = 11  # pixels for the square before a name in a legend
_MOST_OF_THE_WIDTH = 0.66  # for a value


def gutter_width(widget: QWidget) -> int:
    return widget.fontMetrics().horizontalAdvance("Between tokens 000 ms") + 14


class Words(NamedTuple):
    """A text in a gutter, and its place."""

    text: str
    font: QFont
    box: QRectF
    colour: str
    key: str = ""  # the colour of a square before it


class Gutter(QWidget):
    """The words beside a plot. They are also its name for a screen reader."""

    def __init__(self, title: str) -> None:
        super().__init__()
        self.title, self.value, self.suffix = title, "", ""
        self._legend: list[tuple[str, str]] = []
        self._scale: list[tuple[float, str]] = []  # shares of the height, from the bottom
        self.setFixedWidth(gutter_width(self))

    def show_value(self, value: str, suffix: str, legend: list[tuple[str, str]]) -> None:
        if (value, suffix, legend) != (self.value, self.suffix, self._legend):
            self.value, self.suffix, self._legend = value, suffix, legend
            self.setAccessibleName(f"{self.title}: {value}{suffix}")
            self.update()

    def show_scale(self, scale: list[tuple[float, str]]) -> None:
        if scale != self._scale:
            self._scale = scale
            self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            for words in self.laid_out():
                painter.setFont(words.font)
                painter.setPen(theme[words.colour])
                painter.drawText(words.box, MIDDLE, words.text)
                if words.key:
                    middle = round(words.box.center().y())
                    painter.fillRect(
                        round(words.box.x()) - _KEY, middle - 3, 7, 7, theme[words.key]
                    )

    def laid_out(self) -> list[Words]:
        """In order of importance. Whatever would touch one before it, or an edge, is left out."""
        small, line = scaled_font(self, 0.9), self.fontMetrics().height()
        step, placed = QFontMetrics(small).height() - 1, list[Words]()

        def place(words: Words) -> bool:
            box = words.box.adjusted(-2, 1, 2, -1)
            fits = words.box.right() <= self.width() and box.bottom() <= self.height()
            if fits := fits and not any(box.intersects(each.box) for each in placed):
                placed.append(words)
            return fits

        def mark(share: float, text: str) -> None:
            words = _words(text, small, 0, max(self.height() * (1 - share) - step / 2, 0), step)
            words.box.moveRight(self.width() - 6)
            place(words)

        place(_words(self.title, self.font(), 0, 0, line))
        for level in self._scale[-1:]:
            mark(*level)
        x, y = 0.0, float(line)
        is_roomy = self.height() >= 3 * line + 2 * step
        for size in (1.9, 1.35, 1)[not is_roomy :] if self.value else ():
            large = scaled_font(self, size, QFont.Weight.Bold)
            value = _words(self.value, large, 0, y, QFontMetrics(large).ascent() + 2, "text")
            if value.box.width() <= _MOST_OF_THE_WIDTH * self.width() and place(value):
                x, y = value.box.right() + 3, value.box.bottom()
                break
        if self.suffix and not (x and place(_words(self.suffix, small, x, y - step - 1, step))):
            y += step * place(_words(self.suffix.strip(), small, 0, y, step))
        for text, colour in self._legend:
            entry, before = _words(text, small, _KEY, y, step)._replace(key=colour), placed[-1]
            if place(entry):
                y += step
            elif before.key and not self.value:  # There is no line left, but names are short.
                place(entry._replace(box=entry.box.translated(before.box.right() + 6, -step)))
        for level in self._scale[:-1] if self.height() > 3 * line else ():
            mark(*level)
        return placed


def _words(text: str, font: QFont, x: float, y: float, height: int, colour: str = "faint") -> Words:
    return Words(
        text, font, QRectF(x, y, QFontMetrics(font).horizontalAdvance(text) + 1, height), colour
    )
