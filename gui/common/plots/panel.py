"""The plots of a run, stacked on one clock axis."""

import asyncio
from functools import partial
from math import isfinite

import numpy as np
from PySide6.QtCore import QPoint, Qt, Signal
from PySide6.QtGui import QContextMenuEvent, QKeyEvent, QPixmap, QResizeEvent
from PySide6.QtWidgets import QFrame, QMenu, QScrollBar, QToolTip, QWidget

from gui.common.open_run import Fetcher, OpenRun
from gui.common.plots import drawings, menus, saving
from gui.common.plots.drawings import ALWAYS_SHOWN, OF_MODELS, ON_REQUEST, Choices
from gui.common.plots.gutter import gutter_width
from gui.common.plots.plot import Plot
from gui.common.plots.rails import ClockAxis, EventRail, Rail, WaitStrip, clock_time
from gui.common.plots.selection import Catalogue, Selection
from gui.common.plots.time_range import NO_TIME, Gestures, TimeRange
from gui.common.widgets import chip, column, holding, label, menu_button, row, tip
from scheduler.api.plots import Series
from scheduler.api.queries import Plotted
from scheduler.model.wording import duration
from scheduler.system.clock import monotonic

_PRESENT_SPAN = 120.0
_FINEST_SPAN = 300.0  # Up to this, the end of a live plot is the present.
_STILL_REDRAW_EVERY = 10.0
_BETWEEN_PLOTS = 0.008  # Each is painted in a turn of its own, and work goes on between.
_SCROLL_STEPS = 10_000
_LINES_IN_A_PLOT = 3  # at least, with the space below it, in one that appears by itself
_LINES_AROUND = 3  # the events, the clock and the scroll bar
_HELP = "Drag or turn the wheel to zoom. Drag the clock, or with Shift, to pan."


class Plots(QWidget):
    """It fetches curves only while it is seen. Its owner finds a place for `tools`."""

    drew = Signal()
    catalogue = Catalogue(
        (*ALWAYS_SHOWN, *ON_REQUEST, *OF_MODELS),
        ALWAYS_SHOWN,
        OF_MODELS,
        lambda series: set(OF_MODELS) if drawings.has_token_times(series) else set(),
        drawings.drawing_of,
    )

    def __init__(self, span: int, also: list[str]) -> None:
        super().__init__()
        self.setAccessibleName("Plots")
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.times, self.choices = TimeRange(span or None), Choices()
        self.plots = {title: Plot(title) for title in self.catalogue.titles}
        self.selection = Selection(self.catalogue, also)
        self.enlarged: Plot | None = None
        self.series: Series | None = None
        self.events, self.strip = EventRail(self.times), WaitStrip(self.times)
        self.axis, self.scroll_bar = ClockAxis(self.times), QScrollBar(Qt.Orientation.Horizontal)
        self.add = menu_button("Plots ▾", partial(menus.fill_with_plots, self))
        self.span = menu_button("", partial(menus.fill_with_spans, self.times))
        self.live = chip("● Live", self.times.go_live)
        self.tools = row(self.add, self.span, self.live, spacing=6)
        self._run: OpenRun | None = None
        self.lane: str | None = None
        self._load_test: int | None = None
        self._present: Series | None = None
        self._pointed_at: float | None = None
        self._subject: object = None
        self._drawn: object = None
        self._drawn_at = 0.0
        self._fetcher, self._gestures = Fetcher(self._fetch), Gestures(self.times)
        self._lay_out()
        self._connect()
        self._arrange()
        self._show_range()

    @property
    def shown(self) -> list[Plot]:
        titles = self.selection.titles
        return [self.enlarged] if self.enlarged else [self.plots[title] for title in titles]

    @property
    def also(self) -> list[str]:
        """Those that the user has added."""
        return [title for title in self.selection.optional if title in self.selection.added]

    def show_run(
        self, run: OpenRun | None, lane: str | None = None, load_test: int | None = None
    ) -> None:
        if (run, load_test) != (self._run, self._load_test) and self.times.chosen:
            self.times.go_live()
        self._run, self.lane, self._load_test = run, lane, load_test
        news = run and (run.snapshot.series_version, run.snapshot.load_results, run.event_count)
        # A run that stands still takes no samples, but its clock goes on.
        has_aged = monotonic() - self._drawn_at > _STILL_REDRAW_EVERY
        is_due = has_aged and run is not None and run.snapshot.counts.unfinished
        if is_due or (run, news, lane, load_test) != self._drawn:
            self._redraw()
            self._drawn = (run, news, lane, load_test) if self.isVisible() else None

    def stop(self) -> None:
        self._fetcher.close()

    def toggle(self, title: str) -> None:
        self.selection.toggle(title)
        self.enlarged = None
        self._arrange()

    def enlarge(self, plot: Plot) -> None:
        """Or go back to them all."""
        self.enlarged = None if self.enlarged else plot
        self._arrange()

    def choose(self, choices: Choices) -> None:
        self.choices = choices
        self._redraw()

    def picture_of(self, title: str) -> QPixmap:
        assert self.series is not None
        drawing = self.catalogue.drawing_of(title, self.series, self.choices)
        below = [*[self._waits] * self._waits.isVisible(), self._clock]
        return saving.picture_of(title, drawing, self.series, self._top, below)

    def table_of(self, title: str, delimiter: str) -> str:
        assert self.series is not None
        drawing = self.catalogue.drawing_of(title, self.series, self.choices)
        return saving.table_of(title, drawing, self.series.curves["time"], delimiter)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() == Qt.Key.Key_Escape and self.enlarged:
            self.enlarge(self.enlarged)
        elif not self.times.take_key(event):
            super().keyPressEvent(event)

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._point(None, QPoint())
        line, waits = self.fontMetrics().height(), not self._waits.isHidden()
        self.selection.room = (self.height() // line - _LINES_AROUND - waits) // _LINES_IN_A_PLOT
        if self._show_selection():
            self._redraw()

    def contextMenuEvent(self, event: QContextMenuEvent) -> None:
        plot = min(self.shown, key=lambda p: abs(p.geometry().center().y() - event.pos().y()))
        menu = QMenu(self)
        menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        menus.fill_for_a_plot(self, plot, menu)
        menu.popup(event.globalPos())

    def _lay_out(self) -> None:
        def beside(words: str, rail: QWidget) -> QWidget:
            caption = label(words, "faint")
            caption.setFixedWidth(gutter_width(self))
            return holding(row(caption, (rail, 1), spacing=0))

        self._top, self._waits = beside("Events", self.events), beside("Waiting for", self.strip)
        self._clock, scrolling = beside("", self.axis), beside("", self.scroll_bar)
        tall = self.catalogue.tall
        plots = column(*((p, 1 + (p.title in tall)) for p in self.plots.values()), spacing=7)
        self.setLayout(
            column(self._top, (plots, 1), self._waits, self._clock, scrolling, spacing=1)
        )
        scrolling.setFixedHeight(10)
        self.scroll_bar.setAccessibleName("Pan through the run")
        self.live.setToolTip(f"Follow the run as it goes.\n{_HELP}")
        self._cursor, self._sweep = QFrame(self), QFrame(self)
        for overlay, role in ((self._cursor, "cursor"), (self._sweep, "sweep")):
            overlay.setProperty("role", role)
            overlay.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
            overlay.hide()

    def _connect(self) -> None:
        gestures = self._gestures
        for widget in (
            self.events,
            self.strip,
            *(p.canvas.viewport() for p in self.plots.values()),
        ):
            gestures.watch(widget)
        gestures.watch(self.axis, pans=True)
        gestures.pointed.connect(self._point)
        gestures.sweeping.connect(self._show_sweep)
        gestures.double_clicked.connect(self._double_clicked)
        self.times.changed.connect(self._range_changed)
        self.scroll_bar.actionTriggered.connect(self._scrolled)

    def _arrange(self) -> None:
        self._show_selection()
        self._redraw()

    def _show_selection(self) -> bool:
        """Whether that has changed anything."""
        shown, kept, least = self.shown, self.selection.kept, self.fontMetrics().height() * 5 // 2
        for title, plot in self.plots.items():
            plot.setMinimumHeight(least if title in kept else 0)
        changed = [plot for plot in self.plots.values() if plot.isHidden() == (plot in shown)]
        for plot in changed:
            plot.setVisible(plot in shown)
        return bool(changed)

    def _range_changed(self) -> None:
        self._show_range()
        self._redraw()

    def _redraw(self) -> None:
        if self.isVisible():
            self._drawn_at = monotonic()
            self._fetcher.start()

    async def _fetch(self) -> None:
        run, times = self._run, self.times
        if run is None:
            self.series, times.drawn = None, NO_TIME
            self.axis.update()
            for plot in self.plots.values():
                plot.clear()
            return
        subject = (run, self.lane, self._load_test)
        query = partial(Plotted, lane=self.lane, load_test=self._load_test)
        if chosen := times.chosen:
            series = await run.query(query(chosen[1] - chosen[0], chosen[1]))
        else:
            series = await run.query(query(times.live_span))
        is_present = chosen is None and series.end - series.start <= _FINEST_SPAN
        self._present = series if is_present else await run.query(query(_PRESENT_SPAN))
        self.series, times.extent = series, (series.first, series.last)
        times.drawn = (series.start, series.end)
        self.events.show_events(series.events)
        self.strip.show_stretches(series.stretches)
        self.axis.update()
        self._show_range()
        if subject != self._subject:
            self._subject, self.selection.with_news = subject, set()
        self.selection.with_news |= self.catalogue.with_news(series)
        self._show_selection()
        for plot in self.shown:
            drawing = self.catalogue.drawing_of(plot.title, series, self.choices)
            plot.draw(drawing, series.curves["time"] - series.start, series.end - series.start)
            self._read_out(plot)
            await asyncio.sleep(_BETWEEN_PLOTS)
        self.drew.emit()

    def _show_range(self) -> None:
        times, bar = self.times, self.scroll_bar
        (start, end), (first, last) = times.wanted, times.extent
        self.live.setChecked(times.chosen is None)
        live_span = menus.SPANS.get(int(times.live_span or 0)) or duration(times.live_span or 0)
        self.span.setText(f"{duration(end - start) if times.chosen else live_span} ▾")
        scale = _SCROLL_STEPS / max(last - first, 1e-3)
        bar.setVisible(start > first + 1e-3 or end < last - 1e-3)
        if not bar.isSliderDown():
            bar.setPageStep(page := min(round((end - start) * scale), _SCROLL_STEPS))
            bar.setSingleStep(max(page // 10, 1))
            bar.setRange(0, _SCROLL_STEPS - page)
            bar.setValue(round(min(max((start - first) * scale, 0), _SCROLL_STEPS)))

    def _scrolled(self) -> None:
        (start, end), (first, last) = self.times.wanted, self.times.extent
        moved_to = first + self.scroll_bar.sliderPosition() / _SCROLL_STEPS * (last - first)
        self.times.choose(moved_to, moved_to + end - start)

    def _read_out(self, plot: Plot) -> None:
        """The value under the pointer, or else the present one."""
        if plot.drawing is not None and (index := self._pointed_index()) is not None:
            plot.read_out(plot.drawing, index)
        else:
            self._read_out_present(plot)

    def _read_out_present(self, plot: Plot) -> None:
        if self._present is None or self._run is None:
            return
        drawing = self.catalogue.drawing_of(plot.title, self._present, self.choices)
        is_at_rest = self._load_test is None and not self._run.snapshot.counts.unfinished
        if is_at_rest and drawing.areas and plot.title != "Spend":  # Its samples end with it.
            drawing = drawing._replace(total=np.zeros_like(drawing.total), legend=[])
        plot.read_out(drawing, -1)

    def _pointed_index(self) -> int | None:
        if self._pointed_at is None or self.series is None:
            return None
        times, moment = self.series.curves["time"], self.times.time_at(self._pointed_at, 1)
        is_within = len(times) and times[0] <= moment <= times[-1]
        return int(np.abs(times - moment).argmin()) if is_within else None

    def _point(self, widget: QWidget | None, point: QPoint) -> None:
        self._pointed_at = None if widget is None else point.x() / widget.width()
        self._cursor.setVisible(widget is not None)
        for plot in self.shown:
            self._read_out(plot)
        if widget is None:
            return
        self._span_overlay(self._cursor, point.x(), 1)
        lines = widget.describe(point.x()) if isinstance(widget, Rail) else self._describe(widget)
        QToolTip.showText(widget.mapToGlobal(point), tip("\n".join(lines)), widget)

    def _describe(self, viewport: QWidget) -> list[str]:
        index, drawing = self._pointed_index(), self._plot_of(viewport).drawing
        if index is None or drawing is None or self.series is None or index >= len(drawing.total):
            return []
        moment = float(self.series.curves["time"][index])
        curves = [*drawing.areas[::-1], *drawing.lines, *filter(None, [drawing.limit])]
        return [
            " · ".join(filter(None, [clock_time(moment), self.strip.words_at(moment)])),
            *(
                f"{curve.name}: {drawing.show(value)}{drawing.unit}"
                for curve in curves
                if isfinite(value := float(curve.values[index]))
            ),
        ]

    def _show_sweep(self, left: float, right: float) -> None:
        self._sweep.setVisible(right > left)
        self._span_overlay(self._sweep, left, right - left)

    def _span_overlay(self, overlay: QWidget, x: float, width: float) -> None:
        top, bottom = self._top.geometry().bottom(), self._clock.geometry().top()
        overlay.setGeometry(gutter_width(self) + int(x), top, int(width), bottom - top)

    def _plot_of(self, viewport: QWidget) -> Plot:
        return next(plot for plot in self.plots.values() if plot.isAncestorOf(viewport))

    def _double_clicked(self, widget: QWidget) -> None:
        if not isinstance(widget, Rail):
            self.enlarge(self._plot_of(widget))
