"""The live plots. They share one time axis, in seconds before the latest sample."""

import time
from collections.abc import Callable, Sequence
from itertools import pairwise
from math import isfinite
from typing import Any

import numpy as np
from PySide6.QtCore import QEvent, QPointF, QRectF, Qt
from PySide6.QtGui import QPainter, QPaintEvent
from PySide6.QtWidgets import QFrame, QGridLayout, QSizePolicy, QWidget

from gui.common.graphs import Legend, make_plot, pen, pg, style_plot
from gui.common.open_run import Fetcher, OpenRun
from gui.common.theme import theme
from gui.common.widgets import MIDDLE, Elided, choice, choose, column, label, row
from scheduler.api.queries import Plotted
from scheduler.model.arrays import Floats
from scheduler.model.charts import CHARTS, Chart, round_up, short_number
from scheduler.model.events import Event
from scheduler.model.history import BINDINGS, History
from scheduler.model.wording import duration

SPANS = {30: "Last 30 s", 60: "Last minute", 300: "Last 5 min", 1800: "Last 30 min", 0: "Whole run"}
BINDING_COLOURS = dict(
    zip(BINDINGS, ("line", "blue", "purple", "teal", "amber", "red", "grey", "red"), strict=True)
)
_NICE_SPANS = (10, 20, 30, 60, 120, 180, 300, 600, 900, 1200, 1800, 3600, 7200, 14400, 28800, 86400)
_MOST_MARKS = 100


class ChartView(QFrame):
    """One chart, with its title, its legend and a cursor that follows the pointer."""

    def __init__(self, chart: Chart, on_hover: Callable[[float | None], None]) -> None:
        super().__init__()
        self.chart = chart
        self.setProperty("role", "card")
        self.plot = make_plot(f"{chart.title} plot")
        self.curves = [pg.PlotCurveItem(connect="finite") for _ in chart.curves]
        self._marks = pg.PlotCurveItem(connect="pairs")
        self._cursor = pg.PlotCurveItem()
        for item in (self._marks, self._cursor, *reversed(self.curves)):
            self.plot.addItem(item)
        self._legend = Legend(chart.title, chart.unit)
        self._ranges = (0.0, 0.0)
        self._has_marks = False
        self._on_hover = on_hover
        self.setLayout(column(self._legend, (self.plot, 1), margin=5, spacing=0))
        self.plot.scene().sigMouseMoved.connect(self._hovered)
        theme.changed.connect(self._style)
        self._style()

    def draw(self, x: Floats, series: dict[str, Floats], span: float, marks: Floats) -> None:
        highest = 0.0
        for curve, item in zip(self.chart.curves, self.curves, strict=True):
            values = series[curve.field]
            peak = float(np.nan_to_num(values).max(initial=0))
            item.setVisible(peak > 0 or curve is self.chart.curves[0])
            if item.isVisible():
                item.setData(x, values, connect="finite")
            highest = max(highest, peak)
        top = round_up(highest * 1.08)
        if 0.4 * self._ranges[1] < top < self._ranges[1]:
            top = self._ranges[1]
        if self.chart.unit == "jobs":
            top += top % 2
        if (span, top) != self._ranges:
            self._ranges = (span, top)
            self.plot.setRange(
                xRange=(-span * 1.04, span * 0.04), yRange=(-top * 0.1, top * 1.1), padding=0
            )
            times = [
                (-span, f"-{duration(span)}"),
                (-span / 2, f"-{duration(span / 2)}"),
                (0, "now"),
            ]
            self.plot.getAxis("bottom").setTicks([[(v, t.replace(".0 s", " s")) for v, t in times]])
            self.plot.getAxis("left").setTicks([[(v, short_number(v)) for v in (0, top / 2, top)]])
        if len(marks) or self._has_marks:
            self._has_marks = bool(len(marks))
            self._marks.setData(np.repeat(marks, 2), np.tile([0, top], len(marks)), connect="pairs")

    def read_out(self, series: dict[str, Floats], index: int, cursor: float | None) -> None:
        entries = []
        for curve, item in zip(self.chart.curves, self.curves, strict=True):
            value = float(series[curve.field][index]) if len(series["time"]) else np.nan
            if item.isVisible():
                text = f"{curve.label} {short_number(value) if isfinite(value) else '-'}"
                entries.append((text, curve.colour, curve.dashed))
        self._legend.set_entries(entries)
        self._cursor.setVisible(cursor is not None)
        if cursor is not None:
            self._cursor.setData(np.array([cursor, cursor]), np.array([0, self._ranges[1]]))

    def leaveEvent(self, event: QEvent) -> None:
        self._on_hover(None)

    def _hovered(self, position: QPointF) -> None:
        self._on_hover(self.plot.getViewBox().mapSceneToView(position).x())

    def _style(self) -> None:
        style_plot(self.plot)
        for curve, item in zip(self.chart.curves, self.curves, strict=True):
            item.setPen(pen(curve.colour, curve.dashed))
        self._marks.setPen(pg.mkPen(theme["amber"], style=Qt.PenStyle.DotLine))
        self._cursor.setPen(pen("faint"))


class BindingStrip(QWidget):
    """Which limit bound at each moment, named wherever there is room."""

    def __init__(self) -> None:
        super().__init__()
        self.setAccessibleName("The binding limit over time")
        self.setFixedHeight(self.fontMetrics().height() + 2)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
        self._stretches: list[tuple[float, float, str]] = []

    def draw(self, x: Floats, binding: Floats, span: float) -> None:
        edges = [0, *(np.flatnonzero(np.diff(binding[1:])) + 1), len(x) - 1] if len(x) > 1 else []
        self._stretches = [
            (max(1 + x[first] / span, 0), 1 + x[last] / span, BINDINGS[int(binding[last])])
            for first, last in pairwise(edges)
        ]
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), theme["surface"])
            painter.setPen(theme["text"])
            for start, end, name in self._stretches:
                box = QRectF(start * self.width(), 0, (end - start) * self.width(), self.height())
                fill = theme[BINDING_COLOURS[name]].toRgb()
                fill.setAlpha(100)
                painter.fillRect(box, fill)
                if (
                    box.width() > 30
                    and box.width() > self.fontMetrics().horizontalAdvance(name) + 8
                ):
                    painter.drawText(box.adjusted(4, 0, 0, 0), MIDDLE, name)


class Plots(QWidget):
    """The charts of a run or of a load test. It fetches their curves only while it is seen."""

    def __init__(self, span: int, *, strip: bool = True) -> None:
        super().__init__()
        self.span = choice("Time span of the plots", SPANS.items())
        choose(self.span, span)
        self.charts: list[ChartView] = []
        self._grid = QGridLayout()
        self._grid.setSpacing(6)
        self._strip, self._readout = BindingStrip(), Elided("", "faint")
        self._run: OpenRun | None = None
        self._load_test: int | None = None
        self._events: Sequence[Event] = ()
        self._fetcher = Fetcher(self._fetch)
        self._series: dict[str, Floats] = {}
        self._drawn: Any = None
        self._cursor: float | None = None
        self._arrange([chart for chart in CHARTS if not chart.optional])
        caption = label("Held back by", "faint")
        footer = row(caption, (self._strip, 3), (self._readout, 2), self.span)
        self.setLayout(column((self._grid, 1), footer, spacing=6))
        caption.setVisible(strip)
        self._strip.setVisible(strip)
        self.span.currentIndexChanged.connect(lambda: self.show_run(self._run, self._load_test))

    def show_run(self, run: OpenRun | None, load_test: int | None = None) -> None:
        self._run, self._load_test = run, load_test
        version = run and (run.snapshot.series_version, run.event_count)
        drawn = (run, version, load_test, self.span.currentData())
        if drawn != self._drawn and self.isVisible():
            self._drawn = drawn
            self._fetcher.start()

    def stop(self) -> None:
        self._fetcher.stop()

    async def _fetch(self) -> None:
        run, span = self._run, self.span.currentData()
        if run is None:
            self._draw(History().series(None), (), span)
        else:
            series = await run.query(Plotted(span or None, load_test=self._load_test))
            self._draw(series.curves, run.events, span)

    def _draw(self, series: dict[str, Floats], events: Sequence[Event], span: float) -> None:
        self._series, self._events = series, events
        times = series["time"]
        end = times[-1] if len(times) else time.time()
        length = end - times[0] if len(times) else 0
        fitting = next((nice for nice in _NICE_SPANS if nice >= length), round_up(length))
        span = min(span or fitting, fitting)
        shown = [view.chart for view in self.charts]
        if new := [c for c in CHARTS if c not in shown and series[c.curves[0].field].any()]:
            self._arrange(new)
        acted = [e.time - end for e in events if e.kind == "operator" and e.time > end - span]
        for view in self.charts:
            view.draw(times - end, series, span, np.minimum(np.array(acted[-_MOST_MARKS:]), 0))
        self._strip.draw(times - end, series["binding"], span)
        self._hover(self._cursor)

    def _arrange(self, new: list[Chart]) -> None:
        self.charts += [ChartView(chart, self._hover) for chart in new]
        columns = 2 if len(self.charts) <= 4 else 3
        for index, view in enumerate(self.charts):
            self._grid.removeWidget(view)
            wide = 2 if index == 4 and len(self.charts) == 5 else 1
            self._grid.addWidget(view, index // columns, index % columns, 1, wide)
            self._grid.setColumnStretch(index % columns, 1)

    def _hover(self, cursor: float | None) -> None:
        self._cursor, series = cursor, self._series
        if not series:
            return
        times, index, text = series["time"], -1, ""
        if cursor is not None and len(times):
            index = int(np.abs(times - times[-1] - cursor).argmin())
            cursor = float(times[index] - times[-1])
            near = max((times[-1] - times[0]) / 60, 0.6)
            acts = [
                e
                for e in self._events
                if e.kind == "operator" and abs(e.time - times[index]) < near
            ]
            what = (
                acts[-1].text
                if acts
                else f"held back by: {BINDINGS[int(series['binding'][index])]}"
            )
            text = f"{time.strftime('%H:%M:%S', time.localtime(times[index]))} · {what}"
        self._readout.setText(text or "Dotted lines mark your actions.")
        for view in self.charts:
            view.read_out(series, index, cursor if len(times) else None)
