"""One plot: its curves, and to their left its title, its present value and its scale."""

from math import isfinite, nan
from typing import Any

import numpy as np
from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QPainter
from PySide6.QtWidgets import QSizePolicy, QWidget

from gui.common.graphs import pen, pg
from gui.common.plots.drawings import Curve, Drawing
from gui.common.plots.gutter import Gutter
from gui.common.theme import theme
from gui.common.widgets import row, scaled_font, tip
from scheduler.model.arrays import Floats
from scheduler.model.charts import round_up

_HEADROOM = 1.12  # above the highest line of the grid
_FAR_ABOVE = 10  # A limit this many times the curves would flatten them.
_SPELT_OUT = {"/s": "a second", "/min": "a minute", "/h": "an hour"}


class Canvas(pg.GraphicsView):  # type: ignore[misc]
    """pyqtgraph's view with no axes, which are slow and which the plots share."""

    def __init__(self) -> None:
        super().__init__()
        self.box = pg.ViewBox(enableMouse=False, enableMenu=False, defaultPadding=0)
        self.box.disableAutoRange()
        self.setCentralItem(self.box)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setContextMenuPolicy(Qt.ContextMenuPolicy.NoContextMenu)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        self.caption: tuple[str, float, float] | None = None  # and its place, as shares of the size
        self._curves: list[Any] = []

    def curves(self, count: int) -> list[Any]:
        """In the order in which they are painted. The others are hidden."""
        while len(self._curves) < count:
            self._curves.append(pg.PlotCurveItem())
            self.box.addItem(self._curves[-1], ignoreBounds=True)
        for number, curve in enumerate(self._curves):
            curve.setVisible(number < count)
        return self._curves[:count]

    def drawForeground(self, painter: QPainter, rect: QRectF) -> None:
        if self.caption is not None:
            text, across, up = self.caption
            painter.setFont(scaled_font(self, 0.9))
            metrics, line = painter.fontMetrics(), self.height() * (1 - up)
            width, height = metrics.horizontalAdvance(text) + 6, metrics.height() - 2
            x = min(max(self.width() * across, 0) + 3, self.width() - width)
            plate = QRectF(x, line - height - 1 if line > height else line + 2, width, height)
            painter.fillRect(plate, theme["surface"])
            painter.setPen(theme["faint"])
            painter.drawText(plate, Qt.AlignmentFlag.AlignCenter, text)


class Plot(QWidget):
    """A gutter and a canvas. The scale moves in round steps, and is slow to shrink."""

    def __init__(self, title: str) -> None:
        super().__init__()
        self.title, self.gutter, self.canvas = title, Gutter(title), Canvas()
        self.drawing: Drawing | None = None
        self.canvas.setAccessibleName(f"{title} plot")
        self.setLayout(row(self.gutter, (self.canvas, 1), spacing=0))
        self._top = 0.0
        self._times: tuple[Floats, float] = (np.empty(0), 0.0)
        self._restyle()
        theme.changed.connect(self._restyle)

    def draw(self, drawing: Drawing, x: Floats, span: float) -> None:
        self.drawing, self._times, canvas = drawing, (x, span), self.canvas
        stacked = np.cumsum([area.values for area in drawing.areas], axis=0)
        peak = max(map(_highest, [stacked, *(line.values for line in drawing.lines)]))
        limit = drawing.limit if drawing.limit and _highest(drawing.limit.values) else None
        shows_limit = limit and (not peak or _highest(limit.values) <= _FAR_ABOVE * peak)
        levels = self._levels(max(peak, _highest(limit.values) if limit and shows_limit else 0))
        top = levels[-1] * _HEADROOM
        lines = [line for line in drawing.lines if _highest(line.values)]
        grid, *items = canvas.curves(1 + len(stacked) + len(lines) + bool(limit))
        across = np.tile([0, span], len(levels) + 1), np.repeat([top / 400, *levels], 2)
        grid.setData(*across, connect="pairs", pen=pen("grid"))
        for area, values in zip(drawing.areas[::-1], stacked[::-1], strict=True):
            fill = {"fillLevel": 0, "brush": theme.tint(area.colour)}
            items.pop(0).setData(x, values, pen=pen(area.colour), connect="all", **fill)
        for line in lines:
            outline = pen(line.colour, bold=bool(drawing.areas) and line.colour != "text")
            items.pop(0).setData(x, line.values, pen=outline, connect="finite", fillLevel=None)
        canvas.caption = None
        if limit is not None:
            self._draw_limit(items[0], limit, x, span, top)
        canvas.box.setRange(xRange=(0, span), yRange=(0, top), padding=0)
        self.gutter.show_scale([(level / top, _brief(drawing, level)) for level in levels])
        self.gutter.setToolTip(tip(drawing.note))

    def read_out(self, drawing: Drawing, index: int) -> None:
        if not len(drawing.total):
            self.gutter.show_value("-", "", [])
            return
        value, suffix, limit = float(drawing.total[index]), drawing.unit, drawing.limit
        most = float(limit.values[index]) if limit and limit.name == "limit" else nan
        # Replies that bunch up are no breach, and "11 of 10" would read as one.
        if isfinite(most) and (value <= most or drawing.show(value) == drawing.show(most)):
            suffix = f" of {drawing.show(most)}{drawing.unit}"
        legend = [
            (f"{curve.name} {drawing.show(figure)}{drawing.unit}", curve.colour)
            for curve in drawing.legend
            if (figure := float(curve.values[index])) > 0
        ]
        self.gutter.show_value(drawing.show(value) if isfinite(value) else "-", suffix, legend)

    def name_curves(self) -> None:
        """A legend with no figures."""
        drawing = self.drawing or Drawing(np.empty(0), [])
        curves = [*drawing.areas, *drawing.lines] if drawing.legend else []
        legend = [(curve.name, curve.colour) for curve in curves if _highest(curve.values)]
        self.gutter.show_value("", _SPELT_OUT.get(drawing.unit, drawing.unit), legend)

    def clear(self) -> None:
        self.drawing, self.canvas.caption = None, None
        self.canvas.curves(0)
        self.gutter.show_value("", "", [])
        self.gutter.show_scale([])

    def _restyle(self) -> None:
        self.canvas.setBackground(theme["surface"])
        if self.drawing is not None:
            self.draw(self.drawing, *self._times)

    def _levels(self, highest: float) -> list[float]:
        """The lines of the grid."""
        top = round_up(highest / 1.05)
        if not 0.45 * self._top < top < self._top:
            self._top = top
        leading = round(float(f"{self._top:e}".partition("e")[0]), 1)
        count = 3 if leading in (1.5, 3, 6) else 2
        count = 1 if self._top in (1, 1.5) else count
        return [self._top * step / count for step in range(1, count + 1)]

    def _draw_limit(self, item: Any, limit: Curve, x: Floats, span: float, top: float) -> None:
        """Only its corners, since dashes begin anew at each point."""
        values = np.nan_to_num(limit.values, nan=-1)
        corners = np.flatnonzero(np.diff(values)) + 1
        # It changed between two points, and a curve that follows it up leaves from the first.
        at = corners - (limit.values[corners] > limit.values[corners - 1])
        xs = np.repeat(x[[0, *at, -1]], 2)[1:-1]
        ys = np.repeat(limit.values[[0, *corners]], 2)
        item.setData(xs, ys, pen=pen(limit.colour, dashed=True), connect="finite", fillLevel=None)
        since = next(start for start in [*corners[::-1], 0] if values[start] >= 0)
        if self.drawing is not None and (latest := float(values[since])) < top:
            text = f"{limit.name} {self.drawing.show(latest)}{self.drawing.unit}"
            self.canvas.caption = (text, x[since] / span, latest / top)


def _highest(values: Floats) -> float:
    return float(np.fmax.reduce(np.ravel(values), initial=0.0))


def _brief(drawing: Drawing, level: float) -> str:
    text = drawing.show(level).replace(".0 ", " ")
    return text.rstrip("0").rstrip(".") if text.startswith("$0.") else text
