"""Charts of a load test's record, in a grid. The plots over the clock are `gui.common.plots`."""

import asyncio
from collections.abc import Sequence
from math import nan
from typing import Any, NamedTuple

import numpy as np
from PySide6.QtCore import QEvent, QPoint, QPointF, Qt
from PySide6.QtGui import QContextMenuEvent, QFontMetrics, QHelpEvent, QResizeEvent
from PySide6.QtWidgets import QApplication, QFrame, QGridLayout, QMenu, QToolTip, QWidget

from gui.common.graphs import Legend, make_plot, pen, pg, style_plot
from gui.common.open_run import Fetcher
from gui.common.theme import theme
from gui.common.widgets import column, label, scaled_font, tip
from gui.load.scales import Scale

_BETWEEN_CHARTS = 0.008  # Each is painted in a turn of its own, and work goes on between.
_ROOM_FOR_THREE = 900  # pixels
_MOST_MARKS = 5  # whose words stand above one another
_NEAR = 40  # pixels from a point, within which its figures are shown


class Line(NamedTuple):
    """One curve. It has a gap where `y` is None."""

    name: str  # in the legend, unless it is empty
    colour: str
    x: Sequence[float]
    y: Sequence[float | None]
    dashed: bool = False
    sure: Sequence[bool] = ()  # If given, each point is a dot, which is hollow if it is unsure.
    is_bold: bool = True  # which is slow for a line of hundreds of points
    is_bars: bool = False  # Then `x` are their edges.
    tips: Sequence[str] = ()


class Mark(NamedTuple):
    """An upright line, such as the knee."""

    text: str
    colour: str
    x: float


class Drawing(NamedTuple):
    """All that one chart shows."""

    title: str
    x: Scale
    y: Scale
    lines: list[Line]
    marks: Sequence[Mark] = ()
    has_room_below: bool = False  # for the words of its marks. Otherwise the room is above.


class Chart(QFrame):
    """A drawing under its legend. Pointing at it gives the figures of the nearest point."""

    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        self.drawing: Drawing | None = None
        self._legend, self._plot, self._across = (
            Legend("", wraps=True),
            make_plot(""),
            label(role="faint"),
        )
        self._items: list[Any] = []
        self._across.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self._across.setFont(scaled_font(self, 0.88))
        self._plot.setContextMenuPolicy(Qt.ContextMenuPolicy.NoContextMenu)
        self._plot.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
        self.setProperty("role", "card")
        self.setLayout(column(self._legend, (self._plot, 1), self._across, margin=6, spacing=1))
        self.setMinimumHeight(11 * self.fontMetrics().height())

    def draw(self, drawing: Drawing) -> None:
        self.drawing, plot = drawing, self._plot
        self.setAccessibleName(drawing.title)
        self._legend.set_title(drawing.title, drawing.y.title)
        named = [line for line in drawing.lines if line.name]
        self._legend.set_entries([(line.name, line.colour, line.dashed) for line in named])
        has_unsure = any(not all(line.sure) for line in drawing.lines)
        self._across.setText(drawing.x.title + (" · ○ unsure" if has_unsure else ""))
        style_plot(plot)
        self._set_axes(drawing.x, drawing.y)
        box = plot.getViewBox()
        for item in self._items:
            box.removeItem(item)
        self._items = [item for line in drawing.lines for item in _items_of(line, drawing)]
        self._items += [_upright(mark, n, drawing) for n, mark in enumerate(drawing.marks)]
        for item in self._items:
            box.addItem(item, ignoreBounds=True)

    def event(self, event: QEvent) -> bool:
        if isinstance(event, QHelpEvent) and event.type() is QEvent.Type.ToolTip:
            QToolTip.showText(event.globalPos(), tip(self.words_at(event.pos())), self)
            return True
        return super().event(event)

    def contextMenuEvent(self, event: QContextMenuEvent) -> None:
        menu = QMenu(self)
        menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        menu.addAction("Copy the picture", lambda: QApplication.clipboard().setPixmap(self.grab()))
        menu.popup(event.globalPos())

    def place_of(self, x: float, y: float) -> QPoint:
        assert self.drawing is not None
        at = QPointF(self.drawing.x.place(x), self.drawing.y.place(y))
        in_the_plot = self._plot.mapFromScene(self._plot.getViewBox().mapViewToScene(at))
        return QPoint(self._plot.pos() + in_the_plot)

    def words_at(self, pointer: QPoint) -> str:
        distances = [
            ((self.place_of(x, y) - pointer).manhattanLength(), words)
            for line in (self.drawing.lines if self.drawing else ())
            for x, y, words in zip(line.x, line.y, line.tips, strict=False)
            if y is not None
        ]
        distance, words = min(distances, default=(0, ""))
        return words if distance <= _NEAR else ""

    def _set_axes(self, across: Scale, up: Scale) -> None:
        plot, ranges = self._plot, []
        for side, scale, before, after in (
            ("bottom", across, 0.02, 0.06),
            ("left", up, 0.04, 0.07),
        ):
            low, high = scale.place(scale.low), scale.place(scale.high)
            ranges.append((low - (high - low) * before, high + (high - low) * after))
            plot.getAxis(side).setTicks([[(scale.place(at), text) for at, text in scale.ticks]])
        measure = QFontMetrics(plot.getAxis("left").style["tickFont"]).horizontalAdvance
        plot.getAxis("left").setWidth(max((measure(text) for _, text in up.ticks), default=0) + 10)
        plot.setRange(xRange=ranges[0], yRange=ranges[1], padding=0)


def _items_of(line: Line, drawing: Drawing) -> list[Any]:
    x = np.array([drawing.x.place(value) for value in line.x])
    y = np.array([nan if value is None else drawing.y.place(value) for value in line.y])
    if line.is_bars:
        fill = theme.tint(line.colour)
        return [pg.BarGraphItem(x0=x[:-1], x1=x[1:], height=y, pen=pen(line.colour), brush=fill)]
    stroke = pen(line.colour, line.dashed, bold=line.is_bold)
    items = [pg.PlotCurveItem(x, y, pen=stroke, connect="finite", antialias=True)]
    if line.sure:
        known = np.isfinite(y)
        fills = [theme[line.colour if sure else "surface"] for sure in np.array(line.sure)[known]]
        items.append(
            pg.ScatterPlotItem(x[known], y[known], size=7, pen=pen(line.colour), brush=fills)
        )
    return items


def _upright(mark: Mark, number: int, drawing: Drawing) -> Any:
    """A curve climbs to the knee and then levels off, or the other way round for a time."""
    share, lines_in = mark.x / drawing.x.high, number % _MOST_MARKS
    is_to_the_left = share > (0.7 if drawing.has_room_below else 0.3)
    down = 1 + lines_in if drawing.has_room_below else -lines_in  # in heights of the words
    words = {
        "color": theme[mark.colour],
        "fill": theme["surface"],
        "position": 0.04 if drawing.has_room_below else 0.99,
        "anchors": [(1.03 if is_to_the_left else -0.03, down)] * 2,
    }
    line = pg.InfiniteLine(mark.x, pen=pen(mark.colour, True), label=mark.text, labelOpts=words)
    # Its words lie over the lines that they cross, and under the curves.
    line.setZValue(-1 + (share if is_to_the_left else -share) / 2)
    return line


class Charts(QWidget):
    """As many charts as there are drawings, or some words in place of none."""

    def __init__(self, if_none: str) -> None:
        super().__init__()
        self._charts: list[Chart] = []
        self._drawings: list[Drawing] = []
        self._grid, self._none = QGridLayout(), label(if_none, "faint", wrap=True)
        self._drawer = Fetcher(self._draw)
        self._grid.setSpacing(6)
        self._none.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.setLayout(column((self._grid, 1), self._none, spacing=0))
        theme.changed.connect(self._redraw)

    @property
    def shown(self) -> list[Drawing]:
        return [chart.drawing for chart in self._charts if chart.drawing and not chart.isHidden()]

    def show_drawings(self, drawings: list[Drawing]) -> None:
        self._drawings = drawings
        self._none.setVisible(not drawings)
        for chart in self._charts[len(drawings) :]:
            chart.hide()
        self._redraw()

    def stop(self) -> None:
        self._drawer.close()

    def resizeEvent(self, event: QResizeEvent) -> None:
        if (event.oldSize().width() < _ROOM_FOR_THREE) != (self.width() < _ROOM_FOR_THREE):
            self._redraw()

    @property
    def _columns(self) -> int:
        return 3 if len(self._drawings) in (3, 5, 6) and self.width() >= _ROOM_FOR_THREE else 2

    def _redraw(self) -> None:
        if self._drawings:
            self._drawer.start()

    async def _draw(self) -> None:
        drawings = self._drawings
        columns = self._columns
        for number, drawing in enumerate(drawings):
            await asyncio.sleep(_BETWEEN_CHARTS)
            if drawings is not self._drawings:
                return
            if number == len(self._charts):
                self._charts.append(Chart(self))
                self._charts[-1].hide()
                await asyncio.sleep(_BETWEEN_CHARTS)
                if drawings is not self._drawings:
                    return
            chart, place = self._charts[number], divmod(number, columns)
            held = self._grid.itemAtPosition(*place)
            if held is None or held.widget() is not chart:
                self._grid.removeWidget(chart)
                self._grid.addWidget(chart, *place)
            chart.draw(drawing)
            chart.show()
